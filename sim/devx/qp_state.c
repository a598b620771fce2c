/* The firmware commands that change a QP's state and report it, in the terms of verbs. */
#include <errno.h>
#include <string.h>

#include "sim/command.h"
#include "sim/devx/firmware.h"
#include "sim/settings.h"

/* Bits of the mask of optional parameters. */
enum {
	WITH_READ = 1 << 1,
	WITH_ATOMIC = 1 << 2,
	WITH_WRITE = 1 << 3,
	WITH_QKEY = 1 << 5,
	WITH_RNR_TIMER = 1 << 6,
	WITH_RIGHTS = WITH_READ | WITH_ATOMIC | WITH_WRITE,
};

enum {
	ANY_STATE = IBV_QPS_UNKNOWN,
	PATH = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
	       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	REQUESTER = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		    IBV_QP_MAX_QP_RD_ATOMIC,
};

static const struct transition {
	enum sim_opcode opcode;
	uint8_t from;
	uint8_t to;
	uint32_t attributes; /* those that it always sets */
	uint32_t implied; /* optional parameters that it sets unasked */
} transitions[] = {
	{ OP_RST2INIT_QP, IBV_QPS_RESET, IBV_QPS_INIT, IBV_QP_PORT | IBV_QP_PKEY_INDEX,
	  WITH_RIGHTS | WITH_QKEY },
	{ OP_INIT2INIT_QP, IBV_QPS_INIT, IBV_QPS_INIT, 0, 0 },
	{ OP_INIT2RTR_QP, IBV_QPS_INIT, IBV_QPS_RTR, PATH, 0 },
	{ OP_RTR2RTS_QP, IBV_QPS_RTR, IBV_QPS_RTS, REQUESTER, 0 },
	{ OP_RTS2RTS_QP, IBV_QPS_RTS, IBV_QPS_RTS, 0, 0 },
	{ OP_SQERR2RTS_QP, IBV_QPS_SQE, IBV_QPS_RTS, 0, 0 },
	{ OP_2ERR_QP, ANY_STATE, IBV_QPS_ERR, 0, 0 },
	{ OP_2RST_QP, ANY_STATE, IBV_QPS_RESET, 0, 0 },
};

static struct ib_uverbs_qp_dest read_path(const uint8_t *command)
{
	const uint8_t *path = command + PATH_AT;
	struct ib_uverbs_qp_dest dest = {
		.dlid = (uint16_t)sim_get(path, PATH_DLID),
		.sgid_index = (uint8_t)sim_get(path, PATH_GID_INDEX),
		.hop_limit = (uint8_t)sim_get(path, PATH_HOP_LIMIT),
		.traffic_class = (uint8_t)sim_get(path, PATH_TRAFFIC_CLASS),
		.sl = (uint8_t)sim_get(path, PATH_SL),
		.is_global = sim_settings.roce || sim_get(path, PATH_GLOBAL),
		.port_num = SIM_PORT,
	};

	memcpy(dest.dgid, command + PATH_GID_AT, sizeof(dest.dgid));
	return dest;
}

/* Every attribute, whether or not this command sets it. */
static struct ib_uverbs_modify_qp read_attributes(const uint8_t *command)
{
	const uint8_t *qpc = command + QPC_AT;

	return (struct ib_uverbs_modify_qp){
		.dest = read_path(command),
		.qkey = (uint32_t)sim_get(qpc, QPC_QKEY),
		.rq_psn = (uint32_t)sim_get(qpc, QPC_RECV_PSN),
		.sq_psn = (uint32_t)sim_get(qpc, QPC_SEND_PSN),
		.dest_qp_num = (uint32_t)sim_get(qpc, QPC_REMOTE_QPN),
		.qp_access_flags = sim_firmware_rights(sim_get(qpc, QPC_RIGHTS)),
		.pkey_index = (uint16_t)sim_get(command + PATH_AT, PATH_PKEY_INDEX),
		.path_mtu = (uint8_t)sim_get(qpc, QPC_MTU),
		.max_rd_atomic = (uint8_t)(1U << sim_get(qpc, QPC_LOG_SEND_READS)),
		.max_dest_rd_atomic = (uint8_t)(1U << sim_get(qpc, QPC_LOG_RECV_READS)),
		.min_rnr_timer = (uint8_t)sim_get(qpc, QPC_MIN_RNR_TIMER),
		.port_num = (uint8_t)sim_get(command + PATH_AT, PATH_PORT),
		.timeout = (uint8_t)sim_get(command + PATH_AT, PATH_TIMEOUT),
		.retry_cnt = (uint8_t)sim_get(qpc, QPC_RETRY_COUNT),
		.rnr_retry = (uint8_t)sim_get(qpc, QPC_RNR_RETRY),
	};
}

