#include "hw/opcode.h"

#define SEND (MT_OP_HAS_DATA | MT_OP_TAKES_RECV)
#define RDMA (MT_OP_HAS_DATA | MT_OP_HAS_REMOTE)
#define ATOMIC (RDMA | MT_OP_IS_ATOMIC | MT_OP_WRITES_LOCAL)
#define OP(name, traits) [MT_OP_##name] = { #name, traits }

const struct mt_op_info mt_ops[MT_OP_COUNT] = {
	OP(NOP, 0),
	OP(SEND_INVAL, SEND),
	OP(RDMA_WRITE, RDMA),
	OP(RDMA_WRITE_IMM, RDMA | MT_OP_HAS_IMM | MT_OP_TAKES_RECV),
	OP(SEND, SEND),
	OP(SEND_IMM, SEND | MT_OP_HAS_IMM),
	OP(TSO, MT_OP_HAS_DATA),
	OP(RDMA_READ, RDMA | MT_OP_WRITES_LOCAL),
	OP(ATOMIC_CS, ATOMIC),
	OP(ATOMIC_FA, ATOMIC),
	OP(ATOMIC_MASKED_CS, ATOMIC),
	OP(ATOMIC_MASKED_FA, ATOMIC),
	OP(FMR, 0),
	OP(LOCAL_INVAL, 0),
	OP(CONFIG_CMD, 0),
	OP(SET_PSV, 0),
	OP(UMR, 0),
	OP(TAG_MATCHING, 0),
	OP(FLOW_TBL_ACCESS, 0),
	OP(MMO, MT_OP_HAS_DATA),
	OP(RECV, MT_OP_HAS_DATA | MT_OP_WRITES_LOCAL),
	OP(UNKNOWN, 0),
};

#define HEX_ROW(high) \
	"0x" high "0", "0x" high "1", "0x" high "2", "0x" high "3", "0x" high "4", "0x" high "5", \
		"0x" high "6", "0x" high "7", "0x" high "8", "0x" high "9", "0x" high "a", \
		"0x" high "b", "0x" high "c", "0x" high "d", "0x" high "e", "0x" high "f"

static const char hex_names[256][5] = {
	HEX_ROW(""),  HEX_ROW("1"), HEX_ROW("2"), HEX_ROW("3"), HEX_ROW("4"), HEX_ROW("5"),
	HEX_ROW("6"), HEX_ROW("7"), HEX_ROW("8"), HEX_ROW("9"), HEX_ROW("a"), HEX_ROW("b"),
	HEX_ROW("c"), HEX_ROW("d"), HEX_ROW("e"), HEX_ROW("f"),
};

/* In the order of enum ibv_wc_status. */
static const struct {
	const char *name, *text;
	uint8_t syndrome;
} statuses[] = {
	{ "SUCCESS", "success", 0 },
	{ "LOC_LEN_ERR", "local length error", 0x01 },
	{ "LOC_QP_OP_ERR", "local QP operation error", 0x02 },
	{ "LOC_EEC_OP_ERR", "local EE context operation error", 0 },
	{ "LOC_PROT_ERR", "local protection error", 0x04 },
	{ "WR_FLUSH_ERR", "Work Request Flushed Error", 0x05 },
	{ "MW_BIND_ERR", "memory management operation error", 0x06 },
	{ "BAD_RESP_ERR", "bad response error", 0x10 },
	{ "LOC_ACCESS_ERR", "local access error", 0x11 },
	{ "REM_INV_REQ_ERR", "remote invalid request error", 0x12 },
	{ "REM_ACCESS_ERR", "remote access error", 0x13 },
	{ "REM_OP_ERR", "remote operation error", 0x14 },
	{ "RETRY_EXC_ERR", "transport retry counter exceeded", 0x15 },
	{ "RNR_RETRY_EXC_ERR", "RNR retry counter exceeded", 0x16 },
	{ "LOC_RDD_VIOL_ERR", "local RDD violation error", 0 },
	{ "REM_INV_RD_REQ_ERR", "remote invalid RD request", 0 },
	{ "REM_ABORT_ERR", "aborted error", 0x22 },
	{ "INV_EECN_ERR", "invalid EE context number", 0 },
	{ "INV_EEC_STATE_ERR", "invalid EE context state", 0 },
	{ "FATAL_ERR", "fatal error", 0 },
	{ "RESP_TIMEOUT_ERR", "response timeout error", 0 },
	{ "GENERAL_ERR", "general error", 0 },
	{ "TM_ERR", "TM error", 0 },
	{ "TM_RNDV_INCOMPLETE", "TM software rendezvous", 0 },
};

