/* Commands about the device and its port: contexts, queries and address handles. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "sim/clock.h"
#include "sim/command.h"
#include "sim/events.h"
#include "sim/registers.h"
#include "sim/settings.h"

enum {
	VENDOR_MELLANOX = 0x02c9,
	/* perftest picks its posting API and its inline sizes by this. */
	PART_CONNECTX_5 = 4119,
	UAR_BYTES_LOG = 12,
	BFREGS_PER_UAR = 2,
	PHYS_STATE_LINK_UP = 5,
	SPEED_NDR = 128,
	/* In the answer to a query of the port. Older headers call these bytes reserved. */
	SPEED_EX_AT = offsetof(struct ib_uverbs_query_port_resp_ex, port_cap_flags2) + 4,
};

/* A context with no doorbell registers of its own allocates their pages as it needs them. */
static void describe_context(struct sim_call *call, uint32_t bfregs)
{
	uint32_t uars_per_page = (uint32_t)sysconf(_SC_PAGESIZE) >> UAR_BYTES_LOG;
	uint32_t bfregs_per_page = uars_per_page * BFREGS_PER_UAR;

	call->out.open.comp_vectors = SIM_COMPLETION_VECTORS;
	call->out.open.core_support = IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS;
	call->driver_out.get_context = (struct mlx5_ib_alloc_ucontext_resp){
		.qp_tab_size = 1 << 18,
		.bf_reg_size = 512,
		.tot_bfregs = (bfregs + bfregs_per_page - 1) / bfregs_per_page * bfregs_per_page,
		.cache_line_size = 64,
		.max_sq_desc_sz = SIM_MAX_SEND_WQE_BYTES,
		.max_rq_desc_sz = SIM_MAX_RECV_WQE_BYTES,
		.max_send_wqebb = SIM_MAX_QUEUE_DEPTH,
		.max_recv_wr = SIM_MAX_QUEUE_DEPTH,
		.max_srq_recv_wr = SIM_MAX_QUEUE_DEPTH,
		.num_ports = 1,
		.comp_mask = MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_CORE_CLOCK_OFFSET,
		.response_length = sizeof(struct mlx5_ib_alloc_ucontext_resp),
		.cqe_version = 1,
		.cmds_supp_uhw =
			MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE | MLX5_USER_CMDS_SUPP_UHW_CREATE_AH,
		.clock_info_versions = 1 << MLX5_IB_CLOCK_INFO_V1,
		.log_uar_size = UAR_BYTES_LOG,
		.num_uars_per_page = uars_per_page,
		.num_dyn_bfregs = !bfregs ? 0 : SIM_PAGES_PER_COMMAND * bfregs_per_page,
	};
	if (sim_settings.features & SIM_ECE)
		call->driver_out.get_context.comp_mask |= MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_ECE;
	/* As Linux does where pages are larger than 4 KiB. */
	if (sim_settings.clock == SIM_CLOCK_UNREADABLE)
		call->driver_out.get_context.comp_mask &=
			~MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_CORE_CLOCK_OFFSET;
}

int sim_open_context(struct sim_call *call)
{
	const struct mlx5_ib_alloc_ucontext_req_v2 *request = &call->driver_in.get_context;
	struct sim_context *context = call->context;
	int ret;

	if (context->ready)
		return -EINVAL;
	/* libmlx5 asks for DEVX first, and does without unless the program asked too. */
	context->devx = request->flags & MLX5_IB_ALLOC_UCTX_DEVX;
	if (context->devx && sim_settings.write_abi)
		return -EOPNOTSUPP;
	ret = sim_registers_attach(context->fd, &context->position);
	if (ret)
		return ret;
	context->ready = true;
	context->dynamic_uars = request->lib_caps & MLX5_LIB_CAP_DYN_UAR && !sim_settings.write_abi;
	describe_context(call, context->dynamic_uars ? 0 : request->total_num_bfregs);
	return 0;
}

