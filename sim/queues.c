#include "sim/queues.h"

#include <errno.h>
#include <stdlib.h>

#include "sim/engine.h"
#include "sim/events.h"
#include "sim/memory.h"
#include "sim/requester.h"

enum {
	MAX_RECV_WQE_SHIFT = 9,
	DOORBELL_BYTES = 2 * sizeof(uint32_t),
};

static bool is_ring_size(uint32_t count)
{
	return count <= SIM_MAX_QUEUE_DEPTH && !(count & (count - 1));
}

static bool is_usable(const struct sim_placement *at, uint64_t ring_bytes)
{
	return (!ring_bytes || sim_memory_usable(at->ring, ring_bytes, true)) &&
	       sim_memory_usable(at->doorbell, DOORBELL_BYTES, true);
}

/* An object with an entry in the fabric, or NULL when either runs out. */
static void *queue_new(struct sim_context *context, enum sim_kind kind, size_t bytes,
		       const struct sim_placement *at)
{
	static const enum sim_table tables[SIM_KINDS] = {
		[SIM_QP] = SIM_TABLE_QP, [SIM_SRQ] = SIM_TABLE_RQ, [SIM_CQ] = SIM_TABLE_CQ
	};
	struct sim_object *object = sim_object_new(context, kind, bytes);

	if (!object)
		return NULL;
	if (sim_object_claim(object, tables[kind]) < 0) {
		sim_object_free(object);
		return NULL;
	}
	sim_object_use(object, at->ring_umem);
	sim_object_use(object, at->doorbell_umem);
	return object;
}

static void release_cq(struct sim_object *object)
{
	if (((struct sim_cq *)object)->shared->has_channel)
		sim_events_unwatch((struct sim_cq *)object);
}

int sim_cq_new(struct sim_context *context, const struct sim_cq_spec *spec, struct sim_cq **cq)
{
	struct sim_cq *made;

	if (spec->size > SIM_MAX_CQES + 1 || (spec->cqe_bytes != 64 && spec->cqe_bytes != 128))
		return -EINVAL;
	if (!is_usable(&spec->at, (uint64_t)spec->size * spec->cqe_bytes))
		return -EFAULT;
	made = queue_new(context, SIM_CQ, sizeof(*made), &spec->at);
	if (!made)
		return -ENOMEM;
	made->object.release = release_cq;
	made->shared = (struct sim_cq_context *)made->object.entry;
	made->shared->ring = spec->at.ring;
	made->shared->doorbell = spec->at.doorbell;
	made->shared->size = spec->size;
	made->shared->cqe_bytes = (uint8_t)spec->cqe_bytes;
	made->shared->ignore_overrun = spec->ignore_overrun;
	*cq = made;
	return 0;
}

int sim_srq_new(struct sim_context *context, const struct sim_srq_spec *spec,
		struct sim_object **srq)
{
	struct sim_rq_context *rq;
	struct sim_object *made;

	if (!spec->pd || !is_ring_size(spec->size) || spec->stride > SIM_MAX_RECV_WQE_BYTES ||
	    spec->stride < spec->header_bytes + sizeof(struct mlx5_wqe_data_seg))
		return -EINVAL;
	if (!is_usable(&spec->at, (uint64_t)spec->size * spec->stride))
		return -EFAULT;
	made = queue_new(context, SIM_SRQ, sizeof(*made), &spec->at);
	if (!made)
		return -ENOMEM;
	sim_object_use(made, spec->pd);
	rq = (struct sim_rq_context *)made->entry;
	rq->ring = spec->at.ring;
	rq->doorbell = spec->at.doorbell;
	rq->size = spec->size;
	rq->stride = spec->stride;
	rq->header_bytes = spec->header_bytes;
	rq->pd = spec->pd->handle;
	rq->shared = true;
	rq->linked = spec->linked;
	*srq = made;
	return 0;
}

static void release_qp(struct sim_object *object)
{
	struct sim_qp *qp = (struct sim_qp *)object;

	sim_engine_remove(qp);
	if (qp->rq && !qp->rq->shared)
		sim_entry_free(&qp->rq->entry);
	free(qp->requests);
	free(qp->responses);
}

