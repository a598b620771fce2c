#include "tests/programs/lib/fixture.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
	PORT = 1,
	PSN = 0xfffff0,
	READ_DEPTH = 16,
	PATIENCE_S = 60
};

void fx_fail(const char *file, int line, const char *what)
{
	fprintf(stderr, "%s:%d: failed: %s (errno: %s)\n", file, line, what, strerror(errno));
	fflush(NULL);
	_exit(1);
}

void fx_check_equal(const char *file, int line, const char *what, uint64_t found, uint64_t expected)
{
	char text[256];

	if (found == expected)
		return;
	snprintf(text, sizeof(text), "%s is %" PRIu64 " (0x%" PRIx64 "), not %" PRIu64, what, found,
		 found, expected);
	fx_fail(file, line, text);
}

uint64_t fx_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* RoCE needs a GID: the one that FX_GID_INDEX names, or else the last and most routable. */
static void find_address(struct fx_device *device)
{
	const char *chosen = getenv("FX_GID_INDEX");
	const int first = chosen ? (int)strtol(chosen, NULL, 10) : 0;
	struct ibv_port_attr port;
	struct ibv_gid_entry entry;

	CHECK(!ibv_query_port(device->context, PORT, &port));
	device->mtu = port.active_mtu;
	device->address = (struct ibv_ah_attr){ .dlid = port.lid, .port_num = PORT };
	if (!chosen && port.link_layer != IBV_LINK_LAYER_ETHERNET)
		return;
	for (int i = first; i < (chosen ? first + 1 : port.gid_tbl_len) &&
			    !ibv_query_gid_ex(device->context, PORT, (uint32_t)i, &entry, 0);
	     i++) {
		device->address.is_global = 1;
		device->address.grh = (struct ibv_global_route){ .dgid = entry.gid,
								 .sgid_index = (uint8_t)i,
								 .hop_limit = 1 };
	}
}

struct fx_device fx_open(void)
{
	return fx_open_named(getenv("FX_DEVICE"));
}

struct fx_device fx_open_named(const char *name)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct fx_device device = { 0 };
	int i = 0;

	CHECK(list);
	while (list[i] && name && strcmp(ibv_get_device_name(list[i]), name) != 0)
		i++;
	CHECK(list[i]);
	device.context = ibv_open_device(list[i]);
	ibv_free_device_list(list);
	CHECK(device.context);
	device.pd = ibv_alloc_pd(device.context);
	CHECK(device.pd);
	find_address(&device);
	return device;
}

void fx_close(struct fx_device *device)
{
	CHECK_EQ(ibv_dealloc_pd(device->pd), 0);
	CHECK_EQ(ibv_close_device(device->context), 0);
}

struct ibv_mr *fx_mr(struct ibv_pd *pd, size_t bytes, unsigned int access)
{
	struct ibv_mr *mr;
	void *buffer;

	CHECK(!posix_memalign(&buffer, (size_t)sysconf(_SC_PAGESIZE), bytes));
	memset(buffer, 0, bytes);
	mr = ibv_reg_mr(pd, buffer, bytes, access);
	CHECK(mr);
	return mr;
}

void fx_mr_free(struct ibv_mr *mr)
{
	void *buffer = mr->addr;

	CHECK_EQ(ibv_dereg_mr(mr), 0);
	free(buffer);
}

static struct fx_options with_defaults(const struct fx_device *device,
				       const struct fx_options *given)
{
	struct fx_options options = given ? *given : (struct fx_options){ 0 };

	options.type = options.type ? options.type : IBV_QPT_RC;
	options.depth = options.depth ? options.depth : 64;
	options.sges = options.sges ? options.sges : 4;
	options.inline_bytes = options.inline_bytes ? options.inline_bytes : 64;
	options.pd = options.pd ? options.pd : device->pd;
	options.buffer_bytes = options.buffer_bytes ? options.buffer_bytes : 64 << 10;
	return options;
}

