/*
 * Does the steps that its arguments name, in order, on a pair of connected QPs. Each request's
 * wr_id is its number from 0.
 *
 *   write N   N signaled writes, each polled       burst N  the same, 32 at a time
 *   post N    N writes that are never polled       error    a write with a wrong key
 *   idle N    N empty polls                        nap MS   sleep
 *   wait      print "ready" and read a line        raise N  send itself signal N
 *   crash     a segmentation fault                 exit N
 *   churn N   register and deregister N MRs        free     register a buffer, and free it
 *   stale     a write from the buffer that was freed  reap N   poll N completions
 *   dereg     a thread named "slow" deregisters an MR; "release" renames and joins it
 *   fork      a child does the steps up to "join" on QPs of its own
 *   exec      become this program, with the steps that follow
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/programs/lib/fixture.h"

#define BURST 32

static struct fx_device device;
static struct fx_end a, b;
static uint64_t posted;

static void set_up(void)
{
	device = fx_open();
	fx_pair(&device, NULL, &a, &b);
	posted = 0;
}

static void write_and_poll(long count, long at_once)
{
	for (; count > 0; count -= at_once) {
		const long now = count < at_once ? count : at_once;

		for (long i = 0; i < now; i++)
			fx_send(&a, IBV_WR_RDMA_WRITE, 8, posted++);
		for (long i = now; i > 0; i--)
			CHECK_EQ(fx_expect(a.cq, IBV_WC_SUCCESS).wr_id, posted - (uint64_t)i);
	}
}

static void fail_a_write(void)
{
	a.peer.rkey ^= 0x5500;
	fx_send(&a, IBV_WR_RDMA_WRITE, 8, posted++);
	fx_expect(a.cq, IBV_WC_REM_ACCESS_ERR);
	fx_pair(&device, NULL, &a, &b);
}

static struct ibv_sge freed_sge;

static void free_buffer(void)
{
	struct ibv_mr *mr = fx_mr(device.pd, 4096, IBV_ACCESS_LOCAL_WRITE);

	freed_sge = (struct ibv_sge){ (uintptr_t)mr->addr, 8, mr->lkey };
	fx_mr_free(mr);
}

static void write_freed_buffer(void)
{
	struct ibv_send_wr wr = fx_wr(&a, IBV_WR_RDMA_WRITE, &freed_sge);

	wr.wr_id = posted++;
	fx_post(&a, &wr);
	fx_expect(a.cq, IBV_WC_LOC_PROT_ERR);
}

static void churn(long count)
{
	while (count--)
		CHECK(!ibv_dereg_mr(ibv_reg_mr(device.pd, a.buffer, 1 + (size_t)count % 4096, 0)));
}

static pthread_t slow_thread;
static pthread_barrier_t is_named;

static void *deregister(void *mr)
{
	CHECK(!pthread_setname_np(pthread_self(), "slow"));
	pthread_barrier_wait(&is_named);
	fx_mr_free(mr);
	return NULL;
}

static void start_deregistering(void)
{
	pthread_barrier_init(&is_named, NULL, 2);
	CHECK(!pthread_create(&slow_thread, NULL, deregister, fx_mr(device.pd, 4096, 0)));
	pthread_barrier_wait(&is_named);
}

static void release(void)
{
	CHECK(!pthread_setname_np(slow_thread, "released"));
	pthread_join(slow_thread, NULL);
}

static void wait_for_line(void)
{
	char line[16];

	CHECK(puts("ready") >= 0 && !fflush(stdout));
	CHECK(fgets(line, sizeof(line), stdin));
}

static void crash(void)
{
	volatile char *page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	signal(SIGSEGV, SIG_DFL);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	*page = 1;
}

/* Returns the step to go on after. */
static char **fork_until_join(char **step)
{
	const pid_t child = fork();
	int status;

	CHECK(child >= 0);
	if (!child) {
		set_up();
		return step;
	}
	CHECK(waitpid(child, &status, 0) == child && status == 0);
	while (strcmp(*step, "join") != 0)
		step++;
	return step;
}

static void step_with_number(const char *step, long number)
{
	struct ibv_wc wc;

	if (!strcmp(step, "write") || !strcmp(step, "burst")) {
		write_and_poll(number, step[0] == 'w' ? 1 : BURST);
	} else if (!strcmp(step, "post")) {
		while (number--)
			fx_send(&a, IBV_WR_RDMA_WRITE, 8, posted++);
	} else if (!strcmp(step, "idle")) {
		while (number--)
			CHECK_EQ(ibv_poll_cq(b.cq, 1, &wc), 0);
	} else if (!strcmp(step, "reap")) {
		while (number--)
			fx_expect(a.cq, IBV_WC_SUCCESS);
	} else if (!strcmp(step, "churn")) {
		churn(number);
	} else if (!strcmp(step, "nap")) {
		usleep((useconds_t)number * 1000);
	} else if (!strcmp(step, "raise")) {
		raise((int)number);
	} else {
		CHECK(!strcmp(step, "exit"));
		exit((int)number);
	}
}

/* False if it is not one of those that take nothing. */
static bool step_alone(const char *step)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} steps[] = {
		{ "error", fail_a_write },
		{ "wait", wait_for_line },
		{ "free", free_buffer },
		{ "stale", write_freed_buffer },
		{ "dereg", start_deregistering },
		{ "release", release },
		{ "crash", crash },
	};

	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++) {
		if (!strcmp(step, steps[i].name)) {
			steps[i].run();
			return true;
		}
	}
	return false;
}

int main(int argc, char **argv)
{
	const char *sysfs = getenv("STEPS_SYSFS_PATH");

	(void)argc;
	/* The software device has named its own by now. */
	if (sysfs)
		setenv("SYSFS_PATH", sysfs, 1);
	set_up();
	for (char **step = argv + 1; *step; step++) {
		if (step_alone(*step))
			continue;
		if (!strcmp(*step, "fork")) {
			step = fork_until_join(step);
		} else if (!strcmp(*step, "join")) {
			_exit(0);
		} else if (!strcmp(*step, "exec")) {
			*step = argv[0];
			CHECK(!execv(argv[0], step));
		} else {
			CHECK(step[1]);
			step_with_number(step[0], strtol(step[1], NULL, 10));
			step++;
		}
	}
	puts("done");
	return 0;
}
