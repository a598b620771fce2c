/* The page: its head, its headline figures and the order of its sections. */
#include <stdio.h>
#include <time.h>

#include "output/report/sections.h"

static void put_tile(struct mt_out *out, const char *id, const char *label, struct mt_shown value,
		     const struct mt_shown *baseline)
{
	mt_out_printf(out, "<div id=\"%s\"><dt>%s<dd>%s", id, label, value.text);
	if (baseline)
		mt_out_printf(out, "<small>baseline %s</small>", baseline->text);
	mt_out_str(out, "</div>\n");
}

enum tile {
	REQUESTS,
	BYTES,
	DURATION,
	BANDWIDTH,
	RATE,
	MEDIAN,
	TAIL,
	QPS,
	TILE_COUNT
};

static void fill_tiles(struct mt_shown tiles[TILE_COUNT], const struct mt_summary *summary,
		       enum mt_interval latency)
{
	const enum mt_direction direction = mt_summary_direction(summary);
	const struct mt_stats_row *row = &summary->totals[direction];

	tiles[REQUESTS] = mt_show_count(row->requests);
	tiles[BYTES] = mt_report_bytes(row);
	tiles[DURATION] = mt_html_ns(mt_row_duration_ns(row));
	tiles[BANDWIDTH] = mt_html_gbps(mt_row_gbps(row));
	tiles[RATE] = mt_html_rate(mt_row_requests_per_s(row));
	tiles[MEDIAN] = mt_html_ns(mt_report_percentile(row, latency, 50));
	tiles[TAIL] = mt_html_ns(mt_report_percentile(row, latency, 99));
	tiles[QPS] = mt_show_count(summary->qp_count[direction]);
}

static void put_totals(struct mt_out *out, const struct mt_report *report)
{
	static const char *const names[TILE_COUNT][2] = {
		{ "total-requests", "Requests" }, { "total-bytes", "Bytes" },
		{ "total-duration", "Duration" }, { "total-bandwidth", "Bandwidth" },
		{ "total-rate", "Message rate" }, { "total-median", "Median latency" },
		{ "total-tail", "99% latency" },  { "total-qps", "QPs" },
	};
	static const char *const subjects[] = { "the requests posted to send queues",
						"the receives that completed",
						"the requests rebuilt from packets" };
	const struct mt_summary *summary = report->run.summary;
	const enum mt_direction direction = mt_summary_direction(summary);
	const enum mt_interval latency = mt_report_interval(report);
	const uint64_t receives = summary->totals[MT_RECEIVED].requests;
	struct mt_shown run[TILE_COUNT], baseline[TILE_COUNT];

	fill_tiles(run, summary, latency);
	if (report->comparison)
		fill_tiles(baseline, report->baseline.summary, latency);
	mt_out_str(out, "<dl class=\"tiles\">\n");
	for (size_t i = 0; i < TILE_COUNT; i++)
		put_tile(out, names[i][0], names[i][1], run[i],
			 report->comparison ? &baseline[i] : NULL);
	mt_out_printf(out, "</dl><p class=\"note\">Of %s.", subjects[direction]);
	if (direction == MT_SENT && (receives || summary->unused_receives))
		mt_out_printf(out, " Receives are apart: %s completed, and %s went unused.",
			      mt_show_count(receives).text,
			      mt_show_count(summary->unused_receives).text);
	if (latency < MT_INTERVAL_COUNT)
		mt_out_printf(out, " Latency is from %s.", mt_interval_text(latency));
	if (report->comparison &&
	    (report->comparison->base_runs > 1 || report->comparison->next_runs > 1))
		mt_out_str(out,
			   " Figures and charts are of the first run of each side; the verdict is "
			   "of all.");
	mt_out_str(out, "</p>\n");
}

static bool has_baseline(const struct mt_report *report)
{
	return report->comparison;
}

static bool has_ranks(const struct mt_report *report)
{
	return report->run.summary->ranks.rows.count > 1;
}

