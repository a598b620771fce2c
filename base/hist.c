#include "base/hist.h"

#include <math.h>
#include <stdlib.h>

#define SUB_COUNT (1U << MT_HIST_SUB_BITS)
#define GROWTH 32U

uint64_t mt_hist_bucket_floor(uint32_t bucket)
{
	if (bucket < SUB_COUNT)
		return bucket;
	return (uint64_t)(SUB_COUNT + bucket % SUB_COUNT) << (bucket / SUB_COUNT - 1);
}

bool mt_hist_cover(struct mt_hist *hist, uint32_t bucket)
{
	const uint32_t growth = MT_MAX(GROWTH >> hist->coarse, 4U);
	uint32_t first = bucket & ~(growth - 1);
	uint32_t end = first + growth;
	uint64_t *buckets;

	if (bucket - hist->first < hist->used)
		return true;
	if (hist->used) {
		first = MT_MIN(first, hist->first);
		end = MT_MAX(end, hist->first + hist->used);
	}
	buckets = calloc(end - first, sizeof(*buckets));
	if (!buckets)
		return false;
	if (hist->used)
		memcpy(buckets + (hist->first - first), hist->buckets,
		       hist->used * sizeof(*buckets));
	free(hist->buckets);
	hist->buckets = buckets;
	hist->first = first;
	hist->used = end - first;
	return true;
}

static bool add_buckets(struct mt_hist *into, const struct mt_hist *from)
{
	const uint32_t shift = into->coarse - from->coarse;

	if (!mt_hist_cover(into, from->first >> shift) ||
	    !mt_hist_cover(into, (from->first + from->used - 1) >> shift))
		return false;
	for (uint32_t i = 0; i < from->used; i++)
		into->buckets[((from->first + i) >> shift) - into->first] += from->buckets[i];
	return true;
}

bool mt_hist_coarsen(struct mt_hist *hist, uint32_t coarse)
{
	struct mt_hist coarser = *hist;

	if (coarse <= hist->coarse)
		return true;
	coarser.coarse = coarse;
	coarser.buckets = NULL;
	coarser.used = 0;
	if (hist->used && !add_buckets(&coarser, hist)) {
		free(coarser.buckets);
		return false;
	}
	free(hist->buckets);
	*hist = coarser;
	return true;
}

bool mt_hist_merge(struct mt_hist *into, const struct mt_hist *from)
{
	if (!from->count)
		return true;
	if (!mt_hist_coarsen(into, from->coarse) || !add_buckets(into, from))
		return false;
	into->min = into->count ? MT_MIN(into->min, from->min) : from->min;
	into->max = MT_MAX(into->max, from->max);
	into->sum += from->sum;
	into->count += from->count;
	return true;
}

bool mt_hist_next(const struct mt_hist *hist, uint32_t *cursor, uint32_t *bucket, uint64_t *count)
{
	while (*cursor < hist->used && !hist->buckets[*cursor])
		++*cursor;
	if (*cursor == hist->used)
		return false;
	*bucket = hist->first + *cursor;
	*count = hist->buckets[(*cursor)++];
	return true;
}

bool mt_hist_put(struct mt_hist *hist, uint32_t bucket, uint64_t count)
{
	if (!mt_hist_cover(hist, bucket))
		return false;
	hist->buckets[bucket - hist->first] += count;
	hist->count += count;
	return true;
}

uint64_t mt_hist_percentile(const struct mt_hist *hist, double percent)
{
	const uint64_t rank = (uint64_t)ceil((double)hist->count * percent / 100 - 1e-9);
	uint64_t seen = 0;

	if (rank <= 1)
		return hist->min;
	for (uint32_t i = 0; i < hist->used && rank < hist->count; i++) {
		seen += hist->buckets[i];
		if (seen >= rank) {
			const uint32_t bucket = hist->first + i;
			const uint64_t low = mt_hist_bucket_floor(bucket << hist->coarse);
			const uint64_t width =
				mt_hist_bucket_floor((bucket + 1) << hist->coarse) - low;

			return MT_MAX(hist->min, MT_MIN(hist->max, low + width / 2));
		}
	}
	return hist->max;
}

void mt_hist_free(struct mt_hist *hist)
{
	free(hist->buckets);
	*hist = (struct mt_hist){ 0 };
}
