/* A strip of bandwidth over time for each QP, where a stall of one shows among the rest. */
#include <stdio.h>

#include "output/report/scale.h"
#include "output/report/sections.h"

#define LABELS_MAX 16
#define LABEL_INDENT 120

/* Over a whole slot, even the last: a QP's traffic may end long before the others'. */
static double gbps_of(const struct mt_timeseries *timeseries, size_t slot)
{
	return (double)timeseries->slots.items[slot].bytes * 8 /
	       (double)mt_timeseries_width_ns(timeseries);
}

/* -1 where nothing completed. */
static int shade_of(const struct mt_timeseries *timeseries, size_t slot, double most_gbps)
{
	if (slot == timeseries->slots.count || !timeseries->slots.items[slot].count)
		return -1;
	return (int)fmin(MT_SHADES - 1, MT_SHADES * gbps_of(timeseries, slot) / most_gbps);
}

static void draw_strip(const struct mt_chart *chart, const struct mt_timeseries *timeseries,
		       size_t row, double shift_ns, double most_gbps, int shade)
{
	const double top = chart->y.high - (double)row, gap = chart->y.high / chart->height;
	size_t first = 0;

	/* Neighbours of one shade make one rectangle. */
	for (size_t slot = 0; slot < timeseries->slots.count; slot++) {
		if (shade_of(timeseries, slot, most_gbps) != shade)
			first = slot + 1;
		else if (shade_of(timeseries, slot + 1, most_gbps) != shade)
			mt_chart_cell(chart,
				      (double)mt_timeseries_at_ns(timeseries, first) + shift_ns,
				      (double)mt_timeseries_at_ns(timeseries, slot + 1) + shift_ns,
				      top - 1 + gap, top);
	}
}

/* As "rank 2 0x100 to 3". It has no input text. */
static struct mt_shown label_of(const struct mt_queue *queue)
{
	const struct mt_queue *peer = mt_connection_peer(queue->connection, MT_PEER_INFERRED);
	struct mt_shown label = mt_html_hex(queue->number);

	if (queue->origin->rank != MT_NO_RANK && peer && peer->origin->rank != MT_NO_RANK)
		snprintf(label.text, sizeof(label.text), "rank %d 0x%x to %d", queue->origin->rank,
			 queue->number, peer->origin->rank);
	else if (queue->origin->rank != MT_NO_RANK)
		snprintf(label.text, sizeof(label.text), "rank %d 0x%x", queue->origin->rank,
			 queue->number);
	return label;
}

/* The first QP is at the top. */
static struct mt_axis axis_of(const struct mt_strips *strips)
{
	const size_t step = MT_DIV_UP(strips->count, LABELS_MAX);
	struct mt_axis axis = { .high = (double)strips->count, .title = "QP", .no_grid = true };

	for (size_t row = 0; row < strips->count; row += step)
		axis.ticks[axis.tick_count++] =
			(struct mt_tick){ axis.high - (double)row - 0.5,
					  label_of(strips->items[row].queue) };
	return axis;
}

/* Under the pointer, a strip names its QP. */
static void put_name(const struct mt_chart *chart, const struct mt_strip *strip, size_t row)
{
	const struct mt_row_label peer = mt_connection_label(strip->queue->connection);

	mt_out_str(chart->out, "<path class=\"hover\" d=\"");
	mt_chart_cell(chart, chart->x.low, chart->x.high, chart->y.high - (double)row - 1,
		      chart->y.high - (double)row);
	mt_out_printf(chart->out, "\"><title>QP 0x%x ", strip->queue->number);
	mt_html_text(chart->out, mt_origin_label(strip->queue->origin).text);
	if (*peer.text)
		mt_out_str(chart->out, ", to ");
	mt_html_text(chart->out, peer.text);
	mt_out_str(chart->out, "</title></path>\n");
}

void mt_report_strips(struct mt_out *out, const struct mt_report *report)
{
	const struct mt_strips *strips =
		&report->run.data->strips[mt_summary_direction(report->run.summary)];
	const struct mt_time_scale scale = mt_time_scale_of(report);
	struct mt_chart chart = { .out = out,
				  .id = "strips",
				  .title = "Bandwidth of each QP",
				  .caveat = mt_report_caveat(report),
				  .x = scale.axis };
	double most_gbps = 0;

	if (strips->count < 2 || strips->overflowed)
		return;
	for (size_t row = 0; row < strips->count; row++) {
		const struct mt_timeseries *timeseries = &strips->items[row].timeseries;

		for (size_t slot = 0; timeseries->slots.count > 1 && slot < timeseries->slots.count;
		     slot++)
			most_gbps = fmax(most_gbps, gbps_of(timeseries, slot));
	}
	if (most_gbps <= 0)
		return;
	chart.y = axis_of(strips);
	chart.indent = strips->items[0].queue->origin->rank != MT_NO_RANK ? LABEL_INDENT : 0;
	chart.height = (int)strips->count * (strips->count <= 16 ? 16 :
					     strips->count <= 32 ? 10 :
								   5);

	mt_chart_begin(&chart);
	mt_chart_shade_key(&chart, "0", mt_html_gbps(most_gbps).text);
	mt_chart_frame(&chart);
	for (int shade = 0; shade < MT_SHADES; shade++) {
		mt_out_printf(out, "<path class=\"heat h%d\" d=\"", shade);
		for (size_t row = 0; row < strips->count; row++)
			draw_strip(&chart, &strips->items[row].timeseries, row, scale.run_shift_ns,
				   most_gbps, shade);
		mt_out_str(out, "\"/>\n");
	}
	for (size_t row = 0; row < strips->count; row++)
		put_name(&chart, &strips->items[row], row);
	mt_chart_end(&chart);
}
