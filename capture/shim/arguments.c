#include "capture/shim/arguments.h"

#include <stdarg.h>
#include <stdio.h>

#include "capture/shim/queue.h"

#define NAME_OF(value, ...) name_of(value, (const char *const[]){ __VA_ARGS__, NULL })

static const char *name_of(uint32_t value, const char *const *names)
{
	for (uint32_t i = 0; names[i]; i++)
		if (i == value)
			return names[i];
	return "other";
}

static void add(struct mt_failed_call_data *call, const char *format, ...) MT_PRINTF(2, 3);

static void add(struct mt_failed_call_data *call, const char *format, ...)
{
	size_t used = strlen(call->arguments);
	va_list args;

	if (used && used + 1 < sizeof(call->arguments))
		call->arguments[used++] = ' ';
	va_start(args, format);
	vsnprintf(call->arguments + used, sizeof(call->arguments) - used, format, args);
	va_end(args);
}

static const char *state_name(uint32_t state)
{
	return NAME_OF(state, "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR");
}

static void describe_new_qp(const struct ib_uverbs_ex_create_qp *in,
			    struct mt_failed_call_data *call)
{
	add(call, "qp_type=%s",
	    in->qp_type == IBV_QPT_DRIVER ?
		    "DRIVER" :
		    NAME_OF(in->qp_type, "other", "other", "RC", "UC", "UD", "other", "other",
			    "other", "RAW_PACKET", "XRC_SEND", "XRC_RECV"));
	add(call,
	    "max_send_wr=%u max_recv_wr=%u max_send_sge=%u max_recv_sge=%u max_inline_data=%u",
	    in->max_send_wr, in->max_recv_wr, in->max_send_sge, in->max_recv_sge,
	    in->max_inline_data);
	if (in->create_flags)
		add(call, "create_flags=0x%x", in->create_flags);
}

static void describe_path(const struct ib_uverbs_qp_dest *path, struct mt_failed_call_data *call)
{
	add(call, "is_global=%u sl=%u", path->is_global, path->sl);
	call->peer_lid = path->dlid;
	if (!path->is_global)
		return;
	add(call, "sgid_index=%u", path->sgid_index);
	memcpy(call->peer_gid, path->dgid, sizeof(call->peer_gid));
}

