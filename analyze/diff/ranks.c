#include "analyze/diff/ranks.h"

#include <math.h>

#include "base/units.h"

/* How much longer it took than it would have at the base's time for a byte, or for a request. */
static double growth_of(const struct mt_service *base, const struct mt_service *next)
{
	if (!base->requests || !next->requests)
		return 0;
	return (double)next->ns -
	       (double)base->ns * (base->bytes && next->bytes ?
					   (double)next->bytes / (double)base->bytes :
					   (double)next->requests / (double)base->requests);
}

static struct mt_service busy_of(const struct mt_rank_row *row)
{
	return (struct mt_service){ row->sent.serviced, row->sent.serviced_bytes, row->busy_ns };
}

static double mean_latency_ns(const struct mt_rank_row *row, enum mt_interval interval)
{
	const struct mt_hist *hist = &row->sent.intervals[interval];

	return hist->count ? hist->sum / (double)hist->count : NAN;
}

/*
 * A program that posts more slowly overlaps its requests less, so each keeps the NIC busy for
 * longer, and one that posts faster lengthens latency. Only a slower NIC does both.
 */
static struct mt_rank_pair pair_of(const struct mt_comparison *comparison,
				   const struct mt_rank_row *base, const struct mt_rank_row *next)
{
	const double limit = 1 + comparison->options.threshold_percent / 100;
	const double error_ns =
		(double)(comparison->base->clock_error_ns + comparison->next->clock_error_ns);
	const struct mt_service before = busy_of(base), after = busy_of(next);
	const enum mt_interval interval = mt_row_latency(&base->sent);
	struct mt_rank_pair pair = { base, next, growth_of(&before, &after), false };

	pair.slower =
		interval != MT_INTERVAL_COUNT &&
		(double)after.ns > limit * ((double)after.ns - pair.growth_ns) &&
		mean_latency_ns(next, interval) > fmax(limit * mean_latency_ns(base, interval),
						       mean_latency_ns(base, interval) + error_ns);
	return pair;
}

static int by_rank(const void *a, const void *b)
{
	return mt_order_origins((*(const struct mt_rank_row *const *)a)->origin,
				(*(const struct mt_rank_row *const *)b)->origin);
}

/* Those that sent, in order of rank, and then NULL. */
static const struct mt_rank_row **list_senders(const struct mt_ranks *ranks, size_t *count)
{
	const struct mt_rank_row **rows =
		calloc(ranks->rows.count + 1, sizeof(struct mt_rank_row *));

	*count = 0;
	for (size_t i = 0; rows && i < ranks->rows.count; i++)
		if (ranks->rows.items[i]->sent.requests)
			rows[(*count)++] = ranks->rows.items[i];
	if (rows)
		qsort(rows, *count, sizeof(struct mt_rank_row *), by_rank);
	return rows;
}

static int by_growth(const void *a, const void *b)
{
	const struct mt_rank_pair *left = a, *right = b;

	if (left->slower != right->slower)
		return left->slower ? -1 : 1;
	if (left->growth_ns != right->growth_ns)
		return left->growth_ns > right->growth_ns ? -1 : 1;
	return mt_order_origins(left->next->origin, right->next->origin);
}

bool mt_changes_of_ranks(struct mt_comparison *comparison)
{
	size_t base_count, next_count;
	const struct mt_rank_row **base = list_senders(&comparison->base->ranks, &base_count);
	const struct mt_rank_row **next = list_senders(&comparison->next->ranks, &next_count);
	const bool ok = base && next && mt_vec_reserve(&comparison->ranks, base_count + 1);
	const bool lone = base_count == 1 && next_count == 1;

	for (size_t i = 0, j = 0; ok && i < base_count && j < next_count;) {
		const uint32_t left = lone ? 0 : (uint32_t)base[i]->origin->rank;
		const uint32_t right = lone ? 0 : (uint32_t)next[j]->origin->rank;

		/* Processes without a rank are taken in order, as long as their work agrees. */
		if (left == right && (left != (uint32_t)MT_NO_RANK ||
				      base[i]->sent.requests == next[j]->sent.requests))
			comparison->ranks.items[comparison->ranks.count++] =
				pair_of(comparison, base[i], next[j]);
		i += left <= right;
		j += left >= right;
	}
	if (ok)
		qsort(comparison->ranks.items, comparison->ranks.count, sizeof(struct mt_rank_pair),
		      by_growth);
	free(base);
	free(next);
	return ok;
}

const struct mt_rank_pair *mt_slowest_rank(const struct mt_comparison *comparison)
{
	return comparison->ranks.count && comparison->ranks.items[0].slower ?
		       comparison->ranks.items :
		       NULL;
}

static int by_ranks(const void *a, const void *b)
{
	const struct mt_link *left = a, *right = b;
	const uint32_t left_to = left->to ? (uint32_t)left->to->rank : UINT32_MAX;
	const uint32_t right_to = right->to ? (uint32_t)right->to->rank : UINT32_MAX;

	if (left->from->rank != right->from->rank)
		return (uint32_t)left->from->rank < (uint32_t)right->from->rank ? -1 : 1;
	return (left_to > right_to) - (left_to < right_to);
}

