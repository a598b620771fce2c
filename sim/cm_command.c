/*
 * The device has no AF_IB addresses. librdmacm finds that out when it starts, and then keeps to
 * the commands that carry IP addresses: BIND_IP, RESOLVE_IP and QUERY_ROUTE.
 */
#include "sim/cm_command.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "sim/cm_protocol.h"
#include "sim/cm_watch.h"
#include "sim/port.h"

struct call {
	struct sim_cm_channel *channel;
	struct sim_cm_id *id;
	union {
		struct rdma_ucm_create_id create;
		struct rdma_ucm_bind_ip bind;
		struct rdma_ucm_resolve_ip resolve;
		struct rdma_ucm_connect connect;
		struct rdma_ucm_accept accept;
		struct rdma_ucm_reject reject;
		struct rdma_ucm_init_qp_attr qp_attr;
		struct rdma_ucm_set_option option;
		struct rdma_ucm_notify notify;
		struct rdma_ucm_migrate_id migrate;
	} in;
	union {
		uint32_t word;
		struct rdma_ucm_query_route_resp route;
		struct ib_uverbs_qp_attr qp_attr;
		struct rdma_ucm_event_resp event;
	} out;
};

static int create_id(struct call *call)
{
	const struct rdma_ucm_create_id *request = &call->in.create;
	uint8_t qp_type = request->ps == RDMA_PS_TCP ? IBV_QPT_RC : IBV_QPT_UD;
	struct sim_cm_id *id;

	if (request->ps == RDMA_PS_IB)
		qp_type = request->qp_type;
	else if (request->ps != RDMA_PS_TCP && request->ps != RDMA_PS_UDP &&
		 request->ps != RDMA_PS_IPOIB)
		return -EINVAL;
	id = sim_cm_id_new(call->channel);
	if (!id)
		return -ENOMEM;
	id->user_handle = request->uid;
	id->port_space = request->ps;
	id->qp_type = qp_type;
	call->out.word = id->handle;
	return 0;
}

static int destroy_id(struct call *call)
{
	call->out.word = call->id->events_reported;
	sim_cm_id_free(call->id);
	return 0;
}

static int open_socket(struct sim_cm_id *id)
{
	int ret = sim_cm_socket();

	sim_cm_id_hang_up(id);
	if (ret >= 0)
		id->socket = ret;
	return ret < 0 ? ret : 0;
}

static int bind_to(struct sim_cm_id *id, union sim_cm_address address)
{
	bool wildcard = sim_cm_address_is_wildcard(&address);
	bool shared = id->reuse_address && address.v4.sin_port;
	int ret;

	if (id->state != SIM_CM_IDLE)
		return -EINVAL;
	if (!sim_cm_address_is_ip(&address))
		return -EAFNOSUPPORT;
	if (!wildcard && !sim_cm_address_is_local(&address))
		return -EADDRNOTAVAIL;
	ret = open_socket(id);
	if (!ret)
		ret = sim_cm_port_take(id->socket, id->port_space, &address.v4.sin_port);
	/* Identifiers that reuse an address share its port, until one of them listens. */
	if (!ret && shared)
		ret = open_socket(id);
	if (ret) {
		sim_cm_id_hang_up(id);
		return ret;
	}
	id->reuse_address = shared;
	id->source = address;
	id->on_device = !wildcard;
	id->state = SIM_CM_BOUND;
	return 0;
}

static int bind_ip(struct call *call)
{
	return bind_to(call->id, (union sim_cm_address){ .v6 = call->in.bind.addr });
}

static int listen_on(struct call *call)
{
	struct sim_cm_id *id = call->id;
	int ret = 0;

	if (id->state == SIM_CM_IDLE)
		ret = bind_to(id, (union sim_cm_address){ .v4.sin_family = AF_INET });
	if (ret || id->state != SIM_CM_BOUND)
		return ret ? ret : -EINVAL;
	if (id->reuse_address)
		ret = sim_cm_port_take(id->socket, id->port_space, &id->source.v4.sin_port);
	if (ret)
		return ret;
	id->reuse_address = false;
	/* A kernel whose backlog is full lets the client try again, so a request only waits. */
	if (listen(id->socket, SOMAXCONN))
		return -errno;
	ret = sim_cm_watch_socket(id->socket, id->handle);
	if (!ret)
		id->state = SIM_CM_LISTENING;
	return ret;
}

