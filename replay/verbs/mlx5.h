/* What only libmlx5 offers. It is looked up at run time, so a replay works without it. */
#ifndef MT_REPLAY_VERBS_MLX5_H
#define MT_REPLAY_VERBS_MLX5_H

#include <infiniband/verbs.h>
#include <stdbool.h>

/* Each that creates something gives NULL and sets errno where the device or the library cannot. */
struct ibv_cq *mt_mlx5_create_large_cq(struct ibv_context *context, uint32_t entries);
struct ibv_qp *mt_mlx5_create_out_of_order_qp(struct ibv_pd *pd,
					      const struct ibv_qp_init_attr *attr);
bool mt_mlx5_has_data_direct(struct ibv_context *context);
struct ibv_mr *mt_mlx5_register_data_direct(struct ibv_pd *pd, uint64_t offset, size_t bytes,
					    uint64_t iova, int dmabuf, int access);

#endif
