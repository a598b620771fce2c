/*
 * One rank of a job: collective PATTERN FOLDER [NAME=NUMBER...]. RANK and WORLD_SIZE, or Open MPI's
 * variables, say which. Ranks meet through files in FOLDER. lib/planted.h has the arguments.
 *
 *   ring       All-reduce. A rank writes a clear-to-send flag into the memory of the one before
 *              it, which answers with a write with immediate.
 *   flags      The same with no receives: a write of data, and a write of a flag behind it.
 *   tree       Reduce and broadcast on a binary tree, by sends. Receives are posted far ahead.
 *   star       The same with rank 0 as every rank's parent.
 *   alltoall   A send to every other rank, into its SRQ.
 *   pairwise   The same in turns: a rank sends to one, and waits for one, at a time.
 *   butterfly  Recursive doubling, for a power of two of ranks.
 *   pipeline   Each rank computes on a few parts in turn, forward and then backward.
 *   stream     A pipeline that only goes forward, one part at each step.
 *   server     Rank 0 is a parameter server, which computes while the others wait.
 *
 * From tree to butterfly, they take notice=N, an enum notice, for a write in place of each send;
 * and dc=1 for one DC initiator and one target in place of the RC QPs.
 */
#include "tests/programs/lib/direct.h"
#include "tests/programs/lib/planted.h"

#define RANKS_MAX 64
#define RECEIVES_AHEAD 32
#define FLAG_BYTES 4096 /* at the start of each buffer */
#define FLAGS_PER_SIGNAL 8
#define PIPELINE_PARTS 3

/* How a peer learns of a message. */
enum notice {
	BY_RECEIVE,
	BY_FLAG,
	BY_ONE_BYTE,
	BY_ADDITION,
	BY_SWAP,
};

static struct planted job;
static struct fx_device device;
static struct fx_end ends[RANKS_MAX]; /* by peer */
static struct fx_end dci, dct;
static struct ibv_ah *ah;
static struct ibv_cq *cq;
static struct ibv_srq *srq;
static const char *folder;
static int ranks;
static long sent[RANKS_MAX], received[RANKS_MAX], awaited[RANKS_MAX], sends_pending;
static long flags_written; /* to one peer */
static long rounds;
static bool reposts;

static void publish(const char *topic, const void *data, size_t size)
{
	char draft[4096], path[4096];
	FILE *file;

	snprintf(draft, sizeof(draft), "%s/draft-%d", folder, job.rank);
	snprintf(path, sizeof(path), "%s/%s-%d", folder, topic, job.rank);
	file = fopen(draft, "w");
	CHECK(file && fwrite(data, size, 1, file) == 1 && !fclose(file) && !rename(draft, path));
}

static void collect(const char *topic, int rank, void *data, size_t size)
{
	char path[4096];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s-%d", folder, topic, rank);
	while (!(file = fopen(path, "r")))
		planted_sleep(500);
	CHECK(fread(data, size, 1, file) == 1 && !fclose(file));
}

static void barrier(const char *topic)
{
	char byte = 0;

	publish(topic, &byte, 1);
	for (int rank = 0; rank < ranks; rank++)
		collect(topic, rank, &byte, 1);
}

static void post_receive(int peer)
{
	struct ibv_sge sge = fx_sge(&ends[peer], FLAG_BYTES, (uint32_t)job.bytes);
	struct ibv_recv_wr wr = { .wr_id = (uint64_t)peer, .sg_list = &sge, .num_sge = 1 }, *bad;
	static long posted;

	if (job.rank == job.bad && posted == job.unposted_at)
		return;
	posted++;
	CHECK_EQ(srq ? ibv_post_srq_recv(srq, &wr, &bad) : ibv_post_recv(ends[peer].qp, &wr, &bad),
		 0);
}

static void give_up_in_time(bool moved)
{
	static double moved_ms;

	if (moved || !moved_ms)
		moved_ms = planted_now_ms();
	else if (planted_now_ms() - moved_ms > (double)job.give_up_ms)
		exit(0);
}

