#include "replay/plan/translate.h"

#include "decode/replay_mark.h"

const struct mt_change_words mt_change_words[MT_CHANGE_COUNT] = {
	[MT_SKIP_FAILED] = { "failed", "failed or flushed in the trace" },
	[MT_SKIP_LOCAL] = { "no_traffic", "UMR, NOP or other work that sends nothing" },
	[MT_SKIP_ETHERNET] = { "raw_ethernet", "raw Ethernet" },
	[MT_SKIP_NO_LENGTH] = { "no_length",
				"known only by a CQE, which has no length (no WQE is in the input)" },
	[MT_SKIP_MALFORMED] = { "malformed", "malformed, or not valid on the QP's transport" },
	[MT_SKIP_NO_ATOMICS] = { "no_atomics", "atomics, which this device lacks" },
	[MT_AS_RC] = { "as_rc", "DC, XRC or another transport, sent on RC" },
	[MT_WITHOUT_INVALIDATE] = { "without_invalidate", "SEND_INVAL, sent as SEND" },
	[MT_WITHOUT_MASK] = { "without_mask", "masked atomics, sent as plain ones" },
	[MT_AS_CAPTURED] = { "as_captured",
			     "packets are missing, so sent with the bytes that were seen" },
	[MT_SHORTENED] = { "shortened", "shortened to fit --memory or the device" },
	[MT_FEWER_SGES] = { "fewer_sges", "sent with fewer scatter entries, to fit the device" },
	[MT_SIGNALED_TAIL] = { "signal_added", "signaled, to learn when a QP's last work is done" },
};

enum mt_qp_type mt_translate_type(enum mt_qp_type type, const struct mt_plan_options *options)
{
	if (type == MT_QP_DC && mt_plan_keeps_dc(options))
		return MT_QP_DC;
	if (type == MT_QP_UD || type == MT_QP_UNDERLAY)
		return MT_QP_UD;
	return type == MT_QP_UC ? MT_QP_UC : MT_QP_RC;
}

static bool becomes_rc(enum mt_qp_type type, const struct mt_replay_op *replayed_op)
{
	return replayed_op->type == MT_QP_RC &&
	       (type == MT_QP_XRC || type == MT_QP_DC || type == MT_QP_OTHER);
}

static void substitute_op(struct mt_replay_op *replayed_op)
{
	switch (replayed_op->op) {
	case MT_OP_SEND_INVAL:
		replayed_op->op = MT_OP_SEND;
		replayed_op->change = MT_WITHOUT_INVALIDATE;
		break;
	case MT_OP_ATOMIC_MASKED_CS:
	case MT_OP_ATOMIC_MASKED_FA:
		replayed_op->op = replayed_op->op == MT_OP_ATOMIC_MASKED_CS ? MT_OP_ATOMIC_CS :
									      MT_OP_ATOMIC_FA;
		replayed_op->change = MT_WITHOUT_MASK;
		break;
	default:
		break;
	}
}

static uint16_t flags_of(const struct mt_request *request, const struct mt_replay_op *replayed_op)
{
	const uint32_t traits = request->work.traits;
	const bool can_inline = replayed_op->bytes <= MT_INLINE_MAX &&
				!mt_work_has_inline_header(&request->work) &&
				!(mt_op_traits(replayed_op->op) & MT_OP_WRITES_LOCAL);
	/* Packets do not show signaling, and a request known by its completion had one. */
	const bool signaled =
		traits & MT_WQE_SIGNALED || !request->posting || request->queue->is_wire;
	const bool added = request->queue->origin->flags & MT_REPLAYED &&
			   mt_replay_marks(request->posting) & MT_MARK_SIGNAL_ADDED;

	return (signaled ? MT_STEP_SIGNALED : 0) | (added ? MT_STEP_SIGNAL_ADDED : 0) |
	       (traits & MT_WQE_SOLICITED ? MT_STEP_SOLICITED : 0) |
	       (traits & MT_WQE_FENCE ? MT_STEP_FENCE : 0) |
	       (traits & MT_WQE_INLINE && can_inline ? MT_STEP_INLINE : 0);
}

