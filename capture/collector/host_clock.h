/* Turns the shim's ticks into host time: the monotonic clock, anchored to 1970 at the start. */
#ifndef MT_CAPTURE_COLLECTOR_HOST_CLOCK_H
#define MT_CAPTURE_COLLECTOR_HOST_CLOCK_H

#include "capture/abi/shm.h"

struct mt_instant {
	uint64_t ticks, ns;
};

/* Times are interpolated between readings of both clocks, so they follow NTP and never drift. */
struct mt_timeline {
	bool monotonic_ticks;
	uint64_t epoch_offset_ns;
	struct mt_instant first, from, to;
	double ns_per_tick; /* between from and to */
};

void mt_timeline_start(struct mt_timeline *timeline);
uint64_t mt_timeline_far_ns(struct mt_timeline *timeline, uint64_t ticks);
uint64_t mt_timeline_now_ns(const struct mt_timeline *timeline);
/* Over the whole run so far. */
double mt_timeline_ns_per_tick(const struct mt_timeline *timeline);

static inline uint64_t mt_timeline_ticks(const struct mt_timeline *timeline)
{
	return mt_session_ticks(timeline->monotonic_ticks);
}

static inline uint64_t mt_timeline_ns(struct mt_timeline *timeline, uint64_t ticks)
{
	const uint64_t since = ticks - timeline->from.ticks;

	if (mt_unlikely(since > timeline->to.ticks - timeline->from.ticks))
		return mt_timeline_far_ns(timeline, ticks);
	return timeline->from.ns +
	       (uint64_t)(int64_t)((double)(int64_t)since * timeline->ns_per_tick);
}

/* Takes a new reading if all before ticks has been converted, so that no span grows long. */
void mt_timeline_pass(struct mt_timeline *timeline, uint64_t ticks);

#endif