static void describe_changed_qp(const struct shim_change *change, struct mt_failed_call_data *call)
{
	const struct ib_uverbs_modify_qp *in = &change->command.in.modify_qp;
	const struct {
		uint32_t flag;
		const char *name;
		uint32_t value;
	} numbers[] = {
		{ IBV_QP_PORT, "port_num", in->port_num },
		{ IBV_QP_PKEY_INDEX, "pkey_index", in->pkey_index },
		{ IBV_QP_PATH_MTU, "path_mtu", shim_mtu_bytes(in->path_mtu) },
		{ IBV_QP_MAX_QP_RD_ATOMIC, "max_rd_atomic", in->max_rd_atomic },
		{ IBV_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", in->max_dest_rd_atomic },
		{ IBV_QP_TIMEOUT, "timeout", in->timeout },
		{ IBV_QP_RETRY_CNT, "retry_cnt", in->retry_cnt },
		{ IBV_QP_RNR_RETRY, "rnr_retry", in->rnr_retry },
		{ IBV_QP_MIN_RNR_TIMER, "min_rnr_timer", in->min_rnr_timer },
	};

	if (change->object) {
		call->state = ((const struct shim_qp *)change->object)->data.state;
		add(call, "cur_qp_state=%s", state_name(call->state));
	}
	call->new_state = in->attr_mask & IBV_QP_STATE ? in->qp_state : call->state;
	if (in->attr_mask & IBV_QP_STATE)
		add(call, "qp_state=%s", state_name(in->qp_state));
	add(call, "attr_mask=0x%x", in->attr_mask);
	if (in->attr_mask & IBV_QP_DEST_QPN)
		add(call, "dest_qp_num=0x%x", in->dest_qp_num);
	if (in->attr_mask & IBV_QP_AV)
		describe_path(&in->dest, call);
	for (size_t i = 0; i < MT_COUNT(numbers); i++)
		if (in->attr_mask & numbers[i].flag)
			add(call, "%s=%u", numbers[i].name, numbers[i].value);
}

static void describe_region(const struct shim_command *command, struct mt_failed_call_data *call)
{
	const bool is_new = command->event == MT_CREATE;

	call->addr = is_new ? command->in.reg_mr.hca_va : command->in.rereg_mr.hca_va;
	call->length = is_new ? command->in.reg_mr.length : command->in.rereg_mr.length;
	if (!is_new)
		add(call, "flags=0x%x", command->in.rereg_mr.flags);
	add(call, "length=%llu access=0x%x", (unsigned long long)call->length,
	    is_new ? command->in.reg_mr.access_flags : command->in.rereg_mr.access_flags);
}

static void describe_address(const struct ib_uverbs_ah_attr *in, struct mt_failed_call_data *call)
{
	struct ib_uverbs_qp_dest path = {
		.dlid = in->dlid,
		.sgid_index = in->grh.sgid_index,
		.sl = in->sl,
		.is_global = in->is_global,
	};

	memcpy(path.dgid, in->grh.dgid, sizeof(path.dgid));
	add(call, "port_num=%u", in->port_num);
	describe_path(&path, call);
}

static void describe_arguments(const struct shim_change *change, struct mt_failed_call_data *call)
{
	const struct shim_command *command = &change->command;
	const bool is_new = command->event == MT_CREATE;

	if (command->kind == MT_QP && is_new)
		describe_new_qp(&command->in.create_qp, call);
	else if (command->kind == MT_QP)
		describe_changed_qp(change, call);
	else if (command->kind == MT_CQ && is_new)
		add(call, "cqe=%u comp_vector=%u", command->in.create_cq.cqe,
		    command->in.create_cq.comp_vector);
	else if (command->kind == MT_CQ)
		add(call, "cqe=%u", command->in.resize_cq.cqe);
	else if (command->kind == MT_SRQ && is_new)
		add(call, "srq_type=%s max_wr=%u max_sge=%u",
		    NAME_OF(command->in.create_srq.srq_type, "BASIC", "XRC", "TM"),
		    command->in.create_srq.max_wr, command->in.create_srq.max_sge);
	else if (command->kind == MT_SRQ)
		add(call, "attr_mask=0x%x max_wr=%u srq_limit=%u", command->in.modify_srq.attr_mask,
		    command->in.modify_srq.max_wr, command->in.modify_srq.srq_limit);
	else if (command->kind == MT_MR || command->kind == SHIM_UMEM)
		describe_region(command, call);
	else if (command->kind == SHIM_ADDRESS_HANDLE)
		describe_address(&command->in.create_ah.attr, call);
}

static const char *call_name(const struct shim_command *command)
{
	/* By enum mt_event. */
	static const struct {
		uint8_t kind;
		const char *names[3];
	} calls[] = {
		{ MT_CQ, { "ibv_create_cq", "ibv_resize_cq", "ibv_destroy_cq" } },
		{ MT_QP, { "ibv_create_qp", "ibv_modify_qp", "ibv_destroy_qp" } },
		{ MT_SRQ, { "ibv_create_srq", "ibv_modify_srq", "ibv_destroy_srq" } },
		{ MT_MR, { "ibv_reg_mr", "ibv_rereg_mr", "ibv_dereg_mr" } },
		{ SHIM_WORK_QUEUE, { "ibv_create_wq" } },
		{ SHIM_ADDRESS_HANDLE, { "ibv_create_ah" } },
		{ SHIM_PD, { "ibv_alloc_pd", NULL, "ibv_dealloc_pd" } },
		{ SHIM_CHANNEL, { "ibv_create_comp_channel" } },
		{ SHIM_WINDOW, { "ibv_alloc_mw" } },
		{ SHIM_XRC_DOMAIN, { "ibv_open_xrcd" } },
		{ SHIM_FLOW, { "ibv_create_flow" } },
		{ SHIM_MULTICAST, { "ibv_attach_mcast" } },
		{ SHIM_UMEM, { "mlx5dv_devx_umem_reg", NULL, "mlx5dv_devx_umem_dereg" } },
		{ SHIM_DEVX_OBJECT,
		  { "mlx5dv_devx_obj_create", "mlx5dv_devx_obj_modify",
		    "mlx5dv_devx_obj_destroy" } },
	};
	const uint8_t kind = command->is_devx ? SHIM_DEVX_OBJECT : command->kind;

	if (command->dmabuf && kind == MT_MR)
		return "ibv_reg_dmabuf_mr";
	for (size_t i = 0; i < MT_COUNT(calls); i++)
		if (calls[i].kind == kind && calls[i].names[command->event - MT_CREATE])
			return calls[i].names[command->event - MT_CREATE];
	return "a verbs call";
}

void shim_describe_call(const struct shim_change *change, struct mt_failed_call_data *call)
{
	const struct shim_command *command = &change->command;

	mt_copy_text(call->call, sizeof(call->call), call_name(command));
	if (change->object && change->object->subject.number != MT_NO_NUMBER &&
	    command->kind != MT_MR)
		add(call, "%s=0x%x",
		    command->kind == MT_QP ? "qp" :
		    command->kind == MT_CQ ? "cq" :
					     "srq",
		    change->object->subject.number);
	if (command->event == MT_DESTROY)
		return;
	if (command->kind == SHIM_DEVX_OBJECT)
		add(call, "opcode=0x%x", (uint32_t)mt_devx_get(command->devx, MT_DEVX_OPCODE));
	else
		describe_arguments(change, call);
}
