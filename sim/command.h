/*
 * The kernel's commands. Whichever way one comes in (write, extended write, ioctl), it is copied
 * into a struct sim_call, so each has one handler, and structures of any length are safe to use.
 */
#ifndef SIM_COMMAND_H
#define SIM_COMMAND_H

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stddef.h>
#include <stdint.h>

#include "sim/objects.h"

/* The kernel's structures end in an empty array for the driver's part, which we keep apart. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wgnu-variable-sized-type-not-at-end"
#endif

/* Of the mlx5 driver's ABI, and newer than the headers of some distributions. */
enum {
	SIM_QUERY_DEVICE_OOO_DP = 1 << 4,
	SIM_MODIFY_QP_OOO_DP = 1 << 0,
	SIM_METHOD_DATA_DIRECT_PATH = (1 << UVERBS_ID_NS_SHIFT) + 1,
	SIM_ATTR_DATA_DIRECT_PATH = 1 << UVERBS_ID_NS_SHIFT,
	SIM_ATTR_REG_DMABUF_ACCESS = 1 << UVERBS_ID_NS_SHIFT,
	SIM_REG_DMABUF_DATA_DIRECT = 1 << 0,
};

/* The caller's memory. */
struct sim_bytes {
	void *data;
	size_t length;
};

struct sim_call {
	struct sim_context *context;
	/* A plain command starts with its response's address, which the extended form lacks. */
	union {
		struct ib_uverbs_query_port query_port;
		struct ib_uverbs_reg_mr reg_mr;
		struct ib_uverbs_create_ah create_ah;
		struct ib_uverbs_ex_create_cq create_cq;
		struct ib_uverbs_resize_cq resize_cq;
		struct ib_uverbs_ex_create_qp create_qp;
		struct ib_uverbs_ex_modify_qp modify_qp;
		struct ib_uverbs_query_qp query_qp;
		struct ib_uverbs_create_xsrq create_xsrq;
		struct ib_uverbs_create_srq create_srq;
		struct ib_uverbs_modify_srq modify_srq;
		struct ib_uverbs_query_srq query_srq;
		uint32_t handle; /* of the object to destroy */
		struct {
			uint64_t offset;
			uint64_t length;
			uint64_t iova;
			uint32_t pd_handle;
			uint32_t access;
			uint32_t driver_access;
			int32_t fd;
		} reg_dmabuf;
		struct {
			uint32_t port;
			uint32_t index;
			uint32_t flags;
			uint32_t entry_bytes;
		} query_gid;
		struct {
			uint32_t handle;
			struct sim_bytes command;
			struct sim_bytes answer;
		} devx;
		struct {
			uint64_t address;
			uint64_t length;
			uint32_t access;
		} reg_umem;
		struct {
			uint32_t handle;
			int32_t channel_fd;
			struct sim_bytes types;
			struct sim_bytes eventfd;
			uint64_t cookie;
		} subscribe;
		struct sim_bytes path; /* to fill in */
		uint32_t word; /* flags, or an index */
	} in;
	union {
		struct ib_uverbs_get_context_resp get_context;
		struct ib_uverbs_ex_query_device_resp query_device;
		struct ib_uverbs_query_port_resp_ex query_port;
		struct ib_uverbs_reg_mr_resp reg_mr;
		struct ib_uverbs_ex_create_cq_resp create_cq;
		struct ib_uverbs_resize_cq_resp resize_cq;
		struct ib_uverbs_destroy_cq_resp destroy_cq;
		struct ib_uverbs_ex_create_qp_resp create_qp;
		struct ib_uverbs_query_qp_resp query_qp;
		struct ib_uverbs_create_srq_resp create_srq;
		struct ib_uverbs_query_srq_resp query_srq;
		uint32_t word; /* a new handle or descriptor, or a count of events */
		struct {
			uint32_t comp_vectors;
			uint64_t core_support;
		} open;
		struct {
			uint32_t handle;
			uint32_t page_id;
			uint32_t mmap_bytes;
			uint64_t mmap_offset;
		} uar;
		struct {
			uint32_t key;
			uint64_t length;
			uint64_t iova;
		} query_mr;
		struct {
			struct ib_uverbs_gid_entry entries[SIM_GID_TABLE_LENGTH];
			uint64_t count;
		} gids;
	} out;
	union {
		struct mlx5_ib_alloc_ucontext_req_v2 get_context;
		struct mlx5_ib_create_cq create_cq;
		struct mlx5_ib_resize_cq resize_cq;
		struct mlx5_ib_create_qp create_qp;
		struct mlx5_ib_modify_qp modify_qp;
		struct mlx5_ib_create_srq create_srq;
	} driver_in;
	union {
		struct mlx5_ib_alloc_ucontext_resp get_context;
		struct mlx5_ib_query_device_resp query_device;
		struct mlx5_ib_create_ah_resp create_ah;
		struct mlx5_ib_create_qp_resp create_qp;
		struct mlx5_ib_modify_qp_resp modify_qp;
		uint32_t number; /* of a new PD, CQ or SRQ */
	} driver_out;
	int32_t event_fd; /* for a new queue's asynchronous events, or 0 */
	size_t out_room; /* how much of `out` the caller has room for */
};

