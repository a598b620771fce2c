#include "replay/plan/cycles.h"

/* Past this many, the replay is left to give such waits up. */
#define DROPS_MAX (1U << 22)

struct lane {
	struct mt_script *script;
	const struct mt_step *step; /* the next; NULL after the last */
	uint64_t position; /* of that step */
	struct counter *awaited; /* NULL unless it is held up */
	struct lane *next; /* among those that can go on, or that wait for one counter */
	uint64_t visit; /* the last search that came by */
	MT_VEC(uint64_t) drops; /* positions, in order */
};

/* The sends of an end, the messages to one, or a flag. */
struct counter {
	uint64_t count;
	struct lane *poster; /* that counts it up; NULL if that is not one lane */
	struct lane *waiters;
};

struct trial {
	struct mt_plan *plan;
	struct lane *lanes, *ready;
	struct counter *sends, *receives; /* by end */
	struct counter *flags;
	struct mt_map flag_by_line; /* and side */
	uint64_t searches, drops;
};

static struct lane *lane_of(const struct trial *trial, uint32_t end)
{
	const uint32_t lane = end == MT_NONE ? MT_NONE : trial->plan->layout.ends.items[end].lane;

	return lane == MT_NONE ? NULL : &trial->lanes[lane];
}

static struct counter *flag_at(const struct trial *trial, uint32_t end, uint32_t line)
{
	return mt_map_get(&trial->flag_by_line, line, trial->plan->layout.ends.items[end].side);
}

static void make_ready(struct trial *trial, struct lane *lane)
{
	lane->awaited = NULL;
	lane->next = trial->ready;
	trial->ready = lane;
}

static void count_up(struct trial *trial, struct counter *counter, uint64_t count)
{
	counter->count = count;
	while (counter->waiters) {
		struct lane *lane = counter->waiters;

		counter->waiters = lane->next;
		make_ready(trial, lane);
	}
}

static void post(struct trial *trial, const struct mt_step *step)
{
	struct counter *receives =
		&trial->receives[mt_counting_end(&trial->plan->layout, step->to)];

	count_up(trial, &trial->sends[step->end], trial->sends[step->end].count + 1);
	if (mt_op_traits(step->op) & MT_OP_TAKES_RECV)
		count_up(trial, receives, receives->count + 1);
	if (step->flags & MT_STEP_AWAITED)
		count_up(trial, flag_at(trial, step->to, step->flag_line), step->imm);
}

/* NULL unless the step is a wait. */
static struct counter *counter_of(const struct trial *trial, const struct mt_step *step)
{
	switch (step->kind) {
	case MT_STEP_AWAIT_SENDS:
		return &trial->sends[step->end];
	case MT_STEP_AWAIT_RECEIVES:
		return &trial->receives[step->end];
	case MT_STEP_AWAIT_WRITE:
		return flag_at(trial, step->end, step->flag_line);
	default:
		return NULL;
	}
}

static int take_step(struct lane *lane, struct mt_error *err)
{
	const int ret = mt_script_next(lane->script, &lane->step, err);

	lane->position++;
	if (ret <= 0)
		lane->step = NULL;
	return MT_MIN(ret, 0);
}

static int run_lane(struct trial *trial, struct lane *lane, struct mt_error *err)
{
	int ret = 0;

	while (!ret && lane->step) {
		struct counter *counter = counter_of(trial, lane->step);

		if (counter && counter->count < lane->step->count) {
			lane->awaited = counter;
			lane->next = counter->waiters;
			counter->waiters = lane;
			break;
		}
		if (lane->step->kind == MT_STEP_POST)
			post(trial, lane->step);
		ret = take_step(lane, err);
	}
	return ret;
}

static bool is_unsure(const struct lane *lane)
{
	return lane->awaited && lane->step->flags & MT_STEP_UNSURE;
}

static int drop_wait(struct trial *trial, struct lane *lane, struct mt_error *err)
{
	struct counter *counter = lane->awaited;

	if (trial->drops < DROPS_MAX) {
		uint64_t *drop = mt_vec_push(&lane->drops);

		if (!drop)
			return mt_fail_memory(err);
		*drop = lane->position;
		trial->drops++;
	}
	count_up(trial, counter, counter->count);
	return take_step(lane, err);
}

/* Follows who waits for whom from an unsure wait, to a cycle or to a lane that has ended. */
static int break_cycle(struct trial *trial, struct lane *lane, struct mt_error *err)
{
	struct lane *last_unsure = lane, *next;
	bool dropped = false;
	int ret = 0;

	trial->searches++;
	for (; lane && lane->awaited && lane->visit != trial->searches;
	     lane = lane->awaited->poster) {
		lane->visit = trial->searches;
		last_unsure = is_unsure(lane) ? lane : last_unsure;
	}
	for (; !ret && lane && lane->awaited && lane->visit == trial->searches; lane = next) {
		next = lane->awaited->poster;
		lane->visit = 0;
		dropped |= is_unsure(lane);
		ret = is_unsure(lane) ? drop_wait(trial, lane, err) : 0;
	}
	return ret || dropped ? ret : drop_wait(trial, last_unsure, err);
}

