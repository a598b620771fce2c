/* Whether a figure has changed, given how it varies. */
#ifndef MT_ANALYZE_DIFF_ESTIMATE_H
#define MT_ANALYZE_DIFF_ESTIMATE_H

#include "analyze/diff/compare.h"

/* A 95% interval for the difference of two means, b's less a's. Together they hold 3 or more. */
struct mt_estimate {
	double mean_a, mean_b, margin;
};

struct mt_estimate mt_estimate_difference(const double *a, size_t a_count, const double *b,
					  size_t b_count);

static inline double mt_ratio_percent(double ratio)
{
	return 100 * (ratio - 1);
}

/* Without a confidence interval. */
struct mt_measure mt_measure_of(double base_ns, double ratio);
/* From the logarithm of each run's figure, in units of unit_ns. */
struct mt_measure mt_measure_of_runs(double unit_ns, const double *base, size_t base_count,
				     const double *next, size_t next_count);
enum mt_verdict mt_measure_judge(const struct mt_measure *measure, double threshold_percent);

#endif
