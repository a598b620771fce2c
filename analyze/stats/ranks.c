#include "analyze/stats/ranks.h"

#include <math.h>
#include <stdio.h>

#include "analyze/stats/outliers.h"
#include "analyze/stats/summary.h"

/* Past this many ranks, their percentiles are within 3% only, in an eighth of the memory. */
#define FINE_RANKS_MAX 256
#define COARSE 3

const struct mt_rank_row *mt_ranks_get(const struct mt_ranks *ranks, const struct mt_origin *origin)
{
	return mt_map_get(&ranks->by_origin, origin->index, 0);
}

static bool coarsen(struct mt_rank_row *row)
{
	for (size_t i = 0; i < MT_INTERVAL_COUNT; i++)
		if (!mt_hist_coarsen(&row->sent.intervals[i], COARSE) ||
		    !mt_hist_coarsen(&row->received.intervals[i], COARSE))
			return false;
	return true;
}

static bool add_row(struct mt_ranks *ranks, const struct mt_origin *origin,
		    struct mt_rank_row **result)
{
	struct mt_rank_row *row;

	if (!mt_vec_reserve(&ranks->rows, ranks->rows.count + 1))
		return false;
	row = malloc(sizeof(*row));
	if (!row)
		return false;
	*row = (struct mt_rank_row){
		.origin = origin,
		.sent = { .direction = origin->method == MT_BY_PCAP ? MT_ON_WIRE : MT_SENT,
			  .op = MT_OP_COUNT },
		.received = { .direction = MT_RECEIVED, .op = MT_OP_COUNT },
	};
	*result = ranks->rows.items[ranks->rows.count++] = row;
	if (!mt_map_put(&ranks->by_origin, origin->index, 0, row))
		return false;
	for (size_t i = 0; ranks->rows.count == FINE_RANKS_MAX + 1 && i < FINE_RANKS_MAX; i++)
		if (!coarsen(ranks->rows.items[i]))
			return false;
	return ranks->rows.count <= FINE_RANKS_MAX || coarsen(row);
}

bool mt_ranks_find(struct mt_summary *summary, const struct mt_origin *origin,
		   struct mt_rank_row **row)
{
	struct mt_ranks *ranks = &summary->ranks;
	struct mt_error ignored;

	if (mt_origins_intern(&summary->origins, origin, &origin, &ignored))
		return false;
	*row = mt_map_get(&ranks->by_origin, origin->index, 0);
	ranks->cut |= !*row && ranks->rows.count == MT_RANK_ROWS_MAX;
	return *row || ranks->cut || add_row(ranks, origin, row);
}

static void add_service(struct mt_service *into, const struct mt_service *from)
{
	into->requests += from->requests;
	into->bytes += from->bytes;
	into->ns += from->ns;
}

bool mt_rank_add_service(struct mt_rank_row *row, const struct mt_rank_class *like)
{
	struct mt_rank_class *class;

	for (size_t i = 0; i < row->classes.count; i++) {
		class = &row->classes.items[i];
		if (class->op == like->op && class->size_class == like->size_class) {
			add_service(&class->service, &like->service);
			return true;
		}
	}
	class = mt_vec_push(&row->classes);
	if (class)
		*class = *like;
	return class;
}

void mt_link_add(struct mt_link *link, const struct mt_sample *sample)
{
	const struct mt_service one = { 1, sample->bytes, (uint64_t)sample->service_ns };

	link->requests++;
	link->bytes += sample->bytes;
	if (sample->service_ns == MT_NO_TIME)
		return;
	add_service(&link->all, &one);
	if (sample->bytes >= MT_RATED_BYTES)
		add_service(&link->bulk, &one);
}

bool mt_ranks_add_link(struct mt_summary *summary, const struct mt_link *like)
{
	struct mt_link *link = mt_vec_push(&summary->ranks.links);
	struct mt_error ignored;

	if (!link)
		return false;
	*link = *like;
	return !mt_origins_intern(&summary->origins, like->from, &link->from, &ignored) &&
	       (!like->to || !mt_origins_intern(&summary->origins, like->to, &link->to, &ignored));
}

int mt_order_origins(const struct mt_origin *a, const struct mt_origin *b)
{
	int order;

	if (a == b || !a || !b)
		return !a - !b;
	if (a->rank != b->rank)
		return (uint32_t)a->rank < (uint32_t)b->rank ? -1 : 1;
	order = strverscmp(a->host, b->host);
	if (!order && a->pid != b->pid)
		order = a->pid < b->pid ? -1 : 1;
	if (!order)
		order = strverscmp(a->device, b->device);
	return order ? order : (a->index > b->index) - (a->index < b->index);
}

bool mt_same_place(const struct mt_origin *a, const struct mt_origin *b)
{
	return a->pid == b->pid && a->instance == b->instance && a->run == b->run &&
	       !strcmp(a->host, b->host) &&
	       (!*a->device || !*b->device || !strcmp(a->device, b->device));
}

