#include "replay/plan/arrange.h"

#include "replay/plan/attributes.h"
#include "replay/plan/flows.h"

#define MANY_ENDS 1024U

static mt_place place_at(const struct mt_arranger *arranger, uint32_t end)
{
	return mt_place_of_side(arranger->scan->plan, mt_end_at(arranger, end)->side);
}

static int find_poster(struct mt_arranger *arranger, struct mt_queue_usage *usage)
{
	const struct mt_origin *origin = usage->queue->origin;

	if (!usage->poster)
		usage->poster = mt_scan_find_poster(arranger->scan, origin, 0, true);
	if (!usage->poster)
		usage->poster = mt_scan_poster(arranger->scan, origin, 0);
	return usage->poster ? 0 : mt_fail_memory(arranger->err);
}

/* Ends whose CQ is not known share one for each thread, and stand-ins another. */
static int find_cq(struct mt_arranger *arranger, const struct mt_queue_usage *usage, uint32_t cqn,
		   const struct mt_replay_qp *end, uint32_t *cq)
{
	const bool known = cqn != MT_NO_NUMBER;
	const uint64_t key = mt_shared_key(
		arranger, known ? MT_SHARED_CQ : MT_SHARED_SPARE_CQ,
		known ? usage->queue->origin->index : usage->poster->index, end->side);
	const int ret = mt_arranger_share(arranger, key, known ? cqn : end->stand_in,
					  arranger->layout->params.cqs, cq);

	arranger->layout->params.cqs += *cq == arranger->layout->params.cqs;
	return ret;
}

static int find_cqs(struct mt_arranger *arranger, const struct mt_queue_usage *usage,
		    struct mt_replay_qp *end)
{
	const uint32_t send = end->stand_in ? MT_NO_NUMBER : usage->queue->send_cqn;
	const uint32_t recv = end->stand_in ? MT_NO_NUMBER : usage->queue->recv_cqn;
	const int ret =
		find_cq(arranger, usage, send == MT_NO_NUMBER ? recv : send, end, &end->send_cq);

	return ret ? ret :
		     find_cq(arranger, usage, recv == MT_NO_NUMBER ? send : recv, end,
			     &end->recv_cq);
}

/* Adds the end of a usage, or a stand-in that faces it. */
static int add_end(struct mt_arranger *arranger, struct mt_queue_usage *usage, bool stand_in,
		   uint32_t side, uint32_t *index)
{
	struct mt_plan *plan = arranger->scan->plan;
	struct mt_replay_qp_source *source;
	struct mt_replay_qp *end;
	int ret;

	if (plan->layout.ends.count == MT_ENDS_MAX)
		return mt_fail(
			arranger->err, E2BIG,
			"the replay needs more than %u QPs; choose some with --qpn, --from or --to",
			MT_ENDS_MAX);
	*index = (uint32_t)plan->layout.ends.count;
	end = mt_vec_push(&plan->layout.ends);
	source = mt_vec_push(&plan->sources);
	if (!end || !source)
		return mt_fail_memory(arranger->err);
	*end = (struct mt_replay_qp){ .type = usage->type,
				      .side = side,
				      .peer = MT_NONE,
				      .lane = MT_NONE,
				      .rq = MT_NONE,
				      .counted_at = MT_NONE,
				      .depth = 1,
				      .sges = 1,
				      .stand_in = stand_in,
				      .is_dc_target = usage->type == MT_QP_DC &&
						      stand_in == !!usage->sends };
	if (!stand_in) {
		*source = (struct mt_replay_qp_source){ usage->queue->origin, usage->queue->number,
							usage->peer_inferred };
		plan->guessed_types += usage->queue->type_guessed || !usage->queue->type;
		plan->shared_queues += usage->several_posters;
	}
	mt_copy_attributes(arranger->scan, usage, arranger->depth_max, end);
	ret = find_poster(arranger, usage);
	return ret ? ret : find_cqs(arranger, usage, end);
}

