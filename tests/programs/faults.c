/*
 * A faulty program for each finding of the audit, beside its corrected twin: NAME and NAME_fixed.
 * They differ only where they test `faulty`.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/programs/lib/fixture.h"

#define MR_BYTES 4096
#define WR_ID 0x77

struct scene {
	struct fx_device *device;
	struct fx_end a, b;
	bool faulty;
};

/* The tests look for this function and line in the audit's stacks. */
static __attribute__((noinline)) struct ibv_mr *register_buffer(struct ibv_pd *pd, void *buffer,
								unsigned int access)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, buffer, MR_BYTES, access); /* the registration */

	CHECK(mr);
	printf("key 0x%x address %p thread %d\n", mr->lkey, buffer, gettid());
	return mr;
}

static __attribute__((noinline)) void release_buffer(struct ibv_mr *mr)
{
	CHECK_EQ(ibv_dereg_mr(mr), 0); /* the deregistration */
}

static struct ibv_sge whole(const struct ibv_mr *mr)
{
	return (struct ibv_sge){ (uintptr_t)mr->addr, MR_BYTES, mr->lkey };
}

static void post_local(const struct scene *scene, enum ibv_wr_opcode opcode, struct ibv_sge sge)
{
	struct ibv_send_wr wr = fx_wr(&scene->a, opcode, &sge);

	wr.wr_id = WR_ID;
	fx_post(&scene->a, &wr);
}

static void post_receive(const struct scene *scene, struct ibv_sge sge)
{
	struct ibv_recv_wr wr = { .wr_id = WR_ID, .sg_list = &sge, .num_sge = 1 }, *bad;

	CHECK_EQ(ibv_post_recv(scene->b.qp, &wr, &bad), 0);
}

static void expect(const struct scene *scene, const struct fx_end *end,
		   enum ibv_wc_status if_faulty)
{
	fx_expect(end->cq, scene->faulty ? if_faulty : IBV_WC_SUCCESS);
}

/* A second MR over the start of the peer's buffer, at which requests are aimed from now on. */
static struct ibv_mr *aim(struct scene *scene, unsigned int access)
{
	struct ibv_mr *mr = register_buffer(scene->device->pd, scene->b.buffer, access);

	scene->a.peer.rkey = mr->rkey;
	return mr;
}

static void stale_lkey(struct scene *scene)
{
	struct ibv_mr *mr = register_buffer(scene->device->pd, scene->a.buffer, 0);
	const struct ibv_sge sge = whole(mr);

	post_local(scene, IBV_WR_RDMA_WRITE, sge);
	fx_expect(scene->a.cq, IBV_WC_SUCCESS);
	if (scene->faulty)
		release_buffer(mr);
	post_local(scene, IBV_WR_RDMA_WRITE, sge);
	expect(scene, &scene->a, IBV_WC_LOC_PROT_ERR);
	if (!scene->faulty)
		release_buffer(mr);
}

static void stale_rkey(struct scene *scene)
{
	struct ibv_mr *mr = aim(scene, FX_ALL_ACCESS);

	if (scene->faulty)
		release_buffer(mr);
	fx_send(&scene->a, IBV_WR_RDMA_READ, 256, WR_ID);
	expect(scene, &scene->a, IBV_WC_REM_ACCESS_ERR);
	if (!scene->faulty)
		release_buffer(mr);
}

/* The write may well succeed: the fault is that the program could not know. */
static void dereg_in_flight(struct scene *scene)
{
	struct ibv_mr *mr = register_buffer(scene->device->pd, scene->a.buffer, 0);

	post_local(scene, IBV_WR_RDMA_WRITE, whole(mr));
	if (scene->faulty)
		release_buffer(mr);
	fx_poll(scene->a.cq);
	if (!scene->faulty)
		release_buffer(mr);
}

static void dereg_under_receive(struct scene *scene)
{
	struct ibv_mr *mr = register_buffer(scene->device->pd, scene->b.buffer, FX_ALL_ACCESS);

	post_receive(scene, whole(mr));
	if (scene->faulty)
		release_buffer(mr);
	fx_send(&scene->a, IBV_WR_SEND, 1024, 1);
	expect(scene, &scene->a, IBV_WC_REM_OP_ERR);
	expect(scene, &scene->b, IBV_WC_LOC_PROT_ERR);
	if (!scene->faulty)
		release_buffer(mr);
}

