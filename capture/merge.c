/* Reads all the input files at once, and gives their records in order of host time. */
#include "base/heap.h"
#include "capture/inputs.h"

struct merge;

/* One file. It is opened when its first record is wanted, and closed after its last. */
struct lane {
	struct merge *merge;
	const struct mt_input_file *file;
	struct mt_stream *stream;
	struct mt_source *source;
	const struct mt_record *record;
	uint64_t host_ns; /* of its last record that had one */
	uint32_t index;
	bool gave_records;
};

struct merge {
	struct mt_source source;
	struct mt_inputs *inputs;
	bool first_reading;
	struct mt_heap ready; /* lanes that hold a record */
	struct lane *current; /* whose record the caller has */
	size_t opened, usable;
	MT_VEC(struct lane *) idle; /* followed lanes that had nothing new */
	struct mt_error refusal; /* why the last unusable file was */
	struct lane lanes[];
};

static const char *lane_name(const struct lane *lane)
{
	return strcmp(lane->file->path, "-") ? lane->file->path : "standard input";
}

static void lane_note(void *arg, const char *text)
{
	const struct lane *lane = arg;
	const struct mt_input_options *options = &lane->merge->inputs->options;

	if (options->note && lane->merge->first_reading)
		options->note(options->arg, lane_name(lane), text);
}

static void lane_close(struct lane *lane)
{
	if (lane->source)
		lane->source->close(lane->source);
	mt_stream_close(lane->stream);
	lane->source = NULL;
	lane->stream = NULL;
}

static int lane_open(struct lane *lane, struct mt_error *err)
{
	struct mt_inputs *inputs = lane->merge->inputs;
	const struct mt_source_context context = {
		.origins = &inputs->origins,
		.input = lane->index,
		.note = lane_note,
		.note_arg = lane,
		.name = inputs->files.count > 1 ? lane_name(lane) : NULL,
	};
	int ret = 0;

	if (!lane->stream && lane->file->spool_fd >= 0)
		ret = mt_stream_from_file(lane->file->spool_fd, lane_name(lane), &lane->stream,
					  err);
	else if (!lane->stream)
		ret = mt_stream_open(lane->file->path, inputs->options.follow_until, &lane->stream,
				     err);
	return ret ? ret : mt_input_open(lane->stream, &context, &lane->source, err);
}

/*
 * Among several files, one that holds nothing of ours does not spoil the rest: the passive side
 * of a test leaves an empty log, and a job's folder holds other things too.
 */
static bool can_skip(struct lane *lane, int ret, const struct mt_error *err)
{
	struct merge *merge = lane->merge;
	const struct mt_input_options *options = &merge->inputs->options;

	if (merge->inputs->files.count == 1 || lane->gave_records ||
	    (ret != -ENODATA && ret != -EBADMSG))
		return false;
	merge->refusal = *err;
	if (options->skipped && merge->first_reading)
		options->skipped(options->arg, err->text, lane->file->from_directory);
	return true;
}

/* As a source's next(), into lane->record. */
static int lane_next(struct lane *lane, struct mt_error *err)
{
	const struct mt_input_options *options = &lane->merge->inputs->options;
	int ret = mt_likely(lane->source) ? 0 : lane_open(lane, err);

	if (!ret)
		ret = lane->source->next(lane->source, &lane->record, err);
	if (mt_unlikely(ret != 1)) {
		if (ret == -EAGAIN)
			return ret;
		lane->merge->usable += ret == 0;
		ret = ret && can_skip(lane, ret, err) ? 0 : ret;
		lane_close(lane);
		return ret;
	}
	if (lane->record->flags & MT_HAS_HOST_TIME)
		lane->host_ns = lane->record->host_ns;
	if (mt_likely(lane->record->kind != MT_LOSS))
		lane->gave_records = true;
	else if (options->loss && lane->merge->first_reading)
		options->loss(options->arg, lane_name(lane), lane->record);
	return 1;
}

/* Puts a lane in the ready heap or the idle list, by the result of lane_next(). */
static int lane_file(struct lane *lane, int next, struct mt_error *err)
{
	struct merge *merge = lane->merge;

	if (next == -EAGAIN)
		merge->idle.items[merge->idle.count++] = lane;
	else if (next < 0)
		return next;
	else if (next && !mt_heap_push(&merge->ready, lane->host_ns, lane->index, lane))
		return mt_fail_memory(err);
	return 0;
}

static int gather(struct merge *merge, struct mt_error *err)
{
	int ret = 0;

	/* What has no time comes first, file by file, so that many logs are not open at once. */
	while (!ret && merge->opened < merge->inputs->files.count &&
	       (!merge->ready.count || merge->ready.items[0].key)) {
		struct lane *lane = &merge->lanes[merge->opened++];

		ret = lane_file(lane, lane_next(lane, err), err);
	}
	if (!merge->ready.count) {
		const size_t waiting = merge->idle.count;

		merge->idle.count = 0;
		for (size_t i = 0; !ret && i < waiting; i++)
			ret = lane_file(merge->idle.items[i], lane_next(merge->idle.items[i], err),
					err);
	}
	return ret;
}

static int merge_next(struct mt_source *source, const struct mt_record **record,
		      struct mt_error *err)
{
	struct merge *merge = MT_CONTAINER(source, struct merge, source);
	struct lane *lane = merge->current;
	int ret;

	if (lane) {
		ret = lane_next(lane, err);
		if (ret == 1 && (!lane->host_ns || merge->opened == merge->inputs->files.count) &&
		    (!merge->ready.count || lane->host_ns <= merge->ready.items[0].key)) {
			*record = lane->record;
			return 1;
		}
		merge->current = NULL;
		ret = lane_file(lane, ret, err);
		if (ret)
			return ret;
	}
	ret = gather(merge, err);
	if (ret)
		return ret;
	if (!merge->ready.count && merge->idle.count)
		return -EAGAIN;
	if (!merge->ready.count)
		return merge->usable ? 0 :
				       mt_fail(err, ENODATA,
					       "none of the %zu files is usable; the last: %s",
					       merge->inputs->files.count, merge->refusal.text);
	merge->current = mt_heap_pop(&merge->ready);
	*record = merge->current->record;
	return 1;
}

static void merge_close(struct mt_source *source)
{
	struct merge *merge = MT_CONTAINER(source, struct merge, source);

	for (size_t i = 0; i < merge->opened; i++)
		lane_close(&merge->lanes[i]);
	free(merge->ready.items);
	free(merge->idle.items);
	free(merge);
}

int mt_inputs_open(struct mt_inputs *inputs, struct mt_source **source, struct mt_error *err)
{
	const size_t count = inputs->files.count;
	struct merge *merge = calloc(1, sizeof(*merge) + count * sizeof(struct lane));

	if (!merge)
		return mt_fail_memory(err);
	if (!mt_vec_reserve(&merge->idle, count)) {
		free(merge);
		return mt_fail_memory(err);
	}
	merge->source = (struct mt_source){ merge_next, merge_close };
	merge->inputs = inputs;
	merge->first_reading = !inputs->readings++;
	for (uint32_t i = 0; i < count; i++)
		merge->lanes[i] = (struct lane){ .merge = merge,
						 .file = &inputs->files.items[i],
						 .index = i };
	*source = &merge->source;
	return 0;
}
