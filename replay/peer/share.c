#include "replay/peer/share.h"

/* Each array is by the plan's index, and holds 1 + the share's, or 0. */
struct maker {
	struct mt_share *share;
	const struct mt_layout *plan;
	uint32_t host;
	uint32_t *side_of, *rq_of, *cq_of, *lane_of;
	struct mt_indexes cqs;
	bool out_of_memory;
};

static bool push(struct mt_indexes *indexes, uint32_t index)
{
	uint32_t *item = mt_vec_push(indexes);

	if (item)
		*item = index;
	return item;
}

/* Gives a part's index in the share, to which it is added if it is new. */
static uint32_t include(struct maker *maker, uint32_t *index_of, struct mt_indexes *list,
			uint32_t index)
{
	if (!index_of[index]) {
		maker->out_of_memory |= !push(list, index);
		index_of[index] = (uint32_t)list->count;
	}
	return index_of[index] - 1;
}

static bool is_own(const struct maker *maker, uint32_t end)
{
	return mt_side_of(maker->plan, end)->host == maker->host;
}

static uint32_t include_end(struct maker *maker, uint32_t end)
{
	return include(maker, maker->share->end_of, &maker->share->ends, end);
}

static uint32_t include_destination(struct maker *maker, uint32_t end, bool takes_receives)
{
	struct mt_share *share = maker->share;
	const uint32_t rq = maker->plan->ends.items[end].rq;

	if (rq != MT_NONE) {
		const uint32_t index = include(maker, maker->rq_of, &share->rqs, rq);

		if (!maker->out_of_memory)
			share->sends_to.items[index] |= takes_receives;
	}
	return include_end(maker, end);
}

static void include_ends(struct maker *maker)
{
	const struct mt_layout *plan = maker->plan;
	struct mt_share *share = maker->share;

	for (uint32_t i = 0; i < plan->ends.count; i++) {
		const struct mt_replay_qp *end = &plan->ends.items[i];

		if (!is_own(maker, i))
			continue;
		include_end(maker, i);
		if (end->rq != MT_NONE)
			include(maker, maker->rq_of, &share->rqs, end->rq);
		if (end->peer != MT_NONE)
			include_destination(maker, end->peer, true);
	}
	for (size_t i = 0; i < plan->routes.count; i++) {
		const struct mt_replay_route *route = &plan->routes.items[i];
		struct mt_replay_route *copy =
			is_own(maker, route->from) ? mt_vec_push(&share->layout.routes) : NULL;

		if (copy) {
			copy->from = include_end(maker, route->from);
			copy->to = include_destination(maker, route->to, route->takes_receives);
			copy->takes_receives = route->takes_receives;
		}
		maker->out_of_memory |= !copy && is_own(maker, route->from);
	}
}

static void copy_end(struct maker *maker, uint32_t index, struct mt_replay_qp *end)
{
	*end = maker->plan->ends.items[index];
	end->side = include(maker, maker->side_of, &maker->share->sides, end->side);
	if (end->peer != MT_NONE)
		end->peer = maker->share->end_of[end->peer] - 1;
	if (end->rq != MT_NONE)
		end->rq = maker->rq_of[end->rq] - 1;
	if (!is_own(maker, index)) {
		end->lane = end->counted_at = MT_NONE;
		end->send_cq = end->recv_cq = 0;
		return;
	}
	if (end->lane != MT_NONE)
		end->lane = maker->lane_of[end->lane] - 1;
	if (end->counted_at != MT_NONE)
		end->counted_at = maker->share->end_of[end->counted_at] - 1;
	end->send_cq = include(maker, maker->cq_of, &maker->cqs, end->send_cq);
	end->recv_cq = include(maker, maker->cq_of, &maker->cqs, end->recv_cq);
}

