/* Operations, QP types and statuses, with their names. */
#ifndef MT_HW_OPCODE_H
#define MT_HW_OPCODE_H

#include "base/util.h"

#define MT_PSN_MASK 0xffffffU

/* Values below 0x100 are the opcodes of a send WQE, whether named here or not. */
enum mt_op {
	MT_OP_NOP = 0x00,
	MT_OP_SEND_INVAL = 0x01,
	MT_OP_RDMA_WRITE = 0x08,
	MT_OP_RDMA_WRITE_IMM = 0x09,
	MT_OP_SEND = 0x0a,
	MT_OP_SEND_IMM = 0x0b,
	MT_OP_TSO = 0x0e,
	MT_OP_RDMA_READ = 0x10,
	MT_OP_ATOMIC_CS = 0x11,
	MT_OP_ATOMIC_FA = 0x12,
	MT_OP_ATOMIC_MASKED_CS = 0x14,
	MT_OP_ATOMIC_MASKED_FA = 0x15,
	MT_OP_FMR = 0x19,
	MT_OP_LOCAL_INVAL = 0x1b,
	MT_OP_CONFIG_CMD = 0x1f,
	MT_OP_SET_PSV = 0x20,
	MT_OP_UMR = 0x25,
	MT_OP_TAG_MATCHING = 0x28,
	MT_OP_FLOW_TBL_ACCESS = 0x2c,
	MT_OP_MMO = 0x2f,
	MT_OP_RECV = 0x100,
	MT_OP_UNKNOWN,
	MT_OP_COUNT,
};

enum mt_op_trait {
	MT_OP_HAS_DATA = 1 << 0, /* moves bytes from or to local memory */
	MT_OP_HAS_REMOTE = 1 << 1, /* a remote address and key */
	MT_OP_HAS_IMM = 1 << 2,
	MT_OP_IS_ATOMIC = 1 << 3,
	MT_OP_TAKES_RECV = 1 << 4, /* uses up a receive at the responder */
	MT_OP_WRITES_LOCAL = 1 << 5,
};

enum mt_cqe_opcode {
	MT_CQE_REQ = 0,
	MT_CQE_RESP_WR_IMM = 1,
	MT_CQE_RESP_SEND = 2,
	MT_CQE_RESP_SEND_IMM = 3,
	MT_CQE_RESP_SEND_INV = 4,
	MT_CQE_RESIZE_CQ = 5,
	MT_CQE_NO_PACKET = 6,
	MT_CQE_SIG_ERR = 12,
	MT_CQE_REQ_ERR = 13,
	MT_CQE_RESP_ERR = 14,
	MT_CQE_INVALID = 15,
	MT_CQE_COMPRESSED = 16, /* by its format; the opcode bits may be a count */
	MT_CQE_OPCODE_COUNT,
};

/* Stored in traces. */
enum mt_qp_type {
	MT_QP_UNKNOWN,
	MT_QP_RC,
	MT_QP_UC,
	MT_QP_UD,
	MT_QP_XRC,
	MT_QP_DC,
	MT_QP_RAW, /* raw Ethernet */
	MT_QP_UNDERLAY, /* UD that carries IPoIB offloads */
	MT_QP_OTHER, /* another provider's own type */
	MT_QP_TYPE_COUNT,
};

/* A status is an enum ibv_wc_status. These are the ones that the join needs by name. */
enum {
	MT_STATUS_SUCCESS = 0,
	MT_STATUS_FLUSH = 5,
	MT_STATUS_GENERAL = 21,
	MT_STATUS_NONE = 0xff,
};

struct mt_op_info {
	const char *name; /* NULL if it has none */
	uint32_t traits;
};

extern const struct mt_op_info mt_ops[MT_OP_COUNT];

static inline uint32_t mt_op_traits(enum mt_op op)
{
	return (uint32_t)op < MT_OP_COUNT ? mt_ops[op].traits : 0;
}

/* The name functions never return NULL. An unnamed opcode is its number in hex. */
const char *mt_op_name(enum mt_op op);
/* From an enum ibv_wr_opcode. */
enum mt_op mt_op_from_verbs(uint32_t wr_opcode);
const char *mt_cqe_opcode_name(enum mt_cqe_opcode opcode);
/* What the peer must have posted to cause a responder's CQE, or MT_OP_UNKNOWN. */
enum mt_op mt_cqe_opcode_cause(enum mt_cqe_opcode opcode);
const char *mt_qp_type_name(enum mt_qp_type type);

const char *mt_status_name(uint32_t status); /* "REM_ACCESS_ERR" */
const char *mt_status_text(uint32_t status); /* "remote access error", as ibv_wc_status_str() */
uint8_t mt_status_from_syndrome(uint8_t syndrome);
/* 0 if the status has no syndrome of its own. */
uint8_t mt_syndrome_from_status(uint32_t status);

#endif
