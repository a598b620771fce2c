#include <math.h>
#include <stdio.h>

#include "analyze/stats/perftest.h"
#include "base/units.h"
#include "output/grid.h"
#include "output/stats/print.h"
#include "trace/schema.h"

#define ROWS_SHOWN 20
#define BAR_WIDTH 40

static const char *const direction_titles[MT_DIRECTION_COUNT] = { "Sent", "Received",
								  "On the wire" };

static void print_part(struct mt_out *out, const char **separator, uint64_t count, const char *what)
{
	mt_out_printf(out, "%s%s %s", *separator, mt_show_count(count).text, what);
	*separator = ", ";
}

static void print_outcomes(struct mt_out *out, const struct mt_stats_row *row)
{
	const struct {
		uint64_t count;
		const char *what;
	} parts[] = { { row->failed, "failed" },
		      { row->flushed, "flushed" },
		      { row->outstanding, "not seen to complete" },
		      { row->lost, "whose completion is lost" },
		      { row->unsized, "of unknown length" } };
	const char *separator = "  ";

	for (size_t i = 0; i < MT_COUNT(parts); i++)
		if (parts[i].count)
			print_part(out, &separator, parts[i].count, parts[i].what);
	if (*separator == ',')
		mt_out_char(out, '\n');
}

static void print_busy(struct mt_out *out, const struct mt_summary *summary)
{
	const struct mt_stats_row *sent = &summary->totals[MT_SENT];
	const double gbps = mt_ranks_busy_gbps(&summary->ranks);

	if (isnan(gbps) || !sent->serviced_bytes)
		return;
	mt_out_printf(out, "  %.4g Gb/s while busy%s", gbps,
		      summary->ranks.rows.count > 1 ? ", for one rank" : "");
	if ((double)sent->serviced_bytes < 0.95 * (double)sent->period.bytes)
		mt_out_printf(out, ", from the %.0f%% of the bytes that have a service time",
			      100 * (double)sent->serviced_bytes / (double)sent->period.bytes);
	mt_out_char(out, '\n');
}

static void print_total(struct mt_out *out, const struct mt_summary *summary,
			const struct mt_stats_row *row)
{
	const uint64_t qps = summary->qp_count[row->direction];
	const double rate = mt_row_requests_per_s(row), gbps = mt_row_gbps(row);
	const char *separator = "  ";

	mt_out_printf(out, "%s: %s request%s", direction_titles[row->direction],
		      mt_show_count(row->requests).text, mt_plural(row->requests));
	if (row->unsized < row->requests)
		mt_out_printf(out, ", %s", mt_show_bytes((double)row->bytes).text);
	mt_out_printf(out, ", %s QP%s\n", mt_show_count(qps).text, mt_plural(qps));
	if (!isnan(rate)) {
		mt_out_str(out, "  ");
		if (!isnan(gbps))
			mt_out_printf(out, "%.4g Gb/s, ", gbps);
		if (rate < 1000)
			mt_out_printf(out, "%.4g", rate);
		else
			mt_out_str(out, mt_show_count((uint64_t)fmin(rate + 0.5, 1e18)).text);
		mt_out_printf(out,
			      " requests/s over %s, from the first %s (at %s) to the last %s\n",
			      mt_show_ns(mt_row_duration_ns(row)).text,
			      row->period.unposted	   ? "completion" :
			      row->direction == MT_ON_WIRE ? "packet" :
							     "post",
			      mt_show_ns(mt_row_start_ns(row)).text,
			      mt_row_ends_in_tail(row) ? "post" : "completion");
	}
	if (row->direction == MT_SENT)
		print_busy(out, summary);
	if (row->flagged) {
		print_part(out, &separator, row->signaled, "signaled");
		print_part(out, &separator, row->inlined, "inline");
		if (row->fenced)
			print_part(out, &separator, row->fenced, "fenced");
		if (row->batched)
			print_part(out, &separator, row->doorbells, "doorbells");
		if (row->depth_samples)
			mt_out_printf(out, "; queue depth %.1f on average, %s at most",
				      mt_row_mean_depth(row), mt_show_count(row->depth_max).text);
		mt_out_char(out, '\n');
	}
	print_outcomes(out, row);
}

