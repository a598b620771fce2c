/* Programs that leave a recorder little room: in stack, descriptors and memory. */
#include <errno.h>
#include <fcntl.h>
#include <infiniband/mlx5dv.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/programs/lib/fixture.h"

#define WRITES 10
#define DESCRIPTORS 40
#define THREADS 40
#define ROUNDS 3
#define EVENT_BYTES 16
/* The least that a thread can have on x86, or whatever else the least is. */
#define STACK_BYTES ((size_t)PTHREAD_STACK_MIN)

static struct fx_end a, b;

static void *whole_life(void *device)
{
	fx_pair(device, NULL, &a, &b);
	for (uint64_t i = 0; i < WRITES; i++) {
		fx_send(&a, IBV_WR_RDMA_WRITE, 8, i);
		fx_expect(a.cq, IBV_WC_SUCCESS);
	}
	fx_pair_free(&a, &b);
	return NULL;
}

/* The program has used some of the stack itself. */
static void *whole_life_deeper(void *device)
{
	volatile uint8_t used[2048] = { 0 };

	whole_life(device);
	CHECK(!used[sizeof(used) - 1]);
	return NULL;
}

static void small_stack(struct fx_device *device)
{
	pthread_attr_t attr;
	pthread_t thread;

	CHECK(!pthread_attr_init(&attr) && !pthread_attr_setstacksize(&attr, STACK_BYTES));
	CHECK(!pthread_create(&thread, &attr, whole_life_deeper, device));
	pthread_join(thread, NULL);
}

static void no_descriptor(struct fx_device *device)
{
	struct rlimit limit;

	CHECK(!getrlimit(RLIMIT_NOFILE, &limit));
	CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ DESCRIPTORS, limit.rlim_max }));
	while (dup(STDERR_FILENO) >= 0)
		;
	whole_life(device);
	CHECK(!setrlimit(RLIMIT_NOFILE, &limit));
}

/* Prints the most memory that it ever had, in KiB, or 0 if it may not lock any. */
static void locked(struct fx_device *device)
{
	struct rusage usage = { 0 };

	if (!mlockall(MCL_CURRENT))
		CHECK(!getrusage(RUSAGE_SELF, &usage));
	munlockall();
	printf("%ld\n", usage.ru_maxrss);
	whole_life(device);
}

static void reused_descriptor(struct fx_device *device)
{
	uint8_t bytes[EVENT_BYTES];
	int status;

	whole_life(device);
	if (!fork()) {
		const int fd = dup2(open("/dev/zero", O_RDONLY), device->context->async_fd);

		_exit(read(fd, bytes, sizeof(bytes)) != sizeof(bytes));
	}
	CHECK(wait(&status) > 0 && !status);
}

static bool polls_nothing(struct ibv_cq_ex *cq)
{
	struct ibv_wc wc;

	return ibv_poll_cq(ibv_cq_ex_to_cq(cq), 1, &wc) == 0 &&
	       ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }) == ENOENT;
}

/* A child closes the descriptor that it inherited, and polls its parent's CQ. */
static void closed_descriptor(struct fx_device *device)
{
	struct ibv_cq_ex *cq =
		ibv_create_cq_ex(device->context, &(struct ibv_cq_init_attr_ex){ .cqe = 8 });
	int status;

	CHECK(cq);
	if (!fork())
		_exit(close(device->context->cmd_fd) || !polls_nothing(cq));
	CHECK(wait(&status) > 0 && !status);
	CHECK(!ibv_destroy_cq(ibv_cq_ex_to_cq(cq)));
	whole_life(device);
}

static int (*library_poll)(struct ibv_cq *cq, int count, struct ibv_wc *wc);

/* Before the first poll returns, the CQ fills and the device starts on the slot just released. */
static int poll_and_refill(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	const int found = library_poll(cq, count, wc);
	struct mlx5dv_cq ring = { 0 };

	if (found <= 0 || wc->wr_id)
		return found;
	CHECK(!mlx5dv_init_obj(&(struct mlx5dv_obj){ .cq = { cq, &ring } }, MLX5DV_OBJ_CQ));

	struct mlx5_cqe64 *slots = ring.buf;

	for (uint32_t i = 1; i < ring.cqe_cnt; i++)
		fx_send(&a, IBV_WR_RDMA_WRITE, 8, i);
	while (__atomic_load_n(&slots[ring.cqe_cnt - 1].op_own, __ATOMIC_ACQUIRE) >> 4 ==
	       MLX5_CQE_INVALID)
		usleep(100);
	slots[0].wqe_counter = htobe16((uint16_t)ring.cqe_cnt);
	return found;
}

static void nearly_overrun(struct fx_device *device)
{
	library_poll = device->context->ops.poll_cq;
	device->context->ops.poll_cq = poll_and_refill;

	struct ibv_cq *cq = ibv_create_cq(device->context, 7, NULL, NULL, 0);

	CHECK(cq && cq->cqe == 7);
	fx_pair(device, &(struct fx_options){ .cq = cq }, &a, &b);
	fx_send(&a, IBV_WR_RDMA_WRITE, 8, 0);
	for (uint64_t i = 0; i < 8; i++)
		CHECK_EQ(fx_expect(cq, IBV_WC_SUCCESS).wr_id, i);
	fx_pair_free(&a, &b);
	CHECK(!ibv_destroy_cq(cq));
}

static pthread_barrier_t everyone;
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static void *write_in_rounds(void *number)
{
	for (uint64_t round = 0; round < ROUNDS; round++) {
		pthread_barrier_wait(&everyone);
		pthread_mutex_lock(&turn);
		fx_send(&a, IBV_WR_RDMA_WRITE, 8, round * THREADS + (uintptr_t)number);
		pthread_mutex_unlock(&turn);
		pthread_barrier_wait(&everyone);
	}
	return NULL;
}

/* More threads than there are buffers on offer. Each posts once for each line of input. */
static void rush(struct fx_device *device)
{
	pthread_t threads[THREADS];

	fx_pair(device, NULL, &a, &b);
	pthread_barrier_init(&everyone, NULL, THREADS + 1);
	for (uintptr_t i = 0; i < THREADS; i++)
		CHECK(!pthread_create(&threads[i], NULL, write_in_rounds, (void *)i));
	for (size_t round = 0; round < ROUNDS; round++) {
		CHECK(puts("ready") >= 0 && !fflush(stdout) && getchar() != EOF);
		pthread_barrier_wait(&everyone);
		pthread_barrier_wait(&everyone);
		for (size_t i = 0; i < THREADS; i++)
			fx_expect(a.cq, IBV_WC_SUCCESS);
	}
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	fx_pair_free(&a, &b);
}

int main(int argc, char **argv)
{
	static const struct fx_case cases[] = {
		FX_CASE(small_stack),	 FX_CASE(no_descriptor),
		FX_CASE(locked),	 FX_CASE(reused_descriptor),
		FX_CASE(rush),		 FX_CASE(closed_descriptor),
		FX_CASE(nearly_overrun), { 0 },
	};

	return fx_main(cases, argc, argv);
}
