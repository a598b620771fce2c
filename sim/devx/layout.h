/* The firmware's command structures: big-endian fields, each given as its first bit and its width.
 */
#ifndef SIM_DEVX_LAYOUT_H
#define SIM_DEVX_LAYOUT_H

#include <stdint.h>

#define FIELD(bit, width) ((bit) << 8 | (width))

enum sim_field {
	/* Every command, and every answer */
	CMD_OPCODE = FIELD(0, 16),
	CMD_OP_MOD = FIELD(48, 16),
	CMD_NUMBER = FIELD(72, 24),
	CMD_STATUS = FIELD(0, 8),

	/* Commands for a QP, and the context in them */
	QP_OPTIONAL = FIELD(128, 32),
	QP_RING_OFFSET = FIELD(2048, 64),
	QP_RING_UMEM = FIELD(2112, 32),
	QPC_STATE = FIELD(0, 4),
	QPC_SERVICE = FIELD(8, 8),
	QPC_SIGNATURE = FIELD(32, 1),
	QPC_PD = FIELD(40, 24),
	QPC_MTU = FIELD(64, 3),
	QPC_LOG_RQ_SIZE = FIELD(73, 4),
	QPC_LOG_RQ_STRIDE = FIELD(77, 3),
	QPC_NO_SQ = FIELD(80, 1),
	QPC_LOG_SQ_SIZE = FIELD(81, 4),
	QPC_SEND_DOORBELL_MODE = FIELD(128, 2),
	QPC_USER_INDEX = FIELD(136, 24),
	QPC_REMOTE_QPN = FIELD(168, 24),
	QPC_LOG_SEND_READS = FIELD(904, 3),
	QPC_RETRY_COUNT = FIELD(909, 3),
	QPC_RNR_RETRY = FIELD(912, 3),
	QPC_SEND_PSN = FIELD(968, 24),
	QPC_SEND_CQN = FIELD(1000, 24),
	QPC_LOG_RECV_READS = FIELD(1160, 3),
	QPC_RIGHTS = FIELD(1168, 3), /* read, write, atomic */
	QPC_MIN_RNR_TIMER = FIELD(1187, 5),
	QPC_RECV_PSN = FIELD(1192, 24),
	QPC_RECV_CQN = FIELD(1256, 24),
	QPC_DOORBELL_OFFSET = FIELD(1280, 64),
	QPC_QKEY = FIELD(1344, 32),
	QPC_RQ_TYPE = FIELD(1381, 3),
	QPC_SRQN = FIELD(1384, 24),
	QPC_SEND_SCATTER = FIELD(1584, 8),
	QPC_RECV_SCATTER = FIELD(1592, 8),
	QPC_DOORBELL_UMEM = FIELD(1824, 32),

	/* A QP's primary path */
	PATH_PKEY_INDEX = FIELD(16, 16),
	PATH_GLOBAL = FIELD(40, 1),
	PATH_DLID = FIELD(48, 16),
	PATH_TIMEOUT = FIELD(64, 5),
	PATH_GID_INDEX = FIELD(72, 8),
	PATH_HOP_LIMIT = FIELD(88, 8),
	PATH_TRAFFIC_CLASS = FIELD(100, 8),
	PATH_SL = FIELD(292, 4),
	PATH_PORT = FIELD(296, 8),

	DCTC_USER_INDEX = FIELD(40, 24),
	DCTC_CQN = FIELD(72, 24),
	DCTC_RIGHTS = FIELD(108, 3),
	DCTC_SCATTER = FIELD(136, 8),
	DCTC_MIN_RNR_TIMER = FIELD(147, 5),
	DCTC_SRQN = FIELD(168, 24),
	DCTC_PD = FIELD(200, 24),
	DCTC_KEY = FIELD(256, 64),
	DCTC_MTU = FIELD(325, 3),
	DCTC_PORT = FIELD(328, 8),
	DCTC_PKEY_INDEX = FIELD(336, 16),

	CQ_RING_OFFSET = FIELD(640, 64),
	CQ_RING_UMEM = FIELD(704, 32),
	CQC_CQE_SIZE = FIELD(8, 3),
	CQC_COLLAPSED = FIELD(11, 1),
	CQC_IGNORE_OVERRUN = FIELD(14, 1),
	CQC_COMPRESSED = FIELD(17, 1),
	CQC_DOORBELL_UMEM = FIELD(32, 32),
	CQC_LOG_SIZE = FIELD(99, 5),
	CQC_DOORBELL_OFFSET = FIELD(448, 64),

	/* An RMP, which is an SRQ, and the work queue in it */
	RMPC_NO_HEADER = FIELD(32, 1),
	WQ_TYPE = FIELD(0, 4),
	WQ_LIMIT = FIELD(48, 16),
	WQ_PD = FIELD(72, 24),
	WQ_DOORBELL_OFFSET = FIELD(128, 64),
	WQ_LOG_STRIDE = FIELD(268, 4),
	WQ_LOG_SIZE = FIELD(283, 5),
	WQ_DOORBELL_UMEM = FIELD(320, 32),
	WQ_RING_UMEM = FIELD(352, 32),
	WQ_RING_OFFSET = FIELD(384, 64),

	MKEY_LIST_COUNT = FIELD(768, 32),
	MKEY_UMEM = FIELD(800, 32),
	MKEY_UMEM_OFFSET = FIELD(832, 64),
	MKC_FREE = FIELD(1, 1),
	MKC_MODE_HIGH = FIELD(3, 3),
	MKC_UMR = FIELD(16, 1),
	MKC_ATOMIC = FIELD(17, 1),
	MKC_REMOTE_WRITE = FIELD(18, 1),
	MKC_REMOTE_READ = FIELD(19, 1),
	MKC_LOCAL_WRITE = FIELD(20, 1),
	MKC_MODE = FIELD(22, 2),
	MKC_LOW_BYTE = FIELD(56, 8),
	MKC_SIGNATURE = FIELD(97, 1),
	MKC_REMOTE_INVALIDATE = FIELD(103, 1),
	MKC_PD = FIELD(104, 24),
	MKC_START = FIELD(128, 64),
	MKC_LENGTH = FIELD(192, 64),
	MKC_MAX_ENTRIES = FIELD(416, 32),
	MKC_LOG_ENTITY_BYTES = FIELD(475, 5),
};

/* Where the inner structures start, in bytes. */
enum {
	CMD_HEADER_BYTES = 16,
	CMD_CREATE_BYTES =
		272, /* of the commands that make a queue or a key; a key's list follows */
	CMD_CREATE_DCT_BYTES = 128,
	QPC_AT = 24,
	PATH_AT = QPC_AT + 24,
	PATH_GID_AT = PATH_AT + 16,
	DCTC_AT = 16,
	CQC_AT = 16,
	RMPC_AT = 32,
	WQ_AT = RMPC_AT + 48,
	MKC_AT = 16,
};

static inline uint64_t sim_get(const uint8_t *structure, unsigned int field)
{
	uint64_t value = 0;

	for (unsigned int bit = field >> 8; bit < (field >> 8) + (field & 0xff); bit++)
		value = value << 1 | (structure[bit / 8] >> (7 - bit % 8) & 1);
	return value;
}

/* The field must be zero. */
static inline void sim_set(uint8_t *structure, unsigned int field, uint64_t value)
{
	for (unsigned int bit = (field >> 8) + (field & 0xff); bit-- > field >> 8; value >>= 1)
		structure[bit / 8] |= (uint8_t)((value & 1) << (7 - bit % 8));
}

#endif
