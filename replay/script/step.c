#include "replay/script/step.h"

_Static_assert(sizeof(struct mt_step) == 48, "a step has no padding");

#define DELAY_NS_MAX (UINT64_C(1) << 62)

bool mt_step_op_allowed(enum mt_qp_type type, enum mt_op op)
{
	switch (op) {
	case MT_OP_SEND:
	case MT_OP_SEND_IMM:
		return true;
	case MT_OP_RDMA_WRITE:
	case MT_OP_RDMA_WRITE_IMM:
		return type != MT_QP_UD;
	case MT_OP_RDMA_READ:
	case MT_OP_ATOMIC_CS:
	case MT_OP_ATOMIC_FA:
		return mt_type_is_reliable(type);
	default:
		return false;
	}
}

static bool route_sound(const struct mt_layout *layout, const struct mt_step *step)
{
	const struct mt_replay_qp *end = &layout->ends.items[step->end];
	const struct mt_replay_qp *to;

	if (step->to >= layout->ends.count || !mt_step_op_allowed(end->type, step->op))
		return false;
	to = &layout->ends.items[step->to];
	if (mt_type_is_connected(end->type) ? step->to != end->peer : to->type != end->type)
		return false;
	if (end->type == MT_QP_DC && (end->is_dc_target || !to->is_dc_target))
		return false;
	return !(mt_op_traits(step->op) & MT_OP_TAKES_RECV) || to->rq != MT_NONE;
}

/* Whether the step's flag is in the memory of that end's side, after room for so many bytes. */
static bool flag_sound(const struct mt_layout *layout, const struct mt_step *step, uint32_t end,
		       uint64_t lead_bytes)
{
	const uint64_t offset = step->flag_line * MT_FLAG_LINE_BYTES;

	return offset >= lead_bytes &&
	       offset + sizeof(uint64_t) <= mt_side_of(layout, end)->flag_bytes;
}

static bool awaited_sound(const struct mt_layout *layout, const struct mt_step *step,
			  uint64_t bytes)
{
	return (step->op == MT_OP_RDMA_WRITE || mt_op_traits(step->op) & MT_OP_IS_ATOMIC) &&
	       step->bytes >= mt_flag_width(step->op, bytes) && !step->remote_area &&
	       bytes <= layout->ends.items[step->end].awaited_bytes &&
	       flag_sound(layout, step, step->to, bytes);
}

static bool post_sound(const struct mt_layout *layout, const struct mt_step *step, uint64_t bytes)
{
	const struct mt_replay_qp *end = &layout->ends.items[step->end];
	const uint32_t traits = mt_op_traits(step->op);

	if (step->flags & MT_STEP_INLINE &&
	    (bytes > end->inline_bytes || traits & MT_OP_WRITES_LOCAL))
		return false;
	if (step->flags & MT_STEP_AWAITED)
		return awaited_sound(layout, step, bytes);
	if (traits & MT_OP_HAS_REMOTE)
		return mt_area_holds(layout, layout->ends.items[step->to].side, step->remote_area,
				     step->remote, bytes);
	return !step->remote_area;
}

static bool data_sound(struct mt_step_checker *checker, const struct mt_layout *layout,
		       uint32_t lane, const struct mt_step *step)
{
	const struct mt_replay_qp *end = &layout->ends.items[step->end];
	const uint64_t bytes = checker->bytes + step->bytes;

	if (end->lane != lane || (checker->sges && checker->end != step->end) ||
	    checker->sges >= end->sges || bytes > MT_MESSAGE_MAX || !route_sound(layout, step) ||
	    !mt_area_holds(layout, end->side, step->local_area, step->local, step->bytes))
		return false;
	if (step->kind == MT_STEP_SCATTER) {
		*checker = (struct mt_step_checker){ bytes, checker->sges + 1, step->end };
		return true;
	}
	*checker = (struct mt_step_checker){ 0 };
	return post_sound(layout, step, bytes);
}

bool mt_step_sound(struct mt_step_checker *checker, const struct mt_layout *layout, uint32_t lane,
		   const struct mt_step *step)
{
	const struct mt_replay_qp *end;

	if (step->kind == MT_STEP_CHECK)
		return !checker->sges && layout->params.verify &&
		       MT_MAX(step->sink_bytes[0], step->sink_bytes[1]) <=
			       layout->params.sink_bytes;
	if (step->end >= layout->ends.count || step->delay_ns > DELAY_NS_MAX)
		return false;
	end = &layout->ends.items[step->end];
	switch (step->kind) {
	case MT_STEP_POST:
	case MT_STEP_SCATTER:
		return data_sound(checker, layout, lane, step);
	case MT_STEP_AWAIT_SENDS:
	case MT_STEP_AWAIT_RECEIVES:
		return !checker->sges && mt_side_is_here(layout, end->side) &&
		       step->count <= (step->kind == MT_STEP_AWAIT_SENDS ?
					       end->sends :
					       mt_counted_receives(end));
	case MT_STEP_AWAIT_WRITE:
		return !checker->sges && mt_side_is_here(layout, end->side) &&
		       flag_sound(layout, step, step->end, 0);
	default:
		return false;
	}
}
