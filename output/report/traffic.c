/* Bandwidth, message rate and queue depth over time. */
#include <math.h>

#include "output/report/scale.h"
#include "output/report/sections.h"

enum quantity {
	BANDWIDTH,
	RATE,
	DEPTH,
	QUANTITY_COUNT
};

struct series {
	const struct mt_timeseries *timeseries;
	double shift_ns;
	const char *style, *label;
};

struct series_list {
	struct series items[MT_DIRECTION_COUNT + 1];
	size_t count;
};

static double value_of(const struct mt_timeseries *timeseries, size_t index, enum quantity quantity)
{
	const struct mt_slot *slot = &timeseries->slots.items[index];
	const double width_s = (double)mt_timeseries_span_ns(timeseries, index) / 1e9;

	if (quantity == DEPTH)
		return slot->depth;
	return (quantity == BANDWIDTH ? (double)slot->bytes * 8 : (double)slot->count) / width_s;
}

static void offer(struct series_list *list, enum quantity quantity, struct series series)
{
	/* A rate needs some time to have passed. */
	if (series.timeseries->slots.count > 1 &&
	    (quantity == DEPTH ? series.timeseries->has_depth : series.timeseries->completions))
		list->items[list->count++] = series;
}

static struct series_list series_of(const struct mt_report *report,
				    const struct mt_time_scale *scale, enum quantity quantity)
{
	static const char *const styles[] = { "sent", "received", "wire" };
	static const char *const labels[] = { "sent", "received", "on the wire" };
	const struct mt_timeseries *traffic = report->run.data->traffic;
	struct series_list list = { .count = 0 };

	if (report->comparison) {
		const struct mt_report_run *base = &report->baseline;

		offer(&list, quantity,
		      (struct series){ &base->data->traffic[mt_summary_direction(base->summary)],
				       scale->baseline_shift_ns, "baseline", "baseline" });
		offer(&list, quantity,
		      (struct series){ &traffic[mt_summary_direction(report->run.summary)],
				       scale->run_shift_ns, "sent", "this run" });
		return list;
	}
	for (size_t i = 0; i < MT_DIRECTION_COUNT; i++)
		offer(&list, quantity, (struct series){ &traffic[i], 0, styles[i], labels[i] });
	/* Dashes serve only to tell lines apart. */
	if (list.count == 1)
		list.items[0].style = styles[MT_SENT];
	return list;
}

static void draw(const struct mt_chart *chart, const struct series *series, enum quantity quantity)
{
	const struct mt_timeseries *timeseries = series->timeseries;

	mt_out_printf(chart->out, "<path class=\"series %s\" d=\"M%.1f %.1f", series->style,
		      mt_chart_x(chart, (double)timeseries->start_ns + series->shift_ns),
		      mt_chart_y(chart, 0));
	for (size_t i = 0; i < timeseries->slots.count; i++)
		mt_out_printf(chart->out, "V%.1fH%.1f",
			      mt_chart_y(chart, value_of(timeseries, i, quantity)),
			      mt_chart_x(chart, (double)mt_timeseries_at_ns(timeseries, i + 1) +
							series->shift_ns));
	mt_out_printf(chart->out, "V%.1f\"/>\n", mt_chart_y(chart, 0));
}

/* Returns the width of the slots that were drawn last, or 0 if there is nothing to draw. */
static int64_t put_chart(struct mt_out *out, const struct mt_report *report, enum quantity quantity)
{
	static const struct {
		const char *id, *title, *units[5];
	} kinds[] = {
		{ "bandwidth", "Bandwidth", { "b/s", "kb/s", "Mb/s", "Gb/s" } },
		{ "rate",
		  "Message rate",
		  { "messages/s", "thousand messages/s", "million messages/s" } },
		{ "depth", "Queue depth", { "sends in flight" } },
	};
	const struct mt_time_scale scale = mt_time_scale_of(report);
	const struct series_list list = series_of(report, &scale, quantity);
	struct mt_chart chart = { .out = out,
				  .id = kinds[quantity].id,
				  .title = kinds[quantity].title,
				  .caveat = mt_report_caveat(report),
				  .x = scale.axis,
				  .height = 140 };
	double most = 0;

	if (!list.count)
		return 0;
	for (size_t i = 0; i < list.count; i++)
		for (size_t slot = 0; slot < list.items[i].timeseries->slots.count; slot++)
			most = fmax(most, value_of(list.items[i].timeseries, slot, quantity));
	chart.y = mt_axis_amount(most, kinds[quantity].units);

	mt_chart_begin(&chart);
	for (size_t i = 0; i < list.count; i++)
		mt_chart_key(&chart, list.items[i].style, list.items[i].label);
	mt_chart_mark_keys(&chart, report->run.data);
	mt_chart_frame(&chart);
	for (size_t i = 0; i < list.count; i++)
		draw(&chart, &list.items[i], quantity);
	mt_chart_marks(&chart, report->run.data, scale.run_shift_ns);
	mt_chart_end(&chart);
	return mt_timeseries_width_ns(list.items[list.count - 1].timeseries);
}

void mt_report_traffic(struct mt_out *out, const struct mt_report *report)
{
	const struct mt_summary *summary = report->run.summary;
	const uint64_t untimed = report->run.data->traffic[mt_summary_direction(summary)].untimed;
	const int64_t width_ns = put_chart(out, report, BANDWIDTH);

	put_chart(out, report, RATE);
	if (put_chart(out, report, DEPTH))
		mt_out_str(
			out,
			"<p class=\"note\">Queue depth is the mean number of sends posted and not "
			"yet known to be done, over all QPs.</p>\n");
	else if (width_ns)
		mt_out_str(
			out,
			"<p class=\"note\">There is no queue depth: the input has no send with a "
			"post time.</p>\n");
	if (width_ns)
		mt_out_printf(
			out,
			"<p class=\"note\">A step is %s. A request that succeeded counts in the step "
			"where it was known to be done; an unsignaled one, with the completion that "
			"covers it.%s</p>\n",
			mt_show_ns((double)width_ns).text,
			summary->totals[MT_ON_WIRE].requests ?
				" A message with no acknowledgement counts where it was seen." :
				"");
	else
		mt_out_str(out, "<p class=\"note\">There is no rate to draw: that takes successful "
				"requests at known, different times.</p>\n");
	if (width_ns && isnan(mt_row_duration_ns(&summary->totals[mt_summary_direction(summary)])))
		mt_out_str(
			out,
			"<p class=\"card warn\">The times are from clocks that nothing ties together. "
			"Each is drawn from 0, so their sum may never have happened.</p>\n");
	if (untimed)
		mt_out_printf(
			out, "<p class=\"note\">Left out for want of a time: %s request%s.%s</p>\n",
			mt_show_count(untimed).text, mt_plural(untimed),
			summary->notes.unknown_rate ?
				" The rate of the NIC's clock is unknown; give it with "
				"<code>--clock-khz</code>." :
				"");
}
