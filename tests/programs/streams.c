/*
 * Traffic for the pictures: streams QPS ROUNDS [overrun] In each round every QP posts three writes
 * of 64 KiB, of which the first is unsignaled, and a signaled one of 4 KiB. "overrun" ends with a
 * write 64 bytes past the peer's MR.
 */
#include <stdlib.h>
#include <string.h>

#include "tests/programs/lib/fixture.h"

#define BUFFER_BYTES 65536
#define ROUND_REQUESTS 4

static void post_write(const struct fx_end *end, uint64_t wr_id, uint32_t offset)
{
	struct ibv_sge sge = fx_sge(end, 0, wr_id % ROUND_REQUESTS == 3 ? 4096 : BUFFER_BYTES);
	struct ibv_send_wr wr = fx_wr(end, IBV_WR_RDMA_WRITE, &sge);

	wr.wr_id = wr_id;
	wr.send_flags = wr_id % ROUND_REQUESTS ? IBV_SEND_SIGNALED : 0;
	wr.wr.rdma.remote_addr += offset;
	fx_post(end, &wr);
}

static void finish_round(const struct fx_end *end)
{
	for (int i = 1; i < ROUND_REQUESTS; i++)
		fx_expect(end->cq, IBV_WC_SUCCESS);
}

int main(int argc, char **argv)
{
	struct fx_device device = fx_open();
	const size_t qps = argc > 2 ? strtoul(argv[1], NULL, 0) : 0;
	const uint64_t rounds = argc > 2 ? strtoull(argv[2], NULL, 0) : 0;
	struct fx_end *ends = calloc(2 * qps + 1, sizeof(*ends));

	CHECK(ends && qps && rounds);
	for (size_t i = 0; i < qps; i++)
		fx_pair(&device, NULL, &ends[i], &ends[qps + i]);
	for (uint64_t round = 0; round < rounds; round++) {
		for (size_t i = 0; i < qps; i++) {
			for (uint64_t nth = 0; nth < ROUND_REQUESTS; nth++)
				post_write(&ends[i], round * ROUND_REQUESTS + nth, 0);
			if (round)
				finish_round(&ends[i]);
		}
	}
	for (size_t i = 0; i < qps; i++)
		finish_round(&ends[i]);
	if (argc > 3 && !strcmp(argv[3], "overrun")) {
		post_write(&ends[0], rounds * ROUND_REQUESTS + 1, 64);
		fx_expect(ends[0].cq, IBV_WC_REM_ACCESS_ERR);
	}
	for (size_t i = 0; i < 2 * qps; i++)
		fx_end_free(&ends[i]);
	free(ends);
	fx_close(&device);
	return 0;
}
