/*
 * ring_trace [NAME=NUMBER]...: the trace of a ring, on standard output, with times that follow from
 * the settings alone. In each step a rank works, sends to the next rank, and waits for that send
 * and for the previous rank's. Its data is unsignaled, and an empty write with immediate follows.
 */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <unistd.h>

#include "base/heap.h"
#include "base/units.h"
#include "trace/data.h"
#include "trace/origin.h"
#include "trace/writer.h"

#define START_NS (UINT64_C(1700000000) * MT_NS_PER_S)
#define POLL_NS 1000
#define CQN 1
#define SEND_QPN 0x100
#define RECV_QPN 0x200
#define NOBODY UINT64_MAX

static uint64_t ranks = 8, steps = 100, qps = 1, bytes = 500000, mbps = 100000, work_us = 20;
static uint64_t slow = NOBODY, slow_mbps = 75000; /* that rank sends at this rate */
static uint64_t simulated; /* 1 labels it as the software device's */
static uint64_t stalling = NOBODY, stall_every = 10, stall_us = 200; /* that rank works longer */
static uint64_t tail_every, tail_us; /* one in so many sends of rank 0 takes this much longer */

static const struct {
	const char *name;
	uint64_t *value;
} settings[] = {
	{ "ranks=", &ranks },	    { "steps=", &steps },
	{ "qps=", &qps },	    { "bytes=", &bytes },
	{ "mbps=", &mbps },	    { "work_us=", &work_us },
	{ "slow=", &slow },	    { "slow_mbps=", &slow_mbps },
	{ "stalling=", &stalling }, { "stall_every=", &stall_every },
	{ "stall_us=", &stall_us }, { "tail_every=", &tail_every },
	{ "tail_us=", &tail_us },   { "simulated=", &simulated },
};

static struct rank {
	const struct mt_origin *origin;
	uint64_t ready_ns, sent_ns;
} * all;

static struct mt_heap held; /* of records, by time */
static struct mt_error err;

static void check(bool ok)
{
	if (!ok) {
		fprintf(stderr, "ring_trace: %s\n",
			*err.text ? err.text : "bad usage, or no memory");
		exit(1);
	}
}

static void emit(uint64_t rank, enum mt_kind kind, uint32_t number, uint64_t at_ns, uint64_t wr_id,
		 const void *data, size_t size)
{
	static uint32_t order;
	struct mt_record *record = malloc(sizeof(*record) + size);

	check(record);
	*record = (struct mt_record){ .origin = all[rank].origin,
				      .kind = kind,
				      .number = number,
				      .wr_id = wr_id,
				      .host_ns = START_NS + at_ns,
				      .flags = MT_HAS_HOST_TIME | MT_HAS_WR_ID };
	mt_record_set(record, memcpy(record + 1, data, size), size);
	check(mt_heap_push(&held, at_ns, order++, record));
}

static void create_qp(uint64_t rank, uint32_t qpn, uint64_t peer, uint32_t peer_qpn)
{
	const struct mt_qp_data qp = { .site.event = MT_CREATE,
				       .type = MT_QP_RC,
				       .state = IBV_QPS_RTS,
				       .send_cqn = CQN,
				       .recv_cqn = CQN,
				       .srqn = MT_NO_NUMBER,
				       .peer_qpn = peer_qpn,
				       .lid = (uint32_t)rank + 1,
				       .peer_lid = (uint32_t)peer + 1 };

	emit(rank, MT_QP, qpn, 0, 0, &qp, sizeof(qp));
}

static void start_rank(struct mt_origins *origins, uint64_t rank)
{
	const struct mt_device_data device = { .clock_khz = 1000000, .link_mbps = (uint32_t)mbps };
	const struct mt_clock_data clock = { .ticks = 1, .khz = 1000000 };
	struct mt_origin like = {
		.pid = 100 + (uint32_t)rank, .run = 1, .rank = (int32_t)rank, .method = MT_BY_RINGS
	};

	like.flags = simulated ? MT_SIMULATED : 0;
	snprintf(like.host, sizeof(like.host), "node%u", (unsigned int)(rank / 8));
	snprintf(like.device, sizeof(like.device), "mlx5_%u", (unsigned int)(rank % 8));
	check(!mt_origins_intern(origins, &like, &all[rank].origin, &err));
	emit(rank, MT_DEVICE, 1, 0, 0, &device, sizeof(device));
	emit(rank, MT_CLOCK, 1, 0, 0, &clock, sizeof(clock));
	for (uint32_t qp = 0; qp < qps; qp++) {
		create_qp(rank, SEND_QPN + qp, (rank + 1) % ranks, RECV_QPN + qp);
		create_qp(rank, RECV_QPN + qp, (rank + ranks - 1) % ranks, SEND_QPN + qp);
	}
}

