/*
 * Requests of one direction, or events, over time, in a fixed number of slots that widen as the
 * trace grows.
 */
#ifndef MT_ANALYZE_REPORT_TIMESERIES_H
#define MT_ANALYZE_REPORT_TIMESERIES_H

#include "analyze/stats/row.h"
#include "base/error.h"

#define MT_SLOTS_MAX 512
/* Latencies are counted in rows of a quarter of an octave; the last holds all above 2^40 ns. */
#define MT_LATENCY_ROWS 160

struct mt_slot {
	/*
	 * Of the requests that succeeded, counted when they are known to be done; and of unanswered
	 * messages, when they were seen.
	 */
	uint64_t bytes, count;
	/* Sends that began less those that ended, and the same sum of their times into the slot. */
	int64_t depth_change;
	double depth_moment_ns;
	double depth; /* the mean number of sends in flight; set by mt_timeseries_finish() */
	/* Of signaled sends that ended here, by row; NULL if none or not kept. */
	uint32_t *latencies;
};

/* All zero is empty. */
struct mt_timeseries {
	MT_VEC(struct mt_slot) slots;
	int64_t start_ns; /* of the first slot */
	int64_t end_ns; /* of the last, which is cut or stretched to end with the traffic */
	uint32_t width_bits;
	uint32_t slots_max; /* 0 for MT_SLOTS_MAX; set it before the first request */
	uint64_t completions; /* of the requests counted, those with a time of their own */
	uint64_t untimed; /* requests that succeeded at no known time, and are left out */
	uint32_t latency_clocks; /* a bit for each enum mt_clock_kind that ended a latency */
	bool keep_latencies; /* set it before the first request */
	bool has_depth;
};

/* For each retired request. A send that never completed is in flight until now_ns. */
int mt_timeseries_add(struct mt_timeseries *timeseries, const struct mt_request *request,
		      int64_t now_ns, struct mt_error *err);
/*
 * The same, but depth is the share of time in service. busy_ns is what mt_busy_add() gave for the
 * request.
 */
int mt_timeseries_add_busy(struct mt_timeseries *timeseries, const struct mt_request *request,
			   int64_t busy_ns, struct mt_error *err);
/* Counts an event, unless its time is unknown. */
int mt_timeseries_mark(struct mt_timeseries *timeseries, int64_t at_ns, struct mt_error *err);
/* Adds each slot of another to the one that holds its middle. False when out of memory. */
bool mt_timeseries_merge(struct mt_timeseries *into, struct mt_timeseries *from);
/* Makes the slots at least that wide. */
void mt_timeseries_widen(struct mt_timeseries *timeseries, int64_t width_ns);
/* Widens the slots until they hold enough completions for a rate, and sets their depths. */
void mt_timeseries_finish(struct mt_timeseries *timeseries);
/* Only sets the depths. */
void mt_timeseries_set_depths(struct mt_timeseries *timeseries);
/* Gives a copy that was made by assignment memory of its own. False when out of memory. */
bool mt_timeseries_unshare(struct mt_timeseries *timeseries);
void mt_timeseries_free(struct mt_timeseries *timeseries);

static inline int64_t mt_timeseries_width_ns(const struct mt_timeseries *timeseries)
{
	return INT64_C(1) << timeseries->width_bits;
}

/* Where a slot starts; one past the last is where the time series ends. */
static inline int64_t mt_timeseries_at_ns(const struct mt_timeseries *timeseries, size_t slot)
{
	if (slot >= timeseries->slots.count)
		return timeseries->end_ns;
	return timeseries->start_ns + (int64_t)slot * mt_timeseries_width_ns(timeseries);
}

static inline int64_t mt_timeseries_span_ns(const struct mt_timeseries *timeseries, size_t slot)
{
	return mt_timeseries_at_ns(timeseries, slot + 1) - mt_timeseries_at_ns(timeseries, slot);
}

static inline double mt_timeseries_gbps(const struct mt_timeseries *timeseries, size_t slot)
{
	return (double)timeseries->slots.items[slot].bytes * 8 /
	       (double)mt_timeseries_span_ns(timeseries, slot);
}

/* Whether a time is known, and near enough to the start of the trace to be more than damage. */
static inline bool mt_time_is_usable(int64_t ns)
{
	return ns > -(INT64_C(1) << 60) && ns < INT64_C(1) << 60;
}

/* A kernel log counts from boot, and a syslog line has no year: both land long before 2000. */
static inline bool mt_host_time_is_date(uint64_t host_ns)
{
	return host_ns / MT_NS_PER_S >= 946684800;
}

/* A message seen on the wire with no acknowledgement: unreliable, or captured one way only. */
static inline bool mt_request_unanswered(const struct mt_request *request)
{
	return request->queue->is_wire && request->status == MT_STATUS_NONE;
}

/* The time that a receive waits for a message is no latency. */
static inline bool mt_request_has_latency(const struct mt_request *request)
{
	return request->work.op != MT_OP_RECV && mt_time_is_usable(request->post_ns) &&
	       mt_time_is_usable(request->complete_ns);
}

/* The least latency of a row. */
double mt_latency_row_ns(uint32_t row);

#endif
