/* Gives steps their times, estimating those that a log lacks, and writes them to the scripts. */
#ifndef MT_REPLAY_PLAN_SCHEDULE_H
#define MT_REPLAY_PLAN_SCHEDULE_H

#include "replay/plan/plan.h"

enum mt_step_timing {
	MT_TIMING_AT, /* a step with a time of its own */
	MT_TIMING_BETWEEN, /* a post that is known only to come between the completions around it */
	MT_TIMING_FOLLOWS, /* a step that needs no time */
	MT_TIMING_COMPLETION, /* no step: something completed at that time */
};

struct mt_planned_step {
	struct mt_step step;
	/* For MT_TIMING_BETWEEN: its own completion, if that is known in time. */
	int64_t at_ns;
	/* How long before at_ns the work must have been posted, and how long it may have been. */
	int64_t least_ns, most_ns;
	const struct mt_origin *clock; /* NULL for host time; else the log's that it counts in */
	uint32_t lane;
	enum mt_step_timing kind;
};

struct mt_schedule;

int mt_schedule_new(const struct mt_plan_options *options, struct mt_plan *plan,
		    struct mt_schedule **schedule, struct mt_error *err);
/* serial may be NULL. */
int mt_schedule_add(struct mt_schedule *schedule, const struct mt_planned_step *planned,
		    uint64_t *serial, struct mt_error *err);
/* Tells an MT_TIMING_BETWEEN when it completed. One that is long past has been written already. */
void mt_schedule_complete(struct mt_schedule *schedule, uint64_t serial, int64_t at_ns);
int mt_schedule_finish(struct mt_schedule *schedule, struct mt_error *err);
void mt_schedule_free(struct mt_schedule *schedule);

#endif
