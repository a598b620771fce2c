/* DEVX: the driver's methods that pass firmware commands on, and give them memory and events. */
#include <errno.h>
#include <fcntl.h>
#include <rdma/mlx5_user_ioctl_verbs.h>
#include <string.h>
#include <unistd.h>

#include "sim/command.h"
#include "sim/devx/firmware.h"
#include "sim/events.h"
#include "sim/memory.h"

enum method {
	OTHER,
	CREATE,
	MODIFY,
	QUERY,
};

enum {
	STATUS_BAD_OPCODE = 0x02,
	STATUS_BAD_PARAMETER = 0x03,
	STATUS_BAD_RESOURCE = 0x05,
	STATUS_LIMIT = 0x08,
	STATUS_BAD_QP_STATE = 0x10,
	FIRST_UAR = 0x80,
	FIRST_EQN = 0x10,
	MAX_SUBSCRIBED_TYPES = 16,
};

/* Zeros say that the port is in no bond. */
static int query_lag(struct sim_firmware_call *call)
{
	(void)call;
	return 0;
}

static const struct command {
	enum sim_opcode opcode;
	enum method method;
	size_t in_bytes;
	int (*handler)(struct sim_firmware_call *call);
} commands[] = {
	{ OP_QUERY_HCA_CAP, OTHER, CMD_HEADER_BYTES, sim_firmware_query_capabilities },
	{ OP_QUERY_HCA_VPORT_CONTEXT, OTHER, CMD_HEADER_BYTES, sim_firmware_query_port },
	{ OP_QUERY_LAG, OTHER, CMD_HEADER_BYTES, query_lag },
	{ OP_ALLOC_PD, CREATE, CMD_HEADER_BYTES, sim_firmware_alloc_pd },
	{ OP_CREATE_MKEY, CREATE, CMD_CREATE_BYTES, sim_firmware_create_mkey },
	{ OP_CREATE_CQ, CREATE, CMD_CREATE_BYTES, sim_firmware_create_cq },
	{ OP_CREATE_RMP, CREATE, CMD_CREATE_BYTES, sim_firmware_create_rmp },
	{ OP_CREATE_QP, CREATE, CMD_CREATE_BYTES, sim_firmware_create_qp },
	{ OP_CREATE_DCT, CREATE, CMD_CREATE_DCT_BYTES, sim_firmware_create_dct },
	{ OP_RST2INIT_QP, MODIFY, CMD_CREATE_BYTES, sim_firmware_modify_qp },
	{ OP_INIT2INIT_QP, MODIFY, CMD_CREATE_BYTES, sim_firmware_modify_qp },
	{ OP_INIT2RTR_QP, MODIFY, CMD_CREATE_BYTES, sim_firmware_modify_qp },
	{ OP_RTR2RTS_QP, MODIFY, CMD_CREATE_BYTES, sim_firmware_modify_qp },
	{ OP_RTS2RTS_QP, MODIFY, CMD_CREATE_BYTES, sim_firmware_modify_qp },
	{ OP_SQERR2RTS_QP, MODIFY, CMD_CREATE_BYTES, sim_firmware_modify_qp },
	{ OP_2ERR_QP, MODIFY, CMD_HEADER_BYTES, sim_firmware_modify_qp },
	{ OP_2RST_QP, MODIFY, CMD_HEADER_BYTES, sim_firmware_modify_qp },
	{ OP_QUERY_QP, QUERY, CMD_HEADER_BYTES, sim_firmware_query_qp },
};

static int dispatch(enum method method, struct sim_firmware_call *call)
{
	uint64_t opcode = sim_get(call->in, CMD_OPCODE);

	for (size_t i = 0; i < sizeof(commands) / sizeof(commands[0]); i++) {
		if (commands[i].opcode == opcode && commands[i].method == method)
			return call->in_bytes < commands[i].in_bytes ? -EINVAL :
								       commands[i].handler(call);
	}
	return -EOPNOTSUPP;
}

static uint8_t status_of(int ret)
{
	switch (ret) {
	case -EOPNOTSUPP:
		return STATUS_BAD_OPCODE;
	case -ENOENT:
		return STATUS_BAD_RESOURCE;
	case -ENOMEM:
		return STATUS_LIMIT;
	case -EBADFD:
		return STATUS_BAD_QP_STATE;
	default:
		return STATUS_BAD_PARAMETER;
	}
}

/* As in Linux, a command that the firmware refuses gives EREMOTEIO, and a status in its answer. */
static int pass_on(struct sim_call *call, enum method method)
{
	const struct sim_bytes *answer = &call->in.devx.answer;
	struct sim_firmware_call firmware = {
		.context = call->context,
		.object = sim_object_find_any(call->context, call->in.devx.handle),
		.in = call->in.devx.command.data,
		.in_bytes = call->in.devx.command.length,
	};
	int ret;

	if (firmware.in_bytes < CMD_HEADER_BYTES || answer->length < CMD_HEADER_BYTES ||
	    ((method == MODIFY || method == QUERY) && !firmware.object))
		return -EINVAL;
	ret = dispatch(method, &firmware);
	if (ret)
		sim_set(firmware.out, CMD_STATUS, status_of(ret));
	if (method == CREATE && firmware.object && ret) {
		sim_object_free(firmware.object);
	} else if (method == CREATE && firmware.object) {
		firmware.object->devx = true;
		call->out.word = firmware.object->handle;
		sim_set(firmware.out, CMD_NUMBER, sim_number(firmware.object));
	}
	sim_copy_padded(answer->data, answer->length, firmware.out, sizeof(firmware.out));
	return ret && ret != -EOPNOTSUPP ? -EREMOTEIO : ret;
}