static uint8_t scatter_bytes(uint8_t wanted, const struct sim_cq *cq)
{
	return wanted < cq->shared->cqe_bytes / 2 ? wanted : cq->shared->cqe_bytes / 2;
}

static int set_up_receives(struct sim_qp *qp, const struct sim_qp_spec *spec)
{
	int index = spec->srq ? (int)((struct sim_rq_context *)spec->srq->entry - sim_fabric->rqs) :
				sim_entry_claim(SIM_TABLE_RQ);

	if (index < 0)
		return index;
	qp->rq = &sim_fabric->rqs[index];
	qp->shared->rq = (uint32_t)index;
	qp->shared->recv_cq = (uint32_t)(spec->recv_cq->shared - sim_fabric->cqs);
	if (spec->type != IBV_QPT_UD)
		qp->shared->scatter_bytes = scatter_bytes(spec->recv_scatter_bytes, spec->recv_cq);
	if (spec->srq)
		return 0;
	qp->rq->ring = spec->at.ring;
	qp->rq->doorbell = spec->at.doorbell + MLX5_RCV_DBR * sizeof(uint32_t);
	qp->rq->size = spec->recv_count;
	qp->rq->stride = 1U << spec->recv_shift;
	qp->rq->header_bytes = spec->signature ? 16 : 0;
	qp->rq->pd = spec->pd->handle;
	return 0;
}

static int set_up_sends(struct sim_qp *qp, const struct sim_qp_spec *spec)
{
	static const uint32_t never_rung;

	qp->send_cq = spec->send_cq->shared;
	qp->send_doorbell = spec->send_blocks ? (const uint32_t *)spec->at.doorbell + MLX5_SND_DBR :
						&never_rung;
	qp->ring.start =
		(const uint8_t *)(spec->at.ring + ((uint64_t)spec->recv_count << spec->recv_shift));
	qp->ring.blocks = spec->send_blocks;
	qp->ring.qp_type = spec->type;
	sim_requester_reset(qp);
	if (!qp->ring.blocks)
		return 0;
	qp->requests = calloc(qp->ring.blocks, sizeof(*qp->requests));
	qp->scatter_bytes = scatter_bytes(spec->send_scatter_bytes, spec->send_cq);
	if (qp->scatter_bytes)
		qp->responses = calloc(qp->ring.blocks, sizeof(*qp->responses));
	return qp->requests && (qp->responses || !qp->scatter_bytes) ? 0 : -ENOMEM;
}

static int check_qp(const struct sim_qp_spec *spec)
{
	if (!spec->pd || !spec->send_cq || !spec->recv_cq || !is_ring_size(spec->send_blocks) ||
	    !is_ring_size(spec->recv_count) || spec->recv_shift > MAX_RECV_WQE_SHIFT)
		return -EINVAL;
	if (spec->type == SIM_QPT_DCT)
		return spec->srq ? 0 : -EINVAL;
	return is_usable(&spec->at, sim_qp_ring_bytes(spec)) ? 0 : -EFAULT;
}

int sim_qp_new(struct sim_context *context, const struct sim_qp_spec *spec, struct sim_qp **qp)
{
	int ret = check_qp(spec);
	struct sim_qp *made;

	if (ret)
		return ret;
	made = queue_new(context, SIM_QP, sizeof(*made), &spec->at);
	if (!made)
		return -ENOMEM;
	made->object.release = release_qp;
	made->object.user_handle = spec->user_handle;
	sim_object_use(&made->object, spec->pd);
	sim_object_use(&made->object, spec->srq);
	sim_object_use(&made->object, &spec->send_cq->object);
	sim_object_use(&made->object, &spec->recv_cq->object);
	made->shared = (struct sim_qp_context *)made->object.entry;
	made->shared->type = spec->type;
	made->shared->pd = spec->pd->handle;
	made->shared->user_index = spec->user_index;
	made->shared->dc_key = spec->dc_key;
	ret = set_up_receives(made, spec);
	if (!ret)
		ret = set_up_sends(made, spec);
	if (ret) {
		sim_object_free(&made->object);
		return ret;
	}
	sim_engine_add(made);
	*qp = made;
	return 0;
}
