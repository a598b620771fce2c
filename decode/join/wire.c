/* Messages and events from packets: as requests of their own, or beside a recorded QP's. */
#include "decode/join/internal.h"

/* How far from either end of a queue an event's request is looked for. */
#define SEARCH_MAX 4096

/* The heap orders unsigned keys. */
static uint64_t heap_key(int64_t ns)
{
	return (uint64_t)ns ^ UINT64_C(1) << 63;
}

static bool holds(const struct mt_pending *pending, uint32_t psn)
{
	return ((psn - pending->first_psn) & MT_PSN_MASK) < pending->psn_count;
}

/* A NAK is about one of the oldest requests, an ECN mark about one of the newest. */
static struct mt_pending *holder_of(const struct mt_pending_list *list, uint32_t psn)
{
	struct mt_pending *older = list->first;
	struct mt_pending *newer = list->last;

	for (size_t i = 0; older && newer && i < SEARCH_MAX; i++) {
		if (holds(older, psn))
			return older;
		if (holds(newer, psn))
			return newer;
		older = older->next;
		newer = newer->previous;
	}
	return NULL;
}

/* For when PSNs do not tell: the oldest request that the event can be about. */
static struct mt_pending *oldest_affected(const struct mt_pending_list *list, uint32_t event)
{
	const uint32_t wanted = MT_OP_TAKES_RECV | (event == MT_WIRE_RNR ? 0 : MT_OP_HAS_REMOTE);
	struct mt_pending *pending = list->first;

	for (size_t i = 0; pending && i < SEARCH_MAX; i++, pending = pending->next)
		if (mt_op_traits(pending->request.work.op) & wanted)
			return pending;
	return NULL;
}

static void place_event(const struct mt_join *join, struct mt_entry *entry)
{
	const struct mt_record *record = entry->record;
	struct mt_wire_event_data event;
	struct mt_queue_state *state;
	struct mt_pending *pending;

	if (record->number == MT_NO_NUMBER)
		return;
	mt_record_get(record, &event, sizeof(event));
	state = mt_sender_of_flow(join, event.destination, event.destination_qpn, entry->at_ns);
	if (!state)
		state = mt_queue_find(join, record->origin, MT_CLASS_WIRE, record->number);
	if (!state)
		return;
	if (event.event == MT_WIRE_CNP ||
	    (!state->queue.is_wire && !mt_sender_knows_psns(join, state)))
		pending = oldest_affected(&state->sends, event.event);
	else
		pending = holder_of(&state->sends,
				    event.psn - (state->attr ? state->attr->send_psn : 0));
	entry->queue = &state->queue;
	entry->request = pending ? &pending->request : NULL;
}

int mt_wire_prepare(struct mt_join *join, struct mt_entry *entry, struct mt_error *err)
{
	const struct mt_record *record = entry->record;
	struct mt_wire_message_data message;
	struct mt_queue_state *state;
	int ret;

	mt_entry_decode(entry, record, (enum mt_qp_type)record->qp_type);
	if (record->kind == MT_WIRE_EVENT) {
		place_event(join, entry);
		return 0;
	}
	mt_record_get(record, &message, sizeof(message));
	state = record->qp_type == MT_QP_UD ?
			mt_sender_of_datagram(join, &message, entry->at_ns) :
			mt_sender_of_flow(join, message.destination, message.destination_qpn,
					  entry->at_ns);
	if (state) {
		entry->role = MT_OTHER;
		entry->queue = &state->queue;
		return 0;
	}
	ret = mt_queue_get(join, record->origin, MT_CLASS_WIRE, record->number, record->generation,
			   &state, err);
	if (ret)
		return ret;
	entry->queue = &state->queue;
	entry->queue->type = (enum mt_qp_type)record->qp_type;
	mt_sender_missed(state, &message);
	return 0;
}

static bool is_unreliable(const struct mt_request *request)
{
	return request->work.qp_type == MT_QP_UC || request->work.qp_type == MT_QP_UD;
}

static int64_t end_of(const struct mt_request *request, const struct mt_wire_message_data *message)
{
	return mt_time_clamp(request->post_ns) +
	       (int64_t)MT_MIN(message->duration_ns, (uint64_t)MT_TIME_LIMIT_NS);
}

/* Whether it is in the heap. The others wait for a later message to end, or for the trace to. */
static bool has_end(const struct mt_request *request)
{
	struct mt_wire_message_data message;

	mt_record_get(request->posting, &message, sizeof(message));
	return message.flags & MT_WIRE_COMPLETED || is_unreliable(request);
}

int mt_wire_post(struct mt_join *join, const struct mt_entry *entry, struct mt_error *err)
{
	struct mt_queue_state *state = mt_queue_state_of(entry->queue);
	struct mt_wire_message_data message;
	struct mt_pending *pending = state->sends.first;

	if (pending && join->pending_bytes > join->limits.pending_bytes &&
	    !has_end(&pending->request)) {
		const int ret = mt_pending_retire(join, pending, MT_LOST, NULL, err);

		if (ret)
			return ret;
		join->notes.evicted_requests++;
		join->notes.pending_limit_bytes = join->limits.pending_bytes;
	}
	pending = mt_pending_new(join, entry);
	if (!pending)
		return mt_fail_memory(err);
	mt_record_get(entry->record, &message, sizeof(message));
	pending->first_psn = message.first_psn;
	pending->psn_count = MT_MAX(message.packets, 1);
	if (has_end(&pending->request)) {
		/* Never before an earlier one, so that the queue retires in order. */
		state->wire_key =
			MT_MAX(state->wire_key, heap_key(end_of(&pending->request, &message)));
		if (!mt_heap_push(&join->on_wire, state->wire_key, pending->request.sequence,
				  pending)) {
			mt_pending_free(join, pending);
			return mt_fail_memory(err);
		}
	}
	return mt_pending_post(join, pending, &state->sends, err);
}

static int retire_message(struct mt_join *join, struct mt_pending *pending, struct mt_error *err)
{
	struct mt_request *request = &pending->request;
	struct mt_wire_message_data message;

	while (pending->previous) {
		const int ret = mt_pending_retire(join, pending->list->first, MT_LOST, NULL, err);

		if (ret)
			return ret;
	}
	/* Nothing answers it, so it has no status and no time; but neither is it outstanding. */
	if (is_unreliable(request))
		return mt_pending_retire(join, pending, MT_COVERED, NULL, err);
	mt_record_get(request->posting, &message, sizeof(message));
	request->status = (uint8_t)message.status;
	request->complete_ns = request->done_by_ns = end_of(request, &message);
	request->complete_clock = MT_CLOCK_WIRE;
	return mt_pending_retire(join, pending, MT_COMPLETED, NULL, err);
}

int mt_wire_advance(struct mt_join *join, int64_t now_ns, struct mt_error *err)
{
	int ret = 0;

	/* A message stays through the moment of its end, for the NAK that ends it to find it. */
	while (!ret && join->on_wire.count &&
	       (join->on_wire.items[0].key < heap_key(now_ns) ||
		join->pending_bytes > join->limits.pending_bytes))
		ret = retire_message(join, mt_heap_pop(&join->on_wire), err);
	return ret;
}

/* The messages themselves are on their queues' lists. */
void mt_wire_free(struct mt_join *join)
{
	free(join->on_wire.items);
	mt_map_free(&join->senders, NULL);
}
