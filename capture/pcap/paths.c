#include "capture/pcap/paths.h"

/* A pairing that so many responses have fitted is no longer questioned. */
#define PROOFS_ENOUGH 16

void mt_paths_init(struct mt_paths *paths)
{
	TAILQ_INIT(&paths->by_use);
}

static void set_loose(struct mt_path_flow *route, bool loose)
{
	if (route->is_loose == loose)
		return;
	route->is_loose = loose;
	if (loose)
		TAILQ_INSERT_TAIL(&route->path->loose, route, by_path);
	else
		TAILQ_REMOVE(&route->path->loose, route, by_path);
}

static void unpair(struct mt_path_flow *route)
{
	if (route->peer) {
		route->peer->peer = NULL;
		route->peer->proofs = 0;
	}
	route->peer = NULL;
	route->proofs = 0;
}

static void pair(struct mt_path_flow *one, struct mt_path_flow *other, bool known)
{
	unpair(one);
	unpair(other);
	one->peer = other;
	other->peer = one;
	one->flow.source_qpn = known ? other->qpn : MT_NO_NUMBER;
	other->flow.source_qpn = known ? one->qpn : MT_NO_NUMBER;
}

static void add_proofs(struct mt_path_flow *route, uint32_t proofs)
{
	route->proofs += proofs;
	route->peer->proofs = route->proofs;
	if (route->proofs >= PROOFS_ENOUGH) {
		set_loose(route, false);
		set_loose(route->peer, false);
	}
}

static void restart(struct mt_path_flow *route)
{
	route->generation += route->flow.sequence.next_psn != 0;
	route->disconnected = false;
	mt_flow_reset(&route->flow);
	unpair(route);
	set_loose(route, false);
}

static void forget_oldest(struct mt_paths *paths)
{
	struct mt_path_flow *route = TAILQ_FIRST(&paths->by_use);

	restart(route);
	TAILQ_REMOVE(&paths->by_use, route, by_use);
	free(mt_map_remove(&paths->routes, (uintptr_t)route->path, route->qpn));
}

void mt_paths_end_flows(struct mt_paths *paths)
{
	while (!TAILQ_EMPTY(&paths->by_use))
		forget_oldest(paths);
}

void mt_paths_free(struct mt_paths *paths)
{
	mt_paths_end_flows(paths);
	mt_map_free(&paths->routes, NULL);
	mt_map_free(&paths->by_address, free);
}

int mt_paths_get(struct mt_paths *paths, const uint8_t source[16], const uint8_t destination[16],
		 struct mt_path **path, struct mt_error *err)
{
	const uint64_t from = mt_hash(source, 16, 0);
	uint64_t to = mt_hash(destination, 16, 0);
	struct mt_path *found;

	for (; (found = mt_map_get(&paths->by_address, from, to)); to++) {
		*path = found;
		if (!memcmp(found->source, source, 16) &&
		    !memcmp(found->destination, destination, 16))
			return 0;
	}
	if (paths->by_address.count >= MT_PATHS_MAX)
		return mt_fail(
			err, E2BIG,
			"more than %d pairs of addresses; cut the capture down to the hosts that matter, as with 'tcpdump -r FILE -w PART host ADDRESS'",
			MT_PATHS_MAX);
	found = calloc(1, sizeof(*found));
	if (!found || !mt_map_put(&paths->by_address, from, to, found)) {
		free(found);
		return mt_fail_memory(err);
	}
	memcpy(found->source, source, 16);
	memcpy(found->destination, destination, 16);
	TAILQ_INIT(&found->loose);
	*path = found;
	return 0;
}

int mt_paths_route(struct mt_paths *paths, struct mt_path *path, uint32_t qpn,
		   struct mt_path_flow **route, struct mt_error *err)
{
	struct mt_path_flow *found = mt_map_get(&paths->routes, (uintptr_t)path, qpn);

	if (found) {
		TAILQ_REMOVE(&paths->by_use, found, by_use);
	} else {
		if (paths->routes.count >= MT_FLOWS_MAX) {
			forget_oldest(paths);
			paths->forgotten_flows++;
		}
		found = calloc(1, sizeof(*found));
		if (!found || !mt_map_put(&paths->routes, (uintptr_t)path, qpn, found)) {
			free(found);
			return mt_fail_memory(err);
		}
		mt_flow_init(&found->flow, &paths->counts);
		found->path = path;
		found->qpn = qpn;
	}
	TAILQ_INSERT_TAIL(&paths->by_use, found, by_use);
	*route = found;
	return 0;
}

/* What was under way at the disconnection may still come, or come again. */
static bool follows_disconnection(const struct mt_path_flow *route, const struct mt_packet *request)
{
	return route->disconnected && request->first && !route->flow.unacked &&
	       request->psn != (route->flow.sequence.next_psn & MT_PSN_MASK);
}

void mt_route_prepare(struct mt_path_flow *route, const struct mt_packet *request)
{
	if (mt_flow_is_foreign(&route->flow, request) || follows_disconnection(route, request))
		restart(route);
	route->udp_source_port = request->udp_source_port;
	set_loose(route, route->proofs < PROOFS_ENOUGH);
	if (route->peer && !route->flow.sequence.mtu_bytes)
		route->flow.sequence.mtu_bytes = route->peer->flow.sequence.mtu_bytes;
}

