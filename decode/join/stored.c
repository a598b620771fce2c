/* Processes, queues and connections in a summary. Peers are found only once all are loaded. */
#include "decode/join/peer.h"
#include "decode/part.h"

static void code_process(struct mt_codec *codec, struct mt_process *process)
{
	const size_t group = mt_code_begin(codec);

	MT_CODE_TIMES(codec, &process->start_ns, &process->end_ns, &process->latest_ns,
		      &process->cut_ns);
	MT_CODE_FLAGS(codec, &process->ended);
	MT_CODE(codec, process->ending, UINT32_MAX);
	MT_CODE(codec, process->code, UINT32_MAX);
	mt_code_end(codec, group);
}

/* attr has only its address, and that only if the state points to it. */
static void code_queue(struct mt_codec *codec, const struct mt_part *part,
		       struct mt_queue_state *state, struct mt_qp_data *attr)
{
	const size_t group = mt_code_begin(codec);
	struct mt_queue *queue = &state->queue;
	bool has_attr = state->attr;

	queue->origin = mt_code_origin(codec, part, queue->origin);
	MT_CODE(codec, queue->number, UINT32_MAX);
	MT_CODE(codec, queue->generation, UINT32_MAX);
	MT_CODE(codec, queue->type, MT_QP_TYPE_COUNT - 1);
	MT_CODE_FLAGS(codec, &queue->type_guessed, &queue->is_srq, &queue->is_wire, &has_attr,
		      &state->has_sent);
	MT_CODE_TIMES(codec, &queue->created_ns, &queue->destroyed_ns);
	MT_CODE_COUNTS(codec, &state->receives);
	MT_CODE(codec, attr->lid, UINT32_MAX);
	for (size_t i = 0; i < sizeof(attr->gid); i++)
		MT_CODE(codec, attr->gid[i], UINT8_MAX);
	state->attr = has_attr ? attr : NULL;
	mt_code_end(codec, group);
}

static void code_port(struct mt_codec *codec, struct mt_port_id *port)
{
	MT_CODE(codec, port->gid_hash, UINT64_MAX);
	MT_CODE(codec, port->lid, UINT32_MAX);
}

static void code_stream(struct mt_codec *codec, struct mt_message_stream *stream)
{
	MT_CODE_COUNTS(codec, &stream->count);
	MT_CODE(codec, stream->digest, UINT64_MAX);
	if (!mt_code_number(codec, stream->sketch != NULL, 1))
		return;
	if (codec->loading)
		stream->sketch = calloc(MT_SKETCH_ROWS, sizeof(*stream->sketch));
	for (size_t row = 0; mt_codec_got(codec, stream->sketch) && row < MT_SKETCH_ROWS; row++)
		for (size_t column = 0; column < MT_SKETCH_COLUMNS; column++)
			MT_CODE(codec, stream->sketch[row][column], UINT32_MAX);
}

static void code_connection(struct mt_codec *codec, const struct mt_part *part,
			    struct mt_connection_state *state)
{
	const size_t group = mt_code_begin(codec);
	struct mt_connection *connection = &state->connection;

	connection->queue = mt_code_queue(codec, part, connection->queue);
	MT_CODE(codec, connection->peer_qpn, UINT32_MAX);
	MT_CODE_FLAGS(codec, &connection->datagram, &state->ended);
	MT_CODE(codec, connection->settings.send_psn, UINT32_MAX);
	MT_CODE(codec, connection->settings.recv_psn, UINT32_MAX);
	code_port(codec, &state->own);
	code_port(codec, &state->remote);
	MT_CODE_TIMES(codec, &state->start_ns, &state->end_ns, &state->first_done_ns);
	code_stream(codec, &state->sent);
	code_stream(codec, &state->received);
	mt_code_end(codec, group);
}

void mt_join_save(const struct mt_join *join, const struct mt_part *part, struct mt_codec *codec)
{
	const size_t group = mt_code_begin(codec);
	struct mt_process process = *join->origins.items[part->origins.items[0]->index].process;

	code_process(codec, &process);
	mt_code_length(codec, part->queues.count, SIZE_MAX);
	for (size_t i = 0; i < part->queues.count; i++) {
		struct mt_queue_state state = *mt_queue_state_of(part->queues.items[i]);
		struct mt_qp_data attr = state.attr ? *state.attr : (struct mt_qp_data){ 0 };

		code_queue(codec, part, &state, &attr);
	}
	mt_code_length(codec, part->connections.count, SIZE_MAX);
	for (size_t i = 0; i < part->connections.count; i++) {
		struct mt_connection_state state =
			*mt_connection_state_of(part->connections.items[i]);

		code_connection(codec, part, &state);
	}
	for (size_t i = 0; i < part->queues.count; i++)
		mt_code_queue(codec, part, part->queues.items[i]->srq);
	mt_code_end(codec, group);
}

static int load_queue(struct mt_join *join, struct mt_part *part, struct mt_codec *codec,
		      struct mt_error *err)
{
	const size_t count = join->queues.count;
	struct mt_queue_state loaded = { 0 }, *state;
	const struct mt_queue *like = &loaded.queue;
	struct mt_qp_data attr = { 0 };
	int ret;

