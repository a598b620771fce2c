/*
 * model_job ring|tree|alltoall [NAME=NUMBER...]: the trace of a modelled job, on standard output.
 * Each rank has a host of its own. It needs no device, so it can be of any size, and its clocks and
 * links can be as the software device's never are. The ring is that of programs/collective.c.
 */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <unistd.h>

#include "base/units.h"
#include "trace/data.h"
#include "trace/origin.h"
#include "trace/writer.h"

#define EPOCH_NS (INT64_C(1700000000) * MT_NS_PER_S)
#define START_NS (100 * MT_NS_PER_MS)
#define NOTE_NS (100 * MT_NS_PER_MS)
#define LATENCY_NS 2000
#define CALL_NS 500
#define MESSAGE_BYTES (256 << 10)
#define RING_ROUNDS 6
#define CQN 1
#define QPN_OF(peer) (0x100 + (uint32_t)(peer))
#define NOBODY UINT64_MAX

static uint64_t ranks = 8, steps = 20, compute_us = 5000, mbps = 2000, skew_us, interleave;
static uint64_t bad = NOBODY, late_us, stall_every, stall_us = 20000, hang_at = NOBODY,
		hang_ms = 3000;
/* The bad rank's link has three quarters of the rate: outward, inward, or to one peer. */
static uint64_t slow_out, slow_in, slow_to = NOBODY;
/* All compute for this long before the third step; and in a hang, before they start to poll. */
static uint64_t pause_ms, busy_ms;
static uint64_t omit = NOBODY, lossy = NOBODY; /* a rank with no trace; one that lacks a third */

static const struct {
	const char *name;
	uint64_t *value;
} settings[] = {
	{ "ranks=", &ranks },	    { "steps=", &steps },     { "compute_us=", &compute_us },
	{ "mbps=", &mbps },	    { "skew_us=", &skew_us }, { "interleave=", &interleave },
	{ "bad=", &bad },	    { "late_us=", &late_us }, { "stall_every=", &stall_every },
	{ "stall_us=", &stall_us }, { "hang_at=", &hang_at }, { "hang_ms=", &hang_ms },
	{ "slow_out=", &slow_out }, { "slow_in=", &slow_in }, { "slow_to=", &slow_to },
	{ "omit=", &omit },	    { "lossy=", &lossy },     { "pause_ms=", &pause_ms },
	{ "busy_ms=", &busy_ms },
};

struct event {
	int64_t host_ns, nic_ns;
	uint32_t rank, peer, order;
	uint8_t kind, opcode;
};

struct rank {
	const struct mt_origin *origin;
	int64_t offset_ns; /* what its clock is ahead by */
	int64_t now_ns, link_free_ns;
	int64_t flag_ns, sent_ns; /* when its latest flag and message arrive, or INT64_MAX */
	bool stopped; /* it waits for ever */
};

static MT_VEC(struct event) events;
static struct rank *all;
static int64_t inbound_free_ns; /* of the bad rank's link */
static uint64_t step;
static struct mt_writer *writer;
static struct mt_error err;

static void check(bool ok)
{
	if (!ok) {
		fprintf(stderr, "model_job: %s\n", err.text[0] ? err.text : "out of memory");
		exit(1);
	}
}

static int64_t noise_ns(int64_t most_ns)
{
	static uint64_t state;

	return (int64_t)(mt_mix64(++state) % (uint64_t)(most_ns + 1));
}

static void add(size_t rank, uint8_t kind, uint8_t opcode, size_t peer, int64_t at_ns,
		int64_t nic_ns)
{
	const bool dropped = rank == lossy && mt_kind_is_entry(kind) && step >= steps / 3 &&
			     step < 2 * steps / 3;
	struct event *event = rank == omit || dropped ? NULL : mt_vec_push(&events);

	check(event || rank == omit || dropped);
	if (event)
		*event = (struct event){
			at_ns + all[rank].offset_ns, nic_ns, (uint32_t)rank, (uint32_t)peer,
			(uint32_t)events.count,	     kind,   opcode
		};
}

static void call(size_t rank, uint8_t kind, uint8_t opcode, size_t peer, int64_t nic_ns)
{
	all[rank].now_ns += CALL_NS + noise_ns(CALL_NS);
	if (!all[rank].stopped)
		add(rank, kind, opcode, peer, all[rank].now_ns, nic_ns);
}

