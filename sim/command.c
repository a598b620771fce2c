/* The write ABI, which the ioctl ABI also carries for the commands that have no method. */
#include "sim/command.h"

#include <errno.h>
#include <string.h>

#include "sim/engine.h"
#include "sim/events.h"

#define PLAIN(name) IB_USER_VERBS_CMD_##name
#define EXTENDED(name) (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_##name)
#define SIZE(name) sizeof(struct ib_uverbs_##name)

enum {
	RESPONSE_BYTES = sizeof(uint64_t)
};

static const struct command {
	uint32_t number;
	int (*handler)(struct sim_call *call);
	size_t in_bytes;
	size_t out_bytes;
	size_t skip_bytes; /* from the front, for a handler that takes another form */
} commands[] = {
	{ PLAIN(GET_CONTEXT), sim_get_context, SIZE(get_context), SIZE(get_context_resp), 0 },
	{ PLAIN(QUERY_DEVICE), sim_query_device, SIZE(query_device), SIZE(query_device_resp), 0 },
	{ EXTENDED(QUERY_DEVICE), sim_query_device, SIZE(ex_query_device), SIZE(query_device_resp),
	  0 },
	{ PLAIN(QUERY_PORT), sim_query_port, SIZE(query_port), SIZE(query_port_resp), 0 },
	{ PLAIN(ALLOC_PD), sim_alloc_pd, SIZE(alloc_pd), SIZE(alloc_pd_resp), 0 },
	{ PLAIN(DEALLOC_PD), sim_dealloc_pd, SIZE(dealloc_pd), 0, 0 },
	{ PLAIN(CREATE_AH), sim_create_ah, SIZE(create_ah), SIZE(create_ah_resp), 0 },
	{ PLAIN(DESTROY_AH), sim_destroy_ah, SIZE(destroy_ah), 0, 0 },
	{ PLAIN(REG_MR), sim_reg_mr, SIZE(reg_mr), SIZE(reg_mr_resp), 0 },
	{ PLAIN(DEREG_MR), sim_dereg_mr, SIZE(dereg_mr), 0, 0 },
	{ PLAIN(CREATE_COMP_CHANNEL), sim_create_channel, SIZE(create_comp_channel),
	  SIZE(create_comp_channel_resp), 0 },
	{ PLAIN(CREATE_CQ), sim_create_cq, SIZE(create_cq), SIZE(create_cq_resp), RESPONSE_BYTES },
	{ EXTENDED(CREATE_CQ), sim_create_cq, SIZE(ex_create_cq), SIZE(ex_create_cq_resp), 0 },
	{ PLAIN(RESIZE_CQ), sim_resize_cq, SIZE(resize_cq), SIZE(resize_cq_resp), 0 },
	{ PLAIN(DESTROY_CQ), sim_destroy_cq, SIZE(destroy_cq), SIZE(destroy_cq_resp),
	  RESPONSE_BYTES },
	{ PLAIN(CREATE_QP), sim_create_qp, SIZE(create_qp), SIZE(create_qp_resp), RESPONSE_BYTES },
	{ EXTENDED(CREATE_QP), sim_create_qp, SIZE(ex_create_qp), SIZE(ex_create_qp_resp), 0 },
	{ PLAIN(QUERY_QP), sim_query_qp, SIZE(query_qp), SIZE(query_qp_resp), 0 },
	{ PLAIN(MODIFY_QP), sim_modify_qp, SIZE(modify_qp), 0, 0 },
	{ EXTENDED(MODIFY_QP), sim_modify_qp, SIZE(ex_modify_qp), 0, 0 },
	{ PLAIN(DESTROY_QP), sim_destroy_qp, SIZE(destroy_qp), SIZE(destroy_qp_resp),
	  RESPONSE_BYTES },
	{ PLAIN(CREATE_SRQ), sim_create_srq, SIZE(create_srq), SIZE(create_srq_resp), 0 },
	{ PLAIN(CREATE_XSRQ), sim_create_xsrq, SIZE(create_xsrq), SIZE(create_srq_resp), 0 },
	{ PLAIN(MODIFY_SRQ), sim_modify_srq, SIZE(modify_srq), 0, 0 },
	{ PLAIN(QUERY_SRQ), sim_query_srq, SIZE(query_srq), SIZE(query_srq_resp), 0 },
	{ PLAIN(DESTROY_SRQ), sim_destroy_srq, SIZE(destroy_srq), SIZE(destroy_srq_resp),
	  RESPONSE_BYTES },
};

static const struct command *find_command(uint32_t number)
{
	for (size_t i = 0; i < sizeof(commands) / sizeof(commands[0]); i++) {
		if (commands[i].number == number)
			return &commands[i];
	}
	return NULL;
}

