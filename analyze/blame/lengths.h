/* How long a rank's stretches of own time were, and when the recent ones of each length began. */
#ifndef MT_ANALYZE_BLAME_LENGTHS_H
#define MT_ANALYZE_BLAME_LENGTHS_H

#include "decode/clock.h"

/* Stretches from 1 us to over a minute, with the longer ones in the last bucket. */
#define MT_SHORTEST_BITS 10
#define MT_LENGTH_OCTAVES 27
#define MT_BUCKETS_PER_OCTAVE 8
#define MT_LENGTH_BUCKETS (MT_LENGTH_OCTAVES * MT_BUCKETS_PER_OCTAVE)
#define MT_RECENT_STRETCHES 24
/* Nothing under a quarter of a millisecond is a stall, so when those began is not kept. */
#define MT_TIMED_OCTAVE_MIN 8

struct mt_length_bucket {
	uint64_t count;
	double sum_ns;
	int64_t first_ns, last_ns;
};

struct mt_stretch {
	int64_t start_ns, length_ns;
};

struct mt_length_octave {
	struct mt_length_bucket buckets[MT_BUCKETS_PER_OCTAVE];
	uint64_t count; /* of recent, which is a ring */
	struct mt_stretch recent[]; /* MT_RECENT_STRETCHES, from MT_TIMED_OCTAVE_MIN up */
};

/* All zero is empty. */
struct mt_lengths {
	struct mt_length_octave *octaves[MT_LENGTH_OCTAVES];
};

/* Of the stretches in a range of lengths. */
struct mt_length_sum {
	uint64_t count;
	double sum_ns;
	int64_t first_ns, last_ns; /* MT_NO_TIME if there are none */
};

/* How one rank's stretches exceed another's, the longest against the longest and so on down. */
struct mt_length_excess {
	double sum_ns; /* down to where that sum is greatest */
	double typical_ns; /* half of that sum is in differences of at least this */
	double length_ns; /* of the stretches that have that difference */
};

/*
 * For a stretch that stands for so many. Both are false when out of memory. The first takes no
 * stretch that is too short to count.
 */
bool mt_lengths_count(struct mt_lengths *lengths, int64_t end_ns, int64_t length_ns,
		      uint64_t times);

static inline bool mt_lengths_add(struct mt_lengths *lengths, int64_t end_ns, int64_t length_ns,
				  uint64_t times)
{
	return length_ns < 1 << MT_SHORTEST_BITS ||
	       mt_lengths_count(lengths, end_ns, length_ns, times);
}

/* An empty one for that place. NULL when out of memory. */
struct mt_length_octave *mt_length_octave_new(size_t nth);
void mt_lengths_free(struct mt_lengths *lengths);

struct mt_length_sum mt_lengths_between(const struct mt_lengths *lengths, double least_ns,
					double most_ns);
/* The longest after so many are skipped; 0 if there is none. */
double mt_lengths_longest(const struct mt_lengths *lengths, uint64_t skipped);
/* Of the time in stretches up to most_ns, half is in those of at least this length. */
double mt_lengths_typical(const struct mt_lengths *lengths, double most_ns);
/* Each of other's stretches counts weight times. So many of the longest pairs are skipped. */
struct mt_length_excess mt_lengths_excess(const struct mt_lengths *lengths,
					  const struct mt_lengths *other, double weight,
					  double skipped);
/* The time from one stretch of at least that length to the next, if it is regular; or 0. */
int64_t mt_lengths_period(const struct mt_lengths *lengths, double least_ns);

#endif