static void wait_until(size_t rank, int64_t at_ns)
{
	all[rank].stopped |= at_ns == INT64_MAX;
	if (!all[rank].stopped)
		all[rank].now_ns = MT_MAX(all[rank].now_ns, at_ns);
}

static void poll_one(size_t rank, uint8_t opcode, size_t peer, int64_t at_ns)
{
	wait_until(rank, at_ns);
	call(rank, MT_VERBS_WC, opcode, peer, at_ns);
}

/* Returns when it arrives. */
static int64_t send_data(size_t rank, size_t peer)
{
	const bool slow =
		(rank == bad && (slow_out || peer == slow_to)) || (peer == bad && slow_in);
	struct rank *own = &all[rank];

	call(rank, MT_VERBS_SEND, IBV_WR_SEND, peer, 0);
	if (peer == bad && slow_in)
		own->link_free_ns = MT_MAX(own->link_free_ns, inbound_free_ns);
	own->link_free_ns = MT_MAX(own->link_free_ns, own->now_ns) +
			    (int64_t)(MESSAGE_BYTES * UINT64_C(8000) / mbps * (slow ? 4 : 3) / 3);
	if (peer == bad)
		inbound_free_ns = own->link_free_ns;
	own->sent_ns = own->stopped ? INT64_MAX : own->link_free_ns + LATENCY_NS;
	return own->sent_ns;
}

static void poll_send(size_t rank, size_t peer, int64_t arrival_ns)
{
	poll_one(rank, IBV_WC_SEND, peer,
		 arrival_ns == INT64_MAX ? arrival_ns : arrival_ns + LATENCY_NS);
}

static void within_step(size_t rank)
{
	all[rank].stopped |= rank == bad && step == hang_at;
	if (rank == bad && stall_every && step % stall_every == stall_every - 1)
		all[rank].now_ns += (int64_t)stall_us * 1000;
}

static void ring_round(bool has_fault)
{
	for (size_t rank = 0; rank < ranks; rank++) {
		if (has_fault)
			within_step(rank);
		call(rank, MT_VERBS_RECV, 0, (rank + ranks - 1) % ranks, 0);
		call(rank, MT_VERBS_SEND, IBV_WR_RDMA_WRITE, (rank + ranks - 1) % ranks, 0);
		all[rank].flag_ns = all[rank].stopped ? INT64_MAX : all[rank].now_ns + LATENCY_NS;
	}
	for (size_t rank = 0; rank < ranks; rank++) {
		wait_until(rank, all[(rank + 1) % ranks].flag_ns);
		send_data(rank, (rank + 1) % ranks);
	}
	for (size_t rank = 0; rank < ranks; rank++) {
		const size_t previous = (rank + ranks - 1) % ranks;
		const bool receives_first = all[previous].sent_ns <= all[rank].sent_ns;

		if (!receives_first)
			poll_send(rank, (rank + 1) % ranks, all[rank].sent_ns);
		poll_one(rank, IBV_WC_RECV, previous, all[previous].sent_ns);
		if (receives_first)
			poll_send(rank, (rank + 1) % ranks, all[rank].sent_ns);
	}
}

static void ring_step(void)
{
	for (int round = 0; round < RING_ROUNDS; round++)
		ring_round(round == 1);
}

static void receive(size_t rank, size_t peer, int64_t arrival_ns)
{
	poll_one(rank, IBV_WC_RECV, peer, arrival_ns);
	call(rank, MT_VERBS_RECV, 0, peer, 0);
}

static void tree_step(void)
{
	for (size_t rank = ranks; rank--;) {
		for (size_t child = 2 * rank + 1; child < MT_MIN(2 * rank + 3, ranks); child++)
			receive(rank, child, all[child].sent_ns);
		within_step(rank);
		if (rank)
			poll_send(rank, (rank - 1) / 2, send_data(rank, (rank - 1) / 2));
	}
	for (size_t child = 1; child < ranks; child++) {
		const size_t parent = (child - 1) / 2;

		poll_send(parent, child, send_data(parent, child));
		receive(child, parent, all[parent].sent_ns);
	}
}

