/* A command on its way to the kernel, in one form whether it goes by write() or by ioctl(). */
#ifndef MT_CAPTURE_SHIM_COMMAND_H
#define MT_CAPTURE_SHIM_COMMAND_H

#include <infiniband/verbs.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "hw/devx.h"
#include "trace/data.h"
#include "trace/record.h"

enum {
	SHIM_WORK_QUEUE = MT_KIND_COUNT, /* the trace only says that it exists */
	SHIM_DEVX_OBJECT, /* until its command is rewritten; see devx.h */
	/* Of these, only a command that fails is recorded. */
	SHIM_UMEM,
	SHIM_ADDRESS_HANDLE,
	SHIM_PD,
	SHIM_CHANNEL,
	SHIM_WINDOW,
	SHIM_XRC_DOMAIN,
	SHIM_FLOW,
	SHIM_MULTICAST,
};

struct shim_command {
	enum mt_event event;
	uint8_t kind; /* MT_CQ, MT_QP, MT_SRQ, MT_MR or one of the above */
	uint32_t handle; /* of what is changed or destroyed, or once answered, of what was made */
	bool dmabuf, data_direct, underlay, is_devx;
	struct mt_devx_bytes devx; /* the firmware's command, in the caller's memory */

	/* What a command lacks is zero. The answers are there only once it has returned. */
	union {
		struct ib_uverbs_ex_create_cq create_cq;
		struct ib_uverbs_ex_create_qp create_qp;
		struct ib_uverbs_create_xsrq create_srq;
		struct ib_uverbs_reg_mr reg_mr;
		struct ib_uverbs_rereg_mr rereg_mr;
		struct ib_uverbs_modify_qp modify_qp;
		struct ib_uverbs_modify_srq modify_srq;
		struct ib_uverbs_resize_cq resize_cq;
		struct ib_uverbs_create_ah create_ah;
		uint8_t bytes[sizeof(struct ib_uverbs_modify_qp)];
	} in;
	union {
		struct ib_uverbs_create_cq_resp create_cq;
		struct ib_uverbs_resize_cq_resp resize_cq;
		struct ib_uverbs_create_qp_resp create_qp;
		struct ib_uverbs_create_srq_resp create_srq;
		struct ib_uverbs_reg_mr_resp reg_mr;
		struct ib_uverbs_rereg_mr_resp rereg_mr;
		uint8_t bytes[sizeof(struct ib_uverbs_create_qp_resp)];
	} out;
	/* The provider's part. These layouts hold only if it is mlx5. */
	union {
		struct mlx5_ib_create_cq create_cq;
		struct mlx5_ib_resize_cq resize_cq;
		struct mlx5_ib_create_qp create_qp;
		struct mlx5_ib_create_srq create_srq;
		struct mlx5_ib_modify_qp modify_qp;
	} driver_in;
	uint32_t driver_number; /* of a CQ, an SRQ, a PD, a umem or a DEVX object */
	uint32_t dct_number; /* in the answer to a DCT's move to RTR */
	uint32_t granted_ece; /* in the answer to a QP's change */
};

static inline bool shim_command_resets(const struct shim_command *command)
{
	return command->kind == MT_QP && command->event == MT_MODIFY &&
	       command->in.modify_qp.attr_mask & IBV_QP_STATE &&
	       command->in.modify_qp.qp_state == IBV_QPS_RESET;
}

/* Both return false for a command that is not about anything that is recorded. */
bool shim_command_from_write(struct shim_command *command, const void *bytes, size_t size,
			     bool answered);
bool shim_command_from_ioctl(struct shim_command *command, const struct ib_uverbs_ioctl_hdr *header,
			     bool answered);

#endif
