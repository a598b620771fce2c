#include "capture/shim/sweeper.h"

static _Thread_local struct shim_sweeper *opening __attribute__((tls_model("initial-exec")));

void shim_sweeper_open(struct shim_sweeper *sweeper, bool qp_per_endpoint)
{
	memset(sweeper, 0, sizeof(*sweeper));
	sweeper->qp_per_endpoint = qp_per_endpoint;
	shim_sweeper_aim(sweeper);
	opening = sweeper;
}

const char *shim_sweeper_opened(struct shim_sweeper *sweeper)
{
	opening = NULL;
	return sweeper->cqs[0].cq && sweeper->cqs[1].cq ?
		       NULL :
		       "its CQs are compressed, or are not read for another reason";
}

void shim_sweeper_start(struct shim_sweeper *sweeper)
{
	const bool as_owner = shim_sweeper_lock(sweeper);

	sweeper->running = true;
	shim_unlock(&sweeper->lock, as_owner);
	shim_sweep(sweeper, true);
}

static void let_go(struct shim_sweeper *sweeper, struct shim_object *object, const char *why)
{
	if (!object)
		return;
	if (why)
		shim_give_up(object, 0, why);
	/* What has been swept must not be recorded again as the ring's last entries. */
	object->tail_recorded |= sweeper->running;
	shim_sweeper_drop(sweeper, object);
}

void shim_sweeper_close(struct shim_sweeper *sweeper, const char *why)
{
	if (!shim_process.session)
		return;
	shim_enter();

	const bool as_owner = shim_sweeper_lock(sweeper);

	let_go(sweeper, sweeper->receiver, why);
	for (size_t i = 0; i < SHIM_SWEPT_CQS; i++)
		let_go(sweeper, (struct shim_object *)sweeper->cqs[i].cq, why);
	for (size_t cursor = 0; sweeper->by_qpn.count; cursor = 0)
		let_go(sweeper, mt_map_next(&sweeper->by_qpn, &cursor), why);
	mt_map_free(&sweeper->by_qpn, NULL);
	mt_map_free(&sweeper->by_endpoint, NULL);
	shim_unlock(&sweeper->lock, as_owner);
	shim_leave();
}

void shim_sweeper_bind(struct shim_sweeper *sweeper, const void *endpoint)
{
	const bool as_owner = shim_sweeper_lock(sweeper);
	struct shim_qp *qp = sweeper->newest_qp;

	/* Without memory, the QP is still swept at its CQEs. */
	if (qp && mt_map_put(&sweeper->by_endpoint, (uintptr_t)endpoint, 0, qp))
		qp->endpoint = endpoint;
	sweeper->newest_qp = NULL;
	shim_unlock(&sweeper->lock, as_owner);
}

void shim_sweeper_unbind(struct shim_sweeper *sweeper, const void *endpoint)
{
	const bool as_owner = shim_sweeper_lock(sweeper);
	struct shim_qp *qp = mt_map_remove(&sweeper->by_endpoint, (uintptr_t)endpoint, 0);

	if (qp)
		qp->endpoint = NULL;
	sweeper->last_endpoint = NULL;
	sweeper->last_qp = NULL;
	shim_unlock(&sweeper->lock, as_owner);
}

static bool take_cq(struct shim_sweeper *sweeper, struct shim_cq *cq,
		    const struct shim_command *command)
{
	struct shim_swept_cq *swept = &sweeper->cqs[sweeper->cqs[0].cq != NULL];

	if (swept->cq || !cq->ring.entries || command->driver_in.create_cq.cqe_comp_en)
		return false;
	swept->cq = cq;
	return true;
}

static bool take_receiver(struct shim_sweeper *sweeper, struct shim_object *object)
{
	if (sweeper->receiver || !shim_receive_ring(object)->entries)
		return false;
	sweeper->receiver = object;
	return true;
}

static bool take_qp(struct shim_sweeper *sweeper, struct shim_qp *qp)
{
	const bool shared = !sweeper->qp_per_endpoint || !sweeper->running;

	if (!qp->send.entries)
		return !qp->recv.entries;
	if ((shared && sweeper->shared_count == SHIM_SHARED_QPS_MAX) ||
	    !mt_map_put(&sweeper->by_qpn, qp->object.subject.number, 0, qp))
		return false;
	if (qp->recv.entries && !take_receiver(sweeper, &qp->object)) {
		mt_map_remove(&sweeper->by_qpn, qp->object.subject.number, 0);
		return false;
	}
	if (shared)
		sweeper->shared[sweeper->shared_count++] = qp;
	else
		sweeper->newest_qp = qp;
	return true;
}

