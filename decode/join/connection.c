/* Connections over time, and their peers as far as the records of both ends name them. */
#include <infiniband/verbs.h>

#include "decode/join/internal.h"

static struct mt_port_id port_id(const uint8_t *gid, uint32_t lid)
{
	return (struct mt_port_id){ gid && !mt_all_zero(gid, 16) ? mt_hash(gid, 16, 0) | 1 : 0,
				    lid };
}

static bool is_comparable(struct mt_port_id a, struct mt_port_id b)
{
	return (a.gid_hash && b.gid_hash) || (a.lid && b.lid);
}

/* An address that either side did not record rules nothing out. */
static bool may_be_one_port(struct mt_port_id a, struct mt_port_id b)
{
	if (a.gid_hash && b.gid_hash)
		return a.gid_hash == b.gid_hash;
	return !a.lid || !b.lid || a.lid == b.lid;
}

/* Whether an end on one origin's clock is before a start on another's, allowing for their skew. */
static bool ends_before(const struct mt_origin *ending, int64_t end_ns,
			const struct mt_origin *starting, int64_t start_ns)
{
	const int64_t gap_ns = mt_elapsed_ns(end_ns, start_ns);

	return gap_ns > (mt_same_clock(ending, starting) ? 0 : MT_TRUSTED_SKEW_NS);
}

static bool lived_apart(const struct mt_queue *a, const struct mt_queue *b)
{
	return ends_before(a->origin, mt_queue_end_ns(a), b->origin, b->created_ns) ||
	       ends_before(b->origin, mt_queue_end_ns(b), a->origin, a->created_ns);
}

/* Leaves *result NULL past the limit. */
static int add_connection(struct mt_join *join, const struct mt_queue *queue, uint32_t peer_qpn,
			  struct mt_connection_state **result, struct mt_error *err)
{
	struct mt_connections *connections = &join->connections;
	struct mt_connection_state *state;

	*result = NULL;
	if (connections->all.count >= (size_t)join->options.max_queues * MT_CONNECTIONS_PER_QUEUE) {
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
						    .peer_qpn = peer_qpn };
	state->send_psn = MT_NO_NUMBER;
	state->end_ns = MT_NO_TIME;
	connections->all.items[connections->all.count++] = *result = state;
	return 0;
}

static void set_reverse(struct mt_connection_state *state, const struct mt_connection_state *other,
			bool paired)
{
	state->connection.reverse = &other->connection;
	state->connection.peer = other->connection.queue;
	state->connection.basis = MT_PEER_RECORDED;
	state->paired = paired;
}

enum fit {
	FIT_NONE,
	FIT_TAKEN, /* still connected, but to an earlier connection of this end */
	FIT_FREE, /* the rest are added to this */
	FIT_NEAR_IN_TIME = 1,
	FIT_PSN = 2,
	FIT_AT_THE_SAME_TIME = 4,
};

/* How well an earlier connection fits as the other end of one that starts now. */
static uint32_t fit_of(const struct mt_connection_state *own,
		       const struct mt_connection_state *other, int64_t now_ns)
{
	const struct mt_queue *queue = own->connection.queue, *peer = other->connection.queue;
	const bool one_clock = mt_same_clock(queue->origin, peer->origin);
	uint32_t fit = FIT_FREE;

	if (peer == queue || !may_be_one_port(own->remote, other->own) ||
	    !may_be_one_port(other->remote, own->own) || (one_clock && lived_apart(queue, peer)))
		return FIT_NONE;
	if (other->paired)
		return FIT_TAKEN;
	if (other->send_psn == MT_NO_NUMBER ||
	    other->send_psn == (queue->attr->recv_psn & MT_PSN_MASK))
		fit += FIT_PSN;
	if (!ends_before(peer->origin, other->end_ns, queue->origin, now_ns))
		fit += one_clock ? FIT_AT_THE_SAME_TIME : FIT_NEAR_IN_TIME;
	return fit;
}

/*
 * Among equals the oldest wins, so that the lives of two ends pair in order however far apart
 * their clocks are. Connections that are paired and have ended leave the chain on the way.
 */
