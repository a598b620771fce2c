#include "replay/verbs/mlx5.h"

#include <dlfcn.h>
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <limits.h>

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

struct ibv_qp *mt_mlx5_create_out_of_order_qp(struct ibv_pd *pd,
					      const struct ibv_qp_init_attr *attr)
{
	__typeof__(mlx5dv_create_qp) *create = (__typeof__(create))find("mlx5dv_create_qp");
	struct ibv_qp_init_attr_ex extended = { .send_cq = attr->send_cq,
						.recv_cq = attr->recv_cq,
						.srq = attr->srq,
						.cap = attr->cap,
						.qp_type = attr->qp_type,
						.comp_mask = IBV_QP_INIT_ATTR_PD,
						.pd = pd };
	struct mlx5dv_qp_init_attr mlx5 = { .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
					    .create_flags = QP_CREATE_OOO_DP };

	return create ? create(pd->context, &extended, &mlx5) : NULL;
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