static struct ib_uverbs_modify_qp read_request(const struct sim_qp *qp, const uint8_t *command,
					       const struct transition *transition)
{
	struct ib_uverbs_modify_qp request = read_attributes(command);
	uint64_t optional = sim_get(command, QP_OPTIONAL) | transition->implied;
	uint32_t rights = (optional & WITH_READ ? IBV_ACCESS_REMOTE_READ : 0) |
			  (optional & WITH_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0) |
			  (optional & WITH_ATOMIC ? IBV_ACCESS_REMOTE_ATOMIC : 0);

	request.qp_access_flags =
		(request.qp_access_flags & rights) | (qp->attr.qp_access_flags & ~rights);
	request.attr_mask = transition->attributes | IBV_QP_ACCESS_FLAGS |
			    (optional & WITH_QKEY ? IBV_QP_QKEY : 0) |
			    (optional & WITH_RNR_TIMER ? IBV_QP_MIN_RNR_TIMER : 0);
	if (qp->shared->type == IBV_QPT_UD)
		request.attr_mask &= ~(uint32_t)PATH;
	return request;
}

static struct sim_qp *named_qp(const struct sim_firmware_call *call)
{
	struct sim_qp *qp = (struct sim_qp *)call->object;

	if (call->object->kind != SIM_QP || qp->shared->type == SIM_QPT_DCT)
		return NULL;
	return sim_get(call->in, CMD_NUMBER) == sim_qpn(qp->shared) ? qp : NULL;
}

int sim_firmware_modify_qp(struct sim_firmware_call *call)
{
	const struct transition *transition = transitions;
	struct ib_uverbs_modify_qp request = { 0 };
	struct sim_qp *qp = named_qp(call);

	if (!qp)
		return -ENOENT;
	while (transition->opcode != sim_get(call->in, CMD_OPCODE))
		transition++;
	if (transition->from != ANY_STATE) {
		if (transition->from != qp->shared->state)
			return -EBADFD;
		request = read_request(qp, call->in, transition);
	}
	request.qp_state = transition->to;
	return sim_qp_change(qp, &request);
}

static void write_path(uint8_t *answer, const struct ib_uverbs_modify_qp *attr)
{
	uint8_t *path = answer + PATH_AT;

	sim_set(path, PATH_GLOBAL, attr->dest.is_global && !sim_settings.roce);
	sim_set(path, PATH_DLID, attr->dest.dlid);
	sim_set(path, PATH_TIMEOUT, attr->timeout);
	sim_set(path, PATH_GID_INDEX, attr->dest.sgid_index);
	sim_set(path, PATH_HOP_LIMIT, attr->dest.hop_limit);
	sim_set(path, PATH_TRAFFIC_CLASS, attr->dest.traffic_class);
	sim_set(path, PATH_SL, attr->dest.sl);
	sim_set(path, PATH_PORT, attr->port_num);
	memcpy(answer + PATH_GID_AT, attr->dest.dgid, sizeof(attr->dest.dgid));
}

int sim_firmware_query_qp(struct sim_firmware_call *call)
{
	/* The firmware numbers states as verbs does, but for this one. */
	const uint32_t send_queue_error = 4;
	const struct sim_qp *qp = named_qp(call);
	uint8_t *qpc = call->out + QPC_AT;
	const uint8_t *service;
	uint32_t state;

	if (!qp)
		return -ENOENT;
	state = qp->shared->state;
	service =
		memchr(sim_firmware_services, (int)qp->shared->type, sizeof(sim_firmware_services));
	sim_set(qpc, QPC_STATE, state == IBV_QPS_SQE ? send_queue_error : state);
	sim_set(qpc, QPC_SERVICE, (uint64_t)(service - sim_firmware_services));
	sim_set(qpc, QPC_PD, qp->shared->pd);
	sim_set(qpc, QPC_MTU, qp->attr.path_mtu);
	sim_set(qpc, QPC_USER_INDEX, qp->shared->user_index);
	sim_set(qpc, QPC_REMOTE_QPN, qp->attr.dest_qp_num);
	sim_set(qpc, QPC_RETRY_COUNT, qp->attr.retry_cnt);
	sim_set(qpc, QPC_RNR_RETRY, qp->attr.rnr_retry);
	sim_set(qpc, QPC_SEND_PSN, qp->attr.sq_psn);
	sim_set(qpc, QPC_MIN_RNR_TIMER, qp->attr.min_rnr_timer);
	sim_set(qpc, QPC_RECV_PSN, qp->shared->expected_psn);
	sim_set(qpc, QPC_QKEY, qp->attr.qkey);
	write_path(call->out, &qp->attr);
	return 0;
}