struct fx_end fx_end(const struct fx_device *device, const struct fx_options *options)
{
	struct fx_options use = with_defaults(device, options);
	struct fx_end end = { .options = use, .cq = use.cq };
	struct ibv_qp_init_attr_ex attr = {
		.srq = use.srq,
		.cap = { use.depth, use.srq ? 0 : use.depth, use.sges, use.srq ? 0 : use.sges,
			 use.inline_bytes },
		.qp_type = use.type,
		.sq_sig_all = use.signal_all,
		.comp_mask =
			IBV_QP_INIT_ATTR_PD | (use.send_ops ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
		.pd = use.pd,
		.send_ops_flags = use.send_ops,
	};

	if (!end.cq)
		end.cq = ibv_create_cq(device->context, (int)(4 * use.depth), NULL, NULL, 0);
	CHECK(end.cq);
	attr.send_cq = end.cq;
	attr.recv_cq = end.cq;
	end.qp = ibv_create_qp_ex(device->context, &attr);
	CHECK(end.qp);
	end.mr = fx_mr(use.pd, use.buffer_bytes, FX_ALL_ACCESS);
	end.buffer = end.mr->addr;
	fx_init(&end);
	return end;
}

void fx_end_free(struct fx_end *end)
{
	CHECK_EQ(ibv_destroy_qp(end->qp), 0);
	if (end->ah)
		CHECK_EQ(ibv_destroy_ah(end->ah), 0);
	if (end->mr)
		CHECK_EQ(ibv_dereg_mr(end->mr), 0);
	free(end->buffer);
	if (!end->options.cq)
		CHECK_EQ(ibv_destroy_cq(end->cq), 0);
}

struct fx_peer fx_describe(const struct fx_end *end)
{
	return (struct fx_peer){ end->qp->qp_num, end->mr->rkey, (uintptr_t)end->buffer };
}

void fx_init(struct fx_end *end)
{
	enum ibv_qp_type type = end->options.type;
	unsigned int access = type == IBV_QPT_RC ? FX_ALL_ACCESS : IBV_ACCESS_REMOTE_WRITE;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = PORT,
		.qkey = FX_QKEY,
		.qp_access_flags = end->options.no_remote_access ? 0 : access,
	};

	CHECK_EQ(ibv_modify_qp(end->qp, &attr,
			       IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
				       (type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS)),
		 0);
}

void fx_connect(const struct fx_device *device, struct fx_end *end, struct fx_peer peer)
{
	bool impatient = end->options.impatient;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = device->mtu,
		.dest_qp_num = peer.qpn,
		.rq_psn = PSN,
		.sq_psn = PSN,
		.ah_attr = device->address,
		.max_rd_atomic = READ_DEPTH,
		.max_dest_rd_atomic = READ_DEPTH,
		.min_rnr_timer = 12,
		.timeout = impatient ? 8 : 18,
		.retry_cnt = impatient ? 1 : 7,
		.rnr_retry = impatient ? 1 : 7,
	};
	int receiving = IBV_QP_STATE;
	int sending = IBV_QP_STATE | IBV_QP_SQ_PSN;

	if (end->options.type != IBV_QPT_UD)
		receiving |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	if (end->options.type == IBV_QPT_RC) {
		receiving |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		sending |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			   IBV_QP_MAX_QP_RD_ATOMIC;
	}
	CHECK_EQ(ibv_modify_qp(end->qp, &attr, receiving), 0);
	attr.qp_state = IBV_QPS_RTS;
	CHECK_EQ(ibv_modify_qp(end->qp, &attr, sending), 0);
	if (end->options.type == IBV_QPT_UD && !end->ah) {
		end->ah = ibv_create_ah(end->options.pd, &attr.ah_attr);
		CHECK(end->ah);
	}
	end->peer = peer;
}

void fx_pair(const struct fx_device *device, const struct fx_options *options, struct fx_end *a,
	     struct fx_end *b)
{
	*a = fx_end(device, options);
	*b = fx_end(device, options);
	fx_connect(device, a, fx_describe(b));
	fx_connect(device, b, fx_describe(a));
}

void fx_pair_free(struct fx_end *a, struct fx_end *b)
{
	fx_end_free(a);
	fx_end_free(b);
}

struct ibv_sge fx_sge(const struct fx_end *end, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)end->buffer + offset, length, end->mr->lkey };
}

