/* The ioctl ABI: each method's attributes, as places in a struct sim_call. */
#include <errno.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <string.h>

#include "sim/command.h"

enum passing {
	END,
	BYTES_IN, /* in the attribute up to 8 bytes, else behind a pointer */
	BYTES_OUT,
	WORD_IN, /* a handle or a descriptor, in the attribute itself */
	WORD_OUT,
	IN_PLACE_IN, /* of any length, as a struct sim_bytes */
	IN_PLACE_OUT, /* the handler writes it, even when it fails */
	IGNORED,
};

struct attribute {
	enum passing passing;
	uint16_t id;
	uint16_t offset;
	uint16_t bytes;
};

/* clang-format off */
#define SPAN(passing, id, member, bytes) \
	{ passing, UVERBS_ATTR_##id, offsetof(struct sim_call, member), bytes }
#define AT(passing, id, member) SPAN(passing, id, member, sizeof(((struct sim_call *)0)->member))
#define DRIVER AT(BYTES_IN, UHW_IN, driver_in), AT(BYTES_OUT, UHW_OUT, driver_out)
#define METHOD(object, method, handler) UVERBS_OBJECT_##object, UVERBS_METHOD_##method, handler
#define NUMBERED(passing, id, member) \
	{ passing, id, offsetof(struct sim_call, member), sizeof(((struct sim_call *)0)->member) }
#define MLX5(passing, id, member) NUMBERED(passing, MLX5_IB_ATTR_##id, member)
#define DEVX(passing, id, member) MLX5(passing, DEVX_##id, member)
#define DEVX_COMMAND(method) \
	DEVX(IN_PLACE_IN, method##_CMD_IN, in.devx.command), \
	DEVX(IN_PLACE_OUT, method##_CMD_OUT, in.devx.answer)
#define DEVX_METHOD(object, method, handler) \
	MLX5_IB_OBJECT_##object, MLX5_IB_METHOD_DEVX_##method, handler

static const struct method {
	uint16_t object;
	uint16_t id;
	int (*handler)(struct sim_call *call);
	struct attribute attributes[16];
} methods[] = {
	{ METHOD(DEVICE, GET_CONTEXT, sim_open_context), {
		AT(BYTES_OUT, GET_CONTEXT_NUM_COMP_VECTORS, out.open.comp_vectors),
		AT(BYTES_OUT, GET_CONTEXT_CORE_SUPPORT, out.open.core_support),
		DRIVER } },
	{ METHOD(DEVICE, QUERY_CONTEXT, sim_query_context), {
		AT(BYTES_OUT, QUERY_CONTEXT_NUM_COMP_VECTORS, out.open.comp_vectors),
		AT(BYTES_OUT, QUERY_CONTEXT_CORE_SUPPORT, out.open.core_support),
		MLX5(BYTES_OUT, QUERY_CONTEXT_RESP_UCTX, driver_out.get_context) } },
	{ MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC, sim_alloc_uar, {
		MLX5(WORD_OUT, UAR_OBJ_ALLOC_HANDLE, out.uar.handle),
		{ IGNORED, MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE, 0, 0 },
		MLX5(BYTES_OUT, UAR_OBJ_ALLOC_MMAP_OFFSET, out.uar.mmap_offset),
		MLX5(BYTES_OUT, UAR_OBJ_ALLOC_MMAP_LENGTH, out.uar.mmap_bytes),
		MLX5(BYTES_OUT, UAR_OBJ_ALLOC_PAGE_ID, out.uar.page_id) } },
	{ MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY, sim_free_uar, {
		MLX5(WORD_IN, UAR_OBJ_DESTROY_HANDLE, in.handle) } },
	{ UVERBS_OBJECT_PD, MLX5_IB_METHOD_PD_QUERY, sim_query_pd, {
		MLX5(WORD_IN, QUERY_PD_HANDLE, in.handle),
		MLX5(BYTES_OUT, QUERY_PD_RESP_PDN, out.word) } },
	{ METHOD(MR, QUERY_MR, sim_query_mr), {
		AT(WORD_IN, QUERY_MR_HANDLE, in.handle),
		AT(BYTES_OUT, QUERY_MR_RESP_LKEY, out.query_mr.key),
		AT(BYTES_OUT, QUERY_MR_RESP_RKEY, out.query_mr.key),
		AT(BYTES_OUT, QUERY_MR_RESP_LENGTH, out.query_mr.length),
		AT(BYTES_OUT, QUERY_MR_RESP_IOVA, out.query_mr.iova) } },
	{ METHOD(ASYNC_EVENT, ASYNC_EVENT_ALLOC, sim_open_async), {
		AT(WORD_OUT, ASYNC_EVENT_ALLOC_FD_HANDLE, out.word) } },
	{ METHOD(DEVICE, QUERY_PORT, sim_query_port), {
		AT(BYTES_IN, QUERY_PORT_PORT_NUM, in.query_port.port_num),
		AT(BYTES_OUT, QUERY_PORT_RESP, out.query_port) } },
	{ UVERBS_OBJECT_DEVICE, SIM_METHOD_DATA_DIRECT_PATH, sim_query_data_direct, {
		NUMBERED(IN_PLACE_OUT, SIM_ATTR_DATA_DIRECT_PATH, in.path) } },
	{ METHOD(DEVICE, QUERY_GID_ENTRY, sim_query_gid), {
		AT(BYTES_IN, QUERY_GID_ENTRY_PORT, in.query_gid.port),
		AT(BYTES_IN, QUERY_GID_ENTRY_GID_INDEX, in.query_gid.index),
		AT(BYTES_IN, QUERY_GID_ENTRY_FLAGS, in.query_gid.flags),
		AT(BYTES_OUT, QUERY_GID_ENTRY_RESP_ENTRY, out.gids.entries[0]) } },
	{ METHOD(DEVICE, QUERY_GID_TABLE, sim_query_gid_table), {
		AT(BYTES_IN, QUERY_GID_TABLE_ENTRY_SIZE, in.query_gid.entry_bytes),
		AT(BYTES_IN, QUERY_GID_TABLE_FLAGS, in.query_gid.flags),
		AT(BYTES_OUT, QUERY_GID_TABLE_RESP_ENTRIES, out.gids.entries),
		AT(BYTES_OUT, QUERY_GID_TABLE_RESP_NUM_ENTRIES, out.gids.count) } },
	{ METHOD(PD, PD_DESTROY, sim_dealloc_pd), { AT(WORD_IN, DESTROY_PD_HANDLE, in.handle) } },
	{ METHOD(AH, AH_DESTROY, sim_destroy_ah), { AT(WORD_IN, DESTROY_AH_HANDLE, in.handle) } },
	{ METHOD(MR, MR_DESTROY, sim_dereg_mr), { AT(WORD_IN, DESTROY_MR_HANDLE, in.handle) } },
	{ METHOD(MR, REG_DMABUF_MR, sim_reg_dmabuf_mr), {
		AT(WORD_OUT, REG_DMABUF_MR_HANDLE, out.reg_mr.mr_handle),
		AT(WORD_IN, REG_DMABUF_MR_PD_HANDLE, in.reg_dmabuf.pd_handle),
		AT(BYTES_IN, REG_DMABUF_MR_OFFSET, in.reg_dmabuf.offset),
		AT(BYTES_IN, REG_DMABUF_MR_LENGTH, in.reg_dmabuf.length),
		AT(BYTES_IN, REG_DMABUF_MR_IOVA, in.reg_dmabuf.iova),
		AT(BYTES_IN, REG_DMABUF_MR_FD, in.reg_dmabuf.fd),
		AT(BYTES_IN, REG_DMABUF_MR_ACCESS_FLAGS, in.reg_dmabuf.access),
		NUMBERED(BYTES_IN, SIM_ATTR_REG_DMABUF_ACCESS, in.reg_dmabuf.driver_access),
		AT(BYTES_OUT, REG_DMABUF_MR_RESP_LKEY, out.reg_mr.lkey),
		AT(BYTES_OUT, REG_DMABUF_MR_RESP_RKEY, out.reg_mr.rkey) } },
	{ METHOD(CQ, CQ_CREATE, sim_create_cq), {
		AT(WORD_OUT, CREATE_CQ_HANDLE, out.create_cq.base.cq_handle),
		AT(BYTES_IN, CREATE_CQ_CQE, in.create_cq.cqe),
		AT(BYTES_IN, CREATE_CQ_USER_HANDLE, in.create_cq.user_handle),
		AT(WORD_IN, CREATE_CQ_COMP_CHANNEL, in.create_cq.comp_channel),
		AT(BYTES_IN, CREATE_CQ_COMP_VECTOR, in.create_cq.comp_vector),
		AT(BYTES_IN, CREATE_CQ_FLAGS, in.create_cq.flags),
		AT(BYTES_OUT, CREATE_CQ_RESP_CQE, out.create_cq.base.cqe),
		AT(WORD_IN, CREATE_CQ_EVENT_FD, event_fd),
		DRIVER } },
	{ METHOD(CQ, CQ_DESTROY, sim_destroy_cq), {
		AT(WORD_IN, DESTROY_CQ_HANDLE, in.handle),
		AT(BYTES_OUT, DESTROY_CQ_RESP, out.destroy_cq) } },
	{ METHOD(QP, QP_CREATE, sim_create_qp), {
		AT(WORD_OUT, CREATE_QP_HANDLE, out.create_qp.base.qp_handle),
		AT(WORD_IN, CREATE_QP_PD_HANDLE, in.create_qp.pd_handle),
		AT(WORD_IN, CREATE_QP_SRQ_HANDLE, in.create_qp.srq_handle),
		AT(WORD_IN, CREATE_QP_SEND_CQ_HANDLE, in.create_qp.send_cq_handle),
		AT(WORD_IN, CREATE_QP_RECV_CQ_HANDLE, in.create_qp.recv_cq_handle),
		AT(BYTES_IN, CREATE_QP_USER_HANDLE, in.create_qp.user_handle),
		SPAN(BYTES_IN, CREATE_QP_CAP, in.create_qp.max_send_wr,
		     sizeof(struct ib_uverbs_qp_cap)),
		AT(BYTES_IN, CREATE_QP_TYPE, in.create_qp.qp_type),
		AT(BYTES_IN, CREATE_QP_FLAGS, in.create_qp.create_flags),
		SPAN(BYTES_OUT, CREATE_QP_RESP_CAP, out.create_qp.base.max_send_wr,
		     sizeof(struct ib_uverbs_qp_cap)),
		AT(BYTES_OUT, CREATE_QP_RESP_QP_NUM, out.create_qp.base.qpn),
		AT(WORD_IN, CREATE_QP_EVENT_FD, event_fd),
		DRIVER } },
	{ METHOD(QP, QP_DESTROY, sim_destroy_qp), {
		AT(WORD_IN, DESTROY_QP_HANDLE, in.handle),
		AT(BYTES_OUT, DESTROY_QP_RESP, out.word) } },
	{ METHOD(SRQ, SRQ_CREATE, sim_create_xsrq), {
		AT(WORD_OUT, CREATE_SRQ_HANDLE, out.create_srq.srq_handle),
		AT(WORD_IN, CREATE_SRQ_PD_HANDLE, in.create_xsrq.pd_handle),
		AT(BYTES_IN, CREATE_SRQ_USER_HANDLE, in.create_xsrq.user_handle),
		AT(BYTES_IN, CREATE_SRQ_MAX_WR, in.create_xsrq.max_wr),
		AT(BYTES_IN, CREATE_SRQ_MAX_SGE, in.create_xsrq.max_sge),
		AT(BYTES_IN, CREATE_SRQ_LIMIT, in.create_xsrq.srq_limit),
		AT(BYTES_IN, CREATE_SRQ_TYPE, in.create_xsrq.srq_type),
		AT(BYTES_OUT, CREATE_SRQ_RESP_MAX_WR, out.create_srq.max_wr),
		AT(BYTES_OUT, CREATE_SRQ_RESP_MAX_SGE, out.create_srq.max_sge),
		AT(BYTES_OUT, CREATE_SRQ_RESP_SRQ_NUM, out.create_srq.srqn),
		AT(WORD_IN, CREATE_SRQ_EVENT_FD, event_fd),
		DRIVER } },
	{ METHOD(SRQ, SRQ_DESTROY, sim_destroy_srq), {
		AT(WORD_IN, DESTROY_SRQ_HANDLE, in.handle),
		AT(BYTES_OUT, DESTROY_SRQ_RESP, out.word) } },
	{ DEVX_METHOD(DEVX, OTHER, sim_devx_other), { DEVX_COMMAND(OTHER) } },
	{ DEVX_METHOD(DEVX, QUERY_UAR, sim_devx_query_uar), {
		DEVX(BYTES_IN, QUERY_UAR_USER_IDX, in.word),
		DEVX(BYTES_OUT, QUERY_UAR_DEV_IDX, out.word) } },
	{ DEVX_METHOD(DEVX, QUERY_EQN, sim_devx_query_eqn), {
		DEVX(BYTES_IN, QUERY_EQN_USER_VEC, in.word),
		DEVX(BYTES_OUT, QUERY_EQN_DEV_EQN, out.word) } },
	{ DEVX_METHOD(DEVX, SUBSCRIBE_EVENT, sim_devx_subscribe), {
		DEVX(WORD_IN, SUBSCRIBE_EVENT_FD_HANDLE, in.subscribe.channel_fd),
		DEVX(WORD_IN, SUBSCRIBE_EVENT_OBJ_HANDLE, in.subscribe.handle),
		DEVX(IN_PLACE_IN, SUBSCRIBE_EVENT_TYPE_NUM_LIST, in.subscribe.types),
		DEVX(IN_PLACE_IN, SUBSCRIBE_EVENT_FD_NUM, in.subscribe.eventfd),
		DEVX(BYTES_IN, SUBSCRIBE_EVENT_COOKIE, in.subscribe.cookie) } },
	{ DEVX_METHOD(DEVX_ASYNC_EVENT_FD, ASYNC_EVENT_FD_ALLOC, sim_devx_open_channel), {
		DEVX(WORD_OUT, ASYNC_EVENT_FD_ALLOC_HANDLE, out.word),
		DEVX(BYTES_IN, ASYNC_EVENT_FD_ALLOC_FLAGS, in.word) } },
	{ DEVX_METHOD(DEVX_OBJ, OBJ_CREATE, sim_devx_create), {
		DEVX(WORD_OUT, OBJ_CREATE_HANDLE, out.word),
		DEVX_COMMAND(OBJ_CREATE) } },
	{ DEVX_METHOD(DEVX_OBJ, OBJ_MODIFY, sim_devx_modify), {
		DEVX(WORD_IN, OBJ_MODIFY_HANDLE, in.devx.handle),
		DEVX_COMMAND(OBJ_MODIFY) } },
	{ DEVX_METHOD(DEVX_OBJ, OBJ_QUERY, sim_devx_query), {
		DEVX(WORD_IN, OBJ_QUERY_HANDLE, in.devx.handle),
		DEVX_COMMAND(OBJ_QUERY) } },
	{ DEVX_METHOD(DEVX_OBJ, OBJ_DESTROY, sim_devx_destroy), {
		DEVX(WORD_IN, OBJ_DESTROY_HANDLE, in.handle) } },
	{ DEVX_METHOD(DEVX_UMEM, UMEM_REG, sim_devx_reg_umem), {
		DEVX(WORD_OUT, UMEM_REG_HANDLE, out.word),
		DEVX(BYTES_IN, UMEM_REG_ADDR, in.reg_umem.address),
		DEVX(BYTES_IN, UMEM_REG_LEN, in.reg_umem.length),
		DEVX(BYTES_IN, UMEM_REG_ACCESS, in.reg_umem.access),
		{ IGNORED, MLX5_IB_ATTR_DEVX_UMEM_REG_PGSZ_BITMAP, 0, 0 },
		DEVX(BYTES_OUT, UMEM_REG_OUT_ID, driver_out.number) } },
	{ DEVX_METHOD(DEVX_UMEM, UMEM_DEREG, sim_devx_dereg_umem), {
		DEVX(WORD_IN, UMEM_DEREG_HANDLE, in.handle) } },
};
/* clang-format on */

static struct sim_bytes input_of(struct ib_uverbs_attr *given)
{
	bool inside = given->len <= sizeof(given->data);

	return (struct sim_bytes){ inside ? (void *)&given->data : (void *)given->data,
				   given->len };
}

static struct sim_bytes output_of(struct ib_uverbs_attr *given)
{
	given->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
	return (struct sim_bytes){ (void *)given->data, given->len };
}

static int invoke_write(struct sim_context *context, struct ib_uverbs_ioctl_hdr *header)
{
	struct sim_write_command command = { .number = UINT32_MAX };

	for (uint16_t i = 0; i < header->num_attrs; i++) {
		struct ib_uverbs_attr *given = &header->attrs[i];

		if (given->attr_id == UVERBS_ATTR_WRITE_CMD)
			command.number = (uint32_t)given->data;
		else if (given->attr_id == UVERBS_ATTR_CORE_IN)
			command.in = input_of(given);
		else if (given->attr_id == UVERBS_ATTR_CORE_OUT)
			command.out = output_of(given);
		else if (given->attr_id == UVERBS_ATTR_UHW_IN)
			command.driver_in = input_of(given);
		else if (given->attr_id == UVERBS_ATTR_UHW_OUT)
			command.driver_out = output_of(given);
		else if (given->flags & UVERBS_ATTR_F_MANDATORY)
			return -EPROTONOSUPPORT;
	}
	return sim_command_invoke(context, &command);
}

static const struct attribute *find_attribute(const struct method *method, uint16_t id)
{
	const struct attribute *attribute = method->attributes;

	while (attribute->passing != END && attribute->id != id)
		attribute++;
	return attribute;
}

static int read_attribute(const struct attribute *attribute, struct ib_uverbs_attr *given,
			  struct sim_call *call)
{
	char *place = (char *)call + attribute->offset;
	uint32_t word = (uint32_t)given->data;

	if (attribute->passing == BYTES_IN)
		sim_copy_padded(place, attribute->bytes, input_of(given).data, given->len);
	else if (attribute->passing == WORD_IN)
		memcpy(place, &word, sizeof(word));
	else if (attribute->passing == IN_PLACE_IN)
		*(struct sim_bytes *)place = input_of(given);
	else if (attribute->passing == IN_PLACE_OUT)
		*(struct sim_bytes *)place = output_of(given);
	else if (attribute->passing == BYTES_OUT && place == (char *)&call->out)
		call->out_room = given->len;
	else if (attribute->passing == END && given->flags & UVERBS_ATTR_F_MANDATORY)
		return -EPROTONOSUPPORT;
	return 0;
}

static void write_attribute(const struct attribute *attribute, const struct sim_call *call,
			    struct ib_uverbs_attr *given)
{
	const char *place = (const char *)call + attribute->offset;
	uint32_t word;

	if (attribute->passing == BYTES_OUT) {
		sim_copy_padded(output_of(given).data, given->len, place, attribute->bytes);
	} else if (attribute->passing == WORD_OUT) {
		memcpy(&word, place, sizeof(word));
		given->data = word;
	}
}

static int call_method(struct sim_context *context, const struct method *method,
		       struct ib_uverbs_ioctl_hdr *header)
{
	struct sim_call call;
	int ret = 0;

	if (method->object >= MLX5_IB_OBJECT_DEVX && method->object != MLX5_IB_OBJECT_UAR &&
	    !context->devx)
		return -EINVAL;
	memset(&call, 0, sizeof(call));
	call.context = context;
	for (uint16_t i = 0; !ret && i < header->num_attrs; i++)
		ret = read_attribute(find_attribute(method, header->attrs[i].attr_id),
				     &header->attrs[i], &call);
	if (!ret)
		ret = sim_command_run(method->handler, &call);
	for (uint16_t i = 0; !ret && i < header->num_attrs; i++)
		write_attribute(find_attribute(method, header->attrs[i].attr_id), &call,
				&header->attrs[i]);
	return ret;
}

int sim_command_ioctl(struct sim_context *context, struct ib_uverbs_ioctl_hdr *header)
{
	if (header->length != sizeof(*header) + header->num_attrs * sizeof(header->attrs[0]) ||
	    header->driver_id != RDMA_DRIVER_MLX5)
		return -EINVAL;
	if (header->object_id == UVERBS_OBJECT_DEVICE &&
	    header->method_id == UVERBS_METHOD_INVOKE_WRITE)
		return invoke_write(context, header);
	for (size_t i = 0; i < sizeof(methods) / sizeof(methods[0]); i++) {
		if (methods[i].object == header->object_id && methods[i].id == header->method_id)
			return call_method(context, &methods[i], header);
	}
	return -EPROTONOSUPPORT;
}
