/* The parts of a report, in the order of the page. */
#ifndef MT_OUTPUT_REPORT_SECTIONS_H
#define MT_OUTPUT_REPORT_SECTIONS_H

#include <math.h>

#include "output/report/html.h"
#include "output/report/report.h"
#include "output/stats/print.h"

extern const char *const mt_report_style[]; /* ends with NULL */

/* findings.c */
void mt_report_findings(struct mt_out *out, const struct mt_report *report);
/* comparison.c */
void mt_report_verdict(struct mt_out *out, const struct mt_comparison *comparison);
void mt_report_changes(struct mt_out *out, const struct mt_report *report);
/* ranks.c */
void mt_report_ranks(struct mt_out *out, const struct mt_report *report);
/* rank_strip.c */
void mt_report_rank_strip(struct mt_out *out, const struct mt_report *report);
/* rank_maps.c */
/* The rate of a pair while busy, or NAN. */
double mt_report_pair_gbps(const struct mt_report *report, const struct mt_link *link);
void mt_report_rank_maps(struct mt_out *out, const struct mt_report *report);
/* traffic.c */
void mt_report_traffic(struct mt_out *out, const struct mt_report *report);
/* strips.c */
void mt_report_strips(struct mt_out *out, const struct mt_report *report);
/* latency.c */
void mt_report_latency(struct mt_out *out, const struct mt_report *report);
/* tables.c */
void mt_report_sizes(struct mt_out *out, const struct mt_report *report);
void mt_report_qps(struct mt_out *out, const struct mt_report *report);
void mt_report_slowest(struct mt_out *out, const struct mt_report *report);
void mt_report_errors(struct mt_out *out, const struct mt_report *report);
void mt_report_losses(struct mt_out *out, const struct mt_report *report);
void mt_report_environment(struct mt_out *out, const struct mt_report *report);

/* The one that was judged; a comparison that reached no timings has none. */
static inline enum mt_interval mt_report_interval(const struct mt_report *report)
{
	const struct mt_summary *summary = report->run.summary;

	if (report->comparison && report->comparison->latency < MT_INTERVAL_COUNT)
		return report->comparison->latency;
	return mt_row_latency(&summary->totals[mt_summary_direction(summary)]);
}

/* In ns, or NAN if the row has no such interval. */
static inline double mt_report_percentile(const struct mt_stats_row *row, enum mt_interval interval,
					  double percent)
{
	return interval < MT_INTERVAL_COUNT ? mt_percentile_ns(&row->intervals[interval], percent) :
					      NAN;
}

static inline struct mt_shown mt_report_bytes(const struct mt_stats_row *row)
{
	return row->unsized < row->requests ? mt_show_bytes((double)row->bytes) :
					      mt_html_decimal(NAN);
}

/* What follows the title of anything that shows a timing. */
static inline const char *mt_report_caveat(const struct mt_report *report)
{
	const bool simulated = report->run.summary->notes.simulated ||
			       (report->comparison && report->baseline.summary->notes.simulated);

	return simulated ? " <span class=\"tag\">simulated</span>" : "";
}

#endif
