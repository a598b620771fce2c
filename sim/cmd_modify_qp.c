/* The QP state machine: which changes are allowed, with which attributes, and what they do. */
#include <errno.h>
#include <string.h>

#include "sim/command.h"
#include "sim/engine.h"
#include "sim/requester.h"
#include "sim/settings.h"

enum {
	PORT = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
	PATH = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
	RESPONDER = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	REQUESTER = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	ACCESS = IBV_QP_ACCESS_FLAGS,
	LIVE = IBV_QP_CUR_STATE | ACCESS | IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE,
	LIVE_RC = LIVE | IBV_QP_MIN_RNR_TIMER,
	LIVE_UD = IBV_QP_CUR_STATE | IBV_QP_QKEY,
	READY = ACCESS | IBV_QP_ALT_PATH | IBV_QP_PKEY_INDEX,
	TARGET = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER,
	NEVER = IBV_QP_STATE, /* which is taken out of every mask */
	TYPES = SIM_QPT_DCT - IBV_QPT_RC + 1,
	PSN_MASK = 0xffffff,
};

/* The InfiniBand specification's transitions, and Linux's for DC. */
static const struct transition {
	enum ibv_qp_state from;
	enum ibv_qp_state to;
	uint32_t required[TYPES]; /* for RC, UC, UD, DCI and DCT, in that order */
	uint32_t optional[TYPES];
} transitions[] = {
	{ IBV_QPS_RESET,
	  IBV_QPS_INIT,
	  { PORT | ACCESS, PORT | ACCESS, PORT | IBV_QP_QKEY, PORT, PORT | ACCESS },
	  { 0 } },
	{ IBV_QPS_INIT,
	  IBV_QPS_INIT,
	  { 0, 0, 0, 0, NEVER },
	  { PORT | ACCESS, PORT | ACCESS, PORT | IBV_QP_QKEY, PORT } },
	{ IBV_QPS_INIT,
	  IBV_QPS_RTR,
	  { PATH | RESPONDER, PATH, 0, IBV_QP_PATH_MTU, TARGET },
	  { READY, READY, IBV_QP_PKEY_INDEX | IBV_QP_QKEY, IBV_QP_PKEY_INDEX | IBV_QP_AV } },
	{ IBV_QPS_RTR,
	  IBV_QPS_RTS,
	  { IBV_QP_SQ_PSN | REQUESTER, IBV_QP_SQ_PSN, IBV_QP_SQ_PSN, IBV_QP_SQ_PSN | REQUESTER,
	    NEVER },
	  { LIVE_RC, LIVE, LIVE_UD, IBV_QP_MIN_RNR_TIMER } },
	{ IBV_QPS_RTS, IBV_QPS_RTS, { 0 }, { LIVE_RC, LIVE, LIVE_UD, IBV_QP_MIN_RNR_TIMER } },
	{ IBV_QPS_SQE, IBV_QPS_RTS, { 0 }, { 0, IBV_QP_CUR_STATE | ACCESS, LIVE_UD } },
};

/* clang-format off */
#define FIELD(bit, member) \
	{ bit, offsetof(struct ib_uverbs_modify_qp, member), \
	  sizeof(((struct ib_uverbs_modify_qp *)0)->member) }
/* clang-format on */

static const struct {
	uint32_t bit;
	size_t offset;
	size_t bytes;
} fields[] = {
	FIELD(IBV_QP_AV, dest),
	FIELD(IBV_QP_QKEY, qkey),
	FIELD(IBV_QP_SQ_PSN, sq_psn),
	FIELD(IBV_QP_DEST_QPN, dest_qp_num),
	FIELD(IBV_QP_ACCESS_FLAGS, qp_access_flags),
	FIELD(IBV_QP_PATH_MTU, path_mtu),
	FIELD(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic),
	FIELD(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic),
	FIELD(IBV_QP_MIN_RNR_TIMER, min_rnr_timer),
	FIELD(IBV_QP_PORT, port_num),
	FIELD(IBV_QP_PKEY_INDEX, pkey_index),
	FIELD(IBV_QP_TIMEOUT, timeout),
	FIELD(IBV_QP_RETRY_CNT, retry_cnt),
	FIELD(IBV_QP_RNR_RETRY, rnr_retry),
};

static bool is_allowed(uint32_t type, uint32_t from, uint32_t to, uint32_t mask)
{
	mask &= ~(uint32_t)IBV_QP_STATE;
	if (to == IBV_QPS_RESET || to == IBV_QPS_ERR)
		return type != SIM_QPT_DCT && !mask &&
		       (to == IBV_QPS_RESET || from != IBV_QPS_RESET);
	for (size_t i = 0; i < sizeof(transitions) / sizeof(transitions[0]); i++) {
		uint32_t required = transitions[i].required[type - IBV_QPT_RC];
		uint32_t optional = transitions[i].optional[type - IBV_QPT_RC];

		if (transitions[i].from == from && transitions[i].to == to)
			return (mask & ~optional) == required;
	}
	return false;
}

static bool is_valid_path(const struct ib_uverbs_qp_dest *path)
{
	if (path->port_num != SIM_PORT)
		return false;
	return path->is_global ? sim_port_gid(sim_settings.roce, path->sgid_index) != NULL :
				 !sim_settings.roce;
}

