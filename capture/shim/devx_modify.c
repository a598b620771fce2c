/* The DEVX commands that change or destroy an object. */
#include "capture/shim/devx.h"
#include "capture/shim/queue.h"
#include "hw/flow_label.h"

#define GET(field) mt_devx_get(command->devx, field)
#define GET8(field) ((uint8_t)GET(field))
#define GET32(field) ((uint32_t)GET(field))

/* From RESET all three rights are set. Later, only those that the command's mask names. */
static void take_access(struct shim_command *command, uint32_t before, uint32_t optional)
{
	static const struct {
		enum mt_devx_field field;
		uint32_t optional, flag;
	} rights[] = {
		{ MT_QPC_RRE, MT_OPT_RRE, IBV_ACCESS_REMOTE_READ },
		{ MT_QPC_RWE, MT_OPT_RWE, IBV_ACCESS_REMOTE_WRITE },
		{ MT_QPC_RAE, MT_OPT_RAE, IBV_ACCESS_REMOTE_ATOMIC },
	};
	uint32_t access = before;

	for (size_t i = 0; i < MT_COUNT(rights); i++)
		if (optional & rights[i].optional)
			access = (access & ~rights[i].flag) |
				 (GET(rights[i].field) ? rights[i].flag : 0);
	command->in.modify_qp.attr_mask |= IBV_QP_ACCESS_FLAGS;
	command->in.modify_qp.qp_access_flags = access;
}

static void to_init(struct shim_command *command)
{
	struct ib_uverbs_modify_qp *in = &command->in.modify_qp;

	in->attr_mask |= IBV_QP_PORT | IBV_QP_QKEY | IBV_QP_PKEY_INDEX;
	in->pkey_index = (uint16_t)GET(MT_PATH_PKEY_INDEX);
	in->port_num = MT_MAX(GET8(MT_PATH_PORT), 1);
	in->qkey = GET32(MT_QPC_Q_KEY);
}

static void to_rtr(struct shim_command *command, enum mt_qp_type type)
{
	struct ib_uverbs_modify_qp *in = &command->in.modify_qp;

	in->attr_mask |= IBV_QP_PATH_MTU;
	in->path_mtu = GET8(MT_QPC_MTU);
	if (type == MT_QP_UD || type == MT_QP_DC)
		return;
	in->attr_mask |= IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MIN_RNR_TIMER |
			 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_AV;
	in->dest_qp_num = GET32(MT_QPC_REMOTE_QPN);
	in->rq_psn = GET32(MT_QPC_NEXT_RCV_PSN);
	in->min_rnr_timer = GET8(MT_QPC_MIN_RNR_NAK);
	in->max_dest_rd_atomic = (uint8_t)(1U << GET(MT_QPC_LOG_RRA_MAX));
	in->dest.dlid = (uint16_t)GET(MT_PATH_RLID);
	in->dest.sgid_index = GET8(MT_PATH_SRC_ADDR_INDEX);
	/* Of each pair, InfiniBand uses the first and RoCE the second. */
	in->dest.sl = GET8(MT_PATH_SL) | GET8(MT_PATH_ETH_PRIO);
	in->dest.traffic_class = (uint8_t)(GET(MT_PATH_TCLASS) | GET(MT_PATH_DSCP) << 2);
	in->dest.flow_label = GET(MT_PATH_UDP_SPORT) ?
				      mt_flow_label_of_port((uint16_t)GET(MT_PATH_UDP_SPORT)) :
				      GET32(MT_PATH_FLOW_LABEL);
	command->driver_in.modify_qp.ece_options = GET32(MT_QP_ECE);
	mt_put_be64(in->dest.dgid, GET(MT_PATH_RGID_HIGH));
	mt_put_be64(in->dest.dgid + 8, GET(MT_PATH_RGID_LOW));
	in->dest.is_global = !mt_all_zero(in->dest.dgid, sizeof(in->dest.dgid));
}

