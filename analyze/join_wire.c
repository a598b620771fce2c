#include "analyze/join_state.h"

/* The heap orders unsigned keys. */
static uint64_t heap_key(int64_t ns)
{
	return (uint64_t)ns ^ UINT64_C(1) << 63;
}

int mt_wire_prepare(struct mt_join *join, struct mt_entry *entry, struct mt_error *err)
{
	const struct mt_record *record = entry->record;
	struct mt_queue_state *state;
	int ret;

	mt_entry_decode(entry, record, (enum mt_qp_type)record->qp_type);
	if (record->kind == MT_WIRE_EVENT) {
		entry->queue = (struct mt_queue *)mt_queue_find(join, record->origin, MT_CLASS_WIRE,
								record->number);
		return 0;
	}
	ret = mt_queue_get(join, record->origin, MT_CLASS_WIRE, record->number, record->generation,
			   &state, err);
	if (ret)
		return ret;
	entry->queue = &state->queue;
	entry->queue->type = (enum mt_qp_type)record->qp_type;
	return 0;
}

int mt_wire_post(struct mt_join *join, const struct mt_entry *entry, struct mt_error *err)
{
	struct mt_pending *pending = mt_pending_new(join, entry);
	struct mt_wire_message_data message;
	int64_t end_ns;

	if (!pending)
		return mt_fail_memory(err);
	mt_record_get(entry->record, &message, sizeof(message));
	end_ns = mt_time_clamp(entry->host_ns) +
		 (int64_t)MT_MIN(message.duration_ns, (uint64_t)MT_TIME_LIMIT_NS);
	if (!mt_heap_push(&join->on_wire, heap_key(end_ns), pending->request.sequence, pending)) {
		mt_pending_free(join, pending);
		return mt_fail_memory(err);
	}
	return mt_pending_post(join, pending, &mt_queue_state_of(entry->queue)->sends, err);
}

int mt_wire_advance(struct mt_join *join, int64_t now_ns, struct mt_error *err)
{
	int ret = 0;

	while (!ret && join->on_wire.count &&
	       (join->on_wire.items[0].key <= heap_key(now_ns) ||
		join->pending_bytes > MT_PENDING_BYTES_MAX)) {
		const int64_t end_ns = (int64_t)heap_key((int64_t)join->on_wire.items[0].key);
		struct mt_pending *pending = mt_heap_pop(&join->on_wire);
		struct mt_request *request = &pending->request;
		struct mt_wire_message_data message;

		mt_record_get(request->posting, &message, sizeof(message));
		if (message.flags & MT_WIRE_COMPLETED) {
			request->status = (uint8_t)message.status;
			request->complete_ns = request->done_by_ns = end_ns;
			request->complete_clock = MT_CLOCK_WIRE;
		}
		ret = mt_pending_retire(join, pending,
					message.flags & MT_WIRE_COMPLETED ? MT_COMPLETED :
									    MT_OUTSTANDING,
					NULL, err);
	}
	return ret;
}

/* The messages themselves are on their queues' lists. */
void mt_wire_free(struct mt_join *join)
{
	free(join->on_wire.items);
}
