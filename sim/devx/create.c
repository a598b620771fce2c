/* The firmware commands that make objects. */
#include <errno.h>

#include "sim/command.h"
#include "sim/devx/firmware.h"
#include "sim/events.h"
#include "sim/keys.h"

enum {
	MODE_PAGES = 1,
	MODE_RANGES = 2, /* KLM */
	MODE_EQUAL_RANGES = 3, /* KSM */
	WQ_LINKED = 0,
	WQ_CYCLIC = 1,
	RQ_OWN = 0,
	RQ_SHARED = 1,
	RQ_NONE = 3,
	ENTRY_BYTES = 16,
};

static void *find_pd(const struct sim_firmware_call *call, uint64_t number)
{
	return sim_object_find(call->context, SIM_PD, (uint32_t)number);
}

static void *find_cq(const struct sim_firmware_call *call, uint64_t number)
{
	return sim_object_at(call->context, SIM_TABLE_CQ, (uint32_t)number - SIM_FIRST_CQN);
}

static void *find_srq(const struct sim_firmware_call *call, uint64_t number)
{
	return sim_object_at(call->context, SIM_TABLE_RQ, (uint32_t)number - SIM_FIRST_SRQN);
}

/* The umem, if it holds the range, whose address is then set. */
static struct sim_object *locate(const struct sim_firmware_call *call, uint64_t id, uint64_t offset,
				 uint64_t bytes, uint64_t *address)
{
	struct sim_umem *umem = sim_object_find(call->context, SIM_UMEM, (uint32_t)id);

	if (!umem || offset > umem->length || bytes > umem->length - offset)
		return NULL;
	*address = umem->address + offset;
	return &umem->object;
}

/* The values of the four fields with which every command places a queue. */
struct location {
	uint64_t ring_umem;
	uint64_t ring_offset;
	uint64_t doorbell_umem;
	uint64_t doorbell_offset;
};

static int place(const struct sim_firmware_call *call, struct location from, uint64_t ring_bytes,
		 struct sim_placement *at)
{
	at->ring_umem = locate(call, from.ring_umem, from.ring_offset, ring_bytes, &at->ring);
	at->doorbell_umem = locate(call, from.doorbell_umem, from.doorbell_offset,
				   2 * sizeof(uint32_t), &at->doorbell);
	if ((ring_bytes && !at->ring_umem) || !at->doorbell_umem)
		return -ENOENT;
	return at->ring % MLX5_SEND_WQE_BB || at->doorbell % sizeof(uint32_t) ? -EINVAL : 0;
}

/* Both directions have the number of 32-byte halves in their low bits. */
static uint8_t scatter_bytes(uint64_t mode)
{
	return mode & 2 ? 64 : mode & 1 ? 32 : 0;
}

int sim_firmware_alloc_pd(struct sim_firmware_call *call)
{
	call->object = sim_object_new(call->context, SIM_PD, sizeof(*call->object));
	return call->object ? 0 : -ENOMEM;
}

static struct sim_mkey_context key_model(const uint8_t *mkc)
{
	bool indirect = sim_get(mkc, MKC_MODE) != MODE_PAGES;

	return (struct sim_mkey_context){
		.pd = (uint32_t)sim_get(mkc, MKC_PD),
		.access = (sim_get(mkc, MKC_LOCAL_WRITE) ? IBV_ACCESS_LOCAL_WRITE : 0) |
			  (sim_get(mkc, MKC_REMOTE_READ) ? IBV_ACCESS_REMOTE_READ : 0) |
			  (sim_get(mkc, MKC_REMOTE_WRITE) ? IBV_ACCESS_REMOTE_WRITE : 0) |
			  (sim_get(mkc, MKC_ATOMIC) ? IBV_ACCESS_REMOTE_ATOMIC : 0),
		.iova = sim_get(mkc, MKC_START),
		.length = sim_get(mkc, MKC_LENGTH),
		.indirect = indirect,
		.is_free = sim_get(mkc, MKC_FREE),
		.takes_umr = sim_get(mkc, MKC_MODE) == MODE_RANGES && sim_get(mkc, MKC_UMR),
		.takes_remote_invalidate = sim_get(mkc, MKC_REMOTE_INVALIDATE),
	};
}

