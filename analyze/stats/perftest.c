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
	uint64_t qps, bytes;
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
	case MT_OP_SEND_IMM:
		return "send";
	case MT_OP_RDMA_WRITE:
	case MT_OP_RDMA_WRITE_IMM:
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

static bool find_pattern(const struct mt_summary *summary, struct pattern *pattern)
{
	const enum mt_direction direction = mt_summary_direction(summary);

	*pattern = (struct pattern){ .qps = summary->qp_count[direction] };
	for (size_t i = 0; i < summary->sizes.count; i++) {
		const struct mt_stats_row *row = summary->sizes.items[i];

		if (row->direction == direction && !row->unsized &&
		    row->min_bytes == row->max_bytes &&
		    100 * row->requests >= UNIFORM_PERCENT * summary->totals[direction].requests)
			pattern->row = row;
	}
	for (size_t i = 0; i < summary->qps.count && !pattern->type; i++)
		if (summary->qps.items[i]->direction == direction)
			pattern->type = summary->qps.items[i]->qp_type;
	if (!pattern->row || !pattern->qps || pattern->type > MT_QP_DC)
		return false;
	pattern->verb = verb_of(pattern->row->op);
	pattern->bytes = pattern->row->max_bytes;
	if (direction == MT_RECEIVED && pattern->type == MT_QP_UD && pattern->bytes >= GRH_BYTES)
		pattern->bytes -= GRH_BYTES;
	return pattern->verb && pattern->bytes;
}

static unsigned long long nearest_ratio(uint64_t total, uint64_t parts)
{
	return (total + parts / 2) / parts;
}

static void append_queue_options(struct mt_perftest *command, const struct pattern *pattern)
{
	const struct mt_stats_row *row = pattern->row;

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
	/* A ping-pong recorded at both ends has two QPs, and may post before it polls its last. */
	lat = row->depth_max && row->depth_max <= 2 && mt_row_mean_depth(row) < 1.5 &&
	      pattern.qps <= 2;
	append(&command, "ib_%s_%s", pattern.verb, lat ? "lat" : "bw");
	if (mt_op_traits(row->op) & MT_OP_IS_ATOMIC)
		append(&command, " -A %s",
		       row->op == MT_OP_ATOMIC_FA ? "FETCH_AND_ADD" : "CMP_AND_SWAP");
	else
		append(&command, " -s %llu", (unsigned long long)pattern.bytes);
	append(&command, " -n %llu",
	       MT_MAX(nearest_ratio(row->requests, pattern.qps), ITERATIONS_MIN));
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
