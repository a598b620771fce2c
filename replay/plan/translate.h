/* What a recorded request becomes in a replay. Both readings ask, and must get the same answer. */
#ifndef MT_REPLAY_PLAN_TRANSLATE_H
#define MT_REPLAY_PLAN_TRANSLATE_H

#include "replay/plan/plan.h"

struct mt_replay_op {
	enum mt_change change;
	enum mt_op op;
	enum mt_qp_type type; /* MT_QP_RC, MT_QP_UC, MT_QP_UD or MT_QP_DC */
	uint32_t bytes;
	uint16_t flags; /* enum mt_step_flag */
};

/* For a send, whatever its outcome. */
struct mt_replay_op mt_translate_send(const struct mt_request *request,
				      const struct mt_plan_options *options);
/* The send that a retired receive shows. False if it shows none. */
bool mt_translate_receive(const struct mt_request *request, const struct mt_plan_options *options,
			  struct mt_replay_op *replayed_op);
/* The transport that stands for a type of QP. */
enum mt_qp_type mt_translate_type(enum mt_qp_type type, const struct mt_plan_options *options);

/* When the NIC finished a request, on the clock of the posts around it; or MT_NO_TIME. */
int64_t mt_finished_ns(const struct mt_request *request);

static inline bool mt_replay_op_takes_receive(const struct mt_replay_op *replayed_op)
{
	return mt_op_traits(replayed_op->op) & MT_OP_TAKES_RECV;
}

static inline bool mt_replay_op_is_send(const struct mt_replay_op *replayed_op)
{
	return replayed_op->op == MT_OP_SEND || replayed_op->op == MT_OP_SEND_IMM;
}

/* NULL if its times are the host's; else the log whose clock they count in. */
static inline const struct mt_origin *mt_clock_of(const struct mt_request *request)
{
	const bool on_host = request->post_ns != MT_NO_TIME ||
			     (request->outcome == MT_COMPLETED && request->poll_ns != MT_NO_TIME);

	return on_host ? NULL : request->queue->origin;
}

#endif
