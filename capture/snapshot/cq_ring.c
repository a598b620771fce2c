/*
 * A CQ's ring starts on a page, with every slot marked invalid. The NIC fills it from slot 0, and
 * flips the owner bit with each lap. So the oldest CQE is where that bit changes.
 */
#include "capture/snapshot/cq_ring.h"

#include "capture/snapshot/send_ring.h"

#define PAGE MT_SMALLEST_PAGE_BYTES
#define ENTRIES_MAX (1 << 22)
/* So many good completions in a row, with rising times and moving counters, are not chance. */
#define CONVINCING_CQES 12

static const uint8_t *cqe_in(const uint8_t *bytes, uint32_t slot, uint32_t entry_bytes)
{
	return mt_cqe_half(bytes + (size_t)slot * entry_bytes, entry_bytes);
}

static bool is_unused(const uint8_t *cqe)
{
	return mt_cqe_raw_opcode(cqe) == MT_CQE_INVALID;
}

static bool is_cqe(const uint8_t *cqe)
{
	switch (mt_cqe_opcode(cqe)) {
	case MT_CQE_REQ:
		return mt_cqe_qpn(cqe) && mt_is_send_opcode(cqe[56]);
	case MT_CQE_RESP_WR_IMM:
	case MT_CQE_RESP_SEND:
	case MT_CQE_RESP_SEND_IMM:
	case MT_CQE_RESP_SEND_INV:
	case MT_CQE_NO_PACKET:
	case MT_CQE_SIG_ERR:
		return mt_cqe_qpn(cqe);
	case MT_CQE_REQ_ERR:
	case MT_CQE_RESP_ERR:
		return mt_cqe_syndrome(cqe);
	default:
		return false;
	}
}

/* How many slots from the first are CQEs or unused. */
static uint32_t count_sound(const uint8_t *bytes, uint32_t slots, uint32_t entry_bytes)
{
	uint32_t slot = 0;

	while (slot < slots && (is_cqe(cqe_in(bytes, slot, entry_bytes)) ||
				is_unused(cqe_in(bytes, slot, entry_bytes))))
		slot++;
	return slot;
}

/* Only rings that fill a page or more are known by their bytes. */
static bool is_first_page(const uint8_t *page, uint32_t entry_bytes)
{
	return is_cqe(cqe_in(page, 0, entry_bytes)) &&
	       count_sound(page, PAGE / entry_bytes, entry_bytes) == PAGE / entry_bytes;
}

bool mt_may_start_cq(const uint8_t *page)
{
	return is_first_page(page, MT_CQE_BYTES) || is_first_page(page, 2 * MT_CQE_BYTES);
}

/* Stricter than is_cqe(): some real CQEs fail it, and next to nothing else passes. */
static bool is_typical(const uint8_t *cqe)
{
	struct mt_completion completion;

	mt_cqe_decode(cqe, &completion);
	if (completion.traits & MT_CQE_ERROR)
		return completion.status != MT_STATUS_GENERAL && completion.vendor_syndrome &&
		       mt_all_zero(cqe, 16);
	return completion.traits & MT_CQE_GOOD && completion.timestamp && !mt_be32(cqe + 40) &&
	       completion.byte_cnt <= UINT32_C(1) << 31 && completion.op != MT_OP_NOP;
}

/* In the first lap, the bytes of a CQE and those of its slot's number XOR to 0xff. */
static bool has_first_lap_signature(const uint8_t *cqe, uint32_t slot)
{
	uint8_t sum = (uint8_t)slot;

	for (size_t i = 0; i < MT_CQE_BYTES; i++)
		sum ^= cqe[i];
	return sum == 0xff && !mt_cqe_owner(cqe);
}

static bool comes_after(const uint8_t *cqe, const uint8_t *before)
{
	return mt_be64(cqe + 56) >> 16 != mt_be64(before + 56) >> 16 &&
	       (mt_cqe_is_error(cqe) ||
		(!mt_cqe_is_error(before) &&
		 mt_be64(cqe + 48) - mt_be64(before + 48) < UINT64_C(1) << 44));
}

