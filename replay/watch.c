#include "replay/watch.h"

#include <poll.h>

#include "base/arch.h"
#include "base/units.h"

#define TICK_MS (MT_HEARTBEAT_NS / MT_NS_PER_MS)
/* While another host may be waiting for a receive or for a check. */
#define EAGER_TICK_MS 1
/* A link is allowed to be as slow as 1 Gb/s before the timeout begins to count. */
#define SLOWEST_NS_PER_BYTE 8
/* Between heartbeats, a count of receives is told once it has moved by this part of a window. */
#define WINDOW_PARTS 4

struct told_receives {
	uint64_t posted, taken;
};

struct watch {
	const struct mt_replay_config *session;
	struct mt_endpoint *endpoint;
	struct mt_worker_pool *pool; /* NULL once it is finished */
	struct mt_worker_pool_state state;
	struct mt_grade *grade;
	uint64_t now_ns, idle_ns;

	struct mt_channel *channel; /* to the coordinator; NULL when looped back */
	struct mt_status own, whole;
	struct mt_grade whole_grade;
	struct told_receives *told; /* by receive queue */
	uint32_t next_rq;
	uint64_t silent_ns, told_ns;
	int tick_ms;
	bool all_done;
};

static bool is_busy(const struct watch *watch)
{
	return watch->idle_ns < (uint64_t)watch->session->timeout_ns +
					watch->state.burst_bytes * SLOWEST_NS_PER_BYTE;
}

static int hear(struct watch *watch, struct mt_error *err)
{
	const struct mt_status *whole = &watch->whole;
	const int news =
		mt_protocol_receive_news(watch->channel, watch->endpoint->layout->rqs.count,
					 &watch->whole, &watch->whole_grade, err);

	watch->silent_ns = 0;
	watch->all_done = news == MT_NEWS_DONE;
	if (news != MT_NEWS_STATUS)
		return MT_MIN(news, 0);
	for (uint32_t i = 0; i < whole->credit_count; i++)
		watch->endpoint->rqs[whole->credits[i].rq].granted = whole->credits[i].count;
	if (watch->pool)
		mt_worker_pool_set_peer_phase(watch->pool, whole->phase);
	return 0;
}

/* Sleeps until the coordinator sends or the threads end, at most for one tick. */
static int listen_a_while(struct watch *watch, struct mt_error *err)
{
	struct pollfd fds[] = {
		{ .fd = watch->channel ? watch->channel->fd : -1, .events = POLLIN },
		{ .fd = watch->pool ? mt_worker_pool_fd(watch->pool) : -1, .events = POLLIN }
	};
	uint64_t step_ns;

	poll(fds, MT_COUNT(fds), watch->tick_ms);
	step_ns = mt_time_running(&watch->now_ns);
	watch->idle_ns += step_ns;
	watch->silent_ns += step_ns;
	if (!watch->channel)
		return 0;
	return fds[0].revents ? hear(watch, err) :
				mt_channel_check_silence(watch->channel, watch->silent_ns, err);
}

static void add_credit(struct mt_status *status, struct mt_credit credit, uint64_t least,
		       uint64_t *told)
{
	if (credit.count < *told + least)
		return;
	*told = credit.count;
	status->credits[status->credit_count++] = credit;
}

static void list_credits(struct watch *watch, bool all)
{
	const struct mt_layout *layout = watch->endpoint->layout;

	watch->own.credit_count = 0;
	for (size_t seen = 0;
	     seen < layout->rqs.count && watch->own.credit_count + 2 <= MT_CREDITS_MAX; seen++) {
		const uint32_t index = watch->next_rq;
		const struct mt_replay_rq *rq = &layout->rqs.items[index];
		const struct mt_live_rq *live = &watch->endpoint->rqs[index];
		const uint64_t least = all ? 1 : MT_DIV_UP(mt_rq_window(rq), WINDOW_PARTS);

		watch->next_rq = (uint32_t)((index + 1) % layout->rqs.count);
		if (!mt_rq_needs_credits(layout, rq))
			continue;
		add_credit(&watch->own, (struct mt_credit){ index, MT_CREDIT_POSTED, live->posted },
			   least, &watch->told[index].posted);
		add_credit(&watch->own, (struct mt_credit){ index, MT_CREDIT_TAKEN, live->taken },
			   least, &watch->told[index].taken);
	}
}

static int tell(struct watch *watch, struct mt_error *err)
{
	const bool due = watch->now_ns - watch->told_ns >= MT_HEARTBEAT_NS / 2 ||
			 watch->state.phase != watch->own.phase;
	const bool at_rest = watch->state.requests == watch->own.requests;

	/* A host that has stopped posting may be waiting for just the few that are not yet told. */
	list_credits(watch, due || (at_rest && watch->idle_ns));
	watch->own.requests = watch->state.requests;
	if (!due && !watch->own.credit_count)
		return 0;
	watch->own.phase = watch->state.phase;
	watch->own.busy = is_busy(watch);
	watch->told_ns = watch->now_ns;
	return mt_protocol_send_status(watch->channel, &watch->own, err);
}

