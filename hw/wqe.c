#include "hw/wqe.h"

#define UNIT MT_WQE_UNIT_BYTES
#define INLINE_BIT UINT32_C(0x80000000)
#define LENGTH_OF_ZERO UINT32_C(0x80000000)
#define AV_BYTES 48
#define AV_EXTENDED 0x80
#define ETH_HEADER_AT 14
#define UMR_CONTROL_BYTES 48
#define MMO_MEMCPY 1

/* A walk over the segments of one WQE. */
struct walk {
	const uint8_t *wqe;
	size_t size, at;
	struct mt_work *work;
	struct mt_wqe_layout *layout;
};

/* Steps over a segment and returns it, or NULL if the WQE ends first. */
static const uint8_t *take(struct walk *walk, enum mt_segment segment, size_t bytes)
{
	const uint8_t *start = walk->wqe + walk->at;

	if (bytes > walk->size - walk->at) {
		walk->work->traits |= MT_WQE_MALFORMED;
		walk->at = walk->size;
		return NULL;
	}
	if (segment != MT_SEG_COUNT && walk->layout->at[segment] == MT_NO_SEGMENT)
		walk->layout->at[segment] = (uint16_t)walk->at;
	walk->at += bytes;
	return start;
}

static size_t inline_segment_bytes(uint32_t length_word)
{
	return MT_ROUND_UP((size_t)(length_word & ~INLINE_BIT) + 4, UNIT);
}

/* With the top bit set the field asks for a VLAN tag instead of giving a length. */
static size_t eth_header_bytes(const uint8_t *eth)
{
	return eth[12] & 0x80 ? 0 : mt_be16(eth + 12) & 0x3ff;
}

static enum mt_qp_type guess_type(const uint8_t *wqe, size_t size)
{
	const enum mt_op op = mt_wqe_op(wqe);
	const bool remote = mt_op_traits(op) & MT_OP_HAS_REMOTE;
	const size_t data_at = remote ? 2 * UNIT : UNIT;

	if (!(mt_op_traits(op) & MT_OP_HAS_DATA) || op == MT_OP_MMO || size < 3 * UNIT)
		return MT_QP_RC;
	/* Inline data can look like anything, but its length accounts for the WQE exactly. */
	if (wqe[data_at] & 0x80 && data_at + inline_segment_bytes(mt_be32(wqe + data_at)) == size)
		return MT_QP_RC;
	if (size >= UNIT + AV_BYTES && wqe[24] == AV_EXTENDED && !mt_be32(wqe + 32)) {
		if (remote || mt_be32(wqe + 20))
			return MT_QP_DC;
		return size >= 6 * UNIT && mt_all_zero(wqe + 64, UNIT) ? MT_QP_UNDERLAY : MT_QP_UD;
	}
	if (op == MT_OP_TSO || (op == MT_OP_SEND && !mt_be32(wqe + 16) && !mt_be16(wqe + 22) &&
				UNIT + ETH_HEADER_AT + eth_header_bytes(wqe + UNIT) <= size))
		return MT_QP_RAW;
	/* An SRQ number and padding; as a pointer or a remote address it would have no key. */
	if (!wqe[16] && mt_be32(wqe + 16) && mt_all_zero(wqe + 20, 12))
		return MT_QP_XRC;
	return MT_QP_RC;
}

static void take_address_vector(struct walk *walk)
{
	const uint8_t *av = take(walk, MT_SEG_AV, UNIT);

	if (!av)
		return;
	walk->work->remote_qpn = mt_be24(av + 9);
	walk->work->traits |= MT_WQE_HAS_DESTINATION |
			      (walk->work->qp_type == MT_QP_DC ? MT_WQE_DC : MT_WQE_DATAGRAM);
	if (av[8] & AV_EXTENDED)
		take(walk, MT_SEG_AV_GLOBAL, AV_BYTES - UNIT);
}

static void take_ethernet(struct walk *walk)
{
	const uint8_t *eth = take(walk, MT_SEG_ETH, UNIT);
	size_t header_bytes;

	if (!eth)
		return;
	header_bytes = eth_header_bytes(eth);
	walk->work->length += header_bytes;
	walk->layout->header_bytes =
		(uint16_t)MT_MIN(header_bytes, walk->size - walk->at + UNIT - ETH_HEADER_AT);
	take(walk, MT_SEG_COUNT, MT_ROUND_UP(ETH_HEADER_AT + header_bytes, UNIT) - UNIT);
}

static void take_transport(struct walk *walk)
{
	switch (walk->work->qp_type) {
	case MT_QP_XRC:
		take(walk, MT_SEG_XRC, UNIT);
		break;
	case MT_QP_UD:
	case MT_QP_DC:
		take_address_vector(walk);
		break;
	case MT_QP_UNDERLAY:
		take_address_vector(walk);
		take(walk, MT_SEG_COUNT, UNIT);
		take_ethernet(walk);
		break;
	case MT_QP_RAW:
		take_ethernet(walk);
		break;
	default:
		break;
	}
}

