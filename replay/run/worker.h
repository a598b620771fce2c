/* One thread of a pool, and what its parts share. */
#ifndef MT_REPLAY_RUN_WORKER_H
#define MT_REPLAY_RUN_WORKER_H

#include <pthread.h>

#include "replay/run/pacer.h"
#include "replay/run/threads.h"
#include "replay/script/pattern.h"

#define MT_CHECK_CHUNK_BYTES (1U << 18)

/* The requests behind one doorbell, built ahead of their time. */
struct mt_batch {
	struct ibv_send_wr *wrs;
	struct ibv_sge *sges;
	struct mt_destination *destinations; /* of each, unless the QP is connected */
	uint32_t *receivers; /* the end of each receive that it takes */
	uint32_t count, sge_count, takes, signaled;
	uint32_t end;
	uint64_t bytes;
};

/* How far a lane has come. */
struct mt_cursor {
	struct mt_script *script;
	const struct mt_step *step; /* the first that is not in the batch; NULL after the last */
	struct mt_batch batch;
	uint32_t loop;
	uint64_t offset_ns; /* of the last request in its loop, as recorded */
	uint64_t due; /* of the batch, or of the last one */
	uint64_t blocked_sweep; /* the sweep of the CQs in which it had to wait; 0 if it has not */
	uint64_t unsure_since; /* when it began a wait that it may give up; else 0 */
	uint32_t given_up;
};

struct mt_worker {
	struct mt_worker_pool *pool;
	struct mt_endpoint *endpoint;
	pthread_t thread;
	struct mt_pacer pacer;
	MT_VEC(struct mt_cursor) cursors;

	/* The CQs from which it expects completions. It polls one at a time. */
	uint32_t *watched;
	bool *watching; /* by CQ */
	uint32_t watched_count, watched_at;
	uint64_t sweep;
	uint32_t waits, idle_polls;

	bool running; /* past the start */
	uint8_t *chunk; /* under verify */
	uint64_t last_post, last_event;
	struct mt_grade grade;
	_Atomic uint64_t progress, requests, burst_bytes;
};

struct mt_worker_pool {
	struct mt_endpoint *endpoint;
	MT_VEC(struct mt_worker *) workers;
	size_t started;
	int done_fd;
	uint8_t *pattern; /* a period and a chunk of it; also the source of inline data */
	_Atomic uint64_t start; /* in ticks; 0 until then */
	_Atomic uint64_t phase, peer_phase;
	_Atomic uint32_t waiting, running;
	atomic_bool go, stop;
	_Atomic(struct mt_worker *) first_failed;
};

/* Each of these has one writer, so it needs no locked instruction. */
static inline void mt_worker_progress(struct mt_worker *worker)
{
	atomic_store_explicit(&worker->progress,
			      atomic_load_explicit(&worker->progress, memory_order_relaxed) + 1,
			      memory_order_relaxed);
}

static inline bool mt_worker_stopping(const struct mt_worker *worker)
{
	return atomic_load_explicit(&worker->pool->stop, memory_order_relaxed);
}

/*
 * The functions below say what went wrong in worker->grade.why. -EREMOTEIO is a fault of the
 * traffic, and -ECANCELED a stop; anything else is the replay's own failure.
 */

/* worker.c */
int mt_worker_prepare(struct mt_worker *worker);
int mt_worker_run(struct mt_worker *worker);

/* batch.c */
int mt_cursor_step(struct mt_worker *worker, struct mt_cursor *cursor);
/* Takes the next requests that share a doorbell. */
int mt_batch_build(struct mt_worker *worker, struct mt_cursor *cursor);
/* All of the receives that it needs, or none. */
bool mt_batch_take_receives(const struct mt_worker *worker, const struct mt_batch *batch);
/* At worker->pacer.now. */
int mt_batch_post(struct mt_worker *worker, struct mt_batch *batch);
/* Posts an empty signaled write, whose completion shows that all before it is done. */
int mt_post_drain(struct mt_worker *worker, uint32_t end);

static inline bool mt_qp_has_room(const struct mt_live_qp *qp, uint32_t count)
{
	return qp->posted + count - atomic_load_explicit(&qp->completed, memory_order_acquire) <=
	       qp->depth;
}

/* reap.c */
void mt_worker_expect(struct mt_worker *worker, uint32_t cq, uint64_t count);
int mt_worker_poll(struct mt_worker *worker);
/* Sleeps a little, and less than most_ns, if its last polls found nothing. */
void mt_worker_nap(struct mt_worker *worker, uint64_t most_ns);
/* One turn of a wait for completions: it polls, and in time lets other threads have the core. */
int mt_worker_wait(struct mt_worker *worker);

/* verify.c */
int mt_verify_fill(const struct mt_worker_pool *pool, struct mt_error *err);
int mt_verify_receive(struct mt_worker *worker, uint32_t end, uint32_t buffer, uint32_t bytes);
int mt_verify_sink(struct mt_worker *worker, const struct mt_step *check, uint32_t side);
int mt_verify_counter(struct mt_worker *worker, const struct mt_step *check, uint32_t side);

/* checkpoint.c */
int mt_checkpoint(struct mt_worker *worker, const struct mt_step *check);

#endif
