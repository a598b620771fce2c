/*
 * Preloaded, it makes the software device seem to offer ECE and Data Direct. It shows what a replay
 * asks for, and nothing of what a NIC would do with it.
 */
#include <infiniband/verbs.h>
#include <stdio.h>

#define OFFERED_ECE 0x30000003U

int mlx5dv_get_data_direct_sysfs_path(struct ibv_context *context, char *path, size_t size);
struct ibv_mr *mlx5dv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t bytes, uint64_t iova,
				    int fd, int access, int mlx5_access);

int ibv_query_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	(void)qp;
	*ece = (struct ibv_ece){ .vendor_id = 0x15b3, .options = OFFERED_ECE };
	return 0;
}

int ibv_set_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	fprintf(stderr, "ECE %#x of vendor %#x in state %d\n", ece->options, ece->vendor_id,
		qp->state);
	return 0;
}

int mlx5dv_get_data_direct_sysfs_path(struct ibv_context *context, char *path, size_t size)
{
	(void)context;
	snprintf(path, size, "/devices/pci0000:00");
	return 0;
}

struct ibv_mr *mlx5dv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t bytes, uint64_t iova,
				    int fd, int access, int mlx5_access)
{
	fprintf(stderr, "mlx5 access %d\n", mlx5_access);
	return ibv_reg_dmabuf_mr(pd, offset, bytes, iova, fd, access);
}
