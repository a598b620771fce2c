#include "analyze/blame/strata.h"

#include <math.h>

void *mt_strata_add(struct mt_strata *strata, int64_t length_ns)
{
	const uint32_t bits = 63U - (uint32_t)__builtin_clzll((uint64_t)length_ns);
	const size_t range = ((size_t)(bits - MT_SHORTEST_BITS) << strata->octave_bits) +
			     (size_t)(length_ns >> (bits - strata->octave_bits)) -
			     ((size_t)1 << strata->octave_bits);
	struct mt_stratum *stratum;
	size_t slot;

	if (!mt_vec_reserve(&strata->ranges, range + 1))
		return NULL;
	strata->ranges.count = MT_MAX(strata->ranges.count, range + 1);
	stratum = &strata->ranges.items[range];
	slot = stratum->count ? 1 + (stratum->count - 1) % strata->latest_max : 0;
	if (!mt_grow(&stratum->items, &stratum->capacity, slot + 1, strata->item_bytes))
		return NULL;
	stratum->count++;
	stratum->sum_ns += (double)length_ns;
	return stratum->items + slot * strata->item_bytes;
}

/* Keeps one of the latest for each so much time. Returns how many that chooses. */
static size_t choose_by(struct mt_strata *strata, double each_ns)
{
	size_t total = 0;

	for (size_t i = 0; i < strata->ranges.count; i++) {
		struct mt_stratum *stratum = &strata->ranges.items[i];
		const uint64_t held =
			stratum->count ? MT_MIN(stratum->count - 1, strata->latest_max) : 0;

		stratum->kept = (uint32_t)fmin(ceil(stratum->sum_ns / each_ns), (double)held);
		total += mt_stratum_size(stratum);
	}
	return total;
}

void mt_strata_choose(struct mt_strata *strata, size_t most)
{
	for (int step = 0;
	     choose_by(strata, MT_SAMPLED_NS * exp2(step / 4.0)) > most && step < 200;)
		step++;
}

size_t mt_stratum_size(const struct mt_stratum *stratum)
{
	return stratum->count ? 1 + stratum->kept : 0;
}

void *mt_stratum_item(const struct mt_strata *strata, const struct mt_stratum *stratum, size_t nth)
{
	const size_t slot =
		nth ? 1 + (stratum->count - stratum->kept + nth - 2) % strata->latest_max : 0;

	return stratum->items + slot * strata->item_bytes;
}

void mt_strata_clear(struct mt_strata *strata)
{
	for (size_t i = 0; i < strata->ranges.count; i++)
		free(strata->ranges.items[i].items);
	free(strata->ranges.items);
	memset(&strata->ranges, 0, sizeof(strata->ranges));
}