static int set_list(const struct sim_firmware_call *call, struct sim_mr *mr)
{
	const uint8_t *mkc = call->in + MKC_AT;
	uint64_t count = sim_get(call->in, MKEY_LIST_COUNT);
	bool equal = sim_get(mkc, MKC_MODE) == MODE_EQUAL_RANGES;

	mr->max_extents = (uint32_t)sim_get(mkc, MKC_MAX_ENTRIES);
	if (mr->max_extents > SIM_MAX_EXTENTS ||
	    count > (call->in_bytes - CMD_CREATE_BYTES) / ENTRY_BYTES)
		return -EINVAL;
	return sim_key_set_list(mr, call->in + CMD_CREATE_BYTES, (uint32_t)count,
				equal ? UINT64_C(1) << sim_get(mkc, MKC_LOG_ENTITY_BYTES) : 0);
}

int sim_firmware_create_mkey(struct sim_firmware_call *call)
{
	const uint8_t *mkc = call->in + MKC_AT;
	struct sim_mkey_context model = key_model(mkc);
	struct sim_object *umem = NULL;
	struct sim_mr *mr;
	int ret;

	if (!sim_get(mkc, MKC_MODE) || sim_get(mkc, MKC_MODE_HIGH) || sim_get(mkc, MKC_SIGNATURE))
		return -EINVAL;
	if (!model.indirect) {
		umem = locate(call, sim_get(call->in, MKEY_UMEM),
			      sim_get(call->in, MKEY_UMEM_OFFSET), model.length, &model.address);
		if (!umem)
			return -ENOENT;
	}
	ret = sim_key_new(call->context, &model, &mr);
	if (ret)
		return ret;
	call->object = &mr->object;
	sim_object_use(&mr->object, umem);
	mr->shared->key = (mr->shared->key & ~0xffU) | (uint32_t)sim_get(mkc, MKC_LOW_BYTE);
	return model.indirect ? set_list(call, mr) : 0;
}

int sim_firmware_create_cq(struct sim_firmware_call *call)
{
	const uint8_t *cqc = call->in + CQC_AT;
	struct location from = { sim_get(call->in, CQ_RING_UMEM), sim_get(call->in, CQ_RING_OFFSET),
				 sim_get(cqc, CQC_DOORBELL_UMEM),
				 sim_get(cqc, CQC_DOORBELL_OFFSET) };
	struct sim_cq_spec spec = {
		.size = 1U << sim_get(cqc, CQC_LOG_SIZE),
		.cqe_bytes = 64U << sim_get(cqc, CQC_CQE_SIZE),
		.ignore_overrun = sim_get(cqc, CQC_IGNORE_OVERRUN),
	};
	struct sim_cq *cq;
	int ret;

	if (sim_get(cqc, CQC_COLLAPSED) || sim_get(cqc, CQC_COMPRESSED))
		return -EINVAL;
	ret = place(call, from, (uint64_t)spec.size * spec.cqe_bytes, &spec.at);
	if (!ret)
		ret = sim_cq_new(call->context, &spec, &cq);
	if (ret)
		return ret;
	sim_events_watch(cq);
	call->object = &cq->object;
	return 0;
}

int sim_firmware_create_rmp(struct sim_firmware_call *call)
{
	const uint8_t *wq = call->in + WQ_AT;
	uint64_t type = sim_get(wq, WQ_TYPE);
	bool bare = type == WQ_CYCLIC && sim_get(call->in + RMPC_AT, RMPC_NO_HEADER);
	struct location from = { sim_get(wq, WQ_RING_UMEM), sim_get(wq, WQ_RING_OFFSET),
				 sim_get(wq, WQ_DOORBELL_UMEM), sim_get(wq, WQ_DOORBELL_OFFSET) };
	struct sim_srq_spec spec = {
		.pd = find_pd(call, sim_get(wq, WQ_PD)),
		.size = 1U << sim_get(wq, WQ_LOG_SIZE),
		.stride = 1U << sim_get(wq, WQ_LOG_STRIDE),
		.header_bytes = bare ? 0 : sizeof(struct mlx5_wqe_srq_next_seg),
		.linked = type == WQ_LINKED,
	};
	int ret;

	if (type > WQ_CYCLIC)
		return -EINVAL;
	ret = place(call, from, (uint64_t)spec.size * spec.stride, &spec.at);
	if (!ret)
		ret = sim_srq_new(call->context, &spec, &call->object);
	if (!ret)
		((struct sim_rq_context *)call->object->entry)->limit =
			(uint32_t)sim_get(wq, WQ_LIMIT);
	return ret;
}

