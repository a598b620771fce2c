/* A sample of items that have a length: for each range of lengths, the first and the latest few. */
#ifndef MT_ANALYZE_BLAME_STRATA_H
#define MT_ANALYZE_BLAME_STRATA_H

#include "analyze/blame/lengths.h"
#include "base/vec.h"

/* Shorter silences, and gaps between writes, are not sampled. */
#define MT_SAMPLED_NS (INT64_C(1) << MT_SHORTEST_BITS)

struct mt_stratum {
	uint64_t count;
	double sum_ns;
	uint8_t *items; /* the first, and then a ring of the others */
	size_t capacity;
	uint32_t kept; /* of the latest, by mt_strata_choose() */
};

/* Set the first three members, and the rest to zero. */
struct mt_strata {
	uint32_t item_bytes;
	uint32_t octave_bits; /* an octave has 2 to this power of ranges */
	uint32_t latest_max;
	MT_VEC(struct mt_stratum) ranges; /* the shortest first */
};

/* Room for an item of at least MT_SAMPLED_NS, or NULL when out of memory. */
void *mt_strata_add(struct mt_strata *strata, int64_t length_ns);
/* Keeps about so many in all, and the most where the most time went. */
void mt_strata_choose(struct mt_strata *strata, size_t most);
/* How many are chosen of a range, with its first; and one of those, in the order of adding. */
size_t mt_stratum_size(const struct mt_stratum *stratum);
void *mt_stratum_item(const struct mt_strata *strata, const struct mt_stratum *stratum, size_t nth);
/* It can be used again. */
void mt_strata_clear(struct mt_strata *strata);

#endif
