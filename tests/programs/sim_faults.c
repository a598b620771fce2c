/* What a program can get wrong, and the completions, states and events that must follow. */
#include <string.h>

#include "tests/programs/lib/fixture.h"

static const struct fx_options impatient = { .impatient = true };

/* The request fails as given, and one behind it is flushed though it asked for no completion. */
static void expect_failure(struct fx_end *a, struct ibv_send_wr wr, enum ibv_wc_status status,
			   uint32_t vendor_error)
{
	struct ibv_sge sge = fx_sge(a, 0, 8);
	struct ibv_send_wr behind = fx_wr(a, IBV_WR_SEND, &sge);
	struct ibv_wc wc;

	wr.wr_id = 1;
	wr.send_flags = 0;
	wr.next = &behind;
	behind.wr_id = 2;
	behind.send_flags = 0;
	fx_post(a, &wr);
	wc = fx_expect(a->cq, status);
	CHECK_EQ(wc.wr_id, 1);
	CHECK_EQ(wc.vendor_err, vendor_error);
	CHECK_EQ(fx_state(a->qp), a->options.type == IBV_QPT_RC ? IBV_QPS_ERR : IBV_QPS_SQE);
	wc = fx_expect(a->cq, IBV_WC_WR_FLUSH_ERR);
	CHECK_EQ(wc.wr_id, 2);
	CHECK_EQ(wc.vendor_err, 0xf9);
}

static void local_fault(struct fx_device *device, enum ibv_wr_opcode opcode, struct ibv_sge sge,
			uint32_t vendor_error)
{
	struct fx_end a, b;

	fx_pair(device, NULL, &a, &b);
	expect_failure(&a, fx_wr(&a, opcode, &sge), IBV_WC_LOC_PROT_ERR, vendor_error);
	CHECK_EQ(fx_state(b.qp), IBV_QPS_RTS);
	fx_pair_free(&a, &b);
}

static struct ibv_sge range_of(const struct ibv_mr *mr, ptrdiff_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)mr->addr + (uint64_t)offset, length, mr->lkey };
}

static void local_keys(struct fx_device *device)
{
	struct ibv_pd *other_pd = ibv_alloc_pd(device->context);
	struct ibv_mr *foreign = fx_mr(other_pd, 4096, FX_ALL_ACCESS);
	struct ibv_mr *read_only = fx_mr(device->pd, 4096, 0);
	struct ibv_sge stale = range_of(read_only, 0, 8);

	local_fault(device, IBV_WR_RDMA_WRITE, range_of(foreign, 0, 8), 0x32);
	local_fault(device, IBV_WR_RDMA_WRITE, range_of(read_only, 4000, 97), 0x53);
	local_fault(device, IBV_WR_RDMA_WRITE, range_of(read_only, -1, 8), 0x53);
	local_fault(device, IBV_WR_RDMA_READ, range_of(read_only, 0, 8), 0x53);
	fx_mr_free(read_only);
	local_fault(device, IBV_WR_RDMA_WRITE, stale, 0x52);
	fx_mr_free(foreign);
	CHECK_EQ(ibv_dealloc_pd(other_pd), 0);
}

static void remote_fault(struct fx_device *device, const struct fx_options *options,
			 enum ibv_wr_opcode opcode, struct ibv_sge target,
			 enum ibv_wc_status status)
{
	bool access = status == IBV_WC_REM_ACCESS_ERR;
	struct ibv_async_event event;
	struct fx_end a, b;
	struct ibv_sge sge;

