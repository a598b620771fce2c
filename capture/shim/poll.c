/* ibv_poll_cq() and ibv_start_poll(). */
#include <errno.h>

#include "capture/shim/queue.h"
#include "hw/cqe.h"

#define POSITION_MASK 0xffffffU

SHIM_INLINE const uint8_t *entry_at(const struct shim_cq *cq, uint32_t position)
{
	return cq->ring.entries + ((size_t)(position & cq->ring.mask) << cq->entry_shift);
}

SHIM_INLINE const uint8_t *fields_at(const struct shim_cq *cq, uint32_t position)
{
	return mt_cqe_half(entry_at(cq, position), (size_t)1 << cq->entry_shift);
}

/* False before the device has written the slot, and again once it has gone round the ring. */
SHIM_INLINE bool is_current(const struct shim_cq *cq, uint32_t position, const uint8_t *cqe)
{
	return mt_cqe_owner(cqe) == !!(position & (cq->ring.mask + 1)) &&
	       mt_cqe_raw_opcode(cqe) != MT_CQE_INVALID;
}

/*
 * Copies an entry whose slot the library has released. False if the copy may be torn: the device
 * writes in order, so it may be writing this slot again once it has filled the one before.
 */
SHIM_INLINE bool read_released(const struct shim_cq *cq, uint32_t position, uint8_t *copy,
			       size_t size)
{
	const uint32_t lap_end = position + cq->ring.mask;

	memcpy(copy, entry_at(cq, position), size);
	atomic_thread_fence(memory_order_acquire);
	return !is_current(cq, lap_end, fields_at(cq, lap_end));
}

/* The library deals with these itself, and hands out no completion for them. */
static bool is_internal(const uint8_t *cqe)
{
	return mt_cqe_raw_opcode(cqe) == MT_CQE_SIG_ERR || mt_cqe_is_page_fault(cqe);
}

SHIM_INLINE bool status_agrees(const uint8_t *cqe, enum ibv_wc_status status)
{
	const bool failed = mt_cqe_raw_opcode(cqe) == MT_CQE_REQ_ERR ||
			    mt_cqe_raw_opcode(cqe) == MT_CQE_RESP_ERR;

	if (mt_likely(status == IBV_WC_SUCCESS))
		return !failed;
	/* The library can fail a good one: as it copies scattered payload, or matches a tag. */
	return failed || mt_cqe_format(cqe) != MT_CQE_PLAIN || mt_cqe_matches_tags(cqe);
}

SHIM_INLINE bool agrees(const uint8_t *cqe, const struct ibv_wc *wc)
{
	if (mt_cqe_qpn(cqe) != wc->qp_num || !status_agrees(cqe, wc->status))
		return false;
	if (wc->status != IBV_WC_SUCCESS || wc->opcode > IBV_WC_RECV_RDMA_WITH_IMM)
		return true;
	return (mt_cqe_raw_opcode(cqe) == MT_CQE_REQ) == (wc->opcode < IBV_WC_RECV);
}

SHIM_INLINE struct mt_ring_msg *send_cqe(const struct shim_cq *cq, const uint8_t *entry,
					 size_t size, uint64_t ticks, uint64_t wr_id, uint8_t flags)
{
	struct mt_ring_msg *message = shim_open(MT_CQE, cq->object.subject, ticks, size);

	if (message) {
		memcpy(message + 1, entry, size);
		shim_send(message, size, wr_id, flags | cq->flags);
	}
	return message;
}

SHIM_INLINE struct mt_ring_msg *copy_cqe(const struct shim_cq *cq, uint32_t position,
					 uint64_t ticks, uint64_t wr_id, uint8_t flags)
{
	if (mt_likely(cq->entry_shift == 6))
		return send_cqe(cq, entry_at(cq, position), 64, ticks, wr_id, flags);
	return send_cqe(cq, entry_at(cq, position), 128, ticks, wr_id, flags);
}

