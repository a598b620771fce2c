/* The DEVX commands that make a queue or a key. */
#include "capture/shim/devx.h"
#include "capture/shim/queue.h"
#include "capture/shim/umem.h"

#define GET(field) mt_devx_get(command->devx, field)
#define GET32(field) ((uint32_t)GET(field))
#define DOORBELL_BYTES 8
#define NO_HANDLE UINT32_MAX

static uint32_t handle_of(const struct shim_context *context, uint8_t kind, uint32_t number)
{
	shim_enter();

	const struct shim_object *object = shim_find_number(context, kind, number);
	const uint32_t handle = object ? object->handle : NO_HANDLE;

	shim_leave();
	return handle;
}

/* Where a command says that a ring and its doorbell record are. */
struct ring_fields {
	enum mt_devx_field umem, offset, doorbell_umem, doorbell_offset;
};

static const struct ring_fields cq_ring = { MT_CQ_UMEM_ID, MT_CQ_UMEM_OFFSET, MT_CQC_DBR_UMEM_ID,
					    MT_CQC_DBR_ADDR };
static const struct ring_fields qp_ring = { MT_QP_UMEM_ID, MT_QP_UMEM_OFFSET, MT_QPC_DBR_UMEM_ID,
					    MT_QPC_DBR_ADDR };
static const struct ring_fields wq_ring = { MT_WQ_UMEM_ID, MT_WQ_UMEM_OFFSET, MT_WQ_DBR_UMEM_ID,
					    MT_WQ_DBR_ADDR };

/* Both are 0 unless both are in host memory. */
struct ring_place {
	uint64_t entries, doorbell;
};

static struct ring_place find_ring(const struct shim_context *context,
				   const struct shim_command *command,
				   const struct ring_fields *fields, uint64_t bytes)
{
	const struct ring_place place = {
		shim_umem_address(context, GET32(fields->umem), GET(fields->offset), bytes),
		shim_umem_address(context, GET32(fields->doorbell_umem),
				  GET(fields->doorbell_offset), DOORBELL_BYTES),
	};

	/* Asking the kernel is slow with thousands of QPs, and UCX's CPU writes these rings. */
	if (place.entries && place.doorbell &&
	    (shim_self.in_ucx ||
	     (shim_is_host_memory((const void *)(uintptr_t)place.entries, bytes) &&
	      shim_is_host_memory((const void *)(uintptr_t)place.doorbell, DOORBELL_BYTES))))
		return place;
	return (struct ring_place){ 0 };
}

static void as_cq(const struct shim_context *context, struct shim_command *command)
{
	struct mlx5_ib_create_cq *driver = &command->driver_in.create_cq;
	const uint64_t slots = UINT64_C(1) << GET(MT_CQC_LOG_CQ_SIZE);

	command->kind = MT_CQ;
	command->in.create_cq.comp_channel = -1;
	command->out.create_cq.cqe = (uint32_t)(slots - 1);
	driver->cqe_size = GET(MT_CQC_CQE_SZ) ? 128 : 64;
	if (GET(MT_CQC_COLLAPSED) || GET(MT_CQC_CQE_COMP_EN))
		return;

	const struct ring_place place =
		find_ring(context, command, &cq_ring, slots * driver->cqe_size);

	driver->buf_addr = place.entries;
	driver->db_addr = place.doorbell;
}

/* What the commands for a QP, a DCT, an SQ and an RQ have in common. */
struct qp_facts {
	uint8_t type; /* enum ibv_qp_type */
	uint32_t send_cqn, recv_cqn, srqn; /* or MT_NO_NUMBER */
	uint32_t user_index;
	uint32_t send_blocks, recv_slots, recv_shift;
	const struct ring_fields *ring; /* NULL if it has none that can be followed */
};

