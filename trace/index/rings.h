/*
 * Follows the indices of work queues, to learn which earlier blocks the state of each depends on.
 * A queue *holds* the blocks of its pending WQEs, of its last completion, and of the WQE that this
 * completed. Reading those blocks alone brings it to the state that reading all would.
 */
#ifndef MT_TRACE_INDEX_RINGS_H
#define MT_TRACE_INDEX_RINGS_H

#include "base/vec.h"

/* A 16-bit index tells ahead from behind only within this distance. */
#define MT_HALF_WRAP 32768
#define MT_INDEX_STEP_MAX 16 /* that of the largest send WQE */

struct mt_hold {
	uint32_t block;
	uint32_t count;
	uint32_t retired_in; /* the latest block that ended one of its requests */
	uint16_t next_free;
};

struct mt_block_list {
	uint32_t *items;
	size_t count, capacity;
};

/* All zero is ready for mt_holds_begin_block(). A hold is named by its place, from 1. */
struct mt_holds {
	MT_VEC(struct mt_hold) all;
	uint16_t current, first_free;
	uint32_t current_count; /* of the current hold, until its block ends */
	uint32_t block;
	struct mt_block_list retired, released; /* by the current block */
	uint64_t room, most_room; /* for pending requests: an upper bound on their number */
	bool failed; /* out of memory, or past a limit: nothing more can be said */
};

enum mt_ring_state {
	MT_RING_KNOWN, /* its pending requests are just those in posts */
	MT_RING_AFTER_JUMP, /* older ones may be pending, until one of those completes */
	MT_RING_UNKNOWN, /* receives were passed over, which only a jump in the index ends */
};

struct mt_ring_post {
	uint16_t index, hold;
};

/* A QP's send or receive queue. All zero is empty. */
struct mt_work_ring {
	struct mt_ring_post *posts;
	uint32_t first, count, capacity; /* the last is a power of two */
	uint32_t forgotten; /* may still be pending, though they are not in posts */
	uint16_t next_index;
	uint16_t done_hold;
	uint8_t state;
	bool has_posted;
	bool first_is_done;
};

struct mt_srq_slot {
	uint16_t hold; /* of its last post or completion */
	bool is_pending;
};

/* An SRQ's receives complete in any order. */
struct mt_srq_slots {
	struct mt_srq_slot *items;
	size_t count, capacity;
};

void mt_holds_begin_block(struct mt_holds *holds);
void mt_holds_end_block(struct mt_holds *holds);
/* For requests that are not followed, and so may stay pending. */
void mt_holds_add_room(struct mt_holds *holds, uint64_t requests);
void mt_holds_free(struct mt_holds *holds);

/* As mt_ring_post() and mt_ring_complete(). */
bool mt_srq_post(struct mt_holds *holds, struct mt_srq_slots *slots, uint16_t slot);
bool mt_srq_complete(struct mt_holds *holds, struct mt_srq_slots *slots, uint16_t slot);

static inline uint32_t mt_ring_pending(const struct mt_work_ring *ring)
{
	return ring->count - ring->first_is_done;
}

/* Stops following the pending requests. */
void mt_ring_forget(struct mt_holds *holds, struct mt_work_ring *ring, enum mt_ring_state state);
/* For a queue that is reset or destroyed. Both free its memory. */
void mt_ring_empty(struct mt_holds *holds, struct mt_work_ring *ring);
void mt_srq_empty(struct mt_holds *holds, struct mt_srq_slots *slots);

/* The rare steps of what follows. */
void mt_hold_note_retired(struct mt_holds *holds, uint16_t place);
void mt_hold_release(struct mt_holds *holds, uint16_t place);

static inline uint16_t mt_hold_take(struct mt_holds *holds)
{
	holds->current_count++;
	return holds->current;
}

static inline void mt_hold_drop(struct mt_holds *holds, uint16_t place)
{
	if (mt_likely(place == holds->current))
		holds->current_count--;
	else if (!--holds->all.items[place].count)
		mt_hold_release(holds, place);
}

static inline void mt_hold_retire(struct mt_holds *holds, uint16_t place)
{
	if (mt_unlikely(place != holds->current) &&
	    holds->all.items[place].retired_in != holds->block)
		mt_hold_note_retired(holds, place);
}

/* Makes *place, which may be 0, hold the current block. */
static inline void mt_hold_move(struct mt_holds *holds, uint16_t *place)
{
	if (mt_likely(*place == holds->current))
		return;
	if (*place)
		mt_hold_drop(holds, *place);
	*place = mt_hold_take(holds);
}

static inline struct mt_ring_post *mt_ring_at(const struct mt_work_ring *ring, uint32_t nth)
{
	return &ring->posts[(ring->first + nth) & (ring->capacity - 1)];
}

/* A completion shows that all earlier sends are done. Of receives it shows that only after a gap.
 */
static inline enum mt_ring_state mt_ring_state_in_doubt(bool is_receive)
{
	return is_receive ? MT_RING_UNKNOWN : MT_RING_AFTER_JUMP;
}

/*
 * These two return whether the entry is regular: a post that continues its queue, or a completion
 * of a pending request, on a queue whose state is known. step is how far a post moves the index.
 */
bool mt_ring_post(struct mt_holds *holds, struct mt_work_ring *ring, uint16_t index, uint16_t step,
		  bool is_receive);

/* The same for a post that is plainly regular. For any other it does nothing. */
static inline bool mt_ring_post_usual(struct mt_holds *holds, struct mt_work_ring *ring,
				      uint16_t index, uint16_t step)
{
	if (index != ring->next_index || ring->state != MT_RING_KNOWN ||
	    ring->count == ring->capacity || ring->count >= MT_HALF_WRAP / MT_INDEX_STEP_MAX)
		return false;
	*mt_ring_at(ring, ring->count++) = (struct mt_ring_post){ index, mt_hold_take(holds) };
	ring->next_index = (uint16_t)(index + step);
	return true;
}

static inline void mt_ring_drop_first(struct mt_holds *holds, struct mt_work_ring *ring)
{
	mt_hold_drop(holds, mt_ring_at(ring, 0)->hold);
	ring->first++;
	ring->count--;
}

static inline __attribute__((always_inline)) bool mt_ring_complete(struct mt_holds *holds,
								   struct mt_work_ring *ring,
								   uint16_t counter,
								   bool is_receive)
{
	mt_hold_move(holds, &ring->done_hold);
	/* A log has no receive WQEs at all. */
	if (!mt_ring_pending(ring))
		return is_receive && !ring->has_posted;
	if (mt_unlikely((uint16_t)(counter - mt_ring_at(ring, ring->first_is_done)->index) >=
			MT_HALF_WRAP))
		return false;
	if (ring->first_is_done)
		mt_ring_drop_first(holds, ring);
	ring->first_is_done = false;
	while (mt_ring_at(ring, 0)->index != counter) {
		if (mt_unlikely(is_receive || ring->count == 1)) {
			mt_ring_forget(holds, ring, mt_ring_state_in_doubt(is_receive));
			return false;
		}
		mt_hold_retire(holds, mt_ring_at(ring, 0)->hold);
		mt_ring_drop_first(holds, ring);
	}
	mt_hold_retire(holds, mt_ring_at(ring, 0)->hold);
	ring->first_is_done = true;
	if (mt_likely(ring->state == MT_RING_KNOWN))
		return true;
	if (ring->state == MT_RING_AFTER_JUMP) {
		ring->state = MT_RING_KNOWN;
		holds->room -= ring->forgotten;
		ring->forgotten = 0;
	}
	return false;
}

#endif
