/*
 * ibv_wr_start() to ibv_wr_complete(). The ring holds all but the wr_id, so that is all that is
 * noted of each request. A queue's first batches are also described in full, in case their bytes
 * fail the self-check, as are all those of a queue that gets verbs-level records.
 */
#include <errno.h>

#include "capture/shim/failure.h"
#include "capture/shim/send.h"

#define DESCRIBED_BATCHES 8

/* Room for one more step, and while describing for its details. */
static bool make_room(struct shim_batch *batch)
{
	const uint32_t wanted = batch->count ? batch->count * 2 : 4;

	if (batch->count == batch->capacity) {
		struct shim_step *steps = realloc(batch->steps, wanted * sizeof(*steps));

		if (!steps)
			return false;
		batch->steps = steps;
		batch->capacity = wanted;
	}
	if (batch->describing && batch->count == batch->details_capacity) {
		struct mt_wr_data *details = realloc(batch->details, wanted * sizeof(*details));

		if (!details)
			return false;
		batch->details = details;
		batch->details_capacity = wanted;
	}
	return true;
}

__attribute__((noinline)) static struct mt_wr_data *note_slowly(struct shim_batch *batch,
								const struct ibv_qp_ex *verbs,
								uint32_t opcode, bool signal_all)
{
	const int saved = errno;
	const bool has_room = !batch->unlisted && make_room(batch);

	errno = saved;
	if (!has_room) {
		batch->unlisted++;
		return NULL;
	}
	batch->steps[batch->count++] = (struct shim_step){ verbs->wr_id, opcode };
	if (!batch->describing)
		return NULL;

	struct mt_wr_data *data = &batch->details[batch->count - 1];

	memset(data, 0, offsetof(struct mt_wr_data, sges));
	data->opcode = opcode;
	/* Here it is the setter that makes a request inline, whatever the flags say. */
	data->send_flags = (verbs->wr_flags & ~(unsigned int)IBV_SEND_INLINE) |
			   (signal_all ? IBV_SEND_SIGNALED : 0);
	return data;
}

/* Notes a request, and returns the provider's functions. */
SHIM_INLINE const struct ibv_qp_ex *note(struct ibv_qp_ex *verbs, uint32_t opcode, uint32_t rkey,
					 uint64_t remote_addr, uint32_t imm)
{
	struct shim_qp *qp = shim_find(verbs);
	struct shim_batch *batch = &qp->batch;

	if (mt_likely(!batch->describing && batch->count < batch->capacity)) {
		batch->steps[batch->count++] = (struct shim_step){ verbs->wr_id, opcode };
		return &batch->next;
	}

	struct mt_wr_data *data = note_slowly(batch, verbs, opcode, qp->data.signal_all);

	if (data) {
		data->rkey = rkey;
		data->remote_addr = remote_addr;
		data->imm = imm;
	}
	return &batch->next;
}

/* The description of the request that is being built, or somewhere harmless to write. */
static struct mt_wr_data *current(struct shim_qp *qp, struct mt_wr_data *scratch)
{
	const struct shim_batch *batch = &qp->batch;

	scratch->send_flags = 0;
	if (!batch->describing || !batch->count || batch->unlisted)
		return scratch;
	return &batch->details[batch->count - 1];
}

static const struct ibv_qp_ex *note_atomic(struct ibv_qp_ex *verbs, uint32_t opcode, uint32_t rkey,
					   uint64_t addr, uint64_t compare_add, uint64_t swap)
{
	const struct ibv_qp_ex *next = note(verbs, opcode, rkey, addr, 0);
	struct mt_wr_data scratch, *data = current(shim_find(verbs), &scratch);

	data->compare_add = compare_add;
	data->swap = swap;
	return next;
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *verbs, uint32_t rkey, uint64_t addr,
			      uint64_t compare, uint64_t swap)
{
	note_atomic(verbs, IBV_WR_ATOMIC_CMP_AND_SWP, rkey, addr, compare, swap)
		->wr_atomic_cmp_swp(verbs, rkey, addr, compare, swap);
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *verbs, uint32_t rkey, uint64_t addr, uint64_t add)
{
	note_atomic(verbs, IBV_WR_ATOMIC_FETCH_AND_ADD, rkey, addr, add, 0)
		->wr_atomic_fetch_add(verbs, rkey, addr, add);
}