static struct mt_ring_msg *send_wc(const struct shim_cq *cq, const struct mt_wc_data *data,
				   uint64_t ticks, uint64_t wr_id, bool last)
{
	struct mt_ring_msg *message =
		shim_open(MT_VERBS_WC, cq->object.subject, ticks, sizeof(*data));

	if (message) {
		memcpy(message + 1, data, sizeof(*data));
		shim_send(message, sizeof(*data), wr_id, shim_entry_flags(last));
	}
	return message;
}

/* After an error, only the status, the vendor's code and the QP mean anything. */
static void describe_wcs(const struct shim_cq *cq, const struct ibv_wc *wc, int count,
			 uint64_t ticks)
{
	for (; count; count--, wc++) {
		struct mt_wc_data data = { .status = wc->status, .qpn = wc->qp_num };

		if (wc->status != IBV_WC_SUCCESS) {
			data.vendor_err = wc->vendor_err;
		} else {
			data.opcode = wc->opcode;
			data.wc_flags = wc->wc_flags;
			if (wc->opcode & IBV_WC_RECV || wc->opcode == IBV_WC_RDMA_READ)
				data.byte_len = wc->byte_len;
			if (wc->opcode & IBV_WC_RECV) {
				data.src_qp = wc->src_qp;
				data.imm = wc->wc_flags & IBV_WC_WITH_IMM ? be32toh(wc->imm_data) :
					   wc->wc_flags & IBV_WC_WITH_INV ? wc->invalidated_rkey :
									    0;
			}
		}
		send_wc(cq, &data, ticks, wc->wr_id, count == 1);
	}
}

SHIM_INLINE uint64_t begin_entries(struct shim_cq *cq)
{
	struct shim_context *context = cq->object.context;
	uint64_t ticks = shim_begin(cq->last_ticks);

	if (mt_unlikely(ticks >
			atomic_load_explicit(&context->clock.due_ticks, memory_order_relaxed))) {
		shim_context_sample_clock(context);
		ticks = shim_begin(ticks);
	}
	cq->last_ticks = ticks;
	return ticks;
}

/* The library's position, from the doorbell record. Call it past the library's lock. */
SHIM_INLINE uint32_t position_of(struct shim_cq *cq, uint32_t doorbell, uint32_t resizes)
{
	if (mt_unlikely(resizes != cq->resizes_seen)) {
		cq->resizes_seen = resizes;
		cq->ring = cq->resized;
	}
	if (mt_likely(!cq->ring.skew))
		return doorbell;
	if (doorbell != cq->ring.stale_doorbell)
		cq->ring.skew = cq->resized.skew = 0;
	return (doorbell + cq->ring.skew) & POSITION_MASK;
}

SHIM_COLD static void fall_back(struct shim_cq *cq, uint64_t ticks)
{
	cq->ring.entries = cq->resized.entries = NULL;
	shim_tell_fallback(&cq->object, ticks, 0,
			   "a CQE does not match the completion that the library returned");
}

/* For a poll that took more slots than it returned completions. Returns how many were copied. */
SHIM_COLD static int copy_with_internal(struct shim_cq *cq, uint32_t position, uint32_t slots,
					const struct ibv_wc *wc, int count, uint64_t ticks)
{
	uint32_t internal = 0;
	int copied = 0;

	for (uint32_t i = 0; i < slots && i <= cq->ring.mask; i++)
		internal += is_internal(fields_at(cq, position + i));
	/* Otherwise another thread destroyed a QP meanwhile, and the library moved the entries. */
	if (internal + (uint32_t)count != slots)
		return 0;
	for (; slots; slots--, position++) {
		const uint8_t *cqe = fields_at(cq, position);

		if (is_internal(cqe)) {
			copy_cqe(cq, position, ticks, 0, 0);
		} else if (copied < count && agrees(cqe, &wc[copied])) {
			copy_cqe(cq, position, ticks, wc[copied].wr_id,
				 shim_entry_flags(copied + 1 == count));
			copied++;
		}
	}
	return copied;
}

