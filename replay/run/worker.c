/* A thread's loop: of the lanes that can go on, the one that is due first posts. */
#include "replay/run/worker.h"

static enum mt_mode mode_of(const struct mt_worker *worker)
{
	return worker->endpoint->layout->params.mode;
}

static int next_loop(struct mt_worker *worker, struct mt_cursor *cursor)
{
	int ret;

	cursor->loop++;
	cursor->offset_ns = 0;
	ret = mt_script_rewind(cursor->script, &worker->grade.why);
	if (!ret)
		ret = mt_cursor_step(worker, cursor);
	if (!cursor->step)
		cursor->loop = worker->endpoint->layout->params.loops;
	return ret;
}

/* Numbers wrap, so one that is less than half the range ahead counts as later. */
static bool has_flag_come(const struct mt_endpoint *endpoint, const struct mt_cursor *cursor)
{
	const struct mt_step *step = cursor->step;
	const volatile uint32_t *flag =
		mt_flag_at(endpoint, step->end, step->flag_line * MT_FLAG_LINE_BYTES);
	/* Devices differ in the byte order of an atomic's word. A write leaves the second half 0.
	 */
	const uint32_t landed = le32toh(flag[0]) | be32toh(flag[1]);
	const uint32_t ahead = landed - (uint32_t)step->count - cursor->loop * step->flag_stride;

	return step->flag_width == 1 ? (int8_t)ahead >= 0 : (int32_t)ahead >= 0;
}

static bool has_come(const struct mt_worker *worker, const struct mt_cursor *cursor)
{
	const struct mt_step *step = cursor->step;
	const struct mt_replay_qp *end = &worker->endpoint->layout->ends.items[step->end];
	const struct mt_live_qp *qp = &worker->endpoint->qps[step->end];

	if (step->kind == MT_STEP_AWAIT_WRITE)
		return has_flag_come(worker->endpoint, cursor);
	if (step->kind == MT_STEP_AWAIT_SENDS)
		return qp->completed - qp->drains >= cursor->loop * end->sends + step->count;
	return qp->received + qp->others_received >=
	       cursor->loop * mt_counted_receives(end) + step->count;
}

/* A lane's patience halves each time, so however wrong the inferences are, the replay ends. */
static bool gives_up(struct mt_worker *worker, struct mt_cursor *cursor)
{
	const uint64_t patience_ns = cursor->step->delay_ns >> MT_MIN(cursor->given_up, 63);
	struct mt_pacer *pacer = &worker->pacer;

	if (!(cursor->step->flags & MT_STEP_UNSURE) || !worker->running)
		return false;
	mt_pacer_read(pacer);
	mt_worker_progress(worker);
	if (!cursor->unsure_since)
		cursor->unsure_since = pacer->now;
	if (mt_pacer_ns(pacer, cursor->unsure_since, pacer->now) < patience_ns)
		return false;
	cursor->given_up++;
	worker->grade.counters.waits_given_up++;
	return true;
}

static void block(const struct mt_worker *worker, struct mt_cursor *cursor)
{
	if (!cursor->blocked_sweep)
		cursor->blocked_sweep = worker->sweep;
}

/* Whether the completion came late, or was already in the CQ and only not yet polled. */
static bool unblock(const struct mt_worker *worker, struct mt_cursor *cursor)
{
	const bool waited = cursor->blocked_sweep && worker->sweep > cursor->blocked_sweep + 1;

	cursor->blocked_sweep = 0;
	return waited;
}

static void set_due(struct mt_worker *worker, struct mt_cursor *cursor)
{
	const uint64_t delay_ns = cursor->step->delay_ns;
	const double loop_ns = (double)worker->endpoint->layout->params.loop_ns;

	cursor->offset_ns += delay_ns;
	if (mode_of(worker) != MT_DEPENDENT) {
		cursor->due = mt_pacer_after(&worker->pacer, 0,
					     cursor->loop * loop_ns + (double)cursor->offset_ns);
		return;
	}
	/* Think times add up from where the lane last waited, so our own costs are not in them. */
	if (unblock(worker, cursor))
		cursor->due = mt_pacer_read(&worker->pacer) - worker->pool->start;
	cursor->due = mt_pacer_after(&worker->pacer, cursor->due, (double)delay_ns);
}

/* Goes on until the lane has a batch, has to wait, or is at its end. */
static int advance(struct mt_worker *worker, struct mt_cursor *cursor)
{
	int ret = 0;

	while (!ret && !cursor->batch.count) {
		if (!cursor->step) {
			if (cursor->loop + 1 >= worker->endpoint->layout->params.loops)
				break;
			ret = next_loop(worker, cursor);
		} else if (cursor->step->kind <= MT_STEP_SCATTER) {
			set_due(worker, cursor);
			ret = mt_batch_build(worker, cursor);
		} else if (cursor->step->kind != MT_STEP_CHECK &&
			   (has_come(worker, cursor) || gives_up(worker, cursor))) {
			cursor->unsure_since = 0;
			ret = mt_worker_stopping(worker) ? -ECANCELED :
							   mt_cursor_step(worker, cursor);
		} else {
			block(worker, cursor);
			break;
		}
	}
	return ret;
}

