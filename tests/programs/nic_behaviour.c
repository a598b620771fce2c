/* What programs meet on a real NIC. Where the software device lacks it, a CQE is rewritten. */
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/programs/lib/fixture.h"

enum {
	MESSAGES = 100,
	FIRST_RECEIVE = 1000,
	DC_KEY = 0x1234
};

/* One small write at a time, every 100 us. */
static void paced(struct fx_device *device)
{
	struct fx_end a, b;

	fx_pair(device, NULL, &a, &b);
	for (uint64_t i = 0; i < 1500; i++) {
		const uint64_t next_ns = fx_now_ns() + 100000;

		fx_send(&a, IBV_WR_RDMA_WRITE, 64, i);
		fx_expect(a.cq, IBV_WC_SUCCESS);
		while (fx_now_ns() < next_ns)
			;
	}
	fx_pair_free(&a, &b);
}

/* The CQE at that position, once it is there, and before libmlx5 has looked at it. */
static struct mlx5_cqe64 *peek(struct ibv_cq *cq, uint32_t position)
{
	struct mlx5dv_cq ring = { 0 };
	struct mlx5dv_obj object = { .cq = { cq, &ring } };
	struct mlx5_cqe64 *cqe;
	uint8_t op_own;

	CHECK_EQ(mlx5dv_init_obj(&object, MLX5DV_OBJ_CQ), 0);
	cqe = (struct mlx5_cqe64 *)ring.buf + position % ring.cqe_cnt;
	while ((op_own = __atomic_load_n(&cqe->op_own, __ATOMIC_ACQUIRE)) >> 4 ==
		       MLX5_CQE_INVALID ||
	       (op_own & 1) != !!(position & ring.cqe_cnt))
		usleep(20);
	return cqe;
}

static void send_one(const struct fx_end *from, uint64_t wr_id)
{
	fx_send(from, IBV_WR_SEND, 1024, wr_id);
	fx_expect(from->cq, IBV_WC_SUCCESS);
}

/* As on raw Ethernet, the receives have a flow tag in place of their QPN: 0, or the sender's. */
static void flow_tags(struct fx_device *device)
{
	struct fx_end a, b;

	fx_pair(device, NULL, &a, &b);
	for (uint32_t i = 0; i < MESSAGES; i++) {
		fx_recv(&b, 4096, FIRST_RECEIVE + i);
		send_one(&a, i);
		peek(b.cq, i)->sop_drop_qpn = htobe32(i % 2 ? a.qp->qp_num : 0);
		CHECK_EQ(fx_expect(b.cq, IBV_WC_SUCCESS).wr_id, FIRST_RECEIVE + i);
	}
	fx_pair_free(&a, &b);
}

static struct ibv_srq *make_srq(const struct fx_device *device)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = 64, .max_sge = 1 } };
	struct ibv_srq *srq = ibv_create_srq(device->pd, &attr);

	CHECK(srq);
	return srq;
}

/* One message in ten meets a page fault, and is sent again. */
static void page_faults(struct fx_device *device)
{
	struct ibv_srq *srq = make_srq(device);
	uint32_t position = 0;
	struct fx_end a, b;
	struct ibv_wc wc;

	fx_pair(device, &(struct fx_options){ .srq = srq }, &a, &b);
	for (uint32_t i = 0; i < MESSAGES; i++, position++) {
		fx_recv(&b, 4096, FIRST_RECEIVE + i);
		send_one(&a, i);
		if (i % 10 == 5) {
			struct mlx5_err_cqe *cqe = (struct mlx5_err_cqe *)peek(b.cq, position++);

			memset(cqe->rsvd1, 0, sizeof(cqe->rsvd1));
			cqe->syndrome = MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR;
			cqe->vendor_err_synd = MLX5_CQE_VENDOR_SYNDROME_ODP_PFAULT;
			cqe->op_own = MLX5_CQE_RESP_ERR << 4 | (cqe->op_own & 1);
			CHECK_EQ(ibv_poll_cq(b.cq, 1, &wc), 0);
			send_one(&a, i);
		}
		CHECK_EQ(fx_expect(b.cq, IBV_WC_SUCCESS).wr_id, FIRST_RECEIVE + i);
	}
	fx_pair_free(&a, &b);
	CHECK_EQ(ibv_destroy_srq(srq), 0);
}

