/* The section about ranks: the strip, the maps and the tables. */
#include "analyze/stats/outliers.h"
#include "output/report/sections.h"

#define RANKS_SHOWN 64
#define PAIRS_SHOWN 8
#define BUDGET_KIB 40

static void put_rank(struct mt_out *out, const struct mt_rank_row *rank)
{
	const struct mt_stats_row *sent = &rank->sent;
	const enum mt_interval latency = mt_row_latency(sent);

	mt_html_row(out, rank->outlier == MT_OUTLIER_FAILED);
	mt_html_name(out, mt_rank_label(rank->origin).text);
	mt_html_number(out, mt_report_bytes(sent));
	mt_html_number(out, mt_report_bytes(&rank->received));
	mt_html_number(out, mt_html_gbps(mt_row_gbps(sent)));
	mt_html_number(out, mt_html_gbps(mt_rank_busy_gbps(rank)));
	mt_html_number(out, mt_html_ns(mt_report_percentile(sent, latency, 50)));
	mt_html_number(out, mt_html_ns(mt_report_percentile(sent, latency, 99)));
	mt_html_cell(out, mt_outlier_text(rank).text);
}

static void put_ranks(struct mt_out *out, const struct mt_ranks *ranks)
{
	const struct mt_budget budget = mt_budget_of(out, BUDGET_KIB);
	size_t shown = 0;

	mt_html_table(
		out, "rank-table",
		"Rank|>Sent|>Received|>Bandwidth|>While busy|>Median latency|>99%|Stands out");
	for (; shown < MT_MIN(ranks->rows.count, RANKS_SHOWN) && mt_budget_left(out, budget);
	     shown++)
		put_rank(out, ranks->rows.items[shown]);
	mt_html_table_end(out, ranks->rows.count - shown, "stats --all");
}

static size_t choose_pairs(const struct mt_report *report,
			   const struct mt_link *chosen[PAIRS_SHOWN])
{
	const struct mt_ranks *ranks = &report->run.summary->ranks;
	size_t count = 0;

	for (size_t i = 0; i < ranks->links.count; i++) {
		const struct mt_link *link = &ranks->links.items[i];
		const double gbps = link->to ? mt_report_pair_gbps(report, link) : NAN;
		size_t at = count;

		if (isnan(gbps))
			continue;
		while (at && gbps < mt_report_pair_gbps(report, chosen[at - 1]))
			at--;
		if (at == PAIRS_SHOWN)
			continue;
		count += count < PAIRS_SHOWN;
		for (size_t moved = count - 1; moved > at; moved--)
			chosen[moved] = chosen[moved - 1];
		chosen[at] = link;
	}
	return count;
}

/* A cell of a large map holds many pairs, so the slowest are named. */
static void put_pairs(struct mt_out *out, const struct mt_report *report)
{
	const struct mt_link *chosen[PAIRS_SHOWN];
	const size_t count = choose_pairs(report, chosen);

	if (count < 2)
		return;
	mt_html_table(out, "pair-table", "The slowest pairs, from|To|>Bytes|>While busy");
	for (size_t i = 0; i < count; i++) {
		mt_html_row(out, false);
		mt_html_name(out, mt_rank_label(chosen[i]->from).text);
		mt_html_name(out, mt_rank_label(chosen[i]->to).text);
		mt_html_number(out, mt_show_bytes((double)chosen[i]->bytes));
		mt_html_number(out, mt_html_gbps(mt_report_pair_gbps(report, chosen[i])));
	}
	mt_html_table_end(out, 0, NULL);
}

void mt_report_ranks(struct mt_out *out, const struct mt_report *report)
{
	mt_report_rank_strip(out, report);
	mt_report_rank_maps(out, report);
	put_pairs(out, report);
	put_ranks(out, &report->run.summary->ranks);
}
