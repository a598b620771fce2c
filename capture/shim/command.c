#include "capture/shim/command.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/mlx5_user_ioctl_cmds.h>

#define EXTENDED(command) (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_##command)
#define PLAIN(command) IB_USER_VERBS_CMD_##command
#define BYTES(name) sizeof(struct ib_uverbs_##name)
#define NO_HANDLE UINT8_MAX

/* Newer than the headers of some distributions. */
enum {
	METHOD_REG_MR = 5,
	REG_DMABUF_MLX5_ACCESS = 1U << UVERBS_ID_NS_SHIFT,
	ACCESS_DATA_DIRECT = 1 << 0,
	UMEM_REG_DMABUF_FD = MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID + 2,
};
enum {
	REG_MR_HANDLE,
	REG_MR_PD,
	REG_MR_IOVA = 3,
	REG_MR_ADDRESS,
	REG_MR_LENGTH,
	REG_MR_ACCESS,
	REG_MR_FD,
	REG_MR_LKEY = 9,
	REG_MR_RKEY,
};

struct span {
	const uint8_t *bytes;
	size_t size;
};

struct pieces {
	struct span in, driver_in, out, driver_out;
};

struct write_form {
	uint32_t command;
	enum mt_event event;
	uint8_t kind;
	uint8_t in_bytes, out_bytes; /* without the provider's part; an extended one says its own */
	uint8_t skip; /* a plain create command is the extended one, after the address of its
			 response */
	uint8_t handle_at;
};

static const struct write_form write_forms[] = {
	{ PLAIN(CREATE_CQ), MT_CREATE, MT_CQ, BYTES(create_cq), BYTES(create_cq_resp), 8,
	  NO_HANDLE },
	{ EXTENDED(CREATE_CQ), MT_CREATE, MT_CQ, 0, 0, 0, NO_HANDLE },
	{ PLAIN(RESIZE_CQ), MT_MODIFY, MT_CQ, BYTES(resize_cq), BYTES(resize_cq_resp), 0, 8 },
	{ PLAIN(DESTROY_CQ), MT_DESTROY, MT_CQ, BYTES(destroy_cq), 0, 0, 8 },
	{ PLAIN(CREATE_QP), MT_CREATE, MT_QP, BYTES(create_qp), BYTES(create_qp_resp), 8,
	  NO_HANDLE },
	{ EXTENDED(CREATE_QP), MT_CREATE, MT_QP, 0, 0, 0, NO_HANDLE },
	{ PLAIN(MODIFY_QP), MT_MODIFY, MT_QP, BYTES(modify_qp), 0, 0,
	  offsetof(struct ib_uverbs_modify_qp, qp_handle) },
	{ EXTENDED(MODIFY_QP), MT_MODIFY, MT_QP, 0, 0, 0,
	  offsetof(struct ib_uverbs_modify_qp, qp_handle) },
	{ PLAIN(DESTROY_QP), MT_DESTROY, MT_QP, BYTES(destroy_qp), 0, 0, 8 },
	{ PLAIN(CREATE_SRQ), MT_CREATE, MT_SRQ, BYTES(create_srq), BYTES(create_srq_resp), 0,
	  NO_HANDLE },
	{ PLAIN(CREATE_XSRQ), MT_CREATE, MT_SRQ, BYTES(create_xsrq), BYTES(create_srq_resp), 0,
	  NO_HANDLE },
	{ PLAIN(MODIFY_SRQ), MT_MODIFY, MT_SRQ, BYTES(modify_srq), 0, 0, 0 },
	{ PLAIN(DESTROY_SRQ), MT_DESTROY, MT_SRQ, BYTES(destroy_srq), 0, 0, 8 },
	{ PLAIN(REG_MR), MT_CREATE, MT_MR, BYTES(reg_mr), BYTES(reg_mr_resp), 0, NO_HANDLE },
	{ PLAIN(REREG_MR), MT_MODIFY, MT_MR, BYTES(rereg_mr), BYTES(rereg_mr_resp), 0, 8 },
	{ PLAIN(DEREG_MR), MT_DESTROY, MT_MR, BYTES(dereg_mr), 0, 0, 0 },
	{ EXTENDED(CREATE_WQ), MT_CREATE, SHIM_WORK_QUEUE, 0, 0, 0, NO_HANDLE },
	{ PLAIN(CREATE_AH), MT_CREATE, SHIM_ADDRESS_HANDLE, BYTES(create_ah), 0, 0, NO_HANDLE },
	{ PLAIN(ALLOC_PD), MT_CREATE, SHIM_PD, BYTES(alloc_pd), BYTES(alloc_pd_resp), 0,
	  NO_HANDLE },
	{ PLAIN(DEALLOC_PD), MT_DESTROY, SHIM_PD, 0, 0, 0, NO_HANDLE },
	{ PLAIN(CREATE_COMP_CHANNEL), MT_CREATE, SHIM_CHANNEL, 0, 0, 0, NO_HANDLE },
	{ PLAIN(ALLOC_MW), MT_CREATE, SHIM_WINDOW, 0, 0, 0, NO_HANDLE },
	{ PLAIN(OPEN_XRCD), MT_CREATE, SHIM_XRC_DOMAIN, 0, 0, 0, NO_HANDLE },
	{ EXTENDED(CREATE_FLOW), MT_CREATE, SHIM_FLOW, 0, 0, 0, NO_HANDLE },
	{ PLAIN(ATTACH_MCAST), MT_CREATE, SHIM_MULTICAST, 0, 0, 0, NO_HANDLE },
};

