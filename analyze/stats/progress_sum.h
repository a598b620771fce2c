/* The progress of any number of ranks together, in bounded memory and with no drift. */
#ifndef MT_ANALYZE_STATS_PROGRESS_SUM_H
#define MT_ANALYZE_STATS_PROGRESS_SUM_H

#include "analyze/stats/progress.h"

/* What was done between two points of one rank's progress, at the later one's time. */
struct mt_progress_step {
	uint64_t requests, bytes, completions;
	int64_t ns;
};

/* All zero is empty. Release with free(sum.steps.items). */
struct mt_progress_sum {
	MT_VEC(struct mt_progress_step) steps;
	uint64_t requests, bytes, completions;
};

/* False when out of memory. */
bool mt_progress_sum_add(struct mt_progress_sum *sum, const struct mt_progress *progress);
/* The result takes no more samples. */
void mt_progress_sum_finish(struct mt_progress_sum *sum, struct mt_progress *result);

#endif
