/* The command that is recorded: starting it, and finding what it leaves running. */
#ifndef MT_CAPTURE_COLLECTOR_CHILD_H
#define MT_CAPTURE_COLLECTOR_CHILD_H

#include <signal.h>
#include <sys/types.h>

#include "base/error.h"

#define MT_CHILDREN_MAX 64

struct mt_children {
	pid_t pids[MT_CHILDREN_MAX];
	size_t count;
};

struct mt_child {
	pid_t pid;
	int gate; /* a socket that tells it to execute, and returns the errno if it cannot */
	struct sigaction old_sigchld;
	struct mt_children earlier; /* of a shell that executed us; they are not the command's */
};

struct mt_child_options {
	bool stdout_is_taken;
	bool ends_with_parent;
};

/*
 * Forks, so that the pid is known. The command waits for mt_child_release(). Its orphans become
 * our children.
 */
int mt_child_fork(struct mt_child *child, char *const *argv, struct mt_child_options options,
		  struct mt_error *err);
/* Fails with the errno of execvp(). */
int mt_child_release(struct mt_child *child, const char *name, struct mt_error *err);
/* The children that we have got since before the fork. */
struct mt_children mt_child_list_new(const struct mt_child *child);
/* Ends a child that was never released. */
void mt_child_free(struct mt_child *child);

/* Why a program would ignore LD_PRELOAD, as "is statically linked"; or NULL. */
const char *mt_program_obstacle(const char *name);

#endif
