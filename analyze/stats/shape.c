#include "analyze/stats/shape.h"

#define GRH_BYTES 40
#define FLAG_TRAITS (MT_WQE_SIGNALED | MT_WQE_INLINE | MT_WQE_FENCE)

static uint64_t hash_pair(uint64_t a, uint64_t b)
{
	return mt_mix64(mt_mix64(a + 1) + b);
}

static uint64_t hash_flags(const struct mt_work *work, const struct mt_sample *sample,
			   uint64_t message)
{

	uint64_t flags = (sample->traits & FLAG_TRAITS) | (uint64_t)work->sge_count << 32;

	/* An inline header before pointers counts as one more of them, which is all that verbs has.
	 */
	if (mt_work_has_inline_header(work))
		flags = (flags & ~(uint64_t)MT_WQE_INLINE) + (UINT64_C(1) << 32);
	/* An empty message leaves no data segment in its WQE, however it was posted. */
	if (!sample->bytes)
		flags &= MT_WQE_SIGNALED | MT_WQE_FENCE;
	return hash_pair(message, flags);
}

static void add_send(struct mt_queue_shape *queue, const struct mt_work *work,
		     const struct mt_sample *sample)
{
	const uint64_t message = hash_pair(sample->op, sample->bytes);
	uint64_t *hashes = queue->sent;

	queue->sends = true;
	hashes[MT_FACET_OPCODES] += hash_pair(sample->op, 0);
	hashes[MT_FACET_SIZES] += message;
	hashes[MT_FACET_FLAGS] += hash_flags(work, sample, message);
	hashes[MT_FACET_ORDER] = hash_pair(hashes[MT_FACET_ORDER], message);
	queue->open_batch++;
	if (sample->ends_batch || !sample->batched) {
		hashes[MT_FACET_BATCHES] += hash_pair(queue->open_batch, 0);
		queue->open_batch = 0;
	}
}

static void add_receive(struct mt_queue_shape *queue, const struct mt_sample *sample)
{
	const bool has_grh = sample->queue->type == MT_QP_UD && sample->bytes >= GRH_BYTES;

	queue->receives = true;
	queue->received[MT_FACET_OPCODES] += hash_pair(sample->op, 0);
	queue->received[MT_FACET_SIZES] +=
		hash_pair(sample->op, sample->bytes - (has_grh ? GRH_BYTES : 0));
}

static void count_lacking(struct mt_shape_of_work *shape, const struct mt_sample *sample)
{
	const struct mt_queue *queue = sample->queue;
	uint64_t *lacking = shape->lacking[sample->direction];

	shape->sends[sample->direction]++;
	lacking[MT_FACET_SIZES] += sample->size_class == MT_SIZE_UNKNOWN;
	lacking[MT_FACET_FLAGS] += !sample->flagged;
	lacking[MT_FACET_BATCHES] += !sample->batched;
	lacking[MT_FACET_TYPES] += queue->type == MT_QP_UNKNOWN || queue->type_guessed;
}

void mt_shape_add(struct mt_shape_of_work *shape, struct mt_queue_shape *queue,
		  const struct mt_work *work, const struct mt_sample *sample)
{
	const struct mt_queue *posted_to = sample->queue;

	/* A NOP only asks for a completion. UCX posts one to flush a QP. */
	if (sample->orphan || sample->op == MT_OP_NOP)
		return;
	shape->has_dc |= posted_to->type == MT_QP_DC;
	shape->is_replay |= !!(posted_to->origin->flags & MT_REPLAYED);
	shape->has_host_traffic |= sample->direction != MT_ON_WIRE;
	if (sample->direction != MT_RECEIVED) {
		add_send(queue, work, sample);
		count_lacking(shape, sample);
	} else if (sample->status == MT_STATUS_SUCCESS) {
		add_receive(queue, sample);
	}
}

/* Whether the other end of a queue's messages is in the input too. */
struct other_ends {
	bool has_sender, has_receiver;
};

static void find_other_ends(const struct mt_analysis *analysis, struct other_ends *ends)
{
	for (size_t i = 0; i < mt_join_connection_count(analysis->join); i++) {
		const struct mt_connection *connection = mt_join_connection(analysis->join, i);
		const struct mt_queue *peer = mt_connection_peer(connection, MT_PEER_AMBIGUOUS);
		const struct mt_queue_shape *sender = mt_queue_data(analysis, connection->queue);
		const struct mt_queue_shape *receiver = peer ? mt_queue_data(analysis, peer) : NULL;

		if (receiver && sender->sends && receiver->receives) {
			ends[connection->queue->index].has_receiver = true;
			ends[peer->index].has_sender = true;
		}
	}
}

