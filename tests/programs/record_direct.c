/* A program that drives its queues itself, as DPDK and SPDK do. */
#include <infiniband/mlx5dv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/programs/lib/fixture.h"

#define MESSAGES 1000
#define PAGE_BYTES 4096
#define DOORBELL_AT (PAGE_BYTES - 64)
#define ETHERNET_SLOTS 8U
#define FIRST_NUMBER 0x1200

struct rings {
	struct mlx5dv_qp qp;
	struct mlx5dv_cq cq;
};

static struct rings rings_of(const struct fx_end *end)
{
	struct rings rings = { 0 };
	struct mlx5dv_obj objects = { .qp = { end->qp, &rings.qp }, .cq = { end->cq, &rings.cq } };

	CHECK_EQ(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ), 0);
	return rings;
}

static void post_receive(const struct fx_end *end, const struct mlx5dv_qp *qp, uint32_t n)
{
	struct mlx5_wqe_data_seg *pointers =
		(void *)((uint8_t *)qp->rq.buf + (size_t)(n % qp->rq.wqe_cnt) * qp->rq.stride);

	mlx5dv_set_data_seg(pointers, PAGE_BYTES, end->mr->lkey, (uintptr_t)end->buffer);
	mlx5dv_set_data_seg(pointers + 1, 0, MLX5_INVALID_LKEY, 0);
	__atomic_store_n(&qp->dbrec[MLX5_RCV_DBR], htobe32(n + 1), __ATOMIC_RELEASE);
}

static void write_send(void *slot, uint32_t qpn, uint32_t n, uint32_t lkey, uint64_t address)
{
	struct mlx5_wqe_ctrl_seg *control = slot;

	mlx5dv_set_ctrl_seg(control, (uint16_t)n, MLX5_OPCODE_SEND, 0, qpn, MLX5_WQE_CTRL_CQ_UPDATE,
			    2, 0, 0);
	mlx5dv_set_data_seg((void *)(control + 1), 100 + n, lkey, address);
}

static void take_cqe(const struct mlx5dv_cq *cq, uint32_t n)
{
	struct mlx5_cqe64 *cqe =
		(void *)((uint8_t *)cq->buf + (size_t)(n % cq->cqe_cnt + 1) * cq->cqe_size - 64);
	uint8_t op_own;

	while (op_own = __atomic_load_n(&cqe->op_own, __ATOMIC_ACQUIRE),
	       op_own >> 4 == MLX5_CQE_INVALID || (op_own & 1) != n / cq->cqe_cnt % 2)
		usleep(20);
	__atomic_store_n(&cq->dbrec[0], htobe32(n + 1), __ATOMIC_RELEASE);
}

/* Message n has 100 + n bytes. Prints how many entries the three kinds of ring hold. */
static void send_all(struct fx_device *device, struct fx_end *a, struct fx_end *b)
{
	fx_pair(device, NULL, a, b);

	const struct rings from = rings_of(a), to = rings_of(b);

	for (uint32_t n = 0; n < MESSAGES; n++) {
		post_receive(b, &to.qp, n);
		write_send((uint8_t *)from.qp.sq.buf + (size_t)(n % from.qp.sq.wqe_cnt) * 64,
			   a->qp->qp_num, n, a->mr->lkey, (uintptr_t)a->buffer);
		__atomic_store_n(&from.qp.dbrec[MLX5_SND_DBR], htobe32(n + 1), __ATOMIC_RELEASE);
		take_cqe(&from.cq, n);
		take_cqe(&to.cq, n);
	}
	printf("%u %u %u\n", from.qp.sq.wqe_cnt, to.qp.rq.wqe_cnt, from.cq.cqe_cnt);
}

static void destroyed(struct fx_device *device)
{
	struct fx_end a, b;

	send_all(device, &a, &b);
	fx_pair_free(&a, &b);
}

static void exits(struct fx_device *device)
{
	struct fx_end a, b;

	send_all(device, &a, &b);
	exit(0);
}

/* The rest need firmware that takes any command, and numbers its objects from FIRST_NUMBER. */
static void put_word(uint8_t *command, size_t at, uint32_t value)
{
	value = htobe32(value);
	memcpy(command + at, &value, sizeof(value));
}

