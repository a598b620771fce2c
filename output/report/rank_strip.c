/* A row for each rank over time. In a large job, neighbours share a row, and suspects have their
 * own. */
#include <stdio.h>

#include "output/report/scale.h"
#include "output/report/sections.h"

#define COLUMNS 128
#define GROUPS_MAX 64
#define LABELLED_MAX 16
#define SUSPECTS_MAX 6
#define TALL 16

struct row {
	size_t first, count; /* of the ranks' series */
	int top, height;
	float values[COLUMNS];
};

struct strip {
	const struct mt_rank_series *series;
	size_t series_count;
	bool busy; /* it shows the share of time in service, and otherwise Gb/s */
	double most;
	size_t suspect_count, row_count, group_size;
	int height;
	struct row rows[SUSPECTS_MAX + GROUPS_MAX];
};

static void add_row(struct strip *strip, size_t first, size_t count, int height)
{
	strip->rows[strip->row_count++] = (struct row){
		.first = first, .count = count, .top = strip->height, .height = height
	};
	strip->height += height;
}

static void add_suspect(struct strip *strip, const struct mt_origin *origin)
{
	size_t at = 0;

	while (at < strip->series_count && !mt_same_place(strip->series[at].origin, origin))
		at++;
	for (size_t i = 0; i < strip->row_count; i++)
		if (strip->rows[i].first == at)
			return;
	if (at < strip->series_count && strip->row_count < SUSPECTS_MAX)
		add_row(strip, at, 1, TALL);
}

static void add_suspects(struct strip *strip, const struct mt_report *report)
{
	const struct mt_ranks *ranks = &report->run.summary->ranks;

	for (uint32_t i = 0; report->blame && i < report->blame->finding_count; i++)
		add_suspect(strip, report->blame->findings[i]->origin);
	for (size_t i = 0; i < MT_MIN(ranks->rows.count, SUSPECTS_MAX); i++)
		if (ranks->rows.items[i]->outlier != MT_OUTLIER_NONE)
			add_suspect(strip, ranks->rows.items[i]->origin);
	strip->suspect_count = strip->row_count;
	strip->height += strip->row_count ? TALL / 2 : 0;
}

static void add_groups(struct strip *strip)
{
	const size_t count = strip->series_count;

	strip->group_size = MT_DIV_UP(count, GROUPS_MAX);
	for (size_t first = 0; first < count; first += strip->group_size)
		add_row(strip, first, MT_MIN(strip->group_size, count - first),
			count <= LABELLED_MAX ? TALL :
			count <= 32	      ? 9 :
						5);
}

/* Adds each slot to the columns that it overlaps. */
static void add_series(const struct strip *strip, struct row *row,
		       const struct mt_timeseries *series, const struct mt_time_scale *scale)
{
	const double column_ns = (scale->axis.high - scale->axis.low) / COLUMNS;
	const double zero_ns = scale->axis.low - scale->run_shift_ns;

	for (size_t slot = 0; slot < series->slots.count; slot++) {
		const double from =
			((double)mt_timeseries_at_ns(series, slot) - zero_ns) / column_ns;
		const double to =
			((double)mt_timeseries_at_ns(series, slot + 1) - zero_ns) / column_ns;
		const double value = strip->busy ? fmin(series->slots.items[slot].depth, 1) :
						   mt_timeseries_gbps(series, slot);

		for (int column = (int)fmin(fmax(from, 0), COLUMNS);
		     column < COLUMNS && column < to; column++)
			row->values[column] +=
				(float)(value * (fmin(to, column + 1) - fmax(from, column)) /
					(double)row->count);
	}
}

static void fill(struct strip *strip, const struct mt_time_scale *scale)
{
	for (struct row *row = strip->rows; row < strip->rows + strip->row_count; row++) {
		for (size_t i = row->first; i < row->first + row->count; i++)
			add_series(strip, row, &strip->series[i].timeseries, scale);
		for (size_t column = 0; column < COLUMNS; column++)
			strip->most = fmax(strip->most, row->values[column]);
	}
}

/* -1 where next to nothing was sent. */
static int shade_of(const struct strip *strip, const struct row *row, size_t column)
{
	if (column == COLUMNS || row->values[column] <= strip->most / 100)
		return -1;
	return (int)fmin(MT_SHADES - 1, MT_SHADES * row->values[column] / strip->most);
}

