/* A context, a PD and a region that are imported through a copy of the device's descriptor. */
#include <unistd.h>

#include "tests/programs/lib/fixture.h"

static struct fx_device imported_from(const struct fx_device *device)
{
	struct fx_device copy = *device;

	copy.context = ibv_import_device(dup(device->context->cmd_fd));
	CHECK(copy.context);
	copy.pd = ibv_import_pd(copy.context, device->pd->handle);
	CHECK(copy.pd);
	return copy;
}

static void shared_region(struct fx_device *device)
{
	struct fx_device other = fx_open();
	struct fx_device copy = imported_from(device);
	struct ibv_mr *original = fx_mr(device->pd, 4096, FX_ALL_ACCESS);
	struct ibv_mr *mr = ibv_import_mr(copy.pd, original->handle);
	struct fx_end a = fx_end(&other, NULL), b = fx_end(&copy, NULL);

	CHECK(mr && mr->rkey == original->rkey && mr->length == 4096);
	CHECK(!ibv_import_pd(copy.context, other.pd->handle));
	fx_connect(&other, &a,
		   (struct fx_peer){ b.qp->qp_num, mr->rkey, (uintptr_t)original->addr });
	fx_connect(&copy, &b, fx_describe(&a));
	a.buffer[0] = 7;
	fx_send(&a, IBV_WR_RDMA_WRITE, 1, 0);
	fx_expect(a.cq, IBV_WC_SUCCESS);
	CHECK_EQ(*(uint8_t *)original->addr, 7);

	/* A QP's events go to the context that made it. */
	a.peer.rkey++;
	fx_send(&a, IBV_WR_RDMA_WRITE, 1, 0);
	CHECK(fx_async_event(copy.context).element.qp == b.qp);
	fx_pair_free(&a, &b);
	ibv_unimport_mr(mr);
	ibv_unimport_pd(copy.pd);
	CHECK_EQ(ibv_close_device(copy.context), 0);
	fx_mr_free(original);
	fx_close(&other);
}

static void copy_outlives_original(struct fx_device *device)
{
	struct fx_device copy = imported_from(device);
	struct ibv_context *original = device->context;
	struct fx_end a, b;

	ibv_unimport_pd(device->pd);
	CHECK_EQ(ibv_close_device(original), 0);
	*device = copy;
	fx_pair(device, NULL, &a, &b);
	fx_send(&a, IBV_WR_RDMA_READ, 8, 0);
	fx_expect(a.cq, IBV_WC_SUCCESS);
	fx_pair_free(&a, &b);
}

int main(int argc, char **argv)
{
	static const struct fx_case cases[] = {
		FX_CASE(shared_region),
		FX_CASE(copy_outlives_original),
		{ 0 },
	};

	return fx_main(cases, argc, argv);
}