/* The first page of what may be a ring. */
struct first_page {
	const uint8_t *bytes;
	uint32_t entry_bytes;
	uint32_t used; /* slots, up to the first unused one */
};

static const uint8_t *cqe_at(const struct first_page *page, uint32_t slot)
{
	return cqe_in(page->bytes, slot, page->entry_bytes);
}

static bool has_unused_slots(const struct first_page *page)
{
	return page->used < PAGE / page->entry_bytes;
}

static bool names_send_ring(const struct first_page *page, const struct mt_map *qpns)
{
	for (uint32_t slot = 0; slot < page->used; slot++) {
		const uint8_t *cqe = cqe_at(page, slot);

		if (is_typical(cqe) && mt_map_get(qpns, mt_cqe_qpn(cqe), 0) &&
		    (slot ? comes_after(cqe, cqe_at(page, slot - 1)) : has_unused_slots(page)))
			return true;
	}
	return false;
}

/* An RDMA completion leaves Ethernet's fields zero, unless payload takes their place. */
static bool is_typical_of_rdma(const uint8_t *cqe)
{
	return is_typical(cqe) && !cqe[32] &&
	       (mt_cqe_format(cqe) == MT_CQE_SCATTER_32 || mt_all_zero(cqe, 16));
}

static bool has_run_of_completions(const struct first_page *page)
{
	uint32_t in_a_row = 0;

	for (uint32_t slot = 2; slot < page->used && in_a_row < CONVINCING_CQES; slot++) {
		const uint8_t *cqe = cqe_at(page, slot), *before = cqe_at(page, slot - 1);
		/* A signature jumps about, where a column of a table stands still or counts. */
		const bool jumps = (uint8_t)(cqe[62] - before[62]) !=
				   (uint8_t)(before[62] - cqe_at(page, slot - 2)[62]);

		if (is_typical_of_rdma(cqe) && comes_after(cqe, before))
			in_a_row += jumps;
		else
			in_a_row = 0;
	}
	return in_a_row == CONVINCING_CQES;
}

/* A few receives or errors, and then nothing. Good sends would have named their ring. */
static bool has_just_begun(const struct first_page *page)
{
	for (uint32_t slot = 0; slot < page->used; slot++) {
		const uint8_t *cqe = cqe_at(page, slot);

		if (!is_typical_of_rdma(cqe) || mt_cqe_opcode(cqe) == MT_CQE_REQ ||
		    !has_first_lap_signature(cqe, slot))
			return false;
	}
	return has_unused_slots(page);
}

static bool is_convincing(const uint8_t *bytes, uint32_t entry_bytes, const struct mt_map *qpns)
{
	struct first_page page = { .bytes = bytes, .entry_bytes = entry_bytes };

	while (has_unused_slots(&page) && !is_unused(cqe_at(&page, page.used)))
		page.used++;
	return names_send_ring(&page, qpns) || has_run_of_completions(&page) ||
	       has_just_begun(&page);
}

/* Up to an unused slot, to something else, or to a third lap, which is the next ring. 0 if none. */
static uint32_t count_entries(struct mt_memory *memory, uint64_t address, uint32_t entry_bytes)
{
	const uint32_t per_page = PAGE / entry_bytes;
	uint32_t slot = 0, flips = 0, flip_slot = 0, entries = per_page;
	uint8_t page[PAGE];
	bool owner = false;

	for (; slot < ENTRIES_MAX; slot++) {
		const uint8_t *cqe = cqe_in(page, slot % per_page, entry_bytes);

		if (!(slot % per_page))
			mt_memory_read(memory, address + (uint64_t)slot * entry_bytes, page, PAGE);
		if (is_unused(cqe) && !flips && !owner)
			return slot + 1;
		if (!is_cqe(cqe) || (slot && mt_cqe_owner(cqe) != owner && ++flips > 1))
			break;
		if (slot && mt_cqe_owner(cqe) != owner)
			flip_slot = slot;
		owner = mt_cqe_owner(cqe);
	}
	while (entries * 2 <= slot)
		entries *= 2;
	return entries <= slot && (entries == slot || flip_slot < entries) ? entries : 0;
}