int mt_worker_prepare(struct mt_worker *worker)
{
	int ret = 0;

	for (size_t i = 0; i < worker->cursors.count && !ret; i++) {
		struct mt_cursor *cursor = &worker->cursors.items[i];

		ret = mt_script_rewind(cursor->script, &worker->grade.why);
		if (!ret)
			ret = mt_cursor_step(worker, cursor);
		if (!ret)
			ret = advance(worker, cursor);
	}
	return ret;
}

/* What the lanes are ready for. */
struct outlook {
	struct mt_cursor *first;
	const struct mt_step *check;
	uint32_t blocked; /* not counting those at a check */
};

static int look_ahead(struct mt_worker *worker, struct outlook *outlook)
{
	*outlook = (struct outlook){ 0 };
	for (size_t i = 0; i < worker->cursors.count; i++) {
		struct mt_cursor *cursor = &worker->cursors.items[i];
		const int ret = advance(worker, cursor);
		const struct mt_batch *batch = &cursor->batch;

		if (ret)
			return ret;
		if (batch->count &&
		    mt_qp_has_room(&worker->endpoint->qps[batch->end], batch->count)) {
			if (!outlook->first || cursor->due < outlook->first->due)
				outlook->first = cursor;
		} else if (!batch->count && cursor->step && cursor->step->kind == MT_STEP_CHECK) {
			outlook->check = cursor->step;
		} else if (batch->count || cursor->step) {
			block(worker, cursor);
			outlook->blocked++;
		}
	}
	return 0;
}

static int do_chores(struct mt_worker *worker, struct mt_cursor *cursor, uint64_t due)
{
	int ret = mt_worker_poll(worker);

	if (!ret)
		ret = mt_script_read_ahead(cursor->script, &worker->grade.why);
	mt_pacer_chore_done(&worker->pacer);
	if (worker->endpoint->layout->params.naps)
		mt_worker_nap(worker, mt_pacer_ns(&worker->pacer, worker->pacer.now, due));
	mt_worker_progress(worker);
	return ret;
}

static int post_when_due(struct mt_worker *worker, const struct outlook *outlook, uint64_t start)
{
	struct mt_cursor *cursor = outlook->first;
	const uint64_t due = start + MT_MIN(cursor->due, UINT64_MAX - start);
	struct mt_pacer *pacer = &worker->pacer;
	int ret;

	if (mode_of(worker) == MT_ASAP)
		mt_pacer_read(pacer);
	else if (!mt_pacer_reach(pacer, due, !outlook->blocked && !worker->watched_count))
		return do_chores(worker, cursor, due);
	if (!mt_batch_take_receives(worker, &cursor->batch)) {
		block(worker, cursor);
		return mt_worker_wait(worker);
	}
	ret = mt_batch_post(worker, &cursor->batch);
	if (ret || mode_of(worker) == MT_ASAP)
		return ret;
	if (unblock(worker, cursor) && mode_of(worker) == MT_DEPENDENT)
		cursor->due = pacer->now - start;
	if (!mt_hist_add(&worker->grade.lateness_ns, mt_pacer_ns(pacer, due, pacer->now)))
		return mt_fail_memory(&worker->grade.why);
	return 0;
}

/* Under verify there is one thread, so all the lanes of this host are at the check. */
static int pass_check(struct mt_worker *worker, const struct mt_step *check)
{
	int ret = mt_checkpoint(worker, check);

	for (size_t i = 0; i < worker->cursors.count && !ret; i++) {
		if (worker->cursors.items[i].step)
			ret = mt_cursor_step(worker, &worker->cursors.items[i]);
	}
	return ret;
}

int mt_worker_run(struct mt_worker *worker)
{
	const uint64_t start = worker->pool->start;
	struct outlook outlook;
	int ret = 0;

	worker->running = true;
	/* Times count from the start, and a quicker host could end a wait before it. */
	while (mode_of(worker) != MT_TIMED && !mt_pacer_reach(&worker->pacer, start, false))
		continue;
	while (!ret) {
		ret = mt_worker_stopping(worker) ? -ECANCELED : look_ahead(worker, &outlook);
		if (ret)
			break;
		if (outlook.first)
			ret = post_when_due(worker, &outlook, start);
		else if (outlook.check && !outlook.blocked)
			ret = pass_check(worker, outlook.check);
		else if (outlook.blocked || worker->watched_count)
			ret = mt_worker_wait(worker);
		else
			break;
	}
	return ret;
}
