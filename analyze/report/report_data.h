/* What a report shows of one run besides its summary and diagnosis, in bounded memory. */
#ifndef MT_ANALYZE_REPORT_REPORT_DATA_H
#define MT_ANALYZE_REPORT_REPORT_DATA_H

#include "analyze/report/timeseries.h"
#include "decode/mark.h"
#include "decode/pass.h"
#include "decode/request_ref.h"

#define MT_SLOWEST_MAX 15
#define MT_STRIPS_MAX 128
#define MT_RANK_SERIES_MAX 8192

/* The traffic of each QP in one direction, unless there are too many. */
struct mt_strips {
	struct mt_strip {
		const struct mt_queue *queue;
		struct mt_timeseries timeseries;
	} items[MT_STRIPS_MAX]; /* once finished, by rank, and then in order of appearance */
	size_t count;
	bool overflowed;
};

/* What one NIC of one process sent. Its depth is the share of time that a send was in service. */
struct mt_rank_series {
	const struct mt_origin *origin;
	struct mt_timeseries timeseries;
};

/* In place of a covering request stands the data that it completed, with the time up to then. */
struct mt_slow_request {
	struct mt_request_ref ref;
	const struct mt_connection *connection; /* may be NULL */
};

/* It points to the origins of the records, and into the join. */
struct mt_report_data {
	struct mt_timeseries traffic[MT_DIRECTION_COUNT];
	struct mt_strips strips[MT_DIRECTION_COUNT];
	MT_VEC(struct mt_rank_series) ranks; /* once finished, in order of rank */
	struct mt_timeseries marks[MT_MARK_KINDS];
	/* The slowest comes first. */
	struct mt_slowest {
		struct mt_slow_request items[MT_SLOWEST_MAX];
		uint32_t count;
	} slowest[MT_DIRECTION_COUNT];
	bool as_original; /* leave out what a replay added, as a comparison does */
	int64_t last_record_ns, last_entry_ns;
};

/* Its arg, which may be NULL, points to the bool for as_original. */
extern const struct mt_analysis_ops mt_report_analysis;

/* As of its last update. */
const struct mt_report_data *mt_report_data_result(const struct mt_analysis *analysis);

/* For summaries: what an update works from, and two ways to add to it. */
struct mt_report_data *mt_report_gathered(struct mt_analysis *analysis);
/* An empty series at the end of the ranks. False when out of memory. */
bool mt_report_add_rank(struct mt_analysis *analysis, const struct mt_origin *origin);
void mt_slowest_insert(struct mt_slowest *slowest, const struct mt_slow_request *slow);

#endif