static void take_remote(struct walk *walk)
{
	const uint8_t *remote = take(walk, MT_SEG_REMOTE, UNIT);

	if (!remote)
		return;
	walk->work->remote_addr = mt_be64(remote);
	walk->work->rkey = mt_be32(remote + 8);
	walk->work->traits |= MT_WQE_HAS_REMOTE;
}

static void take_operands(struct walk *walk)
{
	const enum mt_op op = walk->work->op;
	const uint8_t opmod = walk->wqe[0];
	/* Bit 3 marks an extended atomic, whose operands and masks have a size of their own. */
	const size_t operand_bytes = opmod & 8 ? 4U << (opmod & 7) : 8;

	if (op == MT_OP_ATOMIC_CS || op == MT_OP_ATOMIC_FA) {
		if (take(walk, MT_SEG_ATOMIC, UNIT))
			walk->work->traits |= MT_WQE_HAS_OPERANDS |
					      (op == MT_OP_ATOMIC_CS ? MT_WQE_HAS_COMPARE : 0);
		return;
	}
	take(walk, MT_SEG_ATOMIC,
	     MT_ROUND_UP(operand_bytes * (op == MT_OP_ATOMIC_MASKED_CS ? 4 : 2), UNIT));
}

static void take_data(struct walk *walk)
{
	struct mt_wqe_layout *layout = walk->layout;
	struct mt_work *work = walk->work;

	while (walk->at < walk->size) {
		const size_t at = walk->at;
		const uint32_t word = mt_be32(walk->wqe + at);

		if (!(word & INLINE_BIT)) {
			take(walk, MT_SEG_POINTER, UNIT);
			work->length += word ? word : LENGTH_OF_ZERO;
			if (at == layout->at[MT_SEG_POINTER] + (size_t)work->sge_count * UNIT)
				work->sge_count++;
			continue;
		}
		if (!(work->traits & MT_WQE_INLINE)) {
			layout->at[MT_SEG_INLINE] = (uint16_t)at;
			layout->inline_bytes =
				(uint16_t)MT_MIN(word & ~INLINE_BIT, walk->size - at - 4);
		}
		work->traits |= MT_WQE_INLINE;
		work->length += word & ~INLINE_BIT;
		take(walk, MT_SEG_COUNT, inline_segment_bytes(word));
	}
	if (!(work->traits & MT_WQE_MALFORMED))
		work->traits |= MT_WQE_HAS_LENGTH;
}

/* Metadata, source and destination: the two pointers describe the same bytes. */
static void take_memcpy(struct walk *walk)
{
	take(walk, MT_SEG_COUNT, UNIT);
	take_data(walk);
	walk->work->length /= 2;
}

static uint32_t control_traits(const uint8_t *wqe, enum mt_op op)
{
	return MT_WQE_HAS_INDEX | (mt_wqe_signaled(wqe) ? MT_WQE_SIGNALED : 0) |
	       (wqe[11] & 0x02 ? MT_WQE_SOLICITED : 0) | (wqe[11] & 0x80 ? MT_WQE_FENCE : 0) |
	       (mt_op_traits(op) & MT_OP_HAS_IMM ? MT_WQE_HAS_IMM : 0) |
	       (op == MT_OP_SEND_INVAL || op == MT_OP_UMR || op == MT_OP_LOCAL_INVAL ?
			MT_WQE_HAS_KEY :
			0);
}

static __attribute__((noinline)) void walk_send(const uint8_t *wqe, size_t size,
						enum mt_qp_type type, struct mt_work *work,
						struct mt_wqe_layout *layout)
{
	const enum mt_op op = mt_wqe_op(wqe);
	const uint32_t op_traits = mt_op_traits(op);
	const size_t claimed = (size_t)mt_wqe_ds(wqe) * UNIT;
	struct walk walk = { wqe, MT_MIN(size / UNIT * UNIT, MT_MAX(claimed, UNIT)), 0, work,
			     layout };

	*work = (struct mt_work){
		.traits = control_traits(wqe, op) | (claimed != walk.size ? MT_WQE_MALFORMED : 0) |
			  (type == MT_QP_UNKNOWN ? MT_WQE_TYPE_GUESSED : 0),
		.op = op,
		.qp_type = type == MT_QP_UNKNOWN ? guess_type(wqe, walk.size) : type,
		.index = mt_wqe_index(wqe),
	};
	/* Under ibv_wr_*() an unused immediate keeps the last lap's bytes. */
	if (work->traits & (MT_WQE_HAS_IMM | MT_WQE_HAS_KEY))
		work->imm = mt_be32(wqe + 12);
	mt_wqe_layout_clear(layout);
	take(&walk, MT_SEG_CTRL, UNIT);
	if (op == MT_OP_UMR) {
		take(&walk, MT_SEG_UMR, UMR_CONTROL_BYTES);
	} else if (op == MT_OP_MMO) {
		if (wqe[0] == MMO_MEMCPY)
			take_memcpy(&walk);
	} else if (op_traits & MT_OP_HAS_DATA) {
		take_transport(&walk);
		if (op_traits & MT_OP_HAS_REMOTE)
			take_remote(&walk);
		if (op_traits & MT_OP_IS_ATOMIC)
			take_operands(&walk);
		take_data(&walk);
	}
}

