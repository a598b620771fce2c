/* A few large requests may be the whole tail of a mix, so each class is compared with its like. */
#include "analyze/diff/tail.h"

#include <math.h>
#include <stdio.h>

#include "analyze/diff/estimate.h"
#include "analyze/diff/reasons.h"
#include "base/units.h"

/* A tail gets a note if it grew so many times over, and twice as much as the median. */
#define SEVERALFOLD 3

struct subject {
	const struct mt_side *sides[2];
	const struct mt_run_class *class; /* of the base's first run; NULL for all requests */
	enum mt_interval interval;
};

/* Of each run, in ns. False if one has too few requests to have that percentile. */
static bool take_logs(const struct subject *subject, const struct mt_side *side,
		      enum mt_tail_kind kind, double *logs)
{
	for (size_t i = 0; i < side->runs.count; i++) {
		const struct mt_run *run = side->runs.items[i];
		const struct mt_run_class *class =
			subject->class ? mt_run_find_class(run, subject->class) : &run->all;
		const struct mt_spread *spread =
			class ? &class->intervals[subject->interval] : NULL;

		if (!spread || spread->count < MT_SAMPLES_MIN ||
		    !mt_has_percentile(spread->count, mt_tail_percent(side, kind)))
			return false;
		logs[i] = log(fmax(spread->tails_ns[kind], 1));
	}
	return true;
}

static struct mt_measure measure_of(const struct subject *subject, enum mt_tail_kind kind)
{
	const struct mt_side *base = subject->sides[0], *next = subject->sides[1];
	double a[MT_RUNS_MAX] = { 0 }, b[MT_RUNS_MAX] = { 0 };

	if (!take_logs(subject, base, kind, a) || !take_logs(subject, next, kind, b))
		return (struct mt_measure){ .known = false };
	if (base->runs.count + next->runs.count == 2)
		return mt_measure_of(exp(a[0]), exp(b[0] - a[0]));
	return mt_measure_of_runs(1, a, base->runs.count, b, next->runs.count);
}

static const struct mt_stats_row *row_of(const struct subject *subject)
{
	const struct mt_summary *summary = subject->sides[0]->first;

	for (size_t i = 0; subject->class && i < summary->sizes.count; i++) {
		const struct mt_stats_row *row = summary->sizes.items[i];

		if (row->direction == mt_summary_direction(summary) &&
		    row->op == subject->class->op && row->size_class == subject->class->size_class)
			return row;
	}
	return NULL;
}

static int gravity_of(const struct mt_measure *measure)
{
	if (!measure->known)
		return 0;
	return measure->verdict == MT_VERDICT_PASS	 ? 1 :
	       measure->verdict == MT_VERDICT_REGRESSION ? 3 :
							   2;
}

static void keep_worse(struct mt_tail *tail, const struct subject *subject, enum mt_tail_kind kind,
		       const struct mt_measure *measure)
{
	const int order = gravity_of(measure) - gravity_of(&tail->measure);

	if (measure->known &&
	    (order > 0 || (!order && measure->change_percent > tail->measure.change_percent)))
		*tail = (struct mt_tail){ *measure, mt_tail_percent(subject->sides[0], kind),
					  row_of(subject) };
}

/* By how much a side's percentiles may be off, if a stored summary has made them coarser. */
static double coarseness_percent(const struct mt_side *side)
{
	double error = 0;

	for (size_t i = 0; i < side->runs.count; i++)
		error = fmax(error, side->runs.items[i]->percentile_error);
	return error > MT_HIST_ERROR ? 100 * error : 0;
}

static void measure_gate(const struct subject *subject, double floor_ns,
			 struct mt_comparison *comparison)
{
	struct mt_measure measure = measure_of(subject, MT_TAIL_CHOSEN);
	const double threshold_percent = comparison->options.threshold_percent;
	const double error_percent =
		coarseness_percent(subject->sides[0]) + coarseness_percent(subject->sides[1]);

	if (measure.next_ns - measure.base_ns > floor_ns)
		measure.verdict = mt_measure_judge(&measure, threshold_percent);
	if (fabs(measure.change_percent - threshold_percent) < error_percent &&
	    measure.next_ns * (1 + error_percent / 100) - measure.base_ns > floor_ns) {
		measure.verdict = MT_VERDICT_INCONCLUSIVE;
		comparison->coarse_percent = error_percent;
	}
	keep_worse(&comparison->gate, subject, MT_TAIL_CHOSEN, &measure);
}

