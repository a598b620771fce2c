/* Every operation of the software device, with the bytes checked where they land. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tests/programs/lib/fixture.h"

static void fill(uint8_t *bytes, size_t length, unsigned int seed)
{
	for (size_t i = 0; i < length; i++)
		bytes[i] = (uint8_t)(1 + (i * 7 + seed) % 255);
}

static void check_arrived(const uint8_t *target, const uint8_t *source, size_t length)
{
	CHECK(!memcmp(target, source, length));
	CHECK_EQ(target[length], 0);
}

static void send_one(struct fx_end *a, struct fx_end *b, uint32_t length, unsigned int flags)
{
	uint32_t header = a->options.type == IBV_QPT_UD ? FX_GRH_BYTES : 0;
	struct ibv_sge sge = fx_sge(a, 0, length);
	struct ibv_send_wr wr = fx_wr(a, IBV_WR_SEND_WITH_IMM, &sge);
	struct ibv_wc wc;

	fill(a->buffer, length, length);
	memset(b->buffer, 0, 8192);
	fx_recv(b, 8000, 7000 + length);
	wr.wr_id = length;
	wr.imm_data = htobe32(0x01020304);
	wr.send_flags |= flags;
	fx_post(a, &wr);
	wc = fx_expect(b->cq, IBV_WC_SUCCESS);
	CHECK_EQ(wc.opcode, IBV_WC_RECV);
	CHECK_EQ(wc.wr_id, 7000 + length);
	CHECK_EQ(wc.qp_num, b->qp->qp_num);
	CHECK_EQ(wc.byte_len, header + length);
	CHECK_EQ(be32toh(wc.imm_data), 0x01020304);
	if (header)
		CHECK_EQ(wc.src_qp, a->qp->qp_num);
	check_arrived(b->buffer + header, a->buffer, length);
	wc = fx_expect(a->cq, IBV_WC_SUCCESS);
	CHECK_EQ(wc.opcode, IBV_WC_SEND);
	CHECK_EQ(wc.wr_id, length);
}

/* The lengths straddle the two sizes of scatter-to-CQE, and inline WQEs straddle the ring's end. */
static void sends(struct fx_device *device)
{
	for (enum ibv_qp_type type = IBV_QPT_RC; type <= IBV_QPT_UD; type++) {
		struct fx_options options = { .type = type, .depth = 4, .inline_bytes = 600 };
		struct fx_end a, b;

		fx_pair(device, &options, &a, &b);
		for (uint32_t length = 0; length <= 600; length += length < 70 ? 1 : 53) {
			send_one(&a, &b, length, 0);
			send_one(&a, &b, length, IBV_SEND_INLINE);
		}
		send_one(&a, &b, 4096, 0);
		fx_pair_free(&a, &b);
	}
}

static void scatter_and_gather(struct fx_device *device)
{
	struct ibv_sge from[3], to[2];
	struct ibv_recv_wr receive = { .sg_list = to, .num_sge = 2 }, *bad;
	struct ibv_send_wr wr;
	struct fx_end a, b;

	fx_pair(device, NULL, &a, &b);
	fill(a.buffer, 4096, 0);
	from[0] = fx_sge(&a, 1000, 100);
	from[1] = fx_sge(&a, 3, 200);
	from[2] = fx_sge(&a, 2000, 50);
	to[0] = fx_sge(&b, 5000, 150);
	to[1] = fx_sge(&b, 1, 1000);
	CHECK_EQ(ibv_post_recv(b.qp, &receive, &bad), 0);
	wr = fx_wr(&a, IBV_WR_SEND, from);
	wr.num_sge = 3;
	fx_post(&a, &wr);
	CHECK_EQ(fx_expect(b.cq, IBV_WC_SUCCESS).byte_len, 350);
	CHECK(!memcmp(b.buffer + 5000, a.buffer + 1000, 100));
	check_arrived(b.buffer + 5100, a.buffer + 3, 50);
	CHECK(!memcmp(b.buffer + 1, a.buffer + 53, 150));
	check_arrived(b.buffer + 151, a.buffer + 2000, 50);
	fx_pair_free(&a, &b);
}

