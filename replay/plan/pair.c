#include "replay/plan/pair.h"

/* Matching streams that are not equal compares every pair, so it is kept to small traces. */
#define LOOSE_MATCH_QUEUES_MAX 2048
#define LOOSE_MATCH_SHARE 0.9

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

static void pair_recorded(const struct mt_scan *scan, struct mt_queue_usage *usage)
{
	const struct mt_queue *queue = mt_join_peer(scan->join, usage->queue);
	struct mt_queue_usage *peer = queue ? queue->user : NULL;

	if (peer == usage)
		usage->explained = usage->sent.count; /* connected to itself */
	else if (is_unpaired(peer))
		connect_pair(usage, peer, false);
}

/* Whether nothing is known of its other end, so that it may be looked for. */
static bool is_open(const struct mt_queue_usage *usage)
{
	const struct mt_qp_data *attr = is_unpaired(usage) ? usage->queue->attr : NULL;

	return is_unpaired(usage) && !usage->queue->is_wire &&
	       (!attr || attr->peer_qpn == MT_NO_NUMBER);
}

static bool may_pair(const struct mt_queue_usage *a, const struct mt_queue_usage *b)
{
	return a != b && is_open(a) && is_open(b) && a->queue->origin->run == b->queue->origin->run;
}

/* The share of the longer stream that the other has too, or 0 if they are too unlike. */
static double likeness(const struct mt_stream_of_messages *a, const struct mt_stream_of_messages *b)
{
	const uint64_t shorter = MT_MIN(a->count, b->count), longer = MT_MAX(a->count, b->count);
	uint64_t common = shorter;

	if (!shorter || shorter < longer / 2)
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

static void pair_loosely(const struct mt_scan *scan, struct mt_queue_usage *sender)
{
	struct mt_queue_usage *best = NULL;
	double best_likeness = 0;

	for (size_t i = 0; i < scan->usages.count; i++) {
		struct mt_queue_usage *other = scan->usages.items[i];
		const double like =
			may_pair(sender, other) ? likeness(&sender->sent, &other->received) : 0;

		if (like > best_likeness) {
			best = other;
			best_likeness = like;
		}
	}
	if (best)
		connect_pair(sender, best, true);
}

/* Puts a usage at the head of the list of those that have the same key. */
static bool enlist(struct mt_map *lists, uint64_t a, uint64_t b, struct mt_queue_usage *usage)
{
	usage->next_alike = mt_map_get(lists, a, b);
	return mt_map_put(lists, a, b, usage);
}

static bool pair_equal_streams(const struct mt_scan *scan)
{
	struct mt_map receivers = { 0 };
	bool ok = true;

	for (size_t i = scan->usages.count; i-- && ok;) {
		struct mt_queue_usage *usage = scan->usages.items[i];

		if (is_open(usage) && usage->received.count)
			ok = enlist(&receivers, usage->received.digest, usage->queue->origin->run,
				    usage);
	}
	for (size_t i = 0; i < scan->usages.count && ok; i++) {
		struct mt_queue_usage *usage = scan->usages.items[i], *other;

		if (!is_open(usage) || !usage->sent.count)
			continue;
		other = mt_map_get(&receivers, usage->sent.digest, usage->queue->origin->run);
		while (other && !may_pair(usage, other))
			other = other->next_alike;
		if (other)
			connect_pair(usage, other, true);
	}
	mt_map_free(&receivers, NULL);
	return ok;
}

/* A log gives a QP that only receives no type, so that may be a datagram's destination too. */
static bool takes_datagrams(const struct mt_queue_usage *usage)
{
	return mt_usage_works(usage) && usage->received.count &&
	       (usage->type == MT_QP_UD ||
		(is_open(usage) && !usage->queue->attr && !usage->sends));
}

static bool route_datagrams(const struct mt_scan *scan)
{
	struct mt_map by_number = { 0 };
	bool ok = true;

	for (size_t i = scan->usages.count; i-- && ok;) {
		struct mt_queue_usage *usage = scan->usages.items[i];

		if (takes_datagrams(usage))
			ok = enlist(&by_number, usage->queue->number, usage->queue->origin->run,
				    usage);
	}
	for (size_t i = 0; i < scan->routes.count && ok; i++) {
		struct mt_datagram_route *route = scan->routes.items[i];
		struct mt_queue_usage *to;

		if (route->from->type != MT_QP_UD)
			continue;
		/* Hosts reuse numbers: take one that has receives left to account for, if any. */
		for (to = mt_map_get(&by_number, route->qpn, route->from->queue->origin->run); to;
		     to = to->next_alike) {
			if (to != route->from && to->explained < to->received.count)
				break;
		}
		route->to = to;
		if (to) {
			to->type = MT_QP_UD;
			to->explained += route->count;
		}
	}
	mt_map_free(&by_number, NULL);
	return ok;
}

int mt_pair(struct mt_scan *scan, struct mt_error *err)
{
	struct mt_queue_usage **const usages = scan->usages.items;
	size_t open = 0;

	for (size_t i = 0; i < scan->usages.count; i++) {
		if (mt_usage_works(usages[i]))
			usages[i]->type = type_of(usages[i]);
	}
	for (size_t i = 0; i < scan->usages.count; i++) {
		if (is_unpaired(usages[i]))
			pair_recorded(scan, usages[i]);
	}
	if (!route_datagrams(scan) || !pair_equal_streams(scan))
		return mt_fail_memory(err);
	for (size_t i = 0; i < scan->usages.count; i++)
		open += is_open(usages[i]);
	for (size_t i = 0; i < scan->usages.count && open <= LOOSE_MATCH_QUEUES_MAX; i++) {
		if (is_open(usages[i]))
			pair_loosely(scan, usages[i]);
	}
	return 0;
}
