/* Copying from rings that the program fills and polls itself, with no call to the library. */
#ifndef MT_CAPTURE_SHIM_DIRECT_H
#define MT_CAPTURE_SHIM_DIRECT_H

#include "capture/shim/send.h"
#include "hw/cqe.h"

SHIM_INLINE uint16_t shim_position(const struct shim_wq *wq)
{
	return atomic_load_explicit(&wq->position, memory_order_relaxed);
}

/* The doorbell record's counter. The entries before it may be read. */
SHIM_INLINE uint16_t shim_posted_end(const struct shim_wq *wq)
{
	const uint16_t end = shim_doorbell(wq);

	/* Pairs with the program's barrier between an entry and its doorbell record. */
	atomic_thread_fence(memory_order_acquire);
	return end;
}

/*
 * Copies the send WQEs from the ring's position up to end. The last gets last_flags, and the others
 * are marked as first seen. False if they do not lead exactly to end.
 */
SHIM_INLINE bool shim_copy_sends(struct shim_qp *qp, uint16_t end, uint64_t ticks,
				 uint8_t last_flags)
{
	uint16_t index = shim_position(&qp->send);

	if (mt_unlikely((uint16_t)(end - index) > qp->send.mask + 1))
		return false;
	while (index != end) {
		const uint8_t *wqe = shim_wqe_at(&qp->send, index);
		const uint16_t blocks = mt_wqe_blocks(wqe), left = (uint16_t)(end - index);

		if (mt_unlikely(!shim_wqe_is_sound(qp, wqe, index) || blocks > left))
			return false;
		index = shim_copy_wqe_as(qp, index, ticks, 0,
					 blocks == left ? last_flags : MT_MESSAGE_FIRST_SEEN);
	}
	atomic_store_explicit(&qp->send.position, end, memory_order_relaxed);
	return true;
}

/* The ring of a QP's own receives, or of an SRQ. */
struct shim_wq *shim_receive_ring(struct shim_object *object);
/* The same as shim_copy_sends() for that ring. All are marked as first seen. */
bool shim_copy_receives(struct shim_object *object, uint16_t end, uint64_t ticks);

SHIM_INLINE const uint8_t *shim_cqe_at(const struct shim_cq *cq, uint32_t position)
{
	const size_t bytes = (size_t)1 << cq->entry_shift;

	return mt_cqe_half(cq->ring.entries + (position & cq->ring.mask) * bytes, bytes);
}

/* cqe is as shim_cqe_at() gives it. */
void shim_copy_cqe(const struct shim_cq *cq, const uint8_t *cqe, uint64_t ticks);

static inline bool shim_cqe_is_of_send(const uint8_t *cqe)
{
	return mt_cqe_opcode(cqe) == MT_CQE_REQ || mt_cqe_opcode(cqe) == MT_CQE_REQ_ERR;
}

#endif