static enum mt_change reason_to_skip(const struct mt_work *work, bool is_wire,
				     const struct mt_replay_op *replayed_op,
				     const struct mt_limits *limits)
{
	const bool atomic = mt_op_traits(replayed_op->op) & MT_OP_IS_ATOMIC;

	if (work->qp_type == MT_QP_RAW || work->op == MT_OP_TSO)
		return MT_SKIP_ETHERNET;
	if (work->op == MT_OP_UNKNOWN)
		return MT_SKIP_NO_LENGTH;
	if (!mt_step_op_allowed(MT_QP_RC, replayed_op->op))
		return MT_SKIP_LOCAL;
	if (work->traits & MT_WQE_MALFORMED || work->length > MT_MESSAGE_MAX ||
	    !mt_step_op_allowed(replayed_op->type, replayed_op->op))
		return MT_SKIP_MALFORMED;
	if (!atomic && !(work->traits & MT_WQE_HAS_LENGTH) && !is_wire)
		return MT_SKIP_NO_LENGTH;
	return atomic && limits && !limits->atomics ? MT_SKIP_NO_ATOMICS : MT_UNCHANGED;
}

struct mt_replay_op mt_translate_send(const struct mt_request *request,
				      const struct mt_plan_options *options)
{
	const struct mt_work *work = &request->work;
	const enum mt_qp_type type = work->qp_type;
	struct mt_replay_op replayed_op = { .op = work->op,
					    .type = mt_translate_type(type, options) };
	enum mt_change skip;

	if (becomes_rc(type, &replayed_op))
		replayed_op.change = MT_AS_RC;
	if (request->queue->is_wire && !(work->traits & MT_WQE_HAS_LENGTH))
		replayed_op.change = MT_AS_CAPTURED;
	substitute_op(&replayed_op);
	skip = reason_to_skip(work, request->queue->is_wire, &replayed_op, options->limits);
	if (skip) {
		replayed_op.change = skip;
		return replayed_op;
	}
	replayed_op.bytes = mt_op_traits(replayed_op.op) & MT_OP_IS_ATOMIC ? sizeof(uint64_t) :
									     (uint32_t)work->length;
	replayed_op.flags = flags_of(request, &replayed_op);
	return replayed_op;
}

bool mt_translate_receive(const struct mt_request *request, const struct mt_plan_options *options,
			  struct mt_replay_op *replayed_op)
{
	const enum mt_qp_type type = request->queue->type;
	uint64_t bytes = MT_MIN(request->work.length, MT_MESSAGE_MAX);

	if (request->outcome != MT_COMPLETED || mt_request_failed(request) ||
	    !request->completion || request->queue->is_srq)
		return false;
	*replayed_op =
		(struct mt_replay_op){ .op = mt_cqe_opcode_cause(request->completion->opcode),
				       .type = mt_translate_type(type, options),
				       .flags = MT_STEP_SIGNALED | MT_STEP_INFERRED };
	if (replayed_op->op == MT_OP_UNKNOWN)
		return false;
	if (replayed_op->type == MT_QP_UD)
		bytes -= MT_MIN(bytes, MT_GRH_BYTES);
	replayed_op->bytes = (uint32_t)bytes;
	substitute_op(replayed_op);
	if (type == MT_QP_RAW)
		replayed_op->change = MT_SKIP_ETHERNET;
	else if (!mt_step_op_allowed(replayed_op->type, replayed_op->op))
		replayed_op->change = MT_SKIP_MALFORMED;
	else if (becomes_rc(type, replayed_op))
		replayed_op->change = MT_AS_RC;
	return true;
}

int64_t mt_finished_ns(const struct mt_request *request)
{
	/* Only a request with a post time has been checked to be on the host's clock. */
	if (request->post_ns == MT_NO_TIME && request->poll_ns != MT_NO_TIME)
		return request->poll_ns;
	return request->complete_ns;
}
