#include "capture/ahead.h"

#include "base/arch.h"
#include "base/pool.h"

/* A batch for another thread must outweigh waking it. One's own should stay in the cache. */
#define SHARED_BATCH_RECORDS 8192
#define OWN_BATCH_RECORDS 512
#define USUAL_DATA_BYTES 96

enum message_kind {
	MESSAGE_NOTE,
	MESSAGE_LOSS,
	MESSAGE_SKIPPED
};

/* A call of one of the options' callbacks, kept until its turn. */
struct message {
	enum message_kind kind;
	size_t before; /* the record of its batch that it precedes */
	char *input, *text;
	bool from_directory;
};

struct batch {
	struct mt_record_batch held;
	uint8_t *data;
	MT_VEC(struct message) messages;
	int status; /* 1 if more batches follow; else what the inputs' next() gave */
	struct mt_error err;
};

struct ahead {
	struct mt_source source;
	struct mt_inputs *inputs;
	struct mt_pool *pool; /* NULL if the reader fills its own batches */
	struct mt_input_options options; /* the inputs' own, whose callbacks this stands in for */

	struct batch *current;
	size_t records_given, messages_given; /* of current */

	char gap[MT_CACHE_LINE_BYTES]; /* between what each thread writes */

	/* The task's, while it runs. */
	struct mt_task task;
	struct mt_source *merged;
	struct batch *filling;
	bool out_of_memory;

	struct batch batches[2];
	_Alignas(max_align_t) uint8_t room[]; /* for the records and the data of each batch */
};

static void keep_message(struct ahead *ahead, enum message_kind kind, const char *input,
			 const char *text, bool from_directory)
{
	struct message *message = mt_vec_push(&ahead->filling->messages);

	if (message)
		*message = (struct message){ kind, ahead->filling->held.count, strdup(input),
					     strdup(text), from_directory };
	ahead->out_of_memory |= !message || !message->input || !message->text;
}

static void keep_note(void *arg, const char *input, const char *text)
{
	keep_message(arg, MESSAGE_NOTE, input, text, false);
}

/* The record is the next one of the batch. */
static void keep_loss(void *arg, const char *input, const struct mt_record *record)
{
	(void)record;
	keep_message(arg, MESSAGE_LOSS, input, "", false);
}

static void keep_skipped(void *arg, const char *reason, bool from_directory)
{
	keep_message(arg, MESSAGE_SKIPPED, "", reason, from_directory);
}

static void give_message(const struct ahead *ahead, const struct message *message)
{
	const struct mt_input_options *options = &ahead->options;

	if (message->kind == MESSAGE_NOTE && options->note)
		options->note(options->arg, message->input, message->text);
	else if (message->kind == MESSAGE_LOSS && options->loss)
		options->loss(options->arg, message->input,
			      &ahead->current->held.records[message->before]);
	else if (message->kind == MESSAGE_SKIPPED && options->skipped)
		options->skipped(options->arg, message->text, message->from_directory);
}

static void clear_messages(struct batch *batch)
{
	for (size_t i = 0; i < batch->messages.count; i++) {
		free(batch->messages.items[i].input);
		free(batch->messages.items[i].text);
	}
	batch->messages.count = 0;
}

/* As the source's next(). */
static int add_records(struct mt_source *source, struct mt_record_batch *batch,
		       struct mt_error *err)
{
	const struct mt_record *record;
	const int ret = source->next(source, &record, err);

	if (mt_unlikely(ret != 1))
		return ret;
	mt_prefetch_for_filling(&batch->records[batch->count], sizeof(*record));
	mt_prefetch_for_filling(batch->data, MT_CQE_BYTES);
	batch->records[batch->count] = *record;
	batch->records[batch->count++].data = batch->data;
	if (record->size)
		batch->data = mempcpy(batch->data, record->data, record->size);
	if (source->add_entries)
		source->add_entries(source, batch);
	return 1;
}

static void fill(struct mt_task *task)
{
	struct ahead *ahead = MT_CONTAINER(task, struct ahead, task);
	struct batch *batch = ahead->filling;
	int ret = 1;

	clear_messages(batch);
	batch->held.count = 0;
	batch->held.data = batch->data;
	while (ret == 1 && mt_batch_has_room(&batch->held))
		ret = add_records(ahead->merged, &batch->held, &batch->err);
	batch->status = ret;
	if (ahead->out_of_memory) {
		clear_messages(batch);
		batch->held.count = 0;
		batch->status = mt_fail_memory(&batch->err);
	}
}

