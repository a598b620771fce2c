/* Commands that make, describe and destroy queue pairs. */
#include <errno.h>
#include <stdlib.h>

#include "sim/command.h"
#include "sim/engine.h"
#include "sim/memory.h"
#include "sim/requester.h"

enum {
	KNOWN_DRIVER_FLAGS = MLX5_QP_FLAG_SIGNATURE | MLX5_QP_FLAG_SCATTER_CQE |
			     MLX5_QP_FLAG_ALLOW_SCATTER_CQE | MLX5_QP_FLAG_BFREG_INDEX,
	KNOWN_CREATE_FLAGS =
		IB_UVERBS_QP_CREATE_SQ_SIG_ALL | IB_UVERBS_QP_CREATE_BLOCK_MULTICAST_LOOPBACK,
	MAX_RECV_WQE_SHIFT = 9,
};

struct parents {
	struct sim_object *pd;
	struct sim_object *srq;
	struct sim_cq *send_cq;
	struct sim_cq *recv_cq;
};

/* The buffer holds the receive ring, then the send ring. */
static uint64_t recv_ring_bytes(const struct mlx5_ib_create_qp *driver)
{
	return (uint64_t)driver->rq_wqe_count << driver->rq_wqe_shift;
}

static bool is_ring_size(uint32_t count)
{
	return count <= SIM_MAX_QUEUE_DEPTH && !(count & (count - 1));
}

static int check_qp(const struct ib_uverbs_ex_create_qp *request,
		    const struct mlx5_ib_create_qp *driver)
{
	uint64_t bytes;

	if (request->qp_type < IBV_QPT_RC || request->qp_type > IBV_QPT_UD || request->comp_mask ||
	    request->create_flags & ~(uint32_t)KNOWN_CREATE_FLAGS ||
	    driver->flags & ~(uint32_t)KNOWN_DRIVER_FLAGS)
		return -EOPNOTSUPP;
	if (!is_ring_size(driver->sq_wqe_count) || !is_ring_size(driver->rq_wqe_count) ||
	    driver->rq_wqe_shift > MAX_RECV_WQE_SHIFT)
		return -EINVAL;
	bytes = recv_ring_bytes(driver) + (uint64_t)driver->sq_wqe_count * MLX5_SEND_WQE_BB;
	if ((bytes && !sim_memory_usable(driver->buf_addr, bytes, true)) ||
	    !sim_memory_usable(driver->db_addr, 2 * sizeof(uint32_t), true))
		return -EFAULT;
	return 0;
}