static void print_intervals(struct mt_out *out, const struct mt_summary *summary)
{
	static const char *const headings[] = { "<",   "<",   "count", "min", "p50",
						"p90", "p99", "p99.9", "max", NULL };
	static const double percents[] = { 0, 50, 90, 99, 99.9, 100 };
	struct mt_grid grid = { .headings = headings };

	for (enum mt_direction direction = 0; direction < MT_DIRECTION_COUNT; direction++) {
		for (enum mt_interval interval = 0; interval < MT_INTERVAL_COUNT; interval++) {
			const struct mt_hist *hist =
				&summary->totals[direction].intervals[interval];

			if (!hist->count)
				continue;
			mt_grid_cell(&grid, "%s", mt_direction_name(direction));
			mt_grid_cell(&grid, "%s", mt_interval_text(interval));
			mt_grid_count(&grid, hist->count);
			for (size_t i = 0; i < MT_COUNT(percents); i++)
				mt_grid_ns(&grid, mt_percentile_ns(hist, percents[i]));
		}
	}
	mt_grid_print(&grid, out, "Latency and gaps");
}

static void print_histogram(struct mt_out *out, const struct mt_stats_row *row)
{
	static const char *const headings[] = { "from", "below", "count", "<", NULL };
	static const char bar[BAR_WIDTH + 1] = "########################################";
	const enum mt_interval interval = mt_row_latency(row);
	struct mt_grid grid = { .headings = headings };
	struct mt_bin bins[MT_BINS_MAX];
	double most = 1;
	char title[80];
	size_t count;

	if (interval == MT_INTERVAL_COUNT)
		return;
	count = mt_hist_bins(&row->intervals[interval], bins);
	for (size_t i = 0; i < count; i++)
		most = fmax(most, (double)bins[i].count);
	for (size_t i = 0; i < count; i++) {
		mt_grid_ns(&grid, (double)bins[i].from_ns);
		mt_grid_ns(&grid, (double)bins[i].below_ns);
		mt_grid_count(&grid, bins[i].count);
		mt_grid_cell(&grid, "%.*s", (int)ceil(BAR_WIDTH * (double)bins[i].count / most),
			     bar);
	}
	snprintf(title, sizeof(title), "Histogram of %s", mt_interval_text(interval));
	mt_grid_print(&grid, out, title);
}

/* Columns that no row fills are not printed, so the latencies that an input lacks take no room. */
static const char *const row_headings[] = {
	"<",	   "<QP",	  "<peer",	"<opcode",    "<size",	 "requests", "bytes",
	"failed",  "Gb/s",	  "busy Gb/s",	"req/s",      "depth",	 "service",  "NIC p50",
	"NIC p99", "to poll p50", "polled p50", "polled p99", "ack p50", "ack p99",  NULL
};

