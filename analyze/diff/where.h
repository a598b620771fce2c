/* Where the time of a regression went, and whom blame holds responsible. */
#ifndef MT_ANALYZE_DIFF_WHERE_H
#define MT_ANALYZE_DIFF_WHERE_H

#include "analyze/diff/run.h"

/*
 * Sets the comparison's finding, after the measures. If that explains a longer run, the duration
 * is a regression and not noise.
 */
void mt_take_finding(const struct mt_side *base, const struct mt_side *next,
		     struct mt_comparison *comparison);
/* Adds the reasons that follow a regression's measures. */
void mt_tell_where(const struct mt_side *base, const struct mt_side *next,
		   struct mt_comparison *comparison);
/* Notes the finding, unless it is a reason. */
void mt_note_finding(struct mt_comparison *comparison);

#endif
