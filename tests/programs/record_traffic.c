/* Every way to post and to poll, for holding a recording against what the program did. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "tests/programs/lib/fixture.h"

#define ROUNDS 300
#define ALL_OPS \
	(IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM | IBV_QP_EX_WITH_RDMA_WRITE | \
	 IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ | \
	 IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD)

static const enum ibv_wr_opcode opcodes[] = {
	IBV_WR_RDMA_WRITE,	     IBV_WR_SEND,	   IBV_WR_RDMA_WRITE_WITH_IMM,
	IBV_WR_ATOMIC_CMP_AND_SWP,   IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_READ,
	IBV_WR_ATOMIC_FETCH_AND_ADD,
};

static bool takes_receive(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM ||
	       opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

/* Request number n, of every opcode and of sizes that make WQEs straddle the ring's end. */
static struct ibv_send_wr nth_request(struct fx_end *end, uint32_t n, struct ibv_sge sges[3])
{
	const enum ibv_wr_opcode opcode = opcodes[n % 7];
	const bool is_atomic =
		opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
	struct ibv_send_wr wr = fx_wr(end, opcode, sges);

	for (uint32_t i = 0; i < 3; i++)
		sges[i] = fx_sge(end, 1024 * i, is_atomic ? 8 : 1 + (n + i) % 60);
	memset(end->buffer, (int)n, 64);
	wr.wr_id = n;
	wr.num_sge = is_atomic ? 1 : 1 + (int)(n % 3);
	if (!is_atomic && opcode != IBV_WR_RDMA_READ && n % 2)
		wr.send_flags |= IBV_SEND_INLINE;
	wr.imm_data = htobe32(n);
	return wr;
}

/* One line for each request that was posted: wr_id, opcode, length, inline, last of its batch. */
static void tell(const struct ibv_send_wr *wr)
{
	for (; wr; wr = wr->next) {
		uint32_t length = 0;

		for (int i = 0; i < wr->num_sge; i++)
			length += wr->sg_list[i].length;
		printf("%" PRIu64 " %d %u %d %d\n", wr->wr_id, wr->opcode, length,
		       !!(wr->send_flags & IBV_SEND_INLINE), !wr->next);
	}
}

static void build(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	struct ibv_data_buf pieces[3];

	qp->wr_id = wr->wr_id;
	qp->wr_flags = IBV_SEND_SIGNALED;
	if (wr->opcode == IBV_WR_SEND)
		ibv_wr_send(qp);
	else if (wr->opcode == IBV_WR_SEND_WITH_IMM)
		ibv_wr_send_imm(qp, wr->imm_data);
	else if (wr->opcode == IBV_WR_RDMA_WRITE)
		ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	else if (wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		ibv_wr_rdma_write_imm(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, wr->imm_data);
	else if (wr->opcode == IBV_WR_RDMA_READ)
		ibv_wr_rdma_read(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	else if (wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP)
		ibv_wr_atomic_cmp_swp(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr, 1, 2);
	else
		ibv_wr_atomic_fetch_add(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr, 3);
	for (int i = 0; i < wr->num_sge; i++)
		pieces[i] = (struct ibv_data_buf){ (void *)(uintptr_t)wr->sg_list[i].addr,
						   wr->sg_list[i].length };
	if (wr->send_flags & IBV_SEND_INLINE && wr->num_sge == 1)
		ibv_wr_set_inline_data(qp, pieces[0].addr, pieces[0].length);
	else if (wr->send_flags & IBV_SEND_INLINE)
		ibv_wr_set_inline_data_list(qp, (size_t)wr->num_sge, pieces);
	else if (wr->num_sge == 1)
		ibv_wr_set_sge(qp, wr->sg_list->lkey, wr->sg_list->addr, wr->sg_list->length);
	else
		ibv_wr_set_sge_list(qp, (size_t)wr->num_sge, wr->sg_list);
}

/* Each batch is first built and aborted, and then built again. */
static void post_as_batch(struct ibv_qp_ex *qp, const struct ibv_send_wr *chain)
{
	for (int attempt = 0; attempt < 2; attempt++) {
		ibv_wr_start(qp);
		for (const struct ibv_send_wr *wr = chain; wr; wr = wr->next)
			build(qp, wr);
		if (attempt)
			CHECK_EQ(ibv_wr_complete(qp), 0);
		else
			ibv_wr_abort(qp);
	}
}

static void poll_extended(struct ibv_cq_ex *cq, uint32_t count)
{
	while (count) {
		if (ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }))
			continue;
		do
			CHECK_EQ(cq->status, IBV_WC_SUCCESS);
		while (--count && !ibv_next_poll(cq));
		ibv_end_poll(cq);
	}
}

static void post_two_part_receives(const struct fx_end *end, uint32_t count)
{
	struct ibv_sge sges[] = { fx_sge(end, 4096, 100), fx_sge(end, 8192, 200) };
	struct ibv_recv_wr wrs[4], *bad;

	for (uint32_t i = 0; i < count; i++)
		wrs[i] = (struct ibv_recv_wr){ 5000 + i, i + 1 < count ? &wrs[i + 1] : NULL, sges,
					       2 };
	if (count)
		CHECK_EQ(end->options.srq ? ibv_post_srq_recv(end->options.srq, wrs, &bad) :
					    ibv_post_recv(end->qp, wrs, &bad),
			 0);
}

