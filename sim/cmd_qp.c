/* Commands that make, describe and destroy queue pairs. */
#include <errno.h>

#include "sim/command.h"
#include "sim/events.h"
#include "sim/queues.h"
#include "sim/settings.h"

enum {
	DC_FLAGS = MLX5_QP_FLAG_TYPE_DCI | MLX5_QP_FLAG_TYPE_DCT,
	KNOWN_DRIVER_FLAGS = MLX5_QP_FLAG_SIGNATURE | MLX5_QP_FLAG_SCATTER_CQE |
			     MLX5_QP_FLAG_ALLOW_SCATTER_CQE | MLX5_QP_FLAG_BFREG_INDEX |
			     MLX5_QP_FLAG_UAR_PAGE_INDEX | DC_FLAGS,
	KNOWN_CREATE_FLAGS =
		IB_UVERBS_QP_CREATE_SQ_SIG_ALL | IB_UVERBS_QP_CREATE_BLOCK_MULTICAST_LOOPBACK,
};

/* 0 for one that the device does not have. */
static uint32_t type_of(const struct ib_uverbs_ex_create_qp *request,
			const struct mlx5_ib_create_qp *driver)
{
	uint32_t dc = driver->flags & DC_FLAGS;

	if (request->qp_type == IBV_QPT_DRIVER && dc && dc != DC_FLAGS &&
	    sim_settings.features & SIM_DC)
		return dc == MLX5_QP_FLAG_TYPE_DCI ? SIM_QPT_DCI : SIM_QPT_DCT;
	return request->qp_type >= IBV_QPT_RC && request->qp_type <= IBV_QPT_UD ? request->qp_type :
										  0;
}

static struct sim_qp_spec spec_of(const struct sim_call *call, bool signal_all)
{
	const struct ib_uverbs_ex_create_qp *request = &call->in.create_qp;
	const struct mlx5_ib_create_qp *driver = &call->driver_in.create_qp;
	uint8_t scatter_bytes =
		driver->flags & MLX5_QP_FLAG_SCATTER_CQE ? SIM_MAX_SCATTER_BYTES : 0;
	bool sends_scatter = signal_all || driver->flags & MLX5_QP_FLAG_ALLOW_SCATTER_CQE;

	return (struct sim_qp_spec){
		.at = { .ring = driver->buf_addr, .doorbell = driver->db_addr },
		.pd = sim_object_find(call->context, SIM_PD, request->pd_handle),
		.srq = sim_object_find(call->context, SIM_SRQ, request->srq_handle),
		.send_cq = sim_object_find(call->context, SIM_CQ, request->send_cq_handle),
		.recv_cq = sim_object_find(call->context, SIM_CQ, request->recv_cq_handle),
		.user_handle = request->user_handle,
		.dc_key = driver->access_key,
		.type = type_of(request, driver),
		.user_index = driver->uidx,
		.send_blocks = driver->sq_wqe_count,
		.recv_count = driver->rq_wqe_count,
		.recv_shift = driver->rq_wqe_shift,
		.send_scatter_bytes = sends_scatter ? scatter_bytes : 0,
		.recv_scatter_bytes = scatter_bytes,
		.signature = driver->flags & MLX5_QP_FLAG_SIGNATURE,
	};
}

int sim_create_qp(struct sim_call *call)
{
	const struct ib_uverbs_ex_create_qp *request = &call->in.create_qp;
	bool signal_all =
		request->sq_sig_all || request->create_flags & IB_UVERBS_QP_CREATE_SQ_SIG_ALL;
	struct sim_qp_spec spec = spec_of(call, signal_all);
	struct sim_qp *qp;
	int ret;

	if (!spec.type || request->comp_mask ||
	    request->create_flags & ~(uint32_t)KNOWN_CREATE_FLAGS ||
	    call->driver_in.create_qp.flags & ~(uint32_t)KNOWN_DRIVER_FLAGS)
		return -EOPNOTSUPP;
	ret = request->srq_handle && !spec.srq ? -EINVAL : sim_qp_new(call->context, &spec, &qp);
	if (ret)
		return ret;
	qp->signal_all = signal_all;
	sim_events_direct(&qp->object, call->event_fd);
	qp->created = (struct ib_uverbs_create_qp_resp){
		.qp_handle = qp->object.handle,
		/* Linux makes a DC target, and tells its number, only on the change to RTR. */
		.qpn = spec.type == SIM_QPT_DCT ? 0 : sim_qpn(qp->shared),
		.max_send_wr = request->max_send_wr,
		.max_recv_wr = request->max_recv_wr,
		.max_send_sge = request->max_send_sge,
		.max_recv_sge = request->max_recv_sge,
		.max_inline_data = request->max_inline_data,
	};
	call->out.create_qp.base = qp->created;
	call->out.create_qp.response_length = sizeof(call->out.create_qp);
	if (sim_settings.features & SIM_ECE && call->driver_in.create_qp.ece_options)
		call->driver_out.create_qp.ece_options = SIM_ECE_OPTIONS;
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
		/* libmlx5 rounds a receive queue up, and relies on the driver to report that. */
		.max_recv_wr = qp->rq->shared ? 0 : qp->rq->size,
		.max_send_sge = qp->created.max_send_sge,
		.max_recv_sge = qp->rq->shared || !qp->rq->size ?
					0 :
					(qp->rq->stride - qp->rq->header_bytes) / 16,
		.max_inline_data = qp->created.max_inline_data,
		.qkey = qp->attr.qkey,
		.rq_psn = qp->shared->expected_psn,
		.sq_psn = qp->attr.sq_psn,
		.dest_qp_num = qp->attr.dest_qp_num,
		.qp_access_flags = qp->attr.qp_access_flags,
		.pkey_index = qp->attr.pkey_index,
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