/* A DCT if there is an SRQ, and otherwise a DCI. */
static struct ibv_qp *make_dc(const struct fx_device *device, struct ibv_cq *cq,
			      struct ibv_srq *srq)
{
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.srq = srq,
		.cap = { .max_send_wr = srq ? 0 : 16, .max_send_sge = srq ? 0 : 1 },
		.qp_type = IBV_QPT_DRIVER,
		.comp_mask = IBV_QP_INIT_ATTR_PD | (srq ? 0 : IBV_QP_INIT_ATTR_SEND_OPS_FLAGS),
		.pd = device->pd,
		.send_ops_flags = srq ? 0 : IBV_QP_EX_WITH_SEND,
	};
	struct mlx5dv_qp_init_attr dc = { .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC };
	struct ibv_qp_attr state = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	struct ibv_qp *qp;

	dc.dc_init_attr.dc_type = srq ? MLX5DV_DCTYPE_DCT : MLX5DV_DCTYPE_DCI;
	dc.dc_init_attr.dct_access_key = srq ? DC_KEY : 0;
	qp = mlx5dv_create_qp(device->context, &attr, &dc);
	CHECK(qp);
	CHECK_EQ(ibv_modify_qp(qp, &state,
			       IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
				       (srq ? IBV_QP_ACCESS_FLAGS : 0)),
		 0);
	state = (struct ibv_qp_attr){ .qp_state = IBV_QPS_RTR,
				      .path_mtu = device->mtu,
				      .ah_attr = device->address,
				      .min_rnr_timer = 12,
				      .timeout = 20,
				      .retry_cnt = 7,
				      .rnr_retry = 7,
				      .max_rd_atomic = 1 };
	CHECK_EQ(ibv_modify_qp(qp, &state,
			       IBV_QP_STATE | IBV_QP_PATH_MTU | IBV_QP_AV |
				       (srq ? IBV_QP_MIN_RNR_TIMER : 0)),
		 0);
	state.qp_state = IBV_QPS_RTS;
	CHECK(srq ||
	      !ibv_modify_qp(qp, &state,
			     IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				     IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
	return qp;
}

/* A DCI sends in turn to two DCTs that share an SRQ. A send's wr_id is its DCT's number. */
static void dc(struct fx_device *device)
{
	struct ibv_srq *srq = make_srq(device);
	struct fx_end buffers = fx_end(device, &(struct fx_options){ .srq = srq });
	struct ibv_cq *send_cq = ibv_create_cq(device->context, 16, NULL, NULL, 0);
	struct ibv_qp *targets[] = { make_dc(device, buffers.cq, srq),
				     make_dc(device, buffers.cq, srq) };
	struct ibv_qp *initiator = make_dc(device, send_cq, NULL);
	struct ibv_qp_ex *sender = ibv_qp_to_qp_ex(initiator);
	struct ibv_ah *ah = ibv_create_ah(device->pd, &device->address);

	CHECK(ah);
	for (uint32_t i = 0; i < MESSAGES; i++) {
		fx_recv(&buffers, 4096, FIRST_RECEIVE + i);
		ibv_wr_start(sender);
		sender->wr_id = targets[i % 2]->qp_num;
		sender->wr_flags = IBV_SEND_SIGNALED;
		ibv_wr_send(sender);
		mlx5dv_wr_set_dc_addr(mlx5dv_qp_ex_from_ibv_qp_ex(sender), ah,
				      targets[i % 2]->qp_num, DC_KEY);
		ibv_wr_set_sge(sender, buffers.mr->lkey, (uintptr_t)buffers.buffer, 1024);
		CHECK_EQ(ibv_wr_complete(sender), 0);
		fx_expect(send_cq, IBV_WC_SUCCESS);
		CHECK_EQ(fx_expect(buffers.cq, IBV_WC_SUCCESS).qp_num, targets[i % 2]->qp_num);
	}
	CHECK(!ibv_destroy_ah(ah) && !ibv_destroy_qp(initiator) && !ibv_destroy_cq(send_cq));
	CHECK(!ibv_destroy_qp(targets[0]) && !ibv_destroy_qp(targets[1]));
	fx_end_free(&buffers);
	CHECK_EQ(ibv_destroy_srq(srq), 0);
}

static int (*library_query_port)(struct ibv_context *context, uint8_t port,
				 struct ibv_port_attr *attr, size_t size);

/* As rdma-core 49 and later answer for a 4X XDR port. */
static int query_xdr_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
			  size_t size)
{
	const uint32_t active_speed_ex = 256;
	const size_t at = 52;
	const int ret = library_query_port(context, port, attr, size);

	attr->active_width = 2;
	attr->active_speed = 128;
	if (size >= at + sizeof(active_speed_ex))
		memcpy((char *)attr + at, &active_speed_ex, sizeof(active_speed_ex));
	return ret;
}

