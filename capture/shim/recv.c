/* ibv_post_recv(), and SRQs. */
#include <infiniband/mlx5dv.h>

#include "capture/shim/failure.h"
#include "capture/shim/send.h"

void shim_emit_recv_wrs(uint8_t kind, struct shim_subject subject, uint64_t ticks,
			const struct ibv_recv_wr *wr, const struct ibv_recv_wr *end)
{
	for (; wr && wr != end; wr = wr->next) {
		struct mt_wr_data data;

		memset(&data, 0, offsetof(struct mt_wr_data, sges));
		shim_describe_sges(&data, wr->sg_list, (size_t)MT_MAX(wr->num_sge, 0));
		shim_emit_wr(kind, subject, ticks, wr->wr_id, wr->next == end, &data);
	}
}

SHIM_INLINE bool points_to(const uint8_t *segment, const struct ibv_sge *sge)
{
	return mt_be32(segment) == sge->length && mt_be32(segment + 4) == sge->lkey &&
	       mt_be64(segment + 8) == sge->addr;
}

/* The size of a request's pointers, or 0 if they are not what the request says. */
SHIM_INLINE size_t check_pointers(const uint8_t *pointers, size_t room,
				  const struct ibv_recv_wr *wr, bool keeps_empty)
{
	size_t size = 0;

	for (int i = 0; i < wr->num_sge; i++) {
		if (!wr->sg_list[i].length && !keeps_empty)
			continue;
		if (size >= room || !points_to(pointers + size, &wr->sg_list[i]))
			return 0;
		size += MT_WQE_UNIT_BYTES;
	}
	/* With none, there is the terminator. */
	return size ? size : MT_WQE_UNIT_BYTES;
}

SHIM_INLINE void copy_recv(uint8_t kind, struct shim_subject subject, uint64_t ticks,
			   const uint8_t *wqe, size_t size, uint16_t position,
			   const struct ibv_recv_wr *wr, const struct ibv_recv_wr *refused)
{
	struct mt_ring_msg *message = shim_open(kind, subject, ticks, size);

	if (!message)
		return;
	for (size_t at = 0; at < size; at += MT_WQE_UNIT_BYTES)
		memcpy((uint8_t *)(message + 1) + at, wqe + at, MT_WQE_UNIT_BYTES);
	message->position = position;
	shim_send(message, size, wr->wr_id, shim_entry_flags(wr->next == refused));
}

SHIM_INLINE void record_recvs(struct shim_qp *qp, uint16_t counter, uint64_t ticks,
			      const struct ibv_recv_wr *wr, const struct ibv_recv_wr *refused)
{
	struct shim_wq *wq = &qp->recv;
	const size_t room = ((size_t)1 << wq->entry_shift) - wq->skip_bytes;

	for (; wq->entries && wr && wr != refused; wr = wr->next, counter++) {
		const uint8_t *wqe = wq->entries +
				     ((size_t)(counter & wq->mask) << wq->entry_shift) +
				     wq->skip_bytes;
		const size_t size = check_pointers(wqe, room, wr, false);

		if (mt_unlikely(!size)) {
			wq->entries = NULL;
			shim_tell_fallback(&qp->object, ticks, 0, SHIM_WQE_MISMATCH);
			break;
		}
		copy_recv(MT_RECV_WQE, qp->object.subject, ticks, wqe, size, counter, wr, refused);
	}
	atomic_store_explicit(&wq->position, counter, memory_order_relaxed);
	if (mt_unlikely(!wq->entries))
		shim_emit_recv_wrs(MT_VERBS_RECV, qp->object.subject, ticks, wr, refused);
}

static const struct ibv_recv_wr *first_refused(int ret, const struct ibv_recv_wr *wr,
					       struct ibv_recv_wr *const *bad)
{
	return mt_likely(!ret) ? NULL : bad && *bad ? *bad : wr;
}

int shim_post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct shim_qp *qp = shim_find(verbs);

	if (mt_unlikely(!qp))
		return shim_context_of_verbs(verbs->context)->ops.post_recv(verbs, wr, bad);

	struct shim_wq *wq = &qp->recv;
	const bool as_owner = shim_lock(&wq->lock, NULL);
	const uint64_t ticks = wq->last_ticks = shim_begin(wq->last_ticks);
	const uint16_t counter = atomic_load_explicit(&wq->position, memory_order_relaxed);

	/* A raw Ethernet QP's doorbell record stays at 0 until the QP is ready to receive. */
	if (mt_unlikely(shim_doorbell(wq) != counter) && wq->entries && *wq->doorbell)
		shim_tell_unseen(&qp->object, ticks);

	const int ret = qp->post_recv(verbs, wr, bad);

	record_recvs(qp, counter, ticks, wr, first_refused(ret, wr, bad));
	shim_end();
	shim_unlock(&wq->lock, as_owner);
	return mt_likely(!ret) ? 0 : shim_refused_post(&qp->object, "ibv_post_recv", NULL, ret);
}

