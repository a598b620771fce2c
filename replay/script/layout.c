#include "replay/script/layout.h"

#define ARENA_BYTES_MAX (UINT64_C(1) << 48)
#define WORK_MAX (UINT64_C(1) << 62)

const char *const mt_mode_names[MT_MODE_COUNT + 1] = { "timed", "dependent", "asap", NULL };

static bool within(uint64_t offset, uint64_t bytes, uint64_t total)
{
	return offset <= total && bytes <= total - offset;
}

bool mt_area_holds(const struct mt_layout *layout, uint32_t area, uint64_t offset, uint64_t bytes)
{
	if (area >= layout->areas.count || offset < layout->areas.items[area].offset)
		return false;
	return within(offset - layout->areas.items[area].offset, bytes,
		      layout->areas.items[area].bytes);
}

static bool params_sound(const struct mt_layout *layout)
{
	const struct mt_replay_params *params = &layout->params;

	for (uint32_t side = 0; side < MT_SIDES && params->verify; side++) {
		if (!within(params->sink_offset[side], params->sink_bytes, params->arena_bytes) ||
		    !within(params->counter_offset[side], sizeof(uint64_t), params->arena_bytes))
			return false;
	}
	return params->speed >= MT_SPEED_MIN && params->speed <= MT_SPEED_MAX &&
	       params->loop_ns <= WORK_MAX && params->arena_bytes &&
	       params->arena_bytes <= ARENA_BYTES_MAX && params->mode < MT_MODE_COUNT &&
	       params->loops && params->loops <= MT_LOOPS_MAX && params->verify <= 1 &&
	       params->cqs <= 2 * layout->ends.count && params->batch &&
	       params->batch <= MT_BATCH_MAX && layout->ends.count &&
	       layout->ends.count <= MT_ENDS_MAX && layout->rqs.count <= layout->ends.count &&
	       layout->areas.count && layout->areas.count <= MT_AREAS_MAX &&
	       layout->lanes.count <= MT_LANES_MAX;
}

static bool peer_sound(const struct mt_layout *layout, uint32_t index)
{
	const struct mt_replay_qp *end = &layout->ends.items[index];
	const struct mt_replay_qp *peer;

	if (end->type == MT_QP_UD)
		return end->peer == MT_NONE;
	if ((end->type != MT_QP_RC && end->type != MT_QP_UC) || end->peer >= layout->ends.count)
		return false;
	peer = &layout->ends.items[end->peer];
	return peer->peer == index && peer->type == end->type && peer->side != end->side;
}

/* Two hosts cannot share an SRQ, and nothing can share a QP's own receive queue. */
static bool takes_rq(const struct mt_layout *layout, const struct mt_replay_qp *end, bool two_hosts,
		     uint8_t taken[MT_ENDS_MAX / 8])
{
	const struct mt_replay_rq *rq;

	if (end->rq >= layout->rqs.count)
		return end->rq == MT_NONE && !end->receives;
	rq = &layout->rqs.items[end->rq];
	if (rq->shared)
		return !two_hosts || rq->side == end->side;
	if (rq->side != end->side || taken[end->rq / 8] >> end->rq % 8 & 1)
		return false;
	taken[end->rq / 8] |= (uint8_t)(1U << end->rq % 8);
	return true;
}

static bool tuning_sound(const struct mt_tuning *tuning)
{
	return tuning->timeout < 32 && tuning->retry_count < 8 && tuning->rnr_retry < 8 &&
	       tuning->min_rnr_timer < 32 && tuning->service_level < 16;
}

static bool lane_sound(const struct mt_layout *layout, const struct mt_replay_qp *end,
		       bool two_hosts)
{
	if (end->lane >= layout->lanes.count)
		return end->lane == MT_NONE && !end->sends;
	return layout->lanes.items[end->lane].side == mt_host_of(end->side, two_hosts);
}

