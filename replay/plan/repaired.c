#include "replay/plan/repaired.h"

/* Times are clamped to this, 36 years, so that sums cannot overflow. */
#define TIME_NS_MAX (INT64_C(1) << 60)
#define SLACK_DIVISOR 3

static int64_t clamped(int64_t ns)
{
	return MT_MAX(MT_MIN(ns, 2 * TIME_NS_MAX), 0);
}

struct mt_repaired_arrival mt_repaired_post(struct mt_repaired_process *process,
					    int64_t *link_free_ns,
					    const struct mt_link_notes *links, int64_t post_ns,
					    uint32_t bytes)
{
	const int64_t takes_ns = (int64_t)MT_MIN(links->least_ns_per_byte * bytes, TIME_NS_MAX);
	const int64_t own_ns = clamped(post_ns) - process->recorded_ns;

	process->repaired_ns =
		clamped(process->started ? process->repaired_ns + MT_MAX(own_ns, 0) : post_ns);
	process->recorded_ns = MT_MAX(process->recorded_ns, clamped(post_ns));
	process->started = true;
	*link_free_ns = clamped(MT_MAX(*link_free_ns, process->repaired_ns) + takes_ns);
	/* A flag is as far off as the data before it. */
	return (struct mt_repaired_arrival){ *link_free_ns, (*link_free_ns - process->repaired_ns) /
								    SLACK_DIVISOR };
}

void mt_repaired_wait(struct mt_repaired_process *process, int64_t recorded_ns,
		      struct mt_repaired_arrival arrival)
{
	process->recorded_ns = MT_MAX(process->recorded_ns, clamped(recorded_ns));
	process->repaired_ns = MT_MAX(process->repaired_ns, arrival.at_ns);
	process->started |= arrival.at_ns && recorded_ns != MT_NO_TIME;
}

bool mt_repaired_is_in_time(const struct mt_repaired_process *process,
			    struct mt_repaired_arrival arrival)
{
	return !process->started || arrival.at_ns - arrival.slack_ns <= process->repaired_ns;
}

void mt_repaired_add_message(struct mt_repaired_messages *messages,
			     struct mt_repaired_arrival arrival)
{
	messages->latest[messages->count++ % MT_REPAIRED_MESSAGES] = arrival;
}

struct mt_repaired_arrival mt_repaired_message(const struct mt_repaired_messages *messages,
					       uint64_t nth)
{
	if (!nth || nth > messages->count || messages->count - nth >= MT_REPAIRED_MESSAGES)
		return (struct mt_repaired_arrival){ 0 };
	return messages->latest[(nth - 1) % MT_REPAIRED_MESSAGES];
}