static void as_qp(const struct shim_context *context, struct shim_command *command,
		  const struct qp_facts *facts)
{
	struct ib_uverbs_ex_create_qp *in = &command->in.create_qp;
	struct mlx5_ib_create_qp *driver = &command->driver_in.create_qp;
	const uint64_t bytes = ((uint64_t)facts->recv_slots << facts->recv_shift) +
			       (uint64_t)facts->send_blocks * MT_WQE_BLOCK_BYTES;

	command->kind = MT_QP;
	command->out.create_qp.qpn = command->driver_number;
	in->qp_type = facts->type;
	in->send_cq_handle = handle_of(context, MT_CQ, facts->send_cqn);
	in->recv_cq_handle = handle_of(context, MT_CQ, facts->recv_cqn);
	in->is_srq = facts->srqn != MT_NO_NUMBER;
	in->srq_handle = handle_of(context, MT_SRQ, facts->srqn);
	in->max_send_wr = driver->sq_wqe_count = facts->send_blocks;
	in->max_recv_wr = driver->rq_wqe_count = facts->recv_slots;
	driver->rq_wqe_shift = facts->recv_shift;
	driver->uidx = facts->user_index;
	if (!facts->ring || !bytes)
		return;

	const struct ring_place place = find_ring(context, command, facts->ring, bytes);

	driver->buf_addr = driver->sq_buf_addr = place.entries;
	driver->db_addr = place.doorbell;
}

static struct qp_facts facts_of_qp(const struct shim_command *command)
{
	static const uint8_t types[] = {
		[MT_ST_RC] = IBV_QPT_RC,
		[MT_ST_UC] = IBV_QPT_UC,
		[MT_ST_UD] = IBV_QPT_UD,
		[MT_ST_XRC] = IBV_QPT_XRC_SEND,
	};
	const uint32_t service = GET32(MT_QPC_ST), rq_type = GET32(MT_QPC_RQ_TYPE);

	return (struct qp_facts){
		.type = service < MT_COUNT(types) ? types[service] : IBV_QPT_DRIVER,
		.send_cqn = GET32(MT_QPC_CQN_SND),
		.recv_cqn = GET32(MT_QPC_CQN_RCV),
		.srqn = rq_type == MT_RQ_SHARED && service != MT_ST_DCI ? GET32(MT_QPC_SRQN) :
									  MT_NO_NUMBER,
		.user_index = GET32(MT_QPC_USER_INDEX),
		.send_blocks = GET(MT_QPC_NO_SQ) ? 0 : 1U << GET(MT_QPC_LOG_SQ_SIZE),
		.recv_slots = rq_type == MT_RQ_OWN ? 1U << GET(MT_QPC_LOG_RQ_SIZE) : 0,
		.recv_shift = GET32(MT_QPC_LOG_RQ_STRIDE) + 4,
		.ring = GET(MT_QPC_SEND_DBR_MODE) ? NULL : &qp_ring,
	};
}

static struct qp_facts facts_of_dct(const struct shim_command *command)
{
	return (struct qp_facts){
		.type = IBV_QPT_DRIVER,
		.send_cqn = MT_NO_NUMBER,
		.recv_cqn = GET32(MT_DCTC_CQN),
		.srqn = GET32(MT_DCTC_SRQN),
		.user_index = GET32(MT_DCTC_USER_INDEX),
	};
}

/* An Ethernet SQ or RQ is half of a raw QP, and its number is among the QPs' numbers. */
static struct qp_facts facts_of_half(const struct shim_command *command, bool sends)
{
	const uint32_t slots = 1U << GET(MT_WQ_LOG_SIZE);
	const bool shares = !sends && GET(MT_RQC_USES_RMP);

	return (struct qp_facts){
		.type = IBV_QPT_RAW_PACKET,
		.send_cqn = sends ? GET32(MT_WQC_CQN) : MT_NO_NUMBER,
		.recv_cqn = sends ? MT_NO_NUMBER : GET32(MT_WQC_CQN),
		.srqn = shares ? GET32(MT_RQC_RMPN) : MT_NO_NUMBER,
		.user_index = GET32(MT_WQC_USER_INDEX),
		.send_blocks = sends ? slots : 0,
		.recv_slots = sends || shares ? 0 : slots,
		.recv_shift = MT_MAX(GET32(MT_WQ_LOG_STRIDE), 4U),
		.ring = GET(MT_WQ_TYPE) == MT_WQ_CYCLIC ? &wq_ring : NULL,
	};
}

