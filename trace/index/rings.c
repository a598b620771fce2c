#include "trace/index/rings.h"

#define FIRST_CAPACITY 4
/* Bounds the memory of a writer. A reader could not keep so many pending requests either. */
#define ROOM_MAX (4 << 20)

static void list_block(struct mt_holds *holds, struct mt_block_list *list, uint32_t block)
{
	uint32_t *item = mt_vec_push(list);

	if (item)
		*item = block;
	holds->failed |= !item;
}

void mt_hold_note_retired(struct mt_holds *holds, uint16_t place)
{
	holds->all.items[place].retired_in = holds->block;
	list_block(holds, &holds->retired, holds->all.items[place].block);
}

void mt_hold_release(struct mt_holds *holds, uint16_t place)
{
	list_block(holds, &holds->released, holds->all.items[place].block);
	holds->all.items[place].next_free = holds->first_free;
	holds->first_free = place;
}

void mt_holds_begin_block(struct mt_holds *holds)
{
	holds->retired.count = holds->released.count = 0;
	if (holds->first_free) {
		holds->current = holds->first_free;
		holds->first_free = holds->all.items[holds->current].next_free;
	} else if (holds->all.count < UINT16_MAX &&
		   mt_vec_reserve(&holds->all, holds->all.count + 2)) {
		holds->current = (uint16_t)++holds->all.count;
	} else {
		holds->failed = true;
		return;
	}
	holds->all.items[holds->current] =
		(struct mt_hold){ .block = holds->block, .retired_in = holds->block };
}

void mt_holds_end_block(struct mt_holds *holds)
{
	holds->all.items[holds->current].count = holds->current_count;
	if (!holds->current_count)
		mt_hold_release(holds, holds->current);
	holds->current_count = 0;
	holds->failed |= ++holds->block == UINT32_MAX;
}

void mt_holds_add_room(struct mt_holds *holds, uint64_t requests)
{
	holds->room += requests;
	holds->most_room = MT_MAX(holds->most_room, holds->room);
	holds->failed |= holds->room > ROOM_MAX;
}

void mt_holds_free(struct mt_holds *holds)
{
	free(holds->all.items);
	free(holds->retired.items);
	free(holds->released.items);
}

void mt_ring_forget(struct mt_holds *holds, struct mt_work_ring *ring, enum mt_ring_state state)
{
	ring->forgotten += mt_ring_pending(ring);
	mt_holds_add_room(holds, mt_ring_pending(ring));
	for (uint32_t i = 0; i < ring->count; i++) {
		if (i >= ring->first_is_done)
			mt_hold_retire(holds, mt_ring_at(ring, i)->hold);
		mt_hold_drop(holds, mt_ring_at(ring, i)->hold);
	}
	ring->count = 0;
	ring->first_is_done = false;
	ring->state = (uint8_t)state;
}

void mt_ring_empty(struct mt_holds *holds, struct mt_work_ring *ring)
{
	mt_ring_forget(holds, ring, MT_RING_KNOWN);
	if (ring->done_hold)
		mt_hold_drop(holds, ring->done_hold);
	holds->room -= ring->forgotten + ring->capacity;
	free(ring->posts);
	*ring = (struct mt_work_ring){ 0 };
}

static bool grow(struct mt_holds *holds, struct mt_work_ring *ring)
{
	const uint32_t capacity = MT_MAX(2 * ring->capacity, FIRST_CAPACITY);
	struct mt_ring_post *posts = calloc(capacity, sizeof(*posts));

	holds->failed |= !posts;
	if (!posts)
		return false;
	for (uint32_t i = 0; i < ring->count; i++)
		posts[i] = *mt_ring_at(ring, i);
	mt_holds_add_room(holds, capacity - ring->capacity);
	free(ring->posts);
	ring->posts = posts;
	ring->first = 0;
	ring->capacity = capacity;
	return true;
}

bool mt_ring_post(struct mt_holds *holds, struct mt_work_ring *ring, uint16_t index, uint16_t step,
		  bool is_receive)
{
	const bool had_posted = ring->has_posted;

	if (mt_unlikely(index != ring->next_index) && had_posted)
		mt_ring_forget(holds, ring, MT_RING_AFTER_JUMP);
	else if (ring->count &&
		 mt_unlikely((uint16_t)(index - mt_ring_at(ring, 0)->index) >= MT_HALF_WRAP))
		mt_ring_forget(holds, ring, mt_ring_state_in_doubt(is_receive));
	if (mt_unlikely(ring->count == ring->capacity) && !grow(holds, ring))
		return false;
	*mt_ring_at(ring, ring->count++) = (struct mt_ring_post){ index, mt_hold_take(holds) };
	ring->next_index = (uint16_t)(index + step);
	ring->has_posted = true;
	return had_posted && ring->state == MT_RING_KNOWN;
}

/* Returns whether the slot had a pending receive, which ends now. */
static bool turn_slot(struct mt_holds *holds, struct mt_srq_slot *slot, bool is_pending)
{
	const bool was_pending = slot->is_pending;

	if (was_pending)
		mt_hold_retire(holds, slot->hold);
	mt_hold_move(holds, &slot->hold);
	slot->is_pending = is_pending;
	return was_pending;
}

bool mt_srq_post(struct mt_holds *holds, struct mt_srq_slots *slots, uint16_t slot)
{
	const bool is_first = !slots->count;

	if (!mt_vec_reserve(slots, (size_t)slot + 1)) {
		holds->failed = true;
		return false;
	}
	if (slot >= slots->count) {
		mt_holds_add_room(holds, slot + 1 - slots->count);
		slots->count = (size_t)slot + 1;
	}
	return !turn_slot(holds, &slots->items[slot], true) && !is_first;
}

bool mt_srq_complete(struct mt_holds *holds, struct mt_srq_slots *slots, uint16_t slot)
{
	return slot < slots->count && turn_slot(holds, &slots->items[slot], false);
}

void mt_srq_empty(struct mt_holds *holds, struct mt_srq_slots *slots)
{
	for (size_t i = 0; i < slots->count; i++) {
		if (slots->items[i].is_pending)
			mt_hold_retire(holds, slots->items[i].hold);
		if (slots->items[i].hold)
			mt_hold_drop(holds, slots->items[i].hold);
	}
	holds->room -= slots->count;
	free(slots->items);
	*slots = (struct mt_srq_slots){ 0 };
}
