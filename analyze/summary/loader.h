/* Gives a pass's analyses their results from summaries, in place of records. */
#ifndef MT_ANALYZE_SUMMARY_LOADER_H
#define MT_ANALYZE_SUMMARY_LOADER_H

#include "analyze/summary/catalog.h"

/* A new pass and its analyses. Each of those is NULL unless it is wanted. */
struct mt_loaded_pass {
	struct mt_pass *pass;
	struct mt_analysis *stats, *blame, *report;
};

/* Whether a filter selects only whole origins, which is all that a summary can honour. */
bool mt_summaries_honour(const struct mt_filter *filter);
/* Loads the chosen parts, and finishes the pass. origins starts empty, and outlives the pass. */
int mt_summaries_load(const struct mt_catalog *catalog, const struct mt_loaded_pass *into,
		      struct mt_origins *origins, struct mt_error *err);

#endif