/* No message comes, but one could. */
static void dereg_under_idle_receive(struct scene *scene)
{
	struct ibv_mr *mr = register_buffer(scene->device->pd, scene->b.buffer, FX_ALL_ACCESS);

	post_receive(scene, whole(mr));
	if (!scene->faulty)
		fx_set_state(scene->b.qp, IBV_QPS_ERR);
	release_buffer(mr);
}

/* Four good writes, the one that matters, and five behind it. */
static void local_overrun(struct scene *scene)
{
	struct ibv_mr *mr = register_buffer(scene->device->pd, scene->a.buffer, 0);
	struct ibv_sge sge = whole(mr);

	for (uint32_t i = 1; i <= 4; i++)
		fx_send(&scene->a, IBV_WR_RDMA_WRITE, 100 * i, i);
	sge.addr += scene->faulty ? 64 : 0;
	post_local(scene, IBV_WR_RDMA_WRITE, sge);
	for (uint32_t i = 0; i < 5; i++)
		fx_send(&scene->a, IBV_WR_RDMA_WRITE, 8, 0);
	for (int i = 0; i < 4; i++)
		fx_expect(scene->a.cq, IBV_WC_SUCCESS);
	expect(scene, &scene->a, IBV_WC_LOC_PROT_ERR);
	for (int i = 0; i < 5; i++)
		expect(scene, &scene->a, IBV_WC_WR_FLUSH_ERR);
	release_buffer(mr);
}

static void second_sge_underrun(struct scene *scene)
{
	struct ibv_mr *mr = register_buffer(scene->device->pd, scene->a.buffer + MR_BYTES, 0);
	struct ibv_sge sges[] = { fx_sge(&scene->a, 0, 128), whole(mr) };
	struct ibv_send_wr wr = fx_wr(&scene->a, IBV_WR_RDMA_WRITE, sges);

	wr.num_sge = 2;
	sges[1].addr -= scene->faulty ? 24 : 0;
	fx_post(&scene->a, &wr);
	expect(scene, &scene->a, IBV_WC_LOC_PROT_ERR);
	release_buffer(mr);
}

/* No message comes, so nothing fails. */
static void receive_overrun(struct scene *scene)
{
	struct ibv_mr *mr = register_buffer(scene->device->pd, scene->b.buffer, FX_ALL_ACCESS);
	struct ibv_sge sge = whole(mr);

	sge.length += scene->faulty ? 40 : 0;
	post_receive(scene, sge);
	fx_set_state(scene->b.qp, IBV_QPS_ERR);
	fx_expect(scene->b.cq, IBV_WC_WR_FLUSH_ERR);
	release_buffer(mr);
}

static void remote_overrun(struct scene *scene)
{
	struct ibv_mr *mr = aim(scene, FX_ALL_ACCESS);

	fx_send(&scene->a, IBV_WR_RDMA_WRITE, MR_BYTES + (scene->faulty ? 100 : 0), WR_ID);
	expect(scene, &scene->a, IBV_WC_REM_ACCESS_ERR);
	release_buffer(mr);
}

/* The sender of a UC write hears nothing. */
static void uc_overrun(struct scene *scene)
{
	struct ibv_mr *mr = aim(scene, FX_ALL_ACCESS);

	fx_send(&scene->a, IBV_WR_RDMA_WRITE, MR_BYTES + (scene->faulty ? 7 : 0), WR_ID);
	fx_expect(scene->a.cq, IBV_WC_SUCCESS);
	release_buffer(mr);
}

static void no_local_write(struct scene *scene)
{
	struct ibv_mr *mr = register_buffer(scene->device->pd, scene->a.buffer,
					    scene->faulty ? 0 : IBV_ACCESS_LOCAL_WRITE);

	post_local(scene, IBV_WR_RDMA_READ, whole(mr));
	expect(scene, &scene->a, IBV_WC_LOC_PROT_ERR);
	release_buffer(mr);
}

