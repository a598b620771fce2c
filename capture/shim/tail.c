#include "capture/shim/tail.h"

#include "capture/shim/direct.h"
#include "capture/shim/umem.h"

/* The program may have unmapped a ring by now, and libmlx5 lets it put one anywhere. */
static bool is_readable(const struct shim_wq *wq, uint32_t entry_shift)
{
	return wq->entries && shim_is_host_memory(wq->doorbell, sizeof(*wq->doorbell)) &&
	       shim_is_host_memory(wq->entries, ((size_t)wq->mask + 1) << entry_shift);
}

/* The first of the run of whole WQEs that ends at the doorbell record. */
static uint16_t oldest_send(const struct shim_qp *qp, uint16_t end)
{
	uint16_t oldest = (uint16_t)(end - MT_MIN(qp->send.mask + 1, UINT16_MAX));

	for (uint16_t index = oldest; index != end;) {
		const uint8_t *wqe = shim_wqe_at(&qp->send, index);

		if (shim_wqe_is_sound(qp, wqe, index) &&
		    mt_wqe_blocks(wqe) <= (uint16_t)(end - index))
			index += mt_wqe_blocks(wqe);
		else
			oldest = ++index;
	}
	return oldest;
}

static void record_sends(struct shim_qp *qp, uint64_t ticks)
{
	if (!is_readable(&qp->send, (uint32_t)__builtin_ctz(MT_WQE_BLOCK_BYTES)))
		return;

	const uint16_t end = shim_posted_end(&qp->send);

	atomic_store(&qp->send.position, oldest_send(qp, end));
	shim_copy_sends(qp, end, ticks, MT_MESSAGE_FIRST_SEEN);
}

/* Whether a receive ring has been filled once. Its counter has 16 bits, so it may be small again.
 */
static bool has_wrapped(const struct shim_wq *wq, uint16_t end, bool is_srq)
{
	const uint8_t *last = wq->entries + ((size_t)wq->mask << wq->entry_shift) + wq->skip_bytes;

	/* UCX prepares one slot more than it counts. */
	return end > wq->mask ||
	       (end < wq->mask && mt_be64(last + (is_srq ? MT_WQE_UNIT_BYTES : 0) + 8));
}

/*
 * The slots of a linked list come in no known order once they are reused. Those are left until the
 * SRQ ends, so that no CQE is joined to a later use of its slot.
 */
static void record_receives(struct shim_object *object, bool ends, uint64_t ticks)
{
	struct shim_wq *wq = shim_receive_ring(object);

	if (!is_readable(wq, wq->entry_shift))
		return;

	const uint16_t end = shim_posted_end(wq);
	const bool is_linked = wq->is_linked;
	const bool wrapped = has_wrapped(wq, end, object->class->kind == MT_SRQ);
	const uint16_t count = wrapped ? (uint16_t)MT_MIN(wq->mask + 1, UINT16_MAX) : end;

	if (!end || (is_linked && wrapped && !ends))
		return;
	object->tail_recorded = true;
	wq->is_linked = false;
	atomic_store(&wq->position, is_linked ? 0 : (uint16_t)(end - count));
	shim_copy_receives(object, is_linked ? count : end, ticks);
}

static bool is_written(const uint8_t *cqe)
{
	return mt_cqe_raw_opcode(cqe) != MT_CQE_INVALID && !mt_all_zero(cqe + 56, 8);
}

/* The slot that the device writes next: the first whose owner bit differs from that of slot 0. */
static uint32_t head_of(const struct shim_cq *cq)
{
	const bool owner = mt_cqe_owner(shim_cqe_at(cq, 0));
	uint32_t head = 0;

	while (head <= cq->ring.mask && is_written(shim_cqe_at(cq, head)) &&
	       mt_cqe_owner(shim_cqe_at(cq, head)) == owner)
		head++;
	mt_device_read_barrier();
	return head;
}

