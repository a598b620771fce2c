/* Latency: a heat map over time, and percentiles. */
#include <math.h>
#include <stdio.h>

#include "output/report/scale.h"
#include "output/report/sections.h"

/* These bound the size of a heat map. */
#define COLUMNS_MAX 192
#define ROWS_MAX 48

struct heat {
	const struct mt_timeseries *timeseries;
	double shift_ns;
	uint32_t low_row, high_row; /* the rows in use, both included */
	uint32_t rows_a_cell, slots_a_cell;
	uint64_t most; /* in one cell */
};

static const struct mt_timeseries *timeseries_of(const struct mt_report_run *run)
{
	return &run->data->traffic[mt_summary_direction(run->summary)];
}

static void cover_rows(struct heat *heat, const struct mt_timeseries *timeseries)
{
	for (size_t i = 0; i < timeseries->slots.count; i++) {
		const uint32_t *latencies = timeseries->slots.items[i].latencies;

		for (uint32_t row = 0; latencies && row < MT_LATENCY_ROWS; row++) {
			heat->low_row = latencies[row] ? MT_MIN(heat->low_row, row) : heat->low_row;
			heat->high_row =
				latencies[row] ? MT_MAX(heat->high_row, row) : heat->high_row;
		}
	}
}

static uint64_t cell_count(const struct heat *heat, size_t slot, uint32_t row)
{
	const size_t end = MT_MIN(slot + heat->slots_a_cell, heat->timeseries->slots.count);
	uint64_t count = 0;

	for (; slot < end; slot++) {
		const uint32_t *latencies = heat->timeseries->slots.items[slot].latencies;

		for (uint32_t i = row;
		     latencies && i < MT_MIN(row + heat->rows_a_cell, MT_LATENCY_ROWS); i++)
			count += latencies[i];
	}
	return count;
}

/* By logarithm, or a single slow request would not show beside a million fast ones. */
static int shade_of(const struct heat *heat, uint64_t count)
{
	if (count == heat->most)
		return MT_SHADES - 1;
	return (int)(MT_SHADES * log((double)count) / log((double)heat->most));
}

static void draw_shade(const struct mt_chart *chart, const struct heat *heat, int shade)
{
	const struct mt_timeseries *timeseries = heat->timeseries;

	mt_out_printf(chart->out, "<path class=\"heat h%d\" d=\"", shade);
	for (size_t slot = 0; slot < timeseries->slots.count; slot += heat->slots_a_cell) {
		const double from_ns =
			(double)mt_timeseries_at_ns(timeseries, slot) + heat->shift_ns;
		const double to_ns =
			(double)mt_timeseries_at_ns(timeseries, slot + heat->slots_a_cell) +
			heat->shift_ns;

		for (uint32_t row = heat->low_row; row <= heat->high_row;
		     row += heat->rows_a_cell) {
			const uint64_t count = cell_count(heat, slot, row);

			if (count && shade_of(heat, count) == shade)
				mt_chart_cell(chart, from_ns, to_ns, mt_latency_row_ns(row),
					      mt_latency_row_ns(row + heat->rows_a_cell));
		}
	}
	mt_out_str(chart->out, "\"/>\n");
}

static void put_heat_map(const struct mt_chart *chart, struct heat heat,
			 const struct mt_report_data *data)
{
	char most[64];

	if (!heat.timeseries->latency_clocks)
		return;
	heat.slots_a_cell = (uint32_t)MT_DIV_UP(heat.timeseries->slots.count, COLUMNS_MAX);
	for (size_t slot = 0; slot < heat.timeseries->slots.count; slot += heat.slots_a_cell)
		for (uint32_t row = heat.low_row; row <= heat.high_row; row += heat.rows_a_cell)
			heat.most = MT_MAX(heat.most, cell_count(&heat, slot, row));

	mt_chart_begin(chart);
	snprintf(most, sizeof(most), "%s request%s in a cell", mt_show_count(heat.most).text,
		 mt_plural(heat.most));
	mt_chart_shade_key(chart, heat.most > 1 ? "1" : "0", most);
	mt_chart_mark_keys(chart, data);
	mt_chart_frame(chart);
	for (int shade = 0; shade < MT_SHADES; shade++)
		draw_shade(chart, &heat, shade);
	mt_chart_marks(chart, data, heat.shift_ns);
	mt_chart_end(chart);
}

