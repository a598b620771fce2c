#include "decode/skew.h"

#include <stdio.h>

#include "base/units.h"

#define SAMPLES 32
#define UNBOUNDED INT64_MAX
/* Times further out than this are damage, and sums of them would overflow. */
#define TIME_MAX_NS (INT64_C(1) << 52)

struct sample {
	int64_t at_ns;
	uint64_t length;
};

/*
 * Every stride-th message that a QP sent, or that it received. Both ends thin their messages out
 * alike, so the samples can be matched at the end, however far apart the clocks are.
 */
struct samples {
	struct sample *kept; /* SAMPLES of them, once there is a message */
	uint64_t messages;
	uint32_t stride_bits;
	bool ended; /* the count can no longer be trusted */
};

struct end {
	struct samples sent, received;
};

struct host {
	const struct mt_origin *origin;
	const struct edge *edges[2]; /* those from it, and those to it */
	uint32_t index;
	int64_t above_ns, below_ns; /* bounds on its clock less the first host's, and the reverse */
};

/* The clock of to, less that of from, is at most limit_ns. */
struct edge {
	uint32_t from, to;
	int64_t limit_ns;
	const struct edge *next[2]; /* with the same from; with the same to */
};

/* A host in one search. */
struct reach {
	int64_t ns;
	struct reach *next; /* whose edges are to be tried */
	uint32_t hops;
	bool is_queued;
};

struct mt_skew {
	struct mt_analysis analysis;
	MT_VEC(struct end) ends; /* by connection */
	MT_VEC(bool) seen; /* by origin */
	MT_VEC(struct host) hosts;
	struct mt_map by_name; /* a host's first origin */
	MT_VEC(uint32_t) host_of; /* by the index of such an origin */
	MT_VEC(struct edge) edges;
	struct reach *reached; /* by host */
	uint64_t matches;
	bool filtered, contradictory;
	struct mt_skew_summary summary;
};

static int start(void *self, struct mt_error *err)
{
	struct mt_skew *skew = self;
	const struct mt_filter *filter = skew->analysis.filter;

	(void)err;
	skew->filtered = filter && (filter->by_opcode || filter->errors || filter->has_from);
	return 0;
}

static void release(void *self)
{
	struct mt_skew *skew = self;

	for (size_t i = 0; i < skew->ends.capacity; i++) {
		free(skew->ends.items[i].sent.kept);
		free(skew->ends.items[i].received.kept);
	}
	free(skew->ends.items);
	free(skew->seen.items);
	free(skew->hosts.items);
	mt_map_free(&skew->by_name, NULL);
	free(skew->host_of.items);
	free(skew->edges.items);
	free(skew->reached);
}

static uint64_t hash_name(const struct mt_origin *origin, uint64_t seed)
{
	return mt_hash(origin->host, strlen(origin->host), seed);
}

static const struct host *find_host(const struct mt_skew *skew, const struct mt_origin *origin)
{
	const struct mt_origin *first =
		mt_map_get(&skew->by_name, hash_name(origin, 1), hash_name(origin, 2));

	return first ? &skew->hosts.items[skew->host_of.items[first->index]] : NULL;
}

static bool has_seen(const struct mt_skew *skew, const struct mt_origin *origin)
{
	return origin->index < skew->seen.capacity && skew->seen.items[origin->index];
}

static bool note_host(struct mt_skew *skew, const struct mt_origin *origin)
{
	struct host *host;

	if (has_seen(skew, origin))
		return true;
	if (!mt_vec_reserve(&skew->seen, (size_t)origin->index + 1))
		return false;
	skew->seen.items[origin->index] = true;
	/* The hosts of a capture are addresses, and all its times are from one clock. */
	if (!origin->host[0] || origin->method == MT_BY_PCAP || find_host(skew, origin))
		return true;
	host = mt_vec_reserve(&skew->host_of, (size_t)origin->index + 1) ?
		       mt_vec_push(&skew->hosts) :
		       NULL;
	if (!host)
		return false;
	*host = (struct host){ .origin = origin, .index = (uint32_t)skew->hosts.count - 1 };
	skew->host_of.items[origin->index] = host->index;
	return mt_map_put(&skew->by_name, hash_name(origin, 1), hash_name(origin, 2),
			  (void *)origin);
}