	fx_pair(device, options, &a, &b);
	fx_recv(&b, 64, 5);
	memset(a.buffer, 0xee, target.length);
	sge = fx_sge(&a, 0, target.length);
	a.peer.address = target.addr;
	a.peer.rkey = target.lkey;
	expect_failure(&a, fx_wr(&a, opcode, &sge), status, access ? 0x88 : 0x8a);
	event = fx_async_event(device->context);
	CHECK_EQ(event.event_type, access ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
	CHECK(event.element.qp == b.qp);
	CHECK_EQ(fx_expect(b.cq, IBV_WC_WR_FLUSH_ERR).wr_id, 5);
	fx_pair_free(&a, &b);
}

static void remote_keys(struct fx_device *device)
{
	enum ibv_wc_status denied = IBV_WC_REM_ACCESS_ERR;
	enum ibv_wc_status invalid = IBV_WC_REM_INV_REQ_ERR;
	struct ibv_pd *other_pd = ibv_alloc_pd(device->context);
	struct ibv_mr *foreign = fx_mr(other_pd, 4096, FX_ALL_ACCESS);
	struct ibv_mr *local = fx_mr(device->pd, 4096, IBV_ACCESS_LOCAL_WRITE);
	struct ibv_mr *open = fx_mr(device->pd, 4096, FX_ALL_ACCESS);
	struct ibv_sge stale = range_of(open, 0, 8);

	remote_fault(device, NULL, IBV_WR_RDMA_WRITE, range_of(foreign, 0, 8), denied);
	remote_fault(device, NULL, IBV_WR_RDMA_WRITE, range_of(local, 0, 8), denied);
	remote_fault(device, NULL, IBV_WR_RDMA_READ, range_of(local, 0, 8), denied);
	remote_fault(device, NULL, IBV_WR_ATOMIC_FETCH_AND_ADD, range_of(local, 0, 8), denied);
	remote_fault(device, NULL, IBV_WR_RDMA_WRITE, range_of(open, 4000, 97), denied);
	remote_fault(device, NULL, IBV_WR_ATOMIC_CMP_AND_SWP, range_of(open, 4, 8), invalid);
	remote_fault(device, &(struct fx_options){ .no_remote_access = true }, IBV_WR_RDMA_WRITE,
		     stale, invalid);
	for (size_t i = 0; i < 4096; i++)
		CHECK_EQ(((uint8_t *)open->addr)[i] | ((uint8_t *)local->addr)[i], 0);
	fx_mr_free(open);
	remote_fault(device, NULL, IBV_WR_RDMA_READ, stale, denied);
	fx_mr_free(local);
	fx_mr_free(foreign);
	CHECK_EQ(ibv_dealloc_pd(other_pd), 0);
}

static void bad_receives(struct fx_device *device)
{
	struct fx_end a, b;
	struct ibv_sge sge;

	fx_pair(device, NULL, &a, &b);
	sge = fx_sge(&a, 0, 101);
	fx_recv(&b, 100, 5);
	fx_recv(&b, 1000, 6);
	expect_failure(&a, fx_wr(&a, IBV_WR_SEND, &sge), IBV_WC_REM_INV_REQ_ERR, 0x8a);
	CHECK_EQ(fx_expect(b.cq, IBV_WC_LOC_LEN_ERR).wr_id, 5);
	CHECK_EQ(fx_expect(b.cq, IBV_WC_WR_FLUSH_ERR).wr_id, 6);
	fx_pair_free(&a, &b);

	fx_pair(device, NULL, &a, &b);
	sge = fx_sge(&a, 0, 101);
	fx_recv(&b, 1000, 5);
	CHECK_EQ(ibv_dereg_mr(b.mr), 0);
	b.mr = NULL;
	expect_failure(&a, fx_wr(&a, IBV_WR_SEND, &sge), IBV_WC_REM_OP_ERR, 0x89);
	CHECK_EQ(fx_expect(b.cq, IBV_WC_LOC_PROT_ERR).wr_id, 5);
	fx_pair_free(&a, &b);
}

static void no_receive(struct fx_device *device)
{
	struct fx_end a, b;
	struct ibv_sge sge;
	struct ibv_wc wc;
	uint64_t start_ns;

	fx_pair(device, &impatient, &a, &b);
	sge = fx_sge(&a, 0, 8);
	start_ns = fx_now_ns();
	expect_failure(&a, fx_wr(&a, IBV_WR_SEND, &sge), IBV_WC_RNR_RETRY_EXC_ERR, 0x87);
	/* One retry, after the 0.64 ms that a timer of 12 stands for. */
	CHECK(fx_now_ns() - start_ns >= 640000);
	CHECK_EQ(fx_state(b.qp), IBV_QPS_RTS);
	fx_pair_free(&a, &b);

	fx_pair(device, NULL, &a, &b);
	fx_send(&a, IBV_WR_SEND, 8, 1);
	for (start_ns = fx_now_ns(); fx_now_ns() - start_ns < 10000000;)
		CHECK_EQ(ibv_poll_cq(a.cq, 1, &wc), 0);
	fx_recv(&b, 8, 2);
	fx_expect(a.cq, IBV_WC_SUCCESS);
	fx_expect(b.cq, IBV_WC_SUCCESS);
	fx_pair_free(&a, &b);
}

/* An unreliable sender never learns that a message was lost. */
static void silent_drops(struct fx_device *device)
{
	for (enum ibv_qp_type type = IBV_QPT_UC; type <= IBV_QPT_UD; type++) {
		struct fx_end a, b;
		struct ibv_send_wr wr;
		struct ibv_sge sge;

		fx_pair(device, &(struct fx_options){ .type = type }, &a, &b);
		fx_send(&a, IBV_WR_SEND, 1, 0);
		fx_expect(a.cq, IBV_WC_SUCCESS);
		fx_recv(&b, 1000, 0);
		sge = fx_sge(&a, 0, 2);
		wr = fx_wr(&a, type == IBV_QPT_UD ? IBV_WR_SEND : IBV_WR_RDMA_WRITE_WITH_IMM, &sge);
		if (type == IBV_QPT_UD)
			wr.wr.ud.remote_qkey++;
		else
			wr.wr.rdma.rkey++;
		fx_post(&a, &wr);
		fx_expect(a.cq, IBV_WC_SUCCESS);
		fx_send(&a, IBV_WR_SEND, 3, 0);
		CHECK_EQ(fx_expect(b.cq, IBV_WC_SUCCESS).byte_len % FX_GRH_BYTES, 3);
		fx_pair_free(&a, &b);
	}
}

static void datagram_too_long(struct fx_device *device)
{
	struct fx_end a, b;
	struct ibv_sge sge;

	fx_pair(device, &(struct fx_options){ .type = IBV_QPT_UD }, &a, &b);
	sge = fx_sge(&a, 0, 4097);
	fx_recv(&b, 8192, 0);
	expect_failure(&a, fx_wr(&a, IBV_WR_SEND, &sge), IBV_WC_LOC_LEN_ERR, 0x68);
	fx_set_state(a.qp, IBV_QPS_RTS);
	fx_send(&a, IBV_WR_SEND, 4096, 0);
	CHECK_EQ(fx_expect(b.cq, IBV_WC_SUCCESS).byte_len, 4096 + FX_GRH_BYTES);
	fx_pair_free(&a, &b);
}

static void expect_silence(struct fx_end *a)
{
	struct ibv_sge sge = fx_sge(a, 0, 8);
	uint64_t start_ns = fx_now_ns();

	expect_failure(a, fx_wr(a, IBV_WR_RDMA_WRITE, &sge), IBV_WC_RETRY_EXC_ERR, 0x81);
	/* Two tries of 4.096 us * 2^8. */
	CHECK(fx_now_ns() - start_ns >= 2 * (4096 << 8));
}

static void unreachable_peers(struct fx_device *device)
{
	struct fx_device elsewhere = *device;
	struct fx_end a, b;

	fx_pair(device, &impatient, &a, &b);
	fx_end_free(&b);
	expect_silence(&a);
	fx_end_free(&a);

	elsewhere.address.dlid++;
	elsewhere.address.grh.dgid.raw[15]++;
	fx_pair(&elsewhere, &impatient, &a, &b);
	expect_silence(&a);
	fx_pair_free(&a, &b);

	/* A requester that starts again alone is out of step with its responder's PSN. */
	fx_pair(device, &impatient, &a, &b);
	fx_send(&a, IBV_WR_RDMA_WRITE, 8, 0);
	fx_expect(a.cq, IBV_WC_SUCCESS);
	fx_set_state(a.qp, IBV_QPS_RESET);
	fx_init(&a);
	fx_connect(device, &a, fx_describe(&b));
	expect_silence(&a);
	fx_pair_free(&a, &b);
}

static void flush_and_reuse(struct fx_device *device)
{
	struct fx_end a, b;

	fx_pair(device, NULL, &a, &b);
	fx_send(&a, IBV_WR_SEND, 8, 1);
	fx_recv(&a, 8, 2);
	fx_set_state(a.qp, IBV_QPS_ERR);
	CHECK_EQ(fx_expect(a.cq, IBV_WC_WR_FLUSH_ERR).wr_id, 1);
	CHECK_EQ(fx_expect(a.cq, IBV_WC_WR_FLUSH_ERR).wr_id, 2);
	fx_recv(&a, 8, 3);
	CHECK_EQ(fx_expect(a.cq, IBV_WC_WR_FLUSH_ERR).wr_id, 3);
	fx_send(&a, IBV_WR_RDMA_READ, 8, 4);
	CHECK_EQ(fx_expect(a.cq, IBV_WC_WR_FLUSH_ERR).wr_id, 4);
	fx_set_state(a.qp, IBV_QPS_RESET);
	fx_init(&a);
	fx_recv(&a, 8, 5);
	fx_connect(device, &a, fx_describe(&b));
	fx_send(&b, IBV_WR_SEND, 8, 6);
	CHECK_EQ(fx_expect(a.cq, IBV_WC_SUCCESS).wr_id, 5);
	fx_send(&a, IBV_WR_RDMA_READ, 8, 7);
	CHECK_EQ(fx_expect(a.cq, IBV_WC_SUCCESS).wr_id, 7);
	fx_pair_free(&a, &b);
}

/* Only an indirect key can be invalidated. */
static void invalidated_region(struct fx_device *device)
{
	struct fx_end a, b;

	fx_pair(device, &(struct fx_options){ .inline_bytes = 256 }, &a, &b);
	expect_failure(
		&a,
		(struct ibv_send_wr){ .opcode = IBV_WR_LOCAL_INV, .invalidate_rkey = a.mr->rkey },
		IBV_WC_MW_BIND_ERR, 0x78);
	fx_pair_free(&a, &b);
}

static void pair_with_mtus(const struct fx_device *device, enum ibv_mtu of_a, enum ibv_mtu of_b,
			   struct fx_end *a, struct fx_end *b)
{
	struct fx_device port = *device;

