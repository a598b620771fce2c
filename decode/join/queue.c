#include "decode/join/internal.h"

#define QP_STATE_RESET 0

static uint64_t table_of(const struct mt_origin *origin, enum mt_queue_class class)
{
	return (uint64_t)origin->index << 2 | class;
}

struct mt_queue_state *mt_queue_find(const struct mt_join *join, const struct mt_origin *origin,
				     enum mt_queue_class class, uint32_t number)
{
	return mt_map_get(&join->queue_by_number, table_of(origin, class), number);
}

static int empty_queue(struct mt_join *join, struct mt_queue_state *state, struct mt_error *err)
{
	const int ret = mt_pending_abandon(join, &state->sends, MT_OUTSTANDING, err);

	return ret ? ret : mt_pending_abandon(join, &state->recvs, MT_OUTSTANDING, err);
}

static int close_queue(struct mt_join *join, struct mt_queue_state *state, struct mt_error *err)
{
	state->queue.closed = true;
	/* A message on the wire retires at its own time. */
	return state->queue.is_wire ? 0 : empty_queue(join, state, err);
}

static int add_queue(struct mt_join *join, const struct mt_queue *like, enum mt_queue_class class,
		     struct mt_queue_state **result, struct mt_error *err)
{
	const struct mt_origin *origin = like->origin;
	struct mt_queue_state *state;

	if (join->queues.count == join->options.max_queues)
		return mt_fail(
			err, E2BIG,
			"the input has more than %u queues; --max-queues raises that limit, at up to 2 KiB of memory each",
			join->options.max_queues);
	if (!mt_vec_reserve(&join->queues, join->queues.count + 1))
		return mt_fail_memory(err);
	state = calloc(1, sizeof(*state));
	if (!state)
		return mt_fail_memory(err);
	state->queue = *like;
	state->queue.index = (uint32_t)join->queues.count;
	state->next_of_process = mt_map_get(&join->queues_by_process, origin->process, 0);
	join->queues.items[join->queues.count++] = state;
	if (!mt_map_put(&join->queue_by_number, table_of(origin, class), like->number, state) ||
	    !mt_map_put(&join->queues_by_process, origin->process, 0, state))
		return mt_fail_memory(err);
	*result = state;
	return 0;
}

int mt_queue_get(struct mt_join *join, const struct mt_origin *origin, enum mt_queue_class class,
		 uint32_t number, uint32_t generation, struct mt_queue_state **state,
		 struct mt_error *err)
{
	struct mt_queue_state *latest = mt_queue_find(join, origin, class, number);
	int ret;

	if (mt_likely(latest && generation <= latest->queue.generation)) {
		*state = latest;
		return 0;
	}
	ret = latest ? close_queue(join, latest, err) : 0;
	if (ret)
		return ret;
	return add_queue(join,
			 &(struct mt_queue){
				 .origin = origin,
				 .number = number,
				 .generation = generation,
				 .send_cqn = MT_NO_NUMBER,
				 .recv_cqn = MT_NO_NUMBER,
				 .is_srq = class == MT_CLASS_SRQ,
				 .is_wire = class == MT_CLASS_WIRE,
			 },
			 class, state, err);
}

static int describe_qp(struct mt_join *join, struct mt_queue_state *state,
		       const struct mt_record *record, struct mt_error *err)
{
	struct mt_queue *queue = &state->queue;
	struct mt_queue_state *srq = NULL;
	struct mt_qp_data *attr = state->attr ? state->attr : malloc(sizeof(*attr));
	int ret;

	if (!attr)
		return mt_fail_memory(err);
	mt_record_get(record, attr, sizeof(*attr));
	queue->attr = state->attr = attr;
	queue->send_cqn = attr->send_cqn;
	queue->recv_cqn = attr->recv_cqn;
	if (attr->type != MT_QP_UNKNOWN) {
		queue->type =
			attr->type < MT_QP_TYPE_COUNT ? (enum mt_qp_type)attr->type : MT_QP_OTHER;
		queue->type_guessed = false;
	}
	if (attr->peer_qpn != MT_NO_NUMBER && !state->connected) {
		state->connected = true;
		state->next_of_ends =
			mt_map_get(&join->queues_by_ends, queue->number, attr->peer_qpn);
		if (!mt_map_put(&join->queues_by_ends, queue->number, attr->peer_qpn, state))
			return mt_fail_memory(err);
	}
	if (attr->srqn == MT_NO_NUMBER || queue->srq)
		return 0;
	ret = mt_queue_get(join, record->origin, MT_CLASS_SRQ, attr->srqn, 0, &srq, err);
	queue->srq = (struct mt_queue *)srq;
	return ret;
}