static struct mt_connection_state *find_reverse(const struct mt_join *join,
						const struct mt_connection_state *own,
						int64_t now_ns, uint32_t *best_fit)
{
	struct mt_connection_state *other =
		mt_map_get(&join->connections.by_numbers, own->connection.peer_qpn,
			   own->connection.queue->number);
	struct mt_connection_state *best = NULL;

	*best_fit = FIT_NONE;
	for (size_t i = 0; other && i < MT_CANDIDATES_MAX; i++, other = other->next_alike) {
		const uint32_t fit =
			other->paired && other->ended ? FIT_NONE : fit_of(own, other, now_ns);

		while (other->next_alike && other->next_alike->paired && other->next_alike->ended)
			other->next_alike = other->next_alike->next_alike;
		if (fit != FIT_NONE && fit >= *best_fit) {
			best = other;
			*best_fit = fit;
		}
	}
	return best;
}

static void pair(const struct mt_join *join, struct mt_connection_state *own, int64_t now_ns)
{
	const struct mt_queue *queue = own->connection.queue;
	const bool may_loop_back = own->connection.peer_qpn == queue->number &&
				   (own->own.lid || own->own.gid_hash) &&
				   may_be_one_port(own->remote, own->own);
	struct mt_connection_state *other;
	uint32_t fit;

	if (may_loop_back && is_comparable(own->remote, own->own)) {
		set_reverse(own, own, true);
		return;
	}
	other = find_reverse(join, own, now_ns, &fit);
	if (fit == FIT_TAKEN) {
		set_reverse(own, other, false);
	} else if (other) {
		/* If the other end gave up before this one connected, it may yet try again. */
		set_reverse(own, other,
			    !other->ended ||
				    !mt_same_clock(queue->origin, other->connection.queue->origin));
		set_reverse(other, own, true);
	} else if (may_loop_back) {
		set_reverse(own, own, false);
	}
}

static int open_connection(struct mt_join *join, struct mt_queue *queue, int64_t now_ns,
			   struct mt_error *err)
{
	struct mt_map *by_numbers = &join->connections.by_numbers;
	const struct mt_connection *earlier = queue->connection;
	const struct mt_qp_data *attr = queue->attr;
	struct mt_connection_state *state;
	const int ret = add_connection(join, queue, attr->peer_qpn, &state, err);

	mt_connection_end(queue, now_ns);
	queue->connection = (struct mt_connection *)state;
	if (ret || !state)
		return ret;
	state->connection.ordinal = earlier ? earlier->ordinal + 1 : 0;
	state->own = port_id(attr->gid, attr->lid);
	state->remote = port_id(attr->peer_gid, attr->peer_lid);
	pair(join, state, now_ns);
	state->next_alike = mt_map_get(by_numbers, queue->number, attr->peer_qpn);
	return mt_map_put(by_numbers, queue->number, attr->peer_qpn, state) ? 0 :
									      mt_fail_memory(err);
}

void mt_connection_end(const struct mt_queue *queue, int64_t at_ns)
{
	struct mt_connection_state *state = mt_connection_state_of(queue->connection);

	if (state && !state->ended) {
		state->ended = true;
		state->end_ns = at_ns;
	}
}

static bool sends_datagrams(enum mt_qp_type type)
{
	return type == MT_QP_UD || type == MT_QP_UNDERLAY || type == MT_QP_DC;
}

static bool list_addresses(struct mt_connections *connections, struct mt_queue_state *state)
{
	const struct mt_queue *queue = &state->queue;
	const uint64_t gid_hash = port_id(queue->attr->gid, 0).gid_hash;

	if (gid_hash && !mt_map_put(&connections->queue_by_gid, gid_hash, 0, state))
		return false;
	if (!sends_datagrams(queue->type) || state->is_datagram_qp)
		return true;
	state->is_datagram_qp = true;
	state->next_datagram_qp = mt_map_get(&connections->datagram_qps, queue->number, 0);
	return mt_map_put(&connections->datagram_qps, queue->number, 0, state);
}

/* A record of a QP repeats all that is known of it, so only some start a connection. */
static bool starts_connection(const struct mt_queue *queue)
{
	const struct mt_connection_state *state = mt_connection_state_of(queue->connection);
	const struct mt_qp_data *attr = queue->attr;

	if (attr->peer_qpn == MT_NO_NUMBER || sends_datagrams(queue->type))
		return false;
	if (!state || state->connection.peer_qpn != attr->peer_qpn ||
	    !may_be_one_port(state->remote, port_id(attr->peer_gid, attr->peer_lid)))
		return true;
	return state->ended && !queue->closed &&
	       (attr->state == IBV_QPS_RTR || attr->state == IBV_QPS_RTS);
}

