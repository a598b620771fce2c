/* Samples on their way into the tables, which take them many at a time, and on another thread. */
#ifndef MT_ANALYZE_STATS_BATCH_H
#define MT_ANALYZE_STATS_BATCH_H

#include "analyze/stats/tables.h"
#include "base/pool.h"

/* All zero, but for the first two members, is empty. */
struct mt_sample_batch {
	struct mt_tables *tables;
	struct mt_pool *pool; /* may be NULL */
	struct mt_sample *samples;
	size_t count, capacity;

	/* The task's, while it runs. */
	struct mt_task task;
	struct mt_sample *handed;
	size_t handed_count;
	bool failed;
};

/* These two return false when out of memory. */
bool mt_sample_batch_make_room(struct mt_sample_batch *batch);
/* After this the tables and their summary hold every sample, and the caller may use them. */
bool mt_sample_batch_flush(struct mt_sample_batch *batch);
void mt_sample_batch_free(struct mt_sample_batch *batch);

/* Where the next sample goes; count it when it is whole. NULL when out of memory. */
static inline struct mt_sample *mt_sample_batch_next(struct mt_sample_batch *batch)
{
	if (mt_unlikely(batch->count == batch->capacity) && !mt_sample_batch_make_room(batch))
		return NULL;
	return &batch->samples[batch->count];
}

#endif
