#include "base/pool.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>

struct mt_pool {
	pthread_mutex_t lock; /* over all of this, and the state of every task */
	pthread_cond_t queued, done;
	struct mt_task *first, **end;
	uint32_t queued_count;
	uint32_t workers, started, sleeping;
	bool closing;
	pthread_t threads[];
};

uint32_t mt_usable_cores(void)
{
	cpu_set_t cores;

	return sched_getaffinity(0, sizeof(cores), &cores) ? 1 : (uint32_t)CPU_COUNT(&cores);
}

int mt_thread_start(pthread_t *thread, void *(*run)(void *arg), void *arg, struct mt_error *err)
{
	sigset_t all, before;
	int error;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	error = pthread_create(thread, NULL, run, arg);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return error ? mt_fail(err, error, "cannot start a thread: %s", strerror(error)) : 0;
}

struct mt_pool *mt_pool_new(uint32_t workers)
{
	struct mt_pool *pool =
		workers > 1 ? calloc(1, sizeof(*pool) + (workers - 1) * sizeof(pthread_t)) : NULL;

	if (!pool)
		return NULL;
	pthread_mutex_init(&pool->lock, NULL);
	pthread_cond_init(&pool->queued, NULL);
	pthread_cond_init(&pool->done, NULL);
	pool->end = &pool->first;
	pool->workers = workers;
	return pool;
}

uint32_t mt_pool_workers(const struct mt_pool *pool)
{
	return pool ? pool->workers : 1;
}

/* With the lock held, which it lets go of while the task runs. */
static void run_queued(struct mt_pool *pool, struct mt_task *task)
{
	struct mt_task **link = &pool->first;

	while (*link != task)
		link = &(*link)->next;
	*link = task->next;
	if (!task->next)
		pool->end = link;
	pool->queued_count--;
	task->state = MT_TASK_RUNNING;
	pthread_mutex_unlock(&pool->lock);
	task->run(task);
	pthread_mutex_lock(&pool->lock);
	task->state = MT_TASK_IDLE;
	pthread_cond_broadcast(&pool->done);
}

static void *work(void *arg)
{
	struct mt_pool *pool = arg;

	pthread_mutex_lock(&pool->lock);
	while (!pool->closing) {
		if (pool->first) {
			run_queued(pool, pool->first);
			continue;
		}
		pool->sleeping++;
		pthread_cond_wait(&pool->queued, &pool->lock);
		pool->sleeping--;
	}
	pthread_mutex_unlock(&pool->lock);
	return NULL;
}

void mt_pool_submit(struct mt_pool *pool, struct mt_task *task)
{
	struct mt_error ignored;

	if (!pool) {
		task->run(task);
		return;
	}
	pthread_mutex_lock(&pool->lock);
	task->state = MT_TASK_QUEUED;
	task->next = NULL;
	*pool->end = task;
	pool->end = &task->next;
	/* Where no thread can be started, whoever waits for the task runs it. */
	if (++pool->queued_count > pool->sleeping && pool->started < pool->workers - 1 &&
	    !mt_thread_start(&pool->threads[pool->started], work, pool, &ignored))
		pool->started++;
	pthread_mutex_unlock(&pool->lock);
	pthread_cond_signal(&pool->queued);
}

static void await(struct mt_pool *pool, struct mt_task *task, bool helps)
{
	if (!pool)
		return;
	pthread_mutex_lock(&pool->lock);
	while (task->state != MT_TASK_IDLE) {
		if (task->state == MT_TASK_QUEUED)
			run_queued(pool, task);
		else if (helps && pool->first)
			run_queued(pool, pool->first);
		else
			pthread_cond_wait(&pool->done, &pool->lock);
	}
	pthread_mutex_unlock(&pool->lock);
}

void mt_pool_wait(struct mt_pool *pool, struct mt_task *task)
{
	await(pool, task, false);
}

void mt_pool_help(struct mt_pool *pool, struct mt_task *task)
{
	await(pool, task, true);
}

void mt_pool_free(struct mt_pool *pool)
{
	if (!pool)
		return;
	pthread_mutex_lock(&pool->lock);
	pool->closing = true;
	pthread_mutex_unlock(&pool->lock);
	pthread_cond_broadcast(&pool->queued);
	for (uint32_t i = 0; i < pool->started; i++)
		pthread_join(pool->threads[i], NULL);
	pthread_cond_destroy(&pool->done);
	pthread_cond_destroy(&pool->queued);
	pthread_mutex_destroy(&pool->lock);
	free(pool);
}
