#include "replay/watch.h"

#include <poll.h>

#include "base/arch.h"
#include "base/units.h"

#define TICK_MS 100
/* While the peer may be waiting for a receive or for a check. */
#define EAGER_TICK_MS 1
/* A longer step of the clock means that this process was stopped, and the traffic with it. */
#define STEP_NS_MAX (5 * TICK_MS * MT_NS_PER_MS)
/* A link is allowed to be as slow as 1 Gb/s before the timeout begins to count. */
#define SLOWEST_NS_PER_BYTE 8
#define LAST_WORDS_NS (2 * MT_NS_PER_S)

struct watch {
	const struct mt_replay_config *session;
	struct mt_endpoint *endpoint;
	struct mt_worker_pool *pool; /* NULL once it is finished */
	struct mt_pool_state state;
	struct mt_grade *grade;
	uint64_t now_ns, idle_ns;

	struct mt_channel *channel; /* NULL when there is no peer, or no more to hear */
	struct mt_status peer;
	struct mt_grade peer_grade;
	struct mt_credits credits;
	uint64_t silent_ns, told_ns;
	int tick_ms;
	bool peer_done;
};

static bool is_busy(const struct watch *watch)
{
	return watch->idle_ns < (uint64_t)watch->session->timeout_ns +
					watch->state.burst_bytes * SLOWEST_NS_PER_BYTE;
}

static void pass_time(struct watch *watch)
{
	const uint64_t now_ns = mt_clock_ns(CLOCK_MONOTONIC);
	const uint64_t step_ns = MT_MIN(now_ns - watch->now_ns, STEP_NS_MAX);

	watch->now_ns = now_ns;
	watch->idle_ns += step_ns;
	watch->silent_ns += step_ns;
}

static int hear(struct watch *watch, struct mt_error *err)
{
	const int ret = mt_protocol_receive_status(watch->channel, watch->endpoint, &watch->peer,
						   &watch->peer_grade, err);

	if (ret < 0)
		return ret;
	watch->silent_ns = 0;
	watch->peer_done = ret;
	watch->peer.busy = watch->peer.busy && !watch->peer_done;
	if (watch->pool)
		mt_pool_set_peer_phase(watch->pool, watch->peer.phase);
	return 0;
}

/* Sleeps until the peer sends or the threads end, at most for one tick. */
static int listen_a_while(struct watch *watch, struct mt_error *err)
{
	const bool hearing = watch->channel && !watch->peer_done;
	struct pollfd fds[] = { { .fd = hearing ? watch->channel->fd : -1, .events = POLLIN },
				{ .fd = watch->pool ? mt_pool_fd(watch->pool) : -1,
				  .events = POLLIN } };

	poll(fds, MT_COUNT(fds), watch->tick_ms);
	pass_time(watch);
	if (!hearing)
		return 0;
	if (fds[0].revents)
		return hear(watch, err);
	if (watch->silent_ns < (uint64_t)watch->channel->timeout_ns)
		return 0;
	watch->channel->broken = true;
	return mt_fail(err, ETIMEDOUT, "the peer %s has been silent for %s (--timeout)",
		       watch->channel->name, mt_show_ns((double)watch->channel->timeout_ns).text);
}

static int tell(struct watch *watch, struct mt_error *err)
{
	const struct mt_status status = { watch->state.phase, is_busy(watch) };

	watch->told_ns = watch->now_ns;
	return mt_protocol_send_status(watch->channel, &status, watch->endpoint, &watch->credits,
				       err);
}

