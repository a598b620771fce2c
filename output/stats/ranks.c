/* The table by rank. */
#include <math.h>

#include "analyze/stats/outliers.h"
#include "base/units.h"
#include "output/grid.h"
#include "output/stats/print.h"

#define RANKS_SHOWN 20

static void add_rank(struct mt_grid *grid, const struct mt_rank_row *rank)
{
	static const struct mt_hist none;
	const struct mt_stats_row *sent = &rank->sent, *received = &rank->received;
	const enum mt_interval interval = mt_row_latency(sent);
	const struct mt_hist *latency =
		interval < MT_INTERVAL_COUNT ? &sent->intervals[interval] : &none;
	const struct mt_hist *to_poll =
		&(sent->requests ? sent : received)->intervals[MT_NIC_TO_POLL];
	const uint64_t failed = sent->failed + received->failed;
	const double share = mt_rank_busy_share(rank);

	mt_grid_cell(grid, "%s", mt_rank_label(rank->origin).text);
	mt_grid_count(grid, sent->requests);
	mt_grid_bytes(grid, sent->unsized < sent->requests ? (double)sent->bytes : NAN);
	mt_grid_bytes(grid, received->unsized < received->requests ? (double)received->bytes : NAN);
	mt_grid_number(grid, failed ? (double)failed : NAN);
	mt_grid_number(grid, mt_row_gbps(sent));
	mt_grid_number(grid, mt_rank_busy_gbps(rank));
	mt_grid_percent(grid, share);
	mt_grid_ns(grid, mt_percentile_ns(latency, 50));
	mt_grid_ns(grid, mt_percentile_ns(latency, 99));
	mt_grid_ns(grid, mt_percentile_ns(to_poll, 50));
	mt_grid_cell(grid, "%s", mt_outlier_text(rank).text);
}

void mt_print_ranks(struct mt_out *out, const struct mt_summary *summary, bool all)
{
	static const char *const headings[] = {
		"<",	"sends",       "sent", "received",    "failed",	     "Gb/s", "busy Gb/s",
		"busy", "latency p50", "p99",  "to poll p50", "<stands out", NULL
	};
	const struct mt_ranks *ranks = &summary->ranks;
	const size_t shown = all ? ranks->rows.count : MT_MIN(ranks->rows.count, RANKS_SHOWN);
	struct mt_grid grid = { .headings = headings };

	if (ranks->rows.count < 2)
		return;
	for (size_t i = 0; i < shown; i++)
		add_rank(&grid, ranks->rows.items[i]);
	mt_grid_print(&grid, out, "By rank, outliers first");
	if (shown < ranks->rows.count)
		mt_out_printf(out, "  and %s more%s; --all shows them\n",
			      mt_show_count(ranks->rows.count - shown).text,
			      ranks->rows.items[shown]->outlier == MT_OUTLIER_NONE ?
				      " that do not stand out" :
				      "");
}
