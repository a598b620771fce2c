/* The QP at the address of a datagram or a DC request. */
#include "decode/join/peer.h"

/* The chains of datagram QPs. */
enum chain {
	BY_NUMBER,
	BY_NUMBER_AND_HOST
};

static uint64_t host_key(const struct mt_queue *queue)
{
	return mt_hash(queue->origin->host, strlen(queue->origin->host), 0) | 1;
}

static bool add_to_chain(struct mt_map *chains, struct mt_queue_state *state, enum chain chain)
{
	const uint64_t host = chain == BY_NUMBER ? 0 : host_key(&state->queue);

	state->next_datagram_qp[chain] = mt_map_get(chains, state->queue.number, host);
	return mt_map_put(chains, state->queue.number, host, state);
}

bool mt_list_addresses(struct mt_connections *connections, struct mt_queue_state *state)
{
	const struct mt_queue *queue = &state->queue;
	const struct mt_port_id port = mt_port_id_of(queue->attr->gid, queue->attr->lid);

	if ((port.gid_hash && !mt_map_put(&connections->queue_by_port, port.gid_hash, 0, state)) ||
	    (port.lid && !mt_map_put(&connections->queue_by_port, 0, port.lid, state)))
		return false;
	if (!mt_sends_datagrams(queue->type) || state->is_datagram_qp)
		return true;
	state->is_datagram_qp = true;
	return add_to_chain(&connections->datagram_qps, state, BY_NUMBER) &&
	       add_to_chain(&connections->datagram_qps, state, BY_NUMBER_AND_HOST);
}

bool mt_datagram_peer_fits(const struct mt_join *join, const struct mt_connection_state *state,
			   const struct mt_queue *peer, bool surely)
{
	const struct mt_queue *queue = state->connection.queue;
	const struct mt_port_id own = peer->attr ? mt_port_id_of(peer->attr->gid, peer->attr->lid) :
						   (struct mt_port_id){ 0 };
	/* A UD QP has no GID of its own, but another QP on its NIC may have shown whose that is. */
	const struct mt_queue *neighbour =
		mt_map_get(&join->connections.queue_by_port, state->remote.gid_hash, 0);

	if (peer->origin->run != queue->origin->run)
		return false;
	if (mt_lived_apart(queue, peer) && mt_same_clock(queue->origin, peer->origin))
		return false;
	if (mt_ports_comparable(state->remote, own))
		return mt_may_be_one_port(state->remote, own);
	if (neighbour && neighbour->origin->host[0] && peer->attr)
		return !strcmp(neighbour->origin->host, peer->origin->host) &&
		       !strcmp(neighbour->origin->device, peer->origin->device);
	return !surely;
}

/* The newest QP at that address, and among those one that lived when this end did. */
static const struct mt_queue *search_chain(const struct mt_join *join,
					   const struct mt_connection_state *state,
					   enum chain chain, uint64_t host)
{
	const struct mt_queue_state *other =
		mt_map_get(&join->connections.datagram_qps, state->connection.peer_qpn, host);
	const struct mt_queue *best = NULL;

	for (size_t i = 0; other && i < MT_CANDIDATES_MAX;
	     i++, other = other->next_datagram_qp[chain]) {
		if (!mt_datagram_peer_fits(join, state, &other->queue, true))
			continue;
		if (!mt_lived_apart(state->connection.queue, &other->queue))
			return &other->queue;
		best = best ? best : &other->queue;
	}
	return best;
}

/* Every host of a job may have a QP of that number, so the one with that address comes first. */
const struct mt_queue *mt_datagram_peer(const struct mt_join *join,
					const struct mt_connection_state *state)
{
	const struct mt_port_id remote = state->remote;
	const struct mt_queue *neighbour =
		mt_map_get(&join->connections.queue_by_port, remote.gid_hash,
			   remote.gid_hash ? 0 : remote.lid);
	const struct mt_queue *peer =
		neighbour ? search_chain(join, state, BY_NUMBER_AND_HOST, host_key(neighbour)) :
			    NULL;

	if (peer && !mt_lived_apart(state->connection.queue, peer))
		return peer;
	/* No QP has that address. */
	if (!neighbour && !mt_map_get(&join->connections.queue_by_port, 0, remote.lid))
		return NULL;
	return search_chain(join, state, BY_NUMBER, 0);
}

void mt_connection_find_datagram_peer(const struct mt_join *join, struct mt_connection_state *state)
{
	state->connection.peer = mt_datagram_peer(join, state);
	state->connection.basis = state->connection.peer ? MT_PEER_RECORDED : MT_PEER_UNKNOWN;
}
