#include "decode/clock.h"

#include <math.h>

/* Crystals differ by tens of parts per million, so an old sample is only worth so much. */
#define DRIFT 20e-6
/* A measured rate further than this from the stated one means that a clock was stepped. */
#define RATE_TOLERANCE 1e-3
#define RATE_SPAN_NS (4 * MT_NS_PER_S)
#define YEAR_2015_S 1420070400
#define YEAR_2100_S 4102444800

static bool is_better(const struct mt_clock_point *fresh, const struct mt_clock_point *held)
{
	return !held->sampled ||
	       (double)fresh->error_ns <=
		       (double)held->error_ns + (double)(fresh->ns - held->ns) * DRIFT;
}

static void measure_rate(struct mt_clock *clock)
{
	const struct mt_clock_point *now = &clock->cycles, *then = &clock->oldest;
	const double span_ns = (double)(now->ns - then->ns);

	if (then->set && clock->khz && now->reading > then->reading &&
	    (double)(now->error_ns + then->error_ns) < span_ns * DRIFT) {
		const double ns_per_tick = span_ns / (double)(now->reading - then->reading);

		if (fabs(ns_per_tick * (double)clock->khz / 1e6 - 1) < RATE_TOLERANCE)
			clock->measured_ns_per_tick = ns_per_tick;
	}
	if (!clock->older.set || now->ns - clock->older.ns > RATE_SPAN_NS) {
		clock->oldest = clock->older.set ? clock->older : *now;
		clock->older = *now;
	}
}

void mt_clock_sample(struct mt_clock *clock, const struct mt_clock_data *sample, int64_t host_ns)
{
	struct mt_clock_point point = {
		.ns = host_ns,
		.error_ns = (int64_t)MT_MIN(sample->error_ns, (uint64_t)MT_NS_PER_S),
		.set = true,
		.sampled = true,
	};

	if (sample->khz)
		clock->khz = sample->khz;
	if (host_ns == MT_NO_TIME)
		return;
	point.reading = sample->realtime_ns;
	if (point.reading && is_better(&point, &clock->realtime))
		clock->realtime = point;
	point.reading = sample->ticks;
	if (point.reading && is_better(&point, &clock->cycles)) {
		clock->cycles = point;
		measure_rate(clock);
	}
}

bool mt_stamp_looks_realtime(uint64_t stamp)
{
	return stamp >> 32 >= YEAR_2015_S && stamp >> 32 < YEAR_2100_S &&
	       (uint32_t)stamp < MT_NS_PER_S;
}

static int64_t distance_from(struct mt_clock_point *point, uint64_t reading, int64_t now_ns)
{
	if (!point->set)
		*point = (struct mt_clock_point){ .reading = reading, .ns = now_ns, .set = true };
	return (int64_t)(reading - point->reading);
}

int64_t mt_clock_from_cycles(struct mt_clock *clock, uint64_t stamp, uint64_t khz, int64_t now_ns)
{
	const double ticks = (double)distance_from(&clock->cycles, stamp, now_ns);
	const double ns = !khz && clock->measured_ns_per_tick ?
				  ticks * clock->measured_ns_per_tick :
				  ticks * 1e6 / (double)(khz ? khz : clock->khz);

	if (fabs(ns) >= (double)MT_TIME_LIMIT_NS)
		return MT_NO_TIME;
	return mt_time_clamp(clock->cycles.ns + (int64_t)(ns + copysign(0.5, ns)));
}

int64_t mt_clock_from_realtime(struct mt_clock *clock, uint64_t stamp, int64_t now_ns)
{
	const uint64_t reading = (stamp >> 32) * MT_NS_PER_S + (uint32_t)stamp;
	const int64_t distance_ns = distance_from(&clock->realtime, reading, now_ns);

	if ((uint32_t)stamp >= MT_NS_PER_S)
		return MT_NO_TIME;
	return mt_time_clamp(clock->realtime.ns + mt_time_clamp(distance_ns));
}

bool mt_same_clock(const struct mt_origin *a, const struct mt_origin *b)
{
	if (a->process == b->process)
		return true;
	return a->host[0] && !strcmp(a->host, b->host) && !((a->flags ^ b->flags) & MT_UPTIME);
}
