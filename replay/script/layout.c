#include "replay/script/layout.h"

#include "hw/flow_label.h"

#define ARENA_BYTES_MAX (UINT64_C(1) << 48)
#define WORK_MAX (UINT64_C(1) << 62)

const char *const mt_mode_names[MT_MODE_COUNT + 1] = { "timed", "dependent", "asap", NULL };

static bool within(uint64_t offset, uint64_t bytes, uint64_t total)
{
	return offset <= total && bytes <= total - offset;
}

bool mt_area_holds(const struct mt_layout *layout, uint32_t side, uint32_t area, uint64_t offset,
		   uint64_t bytes)
{
	const struct mt_replay_mr *mr;

	if (area >= layout->sides.items[side].areas)
		return false;
	mr = &layout->areas.items[layout->sides.items[side].first_area + area];
	return offset >= mr->offset && within(offset - mr->offset, bytes, mr->bytes);
}

static bool params_sound(const struct mt_layout *layout)
{
	const struct mt_replay_params *params = &layout->params;

	return params->speed >= MT_SPEED_MIN && params->speed <= MT_SPEED_MAX &&
	       params->loop_ns <= WORK_MAX && params->mode < MT_MODE_COUNT && params->loops &&
	       params->loops <= MT_LOOPS_MAX && params->verify <= 1 &&
	       params->cqs <= 2 * layout->ends.count && params->batch &&
	       params->batch <= MT_BATCH_MAX && layout->ends.count <= MT_ENDS_MAX &&
	       layout->rqs.count <= layout->ends.count && layout->sides.count <= MT_SIDES_MAX &&
	       layout->lanes.count <= MT_LANES_MAX;
}

static bool sinks_sound(const struct mt_replay_params *params, const struct mt_replay_side *side)
{
	for (uint32_t role = 0; role < MT_ROLES && params->verify; role++) {
		if (!within(params->sink_offset[role], params->sink_bytes, side->arena_bytes) ||
		    !within(params->counter_offset[role], sizeof(uint64_t), side->arena_bytes))
			return false;
	}
	return true;
}

static bool side_sound(const struct mt_layout *layout, const struct mt_replay_side *side)
{
	if (!side->arena_bytes || side->arena_bytes > ARENA_BYTES_MAX ||
	    side->flag_bytes > ARENA_BYTES_MAX || !side->areas || side->areas > MT_AREAS_MAX ||
	    side->nic >= MT_NICS_MAX || side->responder >= MT_ROLES ||
	    !within(side->first_area, side->areas, layout->areas.count))
		return false;
	for (uint32_t i = 0; i < side->areas; i++) {
		const struct mt_replay_mr *area = &layout->areas.items[side->first_area + i];

		if (!area->bytes || !within(area->offset, area->bytes, side->arena_bytes))
			return false;
	}
	return sinks_sound(&layout->params, side);
}

static bool peer_sound(const struct mt_layout *layout, uint32_t index)
{
	const struct mt_replay_qp *end = &layout->ends.items[index];
	const struct mt_replay_qp *peer;

	if (end->type == MT_QP_UD || end->type == MT_QP_DC)
		return end->peer == MT_NONE;
	if (!mt_type_is_connected(end->type) || end->peer >= layout->ends.count)
		return false;
	peer = &layout->ends.items[end->peer];
	return peer->peer == index && peer->type == end->type;
}

static bool share_a_port(const struct mt_replay_side *a, const struct mt_replay_side *b)
{
	return a->host == b->host && a->nic == b->nic;
}

/* An SRQ serves one NIC of one host, and nothing can share a QP's own receive queue. */
static bool takes_rq(const struct mt_layout *layout, const struct mt_replay_qp *end,
		     uint8_t taken[MT_ENDS_MAX / 8])
{
	const struct mt_replay_rq *rq;

	if (end->rq >= layout->rqs.count)
		return end->rq == MT_NONE && !end->receives;
	rq = &layout->rqs.items[end->rq];
	if (rq->shared)
		return share_a_port(&layout->sides.items[rq->side],
				    &layout->sides.items[end->side]);
	if (rq->side != end->side || taken[end->rq / 8] >> end->rq % 8 & 1)
		return false;
	taken[end->rq / 8] |= (uint8_t)(1U << end->rq % 8);
	return true;
}