static void describe_stall(const struct watch *watch, struct mt_error *why)
{
	const struct mt_endpoint *endpoint = watch->endpoint;
	bool unreliable = false;
	uint64_t outstanding = watch->grade->counters.requests - watch->grade->counters.completed;

	for (size_t i = 0; i < endpoint->layout->ends.count; i++) {
		const struct mt_replay_qp *end = &endpoint->layout->ends.items[i];

		unreliable |=
			endpoint->qps[i].qp && !mt_type_is_reliable(end->type) &&
			endpoint->qps[i].received < end->receives * endpoint->layout->params.loops;
	}
	mt_error_set(
		why, "nothing has completed for %s (--timeout), with %s request%s outstanding%s",
		mt_show_ns((double)watch->idle_ns).text, mt_show_count(outstanding).text,
		mt_plural(outstanding), unreliable ? "; UC or UD messages may have been lost" : "");
}

/* Returns 0, 1 for a stall, or a negative errno if the coordinator failed. */
static int watch_pool(struct watch *watch, struct mt_error *err)
{
	const struct mt_replay_config *session = watch->session;
	int ret = 0;

	while (!ret && !watch->state.done && !*session->stop && !watch->whole.stop &&
	       !watch->all_done) {
		const uint64_t progress = watch->state.progress;

		ret = listen_a_while(watch, err);
		watch->state = mt_worker_pool_state(watch->pool);
		if (watch->state.progress != progress)
			watch->idle_ns = 0;
		if (!ret && watch->channel && !watch->all_done)
			ret = tell(watch, err);
		if (session->progress)
			session->progress(session->arg,
					  MT_MAX(watch->state.requests, watch->whole.requests));
		if (!ret && !watch->state.done && !is_busy(watch) && !watch->whole.busy)
			ret = 1;
	}
	return ret;
}

/* Each host keeps its queues until all are done. Its own reason for ending is the better told. */
static int part(struct watch *watch, struct mt_error *err)
{
	struct mt_grade *grade = watch->grade;
	int ret = watch->all_done ? 0 : mt_protocol_send_done(watch->channel, grade, err);

	while (!ret && !watch->all_done) {
		watch->own.stop = *watch->session->stop != 0;
		ret = tell(watch, err);
		if (!ret)
			ret = listen_a_while(watch, err);
		if (watch->session->progress)
			watch->session->progress(watch->session->arg, watch->whole.requests);
	}
	if (ret)
		return ret;
	if (grade->finish != MT_FINISHED && !watch->channel->in_process) {
		watch->whole_grade.finish = grade->finish;
		watch->whole_grade.why = grade->why;
	}
	mt_grade_free(grade);
	*grade = watch->whole_grade;
	watch->whole_grade = (struct mt_grade){ 0 };
	watch->channel->broken = true;
	return 0;
}

static int choose_tick(const struct mt_layout *layout)
{
	bool eager = layout->params.verify;

	for (size_t i = 0; i < layout->rqs.count; i++)
		eager |= mt_rq_needs_credits(layout, &layout->rqs.items[i]);
	return eager ? EAGER_TICK_MS : TICK_MS;
}

void mt_watch(struct mt_worker_pool *pool, struct mt_endpoint *endpoint, struct mt_channel *channel,
	      const struct mt_replay_config *session, struct mt_grade *grade)
{
	struct watch watch = {
		.session = session,
		.endpoint = endpoint,
		.pool = pool,
		.grade = grade,
		.channel = channel,
		.told = calloc(endpoint->layout->rqs.count + 1, sizeof(struct told_receives)),
		.now_ns = mt_clock_ns(CLOCK_MONOTONIC),
		.tick_ms = channel ? choose_tick(endpoint->layout) : TICK_MS,
	};
	struct mt_error err;
	int ret = watch.told ? 0 : mt_fail_memory(&err);

	if (channel)
		channel->stop = NULL; /* a stop is told to the coordinator, with the grade so far */
	if (!ret) {
		mt_worker_pool_start(pool);
		ret = watch_pool(&watch, &err);
	}
	mt_worker_pool_finish(pool, grade);
	watch.pool = NULL;
	if (ret > 0) {
		describe_stall(&watch, &err);
		mt_grade_end(grade, MT_FAULTED, &err);
	} else if (*session->stop && !watch.state.done) {
		mt_error_set(&err, "interrupted");
		mt_grade_end(grade, MT_INTERRUPTED, &err);
	}
	if (ret >= 0 && channel)
		ret = part(&watch, &err);
	/* If a peer is gone, report that and not the requests that failed because of it. */
	if (ret < 0 && grade->finish != MT_INTERRUPTED) {
		grade->finish = MT_BROKEN;
		grade->why = err;
	}
	mt_grade_free(&watch.whole_grade);
	free(watch.told);
}