static void complete(uint64_t rank, uint32_t qpn, uint64_t step, uint64_t done_ns,
		     uint64_t polling_ns)
{
	const struct mt_wc_data wc = { .opcode = qpn >= RECV_QPN ? IBV_WC_RECV_RDMA_WITH_IMM :
								   IBV_WC_RDMA_WRITE,
				       .qpn = qpn,
				       .timestamp = 1 + done_ns };
	const uint64_t poll_ns = MT_MAX(done_ns, polling_ns) + POLL_NS;

	emit(rank, MT_VERBS_WC, CQN, poll_ns, 2 * step + 1, &wc, sizeof(wc));
	all[rank].ready_ns = MT_MAX(all[rank].ready_ns, poll_ns);
}

static uint64_t post_ns_of(uint64_t rank, uint64_t step)
{
	const bool stalls = rank == stalling && step % stall_every == stall_every - 1;

	return all[rank].ready_ns + 1000 * (work_us + (stalls ? stall_us : 0));
}

static void post(uint64_t rank, uint64_t step)
{
	const struct mt_wr_data receive = { 0 };
	const struct mt_wr_data data = { .opcode = IBV_WR_RDMA_WRITE, .length = bytes };
	const struct mt_wr_data flag = { .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
					 .send_flags = IBV_SEND_SIGNALED };
	const uint64_t at_ns = all[rank].sent_ns = post_ns_of(rank, step);

	for (uint32_t qp = 0; qp < qps; qp++) {
		emit(rank, MT_VERBS_RECV, RECV_QPN + qp, all[rank].ready_ns, 2 * step + 1, &receive,
		     sizeof(receive));
		emit(rank, MT_VERBS_SEND, SEND_QPN + qp, at_ns, 2 * step, &data, sizeof(data));
		emit(rank, MT_VERBS_SEND, SEND_QPN + qp, at_ns, 2 * step + 1, &flag, sizeof(flag));
	}
}

/* The QPs of a rank take turns on its link. */
static void deliver(uint64_t rank, uint64_t step)
{
	const uint64_t next = (rank + 1) % ranks;
	const bool in_tail = !rank && tail_every && step % tail_every == tail_every / 2;
	uint64_t done_ns = all[rank].sent_ns + (in_tail ? 1000 * tail_us : 0);

	for (uint32_t qp = 0; qp < qps; qp++) {
		done_ns += bytes * 8000 / (rank == slow ? slow_mbps : mbps);
		complete(rank, SEND_QPN + qp, step, done_ns, 0);
		complete(next, RECV_QPN + qp, step, done_ns, all[next].sent_ns);
	}
}

static void parse(const char *arg)
{
	size_t i = 0;

	while (i < MT_COUNT(settings) &&
	       strncmp(arg, settings[i].name, strlen(settings[i].name)) != 0)
		i++;
	check(i < MT_COUNT(settings) &&
	      mt_parse_u64(arg + strlen(settings[i].name), settings[i].value));
}

int main(int argc, char **argv)
{
	struct mt_origins origins = { 0 };
	struct mt_writer *writer;

	for (int i = 1; i < argc; i++)
		parse(argv[i]);
	all = calloc(ranks, sizeof(*all));
	check(all && !mt_writer_open(STDOUT_FILENO, "standard output", false, &writer, &err));
	for (uint64_t rank = 0; rank < ranks; rank++)
		start_rank(&origins, rank);
	for (uint64_t step = 0; step < steps; step++) {
		for (uint64_t rank = 0; rank < ranks; rank++)
			post(rank, step);
		for (uint64_t rank = 0; rank < ranks; rank++)
			deliver(rank, step);
	}
	while (held.count) {
		struct mt_record *record = mt_heap_pop(&held);

		check(!mt_writer_add(writer, record, &err));
		free(record);
	}
	check(!mt_writer_finish(writer, &err));
	mt_writer_free(writer);
	mt_origins_free(&origins);
	free(held.items);
	free(all);
	return 0;
}
