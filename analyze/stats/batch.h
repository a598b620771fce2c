/* Samples that wait to be added up many at a time, and on another thread if there is a pool. */
#ifndef MT_ANALYZE_STATS_BATCH_H
#define MT_ANALYZE_STATS_BATCH_H

#include "analyze/stats/sample.h"
#include "base/arch.h"
#include "base/pool.h"

/* All zero, but for the first three members, is empty. */
struct mt_sample_batch {
	bool (*add)(void *arg, const struct mt_sample *samples, size_t count); /* as below */
	void *arg;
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
/* Adds every sample. After this, the caller may use what they are added to. */
bool mt_sample_batch_flush(struct mt_sample_batch *batch);
void mt_sample_batch_free(struct mt_sample_batch *batch);

/* Where the next sample goes; count it when it is whole. NULL when out of memory. */
static inline struct mt_sample *mt_sample_batch_next(struct mt_sample_batch *batch)
{
	if (mt_unlikely(batch->count == batch->capacity) && !mt_sample_batch_make_room(batch))
		return NULL;
	mt_prefetch_for_filling(&batch->samples[batch->count], sizeof(struct mt_sample));
	return &batch->samples[batch->count];
}

#endif
