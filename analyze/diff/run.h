/* The little that is kept of each run of a side. */
#ifndef MT_ANALYZE_DIFF_RUN_H
#define MT_ANALYZE_DIFF_RUN_H

#include "analyze/diff/compare.h"
#include "analyze/stats/progress.h"
#include "analyze/stats/shape.h"

enum mt_tail_kind {
	MT_TAIL_P50,
	MT_TAIL_P99,
	MT_TAIL_P999,
	MT_TAIL_CHOSEN, /* the side's percentile */
	MT_TAIL_KINDS,
};

struct mt_spread {
	uint64_t count;
	double least_ns, quartile_ns, median_ns, mean_ns; /* the lower quartile */
	double tails_ns[MT_TAIL_KINDS];
};

/* The requests of one opcode and size class, or all. */
struct mt_run_class {
	enum mt_op op;
	uint32_t size_class;
	uint64_t requests, bytes;
	uint64_t timed_bytes; /* that its latencies are of: for a covering class, those it completes
			       */
	struct mt_spread intervals[MT_INTERVAL_COUNT];
};

/* It is about the direction that stands for the run. */
struct mt_run {
	enum mt_direction direction;
	struct mt_join_notes notes;
	bool incomplete;
	bool has_duration;
	bool keeps_think_times; /* a dependent replay at the recorded speed */
	uint64_t errors;
	double clock_error_ns; /* how far the median of its NIC times may be off */
	double percentile_error; /* as the summary has it */
	double turn_ns; /* the median of the summary's turns */
	struct mt_shape_match against_first; /* the first run of its side */
	struct mt_run_class all;
	MT_VEC(struct mt_run_class) classes;
	struct mt_progress progress;
};

double mt_tail_percent(const struct mt_side *side, enum mt_tail_kind kind);
const struct mt_run_class *mt_run_find_class(const struct mt_run *run,
					     const struct mt_run_class *like);
/* Whether two runs have nearly the same shares of opcodes and sizes, whatever their counts. */
bool mt_run_same_mix(const struct mt_run *a, const struct mt_run *b);

#endif
