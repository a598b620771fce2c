#include "analyze/diff/estimate.h"

#include <math.h>

static double student_t_95(double degrees)
{
	static const double table[] = { 12.706, 4.303, 3.182, 2.776, 2.571,
					2.447,	2.365, 2.306, 2.262, 2.228 };
	const size_t whole = (size_t)fmax(degrees, 1);

	if (whole >= MT_COUNT(table))
		return 1.96 + 2.37 / degrees + 3.1 / (degrees * degrees);
	return table[whole - 1] + (table[whole] - table[whole - 1]) * (degrees - (double)whole);
}

static double mean_of(const double *values, size_t count)
{
	double sum = 0;

	for (size_t i = 0; i < count; i++)
		sum += values[i];
	return sum / (double)count;
}

static double variance_of(const double *values, size_t count, double mean)
{
	double squares = 0;

	for (size_t i = 0; i < count; i++)
		squares += (values[i] - mean) * (values[i] - mean);
	return count > 1 ? squares / (double)(count - 1) : 0;
}

/* Welch's interval. A lone run is taken to vary as those of the other side do. */
struct mt_estimate mt_estimate_difference(const double *a, size_t a_count, const double *b,
					  size_t b_count)
{
	struct mt_estimate estimate = { mean_of(a, a_count), mean_of(b, b_count), 0 };
	const double m = (double)a_count, n = (double)b_count;
	const double of_a = variance_of(a, a_count, estimate.mean_a) / m;
	const double of_b = variance_of(b, b_count, estimate.mean_b) / n;
	double variance = of_a + of_b;

	if (a_count == 1 || b_count == 1)
		estimate.margin = student_t_95(m + n - 2) * sqrt(variance * (m + n));
	else if (variance > 1e-24)
		estimate.margin = sqrt(variance) *
				  student_t_95(variance * variance /
					       (of_a * of_a / (m - 1) + of_b * of_b / (n - 1)));
	return estimate;
}

struct mt_measure mt_measure_of(double base_ns, double ratio)
{
	return (struct mt_measure){ .known = true,
				    .base_ns = base_ns,
				    .next_ns = base_ns * ratio,
				    .change_percent = mt_ratio_percent(ratio),
				    .low_percent = NAN,
				    .high_percent = NAN };
}

/* The samples within a run depend on each other, so here a run is one sample. */
struct mt_measure mt_measure_of_runs(double unit_ns, const double *base, size_t base_count,
				     const double *next, size_t next_count)
{
	const struct mt_estimate estimate =
		mt_estimate_difference(base, base_count, next, next_count);
	const double difference = estimate.mean_b - estimate.mean_a;
	struct mt_measure measure = mt_measure_of(unit_ns * exp(estimate.mean_a), exp(difference));

	measure.low_percent = mt_ratio_percent(exp(difference - estimate.margin));
	measure.high_percent = mt_ratio_percent(exp(difference + estimate.margin));
	return measure;
}

/*
 * A regression must be both large enough and real. If it is large but its confidence interval
 * includes no change, the verdict is inconclusive.
 */
enum mt_verdict mt_measure_judge(const struct mt_measure *measure, double threshold_percent)
{
	if (measure->low_percent <= 0 && measure->high_percent > threshold_percent)
		return MT_VERDICT_INCONCLUSIVE;
	return measure->change_percent > threshold_percent ? MT_VERDICT_REGRESSION :
							     MT_VERDICT_PASS;
}
