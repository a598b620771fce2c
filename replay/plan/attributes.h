/* The attributes of a replay's QP, from what the trace says of the recorded one. */
#ifndef MT_REPLAY_PLAN_ATTRIBUTES_H
#define MT_REPLAY_PLAN_ATTRIBUTES_H

#include "replay/plan/scan.h"

/* Where the trace shows no depth. */
#define MT_INFERRED_DEPTH 128U

/* end is the usage's own, or a stand-in that faces it. */
void mt_copy_attributes(const struct mt_scan *scan, const struct mt_queue_usage *usage,
			uint32_t depth_max, struct mt_replay_qp *end);

#endif
