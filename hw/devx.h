/*
 * The firmware commands that a program sends through DEVX. Each is a big-endian string of bits.
 * Header-only, so that the shim can use it.
 */
#ifndef MT_HW_DEVX_H
#define MT_HW_DEVX_H

#include "base/util.h"

enum mt_devx_opcode {
	MT_DEVX_CREATE_MKEY = 0x200,
	MT_DEVX_CREATE_CQ = 0x400,
	MT_DEVX_CREATE_QP = 0x500,
	MT_DEVX_RST2INIT_QP = 0x502,
	MT_DEVX_INIT2RTR_QP = 0x503,
	MT_DEVX_RTR2RTS_QP = 0x504,
	MT_DEVX_RTS2RTS_QP = 0x505,
	MT_DEVX_SQERR2RTS_QP = 0x506,
	MT_DEVX_2ERR_QP = 0x507,
	MT_DEVX_2RST_QP = 0x50a,
	MT_DEVX_INIT2INIT_QP = 0x50e,
	MT_DEVX_CREATE_SRQ = 0x700,
	MT_DEVX_CREATE_XRC_SRQ = 0x705,
	MT_DEVX_CREATE_DCT = 0x710,
	MT_DEVX_CREATE_XRQ = 0x717,
	MT_DEVX_CREATE_SQ = 0x904,
	MT_DEVX_MODIFY_SQ = 0x905,
	MT_DEVX_CREATE_RQ = 0x908,
	MT_DEVX_MODIFY_RQ = 0x909,
	MT_DEVX_CREATE_RMP = 0x90c,
};

/* Where each context starts in its command, in bits. */
enum {
	MT_QPC_AT = 192,
	MT_PATH_AT = MT_QPC_AT + 192,
	MT_CQC_AT = 128,
	MT_DCTC_AT = 128,
	MT_MKC_AT = 128,
	MT_WQC_AT = 256, /* of an SQ, an RQ or an RMP */
	MT_WQ_AT = MT_WQC_AT + 384,
	MT_KLM_AT = 2176,
};

#define MT_DEVX_FIELD(first_bit, bits) ((first_bit) << 8 | (bits))

/* The names are those of Mellanox's programmer's reference, as in Linux's mlx5_ifc.h. */
enum mt_devx_field {
	MT_DEVX_OPCODE = MT_DEVX_FIELD(0, 16),
	MT_DEVX_NUMBER = MT_DEVX_FIELD(72, 24), /* in an answer: of what was made */

	MT_QP_OPT_PARAM_MASK = MT_DEVX_FIELD(128, 32),
	MT_QP_UMEM_OFFSET = MT_DEVX_FIELD(2048, 64),
	MT_QP_UMEM_ID = MT_DEVX_FIELD(2112, 32),
	MT_QPC_ST = MT_DEVX_FIELD(MT_QPC_AT + 8, 8),
	MT_QPC_PD = MT_DEVX_FIELD(MT_QPC_AT + 40, 24),
	MT_QPC_MTU = MT_DEVX_FIELD(MT_QPC_AT + 64, 3),
	MT_QPC_LOG_RQ_SIZE = MT_DEVX_FIELD(MT_QPC_AT + 73, 4),
	MT_QPC_LOG_RQ_STRIDE = MT_DEVX_FIELD(MT_QPC_AT + 77, 3), /* in units of 16 bytes */
	MT_QPC_NO_SQ = MT_DEVX_FIELD(MT_QPC_AT + 80, 1),
	MT_QPC_LOG_SQ_SIZE = MT_DEVX_FIELD(MT_QPC_AT + 81, 4),
	MT_QPC_SEND_DBR_MODE = MT_DEVX_FIELD(MT_QPC_AT + 128, 2), /* not 0: no doorbell record */
	MT_QPC_USER_INDEX = MT_DEVX_FIELD(MT_QPC_AT + 136, 24),
	MT_QPC_REMOTE_QPN = MT_DEVX_FIELD(MT_QPC_AT + 168, 24),
	MT_QPC_LOG_SRA_MAX = MT_DEVX_FIELD(MT_QPC_AT + 904, 3),
	MT_QPC_RETRY_COUNT = MT_DEVX_FIELD(MT_QPC_AT + 909, 3),
	MT_QPC_RNR_RETRY = MT_DEVX_FIELD(MT_QPC_AT + 912, 3),
	MT_QPC_NEXT_SEND_PSN = MT_DEVX_FIELD(MT_QPC_AT + 968, 24),
	MT_QPC_CQN_SND = MT_DEVX_FIELD(MT_QPC_AT + 1000, 24),
	MT_QPC_LOG_RRA_MAX = MT_DEVX_FIELD(MT_QPC_AT + 1160, 3),
	MT_QPC_RRE = MT_DEVX_FIELD(MT_QPC_AT + 1168, 1),
	MT_QPC_RWE = MT_DEVX_FIELD(MT_QPC_AT + 1169, 1),
	MT_QPC_RAE = MT_DEVX_FIELD(MT_QPC_AT + 1170, 1),
	MT_QPC_MIN_RNR_NAK = MT_DEVX_FIELD(MT_QPC_AT + 1187, 5),
	MT_QPC_NEXT_RCV_PSN = MT_DEVX_FIELD(MT_QPC_AT + 1192, 24),
	MT_QPC_CQN_RCV = MT_DEVX_FIELD(MT_QPC_AT + 1256, 24),
	MT_QPC_DBR_ADDR = MT_DEVX_FIELD(MT_QPC_AT + 1280, 64), /* an offset in its umem */
	MT_QPC_Q_KEY = MT_DEVX_FIELD(MT_QPC_AT + 1344, 32),
	MT_QPC_RQ_TYPE = MT_DEVX_FIELD(MT_QPC_AT + 1381, 3),
	MT_QPC_SRQN = MT_DEVX_FIELD(MT_QPC_AT + 1384, 24),
	MT_QPC_DBR_UMEM_ID = MT_DEVX_FIELD(MT_QPC_AT + 1824, 32),

