#include "replay/plan/schedule.h"

/* How many steps are held back, so that later completions can place earlier posts. */
#define WINDOW 65536U
/* Any time in a trace is clamped to this, 73 years, so that differences cannot overflow. */
#define TIME_NS_MAX (INT64_C(1) << 61)

struct clock {
	int64_t completed_ns; /* the latest completion added */
	/*
	 * In the backward pass: the target times that follow from the next completion and the next
	 * post.
	 */
	int64_t next_completion_ns, next_post_ns;
	int64_t shift_ns; /* from this clock to the replay's */
	int64_t posted_ns; /* the latest post written, or MT_NO_TIME */
	bool follows_run;
};

struct held {
	struct mt_planned_step planned;
	struct clock *clock;
	int64_t after_ns, aim_ns;
};

struct lane {
	int64_t posted_ns, awaited_ns; /* on the replay's clock */
	uint64_t own_ns;
	uint32_t end; /* of its last step, if that was a post; else MT_NONE */
};

struct mt_schedule {
	const struct mt_plan_options *options;
	struct mt_plan *plan;
	struct mt_map clocks;
	MT_VEC(struct held) held;
	uint32_t last_run;
	uint64_t first_serial; /* of held.items[0] */
	struct lane lanes[];
};

int mt_schedule_new(const struct mt_plan_options *options, struct mt_plan *plan,
		    struct mt_schedule **schedule, struct mt_error *err)
{
	*schedule = calloc(1, sizeof(**schedule) +
				      (plan->layout.lanes.count + 1) * sizeof(struct lane));
	if (!*schedule)
		return mt_fail_memory(err);
	(*schedule)->options = options;
	(*schedule)->plan = plan;
	for (uint32_t i = 0; i < plan->layout.lanes.count; i++)
		(*schedule)->lanes[i].end = MT_NONE;
	return 0;
}

void mt_schedule_free(struct mt_schedule *schedule)
{
	if (!schedule)
		return;
	mt_map_free(&schedule->clocks, free);
	free(schedule->held.items);
	free(schedule);
}

static struct clock *clock_of(struct mt_schedule *schedule, const struct mt_origin *origin)
{
	struct clock *clock = mt_map_get(&schedule->clocks, (uintptr_t)origin, 0);

	if (clock)
		return clock;
	clock = malloc(sizeof(*clock));
	if (!clock || !mt_map_put(&schedule->clocks, (uintptr_t)origin, 0, clock)) {
		free(clock);
		return NULL;
	}
	*clock = (struct clock){ .completed_ns = MT_NO_TIME,
				 .posted_ns = MT_NO_TIME,
				 .follows_run = origin && origin->run > 1 };
	if (origin) {
		schedule->plan->runs += !schedule->plan->runs || origin->run > schedule->last_run;
		schedule->plan->assumed_rate = schedule->plan->notes.unknown_rate;
		schedule->last_run = MT_MAX(schedule->last_run, origin->run);
	}
	return clock;
}

static int64_t clamp_time(int64_t ns)
{
	return ns == MT_NO_TIME ? ns : MT_MAX(-TIME_NS_MAX, MT_MIN(ns, TIME_NS_MAX));
}

/* Moves a post to the replay's clock, which starts at the first and skips long gaps. */
static int64_t place_post(struct mt_schedule *schedule, struct clock *clock, int64_t at_ns)
{
	const int64_t max_gap_ns = schedule->options->max_gap_ns;
	struct mt_plan *plan = schedule->plan;

	if (clock->posted_ns == MT_NO_TIME) {
		clock->shift_ns = (clock->follows_run ? (int64_t)plan->last_event_ns : 0) - at_ns;
		clock->posted_ns = at_ns;
	}
	if (max_gap_ns != MT_NO_GAP_LIMIT && at_ns - clock->posted_ns > max_gap_ns) {
		const int64_t cut_ns = at_ns - clock->posted_ns - max_gap_ns;
		const int64_t placed_ns = clock->posted_ns + clock->shift_ns + max_gap_ns;

		clock->shift_ns -= cut_ns;
		plan->gaps_cut++;
		plan->cut_ns += (uint64_t)cut_ns;
		/* What completed within the gap cannot have come after its new end. */
		plan->last_event_ns = MT_MAX(plan->last_post_ns, (uint64_t)MT_MAX(placed_ns, 0));
	}
	clock->posted_ns = MT_MAX(clock->posted_ns, at_ns);
	return clamp_time(at_ns + clock->shift_ns);
}

static void time_request(struct mt_schedule *schedule, const struct held *held,
			 struct mt_step *step)
{
	struct lane *lane = &schedule->lanes[held->planned.lane];
	struct mt_plan *plan = schedule->plan;
	const uint64_t cut_before_ns = plan->cut_ns;
	int64_t at_ns = lane->posted_ns;

	if (lane->end != step->end)
		step->flags &= (uint16_t)~MT_STEP_JOINS;
	if (held->aim_ns == MT_NO_TIME) {
		plan->untimed++;
	} else if (!(step->flags & MT_STEP_JOINS)) {
		const int64_t placed_ns = place_post(schedule, held->clock, held->aim_ns);

		at_ns = MT_MAX(at_ns, placed_ns);
	}
	step->delay_ns = (uint64_t)(at_ns - lane->posted_ns);
	if (schedule->options->mode == MT_DEPENDENT) {
		/* What was awaited is still where it was before this gap was cut. */
		const int64_t think_ns =
			at_ns + (int64_t)(plan->cut_ns - cut_before_ns) - lane->awaited_ns;

		step->delay_ns = MT_MIN(step->delay_ns, (uint64_t)MT_MAX(think_ns, 0));
		lane->own_ns += step->delay_ns;
		plan->own_ns = MT_MAX(plan->own_ns, lane->own_ns);
	}
	lane->posted_ns = lane->awaited_ns = at_ns;
	plan->last_post_ns = MT_MAX(plan->last_post_ns, (uint64_t)at_ns);
	plan->last_event_ns = MT_MAX(plan->last_event_ns, (uint64_t)at_ns);
}

