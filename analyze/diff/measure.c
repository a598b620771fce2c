#include "analyze/diff/measure.h"

#include <math.h>

/* A class with fewer latencies than this has no reliable median. */
#define CLASS_SAMPLES_MIN 5
/*
 * The software device does its work on the program's CPU. So from run to run its latencies differ
 * by about this much, the cost of a request by this much, and a run by stalls that are the
 * scheduler's. Up to a point, one run cannot tell the last two from a change in the program.
 */
#define SIMULATED_JITTER_NS 500.0
#define SIMULATED_COST_NS 2000.0
#define SIMULATED_COST_PERCENT 50.0
#define SIMULATED_STALLS_NS 50e6
#define SIMULATED_STALLS_PERCENT 200.0

/* One run's figures, as ratios to those of the base's first. */
struct ratios {
	struct mt_pace pace;
	double latency_ns; /* the first run's own */
	double median, quartile;
	double least_ns; /* this run's */
};

/* What the sides are measured by. */
struct criteria {
	const struct mt_run *reference;
	enum mt_interval interval; /* MT_INTERVAL_COUNT if some run lacks each */
	double threshold_percent;
	double latency_floor_ns; /* a change of less is within the error of the clocks */
	double least_growth_ns; /* of the least latency */
	bool longer_turns;
	bool by_bytes; /* classes of requests weigh by their bytes, not by their count */
};

static double percent(double ratio)
{
	return 100 * (ratio - 1);
}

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
		const double weight = (double)(criteria->by_bytes ? class->bytes : class->requests);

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

static bool take_ratios(const struct criteria *criteria, const struct mt_run *run,
			bool same_messages, struct ratios *ratios)
{
	*ratios = (struct ratios){ .median = 1, .quartile = 1 };
	if (criteria->interval != MT_INTERVAL_COUNT)
		compare_latency(criteria, run, ratios);
	return mt_progress_compare(&criteria->reference->progress, &run->progress,
				   same_messages &&
					   mt_shape_agrees(&run->against_first, MT_FACET_SIZES),
				   &ratios->pace);
}

static struct mt_measure measure_of(double base_ns, double ratio)
{
	return (struct mt_measure){ .known = true,
				    .base_ns = base_ns,
				    .next_ns = base_ns * ratio,
				    .change_percent = percent(ratio),
				    .low_percent = NAN,
				    .high_percent = NAN };
}

/*
 * A regression must be both large enough and real. If it is large but its confidence interval
 * includes no change, the verdict is inconclusive.
 */
static enum mt_verdict judge(const struct mt_measure *measure, double threshold_percent)
{
	if (measure->low_percent <= 0 && measure->high_percent > threshold_percent)
		return MT_VERDICT_INCONCLUSIVE;
	return measure->change_percent > threshold_percent ? MT_VERDICT_REGRESSION :
							     MT_VERDICT_PASS;
}

static double latency_threshold_percent(const struct criteria *criteria, double base_ns)
{
	return fmax(criteria->threshold_percent,
		    100 * criteria->latency_floor_ns / fmax(base_ns, 1));
}

/*
 * In one run, a few stalls may be the scheduler's. They count only if the time was spent waiting
 * for the NIC.
 */
static enum mt_verdict judge_stalls(const struct criteria *criteria, const struct mt_run *run,
				    const struct mt_measure *duration)
{
	const enum mt_interval interval = criteria->interval;

	if (duration->change_percent <= criteria->threshold_percent)
		return MT_VERDICT_PASS;
	if (run->notes.simulated)
		return duration->change_percent > SIMULATED_STALLS_PERCENT &&
				       duration->next_ns - duration->base_ns > SIMULATED_STALLS_NS ?
			       MT_VERDICT_INCONCLUSIVE :
			       MT_VERDICT_PASS;
	if ((interval == MT_POST_TO_NIC || interval == MT_WIRE_TO_ACK) &&
	    run->all.intervals[interval].mean_ns >
		    criteria->reference->all.intervals[interval].mean_ns *
			    (1 + criteria->threshold_percent / 100))
		return MT_VERDICT_REGRESSION;
	return MT_VERDICT_INCONCLUSIVE;
}

/*
 * A program that keeps a busy NIC's queue fuller sees longer latencies from the same NIC. Then a
 * request's own turn is no longer, and the quickest requests have not slowed with the rest.
 */
static bool is_only_queueing(const struct criteria *criteria, const struct mt_measure *latency)
{
	return !criteria->longer_turns &&
	       2 * criteria->least_growth_ns < latency->next_ns - latency->base_ns;
}

static double pace_threshold_percent(const struct criteria *criteria,
				     const struct mt_measure measures[MT_MEASURE_COUNT])
{
	const double request_ns =
		measures[MT_MEASURE_PACE].base_ns / (double)criteria->reference->progress.requests;

	if (!criteria->reference->notes.simulated ||
	    measures[MT_MEASURE_LATENCY].verdict == MT_VERDICT_REGRESSION)
		return criteria->threshold_percent;
	return fmax(criteria->threshold_percent,
		    fmin(SIMULATED_COST_PERCENT, 100 * SIMULATED_COST_NS / request_ns));
}