static void put_clocks(struct mt_out *out, uint32_t clocks)
{
	mt_out_str(
		out,
		"<p class=\"note\">Each successful request with a completion of its own is drawn "
		"where it ended. ");
	if (clocks & 1U << MT_CLOCK_NIC)
		mt_out_str(out, "Latency runs from the post to the timestamp in the CQE. ");
	if (clocks & 1U << MT_CLOCK_POLL)
		mt_out_str(out,
			   "With no usable timestamp, it runs from the post to the poll, and so "
			   "includes the program's delay in polling. ");
	if (clocks & 1U << MT_CLOCK_WIRE)
		mt_out_str(out,
			   "On the wire, it runs from the first packet to the acknowledgement.");
	mt_out_str(out, "</p>\n");
}

/* Two heat maps cannot be overlaid, so a baseline's stands below, on the same axes. */
static void put_heat_maps(struct mt_out *out, const struct mt_report *report)
{
	const struct mt_time_scale scale = mt_time_scale_of(report);
	struct heat heat = { .timeseries = timeseries_of(&report->run),
			     .shift_ns = scale.run_shift_ns,
			     .low_row = MT_LATENCY_ROWS };
	struct mt_chart chart = { .out = out,
				  .id = "heat",
				  .title = "Latency over time",
				  .caveat = mt_report_caveat(report),
				  .x = scale.axis,
				  .height = 190 };
	uint32_t clocks = heat.timeseries->latency_clocks;

	cover_rows(&heat, heat.timeseries);
	if (report->comparison)
		cover_rows(&heat, timeseries_of(&report->baseline));
	if (heat.low_row > heat.high_row) {
		mt_out_str(
			out,
			"<p class=\"note\">There is no latency to draw: that takes a successful, "
			"signaled send with a post time, and a text log has no post times.</p>\n");
		return;
	}
	heat.rows_a_cell = MT_DIV_UP(heat.high_row - heat.low_row + 1, ROWS_MAX);
	chart.y = mt_axis_latency(mt_latency_row_ns(heat.low_row),
				  mt_latency_row_ns(heat.high_row + 1));
	put_heat_map(&chart, heat, report->run.data);
	if (report->comparison) {
		chart.id = "baseline-heat";
		chart.title = "Latency over time, baseline";
		heat.timeseries = timeseries_of(&report->baseline);
		heat.shift_ns = scale.baseline_shift_ns;
		clocks |= heat.timeseries->latency_clocks;
		put_heat_map(&chart, heat, report->baseline.data);
	}
	put_clocks(out, clocks);
}

static const struct mt_stats_row *totals_of(const struct mt_report_run *run)
{
	return &run->summary->totals[mt_summary_direction(run->summary)];
}

/* The axis counts nines: 1 is the 90th percentile, and 2 the 99th. */
static struct mt_axis percentile_axis(uint64_t samples)
{
	static const char *const labels[] = { "90", "99", "99.9", "99.99", "99.999", "99.9999" };
	struct mt_axis axis = {
		.high = fmin(6, fmax(1, ceil(log10((double)samples)))),
		.title = "percentile (%)",
		.ticks = { { 0, { "0" } }, { log10(2), { "50" } } },
		.tick_count = 2,
	};

	for (int nines = 1; nines <= (int)axis.high; nines++) {
		struct mt_tick *tick = &axis.ticks[axis.tick_count++];

		tick->value = nines;
		mt_copy_text(tick->label.text, sizeof(tick->label.text), labels[nines - 1]);
	}
	return axis;
}