static const struct section {
	const char *id, *title;
	void (*put)(struct mt_out *out, const struct mt_report *report);
	bool timed;
	bool (*applies)(const struct mt_report *report); /* NULL if it always does */
} sections[] = {
	{ "findings", "Findings", mt_report_findings, false, NULL },
	{ "ranks", "Ranks", mt_report_ranks, true, has_ranks },
	{ "totals", "Totals", put_totals, true, NULL },
	{ "traffic", "Over time", mt_report_traffic, false, NULL },
	{ "latency", "Latency", mt_report_latency, true, NULL },
	{ "changes", "What changed", mt_report_changes, false, has_baseline },
	{ "sizes", "Sizes", mt_report_sizes, true, NULL },
	{ "qps", "QPs", mt_report_qps, true, NULL },
	{ "slowest", "Slowest requests", mt_report_slowest, true, NULL },
	{ "errors", "Errors", mt_report_errors, false, NULL },
	{ "losses", "Losses", mt_report_losses, false, NULL },
	{ "environment", "Environment", mt_report_environment, false, NULL },
};

static bool is_shown(const struct section *section, const struct mt_report *report)
{
	return !section->applies || section->applies(report);
}

static void put_head(struct mt_out *out, const struct mt_report *report)
{
	mt_out_str(out, "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
			"<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
			"<meta http-equiv=\"Content-Security-Policy\" "
			"content=\"default-src 'none'; style-src 'unsafe-inline'\">\n<title>");
	mt_html_text(out, report->run.name);
	mt_out_str(out, " &middot; mlx5trace report</title>\n<style>\n");
	for (const char *const *rules = mt_report_style; *rules; rules++)
		mt_out_str(out, *rules);
	mt_out_str(out, "</style></head>\n");
}

static void put_start_time(struct mt_out *out, uint64_t start_ns)
{
	const time_t start_s = (time_t)(start_ns / MT_NS_PER_S);
	struct tm parts;
	char text[64];

	if (mt_host_time_is_date(start_ns) && gmtime_r(&start_s, &parts) &&
	    strftime(text, sizeof(text), "%Y-%m-%d %H:%M:%S UTC", &parts))
		mt_out_printf(out, " &middot; trace of %s", text);
}

static void put_header(struct mt_out *out, const struct mt_report *report)
{
	const bool run = report->run.summary->notes.simulated;
	const bool baseline = report->comparison && report->baseline.summary->notes.simulated;

	mt_out_str(out, "<header><p class=\"note\">mlx5trace " MT_VERSION " report");
	put_start_time(out, report->start_ns);
	mt_out_str(out, "</p>\n<h1>");
	mt_html_text(out, report->run.name);
	if (report->comparison) {
		mt_out_str(out, " <span class=\"note\">against</span> ");
		mt_html_text(out, report->baseline.name);
	}
	mt_out_str(out, "</h1>\n<nav>");
	for (size_t i = 0; i < MT_COUNT(sections); i++) {
		if (is_shown(&sections[i], report))
			mt_out_printf(out, "<a href=\"#%s\">%s</a>\n", sections[i].id,
				      sections[i].title);
	}
	mt_out_str(out, "</nav>\n");
	if (run || baseline)
		mt_out_printf(
			out,
			"<p id=\"simulated\" class=\"card warn\"><b>Simulated.</b> %s from the software "
			"device, whose times and rates are not those of a NIC.</p>\n",
			run && baseline ? "Both runs are" :
			run		? "This run is" :
					  "The baseline is");
	mt_out_str(out, "</header>\n");
}

void mt_report_write(struct mt_out *out, const struct mt_report *report)
{
	put_head(out, report);
	mt_out_str(out, "<body>\n");
	put_header(out, report);
	mt_out_str(out, "<main>\n");
	for (const struct section *section = sections; section < sections + MT_COUNT(sections);
	     section++) {
		if (!is_shown(section, report))
			continue;
		mt_out_printf(out, "<section id=\"%s\"><h2>%s%s</h2>\n", section->id,
			      section->title, section->timed ? mt_report_caveat(report) : "");
		section->put(out, report);
		mt_out_str(out, "</section>\n");
	}
	mt_out_str(out, "</main></body></html>\n");
}
