/* The life of a CQ. */
#include "capture/shim/queue.h"

const volatile uint32_t shim_no_doorbell[2];

static bool counter_taken[MT_POLL_COUNTERS];

static void place_counter(struct shim_cq *cq)
{
	cq->empty_polls = &cq->own_empty_polls;
	for (uint32_t i = 0; shim_process.first_ring && i < MT_POLL_COUNTERS; i++) {
		if (counter_taken[i])
			continue;
		counter_taken[i] = true;
		cq->counter = i + 1;
		cq->empty_polls = &shim_process.first_ring->counters[i].empty_polls;
		atomic_store(cq->empty_polls, 0);
		return;
	}
}

static bool is_ring_size(uint32_t mask)
{
	return mask && !(mask & (mask + 1));
}

static void find_ring(struct shim_cq *cq, const struct shim_command *command)
{
	const struct mlx5_ib_create_cq *in = &command->driver_in.create_cq;

	cq->object.subject.number = command->driver_number;
	cq->data.entry_bytes = in->cqe_size;
	if (in->flags & MLX5_IB_CREATE_CQ_FLAGS_REAL_TIME_TS)
		cq->flags = MT_REALTIME_STAMP;
	if (!shim_copies_bytes(cq->object.context) || !in->buf_addr || !in->db_addr ||
	    (in->cqe_size != 64 && in->cqe_size != 128) || !is_ring_size(cq->data.entries))
		return;
	cq->ring.entries = (const uint8_t *)(uintptr_t)in->buf_addr;
	cq->ring.mask = cq->data.entries;
	cq->resized = cq->ring;
	cq->entry_shift = in->cqe_size == 64 ? 6 : 7;
	cq->doorbell = (const volatile uint32_t *)(uintptr_t)in->db_addr;
}

static void create_cq(struct shim_object *object, struct shim_change *change)
{
	static uint32_t unnumbered;
	struct shim_cq *cq = (struct shim_cq *)object;
	const struct ib_uverbs_ex_create_cq *in = &change->command.in.create_cq;

	cq->data.entries = change->command.out.create_cq.cqe;
	cq->data.create_flags = in->flags;
	cq->data.has_channel = in->comp_channel >= 0;
	cq->poll = object->context->ops.poll_cq;
	cq->doorbell = shim_no_doorbell;
	if (object->context->is_mlx5)
		find_ring(cq, &change->command);
	else
		object->subject.number = ++unnumbered;
	place_counter(cq);
	change->value = cq->counter;
	if (in->user_handle)
		shim_wrap_extended_cq(cq, (struct ibv_cq_ex *)(uintptr_t)in->user_handle);
}

struct shim_cq *shim_cq_use(const struct shim_context *context, uint32_t handle)
{
	struct shim_cq *cq = (struct shim_cq *)shim_find_handle(context, MT_CQ, handle);

	/* Some providers fill in the extended interface only after the kernel has answered. */
	if (cq && !context->is_mlx5)
		shim_wrap_extended_cq(cq, (struct ibv_cq_ex *)atomic_load(&cq->object.verbs));
	return cq;
}

static void check_cq(struct shim_object *object)
{
	struct shim_cq *cq = (struct shim_cq *)object;
	uint32_t doorbell;

	if (cq->ring.entries && !atomic_load(&cq->moves_unseen) &&
	    shim_peek(&doorbell, cq->doorbell, sizeof(doorbell)) && !shim_lock_is_held(&cq->lock) &&
	    !cq->last_ticks && doorbell)
		shim_tell_unseen(object, 0);
}

static void prepare_cq(struct shim_object *object, const struct shim_command *command)
{
	struct shim_cq *cq = (struct shim_cq *)object;

	cq->data.empty_polls = atomic_load(cq->empty_polls);
	if (command->event == MT_DESTROY) {
		check_cq(object);
		shim_context_sample_clock(object->context);
		return;
	}
	/*
	 * A resize frees the old ring. The library holds its lock, and a poller that holds our lock
	 * may be waiting for that. So we wait only for a poller that has left the library and is
	 * copying CQEs.
	 */
	atomic_store(&cq->moves_unseen, true);
	atomic_fetch_add(&cq->resizes, 1);
	shim_fence_heavy();
	while (atomic_load(&cq->copying))
		shim_nap();
}

static void modify_cq(struct shim_object *object, struct shim_change *change)
{
	struct shim_cq *cq = (struct shim_cq *)object;
	struct shim_cq_ring *ring = &cq->resized;
	const uint32_t doorbell = be32toh(*cq->doorbell);

	cq->data.entries = change->command.out.resize_cq.cqe;
	if (ring->entries) {
		ring->entries =
			(const uint8_t *)(uintptr_t)change->command.driver_in.resize_cq.buf_addr;
		ring->mask = cq->data.entries;
		ring->skew = (ring->stale_doorbell == doorbell ? ring->skew : 0) + 1;
		ring->stale_doorbell = doorbell;
	}
	shim_change_emit(change, MT_MODIFY);
}

static void release_cq(struct shim_object *object)
{
	const struct shim_cq *cq = (struct shim_cq *)object;

	if (cq->counter)
		counter_taken[cq->counter - 1] = false;
}

static void cq_after_fork(struct shim_object *object)
{
	struct shim_cq *cq = (struct shim_cq *)object;

	release_cq(object);
	cq->counter = 0;
	cq->empty_polls = &cq->own_empty_polls;
	cq->last_message = NULL;
	memset(&cq->lock, 0, sizeof(cq->lock));
}

const struct shim_class shim_cq_class = {
	.kind = MT_CQ,
	.bytes = sizeof(struct shim_cq),
	.data_at = offsetof(struct shim_cq, data),
	.data_bytes = sizeof(struct mt_cq_data),
	.create = create_cq,
	.prepare = prepare_cq,
	.modify = modify_cq,
	.check = check_cq,
	.release = release_cq,
	.after_fork = cq_after_fork,
};
