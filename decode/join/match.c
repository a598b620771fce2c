/* Which request a completion belongs to, and which others it covers. */
#include "decode/join/internal.h"

/* No ring is longer than half the 16-bit index, so a signed distance tells ahead from behind. */
static int32_t distance(uint16_t from, uint16_t to)
{
	return (int16_t)(uint16_t)(to - from);
}

static bool has_index(const struct mt_pending *pending)
{
	return pending->request.work.traits & MT_WQE_HAS_INDEX;
}

static uint16_t index_of(const struct mt_pending *pending)
{
	return pending->request.work.index;
}

static bool is_text(const struct mt_origin *origin)
{
	return origin->method == MT_BY_LOG || origin->method == MT_BY_DEBUG_LOG;
}

/*
 * The posts and completions that such an entry does not fit were skipped, and no filter selects
 * them. trace/index/ repeats this file's rules for regular entries: see MT_INDEX_RULES.
 */
static bool is_catching_up(const struct mt_record *record)
{
	return record->flags & MT_CATCHING_UP;
}

/* The pending WQE that a log's next one is written over, if any. */
static struct mt_pending *overwritten(const struct mt_pending_list *list, uint16_t index)
{
	for (struct mt_pending *pending = list->last;
	     pending && distance(index, index_of(pending)) >= 0; pending = pending->previous)
		if (index_of(pending) == index)
			return pending;
	return NULL;
}

static int abort_from(struct mt_join *join, struct mt_pending *pending, struct mt_error *err)
{
	int ret = 0;

	while (pending && !ret) {
		struct mt_pending *next = pending->next;

		join->notes.aborted_wqes++;
		ret = mt_pending_retire(join, pending, MT_ABORTED, NULL, err);
		pending = next;
	}
	return ret;
}

/* Entries are missing before this index. What is pending may be too old to tell from the new. */
static int note_jump(struct mt_join *join, struct mt_pending_list *list,
		     const struct mt_record *record, uint16_t index, struct mt_error *err)
{
	if (is_catching_up(record))
		return mt_pending_abandon(join, list, MT_LOST, err);
	join->gaps++;
	if (distance(list->next_index, index) < 0 || list->long_gaps != join->long_gaps)
		return mt_pending_abandon(join, list, MT_LOST, err);
	return 0;
}

/* A log shows neither an aborted batch nor a new QP with an old number, except by the index. */
static int check_send_index(struct mt_join *join, struct mt_queue_state **state,
			    const struct mt_record *record, struct mt_error *err)
{
	const uint16_t index = mt_wqe_index(record->data);
	const struct mt_queue *queue = &(*state)->queue;
	struct mt_pending_list *list = &(*state)->sends;
	struct mt_pending *first_aborted;

	if (mt_likely(!list->indexed || index == list->next_index))
		return 0;
	if (!is_text(queue->origin) || is_catching_up(record))
		return note_jump(join, list, record, index, err);
	first_aborted = overwritten(list, index);
	if (first_aborted)
		return abort_from(join, first_aborted, err);
	if (!index && list->gaps == join->gaps)
		return mt_queue_get(join, queue->origin, MT_CLASS_QP, queue->number,
				    queue->generation + 1, state, err);
	return note_jump(join, list, record, index, err);
}

/* No message is longer than 2 GiB, and libmlx5 writes an address vector whole. */
static bool fits_type(const struct mt_entry *entry)
{
	const uint16_t *at = entry->layout.at;

	return !(entry->work.traits & MT_WQE_MALFORMED) &&
	       entry->work.length <= UINT64_C(1) << 31 &&
	       (at[MT_SEG_AV] == MT_NO_SEGMENT || at[MT_SEG_AV_GLOBAL] != MT_NO_SEGMENT);
}

/* One guess serves a queue for as long as its WQEs fit it. */
static void decode_post(struct mt_entry *entry, struct mt_queue *queue)
{
	const struct mt_record *record = entry->record;
	struct mt_work *work = &entry->work;

	if (record->qp_type != MT_QP_UNKNOWN) {
		queue->type = (enum mt_qp_type)record->qp_type;
		queue->type_guessed = false;
	}
	mt_entry_decode(entry, record, queue->type);
	if (queue->type_guessed && record->kind == MT_SEND_WQE && !fits_type(entry))
		mt_entry_decode(entry, record, MT_QP_UNKNOWN);
	if (work->traits & MT_WQE_TYPE_GUESSED && work->traits & MT_WQE_HAS_LENGTH) {
		queue->type = work->qp_type;
		queue->type_guessed = true;
	}
	if (queue->type_guessed)
		work->traits |= MT_WQE_TYPE_GUESSED;
}

