/* ibv_post_send(). */
#include "capture/shim/send.h"

#include "capture/shim/failure.h"

static void describe_send(const struct shim_qp *qp, const struct ibv_send_wr *wr,
			  struct mt_wr_data *data)
{
	memset(data, 0, offsetof(struct mt_wr_data, sges));
	data->opcode = wr->opcode;
	data->send_flags = wr->send_flags | (qp->data.signal_all ? IBV_SEND_SIGNALED : 0);
	if (wr->opcode == IBV_WR_SEND_WITH_IMM || wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		data->imm = be32toh(wr->imm_data);
	else if (wr->opcode == IBV_WR_SEND_WITH_INV || wr->opcode == IBV_WR_LOCAL_INV)
		data->imm = wr->invalidate_rkey;
	if (wr->opcode == IBV_WR_RDMA_WRITE || wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM ||
	    wr->opcode == IBV_WR_RDMA_READ) {
		data->remote_addr = wr->wr.rdma.remote_addr;
		data->rkey = wr->wr.rdma.rkey;
	} else if (wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
		   wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		data->remote_addr = wr->wr.atomic.remote_addr;
		data->rkey = wr->wr.atomic.rkey;
		data->compare_add = wr->wr.atomic.compare_add;
		data->swap = wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? wr->wr.atomic.swap : 0;
	} else if (qp->data.type == MT_QP_UD) {
		data->remote_qpn = wr->wr.ud.remote_qpn;
		data->remote_qkey = wr->wr.ud.remote_qkey;
	}
	if (wr->opcode != IBV_WR_BIND_MW && wr->opcode != IBV_WR_LOCAL_INV)
		shim_describe_sges(data, wr->sg_list, (size_t)MT_MAX(wr->num_sge, 0));
}

__attribute__((noinline)) static void describe_sends(struct shim_qp *qp, uint64_t ticks,
						     const struct ibv_send_wr *wr,
						     const struct ibv_send_wr *refused)
{
	if (qp->send.entries) {
		qp->send.entries = NULL;
		shim_tell_fallback(&qp->object, ticks, 0, SHIM_WQE_MISMATCH);
	}
	for (; wr && wr != refused; wr = wr->next) {
		struct mt_wr_data data;

		describe_send(qp, wr, &data);
		shim_emit_wr(MT_VERBS_SEND, qp->object.subject, ticks, wr->wr_id,
			     wr->next == refused, &data);
	}
}

SHIM_INLINE bool wqes_match(const struct shim_qp *qp, uint16_t index, uint16_t end,
			    const struct ibv_send_wr *wr, const struct ibv_send_wr *refused)
{
	for (; wr && wr != refused; wr = wr->next) {
		const uint8_t *wqe = shim_wqe_at(&qp->send, index);

		if (!shim_wqe_is_sound(qp, wqe, index) || !shim_wqe_does(wqe, wr->opcode))
			return false;
		index += mt_wqe_blocks(wqe);
	}
	return index == end;
}

/* The library took the requests from wr up to refused, and put the first at index. */
SHIM_INLINE void record_sends(struct shim_qp *qp, uint16_t index, uint64_t ticks,
			      const struct ibv_send_wr *wr, const struct ibv_send_wr *refused)
{
	const uint16_t end = shim_doorbell(&qp->send);

	atomic_store_explicit(&qp->send.position, end, memory_order_relaxed);
	if (mt_unlikely(!qp->send.entries || !wqes_match(qp, index, end, wr, refused))) {
		describe_sends(qp, ticks, wr, refused);
		return;
	}
	for (; wr && wr != refused; wr = wr->next)
		index = shim_copy_wqe(qp, index, end, ticks, &wr->wr_id);
}

/* All that follows the library's call, which returned ret. */
SHIM_APART static int end_post(struct shim_qp *qp, uint16_t index, struct ibv_send_wr *wr,
			       struct ibv_send_wr **bad, int ret, bool as_owner)
{
	record_sends(qp, index, qp->send.last_ticks, wr,
		     mt_likely(!ret) ? NULL :
		     bad && *bad     ? *bad :
				       wr);
	shim_end();
	shim_unlock(&qp->send.lock, as_owner);
	return mt_likely(!ret) ?
		       0 :
		       shim_refused_post(&qp->object, "ibv_post_send", bad ? *bad : NULL, ret);
}

SHIM_APART static int post_in_general(struct ibv_qp *verbs, struct ibv_send_wr *wr,
				      struct ibv_send_wr **bad)
{
	struct shim_qp *qp = shim_find(verbs);

	if (mt_unlikely(!qp))
		return shim_context_of_verbs(verbs->context)->ops.post_send(verbs, wr, bad);

	const bool as_owner = shim_lock(&qp->send.lock, shim_batch_abandoned);
	const uint16_t index = shim_begin_post(qp);

	return end_post(qp, index, wr, bad, qp->post_send(verbs, wr, bad), as_owner);
}

int shim_post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	/* First, where it overlaps with what the program did before the call. */
	const uint64_t now = mt_ticks();
	struct shim_qp *qp = shim_find_first(verbs);

	if (mt_unlikely(!qp) || mt_unlikely(!shim_lock_as_owner(&qp->send.lock)))
		return post_in_general(verbs, wr, bad);
	if (mt_unlikely(!shim_begin_usual_post(qp, now))) {
		shim_unlock(&qp->send.lock, true);
		return post_in_general(verbs, wr, bad);
	}

	const int ret = qp->post_send(verbs, wr, bad);
	const uint16_t index = atomic_load_explicit(&qp->send.position, memory_order_relaxed);

	if (mt_unlikely(ret) || mt_unlikely(!wr) || mt_unlikely(wr->next) ||
	    mt_unlikely(!shim_end_usual_post(qp, index, &wr->wr_id, wr->opcode)))
		return end_post(qp, index, wr, bad, ret, true);
	shim_unlock(&qp->send.lock, true);
	return 0;
}

int shim_bind_mw(struct ibv_qp *verbs, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	const struct shim_context *context = shim_context_of_verbs(verbs->context);
	struct shim_qp *qp = shim_find(verbs);

	if (!qp)
		return context->ops.bind_mw(verbs, mw, bind);

	const struct ibv_send_wr wr = {
		.wr_id = bind->wr_id,
		.opcode = IBV_WR_BIND_MW,
		.send_flags = bind->send_flags,
	};
	const bool as_owner = shim_lock(&qp->send.lock, shim_batch_abandoned);
	const uint16_t index = shim_begin_post(qp);
	const int ret = context->ops.bind_mw(verbs, mw, bind);

	record_sends(qp, index, qp->send.last_ticks, &wr, ret ? &wr : NULL);
	shim_end();
	shim_unlock(&qp->send.lock, as_owner);
	return ret;
}