/* For ibv_import_device(). */
int sim_query_context(struct sim_call *call)
{
	describe_context(call, 0);
	return call->context->dynamic_uars ? 0 : -EOPNOTSUPP;
}

/* Nothing reads doorbell registers, so all are the same page. */
int sim_alloc_uar(struct sim_call *call)
{
	struct sim_object *uar = sim_object_new(call->context, SIM_UAR, sizeof(*uar));

	if (!uar)
		return -ENOMEM;
	call->out.uar.handle = uar->handle;
	call->out.uar.page_id = uar->handle;
	call->out.uar.mmap_bytes = (uint32_t)sysconf(_SC_PAGESIZE);
	return 0;
}

int sim_free_uar(struct sim_call *call)
{
	return sim_destroy(call, SIM_UAR);
}

int sim_open_async(struct sim_call *call)
{
	struct sim_channel *channel;
	int ret = sim_channel_open(call->context, &channel);

	if (ret)
		return ret;
	if (!call->context->async)
		call->context->async = channel;
	call->out.word = (uint32_t)channel->program_fd;
	return 0;
}

/* The write ABI does both at once. */
int sim_get_context(struct sim_call *call)
{
	int ret = sim_open_context(call);

	if (!ret)
		ret = sim_open_async(call);
	call->out.get_context.num_comp_vectors = SIM_COMPLETION_VECTORS;
	return ret;
}

int sim_query_device(struct sim_call *call)
{
	struct ib_uverbs_ex_query_device_resp *response = &call->out.query_device;

	response->base = (struct ib_uverbs_query_device_resp){
		.fw_ver = 1, /* 0.0.0001, which no NIC has */
		.node_guid = htobe64(SIM_GUID),
		.sys_image_guid = htobe64(SIM_GUID),
		.max_mr_size = UINT64_MAX,
		.page_size_cap = ~UINT64_C(0xfff),
		.vendor_id = VENDOR_MELLANOX,
		.vendor_part_id = PART_CONNECTX_5,
		.max_qp = SIM_QPS,
		.max_qp_wr = SIM_MAX_QUEUE_DEPTH,
		.device_cap_flags = IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN,
		.max_sge = 30,
		.max_sge_rd = 30,
		.max_cq = SIM_CQS,
		.max_cqe = SIM_MAX_CQES,
		.max_mr = SIM_MKEYS,
		.max_pd = 1 << 20,
		.max_qp_rd_atom = SIM_MAX_READ_DEPTH,
		.max_res_rd_atom = SIM_MAX_READ_DEPTH * SIM_QPS,
		.max_qp_init_rd_atom = SIM_MAX_READ_DEPTH,
		.atomic_cap = IBV_ATOMIC_HCA,
		.max_ah = INT32_MAX,
		.max_srq = SIM_RQS,
		.max_srq_wr = SIM_MAX_QUEUE_DEPTH - 1,
		.max_srq_sge = SIM_MAX_RECV_WQE_BYTES / 16 - 1,
		.max_pkeys = sim_port_pkey_count(sim_settings.roce),
		.local_ca_ack_delay = 16,
		.phys_port_cnt = 1,
	};
	response->response_length =
		call->out_room < sizeof(*response) ? call->out_room : sizeof(*response);
	response->timestamp_mask = INT64_MAX;
	response->hca_core_clock = SIM_CLOCK_KHZ;
	response->device_cap_flags_ex = response->base.device_cap_flags;
	call->driver_out.query_device.response_length = sizeof(call->driver_out.query_device);
	if (sim_settings.features & SIM_OUT_OF_ORDER)
		call->driver_out.query_device.flags |= SIM_QUERY_DEVICE_OOO_DP;
	return 0;
}

int sim_query_data_direct(struct sim_call *call)
{
	static const char path[] = "/devices/pciffff:01/ffff:01:00.0";

	if (!(sim_settings.features & SIM_DATA_DIRECT))
		return -ENODEV;
	if (call->in.path.length < sizeof(path))
		return -ENOSPC;
	memcpy(call->in.path.data, path, sizeof(path));
	return 0;
}