static void wr_bind_mw(struct ibv_qp_ex *verbs, struct ibv_mw *mw, uint32_t rkey,
		       const struct ibv_mw_bind_info *info)
{
	note(verbs, IBV_WR_BIND_MW, 0, 0, 0)->wr_bind_mw(verbs, mw, rkey, info);
}

static void wr_local_inv(struct ibv_qp_ex *verbs, uint32_t rkey)
{
	note(verbs, IBV_WR_LOCAL_INV, 0, 0, rkey)->wr_local_inv(verbs, rkey);
}

static void wr_rdma_read(struct ibv_qp_ex *verbs, uint32_t rkey, uint64_t addr)
{
	note(verbs, IBV_WR_RDMA_READ, rkey, addr, 0)->wr_rdma_read(verbs, rkey, addr);
}

static void wr_rdma_write(struct ibv_qp_ex *verbs, uint32_t rkey, uint64_t addr)
{
	note(verbs, IBV_WR_RDMA_WRITE, rkey, addr, 0)->wr_rdma_write(verbs, rkey, addr);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *verbs, uint32_t rkey, uint64_t addr, __be32 imm)
{
	note(verbs, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, addr, be32toh(imm))
		->wr_rdma_write_imm(verbs, rkey, addr, imm);
}

static void wr_send(struct ibv_qp_ex *verbs)
{
	note(verbs, IBV_WR_SEND, 0, 0, 0)->wr_send(verbs);
}

static void wr_send_imm(struct ibv_qp_ex *verbs, __be32 imm)
{
	note(verbs, IBV_WR_SEND_WITH_IMM, 0, 0, be32toh(imm))->wr_send_imm(verbs, imm);
}

static void wr_send_inv(struct ibv_qp_ex *verbs, uint32_t rkey)
{
	note(verbs, IBV_WR_SEND_WITH_INV, 0, 0, rkey)->wr_send_inv(verbs, rkey);
}

static void wr_send_tso(struct ibv_qp_ex *verbs, void *header, uint16_t header_bytes, uint16_t mss)
{
	note(verbs, IBV_WR_TSO, 0, 0, 0)->wr_send_tso(verbs, header, header_bytes, mss);
}

static void wr_set_ud_addr(struct ibv_qp_ex *verbs, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	struct shim_qp *qp = shim_find(verbs);
	struct mt_wr_data scratch, *data = current(qp, &scratch);

	data->remote_qpn = qpn;
	data->remote_qkey = qkey;
	qp->batch.next.wr_set_ud_addr(verbs, ah, qpn, qkey);
}

static void describe_inline(struct shim_qp *qp, const struct ibv_data_buf *pieces, size_t count)
{
	struct mt_wr_data scratch, *data = current(qp, &scratch);

	data->send_flags |= IBV_SEND_INLINE;
	data->length = 0;
	for (size_t i = 0; i < count; i++)
		data->length += pieces[i].length;
}

static void wr_set_inline_data(struct ibv_qp_ex *verbs, void *addr, size_t length)
{
	struct shim_qp *qp = shim_find(verbs);

	describe_inline(qp, &(struct ibv_data_buf){ addr, length }, 1);
	qp->batch.next.wr_set_inline_data(verbs, addr, length);
}

static void wr_set_inline_data_list(struct ibv_qp_ex *verbs, size_t count,
				    const struct ibv_data_buf *pieces)
{
	struct shim_qp *qp = shim_find(verbs);

	describe_inline(qp, pieces, count);
	qp->batch.next.wr_set_inline_data_list(verbs, count, pieces);
}

static void wr_set_sge(struct ibv_qp_ex *verbs, uint32_t lkey, uint64_t addr, uint32_t length)
{
	struct shim_qp *qp = shim_find(verbs);
	struct mt_wr_data scratch;

	shim_describe_sges(current(qp, &scratch), &(struct ibv_sge){ addr, length, lkey }, 1);
	qp->batch.next.wr_set_sge(verbs, lkey, addr, length);
}

static void wr_set_sge_list(struct ibv_qp_ex *verbs, size_t count, const struct ibv_sge *sges)
{
	struct shim_qp *qp = shim_find(verbs);
	struct mt_wr_data scratch;

	shim_describe_sges(current(qp, &scratch), sges, count);
	qp->batch.next.wr_set_sge_list(verbs, count, sges);
}

