/* The responder's half of an operation, which runs in the requester's process. */
#ifndef SIM_RESPONDER_H
#define SIM_RESPONDER_H

#include <stdbool.h>
#include <stdint.h>

#include "sim/fabric.h"
#include "sim/fault.h"
#include "sim/memory.h"

enum {
	SIM_GRH_BYTES = 40
};

/* What the packets of one request would carry. */
struct sim_message {
	const struct sim_buffer *data; /* the requester's memory: the source, or where to answer */
	const uint8_t *grh; /* of a datagram that has one */
	const uint8_t *operands; /* of an atomic, each as long as its data */
	uint64_t arrival_ns;
	uint64_t remote_address;
	uint64_t dc_key;
	uint32_t rkey;
	uint32_t immediate_be;
	uint32_t qp_type;
	uint32_t source_qpn;
	uint32_t target_qpn;
	uint32_t qkey;
	uint16_t pkey_index;
	uint32_t psn;
	uint32_t packets;
	uint8_t opcode; /* MLX5_OPCODE_* */
	uint8_t path_mtu; /* enum ibv_mtu */
	uint8_t route_flags; /* the top byte of the receiver's flags_rqpn */
	bool solicited;
	bool answer_in_cqe;
};

struct sim_answer {
	enum sim_fault fault; /* as the requester of a reliable connection would report it */
	uint8_t rnr_timer;
	bool other_process;
	bool busy; /* its lock is held by a stopped process, so nothing was tried */
};

struct sim_answer sim_respond(const struct sim_message *message);

/* Holding our own node: completes every posted receive of one of its QPs as flushed. */
void sim_flush_receives(struct sim_qp_context *qp, uint64_t now_ns);

/* Brings `posted` up to date. The caller holds the node. */
bool sim_rq_read_doorbell(const struct sim_node *node, struct sim_rq_context *rq);

#endif
