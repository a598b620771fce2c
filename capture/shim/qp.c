/* The life of a QP. */
#include "capture/shim/queue.h"

static enum mt_qp_type type_of(const struct shim_context *context,
			       const struct shim_command *command)
{
	switch (command->in.create_qp.qp_type) {
	case IBV_QPT_RC:
		return MT_QP_RC;
	case IBV_QPT_UC:
		return MT_QP_UC;
	case IBV_QPT_UD:
		return command->underlay ? MT_QP_UNDERLAY : MT_QP_UD;
	case IBV_QPT_RAW_PACKET:
		return MT_QP_RAW;
	case IBV_QPT_XRC_SEND:
	case IBV_QPT_XRC_RECV:
		return MT_QP_XRC;
	default:
		return context->is_mlx5 ? MT_QP_DC : MT_QP_OTHER;
	}
}

/*
 * libmlx5 tells the kernel the depth that was asked for, and the program the depth that the ring
 * has room for. A WQE's size is the inline limit plus headers, which depend on the operations.
 */
static uint32_t granted_send_depth(const struct mt_qp_data *data, uint32_t blocks)
{
	static const uint32_t header_bytes[MT_QP_TYPE_COUNT][4] = {
		[MT_QP_RC] = { 192, 48, 32, 16 },
		[MT_QP_UC] = { 192, 32, 16 },
		[MT_QP_UD] = { 64 },
		[MT_QP_UNDERLAY] = { 112 },
		[MT_QP_RAW] = { 48 },
		[MT_QP_XRC] = { 192 },
	};

	for (size_t i = 0; i < 4 && header_bytes[data->type][i]; i++) {
		const uint32_t bytes = header_bytes[data->type][i] + 4 + data->max_inline_bytes;
		const uint64_t asked = (uint64_t)data->max_send_wr * bytes / MT_WQE_BLOCK_BYTES;

		if (bytes % MT_WQE_BLOCK_BYTES == 0 && asked <= blocks && asked * 2 > blocks)
			return blocks / (bytes / MT_WQE_BLOCK_BYTES);
	}
	return data->max_send_wr;
}

static bool has_separate_rings(const struct shim_qp *qp)
{
	return qp->data.type == MT_QP_RAW || qp->data.type == MT_QP_UNDERLAY;
}

static void find_rings(struct shim_qp *qp, const struct shim_command *command)
{
	const struct mlx5_ib_create_qp *in = &command->driver_in.create_qp;
	const uint8_t *buffer = (const uint8_t *)(uintptr_t)in->buf_addr;
	const volatile uint32_t *doorbells = (const volatile uint32_t *)(uintptr_t)in->db_addr;
	const uint8_t signature_bytes = in->flags & MLX5_QP_FLAG_SIGNATURE ? MT_WQE_UNIT_BYTES : 0;

	/* A DCT has no rings, and a QP that spreads receives has another command altogether. */
	if (!doorbells || command->in.create_qp.comp_mask & IB_UVERBS_CREATE_QP_MASK_IND_TABLE ||
	    in->rq_wqe_shift > 16)
		return;
	if (in->sq_wqe_count)
		qp->data.max_send_wr = granted_send_depth(&qp->data, in->sq_wqe_count);
	if (in->rq_wqe_count) {
		qp->data.max_recv_wr = in->rq_wqe_count;
		qp->data.max_recv_sge =
			((1U << in->rq_wqe_shift) - signature_bytes) / MT_WQE_UNIT_BYTES;
	}
	if (!shim_copies_bytes(qp->object.context))
		return;
	if (in->rq_wqe_count) {
		qp->recv.entries = buffer;
		qp->recv.doorbell = &doorbells[0];
		qp->recv.mask = in->rq_wqe_count - 1;
		qp->recv.entry_shift = (uint8_t)in->rq_wqe_shift;
		qp->recv.skip_bytes = signature_bytes;
	}
	if (in->sq_wqe_count) {
		qp->send.entries = has_separate_rings(qp) ?
					   (const uint8_t *)(uintptr_t)in->sq_buf_addr :
					   buffer + ((size_t)in->rq_wqe_count << in->rq_wqe_shift);
		qp->send.doorbell = &doorbells[1];
		qp->send.mask = in->sq_wqe_count - 1;
	}
}

static uint32_t number_of(const void *object)
{
	return object ? ((const struct shim_object *)object)->subject.number : MT_NO_NUMBER;
}