static int write_planned(struct mt_schedule *schedule, const struct held *held,
			 struct mt_error *err)
{
	struct mt_plan *plan = schedule->plan;
	struct lane *lane = &schedule->lanes[held->planned.lane];
	struct mt_step step = held->planned.step;
	const bool is_data = step.kind == MT_STEP_POST || step.kind == MT_STEP_SCATTER;
	const bool placed = held->aim_ns != MT_NO_TIME && held->clock->posted_ns != MT_NO_TIME;
	const int64_t at_ns = placed ? MT_MAX(0, held->aim_ns + held->clock->shift_ns) : 0;

	if (held->planned.kind == MT_TIMING_COMPLETION) {
		plan->last_event_ns = MT_MAX(plan->last_event_ns, (uint64_t)clamp_time(at_ns));
		return 0;
	}
	if (!is_data && step.flags & MT_STEP_UNSURE) {
		step.waited_ns = (uint32_t)MT_MIN(MT_MAX(at_ns - lane->awaited_ns, 0), UINT32_MAX);
		plan->unsure_waits++;
	}
	if (!is_data)
		lane->awaited_ns = MT_MAX(lane->awaited_ns, at_ns);
	else if (held->planned.kind != MT_TIMING_FOLLOWS)
		time_request(schedule, held, &step);
	if (!is_data && step.kind != MT_STEP_CHECK && !step.count)
		return 0;
	lane->end = is_data ? step.end : MT_NONE;
	return mt_script_add(plan->scripts.of_lane[held->planned.lane], &step, err);
}

/*
 * A post goes just ahead of the next completion, so the queue is as deep as the log shows. It
 * goes later only if its own completion came too long after that for the link to have been busy.
 */
static void aim_post(struct held *held)
{
	const struct mt_planned_step *planned = &held->planned;
	struct clock *clock = held->clock;
	int64_t aim_ns = clock->next_completion_ns;

	if (planned->at_ns != MT_NO_TIME) {
		aim_ns = MT_MAX(aim_ns, planned->at_ns - planned->most_ns);
		aim_ns = MT_MIN(aim_ns, planned->at_ns - planned->least_ns);
	}
	aim_ns = MT_MIN(aim_ns, clock->next_post_ns);
	held->aim_ns = MT_MAX(aim_ns, held->after_ns);
	/* A post with no later time to go by puts no bound on the posts before it. */
	if (aim_ns != MT_NO_TIME)
		clock->next_post_ns = held->aim_ns;
}

static int write_held(struct mt_schedule *schedule, size_t count, struct mt_error *err)
{
	struct held *const items = schedule->held.items;
	struct clock *clock;
	int ret = 0;

	if (!count)
		return 0;
	for (size_t cursor = 0; (clock = mt_map_next(&schedule->clocks, &cursor));) {
		clock->next_completion_ns = MT_NO_TIME;
		clock->next_post_ns = INT64_MAX;
	}
	for (size_t i = schedule->held.count; i--;) {
		if (items[i].planned.kind == MT_TIMING_COMPLETION)
			items[i].clock->next_completion_ns =
				items[i].aim_ns - items[i].planned.least_ns;
		else if (items[i].planned.kind == MT_TIMING_BETWEEN)
			aim_post(&items[i]);
	}
	for (size_t i = 0; i < count && !ret; i++)
		ret = write_planned(schedule, &items[i], err);
	schedule->held.count -= count;
	schedule->first_serial += count;
	memmove(items, items + count, schedule->held.count * sizeof(*items));
	return ret;
}

int mt_schedule_add(struct mt_schedule *schedule, const struct mt_planned_step *planned,
		    uint64_t *serial, struct mt_error *err)
{
	struct held held = { *planned, clock_of(schedule, planned->clock), 0,
			     clamp_time(planned->at_ns) };

	if (!held.clock)
		return mt_fail_memory(err);
	held.after_ns = held.clock->completed_ns;
	if (planned->kind == MT_TIMING_COMPLETION)
		held.clock->completed_ns = MT_MAX(held.clock->completed_ns, held.aim_ns);
	else if (planned->kind == MT_TIMING_AT && held.aim_ns != MT_NO_TIME)
		held.aim_ns -= planned->least_ns;
	if (serial)
		*serial = schedule->first_serial + schedule->held.count;
	if (!schedule->held.count && planned->kind != MT_TIMING_BETWEEN) {
		schedule->first_serial++;
		return write_planned(schedule, &held, err);
	}
	if (!mt_vec_reserve(&schedule->held, schedule->held.count + 1))
		return mt_fail_memory(err);
	schedule->held.items[schedule->held.count++] = held;
	return schedule->held.count == WINDOW ? write_held(schedule, WINDOW * 3 / 4, err) : 0;
}

void mt_schedule_complete(struct mt_schedule *schedule, uint64_t serial, int64_t at_ns)
{
	const uint64_t at = serial - schedule->first_serial;

	if (at < schedule->held.count && schedule->held.items[at].planned.kind == MT_TIMING_BETWEEN)
		schedule->held.items[at].planned.at_ns = clamp_time(at_ns);
}

int mt_schedule_finish(struct mt_schedule *schedule, struct mt_error *err)
{
	return write_held(schedule, schedule->held.count, err);
}