static void add_sample(struct samples *samples, int64_t at_ns, uint64_t length)
{
	const uint64_t message = samples->messages++;

	if (message & ((UINT64_C(1) << samples->stride_bits) - 1))
		return;
	if (message >> samples->stride_bits == SAMPLES) {
		for (size_t i = 0; i < SAMPLES / 2; i++)
			samples->kept[i] = samples->kept[2 * i];
		samples->stride_bits++;
	}
	samples->kept[message >> samples->stride_bits] = (struct sample){ at_ns, length };
}

static bool is_countable(const struct mt_queue *queue)
{
	return queue->attr && (queue->type == MT_QP_RC || queue->type == MT_QP_UC) &&
	       queue->origin->host[0];
}

static int on_retired(void *self, const struct mt_request *request, struct mt_error *err)
{
	struct mt_skew *skew = self;
	const struct mt_connection *connection = request->connection;
	const struct mt_queue *queue = request->queue;
	const bool receive = request->work.op == MT_OP_RECV;
	const int64_t at_ns = receive ? request->poll_ns : request->post_ns;
	struct samples *samples;
	struct end *end;

	if (mt_unlikely(!has_seen(skew, queue->origin)) && !note_host(skew, queue->origin))
		return mt_fail_memory(err);
	if (skew->filtered || !connection || connection->peer_qpn == MT_NO_NUMBER ||
	    !is_countable(queue) || !(receive || mt_op_traits(request->work.op) & MT_OP_TAKES_RECV))
		return 0;
	if (!mt_vec_reserve(&skew->ends, (size_t)connection->index + 1))
		return mt_fail_memory(err);
	end = &skew->ends.items[connection->index];
	samples = receive ? &end->received : &end->sent;
	if (!samples->kept)
		samples->kept = calloc(SAMPLES, sizeof(*samples->kept));
	if (!samples->kept)
		return mt_fail_memory(err);
	samples->ended |= mt_join_gaps(skew->analysis.join) ||
			  request->status != MT_STATUS_SUCCESS || at_ns < -TIME_MAX_NS ||
			  at_ns > TIME_MAX_NS;
	if (!samples->ended)
		add_sample(samples, at_ns, request->work.length);
	return 0;
}

/* The least time from post to poll by the two clocks, or UNBOUNDED. Adds to *matches. */
static int64_t least_transit(const struct samples *sent, const struct samples *received,
			     uint64_t *matches)
{
	const uint64_t stride = UINT64_C(1) << MT_MAX(sent->stride_bits, received->stride_bits);
	const uint64_t messages = MT_MIN(sent->messages, received->messages);
	int64_t least_ns = UNBOUNDED;

	for (uint64_t i = 0; i < messages; i += stride) {
		const struct sample *post = &sent->kept[i >> sent->stride_bits];
		const struct sample *poll = &received->kept[i >> received->stride_bits];

		if (post->length != poll->length)
			return UNBOUNDED;
		least_ns = MT_MIN(least_ns, poll->at_ns - post->at_ns);
	}
	*matches += MT_DIV_UP(messages, stride);
	return least_ns;
}

static bool add_edge(struct mt_skew *skew, struct mt_map *by_pair, struct edge edge)
{
	struct edge *known = mt_map_get(by_pair, edge.from, edge.to);

	if (known) {
		known->limit_ns = MT_MIN(known->limit_ns, edge.limit_ns);
		return true;
	}
	known = &skew->edges.items[skew->edges.count++];
	*known = edge;
	return mt_map_put(by_pair, edge.from, edge.to, known);
}

static const struct end *end_of(const struct mt_skew *skew, const struct mt_connection *connection)
{
	const struct end *end = connection->index < skew->ends.capacity ?
					&skew->ends.items[connection->index] :
					NULL;

	return end && (end->sent.kept || end->received.kept) ? end : NULL;
}

