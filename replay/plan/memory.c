#include "replay/plan/memory.h"

static int share_spans(struct mt_scan *scan, struct mt_error *err)
{
	const struct mt_layout *layout = &scan->plan->layout;

	for (size_t i = 0; i < scan->footprints.count; i++)
		scan->footprints.items[i] =
			(struct mt_footprint){ .spare = scan->footprint.spare,
					       .receives = scan->footprint.receives,
					       .traits = scan->footprint.traits,
					       .spans_max = MT_SPANS_MAX };
	for (size_t i = 0; i < scan->span_uses.count; i++) {
		const struct mt_span_use *use = &scan->span_uses.items[i];
		const uint32_t end = use->remote ?
					     mt_scan_target(scan, use->usage, use->destination) :
					     use->usage->end;

		if (end != MT_NONE &&
		    !mt_footprint_add(
			    &scan->footprints
				     .items[scan->port_of_side.items[layout->ends.items[end].side]],
			    use->span))
			return mt_fail_memory(err);
	}
	return 0;
}

/* The sides of a port have the same areas. */
static int lay_out_port(struct mt_scan *scan, uint32_t port, struct mt_arena_needs *needs,
			uint64_t *host_bytes, struct mt_error *err)
{
	struct mt_plan *plan = scan->plan;
	struct mt_layout *layout = &plan->layout;
	struct mt_replay_side arena = { 0 };
	uint32_t host = 0;
	int ret;

	needs->rq_count = 0;
	for (size_t i = 0; i < layout->rqs.count; i++)
		if (scan->port_of_side.items[layout->rqs.items[i].side] == port)
			needs->rqs[needs->rq_count++] = &layout->rqs.items[i];
	ret = mt_footprint_lay_out(&scan->footprints.items[port], scan->options, needs, plan,
				   &arena, err);
	for (size_t i = 0; i < layout->sides.count; i++) {
		struct mt_replay_side *side = &layout->sides.items[i];

		if (scan->port_of_side.items[i] != port)
			continue;
		side->arena_bytes = arena.arena_bytes;
		side->first_area = arena.first_area;
		side->areas = arena.areas;
		host = side->host;
	}
	host_bytes[host] += arena.arena_bytes;
	plan->buffer_bytes = MT_MAX(plan->buffer_bytes, host_bytes[host]);
	return ret;
}

/* Returns the offset of bytes that have room for a write of lead_bytes before them. */
static uint64_t take_flag_room(struct mt_replay_side *side, uint32_t lead_bytes, uint64_t bytes)
{
	const uint64_t offset = MT_ROUND_UP(side->flag_bytes + lead_bytes, MT_FLAG_LINE_BYTES);

	side->flag_bytes = offset + bytes;
	return offset;
}

static void lay_out_flag(struct mt_scan *scan, struct mt_flag *flag)
{
	struct mt_layout *layout = &scan->plan->layout;
	const uint32_t from = flag->writer->end;
	const uint32_t to = mt_scan_target(scan, flag->writer, flag->destination);
	struct mt_replay_side *side;
	uint32_t bytes;

	if (!flag->count || from == MT_NONE || to == MT_NONE)
		return;
	side = &layout->sides.items[layout->ends.items[to].side];
	bytes = MT_MIN(flag->largest_bytes, mt_scan_footprint(scan, from)->message_bytes);
	if ((side->flag_bytes + bytes) / MT_FLAG_LINE_BYTES >= UINT32_MAX)
		return;
	flag->target = to;
	flag->line = (uint32_t)(take_flag_room(side, bytes, sizeof(uint64_t)) / MT_FLAG_LINE_BYTES);
	layout->ends.items[from].awaited_bytes =
		MT_MAX(layout->ends.items[from].awaited_bytes, bytes);
}

static void lay_out_flags(struct mt_scan *scan)
{
	struct mt_layout *layout = &scan->plan->layout;

	for (size_t i = 0; i < scan->flags.list.count; i++)
		lay_out_flag(scan, scan->flags.list.items[i]);
	for (uint32_t i = 0; i < layout->ends.count; i++) {
		struct mt_replay_qp *end = &layout->ends.items[i];

		if (end->awaited_bytes)
			end->flag_ring =
				take_flag_room(&layout->sides.items[end->side], end->awaited_bytes,
					       mt_flag_ring_slots(end) * MT_FLAG_BYTES);
	}
}

int mt_lay_out_memory(struct mt_scan *scan, struct mt_error *err)
{
	const struct mt_plan *plan = scan->plan;
	struct mt_arena_needs needs = {
		.rqs = calloc(plan->layout.rqs.count + 1, sizeof(struct mt_replay_rq *)),
		.traffic_bytes = plan->recorded.bytes + scan->inferred_bytes,
		.largest_bytes = mt_footprint_largest(&scan->footprint),
	};
	uint64_t *host_bytes = calloc(plan->ranks.count, sizeof(*host_bytes));
	int ret = needs.rqs && host_bytes ? share_spans(scan, err) : mt_fail_memory(err);

	for (uint32_t port = 0; port < scan->footprints.count && !ret; port++)
		ret = lay_out_port(scan, port, &needs, host_bytes, err);
	if (!ret)
		lay_out_flags(scan);
	scan->plan->ordering_assumed =
		!scan->footprint.traits && !scan->options->overrides.relaxed_ordering;
	free(host_bytes);
	free(needs.rqs);
	return ret;
}