/* Receives whose sends are in the input make no flow, so that each message is in one. */
static bool add_flows(struct mt_shape_of_work *shape, const struct mt_queue *queue,
		      const struct mt_queue_shape *from, struct other_ends ends)
{
	struct mt_shape_flow *flow;

	if (!mt_vec_reserve(&shape->flows, shape->flows.count + 2))
		return false;
	if (from->sends) {
		flow = &shape->flows.items[shape->flows.count++];
		*flow = (struct mt_shape_flow){ .queue_index = queue->index,
						.both_ends = ends.has_receiver };
		memcpy(flow->hashes, from->sent, sizeof(from->sent));
		flow->hashes[MT_FACET_TYPES] = queue->type;
		if (from->open_batch)
			flow->hashes[MT_FACET_BATCHES] += hash_pair(from->open_batch, 0);
	}
	if (from->receives && !ends.has_sender) {
		flow = &shape->flows.items[shape->flows.count++];
		*flow = (struct mt_shape_flow){ .queue_index = queue->index, .received = true };
		memcpy(flow->hashes, from->received, sizeof(from->received));
	}
	return true;
}

static void find_unknown_facets(struct mt_shape_of_work *shape)
{
	const enum mt_direction direction = shape->has_host_traffic ? MT_SENT : MT_ON_WIRE;

	shape->unknown = 0;
	for (size_t facet = 0; facet < MT_FACET_COUNT; facet++)
		if (shape->lacking[direction][facet] > shape->sends[direction] / 2)
			shape->unknown |= 1U << facet;
}

bool mt_shape_finish(struct mt_shape_of_work *shape, const struct mt_analysis *analysis)
{
	const size_t count = mt_join_queue_count(analysis->join);
	struct other_ends *ends = calloc(count + 1, sizeof(*ends));
	bool ok = ends;

	if (ok)
		find_other_ends(analysis, ends);
	find_unknown_facets(shape);
	for (size_t i = 0; i < count && ok; i++) {
		const struct mt_queue *queue = mt_join_queue(analysis->join, i);

		/* Packets beside a trace are the same messages again. */
		if (queue->is_wire != shape->has_host_traffic)
			ok = add_flows(shape, queue, mt_queue_data(analysis, queue), ends[i]);
	}
	free(ends);
	return ok;
}

bool mt_shape_merge(struct mt_shape_of_work *into, const struct mt_shape_of_work *from,
		    uint32_t queue_offset)
{
	if (from->has_host_traffic && !into->has_host_traffic)
		into->flows.count = 0;
	into->has_host_traffic |= from->has_host_traffic;
	into->has_dc |= from->has_dc;
	into->is_replay |= from->is_replay;
	for (size_t direction = 0; direction < MT_DIRECTION_COUNT; direction++) {
		into->sends[direction] += from->sends[direction];
		for (size_t facet = 0; facet < MT_FACET_COUNT; facet++)
			into->lacking[direction][facet] += from->lacking[direction][facet];
	}
	find_unknown_facets(into);
	for (size_t i = 0;
	     i < from->flows.count && from->has_host_traffic == into->has_host_traffic; i++) {
		struct mt_shape_flow *flow = mt_vec_push(&into->flows);

		if (!flow)
			return false;
		*flow = from->flows.items[i];
		flow->queue_index += queue_offset;
	}
	return true;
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

static void match_facets(struct candidates *a, struct candidates *b, struct mt_shape_match *match)
{
	match->differing = 0;
	for (size_t facet = 0; facet < MT_FACET_COUNT && !match->differing; facet++)
		if (!(match->skipped & 1U << facet) &&
		    !agree_in(a, b, ((2U << facet) - 1) & ~match->skipped))
			match->differing = 1U << facet;
}

/* Leaves one flow of all that was sent, and one of all that was only received. */
static void sum_flows(struct candidates *list, struct mt_shape_flow sums[2])
{
	bool used[2] = { false };

	for (size_t i = 0; i < list->count; i++) {
		const struct mt_shape_flow *flow = list->items[i].flow;

		used[flow->received] = true;
		sums[flow->received].received = flow->received;
		for (size_t facet = 0; facet < MT_FACET_COUNT; facet++)
			sums[flow->received].hashes[facet] += flow->hashes[facet];
	}
	list->count = 0;
	for (size_t i = 0; i < 2; i++)
		if (used[i])
			list->items[list->count++].flow = &sums[i];
}

bool mt_shape_compare(const struct mt_shape_of_work *a, const struct mt_shape_of_work *b,
		      struct mt_shape_match *match)
{
	struct candidates left = list_flows(a), right = list_flows(b);
	const bool ok = left.items && right.items;
	const bool dc_as_rc = a->has_dc != b->has_dc && (a->has_dc ? b : a)->is_replay;
	struct mt_shape_flow sums[2][2] = { 0 };

	*match = (struct mt_shape_match){ .skipped = a->unknown | b->unknown };
	/* A replay that sent DC's requests on RC does not show what type they were. */
	if (dc_as_rc)
		match->skipped |= 1U << MT_FACET_TYPES;
	if (ok)
		match_facets(&left, &right, match);
	/* It also gives each of an initiator's targets a QP, and then only the totals can agree. */
	if (ok && dc_as_rc && match->differing) {
		sum_flows(&left, sums[0]);
		sum_flows(&right, sums[1]);
		match->skipped |= 1U << MT_FACET_BATCHES | 1U << MT_FACET_ORDER;
		match_facets(&left, &right, match);
	}
	free(left.items);
	free(right.items);
	return ok;
}

void mt_shape_free(struct mt_shape_of_work *shape)
{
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
