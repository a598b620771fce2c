/* Commands for shared receive queues. */
#include <errno.h>

#include "sim/command.h"
#include "sim/events.h"
#include "sim/queues.h"

enum {
	LINK_BYTES = sizeof(struct mlx5_wqe_srq_next_seg),
	MIN_STRIDE = 32
};

static struct sim_rq_context *find_srq(const struct sim_call *call, uint32_t handle)
{
	struct sim_object *srq = sim_object_find(call->context, SIM_SRQ, handle);

	return srq ? (struct sim_rq_context *)srq->entry : NULL;
}

static void describe(const struct sim_rq_context *rq, uint32_t *max_wr, uint32_t *max_sge)
{
	*max_wr = rq->size - 1;
	*max_sge = (rq->stride - LINK_BYTES) / sizeof(struct mlx5_wqe_data_seg);
}

int sim_create_xsrq(struct sim_call *call)
{
	const struct ib_uverbs_create_xsrq *request = &call->in.create_xsrq;
	const struct mlx5_ib_create_srq *driver = &call->driver_in.create_srq;
	struct ib_uverbs_create_srq_resp *response = &call->out.create_srq;
	struct sim_srq_spec spec = {
		.at = { .ring = driver->buf_addr, .doorbell = driver->db_addr },
		.pd = sim_object_find(call->context, SIM_PD, request->pd_handle),
		.header_bytes = LINK_BYTES,
		.linked = true,
	};
	struct sim_object *srq;
	int ret;

	sim_watch_clock(call->context, request->user_handle);
	if (request->srq_type != IB_UVERBS_SRQT_BASIC)
		return -EOPNOTSUPP;
	if (request->max_wr >= SIM_MAX_QUEUE_DEPTH ||
	    request->max_sge >= SIM_MAX_RECV_WQE_BYTES / 16)
		return -EINVAL;
	spec.size = sim_round_up_power_of_2(request->max_wr + 1);
	spec.stride = request->max_sge ?
			      sim_round_up_power_of_2(LINK_BYTES + request->max_sge * 16) :
			      MIN_STRIDE;
	ret = sim_srq_new(call->context, &spec, &srq);
	if (ret)
		return ret;
	srq->user_handle = request->user_handle;
	sim_events_direct(srq, call->event_fd);
	describe((struct sim_rq_context *)srq->entry, &response->max_wr, &response->max_sge);
	response->srq_handle = srq->handle;
	response->srqn = sim_number(srq);
	call->driver_out.number = response->srqn;
	return 0;
}

int sim_create_srq(struct sim_call *call)
{
	struct ib_uverbs_create_srq plain = call->in.create_srq;

	call->in.create_xsrq = (struct ib_uverbs_create_xsrq){
		.user_handle = plain.user_handle,
		.srq_type = IB_UVERBS_SRQT_BASIC,
		.pd_handle = plain.pd_handle,
		.max_wr = plain.max_wr,
		.max_sge = plain.max_sge,
	};
	return sim_create_xsrq(call);
}

int sim_modify_srq(struct sim_call *call)
{
	const struct ib_uverbs_modify_srq *request = &call->in.modify_srq;
	struct sim_rq_context *rq = find_srq(call, request->srq_handle);

	if (!rq || request->attr_mask & ~(uint32_t)IBV_SRQ_LIMIT)
		return -EINVAL;
	if (!request->attr_mask)
		return 0;
	if (request->srq_limit >= rq->size)
		return -EINVAL;
	rq->limit = request->srq_limit;
	return 0;
}

int sim_query_srq(struct sim_call *call)
{
	const struct sim_rq_context *rq = find_srq(call, call->in.query_srq.srq_handle);

	if (!rq)
		return -EINVAL;
	describe(rq, &call->out.query_srq.max_wr, &call->out.query_srq.max_sge);
	call->out.query_srq.srq_limit = rq->limit;
	return 0;
}

int sim_destroy_srq(struct sim_call *call)
{
	return sim_destroy(call, SIM_SRQ);
}