/* A QP belongs with its CQ, since it may be made at any time. */
static struct shim_sweeper *sweeper_for(const struct shim_object *object)
{
	const struct shim_qp *qp = (const struct shim_qp *)object;

	if (object->class->kind != MT_QP)
		return object->class->kind == MT_MR ? NULL : opening;

	const struct shim_cq *cq = qp->send_cq ? qp->send_cq : qp->recv_cq;

	return cq ? cq->object.sweeper : NULL;
}

void shim_sweeper_adopt(struct shim_object *object, struct shim_change *change)
{
	struct shim_sweeper *sweeper = sweeper_for(object);
	const uint8_t kind = object->class->kind;

	if (!sweeper)
		return;

	const bool as_owner = shim_sweeper_lock(sweeper);

	if (kind == MT_CQ  ? take_cq(sweeper, (struct shim_cq *)object, &change->command) :
	    kind == MT_SRQ ? take_receiver(sweeper, object) :
			     take_qp(sweeper, (struct shim_qp *)object)) {
		atomic_store(&object->sweeper, sweeper);
		shim_sweeper_aim(sweeper);
		/* A post may be what makes the QP, and its WQE must not be the earlier. */
		sweeper->last_ticks = MT_MAX(sweeper->last_ticks, shim_ticks());
		/* The collector need not watch its doorbell record. */
		if (kind == MT_QP && sweeper->running)
			change->value = 0;
	}
	shim_unlock(&sweeper->lock, as_owner);
}

/* UCX keeps this counter only in builds with assertions. It must never be ahead of the sweep. */
static void check_consumer(struct shim_sweeper *sweeper, struct shim_cq *cq)
{
	const bool as_owner = shim_sweeper_lock(sweeper);
	const uint32_t polled = be32toh(*cq->doorbell);

	for (size_t i = 0; i < SHIM_SWEPT_CQS && sweeper->running && polled; i++) {
		const struct shim_swept_cq *swept = &sweeper->cqs[i];

		if (swept->cq == cq && !shim_swept_cq_has_entry(swept) &&
		    ((swept->position - polled) & 0xffffff) > cq->ring.mask + 1)
			let_go(sweeper, &cq->object,
			       "its consumer counter disagrees with the sweep");
	}
	shim_unlock(&sweeper->lock, as_owner);
}

void shim_sweeper_flush(struct shim_object *object)
{
	struct shim_sweeper *sweeper = object->sweeper;

	if (!sweeper)
		return;
	shim_sweep_object(sweeper, object, 0);
	if (object->class->kind == MT_CQ)
		check_consumer(sweeper, (struct shim_cq *)object);
}

void shim_sweeper_changed(struct shim_object *object, const struct shim_change *change)
{
	struct shim_sweeper *sweeper = object->sweeper;
	struct shim_qp *qp = (struct shim_qp *)object;

	if (!sweeper || object->class->kind != MT_QP ||
	    (change->command.event != MT_DESTROY && !shim_command_resets(&change->command)))
		return;
	/* CQEs may have come while the kernel worked. */
	shim_sweep_object(sweeper, object, change->ticks);

	const bool as_owner = shim_sweeper_lock(sweeper);

	qp->send.was_reset = true;
	qp->send.stale_doorbell = shim_doorbell(&qp->send);
	atomic_store(&qp->send.position, 0);
	shim_unlock(&sweeper->lock, as_owner);
}

void shim_sweeper_forget(struct shim_object *object)
{
	struct shim_sweeper *sweeper = object->sweeper;

	if (!sweeper)
		return;

	const bool as_owner = shim_sweeper_lock(sweeper);

	shim_sweeper_drop(sweeper, object);
	shim_unlock(&sweeper->lock, as_owner);
}

/* The rings are not mapped in a child. */
void shim_sweeper_after_fork(struct shim_object *object)
{
	struct shim_sweeper *sweeper = object->sweeper;

	if (!sweeper)
		return;
	memset(&sweeper->lock, 0, sizeof(sweeper->lock));
	shim_sweeper_drop(sweeper, object);
}
