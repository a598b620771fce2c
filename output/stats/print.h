/* A summary and a comparison, as text and as JSON (docs/stats.md, docs/diff.md). */
#ifndef MT_OUTPUT_STATS_PRINT_H
#define MT_OUTPUT_STATS_PRINT_H

#include "analyze/diff/compare.h"
#include "base/json.h"

/* Without all, long tables keep their weightiest rows only. */
void mt_print_summary(struct mt_out *out, const struct mt_summary *summary, bool all);
void mt_print_summary_json(struct mt_out *out, const struct mt_summary *summary);
void mt_print_comparison(struct mt_out *out, const struct mt_comparison *comparison, bool all);
void mt_print_comparison_json(struct mt_out *out, const struct mt_comparison *comparison);

/* For the four above. */
void mt_print_ranks(struct mt_out *out, const struct mt_summary *summary, bool all);
/* As an item of an array, or under a key. */
void mt_print_rank_json(struct mt_json *json, const char *key, const struct mt_rank_row *row);
void mt_print_row_json(struct mt_json *json, const char *key, const struct mt_stats_row *row,
		       bool histograms);
/* NAN for an empty histogram. */
double mt_percentile_ns(const struct mt_hist *hist, double percent);
/* Whether the rows are of more than one origin, so that a QP's number alone does not name it. */
bool mt_rows_span_origins(const struct mt_stats_rows *rows);

/* A histogram in bins of one power of two. */
struct mt_bin {
	uint64_t from_ns, below_ns, count;
};

#define MT_BINS_MAX 64
/* Returns how many there are, from the least value's to the greatest's. */
size_t mt_hist_bins(const struct mt_hist *hist, struct mt_bin bins[MT_BINS_MAX]);

#endif