/* An SRQ's slots are a linked list, whose head only the library knows. Asking is harmless. */
static bool ask_library(const struct shim_srq *srq, struct ibv_srq *verbs, struct mlx5dv_srq *ring)
{
	struct mlx5dv_obj query = { .srq = { .in = verbs, .out = ring } };
	const struct shim_context *context = srq->object.context;

	*ring = (struct mlx5dv_srq){ 0 };
	return context->mlx5dv_init_obj && context->mlx5dv_init_obj(&query, MLX5DV_OBJ_SRQ) == 0;
}

static const uint8_t *slot_at(const struct mlx5dv_srq *ring, uint32_t slot)
{
	return (const uint8_t *)ring->buf + (size_t)slot * ring->stride;
}

/* Fills in the slots that the links give to the requests, and the one after. Returns how many. */
static uint32_t follow_links(const struct shim_srq *srq, const struct mlx5dv_srq *ring,
			     const struct ibv_recv_wr *wr, const struct ibv_recv_wr *end,
			     uint16_t *slots)
{
	uint32_t count = 0;

	slots[0] = (uint16_t)ring->head;
	for (; wr && wr != end && count < srq->slot_count; wr = wr->next, count++)
		slots[count + 1] = mt_be16(slot_at(ring, slots[count] % srq->slot_count) + 2);
	return count;
}

/*
 * Newer releases link slots as they post. Older ones relink a slot as soon as it has completed,
 * which another thread can bring about before we look. So the links are read before the call and
 * after it, and the reading that ends at the library's new head is the true one.
 */
static const uint16_t *choose_slots(const struct shim_srq *srq, struct ibv_srq *verbs,
				    const struct mlx5dv_srq *ring, const struct ibv_recv_wr *wr,
				    const struct ibv_recv_wr *refused)
{
	uint16_t *before = srq->slots, *after = srq->slots + srq->slot_count + 1;
	const uint32_t count = follow_links(srq, ring, wr, refused, after);
	struct mlx5dv_srq now;

	if (count <= 1 || (ask_library(srq, verbs, &now) && after[count] == now.head))
		return after;
	return before[count] == now.head ? before : NULL;
}

static void record_srq_recvs(struct shim_srq *srq, const struct mlx5dv_srq *ring,
			     const uint16_t *slots, uint64_t ticks, const struct ibv_recv_wr *wr,
			     const struct ibv_recv_wr *refused)
{
	for (; slots && wr && wr != refused; wr = wr->next, slots++) {
		const uint8_t *wqe = slot_at(ring, *slots % srq->slot_count);
		const size_t size = check_pointers(wqe + MT_WQE_UNIT_BYTES,
						   ring->stride - MT_WQE_UNIT_BYTES, wr, true);

		if (!size)
			break;
		copy_recv(MT_SRQ_WQE, srq->object.subject, ticks, wqe, MT_WQE_UNIT_BYTES + size,
			  *slots, wr, refused);
	}
	if (!wr || wr == refused)
		return;
	if (srq->slots)
		shim_tell_fallback(&srq->object, ticks, 0, SHIM_WQE_MISMATCH);
	free(srq->slots);
	srq->slots = NULL;
	shim_emit_recv_wrs(MT_VERBS_SRQ_RECV, srq->object.subject, ticks, wr, refused);
}

int shim_post_srq_recv(struct ibv_srq *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct shim_srq *srq = shim_find(verbs);

	if (!srq)
		return shim_context_of_verbs(verbs->context)->ops.post_srq_recv(verbs, wr, bad);

	const bool as_owner = shim_lock(&srq->lock, NULL);
	const uint64_t ticks = srq->last_ticks = shim_begin(srq->last_ticks);
	struct mlx5dv_srq ring;
	const bool has_ring = srq->slots && ask_library(srq, verbs, &ring);

	if (has_ring && wr && wr->next)
		follow_links(srq, &ring, wr, NULL, srq->slots);

	const int ret = srq->object.context->ops.post_srq_recv(verbs, wr, bad);
	const struct ibv_recv_wr *refused = first_refused(ret, wr, bad);

	record_srq_recvs(srq, &ring, has_ring ? choose_slots(srq, verbs, &ring, wr, refused) : NULL,
			 ticks, wr, refused);
	shim_end();
	shim_unlock(&srq->lock, as_owner);
	return mt_likely(!ret) ? 0 :
				 shim_refused_post(&srq->object, "ibv_post_srq_recv", NULL, ret);
}

