/* Turns one NIC's timestamps into the trace's time. */
#ifndef MT_DECODE_CLOCK_H
#define MT_DECODE_CLOCK_H

#include "trace/data.h"
#include "trace/origin.h"

/* Times in decode/ and above are signed, and count from the start of the trace. */
#define MT_NO_TIME INT64_MIN

/* Times stay within this, so that the sum or difference of two cannot overflow. */
#define MT_TIME_LIMIT_NS (INT64_C(1) << 61)

/* A moment on both clocks. */
struct mt_clock_point {
	uint64_t reading;
	int64_t ns;
	int64_t error_ns;
	bool set;
	bool sampled; /* measured against the host, not assumed from the first completion */
};

/* All zero is a clock of which nothing is known. */
struct mt_clock {
	uint64_t khz;
	double measured_ns_per_tick; /* in the host's nanoseconds; 0 until samples show it */
	struct mt_clock_point cycles, realtime;
	/* Samples of cycles, from which the rate is measured. */
	struct mt_clock_point older, oldest;
};

static inline int64_t mt_time_clamp(int64_t ns)
{
	return MT_MAX(-MT_TIME_LIMIT_NS, MT_MIN(ns, MT_TIME_LIMIT_NS));
}

static inline int64_t mt_time_shift(int64_t ns, int64_t later_ns)
{
	return ns == MT_NO_TIME ? ns : mt_time_clamp(mt_time_clamp(ns) + later_ns);
}

/* later less earlier, or MT_NO_TIME if either is. */
static inline int64_t mt_elapsed_ns(int64_t earlier, int64_t later)
{
	if (earlier == MT_NO_TIME || later == MT_NO_TIME)
		return MT_NO_TIME;
	return (int64_t)((uint64_t)later - (uint64_t)earlier);
}

/* Whether the host times of two origins are known to be from one clock. */
bool mt_same_clock(const struct mt_origin *a, const struct mt_origin *b);

void mt_clock_sample(struct mt_clock *clock, const struct mt_clock_data *sample, int64_t host_ns);
/* Whether a timestamp can only be a date: no cycle counter runs long enough to get there. */
bool mt_stamp_looks_realtime(uint64_t stamp);
/* Without samples, the first stamp is taken to be at now_ns. khz is 0 to use the clock's own. */
int64_t mt_clock_from_cycles(struct mt_clock *clock, uint64_t stamp, uint64_t khz, int64_t now_ns);
int64_t mt_clock_from_realtime(struct mt_clock *clock, uint64_t stamp, int64_t now_ns);

#endif
