#include "analyze/blame/lengths.h"

#include <math.h>

/* Regular: of at least this many intervals, this share is this close to their median. */
#define PERIOD_INTERVALS_MIN 3
#define PERIOD_SHARE 0.7
#define PERIOD_TOLERANCE 0.15

struct mt_length_octave *mt_length_octave_new(size_t nth)
{
	const size_t recent = nth < MT_TIMED_OCTAVE_MIN ? 0 : MT_RECENT_STRETCHES;

	return calloc(1, sizeof(struct mt_length_octave) + recent * sizeof(struct mt_stretch));
}

bool mt_lengths_count(struct mt_lengths *lengths, int64_t end_ns, int64_t length_ns, uint64_t times)
{
	const int64_t start_ns = end_ns - length_ns;
	struct mt_length_bucket *bucket;
	struct mt_length_octave **octave;
	int bits;

	bits = MT_MIN(63 - __builtin_clzll((uint64_t)length_ns),
		      MT_SHORTEST_BITS + MT_LENGTH_OCTAVES - 1);
	octave = &lengths->octaves[bits - MT_SHORTEST_BITS];
	if (!*octave)
		*octave = mt_length_octave_new((size_t)(bits - MT_SHORTEST_BITS));
	if (!*octave)
		return false;
	bucket = &(*octave)->buckets[MT_MIN((length_ns >> (bits - 3)) - MT_BUCKETS_PER_OCTAVE,
					    MT_BUCKETS_PER_OCTAVE - 1)];
	bucket->first_ns = bucket->count ? MT_MIN(bucket->first_ns, start_ns) : start_ns;
	bucket->last_ns = bucket->count ? MT_MAX(bucket->last_ns, start_ns) : start_ns;
	bucket->count += times;
	bucket->sum_ns += (double)length_ns * (double)times;
	if (bits - MT_SHORTEST_BITS >= MT_TIMED_OCTAVE_MIN)
		(*octave)->recent[(*octave)->count++ % MT_RECENT_STRETCHES] =
			(struct mt_stretch){ start_ns, length_ns };
	return true;
}

void mt_lengths_free(struct mt_lengths *lengths)
{
	for (size_t i = 0; i < MT_LENGTH_OCTAVES; i++)
		free(lengths->octaves[i]);
}

/* The next bucket below *at that holds something, or NULL. Start at MT_LENGTH_BUCKETS. */
static const struct mt_length_bucket *next_down(const struct mt_lengths *lengths, size_t *at)
{
	while (*at) {
		const struct mt_length_octave *octave =
			lengths->octaves[--*at / MT_BUCKETS_PER_OCTAVE];

		if (octave && octave->buckets[*at % MT_BUCKETS_PER_OCTAVE].count)
			return &octave->buckets[*at % MT_BUCKETS_PER_OCTAVE];
	}
	return NULL;
}

static double mean_ns(const struct mt_length_bucket *bucket)
{
	return bucket ? bucket->sum_ns / (double)bucket->count : 0;
}

struct mt_length_sum mt_lengths_between(const struct mt_lengths *lengths, double least_ns,
					double most_ns)
{
	struct mt_length_sum sum = { .first_ns = MT_NO_TIME, .last_ns = MT_NO_TIME };
	const struct mt_length_bucket *bucket;

	for (size_t at = MT_LENGTH_BUCKETS; (bucket = next_down(lengths, &at));) {
		if (mean_ns(bucket) < least_ns || mean_ns(bucket) > most_ns)
			continue;
		sum.first_ns =
			sum.count ? MT_MIN(sum.first_ns, bucket->first_ns) : bucket->first_ns;
		sum.last_ns = MT_MAX(sum.last_ns, bucket->last_ns);
		sum.count += bucket->count;
		sum.sum_ns += bucket->sum_ns;
	}
	return sum;
}

double mt_lengths_longest(const struct mt_lengths *lengths, uint64_t skipped)
{
	const struct mt_length_bucket *bucket;

	for (size_t at = MT_LENGTH_BUCKETS;
	     (bucket = next_down(lengths, &at)) && bucket->count <= skipped;)
		skipped -= bucket->count;
	return mean_ns(bucket);
}

