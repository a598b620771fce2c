/* How much of a run's work was done by when, in a fixed number of points. */
#ifndef MT_ANALYZE_STATS_PROGRESS_H
#define MT_ANALYZE_STATS_PROGRESS_H

#include "analyze/stats/row.h"

#define MT_PROGRESS_POINTS 1024

struct mt_progress_point {
	uint64_t requests, bytes;
	int64_t ns;
};

/* All zero is empty. */
struct mt_progress {
	uint64_t requests, bytes, completions;
	uint32_t shift; /* a point is kept for one completion in 2 to this power */
	uint32_t count;
	struct mt_progress_point last;
	struct mt_progress_point points[MT_PROGRESS_POINTS];
};

void mt_progress_add(struct mt_progress *progress, const struct mt_sample *sample);

/* How two runs of like work compare, from their first completion to their last. */
struct mt_pace {
	double base_ns; /* the base's duration */
	double calm_ns; /* the same, less the stalls that the other run did not have */
	double whole; /* the ratio of the durations */
	double typical, low, high; /* the ratio in a typical stretch, and its 95% interval */
	double quick; /* the ratio that a tenth of the stretches stay within */
};

/*
 * With same_work, both runs did the same, however many requests each shows of it. Otherwise time
 * is taken per request. False if either run has no two completions at different times.
 */
bool mt_progress_compare(const struct mt_progress *base, const struct mt_progress *next,
			 bool same_work, struct mt_pace *pace);

void mt_progress_shift(struct mt_progress *progress, int64_t later_ns);
/* For work that went on at the same time. The times of from are later_ns later in into. */
void mt_progress_merge(struct mt_progress *into, const struct mt_progress *from, int64_t later_ns);

#endif