static void progress(void)
{
	struct ibv_wc wcs[8];
	const int count = ibv_poll_cq(cq, 8, wcs);

	CHECK(count >= 0);
	if (job.give_up_ms)
		give_up_in_time(count);
	if (!count)
		planted_sleep(job.nap_us);
	for (const struct ibv_wc *wc = wcs; wc < wcs + count; wc++) {
		int peer = 0;

		CHECK_EQ(wc->status, IBV_WC_SUCCESS);
		if (!(wc->opcode & IBV_WC_RECV)) {
			sends_pending -= (long)wc->wr_id;
			continue;
		}
		while (job.dc ? peer < (int)wc->imm_data :
				!ends[peer].qp || ends[peer].qp->qp_num != wc->qp_num)
			peer++;
		received[peer]++;
		if (reposts)
			post_receive((int)wc->wr_id);
	}
}

static void post(int peer, struct ibv_send_wr *wr, uint64_t offset)
{
	struct fx_peer to = ends[peer].peer;

	to.address += offset;
	wr->wr.rdma.remote_addr += offset;
	wr->imm_data = (uint32_t)job.rank;
	if (job.dc)
		fx_dc_post(&dci, ah, to, FX_DC_KEY, wr);
	else
		fx_post(&ends[peer], wr);
}

static void send_data(int peer, enum ibv_wr_opcode opcode)
{
	struct ibv_sge sge = fx_sge(&ends[peer], FLAG_BYTES, (uint32_t)job.bytes);
	struct ibv_send_wr wr = fx_wr(&ends[peer], opcode, &sge);

	wr.wr_id = 1;
	post(peer, &wr, FLAG_BYTES);
	sends_pending++;
}

static void write_flag(int peer)
{
	struct ibv_sge sge = { (uintptr_t)&rounds, sizeof(rounds), 0 };
	struct ibv_send_wr wr = fx_wr(&ends[peer], IBV_WR_RDMA_WRITE, &sge);

	wr.wr_id = 0;
	wr.send_flags =
		IBV_SEND_INLINE | (++flags_written % FLAGS_PER_SIGNAL ? 0 : IBV_SEND_SIGNALED);
	fx_post(&ends[peer], &wr);
}

static void await_flag(int peer)
{
	while (*(volatile long *)ends[peer].buffer < rounds)
		progress();
}

/* Counts up the first word of the peer's buffer. */
static void send_notice(int peer)
{
	const bool is_atomic = job.notice >= BY_ADDITION;
	const uint64_t count = (uint64_t)++sent[peer];
	struct ibv_sge sge = fx_sge(&ends[peer], sizeof(count), sizeof(count));
	struct ibv_send_wr wr = fx_wr(&ends[peer],
				      job.notice == BY_SWAP ? IBV_WR_ATOMIC_CMP_AND_SWP :
				      is_atomic		    ? IBV_WR_ATOMIC_FETCH_AND_ADD :
							      IBV_WR_RDMA_WRITE,
				      &sge);

	if (is_atomic) {
		wr.wr.atomic.compare_add = job.notice == BY_SWAP ? count - 1 : 1;
		wr.wr.atomic.swap = count;
	} else {
		sge = (struct ibv_sge){ (uintptr_t)&count,
					job.notice == BY_FLAG ? sizeof(count) : 1, 0 };
		wr.send_flags |= IBV_SEND_INLINE;
	}
	wr.wr_id = 1;
	post(peer, &wr, 0);
	sends_pending++;
}

static void send_message(int peer)
{
	send_data(peer, job.notice ? IBV_WR_RDMA_WRITE :
			job.dc	   ? IBV_WR_SEND_WITH_IMM :
				     IBV_WR_SEND);
	if (job.notice)
		send_notice(peer);
}

static void await_message(int peer)
{
	const volatile uint8_t *noticed = ends[peer].buffer;

	awaited[peer]++;
	while (job.notice ? (int8_t)(*noticed - awaited[peer]) < 0 : received[peer] < awaited[peer])
		progress();
}

static void await_sends(void)
{
	while (sends_pending)
		progress();
}

static bool are_neighbours(int a, int b)
{
	return (a + 1) % ranks == b || (b + 1) % ranks == a;
}