int mt_match_prepare_post(struct mt_join *join, struct mt_entry *entry, struct mt_error *err)
{
	const struct mt_record *record = entry->record;
	const bool srq = record->kind == MT_SRQ_WQE || record->kind == MT_VERBS_SRQ_RECV;
	const bool send_wqe = record->kind == MT_SEND_WQE;
	const uint32_t number = send_wqe && record->number == MT_NO_NUMBER ?
					mt_wqe_qpn(record->data) :
					record->number;
	struct mt_queue_state *state;
	int ret = mt_queue_get(join, record->origin, srq ? MT_CLASS_SRQ : MT_CLASS_QP, number,
			       record->generation, &state, err);

	if (!ret && send_wqe && !(record->flags & MT_ERROR_DUMP))
		ret = check_send_index(join, &state, record, err);
	else if (!ret && record->kind == MT_RECV_WQE && state->recvs.indexed &&
		 (uint16_t)record->position != state->recvs.next_index)
		ret = note_jump(join, &state->recvs, record, (uint16_t)record->position, err);
	if (ret)
		return ret;
	entry->queue = &state->queue;
	decode_post(entry, entry->queue);
	return 0;
}

/* Retires what a new entry proves to be gone from the ring, and notes where the next belongs. */
static int make_room(struct mt_join *join, struct mt_pending_list *list,
		     const struct mt_entry *entry, struct mt_error *err)
{
	const struct mt_record *record = entry->record;
	const uint16_t index = entry->work.index;
	struct mt_pending *old;
	int ret = 0;

	if (record->kind == MT_SRQ_WQE) {
		old = mt_map_get(&join->pending_by_slot, entry->queue->index, index);
		return old ? mt_pending_retire(join, old, MT_LOST, NULL, err) : 0;
	}
	list->indexed = entry->work.traits & MT_WQE_HAS_INDEX;
	list->gaps = join->gaps;
	list->long_gaps = join->long_gaps;
	if (!list->indexed)
		return 0;
	list->next_index =
		(uint16_t)(index + (record->kind == MT_SEND_WQE ? mt_wqe_blocks(record->data) : 1));
	while (!ret && list->first && has_index(list->first) &&
	       distance(index_of(list->first), index) < 0)
		ret = mt_pending_retire(join, list->first, MT_LOST, NULL, err);
	return ret;
}

int mt_match_post(struct mt_join *join, const struct mt_entry *entry, struct mt_error *err)
{
	struct mt_queue_state *state = mt_queue_state_of(entry->queue);
	const bool receive = entry->work.op == MT_OP_RECV;
	struct mt_pending_list *list = receive ? &state->recvs : &state->sends;
	struct mt_pending *pending;
	int ret;

	/* A WQE that is dumped after its own error has been a request already. */
	if (entry->record->flags & MT_ERROR_DUMP && state->failed)
		return 0;
	ret = make_room(join, list, entry, err);
	if (!ret && mt_unlikely(join->pending_bytes > join->limits.receives_bytes) &&
	    mt_limits_evict(join, list, entry)) {
		if (receive)
			return 0;
		ret = mt_pending_retire(join, list->first, MT_LOST, NULL, err);
	}
	if (ret)
		return ret;
	pending = mt_pending_new(join, entry);
	if (!pending)
		return mt_fail_memory(err);
	if (!receive) {
		mt_sender_post(state, pending);
		ret = mt_connection_assign(join, &pending->request, entry, err);
	}
	if (ret) {
		mt_pending_free(join, pending);
		return ret;
	}
	ret = mt_pending_post(join, pending, list, err);
	if (entry->record->kind == MT_SRQ_WQE &&
	    !mt_map_put(&join->pending_by_slot, entry->queue->index, entry->work.index, pending))
		return mt_fail_memory(err);
	return ret;
}