static bool match_connections(struct mt_skew *skew, const struct mt_join *join)
{
	struct mt_map by_pair = { 0 };
	/* Reserved at once, since the map points into it. */
	bool ok = mt_vec_reserve(&skew->edges, mt_join_connection_count(join));

	for (size_t i = 0; ok && i < mt_join_connection_count(join); i++) {
		const struct mt_connection *connection = mt_join_connection(join, i);
		const struct end *near = end_of(skew, connection), *far;
		const struct mt_queue *peer = mt_recorded_peer(connection);
		const struct host *from, *to;
		int64_t limit_ns;

		/* Counts agree only between two ends that started together. */
		if (!near || !peer || !connection->reverse ||
		    connection->reverse->reverse != connection)
			continue;
		far = end_of(skew, connection->reverse);
		from = find_host(skew, connection->queue->origin);
		to = find_host(skew, peer->origin);
		if (!far || !from || !to || from == to)
			continue;
		limit_ns = least_transit(&near->sent, &far->received, &skew->matches);
		if (limit_ns != UNBOUNDED)
			ok = add_edge(skew, &by_pair,
				      (struct edge){ .from = from->index,
						     .to = to->index,
						     .limit_ns = limit_ns });
	}
	mt_map_free(&by_pair, NULL);
	return ok;
}

static void link_edges(struct mt_skew *skew)
{
	for (size_t i = 0; i < skew->hosts.count; i++)
		skew->hosts.items[i].edges[0] = skew->hosts.items[i].edges[1] = NULL;
	for (size_t i = 0; i < skew->edges.count; i++) {
		struct edge *edge = &skew->edges.items[i];

		for (size_t reverse = 0; reverse < 2; reverse++) {
			struct host *near = &skew->hosts.items[reverse ? edge->to : edge->from];

			edge->next[reverse] = near->edges[reverse];
			near->edges[reverse] = edge;
		}
	}
}

/*
 * Bellman-Ford, over the hosts whose bound has changed: leaves in reached the tightest bound on
 * each clock less that of first, or with reverse on first's less each. False if no constant offsets
 * satisfy all the bounds.
 */
static bool search(const struct mt_skew *skew, uint32_t first, bool reverse)
{
	struct reach *const reached = skew->reached, *last = &reached[first];

	for (size_t i = 0; i < skew->hosts.count; i++)
		reached[i] = (struct reach){ .ns = i == first ? 0 : UNBOUNDED };
	for (struct reach *near = last; near; near = near->next) {
		const struct edge *edge = skew->hosts.items[near - reached].edges[reverse];

		near->is_queued = false;
		for (; edge; edge = edge->next[reverse]) {
			struct reach *far = &reached[reverse ? edge->from : edge->to];

			if (near->ns + edge->limit_ns >= far->ns)
				continue;
			far->ns = near->ns + edge->limit_ns;
			far->hops = near->hops + 1;
			if (far->hops == skew->hosts.count || llabs(far->ns) > 4 * TIME_MAX_NS)
				return false;
			if (far->is_queued)
				continue;
			far->is_queued = true;
			far->next = NULL;
			last = last->next = far;
		}
	}
	return true;
}

static void bound_hosts(struct mt_skew *skew)
{
	struct host *const hosts = skew->hosts.items;
	struct mt_skew_summary *summary = &skew->summary;

	skew->contradictory = !search(skew, 0, false);
	for (size_t i = 0; i < skew->hosts.count; i++)
		hosts[i].above_ns = skew->reached[i].ns;
	skew->contradictory |= !search(skew, 0, true);
	summary->known = !skew->contradictory;
	for (size_t i = 0; i < skew->hosts.count; i++) {
		hosts[i].below_ns = skew->reached[i].ns;
		summary->known &= hosts[i].above_ns != UNBOUNDED && hosts[i].below_ns != UNBOUNDED;
	}

	/* The most by which any one clock may be ahead of any other. */
	int64_t above_ns = hosts[0].above_ns, below_ns = hosts[0].below_ns;

	for (size_t i = 1; summary->known && i < skew->hosts.count; i++) {
		summary->within_ns = MT_MAX(summary->within_ns, hosts[i].above_ns + below_ns);
		summary->within_ns = MT_MAX(summary->within_ns, above_ns + hosts[i].below_ns);
		above_ns = MT_MAX(above_ns, hosts[i].above_ns);
		below_ns = MT_MAX(below_ns, hosts[i].below_ns);
	}
}

