#include "capture/shim/sweep.h"

#define SLOTS_IN_TURN 4
#define POSTED_FLAGS (MT_BATCH_KNOWN | MT_BATCH_END)

/* One hold of the lock. The clock is read only if there is something to record. */
struct sweep {
	struct shim_sweeper *sweeper;
	uint64_t ticks;
	bool as_owner;
};

bool shim_sweeper_lock(struct shim_sweeper *sweeper)
{
	/* A thread's first record takes shim_enter(), which others hold when they come here. */
	if (mt_unlikely(!shim_self.producer.ring))
		shim_thread_start();
	return shim_lock(&sweeper->lock, NULL);
}

SHIM_INLINE struct sweep sweep_begin(struct shim_sweeper *sweeper, uint64_t ticks)
{
	struct sweep sweep = { sweeper, ticks, shim_sweeper_lock(sweeper) };

	if (ticks) {
		if (mt_unlikely(ticks <= sweeper->last_ticks))
			sweep.ticks = shim_begin(sweeper->last_ticks);
		sweeper->last_ticks = sweep.ticks;
	}
	return sweep;
}

SHIM_INLINE uint64_t ticks_of(struct sweep *sweep)
{
	if (!sweep->ticks)
		sweep->ticks = sweep->sweeper->last_ticks = shim_begin(sweep->sweeper->last_ticks);
	return sweep->ticks;
}

SHIM_INLINE void sweep_end(const struct sweep *sweep)
{
	if (sweep->ticks)
		shim_end();
	shim_unlock(&sweep->sweeper->lock, sweep->as_owner);
}

SHIM_INLINE void aim_at_cq(struct shim_swept_cq *swept)
{
	atomic_store_explicit(&swept->next_op_own,
			      shim_cqe_at(swept->cq, swept->position) + MT_CQE_BYTES - 1,
			      memory_order_relaxed);
	atomic_store_explicit(&swept->next_owner, !!(swept->position & (swept->cq->ring.mask + 1)),
			      memory_order_relaxed);
}

void shim_sweeper_aim(struct shim_sweeper *sweeper)
{
	static const uint8_t no_cqe = MT_CQE_INVALID << 4;

	for (struct shim_swept_cq *swept = sweeper->cqs; swept < sweeper->cqs + SHIM_SWEPT_CQS;
	     swept++) {
		atomic_store(&swept->empty_polls,
			     swept->cq ? swept->cq->empty_polls : &sweeper->unused_counter);
		if (swept->cq)
			aim_at_cq(swept);
		else
			atomic_store(&swept->next_op_own, &no_cqe);
	}
	atomic_store(&sweeper->receive_doorbell,
		     sweeper->receiver ? shim_receive_ring(sweeper->receiver)->doorbell :
					 shim_no_doorbell);
	atomic_store(&sweeper->receive_doorbell_seen, 0);
}

static void drop_qp(struct shim_sweeper *sweeper, struct shim_qp *qp)
{
	mt_map_remove(&sweeper->by_qpn, qp->object.subject.number, 0);
	if (qp->endpoint)
		mt_map_remove(&sweeper->by_endpoint, (uintptr_t)qp->endpoint, 0);
	for (uint32_t i = 0; i < sweeper->shared_count; i++)
		if (sweeper->shared[i] == qp)
			sweeper->shared[i] = sweeper->shared[--sweeper->shared_count];
	sweeper->last_endpoint = NULL;
	sweeper->last_qp = NULL;
	if (sweeper->newest_qp == qp)
		sweeper->newest_qp = NULL;
}

void shim_sweeper_drop(struct shim_sweeper *sweeper, struct shim_object *object)
{
	if (object->class->kind == MT_QP)
		drop_qp(sweeper, (struct shim_qp *)object);
	for (size_t i = 0; i < SHIM_SWEPT_CQS; i++)
		if (sweeper->cqs[i].cq == (struct shim_cq *)object)
			sweeper->cqs[i].cq = NULL;
	if (sweeper->receiver == object)
		sweeper->receiver = NULL;
	shim_sweeper_aim(sweeper);
	atomic_store(&object->sweeper, NULL);
}

