/*
 * No send is posted before its receive is. Where hosts send to a queue that has to be refilled, the
 * coordinator hears what was posted and taken, and grants each sender a window of it.
 */
#ifndef MT_REPLAY_PEER_CREDITS_H
#define MT_REPLAY_PEER_CREDITS_H

#include "replay/peer/protocol.h"

/* All zero is empty. */
struct mt_credits {
	MT_VEC(struct mt_credit_queue) queues; /* by the plan's receive queue */
	MT_VEC(struct mt_credit_host) hosts;
};

/* For each host in turn. False when out of memory. */
bool mt_credits_add_host(struct mt_credits *credits, const struct mt_layout *plan,
			 const struct mt_share *share);
size_t mt_credits_rq_count(const struct mt_credits *credits, uint32_t host);
void mt_credits_hear(struct mt_credits *credits, uint32_t host, const struct mt_status *status);
/* Puts the grants that a host has not been told of in status, as many as fit. */
void mt_credits_tell(struct mt_credits *credits, uint32_t host, struct mt_status *status);
void mt_credits_free(struct mt_credits *credits);

#endif