/* Of a link of NEW. */
static double link_growth_ns(const struct mt_comparison *comparison, const struct mt_link *link)
{
	const struct mt_ranks *ranks = &comparison->base->ranks;
	const struct mt_link *base = ranks->links.count ?
					     bsearch(link, ranks->links.items, ranks->links.count,
						     sizeof(*link), by_ranks) :
					     NULL;

	return base ? fmax(growth_of(&base->all, &link->all), 0) : 0;
}

/* The receiver that has over half of the growth on the links from one rank, or from any. */
static const struct mt_origin *find_receiver(const struct mt_comparison *comparison,
					     const struct mt_origin *from)
{
	const struct mt_ranks *ranks = &comparison->next->ranks;
	const struct mt_origin *leader = NULL;
	double lead_ns = 0, own_ns = 0, all_ns = 0;

	/* Boyer and Moore's vote, and then a count. */
	for (size_t i = 0; i < ranks->links.count; i++) {
		const struct mt_link *link = &ranks->links.items[i];
		const double growth_ns =
			from && link->from != from ? 0 : link_growth_ns(comparison, link);

		lead_ns += link->to == leader ? growth_ns : -growth_ns;
		leader = lead_ns < 0 ? link->to : leader;
		lead_ns = fabs(lead_ns);
		all_ns += growth_ns;
	}
	for (size_t i = 0; i < ranks->links.count; i++)
		if (ranks->links.items[i].to == leader &&
		    (!from || ranks->links.items[i].from == from))
			own_ns += link_growth_ns(comparison, &ranks->links.items[i]);
	return own_ns > 0.6 * all_ns && leader != from ? leader : NULL;
}

/* The row of the size whose service time grew most on that rank; or NULL. */
static const struct mt_stats_row *find_traffic(const struct mt_comparison *comparison,
					       const struct mt_rank_pair *pair)
{
	const struct mt_rank_class *worst = NULL;
	double most_ns = 0;

	for (size_t i = 0; i < pair->base->classes.count; i++) {
		for (size_t j = 0; j < pair->next->classes.count; j++) {
			const struct mt_rank_class *base = &pair->base->classes.items[i];
			const struct mt_rank_class *next = &pair->next->classes.items[j];

			if (base->op == next->op && base->size_class == next->size_class &&
			    growth_of(&base->service, &next->service) > most_ns) {
				most_ns = growth_of(&base->service, &next->service);
				worst = next;
			}
		}
	}
	for (size_t i = 0; worst && i < comparison->sizes.count; i++) {
		const struct mt_stats_row *row = comparison->sizes.items[i].next;

		if (row->op == worst->op && row->size_class == worst->size_class)
			return row;
	}
	return NULL;
}

static void append_traffic(struct mt_text *sentence, const struct mt_comparison *comparison,
			   const struct mt_stats_row *row, bool placed)
{
	if (!row && comparison->sizes.count)
		row = comparison->sizes.items[0].next;
	if (row && (placed || comparison->sizes.count > 1))
		mt_text_append(sentence, ", %sin %s requests",
			       comparison->sizes.count > 1 ? "most of it " : "",
			       mt_row_label(row, false).text);
	mt_text_append(sentence, ".");
}

static void append_rank(struct mt_text *sentence, const struct mt_comparison *comparison,
			const struct mt_rank_pair *pair)
{
	const struct mt_origin *to = find_receiver(comparison, pair->next->origin);

	mt_text_append(sentence, " %s", mt_rank_label(pair->next->origin).text);
	if (to)
		mt_text_append(sentence, ", sending to %s", mt_rank_label(to).text);
	append_traffic(sentence, comparison, find_traffic(comparison, pair), true);
	if (pair->next->sent.serviced_bytes)
		mt_text_append(sentence, " While busy, its rate fell from %.3g to %.3g Gb/s.",
			       mt_rank_busy_gbps(pair->base), mt_rank_busy_gbps(pair->next));
}

void mt_append_culprit(struct mt_text *sentence, const struct mt_comparison *comparison)
{
	const struct mt_rank_pair *worst = mt_slowest_rank(comparison);
	const size_t count = comparison->ranks.count;
	const struct mt_origin *to;
	size_t slower = 0;
	double all_ns = 0;

	if (!worst || (count == 1 && worst->next->origin->rank == MT_NO_RANK)) {
		append_traffic(sentence, comparison, NULL, false);
		return;
	}
	for (; slower < count && comparison->ranks.items[slower].slower; slower++)
		all_ns += comparison->ranks.items[slower].growth_ns;
	if (worst->growth_ns > 0.6 * all_ns) {
		mt_text_append(sentence, " on");
		append_rank(sentence, comparison, worst);
		return;
	}
	to = find_receiver(comparison, NULL);
	if (to) {
		mt_text_append(sentence, " on the way to %s, from %s ranks", mt_rank_label(to).text,
			       mt_show_count(slower).text);
		append_traffic(sentence, comparison, NULL, true);
	} else if (slower == count) {
		mt_text_append(sentence, " on all %s ranks", mt_show_count(count).text);
		append_traffic(sentence, comparison, NULL, true);
	} else {
		mt_text_append(sentence, " on %s of %s ranks, most on", mt_show_count(slower).text,
			       mt_show_count(count).text);
		append_rank(sentence, comparison, worst);
	}
}
