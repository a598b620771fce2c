#include "analyze/stats/progress_sum.h"

#define STEPS_MAX 65536
#define STEPS_KEPT 16384

static int by_time(const void *a, const void *b)
{
	const struct mt_progress_step *left = a, *right = b;

	return (left->ns > right->ns) - (left->ns < right->ns);
}

/*
 * Sorts the steps, and joins neighbours until there are at most so many. The first stays alone and
 * the last keeps its time. With by_mean the others take the mean of their times, which later steps
 * can be put among without a bias; otherwise they take their end.
 */
static void join_steps(struct mt_progress_sum *sum, size_t most, bool by_mean)
{
	struct mt_progress_step *steps = sum->steps.items;
	const uint64_t enough = sum->completions / (most - 2) + 1;
	const size_t count = sum->steps.count;
	size_t last = 1;

	qsort(steps, count, sizeof(*steps), by_time);
	if (count <= most)
		return;
	for (size_t i = 2; i < count; i++) {
		struct mt_progress_step *into = &steps[last];
		const double share =
			(double)steps[i].completions /
			((double)into->completions + (double)steps[i].completions + 1e-9);

		if (into->completions >= enough && last + 1 < most) {
			steps[++last] = steps[i];
			continue;
		}
		into->ns = by_mean && i + 1 < count ?
				   into->ns + (int64_t)((double)(steps[i].ns - into->ns) * share) :
				   steps[i].ns;
		into->requests += steps[i].requests;
		into->bytes += steps[i].bytes;
		into->completions += steps[i].completions;
	}
	sum->steps.count = last + 1;
}

bool mt_progress_sum_add(struct mt_progress_sum *sum, const struct mt_progress *progress)
{
	struct mt_progress_point before = { 0 };
	uint64_t completions = 0;

	if (sum->steps.count + progress->count >= STEPS_MAX)
		join_steps(sum, STEPS_KEPT, true);
	if (!mt_vec_reserve(&sum->steps, sum->steps.count + progress->count + 1))
		return false;
	for (uint32_t i = 0; progress->count && i <= progress->count; i++) {
		const bool is_last = i == progress->count;
		const struct mt_progress_point *point =
			is_last ? &progress->last : &progress->points[i];
		const uint64_t reached =
			is_last ? progress->completions : ((uint64_t)i << progress->shift) + 1;

		if (reached <= completions)
			continue;
		sum->steps.items[sum->steps.count++] =
			(struct mt_progress_step){ point->requests - before.requests,
						   point->bytes - before.bytes,
						   reached - completions, point->ns };
		before = *point;
		completions = reached;
	}
	sum->requests += progress->requests;
	sum->bytes += progress->bytes;
	sum->completions += completions;
	return true;
}

void mt_progress_sum_finish(struct mt_progress_sum *sum, struct mt_progress *result)
{
	result->requests = sum->requests;
	result->bytes = sum->bytes;
	result->completions = sum->steps.count ? sum->completions : 0;
	if (!sum->steps.count)
		return;
	join_steps(sum, MT_PROGRESS_POINTS + 1, false);
	for (size_t i = 0; i < sum->steps.count; i++) {
		result->last.requests += sum->steps.items[i].requests;
		result->last.bytes += sum->steps.items[i].bytes;
		result->last.ns = sum->steps.items[i].ns;
		if (i < MT_PROGRESS_POINTS)
			result->points[result->count++] = result->last;
	}
}
