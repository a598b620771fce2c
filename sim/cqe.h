/* Writing completions. The caller holds the node that owns the CQ. */
#ifndef SIM_CQE_H
#define SIM_CQE_H

#include <infiniband/mlx5dv.h>
#include <stdbool.h>
#include <stdint.h>

#include "sim/fabric.h"
#include "sim/fault.h"

enum {
	SIM_CQE_INDEX_MASK = 0xffffff, /* of the counters in a CQ's doorbell record */
	SIM_MAX_SCATTER_BYTES = 64,
};

struct sim_completion {
	struct sim_qp_context *qp;
	uint64_t time_ns;
	const uint8_t *scatter; /* the payload, when it travels in the CQE */
	enum sim_fault fault;
	uint32_t byte_count;
	uint32_t immediate_be;
	uint32_t flags_and_source; /* the responder's flags_rqpn */
	uint16_t source_lid;
	uint16_t wqe_counter;
	uint8_t opcode; /* MLX5_CQE_REQ or MLX5_CQE_RESP_*, even for a fault */
	uint8_t wqe_opcode;
	bool solicited;
};

/* Returns false when the CQE could not be written: the CQ is overrun, or its process is gone. */
bool sim_cq_complete(struct sim_node *node, struct sim_cq_context *cq,
		     const struct sim_completion *completion);

/* Settles a journal that a killed requester left open: its CQE counts, or its receive is unused. */
void sim_cq_recover(struct sim_node *node);

/* Ends our CQ's ring with the marker that libmlx5 looks for, and moves on to another. */
int sim_cq_switch_ring(struct sim_cq_context *cq, uint64_t ring, uint32_t size);

static inline uint64_t sim_cq_slot_address(const struct sim_cq_context *cq, uint32_t index)
{
	return cq->ring + (uint64_t)(index & (cq->size - 1)) * cq->cqe_bytes;
}

static inline uint8_t sim_cq_owner_bit(const struct sim_cq_context *cq, uint32_t index)
{
	return (index & cq->size) != 0;
}

#endif
