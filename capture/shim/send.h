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

/* Does shim_begin(), and leaves the ticks in last_ticks. Returns where the next WQE will be. */
SHIM_INLINE uint16_t shim_begin_post(struct shim_qp *qp)
{
	const uint64_t ticks = qp->send.last_ticks = shim_begin(qp->send.last_ticks);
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

static const uint8_t shim_wqe_ops[] = {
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

SHIM_INLINE bool shim_wqe_does(const uint8_t *wqe, uint32_t wr_opcode)
{
	return wr_opcode >= MT_COUNT(shim_wqe_ops) || mt_wqe_op(wqe) == shim_wqe_ops[wr_opcode];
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

/*
 * Nearly every post is one request in one block, from the thread that owns the QP. These two record
 * such a post without a call, which keeps their values in registers. If this one is false, it has
 * done nothing. Otherwise it has done shim_begin(), and the ticks are in last_ticks.
 */
SHIM_INLINE bool shim_begin_usual_post(struct shim_qp *qp, uint64_t now)
{
	if (mt_unlikely(!shim_self.producer.ring || shim_process.monotonic_ticks ||
			shim_doorbell(&qp->send) !=
				atomic_load_explicit(&qp->send.position, memory_order_relaxed)))
		return false;
	qp->send.last_ticks = shim_hold(now, qp->send.last_ticks);
	return true;
}

/*
 * Copies the WQE and does shim_end(). False, with nothing done, unless the library wrote one block
 * that passes the self-check, and there is room for it.
 */
SHIM_INLINE bool shim_end_usual_post(struct shim_qp *qp, uint16_t index, const uint64_t *wr_id,
				     uint32_t wr_opcode)
{
	const uint16_t end = index + 1;

	if (mt_unlikely(!qp->send.entries) || mt_unlikely(shim_doorbell(&qp->send) != end) ||
	    mt_unlikely(wr_opcode >= MT_COUNT(shim_wqe_ops)) ||
	    mt_unlikely(!shim_has_room(MT_WQE_BLOCK_BYTES)))
		return false;

	/* A WQE starts with its index, opcode, QP and ds. If the first three are right, ds is left.
	 */
	const uint8_t *wqe = shim_wqe_at(&qp->send, index);
	const uint64_t ds = mt_be64(wqe) - (((uint64_t)index << 8 | shim_wqe_ops[wr_opcode]) << 32 |
					    (uint64_t)qp->object.subject.number << 8);

	if (mt_unlikely(ds - 1 >= MT_WQE_BLOCK_BYTES / MT_WQE_UNIT_BYTES))
		return false;

	struct mt_ring_msg *message = shim_open_in_room(
		MT_SEND_WQE, qp->object.subject, qp->send.last_ticks, ds * MT_WQE_UNIT_BYTES);

	memcpy(message + 1, wqe, MT_WQE_BLOCK_BYTES);
	shim_send(message, ds * MT_WQE_UNIT_BYTES, *wr_id, shim_entry_flags(true));
	atomic_store_explicit(&qp->send.position, end, memory_order_relaxed);
	shim_end();
	return true;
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
