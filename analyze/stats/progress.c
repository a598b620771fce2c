/*
 * A process that is descheduled for a few milliseconds lengthens a run, and says nothing of the
 * NIC or the program. So two runs are cut into stretches of equal work, and compared by the median
 * of the stretches' ratios, which a stall in fewer than half of them leaves where it is.
 */
#include "analyze/stats/progress.h"

#include <math.h>

#define STRETCHES_MAX 256
/* A stretch weighs at most this many typical ones, unless it moves more bytes than they do. */
#define WEIGHT_MAX 4
#define Z_95 1.96

struct stretch {
	double base_ns, next_ns, bytes;
	double ratio, weight;
};

void mt_progress_add(struct mt_progress *progress, const struct mt_sample *sample)
{
	uint64_t nth;

	if (sample->done_ns == MT_NO_TIME)
		return;
	progress->requests++;
	progress->bytes += sample->bytes;
	if (!sample->own_time)
		return;
	nth = progress->completions++;
	progress->last.requests = progress->requests;
	progress->last.bytes = progress->bytes;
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

void mt_progress_shift(struct mt_progress *progress, int64_t later_ns)
{
	progress->last.ns = mt_time_shift(progress->last.ns, later_ns);
	for (uint32_t i = 0; i < progress->count; i++)
		progress->points[i].ns = mt_time_shift(progress->points[i].ns, later_ns);
}

/* The sum of two curves, with a point at every second one of theirs if all would be too many. */
static void add_curves(struct mt_progress *sum, const struct mt_progress *const parts[2])
{
	const uint32_t total = parts[0]->count + parts[1]->count;
	const uint32_t stride = total > MT_PROGRESS_POINTS ? 2 : 1;
	struct mt_progress_point reached[2] = { 0 };
	uint32_t taken[2] = { 0 };

	sum->count = 0;
	for (uint32_t i = 0; i < total; i++) {
		const bool side = taken[0] == parts[0]->count ||
				  (taken[1] < parts[1]->count &&
				   parts[1]->points[taken[1]].ns < parts[0]->points[taken[0]].ns);

		reached[side] = parts[side]->points[taken[side]++];
		if (i % stride == 0)
			sum->points[sum->count++] = (struct mt_progress_point){
				reached[0].requests + reached[1].requests,
				reached[0].bytes + reached[1].bytes, reached[side].ns
			};
	}
	sum->shift = MT_MAX(parts[0]->shift, parts[1]->shift) + stride - 1;
}

void mt_progress_merge(struct mt_progress *into, const struct mt_progress *from, int64_t later_ns)
{
	const struct mt_progress own = *into;
	struct mt_progress other = *from;

	mt_progress_shift(&other, later_ns);
	add_curves(into, (const struct mt_progress *const[]){ &own, &other });
	if (other.completions)
		into->last.ns =
			own.completions ? MT_MAX(own.last.ns, other.last.ns) : other.last.ns;
	into->last.requests += other.last.requests;
	into->last.bytes += other.last.bytes;
	into->requests += other.requests;
	into->bytes += other.bytes;
	into->completions += other.completions;
}

static double requests_spanned(const struct mt_progress *progress)
{
	return (double)(progress->last.requests - progress->points[0].requests);
}

struct place {
	double ns, bytes;
};

static struct place place_of(const struct mt_progress *progress,
			     const struct mt_progress_point *point)
{
	return (struct place){ (double)(point->ns - progress->points[0].ns), (double)point->bytes };
}

/* Where a fraction of the requests was done, on the line between the two nearest points. */
static struct place place_at(const struct mt_progress *progress, double fraction)
{
	const double requests =
		(double)progress->points[0].requests + fraction * requests_spanned(progress);
	const struct mt_progress_point *before, *after;
	struct place from, to;
	uint32_t at = 1;
	double share = 1;

	while (at < progress->count && (double)progress->points[at].requests < requests)
		at++;
	before = &progress->points[at - 1];
	after = at < progress->count ? &progress->points[at] : &progress->last;
	if (after->requests > before->requests)
		share = (requests - (double)before->requests) /
			(double)(after->requests - before->requests);
	from = place_of(progress, before);
	to = place_of(progress, after);
	return (struct place){ from.ns + (to.ns - from.ns) * share,
			       from.bytes + (to.bytes - from.bytes) * share };
}

static struct place nth_stretch(const struct mt_progress *progress, size_t nth, size_t count)
{
	const struct place from = place_at(progress, (double)nth / (double)count);
	const struct place to = place_at(progress, (double)(nth + 1) / (double)count);

	return (struct place){ to.ns - from.ns, to.bytes - from.bytes };
}

static int by_value(const void *a, const void *b)
{
	const double *left = a, *right = b;

	return (*left > *right) - (*left < *right);
}

/* By length. The shorter of the two is free of a stall, unless both runs had one there. */
static void weigh(struct stretch *stretches, size_t count)
{
	double lengths[STRETCHES_MAX], bytes[STRETCHES_MAX];

	for (size_t i = 0; i < count; i++) {
		lengths[i] = stretches[i].weight = fmin(stretches[i].base_ns, stretches[i].next_ns);
		bytes[i] = stretches[i].bytes;
	}
	qsort(lengths, count, sizeof(*lengths), by_value);
	qsort(bytes, count, sizeof(*bytes), by_value);
	for (size_t i = 0; i < count; i++) {
		const double heavier = fmax(stretches[i].bytes / fmax(bytes[count / 2], 1), 1);

		stretches[i].weight =
			fmin(stretches[i].weight, WEIGHT_MAX * lengths[count / 2] * heavier);
	}
}

static int by_ratio(const void *a, const void *b)
{
	const struct stretch *left = a, *right = b;

	return by_value(&left->ratio, &right->ratio);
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
	pace->quick = stretches[count / 10].ratio;
	pace->low = weighted_quantile(stretches, count, total / 2 - margin);
	pace->high = weighted_quantile(stretches, count, total / 2 + margin);
	for (size_t i = 0; i < count; i++)
		pace->calm_ns -=
			fmax(stretches[i].base_ns - stretches[i].next_ns / pace->typical, 0);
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
	pace->base_ns = pace->calm_ns = place_at(base, 1).ns;
	pace->whole = pace->typical = pace->quick = scale * place_at(next, 1).ns / pace->base_ns;
	pace->low = pace->high = NAN;
	for (size_t i = 0; i < wanted; i++) {
		const struct place of_base = nth_stretch(base, i, wanted);
		const double next_ns = scale * nth_stretch(next, i, wanted).ns;

		if (of_base.ns > 0 && next_ns > 0)
			stretches[count++] = (struct stretch){ .base_ns = of_base.ns,
							       .next_ns = next_ns,
							       .bytes = of_base.bytes,
							       .ratio = next_ns / of_base.ns };
	}
	if (count) {
		weigh(stretches, count);
		take_median(stretches, count, pace);
	}
	return true;
}
