/* What the parts of mt_arrange() share. */
#ifndef MT_REPLAY_PLAN_ARRANGER_H
#define MT_REPLAY_PLAN_ARRANGER_H

#include "replay/plan/placement.h"

enum mt_shared_kind {
	MT_SHARED_CQ,
	MT_SHARED_SPARE_CQ,
	MT_SHARED_SRQ,
	MT_SHARED_DESTINATION,
	MT_SHARED_SENDER,
	MT_SHARED_LANES
};

struct mt_arranger {
	struct mt_scan *scan;
	struct mt_layout *layout;
	struct mt_placement placement;
	struct mt_map shared; /* to 1 + an index */
	uint32_t depth_max;
	struct mt_error *err;
};

/* The key of something that the queues of one port share. */
static inline uint64_t mt_shared_key(const struct mt_arranger *arranger, enum mt_shared_kind kind,
				     uint32_t owner, uint32_t side)
{
	return (uint64_t)kind << 56 | (uint64_t)arranger->scan->port_of_side.items[side] << 32 |
	       owner;
}

static inline int mt_arranger_share(struct mt_arranger *arranger, uint64_t a, uint64_t b,
				    uint32_t fresh, uint32_t *index)
{
	return mt_share_index(&arranger->shared, a, b, fresh, index, arranger->err);
}

static inline struct mt_replay_qp *mt_end_at(const struct mt_arranger *arranger, uint32_t index)
{
	return &arranger->layout->ends.items[index];
}

#endif