void sim_copy_padded(void *to, size_t to_bytes, const void *from, size_t from_bytes)
{
	if (to_bytes)
		memset(to, 0, to_bytes);
	if (to_bytes && from_bytes)
		memcpy(to, from, from_bytes < to_bytes ? from_bytes : to_bytes);
}

int sim_command_run(int (*handler)(struct sim_call *call), struct sim_call *call)
{
	if (!call->context->ready && handler != sim_get_context && handler != sim_open_context)
		return -EINVAL;
	/* A NIC would have done by now all that is due, whatever this command takes away. */
	sim_engine_catch_up();
	return sim_node_hold_own() ? -ETIMEDOUT : handler(call);
}

int sim_command_invoke(struct sim_context *context, const struct sim_write_command *command)
{
	const struct command *known = find_command(command->number);
	struct sim_call call;
	int ret;

	if (!known)
		return -EOPNOTSUPP;
	if (command->in.length < known->in_bytes || command->out.length < known->out_bytes)
		return -ENOSPC;
	memset(&call, 0, sizeof(call));
	call.context = context;
	call.out_room = command->out.length;
	sim_copy_padded(&call.in, sizeof(call.in), (char *)command->in.data + known->skip_bytes,
			known->in_bytes - known->skip_bytes);
	sim_copy_padded(&call.driver_in, sizeof(call.driver_in), command->driver_in.data,
			command->driver_in.length);
	ret = sim_command_run(known->handler, &call);
	if (ret)
		return ret;
	sim_copy_padded(command->out.data, command->out.length, &call.out, sizeof(call.out));
	sim_copy_padded(command->driver_out.data, command->driver_out.length, &call.driver_out,
			sizeof(call.driver_out));
	return 0;
}

/* The header counts 4-byte words of everything, so only the command's number tells the parts. */
static int split_plain(const struct ib_uverbs_cmd_hdr *header, struct sim_bytes body,
		       struct sim_write_command *command)
{
	const struct command *known = find_command(header->command);
	size_t out_bytes = (size_t)header->out_words * 4;
	char *response;

	if (!known)
		return -EOPNOTSUPP;
	if ((size_t)header->in_words * 4 != sizeof(*header) + body.length)
		return -EINVAL;
	if (body.length < known->in_bytes || out_bytes < known->out_bytes)
		return -ENOSPC;
	command->in = (struct sim_bytes){ body.data, known->in_bytes };
	command->driver_in = (struct sim_bytes){ (char *)body.data + known->in_bytes,
						 body.length - known->in_bytes };
	if (!known->out_bytes)
		return 0;
	memcpy((void *)&response, body.data, sizeof(response));
	command->out = (struct sim_bytes){ response, known->out_bytes };
	command->driver_out =
		(struct sim_bytes){ response + known->out_bytes, out_bytes - known->out_bytes };
	return 0;
}

/* Two headers count the 8-byte words of each part. */
static int split_extended(const struct ib_uverbs_cmd_hdr *header, struct sim_bytes body,
			  struct sim_write_command *command)
{
	struct ib_uverbs_ex_cmd_hdr extra;
	char *in = (char *)body.data + sizeof(extra);
	size_t in_bytes = (size_t)header->in_words * 8;
	size_t out_bytes = (size_t)header->out_words * 8;

	if (body.length < sizeof(extra))
		return -EINVAL;
	memcpy(&extra, body.data, sizeof(extra));
	if (body.length != sizeof(extra) + in_bytes + (size_t)extra.provider_in_words * 8)
		return -EINVAL;
	command->in = (struct sim_bytes){ in, in_bytes };
	command->driver_in =
		(struct sim_bytes){ in + in_bytes, (size_t)extra.provider_in_words * 8 };
	command->out = (struct sim_bytes){ (void *)extra.response, out_bytes };
	command->driver_out = (struct sim_bytes){ (void *)(extra.response + out_bytes),
						  (size_t)extra.provider_out_words * 8 };
	return 0;
}

int sim_command_write(struct sim_context *context, const void *data, size_t bytes)
{
	struct sim_write_command command = { 0 };
	struct ib_uverbs_cmd_hdr header;
	struct sim_bytes body;
	int ret;

	if (bytes < sizeof(header))
		return -EINVAL;
	memcpy(&header, data, sizeof(header));
	body = (struct sim_bytes){ (char *)data + sizeof(header), bytes - sizeof(header) };
	command.number = header.command;
	if (header.command & IB_USER_VERBS_CMD_FLAG_EXTENDED)
		ret = split_extended(&header, body, &command);
	else
		ret = split_plain(&header, body, &command);
	return ret ? ret : sim_command_invoke(context, &command);
}
