/*
 * A NIC's time is given with a bound on its error. The bound holds as long as the two clocks'
 * rates differ by less than DRIFT_MAX, and change by less than WANDER_MAX once they are measured.
 */
#include "decode/clock.h"

#include <math.h>

/* Each of two crystals may be 100 parts per million off. */
#define DRIFT_MAX 200e-6
/* What temperature and NTP do to a rate within a few seconds. */
#define WANDER_MAX 2e-6
/* A measured rate further than this from the stated one means that a clock was stepped. */
#define RATE_TOLERANCE 2e-3
#define RATE_SPAN_NS (4 * MT_NS_PER_S)
/* Host times come from the CPU's counter, and are not exact either. */
#define HOST_ERROR_NS 50
/* A time that is further than this, and its error, outside its post and poll is of another clock.
 */
#define SLACK_NS 5000
#define YEAR_2015_S 1420070400
#define YEAR_2100_S 4102444800

struct rate {
	double ns_per_tick;
	double error; /* as a fraction */
};

static int64_t rounded_ns(double ns)
{
	const double limit = (double)MT_TIME_LIMIT_NS;

	if (mt_unlikely(!(fabs(ns) < limit)))
		return ns < 0 ? -MT_TIME_LIMIT_NS : MT_TIME_LIMIT_NS;
	return (int64_t)(ns + copysign(0.5, ns));
}

static struct mt_nic_time extrapolate(const struct mt_clock_point *from, uint64_t reading,
				      struct rate rate)
{
	const double ns = (double)(int64_t)(reading - from->reading) * rate.ns_per_tick;

	return (struct mt_nic_time){ mt_time_clamp(from->ns + rounded_ns(ns)),
				     from->error_ns + rounded_ns(fabs(ns) * rate.error) };
}

static struct rate rate_of(const struct mt_nic_counter *counter, double stated_ns_per_tick)
{
	if (counter->ns_per_tick)
		return (struct rate){ counter->ns_per_tick, counter->rate_error };
	return (struct rate){ stated_ns_per_tick, counter->surprised ? RATE_TOLERANCE : DRIFT_MAX };
}

static void measure_rate(struct mt_nic_counter *counter, double stated_ns_per_tick)
{
	const struct mt_clock_point *now = &counter->latest, *then = &counter->oldest;
	const double span_ns = (double)(now->ns - then->ns);

	if (then->set && now->reading > then->reading && span_ns > 0) {
		const double ns_per_tick = span_ns / (double)(now->reading - then->reading);
		const double drift = fabs(ns_per_tick / stated_ns_per_tick - 1);
		const double error =
			(double)(now->error_ns + then->error_ns) / span_ns + WANDER_MAX;

		if (drift < RATE_TOLERANCE &&
		    error < (counter->surprised ? RATE_TOLERANCE : DRIFT_MAX)) {
			counter->ns_per_tick = ns_per_tick;
			counter->rate_error = error;
		}
	}
	/* A first sample that was interrupted would spoil the rate for seconds. */
	if (!then->set || (!counter->ns_per_tick && 2 * now->error_ns < then->error_ns)) {
		counter->oldest = counter->older = *now;
	} else if (now->ns - counter->older.ns > RATE_SPAN_NS) {
		counter->oldest = counter->older;
		counter->older = *now;
	}
}

static void take_sample(struct mt_nic_counter *counter, const struct mt_clock_point *fresh,
			double stated_ns_per_tick)
{
	if (counter->latest.set) {
		const struct mt_nic_time expected = extrapolate(
			&counter->latest, fresh->reading, rate_of(counter, stated_ns_per_tick));

		if (llabs(expected.ns - fresh->ns) > expected.error_ns + fresh->error_ns) {
			/* A clock was stepped, or its rate is not what was assumed. */
			counter->latest.set = counter->oldest.set = false;
			counter->ns_per_tick = 0;
			counter->surprised = true;
		} else if (fresh->error_ns > expected.error_ns + expected.error_ns / 8) {
			return;
		}
	}
	counter->previous = counter->latest;
	counter->latest = *fresh;
	measure_rate(counter, stated_ns_per_tick);
}

void mt_clock_sample(struct mt_clock *clock, const struct mt_clock_data *sample, int64_t host_ns)
{
	struct mt_clock_point point = {
		.ns = host_ns,
		.error_ns =
			(int64_t)MT_MIN(sample->error_ns, (uint64_t)MT_NS_PER_S) + HOST_ERROR_NS,
		.set = true,
	};

	if (sample->khz)
		clock->khz = sample->khz;
	if (host_ns == MT_NO_TIME)
		return;
	point.reading = sample->realtime_ns;
	if (point.reading)
		take_sample(&clock->realtime, &point, 1);
	point.reading = sample->ticks;
	/* Without a stated rate, that which the user gives is applied to the latest sample. */
	if (point.reading && clock->khz)
		take_sample(&clock->cycles, &point, 1e6 / (double)clock->khz);
	else if (point.reading)
		clock->cycles.latest = point;
}

bool mt_stamp_looks_realtime(uint64_t stamp)
{
	return stamp >> 32 >= YEAR_2015_S && stamp >> 32 < YEAR_2100_S &&
	       (uint32_t)stamp < MT_NS_PER_S;
}