static const struct write_form *find_write_form(uint64_t command)
{
	for (size_t i = 0; i < MT_COUNT(write_forms); i++)
		if (write_forms[i].command == command)
			return &write_forms[i];
	return NULL;
}

static void take(void *to, size_t room, struct span from, size_t skip)
{
	if (from.bytes && from.size > skip)
		memcpy(to, from.bytes + skip, MT_MIN(room, from.size - skip));
}

static void take_driver(struct shim_command *command, const struct pieces *pieces, bool answered)
{
	take(&command->driver_in, sizeof(command->driver_in), pieces->driver_in, 0);
	if (!answered)
		return;
	take(&command->driver_number, sizeof(command->driver_number), pieces->driver_out, 0);
	take(&command->dct_number, sizeof(command->dct_number), pieces->driver_out,
	     offsetof(struct mlx5_ib_modify_qp_resp, dctn));
	take(&command->granted_ece, sizeof(command->granted_ece), pieces->driver_out,
	     offsetof(struct mlx5_ib_modify_qp_resp, ece_options));
}

static bool from_pieces(struct shim_command *command, const struct write_form *form,
			const struct pieces *pieces, bool answered)
{
	*command = (struct shim_command){ .event = form->event, .kind = form->kind };
	take(&command->in, sizeof(command->in), pieces->in, form->skip);
	if (answered)
		take(&command->out, sizeof(command->out), pieces->out, 0);
	take_driver(command, pieces, answered);
	command->handle =
		mt_le32(form->handle_at == NO_HANDLE ? command->out.bytes :
						       command->in.bytes + form->handle_at);
	if (form->command == PLAIN(CREATE_SRQ)) {
		/* It is CREATE_XSRQ without the type. */
		struct ib_uverbs_create_xsrq *srq = &command->in.create_srq;

		memmove(&srq->pd_handle, &srq->srq_type, 4 * sizeof(uint32_t));
		srq->srq_type = 0;
	}
	command->underlay =
		form->command == EXTENDED(CREATE_QP) && command->in.create_qp.source_qpn;
	return true;
}

static const uint8_t *at_address(uint64_t address)
{
	return (const uint8_t *)(uintptr_t)address;
}