/* For a poll that took one slot for each completion. Returns how many were copied. */
SHIM_INLINE int copy_released(struct shim_cq *cq, uint32_t position, const struct ibv_wc *wc,
			      int count, uint64_t ticks, size_t size)
{
	for (int i = 0; i < count; i++, position++) {
		uint8_t entry[128];
		const uint8_t *cqe = mt_cqe_half(entry, size);

		if (mt_unlikely(!read_released(cq, position, entry, size)))
			return i;
		if (mt_unlikely(!is_current(cq, position, cqe) || !agrees(cqe, &wc[i]))) {
			if (is_current(cq, position, cqe) ||
			    mt_cqe_raw_opcode(cqe) == MT_CQE_INVALID)
				fall_back(cq, ticks);
			return i;
		}
		send_cqe(cq, entry, size, ticks, wc[i].wr_id, shim_entry_flags(i + 1 == count));
	}
	return count;
}

/* Returns how many were copied. The rest get verbs-level records. */
SHIM_INLINE int copy_polled(struct shim_cq *cq, uint32_t position, const struct ibv_wc *wc,
			    int count, uint64_t ticks)
{
	const uint32_t end = be32toh(*cq->doorbell);
	uint32_t slots = (end - position) & POSITION_MASK;

	/* Another thread's extended poll was still open when we read the doorbell record. */
	if (mt_unlikely(slots > (uint32_t)count) && cq->is_extended &&
	    ((end - cq->open_position) & POSITION_MASK) < slots) {
		position = cq->open_position;
		slots = (end - position) & POSITION_MASK;
	}
	if (mt_unlikely(position != cq->position) && !atomic_load(&cq->moves_unseen))
		shim_tell_unseen(&cq->object, ticks);
	cq->position = end;
	if (mt_unlikely(slots != (uint32_t)count)) {
		if (slots > (uint32_t)count)
			return copy_with_internal(cq, position, slots, wc, count, ticks);
		fall_back(cq, ticks);
		return 0;
	}
	if (mt_likely(cq->entry_shift == 6))
		return copy_released(cq, position, wc, count, ticks, 64);
	return copy_released(cq, position, wc, count, ticks, 128);
}

SHIM_INLINE void record_poll(struct shim_cq *cq, uint32_t doorbell, uint32_t resizes,
			     const struct ibv_wc *wc, int count)
{
	const uint64_t ticks = begin_entries(cq);
	int copied = 0;

	atomic_store_explicit(&cq->copying, true, memory_order_relaxed);
	shim_fence_light();
	/* If a resize began during the call, there is no telling which ring was polled. */
	if (mt_likely(cq->ring.entries &&
		      atomic_load_explicit(&cq->resizes, memory_order_relaxed) == resizes))
		copied = copy_polled(cq, position_of(cq, be32toh(doorbell), resizes), wc, count,
				     ticks);
	atomic_store_explicit(&cq->copying, false, memory_order_release);
	if (mt_unlikely(copied < count))
		describe_wcs(cq, wc + copied, count - copied, ticks);
	shim_end();
}

SHIM_INLINE void count_empty_poll(struct shim_cq *cq)
{
	const uint64_t count = atomic_load_explicit(cq->empty_polls, memory_order_relaxed);

	atomic_store_explicit(cq->empty_polls, count + 1, memory_order_relaxed);
}

/* The doorbell record and the count of resizes, as they were before the library's call. */
struct before_poll {
	uint32_t doorbell, resizes;
};

SHIM_APART static int end_poll(struct shim_cq *cq, struct before_poll before,
			       const struct ibv_wc *wc, int polled, bool as_owner)
{
	if (mt_unlikely(!polled))
		count_empty_poll(cq);
	if (mt_likely(polled >= 0))
		record_poll(cq, before.doorbell, before.resizes, wc, polled);
	else
		atomic_store(&cq->moves_unseen, true);
	shim_unlock(&cq->lock, as_owner);
	return polled;
}

