/* Gives a layout's ends their receive queues and routes. */
#ifndef MT_REPLAY_PLAN_FLOWS_H
#define MT_REPLAY_PLAN_FLOWS_H

#include "replay/plan/arranger.h"

/* Requests from one end to another, of which count take receives. receiver is NULL for a stand-in.
 */
struct mt_replay_flow {
	const struct mt_queue_usage *receiver;
	uint32_t from, to;
	uint64_t count;
	uint32_t largest_bytes;
};

int mt_add_flow(struct mt_arranger *arranger, struct mt_replay_flow flow);
/* Once all flows are added. */
void mt_size_rqs(const struct mt_arranger *arranger);

#endif