static void ring_step(long step)
{
	const int next = (job.rank + 1) % ranks, previous = (job.rank + ranks - 1) % ranks;

	for (int i = 0; i < 2 * (ranks - 1); i++) {
		if (i == 1)
			planted_within_step(&job, step, progress);
		rounds++;
		post_receive(previous);
		write_flag(previous);
		await_flag(next);
		send_data(next, IBV_WR_RDMA_WRITE_WITH_IMM);
		await_message(previous);
		await_sends();
	}
}

static void flags_step(long step)
{
	for (int i = 0; i < 2 * (ranks - 1); i++) {
		if (i == 1)
			planted_within_step(&job, step, progress);
		rounds++;
		send_data((job.rank + 1) % ranks, IBV_WR_RDMA_WRITE);
		write_flag((job.rank + 1) % ranks);
		await_flag((job.rank + ranks - 1) % ranks);
		await_sends();
	}
}

static bool are_parent_and_child(int a, int b)
{
	return a < b ? (b - 1) / 2 == a : (a - 1) / 2 == b;
}

static bool are_hub_and_spoke(int a, int b)
{
	return !a || !b;
}

/* A rank's parent is its one peer below it. */
static void tree_step(long step)
{
	for (int child = job.rank + 1; child < ranks; child++)
		if (ends[child].qp)
			await_message(child);
	planted_within_step(&job, step, progress);
	for (int parent = 0; parent < job.rank; parent++) {
		if (!ends[parent].qp)
			continue;
		send_message(parent);
		await_message(parent);
	}
	for (int child = job.rank + 1; child < ranks; child++)
		if (ends[child].qp)
			send_message(child);
	await_sends();
}

static bool are_any_two(int a, int b)
{
	return a != b;
}

static void alltoall_step(long step)
{
	for (int i = 1; i < ranks; i++) {
		if (i == ranks / 2)
			planted_within_step(&job, step, progress);
		send_message((job.rank + i) % ranks);
	}
	for (int i = 1; i < ranks; i++)
		await_message((job.rank + i) % ranks);
	await_sends();
}

static void pairwise_step(long step)
{
	for (int i = 1; i < ranks; i++) {
		if (i == ranks / 2)
			planted_within_step(&job, step, progress);
		send_message((job.rank + i) % ranks);
		await_message((job.rank + ranks - i) % ranks);
		await_sends();
	}
}

static bool differ_in_one_bit(int a, int b)
{
	return __builtin_popcount((unsigned int)(a ^ b)) == 1;
}

static void butterfly_step(long step)
{
	CHECK(!(ranks & (ranks - 1)));
	for (int bit = 1; bit < ranks; bit *= 2) {
		if (bit == ranks / 2)
			planted_within_step(&job, step, progress);
		send_message(job.rank ^ bit);
		await_message(job.rank ^ bit);
		await_sends();
	}
}

static bool are_adjacent(int a, int b)
{
	return abs(a - b) == 1;
}

static void pass_on(long step, int direction)
{
	const int from = job.rank - direction, to = job.rank + direction;

	if (from >= 0 && from < ranks)
		await_message(from);
	planted_before_step(&job, step);
	if (to >= 0 && to < ranks)
		send_data(to, IBV_WR_SEND);
	await_sends();
}

static void pipeline_step(long step)
{
	for (int part = 0; part < 2 * PIPELINE_PARTS; part++) {
		if (part == 1)
			planted_within_step(&job, step, progress);
		pass_on(step, part < PIPELINE_PARTS ? 1 : -1);
	}
}

static void stream_step(long step)
{
	planted_within_step(&job, step, progress);
	pass_on(step, 1);
}

static void server_step(long step)
{
	for (int worker = 1; !job.rank && worker < ranks; worker++)
		await_message(worker);
	planted_before_step(&job, step);
	planted_within_step(&job, step, progress);
	for (int peer = 0; peer < ranks; peer++)
		if (ends[peer].qp)
			send_data(peer, IBV_WR_SEND);
	if (job.rank)
		await_message(0);
	await_sends();
}