static void add_row(struct mt_grid *grid, const struct mt_stats_row *row, bool where, bool service)
{
	static const struct mt_hist none[MT_INTERVAL_COUNT];
	const struct mt_hist *intervals = mt_row_is_covering(row) ? none : row->intervals;
	const struct mt_hist *polled =
		intervals[MT_POST_TO_NIC].count ? none : &intervals[MT_POST_TO_POLL];
	const bool typed = row->op != MT_OP_COUNT;

	mt_grid_cell(grid, "%s", mt_direction_name(row->direction));
	mt_grid_cell(grid, "%s", row->origin ? mt_row_label(row, where).text : "");
	mt_grid_cell(grid, "%s", mt_row_peer_label(row).text);
	mt_grid_cell(grid, "%s", typed ? mt_op_name(row->op) : "");
	mt_grid_cell(grid, "%s", typed ? mt_row_size_label(row).text : "");
	mt_grid_count(grid, row->requests);
	mt_grid_bytes(grid, row->unsized < row->requests ? (double)row->bytes : NAN);
	mt_grid_number(grid, row->failed ? (double)row->failed : NAN);
	mt_grid_number(grid, mt_row_gbps(row));
	mt_grid_number(grid, row->serviced_bytes && (row->origin || service) ?
				     mt_row_busy_gbps(row) :
				     NAN);
	mt_grid_number(grid, mt_row_requests_per_s(row));
	mt_grid_number(grid, mt_row_mean_depth(row));
	mt_grid_ns(grid, service ? mt_row_own_service_ns(row) : NAN);
	mt_grid_ns(grid, mt_percentile_ns(&intervals[MT_POST_TO_NIC], 50));
	mt_grid_ns(grid, mt_percentile_ns(&intervals[MT_POST_TO_NIC], 99));
	mt_grid_ns(grid, mt_percentile_ns(&row->intervals[MT_NIC_TO_POLL], 50));
	mt_grid_ns(grid, mt_percentile_ns(polled, 50));
	mt_grid_ns(grid, mt_percentile_ns(polled, 99));
	mt_grid_ns(grid, mt_percentile_ns(&intervals[MT_WIRE_TO_ACK], 50));
	mt_grid_ns(grid, mt_percentile_ns(&intervals[MT_WIRE_TO_ACK], 99));
}

static bool outweighs(const struct mt_stats_row *a, const struct mt_stats_row *b)
{
	if (!a->failed != !b->failed)
		return a->failed;
	return a->bytes != b->bytes ? a->bytes > b->bytes : a->requests > b->requests;
}

/* Whether a row is among the weightiest. Of equals, the earlier is. */
static bool is_shown(const struct mt_stats_rows *rows, size_t at)
{
	size_t ahead = 0;

	for (size_t i = 0; i < rows->count && ahead < ROWS_SHOWN; i++)
		ahead += i < at ? !outweighs(rows->items[at], rows->items[i]) :
				  outweighs(rows->items[i], rows->items[at]);
	return ahead < ROWS_SHOWN;
}

static void print_rows(struct mt_out *out, const struct mt_summary *summary, const char *title,
		       const struct mt_stats_rows *rows, bool all)
{
	const bool where = mt_rows_span_origins(rows), service = mt_summary_has_covering(summary);
	struct mt_grid grid = { .headings = row_headings };

	for (size_t i = 0; i < rows->count; i++)
		if (all || is_shown(rows, i))
			add_row(&grid, rows->items[i], where, service);
	mt_grid_print(&grid, out, title);
	if (!all && rows->count > ROWS_SHOWN)
		mt_out_printf(out, "  and %s more with fewer bytes; --all shows them\n",
			      mt_show_count(rows->count - ROWS_SHOWN).text);
}

static void print_errors(struct mt_out *out, const struct mt_summary *summary)
{
	static const char *const headings[] = { "count",     "<status", "<vendor syndrome",
						"<first on", "<",	NULL };
	struct mt_grid grid = { .headings = headings };

	for (size_t i = 0; i < summary->errors.count; i++) {
		const struct mt_error_tally *error = &summary->errors.items[i];
		char syndrome[8] = "", qp[24] = "";

		if (error->has_vendor_syndrome)
			snprintf(syndrome, sizeof(syndrome), "0x%x", error->vendor_syndrome);
		if (error->qpn != MT_NO_NUMBER)
			snprintf(qp, sizeof(qp), "QP 0x%x", error->qpn);
		mt_grid_count(&grid, error->count);
		mt_grid_cell(&grid, "%s",
			     error->status == MT_STATUS_NONE ? "none given" :
							       mt_status_name(error->status));
		mt_grid_cell(&grid, "%s", syndrome);
		mt_grid_cell(&grid, "%s", qp);
		mt_grid_cell(&grid, "%s", mt_origin_label(error->origin).text);
	}
	mt_grid_print(&grid, out, "Errors (`mlx5trace explain` says more)");
}