static bool has_valid_values(const struct ib_uverbs_modify_qp *request)
{
	uint32_t mask = request->attr_mask;

	if ((mask & IBV_QP_PORT && request->port_num != SIM_PORT) ||
	    (mask & IBV_QP_PKEY_INDEX && !sim_port_pkey(sim_settings.roce, request->pkey_index)) ||
	    (mask & IBV_QP_AV && !is_valid_path(&request->dest)))
		return false;
	if (mask & IBV_QP_PATH_MTU &&
	    (request->path_mtu < IBV_MTU_256 || request->path_mtu > IBV_MTU_4096))
		return false;
	if (mask & IBV_QP_MAX_QP_RD_ATOMIC && request->max_rd_atomic > SIM_MAX_READ_DEPTH)
		return false;
	return !(mask & IBV_QP_MAX_DEST_RD_ATOMIC) ||
	       request->max_dest_rd_atomic <= SIM_MAX_READ_DEPTH;
}

static void set_attributes(struct sim_qp *qp, const struct ib_uverbs_modify_qp *request)
{
	struct ib_uverbs_modify_qp *attr = &qp->attr;

	for (size_t i = 0; i < sizeof(fields) / sizeof(fields[0]); i++) {
		if (request->attr_mask & fields[i].bit)
			memcpy((char *)attr + fields[i].offset,
			       (const char *)request + fields[i].offset, fields[i].bytes);
	}
	/* Hardware's fields are this wide, and the driver cuts values to fit. */
	attr->sq_psn &= PSN_MASK;
	attr->dest_qp_num &= PSN_MASK;
	attr->timeout &= 31;
	attr->min_rnr_timer &= 31;
	attr->retry_cnt &= 7;
	attr->rnr_retry &= 7;
	if (request->attr_mask & IBV_QP_RQ_PSN)
		qp->shared->expected_psn = request->rq_psn & PSN_MASK;
	qp->shared->peer_qpn = attr->dest_qp_num;
	qp->shared->pkey_index = attr->pkey_index;
	qp->shared->qkey = attr->qkey;
	qp->shared->access = attr->qp_access_flags;
	qp->shared->min_rnr_timer = attr->min_rnr_timer;
	qp->shared->path_mtu = attr->path_mtu;
	qp->shared->read_depth =
		qp->shared->type == SIM_QPT_DCT ? SIM_MAX_READ_DEPTH : attr->max_dest_rd_atomic;
	qp->flow.read_depth = attr->max_rd_atomic;
	qp->routable =
		sim_port_reached(attr->dest.dlid, attr->dest.is_global ? attr->dest.dgid : NULL);
}

static void reset(struct sim_qp *qp)
{
	sim_requester_reset(qp);
	memset(&qp->attr, 0, sizeof(qp->attr));
	if (!qp->rq->shared) {
		qp->rq->posted = 0;
		qp->rq->consumed = 0;
		qp->rq->noted = 0;
	}
}

static bool may_hear_other_processes(const struct sim_qp *qp)
{
	const struct sim_qp_context *peer = sim_qp_by_number(qp->attr.dest_qp_num);

	return !peer || !sim_entry_is_of(&peer->entry, sim_self);
}

int sim_qp_change(struct sim_qp *qp, const struct ib_uverbs_modify_qp *request)
{
	if (!has_valid_values(request))
		return -EINVAL;
	if (request->qp_state == IBV_QPS_RESET)
		reset(qp);
	set_attributes(qp, request);
	if (request->qp_state == IBV_QPS_RTR && may_hear_other_processes(qp))
		sim_engine_expect_peers();
	qp->shared->state = request->qp_state;
	sim_engine_review(qp);
	return 0;
}

int sim_modify_qp(struct sim_call *call)
{
	struct ib_uverbs_modify_qp *request = &call->in.modify_qp.base;
	struct sim_qp *qp = sim_object_find(call->context, SIM_QP, request->qp_handle);
	const struct mlx5_ib_modify_qp *driver = &call->driver_in.modify_qp;
	struct mlx5_ib_modify_qp_resp *answer = &call->driver_out.modify_qp;
	uint32_t from;

	if (!qp)
		return -EINVAL;
	from = qp->shared->state;
	if (!(request->attr_mask & IBV_QP_STATE))
		request->qp_state = (uint8_t)from;
	if (request->qp_state == IBV_QPS_SQD || request->attr_mask & IBV_QP_RATE_LIMIT)
		return -EOPNOTSUPP;
	if (!is_allowed(qp->shared->type, from, request->qp_state, request->attr_mask))
		return -EINVAL;
	if (driver->comp_mask & SIM_MODIFY_QP_OOO_DP && !(sim_settings.features & SIM_OUT_OF_ORDER))
		return -EOPNOTSUPP;
	answer->response_length = sizeof(*answer);
	if (qp->shared->type == SIM_QPT_DCT && request->qp_state == IBV_QPS_RTR)
		answer->dctn = sim_qpn(qp->shared);
	if (sim_settings.features & SIM_ECE)
		answer->ece_options = driver->ece_options & SIM_ECE_OPTIONS;
	return sim_qp_change(qp, request);
}
