/*
 * With thousands of queues, an entry waits for a chain of cache misses: the table, the queue, then
 * its requests and its connection. Each step here is taken for several entries, so those overlap.
 */
#include "decode/join/internal.h"

/* The QP that a record most likely is about. A wrong guess costs only time. */
static uint32_t likely_qpn(const struct mt_record *record)
{
	if (record->kind == MT_CQE)
		return mt_cqe_qpn(mt_cqe_half(record->data, record->size));
	return record->number;
}

static void prefetch_request(const struct mt_join *join, const struct mt_pending *pending)
{
	if (pending)
		mt_prefetch(pending, sizeof(*pending) + join->request_room_bytes);
}

static void prefetch_behind(const struct mt_join *join, const struct mt_queue_state *state,
			    const struct mt_record *record)
{
	const struct mt_connection_state *connection =
		mt_connection_state_of(state->queue.connection);

	if (record->kind != MT_CQE) {
		const struct mt_pending_list *list =
			record->kind == MT_SEND_WQE ? &state->sends : &state->recvs;

		if (list->first) {
			mt_prefetch_line(&list->first->request.work.index);
			mt_prefetch_line(&list->last->next);
		}
		return;
	}
	if (mt_cqe_opcode(mt_cqe_half(record->data, record->size)) == MT_CQE_REQ) {
		prefetch_request(join, state->sends.first);
		if (state->sends.last != state->sends.first)
			prefetch_request(join, state->sends.last);
	} else {
		prefetch_request(join, state->recvs.first);
	}
	if (connection)
		mt_prefetch(connection, sizeof(*connection));
}

void mt_queues_prefetch(const struct mt_join *join, const struct mt_record *records, size_t count)
{
	const struct mt_queue_state *states[MT_PREFETCHED_RECORDS];
	uint32_t qpns[MT_PREFETCHED_RECORDS];

	for (size_t i = 0; i < count; i++) {
		qpns[i] = likely_qpn(&records[i]);
		mt_map_prefetch(&join->queue_by_number,
				mt_queue_table(records[i].origin, MT_CLASS_QP), qpns[i]);
	}
	for (size_t i = 0; i < count; i++) {
		states[i] = mt_queue_find(join, records[i].origin, MT_CLASS_QP, qpns[i]);
		if (states[i])
			mt_prefetch(states[i], sizeof(*states[i]) + join->queue_room_bytes);
	}
	for (size_t i = 0; i < count; i++)
		if (states[i])
			prefetch_behind(join, states[i], &records[i]);
}
