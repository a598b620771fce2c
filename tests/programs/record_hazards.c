/* What could lead a recorder astray: threads, rings that move, and queues that it cannot trust. */
#include <infiniband/mlx5dv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/programs/lib/fixture.h"

#define EACH 5000
#define WINDOW 32
#define THREADS 100
#define RESIZES 40

static struct fx_end a, b;
static _Atomic uint32_t in_flight, polled;

static void free_pair(void)
{
	fx_end_free(&a);
	fx_end_free(&b);
}

static void write_as_batch(uint64_t wr_id)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a.qp);

	ibv_wr_start(qp);
	qp->wr_id = wr_id;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_rdma_write(qp, a.peer.rkey, a.peer.address);
	ibv_wr_set_sge(qp, a.mr->lkey, (uintptr_t)a.buffer, 8);
	CHECK_EQ(ibv_wr_complete(qp), 0);
}

/* The poster with a first wr_id of 0 uses one interface, and the other the other. */
static void *post_many(void *first)
{
	for (uint64_t i = 0; i < EACH; i++) {
		while (atomic_load(&in_flight) >= WINDOW)
			sched_yield();
		atomic_fetch_add(&in_flight, 1);
		if (first)
			write_as_batch((uintptr_t)first + i);
		else
			fx_send(&a, IBV_WR_RDMA_WRITE, 8, i);
	}
	return NULL;
}

static void *poll_many(void *total)
{
	while (atomic_load(&polled) < (uintptr_t)total) {
		struct ibv_wc wc[4];
		const int found = ibv_poll_cq(a.cq, 4, wc);

		CHECK(found >= 0);
		atomic_fetch_add(&polled, (uint32_t)found);
		atomic_fetch_sub(&in_flight, (uint32_t)found);
		if (!found)
			sched_yield();
	}
	return NULL;
}

static pthread_t start(void *(*run)(void *), uintptr_t argument)
{
	pthread_t thread;

	CHECK_EQ(pthread_create(&thread, NULL, run, (void *)argument), 0);
	return thread;
}

/* Two threads post to one QP while two others poll its CQ. */
static void shared(struct fx_device *device)
{
	fx_pair(device, &(struct fx_options){ .send_ops = IBV_QP_EX_WITH_RDMA_WRITE }, &a, &b);

	const pthread_t threads[] = { start(post_many, 0), start(post_many, EACH),
				      start(poll_many, 2 * EACH), start(poll_many, 2 * EACH) };

	for (size_t i = 0; i < 4; i++)
		pthread_join(threads[i], NULL);
	free_pair();
}

static pthread_barrier_t everyone;

static void *write_once(void *wr_id)
{
	fx_send(&a, IBV_WR_RDMA_WRITE, 8, (uintptr_t)wr_id);
	if ((uintptr_t)wr_id >= THREADS)
		pthread_barrier_wait(&everyone);
	return NULL;
}

/* Threads that post once each: first one after another, and then all alive at once. */
static void crowd(struct fx_device *device)
{
	pthread_t threads[THREADS];

	fx_pair(device, &(struct fx_options){ .depth = 2 * THREADS }, &a, &b);
	pthread_barrier_init(&everyone, NULL, THREADS);
	for (uintptr_t i = 0; i < THREADS; i++)
		pthread_join(start(write_once, i), NULL);
	for (uintptr_t i = 0; i < THREADS; i++)
		threads[i] = start(write_once, THREADS + i);
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	for (size_t i = 0; i < 2 * THREADS; i++)
		fx_expect(a.cq, IBV_WC_SUCCESS);
	free_pair();
}

/* Once the peer's receive has completed, the CQEs of the writes before it are on their way. */
static void leave_unpolled(const struct fx_end *from, const struct fx_end *to, uint64_t first)
{
	fx_recv(to, 8, 5000);
	fx_send(from, IBV_WR_RDMA_WRITE, 8, first);
	fx_send(from, IBV_WR_RDMA_WRITE, 8, first + 1);
	fx_send(from, IBV_WR_SEND, 8, first + 2);
	fx_expect(to->cq, IBV_WC_SUCCESS);
	usleep(200);
}

static uint64_t next_wr_id(struct ibv_cq_ex *cq, bool is_extended)
{
	if (!is_extended)
		return fx_expect(ibv_cq_ex_to_cq(cq), IBV_WC_SUCCESS).wr_id;
	while (ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }))
		;

	const uint64_t wr_id = cq->wr_id;

	ibv_end_poll(cq);
	return wr_id;
}

static void connect_on(struct fx_device *device, struct ibv_cq *cq, struct fx_end *from,
		       struct fx_end *to)
{
	*from = fx_end(device, &(struct fx_options){ .cq = cq });
	*to = fx_end(device, NULL);
	fx_connect(device, from, fx_describe(to));
	fx_connect(device, to, fx_describe(from));
}