static bool copy_side(struct maker *maker, uint32_t index)
{
	struct mt_layout *layout = &maker->share->layout;
	const struct mt_replay_side *planned = &maker->plan->sides.items[index];
	struct mt_replay_side *side = mt_vec_push(&layout->sides);

	if (!side || !mt_vec_reserve(&layout->areas, layout->areas.count + planned->areas))
		return false;
	*side = *planned;
	side->host = planned->host != maker->host;
	side->first_area = (uint32_t)layout->areas.count;
	memcpy(layout->areas.items + side->first_area,
	       maker->plan->areas.items + planned->first_area,
	       side->areas * sizeof(*layout->areas.items));
	layout->areas.count += side->areas;
	return true;
}

static bool copy_parts(struct maker *maker)
{
	const struct mt_layout *plan = maker->plan;
	struct mt_share *share = maker->share;
	struct mt_layout *layout = &share->layout;
	bool ok = true;

	if (maker->out_of_memory || !mt_vec_reserve(&layout->ends, share->ends.count) ||
	    !mt_vec_reserve(&layout->rqs, share->rqs.count) ||
	    !mt_vec_reserve(&layout->lanes, share->lanes.count))
		return false;
	for (size_t i = 0; i < share->lanes.count; i++)
		layout->lanes.items[layout->lanes.count++].thread =
			plan->lanes.items[share->lanes.items[i]].thread;
	for (size_t i = 0; i < share->ends.count; i++)
		copy_end(maker, share->ends.items[i], &layout->ends.items[layout->ends.count++]);
	for (size_t i = 0; i < share->rqs.count; i++) {
		struct mt_replay_rq *rq = &layout->rqs.items[layout->rqs.count++];

		*rq = plan->rqs.items[share->rqs.items[i]];
		rq->side = include(maker, maker->side_of, &share->sides, rq->side);
	}
	for (size_t i = 0; ok && i < share->sides.count; i++)
		ok = copy_side(maker, share->sides.items[i]);
	layout->params = plan->params;
	layout->params.cqs = (uint32_t)maker->cqs.count;
	return ok && !maker->out_of_memory;
}

bool mt_share_make(struct mt_share *share, const struct mt_layout *plan, uint32_t host)
{
	uint32_t *indexes =
		calloc(plan->sides.count + plan->rqs.count + plan->params.cqs + plan->lanes.count,
		       sizeof(*indexes));
	struct maker maker = { .share = share, .plan = plan, .host = host };
	bool ok;

	*share = (struct mt_share){ .end_of = calloc(plan->ends.count, sizeof(*share->end_of)) };
	if (!indexes || !share->end_of || !mt_vec_reserve(&share->sends_to, plan->rqs.count)) {
		free(indexes);
		return false;
	}
	maker.side_of = indexes;
	maker.rq_of = maker.side_of + plan->sides.count;
	maker.cq_of = maker.rq_of + plan->rqs.count;
	maker.lane_of = maker.cq_of + plan->params.cqs;
	for (uint32_t i = 0; i < plan->lanes.count; i++)
		if (plan->lanes.items[i].host == host)
			include(&maker, maker.lane_of, &share->lanes, i);
	include_ends(&maker);
	ok = copy_parts(&maker);
	free(maker.cqs.items);
	free(indexes);
	return ok;
}

void mt_share_free(struct mt_share *share)
{
	mt_layout_free(&share->layout);
	free(share->sides.items);
	free(share->ends.items);
	free(share->rqs.items);
	free(share->lanes.items);
	free(share->sends_to.items);
	free(share->end_of);
	*share = (struct mt_share){ 0 };
}

bool mt_select(struct mt_selection *selection, const struct mt_layout *layout, bool here,
	       const struct mt_share *share)
{
	bool ok = true;

	for (uint32_t i = 0; ok && i < layout->sides.count; i++)
		if (mt_side_is_here(layout, i) == here)
			ok = push(&selection->sides, share ? share->sides.items[i] : i);
	for (uint32_t i = 0; ok && i < layout->ends.count; i++)
		if (mt_side_is_here(layout, layout->ends.items[i].side) == here)
			ok = push(&selection->ends, share ? share->ends.items[i] : i);
	return ok;
}

void mt_selection_free(struct mt_selection *selection)
{
	free(selection->sides.items);
	free(selection->ends.items);
	*selection = (struct mt_selection){ 0 };
}
