/* GPU memory under the software device, through whichever libcuda.so.1 is found. */
#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "tests/fake_cuda/driver.h"
#include "tests/programs/lib/fixture.h"

enum {
	BYTES = 2 << 20,
	LENGTH = 50000
};

static void *symbol(const char *name)
{
	void *library = dlopen("libcuda.so.1", RTLD_NOW);
	void *function = library ? dlsym(library, name) : NULL;

	CHECK(function);
	return function;
}

#define CALL(function, ...) ((__typeof__(&(function)))symbol(#function))(__VA_ARGS__)
#define CUDA(function, ...) CHECK_EQ(CALL(function, __VA_ARGS__), CUDA_SUCCESS)

static CUcontext context;

static CUdeviceptr allocate(void)
{
	CUdeviceptr pointer;

	CUDA(cuInit, 0);
	CUDA(cuDevicePrimaryCtxRetain, &context, 0);
	CUDA(cuCtxSetCurrent, context);
	CUDA(cuMemAlloc_v2, &pointer, BYTES);
	CUDA(cuMemsetD8_v2, pointer, 0, BYTES);
	return pointer;
}

static struct ibv_mr *by_peermem(struct ibv_pd *pd, CUdeviceptr pointer)
{
	return ibv_reg_mr(pd, (void *)(uintptr_t)pointer, BYTES, FX_ALL_ACCESS);
}

static struct ibv_mr *by_dmabuf(struct ibv_pd *pd, CUdeviceptr pointer)
{
	struct ibv_mr *mr;
	int fd;

	CUDA(cuMemGetHandleForAddressRange, &fd, pointer, BYTES,
	     CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
	mr = ibv_reg_dmabuf_mr(pd, 0, BYTES, pointer, fd, FX_ALL_ACCESS);
	close(fd);
	return mr;
}

static void run(struct fx_end *a, enum ibv_wr_opcode opcode, struct ibv_sge local,
		struct ibv_sge remote)
{
	struct ibv_send_wr wr;

	a->peer.address = remote.addr;
	a->peer.rkey = remote.lkey;
	wr = fx_wr(a, opcode, &local);
	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		wr.wr.atomic.compare_add = 1;
	fx_post(a, &wr);
	fx_expect(a->cq, IBV_WC_SUCCESS);
}

/* Host to GPU, GPU to GPU, an atomic there, and back to the host. */
static void round_trip(struct fx_device *device,
		       struct ibv_mr *(*reg)(struct ibv_pd *, CUdeviceptr))
{
	CUdeviceptr pointer = allocate();
	struct ibv_mr *mr = reg(device->pd, pointer);
	struct ibv_sge first, second;
	CUcontext current;
	struct fx_end a, b;
	uint8_t last[2];

	CHECK(mr);
	first = (struct ibv_sge){ pointer + 3, LENGTH, mr->lkey };
	second = (struct ibv_sge){ pointer + BYTES / 2, LENGTH, mr->lkey };
	fx_pair(device, NULL, &a, &b);
	memset(a.buffer, 0x33, LENGTH);
	/* The device must bring its own context, and leave the thread's as it was. */
	CUDA(cuCtxSetCurrent, NULL);
	run(&a, IBV_WR_RDMA_WRITE, fx_sge(&a, 0, LENGTH), first);
	run(&a, IBV_WR_RDMA_WRITE, first, second);
	run(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, fx_sge(&b, 0, 8), second);
	run(&a, IBV_WR_RDMA_READ, fx_sge(&b, 0, LENGTH), second);
	CUDA(cuCtxGetCurrent, &current);
	CHECK(!current);
	*(uint64_t *)a.buffer += 1;
	CHECK(!memcmp(a.buffer, b.buffer, LENGTH + 1));
	CUDA(cuCtxSetCurrent, context);
	CUDA(cuMemcpyDtoH_v2, last, second.addr + LENGTH - 1, 2);
	CHECK(last[0] == 0x33 && last[1] == 0);
	fx_pair_free(&a, &b);
	CHECK_EQ(ibv_dereg_mr(mr), 0);
	CUDA(cuMemFree_v2, pointer);
}

static void dmabuf(struct fx_device *device)
{
	round_trip(device, by_dmabuf);
}

static void peermem(struct fx_device *device)
{
	round_trip(device, by_peermem);
}

static void no_dmabuf(struct fx_device *device)
{
	CHECK(!by_dmabuf(device->pd, allocate()));
	CHECK(errno == EOPNOTSUPP || errno == ENOTTY);
}

static void no_peermem(struct fx_device *device)
{
	CHECK(!by_peermem(device->pd, allocate()));
	CHECK_EQ(errno, EFAULT);
}

static void no_context(struct fx_device *device)
{
	CUdeviceptr pointer = allocate();

	(void)device;
	CUDA(cuCtxSetCurrent, NULL);
	CHECK_EQ(CALL(cuMemsetD8_v2, pointer, 0, 1), CUDA_ERROR_INVALID_CONTEXT);
	CHECK_EQ(CALL(cuMemAlloc_v2, &pointer, 1), CUDA_ERROR_INVALID_CONTEXT);
}

static void cpu_touch(struct fx_device *device)
{
	(void)device;
	*(volatile char *)(uintptr_t)allocate() = 1;
}

int main(int argc, char **argv)
{
	static const struct fx_case cases[] = {
		FX_CASE(dmabuf),
		FX_CASE(peermem),
		FX_CASE(no_dmabuf),
		FX_CASE(no_peermem),
		FX_CASE(no_context),
		FX_CASE(cpu_touch),
		{ 0 },
	};

	return fx_main(cases, argc, argv);
}
