/* Commands for protection domains and memory regions. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "sim/command.h"
#include "sim/gpu.h"
#include "sim/keys.h"
#include "sim/memory.h"
#include "sim/settings.h"

enum {
	REMOTE_WRITES = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
	KNOWN_ACCESS = IBV_ACCESS_LOCAL_WRITE | REMOTE_WRITES | IBV_ACCESS_REMOTE_READ |
		       IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB |
		       IB_UVERBS_ACCESS_OPTIONAL_RANGE,
};

int sim_alloc_pd(struct sim_call *call)
{
	struct sim_object *pd = sim_object_new(call->context, SIM_PD, sizeof(*pd));

	if (!pd)
		return -ENOMEM;
	call->out.word = pd->handle;
	call->driver_out.number = pd->handle;
	return 0;
}

int sim_dealloc_pd(struct sim_call *call)
{
	return sim_destroy(call, SIM_PD);
}

int sim_query_pd(struct sim_call *call)
{
	call->out.word = call->in.handle;
	return sim_object_find(call->context, SIM_PD, call->in.handle) ? 0 : -EINVAL;
}

int sim_query_mr(struct sim_call *call)
{
	const struct sim_mr *mr = sim_object_find(call->context, SIM_MR, call->in.handle);

	if (!mr)
		return -EINVAL;
	call->out.query_mr.key = mr->shared->key;
	call->out.query_mr.length = mr->shared->length;
	call->out.query_mr.iova = mr->shared->iova;
	return 0;
}

/* `offset` is where the region starts in what backs it: the address space, or a dma-buf. */
static int check_region(const struct sim_mkey_context *region, uint64_t offset)
{
	if (region->access & IBV_ACCESS_ON_DEMAND)
		return -EOPNOTSUPP;
	if (region->access & ~(uint32_t)KNOWN_ACCESS ||
	    (region->access & REMOTE_WRITES && !(region->access & IBV_ACCESS_LOCAL_WRITE)))
		return -EINVAL;
	if (!region->length || region->address + region->length < region->address ||
	    (offset ^ region->iova) & ((uint64_t)sysconf(_SC_PAGESIZE) - 1))
		return -EINVAL;
	return 0;
}

static int add_region(struct sim_call *call, const struct sim_mkey_context *region)
{
	struct sim_mr *mr;
	int ret = sim_key_new(call->context, region, &mr);

	if (ret)
		return ret;
	call->out.reg_mr.mr_handle = mr->object.handle;
	call->out.reg_mr.lkey = mr->shared->key;
	call->out.reg_mr.rkey = mr->shared->key;
	return 0;
}

int sim_reg_mr(struct sim_call *call)
{
	const struct ib_uverbs_reg_mr *request = &call->in.reg_mr;
	struct sim_mkey_context region = {
		.pd = request->pd_handle,
		.access = request->access_flags,
		.iova = request->hca_va,
		.length = request->length,
		.address = request->start,
	};
	int ret = check_region(&region, request->start);

	if (ret)
		return ret;
	/* Faulting in a large region takes long, and peers need not wait for it. */
	sim_node_release();
	if (!sim_memory_usable(region.address, region.length,
			       region.access & IBV_ACCESS_LOCAL_WRITE)) {
		/* As with nvidia-peermem, which claims the addresses that are a GPU's. */
		region.gpu =
			sim_settings.peermem ? sim_gpu_of(region.address, region.length) : NULL;
		if (!region.gpu)
			return -EFAULT;
	}
	ret = sim_node_hold_own();
	return ret ? ret : add_region(call, &region);
}

/* A GPU's dma-buf cannot be mapped, so the iova is taken to be the device pointer. */
int sim_reg_dmabuf_mr(struct sim_call *call)
{
	struct sim_mkey_context region = {
		.pd = call->in.reg_dmabuf.pd_handle,
		.access = call->in.reg_dmabuf.access,
		.iova = call->in.reg_dmabuf.iova,
		.length = call->in.reg_dmabuf.length,
		.address = call->in.reg_dmabuf.iova,
	};
	int ret = sim_settings.dmabuf ? check_region(&region, call->in.reg_dmabuf.offset) :
					-EOPNOTSUPP;

	if (ret)
		return ret;
	if (call->in.reg_dmabuf.driver_access & SIM_REG_DMABUF_DATA_DIRECT &&
	    !(sim_settings.features & SIM_DATA_DIRECT))
		return -EOPNOTSUPP;
	if (fcntl(call->in.reg_dmabuf.fd, F_GETFD) < 0)
		return -EBADF;
	region.gpu = sim_gpu_of(region.address, region.length);
	if (region.gpu)
		return add_region(call, &region);
	sim_log("a dma-buf must be registered with its CUDA device pointer as the iova");
	return -EINVAL;
}

int sim_dereg_mr(struct sim_call *call)
{
	return sim_destroy(call, SIM_MR);
}
