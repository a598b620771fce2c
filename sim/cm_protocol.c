/*
 * Each connection has a socket of its own. An identifier that is destroyed, or whose process dies,
 * only closes it, and the other end acts on the message that a kernel would have sent for it.
 */
#include "sim/cm_protocol.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "sim/clock.h"
#include "sim/cm_watch.h"
#include "sim/settings.h"

/* A UD identifier's request and answer (SIDR) travel as REQ, and as REP or REJ. */
enum kind {
	REQ,
	REP,
	REJ,
	RTU,
	DREQ,
	DREP,
	KINDS
};

enum {
	REJ_TIMEOUT = 4,
	REJ_INVALID_SERVICE_ID = 8,
	REJ_CONSUMER_DEFINED = 28,
	REJ_VENDOR_OPTION_NOT_SUPPORTED = 35,
	SIDR_UNSUPPORTED = 1,
	SIDR_REJECT = 2,
	MOST_RETRIES = 7,
	PSN_MASK = 0xffffff,
};

/* InfiniBand's time-outs are powers of two of 4.096 us. Linux tries 16 times, for 2^20 each. */
#define TIMEOUT_NS(exponent) (UINT64_C(4096) << (exponent))
#define ANSWER_TIMEOUT_NS (16 * TIMEOUT_NS(20))
#define TIMEWAIT_NS TIMEOUT_NS(SIM_CM_PACKET_LIFETIME + 1)

struct message {
	uint32_t kind;
	uint32_t reason; /* REJ */
	uint32_t psn; /* the first that the sender expects */
	uint8_t qp_type;
	uint8_t type_of_service;
	union sim_cm_address source;
	union sim_cm_address destination;
	struct rdma_ucm_conn_param param;
	struct rdma_ucm_ece ece;
};

static bool is_ud(const struct sim_cm_id *id)
{
	return id->qp_type == IBV_QPT_UD;
}

/* The room that a message has for private data. The receiver is given all of it, zero-filled. */
static uint8_t private_bytes(const struct sim_cm_id *id, enum kind kind)
{
	static const uint8_t connected[KINDS] = { [REQ] = 56, [REP] = 196, [REJ] = 148 };
	static const uint8_t datagram[KINDS] = { [REQ] = 180, [REP] = 136, [REJ] = 136 };

	return is_ud(id) ? datagram[kind] : connected[kind];
}

static uint8_t retries(uint8_t count)
{
	return count < MOST_RETRIES ? count : MOST_RETRIES;
}

static void enter(struct sim_cm_id *id, enum sim_cm_state state)
{
	id->state = state;
	id->deadline_ns = 0;
	if (state == SIM_CM_REQ_SENT || state == SIM_CM_REP_SENT || state == SIM_CM_DREQ_SENT)
		id->deadline_ns = sim_now_ns() + ANSWER_TIMEOUT_NS;
	else if (state == SIM_CM_TIMEWAIT)
		id->deadline_ns = sim_now_ns() + TIMEWAIT_NS;
	else if (state == SIM_CM_ENDED)
		sim_cm_id_hang_up(id);
	if (id->deadline_ns)
		sim_cm_watch_time(id->deadline_ns);
}

/* This fails only when the peer has gone, which reading finds out. */
static void transmit(const struct sim_cm_id *id, const struct message *message)
{
	if (id->socket >= 0)
		send(id->socket, message, sizeof(*message), MSG_NOSIGNAL);
}

static void transmit_plain(const struct sim_cm_id *id, enum kind kind, uint32_t reason)
{
	struct message message = { .kind = kind, .reason = reason };

	transmit(id, &message);
}