/* A link that interleaves its QPs' packets finishes all their messages at about the same time. */
static void alltoall_step(void)
{
	int64_t *arrivals_ns = calloc(ranks * ranks, sizeof(*arrivals_ns));

	check(arrivals_ns);
	for (size_t rank = 0; rank < ranks; rank++)
		within_step(rank);
	for (size_t i = 1; i < ranks; i++)
		for (size_t rank = 0; rank < ranks; rank++)
			arrivals_ns[rank * ranks + i] = send_data(rank, (rank + i) % ranks);
	for (size_t rank = 0; rank < ranks; rank++) {
		for (size_t i = 1; interleave && !all[rank].stopped && i < ranks; i++)
			arrivals_ns[rank * ranks + i] =
				all[rank].sent_ns - (int64_t)(ranks - i) * 1000;
	}
	for (size_t rank = 0; rank < ranks; rank++) {
		for (size_t i = 1; i < ranks; i++)
			poll_send(rank, (rank + i) % ranks, arrivals_ns[rank * ranks + i]);
		for (size_t i = 1; i < ranks; i++) {
			const size_t peer = (rank + ranks - i) % ranks;

			receive(rank, peer, arrivals_ns[peer * ranks + i]);
		}
	}
	free(arrivals_ns);
}

static void connect_pair(size_t a, size_t b, bool posts_ahead)
{
	add(a, MT_QP, 0, b, 1000, 0);
	add(b, MT_QP, 0, a, 1000, 0);
	for (int i = 0; posts_ahead && i < 2; i++) {
		add(a, MT_VERBS_RECV, 0, b, 2000, 0);
		add(b, MT_VERBS_RECV, 0, a, 2000, 0);
	}
}

static void set_up(struct mt_origins *origins, void (*run_step)(void))
{
	for (size_t rank = 0; rank < ranks; rank++) {
		struct mt_origin like = { .device = "mlx5_0",
					  .pid = 100,
					  .run = 1,
					  .rank = (int32_t)rank,
					  .flags = MT_SIMULATED,
					  .method = MT_BY_RINGS };

		snprintf(like.host, sizeof(like.host), "node%zu", rank);
		check(!mt_origins_intern(origins, &like, &all[rank].origin, &err));
		all[rank].offset_ns = noise_ns((int64_t)skew_us * 1000);
		all[rank].now_ns = START_NS;
		add(rank, MT_CLOCK, 0, 0, 0, 0);
	}
	for (size_t rank = 0; rank < ranks; rank++) {
		if (run_step == ring_step)
			connect_pair(rank, (rank + 1) % ranks, false);
		else if (run_step == tree_step && rank)
			connect_pair(rank, (rank - 1) / 2, true);
		for (size_t peer = 0; run_step == alltoall_step && peer < rank; peer++)
			connect_pair(rank, peer, true);
	}
}

static void run(void (*run_step)(void))
{
	int64_t end_ns = 0;

	for (step = 0; step < steps || (hang_at != NOBODY && step < steps + ranks / RING_ROUNDS);
	     step++) {
		for (size_t rank = 0; rank < ranks; rank++) {
			if (rank == lossy && step == steps / 3)
				add(rank, MT_LOSS, 0, 0, all[rank].now_ns, 0);
			if (!all[rank].stopped)
				all[rank].now_ns +=
					(int64_t)(compute_us + (rank == bad ? late_us : 0) +
						  (step == 2 ? pause_ms * 1000 : 0)) *
						1000 +
					noise_ns((int64_t)compute_us * 50);
		}
		run_step();
	}
	for (size_t rank = 0; rank < ranks; rank++)
		end_ns = MT_MAX(end_ns, all[rank].now_ns + (int64_t)hang_ms * MT_NS_PER_MS);
	for (size_t rank = 0; hang_at != NOBODY && rank < ranks; rank++)
		for (int64_t at_ns = all[rank].now_ns + NOTE_NS; at_ns <= end_ns; at_ns += NOTE_NS)
			add(rank, MT_POLLING,
			    rank != bad &&
				    at_ns - all[rank].now_ns > (int64_t)busy_ms * MT_NS_PER_MS,
			    0, at_ns, 0);
}

union data {
	struct mt_wr_data wr;
	struct mt_wc_data wc;
	struct mt_qp_data qp;
	struct mt_clock_data clock;
	struct mt_polling_data polling;
	struct mt_loss_data loss;
};

