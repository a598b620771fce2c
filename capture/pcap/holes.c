#include "capture/pcap/holes.h"

#define HOLES_MAX 64

static void remove_holes(struct mt_flow *flow, size_t at, size_t count)
{
	struct mt_hole *holes = flow->holes.items;

	flow->holes.count -= count;
	if (count)
		memmove(holes + at, holes + at + count, (flow->holes.count - at) * sizeof(*holes));
}

void mt_holes_give_up(struct mt_flow *flow, uint64_t psn)
{
	size_t count = 0;

	for (; count < flow->holes.count && flow->holes.items[count].end <= psn; count++)
		flow->counts->missing_packets +=
			flow->holes.items[count].end - flow->holes.items[count].start;
	remove_holes(flow, 0, count);
}

void mt_holes_insert(struct mt_flow *flow, size_t at, struct mt_hole hole)
{
	if (flow->holes.count >= HOLES_MAX ||
	    !mt_vec_reserve(&flow->holes, flow->holes.count + 1)) {
		flow->counts->missing_packets += hole.end - hole.start;
		return;
	}
	memmove(flow->holes.items + at + 1, flow->holes.items + at,
		(flow->holes.count++ - at) * sizeof(hole));
	flow->holes.items[at] = hole;
}

bool mt_holes_fill(struct mt_flow *flow, uint64_t psn, uint64_t end_psn)
{
	for (size_t i = 0; i < flow->holes.count; i++) {
		const struct mt_hole hole = flow->holes.items[i];

		if (psn < hole.start || psn >= hole.end)
			continue;
		remove_holes(flow, i, 1);
		if (end_psn < hole.end)
			mt_holes_insert(flow, i, (struct mt_hole){ end_psn, hole.end });
		if (hole.start < psn)
			mt_holes_insert(flow, i, (struct mt_hole){ hole.start, psn });
		return true;
	}
	return false;
}