/* The event for a message. What one end may initiate, the other needs the resources to answer. */
static void report(struct sim_cm_id *id, enum sim_cm_event_type type, const struct message *message)
{
	struct rdma_ucm_event_resp event = { .event = type,
					     .status = message->reason,
					     .ece = message->ece };
	const struct rdma_ucm_conn_param *param = &message->param;
	uint8_t bytes = private_bytes(id, message->kind);
	uint8_t given = param->private_data_len < bytes ? param->private_data_len : bytes;

	if (is_ud(id)) {
		memcpy(event.param.ud.private_data, param->private_data, given);
		event.param.ud.private_data_len = bytes;
		if (message->kind == REP) {
			event.param.ud.qp_num = param->qp_num;
			event.param.ud.qkey = SIM_CM_QKEY;
			event.param.ud.ah_attr = sim_cm_address_vector(id->source.any.sa_family,
								       id->type_of_service);
		}
	} else {
		event.param.conn = (struct rdma_ucm_conn_param){
			.qp_num = param->qp_num,
			.private_data_len = bytes,
			.srq = param->srq,
			.responder_resources = param->initiator_depth,
			.initiator_depth = param->responder_resources,
			.flow_control = param->flow_control,
			.retry_count = message->kind == REQ ? retries(param->retry_count) : 0,
			.rnr_retry_count = retries(param->rnr_retry_count),
		};
		memcpy(event.param.conn.private_data, param->private_data, given);
	}
	sim_cm_event_raise(id, &event);
}

static void adopt_terms(struct sim_cm_id *id, const struct message *message)
{
	id->terms.peer_qpn = message->param.qp_num;
	id->terms.send_psn = message->psn;
	id->terms.responder_resources = message->param.initiator_depth;
	id->terms.initiator_depth = message->param.responder_resources;
	id->terms.rnr_retry_count = retries(message->param.rnr_retry_count);
}

static uint32_t choose_psn(void)
{
	return (uint32_t)(sim_now_ns() * UINT64_C(0x9e3779b97f4a7c15) >> 40) & PSN_MASK;
}

static void on_rejected(struct sim_cm_id *id, const struct message *message)
{
	report(id, is_ud(id) ? SIM_CM_EVENT_UNREACHABLE : SIM_CM_EVENT_REJECTED, message);
	enter(id, SIM_CM_ENDED);
}

static uint32_t no_listener_reason(uint8_t qp_type)
{
	return qp_type == IBV_QPT_UD ? SIDR_UNSUPPORTED : REJ_INVALID_SERVICE_ID;
}

int sim_cm_connect(struct sim_cm_id *id, const struct rdma_ucm_connect *request)
{
	struct message message = { .kind = REQ,
				   .psn = choose_psn(),
				   .qp_type = id->qp_type,
				   .type_of_service = id->type_of_service,
				   .source = id->source,
				   .destination = id->destination,
				   .param = request->conn_param,
				   .ece = request->ece };
	int ret;

	if (id->state != SIM_CM_ROUTE_RESOLVED || !message.param.valid ||
	    message.param.private_data_len > private_bytes(id, REQ))
		return -EINVAL;
	ret = sim_cm_port_call(id->socket, id->port_space, id->destination.v4.sin_port);
	if (ret == -ECONNREFUSED) {
		message =
			(struct message){ .kind = REJ, .reason = no_listener_reason(id->qp_type) };
		on_rejected(id, &message);
		return 0;
	}
	if (!ret)
		ret = sim_cm_watch_socket(id->socket, id->handle);
	if (ret)
		return ret;
	id->terms.receive_psn = message.psn;
	id->terms.responder_resources = message.param.responder_resources;
	id->terms.initiator_depth = message.param.initiator_depth;
	id->terms.retry_count = retries(message.param.retry_count);
	transmit(id, &message);
	enter(id, SIM_CM_REQ_SENT);
	return 0;
}

int sim_cm_accept(struct sim_cm_id *id, const struct rdma_ucm_accept *request)
{
	struct message message = { .kind = REP,
				   .psn = id->terms.receive_psn,
				   .param = request->conn_param,
				   .ece = request->ece };

	/* The active end accepts the reply with no parameters. */
	if (id->state == SIM_CM_REP_RCVD && !message.param.valid) {
		transmit_plain(id, RTU, 0);
		enter(id, SIM_CM_ESTABLISHED);
		return 0;
	}
	if (id->state != SIM_CM_REQ_RCVD || !message.param.valid ||
	    message.param.private_data_len > private_bytes(id, REP))
		return -EINVAL;
	id->user_handle = request->uid;
	id->terms.responder_resources = message.param.responder_resources;
	id->terms.initiator_depth = message.param.initiator_depth;
	transmit(id, &message);
	enter(id, is_ud(id) ? SIM_CM_ENDED : SIM_CM_REP_SENT);
	return 0;
}