/* Entries are waiting while their CQ is resized, and while a neighbour's are purged around them. */
static void moved(struct fx_device *device)
{
	struct ibv_cq_ex *extended =
		ibv_create_cq_ex(device->context, &(struct ibv_cq_init_attr_ex){ .cqe = 20 });
	struct ibv_cq *cq = ibv_cq_ex_to_cq(extended);

	CHECK(extended);
	connect_on(device, cq, &a, &b);
	for (uint32_t round = 0; round < 12; round++) {
		struct fx_end doomed, its_peer;

		leave_unpolled(&a, &b, 3 * round);
		for (uint32_t i = 0; i < round % 3; i++)
			CHECK_EQ(ibv_resize_cq(cq, cq->cqe > 100 ? 20 : 200), 0);
		if (round % 3 == 0) {
			connect_on(device, cq, &doomed, &its_peer);
			leave_unpolled(&doomed, &its_peer, 1000);
			fx_end_free(&doomed);
			fx_end_free(&its_peer);
		}
		for (uint32_t i = 0; i < 3; i++)
			CHECK_EQ(next_wr_id(extended, round % 2), 3 * round + i);
	}
	free_pair();
	CHECK_EQ(ibv_destroy_cq(cq), 0);
}

/* The ring is freed again and again under a thread that polls it. */
static void resized_in_use(struct fx_device *device)
{
	fx_pair(device, NULL, &a, &b);

	const pthread_t threads[] = { start(post_many, 0), start(poll_many, EACH) };

	for (uint32_t i = 0; i < RESIZES; i++) {
		while (atomic_load(&polled) < i * (EACH / RESIZES))
			sched_yield();
		CHECK_EQ(ibv_resize_cq(a.cq, i % 2 ? 256 : 8192), 0);
	}
	pthread_join(threads[0], NULL);
	pthread_join(threads[1], NULL);
	free_pair();
}

/* As UCX does it: the WQE and the doorbell record are written with no call to the library. */
static void drive_directly(struct fx_device *device)
{
	struct mlx5dv_qp qp = { 0 };

	fx_pair(device, NULL, &a, &b);
	CHECK_EQ(mlx5dv_init_obj(&(struct mlx5dv_obj){ .qp = { a.qp, &qp } }, MLX5DV_OBJ_QP), 0);

	struct mlx5_wqe_ctrl_seg *control = qp.sq.buf;
	struct mlx5_wqe_raddr_seg *remote = (void *)(control + 1);

	a.buffer[0] = 1;
	mlx5dv_set_ctrl_seg(control, 0, MLX5_OPCODE_RDMA_WRITE, 0, a.qp->qp_num, 0, 3, 0, 0);
	*remote = (struct mlx5_wqe_raddr_seg){ htobe64(a.peer.address), htobe32(a.peer.rkey), 0 };
	mlx5dv_set_data_seg((void *)(remote + 1), 1, a.mr->lkey, (uintptr_t)a.buffer);
	__atomic_store_n(&qp.dbrec[MLX5_SND_DBR], htobe32(1), __ATOMIC_RELEASE);
	while (!__atomic_load_n(b.buffer, __ATOMIC_ACQUIRE))
		usleep(100);
	printf("0x%x\n", a.qp->qp_num);
	fflush(stdout);
}

static void direct(struct fx_device *device)
{
	drive_directly(device);
	free_pair();
}

static void direct_until_exit(struct fx_device *device)
{
	drive_directly(device);
	exit(0);
}

static void direct_until_killed(struct fx_device *device)
{
	drive_directly(device);
	for (;;)
		pause();
}

static struct ibv_context_ops honest;

/* These stand for a library whose rings are not what the recorder takes them for. */
static int post_another_opcode(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct ibv_send_wr other = *wr;

	if (wr->wr_id >= 5)
		other.opcode = IBV_WR_RDMA_READ;
	return honest.post_send(qp, &other, bad);
}

static int poll_another_status(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	const int found = honest.poll_cq(cq, count, wc);

	if (found > 0 && wc->wr_id == 7)
		wc->status = IBV_WC_GENERAL_ERR;
	return found;
}

static void mismatch(struct fx_device *device)
{
	honest = device->context->ops;
	device->context->ops.post_send = post_another_opcode;
	device->context->ops.poll_cq = poll_another_status;
	fx_pair(device, NULL, &a, &b);
	for (uint64_t i = 0; i < 10; i++) {
		fx_send(&a, IBV_WR_RDMA_WRITE, 100, i);
		CHECK_EQ(fx_poll(a.cq).wr_id, i);
	}
	free_pair();
}