static int resolve_ip(struct call *call)
{
	union sim_cm_address source = { .v6 = call->in.resolve.src_addr };
	union sim_cm_address destination = { .v6 = call->in.resolve.dst_addr };
	struct sim_cm_id *id = call->id;
	int ret = 0;

	if (!sim_cm_address_is_ip(&destination))
		return -EINVAL;
	if (!source.any.sa_family)
		source = (union sim_cm_address){ .any.sa_family = destination.any.sa_family };
	if (id->state == SIM_CM_IDLE)
		ret = bind_to(id, source);
	if (ret || id->state != SIM_CM_BOUND ||
	    id->source.any.sa_family != destination.any.sa_family)
		return ret ? ret : -EINVAL;
	sim_cm_address_fill(&destination);
	if (!sim_cm_address_is_local(&destination)) {
		sim_cm_event_raise_plain(id, SIM_CM_EVENT_ADDR_ERROR, -ENODEV);
		return 0;
	}
	if (sim_cm_address_is_wildcard(&id->source)) {
		in_port_t port = id->source.v4.sin_port;

		id->source = destination;
		id->source.v4.sin_port = port;
	}
	id->destination = destination;
	id->on_device = true;
	id->state = SIM_CM_ADDR_RESOLVED;
	sim_cm_event_raise_plain(id, SIM_CM_EVENT_ADDR_RESOLVED, 0);
	return 0;
}

static int resolve_route(struct call *call)
{
	if (call->id->state != SIM_CM_ADDR_RESOLVED)
		return -EINVAL;
	call->id->state = SIM_CM_ROUTE_RESOLVED;
	sim_cm_event_raise_plain(call->id, SIM_CM_EVENT_ROUTE_RESOLVED, 0);
	return 0;
}

static int query_route(struct call *call)
{
	struct rdma_ucm_query_route_resp *response = &call->out.route;
	const struct sim_cm_id *id = call->id;

	response->src_addr = id->source.v6;
	response->dst_addr = id->destination.v6;
	response->ibdev_index = UINT32_MAX; /* only netlink gives devices an index */
	if (!id->on_device)
		return 0;
	response->node_guid = htobe64(SIM_GUID);
	response->port_num = SIM_PORT;
	response->num_paths = id->state >= SIM_CM_ROUTE_RESOLVED;
	response->ib_route[0] = sim_cm_path(id->source.any.sa_family, id->type_of_service);
	return 0;
}

static void attributes_for_init(const struct sim_cm_id *id, struct ib_uverbs_qp_attr *attr)
{
	attr->qp_attr_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
	attr->port_num = SIM_PORT;
	if (id->qp_type == IBV_QPT_UD) {
		attr->qp_attr_mask |= IBV_QP_QKEY;
		attr->qkey = SIM_CM_QKEY;
		return;
	}
	attr->qp_attr_mask |= IBV_QP_ACCESS_FLAGS;
	if (id->state >= SIM_CM_REQ_SENT)
		attr->qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
	if (id->terms.responder_resources)
		attr->qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
}

/* min_rnr_timer stays 0, which stands for 655 ms, as Linux leaves it. */
static void attributes_for_rtr(const struct sim_cm_id *id, struct ib_uverbs_qp_attr *attr)
{
	attr->qp_attr_mask =
		IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	attr->ah_attr = sim_cm_address_vector(id->source.any.sa_family, id->type_of_service);
	attr->path_mtu = IBV_MTU_4096;
	attr->dest_qp_num = id->terms.peer_qpn;
	attr->rq_psn = id->terms.receive_psn;
	if (id->qp_type != IBV_QPT_RC)
		return;
	attr->qp_attr_mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	attr->max_dest_rd_atomic = id->terms.responder_resources;
}

static void attributes_for_rts(const struct sim_cm_id *id, struct ib_uverbs_qp_attr *attr)
{
	attr->qp_attr_mask = IBV_QP_STATE | IBV_QP_SQ_PSN;
	attr->sq_psn = id->terms.send_psn;
	if (id->qp_type != IBV_QPT_RC)
		return;
	attr->qp_attr_mask |=
		IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
	attr->timeout = id->terms.ack_timeout;
	attr->retry_cnt = id->terms.retry_count;
	attr->rnr_retry = id->terms.rnr_retry_count;
	attr->max_rd_atomic = id->terms.initiator_depth;
}

