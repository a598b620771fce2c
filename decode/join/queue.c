/* The table of QPs, SRQs and flows of packets. */
#include <infiniband/verbs.h>

#include "decode/join/internal.h"

static int empty_queue(struct mt_join *join, struct mt_queue_state *state, struct mt_error *err)
{
	const int ret = mt_pending_abandon(join, &state->sends, MT_OUTSTANDING, err);

	return ret ? ret : mt_pending_abandon(join, &state->recvs, MT_OUTSTANDING, err);
}

static int close_queue(struct mt_join *join, struct mt_queue_state *state, struct mt_error *err)
{
	state->queue.closed = true;
	mt_connection_end(&state->queue, join->origins.items[state->queue.origin->index].last_ns);
	/* A message on the wire retires at its own time. */
	return state->queue.is_wire ? 0 : empty_queue(join, state, err);
}

static int add_queue(struct mt_join *join, const struct mt_queue *like, enum mt_queue_class class,
		     struct mt_queue_state **result, struct mt_error *err)
{
	const struct mt_origin *origin = like->origin;
	struct mt_queue_state *state;

	if (join->queues.count >= join->limits.queues)
		return mt_fail(
			err, E2BIG,
			"the input has more than %zu queues; --max-queues raises that limit, at up to 2 KiB of memory each",
			join->limits.queues);
	if (!mt_vec_reserve(&join->queues, join->queues.count + 1))
		return mt_fail_memory(err);
	state = mt_slabs_take(&join->slabs, sizeof(*state) + join->queue_room_bytes);
	if (!state)
		return mt_fail_memory(err);
	memset(state, 0, sizeof(*state) + join->queue_room_bytes);
	state->queue = *like;
	state->sends.last_done_ns = MT_NO_TIME;
	state->user_index = MT_NO_NUMBER;
	state->queue.index = (uint32_t)join->queues.count;
	state->next_of_process = mt_map_get(&join->queues_by_process, origin->process, 0);
	join->queues.items[join->queues.count++] = state;
	if (!mt_map_put(&join->queue_by_number, mt_queue_table(origin, class), like->number,
			state) ||
	    !mt_map_put(&join->queues_by_process, origin->process, 0, state))
		return mt_fail_memory(err);
	*result = state;
	return 0;
}

int mt_queue_add(struct mt_join *join, const struct mt_origin *origin, enum mt_queue_class class,
		 uint32_t number, uint32_t generation, struct mt_queue_state **latest,
		 struct mt_error *err)
{
	const int ret = *latest ? close_queue(join, *latest, err) : 0;

	if (ret)
		return ret;
	return add_queue(join,
			 &(struct mt_queue){
				 .origin = origin,
				 .process = join->origins.items[origin->index].process,
				 .created_ns = MT_NO_TIME,
				 .destroyed_ns = MT_NO_TIME,
				 .error_ns = MT_NO_TIME,
				 .stopped_ns = MT_NO_TIME,
				 .number = number,
				 .generation = generation,
				 .send_cqn = MT_NO_NUMBER,
				 .recv_cqn = MT_NO_NUMBER,
				 .is_srq = class == MT_CLASS_SRQ,
				 .is_wire = class == MT_CLASS_WIRE,
			 },
			 class, latest, err);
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
	if (attr->srqn == MT_NO_NUMBER || queue->srq)
		return 0;
	ret = mt_queue_get(join, record->origin, MT_CLASS_SRQ, attr->srqn, 0, &srq, err);
	queue->srq = (struct mt_queue *)srq;
	return ret;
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
	if (class == MT_CLASS_QP)
		ret = describe_qp(join, state, record, err);
	if (!ret)
		ret = mt_receiver_describe(join, state, record, err);
	if (!ret)
		ret = mt_lifetime_apply(join, entry, err);
	if (ret || class != MT_CLASS_QP)
		return ret;
	ret = mt_connection_describe(join, state, entry, err);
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
	const enum mt_event event = entry->event;

	if (!state)
		return event == MT_DESTROY ? end_process(join, entry->record->origin, err) : 0;
	if (event == MT_DESTROY)
		return close_queue(join, state, err);
	if (state->attr && state->attr->site.event == MT_MODIFY &&
	    state->attr->state == IBV_QPS_RESET)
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
	for (size_t i = 0; i < join->queues.count; i++)
		free(join->queues.items[i]->attr);
	free(join->queues.items);
	mt_map_free(&join->queue_by_number, NULL);
	mt_map_free(&join->queues_by_process, NULL);
}

size_t mt_join_queue_count(const struct mt_join *join)
{
	return join->queues.count;
}

const struct mt_queue *mt_join_queue(const struct mt_join *join, size_t index)
{
	return &join->queues.items[index]->queue;
}