static void add_event(struct mt_grid *grid, uint64_t count, const char *name, const char *detail)
{
	if (!count)
		return;
	mt_grid_count(grid, count);
	mt_grid_cell(grid, "%s", name ? name : "unknown");
	mt_grid_cell(grid, "%s", detail);
}

static void print_events(struct mt_out *out, const struct mt_summary *summary)
{
	static const char *const headings[] = { "", "<", "<", NULL };
	const struct mt_environment *environment = &summary->environment;
	struct mt_grid grid = { .headings = headings };

	for (uint32_t i = 0; i < MT_LOSS_COUNT; i++)
		add_event(&grid, summary->losses[i].records, mt_loss_name(i),
			  summary->losses[i].text);
	mt_grid_print(&grid, out, "Losses");
	for (uint32_t i = 1; i < MT_WIRE_EVENT_COUNT; i++) {
		const struct mt_wire_tally *tally = &summary->wire_events[i];
		char wait[80] = "";

		if (tally->wait_ns)
			snprintf(wait, sizeof(wait), "asking for waits of %s in all",
				 mt_show_ns((double)tally->wait_ns).text);
		add_event(&grid, tally->count, mt_wire_event_name(i), wait);
	}
	mt_grid_print(&grid, out, "Wire events");
	for (uint32_t i = 0; i < MT_ASYNC_TYPES; i++)
		add_event(&grid, summary->async_events[i], mt_async_event_name(i), "");
	mt_grid_print(&grid, out, "Asynchronous events");
	for (size_t i = 0; i < environment->counters.count; i++)
		add_event(&grid, environment->counters.items[i].increase,
			  environment->counters.items[i].name, "");
	mt_grid_print(&grid, out, "Port counters that rose, from this program or any other");
}

static void print_environment(struct mt_out *out, const struct mt_environment *environment)
{
	static const char *const headings[] = { "<", "<", NULL };
	struct mt_grid grid = { .headings = headings };

	for (size_t i = 0; i < environment->facts.count; i++) {
		mt_grid_cell(&grid, "%s", environment->facts.items[i].name);
		mt_grid_cell(&grid, "%s", environment->facts.items[i].value);
	}
	mt_grid_print(&grid, out, "Environment");
}

static void note_times(struct mt_grid *grid, const struct mt_summary *summary)
{
	const struct mt_stats_row *sent = &summary->totals[MT_SENT];
	const struct mt_stats_row *total = &summary->totals[mt_summary_direction(summary)];
	const enum mt_interval latency = mt_row_latency(sent);

	if (!total->period.requests && summary->notes.unknown_rate)
		mt_grid_cell(
			grid,
			"No rates: the input does not say how fast the NIC's clock ran. Give --clock-khz.");
	else if (total->period.completions > 1 && isnan(mt_row_duration_ns(total)) &&
		 summary->origins.all.count > 1)
		mt_grid_cell(grid, "No overall rate: the runs or processes have unrelated clocks.");
	if (sent->requests && !sent->intervals[MT_POST_TO_POST].count &&
	    latency == MT_INTERVAL_COUNT && sent->period.unposted == sent->period.requests)
		mt_grid_cell(grid, "No latencies: the input has no post times.");
	if (latency == MT_POST_TO_POLL)
		mt_grid_cell(
			grid,
			"No NIC clock is tied to the host's, so latency includes the wait for the program to poll.");
	if (latency != MT_INTERVAL_COUNT && sent->signaled < sent->flagged)
		mt_grid_cell(
			grid,
			"Unsignaled requests have no latency of their own, and are in none above.");
	if (sent->serviced_bytes && summary->qp_count[MT_SENT] > 1)
		mt_grid_cell(
			grid,
			"Busy Gb/s is the rate while a send was in service: for a rank on any of its QPs, and elsewhere on one QP, which may share the link.");
	if (mt_summary_has_covering(summary))
		mt_grid_cell(
			grid,
			"Where a small signaled request completes larger unsignaled ones, the time is theirs: see service, a request's mean share of it by bytes.");
	if (latency == MT_POST_TO_NIC && summary->clock_error_ns)
		mt_grid_cell(
			grid,
			"The NIC's clock is tied to the host's within %s at the median; the column nic_error_ns has each request's bound.",
			mt_show_ns((double)summary->clock_error_ns).text);
	if (latency == MT_POST_TO_NIC &&
	    summary->notes.bounded_times > summary->notes.sampled_times)
		mt_grid_cell(
			grid,
			"The trace has no samples of that clock, as with pages above 4 KiB or real-time timestamps. NIC times are the latest that posts and polls allow.");
	if (summary->skewed)
		mt_grid_cell(
			grid,
			"For %s request%s the clocks gave a time below 0, which is counted as 0.",
			mt_show_count(summary->skewed).text, mt_plural(summary->skewed));
}

