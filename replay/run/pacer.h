/* Meets deadlines that count from a fixed start, so that one late post delays no other. */
#ifndef MT_REPLAY_RUN_PACER_H
#define MT_REPLAY_RUN_PACER_H

#include "base/util.h"

struct mt_timer {
	uint64_t (*ticks)(void *arg);
	void (*sleep)(void *arg, uint64_t ns);
	void *arg;
	double ticks_per_ns;
};

/* The cycle counter, with its rate measured. Takes a few milliseconds. */
struct mt_timer mt_timer_calibrate(void);

struct mt_pacer {
	struct mt_timer timer;
	double ticks_per_recorded_ns;
	uint64_t now; /* the last reading */
	uint64_t guard_ticks; /* this close to a deadline, nothing else is begun */
	uint64_t guard_min_ticks, guard_max_ticks;
};

void mt_pacer_init(struct mt_pacer *pacer, const struct mt_timer *timer, double speed);

static inline uint64_t mt_pacer_read(struct mt_pacer *pacer)
{
	return pacer->now = pacer->timer.ticks(pacer->timer.arg);
}

/* The time that lies a recorded interval, scaled by the speed, after another. Never wraps. */
static inline uint64_t mt_pacer_after(const struct mt_pacer *pacer, uint64_t ticks,
				      double recorded_ns)
{
	const double more = recorded_ns * pacer->ticks_per_recorded_ns;
	const uint64_t sum = ticks + (uint64_t)(int64_t)MT_MIN(more, 0x1p62);

	return sum < ticks ? UINT64_MAX : sum;
}

static inline uint64_t mt_pacer_ns(const struct mt_pacer *pacer, uint64_t from, uint64_t to)
{
	return to > from ? (uint64_t)((double)(to - from) / pacer->timer.ticks_per_ns) : 0;
}

/*
 * True once the deadline has come: it spins through the last stretch. False while there is time
 * for a chore, such as a poll; with may_sleep it first sleeps off part of a long wait.
 */
bool mt_pacer_reach(struct mt_pacer *pacer, uint64_t due, bool may_sleep);
/* Call after a chore, so that the last stretch is as long as chores have lately been. */
void mt_pacer_chore_done(struct mt_pacer *pacer);

#endif