int sim_cm_reject(struct sim_cm_id *id, const struct rdma_ucm_reject *request)
{
	uint32_t reason = request->reason ? request->reason : REJ_CONSUMER_DEFINED;
	struct message message = { .kind = REJ,
				   .reason = is_ud(id) ? SIDR_REJECT : reason,
				   .param.private_data_len = request->private_data_len };

	if (id->state < SIM_CM_REQ_SENT || id->state > SIM_CM_REP_RCVD ||
	    request->private_data_len > private_bytes(id, REJ) ||
	    (reason != REJ_CONSUMER_DEFINED && reason != REJ_VENDOR_OPTION_NOT_SUPPORTED))
		return -EINVAL;
	memcpy(message.param.private_data, request->private_data, request->private_data_len);
	transmit(id, &message);
	enter(id, SIM_CM_ENDED);
	return 0;
}

/* It starts a disconnection or answers one. In any other state of a connection it does nothing. */
int sim_cm_disconnect(struct sim_cm_id *id)
{
	if (id->state < SIM_CM_REQ_SENT)
		return -EINVAL;
	if (id->state == SIM_CM_ESTABLISHED) {
		transmit_plain(id, DREQ, 0);
		enter(id, SIM_CM_DREQ_SENT);
	} else if (id->state == SIM_CM_DREQ_RCVD) {
		transmit_plain(id, DREP, 0);
		enter(id, SIM_CM_TIMEWAIT);
	}
	return 0;
}

static void on_established(struct sim_cm_id *id)
{
	sim_cm_event_raise_plain(id, SIM_CM_EVENT_ESTABLISHED, 0);
	enter(id, SIM_CM_ESTABLISHED);
}

int sim_cm_notify(struct sim_cm_id *id, uint32_t verbs_event)
{
	if (verbs_event != IBV_EVENT_COMM_EST)
		return -EINVAL;
	if (id->state != SIM_CM_REP_SENT)
		return id->state == SIM_CM_ESTABLISHED ? -EISCONN : -EINVAL;
	on_established(id);
	return 0;
}

static bool listens_for(const struct sim_cm_id *listener, const struct message *request)
{
	const union sim_cm_address *bound = &listener->source;

	if (listener->qp_type != request->qp_type)
		return false;
	if (!sim_cm_address_is_wildcard(bound))
		return sim_cm_address_equal(bound, &request->destination);
	return bound->any.sa_family == request->destination.any.sa_family ||
	       (bound->any.sa_family == AF_INET6 && !listener->ipv6_only);
}

static void on_request(struct sim_cm_id *id, const struct message *request)
{
	if (request->kind != REQ || !listens_for(id->listener, request)) {
		transmit_plain(id, REJ, no_listener_reason(request->qp_type));
		sim_cm_id_free(id);
		return;
	}
	id->port_space = id->listener->port_space;
	id->qp_type = request->qp_type;
	id->type_of_service = request->type_of_service;
	id->source = request->destination;
	id->destination = request->source;
	id->on_device = true;
	adopt_terms(id, request);
	id->terms.receive_psn = choose_psn();
	id->terms.retry_count = retries(request->param.retry_count);
	enter(id, SIM_CM_REQ_RCVD);
	report(id, SIM_CM_EVENT_CONNECT_REQUEST, request);
}

static void on_reply(struct sim_cm_id *id, const struct message *reply)
{
	adopt_terms(id, reply);
	report(id, is_ud(id) ? SIM_CM_EVENT_ESTABLISHED : SIM_CM_EVENT_CONNECT_RESPONSE, reply);
	enter(id, is_ud(id) ? SIM_CM_ENDED : SIM_CM_REP_RCVD);
}

