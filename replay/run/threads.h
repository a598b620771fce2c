/* The threads that run an endpoint's lanes. The caller watches over them, and bounds every wait. */
#ifndef MT_REPLAY_RUN_THREADS_H
#define MT_REPLAY_RUN_THREADS_H

#include "replay/run/result.h"
#include "replay/script/script.h"
#include "replay/verbs/endpoint.h"

struct mt_worker_pool;

struct mt_worker_pool_state {
	uint64_t progress; /* grows while anything is posted, completes, or waits for its time */
	uint64_t requests;
	uint64_t burst_bytes; /* the most that has had to move for one completion */
	uint64_t phase; /* under verify: how far the checks have come */
	bool done; /* every thread has ended */
	bool failed;
};

/* Returns with the threads waiting to start. threads_max is 0 for as many as there are cores. */
int mt_worker_pool_new(struct mt_endpoint *endpoint, struct mt_scripts *scripts,
		       uint32_t threads_max, struct mt_worker_pool **pool, struct mt_error *err);
void mt_worker_pool_start(struct mt_worker_pool *pool);
/* Becomes readable when the last thread ends. */
int mt_worker_pool_fd(const struct mt_worker_pool *pool);
struct mt_worker_pool_state mt_worker_pool_state(const struct mt_worker_pool *pool);
void mt_worker_pool_set_peer_phase(struct mt_worker_pool *pool, uint64_t phase);
/* Stops the threads, adds what they did to the grade, and frees the pool. */
void mt_worker_pool_finish(struct mt_worker_pool *pool, struct mt_grade *grade);

#endif
