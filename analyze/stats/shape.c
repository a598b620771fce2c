#include "analyze/stats/shape.h"

#define GRH_BYTES 40
#define FLAG_TRAITS (MT_WQE_SIGNALED | MT_WQE_INLINE | MT_WQE_FENCE)

struct mt_queue_shape {
	struct mt_shape_flow sent;
	uint64_t received[MT_FACET_SIZES + 1];
	uint64_t delivered; /* the sizes of those sends that take a receive */
	uint64_t open_batch; /* requests since the last doorbell */
	struct mt_queue_shape *next_alike;
	bool sends, receives;
};

static uint64_t hash_pair(uint64_t a, uint64_t b)
{
	return mt_mix64(mt_mix64(a + 1) + b);
}

static uint64_t hash_flags(const struct mt_sample *sample, uint64_t message)
{
	const struct mt_work *work = &sample->request->work;
	uint64_t flags = (sample->traits & FLAG_TRAITS) | (uint64_t)work->sge_count << 32;

	/* An empty message leaves no data segment in its WQE, however it was posted. */
	if (!sample->bytes)
		flags &= MT_WQE_SIGNALED | MT_WQE_FENCE;
	return hash_pair(message, flags);
}

static void add_send(struct mt_queue_shape *queue, const struct mt_sample *sample)
{
	const uint64_t message = hash_pair(sample->op, sample->bytes);
	uint64_t *hashes = queue->sent.hashes;

	queue->sends = true;
	hashes[MT_FACET_OPCODES] += hash_pair(sample->op, 0);
	hashes[MT_FACET_SIZES] += message;
	hashes[MT_FACET_FLAGS] += hash_flags(sample, message);
	hashes[MT_FACET_ORDER] = hash_pair(hashes[MT_FACET_ORDER], message);
	if (mt_op_traits(sample->op) & MT_OP_TAKES_RECV)
		queue->delivered += message;
	queue->open_batch++;
	if (sample->ends_batch) {
		hashes[MT_FACET_BATCHES] += hash_pair(queue->open_batch, 0);
		queue->open_batch = 0;
	}
}

static void add_receive(struct mt_queue_shape *queue, const struct mt_sample *sample)
{
	const bool has_grh = sample->request->queue->type == MT_QP_UD && sample->bytes >= GRH_BYTES;

	queue->receives = true;
	queue->received[MT_FACET_OPCODES] += hash_pair(sample->op, 0);
	queue->received[MT_FACET_SIZES] +=
		hash_pair(sample->op, sample->bytes - (has_grh ? GRH_BYTES : 0));
}

static void count_lacking(struct mt_shape_of_work *shape, const struct mt_sample *sample)
{
	const struct mt_queue *queue = sample->request->queue;
	uint64_t *lacking = shape->lacking[sample->direction];

	shape->sends[sample->direction]++;
	lacking[MT_FACET_SIZES] += sample->size_class == MT_SIZE_UNKNOWN;
	lacking[MT_FACET_FLAGS] += !sample->flagged;
	lacking[MT_FACET_BATCHES] += !sample->batched;
	lacking[MT_FACET_TYPES] += queue->type == MT_QP_UNKNOWN || queue->type_guessed;
}

static bool note_destination(struct mt_shape_of_work *shape, const struct mt_request *request)
{
	const uint32_t qpn = request->work.remote_qpn;

	/* Two senders are kept, since the receiver itself may be one. */
	for (uint64_t nth = 0; nth < 2 && shape->destinations.count < MT_QUEUES_MAX; nth++) {
		const struct mt_queue *sender = mt_map_get(&shape->destinations, qpn, nth);

		if (!sender)
			return mt_map_put(&shape->destinations, qpn, nth, request->queue);
		if (sender == request->queue)
			break;
	}
	return true;
}

bool mt_shape_add(struct mt_shape_of_work *shape, const struct mt_sample *sample)
{
	const struct mt_request *request = sample->request;
	const size_t index = request->queue->index;

	if (sample->orphan)
		return true;
	if (!mt_vec_reserve(&shape->queues, index + 1))
		return false;
	shape->queues.count = MT_MAX(shape->queues.count, index + 1);
	shape->has_host_traffic |= sample->direction != MT_ON_WIRE;
	if (sample->direction == MT_RECEIVED) {
		if (request->status == MT_STATUS_SUCCESS)
			add_receive(&shape->queues.items[index], sample);
		return true;
	}
	add_send(&shape->queues.items[index], sample);
	count_lacking(shape, sample);
	if (sample->direction == MT_ON_WIRE || !(request->work.traits & MT_WQE_HAS_DESTINATION))
		return true;
	return note_destination(shape, request);
}

