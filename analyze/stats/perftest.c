#include "analyze/stats/perftest.h"

#include <stdarg.h>
#include <stdio.h>

#define UNIFORM_PERCENT 95
#define GRH_BYTES 40
#define ITERATIONS_MIN 5
#define CQ_MOD_MAX 1024

struct pattern {
	const struct mt_stats_row *row;
	const char *verb;
	enum mt_qp_type type;
	uint64_t bytes;
	uint64_t qps, requests; /* of one end; of one QP */
	bool both_ways;
	bool one_way; /* the input would show it if both ends sent */
};

static void append(struct mt_perftest *command, const char *format, ...) MT_PRINTF(2, 3);

static void append(struct mt_perftest *command, const char *format, ...)
{
	const size_t used = strlen(command->text);
	va_list args;

	va_start(args, format);
	vsnprintf(command->text + used, sizeof(command->text) - used, format, args);
	va_end(args);
}

static const char *verb_of(enum mt_op op)
{
	switch (op) {
	case MT_OP_SEND:
		return "send";
	case MT_OP_RDMA_WRITE:
		return "write";
	case MT_OP_RDMA_READ:
		return "read";
	case MT_OP_ATOMIC_CS:
	case MT_OP_ATOMIC_FA:
		return "atomic";
	default:
		return NULL;
	}
}

static unsigned long long nearest_ratio(uint64_t total, uint64_t parts)
{
	return (total + parts / 2) / parts;
}

static bool is_most(uint64_t part, uint64_t whole)
{
	return 100 * (double)part >= UNIFORM_PERCENT * (double)whole;
}

/* The one opcode and length of nearly all requests and bytes, if perftest can post the like. */
static const struct mt_stats_row *find_uniform(const struct mt_summary *summary,
					       enum mt_direction direction)
{
	const struct mt_stats_row *total = &summary->totals[direction];

	for (size_t i = 0; i < summary->sizes.count; i++) {
		const struct mt_stats_row *row = summary->sizes.items[i];

		if (row->direction == direction && !row->unsized &&
		    row->min_bytes == row->max_bytes && is_most(row->requests, total->requests) &&
		    is_most(row->bytes, total->bytes))
			return verb_of(row->op) && row->sges <= row->requests && !row->fenced ?
				       row :
				       NULL;
	}
	return NULL;
}

static int by_queue(const void *key, const void *item)
{
	const struct mt_stats_row *left = key, *right = *(struct mt_stats_row *const *)item;

	if (left->direction != right->direction)
		return left->direction < right->direction ? -1 : 1;
	return (left->queue_index > right->queue_index) - (left->queue_index < right->queue_index);
}

static uint64_t bytes_of(const struct mt_summary *summary, enum mt_direction direction,
			 uint32_t queue_index)
{
	const struct mt_stats_row key = { .direction = direction, .queue_index = queue_index };
	struct mt_stats_row *const *found = bsearch(&key, summary->qps.items, summary->qps.count,
						    sizeof(struct mt_stats_row *), by_queue);

	return found ? (*found)->bytes : 0;
}

/* What the sending QPs have in common. */
struct senders {
	const struct mt_stats_row *first;
	const struct mt_origin *ends[2];
	uint64_t count, least, most; /* least and most are of one QP's requests */
	uint64_t of_first_end, with_peer;
	uint64_t paired; /* its peer sends as much */
	uint64_t answered; /* it has no recorded peer, but receives as much */
};

static bool add_end(struct senders *senders, const struct mt_origin *origin)
{
	if (!origin || origin == senders->ends[0] || origin == senders->ends[1])
		return true;
	if (senders->ends[1])
		return false;
	senders->ends[senders->ends[0] != NULL] = origin;
	return true;
}

/* False if perftest has no such QPs: they are of several types, or of more than two processes. */
static bool add_sender(const struct mt_summary *summary, const struct mt_stats_row *qp,
		       struct senders *senders)
{
	uint64_t back = 0;

	if (qp->direction == MT_SENT)
		back = qp->peer ? bytes_of(summary, MT_SENT, qp->peer_queue_index) :
				  bytes_of(summary, MT_RECEIVED, qp->queue_index);
	if (!senders->first)
		*senders = (struct senders){ .first = qp, .least = qp->requests };
	senders->count++;
	senders->least = MT_MIN(senders->least, qp->requests);
	senders->most = MT_MAX(senders->most, qp->requests);
	senders->of_first_end += qp->origin == senders->first->origin;
	senders->with_peer += qp->peer != NULL;
	if (back > qp->bytes / 2 && qp->peer)
		senders->paired++;
	else if (back > qp->bytes / 2)
		senders->answered++;
	else if (back > qp->bytes / 20)
		return false;
	return qp->qp_type == senders->first->qp_type && add_end(senders, qp->origin) &&
	       add_end(senders, qp->peer);
}

/* Packets show no peer, but their addresses do. */
static bool are_opposite_flows(const struct mt_origin *const ends[2])
{
	return ends[1] && *mt_origin_destination(ends[0]) &&
	       !strcmp(mt_origin_destination(ends[0]), ends[1]->host) &&
	       !strcmp(mt_origin_destination(ends[1]), ends[0]->host);
}

