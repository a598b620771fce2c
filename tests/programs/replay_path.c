/*
 * Traffic whose settings a replay has to keep. It prints nothing: the tests know these values.
 * The arguments name the cases.
 */
#include <dlfcn.h>

#include "tests/programs/lib/direct.h"

#define MESSAGES 24
#define RECEIVE_BUFFERS 8
#define RECEIVE_BYTES 8192
#define GPU_BYTES 65536
/* Newer than the headers of some distributions. */
#define QP_CREATE_OOO_DP (1 << 7)
#define REG_DMABUF_ACCESS_DATA_DIRECT 1

static void set_class(struct fx_device *device)
{
	device->address.sl = 3;
	device->address.grh.traffic_class = 104;
	device->address.grh.flow_label = 0x12345;
}

static void exchange(struct fx_device *device, const struct fx_options *options)
{
	struct fx_end a, b;

	fx_pair(device, options, &a, &b);
	for (size_t i = 0; i < MESSAGES; i++) {
		struct ibv_sge sge = fx_sge(&b, i % RECEIVE_BUFFERS * RECEIVE_BYTES, RECEIVE_BYTES);
		struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

		CHECK(!ibv_post_recv(b.qp, &wr, &bad));
		fx_send(&a, IBV_WR_SEND, options->type == IBV_QPT_UD ? 100 : RECEIVE_BYTES, i);
		fx_expect(a.cq, IBV_WC_SUCCESS);
		fx_expect(b.cq, IBV_WC_SUCCESS);
	}
	fx_pair_free(&a, &b);
}

static void plain(struct fx_device *device)
{
	exchange(device, &(struct fx_options){ 0 });
}

static void classed(struct fx_device *device)
{
	set_class(device);
	plain(device);
}

static void datagrams(struct fx_device *device)
{
	set_class(device);
	exchange(device, &(struct fx_options){ .type = IBV_QPT_UD });
}

/* Connects two ends that are in INIT, and frees them after one message. */
static void send_once(const struct fx_device *device, struct fx_end *a, struct fx_end *b)
{
	fx_connect(device, a, fx_describe(b));
	fx_connect(device, b, fx_describe(a));
	fx_recv(b, 100, 0);
	fx_send(a, IBV_WR_SEND, 100, 0);
	fx_expect(a->cq, IBV_WC_SUCCESS);
	fx_expect(b->cq, IBV_WC_SUCCESS);
	fx_pair_free(a, b);
}

static void second_pkey(struct fx_device *device)
{
	struct fx_end ends[] = { fx_end(device, NULL), fx_end(device, NULL) };

	for (size_t i = 0; i < 2; i++)
		CHECK_EQ(ibv_modify_qp(ends[i].qp, &(struct ibv_qp_attr){ .pkey_index = 1 },
				       IBV_QP_PKEY_INDEX),
			 0);
	send_once(device, &ends[0], &ends[1]);
}

/* It asks for an option that the software device lacks, besides one that it has. */
static void with_ece(struct fx_device *device)
{
	struct fx_end ends[] = { fx_end(device, NULL), fx_end(device, NULL) };
	struct ibv_ece ece = { 0 };

	for (size_t i = 0; i < 2; i++) {
		CHECK_EQ(ibv_query_ece(ends[i].qp, &ece), 0);
		ece.options = 0x30000006;
		CHECK_EQ(ibv_set_ece(ends[i].qp, &ece), 0);
	}
	send_once(device, &ends[0], &ends[1]);
}

static void out_of_order(struct fx_device *device)
{
	struct fx_end ends[] = { fx_end(device, NULL), fx_end(device, NULL) };
	struct mlx5dv_qp_init_attr mlx5 = { .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
					    .create_flags = QP_CREATE_OOO_DP };

	for (size_t i = 0; i < 2; i++) {
		struct ibv_qp_init_attr_ex attr = { .send_cq = ends[i].cq,
						    .recv_cq = ends[i].cq,
						    .cap = { 16, 16, 1, 1, 0 },
						    .qp_type = IBV_QPT_RC,
						    .comp_mask = IBV_QP_INIT_ATTR_PD,
						    .pd = device->pd };

		CHECK_EQ(ibv_destroy_qp(ends[i].qp), 0);
		ends[i].qp = mlx5dv_create_qp(device->context, &attr, &mlx5);
		CHECK(ends[i].qp);
		fx_init(&ends[i]);
	}
	send_once(device, &ends[0], &ends[1]);
}

