/* Where the trace's buffers go in the arena, keeping offsets and alignment within a budget. */
#ifndef MT_REPLAY_PLAN_FOOTPRINT_H
#define MT_REPLAY_PLAN_FOOTPRINT_H

#include "replay/plan/plan.h"

/* Two areas are not for recorded addresses. */
#define MT_SPANS_MAX (MT_AREAS_MAX - 2)

/* One use of recorded memory. */
struct mt_access {
	const struct mt_origin *origin; /* of the request */
	uint64_t addr;
	uint32_t bytes, key;
	bool remote;
};

/* What the trace says of some MRs. None is set if it does not hold them. */
enum mt_memory_trait {
	MT_WAS_STRICT = 1 << 0,
	MT_WAS_RELAXED = 1 << 1,
	MT_WAS_ON_HOST = 1 << 2,
	MT_WAS_IN_GPU = 1 << 3,
	MT_WAS_DATA_DIRECT = 1 << 4,
};

/* The recorded addresses that go in one area. */
struct mt_address_span {
	uint64_t key;
	/* For the scan. */
	const void *last_user;
	uint64_t last_destination;
	uint64_t registered; /* where its MR starts, or low */
	uint64_t low, high;
	uint64_t base; /* the page that the area starts with */
	uint64_t offset, bytes; /* in the arena; whole pages */
	uint32_t largest_bytes;
	uint32_t traits; /* enum mt_memory_trait */
	uint16_t area;
};

/* All zero but for spans_max is empty. */
struct mt_footprint {
	struct mt_map spans;
	struct mt_address_span spare; /* for what has no recorded address, or no span of its own */
	struct mt_address_span receives;
	uint32_t traits; /* of all MRs that the whole trace uses */
	uint32_t spans_max;
	uint32_t message_bytes; /* the most that fits, once laid out */
};

/* Returns the span that the access falls in, or NULL when out of memory. */
struct mt_address_span *mt_footprint_note(struct mt_footprint *footprint,
					  const struct mt_access *access);
/* For a message with no recorded address. */
void mt_footprint_note_spare(struct mt_footprint *footprint, uint32_t bytes);

/* Gives a port's footprint a span of the whole trace's. False when out of memory. */
bool mt_footprint_add(struct mt_footprint *footprint, const struct mt_address_span *span);
uint32_t mt_footprint_largest(const struct mt_footprint *footprint);

/* What one port's arena has to hold besides its spans. */
struct mt_arena_needs {
	struct mt_replay_rq **rqs;
	size_t rq_count;
	uint64_t traffic_bytes; /* of the whole replay */
	uint32_t largest_bytes; /* of any message in it */
};

/* Adds the port's areas to the layout, puts them in side, and gives its receive queues buffers. */
int mt_footprint_lay_out(struct mt_footprint *footprint, const struct mt_plan_options *options,
			 const struct mt_arena_needs *needs, struct mt_plan *plan,
			 struct mt_replay_side *side, struct mt_error *err);

struct mt_arena_place {
	uint64_t offset;
	uint16_t area;
};

/* An access whose origin is NULL has no recorded address. Not for use under verify. */
struct mt_arena_place mt_footprint_place(const struct mt_footprint *footprint,
					 const struct mt_access *access);
void mt_footprint_free(struct mt_footprint *footprint);

#endif
