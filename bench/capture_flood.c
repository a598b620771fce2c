/* capture_flood QPS N: N requests as fast as they go; mixed ones if there is more than one QP. */
#include <stdlib.h>

#include "base/util.h"
#include "tests/programs/lib/fixture.h"

#define QPS_MAX 256
#define BURST 16

static struct fx_end a[QPS_MAX], b[QPS_MAX];

/* Returns how many completions it will have. */
static int post(uint64_t n, uint64_t qps)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
						      IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM };
	const uint64_t random = qps > 1 ? mt_mix64(n) : 0;
	const uint64_t qp = (random >> 16) % qps;
	const bool takes_receive = random % 4 >= 2;

	if (takes_receive)
		fx_recv(&b[qp], 4096, n);
	fx_send(&a[qp], opcodes[random % 4], 8U << (random >> 8) % 8, n);
	return 1 + takes_receive;
}

int main(int argc, char **argv)
{
	CHECK(argc == 3);

	const uint64_t qps = strtoull(argv[1], NULL, 10), count = strtoull(argv[2], NULL, 10);
	const struct fx_device device = fx_open();
	const struct fx_options options = {
		.cq = ibv_create_cq(device.context, 4 * BURST, NULL, NULL, 0),
	};

	CHECK(qps && qps <= QPS_MAX && options.cq);
	for (uint64_t i = 0; i < qps; i++)
		fx_pair(&device, &options, &a[i], &b[i]);
	for (uint64_t n = 0; n < count;) {
		struct ibv_wc wc[BURST];
		int left = 0;

		for (int i = 0; i < BURST; i++)
			left += post(n++, qps);
		while (left)
			left -= ibv_poll_cq(options.cq, BURST, wc);
	}
	return 0;
}
