#include "replay/verbs/mlx5.h"

#include <dlfcn.h>
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <limits.h>

#include "replay/script/layout.h"

#define DC_KEY UINT64_C(0x1123581321345589)

/* Newer than the headers of some distributions. */
enum {
	QP_CREATE_OOO_DP = 1 << 7,
	REG_DMABUF_ACCESS_DATA_DIRECT = 1 << 0,
};

typedef int find_data_direct_fn(struct ibv_context *, char *, size_t);
typedef struct ibv_mr *register_dmabuf_fn(struct ibv_pd *, uint64_t, size_t, uint64_t, int, int,
					  int);

/* libibverbs has loaded the library if there is such a device, and never unloads it. */
static void *find(const char *name)
{
	void *function = dlsym(RTLD_DEFAULT, name);
	void *library = function ? NULL : dlopen("libmlx5.so.1", RTLD_LAZY | RTLD_NOLOAD);

	if (library) {
		function = dlsym(library, name);
		dlclose(library);
	}
	errno = function ? 0 : EOPNOTSUPP;
	return function;
}

struct ibv_cq *mt_mlx5_create_large_cq(struct ibv_context *context, uint32_t entries)
{
	__typeof__(mlx5dv_create_cq) *create = (__typeof__(create))find("mlx5dv_create_cq");
	struct ibv_cq_init_attr_ex attr = { .cqe = entries };
	struct mlx5dv_cq_init_attr mlx5 = { .comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
					    .cqe_size = 128 };

	return create ? ibv_cq_ex_to_cq(create(context, &attr, &mlx5)) : NULL;
}

static uint64_t dci_operations(bool atomics)
{
	return IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM | IBV_QP_EX_WITH_RDMA_WRITE |
	       IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ |
	       (atomics ? IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD :
			  0);
}

struct ibv_qp *mt_mlx5_create_qp(struct ibv_pd *pd, const struct ibv_qp_init_attr *attr,
				 struct mt_mlx5_qp_options options)
{
	__typeof__(mlx5dv_create_qp) *create = (__typeof__(create))find("mlx5dv_create_qp");
	struct ibv_qp_init_attr_ex extended = { .send_cq = attr->send_cq,
						.recv_cq = attr->recv_cq,
						.srq = attr->srq,
						.cap = attr->cap,
						.qp_type = attr->qp_type,
						.comp_mask = IBV_QP_INIT_ATTR_PD,
						.pd = pd };
	struct mlx5dv_qp_init_attr mlx5 = { 0 };

	if (options.out_of_order) {
		mlx5.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS;
		mlx5.create_flags = QP_CREATE_OOO_DP;
	}
	if (options.is_dci || options.is_dct) {
		extended.qp_type = IBV_QPT_DRIVER;
		extended.cap.max_recv_wr = extended.cap.max_recv_sge = 0;
		mlx5.comp_mask |= MLX5DV_QP_INIT_ATTR_MASK_DC;
		mlx5.dc_init_attr.dc_type = options.is_dct ? MLX5DV_DCTYPE_DCT : MLX5DV_DCTYPE_DCI;
	}
	if (options.is_dct) {
		extended.cap = (struct ibv_qp_cap){ 0 };
		mlx5.dc_init_attr.dct_access_key = DC_KEY;
	} else if (options.is_dci) {
		extended.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		extended.send_ops_flags = dci_operations(options.atomics);
	}
	return create ? create(pd->context, &extended, &mlx5) : NULL;
}

bool mt_mlx5_has_dc(struct ibv_pd *pd, bool large_cqes)
{
	struct ibv_cq *large = large_cqes ? mt_mlx5_create_large_cq(pd->context, 1) : NULL;
	struct ibv_cq *cq = large ? large : ibv_create_cq(pd->context, 1, NULL, NULL, 0);
	const struct ibv_qp_init_attr attr = { .send_cq = cq,
					       .recv_cq = cq,
					       .cap = { .max_send_wr = 1, .max_send_sge = 1 } };
	struct ibv_qp *qp =
		cq ? mt_mlx5_create_qp(pd, &attr, (struct mt_mlx5_qp_options){ .is_dci = true }) :
		     NULL;
	const bool has_dc = qp;

	if (qp)
		ibv_destroy_qp(qp);
	if (cq)
		ibv_destroy_cq(cq);
	return has_dc;
}

struct mt_dci mt_mlx5_dci_of(struct ibv_qp *qp)
{
	__typeof__(mlx5dv_qp_ex_from_ibv_qp_ex) *extend =
		(__typeof__(extend))find("mlx5dv_qp_ex_from_ibv_qp_ex");
	struct ibv_qp_ex *verbs = extend ? ibv_qp_to_qp_ex(qp) : NULL;

	return (struct mt_dci){ verbs, verbs ? extend(verbs) : NULL };
}

static void begin_request(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	qp->wr_id = wr->wr_id;
	qp->wr_flags = wr->send_flags & ~(unsigned int)IBV_SEND_INLINE;
	switch (wr->opcode) {
	case IBV_WR_SEND_WITH_IMM:
		ibv_wr_send_imm(qp, wr->imm_data);
		break;
	case IBV_WR_RDMA_WRITE:
		ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		break;
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		ibv_wr_rdma_write_imm(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, wr->imm_data);
		break;
	case IBV_WR_RDMA_READ:
		ibv_wr_rdma_read(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		ibv_wr_atomic_cmp_swp(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
				      wr->wr.atomic.compare_add, wr->wr.atomic.swap);
		break;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		ibv_wr_atomic_fetch_add(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
					wr->wr.atomic.compare_add);
		break;
	default:
		ibv_wr_send(qp);
	}
}

static void set_data(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	struct ibv_data_buf buffers[MT_REPLAY_SGE_MAX];

	if (!(wr->send_flags & IBV_SEND_INLINE) || !wr->num_sge) {
		ibv_wr_set_sge_list(qp, (size_t)wr->num_sge, wr->sg_list);
		return;
	}
	for (int i = 0; i < wr->num_sge; i++)
		buffers[i] = (struct ibv_data_buf){ (void *)(uintptr_t)wr->sg_list[i].addr,
						    wr->sg_list[i].length };
	ibv_wr_set_inline_data_list(qp, (size_t)wr->num_sge, buffers);
}

int mt_mlx5_post_dc(const struct mt_dci *dci, const struct ibv_send_wr *wrs,
		    const struct mt_destination *destinations)
{
	ibv_wr_start(dci->verbs);
	for (const struct ibv_send_wr *wr = wrs; wr; wr = wr->next, destinations++) {
		begin_request(dci->verbs, wr);
		mlx5dv_wr_set_dc_addr(dci->mlx5, destinations->ah, destinations->qpn, DC_KEY);
		set_data(dci->verbs, wr);
	}
	return ibv_wr_complete(dci->verbs);
}

bool mt_mlx5_has_data_direct(struct ibv_context *context)
{
	find_data_direct_fn *find_path =
		(find_data_direct_fn *)find("mlx5dv_get_data_direct_sysfs_path");
	char path[PATH_MAX];

	return find_path && !find_path(context, path, sizeof(path));
}

struct ibv_mr *mt_mlx5_register_data_direct(struct ibv_pd *pd, uint64_t offset, size_t bytes,
					    uint64_t iova, int dmabuf, int access)
{
	register_dmabuf_fn *register_dmabuf = (register_dmabuf_fn *)find("mlx5dv_reg_dmabuf_mr");

	return register_dmabuf ? register_dmabuf(pd, offset, bytes, iova, dmabuf, access,
						 REG_DMABUF_ACCESS_DATA_DIRECT) :
				 NULL;
}
