/*
 * Puts the entries in an order in which they could have been recorded: each CQ in turn, with every
 * WQE ahead of the CQE that completes it. The order between two CQs is not known.
 */
#include "capture/snapshot/snapshot.h"

#include <inttypes.h>
#include <stdio.h>

#include "capture/snapshot/pairing.h"
#include "trace/source.h"

/* More QPs with one number than a machine has NICs share the last origin. */
#define NAMESAKES_MAX 64

/* How far a send ring has got, while the entries of its CQ are put in order. */
struct progress {
	const struct mt_send_ring *ring;
	size_t candidates; /* the WQEs that an older CQE could still complete */
	uint32_t behind_blocks; /* of the CQE that was looked at last, from the newest WQE */
	bool has_cqe;
	size_t given; /* WQEs */
};

struct ordering {
	struct mt_snapshot *snapshot;
	const struct mt_memory *memory;
	const struct mt_rings *rings;
	struct mt_error *err;
	struct progress *progress; /* by the ring's place in rings->sends */
	struct mt_map by_qpn; /* (QP number, the CQ's address) to its progress */
	struct mt_map used_numbers; /* the set of (an origin's index, QP number) */
	const struct mt_origin *origin; /* of the entries being given */
	uint32_t introduced; /* origins */
};

static int put(struct ordering *ordering, const struct mt_record *record)
{
	return ordering->snapshot->put(ordering->snapshot->arg, record, ordering->err);
}

static int put_loss(struct ordering *ordering, struct mt_record *loss)
{
	loss->flags &= ~(uint32_t)MT_FOUND_NOW;
	return put(ordering, loss);
}

/* Every reader, an older one too, is told that it has only the end of the traffic. */
static int introduce_origin(struct ordering *ordering)
{
	struct mt_loss_record loss;
	int ret;

	if (ordering->origin->index < ordering->introduced)
		return 0;
	ret = put_loss(ordering, mt_loss_make(&loss, ordering->origin, MT_LOSS_WINDOW, 0,
					      "a snapshot: only what the rings still held"));
	if (!ret && !ordering->introduced && ordering->memory->missing_bytes)
		ret = put_loss(ordering, mt_loss_make(&loss, ordering->origin, MT_LOSS_CUT, 0,
						      "the core file lacked %" PRIu64
						      " bytes of memory at its end",
						      ordering->memory->missing_bytes));
	ordering->introduced = ordering->origin->index + 1;
	return ret;
}

static bool has_number_of(const struct ordering *ordering, const struct mt_send_ring *ring)
{
	for (; ring; ring = ring->next_of_cq)
		if (mt_map_get(&ordering->used_numbers, ordering->origin->index, ring->qpn))
			return true;
	return false;
}

/* QPs with the same number are on different NICs, so they must not share an origin. */
static int choose_origin(struct ordering *ordering, const char *device,
			 const struct mt_send_ring *rings)
{
	struct mt_origin like = ordering->memory->process;
	uint32_t nth = 1;
	int ret;

	like.run = 1;
	like.method = MT_BY_RINGS;
	like.flags |= MT_SNAPSHOT;
	mt_copy_text(like.device, sizeof(like.device), device);
	while (!(ret = mt_origins_intern(ordering->snapshot->origins, &like, &ordering->origin,
					 ordering->err)) &&
	       has_number_of(ordering, rings) && nth < NAMESAKES_MAX) {
		memset(like.device, 0, sizeof(like.device));
		snprintf(like.device, sizeof(like.device), "%.60s#%u",
			 device[0] ? device : "unnamed", ++nth);
	}
	for (; !ret && rings; rings = rings->next_of_cq)
		if (!mt_map_put(&ordering->used_numbers, ordering->origin->index, rings->qpn,
				ordering))
			return mt_fail_memory(ordering->err);
	return ret ? ret : introduce_origin(ordering);
}

static struct progress *progress_of(const struct ordering *ordering,
				    const struct mt_send_ring *ring)
{
	return &ordering->progress[ring - ordering->rings->sends.items];
}

static int put_wqes(struct ordering *ordering, struct progress *progress, size_t until,
		    uint32_t flags)
{
	const struct mt_send_ring *ring = progress->ring;
	int ret = 0;

	for (; !ret && progress->given < until; progress->given++) {
		const uint8_t *wqe = mt_send_ring_wqe(ring, progress->given);

		ordering->snapshot->wqes++;
		ret = put(ordering, &(struct mt_record){ .origin = ordering->origin,
							 .data = wqe,
							 .size = mt_wqe_ds(wqe) * MT_WQE_UNIT_BYTES,
							 .number = ring->qpn,
							 .flags = flags,
							 .kind = MT_SEND_WQE,
							 .qp_type = (uint8_t)ring->type });
	}
	return ret;
}

/* The WQEs after the last completion in view. */
static int put_tail(struct ordering *ordering, const struct mt_send_ring *ring)
{
	ordering->snapshot->send_rings++;
	ordering->snapshot->moving_rings += ring->moving;
	return put_wqes(ordering, progress_of(ordering, ring), ring->slots.count,
			ring->tail_unknown ? MT_MAY_HAVE_COMPLETED : 0);
}

/*
 * Called from a QP's newest CQE back to its oldest, since a CQ can span the 16-bit counter many
 * times over. Returns how many of the ring's WQEs were posted up to the one that it completes.
 */