static void on_disconnected(struct sim_cm_id *id, enum sim_cm_state next, int status)
{
	sim_cm_event_raise_plain(id, SIM_CM_EVENT_DISCONNECTED, status);
	enter(id, next);
}

static void on_message(struct sim_cm_id *id, const struct message *message)
{
	enum sim_cm_state state = id->state;

	if (state == SIM_CM_CALLED)
		on_request(id, message);
	else if (message->kind == REP && state == SIM_CM_REQ_SENT)
		on_reply(id, message);
	else if (message->kind == REJ && state <= SIM_CM_ESTABLISHED)
		on_rejected(id, message);
	else if (message->kind == RTU && state == SIM_CM_REP_SENT)
		on_established(id);
	else if (message->kind == DREQ && state >= SIM_CM_REP_SENT && state <= SIM_CM_DREQ_SENT)
		on_disconnected(id, SIM_CM_DREQ_RCVD, 0);
	else if (message->kind == DREP && state == SIM_CM_DREQ_SENT)
		on_disconnected(id, SIM_CM_TIMEWAIT, 0);
}

/* Acts on what the peer's kernel sends when it destroys an identifier in the matching state. */
static void on_peer_gone(struct sim_cm_id *id)
{
	struct message message = { .kind = REJ, .reason = REJ_CONSUMER_DEFINED };

	sim_cm_id_hang_up(id);
	if (id->state == SIM_CM_ESTABLISHED || id->state == SIM_CM_DREQ_SENT)
		message = (struct message){ .kind = id->state == SIM_CM_DREQ_SENT ? DREP : DREQ };
	else if (is_ud(id) && id->state == SIM_CM_REQ_RCVD)
		return; /* a UD client leaves without a word */
	else if (is_ud(id))
		message.reason = SIDR_REJECT;
	else if (id->state == SIM_CM_REQ_RCVD)
		message.reason = REJ_TIMEOUT;
	on_message(id, &message);
}

static void take_call(struct sim_cm_id *listener)
{
	int socket = accept4(listener->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct sim_cm_id *id;

	if (socket < 0 && (errno == EMFILE || errno == ENFILE)) {
		sim_log("rdma_cm needs a descriptor for each connection, and has stopped listening on port %u for lack of one. Raise 'ulimit -n'",
			ntohs(listener->source.v4.sin_port));
		sim_cm_id_hang_up(listener);
	}
	if (socket < 0)
		return;
	id = sim_cm_peer_is_same_user(socket) ? sim_cm_id_new(listener->channel) : NULL;
	if (!id) {
		close(socket);
		return;
	}
	id->socket = socket;
	id->listener = listener;
	id->state = SIM_CM_CALLED;
	if (sim_cm_watch_socket(socket, id->handle))
		sim_cm_id_free(id);
}

void sim_cm_receive(struct sim_cm_id *id)
{
	struct message message;
	ssize_t bytes;

	if (id->socket >= 0 && id->state == SIM_CM_LISTENING)
		take_call(id);
	if (id->socket < 0 || id->state < SIM_CM_CALLED)
		return;
	bytes = recv(id->socket, &message, sizeof(message), 0);
	/* A reset is reported ahead of the messages that came before it, and those still count. */
	if (bytes < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNRESET))
		return;
	if (bytes == sizeof(message) && message.kind < KINDS)
		on_message(id, &message);
	else
		on_peer_gone(id);
}

void sim_cm_expire(struct sim_cm_id *id)
{
	if (id->state == SIM_CM_DREQ_SENT) {
		on_disconnected(id, SIM_CM_TIMEWAIT, -ETIMEDOUT);
		return;
	}
	if (id->state == SIM_CM_TIMEWAIT)
		sim_cm_event_raise_plain(id, SIM_CM_EVENT_TIMEWAIT_EXIT, 0);
	else
		sim_cm_event_raise_plain(id, SIM_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
	enter(id, SIM_CM_ENDED);
}
