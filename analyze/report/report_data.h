/* What a report shows of one run besides its summary and diagnosis, in bounded memory. */
#ifndef MT_ANALYZE_REPORT_REPORT_DATA_H
#define MT_ANALYZE_REPORT_REPORT_DATA_H

#include "analyze/report/timeseries.h"
#include "decode/mark.h"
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
	struct mt_map by_queue;
};

/* All zero is empty. It points to the origins of the records. */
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

/* Call these from the join's hooks of the same names. */
int mt_report_data_entry(struct mt_report_data *data, const struct mt_entry *entry,
			 struct mt_error *err);
int mt_report_data_retired(struct mt_report_data *data, const struct mt_request *request,
			   struct mt_error *err);
void mt_report_data_finish(struct mt_report_data *data);
void mt_report_data_free(struct mt_report_data *data);

#endif
