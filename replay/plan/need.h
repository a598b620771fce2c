/*
 * How many of a QP's messages a process needed before each of its sends. It often polls more: while
 * it waits for a slow peer, a fast one's next message comes. A replay that held it to those would
 * stay slow on a repaired link. A job's steps repeat, so it is taken to need as few, in proportion
 * to its sends, as it ever made do with.
 */
#ifndef MT_REPLAY_PLAN_NEED_H
#define MT_REPLAY_PLAN_NEED_H

#include "base/util.h"

#define MT_NEED_POINTS 12

/* All zero is a QP that has received nothing. */
struct mt_need {
	/* The lower convex hull of messages received against sends posted. */
	struct mt_need_point {
		uint64_t send, received;
	} points[MT_NEED_POINTS];
	uint32_t count;
	bool is_irregular; /* it is held to all that it received */
	double per_send, least_lead; /* once settled */
};

/* Before each message, with how many sends its process has posted and messages the QP has had. */
void mt_need_note(struct mt_need *need, uint64_t sends, uint64_t received);
/* With the totals. */
void mt_need_settle(struct mt_need *need, uint64_t sends, uint64_t received);
/* For the process's send that has so many before it. */
uint64_t mt_need_before(const struct mt_need *need, uint64_t send);

#endif