static void mix(struct fx_device *device, struct fx_options options, struct ibv_cq_ex *extended)
{
	struct fx_end a, b;
	uint32_t n = 0;

	options.depth = 8;
	options.inline_bytes = 200;
	fx_pair(device, &options, &a, &b);
	for (uint32_t round = 0; round < ROUNDS; round++) {
		const uint32_t count = 1 + round % 4;
		struct ibv_send_wr wrs[4];
		struct ibv_sge sges[4][3];
		uint32_t receives = 0;

		for (uint32_t i = 0; i < count; i++) {
			wrs[i] = nth_request(&a, n++, sges[i]);
			wrs[i].next = i + 1 < count ? &wrs[i + 1] : NULL;
			receives += takes_receive(wrs[i].opcode);
		}
		post_two_part_receives(&b, receives);
		errno = EDOM;
		if (options.send_ops)
			post_as_batch(ibv_qp_to_qp_ex(a.qp), wrs);
		else
			fx_post(&a, wrs);
		CHECK_EQ(errno, EDOM);
		tell(wrs);
		if (extended)
			poll_extended(extended, count + receives);
		for (uint32_t i = 0; !extended && i < count + receives; i++)
			fx_expect(i < count ? a.cq : b.cq, IBV_WC_SUCCESS);
	}
	fx_end_free(&a);
	fx_end_free(&b);
}

static void classic(struct fx_device *device)
{
	mix(device, (struct fx_options){ 0 }, NULL);
}

static void extended(struct fx_device *device)
{
	struct ibv_cq_ex *cq = ibv_create_cq_ex(
		device->context,
		&(struct ibv_cq_init_attr_ex){ .cqe = 16, .wc_flags = IBV_WC_STANDARD_FLAGS });

	CHECK(cq);
	mix(device, (struct fx_options){ .send_ops = ALL_OPS, .cq = ibv_cq_ex_to_cq(cq) }, cq);
	CHECK_EQ(ibv_destroy_cq(ibv_cq_ex_to_cq(cq)), 0);
}

static void shared_receives(struct fx_device *device)
{
	struct ibv_srq *srq = ibv_create_srq(
		device->pd, &(struct ibv_srq_init_attr){ .attr = { .max_wr = 5, .max_sge = 2 } });

	CHECK(srq);
	mix(device, (struct fx_options){ .srq = srq }, NULL);
	CHECK_EQ(ibv_destroy_srq(srq), 0);
}

static void datagrams(struct fx_device *device)
{
	struct fx_end a, b;

	fx_pair(device, &(struct fx_options){ .type = IBV_QPT_UD, .depth = 4 }, &a, &b);
	for (uint32_t n = 0; n < ROUNDS; n++) {
		fx_recv(&b, 1024, 5000);
		fx_send(&a, IBV_WR_SEND, 1 + n, n);
		printf("%u %d %u 0 1\n", n, IBV_WR_SEND, 1 + n);
		fx_expect(a.cq, IBV_WC_SUCCESS);
		fx_expect(b.cq, IBV_WC_SUCCESS);
	}
	fx_end_free(&a);
	fx_end_free(&b);
}

/* The library takes the first of two requests, and refuses the second. */
static void refused(struct fx_device *device)
{
	struct fx_end a, b;

	fx_pair(device, NULL, &a, &b);

	struct ibv_sge sge = fx_sge(&a, 0, 8);
	struct ibv_send_wr good = fx_wr(&a, IBV_WR_RDMA_WRITE, &sge), wrong = good, *bad;

	tell(&good);
	good.next = &wrong;
	wrong.num_sge = 1000;
	CHECK(ibv_post_send(a.qp, &good, &bad) == ENOMEM && bad == &wrong);
	fx_expect(a.cq, IBV_WC_SUCCESS);
	fx_end_free(&a);
	fx_end_free(&b);
}

/* After a reset, indices start again and the library has put its own wr_complete back. */
static void reset(struct fx_device *device)
{
	struct fx_end a, b;

	fx_pair(device, &(struct fx_options){ .send_ops = ALL_OPS }, &a, &b);
	for (uint32_t n = 0; n < 6; n++) {
		struct ibv_sge sge = fx_sge(&a, 0, 8);
		struct ibv_send_wr wr = fx_wr(&a, IBV_WR_RDMA_WRITE, &sge);

		wr.wr_id = n;
		post_as_batch(ibv_qp_to_qp_ex(a.qp), &wr);
		tell(&wr);
		fx_expect(a.cq, IBV_WC_SUCCESS);
		for (int side = 0; n % 2 && side < 2; side++) {
			struct fx_end *end = side ? &b : &a;

			fx_set_state(end->qp, IBV_QPS_RESET);
			fx_init(end);
			fx_connect(device, end, end->peer);
		}
	}
	fx_end_free(&a);
	fx_end_free(&b);
}

int main(int argc, char **argv)
{
	static const struct fx_case cases[] = {
		{ "classic", classic },
		{ "extended", extended },
		{ "srq", shared_receives },
		{ "datagrams", datagrams },
		{ "refused", refused },
		{ "reset", reset },
		{ NULL, NULL },
	};

	return fx_main(cases, argc, argv);
}