/* Most WQEs are a write, read or send with one pointer on a connected QP, and need no walk. */
void mt_send_wqe_decode(const uint8_t *wqe, size_t size, enum mt_qp_type type, struct mt_work *work,
			struct mt_wqe_layout *layout)
{
	const enum mt_op op = mt_wqe_op(wqe);
	const bool remote = op == MT_OP_RDMA_WRITE || op == MT_OP_RDMA_READ;
	const size_t pointer_at = remote ? 2 * UNIT : UNIT;

	if (type != MT_QP_RC || (!remote && op != MT_OP_SEND) || size != pointer_at + UNIT ||
	    (size_t)mt_wqe_ds(wqe) * UNIT != size ||
	    mt_be32(wqe + pointer_at) - 1 >= INLINE_BIT - 1) {
		walk_send(wqe, size, type, work, layout);
		return;
	}
	*work = (struct mt_work){
		.length = mt_be32(wqe + pointer_at),
		.remote_addr = remote ? mt_be64(wqe + UNIT) : 0,
		.rkey = remote ? mt_be32(wqe + UNIT + 8) : 0,
		.traits = control_traits(wqe, MT_OP_SEND) | MT_WQE_HAS_LENGTH |
			  (remote ? MT_WQE_HAS_REMOTE : 0),
		.op = op,
		.qp_type = type,
		.index = mt_wqe_index(wqe),
		.sge_count = 1,
	};
	mt_wqe_layout_clear(layout);
	layout->at[MT_SEG_CTRL] = 0;
	layout->at[MT_SEG_REMOTE] = remote ? UNIT : MT_NO_SEGMENT;
	layout->at[MT_SEG_POINTER] = (uint16_t)pointer_at;
}

void mt_recv_wqe_decode(const uint8_t *wqe, size_t size, bool srq, struct mt_work *work,
			struct mt_wqe_layout *layout)
{
	struct walk walk = { wqe, size / UNIT * UNIT, 0, work, layout };

	*work = (struct mt_work){ .op = MT_OP_RECV, .traits = MT_WQE_HAS_LENGTH | MT_WQE_SIGNALED };
	mt_wqe_layout_clear(layout);
	if (srq)
		take(&walk, MT_SEG_SRQ_LINK, UNIT);
	while (walk.at < walk.size && work->sge_count < MT_SGE_MAX) {
		const uint32_t length = mt_be32(wqe + walk.at);

		if (!length && mt_be32(wqe + walk.at + 4) == MT_TERMINATOR_LKEY)
			break;
		take(&walk, MT_SEG_POINTER, UNIT);
		work->length += length & ~INLINE_BIT;
		work->sge_count++;
	}
}

/* Zeroes every inline segment from at on, with its padding, which holds an older payload. */
static void zero_inline(uint8_t *wqe, size_t size, size_t at)
{
	while (at + UNIT <= size) {
		const uint32_t word = mt_be32(wqe + at);
		const size_t bytes =
			word & INLINE_BIT ? MT_MIN(inline_segment_bytes(word), size - at) : UNIT;

		if (word & INLINE_BIT)
			memset(wqe + at + 4, 0, bytes - 4);
		at += bytes;
	}
}

/* A send ring is never cleared, so what a WQE leaves unwritten may be an earlier one's payload. */
static void zero_stale(uint8_t *wqe, const struct mt_work *work, const struct mt_wqe_layout *layout)
{
	if (mt_op_traits(work->op) & MT_OP_HAS_DATA &&
	    !(work->traits & (MT_WQE_HAS_IMM | MT_WQE_HAS_KEY)))
		memset(wqe + 12, 0, 4);
	if (layout->at[MT_SEG_XRC] != MT_NO_SEGMENT)
		memset(wqe + layout->at[MT_SEG_XRC] + 4, 0, 12);
	if (work->op == MT_OP_ATOMIC_FA && work->traits & MT_WQE_HAS_OPERANDS)
		memset(wqe + layout->at[MT_SEG_ATOMIC] + 8, 0, 8);
}

bool mt_wqe_zero_payload(uint8_t *wqe, size_t size, enum mt_qp_type type)
{
	struct mt_wqe_layout layout;
	struct mt_work work;

	mt_send_wqe_decode(wqe, size, type, &work, &layout);
	/* A cancelled WQE keeps its body, and an unknown one may be packets (multi-packet send). */
	if (!(mt_op_traits(work.op) & MT_OP_HAS_DATA) && work.op != MT_OP_UMR && size > UNIT) {
		memset(wqe + UNIT, 0, size - UNIT);
		return true;
	}
	zero_stale(wqe, &work, &layout);
	if (layout.header_bytes)
		memset(wqe + layout.at[MT_SEG_ETH] + ETH_HEADER_AT, 0,
		       MT_ROUND_UP(ETH_HEADER_AT + layout.header_bytes, UNIT) - ETH_HEADER_AT);
	if (work.traits & MT_WQE_INLINE)
		zero_inline(wqe, size, layout.at[MT_SEG_INLINE]);
	return layout.header_bytes || work.traits & MT_WQE_INLINE;
}