static void take_identity(struct shim_qp *qp, const struct shim_command *command)
{
	const struct mlx5_ib_create_qp *in = &command->driver_in.create_qp;

	/* A QP that spreads receives has another command, and an XRC target uses its SRQ's index.
	 */
	if (command->in.create_qp.comp_mask & IB_UVERBS_CREATE_QP_MASK_IND_TABLE ||
	    command->in.create_qp.qp_type == IBV_QPT_XRC_RECV)
		return;
	if (in->flags & MLX5_QP_FLAG_TYPE_DCT)
		qp->object.subject.number = MT_NO_NUMBER;
	if (in->uidx < SHIM_NO_USER_INDEX) {
		qp->data.flags |= MT_HAS_USER_INDEX;
		qp->data.user_index = in->uidx;
	}
}

static void create_qp(struct shim_object *object, struct shim_change *change)
{
	struct shim_qp *qp = (struct shim_qp *)object;
	const struct shim_context *context = object->context;
	const struct ib_uverbs_ex_create_qp *in = &change->command.in.create_qp;
	const struct ib_uverbs_create_qp_resp *out = &change->command.out.create_qp;

	if (in->qp_type != IBV_QPT_XRC_RECV)
		qp->send_cq = shim_cq_use(context, in->send_cq_handle);
	if (in->qp_type != IBV_QPT_XRC_RECV && in->qp_type != IBV_QPT_XRC_SEND)
		qp->recv_cq = shim_cq_use(context, in->recv_cq_handle);
	qp->data = (struct mt_qp_data){
		.type = type_of(context, &change->command),
		.state = IBV_QPS_RESET,
		.pd = shim_pd_number(context, in->pd_handle),
		.send_cqn = number_of(qp->send_cq),
		.recv_cqn = number_of(qp->recv_cq),
		.srqn = number_of(in->is_srq ? shim_find_handle(context, MT_SRQ, in->srq_handle) :
					       NULL),
		.max_send_wr = MT_MAX(in->max_send_wr, out->max_send_wr),
		.max_recv_wr = MT_MAX(in->max_recv_wr, out->max_recv_wr),
		.max_send_sge = MT_MAX(in->max_send_sge, out->max_send_sge),
		.max_recv_sge = MT_MAX(in->max_recv_sge, out->max_recv_sge),
		.max_inline_bytes = MT_MAX(in->max_inline_data, out->max_inline_data),
		.signal_all = in->sq_sig_all,
		.peer_qpn = MT_NO_NUMBER,
	};
	object->subject.number = out->qpn;
	object->subject.qp_type = (uint8_t)qp->data.type;
	qp->post_send = context->ops.post_send;
	qp->post_recv = context->ops.post_recv;
	qp->send.doorbell = qp->recv.doorbell = shim_no_doorbell;
	if (context->is_mlx5) {
		take_identity(qp, &change->command);
		find_rings(qp, &change->command);
		if (qp->send.entries || qp->recv.entries)
			change->value = change->command.driver_in.create_qp.db_addr;
	}
	if (in->user_handle)
		shim_wrap_extended_qp(qp, (struct ibv_qp_ex *)(uintptr_t)in->user_handle);
}

/*
 * Another thread may be posting, so a doorbell record that differs counts only if it still does
 * while the lock is free.
 */
static bool moved_unseen(struct shim_wq *wq)
{
	uint32_t before, after;

	return wq->entries && shim_peek(&before, wq->doorbell, sizeof(before)) && before &&
	       !shim_lock_is_held(&wq->lock) &&
	       (uint16_t)be32toh(before) != atomic_load(&wq->position) &&
	       shim_peek(&after, wq->doorbell, sizeof(after)) && after == before;
}

static void check_qp(struct shim_object *object)
{
	struct shim_qp *qp = (struct shim_qp *)object;

	if (moved_unseen(&qp->send) || moved_unseen(&qp->recv))
		shim_tell_unseen(object, 0);
}

/* The library is about to purge the QP's entries, which moves the CQ's doorbell record. */
static void before_purge(struct shim_cq *cq)
{
	if (!cq)
		return;
	shim_cq_class.check(&cq->object);
	atomic_store(&cq->moves_unseen, true);
}

static void prepare_qp(struct shim_object *object, const struct shim_command *command)
{
	struct shim_qp *qp = (struct shim_qp *)object;

	if (command->event == MT_DESTROY || shim_command_resets(command)) {
		check_qp(object);
		before_purge(qp->send_cq);
		before_purge(qp->recv_cq);
	}
	if (command->event == MT_DESTROY)
		return;
	if (command->in.modify_qp.attr_mask & IBV_QP_PORT) {
		qp->data.lid =
			shim_context_use_port(object->context, command->in.modify_qp.port_num);
		shim_context_tell_numa(object->context);
	}
	if (!object->context->is_mlx5)
		shim_wrap_extended_qp(qp, (struct ibv_qp_ex *)atomic_load(&object->verbs));
}

