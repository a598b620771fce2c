#include "analyze/diff/compare.h"

#include <math.h>
#include <stdio.h>

#include "analyze/diff/changes.h"
#include "analyze/diff/measure.h"
#include "analyze/diff/ranks.h"
#include "analyze/diff/reasons.h"
#include "analyze/diff/tail.h"
#include "analyze/diff/where.h"
#include "base/units.h"

/* More than can ever be given, so that adding one cannot fail. */
#define REASONS_MAX 32

static const char *const side_names[] = { "BASE", "NEW" };

struct judging {
	const struct mt_side *sides[2];
	struct mt_comparison *comparison;
	struct mt_shape_match match;
};

static const struct mt_run *first_run(const struct judging *judging, size_t side)
{
	return judging->sides[side]->runs.items[0];
}

static const char *differing_facet(const struct mt_shape_match *match)
{
	return mt_facet_text((enum mt_facet)__builtin_ctz(match->differing));
}

/* Gives the reasons why not even the work of a side is known. */
static void check_whole(const struct judging *judging, size_t side)
{
	struct mt_reasons *reasons = &judging->comparison->reasons;
	bool empty = false, incomplete = false;
	uint64_t lost = 0;

	for (size_t i = 0; i < judging->sides[side]->runs.count; i++) {
		const struct mt_run *run = judging->sides[side]->runs.items[i];

		empty |= !run->all.requests;
		incomplete |= run->incomplete;
		lost += run->notes.lost_entries;
	}
	if (incomplete && lost)
		mt_tell(reasons, "lost_entries",
			"%s has lost entries, at least %s. Record it again.", side_names[side],
			mt_show_count(lost).text);
	else if (incomplete)
		mt_tell(reasons, "lost_entries",
			"%s has lost entries, or entries that cannot be read; `mlx5trace stats` says which.",
			side_names[side]);
	else if (empty)
		mt_tell(reasons, "no_requests", "%s has no requests to compare.", side_names[side]);
}

static void note_shape(const struct judging *judging)
{
	struct mt_comparison *comparison = judging->comparison;

	for (size_t facet = 0; facet < MT_FACET_COUNT; facet++)
		if (judging->match.skipped & 1U << facet && comparison->options.shape_only)
			mt_tell(&comparison->notes, "not_compared",
				"Not compared, since an input does not show them: %s.",
				mt_facet_text((enum mt_facet)facet));
	if (judging->match.differing == 1U << MT_FACET_ORDER)
		mt_tell(&comparison->notes, "other_order",
			"Some QP posted the same requests in another order.");
}

static enum mt_verdict judge_shape(const struct judging *judging)
{
	struct mt_comparison *comparison = judging->comparison;

	if (comparison->reasons.count)
		return MT_VERDICT_INCONCLUSIVE;
	if (!comparison->same_work) {
		mt_tell(&comparison->reasons, "other_work", "The posted work differs in %s%s.",
			differing_facet(&judging->match),
			comparison->work.count ? "" : ", within its QPs though not in total");
		return MT_VERDICT_OTHER_WORK;
	}
	for (size_t side = 0; side < 2; side++) {
		for (size_t i = 1; i < judging->sides[side]->runs.count; i++) {
			const struct mt_run *run = judging->sides[side]->runs.items[i];

			if (mt_shape_agrees(&run->against_first, MT_FACET_TYPES))
				continue;
			mt_tell(&comparison->reasons, "runs_differ",
				"Run %zu of %s differs from its first in %s. If the files are parts of one job, give --folder job.",
				i + 1, side_names[side], differing_facet(&run->against_first));
			comparison->same_work = false;
			return MT_VERDICT_OTHER_WORK;
		}
	}
	mt_tell(&comparison->reasons, "same_work",
		"Each QP of one side has its like in the other.");
	return MT_VERDICT_PASS;
}

