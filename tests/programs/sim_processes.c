/* Traffic between processes, and peers that are killed, stopped, forked or replaced. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/programs/lib/fixture.h"

struct child {
	pid_t pid;
	int socket;
};

typedef void child_work(struct fx_device *device, struct fx_end *end, int socket);

static void tell(int socket)
{
	CHECK_EQ(write(socket, "", 1), 1);
}

/* Returns false once the other side has gone. */
static bool hear(int socket)
{
	char byte;

	fx_await_readable(socket);
	return read(socket, &byte, 1) == 1;
}

static void meet(struct fx_device *device, struct fx_end *end, int socket)
{
	struct fx_peer peer = fx_describe(end);

	CHECK_EQ(write(socket, &peer, sizeof(peer)), sizeof(peer));
	CHECK_EQ(read(socket, &peer, sizeof(peer)), sizeof(peer));
	fx_connect(device, end, peer);
	tell(socket);
	CHECK(hear(socket));
}

/* The child is forked from a process that has the device open, and opens it for itself. */
static struct child start_child(struct fx_device *device, struct fx_end *end, child_work *work)
{
	struct child child;
	int ends[2];

	CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	child.pid = fork();
	CHECK(child.pid >= 0);
	child.socket = ends[!child.pid];
	close(ends[!!child.pid]);
	if (!child.pid) {
		struct fx_device own = fx_open();
		struct fx_end own_end = fx_end(&own, NULL);

		CHECK(!ibv_alloc_pd(device->context));
		meet(&own, &own_end, child.socket);
		work(&own, &own_end, child.socket);
		_exit(0);
	}
	meet(device, end, child.socket);
	return child;
}

static int finish_child(struct child child)
{
	int status;

	close(child.socket);
	CHECK_EQ(waitpid(child.pid, &status, 0), child.pid);
	return status;
}

static void idle(struct fx_device *device, struct fx_end *end, int socket)
{
	(void)device;
	(void)end;
	while (hear(socket))
		;
}

static void echo_then_be_wronged(struct fx_device *device, struct fx_end *end, int socket)
{
	fx_recv(end, 60000, 0);
	fx_recv(end, 8, 1);
	fx_send(end, IBV_WR_SEND, fx_expect(end->cq, IBV_WC_SUCCESS).byte_len, 0);
	fx_expect(end->cq, IBV_WC_SUCCESS);
	tell(socket);
	CHECK_EQ(fx_async_event(device->context).event_type, IBV_EVENT_QP_ACCESS_ERR);
	CHECK_EQ(fx_expect(end->cq, IBV_WC_WR_FLUSH_ERR).wr_id, 1);
}

static void data_and_faults(struct fx_device *device)
{
	struct fx_end end = fx_end(device, NULL);
	struct child child = start_child(device, &end, echo_then_be_wronged);

	memset(end.buffer, 0x5a, 50000);
	fx_send(&end, IBV_WR_SEND, 50000, 0);
	fx_expect(end.cq, IBV_WC_SUCCESS);
	memset(end.buffer, 0, 50000);
	fx_recv(&end, 60000, 0);
	CHECK_EQ(fx_expect(end.cq, IBV_WC_SUCCESS).byte_len, 50000);
	for (size_t i = 0; i < 60000; i++)
		CHECK_EQ(end.buffer[i], i < 50000 ? 0x5a : 0);
	CHECK(hear(child.socket));
	end.peer.address--;
	fx_send(&end, IBV_WR_RDMA_WRITE, 8, 0);
	fx_expect(end.cq, IBV_WC_REM_ACCESS_ERR);
	CHECK_EQ(finish_child(child), 0);
	fx_end_free(&end);
}

static void killed_peer(struct fx_device *device)
{
	struct fx_end end = fx_end(device, &(struct fx_options){ .impatient = true });
	struct child child = start_child(device, &end, idle);
	struct ibv_wc wc;

	fx_send(&end, IBV_WR_RDMA_WRITE, 4096, 0);
	fx_expect(end.cq, IBV_WC_SUCCESS);
	kill(child.pid, SIGKILL);
	/* The writes run on through every stage of its end. */
	do {
		fx_send(&end, IBV_WR_RDMA_WRITE, 4096, 0);
		wc = fx_poll(end.cq);
	} while (wc.status == IBV_WC_SUCCESS);
	CHECK_EQ(wc.status, IBV_WC_RETRY_EXC_ERR);
	CHECK_EQ(finish_child(child), SIGKILL);
	fx_end_free(&end);
}