static int by_ends(const void *a, const void *b)
{
	const struct mt_link *left = a, *right = b;
	const int order = mt_order_origins(left->from, right->from);

	return order ? order : mt_order_origins(left->to, right->to);
}

static void join_links(struct mt_ranks *ranks)
{
	struct mt_link *const links = ranks->links.items;
	size_t last = 0;

	if (!ranks->links.count)
		return;
	qsort(links, ranks->links.count, sizeof(*links), by_ends);
	for (size_t i = 1; i < ranks->links.count; i++) {
		if (by_ends(&links[last], &links[i])) {
			links[++last] = links[i];
			continue;
		}
		links[last].requests += links[i].requests;
		links[last].bytes += links[i].bytes;
		add_service(&links[last].all, &links[i].all);
		add_service(&links[last].bulk, &links[i].bulk);
	}
	ranks->links.count = last + 1;
}

bool mt_ranks_finish(struct mt_summary *summary)
{
	for (size_t i = 0; i < summary->qps.count; i++) {
		const struct mt_stats_row *qp = summary->qps.items[i];
		struct mt_rank_row *row;

		if (!mt_ranks_find(summary, qp->origin, &row) ||
		    (row && !mt_row_merge(mt_rank_direction(row, qp->direction), qp)))
			return false;
	}
	join_links(&summary->ranks);
	return mt_sort_outliers(&summary->ranks);
}

static bool merge_row(struct mt_summary *into, const struct mt_rank_row *from, int64_t later_ns)
{
	struct mt_rank_row moved = *from, *row;
	bool ok;

	if (!mt_ranks_find(into, from->origin, &row))
		return false;
	if (!row)
		return true;
	mt_period_move(&moved.sent.period, later_ns, into->timebase_count);
	mt_period_move(&moved.received.period, later_ns, into->timebase_count);
	ok = mt_row_merge(&row->sent, &moved.sent) && mt_row_merge(&row->received, &moved.received);
	row->busy_ns += from->busy_ns;
	for (size_t i = 0; ok && i < from->classes.count; i++)
		ok = mt_rank_add_service(row, &from->classes.items[i]);
	return ok;
}

bool mt_ranks_merge(struct mt_summary *into, const struct mt_summary *from, int64_t later_ns)
{
	bool ok = true;

	for (size_t i = 0; ok && i < from->ranks.rows.count; i++)
		ok = merge_row(into, from->ranks.rows.items[i], later_ns);
	for (size_t i = 0; ok && i < from->ranks.links.count; i++)
		ok = mt_ranks_add_link(into, &from->ranks.links.items[i]);
	into->ranks.cut |= from->ranks.cut;
	if (!ok || !from->concluded)
		return ok;
	join_links(&into->ranks);
	return mt_sort_outliers(&into->ranks);
}

void mt_ranks_shift(struct mt_ranks *ranks, int64_t later_ns)
{
	for (size_t i = 0; i < ranks->rows.count; i++) {
		mt_period_move(&ranks->rows.items[i]->sent.period, later_ns, 0);
		mt_period_move(&ranks->rows.items[i]->received.period, later_ns, 0);
	}
}

void mt_ranks_free(struct mt_ranks *ranks)
{
	for (size_t i = 0; i < ranks->rows.count; i++) {
		struct mt_rank_row *row = ranks->rows.items[i];

		mt_row_free(&row->sent);
		mt_row_free(&row->received);
		free(row->classes.items);
		free(row);
	}
	free(ranks->rows.items);
	free(ranks->links.items);
	mt_map_free(&ranks->by_origin, NULL);
}

static double gbps_of(uint64_t bytes, uint64_t ns)
{
	return ns ? 8 * (double)bytes / (double)ns : NAN;
}

double mt_rank_busy_gbps(const struct mt_rank_row *row)
{
	return gbps_of(row->sent.serviced_bytes, row->busy_ns);
}

double mt_rank_busy_share(const struct mt_rank_row *row)
{
	const double share = (double)row->busy_ns / mt_row_duration_ns(&row->sent);

	/* With most of the data left out of the busy time, the share would be far too low. */
	if (!row->busy_ns || row->sent.serviced_bytes < row->sent.period.bytes / 2)
		return NAN;
	return share > 1 ? 1 : share;
}

double mt_ranks_busy_gbps(const struct mt_ranks *ranks)
{
	uint64_t bytes = 0, ns = 0;

	for (size_t i = 0; i < ranks->rows.count; i++) {
		bytes += ranks->rows.items[i]->sent.serviced_bytes;
		ns += ranks->rows.items[i]->busy_ns;
	}
	return gbps_of(bytes, ns);
}

double mt_link_busy_gbps(const struct mt_link *link)
{
	return gbps_of(link->bulk.bytes, link->bulk.ns);
}
