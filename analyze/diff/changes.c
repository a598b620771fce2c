#include "analyze/diff/changes.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "trace/schema.h"

static bool add_count(struct mt_count_changes *list, uint64_t base, uint64_t next,
		      const char *format, ...) MT_PRINTF(4, 5);

static bool add_count(struct mt_count_changes *list, uint64_t base, uint64_t next,
		      const char *format, ...)
{
	struct mt_count_change *change;
	va_list args;

	if (base == next)
		return true;
	change = mt_vec_push(list);
	if (!change)
		return false;
	change->base = base;
	change->next = next;
	va_start(args, format);
	vsnprintf(change->name, sizeof(change->name), format, args);
	va_end(args);
	return true;
}

static bool change_facts(struct mt_comparison *comparison)
{
	const struct mt_environment *base = &comparison->base->environment;
	const struct mt_environment *next = &comparison->next->environment;
	/* What a log or a capture does not hold is no difference. */
	const bool both_whole =
		mt_environment_is_recorded(base) && mt_environment_is_recorded(next);
	size_t i = 0, j = 0;

	while (i < base->facts.count || j < next->facts.count) {
		struct mt_fact_change change = { 0 };
		int order = i < base->facts.count ? -1 : 1;

		if (i < base->facts.count && j < next->facts.count)
			order = strcmp(base->facts.items[i].name, next->facts.items[j].name);
		if (order <= 0) {
			change.name = base->facts.items[i].name;
			change.base = base->facts.items[i++].value;
		}
		if (order >= 0) {
			change.name = next->facts.items[j].name;
			change.next = next->facts.items[j++].value;
		}
		if (order ? !both_whole : !strcmp(change.base, change.next))
			continue;
		if (!mt_vec_reserve(&comparison->environment, comparison->environment.count + 1))
			return false;
		comparison->environment.items[comparison->environment.count++] = change;
	}
	return true;
}

bool mt_changes_of_environment(struct mt_comparison *comparison)
{
	const struct mt_environment *base = &comparison->base->environment;
	const struct mt_environment *next = &comparison->next->environment;

	for (size_t i = 0, j = 0; i < base->counters.count && j < next->counters.count;) {
		const struct mt_counter *left = &base->counters.items[i];
		const struct mt_counter *right = &next->counters.items[j];
		const int order = strcmp(left->name, right->name);

		if (!order && !add_count(&comparison->counters, left->increase, right->increase,
					 "%s", left->name))
			return false;
		i += order <= 0;
		j += order >= 0;
	}
	return change_facts(comparison);
}

static uint64_t errors_of(const struct mt_summary *summary, uint32_t status)
{
	uint64_t count = 0;

	for (size_t i = 0; i < summary->errors.count; i++)
		if (summary->errors.items[i].status == status)
			count += summary->errors.items[i].count;
	return count;
}

static const char *or_unknown(const char *name)
{
	return name ? name : "unknown";
}

bool mt_changes_of_events(struct mt_comparison *comparison)
{
	const struct mt_summary *base = comparison->base, *next = comparison->next;
	struct mt_count_changes *list = &comparison->events;
	bool ok = true;

	for (uint32_t i = 0; i <= MT_STATUS_NONE; i++)
		ok = ok && add_count(list, errors_of(base, i), errors_of(next, i), "error %s",
				     i == MT_STATUS_NONE ? "unknown" : mt_status_name(i));
	for (uint32_t i = 1; i < MT_WIRE_EVENT_COUNT; i++)
		ok = ok && add_count(list, base->wire_events[i].count, next->wire_events[i].count,
				     "wire %s", or_unknown(mt_wire_event_name(i)));
	for (uint32_t i = 0; i < MT_ASYNC_TYPES; i++)
		ok = ok && add_count(list, base->async_events[i], next->async_events[i], "event %s",
				     or_unknown(mt_async_event_name(i)));
	for (uint32_t i = 0; i < MT_LOSS_COUNT; i++)
		ok = ok && add_count(list, base->losses[i].records, next->losses[i].records,
				     "loss %s", or_unknown(mt_loss_name(i)));
	return ok &&
	       add_count(list, base->notes.lost_entries, next->notes.lost_entries, "lost entries");
}

static int order_sizes(const struct mt_stats_row *a, const struct mt_stats_row *b)
{
	if (a->op != b->op)
		return a->op < b->op ? -1 : 1;
	return (int)a->size_class - (int)b->size_class;
}

/* The rows of one direction, which lie together. */
static struct mt_stats_rows rows_of(const struct mt_stats_rows *all, enum mt_direction direction)
{
	struct mt_stats_rows rows = { 0 };

