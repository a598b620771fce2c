/* Recovery after a requester was killed while it completed a receive of another process. */
#include "sim/cqe.h"
#include "sim/memory.h"

void sim_cq_recover(struct sim_node *node)
{
	struct sim_journal *journal = &node->journal;
	struct sim_cq_context *cq = &sim_fabric->cqs[journal->cq];
	uint32_t index = journal->produced;
	uint8_t op_own;

	if (cq->produced == index &&
	    sim_peek(node, sim_cq_slot_address(cq, index) + cq->cqe_bytes - 1, &op_own, 1)) {
		if (op_own >> 4 != MLX5_CQE_INVALID &&
		    (op_own & MLX5_CQE_OWNER_MASK) == sim_cq_owner_bit(cq, index)) {
			cq->produced = index + 1;
		} else {
			sim_fabric->rqs[journal->rq].consumed = journal->consumed;
			sim_fabric->rqs[journal->rq].next = journal->next;
		}
	}
	journal->open = false;
}