/* Makes the next batch current, and starts on the one after it. */
static void turn(struct ahead *ahead)
{
	struct mt_pool *pool = ahead->pool;
	struct batch *spent = ahead->current;

	ahead->records_given = ahead->messages_given = 0;
	if (!pool) {
		fill(&ahead->task);
		return;
	}
	mt_pool_wait(pool, &ahead->task);
	ahead->current = ahead->filling;
	ahead->filling = spent;
	if (ahead->current->status == 1)
		mt_pool_submit(pool, &ahead->task);
}

/* Gives the messages that are due. Returns how many records follow before the next, or the end. */
static int advance(struct ahead *ahead, struct mt_error *err)
{
	for (;; turn(ahead)) {
		const struct batch *batch = ahead->current;

		for (; ahead->messages_given < batch->messages.count; ahead->messages_given++) {
			const struct message *message =
				&batch->messages.items[ahead->messages_given];

			if (message->before > ahead->records_given)
				return (int)(message->before - ahead->records_given);
			give_message(ahead, message);
		}
		if (ahead->records_given < batch->held.count)
			return (int)(batch->held.count - ahead->records_given);
		if (batch->status < 0)
			*err = batch->err;
		if (batch->status != 1)
			return batch->status;
	}
}

static int ahead_next_batch(struct mt_source *source, const struct mt_record **records,
			    struct mt_error *err)
{
	struct ahead *ahead = MT_CONTAINER(source, struct ahead, source);
	const int count = advance(ahead, err);

	*records = &ahead->current->held.records[ahead->records_given];
	ahead->records_given += (size_t)MT_MAX(count, 0);
	return count;
}

static int ahead_next(struct mt_source *source, const struct mt_record **record,
		      struct mt_error *err)
{
	struct ahead *ahead = MT_CONTAINER(source, struct ahead, source);
	const int count = advance(ahead, err);

	if (count <= 0)
		return count;
	*record = &ahead->current->held.records[ahead->records_given++];
	return 1;
}

static void ahead_close(struct mt_source *source)
{
	struct ahead *ahead = MT_CONTAINER(source, struct ahead, source);

	mt_pool_wait(ahead->pool, &ahead->task);
	if (ahead->merged)
		ahead->merged->close(ahead->merged);
	ahead->inputs->options = ahead->options;
	for (size_t i = 0; i < MT_COUNT(ahead->batches); i++) {
		clear_messages(&ahead->batches[i]);
		free(ahead->batches[i].messages.items);
	}
	free(ahead);
}

static size_t batch_bytes(size_t records)
{
	return records * (sizeof(struct mt_record) + USUAL_DATA_BYTES) + MT_BATCH_SLACK_BYTES;
}

/* It starts as one that is spent. */
static void start_batch(struct batch *batch, uint8_t *room, size_t records)
{
	batch->status = 1;
	batch->held.records = (struct mt_record *)room;
	batch->held.capacity = records;
	batch->data = room + records * sizeof(struct mt_record);
	batch->held.data_limit = batch->data + records * USUAL_DATA_BYTES;
}

int mt_ahead_open(struct mt_inputs *inputs, struct mt_source **source, struct mt_error *err)
{
	struct mt_pool *pool = mt_inputs_plan_is_short(inputs) ? NULL : inputs->options.pool;
	const size_t records = pool ? SHARED_BATCH_RECORDS : OWN_BATCH_RECORDS;
	const size_t batches = pool ? 2 : 1;
	struct ahead *ahead = malloc(sizeof(*ahead) + batches * batch_bytes(records));
	int ret;

	if (!ahead)
		return mt_fail_memory(err);
	*ahead = (struct ahead){
		.source = { ahead_next, ahead_close, ahead_next_batch },
		.inputs = inputs,
		.options = inputs->options,
		.pool = pool,
		.current = &ahead->batches[0],
		.task.run = fill,
		.filling = &ahead->batches[batches - 1],
	};
	inputs->options.note = keep_note;
	inputs->options.loss = keep_loss;
	inputs->options.skipped = keep_skipped;
	inputs->options.arg = ahead;
	for (size_t i = 0; i < batches; i++)
		start_batch(&ahead->batches[i], ahead->room + i * batch_bytes(records), records);
	ret = mt_inputs_open(inputs, &ahead->merged, err);
	if (ret) {
		ahead_close(&ahead->source);
		return ret;
	}
	if (pool)
		mt_pool_submit(pool, &ahead->task);
	*source = (struct mt_source *)ahead;
	return 0;
}