static void draw_cell(const struct mt_chart *chart, const struct row *row, size_t first, size_t end)
{
	const double column_ns = (chart->x.high - chart->x.low) / COLUMNS;
	const double top = chart->y.high - row->top;

	mt_chart_cell(chart, chart->x.low + (double)first * column_ns,
		      chart->x.low + (double)end * column_ns, top - row->height + 1, top);
}

static void draw_shade(const struct mt_chart *chart, const struct strip *strip, int shade)
{
	mt_out_printf(chart->out, "<path class=\"heat h%d\" d=\"", shade);
	for (const struct row *row = strip->rows; row < strip->rows + strip->row_count; row++) {
		for (size_t column = 0, first = 0; column < COLUMNS; column++) {
			if (shade_of(strip, row, column) != shade)
				first = column + 1;
			else if (shade_of(strip, row, column + 1) != shade)
				draw_cell(chart, row, first, column + 1);
		}
	}
	mt_out_str(chart->out, "\"/>\n");
}

static void put_name(const struct mt_chart *chart, const struct strip *strip, const struct row *row)
{
	mt_out_str(chart->out, "<path class=\"hover\" d=\"");
	draw_cell(chart, row, 0, COLUMNS);
	mt_out_str(chart->out, "\"><title>");
	if (row->count == 1)
		mt_html_text(chart->out, mt_rank_label(strip->series[row->first].origin).text);
	else
		mt_out_printf(chart->out, "%s to %s",
			      mt_html_rank(strip->series[row->first].origin, row->first).text,
			      mt_html_rank(strip->series[row->first + row->count - 1].origin,
					   row->first + row->count - 1)
				      .text);
	mt_out_str(chart->out, "</title></path>\n");
}

static struct mt_axis axis_of(const struct strip *strip)
{
	const size_t step = MT_DIV_UP(strip->row_count - strip->suspect_count, LABELLED_MAX);
	struct mt_axis axis = { .high = strip->height, .title = "rank", .no_grid = true };

	for (size_t i = 0; i < strip->row_count; i += i < strip->suspect_count ? 1 : step) {
		const struct row *row = &strip->rows[i];

		axis.ticks[axis.tick_count++] =
			(struct mt_tick){ axis.high - row->top - row->height / 2.0,
					  mt_html_rank(strip->series[row->first].origin,
						       row->first) };
	}
	return axis;
}

static void put_note(struct mt_out *out, const struct strip *strip)
{
	mt_out_str(out, "<p class=\"note\">");
	if (strip->busy)
		mt_out_str(out,
			   "A rank on a slow link is darker than the others all along. One that "
			   "stalls goes blank first, and those that wait for it follow. ");
	if (strip->suspect_count)
		mt_out_str(out, "The ranks that are blamed or stand out come first. ");
	if (strip->group_size > 1)
		mt_out_printf(
			out,
			"A thin row is the mean of %zu ranks; <code>--rank</code> shows some singly.",
			strip->group_size);
	mt_out_str(out, "</p>\n");
}

void mt_report_rank_strip(struct mt_out *out, const struct mt_report *report)
{
	const struct mt_summary *summary = report->run.summary;
	const struct mt_stats_row *total = &summary->totals[mt_summary_direction(summary)];
	const struct mt_time_scale scale = mt_time_scale_of(report);
	struct strip strip = { .series = report->run.data->ranks.items,
			       .series_count = report->run.data->ranks.count,
			       .busy = total->serviced_bytes > total->period.bytes / 2 };
	struct mt_chart chart = {
		.out = out, .id = "rank-strip", .caveat = mt_report_caveat(report), .x = scale.axis
	};

	if (strip.series_count > LABELLED_MAX)
		add_suspects(&strip, report);
	add_groups(&strip);
	fill(&strip, &scale);
	/* The times of different logs cannot be set side by side. */
	if (strip.most <= 0 || isnan(mt_row_duration_ns(total)))
		return;
	chart.title = strip.busy ? "How much of the time each rank was sending" :
				   "Bandwidth of each rank";
	chart.y = axis_of(&strip);
	chart.height = strip.height;
	mt_chart_begin(&chart);
	mt_chart_shade_key(
		&chart, "0",
		(strip.busy ? mt_html_percent(strip.most) : mt_html_gbps(strip.most)).text);
	mt_chart_frame(&chart);
	for (int shade = 0; shade < MT_SHADES; shade++)
		draw_shade(&chart, &strip, shade);
	for (size_t i = 0; i < strip.row_count; i++)
		put_name(&chart, &strip, &strip.rows[i]);
	mt_chart_end(&chart);
	put_note(out, &strip);
}
