/*
 * How much more time a rank spends in its own code than its like do. Ranks are alike if they send
 * data to as many peers, get it from as many, and have as many that are not in the input.
 */
#ifndef MT_ANALYZE_BLAME_EXCESS_H
#define MT_ANALYZE_BLAME_EXCESS_H

#include "analyze/blame/job.h"

/* A smaller share of the job's time than this is not worth a finding. */
#define MT_EXCESS_SHARE_MIN 0.04
/* A step's computation may be this many times longer or shorter than usual. */
#define MT_STEP_SPREAD 1.6

struct mt_excess {
	const struct mt_member_rank *rank;
	const struct mt_member_rank *reference; /* the one that it is measured against */
	const struct mt_member_rank *busiest; /* among the other ranks, whatever their roles */
	bool has_like; /* otherwise the reference has another role */
	enum mt_stretch_kind kind; /* that shows it best */
	struct mt_length_excess lengths; /* of that kind */
	uint32_t outliers; /* how many of the longest stretches were left out of that */
	double cost_ns;
	double span_ns; /* that its trace accounts for */
	/* The computation that other ranks do at every step; both 0 if none shows. */
	double steps, step_own_ns;
};

/* Calls judge for each rank with an excess, and again without outliers if it says nothing. False
 * when out of memory. */
bool mt_excess_each(struct mt_job *job, bool (*judge)(struct mt_job *, const struct mt_excess *));

/* Whether it may be due to the samples that a summary gives own time by. In unsure.c. */
bool mt_excess_is_unsampled(const struct mt_excess *excess);

static inline double mt_accounted_ns(const struct mt_member_rank *rank)
{
	return (double)rank->figures->time.own_ns + (double)rank->figures->time.waited_ns;
}

#endif
