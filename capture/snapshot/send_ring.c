/*
 * A WQE's index counts blocks, and it starts in the slot that is its index modulo the ring's size.
 * Each lap starts at slot 0. So the run of WQEs at the start of a ring is the newest, and what is
 * left of the lap before lies behind it.
 */
#include "capture/snapshot/send_ring.h"

#define BLOCK MT_WQE_BLOCK_BYTES
#define OP_MULTI_PACKET_SEND 0x29
#define SMALLEST_RING_BLOCKS 16
#define LARGEST_RING_BLOCKS (1 << 15)
/* The end of a WQE that wrapped, and then the end of one that it overwrote. */
#define FIRST_SLOT_LIMIT (2 * MT_WQE_BLOCKS_MAX)
/* One where the laps meet, and some more if the process posted during the search. */
#define BREAKS_MAX 4
/* With fewer WQEs than this, their indices alone could be chance. */
#define CONVINCING_WQES 4

bool mt_is_send_opcode(uint8_t opcode)
{
	return mt_op_name((enum mt_op)opcode)[0] != '0' || opcode == OP_MULTI_PACKET_SEND;
}

static bool fits_wrapped(const struct mt_wqe_group *group, uint32_t blocks)
{
	const uint32_t first_slot = group->first_index % blocks;
	const uint64_t last_slot =
		first_slot + (group->last_address - group->first_address) / BLOCK;

	return first_slot < FIRST_SLOT_LIMIT && last_slot == group->last_index % blocks &&
	       last_slot + group->last_blocks >= blocks;
}

bool mt_send_ring_of_group(const struct mt_wqe_group *group, struct mt_send_ring *ring)
{
	const uint64_t span = (group->last_address - group->first_address) / BLOCK;
	uint32_t blocks = SMALLEST_RING_BLOCKS;

	if (group->breaks > BREAKS_MAX || span >= LARGEST_RING_BLOCKS ||
	    (group->wqes - group->breaks < CONVINCING_WQES &&
	     (group->breaks || group->first_index ||
	      group->first_address % MT_SMALLEST_PAGE_BYTES)))
		return false;
	if (!group->first_index && !group->breaks) {
		/* The size of a ring in its first lap does not show. Take in where more would go.
		 */
		blocks = (uint32_t)span + group->last_blocks + MT_WQE_BLOCKS_MAX;
	} else {
		while (blocks <= LARGEST_RING_BLOCKS && !fits_wrapped(group, blocks))
			blocks *= 2;
		if (blocks > LARGEST_RING_BLOCKS)
			return false;
	}
	*ring = (struct mt_send_ring){
		.address = group->first_address - (uint64_t)(group->first_index % blocks) * BLOCK,
		.blocks = blocks,
		.qpn = group->qpn,
	};
	return true;
}

static bool starts_wqe(const struct mt_send_ring *ring, uint32_t slot)
{
	const uint8_t *block = ring->bytes + (size_t)slot * BLOCK;

	return mt_wqe_qpn(block) == ring->qpn && mt_wqe_index(block) % ring->blocks == slot &&
	       mt_wqe_ds(block) && mt_wqe_blocks(block) <= ring->blocks;
}

/* The first slot from this one on that starts a WQE, if one is near; else the ring's size. */
static uint32_t find_wqe(const struct mt_send_ring *ring, uint32_t from)
{
	for (uint32_t slot = from; slot < MT_MIN(ring->blocks, from + FIRST_SLOT_LIMIT); slot++)
		if (starts_wqe(ring, slot))
			return slot;
	return ring->blocks;
}

static uint16_t index_at(const struct mt_send_ring *ring, uint32_t slot)
{
	return mt_wqe_index(ring->bytes + (size_t)slot * BLOCK);
}

/* Lists the WQEs that follow on from each other, and returns the slot behind the last. */
static uint32_t list_run(struct mt_send_ring *ring, uint32_t first)
{
	uint32_t slot = first;

	while (slot < ring->blocks && starts_wqe(ring, slot) &&
	       index_at(ring, slot) == (uint16_t)(index_at(ring, first) + slot - first)) {
		ring->slots.items[ring->slots.count++] = slot;
		slot += mt_wqe_blocks(ring->bytes + (size_t)slot * BLOCK);
	}
	return slot;
}

static void list_wqes(struct mt_send_ring *ring)
{
	const uint32_t newer = find_wqe(ring, 0);
	uint32_t older, end;

	ring->slots.count = 0;
	older = find_wqe(ring, list_run(ring, newer));
	if (older < ring->blocks) {
		ring->slots.count = 0;
		end = list_run(ring, older);
		/* What does not lead up to the newer lap is from before the QP was reset. */
		if ((uint16_t)(index_at(ring, older) + end - older) != index_at(ring, newer))
			ring->slots.count = 0;
		list_run(ring, newer);
	}
	if (!ring->moving || !ring->slots.count)
		return;
	/* The process may have been writing the newest, over the oldest. */
	ring->slots.count -= MT_MIN(ring->slots.count, 2);
	memmove(ring->slots.items, ring->slots.items + 1, ring->slots.count * sizeof(uint32_t));
}