/* One of the write ABI's commands, taken apart. */
struct sim_write_command {
	uint32_t number;
	struct sim_bytes in;
	struct sim_bytes out;
	struct sim_bytes driver_in;
	struct sim_bytes driver_out;
};

int sim_command_write(struct sim_context *context, const void *data, size_t bytes);
int sim_command_invoke(struct sim_context *context, const struct sim_write_command *command);
int sim_command_ioctl(struct sim_context *context, struct ib_uverbs_ioctl_hdr *header);

/* Runs a handler, holding our own node. */
int sim_command_run(int (*handler)(struct sim_call *call), struct sim_call *call);

/* Copies as much as fits, and zeroes the rest of the target. */
void sim_copy_padded(void *to, size_t to_bytes, const void *from, size_t from_bytes);

/* Destroys the object that in.handle names, and reports the events that the program has read. */
int sim_destroy(struct sim_call *call, enum sim_kind kind);

/* cmd_device.c */
int sim_open_context(struct sim_call *call);
int sim_open_async(struct sim_call *call);
int sim_get_context(struct sim_call *call);
int sim_query_context(struct sim_call *call);
int sim_alloc_uar(struct sim_call *call);
int sim_free_uar(struct sim_call *call);
int sim_query_device(struct sim_call *call);
int sim_query_data_direct(struct sim_call *call);
int sim_query_port(struct sim_call *call);
int sim_query_gid(struct sim_call *call);
int sim_query_gid_table(struct sim_call *call);
int sim_create_ah(struct sim_call *call);
int sim_destroy_ah(struct sim_call *call);

/* cmd_memory.c */
int sim_alloc_pd(struct sim_call *call);
int sim_dealloc_pd(struct sim_call *call);
int sim_query_pd(struct sim_call *call);
int sim_query_mr(struct sim_call *call);
int sim_reg_mr(struct sim_call *call);
int sim_reg_dmabuf_mr(struct sim_call *call);
int sim_dereg_mr(struct sim_call *call);

/* cmd_cq.c */
int sim_create_channel(struct sim_call *call);
void sim_watch_clock(struct sim_context *context, uint64_t user_handle);
int sim_create_cq(struct sim_call *call);
int sim_resize_cq(struct sim_call *call);
int sim_destroy_cq(struct sim_call *call);

/* cmd_qp.c */
int sim_create_qp(struct sim_call *call);
int sim_query_qp(struct sim_call *call);
int sim_destroy_qp(struct sim_call *call);

/* cmd_modify_qp.c */
int sim_modify_qp(struct sim_call *call);

/* Sets the attributes and goes to request->qp_state. The caller has checked the transition. */
int sim_qp_change(struct sim_qp *qp, const struct ib_uverbs_modify_qp *request);

/* cmd_srq.c */
int sim_create_srq(struct sim_call *call);
int sim_create_xsrq(struct sim_call *call);
int sim_modify_srq(struct sim_call *call);
int sim_query_srq(struct sim_call *call);
int sim_destroy_srq(struct sim_call *call);

/* devx/methods.c */
int sim_devx_other(struct sim_call *call);
int sim_devx_create(struct sim_call *call);
int sim_devx_modify(struct sim_call *call);
int sim_devx_query(struct sim_call *call);
int sim_devx_destroy(struct sim_call *call);
int sim_devx_reg_umem(struct sim_call *call);
int sim_devx_dereg_umem(struct sim_call *call);
int sim_devx_query_uar(struct sim_call *call);
int sim_devx_query_eqn(struct sim_call *call);
int sim_devx_open_channel(struct sim_call *call);
int sim_devx_subscribe(struct sim_call *call);

static inline uint32_t sim_round_up_power_of_2(uint32_t value)
{
	return value <= 1 ? 1 : 1U << (32 - __builtin_clz(value - 1));
}

#endif
