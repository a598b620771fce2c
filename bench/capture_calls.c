/*
 * What a verbs call costs, in nanoseconds: the median over many batches, on the software device,
 * whose own work is kept out of the timed parts. With a file as its argument, it also prints each
 * entry there as MLX5_DEBUG would. After the posts and polls come a post's mean CPU time, in which
 * the first calls and their page faults count too, and registering and freeing an MR.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/arch.h"
#include "base/hist.h"
#include "tests/programs/lib/fixture.h"

#define BATCH 512
#define BATCHES 400
#define PER_POLL 16
#define EMPTY_POLLS 4096
#define REGIONS 16

static FILE *text;
static int (*libc_spin_unlock)(pthread_spinlock_t *lock);

/* The software device would run inside this call. With it taken away, it runs when asked. */
__attribute__((visibility("default"))) int pthread_spin_unlock(pthread_spinlock_t *lock)
{
	return libc_spin_unlock(lock);
}

static void run_device(const struct fx_end *end)
{
	fx_state(end->qp);
}

MT_PRINTF(1, 2) static void print(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vfprintf(text, format, args);
	va_end(args);
}

/* Words like those of a 64-byte write and of its completion. */
static void print_wqe(uint32_t n)
{
	print("dump wqe at %p\n", (void *)&n);
	print("%08x %08x %08x %08x\n", n << 8 | 8, 0x10003, 8, 0);
	print("%08x %08x %08x %08x\n", 0x7f12, 0x34567000, 0x100101, 0);
	print("%08x %08x %08x %08x\n", 64, 0x100000, 0x7f12, 0x34568000);
}

static void print_cqe(uint32_t n)
{
	print("%s:%d: dump cqe for cqn 0x%x:\n", "mlx5_get_next_cqe", 564, 0x400);
	for (int row = 0; row < 3; row++)
		print("%08x %08x %08x %08x\n", 0, 0, 0, 0);
	print("%08x %08x %08x %08x\n", 0x12fa, 0x34560000 + n, 0x08000100, n << 16 | 0xe100);
}

static void post_classic(const struct fx_end *end)
{
	struct ibv_sge sge = fx_sge(end, 0, 64);
	struct ibv_send_wr wr = fx_wr(end, IBV_WR_RDMA_WRITE, &sge), *bad;

	for (uint32_t n = 0; n < BATCH; n++) {
		wr.wr_id = n;
		CHECK(!ibv_post_send(end->qp, &wr, &bad));
		if (text)
			print_wqe(n);
	}
}

static void post_extended(const struct fx_end *end)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end->qp);

	for (uint32_t n = 0; n < BATCH; n++) {
		ibv_wr_start(qp);
		qp->wr_id = n;
		qp->wr_flags = IBV_SEND_SIGNALED;
		ibv_wr_rdma_write(qp, end->peer.rkey, end->peer.address);
		ibv_wr_set_sge(qp, end->mr->lkey, (uintptr_t)end->buffer, 64);
		CHECK(!ibv_wr_complete(qp));
		if (text)
			print_wqe(n);
	}
}

static int poll_classic(struct ibv_cq_ex *cq)
{
	struct ibv_wc wc[PER_POLL];

	return ibv_poll_cq(ibv_cq_ex_to_cq(cq), PER_POLL, wc);
}

static int poll_extended(struct ibv_cq_ex *cq)
{
	int found = 1;

	if (ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }))
		return 0;
	while (found < PER_POLL && !ibv_next_poll(cq))
		found++;
	ibv_end_poll(cq);
	return found;
}

static void add_since(struct mt_hist *hist, uint64_t start_ns)
{
	CHECK(mt_hist_add(hist, mt_clock_ns(CLOCK_MONOTONIC) - start_ns));
}

/* Returns a post's mean. */
static double measure(const struct fx_end *end, void (*post)(const struct fx_end *),
		      int (*poll)(struct ibv_cq_ex *))
{
	struct mt_hist posts = { 0 }, cqes = { 0 }, empties = { 0 };
	struct ibv_cq_ex *cq = (struct ibv_cq_ex *)end->cq;
	uint64_t post_cpu_ns = 0;

	for (int batch = 0; batch < BATCHES; batch++) {
		const uint64_t cpu_start_ns = mt_clock_ns(CLOCK_THREAD_CPUTIME_ID);
		uint64_t start_ns = mt_clock_ns(CLOCK_MONOTONIC);
		int polls = 0;

		post(end);
		add_since(&posts, start_ns);
		post_cpu_ns += mt_clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_start_ns;
		run_device(end);
		run_device(end);
		start_ns = mt_clock_ns(CLOCK_MONOTONIC);
		for (int left = BATCH; left; polls++)
			for (int found = poll(cq); found > 0; found--, left--)
				if (text)
					print_cqe((uint32_t)left);
		if (polls == BATCH / PER_POLL)
			add_since(&cqes, start_ns);
		start_ns = mt_clock_ns(CLOCK_MONOTONIC);
		for (int i = 0; i < EMPTY_POLLS; i++)
			CHECK(!poll(cq));
		add_since(&empties, start_ns);
	}
	CHECK(cqes.count > BATCHES / 4);
	printf("%.2f %.2f %.2f ", (double)mt_hist_percentile(&posts, 50) / BATCH,
	       (double)mt_hist_percentile(&cqes, 50) / BATCH,
	       (double)mt_hist_percentile(&empties, 50) / EMPTY_POLLS);
	return (double)post_cpu_ns / BATCHES / BATCH;
}

static double time_regions(const struct fx_device *device, void *buffer)
{
	struct mt_hist times = { 0 };

	for (int batch = 0; batch < BATCHES; batch++) {
		const uint64_t start_ns = mt_clock_ns(CLOCK_MONOTONIC);

		for (int i = 0; i < REGIONS; i++) {
			struct ibv_mr *mr = ibv_reg_mr(device->pd, buffer, 4096, FX_ALL_ACCESS);

			CHECK(mr && !ibv_dereg_mr(mr));
		}
		add_since(&times, start_ns);
	}
	return (double)mt_hist_percentile(&times, 50) / REGIONS;
}

static void time_calls(const struct fx_device *device)
{
	struct ibv_cq_ex *cq =
		ibv_create_cq_ex(device->context, &(struct ibv_cq_init_attr_ex){ .cqe = BATCH });
	struct fx_options options = { .depth = BATCH, .send_ops = IBV_QP_EX_WITH_RDMA_WRITE };
	struct fx_end a, b;

	CHECK(cq);
	options.cq = ibv_cq_ex_to_cq(cq);
	fx_pair(device, &options, &a, &b);

	const double mean_post_ns = measure(&a, post_classic, poll_classic);

	measure(&a, post_extended, poll_extended);
	printf("%.2f %.2f\n", mean_post_ns, time_regions(device, a.buffer));
}

int main(int argc, char **argv)
{
	void *unlock = dlsym(dlopen("libc.so.6", RTLD_LAZY), "pthread_spin_unlock");

	if (!unlock)
		unlock = dlsym(dlopen("libpthread.so.0", RTLD_LAZY), "pthread_spin_unlock");
	CHECK(unlock);
	memcpy(&libc_spin_unlock, &unlock, sizeof(unlock));

	const struct fx_device device = fx_open();

	if (argc == 2)
		text = fopen(argv[1], "a");
	CHECK(text || argc == 1);
	time_calls(&device);
	return 0;
}
