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
	uint32_t index;
	int64_t above_ns, below_ns; /* bounds on its clock less the first host's, and the reverse */
};

/* The clock of to, less that of from, is at most limit_ns. */
struct edge {
	uint32_t from, to;
	int64_t limit_ns;
};

struct mt_skew {
	struct mt_analysis analysis;
	MT_VEC(struct end) ends; /* by connection */
	MT_VEC(bool) seen; /* by origin */
	MT_VEC(struct host) hosts;
	MT_VEC(struct edge) edges;
	int64_t *distances; /* room for one search */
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
	free(skew->edges.items);
	free(skew->distances);
}

static const struct host *find_host(const struct mt_skew *skew, const struct mt_origin *origin)
{
	for (size_t i = 0; i < skew->hosts.count; i++) {
		if (!strcmp(skew->hosts.items[i].origin->host, origin->host))
			return &skew->hosts.items[i];
	}
	return NULL;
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
	host = mt_vec_push(&skew->hosts);
	if (!host)
		return false;
	*host = (struct host){ .origin = origin, .index = (uint32_t)skew->hosts.count - 1 };
	return true;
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
				      (struct edge){ from->index, to->index, limit_ns });
	}
	mt_map_free(&by_pair, NULL);
	return ok;
}

/*
 * Bellman-Ford: leaves in distances the tightest bound on each clock less that of start, or with
 * reverse on start's less each. False if no constant offsets satisfy all the bounds.
 */
static bool search(const struct mt_skew *skew, uint32_t first, bool reverse)
{
	int64_t *const distances = skew->distances;
	bool changed = true;

	for (size_t i = 0; i < skew->hosts.count; i++)
		distances[i] = i == first ? 0 : UNBOUNDED;
	for (size_t round = 0; changed && round < skew->hosts.count; round++) {
		changed = false;
		for (size_t i = 0; i < skew->edges.count; i++) {
			const struct edge *edge = &skew->edges.items[i];
			const int64_t near_ns = distances[reverse ? edge->to : edge->from];
			int64_t *far_ns = &distances[reverse ? edge->from : edge->to];

			if (near_ns == UNBOUNDED || near_ns + edge->limit_ns >= *far_ns)
				continue;
			*far_ns = near_ns + edge->limit_ns;
			if (llabs(*far_ns) > 4 * TIME_MAX_NS)
				return false;
			changed = true;
		}
	}
	return !changed;
}

static void bound_hosts(struct mt_skew *skew)
{
	struct host *const hosts = skew->hosts.items;
	struct mt_skew_summary *summary = &skew->summary;

	skew->contradictory = !search(skew, 0, false);
	for (size_t i = 0; i < skew->hosts.count; i++)
		hosts[i].above_ns = skew->distances[i];
	skew->contradictory |= !search(skew, 0, true);
	summary->known = !skew->contradictory;
	for (size_t i = 0; i < skew->hosts.count; i++) {
		hosts[i].below_ns = skew->distances[i];
		summary->known &= hosts[i].above_ns != UNBOUNDED && hosts[i].below_ns != UNBOUNDED;
	}
	for (size_t i = 0; summary->known && i < skew->hosts.count; i++) {
		for (size_t j = 0; j < skew->hosts.count; j++) {
			if (i != j)
				summary->within_ns = MT_MAX(summary->within_ns,
							    hosts[i].above_ns + hosts[j].below_ns);
		}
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
	free(skew->distances);
	skew->distances = calloc(skew->hosts.count, sizeof(*skew->distances));
	if (!skew->distances || !match_connections(skew, join))
		return mt_fail_memory(err);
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
	if (!near || !far || !skew->distances || skew->hosts.count != skew->summary.hosts ||
	    (from->flags | to->flags) & MT_UPTIME || !search(skew, near->index, false))
		return false;
	high_ns = skew->distances[far->index];
	if (high_ns == UNBOUNDED || !search(skew, near->index, true) ||
	    skew->distances[far->index] == UNBOUNDED)
		return false;
	*offset = (struct mt_offset){ -skew->distances[far->index], high_ns };
	return true;
}