/* Gives the reason, if there is one, why a run's times cannot be judged. */
static bool check_run(const struct judging *judging, size_t side, const struct mt_run *run)
{
	struct mt_reasons *reasons = &judging->comparison->reasons;
	const struct mt_run *first = first_run(judging, side);
	const char *name = side_names[side];

	if (!run->progress.completions && run->notes.unknown_rate)
		mt_tell(reasons, "no_times",
			"%s does not say how fast the NIC's clock ran. Give --clock-khz, or --shape to compare the work alone.",
			name);
	else if (run->progress.completions < MT_SAMPLES_MIN)
		mt_tell(reasons, "too_few_samples",
			"%s has too few samples: %llu timed completion%s, and a verdict needs %d.",
			name, (unsigned long long)run->progress.completions,
			mt_plural(run->progress.completions), MT_SAMPLES_MIN);
	else if (!run->has_duration)
		mt_tell(reasons, "no_times",
			"The times in %s span nothing, or come from unrelated clocks. Choose one run with --run.",
			name);
	else if (run->direction != first->direction || !mt_run_same_mix(first, run) ||
		 run->notes.simulated != first->notes.simulated)
		mt_tell(reasons, "runs_differ",
			"The runs of %s are not repeats of one another. If the files are parts of one job, give --folder job.",
			name);
	else
		return true;
	return false;
}

static void check_comparable(const struct judging *judging)
{
	const struct mt_run *base = first_run(judging, 0), *next = first_run(judging, 1);
	struct mt_comparison *comparison = judging->comparison;
	const bool whole = !comparison->reasons.count;

	if (base->notes.simulated != next->notes.simulated)
		mt_tell(&comparison->reasons, "simulated_against_hardware",
			"%s is from the software device and %s is not, so their timings cannot be compared.",
			side_names[next->notes.simulated], side_names[base->notes.simulated]);
	if (!whole)
		return;
	for (size_t side = 0; side < 2; side++)
		for (size_t i = 0; i < judging->sides[side]->runs.count; i++)
			if (!check_run(judging, side, judging->sides[side]->runs.items[i]))
				break;
	if (mt_shape_agrees(&judging->match, MT_FACET_SIZES))
		return;
	if (base->direction != next->direction || !mt_run_same_mix(base, next))
		mt_tell(&comparison->reasons, "other_work",
			"The two sides posted other opcodes or sizes, so their timings cannot be compared. `replay` runs the same work again.");
}

static void tell_measure(const struct mt_comparison *comparison, struct mt_reasons *list,
			 const char *code, enum mt_measure_kind kind, const char *more)
{
	const struct mt_measure *measure = &comparison->measures[kind];
	const enum mt_interval latency = mt_measure_interval(comparison, kind);
	char what[96], interval[80] = "";

	if (latency != MT_INTERVAL_COUNT)
		snprintf(what, sizeof(what), "The median time from %s is",
			 mt_interval_text(latency));
	else
		snprintf(what, sizeof(what), "%s",
			 kind == MT_MEASURE_PACE ? "Stalls aside, the work takes" :
						   "The whole run takes");
	if (!isnan(measure->low_percent))
		snprintf(interval, sizeof(interval),
			 "; 95%% confidence interval %+.1f%% to %+.1f%%", measure->low_percent,
			 measure->high_percent);
	mt_tell(list, code, "%s %.1f%% %s (%s to %s%s).%s", what, fabs(measure->change_percent),
		measure->change_percent < 0 ? "less" : "longer", mt_show_ns(measure->base_ns).text,
		mt_show_ns(measure->next_ns).text, interval, more);
}

static bool is_past_threshold(const struct mt_comparison *comparison, enum mt_measure_kind kind)
{
	return comparison->measures[kind].change_percent > comparison->options.threshold_percent;
}

static void tell_clock_error(struct mt_comparison *comparison, enum mt_measure_kind kind)
{
	char more[200];

	snprintf(
		more, sizeof(more),
		" The clocks' error of %s could account for that, and the time from post to poll does not settle it.",
		mt_show_ns(comparison->measures[kind].excusing_error_ns).text);
	tell_measure(comparison, &comparison->reasons, "clock_error", kind, more);
}

static bool tell_measures_with(struct mt_comparison *comparison, enum mt_verdict verdict)
{
	static const char *const slower[MT_MEASURE_COUNT] = { "slower", "longer", "latency",
							      "latency" };
	const bool repeated = comparison->base_runs + comparison->next_runs > 2;
	const size_t before = comparison->reasons.count;

	for (enum mt_measure_kind kind = 0; kind < MT_MEASURE_COUNT; kind++) {
		if (!comparison->measures[kind].known ||
		    comparison->measures[kind].verdict != verdict)
			continue;
		if (kind == MT_MEASURE_DURATION && comparison->reasons.count > before)
			continue;
		if (kind == MT_MEASURE_POST_TO_POLL && verdict != MT_VERDICT_PASS &&
		    comparison->measures[MT_MEASURE_LATENCY].verdict == verdict)
			continue;
		if (verdict == MT_VERDICT_PASS && is_past_threshold(comparison, kind))
			continue;
		if (verdict == MT_VERDICT_PASS)
			tell_measure(comparison, &comparison->reasons, "within_threshold", kind,
				     "");
		else if (verdict == MT_VERDICT_REGRESSION)
			tell_measure(comparison, &comparison->reasons, slower[kind], kind, "");
		else if (comparison->measures[kind].excusing_error_ns)
			tell_clock_error(comparison, kind);
		else if (kind == MT_MEASURE_DURATION)
			tell_measure(
				comparison, &comparison->reasons, "stalls", kind,
				" The time went to a few stalls. Compare folders of runs to tell them from noise.");
		else
			tell_measure(comparison, &comparison->reasons, "too_noisy", kind,
				     repeated ? " That leaves it open: add runs." :
						" That leaves it open: compare folders of runs.");
	}
	return comparison->reasons.count > before;
}

