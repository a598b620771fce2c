/*
 * The times that a job with a slow link would have had if all its links were like the quickest.
 *
 * A slow rank is given its peers' messages long before it needs them, in every step. A replay that
 * held it to those would stay slow on a repaired link. So an input that it did not wait for counts
 * as needed only if it would still have been there in time. That holds where all ranks do the same;
 * a tree's node does need a child that was early only because another was slow.
 */
#ifndef MT_REPLAY_PLAN_REPAIRED_H
#define MT_REPLAY_PLAN_REPAIRED_H

#include "replay/plan/links.h"

/* How many of an end's latest messages are remembered. */
#define MT_REPAIRED_MESSAGES 8

/* When a request would have reached its target, and how far from that counts as the same time. */
struct mt_repaired_arrival {
	int64_t at_ns, slack_ns;
};

/* All zero is a process that has done nothing. */
struct mt_repaired_process {
	int64_t recorded_ns; /* of its last post, or of what it has waited for since */
	int64_t repaired_ns; /* the same moment */
	bool started;
};

/* All zero is an end that has been sent nothing. */
struct mt_repaired_messages {
	uint64_t count;
	struct mt_repaired_arrival latest[MT_REPAIRED_MESSAGES];
};

/* link_free_ns is the NIC's, and starts as 0. */
struct mt_repaired_arrival mt_repaired_post(struct mt_repaired_process *process,
					    int64_t *link_free_ns,
					    const struct mt_link_notes *links, int64_t post_ns,
					    uint32_t bytes);
/* recorded_ns may be MT_NO_TIME. */
void mt_repaired_wait(struct mt_repaired_process *process, int64_t recorded_ns,
		      struct mt_repaired_arrival arrival);
bool mt_repaired_is_in_time(const struct mt_repaired_process *process,
			    struct mt_repaired_arrival arrival);

void mt_repaired_add_message(struct mt_repaired_messages *messages,
			     struct mt_repaired_arrival arrival);
/* nth counts from 1. One that is not remembered is in time for anything. */
struct mt_repaired_arrival mt_repaired_message(const struct mt_repaired_messages *messages,
					       uint64_t nth);

#endif