/* An operation that the provider lacks stays absent. */
#define WRAP(name, wrapped) (verbs->name = (wrapped) && next->name ? (name) : next->name)

SHIM_COLD static void set_describing(struct shim_qp *qp, struct ibv_qp_ex *verbs, bool describing)
{
	const struct ibv_qp_ex *next = &qp->batch.next;

	qp->batch.describing = describing;
	WRAP(wr_set_ud_addr, describing);
	WRAP(wr_set_inline_data, describing);
	WRAP(wr_set_inline_data_list, describing);
	WRAP(wr_set_sge, describing);
	WRAP(wr_set_sge_list, describing);
}

/*
 * The self-check. WQEs that no step accounts for are those of mlx5dv's own builders, which are
 * not wrapped; their wr_id is known only from their completion.
 */
SHIM_INLINE bool wqes_match(const struct shim_qp *qp, uint16_t index, uint16_t end)
{
	const struct shim_batch *batch = &qp->batch;
	uint32_t step = 0;

	for (int32_t left = (uint16_t)(end - index); left > 0;) {
		const uint8_t *wqe = shim_wqe_at(&qp->send, index);

		if (!shim_wqe_is_sound(qp, wqe, index))
			return false;
		step += step < batch->count && shim_wqe_does(wqe, batch->steps[step].opcode);
		index += mt_wqe_blocks(wqe);
		left -= mt_wqe_blocks(wqe);
	}
	return index == end && step == batch->count;
}

__attribute__((noinline)) static void describe_batch(struct shim_qp *qp, uint64_t ticks)
{
	const struct shim_batch *batch = &qp->batch;
	const uint32_t lost = batch->unlisted + (batch->describing ? 0 : batch->count);

	if (qp->send.entries) {
		qp->send.entries = NULL;
		shim_tell_fallback(&qp->object, ticks, 0, SHIM_WQE_MISMATCH);
	}
	for (uint32_t i = 0; batch->describing && i < batch->count; i++)
		shim_emit_wr(MT_VERBS_SEND, qp->object.subject, ticks, batch->steps[i].wr_id,
			     i + 1 == batch->count, &batch->details[i]);
	if (lost)
		shim_emit_loss(qp->object.subject, ticks, MT_LOSS_DROPPED, MT_OF_QP, lost,
			       "%u requests of a batch on QP 0x%x could not be described", lost,
			       qp->object.subject.number);
}

SHIM_INLINE void record_batch(struct shim_qp *qp, uint16_t index, uint64_t ticks)
{
	struct shim_batch *batch = &qp->batch;
	const uint16_t end = shim_doorbell(&qp->send);

	atomic_store_explicit(&qp->send.position, end, memory_order_relaxed);
	if (mt_unlikely(!qp->send.entries || !wqes_match(qp, index, end))) {
		describe_batch(qp, ticks);
		return;
	}
	batch->checked += batch->describing;
	for (uint32_t step = 0; index != end;) {
		const bool listed =
			step < batch->count &&
			shim_wqe_does(shim_wqe_at(&qp->send, index), batch->steps[step].opcode);

		index = shim_copy_wqe(qp, index, end, ticks,
				      listed ? &batch->steps[step++].wr_id : NULL);
	}
}

SHIM_INLINE void close_batch(struct shim_qp *qp)
{
	qp->batch.is_open = false;
	shim_unlock(&qp->send.lock, qp->batch.as_owner);
}

/* All that follows the library's call, which returned ret. */
SHIM_APART static int end_batch(struct shim_qp *qp, uint16_t index, int ret)
{
	if (mt_likely(!ret))
		record_batch(qp, index, qp->send.last_ticks);
	shim_end();
	close_batch(qp);
	return mt_likely(!ret) ? 0 : shim_refused_post(&qp->object, "ibv_wr_complete", NULL, ret);
}

SHIM_APART static int complete_in_general(struct ibv_qp_ex *verbs)
{
	struct shim_qp *qp = shim_find(verbs);
	const uint16_t index = shim_begin_post(qp);

	return end_batch(qp, index, qp->batch.next.wr_complete(verbs));
}

