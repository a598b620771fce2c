/* A CQ's ring: how to know one by its bytes, and its CQEs in the order of writing. */
#ifndef MT_CAPTURE_SNAPSHOT_CQ_RING_H
#define MT_CAPTURE_SNAPSHOT_CQ_RING_H

#include "base/map.h"
#include "capture/snapshot/verbs.h"
#include "hw/cqe.h"

struct mt_send_ring;

struct mt_cq_ring {
	uint64_t address;
	uint32_t entries, entry_bytes;
	struct mt_verbs_device device; /* empty if unknown */

	uint8_t *bytes;
	MT_VEC(uint32_t) slots; /* of the CQEs, oldest first */
	bool is_whole; /* every CQE that it was ever given is in view */

	struct mt_send_ring *first_ring; /* of those whose completions it has */
};

/* It is asked of every page in memory. */
bool mt_may_start_cq(const uint8_t *page);
/*
 * For a page that no verbs object names: fills in the ring's place if one starts there. qpns has
 * the numbers of the send rings that were found, each as the key (number, 0).
 */
bool mt_cq_ring_at(struct mt_memory *memory, uint64_t address, const struct mt_map *qpns,
		   struct mt_cq_ring *ring);
struct mt_cq_ring mt_cq_ring_of_verbs(struct mt_memory *memory, const struct mt_verbs_cq *cq);
/* Copies the ring and lists its CQEs. */
int mt_cq_ring_read(struct mt_cq_ring *ring, struct mt_memory *memory, struct mt_error *err);
void mt_cq_ring_free(struct mt_cq_ring *ring);

static inline const uint8_t *mt_cq_ring_entry(const struct mt_cq_ring *ring, size_t nth)
{
	return ring->bytes + (size_t)ring->slots.items[nth] * ring->entry_bytes;
}

static inline const uint8_t *mt_cq_ring_cqe(const struct mt_cq_ring *ring, size_t nth)
{
	return mt_cqe_half(mt_cq_ring_entry(ring, nth), ring->entry_bytes);
}

static inline bool mt_cqe_ends_send(const uint8_t *cqe)
{
	return mt_cqe_opcode(cqe) == MT_CQE_REQ || mt_cqe_opcode(cqe) == MT_CQE_REQ_ERR;
}

#endif
