#include "analyze/diff/measure.h"

#include <math.h>

#include "analyze/diff/estimate.h"
#include "analyze/diff/latency.h"
#include "analyze/diff/tail.h"

/*
 * The software device does its work on the program's CPU. So from run to run its latencies differ
 * by about this much, the cost of a request by this much, and a run by stalls that are the
 * scheduler's. Up to a point, one run cannot tell the last two from a change in the program.
 */
#define SIMULATED_JITTER_NS 250.0
#define SIMULATED_TAIL_NS 100e3
#define SIMULATED_COST_NS 2000.0
#define SIMULATED_COST_PERCENT 50.0
#define SIMULATED_STALLS_NS 50e6
#define SIMULATED_STALLS_PERCENT 200.0

static bool gets_allowances(const struct mt_comparison *comparison)
{
	return comparison->base->notes.simulated && !comparison->options.as_nic;
}

/* For a figure that has the CPU's work for one request in it. */
static double cost_threshold_percent(const struct mt_comparison *comparison, double request_ns)
{
	if (!gets_allowances(comparison) ||
	    comparison->measures[MT_MEASURE_LATENCY].verdict != MT_VERDICT_PASS)
		return comparison->options.threshold_percent;
	return fmax(comparison->options.threshold_percent,
		    fmin(SIMULATED_COST_PERCENT, 100 * SIMULATED_COST_NS / request_ns));
}

static bool compare_pace(const struct mt_run *reference, const struct mt_run *run,
			 bool same_messages, struct mt_pace *pace)
{
	return mt_progress_compare(
		&reference->progress, &run->progress,
		same_messages && mt_shape_agrees(&run->against_first, MT_FACET_SIZES), pace);
}

/*
 * In one run, a few stalls may be the scheduler's. They count only if the time was spent waiting
 * for the NIC.
 */
static enum mt_verdict judge_stalls(const struct mt_comparison *comparison,
				    const struct mt_run *base, const struct mt_run *next)
{
	const struct mt_measure *duration = &comparison->measures[MT_MEASURE_DURATION];
	const double threshold_percent = comparison->options.threshold_percent;
	const enum mt_interval interval = comparison->latency;

	if (duration->change_percent <= threshold_percent)
		return MT_VERDICT_PASS;
	if (gets_allowances(comparison))
		return duration->change_percent > SIMULATED_STALLS_PERCENT &&
				       duration->next_ns - duration->base_ns > SIMULATED_STALLS_NS ?
			       MT_VERDICT_INCONCLUSIVE :
			       MT_VERDICT_PASS;
	if ((interval == MT_POST_TO_NIC || interval == MT_WIRE_TO_ACK) &&
	    next->all.intervals[interval].mean_ns >
		    base->all.intervals[interval].mean_ns * (1 + threshold_percent / 100) +
			    base->clock_error_ns + next->clock_error_ns)
		return MT_VERDICT_REGRESSION;
	return MT_VERDICT_INCONCLUSIVE;
}

/*
 * Such a replay has the trace's think times, with the stalls of the original in them, so what it
 * loses between posts is its own CPU. On a busy machine that spoils most stretches, but not all.
 */
static bool is_starved_replay(const struct mt_comparison *comparison, const struct mt_run *run,
			      const struct mt_pace *pace)
{
	const struct mt_measure *latency = &comparison->measures[MT_MEASURE_LATENCY];

	return run->keeps_think_times && latency->known && latency->verdict == MT_VERDICT_PASS &&
	       mt_ratio_percent(pace->quick) <= comparison->options.threshold_percent;
}

static void measure_two_runs(const struct mt_run *base, const struct mt_run *next,
			     bool same_messages, struct mt_comparison *comparison)
{
	struct mt_measure *pace = &comparison->measures[MT_MEASURE_PACE];
	struct mt_measure *duration = &comparison->measures[MT_MEASURE_DURATION];
	struct mt_pace ratios;
	double threshold_percent;

	if (!compare_pace(base, next, same_messages, &ratios))
		return;
	*duration = mt_measure_of(ratios.base_ns, ratios.whole);
	*pace = mt_measure_of(ratios.calm_ns, ratios.typical);
	pace->low_percent = mt_ratio_percent(ratios.low);
	pace->high_percent = mt_ratio_percent(ratios.high);
	threshold_percent =
		cost_threshold_percent(comparison, pace->base_ns / (double)base->progress.requests);
	pace->verdict = mt_measure_judge(pace, threshold_percent);
	if (is_starved_replay(comparison, next, &ratios))
		pace->verdict = MT_VERDICT_PASS;
	/* Work that was only done in another order makes some stretches slower, but not the run. */
	if (duration->change_percent <= threshold_percent &&
	    (pace->verdict == MT_VERDICT_INCONCLUSIVE ||
	     duration->change_percent <= threshold_percent / 2))
		pace->verdict = MT_VERDICT_PASS;
	duration->verdict = judge_stalls(comparison, base, next);
	if (pace->verdict == MT_VERDICT_REGRESSION && duration->change_percent > threshold_percent)
		duration->verdict = MT_VERDICT_REGRESSION;
}

