/*
 * Traffic from the device FX_DEVICE to the device FX_PEER, so that it crosses a link and can be
 * captured. The arguments name the cases. Each request is printed as "OPCODE LENGTH".
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/programs/lib/fixture.h"

struct link {
	struct fx_device far_device;
	struct fx_end near, far;
};

static const char *const names[] = {
	[IBV_WR_RDMA_WRITE] = "RDMA_WRITE",
	[IBV_WR_RDMA_WRITE_WITH_IMM] = "RDMA_WRITE_IMM",
	[IBV_WR_SEND] = "SEND",
	[IBV_WR_SEND_WITH_IMM] = "SEND_IMM",
	[IBV_WR_RDMA_READ] = "RDMA_READ",
	[IBV_WR_ATOMIC_CMP_AND_SWP] = "ATOMIC_CS",
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = "ATOMIC_FA",
};

static struct link link_up(const struct fx_device *device, struct fx_options options)
{
	const char *peer = getenv("FX_PEER");
	struct link link;

	CHECK(peer);
	link.far_device = fx_open_named(peer);
	link.near = fx_end(device, &options);
	link.far = fx_end(&link.far_device, &(struct fx_options){ .type = options.type });
	/* An end is connected to the address of the device that it is given. */
	fx_connect(&link.far_device, &link.near, fx_describe(&link.far));
	fx_connect(device, &link.far, fx_describe(&link.near));
	return link;
}

static void link_down(struct link *link)
{
	fx_end_free(&link->near);
	fx_end_free(&link->far);
	fx_close(&link->far_device);
}

static void post(const struct link *link, enum ibv_wr_opcode opcode, uint32_t length)
{
	static uint64_t wr_id;

	fx_send(&link->near, opcode, length, ++wr_id);
	printf("%s %u\n", names[opcode], length);
}

static bool takes_receive(enum ibv_wr_opcode opcode)
{
	return opcode >= IBV_WR_RDMA_WRITE_WITH_IMM && opcode <= IBV_WR_SEND_WITH_IMM;
}

/* Each round has every opcode from first to last in flight together. */
static void rounds(const struct fx_device *device, enum ibv_qp_type type, enum ibv_wr_opcode first,
		   enum ibv_wr_opcode last, uint32_t max_bytes)
{
	static const uint32_t lengths[] = { 1, 1024, 1025, 3000, 64, 8192, 2047, 5000 };
	struct link link = link_up(device, (struct fx_options){ .type = type });

	for (size_t round = 0; round < 8; round++) {
		for (enum ibv_wr_opcode opcode = first; opcode <= last; opcode++) {
			const uint32_t length = 1 + (lengths[(round + opcode) % 8] - 1) % max_bytes;

			if (takes_receive(opcode))
				fx_recv(&link.far, max_bytes + FX_GRH_BYTES, 0);
			post(&link, opcode, opcode > IBV_WR_RDMA_READ ? 8 : length);
		}
		for (enum ibv_wr_opcode opcode = first; opcode <= last; opcode++) {
			fx_expect(link.near.cq, IBV_WC_SUCCESS);
			if (takes_receive(opcode))
				fx_expect(link.far.cq, IBV_WC_SUCCESS);
		}
	}
	link_down(&link);
}

static void rc(struct fx_device *device)
{
	rounds(device, IBV_QPT_RC, IBV_WR_RDMA_WRITE, IBV_WR_ATOMIC_FETCH_AND_ADD, 8192);
}

static void uc(struct fx_device *device)
{
	rounds(device, IBV_QPT_UC, IBV_WR_RDMA_WRITE, IBV_WR_SEND_WITH_IMM, 8192);
}

static void ud(struct fx_device *device)
{
	rounds(device, IBV_QPT_UD, IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, 1024);
}

/* The send of 333 bytes finds no receive, behind writes that are done but not yet polled. */
static void late_receive(struct fx_device *device)
{
	struct link link = link_up(device, (struct fx_options){ 0 });

	post(&link, IBV_WR_RDMA_WRITE, 3000);
	post(&link, IBV_WR_RDMA_WRITE, 100);
	post(&link, IBV_WR_SEND, 333);
	post(&link, IBV_WR_RDMA_WRITE, 200);
	usleep(100000);
	fx_recv(&link.far, 333, 0);
	for (int i = 0; i < 4; i++)
		fx_expect(link.near.cq, IBV_WC_SUCCESS);
	fx_expect(link.far.cq, IBV_WC_SUCCESS);
	link_down(&link);
}

static void wrong_key(struct fx_device *device)
{
	struct link link = link_up(device, (struct fx_options){ 0 });

	post(&link, IBV_WR_RDMA_WRITE, 512);
	link.near.peer.rkey ^= 1;
	post(&link, IBV_WR_RDMA_WRITE, 444);
	fx_expect(link.near.cq, IBV_WC_SUCCESS);
	fx_expect(link.near.cq, IBV_WC_REM_ACCESS_ERR);
	link_down(&link);
}

/* One batch through ibv_wr_start(), and its one completion through ibv_start_poll(). */
static void extended(struct fx_device *device)
{
	struct ibv_cq_ex *cq = ibv_create_cq_ex(
		device->context,
		&(struct ibv_cq_init_attr_ex){ .cqe = 8, .wc_flags = IBV_WC_STANDARD_FLAGS });
	struct ibv_qp_ex *qp;
	struct link link;
	int ret;

	CHECK(cq);
	link = link_up(device, (struct fx_options){ .cq = ibv_cq_ex_to_cq(cq),
						    .send_ops = IBV_QP_EX_WITH_RDMA_WRITE });
	qp = ibv_qp_to_qp_ex(link.near.qp);
	ibv_wr_start(qp);
	for (uint32_t length = 1; length <= 3; length++) {
		qp->wr_id = length;
		qp->wr_flags = length == 3 ? IBV_SEND_SIGNALED : 0;
		ibv_wr_rdma_write(qp, link.near.peer.rkey, link.near.peer.address);
		ibv_wr_set_sge(qp, link.near.mr->lkey, (uintptr_t)link.near.buffer, length);
		printf("%s %u\n", names[IBV_WR_RDMA_WRITE], length);
	}
	CHECK_EQ(ibv_wr_complete(qp), 0);
	do
		ret = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 });
	while (ret == ENOENT);
	CHECK_EQ(ret, 0);
	CHECK_EQ(cq->wr_id, 3);
	ibv_end_poll(cq);
	link_down(&link);
	CHECK_EQ(ibv_destroy_cq(ibv_cq_ex_to_cq(cq)), 0);
}

static void drained(struct fx_device *device)
{
	struct link link = link_up(device, (struct fx_options){ 0 });
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 };

	CHECK_EQ(ibv_modify_qp(link.near.qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY), 0);
	CHECK_EQ(fx_async_event(device->context).event_type, IBV_EVENT_SQ_DRAINED);
	link_down(&link);
}

int main(int argc, char **argv)
{
	static const struct fx_case cases[] = {
		{ "rc", rc },
		{ "uc", uc },
		{ "ud", ud },
		{ "late_receive", late_receive },
		{ "wrong_key", wrong_key },
		{ "extended", extended },
		{ "drained", drained },
		{ 0 },
	};

	return fx_main(cases, argc, argv);
}