/* facing is the place of its other end, or MT_NONE. */
static int add_own_end(struct mt_arranger *arranger, struct mt_queue_usage *usage, mt_place facing)
{
	uint32_t side;
	mt_place place;
	int ret = mt_place_end(&arranger->placement, usage, facing, &place, arranger->err);

	if (!ret)
		ret = mt_placement_side(&arranger->placement, place, usage->queue->origin, &side,
					arranger->err);
	return ret ? ret : add_end(arranger, usage, false, side, &usage->end);
}

static int find_stand_in_side(struct mt_arranger *arranger, const struct mt_queue_usage *usage,
			      const struct mt_connection *connection, uint32_t *side)
{
	const struct mt_queue *peer = mt_connection_peer(connection, MT_PEER_AMBIGUOUS);
	mt_place place;
	const int ret = mt_place_stand_in(&arranger->placement, connection,
					  place_at(arranger, usage->end), &place, arranger->err);

	return ret ? ret :
		     mt_placement_side(&arranger->placement, place,
				       (peer ? peer : usage->queue)->origin, side, arranger->err);
}

/* Adds the stand-in that sends to a usage's end, or is connected to it. */
static int add_stand_in(struct mt_arranger *arranger, struct mt_queue_usage *usage)
{
	uint32_t side;
	const int ret = find_stand_in_side(arranger, usage, usage->connection, &side);

	return ret ? ret : add_end(arranger, usage, true, side, &usage->sender);
}

static void connect_ends(struct mt_arranger *arranger, uint32_t a, uint32_t b)
{
	mt_end_at(arranger, a)->peer = b;
	mt_end_at(arranger, b)->peer = a;
}

static int add_connection(struct mt_arranger *arranger, struct mt_queue_usage *usage)
{
	int ret = add_own_end(arranger, usage, MT_NONE);

	if (ret)
		return ret;
	if (usage->peer) {
		if (usage->peer != usage)
			ret = add_own_end(arranger, usage->peer, place_at(arranger, usage->end));
		usage->sender = usage->peer->end;
		usage->peer->sender = usage->end;
		arranger->scan->plan->inferred_pairs += usage->peer_inferred;
	} else {
		ret = add_stand_in(arranger, usage);
	}
	if (!ret)
		connect_ends(arranger, usage->end, usage->sender);
	return ret;
}

/* The target's first end stays its own, and counts the receives of the others on its host. */
static int connect_initiator(struct mt_arranger *arranger, struct mt_queue_usage *usage)
{
	struct mt_queue_usage *target = usage->peer;
	const bool needs_stand_in = target->explained < target->received.count;
	int ret = needs_stand_in && target->end == MT_NONE ? add_connection(arranger, target) : 0;
	const uint32_t first = target->end;

	if (!ret)
		ret = add_own_end(arranger, usage, MT_NONE);
	if (!ret)
		ret = add_own_end(arranger, target, place_at(arranger, usage->end));
	if (ret)
		return ret;
	usage->sender = target->end;
	connect_ends(arranger, usage->end, usage->sender);
	if (first == MT_NONE)
		return 0;
	target->end = first;
	if (mt_side_of(arranger->layout, first)->host ==
	    mt_side_of(arranger->layout, usage->sender)->host)
		mt_end_at(arranger, usage->sender)->counted_at = first;
	return 0;
}

/* With two places every message crosses, so one to its own place goes to a stand-in. */
static int find_destination(struct mt_arranger *arranger, struct mt_datagram_route *route)
{
	struct mt_queue_usage *from = route->from, *to = route->to;
	const uint32_t fresh = (uint32_t)arranger->layout->ends.count;
	const mt_place place = place_at(arranger, from->end);
	uint32_t side;
	int ret;

	if (to && to->end == MT_NONE) {
		ret = add_own_end(arranger, to, place);
		route->end = to->end;
		return ret;
	}
	if (to && (arranger->scan->options->hosting == MT_PER_RANK ||
		   place_at(arranger, to->end) != place)) {
		route->end = to->end;
		return 0;
	}
	route->to = NULL;
	ret = find_stand_in_side(arranger, from, route->connection, &side);
	if (!ret)
		ret = mt_arranger_share(
			arranger, mt_shared_key(arranger, MT_SHARED_DESTINATION, side, side),
			(uint64_t)from->type << 32 | route->qpn, fresh, &route->end);
	return ret || route->end != fresh ? ret : add_end(arranger, from, true, side, &route->end);
}

