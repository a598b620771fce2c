/* The completion queue entry. Every function takes the 64 bytes that hold mlx5_cqe64. */
#ifndef MT_HW_CQE_H
#define MT_HW_CQE_H

#include "hw/opcode.h"

#define MT_CQE_BYTES 64

enum mt_cqe_format {
	MT_CQE_PLAIN,
	MT_CQE_SCATTER_32, /* payload in bytes 0 to 31 */
	MT_CQE_SCATTER_64, /* payload in the first half of a 128-byte entry */
	MT_CQE_FORMAT_COMPRESSED,
};

/* What the opcode, the format and the queue make of an entry. They decide what is valid. */
enum mt_cqe_trait {
	MT_CQE_HAS_QUEUE = 1 << 0, /* completes a WQE: a QP number and a counter */
	MT_CQE_GOOD = 1 << 1,
	MT_CQE_ERROR = 1 << 2,
	MT_CQE_REQUESTER = 1 << 3,
	MT_CQE_RESPONDER = 1 << 4,
	MT_CQE_HAS_LENGTH = 1 << 5,
	MT_CQE_HAS_IMM = 1 << 6,
	MT_CQE_HAS_INVALIDATED = 1 << 7,
	MT_CQE_HAS_HEADERS = 1 << 8, /* a good receive whose first 32 bytes are not payload */
	MT_CQE_SIGNATURE = 1 << 9,
	MT_CQE_HAS_APP = 1 << 10, /* bytes 40 to 43 say whether tags were matched, and how */
	MT_CQE_WHOLE = 1 << 11, /* device bytes of a known layout: not compressed, not an ibv_wc */
	MT_CQE_MAYBE_IB = 1 << 12, /* these three are set unless the context rules them out */
	MT_CQE_MAYBE_ETHERNET = 1 << 13,
	MT_CQE_MAYBE_RDMA = 1 << 14,
	MT_CQE_ROCE = 1 << 15,
	MT_CQE_HAS_TIMESTAMP = 1 << 16,
	MT_CQE_HAS_VLAN = 1 << 17,
	MT_CQE_INFINIBAND = 1 << 18,
	MT_CQE_HAS_IMM_OR_KEY = 1 << 19,
	MT_CQE_TAG_LIST = 1 << 20, /* answers an operation on the list of tags */
	MT_CQE_TAG_HEADER = 1 << 21,
	MT_CQE_HAS_SYNDROME = 1 << 22,
	MT_CQE_PAGE_FAULT = 1 << 23, /* see mt_cqe_is_page_fault(); the program never saw it */
};

enum mt_link_layer {
	MT_LINK_UNKNOWN,
	MT_LINK_INFINIBAND,
	MT_LINK_ETHERNET
};

/* A completion, whether from a device's bytes or from an ibv_wc. */
struct mt_completion {
	uint64_t timestamp;
	uint32_t traits; /* say which of the other members are valid */
	uint32_t qpn; /* on raw Ethernet, a receive has its flow tag here */
	uint32_t user_index; /* with MT_CQE_WHOLE */
	uint32_t byte_cnt;
	uint32_t imm; /* or the key that was invalidated */
	enum mt_cqe_opcode opcode;
	enum mt_op op; /* of the WQE */
	uint16_t wqe_counter;
	uint8_t status; /* MT_STATUS_NONE for what completes nothing */
	uint8_t syndrome, hw_syndrome, hw_syndrome_type;
	uint32_t vendor_syndrome; /* a byte in a CQE, but other providers use more */
};

/* The half of a 64- or 128-byte entry that holds the fields. */
static inline const uint8_t *mt_cqe_half(const uint8_t *entry, size_t size)
{
	return entry + size - MT_CQE_BYTES;
}

static inline enum mt_cqe_format mt_cqe_format(const uint8_t *cqe)
{
	return (enum mt_cqe_format)(cqe[63] >> 2 & 3);
}

static inline enum mt_cqe_opcode mt_cqe_opcode(const uint8_t *cqe)
{
	if (mt_cqe_format(cqe) == MT_CQE_FORMAT_COMPRESSED && cqe[63] >> 4 != MT_CQE_INVALID)
		return MT_CQE_COMPRESSED;
	return (enum mt_cqe_opcode)(cqe[63] >> 4);
}

static inline bool mt_cqe_is_error(const uint8_t *cqe)
{
	return mt_cqe_opcode(cqe) >= MT_CQE_SIG_ERR && mt_cqe_opcode(cqe) <= MT_CQE_RESP_ERR;
}

/* The opcode as it stands, even in a compressed entry. */
static inline enum mt_cqe_opcode mt_cqe_raw_opcode(const uint8_t *cqe)
{
	return (enum mt_cqe_opcode)(cqe[63] >> 4);
}

static inline bool mt_cqe_owner(const uint8_t *cqe)
{
	return cqe[63] & 1;
}

/* These two are valid only in an error CQE. */
static inline uint8_t mt_cqe_syndrome(const uint8_t *cqe)
{
	return cqe[55];
}

static inline uint8_t mt_cqe_vendor_syndrome(const uint8_t *cqe)
{
	return cqe[54];
}

/*
 * A receive from an SRQ met a page that on-demand paging had not mapped yet. libmlx5 posts the WQE
 * again and hands out no completion, and the peer sends again.
 */
static inline bool mt_cqe_is_page_fault(const uint8_t *cqe)
{
	return mt_cqe_raw_opcode(cqe) == MT_CQE_RESP_ERR && mt_cqe_syndrome(cqe) == 0x22 &&
	       mt_cqe_vendor_syndrome(cqe) == 0x93;
}

static inline bool mt_cqe_matches_tags(const uint8_t *cqe)
{
	return cqe[40] == 1;
}

static inline uint32_t mt_cqe_qpn(const uint8_t *cqe)
{
	return mt_be32(cqe + 56) & 0xffffff;
}

/* These two are the sender of a datagram, in a CQE that has MT_CQE_HAS_HEADERS. */
static inline uint32_t mt_cqe_source_qpn(const uint8_t *cqe)
{
	return mt_be24(cqe + 25);
}

static inline uint16_t mt_cqe_source_lid(const uint8_t *cqe)
{
	return mt_be16(cqe + 22);
}

static inline uint16_t mt_cqe_wqe_counter(const uint8_t *cqe)
{
	return mt_be16(cqe + 60);
}

const char *mt_cqe_format_name(enum mt_cqe_format format);
void mt_cqe_decode(const uint8_t *cqe, struct mt_completion *completion);
/*
 * In the basic compressed layout a title is followed by an array of 8-byte mini-CQEs, which has no
 * mark of its own, so libmlx5 may poll it as a CQE. True if next can only be this title's array.
 */
bool mt_cqe_is_mini_array(const uint8_t *title, const uint8_t *next);
/* Corrects the traits by what is known of the queue and its link. */
uint32_t mt_cqe_narrow(uint32_t traits, enum mt_qp_type type, enum mt_link_layer link);
/* Zeroes scattered payload in a 64- or 128-byte entry. True if the entry carries any. */
bool mt_cqe_zero_payload(uint8_t *entry, size_t size);

#endif