/* The queue that the records themselves name as the sender of a queue's receives, or NULL. */
static struct mt_queue_shape *named_sender(const struct mt_shape_of_work *shape,
					   const struct mt_join *join, const struct mt_queue *queue)
{
	const struct mt_queue *sender = mt_join_peer(join, queue);

	for (uint64_t nth = 0; nth < 2 && !sender && queue->type != MT_QP_RC; nth++) {
		sender = mt_map_get(&shape->destinations, queue->number, nth);
		if (sender == queue)
			sender = NULL;
	}
	if (!sender || sender->index >= shape->queues.count)
		return NULL;
	return shape->queues.items[sender->index].sends ? &shape->queues.items[sender->index] :
							  NULL;
}

/* A log names no peers. There, another QP that sent just these messages is taken for the sender. */
static struct mt_queue_shape *take_likely_sender(const struct mt_map *senders,
						 const struct mt_queue_shape *receiver)
{
	struct mt_queue_shape *first = mt_map_get(senders, receiver->received[MT_FACET_SIZES], 0);

	for (struct mt_queue_shape *at = first; at; at = at->next_alike) {
		/* Those that were taken are unlinked, or many QPs would take quadratic time. */
		while (at->next_alike && at->next_alike->sent.both_ends)
			at->next_alike = at->next_alike->next_alike;
		if (at != receiver && !at->sent.both_ends)
			return at;
	}
	return NULL;
}

/* Drops the receives whose sends are in the input, so that each message is in one flow. */
static bool drop_second_ends(struct mt_shape_of_work *shape, const struct mt_join *join)
{
	struct mt_map senders = { 0 };
	bool ok = true;

	for (size_t i = 0; i < shape->queues.count && ok; i++) {
		struct mt_queue_shape *queue = &shape->queues.items[i];

		if (!queue->delivered || mt_join_queue(join, i)->is_wire)
			continue;
		queue->next_alike = mt_map_get(&senders, queue->delivered, 0);
		ok = mt_map_put(&senders, queue->delivered, 0, queue);
	}
	for (size_t i = 0; i < shape->queues.count && ok; i++) {
		struct mt_queue_shape *receiver = &shape->queues.items[i], *sender;
		const struct mt_queue *queue = mt_join_queue(join, i);

		if (!receiver->receives)
			continue;
		sender = named_sender(shape, join, queue);
		if (!sender && !queue->attr)
			sender = take_likely_sender(&senders, receiver);
		if (sender) {
			sender->sent.both_ends = true;
			receiver->receives = false;
		}
	}
	mt_map_free(&senders, NULL);
	return ok;
}

static bool add_flows(struct mt_shape_of_work *shape, const struct mt_queue *queue)
{
	const struct mt_queue_shape *from = &shape->queues.items[queue->index];
	struct mt_shape_flow *flow;

	if (!mt_vec_reserve(&shape->flows, shape->flows.count + 2))
		return false;
	if (from->sends) {
		flow = &shape->flows.items[shape->flows.count++];
		*flow = from->sent;
		flow->queue_index = queue->index;
		flow->hashes[MT_FACET_TYPES] = queue->type;
		if (from->open_batch)
			flow->hashes[MT_FACET_BATCHES] += hash_pair(from->open_batch, 0);
	}
	if (from->receives) {
		flow = &shape->flows.items[shape->flows.count++];
		*flow = (struct mt_shape_flow){ .queue_index = queue->index, .received = true };
		memcpy(flow->hashes, from->received, sizeof(from->received));
	}
	return true;
}

static void free_gathering(struct mt_shape_of_work *shape)
{
	free(shape->queues.items);
	memset(&shape->queues, 0, sizeof(shape->queues));
	mt_map_free(&shape->destinations, NULL);
}

bool mt_shape_finish(struct mt_shape_of_work *shape, const struct mt_join *join)
{
	const enum mt_direction direction = shape->has_host_traffic ? MT_SENT : MT_ON_WIRE;
	bool ok = drop_second_ends(shape, join);

	for (size_t facet = 0; facet < MT_FACET_COUNT; facet++)
		if (shape->lacking[direction][facet] > shape->sends[direction] / 2)
			shape->unknown |= 1U << facet;
	for (size_t i = 0; i < shape->queues.count && ok; i++) {
		const struct mt_queue *queue = mt_join_queue(join, i);

		/* Packets beside a trace are the same messages again. */
		if (queue->is_wire != shape->has_host_traffic)
			ok = add_flows(shape, queue);
	}
	free_gathering(shape);
	return ok;
}

