/* libibverbs' own objects in a process's memory. They say where a QP's rings are, and what it is.
 */
#ifndef MT_CAPTURE_SNAPSHOT_VERBS_H
#define MT_CAPTURE_SNAPSHOT_VERBS_H

#include <infiniband/verbs.h>

#include "capture/snapshot/memory.h"
#include "hw/opcode.h"

/* How much of a struct ibv_qp is looked at to tell whether it may be one. */
#define MT_VERBS_QP_BYTES offsetof(struct ibv_qp, mutex)

struct mt_verbs_device {
	char text[IBV_SYSFS_NAME_MAX];
};

struct mt_verbs_cq {
	uint64_t address; /* of its ring; 0 if that was not found */
	uint32_t entries;
	uint32_t most_entry_bytes; /* 64, or 128 if the buffer has room for those */
};

struct mt_verbs_qp {
	uint64_t address; /* of its send ring; 0 if that was not found */
	uint32_t blocks;
	uint32_t qpn;
	enum mt_qp_type type;
	struct mt_verbs_cq send_cq, recv_cq;
	struct mt_verbs_device device;
};

/* It is asked of every word in memory, so it tests only the number, the state and the type. */
static inline bool mt_verbs_may_be_qp(const uint8_t *bytes)
{
	const uint32_t type = mt_le32(bytes + offsetof(struct ibv_qp, qp_type));

	return (type - IBV_QPT_RC <= IBV_QPT_XRC_SEND - IBV_QPT_RC || type == IBV_QPT_DRIVER) &&
	       mt_le32(bytes + offsetof(struct ibv_qp, state)) <= IBV_QPS_UNKNOWN &&
	       mt_le32(bytes + offsetof(struct ibv_qp, qp_num)) - 1 < 0xffffff;
}

/* bytes are those at the address. False if they are no QP after all. */
bool mt_verbs_read_qp(struct mt_memory *memory, uint64_t address, const uint8_t *bytes,
		      struct mt_verbs_qp *qp);

#endif
