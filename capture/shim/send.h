/* Reading a send ring, for both ways of posting. The caller holds the queue's lock. */
#ifndef MT_CAPTURE_SHIM_SEND_H
#define MT_CAPTURE_SHIM_SEND_H

#include "capture/shim/queue.h"

#define SHIM_WQE_MISMATCH "a WQE does not match the request that the library took"

SHIM_INLINE const uint8_t *shim_wqe_at(const struct shim_wq *wq, uint16_t index)
{
	return wq->entries + (size_t)(index & wq->mask) * MT_WQE_BLOCK_BYTES;
}

SHIM_INLINE uint16_t shim_doorbell(const struct shim_wq *wq)
{
	return (uint16_t)be32toh(*wq->doorbell);
}

/* Where the next WQE will be. */
SHIM_INLINE uint16_t shim_send_position(struct shim_qp *qp, uint64_t ticks)
{
	const uint16_t position = shim_doorbell(&qp->send);

	if (mt_unlikely(position !=
			atomic_load_explicit(&qp->send.position, memory_order_relaxed)) &&
	    qp->send.entries)
		shim_tell_unseen(&qp->object, ticks);
	return position;
}

/* The self-check: whether a WQE of this QP starts at this index, and holds that index. */
SHIM_INLINE bool shim_wqe_is_sound(const struct shim_qp *qp, const uint8_t *wqe, uint16_t index)
{
	return mt_wqe_index(wqe) == index && mt_wqe_qpn(wqe) == qp->object.subject.number &&
	       mt_wqe_ds(wqe);
}

SHIM_INLINE bool shim_wqe_does(const uint8_t *wqe, uint32_t wr_opcode)
{
	static const uint8_t ops[] = {
		[IBV_WR_RDMA_WRITE] = MT_OP_RDMA_WRITE,
		[IBV_WR_RDMA_WRITE_WITH_IMM] = MT_OP_RDMA_WRITE_IMM,
		[IBV_WR_SEND] = MT_OP_SEND,
		[IBV_WR_SEND_WITH_IMM] = MT_OP_SEND_IMM,
		[IBV_WR_RDMA_READ] = MT_OP_RDMA_READ,
		[IBV_WR_ATOMIC_CMP_AND_SWP] = MT_OP_ATOMIC_CS,
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = MT_OP_ATOMIC_FA,
		[IBV_WR_LOCAL_INV] = MT_OP_UMR,
		[IBV_WR_BIND_MW] = MT_OP_UMR,
		[IBV_WR_SEND_WITH_INV] = MT_OP_SEND_INVAL,
		[IBV_WR_TSO] = MT_OP_TSO,
	};

	return wr_opcode >= MT_COUNT(ops) || mt_wqe_op(wqe) == ops[wr_opcode];
}

/* Returns the index after the WQE. */
SHIM_INLINE uint16_t shim_copy_wqe_as(const struct shim_qp *qp, uint16_t index, uint64_t ticks,
				      uint64_t wr_id, uint8_t flags)
{
	const uint8_t *wqe = shim_wqe_at(&qp->send, index);
	const size_t size = (size_t)mt_wqe_ds(wqe) * MT_WQE_UNIT_BYTES;
	const uint16_t next = index + mt_wqe_blocks(wqe);
	/* Whole blocks are quicker to copy, so the message needs room for them at first. */
	struct mt_ring_msg *message = shim_open(MT_SEND_WQE, qp->object.subject, ticks,
						MT_ROUND_UP(size, MT_WQE_BLOCK_BYTES));

	if (mt_unlikely(!message))
		return next;

	uint8_t *to = (uint8_t *)(message + 1);

	memcpy(to, wqe, MT_WQE_BLOCK_BYTES);
	while (++index != next)
		memcpy(to += MT_WQE_BLOCK_BYTES, shim_wqe_at(&qp->send, index), MT_WQE_BLOCK_BYTES);
	message->size = (uint16_t)size;
	shim_send(message, size, wr_id, flags);
	return next;
}

/* The same for a WQE of the library's. end is where its doorbell stopped. */
SHIM_INLINE uint16_t shim_copy_wqe(const struct shim_qp *qp, uint16_t index, uint16_t end,
				   uint64_t ticks, const uint64_t *wr_id)
{
	const uint16_t next = index + mt_wqe_blocks(shim_wqe_at(&qp->send, index));
	const uint8_t flags = shim_entry_flags(next == end);

	return shim_copy_wqe_as(qp, index, ticks, wr_id ? *wr_id : 0,
				wr_id ? flags : flags & ~MT_HAS_WR_ID);
}

#endif