int sim_devx_other(struct sim_call *call)
{
	return pass_on(call, OTHER);
}

int sim_devx_create(struct sim_call *call)
{
	return pass_on(call, CREATE);
}

int sim_devx_modify(struct sim_call *call)
{
	return pass_on(call, MODIFY);
}

int sim_devx_query(struct sim_call *call)
{
	return pass_on(call, QUERY);
}

int sim_devx_destroy(struct sim_call *call)
{
	const struct sim_object *object = sim_object_find_any(call->context, call->in.handle);

	return object && object->devx ? sim_destroy(call, object->kind) : -EINVAL;
}

int sim_devx_reg_umem(struct sim_call *call)
{
	uint64_t address = call->in.reg_umem.address;
	uint64_t length = call->in.reg_umem.length;
	struct sim_umem *umem;

	if (!length || address + length < address)
		return -EINVAL;
	if (!sim_memory_usable(address, length, call->in.reg_umem.access & IBV_ACCESS_LOCAL_WRITE))
		return -EFAULT;
	umem = sim_object_new(call->context, SIM_UMEM, sizeof(*umem));
	if (!umem)
		return -ENOMEM;
	umem->address = address;
	umem->length = length;
	call->out.word = umem->object.handle;
	call->driver_out.number = umem->object.handle;
	return 0;
}

int sim_devx_dereg_umem(struct sim_call *call)
{
	return sim_destroy(call, SIM_UMEM);
}

/* Nothing depends on the numbers of doorbell pages and event queues. */
int sim_devx_query_uar(struct sim_call *call)
{
	call->out.word = FIRST_UAR + call->in.word;
	return 0;
}

int sim_devx_query_eqn(struct sim_call *call)
{
	call->out.word = FIRST_EQN + call->in.word;
	return call->in.word < SIM_COMPLETION_VECTORS ? 0 : -EINVAL;
}

int sim_devx_open_channel(struct sim_call *call)
{
	struct sim_channel *channel;
	int ret;

	if (call->in.word & ~(uint32_t)MLX5_IB_UAPI_DEVX_CR_EV_CH_FLAGS_OMIT_DATA)
		return -EINVAL;
	ret = sim_channel_open(call->context, &channel);
	if (ret)
		return ret;
	channel->omits_data = call->in.word;
	call->out.word = (uint32_t)channel->program_fd;
	return 0;
}

static void release_subscription(struct sim_object *object)
{
	const struct sim_subscription *subscription = (struct sim_subscription *)object;

	if (subscription->eventfd >= 0)
		close(subscription->eventfd);
}

static uint64_t subscribed_types(const struct sim_bytes *list)
{
	uint64_t types = 0;
	uint16_t type;

	for (size_t at = 0; at + sizeof(type) <= list->length; at += sizeof(type)) {
		memcpy(&type, (const char *)list->data + at, sizeof(type));
		types |= type < 64 ? UINT64_C(1) << type : 0;
	}
	return types;
}

static int subscribe(const struct sim_call *call, struct sim_object *object,
		     struct sim_channel *channel)
{
	const struct sim_bytes *eventfd = &call->in.subscribe.eventfd;
	struct sim_subscription *made =
		sim_object_new(call->context, SIM_SUBSCRIPTION, sizeof(*made));

	if (!made)
		return -ENOMEM;
	made->eventfd = -1;
	if (eventfd->length == sizeof(made->eventfd)) {
		memcpy(&made->eventfd, eventfd->data, sizeof(made->eventfd));
		made->eventfd = fcntl(made->eventfd, F_DUPFD_CLOEXEC, 0);
		if (made->eventfd < 0) {
			sim_object_free(&made->object);
			return -EBADF;
		}
	}
	made->object.release = release_subscription;
	made->types = subscribed_types(&call->in.subscribe.types);
	made->cookie = call->in.subscribe.cookie;
	made->next = object->subscriptions;
	object->subscriptions = made;
	sim_object_use(&made->object, &channel->object);
	return 0;
}

int sim_devx_subscribe(struct sim_call *call)
{
	struct sim_object *object = sim_object_find_any(call->context, call->in.subscribe.handle);
	struct sim_channel *channel = sim_channel_find(call->in.subscribe.channel_fd);
	size_t count = call->in.subscribe.types.length / sizeof(uint16_t);

	if (!channel || channel->object.context != call->context || !count ||
	    count > MAX_SUBSCRIBED_TYPES)
		return -EINVAL;
	/* Without an object they are the port's events, and nothing happens to this port. */
	if (!call->in.subscribe.handle)
		return 0;
	return object && object->devx ? subscribe(call, object, channel) : -EINVAL;
}