static void describe_stall(const struct watch *watch, struct mt_error *why)
{
	const struct mt_endpoint *endpoint = watch->endpoint;
	bool unreliable = false;
	uint64_t outstanding = watch->grade->counters.requests - watch->grade->counters.completed;

	for (size_t i = 0; i < endpoint->layout->ends.count; i++) {
		const struct mt_replay_qp *end = &endpoint->layout->ends.items[i];

		unreliable |=
			endpoint->qps[i].qp && end->type != MT_QP_RC &&
			endpoint->qps[i].received < end->receives * endpoint->layout->params.loops;
	}
	mt_error_set(
		why, "nothing has completed for %s (--timeout), with %s request%s outstanding%s",
		mt_show_ns((double)watch->idle_ns).text, mt_show_count(outstanding).text,
		mt_plural(outstanding), unreliable ? "; UC or UD messages may have been lost" : "");
}

/* Returns 0, 1 for a stall, or a negative errno if the peer failed. */
static int watch_pool(struct watch *watch, struct mt_error *err)
{
	const struct mt_replay_config *session = watch->session;
	int ret = 0;

	while (!ret && !watch->state.done && !*session->stop &&
	       watch->peer_grade.finish == MT_FINISHED) {
		const uint64_t progress = watch->state.progress;

		ret = listen_a_while(watch, err);
		watch->state = mt_pool_state(watch->pool);
		if (watch->state.progress != progress)
			watch->idle_ns = 0;
		if (!ret && watch->channel &&
		    watch->now_ns - watch->told_ns >= (uint64_t)watch->tick_ms * MT_NS_PER_MS / 2)
			ret = tell(watch, err);
		if (session->progress)
			session->progress(session->arg, watch->state.requests);
		if (!ret && !watch->state.done && !is_busy(watch) && !watch->peer.busy)
			ret = 1;
	}
	return ret;
}

/* Each side keeps its queues until the other is done too. */
static int part(struct watch *watch, struct mt_error *err)
{
	const bool cut_short = watch->grade->finish != MT_FINISHED;
	const uint64_t patience_ns =
		cut_short ? LAST_WORDS_NS : (uint64_t)watch->session->timeout_ns;
	int ret = tell(watch, err);

	if (!ret)
		ret = mt_protocol_send_done(watch->channel, watch->grade, err);
	watch->idle_ns = 0;
	while (!ret && !watch->peer_done) {
		ret = listen_a_while(watch, err);
		if (watch->peer.busy && !cut_short)
			watch->idle_ns = 0;
		if (!ret && !watch->peer_done && !cut_short && *watch->session->stop)
			return mt_fail(err, EINTR, "interrupted");
		if (!ret && !watch->peer_done && watch->idle_ns > patience_ns)
			return cut_short ? 0 :
					   mt_fail(err, ETIMEDOUT,
						   "the peer %s has stalled (--timeout)",
						   watch->channel->name);
	}
	return ret ? ret : mt_grade_merge(watch->grade, &watch->peer_grade, err);
}

static int choose_tick(const struct mt_layout *layout, uint32_t side)
{
	bool eager = layout->params.verify;

	for (size_t i = 0; i < layout->rqs.count; i++) {
		const struct mt_replay_rq *rq = &layout->rqs.items[i];

		eager |= rq->side == side && rq->receives * layout->params.loops > rq->depth;
	}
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
		.credits.told = calloc(endpoint->layout->rqs.count + 1, sizeof(uint64_t)),
		.now_ns = mt_clock_ns(CLOCK_MONOTONIC),
		.tick_ms = channel ? choose_tick(endpoint->layout, endpoint->side) : TICK_MS,
	};
	struct mt_error err;
	int ret = watch.credits.told ? 0 : mt_fail_memory(&err);

	if (channel)
		channel->stop = NULL; /* a stop is told to the peer, with the grade so far */
	if (!ret) {
		mt_pool_start(pool);
		ret = watch_pool(&watch, &err);
	}
	mt_pool_finish(pool, grade);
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
	/* If the peer is gone, report that and not the requests that failed because of it. */
	if (ret < 0 && grade->finish != MT_INTERRUPTED) {
		grade->finish = ret == -EINTR ? MT_INTERRUPTED : MT_BROKEN;
		grade->why = err;
	}
	mt_grade_free(&watch.peer_grade);
	free(watch.credits.told);
}
