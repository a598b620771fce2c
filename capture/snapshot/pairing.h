/* Which CQ has the completions of which send ring. */
#ifndef MT_CAPTURE_SNAPSHOT_PAIRING_H
#define MT_CAPTURE_SNAPSHOT_PAIRING_H

#include "capture/snapshot/search.h"

/*
 * Links rings and CQs, and sets each ring's tail_unknown. A leftover copy of a ring loses its WQEs.
 * guesses counts the rings for which there was more than one CQ to choose from.
 */
int mt_rings_pair(struct mt_rings *rings, uint32_t *guesses, struct mt_error *err);

/* How many blocks before the ring's newest WQE the one with this index starts. */
static inline uint16_t mt_blocks_behind(const struct mt_send_ring *ring, uint16_t index)
{
	return (uint16_t)(mt_wqe_index(mt_send_ring_wqe(ring, ring->slots.count - 1)) - index);
}

#endif