static size_t match(struct progress *progress, const uint8_t *cqe)
{
	const struct mt_send_ring *ring = progress->ring;
	const uint16_t behind = mt_blocks_behind(ring, mt_cqe_wqe_counter(cqe));

	/* It completes the newest WQE of a moving ring, which was left out. */
	if (ring->moving && !progress->has_cqe && behind > UINT16_MAX - MT_WQE_BLOCKS_MAX)
		return ring->slots.count;
	if (progress->has_cqe && behind <= progress->behind_blocks)
		progress->candidates = 0;
	progress->has_cqe = true;
	progress->behind_blocks = behind;
	for (; progress->candidates; progress->candidates--) {
		const uint8_t *wqe = mt_send_ring_wqe(ring, progress->candidates - 1);

		if (mt_blocks_behind(ring, mt_wqe_index(wqe)) < behind)
			continue;
		/* Then this CQE is from an earlier turn of the counter, and so are all before it.
		 */
		if (mt_wqe_index(wqe) != mt_cqe_wqe_counter(cqe) ||
		    (!mt_cqe_is_error(cqe) && cqe[56] != mt_wqe_op(wqe)))
			progress->candidates = 0;
		break;
	}
	return progress->candidates;
}

static struct progress *sender_of(const struct ordering *ordering, const struct mt_cq_ring *cq,
				  const uint8_t *cqe)
{
	return mt_cqe_ends_send(cqe) ? mt_map_get(&ordering->by_qpn, mt_cqe_qpn(cqe), cq->address) :
				       NULL;
}

static int put_cqes(struct ordering *ordering, const struct mt_cq_ring *cq, size_t *posted)
{
	int ret = 0;

	for (size_t nth = cq->slots.count; nth--;) {
		struct progress *sender = sender_of(ordering, cq, mt_cq_ring_cqe(cq, nth));

		posted[nth] = sender ? match(sender, mt_cq_ring_cqe(cq, nth)) : 0;
	}
	for (size_t nth = 0; !ret && nth < cq->slots.count; nth++) {
		const uint8_t *cqe = mt_cq_ring_cqe(cq, nth);
		struct progress *sender = sender_of(ordering, cq, cqe);

		ordering->snapshot->cqes++;
		ordering->snapshot->error_cqes += mt_cqe_is_error(cqe);
		if (sender)
			ret = put_wqes(ordering, sender, posted[nth], 0);
		if (!ret)
			ret = put(ordering, &(struct mt_record){ .origin = ordering->origin,
								 .data = mt_cq_ring_entry(cq, nth),
								 .size = cq->entry_bytes,
								 .number = MT_NO_NUMBER,
								 .kind = MT_CQE });
	}
	return ret;
}

static int put_cq(struct ordering *ordering, const struct mt_cq_ring *cq)
{
	const struct mt_send_ring *ring;
	size_t *posted;
	int ret;

	if (!cq->slots.count && !cq->first_ring)
		return 0;
	for (ring = cq->first_ring; ring; ring = ring->next_of_cq)
		if (!mt_map_put(&ordering->by_qpn, ring->qpn, cq->address,
				progress_of(ordering, ring)))
			return mt_fail_memory(ordering->err);
	ordering->snapshot->cqs += cq->slots.count > 0;
	ret = choose_origin(ordering,
			    cq->device.text[0] || !cq->first_ring ? cq->device.text :
								    cq->first_ring->device.text,
			    cq->first_ring);
	if (ret)
		return ret;
	posted = calloc(cq->slots.count + 1, sizeof(*posted));
	ret = posted ? put_cqes(ordering, cq, posted) : mt_fail_memory(ordering->err);
	free(posted);
	for (ring = cq->first_ring; !ret && ring; ring = ring->next_of_cq)
		ret = put_tail(ordering, ring);
	return ret;
}

static int put_all(struct ordering *ordering)
{
	const struct mt_rings *rings = ordering->rings;
	int ret = 0;

	ordering->progress = calloc(rings->sends.count + 1, sizeof(*ordering->progress));
	if (!ordering->progress)
		return mt_fail_memory(ordering->err);
	for (size_t i = 0; i < rings->sends.count; i++)
		ordering->progress[i] =
			(struct progress){ .ring = &rings->sends.items[i],
					   .candidates = rings->sends.items[i].slots.count };
	for (size_t i = 0; !ret && i < rings->cqs.count; i++)
		ret = put_cq(ordering, &rings->cqs.items[i]);
	for (size_t i = 0; !ret && i < rings->sends.count; i++) {
		const struct mt_send_ring *ring = &rings->sends.items[i];

		if (ring->cq || !ring->slots.count)
			continue;
		ret = choose_origin(ordering, ring->device.text, ring);
		if (!ret)
			ret = put_tail(ordering, ring);
	}
	return ret;
}

int mt_snapshot_take(struct mt_snapshot *snapshot, struct mt_memory *memory, struct mt_error *err)
{
	struct mt_rings rings = { 0 };
	struct ordering ordering = {
		.snapshot = snapshot, .memory = memory, .rings = &rings, .err = err
	};
	int ret = mt_rings_search(memory, &rings, err);

	if (!ret && memory->error == ESRCH)
		ret = mt_fail(err, ESRCH, "it ended while it was being read");
	else if (!ret && memory->error)
		ret = mt_fail(err, memory->error, "%s", strerror(memory->error));
	snapshot->verbs_qps = rings.verbs_qps;
	if (!ret)
		ret = mt_rings_pair(&rings, &snapshot->guessed_rings, err);
	if (!ret)
		ret = put_all(&ordering);
	free(ordering.progress);
	mt_map_free(&ordering.by_qpn, NULL);
	mt_map_free(&ordering.used_numbers, NULL);
	mt_rings_free(&rings);
	return ret;
}