int sim_query_port(struct sim_call *call)
{
	const struct sim_rate rate = sim_port_rate(sim_settings.gbps);
	bool roce = sim_settings.roce;

	if (call->in.query_port.port_num != SIM_PORT)
		return -EINVAL;
	call->out.query_port.legacy_resp = (struct ib_uverbs_query_port_resp){
		.port_cap_flags = roce ? IB_UVERBS_PCF_IP_BASED_GIDS : 0,
		.max_msg_sz = SIM_MAX_MESSAGE_BYTES,
		.gid_tbl_len = SIM_GID_TABLE_LENGTH,
		.pkey_tbl_len = sim_port_pkey_count(roce),
		.lid = roce ? 0 : SIM_LID,
		.sm_lid = roce ? 0 : SIM_LID,
		.state = IBV_PORT_ACTIVE,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = IBV_MTU_4096,
		.max_vl_num = 1,
		.active_width = rate.width,
		.active_speed = rate.speed < SPEED_NDR ? rate.speed : SPEED_NDR,
		.phys_state = PHYS_STATE_LINK_UP,
		.link_layer = roce ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND,
		.flags = roce ? IB_UVERBS_QPF_GRH_REQUIRED : 0,
	};
	memcpy((char *)&call->out.query_port + SPEED_EX_AT, &rate.speed, sizeof(rate.speed));
	return 0;
}

static bool describe_gid(uint32_t index, struct ib_uverbs_gid_entry *entry)
{
	const struct sim_gid *gid = sim_port_gid(sim_settings.roce, index);

	if (!gid)
		return false;
	memcpy(entry->gid, gid->raw, sizeof(entry->gid));
	entry->gid_index = index;
	entry->port_num = SIM_PORT;
	entry->gid_type = gid->type;
	return true;
}

int sim_query_gid(struct sim_call *call)
{
	if (call->in.query_gid.flags || call->in.query_gid.port != SIM_PORT ||
	    call->in.query_gid.index >= SIM_GID_TABLE_LENGTH)
		return -EINVAL;
	return describe_gid(call->in.query_gid.index, call->out.gids.entries) ? 0 : -ENODATA;
}

int sim_query_gid_table(struct sim_call *call)
{
	struct ib_uverbs_gid_entry *entries = call->out.gids.entries;
	uint32_t count = 0;

	while (count < SIM_GID_TABLE_LENGTH && describe_gid(count, &entries[count]))
		count++;
	call->out.gids.count = count;
	if (call->in.query_gid.flags || call->in.query_gid.entry_bytes != sizeof(*entries) ||
	    call->out_room < count * sizeof(*entries))
		return -EINVAL;
	return 0;
}

/* libmlx5 makes InfiniBand's by itself. For RoCE it needs the peer's MAC address. */
int sim_create_ah(struct sim_call *call)
{
	const struct ib_uverbs_create_ah *request = &call->in.create_ah;
	struct sim_object *pd = sim_object_find(call->context, SIM_PD, request->pd_handle);
	struct sim_object *ah;

	if (!pd || request->attr.port_num != SIM_PORT ||
	    !sim_port_gid(sim_settings.roce, request->attr.grh.sgid_index))
		return -EINVAL;
	ah = sim_object_new(call->context, SIM_AH, sizeof(*ah));
	if (!ah)
		return -ENOMEM;
	sim_object_use(ah, pd);
	call->out.word = ah->handle;
	call->driver_out.create_ah = (struct mlx5_ib_create_ah_resp){
		.response_length = sizeof(struct mlx5_ib_create_ah_resp),
		.dmac = { 0x02, 'S', 'I', 'M', 0, 1 },
	};
	return 0;
}

int sim_destroy_ah(struct sim_call *call)
{
	return sim_destroy(call, SIM_AH);
}
