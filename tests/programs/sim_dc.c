/* DC through mlx5dv: initiators that reach any target. */
#include "tests/programs/lib/direct.h"

static struct ibv_ah *ah;

/* Eight bytes, between the starts of the two buffers. */
static enum ibv_wc_status request(const struct fx_end *from, struct fx_peer to, uint64_t key,
				  enum ibv_wr_opcode opcode)
{
	struct ibv_sge sge = fx_sge(from, 0, 8);

	fx_dc_post(from, ah, to, key,
		   &(struct ibv_send_wr){ .opcode = opcode,
					  .send_flags = IBV_SEND_SIGNALED,
					  .sg_list = &sge,
					  .wr.atomic.compare_add = 1 });
	return fx_poll(from->cq).status;
}

static void every_operation(const struct fx_end *from, const struct fx_end *to, uint64_t value)
{
	uint64_t *here = (uint64_t *)from->buffer, *there = (uint64_t *)to->buffer;
	struct fx_peer peer = fx_describe(to);
	struct ibv_wc wc;

	*here = value;
	fx_recv(to, 8, value);
	CHECK_EQ(request(from, peer, FX_DC_KEY, IBV_WR_SEND), IBV_WC_SUCCESS);
	wc = fx_expect(to->cq, IBV_WC_SUCCESS);
	CHECK(wc.wr_id == value && wc.byte_len == 8 && wc.qp_num == peer.qpn && *there == value);
	*here = value + 10;
	CHECK_EQ(request(from, peer, FX_DC_KEY, IBV_WR_RDMA_WRITE), IBV_WC_SUCCESS);
	*here = 0;
	CHECK_EQ(request(from, peer, FX_DC_KEY, IBV_WR_ATOMIC_FETCH_AND_ADD), IBV_WC_SUCCESS);
	CHECK_EQ(*here, value + 10);
	CHECK_EQ(request(from, peer, FX_DC_KEY, IBV_WR_RDMA_READ), IBV_WC_SUCCESS);
	CHECK_EQ(*here, value + 11);
}

static void any_to_any(struct fx_device *device)
{
	struct fx_end from[] = { fx_dc_initiator(device, NULL), fx_dc_initiator(device, NULL) };
	struct fx_end to[] = { fx_dc_target(device, NULL), fx_dc_target(device, NULL) };

	ah = ibv_create_ah(device->pd, &device->address);
	for (uint64_t i = 0; i < 40; i++)
		every_operation(&from[i % 2], &to[i / 2 % 2], 1000 * i);
	CHECK_EQ(ibv_destroy_ah(ah), 0);
	fx_pair_free(&from[0], &from[1]);
	fx_dc_target_free(&to[0]);
	fx_dc_target_free(&to[1]);
}

static void fails(const struct fx_device *device, struct fx_peer to, uint64_t key,
		  enum ibv_wr_opcode opcode, enum ibv_wc_status status)
{
	struct fx_end from = fx_dc_initiator(device, NULL);

	CHECK_EQ(request(&from, to, key, opcode), status);
	CHECK_EQ(fx_state(from.qp), IBV_QPS_ERR);
	fx_end_free(&from);
}

static void target_outlives_mistakes(struct fx_device *device)
{
	struct fx_end from = fx_dc_initiator(device, NULL), to = fx_dc_target(device, NULL);
	struct fx_peer peer = fx_describe(&to);

	ah = ibv_create_ah(device->pd, &device->address);
	fails(device, peer, FX_DC_KEY + 1, IBV_WR_RDMA_WRITE, IBV_WC_RETRY_EXC_ERR);
	fails(device, fx_describe(&from), FX_DC_KEY, IBV_WR_RDMA_WRITE, IBV_WC_RETRY_EXC_ERR);
	fails(device, peer, FX_DC_KEY, IBV_WR_SEND, IBV_WC_RNR_RETRY_EXC_ERR);
	fx_recv(&to, 4, 0);
	fails(device, peer, FX_DC_KEY, IBV_WR_SEND, IBV_WC_REM_INV_REQ_ERR);
	fx_expect(to.cq, IBV_WC_LOC_LEN_ERR);
	peer.rkey++;
	fails(device, peer, FX_DC_KEY, IBV_WR_RDMA_READ, IBV_WC_REM_ACCESS_ERR);
	every_operation(&from, &to, 7);
	CHECK_EQ(ibv_destroy_ah(ah), 0);
	fx_end_free(&from);
	fx_dc_target_free(&to);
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