/* A wait that is not unsure is for something planned before it, so those alone make no cycle. */
static int run(struct trial *trial, struct mt_error *err)
{
	const size_t count = trial->plan->layout.lanes.count;
	int ret = 0;

	for (size_t i = 0; i < count && !ret; i++) {
		trial->lanes[i].script = trial->plan->scripts.of_lane[i];
		make_ready(trial, &trial->lanes[i]);
		ret = mt_script_rewind(trial->lanes[i].script, err);
		ret = ret ? ret : take_step(&trial->lanes[i], err);
	}
	for (size_t at = 0, passed = 0; !ret && passed < count;) {
		struct lane *lane = trial->ready;

		if (lane) {
			trial->ready = lane->next;
			ret = run_lane(trial, lane, err);
			passed = 0;
		} else if (is_unsure(&trial->lanes[at])) {
			ret = break_cycle(trial, &trial->lanes[at], err);
		} else {
			at = (at + 1) % count;
			passed++;
		}
	}
	return ret;
}

static int copy_steps(struct mt_plan *plan, const struct lane *lane, struct mt_script *copy,
		      struct mt_error *err)
{
	const struct mt_step *next;
	uint64_t position = 0, regained_ns = 0, own_ns = 0;
	size_t dropped = 0;
	int ret = mt_script_rewind(lane->script, err);

	while (!ret && (ret = mt_script_next(lane->script, &next, err)) > 0) {
		struct mt_step step = *next;

		ret = 0;
		position++;
		if (dropped < lane->drops.count && position == lane->drops.items[dropped]) {
			dropped++;
			regained_ns += step.waited_ns;
			plan->awaited_writes -= step.kind == MT_STEP_AWAIT_WRITE;
			continue;
		}
		if (step.kind <= MT_STEP_SCATTER) {
			step.delay_ns += regained_ns;
			own_ns += step.delay_ns;
			regained_ns = 0;
		}
		ret = mt_script_add(copy, &step, err);
	}
	plan->own_ns = MT_MAX(plan->own_ns, own_ns);
	plan->circular_waits += dropped;
	return ret;
}

static int rewrite(const struct trial *trial, size_t index, struct mt_error *err)
{
	struct mt_script *copy = mt_script_new(trial->plan->scripts.file);
	const int ret = copy ? copy_steps(trial->plan, &trial->lanes[index], copy, err) :
			       mt_fail_memory(err);

	if (!ret)
		trial->plan->scripts.of_lane[index] = copy;
	free(ret ? copy : trial->lanes[index].script);
	return ret;
}

static bool find_posters(struct trial *trial, const struct mt_flags *flags)
{
	const struct mt_layout *layout = &trial->plan->layout;
	bool ok = true;

	for (uint32_t end = 0; end < layout->ends.count; end++) {
		trial->sends[end].poster = lane_of(trial, end);
		trial->receives[end].poster = lane_of(trial, layout->ends.items[end].peer);
	}
	for (size_t i = 0; ok && i < flags->list.count; i++) {
		const struct mt_flag *flag = flags->list.items[i];

		if (flag->target == MT_NONE)
			continue;
		trial->flags[i].poster = lane_of(trial, flag->writer->end);
		ok = mt_map_put(&trial->flag_by_line, flag->line,
				layout->ends.items[flag->target].side, &trial->flags[i]);
	}
	return ok;
}

int mt_break_cycles(const struct mt_scan *scan, struct mt_error *err)
{
	const size_t ends = scan->plan->layout.ends.count, lanes = scan->plan->layout.lanes.count;
	struct counter *counters = calloc(2 * ends + scan->flags.list.count, sizeof(*counters));
	struct trial trial = { .plan = scan->plan, .lanes = calloc(lanes, sizeof(struct lane)) };
	int ret = counters && trial.lanes ? 0 : mt_fail_memory(err);

	if (!ret) {
		trial.sends = counters;
		trial.receives = counters + ends;
		trial.flags = counters + 2 * ends;
		ret = find_posters(&trial, &scan->flags) ? run(&trial, err) : mt_fail_memory(err);
	}
	for (size_t i = 0; trial.lanes && i < lanes; i++) {
		if (!ret && trial.lanes[i].drops.count)
			ret = rewrite(&trial, i, err);
		free(trial.lanes[i].drops.items);
	}
	mt_map_free(&trial.flag_by_line, NULL);
	free(trial.lanes);
	free(counters);
	return ret;
}
