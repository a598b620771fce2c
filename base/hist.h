/* A histogram whose percentiles are within 0.4% of the true value, in memory that stays small. */
#ifndef MT_BASE_HIST_H
#define MT_BASE_HIST_H

#include "base/util.h"

/* All zero is empty. Only the buckets between the least and the greatest value take memory. */
struct mt_hist {
	uint64_t count, min, max;
	double sum;
	uint64_t *buckets; /* buckets[i] counts bucket number first + i */
	uint32_t first, used;
	uint32_t coarse; /* 0 unless coarsened: then bucket numbers are shifted right by this */
};

/* Each power of two is cut into 128 buckets, so values below 256 are exact. */
#define MT_HIST_SUB_BITS 7

static inline uint32_t mt_hist_bucket(uint64_t value)
{
	const uint32_t shift =
		63U - (uint32_t)__builtin_clzll(value | 1U << MT_HIST_SUB_BITS) - MT_HIST_SUB_BITS;

	return (shift << MT_HIST_SUB_BITS) + (uint32_t)(value >> shift);
}

/* The least value of a bucket. */
uint64_t mt_hist_bucket_floor(uint32_t bucket);

#define MT_HIST_COARSE_MAX 7
/* Of a percentile, as a fraction, unless the histogram was coarsened. */
#define MT_HIST_ERROR (1.0 / 256)

/* These four return false when out of memory. The first makes room for a bucket. */
bool mt_hist_cover(struct mt_hist *hist, uint32_t bucket);

static inline bool mt_hist_add(struct mt_hist *hist, uint64_t value)
{
	const uint32_t bucket = mt_hist_bucket(value) >> hist->coarse;

	if (mt_unlikely(bucket - hist->first >= hist->used) && !mt_hist_cover(hist, bucket))
		return false;
	hist->buckets[bucket - hist->first]++;
	if (mt_unlikely(value < hist->min || !hist->count))
		hist->min = value;
	hist->max = MT_MAX(hist->max, value);
	hist->sum += (double)value;
	hist->count++;
	return true;
}

bool mt_hist_merge(struct mt_hist *into, const struct mt_hist *from);
/* Halves the memory and doubles the error for each step up to coarse. */
bool mt_hist_coarsen(struct mt_hist *hist, uint32_t coarse);
/* The next bucket that holds something, by its number at hist->coarse. Start with *cursor = 0. */
bool mt_hist_next(const struct mt_hist *hist, uint32_t *cursor, uint32_t *bucket, uint64_t *count);
/* Adds to such a bucket and to count; min, max and sum are the caller's. False when out of memory.
 */
bool mt_hist_put(struct mt_hist *hist, uint32_t bucket, uint64_t count);
/* By nearest rank; percent is from 0 to 100. An empty histogram gives 0. */
uint64_t mt_hist_percentile(const struct mt_hist *hist, double percent);
void mt_hist_free(struct mt_hist *hist);

/* For a value that will be added soon. */
static inline void mt_hist_prefetch(const struct mt_hist *hist, uint64_t value)
{
	const uint32_t at = (mt_hist_bucket(value) >> hist->coarse) - hist->first;

	if (at < hist->used)
		mt_prefetch_line(&hist->buckets[at]);
}

#endif
