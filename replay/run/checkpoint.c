/* --verify: stops all traffic of all hosts, so that what has arrived can be checked. */
#include "base/arch.h"
#include "replay/run/worker.h"

/* A UC write completes when it is sent, so it may still be on its way. */
#define IN_FLIGHT_NS MT_NS_PER_S

static int drain(struct mt_worker *worker, uint32_t end)
{
	struct mt_live_qp *qp = &worker->endpoint->qps[end];
	int ret = 0;

	while (!ret && qp->unsignaled && !mt_qp_has_room(qp, 1))
		ret = mt_worker_wait(worker);
	if (!ret && qp->unsignaled)
		ret = mt_post_drain(worker, end);
	while (!ret && qp->completed != qp->posted)
		ret = mt_worker_wait(worker);
	return ret;
}

static int meet_peer(struct mt_worker *worker)
{
	struct mt_worker_pool *pool = worker->pool;
	const uint64_t phase = ++pool->phase;
	int ret = 0;

	mt_worker_progress(worker);
	while (!ret && !pool->endpoint->looped_back && pool->peer_phase < phase)
		ret = mt_worker_wait(worker);
	return ret;
}

static int check_side(struct mt_worker *worker, const struct mt_step *check, uint32_t side,
		      bool unreliable)
{
	const uint64_t deadline_ns = mt_clock_ns(CLOCK_MONOTONIC) + (unreliable ? IN_FLIGHT_NS : 0);
	int ret;

	while ((ret = mt_verify_sink(worker, check, side)) == -EREMOTEIO &&
	       mt_clock_ns(CLOCK_MONOTONIC) < deadline_ns) {
		ret = mt_worker_wait(worker);
		if (ret)
			return ret;
	}
	return ret ? ret : mt_verify_counter(worker, check, side);
}

int mt_checkpoint(struct mt_worker *worker, const struct mt_step *check)
{
	const struct mt_endpoint *endpoint = worker->endpoint;
	bool unreliable = false;
	int ret = 0;

	for (uint32_t i = 0; i < endpoint->layout->ends.count && !ret; i++) {
		const struct mt_replay_qp *end = &endpoint->layout->ends.items[i];

		unreliable |= end->type == MT_QP_UC;
		if (endpoint->qps[i].qp && end->type != MT_QP_UD)
			ret = drain(worker, i);
	}
	if (!ret)
		ret = meet_peer(worker);
	for (uint32_t side = 0; side < endpoint->layout->sides.count && !ret; side++) {
		if (mt_side_is_here(endpoint->layout, side))
			ret = check_side(worker, check, side, unreliable);
	}
	return ret ? ret : meet_peer(worker);
}