static void take_path(struct shim_qp *qp, const struct ib_uverbs_qp_dest *path)
{
	struct mt_qp_data *data = &qp->data;

	data->peer_lid = path->dlid;
	data->service_level = path->sl;
	if (!path->is_global)
		return;
	data->traffic_class = path->traffic_class;
	data->flow_label = path->flow_label;
	data->gid_index = path->sgid_index;
	memcpy(data->peer_gid, path->dgid, sizeof(data->peer_gid));
	shim_context_gid(qp->object.context, data->port, data->gid_index, data->gid);
	data->gid_type = shim_context_gid_type(qp->object.context, data->port, data->gid_index);
}

static void take_driver_options(struct mt_qp_data *data, const struct shim_command *command)
{
	const uint32_t modify_qp_ooo_dp = 1 << 0; /* newer than the headers of some distributions */
	const struct mlx5_ib_modify_qp *in = &command->driver_in.modify_qp;

	if (in->ece_options)
		data->ece = command->granted_ece ? command->granted_ece : in->ece_options;
	if (in->comp_mask & modify_qp_ooo_dp)
		data->out_of_order = 1;
}

/* The kernel makes a DCT in the NIC only as it moves to RTR, and gives its number then. */
static void number_dct(struct shim_qp *qp, const struct shim_change *change)
{
	struct shim_change creation = { .object = &qp->object,
					.site = qp->data.site,
					.ticks = change->ticks };

	qp->object.subject.number = change->command.dct_number;
	shim_change_emit(&creation, MT_CREATE);
}

static void modify_qp(struct shim_object *object, struct shim_change *change)
{
	struct shim_qp *qp = (struct shim_qp *)object;
	struct mt_qp_data *data = &qp->data;
	const struct ib_uverbs_modify_qp *in = &change->command.in.modify_qp;

	if (object->subject.number == MT_NO_NUMBER && in->attr_mask & IBV_QP_STATE &&
	    in->qp_state == IBV_QPS_RTR)
		number_dct(qp, change);
	if (shim_command_resets(&change->command)) {
		atomic_store(&qp->send.position, 0);
		atomic_store(&qp->recv.position, 0);
		data->peer_qpn = MT_NO_NUMBER;
	}
#define TAKE(flag, member, value) (data->member = in->attr_mask & (flag) ? (value) : data->member)
	TAKE(IBV_QP_STATE, state, in->qp_state);
	TAKE(IBV_QP_ACCESS_FLAGS, access, in->qp_access_flags);
	TAKE(IBV_QP_PORT, port, in->port_num);
	TAKE(IBV_QP_PKEY_INDEX, pkey,
	     shim_context_pkey(object->context, data->port, in->pkey_index));
	TAKE(IBV_QP_QKEY, qkey, in->qkey);
	TAKE(IBV_QP_PATH_MTU, mtu_bytes, shim_mtu_bytes(in->path_mtu));
	TAKE(IBV_QP_DEST_QPN, peer_qpn, in->dest_qp_num);
	TAKE(IBV_QP_SQ_PSN, send_psn, in->sq_psn);
	TAKE(IBV_QP_RQ_PSN, recv_psn, in->rq_psn);
	TAKE(IBV_QP_TIMEOUT, timeout, in->timeout);
	TAKE(IBV_QP_RETRY_CNT, retry_count, in->retry_cnt);
	TAKE(IBV_QP_RNR_RETRY, rnr_retry, in->rnr_retry);
	TAKE(IBV_QP_MIN_RNR_TIMER, min_rnr_timer, in->min_rnr_timer);
	TAKE(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic, in->max_rd_atomic);
	TAKE(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic, in->max_dest_rd_atomic);
#undef TAKE
	if (in->attr_mask & IBV_QP_AV)
		take_path(qp, &in->dest);
	if (object->context->is_mlx5)
		take_driver_options(data, &change->command);
	shim_change_emit(change, MT_MODIFY);
}

static void release_qp(struct shim_object *object)
{
	struct shim_qp *qp = (struct shim_qp *)object;

	free(qp->batch.steps);
	free(qp->batch.details);
}

static void qp_after_fork(struct shim_object *object)
{
	struct shim_qp *qp = (struct shim_qp *)object;

	memset(&qp->send.lock, 0, sizeof(qp->send.lock));
	memset(&qp->recv.lock, 0, sizeof(qp->recv.lock));
}

const struct shim_class shim_qp_class = {
	.kind = MT_QP,
	.bytes = sizeof(struct shim_qp),
	.data_at = offsetof(struct shim_qp, data),
	.data_bytes = sizeof(struct mt_qp_data),
	.create = create_qp,
	.prepare = prepare_qp,
	.modify = modify_qp,
	.check = check_qp,
	.release = release_qp,
	.after_fork = qp_after_fork,
};