const char *mt_op_name(enum mt_op op)
{
	if ((uint32_t)op >= MT_OP_COUNT)
		op = MT_OP_UNKNOWN;
	return mt_ops[op].name ? mt_ops[op].name : hex_names[op & 0xff];
}

enum mt_op mt_op_from_verbs(uint32_t wr_opcode)
{
	static const enum mt_op by_verbs[] = {
		MT_OP_RDMA_WRITE, MT_OP_RDMA_WRITE_IMM, MT_OP_SEND,	 MT_OP_SEND_IMM,
		MT_OP_RDMA_READ,  MT_OP_ATOMIC_CS,	MT_OP_ATOMIC_FA, MT_OP_LOCAL_INVAL,
		MT_OP_UMR,	  MT_OP_SEND_INVAL,	MT_OP_TSO,
	};

	return wr_opcode < MT_COUNT(by_verbs) ? by_verbs[wr_opcode] : MT_OP_UNKNOWN;
}

const char *mt_cqe_opcode_name(enum mt_cqe_opcode opcode)
{
	static const char *const names[MT_CQE_OPCODE_COUNT] = {
		[MT_CQE_REQ] = "REQ",
		[MT_CQE_RESP_WR_IMM] = "RESP_WR_IMM",
		[MT_CQE_RESP_SEND] = "RESP_SEND",
		[MT_CQE_RESP_SEND_IMM] = "RESP_SEND_IMM",
		[MT_CQE_RESP_SEND_INV] = "RESP_SEND_INV",
		[MT_CQE_RESIZE_CQ] = "RESIZE_CQ",
		[MT_CQE_NO_PACKET] = "NO_PACKET",
		[MT_CQE_SIG_ERR] = "SIG_ERR",
		[MT_CQE_REQ_ERR] = "REQ_ERR",
		[MT_CQE_RESP_ERR] = "RESP_ERR",
		[MT_CQE_INVALID] = "INVALID",
		[MT_CQE_COMPRESSED] = "COMPRESSED",
	};

	return (uint32_t)opcode < MT_COUNT(names) && names[opcode] ? names[opcode] :
								     hex_names[opcode & 0xff];
}

enum mt_op mt_cqe_opcode_cause(enum mt_cqe_opcode opcode)
{
	switch (opcode) {
	case MT_CQE_RESP_WR_IMM:
		return MT_OP_RDMA_WRITE_IMM;
	case MT_CQE_RESP_SEND:
		return MT_OP_SEND;
	case MT_CQE_RESP_SEND_IMM:
		return MT_OP_SEND_IMM;
	case MT_CQE_RESP_SEND_INV:
		return MT_OP_SEND_INVAL;
	default:
		return MT_OP_UNKNOWN;
	}
}

const char *mt_qp_type_name(enum mt_qp_type type)
{
	static const char *const names[MT_QP_TYPE_COUNT] = {
		"UNKNOWN", "RC", "UC", "UD", "XRC", "DC", "RAW_PACKET", "UD_UNDERLAY", "OTHER",
	};

	return names[(uint32_t)type < MT_QP_TYPE_COUNT ? type : MT_QP_UNKNOWN];
}

const char *mt_status_name(uint32_t status)
{
	return status < MT_COUNT(statuses) ? statuses[status].name : "UNKNOWN";
}

const char *mt_status_text(uint32_t status)
{
	return status < MT_COUNT(statuses) ? statuses[status].text : "unknown";
}

uint8_t mt_status_from_syndrome(uint8_t syndrome)
{
	for (size_t status = 0; syndrome && status < MT_COUNT(statuses); status++)
		if (statuses[status].syndrome == syndrome)
			return (uint8_t)status;
	return MT_STATUS_GENERAL;
}

uint8_t mt_syndrome_from_status(uint32_t status)
{
	return status < MT_COUNT(statuses) ? statuses[status].syndrome : 0;
}