SHIM_COLD static void give_up(struct sweep *sweep, struct shim_object *object, const char *why)
{
	shim_give_up(object, ticks_of(sweep), why);
	shim_sweeper_drop(sweep->sweeper, object);
}

/* A reset through DEVX leaves the doorbell record as it was, until the next post. */
SHIM_INLINE bool has_sends(const struct shim_qp *qp, uint16_t end)
{
	return end != shim_position(&qp->send) &&
	       (mt_likely(!qp->send.was_reset) || end != qp->send.stale_doorbell);
}

/* Returns whether the QP had any. */
SHIM_INLINE bool sweep_sends(struct sweep *sweep, struct shim_qp *qp, uint8_t last_flags)
{
	const uint16_t end = shim_posted_end(&qp->send);

	if (!has_sends(qp, end))
		return false;
	qp->send.was_reset = false;
	if (mt_unlikely(!shim_copy_sends(qp, end, ticks_of(sweep), last_flags)))
		give_up(sweep, &qp->object,
			"from here on, its WQEs do not lead to its doorbell record's counter");
	return true;
}

static void sweep_other_sends(struct sweep *sweep, struct shim_qp *qp)
{
	sweep_sends(sweep, qp, MT_MESSAGE_FIRST_SEEN);
}

static void sweep_shared(struct sweep *sweep)
{
	for (uint32_t i = sweep->sweeper->shared_count; i--;)
		sweep_other_sends(sweep, sweep->sweeper->shared[i]);
}

static void sweep_receives(struct sweep *sweep)
{
	struct shim_sweeper *sweeper = sweep->sweeper;

	if (!sweeper->receiver || !shim_sweeper_has_receives(sweeper))
		return;

	const struct shim_wq *wq = shim_receive_ring(sweeper->receiver);
	const uint32_t doorbell = *wq->doorbell;
	const uint16_t end = (uint16_t)be32toh(doorbell);

	atomic_thread_fence(memory_order_acquire);
	atomic_store_explicit(&sweeper->receive_doorbell_seen, doorbell, memory_order_relaxed);
	sweeper->receives_pending += (uint16_t)(end - shim_position(wq));
	if (!shim_copy_receives(sweeper->receiver, end, ticks_of(sweep)))
		give_up(sweep, sweeper->receiver,
			"from here on, its receives do not lead to its doorbell record's counter");
}

/* Records the WQE that a CQE completes, if no call has shown it yet. */
static void sweep_cause(struct sweep *sweep, const uint8_t *cqe)
{
	struct shim_sweeper *sweeper = sweep->sweeper;

	if (!shim_cqe_is_of_send(cqe)) {
		/* Otherwise receives wait: a slot's new WQE must follow the CQE of its old one. */
		if (sweeper->receives_pending <= 0)
			sweep_receives(sweep);
		sweeper->receives_pending--;
		return;
	}

	struct shim_qp *qp = mt_map_get(&sweeper->by_qpn, mt_cqe_qpn(cqe), 0);

	if (qp) {
		qp->send.was_reset = false;
		sweep_other_sends(sweep, qp);
	}
}

/* One owner bit cannot show that the device has gone round twice, but a rewritten slot does. */
static bool was_overtaken(const struct shim_swept_cq *swept)
{
	return swept->last_end &&
	       swept->last_end != mt_le64(shim_cqe_at(swept->cq, swept->position - 1) + 56);
}

static void sweep_cq(struct sweep *sweep, struct shim_swept_cq *swept)
{
	struct shim_cq *cq = swept->cq;

	if (!cq)
		return;
	if (mt_unlikely(was_overtaken(swept))) {
		give_up(sweep, &cq->object, "from here on, CQEs were overwritten before a sweep");
		return;
	}
	for (uint32_t count = 0; count <= cq->ring.mask && shim_swept_cq_has_entry(swept);
	     count++) {
		const uint8_t *cqe = shim_cqe_at(cq, swept->position);

		mt_device_read_barrier();
		if (mt_unlikely(mt_cqe_opcode(cqe) == MT_CQE_COMPRESSED)) {
			give_up(sweep, &cq->object, "from here on, its CQEs are compressed");
			return;
		}
		sweep_cause(sweep, cqe);
		shim_copy_cqe(cq, cqe, ticks_of(sweep));
		swept->last_end = mt_le64(cqe + 56);
		swept->position++;
		aim_at_cq(swept);
	}
}