	MT_PATH_PKEY_INDEX = MT_DEVX_FIELD(MT_PATH_AT + 16, 16),
	MT_PATH_RLID = MT_DEVX_FIELD(MT_PATH_AT + 48, 16),
	MT_PATH_ACK_TIMEOUT = MT_DEVX_FIELD(MT_PATH_AT + 64, 5),
	MT_PATH_SRC_ADDR_INDEX = MT_DEVX_FIELD(MT_PATH_AT + 72, 8),
	MT_PATH_TCLASS = MT_DEVX_FIELD(MT_PATH_AT + 100, 8),
	MT_PATH_RGID_HIGH = MT_DEVX_FIELD(MT_PATH_AT + 128, 64),
	MT_PATH_RGID_LOW = MT_DEVX_FIELD(MT_PATH_AT + 192, 64),
	MT_PATH_DSCP = MT_DEVX_FIELD(MT_PATH_AT + 266, 6),
	MT_PATH_ETH_PRIO = MT_DEVX_FIELD(MT_PATH_AT + 289, 3),
	MT_PATH_SL = MT_DEVX_FIELD(MT_PATH_AT + 292, 4),
	MT_PATH_PORT = MT_DEVX_FIELD(MT_PATH_AT + 296, 8),

	MT_CQ_UMEM_OFFSET = MT_DEVX_FIELD(640, 64),
	MT_CQ_UMEM_ID = MT_DEVX_FIELD(704, 32),
	MT_CQC_CQE_SZ = MT_DEVX_FIELD(MT_CQC_AT + 8, 3), /* 0 is 64 bytes; 1 and 2 are 128 */
	MT_CQC_COLLAPSED = MT_DEVX_FIELD(MT_CQC_AT + 11, 1),
	MT_CQC_CQE_COMP_EN = MT_DEVX_FIELD(MT_CQC_AT + 17, 1),
	MT_CQC_DBR_UMEM_ID = MT_DEVX_FIELD(MT_CQC_AT + 32, 32),
	MT_CQC_LOG_CQ_SIZE = MT_DEVX_FIELD(MT_CQC_AT + 99, 5),
	MT_CQC_DBR_ADDR = MT_DEVX_FIELD(MT_CQC_AT + 448, 64),

	MT_DCTC_USER_INDEX = MT_DEVX_FIELD(MT_DCTC_AT + 40, 24),
	MT_DCTC_CQN = MT_DEVX_FIELD(MT_DCTC_AT + 72, 24),
	MT_DCTC_RRE = MT_DEVX_FIELD(MT_DCTC_AT + 108, 1),
	MT_DCTC_RWE = MT_DEVX_FIELD(MT_DCTC_AT + 109, 1),
	MT_DCTC_RAE = MT_DEVX_FIELD(MT_DCTC_AT + 110, 1),
	MT_DCTC_MIN_RNR_NAK = MT_DEVX_FIELD(MT_DCTC_AT + 147, 5),
	MT_DCTC_SRQN = MT_DEVX_FIELD(MT_DCTC_AT + 168, 24),
	MT_DCTC_PD = MT_DEVX_FIELD(MT_DCTC_AT + 200, 24),
	MT_DCTC_MTU = MT_DEVX_FIELD(MT_DCTC_AT + 325, 3),
	MT_DCTC_PORT = MT_DEVX_FIELD(MT_DCTC_AT + 328, 8),
	MT_DCTC_MY_ADDR_INDEX = MT_DEVX_FIELD(MT_DCTC_AT + 360, 8),

