#include "capture/pcap/window.h"

#define SWEEP_EVERY 16384

static void append(struct mt_held_list *list, struct mt_held *held)
{
	held->next = NULL;
	if (list->count++)
		list->last->next = held;
	else
		list->first = held;
	list->last = held;
}

static struct mt_held *pop(struct mt_held_list *list)
{
	struct mt_held *held = list->first;

	if (held) {
		list->first = held->next;
		list->count--;
	}
	return held;
}

/* A stalled request is the one that the user is looking for, so its end matters more than order. */
static bool set_aside(struct mt_window *window, struct mt_held *held)
{
	const uintptr_t origin = (uintptr_t)held->record.origin;

	if (window->ending)
		return false;
	if (!mt_map_get(&window->stalled, origin, held->record.number) &&
	    (held->due_ns != MT_HELD_OPEN || !held->hopeful(held) ||
	     !mt_map_put(&window->stalled, origin, held->record.number, held)))
		return false;
	append(&window->aside, held);
	return true;
}

static void sweep(struct mt_window *window)
{
	struct mt_held_list old = window->aside;
	struct mt_held *held;

	window->aside = (struct mt_held_list){ 0 };
	window->since_sweep = 0;
	mt_map_clear(&window->stalled);
	while ((held = pop(&old)))
		if (old.count >= MT_WINDOW_ASIDE_MAX || !set_aside(window, held))
			append(&window->released, held);
}

void mt_window_add(struct mt_window *window, struct mt_held *held)
{
	append(&window->waiting, held);
}

struct mt_held *mt_window_take(struct mt_window *window)
{
	for (;;) {
		struct mt_held *held = window->waiting.first;

		if (window->aside.count && (window->ending || window->since_sweep >= SWEEP_EVERY))
			sweep(window);
		if (window->released.count)
			return pop(&window->released);
		if (!held || (held->due_ns > window->now_ns && !window->ending &&
			      window->waiting.count <= MT_WINDOW_MAX))
			return NULL;
		pop(&window->waiting);
		window->since_sweep++;
		if (!set_aside(window, held))
			return held;
	}
}

void mt_window_free(struct mt_window *window)
{
	mt_map_free(&window->stalled, NULL);
}
