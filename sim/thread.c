#include "sim/thread.h"

#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int sim_thread_start(pthread_t *thread, void *(*run)(void *))
{
	sigset_t all;
	sigset_t before;
	int ret;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	ret = pthread_create(thread, NULL, run, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return -ret;
}

/*
 * Since Linux 6.12 a thread that asks for a short time slice takes the core as soon as it wakes.
 * Otherwise, with a spinning program on every core, it waits for milliseconds.
 */
static void ask_for_short_slices(void)
{
	struct {
		uint32_t size;
		uint32_t policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime_ns;
		uint64_t deadline_ns;
		uint64_t period_ns;
	} attributes = { 0 };

	if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) ||
	    attributes.policy != SCHED_OTHER)
		return;
	attributes.runtime_ns = 100000;
	syscall(SYS_sched_setattr, 0, &attributes, 0);
}

void sim_thread_prepare(void)
{
	prctl(PR_SET_NAME, "mlx5trace-sim");
	prctl(PR_SET_TIMERSLACK, 1000);
	ask_for_short_slices();
}
