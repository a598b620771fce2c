#include "capture/collector/host_clock.h"

#include "capture/abi/sysfs.h"

#define TRIES 4
#define FIRST_SPAN_NS (50 * MT_NS_PER_US)

/* x86 kernels take the TSC off this list when they find that the cores disagree. */
static bool counter_is_stable(void)
{
	char sources[256];

	if (!mt_read_small(sources, sizeof(sources),
			   "/sys/devices/system/clocksource/clocksource0/available_clocksource"))
		return true;
	return strstr(sources, "tsc") || strstr(sources, "arch_sys_counter");
}

/* The closest of a few, since any one may be interrupted. */
static struct mt_instant read_both(const struct mt_host_clock *host_clock)
{
	struct mt_instant best = { 0 };
	uint64_t best_gap = UINT64_MAX;

	for (int i = 0; i < TRIES; i++) {
		const uint64_t before = mt_host_clock_ticks(host_clock);
		const uint64_t ns = mt_host_clock_now_ns(host_clock);
		const uint64_t gap = mt_host_clock_ticks(host_clock) - before;

		if (gap <= best_gap)
			best = (struct mt_instant){ before + gap / 2, ns };
		best_gap = MT_MIN(gap, best_gap);
	}
	return best;
}

static uint64_t find_epoch_offset_ns(void)
{
	uint64_t best = 0, best_gap = UINT64_MAX;

	for (int i = 0; i < TRIES; i++) {
		const uint64_t before = mt_clock_ns(CLOCK_MONOTONIC);
		const uint64_t real = mt_clock_ns(CLOCK_REALTIME);
		const uint64_t gap = mt_clock_ns(CLOCK_MONOTONIC) - before;

		if (gap <= best_gap)
			best = real - before - gap / 2;
		best_gap = MT_MIN(gap, best_gap);
	}
	return best;
}

static void advance(struct mt_host_clock *host_clock)
{
	const struct mt_instant now = read_both(host_clock);

	if (now.ticks <= host_clock->to.ticks || now.ns <= host_clock->to.ns)
		return;
	host_clock->from = host_clock->to;
	host_clock->to = now;
	host_clock->ns_per_tick = (double)(now.ns - host_clock->from.ns) /
				  (double)(now.ticks - host_clock->from.ticks);
}

void mt_host_clock_start(struct mt_host_clock *host_clock)
{
	*host_clock = (struct mt_host_clock){
		.monotonic_ticks = !counter_is_stable(),
		.epoch_offset_ns = find_epoch_offset_ns(),
		.ns_per_tick = 1,
	};
	host_clock->first = host_clock->from = host_clock->to = read_both(host_clock);
	while (mt_host_clock_now_ns(host_clock) < host_clock->first.ns + FIRST_SPAN_NS)
		mt_relax();
	advance(host_clock);
}

uint64_t mt_host_clock_now_ns(const struct mt_host_clock *host_clock)
{
	return mt_clock_ns(CLOCK_MONOTONIC) + host_clock->epoch_offset_ns;
}

double mt_host_clock_ns_per_tick(const struct mt_host_clock *host_clock)
{
	if (host_clock->to.ticks == host_clock->first.ticks)
		return 1;
	return (double)(host_clock->to.ns - host_clock->first.ns) /
	       (double)(host_clock->to.ticks - host_clock->first.ticks);
}

void mt_host_clock_pass(struct mt_host_clock *host_clock, uint64_t ticks)
{
	if (ticks > host_clock->to.ticks)
		advance(host_clock);
}

uint64_t mt_host_clock_far_ns(struct mt_host_clock *host_clock, uint64_t ticks)
{
	mt_host_clock_pass(host_clock, ticks);
	if (ticks > host_clock->to.ticks)
		return host_clock->to.ns;
	if (ticks < host_clock->first.ticks)
		return host_clock->first.ns;
	if (ticks < host_clock->from.ticks)
		return host_clock->from.ns - (uint64_t)((double)(host_clock->from.ticks - ticks) *
							mt_host_clock_ns_per_tick(host_clock));
	return host_clock->from.ns +
	       (uint64_t)((double)(ticks - host_clock->from.ticks) * host_clock->ns_per_tick);
}
