/* The firmware commands that DEVX passes on. Each returns 0 or a negative errno. */
#ifndef SIM_DEVX_FIRMWARE_H
#define SIM_DEVX_FIRMWARE_H

#include "sim/devx/layout.h"
#include "sim/queues.h"

enum sim_opcode {
	OP_QUERY_HCA_CAP = 0x100,
	OP_CREATE_MKEY = 0x200,
	OP_CREATE_CQ = 0x400,
	OP_CREATE_QP = 0x500,
	OP_RST2INIT_QP = 0x502,
	OP_INIT2RTR_QP = 0x503,
	OP_RTR2RTS_QP = 0x504,
	OP_RTS2RTS_QP = 0x505,
	OP_SQERR2RTS_QP = 0x506,
	OP_2ERR_QP = 0x507,
	OP_2RST_QP = 0x50a,
	OP_QUERY_QP = 0x50b,
	OP_INIT2INIT_QP = 0x50e,
	OP_CREATE_DCT = 0x710,
	OP_QUERY_HCA_VPORT_CONTEXT = 0x762,
	OP_ALLOC_PD = 0x800,
	OP_QUERY_LAG = 0x842,
	OP_CREATE_RMP = 0x90c,
};

enum {
	SIM_MAX_ANSWER_BYTES = 512 /* the rest of a longer one is zero */
};

struct sim_firmware_call {
	struct sim_context *context;
	struct sim_object *object; /* the one that the command is for, or has made */
	const uint8_t *in; /* at least as long as the command's fixed part */
	size_t in_bytes;
	uint8_t out[SIM_MAX_ANSWER_BYTES];
};

/* capabilities.c */
int sim_firmware_query_capabilities(struct sim_firmware_call *call);
int sim_firmware_query_port(struct sim_firmware_call *call);

/* create.c */
int sim_firmware_alloc_pd(struct sim_firmware_call *call);
int sim_firmware_create_mkey(struct sim_firmware_call *call);
int sim_firmware_create_cq(struct sim_firmware_call *call);
int sim_firmware_create_rmp(struct sim_firmware_call *call);
int sim_firmware_create_qp(struct sim_firmware_call *call);
int sim_firmware_create_dct(struct sim_firmware_call *call);

/* qp_state.c */
int sim_firmware_modify_qp(struct sim_firmware_call *call);
int sim_firmware_query_qp(struct sim_firmware_call *call);

/* A context's three bits for read, write and atomic, as verbs has them. */
static inline uint32_t sim_firmware_rights(uint64_t bits)
{
	return (bits & 4 ? IBV_ACCESS_REMOTE_READ : 0) | (bits & 2 ? IBV_ACCESS_REMOTE_WRITE : 0) |
	       (bits & 1 ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

/* The QP types by their service numbers; 0 for those that the device lacks. */
static const uint8_t sim_firmware_services[] = { IBV_QPT_RC, IBV_QPT_UC,
						 IBV_QPT_UD, [5] = SIM_QPT_DCI };

#endif
