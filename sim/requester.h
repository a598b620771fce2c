/* The send queue of a QP: fetching WQEs, carrying them out when they are due, completing them. */
#ifndef SIM_REQUESTER_H
#define SIM_REQUESTER_H

#include <stdint.h>

#include "sim/objects.h"

/* How many blocks have been posted, modulo 2^16. */
uint16_t sim_requester_posted(struct sim_qp *qp);

/* Whether the program has posted since the last fetch. */
static inline bool sim_requester_rung(struct sim_qp *qp)
{
	return sim_requester_posted(qp) != qp->next_index;
}

/* Takes in what has been posted, and books the link for it. */
void sim_requester_fetch(struct sim_qp *qp);

/* When the next step is due, or SIM_NEVER. */
uint64_t sim_requester_due_ns(const struct sim_qp *qp);

/* Takes that step. Returns the bytes that it moved. */
uint64_t sim_requester_step(struct sim_qp *qp, uint64_t now_ns);

/* Holding our own node: completes all that is outstanding on a QP in an error state. */
void sim_requester_flush(struct sim_qp *qp, uint64_t now_ns);

void sim_requester_reset(struct sim_qp *qp);

#endif
