/* The measures that the timing verdict rests on, each with a verdict of its own. */
#ifndef MT_ANALYZE_DIFF_MEASURE_H
#define MT_ANALYZE_DIFF_MEASURE_H

#include "analyze/diff/run.h"

/*
 * Fills the comparison's measures and latency. same_messages says that the first runs of the two
 * sides moved the same messages.
 */
void mt_measure_sides(const struct mt_side *base, const struct mt_side *next, bool same_messages,
		      struct mt_comparison *comparison);

#endif
