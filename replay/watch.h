/* The calling thread during a replay: it talks to the coordinator, and ends what has stopped
 * moving. */
#ifndef MT_REPLAY_WATCH_H
#define MT_REPLAY_WATCH_H

#include "replay/config.h"
#include "replay/run/threads.h"

/* Starts the pool, and finishes it. channel is NULL when looped back. */
void mt_watch(struct mt_worker_pool *pool, struct mt_endpoint *endpoint, struct mt_channel *channel,
	      const struct mt_replay_config *session, struct mt_grade *grade);

#endif