bool shim_command_from_write(struct shim_command *command, const void *bytes, size_t size,
			     bool answered)
{
	const struct ib_uverbs_cmd_hdr *header = bytes;
	const struct ib_uverbs_ex_cmd_hdr *extended = (const void *)(header + 1);
	const struct write_form *form =
		size >= sizeof(*header) ? find_write_form(header->command) : NULL;
	struct pieces pieces = { 0 };
	size_t out_bytes;

	if (!form)
		return false;
	if (form->command & IB_USER_VERBS_CMD_FLAG_EXTENDED) {
		const size_t headers = sizeof(*header) + sizeof(*extended);

		if (size < headers ||
		    size != headers + ((size_t)header->in_words + extended->provider_in_words) * 8)
			return false;
		pieces.in =
			(struct span){ (const uint8_t *)bytes + headers, header->in_words * 8U };
		pieces.out =
			(struct span){ at_address(extended->response), header->out_words * 8U };
		out_bytes = pieces.out.size + extended->provider_out_words * 8U;
	} else {
		if (size != header->in_words * 4U || size < sizeof(*header) + form->in_bytes)
			return false;
		pieces.in = (struct span){ (const uint8_t *)(header + 1), form->in_bytes };
		out_bytes = form->out_bytes ? header->out_words * 4U : 0;
		if (out_bytes)
			pieces.out = (struct span){ at_address(mt_le64(pieces.in.bytes)),
						    MT_MIN(out_bytes, form->out_bytes) };
	}
	pieces.driver_in.bytes = pieces.in.bytes + pieces.in.size;
	pieces.driver_in.size = size - (size_t)(pieces.driver_in.bytes - (const uint8_t *)bytes);
	if (pieces.out.bytes)
		pieces.driver_out = (struct span){ pieces.out.bytes + pieces.out.size,
						   out_bytes - pieces.out.size };
	return from_pieces(command, form, &pieces, answered);
}

static const struct ib_uverbs_attr *find_attr(const struct ib_uverbs_ioctl_hdr *header, uint16_t id)
{
	for (size_t i = 0; i < header->num_attrs; i++)
		if (header->attrs[i].attr_id == id)
			return &header->attrs[i];
	return NULL;
}

/*
 * Up to eight bytes of input travel in the attribute itself, as do handles, which have no length.
 */
static struct span attr_in(const struct ib_uverbs_ioctl_hdr *header, uint16_t id)
{
	const struct ib_uverbs_attr *attr = find_attr(header, id);

	if (!attr)
		return (struct span){ 0 };
	if (attr->len > sizeof(attr->data))
		return (struct span){ at_address(attr->data), attr->len };
	return (struct span){ (const uint8_t *)&attr->data, attr->len ? attr->len : 4U };
}

static struct span attr_out(const struct ib_uverbs_ioctl_hdr *header, uint16_t id)
{
	const struct ib_uverbs_attr *attr = find_attr(header, id);

	return attr ? (struct span){ at_address(attr->data), attr->len } : (struct span){ 0 };
}

enum direction {
	END,
	INPUT,
	OUTPUT
};

/* Where an attribute of a method belongs in struct shim_command. */
struct attr_form {
	enum direction direction;
	uint16_t id;
	uint16_t at, bytes;
};

#define PLACE(member) \
	offsetof(struct shim_command, member), sizeof(((struct shim_command *)0)->member)
#define IN(id, member) \
	{ \
		INPUT, id, PLACE(member) \
	}
#define OUT(id, member) \
	{ \
		OUTPUT, id, PLACE(member) \
	}
#define CAPS(direction, id, member) \
	{ \
		direction, id, offsetof(struct shim_command, member), \
			sizeof(struct ib_uverbs_qp_cap) \
	}

/* The handle is attribute 0 of every one of these. */
struct method_form {
	uint16_t object, method;
	enum mt_event event;
	uint8_t kind;
	struct attr_form attrs[10];
};

