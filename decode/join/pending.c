/* The life of a request, from its post until it retires. */
#include "decode/join/internal.h"

/* Most postings fit in this, and their memory is used again. */
#define USUAL_DATA_BYTES 64

size_t mt_pending_bytes(const struct mt_join *join, size_t data_bytes)
{
	return sizeof(struct mt_pending) + join->request_room_bytes +
	       MT_MAX(data_bytes, USUAL_DATA_BYTES);
}

static void start_request(struct mt_join *join, struct mt_request *request,
			  const struct mt_entry *entry)
{
	request->queue = entry->queue;
	request->posting = NULL;
	request->sequence = join->sequence++;
	request->gaps = join->gaps;
	request->post_ns = MT_NO_TIME;
	request->at_ns = entry->at_ns;
	request->connection = NULL;
	request->depth = 0;
	request->covered = NULL;
	request->unsignaled_tail = false;
	request->outcome = MT_PENDING;
	request->status = MT_STATUS_NONE;
	request->completing = NULL;
	request->completion = NULL;
	request->nic_ns = request->poll_ns = request->complete_ns = request->done_by_ns =
		MT_NO_TIME;
	request->nic_error_ns = MT_NO_TIME;
	request->complete_clock = MT_CLOCK_NONE;
}

static struct mt_pending *allocate(struct mt_join *join, uint32_t data_bytes)
{
	struct mt_pending *pending = data_bytes <= USUAL_DATA_BYTES ? join->spare : NULL;

	if (pending)
		join->spare = pending->next;
	else if (data_bytes <= USUAL_DATA_BYTES)
		pending = mt_slabs_take(&join->slabs, mt_pending_bytes(join, data_bytes));
	else
		pending = malloc(mt_pending_bytes(join, data_bytes));
	if (!pending)
		return NULL;
	if (join->request_room_bytes)
		memset(pending->data, 0, join->request_room_bytes);
	pending->list = NULL;
	pending->announced = pending->reposted = false;
	pending->record.size = data_bytes;
	join->pending_bytes += mt_pending_bytes(join, data_bytes);
	return pending;
}

struct mt_pending *mt_pending_new(struct mt_join *join, const struct mt_entry *entry)
{
	const struct mt_record *record = entry->record;
	struct mt_pending *pending = allocate(join, record->size);

	if (!pending)
		return NULL;
	start_request(join, &pending->request, entry);
	pending->record = *record;
	pending->record.data = pending->data + join->request_room_bytes;
	if (record->size)
		memcpy(pending->data + join->request_room_bytes, record->data, record->size);
	pending->request.posting = &pending->record;
	pending->request.work = entry->work;
	pending->request.pointers_at = entry->layout.at[MT_SEG_POINTER];
	/* The time on a log's line is when it was printed, which for a dump is after the fact. */
	if (record->origin->method != MT_BY_LOG)
		pending->request.post_ns = entry->host_ns;
	return pending;
}

static uint32_t *depth_of(const struct mt_pending *pending)
{
	struct mt_queue *queue = pending->request.queue;

	return pending->request.work.op == MT_OP_RECV ? &queue->recvs_pending :
							&queue->sends_pending;
}

static void unlink_pending(struct mt_join *join, struct mt_pending *pending)
{
	const struct mt_request *request = &pending->request;
	struct mt_pending_list *list = pending->list;

	if (!list)
		return;
	*(pending->previous ? &pending->previous->next : &list->first) = pending->next;
	*(pending->next ? &pending->next->previous : &list->last) = pending->previous;
	pending->list = NULL;
	--*depth_of(pending);
	if (pending->reposted)
		list->reposted--;
	else if (request->queue->is_srq && request->work.traits & MT_WQE_HAS_INDEX)
		mt_map_remove(&join->pending_by_slot, request->queue->index, request->work.index);
}

void mt_pending_free(struct mt_join *join, struct mt_pending *pending)
{
	unlink_pending(join, pending);
	join->pending_bytes -= mt_pending_bytes(join, pending->record.size);
	if (pending->record.size > USUAL_DATA_BYTES) {
		free(pending);
		return;
	}
	pending->next = join->spare;
	join->spare = pending;
}

static int announce(struct mt_join *join, struct mt_pending *pending, struct mt_error *err)
{
	if (join->options.filter && !mt_filter_request(join->options.filter, &pending->request))
		return 0;
	pending->announced = true;
	return join->hooks.posted ? join->hooks.posted(join->hooks.arg, &pending->request, err) : 0;
}

int mt_pending_post(struct mt_join *join, struct mt_pending *pending, struct mt_pending_list *list,
		    struct mt_error *err)
{
	if (list) {
		pending->list = list;
		pending->next = NULL;
		pending->previous = list->last;
		*(list->last ? &list->last->next : &list->first) = pending;
		list->last = pending;
		pending->request.depth = ++*depth_of(pending);
	}
	return join->defer_posted ? 0 : announce(join, pending, err);
}

/* A NIC's time is used among host times only if it is tied to them. */
static int64_t comparable_nic_time(const struct mt_entry *by)
{
	if (by->nic_error_ns != MT_NO_TIME || by->host_ns == MT_NO_TIME ||
	    by->record->origin->method == MT_BY_LOG)
		return by->nic_ns;
	return MT_NO_TIME;
}

