/* Turns the shim's ticks into host time: the monotonic clock, anchored to 1970 at the start. */
#ifndef MT_CAPTURE_COLLECTOR_HOST_CLOCK_H
#define MT_CAPTURE_COLLECTOR_HOST_CLOCK_H

#include "capture/abi/shm.h"

struct mt_instant {
	uint64_t ticks, ns;
};

/* Times are interpolated between readings of both clocks, so they follow NTP and never drift. */
struct mt_host_clock {
	bool monotonic_ticks;
	uint64_t epoch_offset_ns;
	struct mt_instant first, from, to;
	double ns_per_tick; /* between from and to */
};

void mt_host_clock_start(struct mt_host_clock *host_clock);
uint64_t mt_host_clock_far_ns(struct mt_host_clock *host_clock, uint64_t ticks);
uint64_t mt_host_clock_now_ns(const struct mt_host_clock *host_clock);
/* Over the whole run so far. */
double mt_host_clock_ns_per_tick(const struct mt_host_clock *host_clock);

static inline uint64_t mt_host_clock_ticks(const struct mt_host_clock *host_clock)
{
	return mt_session_ticks(host_clock->monotonic_ticks);
}

static inline uint64_t mt_host_clock_ns(struct mt_host_clock *host_clock, uint64_t ticks)
{
	const uint64_t since = ticks - host_clock->from.ticks;

	if (mt_unlikely(since > host_clock->to.ticks - host_clock->from.ticks))
		return mt_host_clock_far_ns(host_clock, ticks);
	return host_clock->from.ns +
	       (uint64_t)(int64_t)((double)(int64_t)since * host_clock->ns_per_tick);
}

/* Takes a new reading if all before ticks has been converted, so that no span grows long. */
void mt_host_clock_pass(struct mt_host_clock *host_clock, uint64_t ticks);

#endif