static void no_remote_write(struct scene *scene)
{
	struct ibv_mr *mr = aim(scene, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
					       (scene->faulty ? 0 : IBV_ACCESS_REMOTE_WRITE));

	fx_send(&scene->a, IBV_WR_RDMA_WRITE, 256, WR_ID);
	expect(scene, &scene->a, IBV_WC_REM_ACCESS_ERR);
	release_buffer(mr);
}

static void no_qp_access(struct scene *scene)
{
	struct ibv_qp_attr attr = { .qp_access_flags = scene->faulty ? IBV_ACCESS_REMOTE_WRITE :
								       IBV_ACCESS_REMOTE_READ };

	CHECK_EQ(ibv_modify_qp(scene->b.qp, &attr, IBV_QP_ACCESS_FLAGS), 0);
	fx_send(&scene->a, IBV_WR_RDMA_READ, 256, WR_ID);
	CHECK_EQ(fx_poll(scene->a.cq).status != IBV_WC_SUCCESS, scene->faulty);
}

static void other_pd(struct scene *scene)
{
	struct ibv_pd *other = ibv_alloc_pd(scene->device->context);
	struct ibv_mr *mr =
		register_buffer(scene->faulty ? other : scene->device->pd, scene->a.buffer, 0);

	post_local(scene, IBV_WR_RDMA_WRITE, whole(mr));
	expect(scene, &scene->a, IBV_WC_LOC_PROT_ERR);
	release_buffer(mr);
	CHECK_EQ(ibv_dealloc_pd(other), 0);
}

static void made_up_key(struct scene *scene)
{
	struct ibv_sge sge = fx_sge(&scene->a, 0, 256);

	sge.lkey = scene->faulty ? 0xbad00 : sge.lkey;
	post_local(scene, IBV_WR_RDMA_WRITE, sge);
	expect(scene, &scene->a, IBV_WC_LOC_PROT_ERR);
}

static void no_receive(struct scene *scene)
{
	if (!scene->faulty)
		fx_recv(&scene->b, 256, 1);
	fx_send(&scene->a, IBV_WR_SEND, 256, WR_ID);
	expect(scene, &scene->a, IBV_WC_RNR_RETRY_EXC_ERR);
	if (!scene->faulty)
		fx_expect(scene->b.cq, IBV_WC_SUCCESS);
}

/* With rnr_retry 7 the second send waits for ever, and the job is killed. */
static void no_receive_hang(struct scene *scene)
{
	const int receives = scene->faulty ? 1 : 2;

	for (int i = 0; i < receives; i++)
		fx_recv(&scene->b, 256, 1);
	fx_send(&scene->a, IBV_WR_SEND, 256, 1);
	fx_send(&scene->a, IBV_WR_SEND, 200, WR_ID);
	for (int i = 0; i < receives; i++) {
		fx_expect(scene->a.cq, IBV_WC_SUCCESS);
		fx_expect(scene->b.cq, IBV_WC_SUCCESS);
	}
	if (scene->faulty) {
		usleep(150000);
		raise(SIGKILL);
	}
}

static void ud_no_receive(struct scene *scene)
{
	if (!scene->faulty)
		fx_recv(&scene->b, 256 + FX_GRH_BYTES, 1);
	fx_send(&scene->a, IBV_WR_SEND, 256, WR_ID);
	fx_expect(scene->a.cq, IBV_WC_SUCCESS);
	if (!scene->faulty)
		fx_expect(scene->b.cq, IBV_WC_SUCCESS);
}

static void uc_late_receive(struct scene *scene)
{
	if (!scene->faulty)
		fx_recv(&scene->b, 256, 1);
	fx_send(&scene->a, IBV_WR_SEND, 256, WR_ID);
	fx_expect(scene->a.cq, IBV_WC_SUCCESS);
	if (scene->faulty)
		fx_recv(&scene->b, 256, 1);
	else
		fx_expect(scene->b.cq, IBV_WC_SUCCESS);
}

static void never_signaled(struct scene *scene)
{
	struct ibv_sge sge = fx_sge(&scene->a, 0, 64);
	struct ibv_send_wr wr = fx_wr(&scene->a, IBV_WR_RDMA_WRITE, &sge), *bad;
	int ret = 0;

	for (int i = 1; i <= 1024 && !ret; i++) {
		wr.send_flags = scene->faulty || i % 64 ? 0 : IBV_SEND_SIGNALED;
		ret = ibv_post_send(scene->a.qp, &wr, &bad);
		if (wr.send_flags)
			fx_expect(scene->a.cq, IBV_WC_SUCCESS);
	}
	CHECK_EQ(ret, scene->faulty ? ENOMEM : 0);
}