static bool is_of(const struct shim_qp *qp, const uint8_t *cqe)
{
	return is_written(cqe) && mt_cqe_opcode(cqe) != MT_CQE_COMPRESSED &&
	       mt_cqe_qpn(cqe) == qp->object.subject.number;
}

/*
 * How many slots before head to start. A QP's send counters only rise, so where they do not, the
 * CQEs are those of an earlier QP with the same number.
 */
static uint32_t reach_of(const struct shim_qp *qp, const struct shim_cq *cq, uint32_t head)
{
	uint16_t later = shim_position(&qp->send);

	for (uint32_t reach = 0; reach <= cq->ring.mask; reach++) {
		const uint8_t *cqe = shim_cqe_at(cq, head - reach - 1);

		if (!is_of(qp, cqe) || !shim_cqe_is_of_send(cqe))
			continue;
		if ((int16_t)(uint16_t)(later - mt_cqe_wqe_counter(cqe)) <= 0)
			return reach;
		later = mt_cqe_wqe_counter(cqe);
	}
	return cq->ring.mask + 1;
}

static void record_cqes(const struct shim_qp *qp, const struct shim_cq *cq, uint64_t ticks)
{
	if (!cq || !cq->ring.entries || cq->last_ticks || cq->object.sweeper ||
	    atomic_load(&cq->resizes) ||
	    !shim_is_host_memory(cq->ring.entries, ((size_t)cq->ring.mask + 1) << cq->entry_shift))
		return;

	const uint32_t head = head_of(cq);

	for (uint32_t position = head - reach_of(qp, cq, head); position != head; position++)
		if (is_of(qp, shim_cqe_at(cq, position)))
			shim_copy_cqe(cq, shim_cqe_at(cq, position), ticks);
}

static bool is_due(const struct shim_object *object)
{
	return object && object->unseen_told && !object->tail_recorded;
}

/* WQEs that follow their recorded CQEs would be counted twice. */
static bool was_polled(const struct shim_cq *cq)
{
	return cq && cq->last_ticks;
}

static void record_srq(struct shim_srq *srq, bool ends, uint64_t ticks)
{
	if (srq && is_due(&srq->object) && !srq->last_ticks)
		record_receives(&srq->object, ends, ticks);
}

/* Each QP takes its own CQEs out of its CQs, so that they follow its WQEs and precede its end. */
static void record_qp(struct shim_qp *qp, struct shim_srq *srq, uint64_t ticks)
{
	if (is_due(&qp->object)) {
		if (!qp->send.last_ticks && !was_polled(qp->send_cq))
			record_sends(qp, ticks);
		if (!qp->recv.last_ticks && !was_polled(qp->recv_cq))
			record_receives(&qp->object, true, ticks);
	}
	if (!was_polled(qp->recv_cq))
		record_srq(srq, false, ticks);
	record_cqes(qp, qp->send_cq, ticks);
	if (qp->recv_cq != qp->send_cq)
		record_cqes(qp, qp->recv_cq, ticks);
	qp->object.tail_recorded = true;
}

static bool is_unseen(const void *queue)
{
	return queue && ((const struct shim_object *)queue)->unseen_told;
}

void shim_tail_record(struct shim_object *object)
{
	struct shim_qp *qp = (struct shim_qp *)object;

	if (object->tail_recorded || object->sweeper)
		return;
	if (object->class->kind == MT_SRQ && is_due(object)) {
		record_srq((struct shim_srq *)object, true, shim_begin(0));
		shim_end();
	} else if (object->class->kind == MT_QP) {
		struct shim_object *srq = shim_find_number(object->context, MT_SRQ, qp->data.srqn);

		if (srq)
			srq->class->check(srq);
		if (!is_unseen(qp) && !is_unseen(srq) && !is_unseen(qp->send_cq) &&
		    !is_unseen(qp->recv_cq))
			return;
		record_qp(qp, (struct shim_srq *)srq, shim_begin(0));
		shim_end();
	}
}