/* A flow as one round of matching sees it. */
struct candidate {
	const struct mt_shape_flow *flow;
	uint64_t key;
	bool matched;
};

struct candidates {
	struct candidate *items;
	size_t count;
};

enum pick {
	SENT,
	RECEIVED,
	SENT_AND_RECEIVED
};

static bool picked(const struct candidate *candidate, enum pick pick)
{
	const struct mt_shape_flow *flow = candidate->flow;

	if (candidate->matched || flow->received != (pick == RECEIVED))
		return false;
	return pick != SENT_AND_RECEIVED || flow->both_ends;
}

static int by_key(const void *a, const void *b)
{
	const struct candidate *left = a, *right = b;

	if (left->key != right->key)
		return left->key < right->key ? -1 : 1;
	/* These go last, to be left for a received flow. */
	return left->flow->both_ends - right->flow->both_ends;
}

static void sort_by_facets(struct candidates *list, uint32_t facets)
{
	for (size_t i = 0; i < list->count; i++) {
		struct candidate *candidate = &list->items[i];

		candidate->key = 0;
		for (size_t facet = 0; facet < MT_FACET_COUNT; facet++)
			if (facets & 1U << facet)
				candidate->key =
					hash_pair(candidate->key, candidate->flow->hashes[facet]);
	}
	qsort(list->items, list->count, sizeof(*list->items), by_key);
}

static void match_sorted(struct candidates *a, enum pick from_a, struct candidates *b,
			 enum pick from_b)
{
	for (size_t i = 0, j = 0; i < a->count && j < b->count;) {
		struct candidate *left = &a->items[i], *right = &b->items[j];

		if (!picked(left, from_a) || left->key < right->key)
			i++;
		else if (!picked(right, from_b) || right->key < left->key)
			j++;
		else
			left->matched = right->matched = true;
	}
}

static bool all_matched(struct candidates *list)
{
	bool all = true;

	for (size_t i = 0; i < list->count; i++) {
		all &= list->items[i].matched;
		list->items[i].matched = false;
	}
	return all;
}

static bool agree_in(struct candidates *a, struct candidates *b, uint32_t facets)
{
	bool a_matched;

	sort_by_facets(a, facets);
	sort_by_facets(b, facets);
	match_sorted(a, SENT, b, SENT);
	facets &= 1U << MT_FACET_OPCODES | 1U << MT_FACET_SIZES;
	sort_by_facets(a, facets);
	sort_by_facets(b, facets);
	match_sorted(a, RECEIVED, b, RECEIVED);
	/* What one input shows as received, a replay of it shows at both ends. */
	match_sorted(a, RECEIVED, b, SENT_AND_RECEIVED);
	match_sorted(a, SENT_AND_RECEIVED, b, RECEIVED);
	a_matched = all_matched(a);
	return all_matched(b) && a_matched;
}

static struct candidates list_flows(const struct mt_shape_of_work *shape)
{
	struct candidates list = { calloc(shape->flows.count + 1, sizeof(*list.items)), 0 };

	for (; list.items && list.count < shape->flows.count; list.count++)
		list.items[list.count].flow = &shape->flows.items[list.count];
	return list;
}

bool mt_shape_compare(const struct mt_shape_of_work *a, const struct mt_shape_of_work *b,
		      struct mt_shape_match *match)
{
	struct candidates left = list_flows(a), right = list_flows(b);
	const bool ok = left.items && right.items;

	*match = (struct mt_shape_match){ .skipped = a->unknown | b->unknown };
	for (size_t facet = 0; ok && facet < MT_FACET_COUNT && !match->differing; facet++)
		if (!(match->skipped & 1U << facet) &&
		    !agree_in(&left, &right, ((2U << facet) - 1) & ~match->skipped))
			match->differing = 1U << facet;
	free(left.items);
	free(right.items);
	return ok;
}

void mt_shape_free(struct mt_shape_of_work *shape)
{
	free_gathering(shape);
	free(shape->flows.items);
	*shape = (struct mt_shape_of_work){ 0 };
}

const char *mt_facet_text(enum mt_facet facet)
{
	static const char *const texts[MT_FACET_COUNT] = {
		[MT_FACET_OPCODES] = "counts or opcodes",
		[MT_FACET_SIZES] = "sizes",
		[MT_FACET_FLAGS] = "signaling, inlining, fences or scatter lists",
		[MT_FACET_BATCHES] = "doorbell batches",
		[MT_FACET_TYPES] = "QP types",
		[MT_FACET_ORDER] = "the order of requests",
	};

	return texts[facet];
}