int mt_connection_describe(struct mt_join *join, struct mt_queue_state *state,
			   const struct mt_entry *entry, struct mt_error *err)
{
	struct mt_queue *queue = &state->queue;
	const struct mt_qp_data *attr = queue->attr;
	int ret = 0;

	if (!list_addresses(&join->connections, state))
		return mt_fail_memory(err);
	if (attr->site.event == MT_MODIFY && attr->state == IBV_QPS_RESET)
		mt_connection_end(queue, entry->at_ns);
	else if (starts_connection(queue))
		ret = open_connection(join, queue, entry->at_ns, err);
	if (queue->connection && attr->state == IBV_QPS_RTS)
		mt_connection_state_of(queue->connection)->send_psn = attr->send_psn & MT_PSN_MASK;
	return ret;
}

bool mt_datagram_peer_fits(const struct mt_join *join, const struct mt_connection_state *state,
			   const struct mt_queue *peer, bool surely)
{
	const struct mt_queue *queue = state->connection.queue;
	const struct mt_port_id own =
		peer->attr ? port_id(peer->attr->gid, peer->attr->lid) : (struct mt_port_id){ 0 };
	/* A UD QP has no GID of its own, but another QP on its NIC may have shown whose that is. */
	const struct mt_queue *neighbour =
		mt_map_get(&join->connections.queue_by_gid, state->remote.gid_hash, 0);

	if (peer->origin->run != queue->origin->run)
		return false;
	if (lived_apart(queue, peer) && mt_same_clock(queue->origin, peer->origin))
		return false;
	if (is_comparable(state->remote, own))
		return may_be_one_port(state->remote, own);
	if (neighbour && neighbour->origin->host[0] && peer->attr)
		return !strcmp(neighbour->origin->host, peer->origin->host) &&
		       !strcmp(neighbour->origin->device, peer->origin->device);
	return !surely;
}

/* The newest QP at that address, and among those one that lived when this end did. */
static const struct mt_queue *datagram_peer(const struct mt_join *join,
					    const struct mt_connection_state *state)
{
	const struct mt_queue_state *other =
		mt_map_get(&join->connections.datagram_qps, state->connection.peer_qpn, 0);
	const struct mt_queue *best = NULL;

	for (size_t i = 0; other && i < MT_CANDIDATES_MAX; i++, other = other->next_datagram_qp) {
		if (!mt_datagram_peer_fits(join, state, &other->queue, true))
			continue;
		if (!lived_apart(state->connection.queue, &other->queue))
			return &other->queue;
		best = best ? best : &other->queue;
	}
	return best;
}

void mt_connection_find_datagram_peer(const struct mt_join *join, struct mt_connection_state *state)
{
	state->connection.peer = datagram_peer(join, state);
	state->connection.basis = state->connection.peer ? MT_PEER_RECORDED : MT_PEER_UNKNOWN;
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
		else if (datagram_peer(join, state) != state->connection.peer)
			state = NULL;
	}
	if (!state) {
		ret = add_connection(join, request->queue, qpn, &state, err);
		if (ret || !state)
			return ret;
		state->connection.datagram = true;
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

		remote = port_id(at[MT_SEG_AV_GLOBAL] != MT_NO_SEGMENT ? mt_av_gid(av) : NULL,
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
				       port_id(NULL, mt_cqe_source_lid(cqe)), err);
	}
	if (record->kind != MT_VERBS_WC || !(traits & MT_CQE_GOOD))
		return 0;
	mt_record_get(record, &wc, sizeof(wc));
	return assign_datagram(join, request, wc.src_qp, port_id(NULL, 0), err);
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
	if (sends_datagrams(queue->type))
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
	ret = add_connection(join, queue, MT_NO_NUMBER, &state, err);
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
	mt_map_free(&connections->queue_by_gid, NULL);
}

size_t mt_join_connection_count(const struct mt_join *join)
{
	return join->connections.all.count;
}

const struct mt_connection *mt_join_connection(const struct mt_join *join, size_t index)
{
	return &join->connections.all.items[index]->connection;
}