	for (size_t i = 0; i < all->count; i++)
		if (all->items[i]->direction == direction && !rows.count++)
			rows.items = all->items + i;
	return rows;
}

/* Takes the next size of either list, or of both. A list that lacks it gives NULL. */
static bool next_size_pair(struct mt_stats_rows *base, struct mt_stats_rows *next,
			   struct mt_row_pair *pair)
{
	int order = base->count ? -1 : 1;

	if (!base->count && !next->count)
		return false;
	if (base->count && next->count)
		order = order_sizes(base->items[0], next->items[0]);
	*pair = (struct mt_row_pair){ 0 };
	if (order <= 0) {
		pair->base = *base->items++;
		base->count--;
	}
	if (order >= 0) {
		pair->next = *next->items++;
		next->count--;
	}
	return true;
}

/* Two rows of one class share a line if both are ranges, or both have the same one length. */
static bool reads_alike(const struct mt_stats_row *a, const struct mt_stats_row *b)
{
	if (a->min_bytes < a->max_bytes && b->min_bytes < b->max_bytes)
		return true;
	return a->min_bytes == b->min_bytes && a->max_bytes == b->max_bytes;
}

static bool change_sizes(struct mt_comparison *comparison, enum mt_direction of_base,
			 enum mt_direction of_next)
{
	struct mt_stats_rows base = rows_of(&comparison->base->sizes, of_base);
	struct mt_stats_rows next = rows_of(&comparison->next->sizes, of_next);
	const char *verb = of_base == MT_RECEIVED ? " received" : "";
	struct mt_count_changes *list = &comparison->work;
	struct mt_row_pair pair;
	bool ok = true;

	while (ok && next_size_pair(&base, &next, &pair)) {
		if (pair.base && pair.next && reads_alike(pair.base, pair.next)) {
			ok = add_count(list, pair.base->requests, pair.next->requests, "%s%s",
				       mt_row_label(pair.base, false).text, verb);
			continue;
		}
		if (pair.base)
			ok = add_count(list, pair.base->requests, 0, "%s%s",
				       mt_row_label(pair.base, false).text, verb);
		if (pair.next && ok)
			ok = add_count(list, 0, pair.next->requests, "%s%s",
				       mt_row_label(pair.next, false).text, verb);
	}
	return ok;
}

static bool change_direction(struct mt_comparison *comparison, enum mt_direction of_base,
			     enum mt_direction of_next)
{
	const struct mt_stats_row *base = &comparison->base->totals[of_base];
	const struct mt_stats_row *next = &comparison->next->totals[of_next];
	const char *verb = of_base == MT_RECEIVED ? " received" : "";
	struct mt_count_changes *list = &comparison->work;
	bool ok = add_count(list, comparison->base->qp_count[of_base],
			    comparison->next->qp_count[of_next], "QPs%s",
			    *verb ? " receiving" : "") &&
		  add_count(list, base->requests, next->requests, "requests%s", verb);

	if (!base->unsized && !next->unsized)
		ok = ok && add_count(list, base->bytes, next->bytes, "bytes%s", verb);
	if (base->flagged == base->requests && next->flagged == next->requests)
		ok = ok && add_count(list, base->signaled, next->signaled, "signaled") &&
		     add_count(list, base->inlined, next->inlined, "inline") &&
		     add_count(list, base->fenced, next->fenced, "fenced") &&
		     add_count(list, base->sges, next->sges, "SGEs");
	if (base->batched == base->requests && next->batched == next->requests)
		ok = ok && add_count(list, base->doorbells, next->doorbells, "doorbells");
	return ok && change_sizes(comparison, of_base, of_next);
}

static enum mt_direction outgoing(const struct mt_summary *summary)
{
	return mt_summary_direction(summary) == MT_ON_WIRE ? MT_ON_WIRE : MT_SENT;
}

bool mt_changes_of_work(struct mt_comparison *comparison)
{
	return change_direction(comparison, outgoing(comparison->base),
				outgoing(comparison->next)) &&
	       change_direction(comparison, MT_RECEIVED, MT_RECEIVED);
}

static bool is_mostly_serviced(const struct mt_stats_row *row)
{
	return row->serviced > row->period.requests / 2;
}

/*
 * The time that a row's requests would have saved at the base's speed. Service time is what they
 * took themselves. Latency is also what they waited behind, or what they completed.
 */
