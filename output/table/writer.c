#include "output/table/writer.h"

#include <stdlib.h>

/* Batches on their way. One thread fills them, and it cannot keep more than these busy. */
#define SLOTS 6

struct slot {
	struct mt_task task;
	struct mt_row_writer *writer;
	struct mt_row_formatter *formatter; /* NULL if there is an encoder */
	struct mt_row_batch batch;
	const char *text; /* NULL when out of memory */
	size_t size;
	bool formatted; /* and not yet written */
};

struct mt_row_writer {
	struct mt_row_writer_options options;
	size_t slot_count;
	size_t next_to_fill;
	pthread_mutex_t lock; /* over the next two, and over every slot's formatted */
	size_t next_to_write;
	bool failed; /* nothing more is written then */
	struct slot slots[SLOTS];
};

static bool write_batch(const struct mt_row_writer_options *options, const struct slot *slot)
{
	if (options->encode)
		return options->encode(options->encode_arg, &slot->batch) && !options->out->error;
	if (slot->text)
		mt_out_bytes(options->out, slot->text, slot->size);
	return slot->text && !options->out->error;
}

/*
 * No thread waits for its turn to write. The one whose batch is next also writes those after it
 * that are ready, so a batch is written once its task and all earlier ones have ended.
 */
static void format_and_write(struct mt_task *task)
{
	struct slot *slot = MT_CONTAINER(task, struct slot, task);
	struct mt_row_writer *writer = slot->writer;
	bool is_next;

	if (slot->formatter)
		slot->text = mt_format_rows(slot->formatter, &slot->batch, &slot->size);
	pthread_mutex_lock(&writer->lock);
	slot->formatted = true;
	is_next = slot == &writer->slots[writer->next_to_write];
	while (is_next && slot->formatted) {
		bool failed = writer->failed;

		pthread_mutex_unlock(&writer->lock);
		failed = failed || !write_batch(&writer->options, slot);
		pthread_mutex_lock(&writer->lock);
		writer->failed = failed;
		slot->formatted = false;
		writer->next_to_write = (writer->next_to_write + 1) % writer->slot_count;
		slot = &writer->slots[writer->next_to_write];
	}
	pthread_mutex_unlock(&writer->lock);
}

int mt_row_writer_new(const struct mt_row_writer_options *options, struct mt_row_writer **result,
		      struct mt_error *err)
{
	struct mt_row_writer *writer = calloc(1, sizeof(*writer));

	if (!writer)
		return mt_fail_memory(err);
	writer->options = *options;
	writer->slot_count = options->pool ? SLOTS : 1;
	pthread_mutex_init(&writer->lock, NULL);
	for (struct slot *slot = writer->slots; slot < writer->slots + writer->slot_count; slot++) {
		slot->task.run = format_and_write;
		slot->writer = writer;
		if (options->encode)
			continue;
		slot->formatter = mt_row_formatter_new(options->columns, options->syntax);
		if (!slot->formatter) {
			mt_row_writer_free(writer);
			return mt_fail_memory(err);
		}
	}
	*result = writer;
	return 0;
}

static bool has_failed(struct mt_row_writer *writer)
{
	bool failed;

	pthread_mutex_lock(&writer->lock);
	failed = writer->failed;
	pthread_mutex_unlock(&writer->lock);
	return failed;
}

int mt_row_writer_add(struct mt_row_writer *writer, struct mt_batcher *batcher,
		      struct mt_error *err)
{
	struct slot *slot = &writer->slots[writer->next_to_fill];
	int ret;

	mt_pool_help(writer->options.pool, &slot->task);
	ret = mt_batcher_take(batcher, &slot->batch, err);
	if (ret)
		return ret;
	mt_pool_submit(writer->options.pool, &slot->task);
	writer->next_to_fill = (writer->next_to_fill + 1) % writer->slot_count;
	return has_failed(writer) ? mt_row_writer_wait(writer, err) : 0;
}

int mt_row_writer_wait(struct mt_row_writer *writer, struct mt_error *err)
{
	for (size_t i = 0; i < writer->slot_count; i++)
		mt_pool_wait(writer->options.pool,
			     &writer->slots[(writer->next_to_fill + i) % writer->slot_count].task);
	if (writer->failed && !writer->options.out->error)
		return mt_fail_memory(err);
	return mt_out_check(writer->options.out, err);
}

void mt_row_writer_free(struct mt_row_writer *writer)
{
	struct mt_error ignored;

	if (!writer)
		return;
	mt_row_writer_wait(writer, &ignored);
	for (size_t i = 0; i < writer->slot_count; i++) {
		mt_row_formatter_free(writer->slots[i].formatter);
		mt_row_batch_free(&writer->slots[i].batch);
	}
	pthread_mutex_destroy(&writer->lock);
	free(writer);
}
