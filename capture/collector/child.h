/* The command that is recorded: starting it, passing signals on, and waiting for it. */
#ifndef MT_CAPTURE_COLLECTOR_CHILD_H
#define MT_CAPTURE_COLLECTOR_CHILD_H

#include <signal.h>
#include <sys/types.h>

#include "base/error.h"

struct mt_child {
	pid_t pid;
	int gate; /* a socket that tells it to execute, and returns the errno if it cannot */
	sigset_t caught, old_mask;
	struct sigaction old_sigchld;
	bool ended;
	int wait_status;
};

enum mt_wake {
	MT_WAKE_NONE,
	MT_WAKE_MARK, /* SIGUSR1, if it was asked for */
	MT_WAKE_STOP, /* a signal that came when there was no command left to pass it to */
};

/* Forks, so that the pid is known. The command waits for mt_child_release(). */
int mt_child_fork(struct mt_child *child, char *const *argv, bool stdout_is_taken,
		  struct mt_error *err);
/* Fails with the errno of execvp(). */
int mt_child_release(struct mt_child *child, const char *name, struct mt_error *err);
/* Sleeps until a signal comes, at most for timeout_ns. */
enum mt_wake mt_child_wait(struct mt_child *child, int64_t timeout_ns, bool takes_marks);
/* Ends a child that was never released, and puts the signals back as they were. */
void mt_child_free(struct mt_child *child);

/* Why a program would ignore LD_PRELOAD, as "is statically linked"; or NULL. */
const char *mt_program_obstacle(const char *name);

#endif