static void to_rts(struct shim_command *command)
{
	struct ib_uverbs_modify_qp *in = &command->in.modify_qp;

	in->attr_mask |= IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			 IBV_QP_MAX_QP_RD_ATOMIC;
	in->sq_psn = GET32(MT_QPC_NEXT_SEND_PSN);
	in->timeout = GET8(MT_PATH_ACK_TIMEOUT);
	in->retry_cnt = GET8(MT_QPC_RETRY_COUNT);
	in->rnr_retry = GET8(MT_QPC_RNR_RETRY);
	in->max_rd_atomic = (uint8_t)(1U << GET(MT_QPC_LOG_SRA_MAX));
}

/* IBV_QPS_UNKNOWN if the command is no change of a QP's state. */
static enum ibv_qp_state new_state(const struct shim_command *command)
{
	const uint32_t opcode = GET32(MT_DEVX_OPCODE), state = GET32(MT_WQC_STATE);

	switch (opcode) {
	case MT_DEVX_RST2INIT_QP:
	case MT_DEVX_INIT2INIT_QP:
		return IBV_QPS_INIT;
	case MT_DEVX_INIT2RTR_QP:
		return IBV_QPS_RTR;
	case MT_DEVX_RTR2RTS_QP:
	case MT_DEVX_RTS2RTS_QP:
	case MT_DEVX_SQERR2RTS_QP:
		return IBV_QPS_RTS;
	case MT_DEVX_2ERR_QP:
		return IBV_QPS_ERR;
	case MT_DEVX_2RST_QP:
		return IBV_QPS_RESET;
	case MT_DEVX_MODIFY_SQ:
	case MT_DEVX_MODIFY_RQ:
		if (state == MT_WQ_READY)
			return opcode == MT_DEVX_MODIFY_SQ ? IBV_QPS_RTS : IBV_QPS_RTR;
		return state == MT_WQ_RESET ? IBV_QPS_RESET : IBV_QPS_ERR;
	default:
		return IBV_QPS_UNKNOWN;
	}
}

/* The QP may be a verbs QP, as with mlx5dv_devx_qp_modify(). */
static void as_modify_qp(const struct shim_context *context, struct shim_command *command)
{
	const struct shim_qp *qp = (const void *)shim_find_handle(context, MT_QP, command->handle);
	const enum ibv_qp_state state = new_state(command);
	const uint32_t opcode = GET32(MT_DEVX_OPCODE);

	if (!qp || state == IBV_QPS_UNKNOWN)
		return;
	command->kind = MT_QP;
	command->in.modify_qp.attr_mask = IBV_QP_STATE;
	command->in.modify_qp.qp_state = (uint8_t)state;
	if (qp->data.type == MT_QP_RAW || state == IBV_QPS_ERR || state == IBV_QPS_RESET)
		return;
	take_access(command, qp->data.access,
		    opcode == MT_DEVX_RST2INIT_QP ? UINT32_MAX : GET32(MT_QP_OPT_PARAM_MASK));
	if (opcode == MT_DEVX_RST2INIT_QP)
		to_init(command);
	else if (opcode == MT_DEVX_INIT2RTR_QP)
		to_rtr(command, (enum mt_qp_type)qp->data.type);
	else if (opcode == MT_DEVX_RTR2RTS_QP)
		to_rts(command);
}

static void as_destruction(const struct shim_context *context, struct shim_command *command)
{
	static const uint8_t kinds[] = { MT_QP, MT_CQ, MT_SRQ, MT_MR };

	for (size_t i = 0; i < MT_COUNT(kinds); i++) {
		const struct shim_object *object =
			shim_find_handle(context, kinds[i], command->handle);

		if (object && object->is_devx)
			command->kind = kinds[i];
	}
}

void shim_devx_as_change(const struct shim_context *context, struct shim_command *command)
{
	shim_enter();
	if (command->event == MT_DESTROY)
		as_destruction(context, command);
	else
		as_modify_qp(context, command);
	shim_leave();
}
