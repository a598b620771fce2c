#include "analyze/diff/latency.h"

#include <math.h>

#include "analyze/diff/estimate.h"

/* A class with fewer latencies than this has no reliable median. */
#define CLASS_SAMPLES_MIN 5

struct criteria {
	const struct mt_run *reference; /* the base's first */
	enum mt_interval interval;
	double threshold_percent;
	bool by_bytes; /* classes of requests weigh by their bytes, not by their count */
};

/* One run's latencies, as ratios to those of the reference. */
struct ratios {
	double latency_ns; /* the reference's own */
	double median, quartile;
	double least_ns; /* this run's */
};

/* What a side's runs have. */
struct figures {
	double log_medians[MT_RUNS_MAX];
	struct ratios last;
	double turn_ns, least_ns; /* means */
};

/* Logarithms of a run's latencies, summed over classes of requests. */
struct log_sum {
	double least, quartile, median, weight;
};

static void add_logs(struct log_sum *sum, const struct mt_spread *spread, double weight)
{
	sum->least += weight * log(fmax(spread->least_ns, 1));
	sum->quartile += weight * log(fmax(spread->quartile_ns, 1));
	sum->median += weight * log(fmax(spread->median_ns, 1));
	sum->weight += weight;
}

/* The median of a mix jumps between its classes, so each class is compared with its like. */
static void compare_latency(const struct criteria *criteria, const struct mt_run *run,
			    struct ratios *ratios)
{
	const struct mt_run *reference = criteria->reference;
	const enum mt_interval interval = criteria->interval;
	struct log_sum a = { 0 }, b = { 0 };
	uint64_t compared = 0;

	for (size_t i = 0; i < reference->classes.count; i++) {
		const struct mt_run_class *class = &reference->classes.items[i];
		const struct mt_run_class *like = mt_run_find_class(run, class);
		const double weight =
			(double)(criteria->by_bytes ? class->timed_bytes : class->requests);

		if (!like || MT_MIN(class->intervals[interval].count,
				    like->intervals[interval].count) < CLASS_SAMPLES_MIN)
			continue;
		add_logs(&a, &class->intervals[interval], weight);
		add_logs(&b, &like->intervals[interval], weight);
		compared += class->intervals[interval].count;
	}
	if (!a.weight || 2 * compared < reference->all.intervals[interval].count) {
		a = b = (struct log_sum){ 0 };
		add_logs(&a, &reference->all.intervals[interval], 1);
		add_logs(&b, &run->all.intervals[interval], 1);
	}
	ratios->latency_ns = exp(a.median / a.weight);
	ratios->least_ns = exp(b.least / a.weight);
	ratios->median = exp((b.median - a.median) / a.weight);
	ratios->quartile = exp((b.quartile - a.quartile) / a.weight);
}

static void take_figures(const struct criteria *criteria, const struct mt_side *side,
			 struct figures *figures)
{
	figures->turn_ns = figures->least_ns = 0;
	for (size_t i = 0; i < side->runs.count; i++) {
		const struct mt_run *run = side->runs.items[i];

		compare_latency(criteria, run, &figures->last);
		figures->log_medians[i] = log(figures->last.median);
		figures->turn_ns += run->turn_ns / (double)side->runs.count;
		figures->least_ns += figures->last.least_ns / (double)side->runs.count;
	}
}

double mt_side_clock_error_ns(const struct mt_side *side)
{
	double sum_ns = 0;

	for (size_t i = 0; i < side->runs.count; i++)
		sum_ns += side->runs.items[i]->clock_error_ns;
	return sum_ns / (double)side->runs.count;
}

/*
 * A program that keeps a busy NIC's queue fuller sees longer latencies from the same NIC. Then a
 * request's own turn is no longer, and the quickest requests have not slowed with the rest.
 */
static bool is_only_queueing(const struct criteria *criteria, const struct figures *a,
			     const struct figures *b, const struct mt_measure *latency)
{
	return b->turn_ns <= a->turn_ns * (1 + criteria->threshold_percent / 100) &&
	       2 * (b->least_ns - a->least_ns) < latency->next_ns - latency->base_ns;
}

static struct mt_measure measure(const struct criteria *criteria, const struct mt_side *base,
				 const struct mt_side *next)
{
	const double error_ns = mt_side_clock_error_ns(base) + mt_side_clock_error_ns(next);
	struct figures a = { 0 }, b = { 0 };
	struct mt_measure latency;
	double growth_percent;

	take_figures(criteria, base, &a);
	take_figures(criteria, next, &b);
	if (base->runs.count + next->runs.count == 2) {
		latency = mt_measure_of(b.last.latency_ns, b.last.median);
		/* Noise only ever adds, so a real change moves the quick requests too. */
		growth_percent = mt_ratio_percent(fmin(b.last.median, b.last.quartile));
		if (growth_percent > criteria->threshold_percent)
			latency.verdict = MT_VERDICT_REGRESSION;
	} else {
		latency = mt_measure_of_runs(a.last.latency_ns, a.log_medians, base->runs.count,
					     b.log_medians, next->runs.count);
		growth_percent = latency.change_percent;
		latency.verdict = mt_measure_judge(&latency, criteria->threshold_percent);
	}
	if (is_only_queueing(criteria, &a, &b, &latency))
		latency.verdict = MT_VERDICT_PASS;
	if (latency.verdict == MT_VERDICT_REGRESSION && criteria->interval == MT_POST_TO_NIC &&
	    latency.base_ns * growth_percent / 100 <= error_ns) {
		latency.verdict = MT_VERDICT_INCONCLUSIVE;
		latency.excusing_error_ns = error_ns;
	}
	return latency;
}

static bool all_have(const struct mt_side *side, enum mt_interval interval)
{
	for (size_t i = 0; i < side->runs.count; i++)
		if (side->runs.items[i]->all.intervals[interval].count < MT_SAMPLES_MIN)
			return false;
	return true;
}

struct mt_measure mt_measure_latency(const struct mt_side *base, const struct mt_side *next,
				     enum mt_interval interval, double threshold_percent)
{
	struct criteria criteria = { base->runs.items[0], interval, threshold_percent, false };
	struct mt_measure by_count, by_bytes;

	if (!all_have(base, interval) || !all_have(next, interval))
		return (struct mt_measure){ .known = false };
	by_count = measure(&criteria, base, next);
	if (by_count.verdict == MT_VERDICT_REGRESSION)
		return by_count;
	/* A slower link hardly shows in small messages, which are often most of the requests. */
	criteria.by_bytes = true;
	by_bytes = measure(&criteria, base, next);
	if (by_bytes.verdict == MT_VERDICT_REGRESSION ||
	    (by_bytes.excusing_error_ns && by_count.verdict == MT_VERDICT_PASS))
		return by_bytes;
	return by_count;
}
