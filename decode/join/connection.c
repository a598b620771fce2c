/* Connections over time, and which of them each request belongs to. */
#include <infiniband/verbs.h>

#include "decode/join/peer.h"

int mt_connection_add(struct mt_join *join, const struct mt_queue *queue, uint32_t peer_qpn,
		      bool datagram, struct mt_connection_state **result, struct mt_error *err)
{
	struct mt_connections *connections = &join->connections;
	const size_t count = datagram ? connections->datagram_count :
					connections->all.count - connections->datagram_count;
	struct mt_connection_state *state;

	*result = NULL;
	if (count >= join->limits.queues * MT_CONNECTIONS_PER_QUEUE) {
		join->notes.connections_cut = true;
		return 0;
	}
	if (!mt_vec_reserve(&connections->all, connections->all.count + 1))
		return mt_fail_memory(err);
	state = calloc(1, sizeof(*state));
	if (!state)
		return mt_fail_memory(err);
	state->connection = (struct mt_connection){ .queue = queue,
						    .index = (uint32_t)connections->all.count,
						    .peer_qpn = peer_qpn,
						    .datagram = datagram };
	connections->datagram_count += datagram;
	state->connection.settings.send_psn = state->connection.settings.recv_psn = MT_NO_NUMBER;
	state->start_ns = state->end_ns = state->first_done_ns = MT_NO_TIME;
	connections->all.items[connections->all.count++] = *result = state;
	return 0;
}

bool mt_connection_start(struct mt_join *join, struct mt_connection_state *state)
{
	mt_connection_pair(join, state, state->start_ns);
	return mt_connection_list(&join->connections, state);
}

static int open_connection(struct mt_join *join, struct mt_queue *queue, int64_t now_ns,
			   struct mt_error *err)
{
	const struct mt_connection *earlier = queue->connection;
	const struct mt_qp_data *attr = queue->attr;
	struct mt_connection_state *state;
	const int ret = mt_connection_add(join, queue, attr->peer_qpn, false, &state, err);

	mt_connection_end(queue, now_ns);
	queue->connection = (struct mt_connection *)state;
	if (ret || !state)
		return ret;
	state->connection.ordinal = earlier ? earlier->ordinal + 1 : 0;
	state->own = mt_port_id_of(attr->gid, attr->lid);
	state->remote = mt_port_id_of(attr->peer_gid, attr->peer_lid);
	state->start_ns = now_ns;
	return mt_connection_start(join, state) ? 0 : mt_fail_memory(err);
}

void mt_connection_end(const struct mt_queue *queue, int64_t at_ns)
{
	struct mt_connection_state *state = mt_connection_state_of(queue->connection);

	if (state && !state->ended) {
		state->ended = true;
		state->end_ns = at_ns;
	}
}

/* A record of a QP repeats all that is known of it, so only some start a connection. */
static bool starts_connection(const struct mt_queue *queue)
{
	const struct mt_connection_state *state = mt_connection_state_of(queue->connection);
	const struct mt_qp_data *attr = queue->attr;

	if (attr->peer_qpn == MT_NO_NUMBER || mt_sends_datagrams(queue->type))
		return false;
	if (!state || state->connection.peer_qpn != attr->peer_qpn ||
	    !mt_may_be_one_port(state->remote, mt_port_id_of(attr->peer_gid, attr->peer_lid)))
		return true;
	return state->ended && !queue->closed &&
	       (attr->state == IBV_QPS_RTR || attr->state == IBV_QPS_RTS);
}

static void take_settings(struct mt_connection_settings *settings, const struct mt_qp_data *attr)
{
	settings->recv_psn = attr->recv_psn & MT_PSN_MASK;
	settings->mtu_bytes = (uint16_t)attr->mtu_bytes;
	settings->pkey = (uint16_t)attr->pkey;
	settings->gid_type = (uint8_t)attr->gid_type;
	settings->max_dest_rd_atomic = attr->max_dest_rd_atomic;
	if (attr->state != IBV_QPS_RTS)
		return;
	settings->send_psn = attr->send_psn & MT_PSN_MASK;
	settings->max_rd_atomic = attr->max_rd_atomic;
}

int mt_connection_describe(struct mt_join *join, struct mt_queue_state *state,
			   const struct mt_entry *entry, struct mt_error *err)
{
	struct mt_queue *queue = &state->queue;
	const struct mt_qp_data *attr = queue->attr;
	int ret = 0;

	if (!mt_list_addresses(&join->connections, state))
		return mt_fail_memory(err);
	if (attr->site.event == MT_MODIFY && attr->state == IBV_QPS_RESET)
		mt_connection_end(queue, entry->at_ns);
	else if (starts_connection(queue))
		ret = open_connection(join, queue, entry->at_ns, err);
	if (queue->connection && (attr->state == IBV_QPS_RTR || attr->state == IBV_QPS_RTS))
		take_settings(&mt_connection_state_of(queue->connection)->connection.settings,
			      attr);
	return ret;
}

