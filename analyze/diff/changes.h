/* What differs between the first runs of two sides, apart from any judgement. */
#ifndef MT_ANALYZE_DIFF_CHANGES_H
#define MT_ANALYZE_DIFF_CHANGES_H

#include "analyze/diff/compare.h"

/* Each fills lists of a comparison that has its summaries, or returns false when out of memory. */
bool mt_changes_of_environment(struct mt_comparison *comparison);
bool mt_changes_of_events(struct mt_comparison *comparison);
bool mt_changes_of_work(struct mt_comparison *comparison);
bool mt_changes_of_time(struct mt_comparison *comparison);

#endif
