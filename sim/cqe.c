#include "sim/cqe.h"

#include <errno.h>
#include <string.h>

#include "sim/clock.h"
#include "sim/memory.h"
#include "sim/witness.h"

enum {
	SOLICITED_BIT = 1 << 1,
	HW_SYNDROME_OFFSET = 52
};

/* Combinations that ConnectX NICs have been seen to give; docs/software-device.md has more. */
static const struct {
	uint8_t syndrome;
	uint8_t vendor;
	uint8_t hardware;
} syndromes[SIM_FAULTS] = {
	[SIM_FLUSHED] = { MLX5_CQE_SYNDROME_WR_FLUSH_ERR, 0xf9, 0 },
	[SIM_BAD_WQE] = { MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR, 0x68, 0 },
	[SIM_BAD_LENGTH] = { MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR, 0x68, 0 },
	[SIM_KEY_FREE] = { MLX5_CQE_SYNDROME_LOCAL_PROT_ERR, 0x52, 0x93 },
	[SIM_KEY_OTHER_PD] = { MLX5_CQE_SYNDROME_LOCAL_PROT_ERR, 0x32, 0x93 },
	[SIM_KEY_RANGE] = { MLX5_CQE_SYNDROME_LOCAL_PROT_ERR, 0x53, 0x9d },
	[SIM_DMA_FAILED] = { MLX5_CQE_SYNDROME_LOCAL_PROT_ERR, 0x56, 0xa9 },
	[SIM_BAD_UMR] = { MLX5_CQE_SYNDROME_MW_BIND_ERR, 0x78, 0 },
	[SIM_REMOTE_INVALID] = { MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR, 0x8a, 0 },
	[SIM_REMOTE_ACCESS] = { MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR, 0x88, 0 },
	[SIM_REMOTE_FAILED] = { MLX5_CQE_SYNDROME_REMOTE_OP_ERR, 0x89, 0 },
	[SIM_NO_ANSWER] = { MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR, 0x81, 0 },
	[SIM_NO_RECEIVE] = { MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR, 0x87, 0 },
};

/* A 64-byte CQE is the second half alone. */
struct cqe128 {
	uint8_t first_half[64];
	union {
		struct mlx5_cqe64 good;
		struct mlx5_err_cqe error;
		uint8_t bytes[64];
		uint64_t words[8];
	};
};

static uint32_t unpolled(const struct sim_cq_context *cq)
{
	return (cq->produced - cq->consumed) & SIM_CQE_INDEX_MASK;
}

static void read_consumer_index(const struct sim_node *node, struct sim_cq_context *cq)
{
	uint32_t record;

	if (sim_peek(node, cq->doorbell, &record, sizeof(record)))
		cq->consumed = be32toh(record);
}

/* On hardware the bytes of a CQE and of its position in the CQ XOR to 0xff. */
static uint8_t signature(const struct cqe128 *cqe, uint32_t index)
{
	uint64_t sum = index & SIM_CQE_INDEX_MASK;

	for (int i = 0; i < 8; i++)
		sum ^= cqe->words[i];
	sum ^= sum >> 32;
	sum ^= sum >> 16;
	return (uint8_t) ~(sum ^ sum >> 8);
}

static bool append(struct sim_node *node, struct sim_cq_context *cq, struct cqe128 *cqe)
{
	const uint8_t *bytes = (const uint8_t *)(cqe + 1) - cq->cqe_bytes;
	uint32_t index = cq->produced;

	cqe->good.op_own |= sim_cq_owner_bit(cq, index);
	cqe->good.signature = signature(cqe, index);
	sim_witness(node, "cqe", SIM_FIRST_CQN + (uint32_t)(cq - sim_fabric->cqs), index, bytes,
		    cq->cqe_bytes);
	if (!sim_poke(node, sim_cq_slot_address(cq, index), bytes, cq->cqe_bytes))
		return false;
	/* Pairs with the owner's load when it decides on a completion event. */
	atomic_store_explicit(&cq->produced, index + 1, memory_order_release);
	return true;
}

