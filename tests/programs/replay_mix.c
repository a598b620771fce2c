/*
 * replay_mix SEED [REQUESTS [THREADS]]: each thread posts a seeded random mix of all that a replay
 * must keep, in both directions, on RC, UC and UD connections of its own.
 */
#include <pthread.h>
#include <stdlib.h>

#include "base/util.h"
#include "tests/programs/lib/fixture.h"

#define THREADS_MAX 8
#define CONNECTIONS_MAX 5
#define DEPTH 32
#define BATCH_MAX 6
#define SGES 4
#define INLINE_BYTES 96
#define UNSIGNALED_MAX 9
#define SGE_BYTES_MAX 5000
#define RECEIVE_BYTES (SGES * SGE_BYTES_MAX + FX_GRH_BYTES)
#define BUFFER_BYTES (256 << 10)
#define RECEIVE_TAG (UINT64_C(1) << 40)

struct party {
	struct fx_end end;
	struct party *peer;
	uint32_t *free_receives; /* its own count, or the SRQ's */
	uint32_t own_receives;
	uint32_t posted, completed, last_signaled;
};

struct mixer {
	const struct fx_device *device;
	uint64_t random;
	uint32_t requests;
	struct party parties[2 * CONNECTIONS_MAX];
	uint32_t party_count;
	struct ibv_cq *shared_cq;
	struct ibv_srq *srq;
	uint32_t srq_receives, receives_due;
	pthread_t thread;
};

static uint32_t below(struct mixer *mixer, uint32_t limit)
{
	mixer->random += UINT64_C(0x9e3779b97f4a7c15);
	return (uint32_t)(mt_mix64(mixer->random) % limit);
}

static void post_receive(struct mixer *mixer, struct party *party)
{
	fx_recv(&party->end, RECEIVE_BYTES, RECEIVE_TAG | (uint64_t)(party - mixer->parties) << 32);
	++*party->free_receives;
}

static void poll_all(struct mixer *mixer)
{
	for (uint32_t i = 0; i < mixer->party_count; i++) {
		struct ibv_wc wcs[8];
		const int count = ibv_poll_cq(mixer->parties[i].end.cq, MT_COUNT(wcs), wcs);

		CHECK(count >= 0);
		for (int n = 0; n < count; n++) {
			struct party *party = &mixer->parties[wcs[n].wr_id >> 32 & 0xff];

			CHECK_EQ(wcs[n].status, IBV_WC_SUCCESS);
			if (wcs[n].wr_id & RECEIVE_TAG) {
				mixer->receives_due--;
				post_receive(mixer, party);
			} else {
				party->completed = (uint32_t)wcs[n].wr_id;
			}
		}
	}
}

static void add_connection(struct mixer *mixer, enum ibv_qp_type type)
{
	struct party *pair = &mixer->parties[mixer->party_count];

	for (int i = 0; i < 2; i++) {
		struct fx_options options = { .type = type,
					      .depth = DEPTH,
					      .sges = SGES,
					      .inline_bytes = INLINE_BYTES,
					      .buffer_bytes = BUFFER_BYTES };

		options.cq = below(mixer, 2) ? mixer->shared_cq : NULL;
		options.srq = type != IBV_QPT_UC && !below(mixer, 3) ? mixer->srq : NULL;
		pair[i].end = fx_end(mixer->device, &options);
		pair[i].peer = &pair[!i];
		pair[i].free_receives = options.srq ? &mixer->srq_receives : &pair[i].own_receives;
		while (*pair[i].free_receives < DEPTH)
			post_receive(mixer, &pair[i]);
	}
	fx_connect(mixer->device, &pair[0].end, fx_describe(&pair[1].end));
	fx_connect(mixer->device, &pair[1].end, fx_describe(&pair[0].end));
	mixer->party_count += 2;
}

static uint32_t choose_sges(struct mixer *mixer, const struct party *party, struct ibv_sge *sges)
{
	static const uint32_t scales[] = { 8, INLINE_BYTES, 1000, SGE_BYTES_MAX };
	const uint32_t count = below(mixer, 3) ? !!below(mixer, 12) : 1 + below(mixer, SGES);
	uint32_t limit = scales[below(mixer, MT_COUNT(scales))];

	if (party->end.options.type == IBV_QPT_UD)
		limit = MT_MIN(limit, (128U << mixer->device->mtu) / SGES);
	for (uint32_t i = 0; i < count; i++) {
		const uint32_t offset = below(mixer, BUFFER_BYTES - SGE_BYTES_MAX);

		sges[i] = fx_sge(&party->end, offset, 1 + below(mixer, limit));
	}
	return count;
}

