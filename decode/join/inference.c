/*
 * The peers that no record names, as in logs. A datagram goes to a QP of its number that received
 * something. Two connected QPs are paired if one received the messages that the other sent.
 */
#include "decode/join/internal.h"

/* Matching streams that are not equal compares every pair, so it is kept to small inputs. */
#define SKETCHES_MAX 4096
#define LOOSE_MATCH_SHARE 0.9

static int add_message(struct mt_join *join, const struct mt_connection *connection,
		       struct mt_message_stream *stream, uint64_t hash, struct mt_error *err)
{
	stream->digest = mt_mix64(stream->digest + hash);
	if (stream->count == 1 && connection->peer_qpn == MT_NO_NUMBER &&
	    join->connections.sketches++ < SKETCHES_MAX) {
		stream->sketch = calloc(MT_SKETCH_ROWS, sizeof(*stream->sketch));
		if (!stream->sketch)
			return mt_fail_memory(err);
	}
	for (uint32_t row = 0; stream->sketch && row < MT_SKETCH_ROWS; row++)
		stream->sketch[row][(hash >> row * 8) % MT_SKETCH_COLUMNS]++;
	return 0;
}

int mt_inference_note(struct mt_join *join, const struct mt_request *request, struct mt_error *err)
{
	struct mt_connection_state *state = mt_connection_state_of(request->connection);
	struct mt_queue_state *queue = mt_queue_state_of(request->queue);
	const bool receive = request->work.op == MT_OP_RECV;
	struct mt_message_stream *stream;
	enum mt_op op = request->work.op;

	if (mt_request_failed(request) || request->outcome == MT_ABORTED ||
	    (receive && request->outcome != MT_COMPLETED))
		return 0;
	if (state && state->first_done_ns == MT_NO_TIME)
		state->first_done_ns = request->done_by_ns;
	queue->receives += receive;
	queue->has_sent |= !receive;
	if (receive)
		op = mt_cqe_opcode_cause(request->completion->opcode);
	if (!state || !(mt_op_traits(op) & MT_OP_TAKES_RECV) ||
	    !(request->work.traits & MT_WQE_HAS_LENGTH))
		return 0;
	stream = receive ? &state->received : &state->sent;
	stream->count++;
	if (state->paired || state->connection.datagram)
		return 0;
	return add_message(join, &state->connection, stream,
			   mt_mix64((uint64_t)op << 32 | request->work.length), err);
}

/* A QP that datagrams may have gone to or come from. */
struct candidate {
	struct mt_queue_state *state;
	struct candidate *next; /* of the same number */
	uint64_t explained; /* of its receives, by the datagrams so far */
};

/* A log gives a QP that only receives no type, so that may be a datagram's destination too. */
static bool may_take_datagrams(const struct mt_queue_state *state)
{
	const struct mt_queue *queue = &state->queue;

	if (queue->is_wire || queue->is_srq)
		return false;
	return state->is_datagram_qp || queue->type == MT_QP_UD || queue->type == MT_QP_UNDERLAY ||
	       (!queue->attr && !state->has_sent && state->receives);
}

static void infer_datagram_peer(const struct mt_join *join, struct mt_connection_state *state,
				struct candidate *at)
{
	struct candidate *chosen = NULL;
	uint32_t count = 0;

	for (size_t i = 0; at && i < MT_CANDIDATES_MAX; i++, at = at->next) {
		if (&at->state->queue == state->connection.queue ||
		    !(state->sent.count ? at->state->receives : at->state->has_sent) ||
		    !mt_datagram_peer_fits(join, state, &at->state->queue, false))
			continue;
		count++;
		/* Hosts reuse numbers: prefer one that has receives left to account for. */
		if (!chosen || chosen->explained >= chosen->state->receives)
			chosen = at;
	}
	if (!chosen)
		return;
	chosen->explained += state->sent.count;
	state->connection.peer = &chosen->state->queue;
	state->connection.basis = count == 1 ? MT_PEER_INFERRED : MT_PEER_AMBIGUOUS;
	/* Its receives are explained, so it is not looked for as the end of a connection. */
	if (chosen->state->queue.connection)
		mt_connection_state_of(chosen->state->queue.connection)->paired = true;
}

