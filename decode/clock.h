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
};

/* What ties one of a NIC's counters to the host's clock. */
struct mt_nic_counter {
	/* From samples. The rate is measured from the oldest, which the older then replaces. */
	struct mt_clock_point latest, previous, older, oldest;
	double ns_per_tick; /* 0 until they show it */
	double rate_error; /* as a fraction */
	bool surprised; /* a sample has lain outside the error that the others allowed */
	/* Without samples: the post and the poll that have bounded its readings most closely. */
	struct mt_clock_point after, before;
	/* Without host times either: its first reading, at the time that is assumed for it. */
	struct mt_clock_point assumed;
};

/* All zero is a clock of which nothing is known. */
struct mt_clock {
	uint64_t khz;
	struct mt_nic_counter cycles, realtime;
};

/* A completion's timestamp, and what is known of when it was taken. */
struct mt_stamp {
	uint64_t value;
	uint64_t khz; /* 0 to use the clock's own */
	int64_t post_ns, poll_ns; /* it lies between these. Each may be MT_NO_TIME */
	int64_t assumed_ns; /* for a counter's first stamp, if nothing ties it to the host */
	bool is_realtime;
};

struct mt_nic_time {
	int64_t ns;
	int64_t error_ns; /* the most that it is off by; MT_NO_TIME if it is not tied to host times
			   */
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

static inline bool mt_clock_is_sampled(const struct mt_clock *clock, const struct mt_stamp *stamp)
{
	return (stamp->is_realtime ? &clock->realtime : &clock->cycles)->latest.set;
}

/* Also learns from the stamp's post and poll. */
struct mt_nic_time mt_clock_convert(struct mt_clock *clock, const struct mt_stamp *stamp);

#endif