bool mt_cq_ring_at(struct mt_memory *memory, uint64_t address, const struct mt_map *qpns,
		   struct mt_cq_ring *ring)
{
	uint8_t page[PAGE];
	uint32_t entry_bytes;

	mt_memory_read(memory, address, page, PAGE);
	/* Every other CQE of a ring of 64 bytes would pass for a ring of 128. */
	entry_bytes = is_first_page(page, MT_CQE_BYTES) ? MT_CQE_BYTES : 2 * MT_CQE_BYTES;
	if (!is_first_page(page, entry_bytes) || !is_convincing(page, entry_bytes, qpns))
		return false;
	*ring = (struct mt_cq_ring){ .address = address,
				     .entries = count_entries(memory, address, entry_bytes),
				     .entry_bytes = entry_bytes };
	return ring->entries;
}

struct mt_cq_ring mt_cq_ring_of_verbs(struct mt_memory *memory, const struct mt_verbs_cq *cq)
{
	const uint32_t slots = MT_MIN(cq->entries, PAGE / (2 * MT_CQE_BYTES));
	struct mt_cq_ring ring = { .address = cq->address,
				   .entries = cq->entries,
				   .entry_bytes = cq->most_entry_bytes };
	uint8_t page[PAGE];

	/* A small ring is given a whole page, so the buffer's length fits either size. */
	mt_memory_read(memory, cq->address, page, PAGE);
	if (count_sound(page, slots, MT_CQE_BYTES) >= count_sound(page, slots, 2 * MT_CQE_BYTES))
		ring.entry_bytes = MT_CQE_BYTES;
	return ring;
}

static void list_cqes(struct mt_cq_ring *ring, uint32_t from, uint32_t to)
{
	for (uint32_t slot = from; slot < to; slot++) {
		const uint8_t *cqe = cqe_in(ring->bytes, slot, ring->entry_bytes);
		const size_t count = ring->slots.count;

		/* libmlx5 closes the gaps that a destroyed QP leaves by copying other CQEs up. */
		if (is_cqe(cqe) &&
		    (!count || memcmp(cqe, mt_cq_ring_cqe(ring, count - 1), MT_CQE_BYTES - 1) != 0))
			ring->slots.items[ring->slots.count++] = slot;
	}
}

int mt_cq_ring_read(struct mt_cq_ring *ring, struct mt_memory *memory, struct mt_error *err)
{
	const size_t ring_bytes = (size_t)ring->entries * ring->entry_bytes;
	uint32_t first = 0, end;

	ring->bytes = malloc(ring_bytes);
	if (!ring->bytes || !mt_vec_reserve(&ring->slots, ring->entries))
		return mt_fail_memory(err);
	mt_memory_read(memory, ring->address, ring->bytes, ring_bytes);
	/* After a resize the first lap starts in the middle. */
	while (first < ring->entries && !is_cqe(cqe_in(ring->bytes, first, ring->entry_bytes)))
		first++;
	for (end = first; end < ring->entries; end++) {
		const uint8_t *cqe = cqe_in(ring->bytes, end, ring->entry_bytes);

		if (is_unused(cqe) ||
		    (is_cqe(cqe) && mt_cqe_owner(cqe) != mt_cqe_owner(cqe_in(ring->bytes, first,
									     ring->entry_bytes))))
			break;
	}
	list_cqes(ring, end, ring->entries);
	list_cqes(ring, first, end);
	ring->is_whole = is_unused(cqe_in(ring->bytes, ring->entries - 1, ring->entry_bytes)) &&
			 (!ring->slots.count || ring->slots.count == end);
	return 0;
}

void mt_cq_ring_free(struct mt_cq_ring *ring)
{
	free(ring->bytes);
	free(ring->slots.items);
}