/* A NIC counts nanoseconds of true time. Returns the size. */
static size_t describe(const struct event *event, union data *data)
{
	const bool flag = event->opcode == IBV_WR_RDMA_WRITE && event->kind == MT_VERBS_SEND;

	switch (event->kind) {
	case MT_VERBS_WC:
		data->wc = (struct mt_wc_data){ .opcode = event->opcode,
						.byte_len = MESSAGE_BYTES,
						.qpn = QPN_OF(event->peer),
						.timestamp = (uint64_t)event->nic_ns + 1 };
		return sizeof(data->wc);
	case MT_QP:
		data->qp = (struct mt_qp_data){ .site.event = MT_CREATE,
						.type = MT_QP_RC,
						.state = IBV_QPS_RTS,
						.send_cqn = CQN,
						.recv_cqn = CQN,
						.srqn = MT_NO_NUMBER,
						.peer_qpn = QPN_OF(event->rank),
						.lid = event->rank + 1,
						.peer_lid = event->peer + 1 };
		return sizeof(data->qp);
	case MT_CLOCK:
		data->clock = (struct mt_clock_data){ .ticks = 1, .khz = 1000000, .error_ns = 100 };
		return sizeof(data->clock);
	case MT_POLLING:
		data->polling = (struct mt_polling_data){ event->opcode * 1000ULL, NOTE_NS, 0, 0 };
		return sizeof(data->polling);
	case MT_LOSS:
		data->loss = (struct mt_loss_data){ .cause = MT_LOSS_DROPPED,
						    .text = "entries were dropped" };
		return sizeof(data->loss);
	default:
		data->wr = (struct mt_wr_data){ .opcode = event->opcode,
						.send_flags =
							flag ? IBV_SEND_INLINE : IBV_SEND_SIGNALED,
						.length = flag ? 8 : MESSAGE_BYTES };
		return offsetof(struct mt_wr_data, sges);
	}
}

static int by_host_time(const void *a, const void *b)
{
	const struct event *left = a, *right = b;

	if (left->host_ns != right->host_ns)
		return left->host_ns < right->host_ns ? -1 : 1;
	return left->order < right->order ? -1 : 1;
}

static void write_events(void)
{
	qsort(events.items, events.count, sizeof(*events.items), by_host_time);
	check(!mt_writer_open(STDOUT_FILENO, "standard output", false, &writer, &err));
	for (const struct event *event = events.items; event < events.items + events.count;
	     event++) {
		const bool of_qp = event->kind == MT_QP || event->kind == MT_VERBS_SEND ||
				   event->kind == MT_VERBS_RECV;
		struct mt_record record = {
			.origin = all[event->rank].origin,
			.host_ns = (uint64_t)(EPOCH_NS + event->host_ns),
			.number = of_qp			     ? QPN_OF(event->peer) :
				  event->kind == MT_VERBS_WC ? CQN :
							       MT_NO_NUMBER,
			.flags = MT_HAS_HOST_TIME |
				 (mt_kind_is_entry(event->kind) ? MT_HAS_WR_ID : 0),
			.kind = event->kind,
			.qp_type = of_qp ? MT_QP_RC : MT_QP_UNKNOWN,
		};
		union data data;

		mt_record_set(&record, &data, describe(event, &data));
		check(!mt_writer_add(writer, &record, &err));
	}
	check(!mt_writer_finish(writer, &err));
	mt_writer_free(writer);
}

static bool parse(const char *argument)
{
	for (size_t i = 0; i < MT_COUNT(settings); i++)
		if (!strncmp(argument, settings[i].name, strlen(settings[i].name)))
			return mt_parse_u64(argument + strlen(settings[i].name), settings[i].value);
	return false;
}

int main(int argc, char **argv)
{
	const char *name = argc > 1 ? argv[1] : "";
	void (*run_step)(void) = !strcmp(name, "ring")	   ? ring_step :
				 !strcmp(name, "tree")	   ? tree_step :
				 !strcmp(name, "alltoall") ? alltoall_step :
							     NULL;
	struct mt_origins origins = { 0 };
	bool ok = run_step;

	for (int i = 2; i < argc; i++)
		ok &= parse(argv[i]);
	if (!ok || ranks < 3 || !mbps) {
		fputs("usage: model_job ring|tree|alltoall [NAME=NUMBER...]\n", stderr);
		return 2;
	}
	all = calloc(ranks, sizeof(*all));
	check(all);
	set_up(&origins, run_step);
	run(run_step);
	write_events();
	mt_origins_free(&origins);
	free(events.items);
	free(all);
	return 0;
}
