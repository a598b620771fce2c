/* Whether requests take longer. */
#ifndef MT_ANALYZE_DIFF_LATENCY_H
#define MT_ANALYZE_DIFF_LATENCY_H

#include "analyze/diff/run.h"

/* Not known unless every run has enough of that interval. */
struct mt_measure mt_measure_latency(const struct mt_side *base, const struct mt_side *next,
				     enum mt_interval interval, double threshold_percent);
/* The mean over a side's runs of their clocks' errors. */
double mt_side_clock_error_ns(const struct mt_side *side);

#endif