static struct mt_pending *find_by_index(const struct mt_pending_list *list, uint16_t counter)
{
	for (struct mt_pending *pending = list->first; pending; pending = pending->next) {
		if (!has_index(pending))
			continue;
		if (distance(index_of(pending), counter) <= 0)
			return index_of(pending) == counter ? pending : NULL;
	}
	return NULL;
}

/* Only a failure completes a request that was not signaled. */
static struct mt_pending *find_by_wr_id(const struct mt_pending_list *list,
					const struct mt_entry *entry)
{
	const bool failed = entry->completion.traits & MT_CQE_ERROR;

	for (struct mt_pending *pending = list->first; pending; pending = pending->next)
		if (pending->record.wr_id == entry->record->wr_id &&
		    (failed || pending->request.work.traits & MT_WQE_SIGNALED))
			return pending;
	return NULL;
}

static struct mt_pending_list *receives_of(struct mt_queue *queue)
{
	return &mt_queue_state_of(queue->srq ? queue->srq : queue)->recvs;
}

static struct mt_pending *find_reposted(const struct mt_pending_list *list,
					const struct mt_record *record)
{
	if (!list->reposted || !(record->flags & MT_HAS_WR_ID))
		return NULL;
	for (struct mt_pending *pending = list->first; pending; pending = pending->next)
		if (pending->reposted && pending->record.wr_id == record->wr_id)
			return pending;
	return NULL;
}

/* srq is NULL unless the completion is of a receive from one. */
static struct mt_pending *find(const struct mt_join *join, const struct mt_entry *entry,
			       const struct mt_queue *srq)
{
	const struct mt_completion *completion = &entry->completion;
	const struct mt_queue_state *state = mt_queue_state_of(srq ? srq : entry->queue);
	const struct mt_pending_list *list =
		completion->traits & MT_CQE_RESPONDER ? &state->recvs : &state->sends;
	struct mt_pending *pending;

	if (!list->first)
		return NULL;
	if (!(completion->traits & MT_CQE_WHOLE) || !has_index(list->first))
		return find_by_wr_id(list, entry);
	if (!srq)
		return find_by_index(list, completion->wqe_counter);
	pending = mt_map_get(&join->pending_by_slot, srq->index, completion->wqe_counter);
	return pending ? pending : find_reposted(list, entry->record);
}

/* A failed ibv_wc belongs to whichever queue uses its CQ and has its wr_id pending. */
static void find_side(struct mt_entry *entry)
{
	struct mt_completion *completion = &entry->completion;
	struct mt_queue *queue = entry->queue;
	const uint32_t cqn = entry->record->number;
	bool send = queue->send_cqn == cqn, receive = queue->recv_cqn == cqn;

	if (send == receive || !queue->attr) {
		send = find_by_wr_id(&mt_queue_state_of(queue)->sends, entry);
		receive = !send && find_by_wr_id(receives_of(queue), entry);
	}
	completion->traits |= (send ? MT_CQE_REQUESTER : 0) | (receive ? MT_CQE_RESPONDER : 0);
	if (receive) {
		completion->opcode = MT_CQE_RESP_ERR;
		completion->op = MT_OP_RECV;
	}
}

/* Counts a compressed CQE, and keeps the array that may follow it from being read as a CQE. */
static void note_compression(struct mt_join *join, struct mt_entry *entry)
{
	const struct mt_record *record = entry->record;
	struct mt_origin_state *state = &join->origins.items[record->origin->index];
	const uint8_t *cqe = mt_cqe_half(record->data, record->size);

	if (mt_unlikely(state->has_title) && state->title_cqn == record->number) {
		state->has_title = false;
		if (mt_cqe_is_mini_array(state->title, cqe)) {
			entry->completion = (struct mt_completion){ .opcode = MT_CQE_COMPRESSED,
								    .op = MT_OP_UNKNOWN,
								    .status = MT_STATUS_NONE };
			return;
		}
	}
	if (mt_likely(entry->completion.opcode != MT_CQE_COMPRESSED))
		return;
	join->notes.compressed_cqes++;
	join->gaps++;
	memcpy(state->title, cqe, MT_CQE_BYTES);
	state->title_cqn = record->number;
	state->has_title = true;
}