static void draw_percentiles(const struct mt_chart *chart, const struct mt_hist *hist,
			     const char *style)
{
	enum {
		POINTS = 240
	};

	mt_out_printf(chart->out, "<path class=\"curve %s\" d=\"", style);
	for (int i = 0; i <= POINTS; i++) {
		const double nines = chart->x.high * i / POINTS;
		const uint64_t ns = mt_hist_percentile(hist, 100 - 100 * pow(10, -nines));

		mt_out_printf(chart->out, "%c%.1f %.1f", i ? 'L' : 'M', mt_chart_x(chart, nines),
			      mt_chart_y(chart, (double)ns));
	}
	mt_out_str(chart->out, "\"/>\n");
}

static void put_percentile_chart(struct mt_out *out, const struct mt_report *report)
{
	const enum mt_interval interval = mt_report_interval(report);
	struct mt_chart chart = {
		.out = out, .id = "percentiles", .caveat = mt_report_caveat(report), .height = 160
	};
	const struct mt_hist *run, *base;
	char title[96];

	if (interval >= MT_INTERVAL_COUNT)
		return;
	run = &totals_of(&report->run)->intervals[interval];
	base = report->comparison ? &totals_of(&report->baseline)->intervals[interval] : run;
	if (!run->count || !base->count)
		return;
	snprintf(title, sizeof(title), "Percentiles, %s", mt_interval_text(interval));
	chart.title = title;
	chart.x = percentile_axis(MT_MAX(run->count, base->count));
	chart.y = mt_axis_latency((double)MT_MIN(run->min, base->min),
				  (double)MT_MAX(run->max, base->max));

	mt_chart_begin(&chart);
	if (base != run) {
		mt_chart_key(&chart, "baseline", "baseline");
		mt_chart_key(&chart, "sent", "this run");
	}
	mt_chart_frame(&chart);
	if (base != run)
		draw_percentiles(&chart, base, "baseline");
	draw_percentiles(&chart, run, "sent");
	mt_chart_end(&chart);
}

static void put_percentile_row(struct mt_out *out, const struct mt_stats_row *row,
			       enum mt_interval interval, const char *whose)
{
	static const double percents[] = { 0, 50, 90, 99, 99.9, 100 };
	const struct mt_hist *hist = &row->intervals[interval];

	if (!hist->count)
		return;
	mt_html_row(out, false);
	mt_html_name(out, mt_interval_text(interval));
	mt_html_name(out, whose);
	mt_html_number(out, mt_show_count(hist->count));
	for (size_t i = 0; i < MT_COUNT(percents); i++)
		mt_html_number(out, mt_show_ns((double)mt_hist_percentile(hist, percents[i])));
}

static void put_percentile_table(struct mt_out *out, const struct mt_report *report)
{
	const struct mt_stats_row *totals = report->run.summary->totals;
	uint64_t samples = 0;

	for (size_t i = 0; i < MT_DIRECTION_COUNT; i++)
		for (size_t interval = 0; interval < MT_INTERVAL_COUNT; interval++)
			samples += totals[i].intervals[interval].count;
	if (!samples)
		return;
	mt_html_table(out, "intervals",
		      "Interval|Of|>Samples|>Least|>Median|>90%|>99%|>99.9%|>Most");
	for (enum mt_direction direction = 0; direction < MT_DIRECTION_COUNT; direction++) {
		char whose[32];

		snprintf(whose, sizeof(whose), "%s, baseline", mt_direction_name(direction));
		for (enum mt_interval interval = 0; interval < MT_INTERVAL_COUNT; interval++) {
			if (report->comparison)
				put_percentile_row(out,
						   &report->baseline.summary->totals[direction],
						   interval, whose);
			put_percentile_row(out, &totals[direction], interval,
					   mt_direction_name(direction));
		}
	}
	mt_html_table_end(out, 0, NULL);
}

void mt_report_latency(struct mt_out *out, const struct mt_report *report)
{
	put_heat_maps(out, report);
	put_percentile_chart(out, report);
	put_percentile_table(out, report);
}