static bool infer_datagram_peers(const struct mt_join *join)
{
	struct candidate *candidates = calloc(join->queues.count + 1, sizeof(*candidates));
	struct mt_map by_number = { 0 };
	bool ok = candidates;

	for (size_t i = join->queues.count; ok && i--;) {
		struct mt_queue_state *state = join->queues.items[i];

		if (!may_take_datagrams(state))
			continue;
		candidates[i] =
			(struct candidate){ state, mt_map_get(&by_number, state->queue.number, 0),
					    0 };
		ok = mt_map_put(&by_number, state->queue.number, 0, &candidates[i]);
	}
	for (size_t i = 0; ok && i < join->connections.all.count; i++) {
		struct mt_connection_state *state = join->connections.all.items[i];

		if (state->connection.datagram && !state->connection.peer)
			mt_connection_find_datagram_peer(join, state);
		if (state->connection.datagram && !state->connection.peer)
			infer_datagram_peer(join, state,
					    mt_map_get(&by_number, state->connection.peer_qpn, 0));
	}
	mt_map_free(&by_number, NULL);
	free(candidates);
	return ok;
}

static bool is_unpaired(const struct mt_connection_state *state)
{
	const struct mt_connection *connection = &state->connection;

	return !state->paired && !connection->peer && !connection->datagram &&
	       connection->queue->type != MT_QP_UD;
}

static bool names(const struct mt_connection *from, const struct mt_connection *to)
{
	return from->peer_qpn == MT_NO_NUMBER || from->peer_qpn == to->queue->number;
}

/* Two ends that both name their peer would have been paired by those records. */
static bool may_pair(const struct mt_connection *a, const struct mt_connection *b)
{
	return a->queue != b->queue && a->queue->origin->run == b->queue->origin->run &&
	       (a->peer_qpn == MT_NO_NUMBER || b->peer_qpn == MT_NO_NUMBER) && names(a, b) &&
	       names(b, a);
}

/* Ranks do alike, so what one process sends on one QP it often receives on another. */
static void connect_pair(struct mt_connection_state *a, struct mt_connection_state *b,
			 bool others_fit)
{
	const bool ambiguous =
		others_fit || a->connection.queue->origin == b->connection.queue->origin;

	a->connection.peer = b->connection.queue;
	b->connection.peer = a->connection.queue;
	a->connection.reverse = &b->connection;
	b->connection.reverse = &a->connection;
	a->connection.basis = b->connection.basis =
		ambiguous ? MT_PEER_AMBIGUOUS : MT_PEER_INFERRED;
}

/* The connections that sent, and those that received, one stream of messages in one run. */
struct stream_group {
	struct mt_connection_state *receivers; /* chained by next_alike, the oldest first */
	uint32_t sender_count, receiver_count;
	uint32_t two_way_count; /* are among both */
};

static struct stream_group *group_of(struct mt_map *groups, const struct mt_connection_state *state,
				     uint64_t digest)
{
	const uint32_t run = state->connection.queue->origin->run;
	struct stream_group *group = mt_map_get(groups, digest, run);

	if (group)
		return group;
	group = calloc(1, sizeof(*group));
	if (group && mt_map_put(groups, digest, run, group))
		return group;
	free(group);
	return NULL;
}

/* No more connections will be recorded, so their chains are free to use. */
static bool add_to_groups(struct mt_map *groups, struct mt_connection_state *state)
{
	struct stream_group *sent =
		state->sent.count ? group_of(groups, state, state->sent.digest) : NULL;
	struct stream_group *received =
		state->received.count ? group_of(groups, state, state->received.digest) : NULL;

	if (sent)
		sent->sender_count++;
	if (received) {
		received->receiver_count++;
		received->two_way_count += received == sent;
		state->next_alike[MT_ALIKE_ANYWHERE] = received->receivers;
		received->receivers = state;
	}
	return (sent || !state->sent.count) && (received || !state->received.count);
}