	*a = fx_end(device, NULL);
	*b = fx_end(device, NULL);
	port.mtu = of_a;
	fx_connect(&port, a, fx_describe(b));
	port.mtu = of_b;
	fx_connect(&port, b, fx_describe(a));
}

/* What fits one packet at both ends gets through, and a byte more does not. */
static void exceed_smaller_mtu(struct fx_device *device, enum ibv_mtu of_a, enum ibv_mtu of_b,
			       enum ibv_wr_opcode opcode)
{
	bool read = opcode == IBV_WR_RDMA_READ;
	struct fx_end a, b;

	pair_with_mtus(device, of_a, of_b, &a, &b);
	fx_recv(&b, 4096, 0);
	fx_send(&a, opcode, 1024, 0);
	fx_expect(a.cq, IBV_WC_SUCCESS);
	if (opcode == IBV_WR_SEND) {
		fx_expect(b.cq, IBV_WC_SUCCESS);
		fx_recv(&b, 4096, 0);
	}
	fx_send(&a, opcode, 1025, 0);
	CHECK_EQ(fx_expect(a.cq, read ? IBV_WC_LOC_LEN_ERR : IBV_WC_REM_INV_REQ_ERR).vendor_err,
		 read ? 0x68 : 0x8a);
	if (opcode == IBV_WR_SEND)
		fx_expect(b.cq, IBV_WC_LOC_LEN_ERR);
	if (opcode == IBV_WR_RDMA_WRITE) {
		CHECK_EQ(fx_async_event(device->context).event_type, IBV_EVENT_QP_ACCESS_ERR);
		fx_expect(b.cq, IBV_WC_WR_FLUSH_ERR);
	}
	CHECK_EQ(fx_state(b.qp), read ? IBV_QPS_RTS : IBV_QPS_ERR);
	fx_pair_free(&a, &b);
}

/* As in the public reports charmplusplus/charm 2532, NVIDIA/nccl 1524 and kvcache-ai/Mooncake 3868.
 */
static void different_mtus(struct fx_device *device)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE,
						      IBV_WR_RDMA_READ };

	for (size_t i = 0; i < sizeof(opcodes) / sizeof(opcodes[0]); i++) {
		exceed_smaller_mtu(device, IBV_MTU_4096, IBV_MTU_1024, opcodes[i]);
		exceed_smaller_mtu(device, IBV_MTU_1024, IBV_MTU_4096, opcodes[i]);
	}
}

int main(int argc, char **argv)
{
	static const struct fx_case cases[] = {
		FX_CASE(local_keys),
		FX_CASE(remote_keys),
		FX_CASE(bad_receives),
		FX_CASE(no_receive),
		FX_CASE(silent_drops),
		FX_CASE(datagram_too_long),
		FX_CASE(unreachable_peers),
		FX_CASE(flush_and_reuse),
		FX_CASE(invalidated_region),
		FX_CASE(different_mtus),
		{ 0 },
	};

	return fx_main(cases, argc, argv);
}
