#include "replay/run/pacer.h"

#include "base/arch.h"

#define CALIBRATION_NS (5 * MT_NS_PER_MS)
#define CALIBRATION_TRIES 16
#define GUARD_MIN_NS 300
#define GUARD_MAX_NS 5000
#define GUARD_DECAY_SHIFT 6
/* A sleep can overrun by a scheduler's tick. Short ones let a stop be seen soon. */
#define WAKE_EARLY_NS (4 * MT_NS_PER_MS)
#define SLEEP_NS_MAX (20 * MT_NS_PER_MS)

static uint64_t read_counter(void *arg)
{
	(void)arg;
	return mt_ticks();
}

static void sleep_ns(void *arg, uint64_t ns)
{
	const struct timespec time = { (time_t)(ns / MT_NS_PER_S), (long)(ns % MT_NS_PER_S) };

	(void)arg;
	nanosleep(&time, NULL);
}

struct reading {
	uint64_t ticks, ns;
};

/* Both clocks at one moment: the try that was least disturbed. */
static struct reading read_both(void)
{
	struct reading best = { 0 };
	uint64_t narrowest = UINT64_MAX;

	for (int i = 0; i < CALIBRATION_TRIES; i++) {
		const uint64_t before = mt_ticks();
		const uint64_t ns = mt_clock_ns(CLOCK_MONOTONIC);
		const uint64_t width = mt_ticks() - before;

		if (width < narrowest) {
			narrowest = width;
			best = (struct reading){ before + width / 2, ns };
		}
	}
	return best;
}

struct mt_timer mt_timer_calibrate(void)
{
	const struct reading first = read_both();
	struct reading last;

	do {
		sleep_ns(NULL, CALIBRATION_NS);
		last = read_both();
	} while (last.ns - first.ns < CALIBRATION_NS);
	return (struct mt_timer){ read_counter, sleep_ns, NULL,
				  (double)(last.ticks - first.ticks) /
					  (double)(last.ns - first.ns) };
}

void mt_pacer_init(struct mt_pacer *pacer, const struct mt_timer *timer, double speed)
{
	*pacer = (struct mt_pacer){
		.timer = *timer,
		.ticks_per_recorded_ns = timer->ticks_per_ns / speed,
		.guard_min_ticks = (uint64_t)(GUARD_MIN_NS * timer->ticks_per_ns),
		.guard_max_ticks = (uint64_t)(GUARD_MAX_NS * timer->ticks_per_ns),
	};
	pacer->guard_ticks = pacer->guard_min_ticks;
}

bool mt_pacer_reach(struct mt_pacer *pacer, uint64_t due, bool may_sleep)
{
	if (mt_pacer_read(pacer) < due && due - pacer->now > pacer->guard_ticks) {
		const uint64_t left_ns = may_sleep ? mt_pacer_ns(pacer, pacer->now, due) : 0;

		if (left_ns > WAKE_EARLY_NS + MT_NS_PER_MS) {
			pacer->timer.sleep(pacer->timer.arg,
					   MT_MIN(left_ns - WAKE_EARLY_NS, SLEEP_NS_MAX));
			mt_pacer_read(pacer);
		}
		return false;
	}
	while (pacer->now < due)
		mt_pacer_read(pacer);
	/* Otherwise, after one slow poll, none would ever be started between close deadlines. */
	pacer->guard_ticks -= (pacer->guard_ticks - pacer->guard_min_ticks) >> GUARD_DECAY_SHIFT;
	return true;
}

void mt_pacer_chore_done(struct mt_pacer *pacer)
{
	const uint64_t began = pacer->now;
	const uint64_t took = mt_pacer_read(pacer) - began;

	pacer->guard_ticks = MT_MAX(pacer->guard_ticks, MT_MIN(took, pacer->guard_max_ticks));
}
