/* One HTML file with no script and no outside reference (docs/pictures.md). */
#ifndef MT_OUTPUT_REPORT_REPORT_H
#define MT_OUTPUT_REPORT_REPORT_H

#include "analyze/blame/blame.h"
#include "analyze/diff/compare.h"
#include "analyze/explain/diagnosis.h"
#include "analyze/report/report_data.h"
#include "base/out.h"

struct mt_report_run {
	const char *name; /* input text */
	const struct mt_summary *summary;
	const struct mt_report_data *data;
};

struct mt_report {
	struct mt_report_run run;
	const struct mt_diagnosis_result *diagnosis; /* NULL if summaries were read */
	/* Then, as input text: the ranks that only they hold, and all that saw errors; or "". */
	const char *summarized, *failed;
	const struct mt_blame_result *blame; /* may be NULL */
	uint64_t start_ns; /* the host time of time 0; 0 if unknown */
	bool filtered;
	/* baseline is valid unless comparison is NULL. */
	struct mt_report_run baseline;
	const struct mt_comparison *comparison;
};

/* Writes less than 2 MB, whatever the run. */
void mt_report_write(struct mt_out *out, const struct mt_report *report);

#endif
