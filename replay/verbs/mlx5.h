/* What only libmlx5 offers. It is looked up at run time, so a replay works without it. */
#ifndef MT_REPLAY_VERBS_MLX5_H
#define MT_REPLAY_VERBS_MLX5_H

#include <infiniband/verbs.h>
#include <stdbool.h>

/* Where a request of a QP that is not connected goes. */
struct mt_destination {
	struct ibv_ah *ah;
	uint32_t qpn;
};

/* A DC initiator takes requests only through these. */
struct mt_dci {
	struct ibv_qp_ex *verbs;
	struct mlx5dv_qp_ex *mlx5;
};

/* What ibv_create_qp() cannot ask for. */
struct mt_mlx5_qp_options {
	bool out_of_order;
	bool is_dci, is_dct;
	bool atomics; /* of a DCI */
};

/* Each that creates something gives NULL and sets errno where the device or the library cannot. */
struct ibv_cq *mt_mlx5_create_large_cq(struct ibv_context *context, uint32_t entries);
struct ibv_qp *mt_mlx5_create_qp(struct ibv_pd *pd, const struct ibv_qp_init_attr *attr,
				 struct mt_mlx5_qp_options options);
/* No query tells, so it tries to create an initiator, on a CQ of that kind. */
bool mt_mlx5_has_dc(struct ibv_pd *pd, bool large_cqes);
struct mt_dci mt_mlx5_dci_of(struct ibv_qp *qp);
/* As ibv_post_send(), with a destination for each request. It posts all of them or none. */
int mt_mlx5_post_dc(const struct mt_dci *dci, const struct ibv_send_wr *wrs,
		    const struct mt_destination *destinations);
bool mt_mlx5_has_data_direct(struct ibv_context *context);
struct ibv_mr *mt_mlx5_register_data_direct(struct ibv_pd *pd, uint64_t offset, size_t bytes,
					    uint64_t iova, int dmabuf, int access);

#endif