static void take_own_cq(struct shim_srq *srq, const struct shim_command *command)
{
	const struct shim_context *context = srq->object.context;
	const struct shim_cq *cq = shim_cq_use(context, command->in.create_srq.cq_handle);

	if (!cq || !context->is_mlx5 || command->driver_in.create_srq.uidx >= SHIM_NO_USER_INDEX)
		return;
	srq->data.flags |= MT_HAS_USER_INDEX;
	srq->data.user_index = command->driver_in.create_srq.uidx;
	srq->data.cqn = cq->object.subject.number;
}

static void create_srq(struct shim_object *object, struct shim_change *change)
{
	static uint32_t unnumbered;
	struct shim_srq *srq = (struct shim_srq *)object;
	const struct ib_uverbs_create_xsrq *in = &change->command.in.create_srq;
	const struct ib_uverbs_create_srq_resp *out = &change->command.out.create_srq;
	struct ibv_srq *verbs = (struct ibv_srq *)(uintptr_t)in->user_handle;
	struct mlx5dv_srq ring;

	srq->data = (struct mt_srq_data){
		.pd = shim_pd_number(object->context, in->pd_handle),
		.max_wr = MT_MAX(in->max_wr, out->max_wr),
		.max_sge = MT_MAX(in->max_sge, out->max_sge),
		.limit = in->srq_limit,
	};
	if (in->srq_type != IBV_SRQT_BASIC)
		take_own_cq(srq, &change->command);
	object->subject.number =
		object->context->is_mlx5 ? change->command.driver_number : ++unnumbered;
	if (!verbs || !verbs->context || !ask_library(srq, verbs, &ring))
		return;
	/* The kernel is told of spare slots too, which the program cannot fill. */
	srq->data.max_wr = ring.tail;
	srq->slot_count = in->max_wr + 1;
	if (shim_copies_bytes(object->context)) {
		srq->ring.entries = ring.buf;
		srq->ring.doorbell = ring.dbrec;
		srq->ring.mask = srq->slot_count - 1;
		srq->ring.entry_shift = (uint8_t)__builtin_ctz(ring.stride);
		srq->ring.is_linked = true;
		srq->slots = calloc(2 * ((size_t)srq->slot_count + 1), sizeof(*srq->slots));
	}
}

static void check_srq(struct shim_object *object)
{
	struct shim_srq *srq = (struct shim_srq *)object;
	uint32_t doorbell;

	if (srq->ring.doorbell && shim_peek(&doorbell, srq->ring.doorbell, sizeof(doorbell)) &&
	    doorbell && !srq->last_ticks)
		shim_tell_unseen(object, 0);
}

static void prepare_srq(struct shim_object *object, const struct shim_command *command)
{
	if (command->event == MT_DESTROY)
		check_srq(object);
}

static void modify_srq(struct shim_object *object, struct shim_change *change)
{
	struct mt_srq_data *data = &((struct shim_srq *)object)->data;
	const struct ib_uverbs_modify_srq *in = &change->command.in.modify_srq;

	if (in->attr_mask & IBV_SRQ_MAX_WR)
		data->max_wr = in->max_wr;
	if (in->attr_mask & IBV_SRQ_LIMIT)
		data->limit = in->srq_limit;
	shim_change_emit(change, MT_MODIFY);
}

static void release_srq(struct shim_object *object)
{
	free(((struct shim_srq *)object)->slots);
}

static void srq_after_fork(struct shim_object *object)
{
	memset(&((struct shim_srq *)object)->lock, 0, sizeof(struct shim_lock));
}

const struct shim_class shim_srq_class = {
	.kind = MT_SRQ,
	.bytes = sizeof(struct shim_srq),
	.data_at = offsetof(struct shim_srq, data),
	.data_bytes = sizeof(struct mt_srq_data),
	.create = create_srq,
	.prepare = prepare_srq,
	.modify = modify_srq,
	.check = check_srq,
	.release = release_srq,
	.after_fork = srq_after_fork,
};