static void as_srq(struct shim_command *command)
{
	const uint32_t units = (1U << GET(MT_WQ_LOG_STRIDE)) / MT_WQE_UNIT_BYTES;

	command->kind = MT_SRQ;
	command->in.create_srq.max_wr = 1U << GET(MT_WQ_LOG_SIZE);
	command->in.create_srq.max_sge = units ? units - 1 : 0;
}

static void as_mr(struct shim_command *command)
{
	struct ib_uverbs_reg_mr *in = &command->in.reg_mr;

	command->kind = MT_MR;
	command->out.reg_mr.lkey = command->driver_number << 8 | GET32(MT_MKC_MKEY_7_0);
	command->out.reg_mr.rkey = command->out.reg_mr.lkey;
	in->hca_va = GET(MT_MKC_START_ADDR);
	in->length = GET(MT_MKC_LENGTH64) ? UINT64_MAX - in->hca_va : GET(MT_MKC_LEN);
	in->access_flags = (GET(MT_MKC_LOCAL_WRITE) ? IBV_ACCESS_LOCAL_WRITE : 0) |
			   (GET(MT_MKC_REMOTE_WRITE) ? IBV_ACCESS_REMOTE_WRITE : 0) |
			   (GET(MT_MKC_REMOTE_READ) ? IBV_ACCESS_REMOTE_READ : 0) |
			   (GET(MT_MKC_RELAXED_ORDERING_WRITE) ? IBV_ACCESS_RELAXED_ORDERING : 0) |
			   (GET(MT_MKC_ATOMIC) ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

void shim_devx_as_creation(const struct shim_context *context, struct shim_command *command)
{
	const uint32_t opcode = GET32(MT_DEVX_OPCODE);
	struct qp_facts facts;

	switch (opcode) {
	case MT_DEVX_CREATE_CQ:
		as_cq(context, command);
		return;
	case MT_DEVX_CREATE_RMP:
		as_srq(command);
		return;
	case MT_DEVX_CREATE_SRQ:
	case MT_DEVX_CREATE_XRC_SRQ:
	case MT_DEVX_CREATE_XRQ:
		command->kind = MT_SRQ;
		return;
	case MT_DEVX_CREATE_MKEY:
		as_mr(command);
		return;
	case MT_DEVX_CREATE_QP:
		facts = facts_of_qp(command);
		break;
	case MT_DEVX_CREATE_DCT:
		facts = facts_of_dct(command);
		break;
	case MT_DEVX_CREATE_SQ:
	case MT_DEVX_CREATE_RQ:
		facts = facts_of_half(command, opcode == MT_DEVX_CREATE_SQ);
		break;
	default:
		return;
	}
	as_qp(context, command, &facts);
}

/* A DCT is ready as soon as it is made. */
static void complete_dct(struct shim_qp *qp, const struct shim_command *command)
{
	struct mt_qp_data *data = &qp->data;

	data->state = IBV_QPS_RTR;
	data->pd = shim_pd_of_pdn(qp->object.context, GET32(MT_DCTC_PD));
	data->access = (GET(MT_DCTC_RWE) ? IBV_ACCESS_REMOTE_WRITE : 0) |
		       (GET(MT_DCTC_RRE) ? IBV_ACCESS_REMOTE_READ : 0) |
		       (GET(MT_DCTC_RAE) ? IBV_ACCESS_REMOTE_ATOMIC : 0);
	data->port = MT_MAX(GET32(MT_DCTC_PORT), 1U);
	data->mtu_bytes = shim_mtu_bytes(GET32(MT_DCTC_MTU));
	data->min_rnr_timer = (uint8_t)GET(MT_DCTC_MIN_RNR_NAK);
	data->gid_index = GET32(MT_DCTC_MY_ADDR_INDEX);
	data->lid = shim_context_use_port(qp->object.context, data->port);
	shim_context_gid(qp->object.context, data->port, data->gid_index, data->gid);
}

static void complete_rmp(struct shim_srq *srq, const struct shim_command *command)
{
	const struct shim_context *context = srq->object.context;
	const uint32_t shift = GET32(MT_WQ_LOG_STRIDE), type = GET32(MT_WQ_TYPE);

	srq->data.pd = shim_pd_of_pdn(context, GET32(MT_WQ_PD));
	if (!shim_copies_bytes(context) || type > MT_WQ_CYCLIC || !srq->data.max_sge)
		return;

	const struct ring_place place =
		find_ring(context, command, &wq_ring, (uint64_t)srq->data.max_wr << shift);

	srq->ring.entries = (const uint8_t *)(uintptr_t)place.entries;
	srq->ring.doorbell = (const volatile uint32_t *)(uintptr_t)place.doorbell;
	srq->ring.mask = srq->data.max_wr - 1;
	srq->ring.entry_shift = (uint8_t)shift;
	srq->ring.is_linked = type == MT_WQ_LINKED_LIST;
}

/* An indirect key whose entries are one run of one other key is an alias of that key. */
static void find_target(struct mt_mr_data *data, const struct shim_command *command, bool is_ksm)
{
	const size_t first = MT_KLM_AT / 8, count = GET(MT_MKEY_ENTRIES);

	if (!count || command->devx.size < first + count * MT_WQE_UNIT_BYTES)
		return;

	const uint8_t *entries = command->devx.bytes + first;
	uint64_t address = mt_be64(entries + 8);

	for (size_t i = 0; i < count; i++) {
		const uint8_t *entry = entries + i * MT_WQE_UNIT_BYTES;

		if (mt_be32(entry + 4) != mt_be32(entries + 4) || mt_be64(entry + 8) != address)
			return;
		address += is_ksm ? UINT64_C(1) << GET(MT_MKC_LOG_ENTITY_SIZE) : mt_be32(entry);
	}
	data->target_key = mt_be32(entries + 4);
	data->target_addr = mt_be64(entries + 8);
}

static void complete_mr(struct shim_object *object, const struct shim_command *command)
{
	struct mt_mr_data *data = (void *)((uint8_t *)object + object->class->data_at);
	const uint32_t mode = GET32(MT_MKC_ACCESS_MODE_4_2) << 2 | GET32(MT_MKC_ACCESS_MODE_1_0);

	data->pd = shim_pd_of_pdn(object->context, GET32(MT_MKC_PD));
	data->indirect = mode >= MT_MKEY_KLM || GET(MT_MKC_UMR_EN);
	if ((mode == MT_MKEY_KLM || mode == MT_MKEY_KSM) && !GET(MT_MKC_UMR_EN))
		find_target(data, command, mode == MT_MKEY_KSM);
}

void shim_devx_complete(struct shim_object *object, const struct shim_command *command)
{
	const uint32_t opcode = GET32(MT_DEVX_OPCODE);

	object->is_devx = true;
	if (opcode == MT_DEVX_CREATE_DCT)
		complete_dct((struct shim_qp *)object, command);
	else if (opcode == MT_DEVX_CREATE_RMP)
		complete_rmp((struct shim_srq *)object, command);
	else if (opcode == MT_DEVX_CREATE_MKEY)
		complete_mr(object, command);
	else if (command->kind == MT_SRQ)
		((struct shim_srq *)object)->data.pd = 0;
	else if (command->kind == MT_QP)
		((struct shim_qp *)object)->data.pd = shim_pd_of_pdn(
			object->context, GET32(opcode == MT_DEVX_CREATE_QP ? MT_QPC_PD : MT_WQ_PD));
}

static bool is_unreadable(const struct shim_object *object, const struct shim_command *command)
{
	const struct mlx5_ib_create_qp *driver = &command->driver_in.create_qp;
	const struct shim_qp *qp = (const struct shim_qp *)object;

	if (command->kind == MT_CQ)
		return !((const struct shim_cq *)object)->ring.entries;
	if (command->kind == MT_SRQ)
		return !((const struct shim_srq *)object)->ring.entries;
	return command->kind == MT_QP && (driver->sq_wqe_count || driver->rq_wqe_count) &&
	       !qp->send.entries && !qp->recv.entries;
}

void shim_devx_tell_unreadable(struct shim_object *object, const struct shim_command *command)
{
	if (is_unreadable(object, command))
		shim_give_up(
			object, 0,
			shim_copies_bytes(object->context) ?
				"it was made through DEVX, with a ring that is not in host memory or of a form that is not read" :
				"it was made through DEVX, which only --source rings follows");
}