/* The caller has taken the lock, and this gives it back. */
SHIM_INLINE int poll_locked(struct shim_cq *cq, struct ibv_cq *verbs, int count, struct ibv_wc *wc,
			    bool as_owner)
{
	const uint32_t resizes = atomic_load_explicit(&cq->resizes, memory_order_acquire);
	const struct before_poll before = { *cq->doorbell, resizes };
	const int polled = cq->poll(verbs, count, wc);

	if (mt_unlikely(polled) || mt_unlikely(*cq->doorbell != before.doorbell))
		return end_poll(cq, before, wc, polled, as_owner);
	count_empty_poll(cq);
	shim_unlock(&cq->lock, as_owner);
	return 0;
}

SHIM_APART static int poll_in_general(struct ibv_cq *verbs, int count, struct ibv_wc *wc)
{
	struct shim_cq *cq = shim_find(verbs);

	if (mt_unlikely(!cq))
		return shim_context_of_verbs(verbs->context)->ops.poll_cq(verbs, count, wc);
	return poll_locked(cq, verbs, count, wc, shim_lock(&cq->lock, NULL));
}

/* Most polls are empty, and by the CQ's owner. They take no branch, and call only the library. */
int shim_poll_cq(struct ibv_cq *verbs, int count, struct ibv_wc *wc)
{
	struct shim_cq *cq = shim_find_first(verbs);

	if (mt_unlikely(!cq) || mt_unlikely(!shim_lock_as_owner(&cq->lock)))
		return poll_in_general(verbs, count, wc);
	return poll_locked(cq, verbs, count, wc, true);
}

static struct mt_ring_msg *describe_current(const struct shim_cq *cq, struct ibv_cq_ex *verbs,
					    uint64_t ticks)
{
	struct mt_wc_data data = {
		.status = verbs->status,
		.qpn = verbs->read_qp_num ? verbs->read_qp_num(verbs) : MT_NO_NUMBER,
	};

	if (verbs->status != IBV_WC_SUCCESS) {
		data.vendor_err = verbs->read_vendor_err(verbs);
		return send_wc(cq, &data, ticks, verbs->wr_id, true);
	}
	data.opcode = verbs->read_opcode(verbs);
	data.wc_flags = verbs->read_wc_flags(verbs);
	if (verbs->read_byte_len && (data.opcode & IBV_WC_RECV || data.opcode == IBV_WC_RDMA_READ))
		data.byte_len = verbs->read_byte_len(verbs);
	if (verbs->read_src_qp && data.opcode & IBV_WC_RECV)
		data.src_qp = verbs->read_src_qp(verbs);
	if (verbs->read_imm_data && data.opcode & IBV_WC_RECV) {
		const uint32_t imm = verbs->read_imm_data(verbs);

		data.imm = data.wc_flags & IBV_WC_WITH_IMM ? be32toh(imm) :
			   data.wc_flags & IBV_WC_WITH_INV ? imm :
							     0;
	}
	if (verbs->read_completion_ts)
		data.timestamp = verbs->read_completion_ts(verbs);
	return send_wc(cq, &data, ticks, verbs->wr_id, true);
}