static const struct pattern {
	const char *name;
	bool (*are_peers)(int a, int b);
	void (*step)(long step);
	bool posts_ahead, has_srq;
	bool computes; /* within its step, and not before it */
} patterns[] = {
	{ "ring", are_neighbours, ring_step, false, false, false },
	{ "flags", are_neighbours, flags_step, false, false, false },
	{ "tree", are_parent_and_child, tree_step, true, false, false },
	{ "star", are_hub_and_spoke, tree_step, true, false, false },
	{ "alltoall", are_any_two, alltoall_step, true, true, false },
	{ "pairwise", are_any_two, pairwise_step, true, true, false },
	{ "butterfly", differ_in_one_bit, butterfly_step, true, false, false },
	{ "pipeline", are_adjacent, pipeline_step, true, false, true },
	{ "stream", are_adjacent, stream_step, true, false, true },
	{ "server", are_hub_and_spoke, server_step, true, true, true },
	{ NULL },
};

/* The RC QPs are still made, for their buffers, but carry nothing. */
static void open_dc(void)
{
	const struct fx_options options = { .cq = cq, .depth = RECEIVES_AHEAD * (uint32_t)ranks };

	dci = fx_dc_initiator(&device, &options);
	dct = fx_dc_target(&device, &options);
	srq = dct.options.srq;
	ah = ibv_create_ah(device.pd, &device.address);
	CHECK(ah);
}

static void close_dc(void)
{
	CHECK_EQ(ibv_destroy_ah(ah), 0);
	fx_end_free(&dci);
	fx_dc_target_free(&dct);
	srq = NULL;
}

static void connect_peers(const struct pattern *pattern)
{
	struct ibv_srq_init_attr attr = { .attr = { RECEIVES_AHEAD * (uint32_t)ranks, 1, 0 } };
	struct fx_peer own[RANKS_MAX] = { 0 }, theirs[RANKS_MAX];
	struct fx_options options = { .depth = 256,
				      .buffer_bytes = FLAG_BYTES + (size_t)job.bytes };

	options.cq = cq = ibv_create_cq(device.context, 4096, NULL, NULL, 0);
	options.srq = srq = pattern->has_srq && !job.dc ? ibv_create_srq(device.pd, &attr) : NULL;
	if (job.dc)
		open_dc();
	CHECK(cq && (srq || !pattern->has_srq));
	reposts = pattern->posts_ahead;
	for (int peer = 0; peer < ranks; peer++) {
		if (peer == job.rank || !pattern->are_peers(job.rank, peer))
			continue;
		ends[peer] = fx_end(&device, &options);
		own[peer] = fx_describe(&ends[peer]);
		own[peer].qpn = job.dc ? dct.qp->qp_num : own[peer].qpn;
		for (int i = 0; reposts && i < RECEIVES_AHEAD; i++)
			post_receive(peer);
	}
	publish("ends", own, sizeof(own));
	for (int peer = 0; peer < ranks; peer++) {
		if (!ends[peer].qp)
			continue;
		collect("ends", peer, theirs, sizeof(theirs));
		ends[peer].peer = theirs[job.rank];
		if (!job.dc)
			fx_connect(&device, &ends[peer], theirs[job.rank]);
	}
	barrier("ready");
}

static int number_from(const char *name, const char *open_mpi_name)
{
	const char *text = getenv(name) ? getenv(name) : getenv(open_mpi_name);

	CHECK(text);
	return (int)strtol(text, NULL, 10);
}

int main(int argc, char **argv)
{
	const struct pattern *pattern = patterns;
	double start_ms;

	CHECK(argc >= 3);
	while (pattern->name && strcmp(pattern->name, argv[1]) != 0)
		pattern++;
	folder = argv[2];
	job = planted_parse(number_from("RANK", "OMPI_COMM_WORLD_RANK"), argc - 3, argv + 3);
	ranks = number_from("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE");
	CHECK(pattern->name && ranks >= 2 && ranks <= RANKS_MAX && job.rank >= 0 &&
	      job.rank < ranks);
	device = fx_open();
	connect_peers(pattern);
	start_ms = planted_now_ms();
	for (long step = 0; step < job.steps; step++) {
		if (!pattern->computes)
			planted_before_step(&job, step);
		pattern->step(step);
	}
	planted_report(&job, start_ms);
	barrier("done");
	for (int peer = 0; peer < ranks; peer++)
		if (ends[peer].qp)
			fx_end_free(&ends[peer]);
	if (job.dc)
		close_dc();
	CHECK(!srq || !ibv_destroy_srq(srq));
	CHECK_EQ(ibv_destroy_cq(cq), 0);
	fx_close(&device);
	return 0;
}