static int wr_complete(struct ibv_qp_ex *verbs)
{
	struct shim_qp *qp = shim_find_first(verbs);

	if (mt_unlikely(!qp) || mt_unlikely(qp->batch.count != 1) ||
	    mt_unlikely(qp->batch.describing) ||
	    mt_unlikely(!shim_begin_usual_post(qp, mt_ticks())))
		return complete_in_general(verbs);

	const uint16_t index = atomic_load_explicit(&qp->send.position, memory_order_relaxed);
	const int ret = qp->batch.next.wr_complete(verbs);
	const struct shim_step *step = qp->batch.steps;

	if (mt_unlikely(ret) ||
	    mt_unlikely(!shim_end_usual_post(qp, index, &step->wr_id, step->opcode)))
		return end_batch(qp, index, ret);
	close_batch(qp);
	return 0;
}

static void wr_abort(struct ibv_qp_ex *verbs)
{
	struct shim_qp *qp = shim_find(verbs);

	qp->batch.next.wr_abort(verbs);
	close_batch(qp);
}

bool shim_batch_abandoned(struct shim_lock *send_lock)
{
	const struct shim_qp *qp = MT_CONTAINER(send_lock, struct shim_qp, send.lock);
	const struct ibv_qp_ex *verbs = atomic_load(&qp->object.verbs);

	return qp->batch.is_open && verbs->wr_complete != wr_complete;
}

SHIM_INLINE bool must_describe(const struct shim_qp *qp)
{
	return !qp->send.entries || qp->batch.checked < DESCRIBED_BATCHES;
}

SHIM_INLINE void open_batch(struct shim_batch *batch, struct ibv_qp_ex *verbs, bool as_owner)
{
	batch->as_owner = as_owner;
	batch->is_open = true;
	batch->count = batch->unlisted = 0;
	batch->next.wr_start(verbs);
}

SHIM_APART static void start_in_general(struct ibv_qp_ex *verbs)
{
	struct shim_qp *qp = shim_find(verbs);
	struct shim_batch *batch = &qp->batch;
	const bool as_owner = shim_lock(&qp->send.lock, shim_batch_abandoned);
	const bool describing = must_describe(qp);

	/* libmlx5 sets wr_complete anew whenever the QP changes state. */
	if (mt_unlikely(verbs->wr_complete != wr_complete))
		batch->next.wr_complete =
			__atomic_exchange_n(&verbs->wr_complete, wr_complete, __ATOMIC_SEQ_CST);
	if (mt_unlikely(describing != batch->describing))
		set_describing(qp, verbs, describing);
	/*
	 * The last batch ended without our wr_complete, so the lock is still held in the other
	 * mode.
	 */
	if (mt_unlikely(batch->is_open) && batch->as_owner != as_owner)
		shim_unlock(&qp->send.lock, batch->as_owner);
	open_batch(batch, verbs, as_owner);
}

static void wr_start(struct ibv_qp_ex *verbs)
{
	struct shim_qp *qp = shim_find_first(verbs);

	if (mt_likely(qp) && mt_likely(verbs->wr_complete == wr_complete) &&
	    mt_likely(shim_lock_as_owner(&qp->send.lock))) {
		if (mt_likely(!qp->batch.is_open) && mt_likely(!qp->batch.describing) &&
		    mt_likely(!must_describe(qp))) {
			open_batch(&qp->batch, verbs, true);
			return;
		}
		shim_unlock(&qp->send.lock, true);
	}
	start_in_general(verbs);
}

void shim_wrap_extended_qp(struct shim_qp *qp, struct ibv_qp_ex *verbs)
{
	struct ibv_qp_ex *next = &qp->batch.next;

	/* Releases from before these functions keep something else in their place. */
	if (next->wr_start || !shim_wraps_calls() ||
	    !shim_are_provider_functions(qp->object.context, &verbs->wr_start))
		return;
	/* What follows wr_abort is not in every release. */
	memcpy(next, verbs, offsetof(struct ibv_qp_ex, wr_abort) + sizeof(verbs->wr_abort));
	WRAP(wr_atomic_cmp_swp, true);
	WRAP(wr_atomic_fetch_add, true);
	WRAP(wr_bind_mw, true);
	WRAP(wr_local_inv, true);
	WRAP(wr_rdma_read, true);
	WRAP(wr_rdma_write, true);
	WRAP(wr_rdma_write_imm, true);
	WRAP(wr_send, true);
	WRAP(wr_send_imm, true);
	WRAP(wr_send_inv, true);
	WRAP(wr_send_tso, true);
	WRAP(wr_abort, true);
	WRAP(wr_start, true);
}