int64_t mt_pending_done_ns(const struct mt_entry *by)
{
	const int64_t nic_ns = comparable_nic_time(by);

	return nic_ns != MT_NO_TIME ? nic_ns : by->host_ns;
}

static void complete(const struct mt_join *join, struct mt_request *request,
		     const struct mt_entry *by)
{
	const struct mt_completion *completion = &by->completion;
	const int64_t nic_ns = comparable_nic_time(by);

	request->completing = by->record;
	request->completion = completion;
	request->done_by_ns = mt_pending_done_ns(by);
	request->covered = join->covering;
	if (request->outcome == MT_COVERED)
		request->status = MT_STATUS_SUCCESS;
	if (request->outcome != MT_COMPLETED)
		return;
	request->status = completion->status;
	request->nic_ns = nic_ns;
	request->nic_error_ns = by->nic_error_ns;
	request->poll_ns = by->host_ns;
	request->complete_ns = request->done_by_ns;
	if (request->complete_ns != MT_NO_TIME)
		request->complete_clock = nic_ns != MT_NO_TIME ? MT_CLOCK_NIC : MT_CLOCK_POLL;
	if (request->work.op != MT_OP_RECV)
		return;
	request->queue = by->queue;
	request->work.length = completion->byte_cnt;
	request->work.imm = completion->imm;
	request->work.traits &= ~MT_WQE_HAS_LENGTH;
	request->work.traits |= (completion->traits & MT_CQE_HAS_LENGTH ? MT_WQE_HAS_LENGTH : 0) |
				(completion->traits & MT_CQE_HAS_IMM ? MT_WQE_HAS_IMM : 0);
}

int mt_pending_retire(struct mt_join *join, struct mt_pending *pending, enum mt_outcome outcome,
		      const struct mt_entry *by, struct mt_error *err)
{
	struct mt_request *request = &pending->request;
	/* A filter may ask for a receive's time or, in an SRQ, its QP: only now are they known. */
	const bool judge_now =
		join->defer_posted || !request->posting || request->work.op == MT_OP_RECV;
	int ret = 0;

	unlink_pending(join, pending);
	request->outcome = outcome;
	if (by)
		complete(join, request, by);
	if (!request->posting || request->work.op == MT_OP_RECV)
		ret = mt_connection_assign(join, request, by, err);
	if (!ret && !join->options.without_peers)
		ret = mt_inference_note(join, request, err);
	if (!ret && judge_now && !pending->announced)
		ret = announce(join, pending, err);
	if (!ret && pending->announced && join->hooks.retired)
		ret = join->hooks.retired(join->hooks.arg, request, err);
	mt_pending_free(join, pending);
	return ret;
}

static bool is_all_unsignaled(const struct mt_pending_list *list)
{
	for (const struct mt_pending *pending = list->first; pending; pending = pending->next)
		if (pending->request.work.traits & MT_WQE_SIGNALED ||
		    pending->request.work.op == MT_OP_RECV)
			return false;
	return true;
}

int mt_pending_abandon(struct mt_join *join, struct mt_pending_list *list, enum mt_outcome outcome,
		       struct mt_error *err)
{
	const bool unsignaled_tail =
		outcome == MT_OUTSTANDING && !list->halted && is_all_unsignaled(list);
	int ret = 0;

	while (!ret && list->first) {
		const bool lost = outcome == MT_OUTSTANDING && !unsignaled_tail &&
				  mt_gap_may_hide(&list->first->request);

		list->first->request.unsignaled_tail = unsignaled_tail;
		ret = mt_pending_retire(join, list->first, lost ? MT_LOST : outcome, NULL, err);
	}
	list->indexed = list->halted = false;
	return ret;
}

int mt_pending_imply(struct mt_join *join, const struct mt_entry *by, struct mt_error *err)
{
	const struct mt_completion *completion = &by->completion;
	const bool plain_atomic =
		completion->op == MT_OP_ATOMIC_CS || completion->op == MT_OP_ATOMIC_FA;
	struct mt_pending *pending;

	if (join->options.completions_only)
		return 0;
	pending = allocate(join, 0);
	if (!pending)
		return mt_fail_memory(err);
	start_request(join, &pending->request, by);
	pending->request.work = (struct mt_work){
		.length = plain_atomic ? 8 : completion->byte_cnt,
		.traits = (completion->traits & MT_CQE_GOOD ? MT_WQE_SIGNALED : 0) |
			  (completion->traits & MT_CQE_WHOLE ? MT_WQE_HAS_INDEX : 0) |
			  (plain_atomic || completion->traits & MT_CQE_HAS_LENGTH ?
				   MT_WQE_HAS_LENGTH :
				   0) |
			  (by->queue->type_guessed ? MT_WQE_TYPE_GUESSED : 0),
		.op = completion->op,
		.qp_type = by->queue->type,
		.index = completion->wqe_counter,
	};
	return mt_pending_retire(join, pending, MT_COMPLETED, by, err);
}