static double growth_ns(const struct mt_row_pair *pair, bool has_latencies)
{
	const enum mt_interval interval = mt_row_latency(pair->base);
	double growth;

	if (mt_row_is_covering(pair->base))
		return 0;
	if (is_mostly_serviced(pair->base) && is_mostly_serviced(pair->next))
		return (double)pair->next->period.requests *
		       (mt_row_mean_service_ns(pair->next) - mt_row_mean_service_ns(pair->base));
	if (interval != MT_INTERVAL_COUNT && pair->next->intervals[interval].count)
		return (double)pair->next->intervals[interval].count *
		       ((double)mt_hist_percentile(&pair->next->intervals[interval], 50) -
			(double)mt_hist_percentile(&pair->base->intervals[interval], 50));
	growth = mt_row_duration_ns(pair->next) - mt_row_duration_ns(pair->base);
	return has_latencies || isnan(growth) ? 0 : growth;
}

/* Something to sort, with its keys worked out once. */
struct ranked {
	double first;
	uint64_t second, third;
	struct mt_row_pair pair;
};

static int by_rank(const void *a, const void *b)
{
	const struct ranked *left = a, *right = b;

	if (left->first != right->first)
		return left->first < right->first ? -1 : 1;
	if (left->second != right->second)
		return left->second < right->second ? -1 : 1;
	return (left->third > right->third) - (left->third < right->third);
}

static bool sort_by_growth(struct mt_row_pairs *pairs, bool has_latencies)
{
	struct ranked *ranks = calloc(pairs->count + 1, sizeof(*ranks));

	if (!ranks)
		return false;
	for (size_t i = 0; i < pairs->count; i++)
		ranks[i] = (struct ranked){ -growth_ns(&pairs->items[i], has_latencies), i, 0,
					    pairs->items[i] };
	qsort(ranks, pairs->count, sizeof(*ranks), by_rank);
	for (size_t i = 0; i < pairs->count; i++)
		pairs->items[i] = ranks[i].pair;
	free(ranks);
	return true;
}

static bool add_pair(struct mt_row_pairs *pairs, const struct mt_stats_row *base,
		     const struct mt_stats_row *next)
{
	struct mt_row_pair *pair = mt_vec_push(pairs);

	if (pair)
		*pair = (struct mt_row_pair){ base, next };
	return pair;
}

/* By their work, if that is the same; then by the job's rank, and the order of appearance. */
static struct ranked *rank_qps(const struct mt_stats_rows *rows, bool by_work)
{
	struct ranked *ranks = calloc(rows->count + 1, sizeof(*ranks));

	if (!ranks)
		return NULL;
	for (size_t i = 0; i < rows->count; i++) {
		const struct mt_stats_row *row = rows->items[i];

		ranks[i].second = by_work ? mt_mix64(row->requests) + row->bytes : 0;
		ranks[i].third = (uint64_t)(uint32_t)row->origin->rank << 32 | i;
		ranks[i].pair.base = row;
	}
	qsort(ranks, rows->count, sizeof(*ranks), by_rank);
	return ranks;
}

/* QP numbers differ from run to run, so they play no part. */
static bool pair_qps(struct mt_comparison *comparison)
{
	const struct mt_row_pair *totals = &comparison->totals;
	const struct mt_stats_rows base = rows_of(&comparison->base->qps, totals->base->direction);
	const struct mt_stats_rows next = rows_of(&comparison->next->qps, totals->next->direction);
	struct ranked *left = rank_qps(&base, comparison->same_work);
	struct ranked *right = rank_qps(&next, comparison->same_work);
	bool ok = left && right;

	for (size_t i = 0; ok && base.count == next.count && i < base.count; i++)
		ok = add_pair(&comparison->qps, left[i].pair.base, right[i].pair.base);
	free(left);
	free(right);
	return ok;
}

bool mt_changes_of_time(struct mt_comparison *comparison)
{
	const enum mt_direction of_base = mt_summary_direction(comparison->base);
	const enum mt_direction of_next = mt_summary_direction(comparison->next);
	const bool has_latencies =
		mt_row_latency(&comparison->base->totals[of_base]) != MT_INTERVAL_COUNT;
	struct mt_stats_rows base = rows_of(&comparison->base->sizes, of_base);
	struct mt_stats_rows next = rows_of(&comparison->next->sizes, of_next);
	struct mt_row_pair pair;

	comparison->totals.base = &comparison->base->totals[of_base];
	comparison->totals.next = &comparison->next->totals[of_next];
	while (next_size_pair(&base, &next, &pair))
		if (pair.base && pair.next && !add_pair(&comparison->sizes, pair.base, pair.next))
			return false;
	return pair_qps(comparison) && sort_by_growth(&comparison->sizes, has_latencies) &&
	       sort_by_growth(&comparison->qps, has_latencies);
}