static bool takes_receive(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM ||
	       opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static struct ibv_send_wr choose_request(struct mixer *mixer, struct party *party,
					 struct ibv_sge *sges)
{
	/* UD has the first two, and UC the first four. */
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND,
						      IBV_WR_SEND_WITH_IMM,
						      IBV_WR_RDMA_WRITE,
						      IBV_WR_RDMA_WRITE_WITH_IMM,
						      IBV_WR_RDMA_READ,
						      IBV_WR_ATOMIC_FETCH_AND_ADD,
						      IBV_WR_ATOMIC_CMP_AND_SWP };
	const enum ibv_qp_type type = party->end.options.type;
	const uint32_t nth = below(mixer, type == IBV_QPT_UD ? 2 : type == IBV_QPT_UC ? 4 : 7);
	const uint32_t remote_offset = below(mixer, BUFFER_BYTES - RECEIVE_BYTES);
	struct ibv_send_wr wr = fx_wr(&party->end, opcodes[nth], sges);

	wr.num_sge = (int)choose_sges(mixer, party, sges);
	if (nth > 4) {
		sges[0] = fx_sge(&party->end, (size_t)below(mixer, 1000) * 8, 8);
		wr.num_sge = 1;
		wr.wr.atomic.remote_addr += remote_offset / 8 * 8;
	} else if (nth > 1) {
		wr.wr.rdma.remote_addr += remote_offset;
	}
	wr.imm_data = below(mixer, UINT32_MAX);
	wr.wr_id = (uint64_t)(party - mixer->parties) << 32 | ++party->posted;
	if (below(mixer, 2) && party->posted - party->last_signaled <= UNSIGNALED_MAX)
		wr.send_flags = 0;
	else
		party->last_signaled = party->posted;
	if (nth < 4 && wr.num_sge == 1 && sges[0].length <= INLINE_BYTES && below(mixer, 2))
		wr.send_flags |= IBV_SEND_INLINE;
	if (type == IBV_QPT_RC && !below(mixer, 10))
		wr.send_flags |= IBV_SEND_FENCE;
	if (takes_receive(wr.opcode) && !below(mixer, 10))
		wr.send_flags |= IBV_SEND_SOLICITED;
	return wr;
}

static void post_batch(struct mixer *mixer, uint32_t count)
{
	struct party *party = &mixer->parties[below(mixer, mixer->party_count)];
	struct ibv_sge sges[BATCH_MAX][SGES];
	struct ibv_send_wr wrs[BATCH_MAX];

	while (party->posted + count - party->completed > DEPTH ||
	       *party->peer->free_receives < count)
		poll_all(mixer);
	for (uint32_t i = 0; i < count; i++) {
		wrs[i] = choose_request(mixer, party, sges[i]);
		wrs[i].next = i + 1 < count ? &wrs[i + 1] : NULL;
		*party->peer->free_receives -= takes_receive(wrs[i].opcode);
		mixer->receives_due += takes_receive(wrs[i].opcode);
	}
	fx_post(&party->end, wrs);
}

static void *mix(void *arg)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UD, IBV_QPT_UC };
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = DEPTH, .max_sge = 1 } };
	struct mixer *mixer = arg;
	const uint32_t connections = 3 + below(mixer, CONNECTIONS_MAX - 2);

	mixer->shared_cq =
		ibv_create_cq(mixer->device->context, 4 * DEPTH * CONNECTIONS_MAX, NULL, NULL, 0);
	mixer->srq = ibv_create_srq(mixer->device->pd, &srq);
	CHECK(mixer->shared_cq && mixer->srq);
	for (uint32_t i = 0; i < connections; i++)
		add_connection(mixer,
			       types[i < MT_COUNT(types) ? i : below(mixer, MT_COUNT(types))]);
	for (uint32_t left = mixer->requests; left;) {
		const uint32_t wanted = below(mixer, 3) ? 1 : 1 + below(mixer, BATCH_MAX);

		post_batch(mixer, MT_MIN(wanted, left));
		left -= MT_MIN(wanted, left);
		if (!below(mixer, 4))
			poll_all(mixer);
	}
	for (uint32_t i = 0; i < mixer->party_count; i++) {
		while (mixer->receives_due ||
		       mixer->parties[i].completed != mixer->parties[i].last_signaled)
			poll_all(mixer);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static struct mixer mixers[THREADS_MAX];
	const uint64_t threads = argc > 3 ? strtoull(argv[3], NULL, 0) : 1;
	struct fx_device device = fx_open();

	CHECK(argc > 1 && threads <= THREADS_MAX);
	for (uint64_t i = 0; i < threads; i++) {
		mixers[i].device = &device;
		mixers[i].random = mt_mix64(strtoull(argv[1], NULL, 0) * THREADS_MAX + i + 1);
		mixers[i].requests = argc > 2 ? (uint32_t)strtoul(argv[2], NULL, 0) : 500;
		CHECK_EQ(pthread_create(&mixers[i].thread, NULL, mix, &mixers[i]), 0);
	}
	for (uint64_t i = 0; i < threads; i++) {
		CHECK_EQ(pthread_join(mixers[i].thread, NULL), 0);
		for (uint32_t n = 0; n < mixers[i].party_count; n++)
			fx_end_free(&mixers[i].parties[n].end);
		CHECK_EQ(ibv_destroy_srq(mixers[i].srq), 0);
		CHECK_EQ(ibv_destroy_cq(mixers[i].shared_cq), 0);
	}
	fx_close(&device);
	return 0;
}