static void sweep_cqs_and_receives(struct sweep *sweep)
{
	for (size_t i = 0; i < SHIM_SWEPT_CQS; i++)
		sweep_cq(sweep, &sweep->sweeper->cqs[i]);
	sweep_receives(sweep);
}

void shim_sweep(struct shim_sweeper *sweeper, bool sends)
{
	struct sweep sweep = sweep_begin(sweeper, 0);
	struct shim_context *context =
		sweeper->cqs[0].cq ? sweeper->cqs[0].cq->object.context : NULL;

	sweep_cqs_and_receives(&sweep);
	if (sends)
		sweep_shared(&sweep);
	sweep_end(&sweep);
	if (context && mt_unlikely(sweep.ticks > atomic_load_explicit(&context->clock.due_ticks,
								      memory_order_relaxed)))
		shim_context_sample_clock(context);
}

void shim_sweep_in_turn(struct shim_sweeper *sweeper)
{
	struct sweep sweep = sweep_begin(sweeper, 0);
	const struct mt_map *qps = &sweeper->by_qpn;

	sweep_shared(&sweep);
	for (int i = 0; i < SLOTS_IN_TURN && qps->count; i++) {
		struct shim_qp *qp = qps->slots[sweeper->turn++ & (qps->capacity - 1)].value;

		if (qp)
			sweep_other_sends(&sweep, qp);
	}
	sweep_end(&sweep);
}

/* Any of the shared QPs may have taken the post. Most often it is the one that took the last. */
static void sweep_any_shared(struct sweep *sweep, uint8_t last_flags)
{
	struct shim_sweeper *sweeper = sweep->sweeper;

	if (!sweeper->last_endpoint && sweeper->last_qp &&
	    sweep_sends(sweep, sweeper->last_qp, last_flags))
		return;
	for (uint32_t i = sweeper->shared_count; i--;) {
		struct shim_qp *qp = sweeper->shared[i];

		if (!has_sends(qp, shim_doorbell(&qp->send)))
			continue;
		sweeper->last_endpoint = NULL;
		sweeper->last_qp = qp;
		sweep_sends(sweep, qp, last_flags);
	}
}

void shim_sweep_endpoint(struct shim_sweeper *sweeper, const void *endpoint, uint64_t posted_ticks)
{
	struct sweep sweep = sweep_begin(sweeper, posted_ticks);
	const uint8_t last_flags = posted_ticks ? POSTED_FLAGS : MT_MESSAGE_FIRST_SEEN;
	struct shim_qp *qp = endpoint == sweeper->last_endpoint ?
				     sweeper->last_qp :
				     mt_map_get(&sweeper->by_endpoint, (uintptr_t)endpoint, 0);

	if (qp) {
		sweeper->last_endpoint = endpoint;
		sweeper->last_qp = qp;
		sweep_sends(&sweep, qp, last_flags);
	} else {
		sweep_any_shared(&sweep, last_flags);
	}
	sweep_end(&sweep);
}

void shim_sweep_object(struct shim_sweeper *sweeper, struct shim_object *object, uint64_t ticks)
{
	struct sweep sweep = { sweeper, ticks, shim_sweeper_lock(sweeper) };

	if (sweeper->running) {
		struct shim_qp *qp = mt_map_get(&sweeper->by_qpn, object->subject.number, 0);

		if (!ticks && qp == (struct shim_qp *)object)
			sweep_other_sends(&sweep, qp);
		sweep_cqs_and_receives(&sweep);
		/* The program may now move CQEs up, over those of a QP that is gone. */
		for (size_t i = 0; ticks && i < SHIM_SWEPT_CQS; i++)
			sweeper->cqs[i].last_end = 0;
	}
	if (ticks)
		sweep.ticks = 0;
	sweep_end(&sweep);
}