static struct mt_measure measure_latency(const struct criteria *criteria,
					 const struct ratios *ratios)
{
	struct mt_measure latency = measure_of(ratios->latency_ns, ratios->median);

	/* Noise only ever adds, so a real change moves the quick requests too. */
	if (percent(fmin(ratios->median, ratios->quartile)) >
		    latency_threshold_percent(criteria, ratios->latency_ns) &&
	    !is_only_queueing(criteria, &latency))
		latency.verdict = MT_VERDICT_REGRESSION;
	return latency;
}

/*
 * Such a replay has the trace's think times, with the stalls of the original in them, so what it
 * loses between posts is its own CPU. On a busy machine that spoils most stretches, but not all.
 */
static bool is_starved_replay(const struct criteria *criteria, const struct mt_run *run,
			      const struct mt_pace *pace, const struct mt_measure *latency)
{
	return run->notes.simulated && run->keeps_think_times && latency->known &&
	       latency->verdict == MT_VERDICT_PASS &&
	       percent(pace->quick) <= criteria->threshold_percent;
}

static void measure_two_runs(const struct criteria *criteria, const struct mt_run *run,
			     bool same_messages, struct mt_measure measures[MT_MEASURE_COUNT])
{
	struct mt_measure *pace = &measures[MT_MEASURE_PACE];
	struct mt_measure *duration = &measures[MT_MEASURE_DURATION];
	struct ratios ratios;
	double threshold_percent;

	if (!take_ratios(criteria, run, same_messages, &ratios))
		return;
	if (criteria->interval != MT_INTERVAL_COUNT)
		measures[MT_MEASURE_LATENCY] = measure_latency(criteria, &ratios);
	*duration = measure_of(ratios.pace.base_ns, ratios.pace.whole);
	*pace = measure_of(ratios.pace.calm_ns, ratios.pace.typical);
	pace->low_percent = percent(ratios.pace.low);
	pace->high_percent = percent(ratios.pace.high);
	threshold_percent = pace_threshold_percent(criteria, measures);
	pace->verdict = judge(pace, threshold_percent);
	/* On the software device, the slow stretches that widen the interval are stalls too. */
	if (run->notes.simulated && pace->change_percent <= threshold_percent)
		pace->verdict = MT_VERDICT_PASS;
	if (is_starved_replay(criteria, run, &ratios.pace, &measures[MT_MEASURE_LATENCY]))
		pace->verdict = MT_VERDICT_PASS;
	/* Work that was only done in another order makes some stretches slower, but not the run. */
	if (duration->change_percent <= threshold_percent &&
	    (pace->verdict == MT_VERDICT_INCONCLUSIVE ||
	     duration->change_percent <= threshold_percent / 2))
		pace->verdict = MT_VERDICT_PASS;
	duration->verdict = judge_stalls(criteria, run, duration);
	if (pace->verdict == MT_VERDICT_REGRESSION && duration->change_percent > threshold_percent)
		duration->verdict = MT_VERDICT_REGRESSION;
}

/* The logarithm of each run's ratio, for each measure. */
struct logs {
	double of[MT_MEASURE_COUNT][MT_RUNS_MAX];
	double unit_ns[MT_MEASURE_COUNT];
};

static bool take_logs(const struct criteria *criteria, const struct mt_side *side,
		      bool same_messages, struct logs *logs)
{
	for (size_t i = 0; i < side->runs.count; i++) {
		struct ratios ratios;

		if (!take_ratios(criteria, side->runs.items[i], same_messages, &ratios))
			return false;
		logs->of[MT_MEASURE_PACE][i] = log(ratios.pace.typical);
		logs->of[MT_MEASURE_DURATION][i] = log(ratios.pace.whole);
		logs->of[MT_MEASURE_LATENCY][i] = log(ratios.median);
		logs->unit_ns[MT_MEASURE_PACE] =
			i ? fmin(logs->unit_ns[MT_MEASURE_PACE], ratios.pace.calm_ns) :
			    ratios.pace.calm_ns;
		logs->unit_ns[MT_MEASURE_DURATION] = ratios.pace.base_ns;
		logs->unit_ns[MT_MEASURE_LATENCY] = ratios.latency_ns;
	}
	return true;
}

/* The samples within a run depend on each other, so here a run is one sample. */
static void measure_many_runs(const struct criteria *criteria, const struct mt_side *base,
			      const struct mt_side *next, bool same_messages,
			      struct mt_measure measures[MT_MEASURE_COUNT])
{
	struct logs a = { 0 }, b = { 0 };