static void writes(struct fx_device *device)
{
	for (enum ibv_qp_type type = IBV_QPT_RC; type <= IBV_QPT_UC; type++) {
		struct fx_end a, b;
		struct ibv_wc wc;

		fx_pair(device, &(struct fx_options){ .type = type }, &a, &b);
		fill(a.buffer, 60000, type);
		fx_send(&a, IBV_WR_RDMA_WRITE, 999, 1);
		CHECK_EQ(fx_expect(a.cq, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_WRITE);
		check_arrived(b.buffer, a.buffer, 999);
		CHECK_EQ(ibv_poll_cq(b.cq, 1, &wc), 0);
		fx_recv(&b, 0, 2);
		fx_send(&a, IBV_WR_RDMA_WRITE_WITH_IMM, 60000, 3);
		wc = fx_expect(b.cq, IBV_WC_SUCCESS);
		CHECK_EQ(wc.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
		CHECK_EQ(wc.byte_len, 60000);
		check_arrived(b.buffer, a.buffer, 60000);
		fx_pair_free(&a, &b);
	}
}

/* On a QP that signals everything, short responses come inside their CQEs. */
static void reads(struct fx_device *device)
{
	static const uint32_t lengths[] = { 0, 1, 32, 33, 64, 65, 50000 };

	for (int signal_all = 0; signal_all < 2; signal_all++) {
		struct fx_end a, b;

		fx_pair(device, &(struct fx_options){ .signal_all = signal_all }, &a, &b);
		fill(b.buffer, 65536, 9);
		for (size_t i = 0; i < sizeof(lengths) / sizeof(lengths[0]); i++) {
			fx_send(&a, IBV_WR_RDMA_READ, lengths[i], i);
			CHECK_EQ(fx_expect(a.cq, IBV_WC_SUCCESS).byte_len, lengths[i]);
			check_arrived(a.buffer, b.buffer, lengths[i]);
		}
		fx_pair_free(&a, &b);
	}
}

static uint64_t atomic(struct fx_end *end, enum ibv_wr_opcode opcode, uint64_t compare_add,
		       uint64_t swap)
{
	struct ibv_sge sge = fx_sge(end, 8, 8);
	struct ibv_send_wr wr = fx_wr(end, opcode, &sge);

	wr.wr.atomic.compare_add = compare_add;
	wr.wr.atomic.swap = swap;
	fx_post(end, &wr);
	fx_expect(end->cq, IBV_WC_SUCCESS);
	return ((uint64_t *)end->buffer)[1];
}

static void atomics(struct fx_device *device)
{
	for (int signal_all = 0; signal_all < 2; signal_all++) {
		struct fx_end a, b;

		fx_pair(device, &(struct fx_options){ .signal_all = signal_all }, &a, &b);
		*(uint64_t *)b.buffer = 255;
		CHECK_EQ(atomic(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, 2, 0), 255);
		CHECK_EQ(atomic(&a, IBV_WR_ATOMIC_CMP_AND_SWP, 1, 5), 257);
		CHECK_EQ(atomic(&a, IBV_WR_ATOMIC_CMP_AND_SWP, 257, 6), 257);
		CHECK_EQ(*(uint64_t *)b.buffer, 6);
		fx_pair_free(&a, &b);
	}
}

static void counters_wrap(struct fx_device *device)
{
	struct fx_end a, b;

	fx_pair(device, NULL, &a, &b);
	for (uint64_t first = 0; first < 70000; first += 50) {
		for (uint64_t id = first; id < first + 50; id++) {
			fx_recv(&b, 64, id);
			fx_send(&a, IBV_WR_SEND, 1 + id % 64, id);
		}
		for (uint64_t id = first; id < first + 50; id++) {
			struct ibv_wc wc = fx_expect(b.cq, IBV_WC_SUCCESS);

			CHECK_EQ(wc.wr_id, id);
			CHECK_EQ(wc.byte_len, 1 + id % 64);
			CHECK_EQ(fx_expect(a.cq, IBV_WC_SUCCESS).wr_id, id);
		}
	}
	fx_pair_free(&a, &b);
}

static void shared_receive_queue(struct fx_device *device)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = 6, .max_sge = 2 } };
	struct fx_options options = { .srq = ibv_create_srq(device->pd, &attr) };
	struct fx_end a[2], b[2];

	CHECK(options.srq);
	for (int i = 0; i < 2; i++)
		fx_pair(device, &options, &a[i], &b[i]);
	for (uint32_t length = 0; length < 100; length++)
		send_one(&a[length % 2], &b[length % 2], length, 0);
	CHECK(ibv_destroy_srq(options.srq));
	for (int i = 0; i < 2; i++)
		fx_pair_free(&a[i], &b[i]);
	CHECK_EQ(ibv_destroy_srq(options.srq), 0);
}