static void xdr(struct fx_device *device)
{
	struct verbs_context *verbs = verbs_get_ctx(device->context);
	struct fx_end a, b;

	library_query_port = verbs->query_port;
	verbs->query_port = query_xdr_port;
	fx_pair(device, NULL, &a, &b);
	fx_pair_free(&a, &b);
}

/* libmlx5 refuses this by itself. */
static void deep_qp(struct fx_device *device)
{
	struct ibv_cq *cq = ibv_create_cq(device->context, 16, NULL, NULL, 0);
	struct ibv_qp_init_attr attr = {
		.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC, .cap = { 1000000, 7, 2, 3, 0 }
	};

	CHECK(cq && ibv_create_qp(device->pd, &attr));
}

/* The kernel refuses this, before the context has any queue. */
static void unmapped_region(struct fx_device *device)
{
	void *memory = mmap(NULL, 12288, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(ibv_reg_mr(device->pd, memory, 12288, IBV_ACCESS_LOCAL_WRITE));
}

/* Each call fails once, with the errno that is checked here, and the program goes on. */
static void refusals(struct fx_device *device)
{
	struct fx_end a = fx_end(device, NULL), b;
	struct ibv_qp_init_attr_ex wide = { .send_cq = a.cq,
					    .recv_cq = a.cq,
					    .cap = { .max_send_wr = 1, .max_send_sge = 999 },
					    .qp_type = IBV_QPT_UD,
					    .comp_mask = IBV_QP_INIT_ATTR_PD |
							 IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
					    .pd = device->pd,
					    .send_ops_flags = IBV_QP_EX_WITH_SEND };
	struct ibv_srq_init_attr deep = { .attr = { .max_wr = 5000000, .max_sge = 1 } };
	struct ibv_qp_attr skip = { .qp_state = IBV_QPS_RTS, .timeout = 14 };

	CHECK(!ibv_create_qp_ex(device->context, &wide) && errno == EINVAL);
	CHECK(!ibv_create_srq(device->pd, &deep) && errno == EINVAL);
	CHECK(!ibv_create_cq(device->context, 15, NULL, NULL, 999) && errno == EINVAL);
	CHECK_EQ(ibv_modify_qp(a.qp, &skip, IBV_QP_STATE | IBV_QP_TIMEOUT), EINVAL);
	CHECK_EQ(ibv_destroy_cq(a.cq), EBUSY);
	CHECK_EQ(ibv_dealloc_pd(device->pd), EBUSY);
	fx_end_free(&a);
	fx_pair(device, NULL, &a, &b);
	fx_send(&a, IBV_WR_RDMA_WRITE, 64, 0);
	fx_expect(a.cq, IBV_WC_SUCCESS);
	fx_pair_free(&a, &b);
}

/* libmlx5 refuses more SGEs than the QP was made for. */
static void wide_send(struct fx_device *device)
{
	struct ibv_sge sges[40] = { 0 };
	struct ibv_send_wr wr = { .sg_list = sges, .num_sge = 40, .opcode = IBV_WR_SEND }, *bad;
	struct fx_end a, b;

	fx_pair(device, NULL, &a, &b);
	CHECK_EQ(ibv_post_send(a.qp, &wr, &bad), 0);
}

static void full_queue(struct fx_device *device)
{
	struct ibv_recv_wr wr = { 0 }, *bad;
	struct fx_end a, b;
	int ret = 0;

	fx_pair(device, NULL, &a, &b);
	for (int i = 0; !ret && i < 65536; i++)
		ret = ibv_post_recv(a.qp, &wr, &bad);
	CHECK_EQ(ret, ENOMEM);
	fx_pair_free(&a, &b);
}

static void endless_retries(struct fx_device *device)
{
	for (int i = 0; i < 1000; i++)
		CHECK(!ibv_create_cq(device->context, 15, NULL, NULL, 999));
}

int main(int argc, char **argv)
{
	static const struct fx_case cases[] = {
		FX_CASE(paced),
		FX_CASE(flow_tags),
		FX_CASE(page_faults),
		FX_CASE(dc),
		FX_CASE(xdr),
		FX_CASE(deep_qp),
		FX_CASE(refusals),
		FX_CASE(wide_send),
		FX_CASE(full_queue),
		FX_CASE(unmapped_region),
		FX_CASE(endless_retries),
		{ 0 },
	};

	return fx_main(cases, argc, argv);
}