static bool tuning_sound(const struct mt_tuning *tuning)
{
	return tuning->timeout < 32 && tuning->retry_count < 8 && tuning->rnr_retry < 8 &&
	       tuning->min_rnr_timer < 32 && tuning->service_level < 16 &&
	       tuning->flow_label <= MT_FLOW_LABEL_MAX;
}

static bool work_sound(const struct mt_layout *layout, const struct mt_replay_qp *end)
{
	if (!mt_side_is_here(layout, end->side))
		return end->lane == MT_NONE;
	return (end->lane < layout->lanes.count || (end->lane == MT_NONE && !end->sends)) &&
	       (end->counted_at < layout->ends.count || end->counted_at == MT_NONE) &&
	       end->send_cq < layout->params.cqs && end->recv_cq < layout->params.cqs;
}

/* A DC target only receives, and that through an SRQ. An initiator only sends. */
static bool dc_sound(const struct mt_layout *layout, const struct mt_replay_qp *end)
{
	if (!end->is_dc_target)
		return end->type != MT_QP_DC || end->rq == MT_NONE;
	return end->type == MT_QP_DC && !end->sends &&
	       (end->rq >= layout->rqs.count || layout->rqs.items[end->rq].shared);
}

/* An awaited write ends with a slot of the ring. */
static bool flags_sound(const struct mt_layout *layout, const struct mt_replay_qp *end)
{
	return !end->awaited_bytes ||
	       (!layout->params.verify && end->flag_ring >= end->awaited_bytes &&
		!(end->flag_ring % MT_FLAG_BYTES) &&
		within(end->flag_ring, mt_flag_ring_slots(end) * MT_FLAG_BYTES,
		       layout->sides.items[end->side].flag_bytes));
}

static bool end_sound(const struct mt_layout *layout, uint32_t index)
{
	const struct mt_replay_qp *end = &layout->ends.items[index];
	const uint64_t work_max = WORK_MAX / layout->params.loops;

	return end->side < layout->sides.count && peer_sound(layout, index) &&
	       dc_sound(layout, end) && tuning_sound(&end->tuning) && end->sends <= work_max &&
	       end->receives <= work_max && end->others_receives <= work_max &&
	       work_sound(layout, end) && flags_sound(layout, end) && end->depth &&
	       end->depth <= MT_DEPTH_MAX && end->sges && end->sges <= MT_REPLAY_SGE_MAX &&
	       end->inline_bytes <= MT_INLINE_MAX;
}

static bool rq_sound(const struct mt_layout *layout, const struct mt_replay_rq *rq)
{
	return rq->side < layout->sides.count && mt_rq_window(rq) &&
	       rq->receives <= WORK_MAX / layout->params.loops && rq->depth <= MT_DEPTH_MAX &&
	       rq->room_bytes && rq->room_bytes <= MT_MESSAGE_MAX && rq->buffers &&
	       rq->buffers <= MT_DEPTH_MAX &&
	       mt_area_holds(layout, rq->side, rq->area, rq->offset,
			     (uint64_t)rq->room_bytes * rq->buffers);
}

static bool route_sound(const struct mt_layout *layout, const struct mt_replay_route *route)
{
	return route->from < layout->ends.count && route->to < layout->ends.count &&
	       mt_side_is_here(layout, layout->ends.items[route->from].side);
}