/* Until end_poll the library holds its lock and releases no slot, so this needs no lock of ours. */
SHIM_INLINE void record_current(struct shim_cq *cq, struct ibv_cq_ex *verbs, bool is_first)
{
	const uint64_t ticks = begin_entries(cq);
	const uint32_t doorbell = be32toh(*cq->doorbell);
	struct mt_ring_msg *message = NULL;

	/* Within a poll the doorbell record moves only if a QP is destroyed. */
	if (cq->ring.entries && (is_first || mt_unlikely(doorbell != cq->open_doorbell)))
		cq->open_position = position_of(
			cq, doorbell, atomic_load_explicit(&cq->resizes, memory_order_relaxed));
	cq->open_doorbell = doorbell;
	while (mt_likely(cq->ring.entries)) {
		const uint32_t position = cq->open_position;
		const uint8_t *cqe = fields_at(cq, position);
		const bool current = is_current(cq, position, cqe);

		cq->open_position = (position + 1) & POSITION_MASK;
		if (mt_unlikely(current && is_internal(cqe)) &&
		    verbs->status != IBV_WC_REM_ABORT_ERR) {
			copy_cqe(cq, position, ticks, 0, 0);
		} else if (mt_likely(current && status_agrees(cqe, verbs->status) &&
				     (!is_first || !verbs->read_qp_num ||
				      verbs->read_qp_num(verbs) == mt_cqe_qpn(cqe)))) {
			message =
				copy_cqe(cq, position, ticks, verbs->wr_id, shim_entry_flags(true));
			break;
		} else {
			fall_back(cq, ticks);
		}
	}
	if (mt_unlikely(!cq->ring.entries))
		message = describe_current(cq, verbs, ticks);
	/*
	 * Each entry is sent at once as the last of its poll, so that a kill loses none. The flag
	 * is cleared again if another CQE follows, unless the chunk may have been reused.
	 */
	if (!is_first && cq->last_message && shim_self.producer.taken - cq->last_chunk_count < 2)
		atomic_store_explicit(
			&cq->last_message->flags,
			atomic_load_explicit(&cq->last_message->flags, memory_order_relaxed) &
				~MT_BATCH_END,
			memory_order_relaxed);
	cq->last_message = message;
	cq->last_chunk_count = shim_self.producer.taken;
	shim_end();
}

SHIM_APART static int record_start(struct shim_cq *cq, struct ibv_cq_ex *verbs, int ret,
				   bool as_owner)
{
	if (!ret) {
		atomic_store_explicit(&cq->moves_unseen, true, memory_order_relaxed);
		record_current(cq, verbs, true);
	}
	shim_unlock(&cq->lock, as_owner);
	return ret;
}

/*
 * The caller has taken the lock, and this gives it back. Without it, this could be recorded before
 * an ibv_poll_cq() that has left the library but has no timestamp yet.
 */
SHIM_INLINE int start_locked(struct shim_cq *cq, struct ibv_cq_ex *verbs,
			     struct ibv_poll_cq_attr *attr, bool as_owner)
{
	const int ret = cq->start_poll(verbs, attr);

	if (mt_unlikely(ret != ENOENT))
		return record_start(cq, verbs, ret, as_owner);
	count_empty_poll(cq);
	shim_unlock(&cq->lock, as_owner);
	return ENOENT;
}

SHIM_APART static int start_in_general(struct ibv_cq_ex *verbs, struct ibv_poll_cq_attr *attr)
{
	struct shim_cq *cq = shim_find(verbs);

	return start_locked(cq, verbs, attr, shim_lock(&cq->lock, NULL));
}

static int start_poll(struct ibv_cq_ex *verbs, struct ibv_poll_cq_attr *attr)
{
	struct shim_cq *cq = shim_find_first(verbs);

	if (mt_unlikely(!cq) || mt_unlikely(!shim_lock_as_owner(&cq->lock)))
		return start_in_general(verbs, attr);
	return start_locked(cq, verbs, attr, true);
}

static int next_poll(struct ibv_cq_ex *verbs)
{
	struct shim_cq *cq = shim_find(verbs);
	const int ret = cq->next_poll(verbs);

	if (!ret)
		record_current(cq, verbs, false);
	return ret;
}

void shim_wrap_extended_cq(struct shim_cq *cq, struct ibv_cq_ex *verbs)
{
	if (cq->is_extended || !shim_wraps_calls() ||
	    !shim_are_provider_functions(cq->object.context, &verbs->start_poll))
		return;
	cq->is_extended = true;
	cq->start_poll = verbs->start_poll;
	cq->next_poll = verbs->next_poll;
	/* Another thread may be polling already. */
	atomic_thread_fence(memory_order_release);
	verbs->start_poll = start_poll;
	verbs->next_poll = next_poll;
}
