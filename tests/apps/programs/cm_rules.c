/*
 * cm_rules CASE: holds rdma_cm to the rules of its manual pages and of the InfiniBand CM.
 * Both ends are in this process, unless the case kills one. It prints "ok", or the rule that broke.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define FAILS(call, error) CHECK((call) == -1 && errno == (error))

enum {
	PATIENCE_MS = 60000,
	REJ_INVALID_SERVICE_ID = 8,
	REJ_CONSUMER_DEFINED = 28,
};

struct pair {
	struct rdma_cm_id *client;
	struct rdma_cm_id *server;
};

static void check(bool holds, const char *text, int line)
{
	if (holds)
		return;
	printf("line %d: %s (errno %d)\n", line, text, errno);
	exit(1);
}

/* Valid until the next call. */
static struct sockaddr *address(const char *host, const char *port)
{
	static struct sockaddr_storage found;
	struct addrinfo *list;

	CHECK(!getaddrinfo(host, port, &(struct addrinfo){ .ai_flags = AI_NUMERICHOST }, &list));
	memcpy(&found, list->ai_addr, list->ai_addrlen);
	freeaddrinfo(list);
	return (struct sockaddr *)&found;
}

static struct rdma_cm_id *new_id(enum rdma_port_space space)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *id = NULL;

	CHECK(channel && !rdma_create_id(channel, &id, NULL, space));
	return id;
}

static bool has_event(const struct rdma_cm_id *id, int wait_ms)
{
	return poll(&(struct pollfd){ .fd = id->channel->fd, .events = POLLIN }, 1, wait_ms) == 1;
}

/* A copy of the next event on the identifier's channel, valid until the next call. */
static const struct rdma_cm_event *expect(struct rdma_cm_id *id, enum rdma_cm_event_type type,
					  int status)
{
	static struct rdma_cm_event copy;
	static char data[256];
	struct rdma_cm_event *event;

	CHECK(has_event(id, PATIENCE_MS) && !rdma_get_cm_event(id->channel, &event));
	copy = *event;
	if (copy.param.conn.private_data_len)
		memcpy(data, copy.param.conn.private_data, copy.param.conn.private_data_len);
	copy.param.conn.private_data = data;
	rdma_ack_cm_event(event);
	if (copy.event != type || copy.status != status) {
		printf("%s %d, not %s %d\n", rdma_event_str(copy.event), copy.status,
		       rdma_event_str(type), status);
		exit(1);
	}
	return &copy;
}

static void add_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = { .cap = { 4, 4, 1, 1 }, .qp_type = id->qp_type };

	CHECK(!rdma_create_qp(id, NULL, &attr));
}

static struct rdma_cm_id *listen_on(const char *host, enum rdma_port_space space)
{
	struct rdma_cm_id *id = new_id(space);

	CHECK(!rdma_bind_addr(id, address(host, "7000")) && !rdma_listen(id, 4));
	return id;
}

static struct rdma_cm_id *route_to(const char *host, enum rdma_port_space space)
{
	struct rdma_cm_id *id = new_id(space);

	CHECK(!rdma_resolve_addr(id, NULL, address(host, "7000"), 1000));
	expect(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	CHECK(!rdma_resolve_route(id, 1000));
	expect(id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
	add_qp(id);
	return id;
}

static struct rdma_cm_id *call(const char *host, enum rdma_port_space space)
{
	struct rdma_cm_id *id = route_to(host, space);

	CHECK(!rdma_connect(id, NULL));
	return id;
}

static struct rdma_cm_id *answer(struct rdma_cm_id *listener)
{
	struct rdma_cm_id *id = expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0)->id;

	add_qp(id);
	CHECK(!rdma_accept(id, NULL));
	return id;
}

static struct pair connect_to(struct rdma_cm_id *listener, const char *host)
{
	struct pair pair = { .client = call(host, RDMA_PS_TCP) };

