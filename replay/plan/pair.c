#include "replay/plan/pair.h"

static enum mt_qp_type type_of(const struct mt_scan *scan, const struct mt_queue_usage *usage)
{
	const enum mt_qp_type type = mt_translate_type(usage->queue->type, scan->options);

	/* A guess from the bytes may change from one WQE to the next; RC can carry them all. */
	if (!mt_type_is_connected(type) && usage->datagrams != usage->sends)
		return MT_QP_RC;
	if (type == MT_QP_DC && usage->sends && usage->received.count)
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
	return mt_usage_works(usage) && !usage->peer && mt_type_is_connected(usage->type);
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

	if (!to || to->peer || to->type == MT_QP_DC || to->explained >= to->received.count ||
	    (to->type != MT_QP_UD && to->sends))
		return;
	route->to = to;
	to->type = MT_QP_UD;
	to->explained += route->count;
}

static void find_dc_target(const struct mt_scan *scan, struct mt_datagram_route *route)
{
	const struct mt_queue *queue = mt_connection_peer(route->connection, MT_PEER_AMBIGUOUS);
	struct mt_queue_usage *to = queue ? mt_scan_usage(scan, queue, NULL) : NULL;

	if (!mt_usage_works(to) || to->sends || to->peer || to->type == MT_QP_UD)
		return;
	route->to = to;
	to->type = MT_QP_DC;
	to->explained += route->count;
}

/* Where DC becomes RC. In a log, one usage may have several targets, and gets a stand-in. */
static void connect_to_dc_target(const struct mt_scan *scan, const struct mt_datagram_route *route)
{
	const struct mt_queue *queue = mt_connection_peer(route->connection, MT_PEER_AMBIGUOUS);
	struct mt_queue_usage *from = route->from;
	struct mt_queue_usage *to = queue ? mt_scan_usage(scan, queue, NULL) : NULL;

	if (!mt_usage_works(to) || to->sends || to->type != from->type)
		return;
	to->explained += route->count;
	if (route->requests == from->sends && !from->peer && !to->peer) {
		from->peer = to;
		to->has_initiators = true;
	}
}

void mt_pair(struct mt_scan *scan)
{
	struct mt_queue_usage **const usages = scan->usages.items;

	for (size_t i = 0; i < scan->usages.count; i++) {
		if (mt_usage_works(usages[i]))
			usages[i]->type = type_of(scan, usages[i]);
	}
	for (size_t i = 0; i < scan->usages.count; i++) {
		if (is_unpaired(usages[i]))
			pair(scan, usages[i]);
	}
	for (size_t i = 0; i < scan->routes.count; i++) {
		if (scan->routes.items[i]->from->type == MT_QP_UD)
			find_destination(scan, scan->routes.items[i]);
		else if (scan->routes.items[i]->from->type == MT_QP_DC)
			find_dc_target(scan, scan->routes.items[i]);
		else if (scan->routes.items[i]->from->queue->type == MT_QP_DC)
			connect_to_dc_target(scan, scan->routes.items[i]);
	}
}
