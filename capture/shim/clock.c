#include "capture/shim/clock.h"

#include <errno.h>

/*
 * The samples so far give the NIC's rate, and the longer their span, the further it holds. So the
 * period is a part of that span, within these limits.
 */
#define PERIODS_PER_SPAN 8
#define PERIOD_MIN_NS MT_NS_PER_MS
#define PERIOD_MAX_NS (250 * MT_NS_PER_MS)
#define TRIES 3

struct reading {
	uint64_t nic_ticks; /* 0 if there is none */
	uint64_t start_ticks, took_ticks;
};

void shim_clock_open(struct shim_clock *clock)
{
	/* In this order, being preempted in between makes samples come sooner, not later. */
	clock->opened_ns = mt_clock_ns(CLOCK_MONOTONIC);
	clock->opened_ticks = shim_ticks();
	atomic_store(&clock->first_ns, 0);
	atomic_store(&clock->quickest_ticks, 0);
}

static void schedule(struct shim_clock *clock, uint64_t ticks)
{
	const uint64_t now_ns = mt_clock_ns(CLOCK_MONOTONIC);
	const double ticks_per_ns = (double)(ticks - MT_MIN(clock->opened_ticks, ticks)) /
				    (double)(now_ns - clock->opened_ns + 1);
	uint64_t first_ns = 0;
	uint64_t period_ns = PERIOD_MIN_NS;

	if (!atomic_compare_exchange_strong(&clock->first_ns, &first_ns, now_ns) &&
	    first_ns < now_ns)
		period_ns = MT_MAX(period_ns, (now_ns - first_ns) / PERIODS_PER_SPAN);
	atomic_store(&clock->due_ticks,
		     ticks + (uint64_t)((double)MT_MIN(period_ns, PERIOD_MAX_NS) * ticks_per_ns));
}

static struct reading read_once(const struct verbs_context *extended, struct ibv_context *verbs)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };
	struct reading reading = { .start_ticks = shim_ticks() };
	int ret;

	mt_order_ticks();
	ret = extended->query_rt_values(verbs, &values);
	mt_order_ticks();
	/* The counter may have been about to tick. */
	reading.took_ticks = shim_ticks() - reading.start_ticks + 1;
	/* A card that has fallen off the bus reads as all ones. */
	if (!ret && values.comp_mask & IBV_VALUES_MASK_RAW_CLOCK && values.raw_clock.tv_nsec != -1)
		reading.nic_ticks = (uint64_t)values.raw_clock.tv_nsec;
	return reading;
}

/* A reading is three PCIe reads and holds up the program, so only a slow one is repeated. */
static struct reading read_best(struct shim_clock *clock, const struct verbs_context *extended,
				struct ibv_context *verbs)
{
	const uint64_t quickest = atomic_load(&clock->quickest_ticks);
	struct reading best = read_once(extended, verbs);

	for (int i = 1; i < TRIES && best.nic_ticks && best.took_ticks > quickest + quickest / 4;
	     i++) {
		const struct reading next = read_once(extended, verbs);

		if (next.nic_ticks && next.took_ticks < best.took_ticks)
			best = next;
	}
	if (best.nic_ticks && (!quickest || best.took_ticks < quickest))
		atomic_store(&clock->quickest_ticks, best.took_ticks);
	return best;
}

SHIM_COLD void shim_clock_sample(struct shim_clock *clock, struct ibv_context *verbs,
				 uint8_t device)
{
	const struct verbs_context *extended = verbs_get_ctx_op(verbs, query_rt_values);
	const int saved = errno;
	struct reading best = { 0 };

	schedule(clock, shim_begin(0));
	if (extended)
		best = read_best(clock, extended, verbs);

	/* The error is in ticks until the collector converts it. */
	const struct mt_clock_data sample = { .ticks = best.nic_ticks,
					      .khz = clock->khz,
					      .error_ns = (best.took_ticks + 1) / 2 };

	if (sample.ticks)
		shim_emit(MT_CLOCK, shim_about_device(device),
			  best.start_ticks + best.took_ticks / 2, 0, &sample, sizeof(sample));
	shim_end();
	errno = saved;
}