int mt_send_ring_read(struct mt_send_ring *ring, struct mt_memory *memory, struct mt_error *err)
{
	const size_t ring_bytes = (size_t)ring->blocks * BLOCK;
	const size_t repeated_bytes = MT_MIN(ring_bytes, MT_WQE_BLOCKS_MAX * BLOCK);
	uint8_t *copy = malloc(ring_bytes + repeated_bytes);

	if (!copy || !mt_vec_reserve(&ring->slots, ring->blocks)) {
		free(copy);
		return mt_fail_memory(err);
	}
	mt_memory_read(memory, ring->address, copy, ring_bytes);
	memcpy(copy + ring_bytes, copy, repeated_bytes);
	ring->moving = ring->bytes && memcmp(ring->bytes, copy, ring_bytes) != 0;
	free(ring->bytes);
	ring->bytes = copy;
	list_wqes(ring);
	return 0;
}

/* Read with the wrong QP type, other segments are taken for pointers, and fail these tests. */
static bool is_plausible(struct mt_sge sge)
{
	return sge.length < UINT32_C(1) << 31 && sge.lkey && (uint32_t)sge.addr &&
	       !(sge.addr >> 57);
}

static bool is_well_formed(const uint8_t *wqe, enum mt_qp_type type)
{
	struct mt_wqe_layout layout;
	struct mt_work work;

	mt_send_wqe_decode(wqe, (size_t)mt_wqe_ds(wqe) * MT_WQE_UNIT_BYTES, type, &work, &layout);
	if (work.traits & MT_WQE_MALFORMED ||
	    (work.traits & MT_WQE_HAS_DESTINATION && !work.remote_qpn))
		return false;
	/* A DC key has 64 bits where a datagram has a Q_Key and zeros. */
	if (type == MT_QP_UD && (work.traits & MT_WQE_HAS_REMOTE || mt_be32(wqe + 20)))
		return false;
	for (uint32_t i = 0; i < work.sge_count; i++)
		if (!is_plausible(mt_wqe_sge(wqe, &work, &layout, i)))
			return false;
	return true;
}

/* Sets the type that most of the WQEs with data fit, and says whether three in four do. */
static bool choose_type(struct mt_send_ring *ring)
{
	static const enum mt_qp_type types[] = { MT_QP_RC, MT_QP_UD, MT_QP_DC, MT_QP_XRC,
						 MT_QP_RAW };
	size_t best = 0, with_data = 0;

	for (size_t i = 0; i < MT_COUNT(types) && (!i || best < with_data); i++) {
		size_t fitting = 0;

		with_data = 0;
		for (size_t nth = 0; nth < ring->slots.count; nth++) {
			const uint8_t *wqe = mt_send_ring_wqe(ring, nth);

			if (!(mt_op_traits(mt_wqe_op(wqe)) & MT_OP_HAS_DATA))
				continue;
			with_data++;
			fitting += is_well_formed(wqe, types[i]);
		}
		if (fitting > best)
			ring->type = types[i];
		best = MT_MAX(best, fitting);
	}
	return best && 4 * best >= 3 * with_data;
}

/* A ring that has just begun: a request that moves something, and then only zeros. */
static bool has_fresh_start(const struct mt_send_ring *ring)
{
	const uint8_t *last = mt_send_ring_wqe(ring, ring->slots.count - 1);
	const uint8_t *rest = last + (size_t)mt_wqe_ds(last) * MT_WQE_UNIT_BYTES;
	const uint8_t *end = ring->bytes + (size_t)ring->blocks * BLOCK;
	struct mt_wqe_layout layout;
	struct mt_work work;

	mt_send_wqe_decode(ring->bytes, (size_t)mt_wqe_ds(ring->bytes) * MT_WQE_UNIT_BYTES,
			   ring->type, &work, &layout);
	return !mt_wqe_index(ring->bytes) && !ring->bytes[8] && work.length && rest < end &&
	       mt_all_zero(rest, (size_t)(end - rest));
}

bool mt_send_ring_confirm(struct mt_send_ring *ring)
{
	return choose_type(ring) && (ring->slots.count >= CONVINCING_WQES || has_fresh_start(ring));
}

void mt_send_ring_free(struct mt_send_ring *ring)
{
	free(ring->bytes);
	free(ring->slots.items);
}