static int init_qp_attr(struct call *call)
{
	const struct sim_cm_id *id = call->id;
	uint32_t qp_state = call->in.qp_attr.qp_state;
	bool has_peer = id->state >= SIM_CM_REQ_RCVD && id->state <= SIM_CM_ESTABLISHED;

	if (!id->on_device || qp_state > IBV_QPS_ERR)
		return -EINVAL;
	call->out.qp_attr.qp_state = qp_state;
	if (id->qp_type == IBV_QPT_UD || id->state < SIM_CM_REQ_SENT ||
	    (qp_state == IBV_QPS_INIT && id->state <= SIM_CM_ESTABLISHED))
		attributes_for_init(id, &call->out.qp_attr);
	else if (has_peer && qp_state == IBV_QPS_RTR)
		attributes_for_rtr(id, &call->out.qp_attr);
	else if (has_peer && qp_state == IBV_QPS_RTS)
		attributes_for_rts(id, &call->out.qp_attr);
	else
		return -EINVAL;
	return 0;
}

/* Once the port has been taken, this can be turned on to no effect, but not off. */
static int set_reuse(struct sim_cm_id *id, bool reuse)
{
	if (id->state != SIM_CM_IDLE)
		return reuse && id->state != SIM_CM_LISTENING ? 0 : -EINVAL;
	id->reuse_address = reuse;
	return 0;
}

static int set_option(struct call *call)
{
	const struct rdma_ucm_set_option *option = &call->in.option;
	bool is_byte = option->optname == RDMA_OPTION_ID_TOS ||
		       option->optname == RDMA_OPTION_ID_ACK_TIMEOUT;
	const void *value = (const void *)(uintptr_t)option->optval;
	struct sim_cm_id *id = call->id;
	int number = 0;

	/* There is one path, so giving it is the same as asking for it. */
	if (option->level == RDMA_OPTION_IB && option->optname == RDMA_OPTION_IB_PATH)
		return resolve_route(call);
	if (option->level != RDMA_OPTION_ID || option->optname > RDMA_OPTION_ID_ACK_TIMEOUT)
		return -ENOSYS;
	if (!value || option->optlen != (is_byte ? sizeof(uint8_t) : sizeof(int)))
		return -EINVAL;
	if (is_byte)
		number = *(const uint8_t *)value;
	else
		memcpy(&number, value, sizeof(number));
	if (option->optname == RDMA_OPTION_ID_REUSEADDR)
		return set_reuse(id, number);
	if (option->optname == RDMA_OPTION_ID_TOS)
		id->type_of_service = (uint8_t)number;
	else if (option->optname == RDMA_OPTION_ID_ACK_TIMEOUT && id->qp_type == IBV_QPT_RC)
		id->terms.ack_timeout = (uint8_t)number;
	else if (option->optname == RDMA_OPTION_ID_AFONLY && id->state <= SIM_CM_BOUND)
		id->ipv6_only = number;
	else
		return -EINVAL;
	return 0;
}

/* It is written to the new channel, and names the old one. */
static int migrate_id(struct call *call)
{
	struct sim_cm_id *id = sim_cm_id_find(call->in.migrate.id);

	if (!id || id->listener || id->channel->fd != (int)call->in.migrate.fd)
		return -EINVAL;
	call->out.word = id->events_reported;
	sim_cm_id_migrate(id, call->channel);
	return 0;
}

static int get_event(struct call *call)
{
	return sim_cm_event_take(call->channel, &call->out.event) ? 0 : -EAGAIN;
}

static int connect_id(struct call *call)
{
	return sim_cm_connect(call->id, &call->in.connect);
}

static int accept_id(struct call *call)
{
	return sim_cm_accept(call->id, &call->in.accept);
}

static int reject_id(struct call *call)
{
	return sim_cm_reject(call->id, &call->in.reject);
}

static int disconnect_id(struct call *call)
{
	return sim_cm_disconnect(call->id);
}

static int notify_id(struct call *call)
{
	return sim_cm_notify(call->id, call->in.notify.event);
}

