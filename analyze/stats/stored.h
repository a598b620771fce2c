/* What `stats` gathers, in a summary: origin by origin, and before any peer is known. */
#ifndef MT_ANALYZE_STATS_STORED_H
#define MT_ANALYZE_STATS_STORED_H

#include "analyze/stats/progress_sum.h"
#include "decode/by_origin.h"
#include "decode/part.h"

/* To add to the pass that makes a summary. */
struct mt_by_origin mt_stats_by_origin(void);
/* Once for each part, after that pass has finished. */
void mt_stats_save(const struct mt_by_origin *by_origin, const struct mt_part *part,
		   struct mt_codec *codec);

/* Set analysis to an mt_stats_analysis, and the rest to zero. */
struct mt_stats_loader {
	struct mt_analysis *analysis;
	struct mt_progress_sum progress[MT_DIRECTION_COUNT];
};

/* Leaves out the origins that the analysis's filter does not select. */
void mt_stats_load(struct mt_stats_loader *loader, const struct mt_part *part,
		   struct mt_codec *codec);
/* After the last part and before the pass finishes, or after a failure. It frees the loader. */
void mt_stats_end_loading(struct mt_stats_loader *loader);

#endif