/* clang-format off */
static const struct method_form method_forms[] = {
	{ UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE, MT_CREATE, MT_CQ, {
		IN(UVERBS_ATTR_CREATE_CQ_USER_HANDLE, in.create_cq.user_handle),
		IN(UVERBS_ATTR_CREATE_CQ_CQE, in.create_cq.cqe),
		IN(UVERBS_ATTR_CREATE_CQ_COMP_VECTOR, in.create_cq.comp_vector),
		IN(UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL, in.create_cq.comp_channel),
		IN(UVERBS_ATTR_CREATE_CQ_FLAGS, in.create_cq.flags),
		OUT(UVERBS_ATTR_CREATE_CQ_RESP_CQE, out.create_cq.cqe) } },
	{ UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE, MT_CREATE, MT_QP, {
		IN(UVERBS_ATTR_CREATE_QP_USER_HANDLE, in.create_qp.user_handle),
		IN(UVERBS_ATTR_CREATE_QP_PD_HANDLE, in.create_qp.pd_handle),
		IN(UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE, in.create_qp.send_cq_handle),
		IN(UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE, in.create_qp.recv_cq_handle),
		IN(UVERBS_ATTR_CREATE_QP_SRQ_HANDLE, in.create_qp.srq_handle),
		IN(UVERBS_ATTR_CREATE_QP_TYPE, in.create_qp.qp_type),
		IN(UVERBS_ATTR_CREATE_QP_FLAGS, in.create_qp.create_flags),
		CAPS(INPUT, UVERBS_ATTR_CREATE_QP_CAP, in.create_qp.max_send_wr),
		CAPS(OUTPUT, UVERBS_ATTR_CREATE_QP_RESP_CAP, out.create_qp.max_send_wr),
		OUT(UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, out.create_qp.qpn) } },
	{ UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_CREATE, MT_CREATE, MT_SRQ, {
		IN(UVERBS_ATTR_CREATE_SRQ_USER_HANDLE, in.create_srq.user_handle),
		IN(UVERBS_ATTR_CREATE_SRQ_PD_HANDLE, in.create_srq.pd_handle),
		IN(UVERBS_ATTR_CREATE_SRQ_CQ_HANDLE, in.create_srq.cq_handle),
		IN(UVERBS_ATTR_CREATE_SRQ_TYPE, in.create_srq.srq_type),
		IN(UVERBS_ATTR_CREATE_SRQ_MAX_WR, in.create_srq.max_wr),
		IN(UVERBS_ATTR_CREATE_SRQ_MAX_SGE, in.create_srq.max_sge),
		IN(UVERBS_ATTR_CREATE_SRQ_LIMIT, in.create_srq.srq_limit),
		OUT(UVERBS_ATTR_CREATE_SRQ_RESP_MAX_WR, out.create_srq.max_wr),
		OUT(UVERBS_ATTR_CREATE_SRQ_RESP_MAX_SGE, out.create_srq.max_sge) } },
	{ UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR, MT_CREATE, MT_MR, {
		IN(UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE, in.reg_mr.pd_handle),
		IN(UVERBS_ATTR_REG_DMABUF_MR_IOVA, in.reg_mr.hca_va),
		IN(UVERBS_ATTR_REG_DMABUF_MR_LENGTH, in.reg_mr.length),
		IN(UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS, in.reg_mr.access_flags),
		OUT(UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, out.reg_mr.lkey),
		OUT(UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, out.reg_mr.rkey) } },
	{ UVERBS_OBJECT_MR, METHOD_REG_MR, MT_CREATE, MT_MR, {
		IN(REG_MR_PD, in.reg_mr.pd_handle),
		IN(REG_MR_IOVA, in.reg_mr.hca_va),
		IN(REG_MR_ADDRESS, in.reg_mr.start),
		IN(REG_MR_LENGTH, in.reg_mr.length),
		IN(REG_MR_ACCESS, in.reg_mr.access_flags),
		OUT(REG_MR_LKEY, out.reg_mr.lkey),
		OUT(REG_MR_RKEY, out.reg_mr.rkey) } },
	{ UVERBS_OBJECT_MR, UVERBS_METHOD_DM_MR_REG, MT_CREATE, MT_MR, {
		IN(UVERBS_ATTR_REG_DM_MR_PD_HANDLE, in.reg_mr.pd_handle),
		IN(UVERBS_ATTR_REG_DM_MR_LENGTH, in.reg_mr.length),
		IN(UVERBS_ATTR_REG_DM_MR_ACCESS_FLAGS, in.reg_mr.access_flags),
		OUT(UVERBS_ATTR_REG_DM_MR_RESP_LKEY, out.reg_mr.lkey),
		OUT(UVERBS_ATTR_REG_DM_MR_RESP_RKEY, out.reg_mr.rkey) } },
	{ UVERBS_OBJECT_WQ, UVERBS_METHOD_WQ_CREATE, MT_CREATE, SHIM_WORK_QUEUE, { { END, 0, 0, 0 } } },
	{ UVERBS_OBJECT_PD, UVERBS_METHOD_PD_DESTROY, MT_DESTROY, SHIM_PD, { { END, 0, 0, 0 } } },
	{ UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY, MT_DESTROY, MT_CQ, { { END, 0, 0, 0 } } },
	{ UVERBS_OBJECT_QP, UVERBS_METHOD_QP_DESTROY, MT_DESTROY, MT_QP, { { END, 0, 0, 0 } } },
	{ UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_DESTROY, MT_DESTROY, MT_SRQ, { { END, 0, 0, 0 } } },
	{ UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY, MT_DESTROY, MT_MR, { { END, 0, 0, 0 } } },
};
/* clang-format on */