/* clang-format off */
#define ID(type) .id_end = offsetof(struct rdma_ucm_##type, id) + sizeof(uint32_t)
#define RESPONSE(type, member) \
	.response_at = offsetof(struct rdma_ucm_##type, response), \
	.response_bytes = sizeof(((struct call *)0)->out.member)
/* clang-format on */

static const struct command {
	int (*run)(struct call *call);
	size_t id_end; /* where the identifier's handle ends in the request, or 0 */
	size_t response_at; /* where the request has the response's address */
	size_t response_bytes;
} commands[] = {
	[RDMA_USER_CM_CMD_CREATE_ID] = { create_id, RESPONSE(create_id, word) },
	[RDMA_USER_CM_CMD_DESTROY_ID] = { destroy_id, ID(destroy_id), RESPONSE(destroy_id, word) },
	[RDMA_USER_CM_CMD_BIND_IP] = { bind_ip, ID(bind_ip) },
	[RDMA_USER_CM_CMD_RESOLVE_IP] = { resolve_ip, ID(resolve_ip) },
	[RDMA_USER_CM_CMD_RESOLVE_ROUTE] = { resolve_route, ID(resolve_route) },
	[RDMA_USER_CM_CMD_QUERY_ROUTE] = { query_route, ID(query), RESPONSE(query, route) },
	[RDMA_USER_CM_CMD_CONNECT] = { connect_id, ID(connect) },
	[RDMA_USER_CM_CMD_LISTEN] = { listen_on, ID(listen) },
	[RDMA_USER_CM_CMD_ACCEPT] = { accept_id, ID(accept) },
	[RDMA_USER_CM_CMD_REJECT] = { reject_id, ID(reject) },
	[RDMA_USER_CM_CMD_DISCONNECT] = { disconnect_id, ID(disconnect) },
	[RDMA_USER_CM_CMD_INIT_QP_ATTR] = { init_qp_attr, ID(init_qp_attr),
					    RESPONSE(init_qp_attr, qp_attr) },
	[RDMA_USER_CM_CMD_GET_EVENT] = { get_event, RESPONSE(get_event, event) },
	[RDMA_USER_CM_CMD_SET_OPTION] = { set_option, ID(set_option) },
	[RDMA_USER_CM_CMD_NOTIFY] = { notify_id, ID(notify) },
	[RDMA_USER_CM_CMD_MIGRATE_ID] = { migrate_id, RESPONSE(migrate_id, word) },
};

static int find_id(struct call *call, const struct command *command)
{
	uint32_t handle;

	memcpy(&handle, (const char *)&call->in + command->id_end - sizeof(handle), sizeof(handle));
	call->id = sim_cm_id_find(handle);
	if (!call->id || call->id->listener)
		return -ENOENT;
	return call->id->channel == call->channel ? 0 : -EINVAL;
}

static size_t least(size_t a, size_t b)
{
	return a < b ? a : b;
}

int sim_cm_command(struct sim_cm_channel *channel, const void *data, size_t bytes)
{
	const struct command *command;
	struct rdma_ucm_cmd_hdr header;
	uint64_t response;
	struct call call;
	int ret;

	if (bytes < sizeof(header))
		return -EINVAL;
	memcpy(&header, data, sizeof(header));
	if (header.cmd >= sizeof(commands) / sizeof(commands[0]) || !commands[header.cmd].run)
		return -EOPNOTSUPP;
	command = &commands[header.cmd];
	if (header.in > bytes - sizeof(header) || header.in < command->id_end)
		return -EINVAL;
	/* Requests and responses have grown over the years, so either may be shorter than ours. */
	memset(&call, 0, sizeof(call));
	memcpy(&call.in, (const char *)data + sizeof(header), least(header.in, sizeof(call.in)));
	memcpy(&response, (const char *)&call.in + command->response_at, sizeof(response));
	if (command->response_bytes && (!response || header.out < sizeof(call.out.word)))
		return response ? -ENOSPC : -EFAULT;
	call.channel = channel;
	ret = command->id_end ? find_id(&call, command) : 0;
	if (!ret)
		ret = command->run(&call);
	if (!ret && command->response_bytes)
		memcpy((void *)(uintptr_t)response, &call.out,
		       least(header.out, command->response_bytes));
	return ret;
}