/* Linux derives the UDP source port from both QP numbers, so it is the same in both directions. */
static bool same_port(const struct mt_path_flow *route, const struct mt_packet *packet)
{
	return packet->udp_source_port && route->udp_source_port == packet->udp_source_port;
}

/* How likely it is that a packet is about this flow; 0 if it cannot be. */
static unsigned int rank(struct mt_path_flow *candidate, const struct mt_packet *packet)
{
	enum mt_fit fit = MT_FIT_WITHIN;

	if (packet->kind != MT_PACKET_CNP)
		fit = mt_flow_fit(&candidate->flow, packet);
	else if (candidate->peer)
		return 0;
	if (fit < MT_FIT_WITHIN)
		return 0;
	return same_port(candidate, packet) * 8 + !candidate->peer * 4 + fit;
}

/* Among equals, responses are taken to come in the order of the requests. */
static struct mt_path_flow *best_candidate(struct mt_path *path, const struct mt_packet *packet,
					   bool *alone)
{
	struct mt_path_flow *best = NULL;
	struct mt_path_flow *next = TAILQ_FIRST(&path->loose);
	unsigned int best_rank = 0;

	while (next) {
		struct mt_path_flow *candidate = next;
		const unsigned int its_rank = rank(candidate, packet);

		next = TAILQ_NEXT(candidate, by_path);
		/* Its next request brings it back. */
		if (candidate->peer && !candidate->flow.unacked)
			set_loose(candidate, false);
		if (its_rank > best_rank) {
			best = candidate;
			best_rank = its_rank;
			*alone = true;
		} else if (its_rank == best_rank) {
			*alone = false;
		}
	}
	return best;
}

struct mt_path_flow *mt_paths_answered(struct mt_paths *paths, struct mt_path_flow *route,
				       struct mt_path *opposite, const struct mt_packet *packet)
{
	struct mt_path_flow *best;
	bool alone = false;

	if (route->peer && (route->proofs >= PROOFS_ENOUGH || packet->kind == MT_PACKET_CNP))
		return route->peer;
	if (route->peer && mt_flow_fit(&route->peer->flow, packet)) {
		add_proofs(route, 1);
		return route->peer;
	}
	best = best_candidate(opposite, packet, &alone);
	/* A CNP has no PSN to prove a pairing by. */
	if (packet->kind == MT_PACKET_CNP)
		return alone ? best : NULL;
	if (!best)
		return route->peer;
	paths->guessed_pairs += !alone;
	pair(route, best, alone);
	if (alone && same_port(best, packet))
		add_proofs(route, PROOFS_ENOUGH / 2);
	return best;
}

static struct mt_cm_request *cm_slot(struct mt_paths *paths, const struct mt_path *path,
				     uint32_t exchange)
{
	const uint64_t hash = mt_hash(path->source, 16, exchange);

	return &paths->cm_requests[hash % MT_COUNT(paths->cm_requests)];
}

int mt_paths_connect(struct mt_paths *paths, const struct mt_packet *packet, struct mt_error *err)
{
	struct mt_path *path, *opposite;
	struct mt_path_flow *to_asker, *to_replier;
	struct mt_cm_request *request;
	int ret = mt_paths_get(paths, packet->source, packet->destination, &path, err);

	if (ret)
		return ret;
	if (packet->cm.step == MT_CM_REQUEST) {
		*cm_slot(paths, path, packet->cm.exchange) =
			(struct mt_cm_request){ path, packet->cm };
		return 0;
	}
	ret = mt_paths_get(paths, packet->destination, packet->source, &opposite, err);
	if (ret)
		return ret;
	request = cm_slot(paths, opposite, packet->cm.exchange);
	if (request->path != opposite || request->message.exchange != packet->cm.exchange)
		return 0;
	/* A reply that is sent again must not restart the connection. */
	request->path = NULL;
	ret = mt_paths_route(paths, path, request->message.qpn, &to_asker, err);
	if (!ret)
		ret = mt_paths_route(paths, opposite, packet->cm.qpn, &to_replier, err);
	if (ret)
		return ret;
	restart(to_asker);
	restart(to_replier);
	pair(to_asker, to_replier, true);
	add_proofs(to_asker, PROOFS_ENOUGH);
	to_asker->flow.sequence.mtu_bytes = request->message.mtu_bytes;
	to_replier->flow.sequence.mtu_bytes = request->message.mtu_bytes;
	return 0;
}

int mt_paths_disconnect(struct mt_paths *paths, const struct mt_packet *packet,
			struct mt_error *err)
{
	struct mt_path_flow *route;
	struct mt_path *path;
	const int ret = mt_paths_get(paths, packet->source, packet->destination, &path, err);

	if (ret)
		return ret;
	route = mt_map_get(&paths->routes, (uintptr_t)path, packet->cm.qpn);
	if (route)
		route->disconnected = true;
	if (route && route->peer)
		route->peer->disconnected = true;
	return 0;
}
