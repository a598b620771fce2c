#include "trace/index/stamps.h"

/* More than RATE_TOLERANCE in decode/clock.c, by a margin for rounding. */
#define RATE_TOLERANCE 2.1e-3
#define ROUNDING_NS 10

static double ns_since_first(const struct mt_sample_bounds *bounds, uint64_t reading)
{
	return (double)(int64_t)(reading - bounds->first_reading) * bounds->ns_per_tick;
}

void mt_sample_bounds_add(struct mt_sample_bounds *bounds, uint64_t reading, uint64_t host_ns,
			  uint64_t khz)
{
	const double ns_per_tick = khz ? 1e6 / (double)khz : 0;

	if (!bounds->has_sample) {
		bounds->first_ns = host_ns;
		bounds->first_reading = bounds->lowest_reading = reading;
		bounds->ns_per_tick = ns_per_tick;
		bounds->has_sample = true;
	}
	bounds->is_unbounded |= !khz || ns_per_tick != bounds->ns_per_tick || reading > INT64_MAX;
	bounds->lowest_reading = MT_MIN(bounds->lowest_reading, reading);
	bounds->highest_reading = MT_MAX(bounds->highest_reading, reading);

	const double offset_ns =
		(double)(int64_t)(host_ns - bounds->first_ns) - ns_since_first(bounds, reading);

	bounds->lowest_offset_ns = MT_MIN(bounds->lowest_offset_ns, offset_ns);
}

uint64_t mt_sample_bounds_earliest_ns(const struct mt_sample_bounds *bounds, uint64_t reading)
{
	const uint64_t furthest_ticks =
		MT_MAX(bounds->highest_reading, reading) - MT_MIN(bounds->lowest_reading, reading);
	const double ns = bounds->lowest_offset_ns + ns_since_first(bounds, reading) -
			  (double)furthest_ticks * bounds->ns_per_tick * RATE_TOLERANCE -
			  ROUNDING_NS;

	if (!bounds->has_sample || bounds->is_unbounded || reading > INT64_MAX ||
	    ns < -(double)bounds->first_ns / 2 || ns > (double)INT64_MAX / 2)
		return 0;
	return bounds->first_ns + (uint64_t)(int64_t)ns;
}