static bool tell_all_with(struct mt_comparison *comparison, enum mt_verdict verdict)
{
	const bool told = tell_measures_with(comparison, verdict);

	return mt_tell_gate(comparison, verdict) || told;
}

/* Explains why a figure passes although it is past the threshold. */
static void note_excuses(struct mt_comparison *comparison)
{
	struct mt_reasons *notes = &comparison->notes;

	if (is_past_threshold(comparison, MT_MEASURE_PACE))
		tell_measure(comparison, notes, "noise", MT_MEASURE_PACE,
			     " One run cannot tell that from noise; folders of runs can.");
	else if (is_past_threshold(comparison, MT_MEASURE_DURATION))
		tell_measure(comparison, notes, "stalls", MT_MEASURE_DURATION,
			     " That went to a few stalls, which are taken for noise.");
	if (is_past_threshold(comparison, MT_MEASURE_LATENCY))
		tell_measure(
			comparison, notes, "queueing", MT_MEASURE_LATENCY,
			comparison->base->notes.simulated ?
				" A fuller queue, or the software device's noise, can account for that." :
				" A fuller queue can account for that.");
	else if (is_past_threshold(comparison, MT_MEASURE_POST_TO_POLL))
		tell_measure(
			comparison, notes, "polling", MT_MEASURE_POST_TO_POLL,
			" The median time to the NIC's completion is no longer. A fuller queue, a replay's own polling or noise can account for that.");
}

static void note_timing(const struct judging *judging)
{
	struct mt_comparison *comparison = judging->comparison;

	if (first_run(judging, 0)->notes.simulated)
		mt_tell(&comparison->notes, "simulated",
			"Both sides are from the software device. Their timings are not a NIC's.");
	if (!comparison->same_work)
		mt_tell(&comparison->notes, "other_work",
			"The posted work differs in %s, so time is compared per request.",
			differing_facet(&judging->match));
	if (comparison->verdict == MT_VERDICT_PASS)
		note_excuses(comparison);
	mt_note_tail(comparison);
	mt_note_finding(comparison);
}

/* Errors where there were none are a regression, whatever the times. */
static bool has_new_errors(const struct judging *judging)
{
	const struct mt_side *base = judging->sides[0], *next = judging->sides[1];
	uint64_t errors = 0;

	for (size_t i = 0; i < base->runs.count; i++)
		if (base->runs.items[i]->errors || !base->runs.items[i]->all.requests)
			return false;
	for (size_t i = 0; i < next->runs.count; i++)
		errors += next->runs.items[i]->errors;
	if (errors)
		mt_tell(&judging->comparison->reasons, "errors",
			"NEW has %s error%s and BASE has none. `mlx5trace explain` says what failed.",
			mt_show_count(errors).text, mt_plural(errors));
	return errors;
}

static enum mt_verdict judge_timing(const struct judging *judging)
{
	struct mt_comparison *comparison = judging->comparison;

