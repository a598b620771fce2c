/* A send ring: how to know one by its bytes, and its WQEs in the order of posting. */
#ifndef MT_CAPTURE_SNAPSHOT_SEND_RING_H
#define MT_CAPTURE_SNAPSHOT_SEND_RING_H

#include "capture/snapshot/verbs.h"
#include "hw/wqe.h"

#define MT_WQE_BLOCKS_MAX MT_DIV_UP(MT_WQE_UNITS_MAX, 4)

struct mt_cq_ring;

struct mt_send_ring {
	uint64_t address;
	uint32_t blocks;
	uint32_t qpn;
	enum mt_qp_type type;
	bool from_verbs; /* libibverbs has a QP with this ring */
	struct mt_verbs_device device; /* empty if unknown */
	uint64_t cq_address; /* 0 if unknown */

	uint8_t *bytes; /* a copy, and behind it its start again, for a WQE that wraps */
	MT_VEC(uint32_t) slots; /* where each WQE starts, oldest first */
	bool moving; /* it changed while the snapshot was taken */

	struct mt_cq_ring *cq; /* the one that has its completions, or NULL */
	struct mt_send_ring *next_of_cq;
	bool tail_unknown; /* the WQEs after its last completion in view may have completed too */
};

/* Control segments with one QP number that lie close together in memory. */
struct mt_wqe_group {
	uint64_t first_address, last_address;
	uint32_t qpn;
	uint32_t wqes;
	uint32_t breaks; /* how often one does not follow on from the one before */
	uint16_t first_index, last_index, last_blocks;
};

/* Whether an mlx5 NIC has such a send opcode. */
bool mt_is_send_opcode(uint8_t opcode);

/* It is asked of every block in memory. Bits 0 and 4 of the flags are reserved. */
static inline bool mt_may_be_control(const uint8_t *block)
{
	return block[7] - 1U < MT_WQE_UNITS_MAX && !(block[11] & 0x11) && mt_wqe_qpn(block) &&
	       (!block[0] || block[3] > MT_OP_ATOMIC_FA || block[3] == MT_OP_TSO) &&
	       mt_is_send_opcode(block[3]);
}

/* Fills in the ring's place and number, if the group lies as the WQEs of a ring do. */
bool mt_send_ring_of_group(const struct mt_wqe_group *group, struct mt_send_ring *ring);
/* Copies the ring and lists its WQEs. A second call finds out whether it is moving. */
int mt_send_ring_read(struct mt_send_ring *ring, struct mt_memory *memory, struct mt_error *err);
/* For a ring that no verbs object names: whether its WQEs prove it one. Works out its type. */
bool mt_send_ring_confirm(struct mt_send_ring *ring);
void mt_send_ring_free(struct mt_send_ring *ring);

static inline const uint8_t *mt_send_ring_wqe(const struct mt_send_ring *ring, size_t nth)
{
	return ring->bytes + (size_t)ring->slots.items[nth] * MT_WQE_BLOCK_BYTES;
}

#endif