static int find_queues(struct mt_join *join, struct mt_entry *entry, struct mt_receiver *receiver,
		       struct mt_error *err)
{
	const struct mt_record *record = entry->record;
	const struct mt_completion *completion = &entry->completion;
	/* An Ethernet receive's error has no QP number; the line above the dump has. */
	const uint32_t qpn = !completion->qpn && record->position ?
				     (uint32_t)(record->position - 1) :
				     completion->qpn;
	int ret = 0;

	*receiver = (struct mt_receiver){ 0 };
	if (completion->traits & MT_CQE_RESPONDER && record->origin->method != MT_BY_LOG)
		ret = mt_receiver_find(join, entry, receiver, err);
	if (!ret && !receiver->qp)
		ret = mt_queue_get(join, record->origin, MT_CLASS_QP, qpn, 0, &receiver->qp, err);
	entry->queue = (struct mt_queue *)receiver->qp;
	if (!ret && receiver->srq && receiver->srq->serves_dct && !entry->queue->attr)
		entry->queue->type = MT_QP_DC;
	return ret;
}

int mt_match_prepare_completion(struct mt_join *join, struct mt_entry *entry, struct mt_error *err)
{
	const struct mt_record *record = entry->record;
	/* All zero until the device has had a record. */
	const struct mt_device_data *device = &join->origins.items[record->origin->index].device;
	struct mt_completion *completion = &entry->completion;
	struct mt_receiver receiver;
	struct mt_pending *pending;
	struct mt_queue *queue;
	int ret;

	mt_entry_decode(entry, record, MT_QP_UNKNOWN);
	if (record->kind == MT_CQE)
		note_compression(join, entry);
	if (!(completion->traits & MT_CQE_HAS_QUEUE))
		return 0;
	ret = find_queues(join, entry, &receiver, err);
	if (ret)
		return ret;
	queue = entry->queue;
	if (record->qp_type != MT_QP_UNKNOWN && queue->type == MT_QP_UNKNOWN)
		queue->type = (enum mt_qp_type)record->qp_type;
	if (!(completion->traits & (MT_CQE_REQUESTER | MT_CQE_RESPONDER)))
		find_side(entry);
	else if (completion->traits & MT_CQE_HAS_HEADERS)
		completion->traits = mt_cqe_narrow(
			completion->traits, queue->type_guessed ? MT_QP_UNKNOWN : queue->type,
			(enum mt_link_layer)device->link_layer);
	if (!queue->attr && record->number != MT_NO_NUMBER)
		*(completion->traits & MT_CQE_RESPONDER ? &queue->recv_cqn : &queue->send_cqn) =
			record->number;
	if (completion->traits & MT_CQE_ERROR)
		mt_lifetime_note_error(queue, entry->host_ns);
	if (!receiver.srq && completion->traits & MT_CQE_RESPONDER)
		receiver.srq = mt_queue_state_of(queue->srq);
	pending = find(join, entry, (struct mt_queue *)receiver.srq);
	entry->request = (struct mt_request *)pending;
	if (pending && !(completion->traits & MT_CQE_WHOLE))
		completion->op = pending->request.work.op;
	return 0;
}

/* Whether a completion that matched nothing still shows that this request is done. */
static bool is_passed(const struct mt_pending *pending, const struct mt_completion *completion)
{
	return completion->traits & MT_CQE_WHOLE && has_index(pending) &&
	       distance(index_of(pending), completion->wqe_counter) > 0;
}

/* The first of the unsignaled requests that lie directly before this one, or itself. */
static struct mt_pending *measure_run(struct mt_pending *last, struct mt_covered_run *run)
{
	struct mt_pending *first = last;

	for (;; first = first->previous) {
		const uint64_t bytes = mt_request_bytes(&first->request);

		run->requests++;
		run->bytes += bytes;
		run->largest_bytes = MT_MAX(run->largest_bytes, bytes);
		if (!first->previous || first->previous->request.work.traits & MT_WQE_SIGNALED)
			return first;
	}
}

