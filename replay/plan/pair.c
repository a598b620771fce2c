#include "replay/plan/pair.h"

static enum mt_qp_type type_of(const struct mt_queue_usage *usage)
{
	const enum mt_qp_type type = mt_translate_type(usage->queue->type);

	/* A guess from the bytes may change from one WQE to the next; RC can carry them all. */
	if (type == MT_QP_UD && usage->datagrams != usage->sends)
		return MT_QP_RC;
	return type == MT_QP_UC && usage->reads ? MT_QP_RC : type;
}

static void connect_pair(struct mt_queue_usage *a, struct mt_queue_usage *b, bool inferred)
{
	a->peer = b;
	b->peer = a;
	a->peer_inferred = b->peer_inferred = inferred;
	a->explained = b->sent.count;
	b->explained = a->sent.count;
	if (a->type != b->type)
		a->type = b->type = MT_QP_RC;
}

static bool is_unpaired(const struct mt_queue_usage *usage)
{
	return mt_usage_works(usage) && !usage->peer && usage->type != MT_QP_UD;
}

static void pair(const struct mt_scan *scan, struct mt_queue_usage *usage)
{
	const struct mt_connection *connection = usage->connection;
	const struct mt_queue *queue = mt_connection_peer(connection, MT_PEER_AMBIGUOUS);
	struct mt_queue_usage *peer =
		queue ? mt_scan_usage(scan, queue, connection->reverse) : NULL;

	/* A QP that is connected to itself is its own peer. */
	if (is_unpaired(peer) && !connection->datagram)
		connect_pair(usage, peer, connection->basis != MT_PEER_RECORDED);
}

/* Datagrams to a QP that received no more of them go to a stand-in. */
static void find_destination(const struct mt_scan *scan, struct mt_datagram_route *route)
{
	const struct mt_queue *queue = mt_connection_peer(route->connection, MT_PEER_AMBIGUOUS);
	struct mt_queue_usage *to = queue ? mt_scan_usage(scan, queue, NULL) : NULL;

	if (!to || to->peer || to->explained >= to->received.count ||
	    (to->type != MT_QP_UD && to->sends))
		return;
	route->to = to;
	to->type = MT_QP_UD;
	to->explained += route->count;
}

/*
 * A DC initiator becomes an RC QP for each target. If the target has no other sender, the two are
 * connected. Otherwise a stand-in beside the target takes the messages, and the target's receives
 * are not sent again.
 */
static void find_dc_target(const struct mt_scan *scan, const struct mt_datagram_route *route)
{
	const struct mt_queue *queue = mt_connection_peer(route->connection, MT_PEER_AMBIGUOUS);
	struct mt_queue_usage *to = queue ? mt_scan_usage(scan, queue, NULL) : NULL;

	if (!mt_usage_works(to) || to->sends)
		return;
	to->explained += route->count;
	if (route->requests == route->from->sends && route->count >= to->received.count &&
	    !route->from->peer && !to->peer) {
		to->peer = route->from;
		route->from->peer = to;
	}
}

void mt_pair(struct mt_scan *scan)
{
	struct mt_queue_usage **const usages = scan->usages.items;

	for (size_t i = 0; i < scan->usages.count; i++) {
		if (mt_usage_works(usages[i]))
			usages[i]->type = type_of(usages[i]);
	}
	for (size_t i = 0; i < scan->usages.count; i++) {
		if (is_unpaired(usages[i]))
			pair(scan, usages[i]);
	}
	for (size_t i = 0; i < scan->routes.count; i++) {
		if (scan->routes.items[i]->from->type == MT_QP_UD)
			find_destination(scan, scan->routes.items[i]);
		else if (scan->routes.items[i]->from->queue->type == MT_QP_DC)
			find_dc_target(scan, scan->routes.items[i]);
	}
}