static bool end_sound(const struct mt_layout *layout, uint32_t index)
{
	const struct mt_replay_qp *end = &layout->ends.items[index];
	const uint64_t work_max = WORK_MAX / layout->params.loops;

	return end->side < MT_SIDES && peer_sound(layout, index) && tuning_sound(&end->tuning) &&
	       end->sends <= work_max && end->receives <= work_max &&
	       end->send_cq < layout->params.cqs && end->recv_cq < layout->params.cqs &&
	       end->depth && end->depth <= MT_DEPTH_MAX && end->sges &&
	       end->sges <= MT_REPLAY_SGE_MAX && end->inline_bytes <= MT_INLINE_MAX;
}

static bool rq_sound(const struct mt_layout *layout, const struct mt_replay_rq *rq)
{
	return rq->side < MT_SIDES && rq->receives <= WORK_MAX / layout->params.loops &&
	       rq->depth && rq->depth <= MT_DEPTH_MAX && rq->room_bytes &&
	       rq->room_bytes <= MT_MESSAGE_MAX && (rq->buffers == 1 || rq->buffers == rq->depth) &&
	       mt_area_holds(layout, rq->area, rq->offset, (uint64_t)rq->room_bytes * rq->buffers);
}

int mt_layout_check(const struct mt_layout *layout, bool two_hosts, struct mt_error *err)
{
	uint8_t taken[MT_ENDS_MAX / 8] = { 0 };

	if (!params_sound(layout))
		return mt_fail(err, EPROTO, "the plan's totals are out of range");
	for (uint32_t i = 0; i < layout->areas.count; i++) {
		const struct mt_replay_mr *area = &layout->areas.items[i];

		if (!area->bytes || !within(area->offset, area->bytes, layout->params.arena_bytes))
			return mt_fail(err, EPROTO, "region %u of the plan is out of range", i);
	}
	for (uint32_t i = 0; i < layout->lanes.count; i++) {
		if (layout->lanes.items[i].side >= MT_SIDES)
			return mt_fail(err, EPROTO, "thread %u of the plan is out of range", i);
	}
	for (uint32_t i = 0; i < layout->rqs.count; i++) {
		if (!rq_sound(layout, &layout->rqs.items[i]))
			return mt_fail(err, EPROTO, "receive queue %u of the plan is unsound", i);
	}
	for (uint32_t i = 0; i < layout->ends.count; i++) {
		if (!end_sound(layout, i) ||
		    !lane_sound(layout, &layout->ends.items[i], two_hosts) ||
		    !takes_rq(layout, &layout->ends.items[i], two_hosts, taken))
			return mt_fail(err, EPROTO, "QP %u of the plan is unsound", i);
	}
	return 0;
}

uint64_t mt_layout_queue_bytes(const struct mt_layout *layout, uint32_t side)
{
	/* A WQE's fixed segments, its CQE, and our own record of it. Rings round up to twice. */
	const uint64_t entry_bytes = 192, sge_bytes = 16, rounding = 2;
	uint64_t bytes = 0;

	for (size_t i = 0; i < layout->ends.count; i++) {
		const struct mt_replay_qp *end = &layout->ends.items[i];
		const uint64_t data_bytes = MT_MAX(end->sges * sge_bytes, end->inline_bytes);

		if (end->side == side)
			bytes += 2 * MT_PAGE_BYTES +
				 rounding * end->depth * (entry_bytes + data_bytes);
	}
	for (size_t i = 0; i < layout->rqs.count; i++) {
		if (layout->rqs.items[i].side == side)
			bytes += entry_bytes * layout->rqs.items[i].depth;
	}
	for (size_t i = 0; i < layout->lanes.count; i++) {
		if (layout->lanes.items[i].side == side)
			bytes += layout->params.batch *
				 (entry_bytes + MT_REPLAY_SGE_MAX * sge_bytes);
	}
	/* Each MR has a table of its pages, even where areas overlap. */
	for (size_t i = 0; i < layout->areas.count; i++)
		bytes += layout->areas.items[i].bytes / MT_PAGE_BYTES * sizeof(uint64_t);
	return bytes;
}

void mt_layout_free(struct mt_layout *layout)
{
	free(layout->ends.items);
	free(layout->rqs.items);
	free(layout->areas.items);
	free(layout->lanes.items);
	*layout = (struct mt_layout){ 0 };
}
