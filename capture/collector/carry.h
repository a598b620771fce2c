/*
 * Which object records a flight recorder still needs after their segment has been rotated away:
 * those of objects that are alive, that lived during a kept segment, or whose key a kept WQE names.
 */
#ifndef MT_CAPTURE_COLLECTOR_CARRY_H
#define MT_CAPTURE_COLLECTOR_CARRY_H

#include "base/vec.h"
#include "trace/record.h"

struct mt_carry;

/* The numbers of the segments that are on disk, ascending. They count from 1. */
struct mt_segment_set {
	uint32_t *items;
	size_t count, capacity;
};

struct mt_carried {
	const struct mt_record **items; /* in the order in which they came */
	size_t count, capacity;
};

/* The newest freed_regions MRs that were deregistered are carried too, for a peer's stale rkey. */
struct mt_carry *mt_carry_new(const struct mt_segment_set *segments, size_t freed_regions);
/* Each record that is written, to the last of the segments. False when out of memory. */
bool mt_carry_add(struct mt_carry *carry, const struct mt_record *record);
/* Whether a WQE has named a key whose MR must now be carried. */
bool mt_carry_is_stale(const struct mt_carry *carry);
/*
 * The records that are needed and are in none of the segments; valid until the next call of any
 * of these functions. changed says whether they differ from the last list. NULL when out of memory.
 */
const struct mt_carried *mt_carry_list(struct mt_carry *carry, bool *changed);
void mt_carry_free(struct mt_carry *carry);

#endif
