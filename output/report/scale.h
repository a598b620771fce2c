/* The time axis that all charts of a report share, and the marks on it. */
#ifndef MT_OUTPUT_REPORT_SCALE_H
#define MT_OUTPUT_REPORT_SCALE_H

#include "output/report/chart.h"
#include "output/report/report.h"

struct mt_time_scale {
	struct mt_axis axis;
	/* What is added to each run's times. With a baseline, both runs start at 0. */
	double run_shift_ns, baseline_shift_ns;
};

struct mt_time_scale mt_time_scale_of(const struct mt_report *report);

void mt_chart_mark_keys(const struct mt_chart *chart, const struct mt_report_data *data);
void mt_chart_marks(const struct mt_chart *chart, const struct mt_report_data *data,
		    double shift_ns);

#endif