/* An SQ or an RQ, by the byte offsets of Linux's mlx5_ifc.h. Its umem is one page. */
static struct mlx5dv_devx_obj *make_half(struct fx_device *device, uint32_t opcode,
					 uint32_t log_stride, const struct mlx5dv_devx_umem *umem)
{
	uint8_t command[272] = { 0 }, answer[16] = { 0 };
	struct mlx5dv_devx_obj *object;

	CHECK(umem);
	put_word(command, 0, opcode << 16);
	put_word(command, 80, 1U << 28); /* cyclic */
	put_word(command, 100, DOORBELL_AT);
	put_word(command, 112, log_stride << 16 | (uint32_t)__builtin_ctz(ETHERNET_SLOTS));
	put_word(command, 120, umem->umem_id);
	put_word(command, 124, umem->umem_id);
	object = mlx5dv_devx_obj_create(device->context, command, sizeof(command), answer,
					sizeof(answer));
	CHECK(object);
	return object;
}

static uint8_t *map_page(void)
{
	uint8_t *page =
		mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(page != MAP_FAILED);
	return page;
}

static struct mlx5dv_devx_umem *as_umem(struct fx_device *device, uint8_t *page)
{
	return mlx5dv_devx_umem_reg(device->context, page, PAGE_BYTES, IBV_ACCESS_LOCAL_WRITE);
}

static uint8_t *page_with_sends(uint32_t sqn)
{
	uint8_t *page = map_page();

	for (uint32_t n = 0; n < 20; n++)
		write_send(page + (size_t)(n % ETHERNET_SLOTS) * 64, sqn, n, 1, 0x1000);
	put_word(page, DOORBELL_AT + 4, 20);
	return page;
}

/* 20 sends on an SQ, and 5 receives of 2,000 to 2,004 bytes on an RQ. */
static void ethernet(struct fx_device *device)
{
	uint8_t *receives = map_page();
	struct mlx5dv_devx_obj *sq =
		make_half(device, 0x904, 6, as_umem(device, page_with_sends(FIRST_NUMBER)));
	struct mlx5dv_devx_obj *rq = make_half(device, 0x908, 4, as_umem(device, receives));

	for (uint32_t n = 0; n < 5; n++)
		mlx5dv_set_data_seg((void *)(receives + (size_t)n * 16), 2000 + n, 1, 0x1000);
	put_word(receives, DOORBELL_AT, 5);
	CHECK_EQ(mlx5dv_devx_obj_destroy(sq), 0);
	CHECK_EQ(mlx5dv_devx_obj_destroy(rq), 0);
}

/*
 * Three SQs that must not be read: in a dma-buf, whose offset here equals the address of a ring;
 * behind a GPU's pointer, which a CPU cannot follow; and in memory that is gone before the SQ is.
 */
static void unreadable(struct fx_device *device)
{
	struct mlx5dv_devx_umem_in dmabuf = { .addr = page_with_sends(FIRST_NUMBER),
					      .size = PAGE_BYTES,
					      .pgsz_bitmap = PAGE_BYTES,
					      .comp_mask = MLX5DV_UMEM_MASK_DMABUF };
	uint8_t *gpu = page_with_sends(FIRST_NUMBER + 1), *gone = page_with_sends(FIRST_NUMBER + 2);

	CHECK_EQ(mprotect(gpu, PAGE_BYTES, PROT_NONE), 0);
	make_half(device, 0x904, 6, mlx5dv_devx_umem_reg_ex(device->context, &dmabuf));
	make_half(device, 0x904, 6, as_umem(device, gpu));
	make_half(device, 0x904, 6, as_umem(device, gone));
	CHECK_EQ(munmap(gone, PAGE_BYTES), 0);
	exit(0);
}

int main(int argc, char **argv)
{
	static const struct fx_case cases[] = {
		FX_CASE(destroyed), FX_CASE(exits), FX_CASE(ethernet), FX_CASE(unreadable), { 0 },
	};

	return fx_main(cases, argc, argv);
}