	pair.server = answer(listener);
	expect(pair.client, RDMA_CM_EVENT_ESTABLISHED, 0);
	expect(pair.server, RDMA_CM_EVENT_ESTABLISHED, 0);
	return pair;
}

static struct ibv_qp_attr query(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	CHECK(!ibv_query_qp(id->qp, &attr, IBV_QP_STATE, &init));
	return attr;
}

static void parameters(void)
{
	struct rdma_cm_id *listener = listen_on("0.0.0.0", RDMA_PS_TCP);
	struct rdma_cm_id *client = route_to("127.0.0.1", RDMA_PS_TCP);
	char data[200] = "hello";
	struct rdma_conn_param param = { data,
					 57,
					 .responder_resources = 2,
					 .initiator_depth = 3,
					 .retry_count = 5,
					 .rnr_retry_count = 6 };
	const struct rdma_cm_event *event;
	struct ibv_qp_attr active;
	struct ibv_qp_attr passive;
	struct rdma_cm_id *server;

	CHECK(!rdma_set_option(client, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &(uint8_t){ 9 },
			       1));
	FAILS(rdma_connect(client, &param), EINVAL);
	param.private_data_len = 5;
	CHECK(!rdma_connect(client, &param));
	event = expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
	server = event->id;
	CHECK(event->listen_id == listener && event->param.conn.qp_num == client->qp->qp_num);
	CHECK(event->param.conn.private_data_len == 56 &&
	      !memcmp(event->param.conn.private_data, data, 56));
	CHECK(event->param.conn.responder_resources == 3 && event->param.conn.initiator_depth == 2);
	CHECK(rdma_get_dst_port(server) == rdma_get_src_port(client) &&
	      rdma_get_src_port(server) == htons(7000));
	add_qp(server);
	memset(data, 'x', sizeof(data));
	param = (struct rdma_conn_param){ data, 196, 3, 1, .rnr_retry_count = 4 };
	CHECK(!rdma_accept(server, &param));
	event = expect(client, RDMA_CM_EVENT_ESTABLISHED, 0);
	CHECK(event->param.conn.private_data_len == 196 &&
	      !memcmp(event->param.conn.private_data, data, 196));
	expect(server, RDMA_CM_EVENT_ESTABLISHED, 0);
	FAILS(rdma_notify(server, IBV_EVENT_COMM_EST), EISCONN);
	active = query(client);
	passive = query(server);
	CHECK(active.qp_state == IBV_QPS_RTS && active.dest_qp_num == server->qp->qp_num);
	CHECK(active.sq_psn == passive.rq_psn && active.rq_psn == passive.sq_psn);
	CHECK(active.max_rd_atomic == 3 && active.max_dest_rd_atomic == 1 && active.timeout == 9);
	CHECK(active.retry_cnt == 5 && active.rnr_retry == 4);
	CHECK(passive.retry_cnt == 5 && passive.rnr_retry == 6);
}

static void addresses(void)
{
	struct rdma_cm_id *listener = listen_on("127.0.0.2", RDMA_PS_TCP);
	struct rdma_cm_id *id = new_id(RDMA_PS_TCP);

	CHECK(listener->verbs && !listen_on("0.0.0.0", RDMA_PS_UDP)->verbs);
	FAILS(rdma_bind_addr(id, address("127.0.0.2", "7000")), EADDRINUSE);
	FAILS(rdma_bind_addr(id, address("198.51.100.7", "7001")), EADDRNOTAVAIL);
	CHECK(!rdma_resolve_addr(id, NULL, address("198.51.100.7", "7000"), 1000));
	expect(id, RDMA_CM_EVENT_ADDR_ERROR, -ENODEV);
	expect(call("127.0.0.1", RDMA_PS_TCP), RDMA_CM_EVENT_REJECTED, REJ_INVALID_SERVICE_ID);
	connect_to(listener, "127.0.0.2");
	CHECK(!rdma_destroy_id(listener));
	listener = listen_on("::", RDMA_PS_TCP);
	connect_to(listener, "::1");
	connect_to(listener, "127.0.0.1");
}

static void reuse(void)
{
	struct rdma_cm_id *ids[2] = { new_id(RDMA_PS_TCP), new_id(RDMA_PS_TCP) };

	for (int i = 0; i < 2; i++) {
		CHECK(!rdma_set_option(ids[i], RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR,
				       &(int){ 1 }, sizeof(int)));
		CHECK(!rdma_bind_addr(ids[i], address("127.0.0.1", "7000")));
	}
	CHECK(!rdma_listen(ids[0], 1));
	FAILS(rdma_listen(ids[1], 1), EADDRINUSE);
	connect_to(ids[0], "127.0.0.1");
}

static void rejects(void)
{
	struct rdma_cm_id *client = call("127.0.0.1", RDMA_PS_TCP);
	const struct rdma_cm_event *event;
	struct rdma_cm_id *listener;

	expect(client, RDMA_CM_EVENT_REJECTED, REJ_INVALID_SERVICE_ID);
	listener = listen_on("0.0.0.0", RDMA_PS_TCP);
	client = call("127.0.0.1", RDMA_PS_TCP);
	CHECK(!rdma_reject(expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0)->id, "full", 4));
	event = expect(client, RDMA_CM_EVENT_REJECTED, REJ_CONSUMER_DEFINED);
	CHECK(event->param.conn.private_data_len == 148 &&
	      !strcmp(event->param.conn.private_data, "full"));
	client = call("127.0.0.1", RDMA_PS_TCP);
	CHECK(!rdma_destroy_id(expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0)->id));
	expect(client, RDMA_CM_EVENT_REJECTED, REJ_CONSUMER_DEFINED);
	client = call("127.0.0.1", RDMA_PS_TCP);
	CHECK(has_event(listener, PATIENCE_MS) && !rdma_destroy_id(listener));
	expect(client, RDMA_CM_EVENT_REJECTED, REJ_CONSUMER_DEFINED);
}

