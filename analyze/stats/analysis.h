/* The analysis behind `stats`, `diff` and `report`. Its result is a summary. */
#ifndef MT_ANALYZE_STATS_ANALYSIS_H
#define MT_ANALYZE_STATS_ANALYSIS_H

#include "analyze/stats/summary.h"
#include "decode/pass.h"

/* As struct mt_summary describes them. */
struct mt_stats_options {
	bool to_compare, brief;
};

/* Its arg is its options, which are read when it is added; or NULL. */
extern const struct mt_analysis_ops mt_stats_analysis;

/* As of its last update. */
const struct mt_summary *mt_stats_result(const struct mt_analysis *analysis);
/* The same, which the caller now has to free. For after the finish. */
struct mt_summary *mt_stats_take(struct mt_analysis *analysis);

#endif