	if (!comparison->reasons.count &&
	    first_run(judging, 0)->notes.simulated == first_run(judging, 1)->notes.simulated &&
	    has_new_errors(judging))
		return MT_VERDICT_REGRESSION;
	check_comparable(judging);
	if (comparison->reasons.count)
		return MT_VERDICT_INCONCLUSIVE;
	mt_measure_sides(judging->sides[0], judging->sides[1],
			 mt_shape_agrees(&judging->match, MT_FACET_SIZES), comparison);
	mt_take_finding(judging->sides[0], judging->sides[1], comparison);
	if (tell_all_with(comparison, MT_VERDICT_REGRESSION)) {
		mt_tell_where(judging->sides[0], judging->sides[1], comparison);
		return MT_VERDICT_REGRESSION;
	}
	if (tell_all_with(comparison, MT_VERDICT_INCONCLUSIVE))
		return MT_VERDICT_INCONCLUSIVE;
	if (!comparison->measures[MT_MEASURE_PACE].known) {
		mt_tell(&comparison->reasons, "no_times",
			"All completions of a run have the same time.");
		return MT_VERDICT_INCONCLUSIVE;
	}
	if (!tell_all_with(comparison, MT_VERDICT_PASS))
		mt_tell(&comparison->reasons, "within_noise", "Every change is within the noise.");
	return MT_VERDICT_PASS;
}

static bool find_changes(struct judging *judging)
{
	struct mt_comparison *comparison = judging->comparison;

	if (!mt_vec_reserve(&comparison->reasons, REASONS_MAX) ||
	    !mt_vec_reserve(&comparison->notes, REASONS_MAX) ||
	    !mt_shape_compare(comparison->base->shape, comparison->next->shape, &judging->match))
		return false;
	comparison->same_work = mt_shape_agrees(&judging->match, MT_FACET_TYPES);
	if (!comparison->same_work && !mt_changes_of_work(comparison))
		return false;
	return mt_changes_of_environment(comparison) && mt_changes_of_events(comparison) &&
	       (comparison->options.shape_only ||
		(mt_changes_of_time(comparison) && mt_changes_of_ranks(comparison)));
}

int mt_compare(const struct mt_side *base, const struct mt_side *next,
	       const struct mt_compare_options *options, struct mt_comparison *comparison,
	       struct mt_error *err)
{
	struct judging judging = { .sides = { base, next }, .comparison = comparison };

	*comparison = (struct mt_comparison){ .options = *options,
					      .base = base->first,
					      .next = next->first,
					      .base_runs = base->runs.count,
					      .next_runs = next->runs.count,
					      .latency = MT_INTERVAL_COUNT };
	if (!base->runs.count || !next->runs.count)
		return mt_fail(err, EINVAL, "a side has no runs");
	if (!find_changes(&judging)) {
		mt_comparison_free(comparison);
		return mt_fail_memory(err);
	}
	check_whole(&judging, 0);
	check_whole(&judging, 1);
	comparison->verdict = options->shape_only ? judge_shape(&judging) : judge_timing(&judging);
	note_shape(&judging);
	if (comparison->measures[MT_MEASURE_PACE].known)
		note_timing(&judging);
	return 0;
}

void mt_comparison_free(struct mt_comparison *comparison)
{
	free(comparison->reasons.items);
	free(comparison->notes.items);
	free(comparison->environment.items);
	free(comparison->counters.items);
	free(comparison->events.items);
	free(comparison->work.items);
	free(comparison->sizes.items);
	free(comparison->qps.items);
	free(comparison->ranks.items);
	*comparison = (struct mt_comparison){ 0 };
}

const char *mt_verdict_name(enum mt_verdict verdict)
{
	static const char *const names[] = { "pass", "regression", "other_work", "inconclusive" };

	return names[verdict];
}

struct mt_reason mt_comparison_headline(const struct mt_comparison *comparison)
{
	struct mt_reason headline = { .code = mt_verdict_name(comparison->verdict) };
	const char *text = "Cannot tell";

	if (comparison->verdict == MT_VERDICT_REGRESSION)
		text = "Regression";
	else if (comparison->verdict == MT_VERDICT_OTHER_WORK)
		text = "Different work";
	else if (comparison->verdict == MT_VERDICT_PASS)
		text = comparison->options.shape_only ? "Same work" : NULL;
	if (text)
		mt_copy_text(headline.text, sizeof(headline.text), text);
	else
		snprintf(headline.text, sizeof(headline.text), "No regression past %g%%",
			 comparison->options.threshold_percent);
	return headline;
}

enum mt_interval mt_measure_interval(const struct mt_comparison *comparison,
				     enum mt_measure_kind kind)
{
	if (kind == MT_MEASURE_POST_TO_POLL)
		return MT_POST_TO_POLL;
	return kind == MT_MEASURE_LATENCY ? comparison->latency : MT_INTERVAL_COUNT;
}

const char *mt_measure_name(enum mt_measure_kind kind)
{
	static const char *const names[MT_MEASURE_COUNT] = { "pace", "duration", "latency",
							     "post_to_poll" };

	return names[kind];
}