static int find_parents(const struct sim_call *call, struct parents *parents)
{
	const struct ib_uverbs_ex_create_qp *request = &call->in.create_qp;

	parents->pd = sim_object_find(call->context, SIM_PD, request->pd_handle);
	parents->srq = sim_object_find(call->context, SIM_SRQ, request->srq_handle);
	parents->send_cq = sim_object_find(call->context, SIM_CQ, request->send_cq_handle);
	parents->recv_cq = sim_object_find(call->context, SIM_CQ, request->recv_cq_handle);
	if (!parents->pd || !parents->send_cq || !parents->recv_cq ||
	    (request->srq_handle && !parents->srq))
		return -EINVAL;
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

static int set_up_receives(struct sim_qp *qp, const struct mlx5_ib_create_qp *driver,
			   const struct parents *parents)
{
	int index = parents->srq ?
			    (int)((struct sim_rq_context *)parents->srq->entry - sim_fabric->rqs) :
			    sim_entry_claim(SIM_TABLE_RQ);

	if (index < 0)
		return index;
	qp->rq = &sim_fabric->rqs[index];
	qp->shared->rq = (uint32_t)index;
	qp->shared->recv_cq = (uint32_t)(parents->recv_cq->shared - sim_fabric->cqs);
	if (driver->flags & MLX5_QP_FLAG_SCATTER_CQE && qp->shared->type != IBV_QPT_UD)
		qp->shared->scatter_bytes = parents->recv_cq->shared->cqe_bytes / 2;
	if (parents->srq) {
		sim_object_use(&qp->object, parents->srq);
		return 0;
	}
	qp->rq->ring = driver->buf_addr;
	qp->rq->doorbell = driver->db_addr + MLX5_RCV_DBR * sizeof(uint32_t);
	qp->rq->size = driver->rq_wqe_count;
	qp->rq->stride = 1U << driver->rq_wqe_shift;
	qp->rq->header_bytes = driver->flags & MLX5_QP_FLAG_SIGNATURE ? 16 : 0;
	qp->rq->pd = parents->pd->handle;
	return 0;
}

static int set_up_sends(struct sim_qp *qp, const struct mlx5_ib_create_qp *driver,
			const struct parents *parents)
{
	qp->send_cq = parents->send_cq->shared;
	qp->send_doorbell = (const uint32_t *)driver->db_addr + MLX5_SND_DBR;
	qp->ring.start = (const uint8_t *)(driver->buf_addr + recv_ring_bytes(driver));
	qp->ring.blocks = driver->sq_wqe_count;
	qp->ring.qp_type = qp->shared->type;
	sim_requester_reset(qp);
	if (!qp->ring.blocks)
		return 0;
	qp->requests = calloc(qp->ring.blocks, sizeof(*qp->requests));
	if (!qp->requests)
		return -ENOMEM;
	if (driver->flags & MLX5_QP_FLAG_SCATTER_CQE &&
	    (qp->signal_all || driver->flags & MLX5_QP_FLAG_ALLOW_SCATTER_CQE)) {
		qp->scatter_bytes = qp->send_cq->cqe_bytes / 2;
		qp->responses = calloc(qp->ring.blocks, sizeof(*qp->responses));
		if (!qp->responses)
			return -ENOMEM;
	}
	return 0;
}

static int set_up(struct sim_qp *qp, const struct sim_call *call, const struct parents *parents)
{
	const struct ib_uverbs_ex_create_qp *request = &call->in.create_qp;
	const struct mlx5_ib_create_qp *driver = &call->driver_in.create_qp;
	int ret = sim_object_claim(&qp->object, SIM_TABLE_QP);

	if (ret < 0)
		return ret;
	qp->object.release = release_qp;
	qp->object.user_handle = request->user_handle;
	sim_object_use(&qp->object, parents->pd);
	sim_object_use(&qp->object, &parents->send_cq->object);
	sim_object_use(&qp->object, &parents->recv_cq->object);
	qp->shared = &sim_fabric->qps[ret];
	qp->shared->type = request->qp_type;
	qp->shared->pd = parents->pd->handle;
	qp->shared->user_index = driver->uidx;
	qp->signal_all =
		request->sq_sig_all || request->create_flags & IB_UVERBS_QP_CREATE_SQ_SIG_ALL;
	qp->created = (struct ib_uverbs_create_qp_resp){
		.qp_handle = qp->object.handle,
		.qpn = sim_qpn(qp->shared),
		.max_send_wr = request->max_send_wr,
		.max_recv_wr = request->max_recv_wr,
		.max_send_sge = request->max_send_sge,
		.max_recv_sge = request->max_recv_sge,
		.max_inline_data = request->max_inline_data,
	};
	ret = set_up_receives(qp, driver, parents);
	return ret ? ret : set_up_sends(qp, driver, parents);
}

int sim_create_qp(struct sim_call *call)
{
	int ret = check_qp(&call->in.create_qp, &call->driver_in.create_qp);
	struct parents parents;
	struct sim_qp *qp;

	if (!ret)
		ret = find_parents(call, &parents);
	if (ret)
		return ret;
	qp = sim_object_new(call->context, SIM_QP, sizeof(*qp));
	if (!qp)
		return -ENOMEM;
	ret = set_up(qp, call, &parents);
	if (ret) {
		sim_object_free(&qp->object);
		return ret;
	}
	sim_engine_add(qp);
	call->out.create_qp.base = qp->created;
	call->out.create_qp.response_length = sizeof(call->out.create_qp);
	return 0;
}

int sim_query_qp(struct sim_call *call)
{
	const struct sim_qp *qp =
		sim_object_find(call->context, SIM_QP, call->in.query_qp.qp_handle);

	if (!qp)
		return -EINVAL;
	call->out.query_qp = (struct ib_uverbs_query_qp_resp){
		.dest = qp->attr.dest,
		.max_send_wr = qp->created.max_send_wr,
		.max_recv_wr = qp->created.max_recv_wr,
		.max_send_sge = qp->created.max_send_sge,
		.max_recv_sge = qp->created.max_recv_sge,
		.max_inline_data = qp->created.max_inline_data,
		.qkey = qp->attr.qkey,
		.rq_psn = qp->shared->expected_psn,
		.sq_psn = qp->attr.sq_psn,
		.dest_qp_num = qp->attr.dest_qp_num,
		.qp_access_flags = qp->attr.qp_access_flags,
		.qp_state = (uint8_t)qp->shared->state,
		.cur_qp_state = (uint8_t)qp->shared->state,
		.path_mtu = qp->attr.path_mtu,
		.max_rd_atomic = qp->attr.max_rd_atomic,
		.max_dest_rd_atomic = qp->attr.max_dest_rd_atomic,
		.min_rnr_timer = qp->attr.min_rnr_timer,
		.port_num = qp->attr.port_num,
		.timeout = qp->attr.timeout,
		.retry_cnt = qp->attr.retry_cnt,
		.rnr_retry = qp->attr.rnr_retry,
		.sq_sig_all = qp->signal_all,
	};
	return 0;
}

int sim_destroy_qp(struct sim_call *call)
{
	return sim_destroy(call, SIM_QP);
}
