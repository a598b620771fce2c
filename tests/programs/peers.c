/*
 * QPs that change their peers, and sends that are mostly unsignaled. Each send's wr_id is its step.
 */
#include <stdio.h>
#include <unistd.h>

#include "tests/programs/lib/fixture.h"

/* Prints the step, the sender's QP number and the receiver's. */
static void pass(const struct fx_end *from, const struct fx_end *to, uint32_t step)
{
	printf("%u 0x%x 0x%x\n", step, from->qp->qp_num, to->qp->qp_num);
	fx_recv(to, 4096, step);
	fx_send(from, IBV_WR_SEND, 100 + step, step);
	fx_expect(from->cq, IBV_WC_SUCCESS);
	fx_expect(to->cq, IBV_WC_SUCCESS);
}

static void reconnect(struct fx_device *device)
{
	struct fx_end a, b, c = fx_end(device, NULL);

	fx_pair(device, NULL, &a, &b);
	pass(&a, &b, 1);
	pass(&b, &a, 2);
	fx_set_state(a.qp, IBV_QPS_RESET);
	fx_init(&a);
	fx_connect(device, &a, fx_describe(&c));
	fx_connect(device, &c, fx_describe(&a));
	pass(&a, &c, 3);
	pass(&c, &a, 4);
	fx_end_free(&c);
	fx_pair_free(&a, &b);
}

static void datagrams(struct fx_device *device)
{
	const struct fx_options options = { .type = IBV_QPT_UD };
	struct fx_end a, b, c, d;

	fx_pair(device, &options, &a, &b);
	fx_pair(device, &options, &c, &d);
	pass(&a, &b, 1);
	a.peer = fx_describe(&c);
	pass(&a, &c, 2);
	pass(&d, &c, 3);
	fx_pair_free(&a, &b);
	fx_pair_free(&c, &d);
}

static void post_write(const struct fx_end *end, uint32_t bytes, bool signaled)
{
	struct ibv_sge sge = fx_sge(end, 0, bytes);
	struct ibv_send_wr wr = fx_wr(end, IBV_WR_RDMA_WRITE, &sge);

	wr.send_flags = signaled ? IBV_SEND_SIGNALED : 0;
	fx_post(end, &wr);
}

/* As NCCL moves its data: 20 times 512 KiB unsignaled, then an empty write with immediate. */
static void bulk_then_empty(struct fx_device *device)
{
	struct fx_end a, b;

	fx_pair(device, &(struct fx_options){ .buffer_bytes = 512 << 10 }, &a, &b);
	for (int i = 0; i < 20; i++) {
		struct ibv_sge sge = fx_sge(&a, 0, 512 << 10);
		struct ibv_send_wr data = fx_wr(&a, IBV_WR_RDMA_WRITE, &sge);
		struct ibv_send_wr empty = fx_wr(&a, IBV_WR_RDMA_WRITE_WITH_IMM, &sge);

		data.send_flags = 0;
		data.next = &empty;
		empty.num_sge = 0;
		fx_recv(&b, 8, 0);
		fx_post(&a, &data);
		fx_expect(a.cq, IBV_WC_SUCCESS);
		fx_expect(b.cq, IBV_WC_SUCCESS);
	}
	fx_pair_free(&a, &b);
}

/*
 * As NCCL grants its buffers: 50 small writes over some time, of which only the first is signaled.
 */
static void one_signal(struct fx_device *device)
{
	struct fx_end a, b;

	fx_pair(device, NULL, &a, &b);
	post_write(&a, 64, true);
	fx_expect(a.cq, IBV_WC_SUCCESS);
	for (int i = 1; i < 50; i++) {
		usleep(2000);
		post_write(&a, 64, false);
	}
	fx_pair_free(&a, &b);
}

int main(int argc, char **argv)
{
	static const struct fx_case cases[] = { FX_CASE(reconnect),
						FX_CASE(datagrams),
						FX_CASE(bulk_then_empty),
						FX_CASE(one_signal),
						{ NULL, NULL } };

	return fx_main(cases, argc, argv);
}