/* Either one end sends on every connection, or both ends do on every one. */
static bool count_qps(const struct senders *senders, struct pattern *pattern)
{
	const uint64_t count = senders->count;
	const bool one_end = senders->of_first_end == count;
	const bool answered = senders->answered == count;

	if (senders->paired == count || (2 * senders->of_first_end == count &&
					 (answered || are_opposite_flows(senders->ends)))) {
		pattern->both_ways = true;
		pattern->qps = count / 2;
		return pattern->qps;
	}
	pattern->both_ways = answered;
	pattern->qps = count;
	return one_end && !senders->paired && (answered || !senders->answered);
}

static bool find_pattern(const struct mt_summary *summary, struct pattern *pattern)
{
	const enum mt_direction direction = mt_summary_direction(summary);
	const struct mt_stats_row *row = find_uniform(summary, direction);
	struct senders senders = { 0 };

	if (!row || summary->qps_cut)
		return false;
	for (size_t i = 0; i < summary->qps.count; i++)
		if (summary->qps.items[i]->direction == direction &&
		    !add_sender(summary, summary->qps.items[i], &senders))
			return false;
	if (!senders.first)
		return false;
	*pattern = (struct pattern){
		.row = row,
		.verb = verb_of(row->op),
		.type = senders.first->qp_type,
		.bytes = row->max_bytes,
		.requests = nearest_ratio(row->requests, senders.count),
		.one_way = senders.with_peer || row->op == MT_OP_SEND,
	};
	if (direction == MT_RECEIVED && pattern->type == MT_QP_UD && pattern->bytes >= GRH_BYTES)
		pattern->bytes -= GRH_BYTES;
	return pattern->bytes && pattern->type <= MT_QP_DC && pattern->requests >= ITERATIONS_MIN &&
	       is_most(senders.least, senders.most) && count_qps(&senders, pattern);
}

/* The latency tests of reads and atomics have one active end. The others are a ping-pong. */
static bool is_latency_test(const struct pattern *pattern)
{
	const struct mt_stats_row *row = pattern->row;

	/* A ping-pong may post before it polls its last. */
	if (!row->depth_max || row->depth_max > 2 || mt_row_mean_depth(row) >= 1.5 ||
	    pattern->qps > 1)
		return false;
	if (mt_op_traits(row->op) & MT_OP_WRITES_LOCAL)
		return !pattern->both_ways;
	return pattern->both_ways || !pattern->one_way;
}

static void append_queue_options(struct mt_perftest *command, const struct pattern *pattern)
{
	const struct mt_stats_row *row = pattern->row;

	if (pattern->both_ways)
		append(command, " -b");
	if (pattern->qps > 1)
		append(command, " -q %llu", (unsigned long long)pattern->qps);
	if (row->depth_max)
		append(command, " -t %llu", (unsigned long long)row->depth_max);
	if (row->signaled)
		append(command, " -Q %llu",
		       MT_MIN(nearest_ratio(row->flagged, row->signaled), CQ_MOD_MAX));
	if (row->doorbells && nearest_ratio(row->batched, row->doorbells) > 1)
		append(command, " -l %llu", nearest_ratio(row->batched, row->doorbells));
}

/* Only where all QPs agree, which is when the value is a plain number. */
static void append_fact(struct mt_perftest *command, const struct mt_summary *summary,
			const char *name, const char *option)
{
	const char *value = mt_environment_value(&summary->environment, name);

	if (!value[strspn(value, "0123456789")] && *value > '0')
		append(command, " %s %.10s", option, value);
}

struct mt_perftest mt_nearest_perftest(const struct mt_summary *summary)
{
	struct mt_perftest command = { "" };
	struct pattern pattern;
	const struct mt_stats_row *row;
	bool lat;

	if (!find_pattern(summary, &pattern))
		return command;
	row = pattern.row;
	lat = is_latency_test(&pattern);
	append(&command, "ib_%s_%s", pattern.verb, lat ? "lat" : "bw");
	if (mt_op_traits(row->op) & MT_OP_IS_ATOMIC)
		append(&command, " -A %s",
		       row->op == MT_OP_ATOMIC_FA ? "FETCH_AND_ADD" : "CMP_AND_SWAP");
	else
		append(&command, " -s %llu", (unsigned long long)pattern.bytes);
	append(&command, " -n %llu", (unsigned long long)pattern.requests);
	if (pattern.type > MT_QP_RC)
		append(&command, " -c %s", mt_qp_type_name(pattern.type));
	if (!lat)
		append_queue_options(&command, &pattern);
	if (2 * row->inlined > row->requests)
		append(&command, " -I %llu", (unsigned long long)pattern.bytes);
	else if (lat && !(mt_op_traits(row->op) & MT_OP_WRITES_LOCAL))
		append(&command, " -I 0");
	append_fact(&command, summary, "qp_mtu", "-m");
	if (mt_op_traits(row->op) & MT_OP_WRITES_LOCAL)
		append_fact(&command, summary, "qp_max_rd_atomic", "-o");
	return command;
}
