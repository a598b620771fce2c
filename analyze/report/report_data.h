/* What a report shows of one run besides its summary and diagnosis, in bounded memory. */
#ifndef MT_ANALYZE_REPORT_REPORT_DATA_H
#define MT_ANALYZE_REPORT_REPORT_DATA_H

#include "analyze/report/timeseries.h"
#include "decode/mark.h"
#include "decode/pass.h"
#include "decode/request_ref.h"

#define MT_SLOWEST_MAX 15
#define MT_STRIPS_MAX 128

/* The traffic of each QP in one direction, unless there are too many. */
struct mt_strips {
	struct mt_strip {
		const struct mt_origin *origin;
		uint32_t queue_index, qpn;
		struct mt_timeseries timeseries;
	} items[MT_STRIPS_MAX]; /* once finished, in the order in which the QPs appeared */
	size_t count;
	bool overflowed;
};

/* It points to the origins of the records. */
struct mt_report_data {
	struct mt_timeseries traffic[MT_DIRECTION_COUNT];
	struct mt_strips strips[MT_DIRECTION_COUNT];
	struct mt_timeseries marks[MT_MARK_KINDS];
	/* The slowest comes first. */
	struct mt_slowest {
		struct mt_request_ref items[MT_SLOWEST_MAX];
		uint32_t count;
	} slowest[MT_DIRECTION_COUNT];
	bool as_original; /* leave out what a replay added, as a comparison does */
	int64_t last_record_ns, last_entry_ns;
};

/* Its arg, which may be NULL, points to the bool for as_original. */
extern const struct mt_analysis_ops mt_report_analysis;

/* As of its last update. */
const struct mt_report_data *mt_report_data_result(const struct mt_analysis *analysis);

#endif