static void from_method(struct shim_command *command, const struct method_form *form,
			const struct ib_uverbs_ioctl_hdr *header, bool answered)
{
	*command = (struct shim_command){ .event = form->event, .kind = form->kind };
	if (form->kind == MT_CQ)
		command->in.create_cq.comp_channel = -1;
	take(&command->handle, sizeof(command->handle), attr_in(header, 0), 0);
	for (const struct attr_form *attr = form->attrs;
	     attr < form->attrs + MT_COUNT(form->attrs) && attr->direction != END; attr++)
		if (attr->direction == INPUT || answered)
			take((uint8_t *)command + attr->at, attr->bytes,
			     (attr->direction == INPUT ? attr_in : attr_out)(header, attr->id), 0);
	if (form->kind == MT_QP && form->event == MT_CREATE) {
		struct ib_uverbs_ex_create_qp *qp = &command->in.create_qp;

		qp->is_srq = find_attr(header, UVERBS_ATTR_CREATE_QP_SRQ_HANDLE) != NULL;
		qp->sq_sig_all = (qp->create_flags & IB_UVERBS_QP_CREATE_SQ_SIG_ALL) != 0;
		if (find_attr(header, UVERBS_ATTR_CREATE_QP_IND_TABLE_HANDLE))
			qp->comp_mask = IB_UVERBS_CREATE_QP_MASK_IND_TABLE;
		command->underlay = find_attr(header, UVERBS_ATTR_CREATE_QP_SOURCE_QPN) != NULL;
	}
	command->dmabuf = form->kind == MT_MR &&
			  (form->method == UVERBS_METHOD_REG_DMABUF_MR ||
			   (form->method == METHOD_REG_MR && find_attr(header, REG_MR_FD)));
	if (command->dmabuf && header->driver_id == RDMA_DRIVER_MLX5) {
		uint32_t access = 0;

		take(&access, sizeof(access), attr_in(header, REG_DMABUF_MLX5_ACCESS), 0);
		command->data_direct = access & ACCESS_DATA_DIRECT;
	}
}