static void find_growth(const struct subject *subject, double floor_ns,
			struct mt_comparison *comparison)
{
	const struct mt_measure median = measure_of(subject, MT_TAIL_P50);

	for (enum mt_tail_kind kind = MT_TAIL_P99; median.known && kind <= MT_TAIL_P999; kind++) {
		const struct mt_measure measure = measure_of(subject, kind);

		if (measure.next_ns - measure.base_ns > floor_ns &&
		    measure.next_ns >= measure.base_ns * fmax(SEVERALFOLD,
							      2 * median.next_ns / median.base_ns))
			keep_worse(&comparison->grown_tail, subject, kind, &measure);
	}
}

void mt_measure_tails(const struct mt_side *base, const struct mt_side *next, double floor_ns,
		      double noise_ns, struct mt_comparison *comparison)
{
	const struct mt_run *first = base->runs.items[0];
	struct subject subject = { { base, next }, NULL, comparison->latency };

	if (subject.interval == MT_INTERVAL_COUNT)
		return;
	for (size_t i = 0; i < first->classes.count; i++) {
		subject.class = &first->classes.items[i];
		if (base->percentile)
			measure_gate(&subject, floor_ns, comparison);
		find_growth(&subject, floor_ns + noise_ns, comparison);
	}
	/* The classes may each be too small. */
	subject.class = NULL;
	if (base->percentile && gravity_of(&comparison->gate.measure) < 2 &&
	    (first->classes.count > 1 || !comparison->gate.measure.known))
		measure_gate(&subject, floor_ns, comparison);
	if (!comparison->grown_tail.measure.known)
		find_growth(&subject, floor_ns + noise_ns, comparison);
}

struct mt_row_label mt_tail_label(const struct mt_tail *tail)
{
	struct mt_row_label label;

	snprintf(label.text, sizeof(label.text), "p%g latency of %s%.200s%s", tail->percent,
		 tail->row && mt_row_is_covering(tail->row) ? "the unsignaled data before " : "",
		 tail->row ? mt_row_label(tail->row, false).text : "all", " requests");
	return label;
}

bool mt_tell_gate(struct mt_comparison *comparison, enum mt_verdict verdict)
{
	const struct mt_tail *gate = &comparison->gate;
	const struct mt_measure *measure = &gate->measure;
	const double percent = comparison->options.percentile;

	if (!percent || verdict != (measure->known ? measure->verdict : MT_VERDICT_INCONCLUSIVE))
		return false;
	if (!measure->known)
		mt_tell(&comparison->reasons, "too_few_samples",
			"Percentile %g needs %.0f latencies in each run. Run longer, or choose a lower one.",
			percent, fmax(MT_SAMPLES_MIN, ceil(100 / (100 - percent) - 1e-6)));
	else if (verdict == MT_VERDICT_INCONCLUSIVE && comparison->coarse_percent)
		mt_tell(&comparison->reasons, "too_coarse",
			"The %s changed by %+.1f%%, but the summaries give that only to within %.1f%%. Compare the traces of all ranks.",
			mt_tail_label(gate).text, measure->change_percent,
			comparison->coarse_percent);
	else
		mt_tell(&comparison->reasons,
			verdict == MT_VERDICT_REGRESSION ? "percentile" :
			verdict == MT_VERDICT_PASS	 ? "within_threshold" :
							   "too_noisy",
			"The %s is %.1f%% %s (%s to %s).%s", mt_tail_label(gate).text,
			fabs(measure->change_percent),
			measure->change_percent < 0 ? "less" : "longer",
			mt_show_ns(measure->base_ns).text, mt_show_ns(measure->next_ns).text,
			verdict == MT_VERDICT_INCONCLUSIVE ?
				" That leaves it open: add runs." :
			verdict == MT_VERDICT_PASS &&
					measure->change_percent >
						comparison->options.threshold_percent ?
				" That is within the error of the times." :
				"");
	return true;
}

void mt_note_tail(struct mt_comparison *comparison)
{
	const struct mt_tail *tail = &comparison->grown_tail;

	if (tail->measure.known && comparison->gate.measure.verdict != MT_VERDICT_REGRESSION)
		mt_tell(&comparison->notes, "tail",
			"The %s grew %.1f times, from %s to %s. --percentile %g judges that.",
			mt_tail_label(tail).text, tail->measure.next_ns / tail->measure.base_ns,
			mt_show_ns(tail->measure.base_ns).text,
			mt_show_ns(tail->measure.next_ns).text, tail->percent);
}
