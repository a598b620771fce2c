#include "tests/programs/lib/direct.h"

void fx_direct_pair(const struct fx_device *device, uint64_t operations, struct fx_end *a,
		    struct fx_end *b)
{
	struct mlx5dv_qp_init_attr direct = { .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS,
					      .send_ops_flags = operations };
	struct ibv_qp_init_attr_ex attr = {
		.cap = { 16, 16, 4, 4, 512 },
		.qp_type = IBV_QPT_RC,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = device->pd,
		.send_ops_flags = IBV_QP_EX_WITH_LOCAL_INV,
	};

	*a = fx_end(device, NULL);
	*b = fx_end(device, NULL);
	CHECK_EQ(ibv_destroy_qp(a->qp), 0);
	attr.send_cq = a->cq;
	attr.recv_cq = a->cq;
	a->qp = mlx5dv_create_qp(device->context, &attr, &direct);
	CHECK(a->qp);
	fx_init(a);
	fx_connect(device, a, fx_describe(b));
	fx_connect(device, b, fx_describe(a));
}

struct ibv_qp_ex *fx_begin(struct ibv_qp *qp, unsigned int flags)
{
	struct ibv_qp_ex *batch = ibv_qp_to_qp_ex(qp);

	ibv_wr_start(batch);
	batch->wr_flags = IBV_SEND_SIGNALED | flags;
	return batch;
}
