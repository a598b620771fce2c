/*
 * A process to take a snapshot of. Each case leaves its queues in some state, prints "ready" and
 * the numbers of its QPs, and waits for its standard input to end. A line there makes it crash.
 */
#include <infiniband/mlx5dv.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tests/programs/lib/fixture.h"

static void announce(const struct fx_end *ends, size_t count)
{
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	printf("ready");
	for (size_t i = 0; i < count; i++)
		printf(" 0x%x", ends[i].qp->qp_num);
	printf("\n");
	fflush(stdout);
}

static void hang(const struct fx_end *ends, size_t count)
{
	announce(ends, count);
	if (getchar() != EOF)
		abort();
	_exit(0);
}

static void post_write(const struct fx_end *end, uint32_t length, unsigned int flags)
{
	struct ibv_sge sge = fx_sge(end, 0, length);
	struct ibv_send_wr wr = fx_wr(end, IBV_WR_RDMA_WRITE, &sge);

	wr.send_flags = flags;
	fx_post(end, &wr);
	if (flags & IBV_SEND_SIGNALED)
		fx_expect(end->cq, IBV_WC_SUCCESS);
}

/* WQEs of one to three blocks, so that some straddle the ring's end. Every fourth is signaled. */
static void write_mixed(const struct fx_end *end, uint32_t count)
{
	memset(end->buffer, 'P', 128);
	for (uint32_t i = 1; i <= count; i++)
		post_write(end, 1 + i * 7 % 128,
			   (i % 3 ? IBV_SEND_INLINE : 0) | (i % 4 ? 0 : IBV_SEND_SIGNALED));
}

static void open_pair(const struct fx_device *device, struct fx_end ends[2])
{
	fx_pair(device, &(struct fx_options){ .inline_bytes = 128 }, &ends[0], &ends[1]);
}

/* 1,000 writes, and then three sends that the peer has no receives for. */
static void stuck(struct fx_device *device)
{
	struct fx_end ends[2];

	open_pair(device, ends);
	write_mixed(&ends[0], 1000);
	for (uint32_t i = 0; i < 3; i++)
		fx_send(&ends[0], IBV_WR_SEND, 100 + i, i);
	hang(ends, 2);
}

static void first_send(struct fx_device *device)
{
	struct fx_end ends[2];

	open_pair(device, ends);
	fx_send(&ends[0], IBV_WR_SEND, 100, 0);
	hang(ends, 2);
}

/* 20 good writes, and then one of 333 bytes with the rkey 0xbad. */
static void failed(struct fx_device *device)
{
	struct fx_end ends[2];
	struct ibv_send_wr wr;
	struct ibv_sge sge;

	open_pair(device, ends);
	write_mixed(&ends[0], 20);
	sge = fx_sge(&ends[0], 0, 333);
	wr = fx_wr(&ends[0], IBV_WR_RDMA_WRITE, &sge);
	wr.wr.rdma.rkey = 0xbad;
	fx_post(&ends[0], &wr);
	fx_expect(ends[0].cq, IBV_WC_REM_ACCESS_ERR);
	hang(ends, 2);
}

/* One QP's only completion is overwritten by those of another in their shared CQ. */
static void crowded_out(struct fx_device *device)
{
	struct fx_options options = { .cq = ibv_create_cq(device->context, 15, NULL, NULL, 0) };
	struct fx_end ends[4];

	fx_pair(device, &options, &ends[0], &ends[1]);
	fx_pair(device, &options, &ends[2], &ends[3]);
	post_write(&ends[0], 8, IBV_SEND_SIGNALED);
	for (uint32_t i = 0; i < 50; i++)
		post_write(&ends[2], 8, IBV_SEND_SIGNALED);
	hang(ends, 4);
}

/* The CQ spans more than two turns of the 16-bit counter. The last write is of 77 bytes. */
static void long_history(struct fx_device *device)
{
	struct fx_options options = { .cq = ibv_create_cq(device->context, 4095, NULL, NULL, 0) };
	struct fx_end ends[2];

	fx_pair(device, &options, &ends[0], &ends[1]);
	for (uint32_t i = 1; i <= 140032; i++)
		post_write(&ends[0], i < 140032 ? 8 : 77, i % 64 ? 0 : IBV_SEND_SIGNALED);
	hang(ends, 2);
}

/* Five datagrams of 48 bytes each, which arrive in a small CQ of 128-byte entries. */
static void datagrams(struct fx_device *device)
{
	struct mlx5dv_cq_init_attr wide = { .comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
					    .cqe_size = 128 };
	struct fx_options options = { .type = IBV_QPT_UD };
	struct fx_end ends[2];

	options.cq = ibv_cq_ex_to_cq(mlx5dv_create_cq(
		device->context, &(struct ibv_cq_init_attr_ex){ .cqe = 7 }, &wide));
	fx_pair(device, &options, &ends[0], &ends[1]);
	for (uint32_t i = 0; i < 5; i++) {
		fx_recv(&ends[1], 200, i);
		fx_send(&ends[0], IBV_WR_SEND, 48, i);
		fx_expect(options.cq, IBV_WC_SUCCESS);
		fx_expect(options.cq, IBV_WC_SUCCESS);
	}
	hang(ends, 2);
}

/* The CQ is resized after 20 writes. Five completions follow in its new ring, and then none. */
static void resized(struct fx_device *device)
{
	struct fx_end ends[2];

	open_pair(device, ends);
	write_mixed(&ends[0], 20);
	CHECK(!ibv_resize_cq(ends[0].cq, 4000));
	write_mixed(&ends[0], 20);
	fx_send(&ends[0], IBV_WR_SEND, 100, 0);
	hang(ends, 2);
}

/* It never hangs: it writes until its standard input ends. */
static void busy(struct fx_device *device)
{
	struct fx_end ends[2];

	open_pair(device, ends);
	write_mixed(&ends[0], 400);
	announce(ends, 2);
	while (!poll(&(struct pollfd){ .events = POLLIN }, 1, 0))
		write_mixed(&ends[0], 400);
	fx_pair_free(&ends[0], &ends[1]);
}

int main(int argc, char **argv)
{
	static const struct fx_case cases[] = {
		FX_CASE(stuck),	      FX_CASE(first_send),   FX_CASE(failed),
		FX_CASE(crowded_out), FX_CASE(long_history), FX_CASE(datagrams),
		FX_CASE(busy),	      FX_CASE(resized),	     { NULL },
	};

	return fx_main(cases, argc, argv);
}