static void pair_in_group(struct stream_group *group, struct mt_connection_state *sender)
{
	/* In a ping-pong, both ends send and receive the same stream. */
	const uint32_t expected = group->two_way_count == 2 ? 2 : 1;
	struct mt_connection_state *other;

	while (group->receivers && !is_unpaired(group->receivers))
		group->receivers = group->receivers->next_alike[MT_ALIKE_ANYWHERE];
	other = group->receivers;
	for (size_t i = 0; other && i < MT_CANDIDATES_MAX;
	     i++, other = other->next_alike[MT_ALIKE_ANYWHERE]) {
		if (is_unpaired(other) && may_pair(&sender->connection, &other->connection)) {
			connect_pair(sender, other,
				     group->sender_count > expected ||
					     group->receiver_count > expected);
			return;
		}
	}
}

static bool pair_equal_streams(const struct mt_connections *connections)
{
	struct mt_map groups = { 0 };
	bool ok = true;

	for (size_t i = connections->all.count; ok && i--;)
		ok = !is_unpaired(connections->all.items[i]) ||
		     add_to_groups(&groups, connections->all.items[i]);
	for (size_t i = 0; ok && i < connections->all.count; i++) {
		struct mt_connection_state *state = connections->all.items[i];
		struct stream_group *group = mt_map_get(&groups, state->sent.digest,
							state->connection.queue->origin->run);

		if (group && is_unpaired(state) && state->sent.count)
			pair_in_group(group, state);
	}
	mt_map_free(&groups, free);
	return ok;
}

/* The share of the longer stream that the other has too, or 0 if they are too unlike. */
static double likeness(const struct mt_message_stream *a, const struct mt_message_stream *b)
{
	const uint64_t shorter = MT_MIN(a->count, b->count), longer = MT_MAX(a->count, b->count);
	uint64_t common = shorter;

	if (!a->sketch || !b->sketch || shorter < longer / 2)
		return 0;
	for (uint32_t row = 0; row < MT_SKETCH_ROWS; row++) {
		uint64_t sum = 0;

		for (uint32_t column = 0; column < MT_SKETCH_COLUMNS; column++)
			sum += MT_MIN(a->sketch[row][column], b->sketch[row][column]);
		common = MT_MIN(common, sum);
	}
	return (double)common < LOOSE_MATCH_SHARE * (double)shorter ?
		       0 :
		       (double)common / (double)longer;
}

static void pair_loosely(const struct mt_connections *connections,
			 struct mt_connection_state *sender)
{
	struct mt_connection_state *best = NULL;
	double best_likeness = 0;
	uint32_t count = 0;

	for (size_t i = 0; i < connections->all.count; i++) {
		struct mt_connection_state *other = connections->all.items[i];
		const double like = may_pair(&sender->connection, &other->connection) ?
					    likeness(&sender->sent, &other->received) :
					    0;

		count += like > 0;
		if (like > best_likeness && is_unpaired(other)) {
			best = other;
			best_likeness = like;
		}
	}
	if (best)
		connect_pair(sender, best, count > 1);
}

int mt_infer_peers(struct mt_join *join, struct mt_error *err)
{
	const struct mt_connections *connections = &join->connections;

	if (!infer_datagram_peers(join) || !pair_equal_streams(connections))
		return mt_fail_memory(err);
	for (size_t i = 0; i < connections->all.count && connections->sketches <= SKETCHES_MAX;
	     i++) {
		if (is_unpaired(connections->all.items[i]) &&
		    connections->all.items[i]->sent.sketch)
			pair_loosely(connections, connections->all.items[i]);
	}
	return 0;
}
