/*
 * A process that is descheduled for a few milliseconds lengthens a run, and says nothing of the
 * NIC or the program. So two runs are cut into stretches of equal work, and compared by the median
 * of the stretches' ratios, which a stall in fewer than half of them leaves where it is.
 */
#include "analyze/stats/progress.h"

#include <math.h>

#define STRETCHES_MAX 128
#define Z_95 1.96

struct stretch {
	double ratio, weight;
};

void mt_progress_add(struct mt_progress *progress, const struct mt_sample *sample)
{
	uint64_t nth;

	if (sample->done_ns == MT_NO_TIME)
		return;
	progress->requests++;
	if (!sample->own_time)
		return;
	nth = progress->completions++;
	progress->last.requests = progress->requests;
	progress->last.ns = nth ? MT_MAX(progress->last.ns, sample->done_ns) : sample->done_ns;
	if (nth & ((UINT64_C(1) << progress->shift) - 1))
		return;
	if (progress->count == MT_PROGRESS_POINTS) {
		progress->count /= 2;
		progress->shift++;
		for (uint32_t i = 0; i < progress->count; i++)
			progress->points[i] = progress->points[2 * i];
	}
	progress->points[progress->count++] = progress->last;
}

static double requests_spanned(const struct mt_progress *progress)
{
	return (double)(progress->last.requests - progress->points[0].requests);
}

static double since_start_ns(const struct mt_progress *progress,
			     const struct mt_progress_point *point)
{
	return (double)((uint64_t)point->ns - (uint64_t)progress->points[0].ns);
}

/* When a fraction of the work was done, on the line between the two nearest points. */
static double time_at(const struct mt_progress *progress, double fraction)
{
	const double requests =
		(double)progress->points[0].requests + fraction * requests_spanned(progress);
	const struct mt_progress_point *before, *after;
	uint32_t at = 1;

	while (at < progress->count && (double)progress->points[at].requests < requests)
		at++;
	before = &progress->points[at - 1];
	after = at < progress->count ? &progress->points[at] : &progress->last;
	if (after->requests == before->requests)
		return since_start_ns(progress, after);
	return since_start_ns(progress, before) +
	       (since_start_ns(progress, after) - since_start_ns(progress, before)) *
		       (requests - (double)before->requests) /
		       (double)(after->requests - before->requests);
}

static int by_ratio(const void *a, const void *b)
{
	const struct stretch *left = a, *right = b;

	return (left->ratio > right->ratio) - (left->ratio < right->ratio);
}

static double weighted_quantile(const struct stretch *sorted, size_t count, double weight)
{
	size_t at = 0;

	for (; at + 1 < count && sorted[at].weight < weight; at++)
		weight -= sorted[at].weight;
	return sorted[at].ratio;
}

/* The interval is the sign test's: each stretch is as likely above the median as below. */
static void take_median(struct stretch *stretches, size_t count, struct mt_pace *pace)
{
	double total = 0, squares = 0, margin;

	for (size_t i = 0; i < count; i++) {
		total += stretches[i].weight;
		squares += stretches[i].weight * stretches[i].weight;
	}
	margin = Z_95 * sqrt(squares) / 2;
	qsort(stretches, count, sizeof(*stretches), by_ratio);
	pace->typical = weighted_quantile(stretches, count, total / 2);
	pace->low = weighted_quantile(stretches, count, total / 2 - margin);
	pace->high = weighted_quantile(stretches, count, total / 2 + margin);
}

bool mt_progress_compare(const struct mt_progress *base, const struct mt_progress *next,
			 bool same_work, struct mt_pace *pace)
{
	const size_t wanted =
		MT_MIN(MT_MIN(base->completions, next->completions) / 2, STRETCHES_MAX);
	struct stretch stretches[STRETCHES_MAX];
	size_t count = 0;
	double scale;

	if (!wanted || base->last.ns == base->points[0].ns || next->last.ns == next->points[0].ns)
		return false;
	scale = requests_spanned(base) / requests_spanned(next);
	if (same_work)
		scale *= (double)next->last.requests / (double)base->last.requests;
	pace->base_ns = time_at(base, 1);
	pace->whole = scale * time_at(next, 1) / pace->base_ns;
	for (size_t i = 0; i < wanted; i++) {
		const double from = (double)i / (double)wanted,
			     to = (double)(i + 1) / (double)wanted;
		const double base_ns = time_at(base, to) - time_at(base, from);
		const double next_ns = scale * (time_at(next, to) - time_at(next, from));

		/* A stretch counts by its length, and the shorter of the two is free of a stall. */
		if (base_ns > 0 && next_ns > 0)
			stretches[count++] =
				(struct stretch){ next_ns / base_ns, MT_MIN(base_ns, next_ns) };
	}
	pace->typical = pace->whole;
	pace->low = pace->high = NAN;
	if (count)
		take_median(stretches, count, pace);
	return true;
}
