/*
 * With thousands of queues, an entry waits for a chain of cache misses: the table, the queue, then
 * its requests and its connection. Here each link is asked for some entries before it is read.
 */
#include "decode/join/internal.h"

#define STEP (MT_PREFETCHED_RECORDS / 3)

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
		if (connection && record->kind == MT_SEND_WQE && !join->options.without_peers)
			mt_prefetch(&connection->connection, sizeof(connection->connection));
		return;
	}
	if (mt_cqe_opcode(mt_cqe_half(record->data, record->size)) == MT_CQE_REQ) {
		prefetch_request(join, state->sends.first);
		if (state->sends.last != state->sends.first)
			prefetch_request(join, state->sends.last);
	} else {
		prefetch_request(join, state->recvs.first);
	}
	if (connection && !join->options.without_peers)
		mt_prefetch(connection, sizeof(*connection));
}

static const struct mt_queue_state *likely_queue(const struct mt_join *join,
						 const struct mt_record *record)
{
	return mt_queue_find(join, record->origin, MT_CLASS_QP, likely_qpn(record));
}

/* With thousands of ranks, the same goes for what an entry needs of its origin. */
static void prefetch_origins(const struct mt_join *join, const struct mt_record *next,
			     const struct mt_record *near)
{
	const struct mt_origin_state *states = join->origins.items;
	const size_t last = join->origins.count - 1;
	const struct mt_origin_state *state = &states[MT_MIN(near->origin->index, last)];

	mt_prefetch(&states[MT_MIN(next->origin->index, last)], sizeof(*state));
	mt_prefetch_line(state->process);
	if (near->kind == MT_CQE && state->clock)
		mt_prefetch(state->clock, offsetof(struct mt_clock, realtime));
}

void mt_queues_prefetch(const struct mt_join *join, const struct mt_record *now)
{
	const struct mt_record *far = now + MT_PREFETCHED_RECORDS, *next = far - STEP,
			       *near = next - STEP;
	const struct mt_queue_state *state = likely_queue(join, next);

	mt_map_prefetch(&join->queue_by_number, mt_queue_table(far->origin, MT_CLASS_QP),
			likely_qpn(far));
	if (state)
		mt_prefetch(state, sizeof(*state) + join->queue_room_bytes);
	state = likely_queue(join, near);
	if (state)
		prefetch_behind(join, state, near);
	if (join->origins.count > MT_CACHED_QUEUES)
		prefetch_origins(join, next, near);
}
