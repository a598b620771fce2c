/* Most WQEs are a write, read or send of a connected QP, with one pointer or with inline data. */
#ifndef MT_HW_PLAIN_WQE_H
#define MT_HW_PLAIN_WQE_H

#include "hw/wqe.h"

struct mt_plain_wqe {
	uint32_t payload_at; /* its size if nothing is inline; 0 if it is no such WQE */
	bool has_imm;
};

/* What mt_wqe_zero_payload() would find, without decoding. Any size will do. */
static inline struct mt_plain_wqe mt_wqe_as_plain(const uint8_t *wqe, uint32_t size,
						  enum mt_qp_type type)
{
	static const struct {
		uint8_t data_at;
		bool has_imm;
	} forms[256] = {
		[MT_OP_RDMA_WRITE] = { 32, false },    [MT_OP_RDMA_READ] = { 32, false },
		[MT_OP_RDMA_WRITE_IMM] = { 32, true }, [MT_OP_SEND] = { 16, false },
		[MT_OP_SEND_IMM] = { 16, true },
	};

	if (size < 2 * MT_WQE_UNIT_BYTES || size != mt_wqe_ds(wqe) * MT_WQE_UNIT_BYTES ||
	    (type != MT_QP_UNKNOWN && type != MT_QP_RC && type != MT_QP_UC))
		return (struct mt_plain_wqe){ 0 };

	const uint32_t data_at = forms[mt_wqe_op(wqe)].data_at;

	if (!data_at || data_at >= size)
		return (struct mt_plain_wqe){ 0 };

	/* Without branches, since mixed traffic would mispredict them. */
	const uint32_t word = mt_be32(wqe + data_at), is_inline = word >> 31;
	const uint32_t bytes = (word & INT32_MAX & -is_inline) + 4;

	if (data_at + MT_ROUND_UP(bytes, MT_WQE_UNIT_BYTES) != size)
		return (struct mt_plain_wqe){ 0 };
	return (struct mt_plain_wqe){ data_at + MT_WQE_UNIT_BYTES - 12 * is_inline,
				      forms[mt_wqe_op(wqe)].has_imm };
}

#endif