static uint32_t event_of(const struct mt_record *record)
{
	uint32_t event;

	mt_record_get(record, &event, sizeof(event));
	return event;
}

int mt_queue_describe(struct mt_join *join, struct mt_entry *entry, struct mt_error *err)
{
	const struct mt_record *record = entry->record;
	const enum mt_queue_class class = record->kind == MT_QP ? MT_CLASS_QP : MT_CLASS_SRQ;
	struct mt_queue_state *state;
	int ret = mt_queue_get(join, record->origin, class, record->number, record->generation,
			       &state, err);

	if (ret)
		return ret;
	entry->queue = &state->queue;
	if (class != MT_CLASS_QP)
		return 0;
	ret = describe_qp(join, state, record, err);
	return ret ? ret : mt_sender_describe(join, state, entry->at_ns, err);
}

static int end_process(struct mt_join *join, const struct mt_origin *origin, struct mt_error *err)
{
	struct mt_queue_state *newest = mt_map_remove(&join->queues_by_process, origin->process, 0);
	struct mt_queue_state *oldest = NULL;
	int ret = 0;

	while (newest) {
		struct mt_queue_state *next = newest->next_of_process;

		newest->next_of_process = oldest;
		oldest = newest;
		newest = next;
	}
	for (; oldest && !ret; oldest = oldest->next_of_process)
		ret = close_queue(join, oldest, err);
	return ret;
}

int mt_queue_apply_event(struct mt_join *join, const struct mt_entry *entry, struct mt_error *err)
{
	struct mt_queue_state *state = mt_queue_state_of(entry->queue);
	const uint32_t event = event_of(entry->record);

	if (!state)
		return event == MT_DESTROY ? end_process(join, entry->record->origin, err) : 0;
	if (event == MT_DESTROY)
		return close_queue(join, state, err);
	if (event == MT_MODIFY && state->attr && state->attr->state == QP_STATE_RESET)
		return empty_queue(join, state, err);
	return 0;
}

void mt_queues_free(struct mt_join *join)
{
	for (size_t i = 0; i < join->queues.count; i++) {
		struct mt_queue_state *state = join->queues.items[i];

		while (state->sends.first)
			mt_pending_free(join, state->sends.first);
		while (state->recvs.first)
			mt_pending_free(join, state->recvs.first);
	}
	for (size_t i = 0; i < join->queues.count; i++) {
		free(join->queues.items[i]->attr);
		free(join->queues.items[i]);
	}
	free(join->queues.items);
	mt_map_free(&join->queue_by_number, NULL);
	mt_map_free(&join->queues_by_process, NULL);
	mt_map_free(&join->queues_by_ends, NULL);
}

size_t mt_join_queue_count(const struct mt_join *join)
{
	return join->queues.count;
}

struct mt_queue *mt_join_queue(const struct mt_join *join, size_t index)
{
	return &join->queues.items[index]->queue;
}

/* An address that either side did not record rules nothing out. */
static bool aims_at(const struct mt_qp_data *from, const struct mt_qp_data *to)
{
	if (!mt_all_zero(from->peer_gid, sizeof(from->peer_gid)) &&
	    !mt_all_zero(to->gid, sizeof(to->gid)))
		return !memcmp(from->peer_gid, to->gid, sizeof(to->gid));
	return !from->peer_lid || !to->lid || from->peer_lid == to->lid;
}

struct mt_queue *mt_join_peer(const struct mt_join *join, const struct mt_queue *queue)
{
	const struct mt_qp_data *attr = queue->attr;
	struct mt_queue_state *other =
		attr ? mt_map_get(&join->queues_by_ends, attr->peer_qpn, queue->number) : NULL;
	struct mt_queue *itself = NULL;

	/* Two hosts often have the same numbers, so a QP is its own peer only if no other is. */
	for (; other; other = other->next_of_ends) {
		if (other->attr->peer_qpn != queue->number || !aims_at(attr, other->attr) ||
		    !aims_at(other->attr, attr))
			continue;
		if (&other->queue != queue)
			return &other->queue;
		if (attr->lid || !mt_all_zero(attr->gid, sizeof(attr->gid)))
			itself = &other->queue;
	}
	return itself;
}