double mt_lengths_typical(const struct mt_lengths *lengths, double most_ns)
{
	double left_ns = mt_lengths_between(lengths, 0, most_ns).sum_ns / 2;
	const struct mt_length_bucket *bucket;

	for (size_t at = MT_LENGTH_BUCKETS; (bucket = next_down(lengths, &at));) {
		left_ns -= mean_ns(bucket) <= most_ns ? bucket->sum_ns : 0;
		if (left_ns <= 0)
			break;
	}
	return mean_ns(bucket);
}

struct difference {
	double each_ns, count, length_ns;
};

static int by_difference(const void *a, const void *b)
{
	const struct difference *left = a, *right = b;

	return (left->each_ns < right->each_ns) - (left->each_ns > right->each_ns);
}

/* Pairs the stretches off from the longest down. Returns how many differences that gives. */
static size_t pair_off(const struct mt_lengths *lengths, const struct mt_lengths *other,
		       double weight, struct difference differences[2 * MT_LENGTH_BUCKETS])
{
	size_t at = MT_LENGTH_BUCKETS, other_at = MT_LENGTH_BUCKETS, used = 0;
	const struct mt_length_bucket *own = NULL, *theirs = NULL;
	double own_left = 0, theirs_left = 0;

	while (used < 2 * MT_LENGTH_BUCKETS) {
		if (own_left <= 0) {
			own = next_down(lengths, &at);
			own_left = own ? (double)own->count : 0;
		}
		if (!own)
			break;
		if (theirs_left <= 0) {
			theirs = next_down(other, &other_at);
			theirs_left = theirs ? (double)theirs->count * weight : INFINITY;
		}
		differences[used] =
			(struct difference){ mean_ns(own) - mean_ns(theirs),
					     MT_MIN(own_left, theirs_left), mean_ns(own) };
		own_left -= differences[used].count;
		theirs_left -= differences[used++].count;
	}
	return used;
}

struct mt_length_excess mt_lengths_excess(const struct mt_lengths *lengths,
					  const struct mt_lengths *other, double weight,
					  double skipped)
{
	struct difference differences[2 * MT_LENGTH_BUCKETS];
	const size_t count = pair_off(lengths, other, weight, differences);
	struct mt_length_excess excess = { 0 };
	double sum_ns = 0;
	size_t used = 0;

	for (size_t i = 0; i < count; i++) {
		const double dropped = MT_MIN(skipped, differences[i].count);

		skipped -= dropped;
		differences[i].count -= dropped;
		sum_ns += differences[i].each_ns * differences[i].count;
		if (sum_ns > excess.sum_ns) {
			excess.sum_ns = sum_ns;
			used = i + 1;
		}
	}
	qsort(differences, used, sizeof(*differences), by_difference);
	sum_ns = 0;
	for (size_t i = 0; i < used && sum_ns < excess.sum_ns / 2; i++) {
		excess.typical_ns = differences[i].each_ns;
		excess.length_ns = differences[i].length_ns;
		sum_ns += differences[i].each_ns * differences[i].count;
	}
	return excess;
}

static int by_value(const void *a, const void *b)
{
	const int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;

	return (left > right) - (left < right);
}

int64_t mt_lengths_period(const struct mt_lengths *lengths, double least_ns)
{
	int64_t times_ns[MT_LENGTH_OCTAVES * MT_RECENT_STRETCHES], period_ns;
	size_t count = 0, close = 0;

	for (size_t i = 0; i < MT_LENGTH_OCTAVES; i++) {
		const struct mt_length_octave *octave = lengths->octaves[i];

		for (size_t j = 0; octave && j < MT_MIN(octave->count, MT_RECENT_STRETCHES); j++)
			if ((double)octave->recent[j].length_ns >= least_ns)
				times_ns[count++] = octave->recent[j].start_ns;
	}
	if (count <= PERIOD_INTERVALS_MIN)
		return 0;
	qsort(times_ns, count--, sizeof(*times_ns), by_value);
	for (size_t i = 0; i < count; i++)
		times_ns[i] = times_ns[i + 1] - times_ns[i];
	qsort(times_ns, count, sizeof(*times_ns), by_value);
	period_ns = times_ns[count / 2];
	for (size_t i = 0; i < count; i++)
		close += (double)llabs(times_ns[i] - period_ns) <=
			 (double)period_ns * PERIOD_TOLERANCE;
	return (double)close >= (double)count * PERIOD_SHARE ? period_ns : 0;
}