static void time_run(const struct mt_join *join, const struct mt_pending_list *list,
		     const struct mt_pending *first, const struct mt_pending *last, int64_t done_ns,
		     struct mt_covered_run *run)
{
	run->start_ns = run->service_ns = run->posting_ns = MT_NO_TIME;
	/* Where entries are missing, the completion before this one may be among them. */
	if (first != list->first || list->done_gaps != join->gaps || done_ns == MT_NO_TIME ||
	    first->request.post_ns == MT_NO_TIME || last->request.post_ns == MT_NO_TIME ||
	    mt_request_first_seen(&first->request))
		return;
	run->start_ns = MT_MIN(MT_MAX(first->request.post_ns, list->last_done_ns), done_ns);
	run->service_ns = done_ns - run->start_ns;
	run->posting_ns = MT_MAX(last->request.post_ns - run->start_ns, 0);
}

static int complete_send(struct mt_join *join, struct mt_pending_list *list,
			 const struct mt_entry *entry, struct mt_error *err)
{
	struct mt_pending *match = (struct mt_pending *)entry->request;
	const bool failed = entry->completion.traits & MT_CQE_ERROR;
	/* A flush does not show that the requests between the error and itself were carried out. */
	const bool shows_done = !(failed && list->halted);
	const int64_t done_ns = mt_pending_done_ns(entry);
	struct mt_covered_run run = { 0 };
	const struct mt_pending *first = match && !failed ? measure_run(match, &run) : NULL;
	int ret = 0;

	if (first)
		time_run(join, list, first, match, done_ns, &run);
	list->halted = failed;
	list->last_done_ns = done_ns;
	list->done_gaps = join->gaps;
	while (!ret && list->first && list->first != match &&
	       (match || is_passed(list->first, &entry->completion))) {
		const bool covered =
			shows_done && !(list->first->request.work.traits & MT_WQE_SIGNALED);

		if (list->first == first)
			join->covering = &run;
		ret = mt_pending_retire(join, list->first, covered ? MT_COVERED : MT_LOST, entry,
					err);
	}
	join->covering = first ? &run : NULL;
	if (!ret && match)
		ret = mt_pending_retire(join, match, MT_COMPLETED, entry, err);
	else if (!ret && !list->evicted && !is_catching_up(entry->record))
		ret = mt_pending_imply(join, entry, err);
	join->covering = NULL;
	return ret;
}

/* Receives may complete out of order, so one that is passed over is lost only after a gap. */
static int complete_receive(struct mt_join *join, struct mt_pending_list *list,
			    const struct mt_entry *entry, struct mt_error *err)
{
	struct mt_pending *match = (struct mt_pending *)entry->request;
	const bool catching_up = is_catching_up(entry->record);
	int ret = 0;

	while (!ret && list->first && list->first != match &&
	       (list->first->request.gaps != join->gaps || catching_up) &&
	       (match || is_passed(list->first, &entry->completion)))
		ret = mt_pending_retire(join, list->first, MT_LOST, NULL, err);
	if (ret || (!match && catching_up && (list->indexed || entry->queue->srq)))
		return ret;
	return match ? mt_pending_retire(join, match, MT_COMPLETED, entry, err) :
		       mt_pending_imply(join, entry, err);
}

/*
 * libmlx5 copies the receive to another slot, where only its wr_id tells it. A program that drives
 * the SRQ itself gives the slot up, and posts a receive of its own.
 */
static int note_page_fault(struct mt_join *join, const struct mt_entry *entry, struct mt_error *err)
{
	struct mt_pending *pending = (struct mt_pending *)entry->request;

	join->notes.page_faults++;
	if (!pending || pending->reposted || !pending->request.queue->is_srq)
		return 0;
	if (!(pending->record.flags & MT_HAS_WR_ID))
		return mt_pending_retire(join, pending, MT_ABORTED, NULL, err);
	if (has_index(pending))
		mt_map_remove(&join->pending_by_slot, pending->request.queue->index,
			      index_of(pending));
	pending->reposted = true;
	pending->list->reposted++;
	return 0;
}

int mt_match_completion(struct mt_join *join, const struct mt_entry *entry, struct mt_error *err)
{
	struct mt_queue_state *state = mt_queue_state_of(entry->queue);

	if (!state)
		return 0;
	if (mt_unlikely(entry->completion.traits & MT_CQE_PAGE_FAULT))
		return note_page_fault(join, entry, err);
	state->failed = entry->completion.traits & MT_CQE_ERROR;
	if (entry->completion.traits & MT_CQE_RESPONDER)
		return complete_receive(join, &state->recvs, entry, err);
	return complete_send(join, &state->sends, entry, err);
}
