#include "analyze/stats/batch.h"

#include <stdlib.h>

/* A batch for another thread must outweigh waking it. One's own should stay in the cache. */
#define SHARED_SAMPLES 4096
#define OWN_SAMPLES 512
#define FIRST_SAMPLES 16

static void add_handed(struct mt_task *task)
{
	struct mt_sample_batch *batch = MT_CONTAINER(task, struct mt_sample_batch, task);

	batch->failed |= !batch->add(batch->arg, batch->handed, batch->handed_count);
}

bool mt_sample_batch_flush(struct mt_sample_batch *batch)
{
	mt_pool_wait(batch->pool, &batch->task);
	batch->failed |= !batch->add(batch->arg, batch->samples, batch->count);
	batch->count = 0;
	return !batch->failed;
}

static bool hand_over(struct mt_sample_batch *batch)
{
	struct mt_sample *spent = batch->handed;

	mt_pool_wait(batch->pool, &batch->task);
	if (!spent)
		spent = malloc(SHARED_SAMPLES * sizeof(*spent));
	if (!spent)
		return false;
	batch->handed = batch->samples;
	batch->handed_count = batch->count;
	batch->samples = spent;
	batch->count = 0;
	batch->task.run = add_handed;
	mt_pool_submit(batch->pool, &batch->task);
	return true;
}

/* A batch grows as it is used, so that a short input takes little memory. */
bool mt_sample_batch_make_room(struct mt_sample_batch *batch)
{
	const size_t capacity = MT_MAX(2 * batch->capacity, FIRST_SAMPLES);
	struct mt_sample *samples;

	if (batch->capacity == SHARED_SAMPLES)
		return hand_over(batch);
	if (batch->capacity == OWN_SAMPLES && !batch->pool)
		return mt_sample_batch_flush(batch);
	samples = realloc(batch->samples, capacity * sizeof(*samples));
	if (!samples)
		return false;
	batch->samples = samples;
	batch->capacity = capacity;
	return true;
}

void mt_sample_batch_free(struct mt_sample_batch *batch)
{
	mt_pool_wait(batch->pool, &batch->task);
	free(batch->samples);
	free(batch->handed);
}
