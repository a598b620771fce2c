/*
 * A QP that libibverbs made is found by its struct ibv_qp, which leads to its rings. One made
 * through DEVX, as UCX's are, has no such object, and its rings are known by their bytes alone.
 */
#include "capture/snapshot/search.h"

#include <time.h>

#define BLOCK MT_WQE_BLOCK_BYTES
#define CHUNK_BYTES (256 << 10)
#define OPEN_GROUPS 256
/* Where two laps meet, the end of a half-overwritten WQE lies between them. */
#define GROUP_GAP_BYTES (2 * MT_WQE_BLOCKS_MAX * BLOCK)
/* Rings do not overlap, but pages of them that were never used are no part of the memory. */
#define COPY_FACTOR 4
#define COPY_ALLOWANCE_BYTES (64 << 20)
/* Between two looks at a live send ring. A send that waits so long is not merely in flight. */
#define SETTLING_NS (250 * MT_NS_PER_MS)

struct search {
	struct mt_memory *memory;
	struct mt_rings *rings;
	struct mt_error *err;
	uint64_t copy_bytes_left;
	struct mt_wqe_group groups[OPEN_GROUPS]; /* by QP number */
	MT_VEC(uint64_t) cq_pages; /* where a CQ may start, in order */
	/* Sets. The values are not used. */
	struct mt_map verbs_sends; /* (address, QP number) */
	struct mt_map verbs_cq_pages; /* (address, 0) */
	struct mt_map qpns; /* (number, 0) */
	uint8_t chunk[CHUNK_BYTES + MT_VERBS_QP_BYTES];
};

static int remember(struct search *search, struct mt_map *set, uint64_t a, uint64_t b)
{
	return mt_map_put(set, a, b, search) ? 0 : mt_fail_memory(search->err);
}

/* Keeps a damaged core from having the same bytes copied again and again. */
static int charge(struct search *search, size_t rings, uint64_t bytes)
{
	if (rings >= MT_RINGS_MAX)
		return mt_fail(search->err, E2BIG, "it has more than %u rings", MT_RINGS_MAX);
	if (bytes > search->copy_bytes_left)
		return mt_fail(search->err, EBADMSG,
			       "it is damaged: its queues claim more memory than it has");
	search->copy_bytes_left -= bytes;
	return 0;
}

static int add_send_ring(struct search *search, struct mt_send_ring ring)
{
	struct mt_send_ring *added;
	int ret = charge(search, search->rings->sends.count, (uint64_t)ring.blocks * BLOCK);

	if (!ret)
		ret = mt_send_ring_read(&ring, search->memory, search->err);
	if (ret || !ring.slots.count || (!ring.from_verbs && !mt_send_ring_confirm(&ring))) {
		mt_send_ring_free(&ring);
		return ret;
	}
	added = mt_vec_push(&search->rings->sends);
	if (!added) {
		mt_send_ring_free(&ring);
		return mt_fail_memory(search->err);
	}
	*added = ring;
	return remember(search, &search->qpns, ring.qpn, 0);
}

static int add_cq(struct search *search, struct mt_cq_ring ring)
{
	const int ret =
		charge(search, search->rings->cqs.count, (uint64_t)ring.entries * ring.entry_bytes);
	struct mt_cq_ring *added = ret ? NULL : mt_vec_push(&search->rings->cqs);

	if (!added)
		return ret ? ret : mt_fail_memory(search->err);
	*added = ring;
	return 0;
}

static int add_verbs_cq(struct search *search, const struct mt_verbs_qp *qp,
			const struct mt_verbs_cq *cq)
{
	struct mt_cq_ring ring;
	int ret;

	if (!cq->address || mt_map_get(&search->verbs_cq_pages, cq->address, 0))
		return 0;
	ring = mt_cq_ring_of_verbs(search->memory, cq);
	ring.device = qp->device;
	ret = add_cq(search, ring);
	for (uint64_t at = 0; !ret && at < (uint64_t)ring.entries * ring.entry_bytes;
	     at += MT_SMALLEST_PAGE_BYTES)
		ret = remember(search, &search->verbs_cq_pages, ring.address + at, 0);
	return ret;
}

static int add_verbs_qp(struct search *search, const struct mt_verbs_qp *qp)
{
	int ret = add_verbs_cq(search, qp, &qp->send_cq);

	search->rings->verbs_qps++;
	if (!ret)
		ret = add_verbs_cq(search, qp, &qp->recv_cq);
	if (ret || !qp->address || mt_map_get(&search->verbs_sends, qp->address, qp->qpn))
		return ret;
	ret = remember(search, &search->verbs_sends, qp->address, qp->qpn);
	return ret ? ret :
		     add_send_ring(search,
				   (struct mt_send_ring){ .address = qp->address,
							  .blocks = qp->blocks,
							  .qpn = qp->qpn,
							  .type = qp->type,
							  .from_verbs = true,
							  .device = qp->device,
							  .cq_address = qp->send_cq.address });
}

static int close_group(struct search *search, const struct mt_wqe_group *group)
{
	struct mt_send_ring ring;

	if (!group->wqes || !mt_send_ring_of_group(group, &ring) ||
	    mt_map_get(&search->verbs_sends, ring.address, ring.qpn))
		return 0;
	return add_send_ring(search, ring);
}