static void unequal_mtus(struct fx_device *device)
{
	struct fx_end a = fx_end(device, NULL), b = fx_end(device, NULL);

	device->mtu = IBV_MTU_4096;
	fx_connect(device, &a, fx_describe(&b));
	device->mtu = IBV_MTU_1024;
	fx_connect(device, &b, fx_describe(&a));
	fx_recv(&b, 100, 0);
	fx_send(&a, IBV_WR_SEND, 100, 0);
	fx_expect(a.cq, IBV_WC_SUCCESS);
	fx_expect(b.cq, IBV_WC_SUCCESS);
	fx_pair_free(&a, &b);
}

/* Writes 1000 bytes from the MR, and 2000 from an ordinary one. */
static void write_from(struct fx_device *device, struct ibv_mr *mr)
{
	struct ibv_sge sge;
	struct ibv_send_wr wr;
	struct fx_end a, b;

	CHECK(mr);
	fx_pair(device, NULL, &a, &b);
	sge = (struct ibv_sge){ (uintptr_t)mr->addr, 1000, mr->lkey };
	wr = fx_wr(&a, IBV_WR_RDMA_WRITE, &sge);
	fx_post(&a, &wr);
	fx_expect(a.cq, IBV_WC_SUCCESS);
	fx_send(&a, IBV_WR_RDMA_WRITE, 2000, 0);
	fx_expect(a.cq, IBV_WC_SUCCESS);
	fx_pair_free(&a, &b);
}

static void relaxed(struct fx_device *device)
{
	struct ibv_mr *mr = fx_mr(device->pd, 4096, FX_ALL_ACCESS | IBV_ACCESS_RELAXED_ORDERING);

	write_from(device, mr);
	fx_mr_free(mr);
}

static void *cuda(const char *name)
{
	static void *driver;
	void *function;

	driver = driver ? driver : dlopen("libcuda.so.1", RTLD_NOW);
	CHECK(driver);
	function = dlsym(driver, name);
	CHECK(function);
	return function;
}

static void *allocate_in_gpu(void)
{
	void *context = NULL, *memory = NULL;

	CHECK(!((int (*)(unsigned int))cuda("cuInit"))(0));
	CHECK(!((int (*)(void **, int))cuda("cuDevicePrimaryCtxRetain"))(&context, 0));
	CHECK(!((int (*)(void *))cuda("cuCtxSetCurrent"))(context));
	CHECK(!((int (*)(void **, size_t))cuda("cuMemAlloc_v2"))(&memory, GPU_BYTES));
	return memory;
}

static void write_from_gpu(struct fx_device *device, void *memory, struct ibv_mr *mr)
{
	CHECK(mr);
	mr->addr = memory; /* that of a dma-buf is its offset */
	write_from(device, mr);
	CHECK(!ibv_dereg_mr(mr));
	CHECK(!((int (*)(void *))cuda("cuMemFree_v2"))(memory));
	CHECK(!((int (*)(int))cuda("cuDevicePrimaryCtxRelease_v2"))(0));
}

static void from_gpu(struct fx_device *device)
{
	void *memory = allocate_in_gpu();

	write_from_gpu(device, memory, ibv_reg_mr(device->pd, memory, GPU_BYTES, FX_ALL_ACCESS));
}

/* The software device asks only that the descriptor is open. */
static void data_direct(struct fx_device *device)
{
	struct ibv_mr *(*reg)(struct ibv_pd *, uint64_t, size_t, uint64_t, int, int, int) =
		(__typeof__(reg))dlsym(RTLD_DEFAULT, "mlx5dv_reg_dmabuf_mr");
	void *memory = allocate_in_gpu();

	CHECK(reg);
	write_from_gpu(device, memory,
		       reg(device->pd, 0, GPU_BYTES, (uintptr_t)memory, device->context->async_fd,
			   FX_ALL_ACCESS, REG_DMABUF_ACCESS_DATA_DIRECT));
}

int main(int argc, char **argv)
{
	static const struct fx_case cases[] = {
		FX_CASE(plain),	       FX_CASE(classed),  FX_CASE(datagrams),
		FX_CASE(second_pkey),  FX_CASE(with_ece), FX_CASE(out_of_order),
		FX_CASE(unequal_mtus), FX_CASE(relaxed),  FX_CASE(from_gpu),
		FX_CASE(data_direct),  { NULL, NULL },
	};

	return fx_main(cases, argc, argv);
}