static void fill_error(struct cqe128 *cqe, const struct sim_completion *completion)
{
	cqe->bytes[HW_SYNDROME_OFFSET] = syndromes[completion->fault].hardware;
	cqe->error.vendor_err_synd = syndromes[completion->fault].vendor;
	cqe->error.syndrome = syndromes[completion->fault].syndrome;
	cqe->error.op_own = completion->opcode == MLX5_CQE_REQ ?
				    MLX5_CQE_REQ_ERR << 4 | SOLICITED_BIT :
				    MLX5_CQE_RESP_ERR << 4;
}

static void fill_success(struct cqe128 *cqe, const struct sim_completion *completion,
			 uint64_t time_ns)
{
	cqe->good.slid = htobe16(completion->source_lid);
	cqe->good.flags_rqpn = htobe32(completion->flags_and_source);
	cqe->good.imm_inval_pkey = completion->immediate_be;
	cqe->good.byte_cnt = htobe32(completion->byte_count);
	cqe->good.timestamp = htobe64(sim_clock_stamp(time_ns));
	cqe->good.op_own = completion->opcode << 4 | (completion->solicited ? SOLICITED_BIT : 0);
	if (!completion->scatter)
		return;
	if (completion->byte_count <= 32) {
		memset(cqe->bytes, 0, 32);
		memcpy(cqe->bytes, completion->scatter, completion->byte_count);
		cqe->good.op_own |= MLX5_INLINE_SCATTER_32;
	} else {
		memcpy(cqe->first_half, completion->scatter, completion->byte_count);
		cqe->good.op_own |= MLX5_INLINE_SCATTER_64;
	}
}

static bool has_room(struct sim_node *node, struct sim_cq_context *cq)
{
	if (cq->overrun)
		return false;
	if (cq->ignore_overrun)
		return true;
	if (unpolled(cq) >= cq->size)
		read_consumer_index(node, cq);
	if (unpolled(cq) < cq->size)
		return true;
	cq->overrun = true;
	sim_entry_raise(node, &cq->entry, IBV_EVENT_CQ_ERR);
	return false;
}

bool sim_cq_complete(struct sim_node *node, struct sim_cq_context *cq,
		     const struct sim_completion *completion)
{
	struct sim_qp_context *qp = completion->qp;
	struct cqe128 cqe = { 0 };

	if (!has_room(node, cq)) {
		if (atomic_exchange(&qp->state, IBV_QPS_ERR) != IBV_QPS_ERR)
			sim_entry_raise(node, &qp->entry, IBV_EVENT_QP_FATAL);
		return false;
	}
	cqe.good.srqn_uidx = htobe32(qp->user_index);
	cqe.good.sop_drop_qpn = htobe32((uint32_t)completion->wqe_opcode << 24 | sim_qpn(qp));
	cqe.good.wqe_counter = htobe16(completion->wqe_counter);
	/* Several processes write to one CQ, each as its turn comes, but time never runs back. */
	cq->last_ns = sim_later(cq->last_ns, completion->time_ns);
	if (completion->fault)
		fill_error(&cqe, completion);
	else
		fill_success(&cqe, completion, cq->last_ns);
	if (!append(node, cq, &cqe))
		return false;
	if (cq->has_channel) {
		if (completion->solicited || completion->fault)
			cq->solicited = cq->produced;
		if (node != sim_self)
			sim_node_alert(node);
	}
	return true;
}

int sim_cq_switch_ring(struct sim_cq_context *cq, uint64_t ring, uint32_t size)
{
	struct cqe128 marker = { .good.op_own = MLX5_CQE_RESIZE_CQ << 4 };

	read_consumer_index(sim_self, cq);
	if (cq->overrun || unpolled(cq) >= size || unpolled(cq) >= cq->size)
		return -EINVAL;
	append(sim_self, cq, &marker);
	cq->ring = ring;
	cq->size = size;
	return 0;
}
