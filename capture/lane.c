#include "capture/lane.h"

#include "trace/index/skipping.h"

static const char *name_of(const struct mt_file_lane *lane)
{
	return mt_inputs_name(lane->shared->inputs, lane->index);
}

void mt_lane_init(struct mt_file_lane *lane, struct mt_lanes *shared, uint32_t index)
{
	lane->shared = shared;
	lane->index = index;
	lane->file = &shared->inputs->files.items[index];
	lane->records_then = lane->file->records_then;
}

void mt_lane_note(const struct mt_file_lane *lane, const char *text)
{
	const struct mt_input_options *options = &lane->shared->inputs->options;

	if (options->note && lane->shared->first_reading && !lane->file->was_read_through)
		options->note(options->arg, name_of(lane), text);
}

static void pass_note(void *arg, const char *text)
{
	mt_lane_note(arg, text);
}

static void close_file(struct mt_file_lane *lane)
{
	if (lane->source)
		lane->source->close(lane->source);
	mt_stream_close(lane->stream);
	lane->source = lane->trace = NULL;
	lane->stream = NULL;
	lane->holds_block = false;
}

void mt_lane_close(struct mt_file_lane *lane)
{
	if (lane->file->bytes != MT_UNKNOWN_BYTES)
		lane->final_bytes = lane->file->bytes;
	else if (lane->stream)
		lane->final_bytes = mt_stream_bytes_taken(lane->stream);
	close_file(lane);
	mt_spill_free(&lane->spill, &lane->shared->store);
}

static int open_file(struct mt_file_lane *lane, struct mt_error *err)
{
	struct mt_inputs *inputs = lane->shared->inputs;
	struct mt_source_context context = mt_inputs_context(inputs, lane->index, &inputs->origins);
	int ret = lane->stream ? 0 :
				 mt_inputs_stream(inputs, lane->index, inputs->options.follow_until,
						  &lane->stream, err);

	context.note = pass_note;
	context.note_arg = lane;
	context.spare_buffers = &lane->shared->store.spare_buffers;
	if (ret)
		return ret;
	if (inputs->files.count > 1)
		mt_stream_skip_waits(lane->stream);
	mt_stream_watch(lane->stream, lane->shared->before_read, lane->shared);
	ret = mt_input_open(lane->stream, &context, &lane->source, err);
	if (!ret && mt_source_is_trace(lane->source))
		lane->trace = lane->source;
	if (lane->trace && inputs->indexes)
		ret = mt_skipping_wrap(&lane->source, &inputs->indexes[lane->index], &context, err);
	return ret;
}

/* Opens a file that mt_lane_park() has closed, and passes the records that it has given. */
static int reopen_file(struct mt_file_lane *lane, struct mt_error *err)
{
	const struct mt_record *record = NULL;
	int ret = open_file(lane, err);

	for (uint64_t i = 1; ret >= 0 && i < lane->records; i++) {
		ret = lane->source->next(lane->source, &record, err);
		if (!ret)
			break;
	}
	if (ret == 1 && record && record->origin == lane->last_origin &&
	    record->host_ns == lane->spill.last_host_ns)
		return 0;
	if (ret < 0 && ret != -ENOENT && ret != -ENODATA && ret != -EBADMSG)
		return ret;
	return mt_fail(err, ESTALE, "%s was deleted or replaced while it was being read",
		       name_of(lane));
}

static int say_still_written(struct mt_file_lane *lane, const struct mt_origin *origin)
{
	static const struct mt_loss_data window = { .cause = MT_LOSS_WINDOW };

	lane->altered = (struct mt_record){ .origin = origin,
					    .kind = MT_LOSS,
					    .number = MT_NO_NUMBER,
					    .flags = MT_FOUND_NOW | MT_STILL_WRITTEN };
	mt_record_set(&lane->altered, &window, sizeof(window));
	lane->record = &lane->altered;
	lane->spill.records_left = 0;
	lane->holds_block = false;
	return 1;
}

int mt_lane_read(struct mt_file_lane *lane, struct mt_error *err)
{
	int ret = 0;

	/* Every reading must give the same records, so a later one stops where the first did. */
	if (mt_unlikely(lane->records_then && lane->records >= lane->records_then))
		return lane->records == lane->records_then ?
			       say_still_written(lane, lane->file->origin_then) :
			       0;
	if (mt_unlikely(!lane->source))
		ret = lane->last_origin ? reopen_file(lane, err) : open_file(lane, err);
	if (mt_likely(!ret))
		ret = lane->source->next(lane->source, &lane->record, err);
	if (mt_likely(ret == 1)) {
		lane->last_origin = lane->record->origin;
		lane->holds_block = lane->trace;
	} else if (!ret && lane->file->is_of_running_flight && lane->last_origin) {
		/* Even its newest segment may have been finished since the folder was listed. */
		return say_still_written(lane, lane->last_origin);
	}
	return ret;
}

size_t mt_lane_add_entries(struct mt_file_lane *lane, struct mt_record_batch *batch)
{
	const size_t before = batch->count;

	if (!lane->source || !lane->source->add_entries || lane->spill.records_left ||
	    lane->records_then)
		return 0;
	lane->source->add_entries(lane->source, batch);
	if (batch->count > before)
		lane->last_origin = batch->records[batch->count - 1].origin;
	lane->records += batch->count - before;
	return batch->count - before;
}

/*
 * Every file is opened at the start for the time of its first record, and many are not needed for
 * long after that. So at first a slice is kept and the file is closed, with nothing spilled.
 */
int mt_lane_park(struct mt_file_lane *lane, struct mt_error *err)
{
	struct mt_spill_request request = {
		.trace = lane->trace,
		.source = lane->source,
		.files = lane->shared->inputs->files.count,
		.one_slice = lane->records == 1 && lane->file->can_reread &&
			     !lane->file->is_of_running_flight,
	};
	const int ret =
		mt_spill_block(&lane->spill, &lane->shared->store, &request, &lane->record, err);

	lane->holds_block = false;
	lane->last_origin = lane->spill.last_origin;
	if (!ret && request.one_slice && mt_trace_records_held(lane->trace))
		close_file(lane);
	return ret;
}

uint64_t mt_lane_bytes_done(const struct mt_file_lane *lane)
{
	if (!lane->stream)
		return lane->final_bytes;

	const uint64_t taken = mt_stream_bytes_taken(lane->stream);
	const uint64_t held =
		lane->trace ? mt_trace_bytes_held(lane->trace, lane->spill.records_left) : 0;

	return taken - MT_MIN(taken, held);
}
