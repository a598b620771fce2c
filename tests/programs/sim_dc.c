/* DC through mlx5dv: initiators that reach any target. */
#include <errno.h>
#include <string.h>

#include "tests/programs/lib/direct.h"

#define DC_KEY UINT64_C(0x1122334455667788)

static struct ibv_ah *ah;

/* A UD end gives up its QP, and keeps its CQ and its buffer. */
static struct fx_end dc_end(const struct fx_device *device, struct ibv_srq *srq)
{
	struct fx_end end = fx_end(device, &(struct fx_options){ .type = IBV_QPT_UD, .srq = srq });
	struct mlx5dv_qp_init_attr dc = {
		.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
		.dc_init_attr = { .dc_type = srq ? MLX5DV_DCTYPE_DCT : MLX5DV_DCTYPE_DCI,
				  .dct_access_key = srq ? DC_KEY : 0 },
	};
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = end.cq,
		.recv_cq = end.cq,
		.srq = srq,
		.cap = { .max_send_wr = 16, .max_send_sge = 1 },
		.qp_type = IBV_QPT_DRIVER,
		.comp_mask = IBV_QP_INIT_ATTR_PD | (srq ? 0 : IBV_QP_INIT_ATTR_SEND_OPS_FLAGS),
		.pd = device->pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE |
				  IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
	};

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

static struct fx_end initiator(const struct fx_device *device)
{
	struct fx_end end = dc_end(device, NULL);

	CHECK_EQ(change(device, &end, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT), 0);
	CHECK_EQ(change(device, &end, IBV_QPS_RTR, IBV_QP_PATH_MTU), 0);
	CHECK_EQ(change(device, &end, IBV_QPS_RTS,
			IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				IBV_QP_MAX_QP_RD_ATOMIC),
		 0);
	return end;
}

static struct fx_end target(struct fx_device *device)
{
	struct ibv_srq *srq =
		ibv_create_srq(device->pd, &(struct ibv_srq_init_attr){ .attr = { 16, 1, 0 } });
	struct fx_end end;

	CHECK(srq);
	end = dc_end(device, srq);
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

static void target_free(struct fx_end *end)
{
	fx_end_free(end);
	CHECK_EQ(ibv_destroy_srq(end->options.srq), 0);
}

/* Eight bytes, between the starts of the two buffers. */
static enum ibv_wc_status request(const struct fx_end *from, struct fx_peer to, uint64_t key,
				  enum ibv_wr_opcode opcode)
{
	struct ibv_qp_ex *batch = fx_begin(from->qp, 0);

	if (opcode == IBV_WR_SEND)
		ibv_wr_send(batch);
	else if (opcode == IBV_WR_RDMA_WRITE)
		ibv_wr_rdma_write(batch, to.rkey, to.address);
	else if (opcode == IBV_WR_RDMA_READ)
		ibv_wr_rdma_read(batch, to.rkey, to.address);
	else
		ibv_wr_atomic_fetch_add(batch, to.rkey, to.address, 1);
	mlx5dv_wr_set_dc_addr(mlx5dv_qp_ex_from_ibv_qp_ex(batch), ah, to.qpn, key);
	ibv_wr_set_sge(batch, from->mr->lkey, (uintptr_t)from->buffer, 8);
	CHECK_EQ(ibv_wr_complete(batch), 0);
	return fx_poll(from->cq).status;
}

static void every_operation(const struct fx_end *from, const struct fx_end *to, uint64_t value)
{
	uint64_t *here = (uint64_t *)from->buffer, *there = (uint64_t *)to->buffer;
	struct fx_peer peer = fx_describe(to);
	struct ibv_wc wc;

	*here = value;
	fx_recv(to, 8, value);
	CHECK_EQ(request(from, peer, DC_KEY, IBV_WR_SEND), IBV_WC_SUCCESS);
	wc = fx_expect(to->cq, IBV_WC_SUCCESS);
	CHECK(wc.wr_id == value && wc.byte_len == 8 && wc.qp_num == peer.qpn && *there == value);
	*here = value + 10;
	CHECK_EQ(request(from, peer, DC_KEY, IBV_WR_RDMA_WRITE), IBV_WC_SUCCESS);
	*here = 0;
	CHECK_EQ(request(from, peer, DC_KEY, IBV_WR_ATOMIC_FETCH_AND_ADD), IBV_WC_SUCCESS);
	CHECK_EQ(*here, value + 10);
	CHECK_EQ(request(from, peer, DC_KEY, IBV_WR_RDMA_READ), IBV_WC_SUCCESS);
	CHECK_EQ(*here, value + 11);
}

static void any_to_any(struct fx_device *device)
{
	struct fx_end from[] = { initiator(device), initiator(device) };
	struct fx_end to[] = { target(device), target(device) };

	ah = ibv_create_ah(device->pd, &device->address);
	for (uint64_t i = 0; i < 40; i++)
		every_operation(&from[i % 2], &to[i / 2 % 2], 1000 * i);
	CHECK_EQ(ibv_destroy_ah(ah), 0);
	fx_pair_free(&from[0], &from[1]);
	target_free(&to[0]);
	target_free(&to[1]);
}

static void fails(const struct fx_device *device, struct fx_peer to, uint64_t key,
		  enum ibv_wr_opcode opcode, enum ibv_wc_status status)
{
	struct fx_end from = initiator(device);

	CHECK_EQ(request(&from, to, key, opcode), status);
	CHECK_EQ(fx_state(from.qp), IBV_QPS_ERR);
	fx_end_free(&from);
}

static void target_outlives_mistakes(struct fx_device *device)
{
	struct fx_end from = initiator(device), to = target(device);
	struct fx_peer peer = fx_describe(&to);

	ah = ibv_create_ah(device->pd, &device->address);
	fails(device, peer, DC_KEY + 1, IBV_WR_RDMA_WRITE, IBV_WC_RETRY_EXC_ERR);
	fails(device, fx_describe(&from), DC_KEY, IBV_WR_RDMA_WRITE, IBV_WC_RETRY_EXC_ERR);
	fails(device, peer, DC_KEY, IBV_WR_SEND, IBV_WC_RNR_RETRY_EXC_ERR);
	fx_recv(&to, 4, 0);
	fails(device, peer, DC_KEY, IBV_WR_SEND, IBV_WC_REM_INV_REQ_ERR);
	fx_expect(to.cq, IBV_WC_LOC_LEN_ERR);
	peer.rkey++;
	fails(device, peer, DC_KEY, IBV_WR_RDMA_READ, IBV_WC_REM_ACCESS_ERR);
	every_operation(&from, &to, 7);
	CHECK_EQ(ibv_destroy_ah(ah), 0);
	fx_end_free(&from);
	target_free(&to);
}

int main(int argc, char **argv)
{
	static const struct fx_case cases[] = {
		FX_CASE(any_to_any),
		FX_CASE(target_outlives_mistakes),
		{ 0 },
	};

	return fx_main(cases, argc, argv);
}
