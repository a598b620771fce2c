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
static struct mt_instant read_both(const struct mt_timeline *timeline)
{
	struct mt_instant best = { 0 };
	uint64_t best_gap = UINT64_MAX;

	for (int i = 0; i < TRIES; i++) {
		const uint64_t before = mt_timeline_ticks(timeline);
		const uint64_t ns = mt_timeline_now_ns(timeline);
		const uint64_t gap = mt_timeline_ticks(timeline) - before;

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

static void advance(struct mt_timeline *timeline)
{
	const struct mt_instant now = read_both(timeline);

	if (now.ticks <= timeline->to.ticks || now.ns <= timeline->to.ns)
		return;
	timeline->from = timeline->to;
	timeline->to = now;
	timeline->ns_per_tick =
		(double)(now.ns - timeline->from.ns) / (double)(now.ticks - timeline->from.ticks);
}

void mt_timeline_start(struct mt_timeline *timeline)
{
	*timeline = (struct mt_timeline){
		.monotonic_ticks = !counter_is_stable(),
		.epoch_offset_ns = find_epoch_offset_ns(),
		.ns_per_tick = 1,
	};
	timeline->first = timeline->from = timeline->to = read_both(timeline);
	while (mt_timeline_now_ns(timeline) < timeline->first.ns + FIRST_SPAN_NS)
		mt_relax();
	advance(timeline);
}

uint64_t mt_timeline_now_ns(const struct mt_timeline *timeline)
{
	return mt_clock_ns(CLOCK_MONOTONIC) + timeline->epoch_offset_ns;
}

double mt_timeline_ns_per_tick(const struct mt_timeline *timeline)
{
	if (timeline->to.ticks == timeline->first.ticks)
		return 1;
	return (double)(timeline->to.ns - timeline->first.ns) /
	       (double)(timeline->to.ticks - timeline->first.ticks);
}

void mt_timeline_pass(struct mt_timeline *timeline, uint64_t ticks)
{
	if (ticks > timeline->to.ticks)
		advance(timeline);
}

uint64_t mt_timeline_far_ns(struct mt_timeline *timeline, uint64_t ticks)
{
	mt_timeline_pass(timeline, ticks);
	if (ticks > timeline->to.ticks)
		return timeline->to.ns;
	if (ticks < timeline->first.ticks)
		return timeline->first.ns;
	if (ticks < timeline->from.ticks)
		return timeline->from.ns - (uint64_t)((double)(timeline->from.ticks - ticks) *
						      mt_timeline_ns_per_tick(timeline));
	return timeline->from.ns +
	       (uint64_t)((double)(ticks - timeline->from.ticks) * timeline->ns_per_tick);
}