static int add_lane(struct mt_arranger *arranger, uint32_t host, uint32_t thread)
{
	struct mt_replay_lane *lane = mt_vec_push(&arranger->layout->lanes);

	if (!lane)
		return mt_fail_memory(arranger->err);
	*lane = (struct mt_replay_lane){ host, thread };
	return 0;
}

static uint64_t lanes_key(uint32_t host)
{
	return (uint64_t)MT_SHARED_LANES << 56 | host;
}

/* Past the limit, threads share the lanes of their host. */
static int find_lane(struct mt_arranger *arranger, const struct mt_posting_thread *poster,
		     uint32_t host, bool stand_in, uint32_t *index)
{
	const uint32_t fresh = (uint32_t)arranger->layout->lanes.count;
	uint32_t nth = 0;
	int ret;

	*index = mt_scan_lane(arranger->scan, poster, host, stand_in);
	if (*index != MT_NONE)
		return 0;
	while (nth < MT_LANES_MAX && mt_map_get(&arranger->shared, lanes_key(host), nth))
		nth++;
	ret = mt_arranger_share(arranger, lanes_key(host),
				nth < MT_LANES_MAX ? nth : poster->index % MT_LANES_MAX, fresh,
				index);
	if (!ret && *index == fresh)
		ret = add_lane(arranger, host, poster->index);
	return ret ? ret :
		     mt_share_index(&arranger->scan->lanes, poster->index,
				    mt_lane_key(host, stand_in), *index, index, arranger->err);
}

static int give_lane(struct mt_arranger *arranger, struct mt_posting_thread *poster, uint32_t index)
{
	struct mt_replay_qp *end = mt_end_at(arranger, index);

	if (!end->sends || end->lane != MT_NONE)
		return 0;
	return find_lane(arranger, poster, mt_side_of(arranger->layout, index)->host, end->stand_in,
			 &end->lane);
}

/* The receives that no send of the trace accounts for become sends of the other end. */
static int add_inferred_sends(struct mt_arranger *arranger, struct mt_queue_usage *usage)
{
	const uint64_t count =
		usage->received.count - MT_MIN(usage->received.count, usage->explained);
	struct mt_replay_qp *sender;
	int ret = 0;

	if (!count)
		return 0;
	if (usage->sender == MT_NONE)
		ret = add_stand_in(arranger, usage);
	if (ret)
		return ret;
	sender = mt_end_at(arranger, usage->sender);
	if (!sender->sends)
		sender->depth =
			MT_MIN(MT_MAX(sender->depth, MT_INFERRED_DEPTH), arranger->depth_max);
	sender->sends += count;
	arranger->scan->inferred_bytes += usage->received_bytes;
	mt_footprint_note_spare(&arranger->scan->footprint, usage->largest_received_bytes);
	ret = give_lane(arranger, usage->poster, usage->sender);
	return ret ? ret :
		     mt_add_flow(arranger,
				 (struct mt_replay_flow){ usage, usage->sender, usage->end, count,
							  usage->received.largest_send_bytes });
}

static int add_own_sends(struct mt_arranger *arranger, struct mt_queue_usage *usage)
{
	const int ret = give_lane(arranger, usage->poster, usage->end);

	if (ret || !usage->sends || !mt_type_is_connected(usage->type))
		return ret;
	return mt_add_flow(arranger, (struct mt_replay_flow){ usage->peer, usage->end,
							      usage->sender, usage->sent.count,
							      usage->sent.largest_send_bytes });
}

