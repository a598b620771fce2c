/* Correct programs that look faulty to an audit that is too quick. */
#include <stdio.h>

#include "tests/programs/lib/fixture.h"

static void write_from(const struct fx_end *end, struct ibv_sge sge, unsigned int flags)
{
	struct ibv_send_wr wr = fx_wr(end, IBV_WR_RDMA_WRITE, &sge);

	wr.send_flags = flags;
	fx_post(end, &wr);
	if (flags & IBV_SEND_SIGNALED)
		fx_expect(end->cq, IBV_WC_SUCCESS);
}

static void inline_needs_no_key(struct fx_device *device, struct fx_end *a, struct fx_end *b)
{
	struct ibv_mr *mr = fx_mr(device->pd, 4096, 0);
	const uint32_t stale = mr->lkey;
	char text[32] = "";

	(void)b;
	fx_mr_free(mr);
	write_from(a, (struct ibv_sge){ (uintptr_t)text, sizeof(text), stale },
		   IBV_SEND_SIGNALED | IBV_SEND_INLINE);
}

static void empty_write_needs_no_key(struct fx_device *device, struct fx_end *a, struct fx_end *b)
{
	(void)device, (void)b;
	a->peer.address = 0;
	write_from(a, (struct ibv_sge){ 0, 0, 0 }, IBV_SEND_SIGNALED);
}

static void many_registrations(struct fx_device *device, struct fx_end *a, struct fx_end *b)
{
	(void)b;
	for (uint32_t i = 0; i < 300; i++) {
		const uint32_t bytes = 128 + i % 7 * 512;
		struct ibv_mr *mr = ibv_reg_mr(device->pd, a->buffer + i, bytes, 0);

		CHECK(mr);
		write_from(a, (struct ibv_sge){ (uintptr_t)mr->addr, bytes, mr->lkey }, 0);
		write_from(a, fx_sge(a, 0, 8), IBV_SEND_SIGNALED);
		CHECK_EQ(ibv_dereg_mr(mr), 0);
	}
}

static void addresses_of_its_own(struct fx_device *device, struct fx_end *a, struct fx_end *b)
{
	struct ibv_mr *from = ibv_reg_mr_iova(device->pd, a->buffer, 4096, 0x10000, 0);
	struct ibv_mr *to = ibv_reg_mr_iova(device->pd, b->buffer, 4096, 0, FX_ALL_ACCESS);
	struct ibv_sge sge = { 0, 4096, to ? to->lkey : 0 };
	struct ibv_recv_wr unused = { .sg_list = &sge, .num_sge = 1 }, *bad;

	CHECK(from && to);
	a->peer = (struct fx_peer){ a->peer.qpn, to->rkey, 0 };
	write_from(a, (struct ibv_sge){ 0x10000, 4096, from->lkey }, IBV_SEND_SIGNALED);
	CHECK_EQ(ibv_post_recv(b->qp, &unused, &bad), 0);
	fx_set_state(b->qp, IBV_QPS_ERR);
	CHECK_EQ(ibv_dereg_mr(from), 0);
	CHECK_EQ(ibv_dereg_mr(to), 0);
}

/* The software device has no windows. */
static void through_a_window(struct fx_device *device, struct fx_end *a, struct fx_end *b)
{
	struct ibv_mw *window = ibv_alloc_mw(device->pd, IBV_MW_TYPE_2);
	struct ibv_send_wr bind = { .opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED };
	struct ibv_mr *mr;

	if (!window)
		return;
	mr = ibv_reg_mr(device->pd, b->buffer, 4096, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	CHECK(mr);
	bind.bind_mw.mw = window;
	bind.bind_mw.rkey = a->peer.rkey = ibv_inc_rkey(window->rkey);
	bind.bind_mw.bind_info = (struct ibv_mw_bind_info){ mr, (uintptr_t)b->buffer, 1024,
							    IBV_ACCESS_REMOTE_WRITE };
	fx_post(b, &bind);
	fx_expect(b->cq, IBV_WC_SUCCESS);
	write_from(a, fx_sge(a, 0, 1024), IBV_SEND_SIGNALED);
	puts("wrote through a window");
	CHECK_EQ(ibv_dealloc_mw(window), 0);
	CHECK_EQ(ibv_dereg_mr(mr), 0);
}

/* The reply shows that the request was sent, so its completion can wait. */
static void trusts_the_reply(struct fx_device *device, struct fx_end *a, struct fx_end *b)
{
	for (int i = 0; i < 8; i++) {
		struct ibv_mr *mr = fx_mr(device->pd, 4096, 0);
		struct ibv_sge sge = { (uintptr_t)mr->addr, 4096, mr->lkey };
		struct ibv_send_wr wr = fx_wr(a, IBV_WR_SEND, &sge);

		fx_recv(b, 4096, 0);
		wr.send_flags = 0;
		fx_post(a, &wr);
		fx_expect(b->cq, IBV_WC_SUCCESS);
		fx_mr_free(mr);
	}
	write_from(a, fx_sge(a, 0, 8), IBV_SEND_SIGNALED);
}

static void outlives_its_peer(struct fx_device *device, struct fx_end *a, struct fx_end *b)
{
	fx_recv(b, 256, 0);
	fx_end_free(a);
	*a = fx_end(device, NULL);
	CHECK_EQ(ibv_dereg_mr(b->mr), 0);
	b->mr = NULL;
}

static void receives_late(struct fx_device *device, struct fx_end *a, struct fx_end *b)
{
	(void)device;
	fx_send(a, IBV_WR_SEND, 256, 0);
	fx_recv(b, 256, 0);
	fx_expect(a->cq, IBV_WC_SUCCESS);
}

static void ends_in_mid_stream(struct fx_device *device, struct fx_end *a, struct fx_end *b)
{
	(void)device;
	for (int i = 0; i < 100; i++) {
		fx_recv(b, 64, 0);
		fx_send(a, IBV_WR_SEND, 64, 0);
		fx_expect(a->cq, IBV_WC_SUCCESS);
		fx_expect(b->cq, IBV_WC_SUCCESS);
	}
	fx_send(a, IBV_WR_SEND, 64, 0);
}

static void shuts_down_by_flushing(struct fx_device *device, struct fx_end *a, struct fx_end *b)
{
	(void)device, (void)a;
	for (int i = 0; i < 3; i++)
		fx_recv(b, 256, 0);
	fx_set_state(b->qp, IBV_QPS_ERR);
	CHECK_EQ(ibv_dereg_mr(b->mr), 0);
	b->mr = NULL;
	for (int i = 0; i < 3; i++)
		fx_expect(b->cq, IBV_WC_WR_FLUSH_ERR);
}

int main(void)
{
	static void (*const acts[])(struct fx_device *, struct fx_end *, struct fx_end *) = {
		inline_needs_no_key,  empty_write_needs_no_key, many_registrations,
		addresses_of_its_own, trusts_the_reply,		outlives_its_peer,
		receives_late,	      shuts_down_by_flushing,	ends_in_mid_stream,
		through_a_window,
	};
	struct fx_device device = fx_open();

	for (size_t i = 0; i < sizeof(acts) / sizeof(acts[0]); i++) {
		struct fx_end a, b;

		fx_pair(&device, NULL, &a, &b);
		acts[i](&device, &a, &b);
		fx_end_free(&a);
		fx_end_free(&b);
	}
	fx_close(&device);
	return 0;
}