static void leak(struct scene *scene)
{
	struct fx_end end = fx_end(scene->device, NULL);

	if (scene->faulty)
		exit(0);
	fx_end_free(&end);
}

/* The rest are errors that are not the audit's. */
static void short_receive(struct scene *scene)
{
	fx_recv(&scene->b, scene->faulty ? 512 : 2000, 1);
	fx_send(&scene->a, IBV_WR_SEND, 2000, WR_ID);
	expect(scene, &scene->a, IBV_WC_REM_INV_REQ_ERR);
	expect(scene, &scene->b, IBV_WC_LOC_LEN_ERR);
}

static void gives_up(struct scene *scene)
{
	if (!scene->faulty)
		fx_recv(&scene->b, 256, 1);
	fx_send(&scene->a, IBV_WR_SEND, 256, WR_ID);
	if (scene->faulty)
		fx_set_state(scene->a.qp, IBV_QPS_ERR);
	expect(scene, &scene->a, IBV_WC_WR_FLUSH_ERR);
}

static void peer_gone(struct scene *scene)
{
	if (scene->faulty) {
		fx_end_free(&scene->b);
		scene->b = fx_end(scene->device, NULL);
	}
	fx_send(&scene->a, IBV_WR_RDMA_WRITE, 0, WR_ID);
	expect(scene, &scene->a, IBV_WC_RETRY_EXC_ERR);
}

static void unheard_event(struct scene *scene)
{
	scene->a.peer.address += scene->faulty ? scene->b.options.buffer_bytes : 0;
	fx_send(&scene->a, IBV_WR_RDMA_WRITE, 8, WR_ID);
	if (scene->faulty)
		CHECK_EQ(fx_async_event(scene->device->context).event_type,
			 IBV_EVENT_QP_ACCESS_ERR);
	else
		fx_expect(scene->a.cq, IBV_WC_SUCCESS);
}

static void play(struct fx_device *device, void (*act)(struct scene *), bool faulty,
		 const struct fx_options *options)
{
	struct scene scene = { .device = device, .faulty = faulty };

	fx_pair(device, options, &scene.a, &scene.b);
	printf("qpns 0x%x 0x%x\n", scene.a.qp->qp_num, scene.b.qp->qp_num);
	fflush(stdout);
	act(&scene);
	fx_end_free(&scene.a);
	fx_end_free(&scene.b);
}

/* clang-format off */
#define SCENES(X) \
	X(stale_lkey, 0) X(stale_rkey, 0) X(dereg_in_flight, 0) X(dereg_under_receive, 0) \
	X(local_overrun, 0) X(second_sge_underrun, 0) X(receive_overrun, 0) X(remote_overrun, 0) \
	X(uc_overrun, .type = IBV_QPT_UC) X(no_local_write, 0) X(no_remote_write, 0) \
	X(no_qp_access, 0) X(other_pd, 0) X(made_up_key, 0) X(no_receive, .impatient = true) \
	X(no_receive_hang, 0) X(ud_no_receive, .type = IBV_QPT_UD) X(never_signaled, 0) X(leak, 0) \
	X(uc_late_receive, .type = IBV_QPT_UC) X(gives_up, 0) X(dereg_under_idle_receive, 0) \
	X(short_receive, 0) X(peer_gone, .impatient = true) X(unheard_event, 0)

#define TWINS(name, option) \
	static void name##_faulty(struct fx_device *device) \
	{ \
		play(device, name, true, &(struct fx_options){ option }); \
	} \
	static void name##_fixed(struct fx_device *device) \
	{ \
		play(device, name, false, &(struct fx_options){ option }); \
	}
#define CASES(name, option) { #name, name##_faulty }, { #name "_fixed", name##_fixed },

SCENES(TWINS)

static const struct fx_case cases[] = { SCENES(CASES) { NULL, NULL } };
/* clang-format on */

int main(int argc, char **argv)
{
	return fx_main(cases, argc, argv);
}
