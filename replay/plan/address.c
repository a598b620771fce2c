#include "replay/plan/address.h"

#include "replay/script/pattern.h"

#define DATAGRAM_BYTES_MAX 4096U

static void shorten(struct mt_draft *draft, uint32_t bytes)
{
	uint32_t left = bytes, sges = 0;

	for (; left && sges < draft->sges; sges++) {
		draft->local[sges].bytes = MT_MIN(draft->local[sges].bytes, left);
		left -= draft->local[sges].bytes;
	}
	draft->sges = sges;
	draft->bytes = draft->remote.bytes = bytes;
}

void mt_draft_fit(struct mt_draft *draft, const struct mt_footprint *footprint,
		  const struct mt_limits *limits, struct mt_plan *plan)
{
	const struct mt_replay_qp *end = &plan->layout.ends.items[draft->post.end];
	uint32_t bytes_max = footprint->message_bytes;

	if (end->type == MT_QP_UD)
		bytes_max = MT_MIN(bytes_max, limits ? limits->mtu_bytes : DATAGRAM_BYTES_MAX);
	if (draft->bytes > bytes_max) {
		shorten(draft, bytes_max);
		plan->changes[MT_SHORTENED]++;
	}
	if (draft->sges > end->sges) {
		struct mt_access rest = { 0 };

		for (uint32_t i = end->sges - 1; i < draft->sges; i++)
			rest.bytes += draft->local[i].bytes;
		draft->sges = end->sges;
		draft->local[end->sges - 1] = rest;
		plan->changes[MT_FEWER_SGES]++;
	}
	/* Whoever waits for it then gives up, or sees a later one. */
	if (draft->post.flags & MT_STEP_AWAITED &&
	    (draft->bytes > end->awaited_bytes ||
	     draft->local[draft->sges - 1].bytes < mt_flag_width(draft->post.op, draft->bytes)))
		draft->post.flags &= (uint16_t)~MT_STEP_AWAITED;
}

static void spread(const struct mt_draft *draft, struct mt_step *steps)
{
	for (uint32_t i = 0; i < draft->sges; i++) {
		steps[i] = draft->post;
		steps[i].kind = i + 1 == draft->sges ? MT_STEP_POST : MT_STEP_SCATTER;
		steps[i].bytes = draft->local[i].bytes;
	}
}

void mt_draft_place(const struct mt_draft *draft, const struct mt_footprint *local,
		    const struct mt_footprint *remote, struct mt_step *steps)
{
	struct mt_step *post = &steps[draft->sges - 1];
	struct mt_arena_place place;

	spread(draft, steps);
	for (uint32_t i = 0; i < draft->sges; i++) {
		place = mt_footprint_place(local, &draft->local[i]);
		steps[i].local = place.offset;
		steps[i].local_area = place.area;
	}
	if (mt_op_traits(post->op) & MT_OP_HAS_REMOTE && !(post->flags & MT_STEP_AWAITED)) {
		place = mt_footprint_place(remote, &draft->remote);
		post->remote = place.offset;
		post->remote_area = place.area;
	}
}

/* The side whose sink the request fills, or NULL. */
static const struct mt_replay_side *sink_side(const struct mt_draft *draft,
					      const struct mt_layout *layout)
{
	switch (draft->post.op) {
	case MT_OP_RDMA_READ:
		return mt_side_of(layout, draft->post.end);
	case MT_OP_RDMA_WRITE:
	case MT_OP_RDMA_WRITE_IMM:
		return mt_side_of(layout, draft->post.to);
	default:
		return NULL;
	}
}

bool mt_draft_fits_sink(const struct mt_draft *draft, const struct mt_layout *layout,
			const struct mt_step *checks)
{
	const struct mt_replay_side *side = sink_side(draft, layout);

	return !side || checks[side->host].sink_bytes[side->responder] + draft->bytes <=
				layout->params.sink_bytes;
}

void mt_draft_place_verified(const struct mt_draft *draft, const struct mt_layout *layout,
			     struct mt_step *checks, struct mt_step *steps)
{
	const struct mt_replay_params *params = &layout->params;
	const struct mt_replay_side *side = sink_side(draft, layout);
	uint64_t local = mt_pattern_phase_of_send(draft->bytes), remote = 0;

	if (side) {
		const uint64_t source =
			checks[side->host].sink_bytes[side->responder] % MT_PATTERN_PERIOD;
		const uint64_t sink = params->sink_offset[side->responder] +
				      checks[side->host].sink_bytes[side->responder];

		local = draft->post.op == MT_OP_RDMA_READ ? sink : source;
		remote = draft->post.op == MT_OP_RDMA_READ ? source : sink;
		checks[side->host].sink_bytes[side->responder] += draft->bytes;
	} else if (mt_op_traits(draft->post.op) & MT_OP_IS_ATOMIC) {
		const struct mt_replay_side *target = mt_side_of(layout, draft->post.to);

		local = params->counter_offset[!target->responder] + sizeof(uint64_t);
		remote = params->counter_offset[target->responder];
		checks[target->host].additions[target->responder] +=
			draft->post.op == MT_OP_ATOMIC_FA;
	}
	spread(draft, steps);
	for (uint32_t i = 0; i < draft->sges; i++) {
		steps[i].local = local;
		local += steps[i].bytes;
	}
	steps[draft->sges - 1].remote = remote;
}