static void become_a_shell(struct fx_device *device, struct fx_end *end, int socket)
{
	(void)device;
	(void)end;
	dup2(socket, STDIN_FILENO);
	dup2(socket, STDOUT_FILENO);
	execl("/bin/sh", "sh", "-c", "echo; read -r line; exit 0", NULL);
	CHECK(false);
}

/* The process lives on with the same number, but its memory is another program's. */
static void replaced_peer(struct fx_device *device)
{
	struct fx_end end = fx_end(device, &(struct fx_options){ .impatient = true });
	struct child child = start_child(device, &end, become_a_shell);

	CHECK(hear(child.socket));
	fx_send(&end, IBV_WR_RDMA_WRITE, 8, 0);
	fx_expect(end.cq, IBV_WC_RETRY_EXC_ERR);
	CHECK_EQ(finish_child(child), 0);
	fx_end_free(&end);
}

static void send_for_ever(struct fx_device *device, struct fx_end *end, int socket)
{
	(void)device;
	(void)socket;
	for (;;) {
		fx_send(end, IBV_WR_SEND, 8, 0);
		fx_expect(end->cq, IBV_WC_SUCCESS);
	}
}

/* A sender often dies holding our lock, half-way through a CQE. No receive may be lost to that. */
static void killed_senders(struct fx_device *device)
{
	enum {
		DEPTH = 4096
	};
	struct fx_options options = { .depth = DEPTH };

	options.cq = ibv_create_cq(device->context, 2 * DEPTH, NULL, NULL, 0);
	CHECK(options.cq);
	for (uint64_t round = 0; round < 20; round++) {
		struct fx_end end = fx_end(device, &options);
		struct child child;
		uint64_t next = 0;

		for (uint64_t id = 0; id < DEPTH; id++)
			fx_recv(&end, 8, id);
		child = start_child(device, &end, send_for_ever);
		while (next <= round)
			CHECK_EQ(fx_expect(end.cq, IBV_WC_SUCCESS).wr_id, next++);
		kill(child.pid, SIGKILL);
		CHECK_EQ(finish_child(child), SIGKILL);
		fx_set_state(end.qp, IBV_QPS_ERR);
		while (next < DEPTH)
			CHECK_EQ(fx_poll(end.cq).wr_id, next++);
		fx_end_free(&end);
	}
	CHECK_EQ(ibv_destroy_cq(options.cq), 0);
}

static void write_for_ever(struct fx_device *device, struct fx_end *end, int socket)
{
	(void)device;
	tell(socket);
	for (;;) {
		fx_send(end, IBV_WR_RDMA_WRITE, 60000, 0);
		fx_expect(end->cq, IBV_WC_SUCCESS);
	}
}

/* A busy peer is mostly stopped with our lock. Our calls must return, and nothing may be lost. */
static void stopped_peer(struct fx_device *device)
{
	struct fx_end end = fx_end(device, NULL);
	struct child child = start_child(device, &end, write_for_ever);

	CHECK(hear(child.socket));
	for (uint64_t round = 0; round < 10; round++) {
		struct ibv_wc wc;
		int found = 0;

		kill(child.pid, SIGSTOP);
		CHECK_EQ(waitpid(child.pid, NULL, WUNTRACED), child.pid);
		fx_send(&end, IBV_WR_RDMA_WRITE, 8, round);
		for (int polls = 0; polls < 1000 && !found; polls++)
			found = ibv_poll_cq(end.cq, 1, &wc);
		kill(child.pid, SIGCONT);
		if (!found)
			wc = fx_poll(end.cq);
		CHECK(wc.status == IBV_WC_SUCCESS && wc.wr_id == round);
	}
	kill(child.pid, SIGKILL);
	CHECK_EQ(finish_child(child), SIGKILL);
	fx_end_free(&end);
}

/* A child that closes what it inherited takes nothing from its parent. */
static void forked_child(struct fx_device *device)
{
	struct fx_end a, b;
	int status;
	pid_t pid;

	fx_pair(device, NULL, &a, &b);
	pid = fork();
	if (!pid)
		_exit(ibv_close_device(device->context));
	CHECK_EQ(waitpid(pid, &status, 0), pid);
	CHECK_EQ(status, 0);
	fx_send(&a, IBV_WR_RDMA_WRITE, 8, 0);
	fx_expect(a.cq, IBV_WC_SUCCESS);
	fx_pair_free(&a, &b);
}

int main(int argc, char **argv)
{
	static const struct fx_case cases[] = {
		FX_CASE(data_and_faults),
		FX_CASE(killed_peer),
		FX_CASE(replaced_peer),
		FX_CASE(killed_senders),
		FX_CASE(stopped_peer),
		FX_CASE(forked_child),
		{ 0 },
	};

	return fx_main(cases, argc, argv);
}
