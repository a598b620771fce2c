/*
 * The link model and the clocks, on a link of 1 Gb/s with 200 us of latency. No check has an upper
 * bound on the host's time, so a busy machine cannot fail one.
 */
#include <infiniband/mlx5dv.h>
#include <stdlib.h>
#include <time.h>

#include "tests/programs/lib/fixture.h"

enum {
	LATENCY_NS = 200000,
	BYTES = 10000,
	WIRE_NS = BYTES * 8,
	BATCH = 16
};

struct stamped {
	uint64_t ticks;
	uint64_t wall_ns;
};

static uint64_t device_ticks(struct ibv_context *context)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	CHECK_EQ(ibv_query_rt_values_ex(context, &values), 0);
	return (uint64_t)values.raw_clock.tv_nsec;
}

static uint64_t wall_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static struct ibv_cq_ex *stamping_cq(struct fx_device *device)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = 4 * BATCH,
		.wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
			    IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK,
	};
	struct ibv_cq_ex *cq = ibv_create_cq_ex(device->context, &attr);

	CHECK(cq);
	return cq;
}

static struct stamped next_stamp(struct ibv_cq_ex *cq)
{
	struct ibv_poll_cq_attr attr = { 0 };
	struct stamped stamp;

	while (ibv_start_poll(cq, &attr))
		;
	CHECK_EQ(cq->status, IBV_WC_SUCCESS);
	stamp.ticks = ibv_wc_read_completion_ts(cq);
	stamp.wall_ns = ibv_wc_read_completion_wallclock_ns(cq);
	ibv_end_poll(cq);
	/* No completion is seen before its time. */
	CHECK(stamp.ticks <= device_ticks(cq->context));
	return stamp;
}

/* Posts one batch, and gives each completion's time from just before the doorbell. */
static void time_batch(struct fx_device *device, enum ibv_wr_opcode opcode, unsigned int flags,
		       uint64_t after_ns[BATCH])
{
	struct ibv_cq_ex *cq = stamping_cq(device);
	struct ibv_send_wr batch[BATCH];
	struct fx_end a, b;
	struct ibv_sge sge;
	uint64_t start;

	fx_pair(device, &(struct fx_options){ .cq = ibv_cq_ex_to_cq(cq) }, &a, &b);
	sge = fx_sge(&a, 0, BYTES);
	for (int i = 0; i < BATCH; i++) {
		batch[i] = fx_wr(&a, opcode, &sge);
		batch[i].send_flags |= flags;
		batch[i].next = i + 1 < BATCH ? &batch[i + 1] : NULL;
	}
	start = device_ticks(device->context);
	fx_post(&a, batch);
	for (int i = 0; i < BATCH; i++)
		after_ns[i] = next_stamp(cq).ticks - start;
	fx_pair_free(&a, &b);
	CHECK_EQ(ibv_destroy_cq(ibv_cq_ex_to_cq(cq)), 0);
}

static void check_spacing(struct fx_device *device, enum ibv_wr_opcode opcode, unsigned int flags,
			  uint64_t spacing_ns)
{
	const char *ppm = getenv("MLX5TRACE_SIM_CLOCK_PPM");
	const double expected_ticks =
		(double)spacing_ns * (1 + (ppm ? strtod(ppm, NULL) : 0) / 1e6);
	uint64_t after_ns[BATCH];

	time_batch(device, opcode, flags, after_ns);
	CHECK(after_ns[0] >= WIRE_NS + 2 * LATENCY_NS);
	/* The ticks are rounded down, each by itself. */
	for (int i = 1; i < BATCH; i++) {
		const double ticks = (double)(after_ns[i] - after_ns[i - 1]);

		CHECK(ticks >= expected_ticks - 1.01 && ticks <= expected_ticks + 1.01);
	}
}

static void link_rate(struct fx_device *device)
{
	check_spacing(device, IBV_WR_RDMA_WRITE, 0, WIRE_NS);
	check_spacing(device, IBV_WR_RDMA_READ, 0, WIRE_NS);
}

static void fences(struct fx_device *device)
{
	check_spacing(device, IBV_WR_RDMA_READ, IBV_SEND_FENCE, WIRE_NS + 2 * LATENCY_NS);
}

static void clocks(struct fx_device *device)
{
	/* The two host clocks are compared once, in a few readings that could each be preempted. */
	const uint64_t slack_ns = 1000000;
	uint64_t first_ticks = device_ticks(device->context);
	struct mlx5dv_clock_info info;
	struct ibv_cq_ex *cq;
	struct stamped stamp;
	struct fx_end a, b;
	uint64_t before_ns;

	/* With no queue and no call, the register still moves. */
	while (device_ticks(device->context) == first_ticks)
		;
	cq = stamping_cq(device);
	fx_pair(device, &(struct fx_options){ .cq = ibv_cq_ex_to_cq(cq) }, &a, &b);
	before_ns = wall_ns();
	fx_send(&a, IBV_WR_RDMA_WRITE, 8, 0);
	stamp = next_stamp(cq);
	CHECK(stamp.wall_ns + slack_ns > before_ns && stamp.wall_ns < wall_ns() + slack_ns);
	CHECK_EQ(mlx5dv_get_clock_info(device->context, &info), 0);
	CHECK_EQ(mlx5dv_ts_to_ns(&info, stamp.ticks), stamp.wall_ns);
	fx_pair_free(&a, &b);
	CHECK_EQ(ibv_destroy_cq(ibv_cq_ex_to_cq(cq)), 0);
}

int main(int argc, char **argv)
{
	static const struct fx_case cases[] = {
		FX_CASE(link_rate),
		FX_CASE(fences),
		FX_CASE(clocks),
		{ 0 },
	};

	return fx_main(cases, argc, argv);
}