/* A completion that is polled late may be nearer to the sample before the latest. */
static struct mt_nic_time by_samples(const struct mt_nic_counter *counter, uint64_t reading,
				     struct rate rate)
{
	const struct mt_nic_time time = extrapolate(&counter->latest, reading, rate);
	struct mt_nic_time other;

	if (mt_likely(reading >= counter->latest.reading) || !counter->previous.set)
		return time;
	other = extrapolate(&counter->previous, reading, rate);
	return other.error_ns < time.error_ns ? other : time;
}

/* Moves a time to between its post and its poll, which bound its error too. */
static struct mt_nic_time confine(struct mt_nic_time time, const struct mt_stamp *stamp)
{
	const int64_t post_ns = stamp->post_ns == MT_NO_TIME ? -MT_TIME_LIMIT_NS : stamp->post_ns;
	const int64_t ns = MT_MIN(MT_MAX(time.ns, post_ns), stamp->poll_ns);
	const int64_t moved_ns = llabs(ns - time.ns);
	const int64_t earliest_ns = MT_MAX(time.ns - time.error_ns, post_ns - HOST_ERROR_NS);
	const int64_t latest_ns = MT_MIN(time.ns + time.error_ns, stamp->poll_ns + HOST_ERROR_NS);

	if (mt_likely(moved_ns <= time.error_ns))
		return (struct mt_nic_time){ ns, MT_MAX(ns - earliest_ns, latest_ns - ns) };
	if (moved_ns - time.error_ns > SLACK_NS)
		return (struct mt_nic_time){ time.ns, MT_NO_TIME };
	return (struct mt_nic_time){ ns, moved_ns + time.error_ns };
}

/*
 * Every completion came after its post and before its poll, and the counter carries those bounds
 * over to the others. The time given is the upper bound: a program that spins sees a completion
 * almost at once, whereas no post is that close to it. And no latency then comes out too short.
 */
static struct mt_nic_time by_bounds(struct mt_nic_counter *counter, uint64_t reading,
				    struct rate rate, const struct mt_stamp *stamp)
{
	const struct mt_nic_time after = extrapolate(&counter->after, reading, rate);
	const struct mt_nic_time before = extrapolate(&counter->before, reading, rate);
	int64_t earliest_ns = counter->after.set ? after.ns - after.error_ns : MT_NO_TIME;
	int64_t latest_ns = counter->before.set ? before.ns + before.error_ns : INT64_MAX;

	/* The clock was stepped, as PTP may do. */
	if (MT_MAX(earliest_ns, stamp->post_ns) > MT_MIN(latest_ns, stamp->poll_ns)) {
		earliest_ns = MT_NO_TIME;
		latest_ns = INT64_MAX;
		counter->after.set = false;
	}
	if (stamp->post_ns > earliest_ns && stamp->post_ns <= stamp->poll_ns) {
		earliest_ns = stamp->post_ns;
		counter->after = (struct mt_clock_point){ reading, earliest_ns, 0, true };
	}
	if (stamp->poll_ns < latest_ns) {
		latest_ns = stamp->poll_ns;
		counter->before = (struct mt_clock_point){ reading, latest_ns, 0, true };
	}
	if (earliest_ns == MT_NO_TIME)
		return (struct mt_nic_time){ mt_time_clamp(latest_ns), MT_NO_TIME };
	return (struct mt_nic_time){ mt_time_clamp(latest_ns), mt_time_clamp(latest_ns) -
								       mt_time_clamp(earliest_ns) +
								       HOST_ERROR_NS };
}

static struct mt_nic_time by_assumption(struct mt_nic_counter *counter, uint64_t reading,
					struct rate rate, int64_t assumed_ns)
{
	int64_t ns;

	if (!counter->assumed.set)
		counter->assumed = (struct mt_clock_point){ reading, assumed_ns, 0, true };
	ns = extrapolate(counter->latest.set ? &counter->latest : &counter->assumed, reading, rate)
		     .ns;
	return (struct mt_nic_time){ llabs(ns) < MT_TIME_LIMIT_NS ? ns : MT_NO_TIME, MT_NO_TIME };
}

struct mt_nic_time mt_clock_convert(struct mt_clock *clock, const struct mt_stamp *stamp)
{
	struct mt_nic_counter *counter = stamp->is_realtime ? &clock->realtime : &clock->cycles;
	uint64_t reading = stamp->value;
	struct rate rate;

	if (stamp->is_realtime) {
		if ((uint32_t)reading >= MT_NS_PER_S)
			return (struct mt_nic_time){ MT_NO_TIME, MT_NO_TIME };
		reading = (reading >> 32) * MT_NS_PER_S + (uint32_t)reading;
		rate = rate_of(counter, 1);
	} else if (stamp->khz && stamp->khz != clock->khz) {
		rate = (struct rate){ 1e6 / (double)stamp->khz, DRIFT_MAX };
	} else {
		rate = rate_of(counter, 1e6 / (double)clock->khz);
	}
	if (stamp->poll_ns == MT_NO_TIME)
		return by_assumption(counter, reading, rate, stamp->assumed_ns);
	if (counter->latest.set)
		return confine(by_samples(counter, reading, rate), stamp);
	return by_bounds(counter, reading, rate, stamp);
}

bool mt_same_clock(const struct mt_origin *a, const struct mt_origin *b)
{
	if (a->process == b->process)
		return true;
	return a->host[0] && !strcmp(a->host, b->host) && !((a->flags ^ b->flags) & MT_UPTIME);
}
