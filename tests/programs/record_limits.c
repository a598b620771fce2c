/* Programs that leave a recorder little room: in stack, descriptors and memory. */
#include <fcntl.h>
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

static void small_stack(struct fx_device *device)
{
	pthread_attr_t attr;
	pthread_t thread;

	/* The first queue takes a query of the device, for which the software one needs more. */
	CHECK(!ibv_destroy_cq(ibv_create_cq(device->context, 1, NULL, NULL, 0)));
	CHECK(!pthread_attr_init(&attr) && !pthread_attr_setstacksize(&attr, STACK_BYTES));
	CHECK(!pthread_create(&thread, &attr, whole_life, device));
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
		FX_CASE(small_stack),	    FX_CASE(no_descriptor), FX_CASE(locked),
		FX_CASE(reused_descriptor), FX_CASE(rush),	    { 0 },
	};

	return fx_main(cases, argc, argv);
}
