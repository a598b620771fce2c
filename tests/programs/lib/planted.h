/*
 * The steps of a job, and the fault that one of its ranks has, from arguments of the form
 * NAME=NUMBER. It needs only libc, so that verbs and MPI programs share it.
 */
#ifndef TESTS_PROGRAMS_PLANTED_H
#define TESTS_PROGRAMS_PLANTED_H

#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

struct planted {
	long steps, bytes; /* of each message */
	long compute_us; /* by every rank, before each step */
	long jitter_us; /* it is up to this much longer, at random */
	long nap_us; /* after an empty poll; 0 spins */
	long notice, dc; /* see collective.c */
	long pause_at; /* before this step, every rank computes for pause_ms, or until it is ended
			*/
	long pause_ms;
	long give_up_ms; /* after this long without a completion, a rank exits with status 0 */
	long unposted_at; /* the bad rank posts no receive for its messages from this one on */

	long bad; /* the rank that has the faults below */
	long late_us; /* before each step */
	long stall_us, stall_every; /* within every so many steps */
	long hang_at, kill_at, exit_at; /* within that step; it exits with status 0 */
	long spin_at; /* within that step it waits, polling, for a message that nobody sends */
	int rank;
};

static inline struct planted planted_parse(int rank, int count, char **arguments)
{
	struct planted job = { .steps = 40,
			       .bytes = 256 << 10,
			       .compute_us = 5000,
			       .nap_us = 50,
			       .pause_at = -1,
			       .bad = -1,
			       .stall_us = 20000,
			       .hang_at = -1,
			       .kill_at = -1,
			       .exit_at = -1,
			       .spin_at = -1,
			       .unposted_at = -1,
			       .rank = rank };
	const struct {
		const char *name;
		long *value;
	} names[] = {
		{ "steps=", &job.steps },
		{ "bytes=", &job.bytes },
		{ "compute_us=", &job.compute_us },
		{ "jitter_us=", &job.jitter_us },
		{ "nap_us=", &job.nap_us },
		{ "notice=", &job.notice },
		{ "dc=", &job.dc },
		{ "pause_at=", &job.pause_at },
		{ "pause_ms=", &job.pause_ms },
		{ "give_up_ms=", &job.give_up_ms },
		{ "unposted_at=", &job.unposted_at },
		{ "bad=", &job.bad },
		{ "late_us=", &job.late_us },
		{ "stall_us=", &job.stall_us },
		{ "stall_every=", &job.stall_every },
		{ "hang_at=", &job.hang_at },
		{ "kill_at=", &job.kill_at },
		{ "exit_at=", &job.exit_at },
		{ "spin_at=", &job.spin_at },
	};
	const size_t known = sizeof(names) / sizeof(*names);

	for (int i = 0; i < count; i++) {
		size_t at = 0;

		while (at < known &&
		       strncmp(arguments[i], names[at].name, strlen(names[at].name)) != 0)
			at++;
		if (at == known) {
			fprintf(stderr, "unknown argument %s\n", arguments[i]);
			exit(2);
		}
		*names[at].value = strtol(arguments[i] + strlen(names[at].name), NULL, 0);
	}
	prctl(PR_SET_TIMERSLACK, 1000);
	return job;
}

/* It sleeps, as a rank whose GPU computes does, so that ranks may outnumber cores. */
static inline void planted_sleep(long us)
{
	if (us)
		nanosleep(&(struct timespec){ us / 1000000, us % 1000000 * 1000 }, NULL);
}

static inline void planted_before_step(const struct planted *job, long step)
{
	const unsigned long noise =
		(unsigned long)(step * 4099 + job->rank + 1) * 0x9e3779b97f4a7c15;

	while (step == job->pause_at && !job->pause_ms)
		pause();
	if (step == job->pause_at)
		planted_sleep(job->pause_ms * 1000);
	planted_sleep(job->compute_us + (long)((noise ^ noise >> 29) % (job->jitter_us + 1)) +
		      (job->rank == job->bad ? job->late_us : 0));
}

/* progress polls once. */
static inline void planted_within_step(const struct planted *job, long step, void (*progress)(void))
{
	if (job->rank != job->bad)
		return;
	while (step == job->hang_at)
		pause();
	while (step == job->spin_at)
		progress();
	if (step == job->exit_at)
		exit(0);
	if (step == job->kill_at)
		raise(SIGKILL);
	if (job->stall_every && step % job->stall_every == job->stall_every - 1)
		planted_sleep(job->stall_us);
}

static inline double planted_now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* The line that tests and benchmarks read a job's speed from. */
static inline void planted_report(const struct planted *job, double start_ms)
{
	if (!job->rank)
		printf("%.3f ms a step\n", (planted_now_ms() - start_ms) / (double)job->steps);
}

#endif