struct ibv_send_wr fx_wr(const struct fx_end *end, enum ibv_wr_opcode opcode, struct ibv_sge *sge)
{
	struct ibv_send_wr wr = {
		.sg_list = sge, .num_sge = 1, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED
	};

	if (end->options.type == IBV_QPT_UD) {
		wr.wr.ud.ah = end->ah;
		wr.wr.ud.remote_qpn = end->peer.qpn;
		wr.wr.ud.remote_qkey = FX_QKEY;
	} else if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.remote_addr = end->peer.address;
		wr.wr.atomic.rkey = end->peer.rkey;
	} else {
		wr.wr.rdma.remote_addr = end->peer.address;
		wr.wr.rdma.rkey = end->peer.rkey;
	}
	return wr;
}

void fx_post(const struct fx_end *end, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad;

	CHECK_EQ(ibv_post_send(end->qp, wr, &bad), 0);
}

void fx_send(const struct fx_end *end, enum ibv_wr_opcode opcode, uint32_t length, uint64_t wr_id)
{
	struct ibv_sge sge = fx_sge(end, 0, length);
	struct ibv_send_wr wr = fx_wr(end, opcode, &sge);

	wr.wr_id = wr_id;
	fx_post(end, &wr);
}

void fx_recv(const struct fx_end *end, uint32_t length, uint64_t wr_id)
{
	struct ibv_sge sge = fx_sge(end, 0, length);
	struct ibv_recv_wr wr = { .wr_id = wr_id, .sg_list = &sge, .num_sge = 1 };
	struct ibv_recv_wr *bad;

	if (end->options.srq)
		CHECK_EQ(ibv_post_srq_recv(end->options.srq, &wr, &bad), 0);
	else
		CHECK_EQ(ibv_post_recv(end->qp, &wr, &bad), 0);
}

struct ibv_wc fx_poll(struct ibv_cq *cq)
{
	uint64_t deadline_ns = 0;
	struct ibv_wc wc;
	int found;

	for (uint32_t polls = 1; !(found = ibv_poll_cq(cq, 1, &wc)); polls++) {
		if (polls % 1024)
			continue;
		if (!deadline_ns)
			deadline_ns = fx_now_ns() + PATIENCE_S * UINT64_C(1000000000);
		CHECK(fx_now_ns() < deadline_ns);
		sched_yield();
	}
	CHECK_EQ(found, 1);
	return wc;
}

struct ibv_wc fx_expect(struct ibv_cq *cq, enum ibv_wc_status status)
{
	struct ibv_wc wc = fx_poll(cq);

	CHECK_EQ(wc.status, status);
	return wc;
}

void fx_await_readable(int fd)
{
	struct pollfd wait = { .fd = fd, .events = POLLIN };

	CHECK_EQ(poll(&wait, 1, PATIENCE_S * 1000), 1);
}

struct ibv_async_event fx_async_event(struct ibv_context *context)
{
	struct ibv_async_event event;

	fx_await_readable(context->async_fd);
	CHECK(!ibv_get_async_event(context, &event));
	ibv_ack_async_event(&event);
	return event;
}

enum ibv_qp_state fx_state(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr created;
	struct ibv_qp_attr attr;

	CHECK_EQ(ibv_query_qp(qp, &attr, IBV_QP_STATE, &created), 0);
	return attr.qp_state;
}

void fx_set_state(struct ibv_qp *qp, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };

	CHECK_EQ(ibv_modify_qp(qp, &attr, IBV_QP_STATE), 0);
}

static void run_case(const struct fx_case *one)
{
	struct fx_device device = fx_open();

	one->run(&device);
	fx_close(&device);
	printf("ok %s\n", one->name);
	fflush(stdout);
}

int fx_main(const struct fx_case *cases, int argc, char **argv)
{
	for (const struct fx_case *one = cases; argc < 2 && one->name; one++)
		run_case(one);
	for (int i = 1; i < argc; i++) {
		const struct fx_case *one = cases;

		while (one->name && strcmp(one->name, argv[i]) != 0)
			one++;
		if (!one->name) {
			fprintf(stderr, "no case is called %s\n", argv[i]);
			return 2;
		}
		run_case(one);
	}
	return 0;
}
