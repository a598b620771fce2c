/* DC initiators and targets, made by mlx5dv_create_qp(). */
#include <errno.h>

#include "tests/programs/lib/direct.h"

/* A UD end gives up its QP, and keeps its CQ and its buffer. */
static struct fx_end dc_end(const struct fx_device *device, const struct fx_options *given,
			    struct ibv_srq *srq)
{
	struct fx_options options = given ? *given : (struct fx_options){ 0 };
	struct mlx5dv_qp_init_attr dc = {
		.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
		.dc_init_attr = { .dc_type = srq ? MLX5DV_DCTYPE_DCT : MLX5DV_DCTYPE_DCI,
				  .dct_access_key = srq ? FX_DC_KEY : 0 },
	};
	struct ibv_qp_init_attr_ex attr = {
		.srq = srq,
		.cap = { .max_send_wr = options.depth ? options.depth : 16,
			 .max_send_sge = 1,
			 .max_inline_data = 8 },
		.qp_type = IBV_QPT_DRIVER,
		.comp_mask = IBV_QP_INIT_ATTR_PD | (srq ? 0 : IBV_QP_INIT_ATTR_SEND_OPS_FLAGS),
		.pd = device->pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM |
				  IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ |
				  IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
	};
	struct fx_end end;

	options.type = IBV_QPT_UD;
	options.srq = srq;
	end = fx_end(device, &options);
	attr.send_cq = attr.recv_cq = end.cq;
	CHECK_EQ(ibv_destroy_qp(end.qp), 0);
	end.qp = mlx5dv_create_qp(device->context, &attr, &dc);
	CHECK(end.qp);
	return end;
}

static int change(const struct fx_device *device, const struct fx_end *end, enum ibv_qp_state state,
		  int mask)
{
	struct ibv_qp_attr attr = { .qp_state = state,
				    .path_mtu = device->mtu,
				    .qp_access_flags = FX_ALL_ACCESS,
				    .ah_attr = device->address,
				    .max_rd_atomic = 1,
				    .min_rnr_timer = 1,
				    .port_num = 1,
				    .timeout = 8,
				    .retry_cnt = 1,
				    .rnr_retry = 1 };

	return ibv_modify_qp(end->qp, &attr, IBV_QP_STATE | mask);
}

struct fx_end fx_dc_initiator(const struct fx_device *device, const struct fx_options *options)
{
	struct fx_end end = dc_end(device, options, NULL);

	CHECK_EQ(change(device, &end, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT), 0);
	CHECK_EQ(change(device, &end, IBV_QPS_RTR, IBV_QP_PATH_MTU), 0);
	CHECK_EQ(change(device, &end, IBV_QPS_RTS,
			IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				IBV_QP_MAX_QP_RD_ATOMIC),
		 0);
	return end;
}

struct fx_end fx_dc_target(const struct fx_device *device, const struct fx_options *options)
{
	const uint32_t depth = options && options->depth ? options->depth : 16;
	struct ibv_srq *srq =
		ibv_create_srq(device->pd, &(struct ibv_srq_init_attr){ .attr = { depth, 1, 0 } });
	struct fx_end end;

	CHECK(srq);
	end = dc_end(device, options, srq);
	CHECK_EQ(change(device, &end, IBV_QPS_INIT,
			IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
		 0);
	CHECK_EQ(end.qp->qp_num, 0);
	CHECK_EQ(change(device, &end, IBV_QPS_RTR,
			IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER),
		 0);
	CHECK(end.qp->qp_num);
	CHECK_EQ(change(device, &end, IBV_QPS_RTS, 0), EINVAL);
	return end;
}

void fx_dc_target_free(struct fx_end *end)
{
	fx_end_free(end);
	CHECK_EQ(ibv_destroy_srq(end->options.srq), 0);
}

void fx_dc_post(const struct fx_end *from, struct ibv_ah *ah, struct fx_peer to, uint64_t key,
		const struct ibv_send_wr *wr)
{
	struct ibv_qp_ex *batch = fx_begin(from->qp, 0);
	const struct ibv_sge *sge = wr->sg_list;

	batch->wr_id = wr->wr_id;
	batch->wr_flags = wr->send_flags & IBV_SEND_SIGNALED;
	if (wr->opcode == IBV_WR_SEND)
		ibv_wr_send(batch);
	else if (wr->opcode == IBV_WR_SEND_WITH_IMM)
		ibv_wr_send_imm(batch, wr->imm_data);
	else if (wr->opcode == IBV_WR_RDMA_WRITE)
		ibv_wr_rdma_write(batch, to.rkey, to.address);
	else if (wr->opcode == IBV_WR_RDMA_READ)
		ibv_wr_rdma_read(batch, to.rkey, to.address);
	else
		ibv_wr_atomic_fetch_add(batch, to.rkey, to.address, wr->wr.atomic.compare_add);
	mlx5dv_wr_set_dc_addr(mlx5dv_qp_ex_from_ibv_qp_ex(batch), ah, to.qpn, key);
	if (wr->send_flags & IBV_SEND_INLINE)
		ibv_wr_set_inline_data(batch, (void *)(uintptr_t)sge->addr, sge->length);
	else
		ibv_wr_set_sge(batch, sge->lkey, sge->addr, sge->length);
	CHECK_EQ(ibv_wr_complete(batch), 0);
}
