#include "analyze/diff/run.h"

#include <math.h>

/* How far two mixes may be apart: the share of requests in other classes, and the mean size. */
#define MIX_TOLERANCE 0.02

double mt_tail_percent(const struct mt_side *side, enum mt_tail_kind kind)
{
	static const double fixed[] = { 50, 99, 99.9 };

	return kind == MT_TAIL_CHOSEN ? side->percentile : fixed[kind];
}

static struct mt_run_class class_of(const struct mt_side *side, const struct mt_stats_row *row)
{
	struct mt_run_class class = { .op = row->op,
				      .size_class = row->size_class,
				      .requests = row->requests,
				      .bytes = row->bytes,
				      .timed_bytes = row->bytes + row->covered_bytes };

	for (size_t i = 0; i < MT_INTERVAL_COUNT; i++) {
		const struct mt_hist *hist = &row->intervals[i];

		if (hist->count)
			class.intervals[i] = (struct mt_spread){
				.count = hist->count,
				.least_ns = (double)hist->min,
				.quartile_ns = (double)mt_hist_percentile(hist, 25),
				.median_ns = (double)mt_hist_percentile(hist, 50),
				.mean_ns = hist->sum / (double)hist->count,
			};
		for (enum mt_tail_kind kind = 0; hist->count && kind < MT_TAIL_KINDS; kind++)
			class.intervals[i].tails_ns[kind] =
				(double)mt_hist_percentile(hist, mt_tail_percent(side, kind));
	}
	return class;
}

/*
 * A sample's stated error spans the whole call, which may have been interrupted. But the value is
 * the middle one of three equal reads, so most samples are within a third of that.
 */
static double clock_error_ns(const struct mt_summary *summary)
{
	const bool sampled = summary->notes.sampled_times > summary->notes.bounded_times;

	return (double)summary->clock_error_ns / (sampled ? 3 : 1);
}

static bool fill_run(const struct mt_side *side, struct mt_run *run,
		     const struct mt_summary *summary)
{
	run->direction = mt_summary_direction(summary);
	run->notes = summary->notes;
	run->incomplete = mt_summary_incomplete(summary);
	run->has_duration = !isnan(mt_row_duration_ns(&summary->totals[run->direction]));
	run->keeps_think_times =
		!strcmp(mt_environment_value(&summary->environment, "replay_mode"), "dependent");
	run->errors = summary->error_count;
	if (!run->errors)
		run->errors = summary->totals[run->direction].failed;
	run->clock_error_ns = clock_error_ns(summary);
	run->percentile_error = summary->percentile_error;
	run->turn_ns = (double)mt_hist_percentile(&summary->turns[run->direction], 50);
	run->all = class_of(side, &summary->totals[run->direction]);
	run->progress = summary->progress[run->direction];
	if (!mt_vec_reserve(&run->classes, summary->sizes.count))
		return false;
	for (size_t i = 0; i < summary->sizes.count; i++)
		if (summary->sizes.items[i]->direction == run->direction)
			run->classes.items[run->classes.count++] =
				class_of(side, summary->sizes.items[i]);
	return true;
}

int mt_side_add(struct mt_side *side, const struct mt_summary *summary, struct mt_error *err)
{
	struct mt_run *run;

	if (side->runs.count == MT_RUNS_MAX)
		return mt_fail(err, E2BIG, "a side has more than %d runs", MT_RUNS_MAX);
	if (!mt_vec_reserve(&side->runs, side->runs.count + 1))
		return mt_fail_memory(err);
	run = calloc(1, sizeof(*run));
	if (!run)
		return mt_fail_memory(err);
	side->runs.items[side->runs.count++] = run;
	if (!side->first)
		side->first = summary;
	else if (!mt_shape_compare(side->first->shape, summary->shape, &run->against_first))
		return mt_fail_memory(err);
	return fill_run(side, run, summary) ? 0 : mt_fail_memory(err);
}

int mt_side_add_findings(struct mt_side *side, const struct mt_blame_result *blame,
			 struct mt_error *err)
{
	if (!mt_vec_reserve(&side->findings, blame->finding_count))
		return mt_fail_memory(err);
	for (uint32_t i = 0; i < blame->finding_count; i++) {
		const struct mt_blame_finding *finding = blame->findings[i];

		side->findings.items[i] = (struct mt_side_finding){ .kind = finding->kind,
								    .rank = finding->rank,
								    .cost_ns = finding->cost_ns,
								    .count = finding->count,
								    .regular = finding->period_ns,
								    .text = finding->text };
	}
	side->findings.count = blame->finding_count;
	return 0;
}

void mt_side_free(struct mt_side *side)
{
	for (size_t i = 0; i < side->runs.count; i++) {
		free(side->runs.items[i]->classes.items);
		free(side->runs.items[i]);
	}
	free(side->runs.items);
	free(side->findings.items);
	*side = (struct mt_side){ 0 };
}

static int by_class(const void *a, const void *b)
{
	const struct mt_run_class *left = a, *right = b;

	if (left->op != right->op)
		return left->op < right->op ? -1 : 1;
	return (int)left->size_class - (int)right->size_class;
}

const struct mt_run_class *mt_run_find_class(const struct mt_run *run,
					     const struct mt_run_class *like)
{
	if (!run->classes.count)
		return NULL;
	return bsearch(like, run->classes.items, run->classes.count, sizeof(*like), by_class);
}

bool mt_run_same_mix(const struct mt_run *a, const struct mt_run *b)
{
	const double a_requests = (double)a->all.requests, b_requests = (double)b->all.requests;
	double shared = 0, a_size, b_size;

	if (!a->all.requests || !b->all.requests)
		return false;
	for (size_t i = 0; i < a->classes.count; i++) {
		const struct mt_run_class *class = &a->classes.items[i];
		const struct mt_run_class *other = mt_run_find_class(b, class);

		if (other)
			shared += fmin((double)class->requests / a_requests,
				       (double)other->requests / b_requests);
	}
	a_size = (double)a->all.bytes / a_requests;
	b_size = (double)b->all.bytes / b_requests;
	return shared >= 1 - MIX_TOLERANCE && fabs(a_size - b_size) <= MIX_TOLERANCE * a_size;
}
