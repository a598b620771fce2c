/* Making queues, whether a verb or a DEVX command asks for them. The caller holds its own node. */
#ifndef SIM_QUEUES_H
#define SIM_QUEUES_H

#include "sim/objects.h"

/* Where a queue is in the program's memory. With DEVX, each part lies in a umem. */
struct sim_placement {
	uint64_t ring;
	uint64_t doorbell;
	struct sim_object *ring_umem;
	struct sim_object *doorbell_umem;
};

struct sim_cq_spec {
	struct sim_placement at;
	uint32_t size;
	uint32_t cqe_bytes;
	bool ignore_overrun;
};

struct sim_srq_spec {
	struct sim_placement at;
	struct sim_object *pd;
	uint32_t size;
	uint32_t stride;
	uint32_t header_bytes;
	bool linked;
};

/* The ring holds the receive queue, then the send queue. A DC target has no memory of its own. */
struct sim_qp_spec {
	struct sim_placement at;
	struct sim_object *pd;
	struct sim_object *srq;
	struct sim_cq *send_cq;
	struct sim_cq *recv_cq;
	uint64_t user_handle;
	uint64_t dc_key;
	uint32_t type;
	uint32_t user_index;
	uint32_t send_blocks;
	uint32_t recv_count;
	uint32_t recv_shift;
	uint8_t send_scatter_bytes; /* the most that is wanted inside a CQE; the CQ may hold less */
	uint8_t recv_scatter_bytes;
	bool signature;
};

int sim_cq_new(struct sim_context *context, const struct sim_cq_spec *spec, struct sim_cq **cq);
int sim_srq_new(struct sim_context *context, const struct sim_srq_spec *spec,
		struct sim_object **srq);
int sim_qp_new(struct sim_context *context, const struct sim_qp_spec *spec, struct sim_qp **qp);

static inline uint64_t sim_qp_ring_bytes(const struct sim_qp_spec *spec)
{
	return ((uint64_t)spec->recv_count << spec->recv_shift) +
	       (uint64_t)spec->send_blocks * MLX5_SEND_WQE_BB;
}

#endif