static const char *why_unknown(const struct mt_skew *skew, const struct mt_join *join)
{
	if (skew->filtered)
		return "the filters hide messages that would have to be counted";
	if (skew->contradictory)
		return "no constant offset fits the matched sends and receives, so a clock drifted or "
		       "was set";
	if (mt_join_gaps(join))
		return "entries are missing, so sends cannot be matched to receives";
	return "that takes sends and their receives in both directions, recorded at both ends";
}

static void describe(struct mt_skew *skew, const struct mt_join *join)
{
	struct mt_skew_summary *summary = &skew->summary;
	const struct host *hosts = skew->hosts.items;

	if (!summary->known)
		snprintf(
			summary->text, sizeof(summary->text),
			"How well the clocks of the %u hosts agree is unknown: %s. Times on different "
			"hosts may not be comparable.",
			summary->hosts, why_unknown(skew, join));
	else if (summary->hosts == 2)
		snprintf(
			summary->text, sizeof(summary->text),
			"The clocks of the 2 hosts agree within %s: that of %.64s less that of %.64s is "
			"between %s and %s, by %s matched messages.",
			mt_show_ns((double)summary->within_ns).text, hosts[1].origin->host,
			hosts[0].origin->host, mt_show_ns((double)-hosts[1].below_ns).text,
			mt_show_ns((double)hosts[1].above_ns).text,
			mt_show_count(skew->matches).text);
	else
		snprintf(summary->text, sizeof(summary->text),
			 "The clocks of the %u hosts agree within %s, by %s matched messages.",
			 summary->hosts, mt_show_ns((double)summary->within_ns).text,
			 mt_show_count(skew->matches).text);
}

static int update(void *self, struct mt_error *err)
{
	struct mt_skew *skew = self;
	const struct mt_join *join = skew->analysis.join;

	/* A host that only answered writes and reads has queues but no request. */
	for (size_t i = 0; i < mt_join_queue_count(join); i++) {
		if (!note_host(skew, mt_join_queue(join, i)->origin))
			return mt_fail_memory(err);
	}
	skew->summary = (struct mt_skew_summary){ .hosts = (uint32_t)skew->hosts.count };
	skew->edges.count = skew->matches = 0;
	if (skew->hosts.count < 2)
		return 0;
	free(skew->reached);
	skew->reached = calloc(skew->hosts.count, sizeof(*skew->reached));
	if (!skew->reached || !match_connections(skew, join))
		return mt_fail_memory(err);
	link_edges(skew);
	bound_hosts(skew);
	describe(skew, join);
	return 0;
}

const struct mt_analysis_ops mt_skew_analysis = {
	.state_bytes = sizeof(struct mt_skew),
	.start = start,
	.retired = on_retired,
	.update = update,
	.release = release,
};

const struct mt_skew_summary *mt_skew_summary(const struct mt_analysis *analysis)
{
	return &((const struct mt_skew *)analysis)->summary;
}

bool mt_skew_offset(const struct mt_analysis *analysis, const struct mt_origin *from,
		    const struct mt_origin *to, struct mt_offset *offset)
{
	const struct mt_skew *skew = (const struct mt_skew *)analysis;
	const struct host *near = find_host(skew, from);
	const struct host *far = find_host(skew, to);
	int64_t high_ns;

	if (from == to || (from->host[0] && !strcmp(from->host, to->host))) {
		*offset = (struct mt_offset){ 0, 0 };
		/* A kernel log counts from boot, and a trace of the same host from 1970. */
		return !((from->flags ^ to->flags) & MT_UPTIME);
	}
	if (!near || !far || !skew->reached || skew->hosts.count != skew->summary.hosts ||
	    (from->flags | to->flags) & MT_UPTIME || !search(skew, near->index, false))
		return false;
	high_ns = skew->reached[far->index].ns;
	if (high_ns == UNBOUNDED || !search(skew, near->index, true) ||
	    skew->reached[far->index].ns == UNBOUNDED)
		return false;
	*offset = (struct mt_offset){ -skew->reached[far->index].ns, high_ns };
	return true;
}
