#include "hw/cqe.h"

#define COMPLETES (MT_CQE_WHOLE | MT_CQE_HAS_QUEUE)
#define SUCCEEDS (COMPLETES | MT_CQE_GOOD | MT_CQE_HAS_TIMESTAMP)
#define RECEIVES \
	(SUCCEEDS | MT_CQE_RESPONDER | MT_CQE_HAS_LENGTH | MT_CQE_HAS_HEADERS | MT_CQE_MAYBE_IB | \
	 MT_CQE_MAYBE_ETHERNET | MT_CQE_MAYBE_RDMA | MT_CQE_HAS_APP)
#define MINI_BYTES 8
#define TAG_UNTAGGED 4
#define TAG_APPEND 5
#define TAG_NOOP 7

/* An opcode that is not listed has no valid field: nothing is known of its layout. */
static const uint32_t opcode_traits[MT_CQE_OPCODE_COUNT] = {
	[MT_CQE_REQ] = SUCCEEDS | MT_CQE_REQUESTER,
	[MT_CQE_RESP_WR_IMM] = RECEIVES | MT_CQE_HAS_IMM | MT_CQE_HAS_IMM_OR_KEY,
	[MT_CQE_RESP_SEND] = RECEIVES,
	[MT_CQE_RESP_SEND_IMM] = RECEIVES | MT_CQE_HAS_IMM | MT_CQE_HAS_IMM_OR_KEY,
	[MT_CQE_RESP_SEND_INV] = RECEIVES | MT_CQE_HAS_INVALIDATED | MT_CQE_HAS_IMM_OR_KEY,
	[MT_CQE_RESIZE_CQ] = MT_CQE_WHOLE,
	[MT_CQE_NO_PACKET] = MT_CQE_WHOLE | MT_CQE_HAS_APP,
	[MT_CQE_SIG_ERR] = MT_CQE_WHOLE | MT_CQE_SIGNATURE,
	[MT_CQE_REQ_ERR] = COMPLETES | MT_CQE_ERROR | MT_CQE_HAS_SYNDROME | MT_CQE_REQUESTER,
	[MT_CQE_RESP_ERR] = COMPLETES | MT_CQE_ERROR | MT_CQE_HAS_SYNDROME | MT_CQE_RESPONDER,
};

const char *mt_cqe_format_name(enum mt_cqe_format format)
{
	static const char *const names[] = { "plain", "scatter32", "scatter64", "compressed" };

	return names[format];
}

/* What the first 16 bytes hold under tag matching. */
static uint32_t tag_traits(const uint8_t *cqe)
{
	if (mt_cqe_format(cqe) == MT_CQE_SCATTER_32 || cqe[41] == TAG_UNTAGGED)
		return 0;
	return cqe[41] >= TAG_APPEND && cqe[41] <= TAG_NOOP ? MT_CQE_TAG_LIST : MT_CQE_TAG_HEADER;
}

static uint32_t traits_of(const uint8_t *cqe, enum mt_cqe_opcode opcode)
{
	uint32_t traits = opcode_traits[opcode];

	/* A good send or write leaves byte_cnt undefined; its length is in the WQE. */
	if (opcode == MT_CQE_REQ)
		return cqe[56] == MT_OP_RDMA_READ ? traits | MT_CQE_HAS_LENGTH : traits;
	if (mt_cqe_format(cqe) == MT_CQE_SCATTER_32)
		traits &= ~MT_CQE_HAS_HEADERS;
	if (traits & MT_CQE_HAS_HEADERS && cqe[29] & 1)
		traits |= MT_CQE_HAS_VLAN;
	if (traits & MT_CQE_HAS_APP && mt_cqe_matches_tags(cqe))
		traits = (traits | tag_traits(cqe)) & ~MT_CQE_MAYBE_ETHERNET;
	return traits;
}

void mt_cqe_decode(const uint8_t *cqe, struct mt_completion *completion)
{
	const enum mt_cqe_opcode opcode = mt_cqe_opcode(cqe);
	const uint32_t traits = traits_of(cqe, opcode);

	*completion = (struct mt_completion){
		.traits = traits,
		.opcode = opcode,
		.op = MT_OP_UNKNOWN,
		.status = MT_STATUS_NONE,
	};
	if (!(traits & MT_CQE_HAS_QUEUE))
		return;
	completion->qpn = mt_cqe_qpn(cqe);
	completion->user_index = mt_be24(cqe + 33);
	completion->wqe_counter = mt_cqe_wqe_counter(cqe);
	completion->op = traits & MT_CQE_REQUESTER ? (enum mt_op)cqe[56] : MT_OP_RECV;
	if (traits & MT_CQE_ERROR) {
		completion->hw_syndrome = cqe[52];
		completion->hw_syndrome_type = cqe[53] >> 4;
		completion->vendor_syndrome = cqe[54];
		completion->syndrome = cqe[55];
		completion->status = mt_status_from_syndrome(cqe[55]);
		return;
	}
	completion->status = MT_STATUS_SUCCESS;
	completion->timestamp = mt_be64(cqe + 48);
	if (traits & MT_CQE_HAS_LENGTH)
		completion->byte_cnt = mt_be32(cqe + 44);
	if (traits & MT_CQE_HAS_IMM_OR_KEY)
		completion->imm = mt_be32(cqe + 36);
}

bool mt_cqe_is_mini_array(const uint8_t *title, const uint8_t *next)
{
	const size_t minis = MT_MIN(mt_be32(title + 44), MT_CQE_BYTES / MINI_BYTES);

	if (mt_cqe_opcode(title) != MT_CQE_COMPRESSED || minis < 2 ||
	    mt_cqe_qpn(title) == mt_cqe_qpn(next))
		return false;
	/* Each ends with a length, where a CQE has zeros or payload. */
	for (size_t i = 0; i < minis; i++)
		if (mt_be32(next + i * MINI_BYTES + 4) - 1 >= UINT32_C(1) << 30)
			return false;
	return true;
}

uint32_t mt_cqe_narrow(uint32_t traits, enum mt_qp_type type, enum mt_link_layer link)
{
	if (type == MT_QP_RAW)
		return traits & ~(MT_CQE_MAYBE_IB | MT_CQE_MAYBE_RDMA);
	if (type != MT_QP_UNKNOWN && type != MT_QP_UNDERLAY)
		traits &= ~MT_CQE_MAYBE_ETHERNET;
	if (link == MT_LINK_ETHERNET)
		return (traits & ~MT_CQE_MAYBE_IB) | MT_CQE_ROCE;
	return link == MT_LINK_INFINIBAND ? traits | MT_CQE_INFINIBAND : traits;
}

bool mt_cqe_zero_payload(uint8_t *entry, size_t size)
{
	uint8_t *cqe = entry + size - MT_CQE_BYTES;
	const enum mt_cqe_format format = mt_cqe_format(cqe);

	/* Whatever the format says, the first half may still hold an earlier lap's payload. */
	if (size > MT_CQE_BYTES)
		memset(entry, 0, size - MT_CQE_BYTES);
	if (format == MT_CQE_SCATTER_32)
		memset(cqe, 0, 32);
	return format == MT_CQE_SCATTER_32 || (format == MT_CQE_SCATTER_64 && size > MT_CQE_BYTES);
}