static struct sim_qp_spec qp_spec(const struct sim_firmware_call *call, const uint8_t *qpc)
{
	uint64_t service = sim_get(qpc, QPC_SERVICE);
	uint64_t rq_type = sim_get(qpc, QPC_RQ_TYPE);
	struct sim_qp_spec spec = {
		.pd = find_pd(call, sim_get(qpc, QPC_PD)),
		.srq = rq_type == RQ_SHARED ? find_srq(call, sim_get(qpc, QPC_SRQN)) : NULL,
		.send_cq = find_cq(call, sim_get(qpc, QPC_SEND_CQN)),
		.recv_cq = find_cq(call, sim_get(qpc, QPC_RECV_CQN)),
		.type = service < sizeof(sim_firmware_services) ? sim_firmware_services[service] :
								  0,
		.user_index = (uint32_t)sim_get(qpc, QPC_USER_INDEX),
		.send_blocks = sim_get(qpc, QPC_NO_SQ) ? 0 : 1U << sim_get(qpc, QPC_LOG_SQ_SIZE),
		.recv_count = rq_type == RQ_OWN ? 1U << sim_get(qpc, QPC_LOG_RQ_SIZE) : 0,
		.recv_shift = 4 + (uint32_t)sim_get(qpc, QPC_LOG_RQ_STRIDE),
		.send_scatter_bytes = scatter_bytes(sim_get(qpc, QPC_SEND_SCATTER)),
		.recv_scatter_bytes = scatter_bytes(sim_get(qpc, QPC_RECV_SCATTER)),
		.signature = sim_get(qpc, QPC_SIGNATURE),
	};

	/* A queue that is not there needs no CQ. */
	if (rq_type == RQ_NONE && !spec.recv_cq)
		spec.recv_cq = spec.send_cq;
	if (!spec.send_blocks && !spec.send_cq)
		spec.send_cq = spec.recv_cq;
	return spec;
}

int sim_firmware_create_qp(struct sim_firmware_call *call)
{
	const uint8_t *qpc = call->in + QPC_AT;
	uint64_t rq_type = sim_get(qpc, QPC_RQ_TYPE);
	struct location from = { sim_get(call->in, QP_RING_UMEM), sim_get(call->in, QP_RING_OFFSET),
				 sim_get(qpc, QPC_DOORBELL_UMEM),
				 sim_get(qpc, QPC_DOORBELL_OFFSET) };
	struct sim_qp_spec spec = qp_spec(call, qpc);
	struct sim_qp *qp;
	int ret;

	/* The device watches doorbell records, so it cannot serve a QP that has none. */
	if (!spec.type || sim_get(qpc, QPC_SEND_DOORBELL_MODE) ||
	    (rq_type != RQ_OWN && rq_type != RQ_NONE && !spec.srq))
		return -EINVAL;
	ret = place(call, from, sim_qp_ring_bytes(&spec), &spec.at);
	if (!ret)
		ret = sim_qp_new(call->context, &spec, &qp);
	if (!ret)
		call->object = &qp->object;
	return ret;
}

/* A DC target is ready as soon as it is made. */
int sim_firmware_create_dct(struct sim_firmware_call *call)
{
	const uint8_t *dctc = call->in + DCTC_AT;
	struct sim_cq *cq = find_cq(call, sim_get(dctc, DCTC_CQN));
	struct sim_qp_spec spec = {
		.pd = find_pd(call, sim_get(dctc, DCTC_PD)),
		.srq = find_srq(call, sim_get(dctc, DCTC_SRQN)),
		.send_cq = cq,
		.recv_cq = cq,
		.dc_key = sim_get(dctc, DCTC_KEY),
		.type = SIM_QPT_DCT,
		.user_index = (uint32_t)sim_get(dctc, DCTC_USER_INDEX),
		.recv_scatter_bytes = scatter_bytes(sim_get(dctc, DCTC_SCATTER)),
	};
	struct ib_uverbs_modify_qp ready = {
		.attr_mask = IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS |
			     IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER,
		.qp_state = IBV_QPS_RTR,
		.pkey_index = (uint16_t)sim_get(dctc, DCTC_PKEY_INDEX),
		.port_num = (uint8_t)sim_get(dctc, DCTC_PORT),
		.qp_access_flags = sim_firmware_rights(sim_get(dctc, DCTC_RIGHTS)),
		.path_mtu = (uint8_t)sim_get(dctc, DCTC_MTU),
		.min_rnr_timer = (uint8_t)sim_get(dctc, DCTC_MIN_RNR_TIMER),
	};
	struct sim_qp *qp;
	int ret = sim_qp_new(call->context, &spec, &qp);

	if (ret)
		return ret;
	call->object = &qp->object;
	return sim_qp_change(qp, &ready);
}