/* The logarithms of each run's ratios to the base's first. */
struct logs {
	double pace[MT_RUNS_MAX], duration[MT_RUNS_MAX];
	double calm_ns, base_ns;
};

static bool take_logs(const struct mt_run *reference, const struct mt_side *side,
		      bool same_messages, struct logs *logs)
{
	for (size_t i = 0; i < side->runs.count; i++) {
		struct mt_pace pace;

		if (!compare_pace(reference, side->runs.items[i], same_messages, &pace))
			return false;
		logs->pace[i] = log(pace.typical);
		logs->duration[i] = log(pace.whole);
		logs->calm_ns = i ? fmin(logs->calm_ns, pace.calm_ns) : pace.calm_ns;
		logs->base_ns = pace.base_ns;
	}
	return true;
}

static void measure_many_runs(const struct mt_side *base, const struct mt_side *next,
			      bool same_messages, struct mt_comparison *comparison)
{
	struct mt_measure *pace = &comparison->measures[MT_MEASURE_PACE];
	struct mt_measure *duration = &comparison->measures[MT_MEASURE_DURATION];
	const double threshold_percent = comparison->options.threshold_percent;
	struct logs a = { 0 }, b = { 0 };

	if (!take_logs(base->runs.items[0], base, true, &a) ||
	    !take_logs(base->runs.items[0], next, same_messages, &b))
		return;
	*pace = mt_measure_of_runs(fmin(a.calm_ns, b.calm_ns), a.pace, base->runs.count, b.pace,
				   next->runs.count);
	pace->verdict = mt_measure_judge(pace, threshold_percent);
	*duration = mt_measure_of_runs(a.base_ns, a.duration, base->runs.count, b.duration,
				       next->runs.count);
	/* Stalls that come and go widen this interval. The pace leaves them out. */
	if (mt_measure_judge(duration, threshold_percent) == MT_VERDICT_REGRESSION)
		duration->verdict = MT_VERDICT_REGRESSION;
}

static void measure_latencies(const struct mt_side *base, const struct mt_side *next,
			      struct mt_comparison *comparison)
{
	const double threshold_percent = comparison->options.threshold_percent;
	struct mt_measure *latency = &comparison->measures[MT_MEASURE_LATENCY];
	struct mt_measure *to_poll = &comparison->measures[MT_MEASURE_POST_TO_POLL];

	for (size_t i = 0; i < MT_LATENCY_KINDS && !latency->known; i++) {
		*latency = mt_measure_latency(base, next, mt_latency_kinds[i], threshold_percent);
		comparison->latency = latency->known ? mt_latency_kinds[i] : MT_INTERVAL_COUNT;
	}
	if (gets_allowances(comparison) && latency->verdict == MT_VERDICT_REGRESSION &&
	    latency->next_ns - latency->base_ns <= SIMULATED_JITTER_NS)
		latency->verdict = MT_VERDICT_PASS;
	if (comparison->latency != MT_POST_TO_NIC)
		return;
	*to_poll = mt_measure_latency(base, next, MT_POST_TO_POLL, threshold_percent);
	if (latency->verdict != MT_VERDICT_PASS)
		return;
	/* How soon a replay polls says nothing about the job. */
	if (comparison->base->notes.replayed || comparison->next->notes.replayed ||
	    (to_poll->verdict == MT_VERDICT_REGRESSION &&
	     to_poll->change_percent <= cost_threshold_percent(comparison, to_poll->base_ns)))
		to_poll->verdict = MT_VERDICT_PASS;
}

void mt_measure_sides(const struct mt_side *base, const struct mt_side *next, bool same_messages,
		      struct mt_comparison *comparison)
{
	double floor_ns = gets_allowances(comparison) ? SIMULATED_JITTER_NS : 0;

	measure_latencies(base, next, comparison);
	if (comparison->latency == MT_POST_TO_NIC)
		floor_ns += mt_side_clock_error_ns(base) + mt_side_clock_error_ns(next);
	mt_measure_tails(base, next, floor_ns, gets_allowances(comparison) ? SIMULATED_TAIL_NS : 0,
			 comparison);
	if (base->runs.count + next->runs.count == 2)
		measure_two_runs(base->runs.items[0], next->runs.items[0], same_messages,
				 comparison);
	else
		measure_many_runs(base, next, same_messages, comparison);
}
