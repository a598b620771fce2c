#include "capture/shim/direct.h"

struct shim_wq *shim_receive_ring(struct shim_object *object)
{
	return object->class->kind == MT_SRQ ? &((struct shim_srq *)object)->ring :
					       &((struct shim_qp *)object)->recv;
}

/* The pointers that are in use: a stride may have room for more, with or without a terminator. */
static size_t pointer_bytes(const uint8_t *pointers, size_t room)
{
	size_t size = MT_WQE_UNIT_BYTES;

	while (size < room && size < (size_t)MT_SGE_MAX * MT_WQE_UNIT_BYTES &&
	       mt_be32(pointers + size))
		size += MT_WQE_UNIT_BYTES;
	return size;
}

bool shim_copy_receives(struct shim_object *object, uint16_t end, uint64_t ticks)
{
	struct shim_wq *wq = shim_receive_ring(object);
	const bool is_srq = object->class->kind == MT_SRQ;
	const size_t link_bytes = is_srq ? MT_WQE_UNIT_BYTES : 0;
	const size_t room = ((size_t)1 << wq->entry_shift) - wq->skip_bytes - link_bytes;
	uint16_t counter = shim_position(wq);

	if ((uint16_t)(end - counter) > wq->mask + 1)
		return false;
	for (; counter != end; counter++) {
		/* A CQE names a slot of a linked list, but the counter of any other ring. */
		const uint16_t index = wq->is_linked ? wq->next_slot : counter;
		const uint8_t *wqe = wq->entries + ((size_t)(index & wq->mask) << wq->entry_shift) +
				     wq->skip_bytes;
		const size_t size = link_bytes + pointer_bytes(wqe + link_bytes, room);

		if (wq->is_linked && index > wq->mask)
			return false;

		struct mt_ring_msg *message =
			shim_open(is_srq ? MT_SRQ_WQE : MT_RECV_WQE, object->subject, ticks, size);

		wq->next_slot = mt_be16(wqe + 2);
		if (!message)
			continue;
		for (size_t at = 0; at < size; at += MT_WQE_UNIT_BYTES)
			memcpy((uint8_t *)(message + 1) + at, wqe + at, MT_WQE_UNIT_BYTES);
		message->position = index;
		shim_send(message, size, 0, MT_MESSAGE_FIRST_SEEN);
	}
	atomic_store_explicit(&wq->position, end, memory_order_relaxed);
	return true;
}

void shim_copy_cqe(const struct shim_cq *cq, const uint8_t *cqe, uint64_t ticks)
{
	const size_t size = (size_t)1 << cq->entry_shift;
	struct mt_ring_msg *message = shim_open(MT_CQE, cq->object.subject, ticks, size);

	if (!message)
		return;
	if (size > MT_CQE_BYTES)
		memcpy(message + 1, cqe - MT_CQE_BYTES, MT_CQE_BYTES);
	memcpy((uint8_t *)(message + 1) + size - MT_CQE_BYTES, cqe, MT_CQE_BYTES);
	shim_send(message, size, 0, MT_MESSAGE_FIRST_SEEN | cq->flags);
}