static int note_control(struct search *search, uint64_t address, const uint8_t *control)
{
	const uint32_t qpn = mt_wqe_qpn(control);
	struct mt_wqe_group *group = &search->groups[mt_mix64(qpn) % OPEN_GROUPS];
	const uint64_t end = group->last_address + (uint64_t)group->last_blocks * BLOCK;
	const bool is_near = group->wqes && address <= end + GROUP_GAP_BYTES;
	int ret = 0;

	/* Inline data may look like a control segment. */
	if (is_near && (group->qpn == qpn ? address < end : group->wqes > group->breaks + 1))
		return 0;
	if (is_near && group->qpn == qpn) {
		group->breaks +=
			address != end ||
			mt_wqe_index(control) != (uint16_t)(group->last_index + group->last_blocks);
	} else {
		ret = close_group(search, group);
		*group = (struct mt_wqe_group){ .first_address = address,
						.first_index = mt_wqe_index(control),
						.qpn = qpn };
	}
	group->wqes++;
	group->last_address = address;
	group->last_index = mt_wqe_index(control);
	group->last_blocks = mt_wqe_blocks(control);
	return ret;
}

static int search_page(struct search *search, uint64_t address, const uint8_t *page)
{
	struct mt_verbs_qp qp;
	int ret = 0;

	if (mt_may_start_cq(page)) {
		uint64_t *noted = mt_vec_push(&search->cq_pages);

		if (!noted)
			return mt_fail_memory(search->err);
		*noted = address;
	}
	for (size_t at = 0; !ret && at < MT_SMALLEST_PAGE_BYTES; at += sizeof(uint64_t))
		if (mt_unlikely(mt_verbs_may_be_qp(page + at)) &&
		    mt_verbs_read_qp(search->memory, address + at, page + at, &qp))
			ret = add_verbs_qp(search, &qp);
	for (size_t at = 0; !ret && at < MT_SMALLEST_PAGE_BYTES; at += BLOCK)
		if (mt_unlikely(mt_may_be_control(page + at)))
			ret = note_control(search, address + at, page + at);
	return ret;
}

static int search_extent(struct search *search, const struct mt_extent *extent)
{
	int ret = 0;

	for (uint64_t done = 0; !ret && done < extent->bytes && !search->memory->error;
	     done += CHUNK_BYTES) {
		const size_t bytes = MT_ROUND_UP(MT_MIN(extent->bytes - done, CHUNK_BYTES),
						 MT_SMALLEST_PAGE_BYTES);

		mt_memory_read(search->memory, extent->address + done, search->chunk,
			       bytes + MT_VERBS_QP_BYTES);
		for (size_t at = 0; !ret && at < bytes; at += MT_SMALLEST_PAGE_BYTES)
			ret = search_page(search, extent->address + done + at, search->chunk + at);
	}
	return ret;
}

/* A ring may have been met before the verbs object that names it. */
static void drop_found_twice(struct search *search)
{
	struct mt_rings *rings = search->rings;
	size_t kept = 0;

	for (size_t i = 0; i < rings->sends.count; i++) {
		struct mt_send_ring *ring = &rings->sends.items[i];

		if (!ring->from_verbs && mt_map_get(&search->verbs_sends, ring->address, ring->qpn))
			mt_send_ring_free(ring);
		else
			rings->sends.items[kept++] = *ring;
	}
	rings->sends.count = kept;
}

static int find_other_cqs(struct search *search)
{
	uint64_t taken_until = 0;
	struct mt_cq_ring ring;
	int ret = 0;

	for (size_t i = 0; !ret && i < search->cq_pages.count; i++) {
		const uint64_t address = search->cq_pages.items[i];

		if (address < taken_until || mt_map_get(&search->verbs_cq_pages, address, 0) ||
		    !mt_cq_ring_at(search->memory, address, &search->qpns, &ring))
			continue;
		taken_until = address + (uint64_t)ring.entries * ring.entry_bytes;
		ret = add_cq(search, ring);
	}
	return ret;
}

/* The send rings are copied once more after the CQs, so that no CQE is newer than its ring. */
static int copy_rings(struct search *search)
{
	struct mt_rings *rings = search->rings;
	int ret = 0;

	for (size_t i = 0; !ret && i < rings->cqs.count; i++)
		ret = mt_cq_ring_read(&rings->cqs.items[i], search->memory, search->err);
	for (size_t i = 0; !ret && i < rings->sends.count; i++)
		ret = mt_send_ring_read(&rings->sends.items[i], search->memory, search->err);
	return ret;
}

int mt_rings_search(struct mt_memory *memory, struct mt_rings *rings, struct mt_error *err)
{
	struct search *search = calloc(1, sizeof(*search));
	int ret = 0;

	if (!search)
		return mt_fail_memory(err);
	search->memory = memory;
	search->rings = rings;
	search->err = err;
	search->copy_bytes_left = COPY_FACTOR * memory->total_bytes + COPY_ALLOWANCE_BYTES;
	for (size_t i = 0; !ret && i < memory->extents.count; i++)
		ret = search_extent(search, &memory->extents.items[i]);
	for (size_t i = 0; !ret && i < OPEN_GROUPS; i++)
		ret = close_group(search, &search->groups[i]);
	drop_found_twice(search);
	/* Before the CQs are measured, since one in its first lap ends at its last CQE. */
	if (!ret && memory->is_live && rings->sends.count)
		nanosleep(&(struct timespec){ .tv_nsec = SETTLING_NS }, NULL);
	if (!ret)
		ret = find_other_cqs(search);
	if (!ret)
		ret = copy_rings(search);
	free(search->cq_pages.items);
	mt_map_free(&search->verbs_sends, NULL);
	mt_map_free(&search->verbs_cq_pages, NULL);
	mt_map_free(&search->qpns, NULL);
	free(search);
	return ret;
}

void mt_rings_free(struct mt_rings *rings)
{
	for (size_t i = 0; i < rings->sends.count; i++)
		mt_send_ring_free(&rings->sends.items[i]);
	for (size_t i = 0; i < rings->cqs.count; i++)
		mt_cq_ring_free(&rings->cqs.items[i]);
	free(rings->sends.items);
	free(rings->cqs.items);
}
