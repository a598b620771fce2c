#include "output/report/scale.h"

#include <math.h>

static const char *const mark_styles[MT_MARK_KINDS] = { "mark error", "mark loss", "mark event",
							"mark async" };

struct span {
	double low_ns, high_ns;
};

static void cover(struct span *span, const struct mt_timeseries *timeseries)
{
	if (!timeseries->slots.count)
		return;
	span->low_ns = fmin(span->low_ns, (double)timeseries->start_ns);
	span->high_ns = fmax(span->high_ns,
			     (double)mt_timeseries_at_ns(timeseries, timeseries->slots.count));
}

/* Other marks, such as a window's edge long before, would squeeze the traffic. */
static struct span span_of(const struct mt_report_data *data)
{
	struct span span = { INFINITY, -INFINITY };

	for (size_t i = 0; i < MT_DIRECTION_COUNT; i++)
		cover(&span, &data->traffic[i]);
	cover(&span, &data->marks[MT_MARK_ERROR]);
	return isfinite(span.low_ns) ? span : (struct span){ 0, 0 };
}

struct mt_time_scale mt_time_scale_of(const struct mt_report *report)
{
	const struct span run = span_of(report->run.data);
	struct span baseline;

	if (!report->comparison)
		return (struct mt_time_scale){
			.axis = mt_axis_time(run.low_ns, run.high_ns,
					     "time since the start of the trace"),
		};
	baseline = span_of(report->baseline.data);
	return (struct mt_time_scale){
		.axis = mt_axis_time(
			0, fmax(run.high_ns - run.low_ns, baseline.high_ns - baseline.low_ns),
			"time since the first request of each run"),
		.run_shift_ns = -run.low_ns,
		.baseline_shift_ns = -baseline.low_ns,
	};
}

void mt_chart_mark_keys(const struct mt_chart *chart, const struct mt_report_data *data)
{
	for (enum mt_mark_kind kind = 0; kind < MT_MARK_KINDS; kind++) {
		if (data->marks[kind].slots.count)
			mt_chart_key(chart, mark_styles[kind], mt_mark_kind_name(kind));
	}
}

void mt_chart_marks(const struct mt_chart *chart, const struct mt_report_data *data,
		    double shift_ns)
{
	for (enum mt_mark_kind kind = MT_MARK_KINDS; kind--;) {
		const struct mt_timeseries *marks = &data->marks[kind];
		/*
		 * There may be thousands of the other kinds, and full lines would hide the chart.
		 */
		const int length = kind == MT_MARK_ERROR ? chart->height + 8 : 12;

		if (!marks->slots.count)
			continue;
		mt_out_printf(chart->out, "<path class=\"%s\" d=\"", mark_styles[kind]);
		for (size_t i = 0; i < marks->slots.count; i++) {
			if (marks->slots.items[i].count)
				mt_out_printf(
					chart->out, "M%.0f %.0fv%d",
					mt_chart_x(chart, (double)mt_timeseries_at_ns(marks, i) +
								  shift_ns),
					mt_chart_y(chart, chart->y.high) - 8, length);
		}
		mt_out_str(chart->out, "\"/>\n");
	}
}
