/* The summary's rows while they are gathered, within a fixed amount of memory. */
#ifndef MT_ANALYZE_STATS_TABLES_H
#define MT_ANALYZE_STATS_TABLES_H

#include "analyze/stats/summary.h"

/* All zero, but for summary, is empty. The rows go into the summary, which frees them. */
struct mt_tables {
	struct mt_summary *summary;
	struct mt_map sizes, qps, groups;
	size_t bucket_count; /* in the histograms of QPs and groups */
	uint32_t coarse;
	bool sizes_lack_groups; /* what is in a group is not yet in the row of its size */
};

bool mt_tables_outgrow_cache(const struct mt_tables *tables);
/* For three samples to come: asks for where far's row is, for next's row and for near's buckets. */
void mt_tables_prefetch(const struct mt_tables *tables, const struct mt_sample *far,
			const struct mt_sample *next, const struct mt_sample *near);

/* Each returns false when out of memory. rank, or NULL, takes what the QP has no row for. */
bool mt_tables_add(struct mt_tables *tables, const struct mt_sample *sample,
		   struct mt_rank_row *rank);
/* Before the summary is read while samples may still follow. */
bool mt_tables_sum_sizes(struct mt_tables *tables);
/* The row of a size, or with queue that of a group or of a whole QP, from a stored summary. */
bool mt_tables_add_row(struct mt_tables *tables, const struct mt_queue *queue,
		       const struct mt_stats_row *from, struct mt_rank_row *rank);
/* Fills the wider rows from the narrower, and sorts. */
bool mt_tables_finish(struct mt_tables *tables);
void mt_tables_free(struct mt_tables *tables);

void mt_rows_free(struct mt_stats_rows *rows);

/* For a summary whose rows were merged in: makes the tables of its QPs. */
bool mt_tables_index(struct mt_tables *tables);
/* The times of from are later_ns later on the scale of into. False when out of memory. */
bool mt_tables_merge(struct mt_summary *into, const struct mt_summary *from, int64_t later_ns);
void mt_tables_shift(struct mt_summary *summary, int64_t later_ns);

#endif