	MT_RQC_USES_RMP = MT_DEVX_FIELD(MT_WQC_AT + 4, 4),
	MT_WQC_STATE = MT_DEVX_FIELD(MT_WQC_AT + 8, 4),
	MT_WQC_USER_INDEX = MT_DEVX_FIELD(MT_WQC_AT + 40, 24),
	MT_WQC_CQN = MT_DEVX_FIELD(MT_WQC_AT + 72, 24),
	MT_RQC_RMPN = MT_DEVX_FIELD(MT_WQC_AT + 136, 24),
	MT_WQ_TYPE = MT_DEVX_FIELD(MT_WQ_AT, 4),
	MT_WQ_PD = MT_DEVX_FIELD(MT_WQ_AT + 72, 24),
	MT_WQ_DBR_ADDR = MT_DEVX_FIELD(MT_WQ_AT + 128, 64),
	MT_WQ_LOG_STRIDE = MT_DEVX_FIELD(MT_WQ_AT + 268, 4), /* in bytes */
	MT_WQ_LOG_SIZE = MT_DEVX_FIELD(MT_WQ_AT + 283, 5),
	MT_WQ_DBR_UMEM_ID = MT_DEVX_FIELD(MT_WQ_AT + 320, 32),
	MT_WQ_UMEM_ID = MT_DEVX_FIELD(MT_WQ_AT + 352, 32),
	MT_WQ_UMEM_OFFSET = MT_DEVX_FIELD(MT_WQ_AT + 384, 64),

	MT_MKEY_ENTRIES = MT_DEVX_FIELD(768, 32),
	MT_MKC_ACCESS_MODE_4_2 = MT_DEVX_FIELD(MT_MKC_AT + 3, 3),
	MT_MKC_UMR_EN = MT_DEVX_FIELD(MT_MKC_AT + 16, 1),
	MT_MKC_ATOMIC = MT_DEVX_FIELD(MT_MKC_AT + 17, 1),
	MT_MKC_REMOTE_WRITE = MT_DEVX_FIELD(MT_MKC_AT + 18, 1),
	MT_MKC_REMOTE_READ = MT_DEVX_FIELD(MT_MKC_AT + 19, 1),
	MT_MKC_LOCAL_WRITE = MT_DEVX_FIELD(MT_MKC_AT + 20, 1),
	MT_MKC_ACCESS_MODE_1_0 = MT_DEVX_FIELD(MT_MKC_AT + 22, 2),
	MT_MKC_MKEY_7_0 = MT_DEVX_FIELD(MT_MKC_AT + 56, 8),
	MT_MKC_LENGTH64 = MT_DEVX_FIELD(MT_MKC_AT + 96, 1), /* it spans all addresses */
	MT_MKC_PD = MT_DEVX_FIELD(MT_MKC_AT + 104, 24),
	MT_MKC_START_ADDR = MT_DEVX_FIELD(MT_MKC_AT + 128, 64),
	MT_MKC_LEN = MT_DEVX_FIELD(MT_MKC_AT + 192, 64),
	MT_MKC_LOG_ENTITY_SIZE = MT_DEVX_FIELD(MT_MKC_AT + 474, 6),
};

enum mt_devx_service {
	MT_ST_RC = 0,
	MT_ST_UC = 1,
	MT_ST_UD = 2,
	MT_ST_XRC = 3,
	MT_ST_DCI = 5,
};

enum mt_devx_rq_type {
	MT_RQ_OWN = 0,
	MT_RQ_SHARED = 1,
};

/* The two striding types follow these. */
enum mt_devx_wq_type {
	MT_WQ_LINKED_LIST = 0,
	MT_WQ_CYCLIC = 1,
};

enum mt_devx_wq_state {
	MT_WQ_RESET = 0,
	MT_WQ_READY = 1,
};

/* An indirect key's entries have a pointer segment's layout. */
enum mt_devx_access_mode {
	MT_MKEY_KLM = 2, /* each entry has a length of its own */
	MT_MKEY_KSM = 3, /* all have the entity size */
};

/* Of MT_QP_OPT_PARAM_MASK. */
enum mt_devx_optional {
	MT_OPT_RRE = 1 << 1,
	MT_OPT_RAE = 1 << 2,
	MT_OPT_RWE = 1 << 3,
};

struct mt_devx_bytes {
	const uint8_t *bytes;
	size_t size;
};

/* 0 if the command ends before the field does. */
static inline uint64_t mt_devx_get(struct mt_devx_bytes command, enum mt_devx_field field)
{
	const uint32_t first = (uint32_t)field >> 8, bits = (uint32_t)field & 0xff;
	const size_t at = (size_t)(first / 32) * 4;

	/* No field but one of 64 bits crosses a multiple of 32. */
	if (command.size < at + (bits == 64 ? 8 : 4))
		return 0;
	if (bits == 64)
		return mt_be64(command.bytes + at);
	return mt_be32(command.bytes + at) >> (32 - first % 32 - bits) &
	       ((UINT64_C(1) << bits) - 1);
}

#endif
