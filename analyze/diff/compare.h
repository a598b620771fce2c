/* Two sides, each of one run or of several, compared: the verdict and its reasons. */
#ifndef MT_ANALYZE_DIFF_COMPARE_H
#define MT_ANALYZE_DIFF_COMPARE_H

#include "analyze/blame/blame.h"
#include "analyze/stats/summary.h"

#define MT_DEFAULT_THRESHOLD_PERCENT 5.0
#define MT_RUNS_MAX 1000
/* A run with fewer timed completions than this is not judged. */
#define MT_SAMPLES_MIN 20

struct mt_run;

/* What a comparison needs of one of blame's findings. */
struct mt_side_finding {
	enum mt_blame_kind kind;
	int32_t rank;
	int64_t cost_ns;
	uint64_t count;
	bool regular;
	struct mt_text text;
};

/* All zero is empty. */
struct mt_side {
	double percentile; /* that of the options; set it before the first run */
	const struct mt_summary *first;
	MT_VEC(struct mt_run *) runs;
	MT_VEC(struct mt_side_finding) findings; /* of the first run, the costliest first */
};

/* Adds a run. The first summary must outlive the side; a later one may be freed at once. */
int mt_side_add(struct mt_side *side, const struct mt_summary *summary, struct mt_error *err);
/* For the first run. The result may be freed at once. */
int mt_side_add_findings(struct mt_side *side, const struct mt_blame_result *blame,
			 struct mt_error *err);
void mt_side_free(struct mt_side *side);

enum mt_verdict {
	MT_VERDICT_PASS, /* no regression; or, for the shape alone, the same work */
	MT_VERDICT_REGRESSION,
	MT_VERDICT_OTHER_WORK, /* for the shape alone */
	MT_VERDICT_INCONCLUSIVE,
};

struct mt_compare_options {
	double threshold_percent;
	double percentile; /* of latency, which is then judged too; or 0 */
	bool shape_only;
	bool as_nic; /* the software device gets no allowances */
};

struct mt_reason {
	const char *code; /* stable, as "slower" or "lost_entries" */
	char text[1024]; /* a sentence; it may name hosts and devices, which are input text */
};

struct mt_reasons {
	struct mt_reason *items;
	size_t count, capacity;
};

/* These point into the first summaries, and are input text. NULL if a side lacks it. */
struct mt_fact_change {
	const char *name, *base, *next;
};

struct mt_count_change {
	char name[96]; /* input text, for a counter */
	uint64_t base, next;
};

struct mt_count_changes {
	struct mt_count_change *items;
	size_t count, capacity;
};

enum mt_measure_kind {
	MT_MEASURE_PACE, /* the time that the work takes, stalls aside */
	MT_MEASURE_DURATION, /* the same, with them */
	MT_MEASURE_LATENCY, /* the median, averaged over opcodes and sizes */
	MT_MEASURE_POST_TO_POLL, /* the same on the host's clock alone, if that is another measure
				  */
	MT_MEASURE_COUNT,
};

/* More is worse. Where counts differ, times are scaled to the base's amount of work. */
struct mt_measure {
	bool known;
	double base_ns, next_ns;
	double change_percent;
	double low_percent, high_percent; /* a 95% confidence interval, or NAN */
	enum mt_verdict verdict;
	/* The clocks' error, if it is all that keeps this from being a regression; else 0. */
	double excusing_error_ns;
};

/* The same requests in the first run of each side. */
struct mt_row_pair {
	const struct mt_stats_row *base, *next;
};

struct mt_row_pairs {
	struct mt_row_pair *items;
	size_t count, capacity;
};

/* The same rank in the first run of each side. */
struct mt_rank_pair {
	const struct mt_rank_row *base, *next;
	double growth_ns; /* of the time that its NIC was busy, for the same bytes */
	bool slower; /* both that and its mean latency are past the threshold */
};

/* One percentile of the latency of one class of requests. */
struct mt_tail {
	struct mt_measure measure;
	double percent;
	const struct mt_stats_row *row; /* of the base; NULL for all requests */
};

/* It points into both sides. */
struct mt_comparison {
	struct mt_compare_options options;
	const struct mt_summary *base, *next;
	size_t base_runs, next_runs;
	enum mt_verdict verdict;
	struct mt_reasons reasons; /* for the verdict; at least one, the weightiest first */
	struct mt_reasons notes; /* worth knowing, but they decide nothing */

	MT_VEC(struct mt_fact_change) environment;
	struct mt_count_changes counters; /* of ports */
	struct mt_count_changes events; /* errors, losses, wire and asynchronous events */

	bool same_work;
	struct mt_count_changes work; /* the totals that differ; empty if same_work */

	/* The rest is empty under shape_only. */
	struct mt_measure measures[MT_MEASURE_COUNT];
	enum mt_interval latency; /* which one MT_MEASURE_LATENCY is of */
	struct mt_tail gate; /* the worst at the percentile of the options */
	double coarse_percent; /* the error of summaries' percentiles, if that leaves the gate open
				*/
	struct mt_tail grown_tail; /* the worst of those that grew severalfold, if any */
	const struct mt_side_finding *finding; /* the costliest that only NEW has, or NULL */
	MT_VEC(struct mt_rank_pair) ranks; /* the slower ones first, by their growth */
	struct mt_row_pair totals;
	struct mt_row_pairs sizes, qps; /* the greatest growth in time first */
};

int mt_compare(const struct mt_side *base, const struct mt_side *next,
	       const struct mt_compare_options *options, struct mt_comparison *comparison,
	       struct mt_error *err);
void mt_comparison_free(struct mt_comparison *comparison);

const char *mt_verdict_name(enum mt_verdict verdict); /* "pass", "regression" */
/* As "No regression past 5%", for a heading. */
struct mt_reason mt_comparison_headline(const struct mt_comparison *comparison);
/* For one of the two latencies; otherwise MT_INTERVAL_COUNT. */
enum mt_interval mt_measure_interval(const struct mt_comparison *comparison,
				     enum mt_measure_kind kind);
/* As "p99.9 latency of RDMA_READ 4 KiB requests". */
struct mt_row_label mt_tail_label(const struct mt_tail *tail);
const char *mt_measure_name(enum mt_measure_kind kind); /* "pace" */

/* Whether so many values have at least one beyond that percentile. */
static inline bool mt_has_percentile(uint64_t count, double percent)
{
	return (double)count * (100 - percent) >= 100 - 1e-6;
}

#endif