static void print_notes(struct mt_out *out, const struct mt_summary *summary)
{
	static const char *const headings[] = { "<", NULL };
	const bool sent = summary->totals[MT_SENT].requests;
	struct mt_grid grid = { .headings = headings };

	if (sent && (summary->totals[MT_RECEIVED].requests || summary->totals[MT_ON_WIRE].requests))
		mt_grid_cell(
			&grid,
			"One message may be seen at both ends and on the wire, so do not add the totals.");
	if (summary->unused_receives)
		mt_grid_cell(&grid, "%s posted receive%s took no message.",
			     mt_show_count(summary->unused_receives).text,
			     mt_plural(summary->unused_receives));
	note_times(&grid, summary);
	if (summary->qps_cut)
		mt_grid_cell(&grid, "Only the first %d QPs have rows. All are in the totals.",
			     MT_QP_ROWS_MAX);
	if (summary->ranks.cut)
		mt_grid_cell(&grid, "Only the first %d ranks have rows. All are in the totals.",
			     MT_RANK_ROWS_MAX);
	if (summary->groups_cut)
		mt_grid_cell(
			&grid,
			"Too many rows to give each QP by opcode and size. Choose some with --qpn.");
	if (summary->percentile_error > MT_HIST_ERROR)
		mt_grid_cell(&grid, "To keep summaries small, percentiles are only within %.1f%%.",
			     100 * summary->percentile_error);
	if (summary->qp_percentile_error > 0.005)
		mt_grid_cell(&grid,
			     "To save memory, the percentiles of QPs are only within %.1f%%.",
			     100 * summary->qp_percentile_error);
	mt_grid_print(&grid, out, "Notes");
}

void mt_print_summary(struct mt_out *out, const struct mt_summary *summary, bool all)
{
	const struct mt_stats_row *total = &summary->totals[mt_summary_direction(summary)];
	const struct mt_perftest perftest = mt_nearest_perftest(summary);

	if (summary->notes.simulated)
		mt_out_str(out,
			   "Simulated: these timings are the software device's, not a NIC's.\n\n");
	if (mt_summary_incomplete(summary))
		mt_out_str(
			out,
			"Incomplete: entries are lost or unreadable, so counts and rates may be too low.\n\n");
	if (!total->requests)
		mt_out_str(out, "No requests.\n");
	for (size_t i = 0; i < MT_DIRECTION_COUNT; i++)
		if (summary->totals[i].requests)
			print_total(out, summary, &summary->totals[i]);
	mt_print_ranks(out, summary, all);
	print_intervals(out, summary);
	print_histogram(out, total);
	if (summary->opcodes.count < summary->sizes.count)
		print_rows(out, summary, "By opcode", &summary->opcodes, true);
	print_rows(out, summary, "By opcode and size", &summary->sizes, all);
	print_rows(out, summary, "By QP", &summary->qps, all);
	if (all)
		print_rows(out, summary, "By QP, opcode and size", &summary->groups, true);
	print_errors(out, summary);
	print_events(out, summary);
	print_environment(out, &summary->environment);
	print_notes(out, summary);
	if (*perftest.text)
		mt_out_printf(out, "\nNearest perftest command\n  %s\n", perftest.text);
}