/* These methods have their handle, their command and its answer under the same three ids. */
static bool from_devx_object(struct shim_command *command, const struct ib_uverbs_ioctl_hdr *header,
			     bool answered)
{
	const struct span in = attr_in(header, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN);
	const struct span out = attr_out(header, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT);

	*command = (struct shim_command){ .kind = SHIM_DEVX_OBJECT,
					  .is_devx = true,
					  .devx = { in.bytes, in.size } };
	if (header->method_id == MLX5_IB_METHOD_DEVX_OBJ_CREATE)
		command->event = MT_CREATE;
	else if (header->method_id == MLX5_IB_METHOD_DEVX_OBJ_MODIFY)
		command->event = MT_MODIFY;
	else if (header->method_id == MLX5_IB_METHOD_DEVX_OBJ_DESTROY)
		command->event = MT_DESTROY;
	else
		return false;
	take(&command->handle, sizeof(command->handle),
	     attr_in(header, MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE), 0);
	if (answered)
		command->driver_number = (uint32_t)mt_devx_get(
			(struct mt_devx_bytes){ out.bytes, out.size }, MT_DEVX_NUMBER);
	return true;
}

static bool from_umem(struct shim_command *command, const struct ib_uverbs_ioctl_hdr *header,
		      bool answered)
{
	struct ib_uverbs_reg_mr *in = &command->in.reg_mr;

	*command = (struct shim_command){
		.event = header->method_id == MLX5_IB_METHOD_DEVX_UMEM_REG ? MT_CREATE : MT_DESTROY,
		.kind = SHIM_UMEM,
		.dmabuf = find_attr(header, UMEM_REG_DMABUF_FD) != NULL,
	};
	take(&command->handle, sizeof(command->handle),
	     attr_in(header, MLX5_IB_ATTR_DEVX_UMEM_REG_HANDLE), 0);
	take(&in->hca_va, sizeof(in->hca_va), attr_in(header, MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR), 0);
	take(&in->access_flags, sizeof(in->access_flags),
	     attr_in(header, MLX5_IB_ATTR_DEVX_UMEM_REG_ACCESS), 0);
	take(&in->length, sizeof(in->length), attr_in(header, MLX5_IB_ATTR_DEVX_UMEM_REG_LEN), 0);
	if (answered)
		take(&command->driver_number, sizeof(command->driver_number),
		     attr_out(header, MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID), 0);
	return true;
}

bool shim_command_from_ioctl(struct shim_command *command, const struct ib_uverbs_ioctl_hdr *header,
			     bool answered)
{
	struct pieces pieces = {
		.driver_in = attr_in(header, UVERBS_ATTR_UHW_IN),
		.driver_out = attr_out(header, UVERBS_ATTR_UHW_OUT),
	};

	if (header->object_id == UVERBS_OBJECT_DEVICE &&
	    header->method_id == UVERBS_METHOD_INVOKE_WRITE) {
		const struct ib_uverbs_attr *which = find_attr(header, UVERBS_ATTR_WRITE_CMD);
		const struct write_form *form = which ? find_write_form(which->data) : NULL;

		pieces.in = attr_in(header, UVERBS_ATTR_CORE_IN);
		pieces.out = attr_out(header, UVERBS_ATTR_CORE_OUT);
		return form && from_pieces(command, form, &pieces, answered);
	}
	if (header->driver_id == RDMA_DRIVER_MLX5 && header->object_id == MLX5_IB_OBJECT_DEVX_OBJ)
		return from_devx_object(command, header, answered);
	if (header->driver_id == RDMA_DRIVER_MLX5 && header->object_id == MLX5_IB_OBJECT_DEVX_UMEM)
		return from_umem(command, header, answered);
	for (size_t i = 0; i < MT_COUNT(method_forms); i++) {
		if (method_forms[i].object != header->object_id ||
		    method_forms[i].method != header->method_id)
			continue;
		from_method(command, &method_forms[i], header, answered);
		take_driver(command, &pieces, answered);
		return true;
	}
	return false;
}