static int assign_datagram(struct mt_join *join, struct mt_request *request, uint32_t qpn,
			   struct mt_port_id remote, struct mt_error *err)
{
	struct mt_map *by_destination = &join->connections.by_destination;
	const uint64_t ends = (uint64_t)request->queue->index << 32 | qpn;
	const uint64_t address = remote.gid_hash ? remote.gid_hash : (uint64_t)remote.lid << 1;
	const struct mt_queue *newest = mt_map_get(&join->connections.datagram_qps, qpn, 0);
	struct mt_connection_state *state = mt_map_get(by_destination, ends, address);
	int ret;

	/* The peer can change only when another QP of its number has appeared. */
	if (state && state->newest_candidate != newest) {
		state->newest_candidate = newest;
		if (!state->connection.peer)
			mt_connection_find_datagram_peer(join, state);
		else if (mt_datagram_peer(join, state) != state->connection.peer)
			state = NULL;
	}
	if (!state) {
		ret = mt_connection_add(join, request->queue, qpn, true, &state, err);
		if (ret || !state)
			return ret;
		state->remote = remote;
		state->newest_candidate = newest;
		mt_connection_find_datagram_peer(join, state);
		if (!mt_map_put(by_destination, ends, address, state))
			return mt_fail_memory(err);
	}
	request->connection = &state->connection;
	return 0;
}

static int assign_destination(struct mt_join *join, struct mt_request *request,
			      const struct mt_entry *entry, struct mt_error *err)
{
	const uint16_t *at = entry->layout.at;
	struct mt_port_id remote = { 0 };

	if (at[MT_SEG_AV] != MT_NO_SEGMENT) {
		const uint8_t *av = entry->record->data + at[MT_SEG_AV];

		remote = mt_port_id_of(at[MT_SEG_AV_GLOBAL] != MT_NO_SEGMENT ? mt_av_gid(av) : NULL,
				       mt_av_lid(av));
	}
	return assign_datagram(join, request, entry->work.remote_qpn, remote, err);
}

static int assign_source(struct mt_join *join, struct mt_request *request,
			 const struct mt_entry *entry, struct mt_error *err)
{
	const struct mt_record *record = entry->record;
	const uint32_t traits = entry->completion.traits;
	struct mt_wc_data wc;

	if (record->kind == MT_CQE && traits & MT_CQE_HAS_HEADERS) {
		const uint8_t *cqe = mt_cqe_half(record->data, record->size);

		return assign_datagram(join, request, mt_cqe_source_qpn(cqe),
				       mt_port_id_of(NULL, mt_cqe_source_lid(cqe)), err);
	}
	if (record->kind != MT_VERBS_WC || !(traits & MT_CQE_GOOD))
		return 0;
	mt_record_get(record, &wc, sizeof(wc));
	return assign_datagram(join, request, wc.src_qp, mt_port_id_of(NULL, 0), err);
}

int mt_connection_assign(struct mt_join *join, struct mt_request *request,
			 const struct mt_entry *entry, struct mt_error *err)
{
	struct mt_queue *queue = request->queue;
	struct mt_connection_state *state;
	int ret;

	if (queue->is_wire || queue->is_srq)
		return 0;
	if (entry && entry->role == MT_POSTS && entry->work.traits & MT_WQE_HAS_DESTINATION)
		return assign_destination(join, request, entry, err);
	if (mt_sends_datagrams(queue->type))
		return entry && request->work.op == MT_OP_RECV ?
			       assign_source(join, request, entry, err) :
			       0;
	state = mt_connection_state_of(queue->connection);
	/* A receive that was posted after a reset waits for the next connection. */
	if (!entry && state && state->ended && state->end_ns < request->post_ns)
		return 0;
	request->connection = queue->connection;
	if (mt_likely(queue->connection) || !entry)
		return 0;
	/* Traffic shows that there is a connection, though no record says to whom. */
	ret = mt_connection_add(join, queue, MT_NO_NUMBER, false, &state, err);
	request->connection = queue->connection = (struct mt_connection *)state;
	return ret;
}

void mt_connections_free(struct mt_connections *connections)
{
	for (size_t i = 0; i < connections->all.count; i++) {
		free(connections->all.items[i]->sent.sketch);
		free(connections->all.items[i]->received.sketch);
		free(connections->all.items[i]);
	}
	free(connections->all.items);
	mt_map_free(&connections->by_numbers, NULL);
	mt_map_free(&connections->by_destination, NULL);
	mt_map_free(&connections->datagram_qps, NULL);
	mt_map_free(&connections->queue_by_port, NULL);
}

size_t mt_join_connection_count(const struct mt_join *join)
{
	return join->connections.all.count;
}

const struct mt_connection *mt_join_connection(const struct mt_join *join, size_t index)
{
	return &join->connections.all.items[index]->connection;
}
