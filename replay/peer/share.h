/* One host's share of a plan: what it has, and as much of its peers as it needs to know. */
#ifndef MT_REPLAY_PEER_SHARE_H
#define MT_REPLAY_PEER_SHARE_H

#include "replay/script/layout.h"

struct mt_indexes {
	uint32_t *items;
	size_t count, capacity;
};

/* Some sides and ends of a layout. All zero is empty. */
struct mt_selection {
	struct mt_indexes sides, ends;
};

/* All zero is empty. */
struct mt_share {
	struct mt_layout layout;
	/* For each of its parts, the index in the plan. */
	struct mt_indexes sides, ends, rqs, lanes;
	MT_VEC(bool) sends_to; /* by its receive queue */
	uint32_t *end_of; /* by the plan's: 1 + its own index, or 0 */
};

/* False when out of memory. Free it either way. */
bool mt_share_make(struct mt_share *share, const struct mt_layout *plan, uint32_t host);
void mt_share_free(struct mt_share *share);

/* Those of host 0, or all others. With share, whose layout it is, they get the plan's indexes. */
bool mt_select(struct mt_selection *selection, const struct mt_layout *layout, bool here,
	       const struct mt_share *share);
void mt_selection_free(struct mt_selection *selection);

#endif
