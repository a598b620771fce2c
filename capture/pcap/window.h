/* Holds records in order of time until each is complete, in bounded memory. */
#ifndef MT_CAPTURE_PCAP_WINDOW_H
#define MT_CAPTURE_PCAP_WINDOW_H

#include "base/map.h"
#include "trace/record.h"

#define MT_WINDOW_MAX 131072
#define MT_WINDOW_ASIDE_MAX 65536
#define MT_HELD_OPEN UINT64_MAX

struct mt_held {
	struct mt_held *next;
	struct mt_record record;
	uint64_t due_ns; /* when it may go; MT_HELD_OPEN while it is incomplete */
	/*
	 * Whether an open record can still be completed. If so it is set aside when room runs out.
	 */
	bool (*hopeful)(const struct mt_held *held);
};

struct mt_held_list {
	struct mt_held *first, *last;
	size_t count;
};

/* All zero is empty. */
struct mt_window {
	struct mt_held_list waiting, aside, released;
	struct mt_map stalled; /* the queues that have records aside */
	size_t since_sweep;
	uint64_t now_ns;
	bool ending; /* nothing more will be added or completed */
};

void mt_window_add(struct mt_window *window, struct mt_held *held);
/* The next record that may go, or NULL. One queue's records always keep their order. */
struct mt_held *mt_window_take(struct mt_window *window);
/* It must have been emptied. */
void mt_window_free(struct mt_window *window);

#endif