static int add_connected_ends(struct mt_arranger *arranger, struct mt_queue_usage *usage)
{
	/* Senders come first, so that they are on the side that connects. */
	if (!mt_type_is_connected(usage->type) || usage->end != MT_NONE || !usage->sends)
		return 0;
	return usage->peer && usage->peer->has_initiators ? connect_initiator(arranger, usage) :
							    add_connection(arranger, usage);
}

static int add_other_ends(struct mt_arranger *arranger, struct mt_queue_usage *usage)
{
	if (usage->end != MT_NONE)
		return 0;
	return mt_type_is_connected(usage->type) ? add_connection(arranger, usage) :
						   add_own_end(arranger, usage, MT_NONE);
}

static int for_each_usage(struct mt_arranger *arranger,
			  int (*visit)(struct mt_arranger *, struct mt_queue_usage *))
{
	const struct mt_scan *scan = arranger->scan;
	int ret = 0;

	for (size_t i = 0; i < scan->usages.count && !ret; i++) {
		if (mt_usage_works(scan->usages.items[i]))
			ret = visit(arranger, scan->usages.items[i]);
	}
	return ret;
}

static int add_routes(struct mt_arranger *arranger)
{
	int ret = 0;

	for (size_t i = 0; i < arranger->scan->routes.count && !ret; i++) {
		struct mt_datagram_route *route = arranger->scan->routes.items[i];

		if (mt_type_is_connected(route->from->type))
			continue;
		ret = add_other_ends(arranger, route->from);
		if (!ret)
			ret = find_destination(arranger, route);
		if (!ret)
			ret = mt_add_flow(arranger, (struct mt_replay_flow){
							    route->to, route->from->end, route->end,
							    route->count, route->largest_bytes });
	}
	return ret;
}

/* Rings take memory, so where there are many none is deeper than all that it will ever hold. */
static void trim_depths(struct mt_layout *layout)
{
	for (size_t i = 0; i < layout->ends.count && layout->ends.count > MANY_ENDS; i++) {
		struct mt_replay_qp *end = &layout->ends.items[i];

		end->depth = (uint32_t)MT_MIN(end->depth, end->sends * layout->params.loops + 1);
	}
}

/* A host checks its sinks when its lanes say so, so under verify each has one. */
static int add_checking_lanes(struct mt_arranger *arranger)
{
	const struct mt_plan *plan = arranger->scan->plan;
	int ret = 0;

	for (uint32_t host = 0; host < plan->ranks.count && plan->layout.params.verify && !ret;
	     host++)
		if (!mt_map_get(&arranger->shared, lanes_key(host), 0))
			ret = add_lane(arranger, host, 0);
	return ret;
}

int mt_arrange(struct mt_scan *scan, struct mt_error *err)
{
	const struct mt_limits *limits = scan->options->limits;
	struct mt_arranger arranger = {
		.scan = scan,
		.layout = &scan->plan->layout,
		.placement.scan = scan,
		.depth_max = limits ? limits->depth : MT_DEPTH_MAX,
		.err = err,
	};
	int ret = mt_placement_start(&arranger.placement, err);

	if (!ret)
		ret = for_each_usage(&arranger, add_connected_ends);
	if (!ret)
		ret = add_routes(&arranger);
	if (!ret)
		ret = for_each_usage(&arranger, add_other_ends);
	if (!ret)
		ret = for_each_usage(&arranger, add_own_sends);
	if (!ret)
		ret = for_each_usage(&arranger, add_inferred_sends);
	if (!ret)
		ret = add_checking_lanes(&arranger);
	if (!ret)
		ret = mt_placement_finish(&arranger.placement, err);
	trim_depths(arranger.layout);
	if (!ret)
		mt_size_rqs(&arranger);
	scan->plan->threads = (uint32_t)scan->posters.count;
	mt_map_free(&arranger.shared, NULL);
	mt_placement_free(&arranger.placement);
	return ret;
}