static int post_and_linger(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	const int ret = honest.post_send(qp, wr, bad);

	while (!atomic_load(&polled))
		usleep(100);
	usleep(50000);
	return ret;
}

/* Another thread has the completion long before the post returns. */
static void overtaken(struct fx_device *device)
{
	honest = device->context->ops;
	device->context->ops.post_send = post_and_linger;
	fx_pair(device, NULL, &a, &b);

	const pthread_t poller = start(poll_many, 1);

	fx_send(&a, IBV_WR_RDMA_WRITE, 8, 0);
	pthread_join(poller, NULL);
	free_pair();
}

static int poll_and_linger(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	const int found = honest.poll_cq(cq, count, wc);

	if (found > 0) {
		atomic_store(&polled, 1);
		usleep(30000);
	}
	return found;
}

static void *poll_one(void *unused)
{
	fx_expect(a.cq, IBV_WC_SUCCESS);
	return unused;
}

static void open_poll(struct ibv_cq_ex *cq)
{
	while (ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }))
		sched_yield();
}

/* One thread's ibv_poll_cq() begins within another's extended poll, and ends after its next. */
static void both_polls(struct fx_device *device)
{
	honest = device->context->ops;
	device->context->ops.poll_cq = poll_and_linger;

	struct ibv_cq_ex *cq =
		ibv_create_cq_ex(device->context, &(struct ibv_cq_init_attr_ex){ .cqe = 8 });

	CHECK(cq);
	fx_pair(device, &(struct fx_options){ .cq = ibv_cq_ex_to_cq(cq) }, &a, &b);
	for (uint64_t i = 0; i < 3; i++)
		fx_send(&a, IBV_WR_RDMA_WRITE, 8, i);
	open_poll(cq);

	const pthread_t poller = start(poll_one, 0);

	usleep(30000);
	ibv_end_poll(cq);
	while (!atomic_load(&polled))
		sched_yield();
	open_poll(cq);
	ibv_end_poll(cq);
	pthread_join(poller, NULL);
	free_pair();
	CHECK_EQ(ibv_destroy_cq(ibv_cq_ex_to_cq(cq)), 0);
}

/* The request goes to the library's own function, as it was before any queue was made. */
static void bypassed(struct fx_device *device)
{
	honest = device->context->ops;
	fx_pair(device, NULL, &a, &b);

	struct ibv_sge sge = fx_sge(&a, 0, 8);
	struct ibv_send_wr wr = fx_wr(&a, IBV_WR_RDMA_WRITE, &sge), *bad;

	CHECK_EQ(honest.post_send(a.qp, &wr, &bad), 0);
	fx_expect(a.cq, IBV_WC_SUCCESS);
	printf("0x%x\n", a.qp->qp_num);
	free_pair();
}

static __attribute__((noinline)) void register_here(struct fx_device *device)
{
	struct ibv_mr *mr = fx_mr(device->pd, 12288, IBV_ACCESS_LOCAL_WRITE);

	printf("mr %p 0x%x 0x%x\n", mr->addr, mr->lkey, mr->rkey);
	fx_mr_free(mr);
}

/* Prints what the library said of each object. The wrong key makes an event at the responder. */
static void objects(struct fx_device *device)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	register_here(device);
	fx_pair(device, &(struct fx_options){ .depth = 100, .inline_bytes = 100 }, &a, &b);
	CHECK_EQ(ibv_query_qp(a.qp, &attr, IBV_QP_CAP | IBV_QP_TIMEOUT, &init), 0);
	printf("qp 0x%x 0x%x %u %u %u %u\n", a.qp->qp_num, b.qp->qp_num, init.cap.max_send_wr,
	       init.cap.max_inline_data, attr.timeout, 128U << device->mtu);
	a.peer.rkey ^= 0x5500;
	fx_send(&a, IBV_WR_RDMA_WRITE, 8, 0);
	fx_expect(a.cq, IBV_WC_REM_ACCESS_ERR);
	CHECK_EQ(fx_async_event(device->context).event_type, IBV_EVENT_QP_ACCESS_ERR);
	free_pair();
}

int main(int argc, char **argv)
{
	static const struct fx_case cases[] = {
		FX_CASE(shared),
		FX_CASE(crowd),
		FX_CASE(moved),
		FX_CASE(resized_in_use),
		FX_CASE(direct),
		FX_CASE(direct_until_exit),
		FX_CASE(direct_until_killed),
		FX_CASE(mismatch),
		FX_CASE(bypassed),
		FX_CASE(overtaken),
		FX_CASE(both_polls),
		FX_CASE(objects),
		{ 0 },
	};

	return fx_main(cases, argc, argv);
}
