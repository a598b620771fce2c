/* Which process of the replay plays each process of the trace, and on which of its NICs. */
#ifndef MT_REPLAY_PLAN_PLACEMENT_H
#define MT_REPLAY_PLAN_PLACEMENT_H

#include "replay/plan/scan.h"

/* All zero but for scan is a new one. */
struct mt_placement {
	struct mt_scan *scan;
	struct mt_map known; /* to 1 + an index */
	MT_VEC(uint32_t) spare_hosts; /* that play no rank */
	MT_VEC(const char *) nic_names; /* of the trace, in order */
	uint32_t absent_peers;
};

/* A process of the replay; or, looped back, 0 for the requesters and 1 for the responders. */
typedef uint32_t mt_place;

int mt_placement_start(struct mt_placement *placement, struct mt_error *err);
/*
 * Where a usage's own end goes. facing is the place of its other end, or MT_NONE if that has none
 * yet: with two places, every connection crosses between them.
 */
int mt_place_end(struct mt_placement *placement, const struct mt_queue_usage *usage,
		 mt_place facing, mt_place *place, struct mt_error *err);
/* Where the stand-in goes for the other end of a connection, which may be NULL. */
int mt_place_stand_in(struct mt_placement *placement, const struct mt_connection *connection,
		      mt_place facing, mt_place *place, struct mt_error *err);
/* The side at a place that has the NIC for that origin. It is added to the layout if it is new. */
int mt_placement_side(struct mt_placement *placement, mt_place place,
		      const struct mt_origin *origin, uint32_t *side, struct mt_error *err);
mt_place mt_place_of_side(const struct mt_plan *plan, uint32_t side);
/* Counts the ranks and NICs that share a port. */
int mt_placement_finish(struct mt_placement *placement, struct mt_error *err);
void mt_placement_free(struct mt_placement *placement);

/* Gives the index that a map knows by the key; if there is none, fresh becomes it. */
int mt_share_index(struct mt_map *map, uint64_t a, uint64_t b, uint32_t fresh, uint32_t *index,
		   struct mt_error *err);

#endif
