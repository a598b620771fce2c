/* Threads that run tasks for the thread that hands them in. */
#ifndef MT_BASE_POOL_H
#define MT_BASE_POOL_H

#include <pthread.h>

#include "base/error.h"

#define MT_WORKERS_MAX 256

/*
 * Part of whatever it works on; MT_CONTAINER() finds that. Set run, and zero the rest. Waking a
 * thread takes tens of microseconds, so a task should be worth some hundreds.
 */
struct mt_task {
	void (*run)(struct mt_task *task);
	struct mt_task *next;
	enum {
		MT_TASK_IDLE,
		MT_TASK_QUEUED,
		MT_TASK_RUNNING
	} state;
};

struct mt_pool;

/*
 * workers counts the caller's own thread, and the others start when there is work for them. It
 * gives NULL for one worker, or when out of memory; a NULL pool runs each task as it is submitted.
 */
struct mt_pool *mt_pool_new(uint32_t workers);
uint32_t mt_pool_workers(const struct mt_pool *pool);
/* The task must be idle. Tasks start in this order, with all signals blocked unless run by a
 * waiter. */
void mt_pool_submit(struct mt_pool *pool, struct mt_task *task);
/* Returns when the task is idle. It runs the task itself if no thread has taken it yet. */
void mt_pool_wait(struct mt_pool *pool, struct mt_task *task);
/* The same, but runs other tasks in the meantime. Not for a pool that may hold very long ones. */
void mt_pool_help(struct mt_pool *pool, struct mt_task *task);
/* Every task must be idle. */
void mt_pool_free(struct mt_pool *pool);

/* The cores that this process may run on. */
uint32_t mt_usable_cores(void);
/* With all signals blocked, so that they go on reaching the thread that expects them. */
int mt_thread_start(pthread_t *thread, void *(*run)(void *arg), void *arg, struct mt_error *err);

#endif
