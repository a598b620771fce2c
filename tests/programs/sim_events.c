/* Completion channels, asynchronous events, and CQs that overflow or change size. */
#include <poll.h>

#include "tests/programs/lib/fixture.h"

static bool is_readable(int fd)
{
	struct pollfd wait = { .fd = fd, .events = POLLIN };

	return poll(&wait, 1, 0) == 1;
}

/* Two connected ends, the second of which completes on this CQ. */
static void pair_with_cq(struct fx_device *device, struct ibv_cq *cq, struct fx_end *a,
			 struct fx_end *b)
{
	CHECK(cq);
	*a = fx_end(device, &(struct fx_options){ .impatient = true });
	*b = fx_end(device, &(struct fx_options){ .cq = cq });
	fx_connect(device, a, fx_describe(b));
	fx_connect(device, b, fx_describe(a));
}

/* When this returns the device has had every chance to send an event for the message. */
static void deliver(struct fx_end *a, struct fx_end *b, uint64_t wr_id, unsigned int flags)
{
	struct ibv_sge sge = fx_sge(a, 0, 8);
	struct ibv_send_wr wr = fx_wr(a, IBV_WR_SEND, &sge);

	wr.send_flags |= flags;
	fx_recv(b, 8, wr_id);
	fx_post(a, &wr);
	fx_expect(a->cq, IBV_WC_SUCCESS);
	CHECK_EQ(fx_state(a->qp), IBV_QPS_RTS);
}

static void take_event(struct ibv_cq *expected)
{
	struct ibv_cq *cq;
	void *context;

	fx_await_readable(expected->channel->fd);
	CHECK(!ibv_get_cq_event(expected->channel, &cq, &context));
	CHECK(cq == expected);
	ibv_ack_cq_events(cq, 1);
}

static void completion_channel(struct fx_device *device)
{
	struct ibv_comp_channel *channel = ibv_create_comp_channel(device->context);
	struct ibv_cq *cq = ibv_create_cq(device->context, 16, NULL, channel, 0);
	struct fx_end a, b;

	pair_with_cq(device, cq, &a, &b);
	deliver(&a, &b, 0, 0);
	CHECK(!is_readable(channel->fd));
	fx_expect(cq, IBV_WC_SUCCESS);
	/* Arming again before the poll brings no second event for the same CQE. */
	CHECK(!ibv_req_notify_cq(cq, 0));
	for (int i = 0; i < 6; i++) {
		deliver(&a, &b, 0, 0);
		take_event(cq);
		CHECK(!ibv_req_notify_cq(cq, 0));
		CHECK_EQ(fx_state(b.qp), IBV_QPS_RTS);
		CHECK(!is_readable(channel->fd));
		fx_expect(cq, IBV_WC_SUCCESS);
	}
	CHECK(!ibv_req_notify_cq(cq, 1));
	deliver(&a, &b, 0, 0);
	CHECK(!is_readable(channel->fd));
	deliver(&a, &b, 0, IBV_SEND_SOLICITED);
	take_event(cq);
	/* An event that was never read goes with its CQ, and is not waited for. */
	CHECK(!ibv_req_notify_cq(cq, 0));
	deliver(&a, &b, 0, 0);
	CHECK(is_readable(channel->fd));
	fx_pair_free(&a, &b);
	CHECK_EQ(ibv_destroy_cq(cq), 0);
	CHECK(!is_readable(channel->fd));
	CHECK_EQ(ibv_destroy_comp_channel(channel), 0);
}

static void resize(struct fx_device *device)
{
	struct ibv_cq *cq = ibv_create_cq(device->context, 7, NULL, NULL, 0);
	uint64_t delivered = 0;
	uint64_t polled = 0;
	struct fx_end a, b;

	pair_with_cq(device, cq, &a, &b);
	for (int round = 0; round < 12; round++) {
		while (delivered < polled + 7)
			deliver(&a, &b, delivered++, 0);
		CHECK(ibv_resize_cq(cq, 2));
		CHECK_EQ(ibv_resize_cq(cq, 40), 0);
		while (delivered < polled + 40)
			deliver(&a, &b, delivered++, 0);
		while (polled + 3 < delivered)
			CHECK_EQ(fx_expect(cq, IBV_WC_SUCCESS).wr_id, polled++);
		CHECK_EQ(ibv_resize_cq(cq, 7), 0);
		CHECK_EQ(fx_expect(cq, IBV_WC_SUCCESS).wr_id, polled++);
	}
	fx_pair_free(&a, &b);
	CHECK_EQ(ibv_destroy_cq(cq), 0);
}

static void overrun(struct fx_device *device)
{
	struct ibv_cq *cq = ibv_create_cq(device->context, 3, NULL, NULL, 0);
	uint32_t seen = 0;
	struct fx_end a, b;

	pair_with_cq(device, cq, &a, &b);
	for (int i = 0; i < 8; i++)
		fx_send(&b, IBV_WR_RDMA_WRITE, 8, (uint64_t)i);
	for (int i = 0; i < 2; i++)
		seen |= 1U << fx_async_event(device->context).event_type;
	CHECK_EQ(seen, 1U << IBV_EVENT_CQ_ERR | 1U << IBV_EVENT_QP_FATAL);
	CHECK_EQ(fx_state(b.qp), IBV_QPS_ERR);
	CHECK_EQ(fx_expect(cq, IBV_WC_SUCCESS).wr_id, 0);
	fx_pair_free(&a, &b);
	CHECK_EQ(ibv_destroy_cq(cq), 0);
}

static void srq_events(struct fx_device *device)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = 16, .max_sge = 1 } };
	struct fx_options options = { .srq = ibv_create_srq(device->pd, &attr) };
	struct ibv_srq_attr limit = { .srq_limit = 3 };
	struct ibv_async_event event;
	struct fx_end a, b;

	CHECK(options.srq);
	fx_pair(device, &options, &a, &b);
	for (int i = 0; i < 3; i++)
		fx_recv(&b, 8, 0);
	CHECK_EQ(ibv_modify_srq(options.srq, &limit, IBV_SRQ_LIMIT), 0);
	deliver(&a, &b, 0, 0);
	CHECK(!is_readable(device->context->async_fd));
	fx_send(&a, IBV_WR_SEND, 8, 0);
	event = fx_async_event(device->context);
	CHECK_EQ(event.event_type, IBV_EVENT_SRQ_LIMIT_REACHED);
	CHECK(event.element.srq == options.srq);
	CHECK_EQ(ibv_query_srq(options.srq, &limit), 0);
	CHECK_EQ(limit.srq_limit, 0);
	fx_set_state(b.qp, IBV_QPS_ERR);
	CHECK_EQ(fx_async_event(device->context).event_type, IBV_EVENT_QP_LAST_WQE_REACHED);
	/* This one's event is left unread. */
	fx_set_state(a.qp, IBV_QPS_ERR);
	fx_await_readable(device->context->async_fd);
	fx_pair_free(&a, &b);
	CHECK(!is_readable(device->context->async_fd));
	CHECK_EQ(ibv_destroy_srq(options.srq), 0);
}

int main(int argc, char **argv)
{
	static const struct fx_case cases[] = {
		FX_CASE(completion_channel), FX_CASE(resize), FX_CASE(overrun),
		FX_CASE(srq_events),	     { 0 },
	};

	return fx_main(cases, argc, argv);
}
