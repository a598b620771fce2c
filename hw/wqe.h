/* The work queue entry. */
#ifndef MT_HW_WQE_H
#define MT_HW_WQE_H

#include "hw/field.h"
#include "hw/opcode.h"

#define MT_WQE_UNIT_BYTES 16 /* what ds counts */
#define MT_WQE_BLOCK_BYTES 64 /* what an index counts */
#define MT_WQE_UNITS_MAX 63
#define MT_SGE_MAX 64
#define MT_TERMINATOR_LKEY 0x100 /* with a length of 0, ends a receive's pointers */
#define MT_NO_SEGMENT UINT16_MAX

enum mt_wqe_trait {
	MT_WQE_SIGNALED = 1 << 0,
	MT_WQE_SOLICITED = 1 << 1,
	MT_WQE_FENCE = 1 << 2, /* IBV_SEND_FENCE, not the small fence that libmlx5 adds */
	MT_WQE_INLINE = 1 << 3,
	MT_WQE_HAS_LENGTH = 1 << 4,
	MT_WQE_HAS_REMOTE = 1 << 5,
	MT_WQE_HAS_IMM = 1 << 6,
	MT_WQE_HAS_KEY = 1 << 7, /* imm is a key to invalidate or change */
	MT_WQE_HAS_COMPARE = 1 << 8,
	MT_WQE_HAS_INDEX = 1 << 9,
	MT_WQE_HAS_DESTINATION = 1 << 10,
	MT_WQE_DC = 1 << 11,
	MT_WQE_DATAGRAM = 1 << 12,
	MT_WQE_TYPE_GUESSED = 1 << 13,
	MT_WQE_MALFORMED = 1 << 14, /* its segments do not fit its size */
	MT_WQE_HAS_OPERANDS = 1 << 15,
};

struct mt_sge {
	uint64_t addr;
	uint32_t length;
	uint32_t lkey;
};

/* Posted work, whether from a device's bytes or from a verbs call. */
struct mt_work {
	uint64_t length; /* bytes to send, or room to receive */
	uint64_t remote_addr;
	uint32_t rkey;
	uint32_t imm; /* in host order */
	uint32_t remote_qpn; /* of a datagram */
	uint32_t traits; /* say which of the other members are valid */
	enum mt_op op;
	enum mt_qp_type qp_type;
	/* In 64-byte blocks for a send; entries for a receive; the slot in an SRQ. */
	uint16_t index;
	uint16_t sge_count; /* 0 when all is inline */
};

/* Whether inline data is followed by pointers, as UCX sends a header before a buffer. */
static inline bool mt_work_has_inline_header(const struct mt_work *work)
{
	return work->traits & MT_WQE_INLINE && work->sge_count;
}

/* Where the segments of a WQE are. All that it names lies within the WQE's bytes. */
struct mt_wqe_layout {
	uint16_t at[MT_SEG_COUNT]; /* MT_NO_SEGMENT if absent */
	uint16_t inline_bytes; /* from at[MT_SEG_INLINE] + 4 */
	uint16_t header_bytes; /* of the packet, from at[MT_SEG_ETH] + 14 */
};

static inline void mt_wqe_layout_clear(struct mt_wqe_layout *layout)
{
	memset(layout->at, 0xff, sizeof(layout->at));
	layout->inline_bytes = 0;
	layout->header_bytes = 0;
}

static inline uint16_t mt_wqe_index(const uint8_t *wqe)
{
	return mt_be16(wqe + 1);
}

static inline enum mt_op mt_wqe_op(const uint8_t *wqe)
{
	return (enum mt_op)wqe[3];
}

static inline uint32_t mt_wqe_qpn(const uint8_t *wqe)
{
	return mt_be32(wqe + 4) >> 8;
}

static inline uint32_t mt_wqe_ds(const uint8_t *wqe)
{
	return wqe[7] & MT_WQE_UNITS_MAX;
}

static inline bool mt_wqe_signaled(const uint8_t *wqe)
{
	return wqe[11] & 0x08;
}

/* Of an address vector. On RoCE these bytes hold the UDP source port. */
static inline uint16_t mt_av_lid(const uint8_t *av)
{
	return mt_be16(av + 14);
}

/* Only in an address vector that has its global part. */
static inline const uint8_t *mt_av_gid(const uint8_t *av)
{
	return av + 32;
}

/* How far the index moves past this WQE. */
static inline uint16_t mt_wqe_blocks(const uint8_t *wqe)
{
	return (uint16_t)MT_DIV_UP(mt_wqe_ds(wqe), 4);
}

/* size is at least 16. With MT_QP_UNKNOWN the type is guessed from the bytes, and marked so. */
void mt_send_wqe_decode(const uint8_t *wqe, size_t size, enum mt_qp_type type, struct mt_work *work,
			struct mt_wqe_layout *layout);
/* A receive WQE holds no index; the caller sets it. */
void mt_recv_wqe_decode(const uint8_t *wqe, size_t size, bool srq, struct mt_work *work,
			struct mt_wqe_layout *layout);

/* One of the work->sge_count pointers. A send's length of 0 is given as the 2 GiB it means. */
static inline struct mt_sge mt_wqe_sge_at(const uint8_t *wqe, const struct mt_work *work,
					  uint16_t pointers_at, uint32_t nth)
{
	const uint8_t *pointer = wqe + pointers_at + (size_t)nth * MT_WQE_UNIT_BYTES;
	const uint32_t length = mt_be32(pointer) & INT32_MAX;

	return (struct mt_sge){
		.addr = mt_be64(pointer + 8),
		.length = length || work->op == MT_OP_RECV ? length : UINT32_C(1) << 31,
		.lkey = mt_be32(pointer + 4),
	};
}

static inline struct mt_sge mt_wqe_sge(const uint8_t *wqe, const struct mt_work *work,
				       const struct mt_wqe_layout *layout, uint32_t nth)
{
	return mt_wqe_sge_at(wqe, work, layout->at[MT_SEG_POINTER], nth);
}

/* Zeroes inline data and packet headers in a send WQE. True if it carries any. */
bool mt_wqe_zero_payload(uint8_t *wqe, size_t size, enum mt_qp_type type);

#endif
