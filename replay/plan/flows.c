#include "replay/plan/flows.h"

#include "replay/plan/access.h"

#define RQ_DEPTH_MIN 64U
/* A peer learns of new receives only every millisecond or so, so its receive queues are deep. */
#define REMOTE_RECEIVES (1U << 19)
#define REMOTE_RQ_DEPTH_MAX 8192U

static int add_rq(struct mt_arranger *arranger, const struct mt_queue_usage *usage,
		  struct mt_replay_qp *end)
{
	const struct mt_limits *limits = arranger->scan->options->limits;
	const struct mt_queue *srq = usage && (!limits || limits->srqs) ? usage->queue->srq : NULL;
	const uint32_t fresh = (uint32_t)arranger->layout->rqs.count;
	struct mt_replay_rq *rq;

	end->rq = fresh;
	if (srq) {
		const int ret = mt_arranger_share(
			arranger, mt_shared_key(arranger, MT_SHARED_SRQ, 0, end->side), srq->index,
			fresh, &end->rq);

		if (ret || end->rq != fresh)
			return ret;
	}
	rq = mt_vec_push(&arranger->layout->rqs);
	if (!rq)
		return mt_fail_memory(arranger->err);
	*rq = (struct mt_replay_rq){
		.side = end->side,
		.shared = srq || end->is_dc_target,
		.room_bytes = 1,
		.buffers = usage ? mt_receive_buffers(arranger->scan, usage->queue) : 1
	};
	return 0;
}

/* Counts the hosts that send to a receive queue. */
static int add_sender(struct mt_arranger *arranger, struct mt_replay_flow flow)
{
	const struct mt_replay_qp *end = mt_end_at(arranger, flow.to);
	struct mt_replay_rq *rq = &arranger->layout->rqs.items[end->rq];
	uint32_t nth;
	const int ret = mt_arranger_share(
		arranger, mt_shared_key(arranger, MT_SHARED_SENDER, end->rq, rq->side),
		mt_side_of(arranger->layout, flow.from)->host, rq->senders, &nth);

	rq->senders += nth == rq->senders;
	return ret;
}

static int add_route(struct mt_arranger *arranger, struct mt_replay_flow flow)
{
	struct mt_replay_route *route = mt_vec_push(&arranger->layout->routes);

	if (!route)
		return mt_fail_memory(arranger->err);
	*route = (struct mt_replay_route){ flow.from, flow.to, flow.count > 0 };
	return 0;
}

int mt_add_flow(struct mt_arranger *arranger, struct mt_replay_flow flow)
{
	struct mt_replay_qp *end = mt_end_at(arranger, flow.to);
	const uint32_t header_bytes = end->type == MT_QP_UD ? MT_GRH_BYTES : 0;
	int ret = mt_type_is_connected(end->type) ? 0 : add_route(arranger, flow);
	struct mt_replay_rq *rq;

	if (!ret && flow.count && end->rq == MT_NONE)
		ret = add_rq(arranger, flow.receiver, end);
	if (ret || !flow.count)
		return ret;
	rq = &arranger->layout->rqs.items[end->rq];
	end->receives += flow.count;
	if (end->counted_at != MT_NONE)
		mt_end_at(arranger, end->counted_at)->others_receives += flow.count;
	rq->receives += flow.count;
	rq->room_bytes = MT_MAX(rq->room_bytes, flow.largest_bytes + header_bytes);
	rq->depth = MT_MIN(rq->depth + 2 * mt_end_at(arranger, flow.from)->depth, MT_DEPTH_MAX);
	return add_sender(arranger, flow);
}

void mt_size_rqs(const struct mt_arranger *arranger)
{
	const struct mt_plan_options *options = arranger->scan->options;
	struct mt_layout *layout = arranger->layout;

	for (size_t i = 0; i < layout->rqs.count; i++) {
		struct mt_replay_rq *rq = &layout->rqs.items[i];
		const uint32_t host = layout->sides.items[rq->side].host;
		const bool own =
			rq->senders == 1 &&
			mt_map_get(&arranger->shared,
				   mt_shared_key(arranger, MT_SHARED_SENDER, (uint32_t)i, rq->side),
				   host);
		const uint64_t remote = MT_MIN(REMOTE_RECEIVES * arranger->scan->plan->ranks.count /
						       2 / layout->rqs.count,
					       REMOTE_RQ_DEPTH_MAX);
		const uint64_t depth =
			MT_MAX(MT_MAX(rq->depth, rq->senders), own ? RQ_DEPTH_MIN : remote);

		rq->depth = (uint32_t)MT_MIN(MT_MIN(depth, arranger->depth_max),
					     rq->receives * options->loops);
		rq->senders = own ? 0 : rq->senders;
	}
}