int mt_layout_check(const struct mt_layout *layout, struct mt_error *err)
{
	uint8_t taken[MT_ENDS_MAX / 8] = { 0 };

	if (!params_sound(layout))
		return mt_fail(err, EPROTO, "the plan's totals are out of range");
	for (uint32_t i = 0; i < layout->sides.count; i++) {
		if (!side_sound(layout, &layout->sides.items[i]))
			return mt_fail(err, EPROTO, "memory %u of the plan is out of range", i);
	}
	for (uint32_t i = 0; i < layout->lanes.count; i++) {
		if (layout->lanes.items[i].host)
			return mt_fail(err, EPROTO, "thread %u of the plan is out of range", i);
	}
	for (uint32_t i = 0; i < layout->rqs.count; i++) {
		if (!rq_sound(layout, &layout->rqs.items[i]))
			return mt_fail(err, EPROTO, "receive queue %u of the plan is unsound", i);
	}
	for (uint32_t i = 0; i < layout->ends.count; i++) {
		if (!end_sound(layout, i) || !takes_rq(layout, &layout->ends.items[i], taken))
			return mt_fail(err, EPROTO, "QP %u of the plan is unsound", i);
	}
	for (uint32_t i = 0; i < layout->routes.count; i++) {
		if (!route_sound(layout, &layout->routes.items[i]))
			return mt_fail(err, EPROTO, "route %u of the plan is unsound", i);
	}
	return 0;
}

uint64_t mt_layout_buffer_bytes(const struct mt_layout *layout)
{
	uint64_t bytes = 0;

	for (uint32_t i = 0; i < layout->sides.count; i++)
		if (mt_side_is_here(layout, i))
			bytes = MT_MIN(bytes + layout->sides.items[i].arena_bytes, WORK_MAX);
	return bytes;
}

/* Each MR has a table of its pages, even where areas overlap. */
static uint64_t side_overhead_bytes(const struct mt_layout *layout,
				    const struct mt_replay_side *side)
{
	uint64_t bytes = side->flag_bytes;

	for (uint32_t i = 0; i < side->areas; i++)
		bytes += layout->areas.items[side->first_area + i].bytes / MT_PAGE_BYTES *
			 sizeof(uint64_t);
	return bytes;
}

uint64_t mt_layout_queue_bytes(const struct mt_layout *layout)
{
	/* A WQE's fixed segments, its CQE, and our own record of it. Rings round up to twice. */
	const uint64_t entry_bytes = 192, sge_bytes = 16, rounding = 2;
	uint64_t bytes = 0;

	for (size_t i = 0; i < layout->ends.count; i++) {
		const struct mt_replay_qp *end = &layout->ends.items[i];
		const uint64_t data_bytes = MT_MAX(end->sges * sge_bytes, end->inline_bytes);

		if (mt_side_is_here(layout, end->side))
			bytes += 2 * MT_PAGE_BYTES +
				 rounding * end->depth * (entry_bytes + data_bytes);
	}
	for (size_t i = 0; i < layout->rqs.count; i++) {
		if (mt_side_is_here(layout, layout->rqs.items[i].side))
			bytes += entry_bytes * layout->rqs.items[i].depth;
	}
	for (uint32_t i = 0; i < layout->sides.count; i++)
		if (mt_side_is_here(layout, i))
			bytes = MT_MIN(bytes + side_overhead_bytes(layout, &layout->sides.items[i]),
				       WORK_MAX);
	return bytes + layout->routes.count * entry_bytes +
	       layout->lanes.count * layout->params.batch *
		       (entry_bytes + MT_REPLAY_SGE_MAX * sge_bytes);
}

void mt_layout_override(struct mt_layout *layout, const struct mt_overrides *overrides)
{
	for (size_t i = 0; i < layout->ends.count; i++)
		mt_override_tuning(overrides, &layout->ends.items[i].tuning);
	for (size_t i = 0; i < layout->areas.count; i++)
		layout->areas.items[i].flags =
			mt_override_area_flags(overrides, layout->areas.items[i].flags);
}

void mt_layout_free(struct mt_layout *layout)
{
	free(layout->sides.items);
	free(layout->routes.items);
	free(layout->ends.items);
	free(layout->rqs.items);
	free(layout->areas.items);
	free(layout->lanes.items);
	*layout = (struct mt_layout){ 0 };
}