	if (!take_logs(criteria, base, true, &a) || !take_logs(criteria, next, same_messages, &b))
		return;
	a.unit_ns[MT_MEASURE_PACE] = fmin(a.unit_ns[MT_MEASURE_PACE], b.unit_ns[MT_MEASURE_PACE]);
	for (size_t i = 0; i < MT_MEASURE_COUNT; i++) {
		const struct mt_estimate estimate = mt_estimate_difference(
			a.of[i], base->runs.count, b.of[i], next->runs.count);
		const double difference = estimate.mean_b - estimate.mean_a;
		struct mt_measure *measure = &measures[i];
		double threshold_percent = criteria->threshold_percent;

		if (i == MT_MEASURE_LATENCY && criteria->interval == MT_INTERVAL_COUNT)
			continue;
		*measure = measure_of(a.unit_ns[i] * exp(estimate.mean_a), exp(difference));
		measure->low_percent = percent(exp(difference - estimate.margin));
		measure->high_percent = percent(exp(difference + estimate.margin));
		if (i == MT_MEASURE_LATENCY)
			threshold_percent = latency_threshold_percent(criteria, measure->base_ns);
		measure->verdict = judge(measure, threshold_percent);
		if (i == MT_MEASURE_LATENCY && is_only_queueing(criteria, measure))
			measure->verdict = MT_VERDICT_PASS;
		/* Stalls that come and go widen this interval. The pace leaves them out. */
		if (i == MT_MEASURE_DURATION && measure->verdict == MT_VERDICT_INCONCLUSIVE)
			measure->verdict = MT_VERDICT_PASS;
	}
}

struct nic_figures {
	double turn_ns, least_ns;
};

static struct nic_figures nic_figures_of(const struct mt_side *side,
					 const struct criteria *criteria)
{
	struct nic_figures mean = { 0, 0 };

	for (size_t i = 0; i < side->runs.count; i++) {
		const struct mt_run *run = side->runs.items[i];
		struct ratios ratios;

		compare_latency(criteria, run, &ratios);
		mean.turn_ns += run->turn_ns / (double)side->runs.count;
		mean.least_ns += ratios.least_ns / (double)side->runs.count;
	}
	return mean;
}

static void compare_nics(const struct mt_side *base, const struct mt_side *next,
			 struct criteria *criteria)
{
	const struct nic_figures a = nic_figures_of(base, criteria);
	const struct nic_figures b = nic_figures_of(next, criteria);

	criteria->longer_turns = b.turn_ns > a.turn_ns * (1 + criteria->threshold_percent / 100);
	criteria->least_growth_ns = b.least_ns - a.least_ns;
}

static void measure_all(struct criteria *criteria, const struct mt_side *base,
			const struct mt_side *next, bool same_messages,
			struct mt_measure measures[MT_MEASURE_COUNT])
{
	if (criteria->interval != MT_INTERVAL_COUNT)
		compare_nics(base, next, criteria);
	if (base->runs.count + next->runs.count == 2)
		measure_two_runs(criteria, next->runs.items[0], same_messages, measures);
	else
		measure_many_runs(criteria, base, next, same_messages, measures);
}

static bool all_have(const struct mt_side *side, enum mt_interval interval)
{
	for (size_t i = 0; i < side->runs.count; i++)
		if (side->runs.items[i]->all.intervals[interval].count < MT_SAMPLES_MIN)
			return false;
	return true;
}

void mt_measure_sides(const struct mt_side *base, const struct mt_side *next, bool same_messages,
		      struct mt_comparison *comparison)
{
	const struct mt_run *first = base->runs.items[0], *other = next->runs.items[0];
	struct mt_measure by_bytes[MT_MEASURE_COUNT] = { 0 };
	struct criteria criteria = { .reference = first,
				     .interval = MT_INTERVAL_COUNT,
				     .threshold_percent = comparison->options.threshold_percent };

	for (size_t i = 0; i < MT_LATENCY_KINDS && criteria.interval == MT_INTERVAL_COUNT; i++)
		if (all_have(base, mt_latency_kinds[i]) && all_have(next, mt_latency_kinds[i]))
			criteria.interval = mt_latency_kinds[i];
	if (criteria.interval == MT_POST_TO_NIC)
		criteria.latency_floor_ns = (double)(first->clock_error_ns + other->clock_error_ns);
	if (first->notes.simulated)
		criteria.latency_floor_ns += SIMULATED_JITTER_NS;
	comparison->latency = criteria.interval;
	measure_all(&criteria, base, next, same_messages, comparison->measures);
	if (comparison->measures[MT_MEASURE_LATENCY].verdict == MT_VERDICT_REGRESSION)
		return;
	/* A slower link hardly shows in small messages, which are often most of the requests. */
	criteria.by_bytes = true;
	measure_all(&criteria, base, next, same_messages, by_bytes);
	if (by_bytes[MT_MEASURE_LATENCY].verdict == MT_VERDICT_REGRESSION)
		memcpy(comparison->measures, by_bytes, sizeof(by_bytes));
}