static void disconnects(void)
{
	struct rdma_cm_id *listener = listen_on("0.0.0.0", RDMA_PS_TCP);
	struct pair pair = connect_to(listener, "127.0.0.1");

	CHECK(!rdma_disconnect(pair.client));
	expect(pair.server, RDMA_CM_EVENT_DISCONNECTED, 0);
	/* Each end's QP, and its event, wait for the answering rdma_disconnect. */
	CHECK(query(pair.server).qp_state == IBV_QPS_RTS && !has_event(pair.client, 20));
	CHECK(!rdma_disconnect(pair.server) && query(pair.server).qp_state == IBV_QPS_ERR);
	expect(pair.client, RDMA_CM_EVENT_DISCONNECTED, 0);
	expect(pair.client, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
	expect(pair.server, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
	pair = connect_to(listener, "127.0.0.1");
	rdma_destroy_qp(pair.server);
	CHECK(!rdma_destroy_id(pair.server));
	expect(pair.client, RDMA_CM_EVENT_DISCONNECTED, 0);
}

static void killed(void)
{
	struct rdma_cm_id *connected;
	struct rdma_cm_id *waiting;
	int ready[2];
	pid_t server;
	char byte;

	CHECK(!pipe(ready) && (server = fork()) >= 0);
	if (!server) {
		struct rdma_cm_id *listener = listen_on("0.0.0.0", RDMA_PS_TCP);

		CHECK(write(ready[1], "", 1) == 1);
		expect(answer(listener), RDMA_CM_EVENT_ESTABLISHED, 0);
		expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
		raise(SIGKILL);
	}
	close(ready[1]);
	CHECK(read(ready[0], &byte, 1) == 1);
	connected = call("127.0.0.1", RDMA_PS_TCP);
	expect(connected, RDMA_CM_EVENT_ESTABLISHED, 0);
	waiting = route_to("127.0.0.1", RDMA_PS_TCP);
	CHECK(!rdma_connect(waiting, NULL));
	expect(connected, RDMA_CM_EVENT_DISCONNECTED, 0);
	expect(waiting, RDMA_CM_EVENT_REJECTED, REJ_CONSUMER_DEFINED);
	CHECK(waitpid(server, NULL, 0) == server);
	listen_on("0.0.0.0", RDMA_PS_TCP);
}

static void channels(void)
{
	struct rdma_event_channel *other = rdma_create_event_channel();
	struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
	struct rdma_cm_id watcher = { .channel = id->channel };
	struct rdma_cm_event *event;
	pid_t child;

	CHECK(other && !fcntl(id->channel->fd, F_SETFL, O_NONBLOCK) && !has_event(id, 0));
	FAILS(rdma_get_cm_event(id->channel, &event), EAGAIN);
	CHECK(!rdma_resolve_addr(id, NULL, address("127.0.0.1", "7000"), 1000));
	child = fork();
	if (!child)
		_exit(0);
	CHECK(waitpid(child, NULL, 0) == child && has_event(id, PATIENCE_MS));
	CHECK(!rdma_migrate_id(id, other) && !has_event(&watcher, 0));
	expect(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	CHECK(!has_event(id, 0) && !rdma_resolve_route(id, 1000) && has_event(id, PATIENCE_MS));
	watcher.channel = other;
	CHECK(!rdma_destroy_id(id) && !has_event(&watcher, 0));
}

static void datagrams(void)
{
	struct rdma_cm_id *client = call("127.0.0.1", RDMA_PS_UDP);
	const struct rdma_cm_event *event;
	struct rdma_cm_id *listener;
	struct rdma_cm_id *server;

	expect(client, RDMA_CM_EVENT_UNREACHABLE, 1);
	listener = listen_on("0.0.0.0", RDMA_PS_UDP);
	client = call("127.0.0.1", RDMA_PS_UDP);
	CHECK(!rdma_reject(expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0)->id, NULL, 0));
	expect(client, RDMA_CM_EVENT_UNREACHABLE, 2);
	client = call("127.0.0.1", RDMA_PS_UDP);
	server = answer(listener);
	event = expect(client, RDMA_CM_EVENT_ESTABLISHED, 0);
	CHECK(event->param.ud.qp_num == server->qp->qp_num &&
	      event->param.ud.qkey == RDMA_UDP_QKEY);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = {
		{ "parameters", parameters }, { "addresses", addresses },     { "reuse", reuse },
		{ "rejects", rejects },	      { "disconnects", disconnects }, { "killed", killed },
		{ "channels", channels },     { "datagrams", datagrams },
	};

	for (size_t i = 0; argc == 2 && i < sizeof(cases) / sizeof(cases[0]); i++) {
		if (!strcmp(argv[1], cases[i].name)) {
			cases[i].run();
			return puts("ok") < 0;
		}
	}
	return 2;
}