	code_queue(codec, part, &loaded, &attr);
	if (!mt_codec_check(codec, like->origin))
		return 0;
	ret = mt_queue_get(join, like->origin,
			   like->is_wire ? MT_CLASS_WIRE :
			   like->is_srq	 ? MT_CLASS_SRQ :
					   MT_CLASS_QP,
			   like->number, like->generation, &state, err);
	if (ret || !mt_codec_check(codec, join->queues.count > count) ||
	    !mt_codec_got(codec, mt_vec_reserve(&part->queues, part->queues.count + 1)))
		return ret;
	part->queues.items[part->queues.count++] = &state->queue;
	state->queue.type = like->type;
	state->queue.type_guessed = like->type_guessed;
	state->queue.created_ns = like->created_ns;
	state->queue.destroyed_ns = like->destroyed_ns;
	state->has_sent = loaded.has_sent;
	state->receives = loaded.receives;
	if (!loaded.attr)
		return 0;
	state->queue.attr = state->attr = mt_memdup(&attr, sizeof(attr));
	mt_codec_got(codec, state->attr && mt_list_addresses(&join->connections, state));
	return 0;
}

static int load_connection(struct mt_join *join, struct mt_part *part, struct mt_codec *codec,
			   struct mt_error *err)
{
	struct mt_connection_state loaded = { 0 }, *state = NULL;
	struct mt_queue *queue;
	int ret = 0;

	code_connection(codec, part, &loaded);
	queue = (struct mt_queue *)loaded.connection.queue;
	if (mt_codec_check(codec, queue) &&
	    mt_codec_got(codec, mt_vec_reserve(&part->connections, part->connections.count + 1))) {
		ret = mt_connection_add(join, queue, loaded.connection.peer_qpn,
					loaded.connection.datagram, &state, err);
		if (!ret && !state)
			ret = mt_fail(
				err, E2BIG,
				"the summaries have too many connections; --max-queues raises that limit");
	}
	if (!state) {
		free(loaded.sent.sketch);
		free(loaded.received.sketch);
		return ret;
	}
	loaded.connection.index = state->connection.index;
	*state = loaded;
	join->connections.sketches += !!state->sent.sketch + !!state->received.sketch;
	part->connections.items[part->connections.count++] = &state->connection;
	if (!state->connection.datagram) {
		state->connection.ordinal = queue->connection ? queue->connection->ordinal + 1 : 0;
		queue->connection = &state->connection;
	}
	return 0;
}

int mt_join_load(struct mt_join *join, struct mt_part *part, struct mt_codec *codec,
		 struct mt_error *err)
{
	const size_t group = mt_code_begin(codec);
	const struct mt_origin_state *origin = NULL;
	int ret = 0;

	if (!mt_codec_check(codec,
			    !mt_map_get(&join->processes, part->origins.items[0]->process, 0)))
		return 0;
	for (size_t i = 0; i < part->origins.count; i++) {
		origin = mt_join_add_origin(join, part->origins.items[i]);
		if (!mt_codec_got(codec, origin))
			return 0;
	}
	if (origin) {
		code_process(codec, origin->process);
		part->process = origin->process;
	}
	for (size_t left = mt_code_length(codec, 0, SIZE_MAX); left && !ret && !codec->status;
	     left--)
		ret = load_queue(join, part, codec, err);
	for (size_t left = mt_code_length(codec, 0, SIZE_MAX); left && !ret && !codec->status;
	     left--)
		ret = load_connection(join, part, codec, err);
	for (size_t i = 0; !ret && i < part->queues.count; i++)
		mt_queue_state_of(part->queues.items[i])->queue.srq =
			(struct mt_queue *)mt_code_queue(codec, part, NULL);
	mt_code_end(codec, group);
	return ret;
}

/* The start or the end of a connection that records name the peer of. */
struct event {
	struct mt_connection_state *state;
	int64_t at_ns;
	bool is_end;
};

static int by_time(const void *a, const void *b)
{
	const struct event *left = a, *right = b;
	const uint32_t first = left->state->connection.index,
		       second = right->state->connection.index;

	if (left->at_ns != right->at_ns)
		return left->at_ns < right->at_ns ? -1 : 1;
	return first != second ? (first < second ? -1 : 1) : left->is_end - right->is_end;
}

static size_t list_events(const struct mt_connections *connections, struct event *events)
{
	size_t count = 0;

	for (size_t i = 0; i < connections->all.count; i++) {
		struct mt_connection_state *state = connections->all.items[i];

		if (state->connection.datagram || state->connection.peer_qpn == MT_NO_NUMBER ||
		    !state->connection.queue->attr)
			continue;
		events[count++] = (struct event){ state, state->start_ns, false };
		if (state->ended)
			events[count++] =
				(struct event){ state, MT_MAX(state->end_ns, state->start_ns),
						true };
		state->ended = false;
	}
	qsort(events, count, sizeof(*events), by_time);
	return count;
}

int mt_join_end_loading(struct mt_join *join, uint64_t start_ns, const struct mt_join_notes *notes,
			struct mt_error *err)
{
	struct event *events = calloc(2 * join->connections.all.count + 1, sizeof(*events));
	const size_t count = events ? list_events(&join->connections, events) : 0;
	const bool no_origin_selected = join->notes.no_origin_selected;
	bool ok = events;

	for (size_t i = 0; ok && i < count; i++) {
		struct mt_connection_state *state = events[i].state;

		state->ended = events[i].is_end;
		if (state->ended)
			continue;
		mt_queue_state_of(state->connection.queue)->attr->recv_psn =
			state->connection.settings.recv_psn;
		ok = mt_connection_start(join, state);
	}
	free(events);
	for (size_t i = 0; i < join->connections.all.count; i++)
		if (join->connections.all.items[i]->connection.datagram)
			mt_connection_find_datagram_peer(join, join->connections.all.items[i]);
	join->notes = *notes;
	join->notes.no_origin_selected = no_origin_selected;
	join->start_ns = start_ns;
	join->started = true;
	return ok ? 0 : mt_fail_memory(err);
}