/* A server answers a datagram by making an address from its routing header. */
static void datagram_reply(struct fx_device *device)
{
	struct fx_device global = *device;
	struct fx_end a, b;
	struct ibv_wc wc;

	global.address.is_global = 1;
	CHECK(!ibv_query_gid(device->context, 1, global.address.grh.sgid_index,
			     &global.address.grh.dgid));
	fx_pair(&global, &(struct fx_options){ .type = IBV_QPT_UD }, &a, &b);
	fx_recv(&b, 1000, 0);
	fx_send(&a, IBV_WR_SEND, 100, 0);
	fx_expect(a.cq, IBV_WC_SUCCESS);
	wc = fx_expect(b.cq, IBV_WC_SUCCESS);
	CHECK(wc.wc_flags & IBV_WC_GRH);
	CHECK_EQ(ibv_destroy_ah(b.ah), 0);
	b.ah = ibv_create_ah_from_wc(device->pd, &wc, (struct ibv_grh *)b.buffer, 1);
	CHECK(b.ah);
	send_one(&b, &a, 200, 0);
	fx_pair_free(&a, &b);
}

static void many_queues(struct fx_device *device)
{
	enum {
		PAIRS = 1000
	};
	struct fx_options options = { .depth = 2, .buffer_bytes = 64 };
	struct fx_end *ends = calloc(2 * PAIRS, sizeof(*ends));
	uint64_t sum = 0;

	options.cq = ibv_create_cq(device->context, PAIRS, NULL, NULL, 0);
	CHECK(ends && options.cq);
	for (int i = 0; i < PAIRS; i++)
		fx_pair(device, &options, &ends[i], &ends[PAIRS + i]);
	for (int i = 0; i < PAIRS; i++) {
		ends[i].buffer[0] = (uint8_t)i;
		fx_send(&ends[i], IBV_WR_RDMA_WRITE, 1, (uint64_t)i + 1);
	}
	for (int i = 0; i < PAIRS; i++)
		sum += fx_expect(options.cq, IBV_WC_SUCCESS).wr_id;
	CHECK_EQ(sum, PAIRS * (PAIRS + 1) / 2);
	for (int i = 0; i < PAIRS; i++) {
		CHECK_EQ(ends[PAIRS + i].buffer[0], (uint8_t)i);
		fx_pair_free(&ends[i], &ends[PAIRS + i]);
	}
	free(ends);
	CHECK_EQ(ibv_destroy_cq(options.cq), 0);
}

enum {
	THREADS = 3,
	ADDS = 200
};

static void *add_repeatedly(void *end)
{
	for (int i = 0; i < ADDS; i++)
		atomic(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 0);
	return NULL;
}

static void threads(struct fx_device *device)
{
	struct fx_end a[THREADS], b[THREADS];
	pthread_t workers[THREADS];

	for (int i = 0; i < THREADS; i++) {
		fx_pair(device, NULL, &a[i], &b[i]);
		a[i].peer = fx_describe(&b[0]);
		CHECK(!pthread_create(&workers[i], NULL, add_repeatedly, &a[i]));
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(workers[i], NULL);
	CHECK_EQ(*(uint64_t *)b[0].buffer, THREADS * ADDS);
	for (int i = 0; i < THREADS; i++)
		fx_pair_free(&a[i], &b[i]);
}

int main(int argc, char **argv)
{
	static const struct fx_case cases[] = {
		FX_CASE(sends),
		FX_CASE(scatter_and_gather),
		FX_CASE(writes),
		FX_CASE(reads),
		FX_CASE(atomics),
		FX_CASE(counters_wrap),
		FX_CASE(datagram_reply),
		FX_CASE(shared_receive_queue),
		FX_CASE(many_queues),
		FX_CASE(threads),
		{ 0 },
	};

	return fx_main(cases, argc, argv);
}
