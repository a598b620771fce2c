/*
 * Which queue a receive's completion is of. libmlx5 goes by the CQE's user index, and for most QPs
 * the QPN says the same. But raw Ethernet has a flow tag in its place, an XRC target delivers to
 * any SRQ of its domain, and older recordings lack a DCT's number.
 *
 * Each verbs context counts user indices from 0, so an index is looked up together with its CQ.
 * Where no record gives a queue's index, its first completion shows it, by the slot and wr_id.
 */
#include "decode/join/internal.h"

/* How many queues of an origin, and how many receives of each, a completion is compared with. */
#define QUEUES_COMPARED_MAX 1024
#define RECEIVES_COMPARED_MAX 64

static uint64_t cq_key(const struct mt_origin *origin, uint32_t cqn)
{
	return (uint64_t)origin->index << 32 | cqn;
}

static int set_index(struct mt_join *join, struct mt_queue_state *state, uint32_t cqn,
		     uint32_t user_index, struct mt_error *err)
{
	state->user_index = user_index;
	if (!mt_map_put(&join->receiver_by_index, cq_key(state->queue.origin, cqn), user_index,
			state))
		return mt_fail_memory(err);
	return 0;
}

static void list_unnamed(struct mt_join *join, struct mt_queue_state *state)
{
	struct mt_origin_state *origin = &join->origins.items[state->queue.origin->index];

	if (state->is_unnamed)
		return;
	state->is_unnamed = true;
	state->next_unnamed = origin->unnamed;
	origin->unnamed = state;
}

int mt_receiver_describe(struct mt_join *join, struct mt_queue_state *state,
			 const struct mt_record *record, struct mt_error *err)
{
	struct mt_queue *queue = &state->queue;
	struct mt_queue_state *srq = mt_queue_state_of(queue->srq);
	struct mt_srq_data data;

	if (queue->is_srq) {
		mt_record_get(record, &data, sizeof(data));
		list_unnamed(join, state);
		if (!(data.flags & MT_HAS_USER_INDEX))
			return 0;
		queue->recv_cqn = data.cqn;
		return set_index(join, state, data.cqn, data.user_index, err);
	}
	if (!srq && queue->recv_cqn != MT_NO_NUMBER && !(state->attr->flags & MT_HAS_USER_INDEX))
		list_unnamed(join, state);
	/* An ibv_wc has no index. */
	if (queue->type == MT_QP_RAW)
		list_unnamed(join, state);
	if (srq && (queue->type == MT_QP_DC || !srq->serves_dct)) {
		srq->serves_qps = true;
		srq->serves_dct |= queue->type == MT_QP_DC;
		srq->queue.recv_cqn = queue->recv_cqn;
	}
	if (!(state->attr->flags & MT_HAS_USER_INDEX) || queue->recv_cqn == MT_NO_NUMBER)
		return 0;
	return set_index(join, state, queue->recv_cqn, state->attr->user_index, err);
}

/* Whether the QP that the completion names is where its receive was posted, or has that SRQ. */
static bool is_named_rightly(const struct mt_queue_state *named, const struct mt_entry *entry)
{
	const struct mt_completion *completion = &entry->completion;
	const bool has_index =
		named->user_index != MT_NO_NUMBER && completion->traits & MT_CQE_WHOLE;

	if (!named->attr)
		return named->recvs.first;
	if (named->queue.type == MT_QP_XRC)
		return false;
	if (has_index && named->user_index != completion->user_index)
		return false;
	return named->queue.recv_cqn == entry->record->number &&
	       (named->queue.type != MT_QP_RAW || (has_index && !named->queue.closed));
}

static bool holds_receive(const struct mt_join *join, const struct mt_queue_state *state,
			  const struct mt_entry *entry)
{
	const struct mt_queue *ring = &state->queue;
	const struct mt_pending *pending = state->recvs.first;
	const bool by_slot = entry->completion.traits & MT_CQE_WHOLE && pending &&
			     pending->request.work.traits & MT_WQE_HAS_INDEX;

	if (by_slot && ring->is_srq) {
		pending = mt_map_get(&join->pending_by_slot, ring->index,
				     entry->completion.wqe_counter);
		return pending && pending->record.wr_id == entry->record->wr_id;
	}
	for (int i = 0; pending && i < RECEIVES_COMPARED_MAX; pending = pending->next, i++)
		if (pending->record.wr_id == entry->record->wr_id &&
		    (!by_slot || pending->request.work.index == entry->completion.wqe_counter))
			return true;
	return false;
}

/* 0 if the queue cannot be the completion's; otherwise, the likelier the more. */
static int fit_of(const struct mt_join *join, const struct mt_queue_state *state,
		  const struct mt_entry *entry)
{
	const bool knows_cq = state->queue.recv_cqn != MT_NO_NUMBER;

	if ((state->user_index != MT_NO_NUMBER && entry->completion.traits & MT_CQE_WHOLE) ||
	    (knows_cq && state->queue.recv_cqn != entry->record->number) ||
	    !holds_receive(join, state, entry))
		return 0;
	if (state->serves_dct || state->queue.type == MT_QP_RAW)
		return 3;
	/* An SRQ that no QP was made with is for XRC. */
	return state->queue.is_srq && !state->serves_qps ? 2 : 1;
}

/* The queue that holds the completion's receive, if there is just one. */
static struct mt_queue_state *search(struct mt_join *join, const struct mt_entry *entry)
{
	struct mt_queue_state **link = &join->origins.items[entry->record->origin->index].unnamed;
	struct mt_queue_state *best = NULL;
	int best_fit = 0;

	for (int i = 0; *link && i < QUEUES_COMPARED_MAX; i++) {
		struct mt_queue_state *state = *link;
		const int fit = state->queue.closed ? 0 : fit_of(join, state, entry);

		if (fit && fit >= best_fit)
			best = fit > best_fit ? state : NULL;
		best_fit = MT_MAX(best_fit, fit);
		if (state->queue.closed)
			*link = state->next_unnamed;
		else
			link = &state->next_unnamed;
	}
	return best;
}

static int learn_index(struct mt_join *join, struct mt_queue_state *state,
		       const struct mt_entry *entry, struct mt_error *err)
{
	const int ret =
		set_index(join, state, entry->record->number, entry->completion.user_index, err);

	/* Several QPs may share an SRQ, each with an index of its own. */
	if (state->serves_qps)
		state->user_index = MT_NO_NUMBER;
	return ret;
}

int mt_receiver_find(struct mt_join *join, const struct mt_entry *entry,
		     struct mt_receiver *receiver, struct mt_error *err)
{
	const struct mt_record *record = entry->record;
	const struct mt_completion *completion = &entry->completion;
	struct mt_queue_state *named =
		mt_queue_find(join, record->origin, MT_CLASS_QP, completion->qpn);
	struct mt_queue_state *found = NULL;
	bool searched;

	if (mt_likely(named && is_named_rightly(named, entry))) {
		receiver->qp = named;
		return 0;
	}
	if (completion->traits & MT_CQE_WHOLE)
		found = mt_map_get(&join->receiver_by_index, cq_key(record->origin, record->number),
				   completion->user_index);
	searched = !found || found->queue.closed;
	if (searched)
		found = record->flags & MT_HAS_WR_ID ? search(join, entry) : NULL;
	if (!found)
		return 0;
	*(found->queue.is_srq ? &receiver->srq : &receiver->qp) = found;
	return searched && completion->traits & MT_CQE_WHOLE ?
		       learn_index(join, found, entry, err) :
		       0;
}
