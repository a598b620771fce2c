/*
 * A process that only reports the signals that it gets. Nobody addresses it, so a signal that
 * reaches it as well as the recorder was sent to many processes at once.
 */
#ifndef MT_CAPTURE_COLLECTOR_SENTINEL_H
#define MT_CAPTURE_COLLECTOR_SENTINEL_H

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

struct mt_sentinel {
	pid_t pid; /* 0 if there is none */
	int fd; /* readable when it has a report; -1 if there is none */
};

struct mt_signal_report {
	int number;
	pid_t sender; /* 0 for the kernel, or for a process in another pid namespace */
};

/* The signals must be blocked. If it cannot be started, it reports nothing. */
struct mt_sentinel mt_sentinel_start(const sigset_t *signals, bool in_own_group,
				     char *const *command);
/* Does not wait. False if there is no report. */
bool mt_sentinel_read(struct mt_sentinel *sentinel, struct mt_signal_report *report);
void mt_sentinel_stop(struct mt_sentinel *sentinel);

#endif
