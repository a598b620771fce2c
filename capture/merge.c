/* Reads all the input files at once, and gives each record once, in order of host time. */
#include <limits.h>
#include <stdio.h>

#include "base/heap.h"
#include "base/units.h"
#include "capture/copies.h"
#include "capture/inputs.h"
#include "capture/repeats.h"
#include "capture/reruns.h"

/* Past this many, the files that repeat others are only counted. */
#define REPEATING_FILES_SHOWN 10

struct merge;

/* One file. It is opened when its first record is wanted, and closed after its last. */
struct lane {
	struct merge *merge;
	struct mt_input_file *file;
	struct mt_stream *stream;
	struct mt_source *source;
	const struct mt_record *record;
	struct mt_record altered; /* what record points to, if it is not the source's */
	uint64_t host_ns; /* the latest of its records */
	uint64_t records;
	const struct mt_origin *last_origin;
	uint32_t index;
	bool gave_records;
	bool yields; /* its record comes after the other lanes' of the same time */
	struct mt_repeats_file repeats;
	struct mt_rank_span *span; /* of the last record that had a rank */
	uint64_t entries, repeated_entries, recorded_errors;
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
	struct mt_repeats repeats;
	struct mt_copies *copies; /* NULL if there is one file */
	struct mt_reruns reruns;
	size_t repeating_files;
	struct lane lanes[];
};

static const char *lane_name(const struct lane *lane)
{
	return mt_inputs_name(lane->merge->inputs, lane->index);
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
	struct mt_source_context context = mt_inputs_context(inputs, lane->index, &inputs->origins);
	const int ret = lane->stream ?
				0 :
				mt_inputs_stream(inputs, lane->index, inputs->options.follow_until,
						 &lane->stream, err);

	context.note = lane_note;
	context.note_arg = lane;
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

	/* A flight recorder has rotated it away since its folder was listed. */
	if (ret == -ENOENT && lane->file->from_directory && merge->inputs->files.count > 1) {
		merge->refusal = *err;
		return true;
	}
	if (merge->inputs->files.count == 1 || lane->gave_records ||
	    (ret != -ENODATA && ret != -EBADMSG &&
	     (ret != -EMEDIUMTYPE || !lane->file->from_directory)))
		return false;
	merge->refusal = *err;
	if (options->skipped && merge->first_reading)
		options->skipped(options->arg, err->text, lane->file->from_directory);
	return true;
}

static void tell_repeats(struct lane *lane)
{
	struct merge *merge = lane->merge;
	const char *other = mt_inputs_name(merge->inputs, lane->repeats.other_file);
	const uint64_t count = lane->repeated_entries;
	char text[PATH_MAX + 128];

	if (!(count || lane->recorded_errors) || merge->repeating_files++ >= REPEATING_FILES_SHOWN)
		return;
	if (!count)
		snprintf(text, sizeof(text), "%s error dump%s of a recorded CQE, counted once",
			 mt_show_count(lane->recorded_errors).text,
			 mt_plural(lane->recorded_errors));
	else if (count == lane->entries)
		snprintf(text, sizeof(text),
			 "passed over: its entries (%s) are in other files too, such as %s",
			 mt_show_count(count).text, other);
	else
		snprintf(
			text, sizeof(text),
			"%s of its %s entries were passed over: they are in other files too, such as %s",
			mt_show_count(count).text, mt_show_count(lane->entries).text, other);
	lane_note(lane, text);
}

static void tell_more_repeats(struct merge *merge)
{
	const struct mt_input_options *options = &merge->inputs->options;
	char files[64];

	if (merge->repeating_files <= REPEATING_FILES_SHOWN || !options->note ||
	    !merge->first_reading)
		return;
	snprintf(files, sizeof(files), "%zu more file%s",
		 merge->repeating_files - REPEATING_FILES_SHOWN,
		 mt_plural(merge->repeating_files - REPEATING_FILES_SHOWN));
	options->note(options->arg, files, "entries that other files hold too were passed over");
	merge->repeating_files = 0;
}

static int say_still_written(struct lane *lane, const struct mt_origin *origin)
{
	static const struct mt_loss_data window = { .cause = MT_LOSS_WINDOW };

	lane->altered = (struct mt_record){ .origin = origin,
					    .kind = MT_LOSS,
					    .number = MT_NO_NUMBER,
					    .flags = MT_FOUND_NOW | MT_STILL_WRITTEN };
	mt_record_set(&lane->altered, &window, sizeof(window));
	lane->record = &lane->altered;
	return 1;
}

/* Every reading must give the same records, so a later one stops where the first did. */
static inline int read_record(struct lane *lane, struct mt_error *err)
{
	const uint64_t limit = lane->file->records_then;

	lane->records++;
	if (mt_unlikely(limit && lane->records >= limit))
		return lane->records == limit ? say_still_written(lane, lane->file->origin_then) :
						0;

	const int ret = lane->source->next(lane->source, &lane->record, err);

	if (mt_likely(ret == 1))
		lane->last_origin = lane->record->origin;
	/* Even its newest segment may have been finished since the folder was listed. */
	else if (!ret && lane->file->is_of_running_flight && lane->last_origin)
		return say_still_written(lane, lane->last_origin);
	return ret;
}

/* Returns 1 if the lane's record is of a log or capture that another file holds, or -ENOMEM. */
static int is_copy(struct lane *lane)
{
	struct mt_copy_verdict verdict;

	if (!mt_origin_is_imported(lane->record->origin))
		return 0;
	if (!mt_copies_judge(lane->merge->copies, lane->index, lane->record, &verdict))
		return -ENOMEM;
	if (verdict.is_recorded_error) {
		lane->recorded_errors += lane->record->kind == MT_CQE;
	} else if (verdict.is_repeat) {
		lane->repeated_entries += mt_kind_is_entry(lane->record->kind);
		lane->repeats.other_file = verdict.other_file;
	} else if (verdict.origin != lane->record->origin) {
		lane->altered = *lane->record;
		lane->altered.origin = verdict.origin;
		lane->record = &lane->altered;
	}
	return verdict.is_repeat;
}

static int lane_end(struct lane *lane, int ret, struct mt_error *err)
{
	if (ret == -EAGAIN)
		return ret;
	lane->merge->usable += ret == 0;
	ret = ret && can_skip(lane, ret, err) ? 0 : ret;
	tell_repeats(lane);
	lane_close(lane);
	return ret;
}

/* As a source's next(), into lane->record. */
static inline __attribute__((always_inline)) int lane_next(struct lane *lane, struct mt_error *err)
{
	int ret = mt_likely(lane->source) ? 0 : lane_open(lane, err);

	if (mt_unlikely(ret))
		return lane_end(lane, ret, err);
	do {
		ret = read_record(lane, err);
		if (mt_unlikely(ret != 1))
			return lane_end(lane, ret, err);
		lane->entries += mt_kind_is_entry(lane->record->kind);
		lane->gave_records |= lane->record->kind != MT_LOSS;
		ret = lane->merge->copies ? is_copy(lane) : 0;
	} while (ret == 1);
	if (ret)
		return mt_fail_memory(err);
	if (lane->record->flags & MT_HAS_HOST_TIME)
		lane->host_ns = MT_MAX(lane->host_ns, lane->record->host_ns);
	if (mt_unlikely(lane->record->flags & MT_STILL_WRITTEN)) {
		lane->file->records_then = lane->records;
		lane->file->origin_then = lane->record->origin;
	}
	if (lane->merge->copies)
		lane->yields =
			mt_repeats_preview(&lane->merge->repeats, &lane->repeats, lane->record);
	return 1;
}

/* Among records of one time. So the first file gives a record that several have. */
static uint64_t precedence_of(const struct lane *lane)
{
	return (uint64_t)lane->yields << 32 | lane->index;
}

/* Puts a lane in the ready heap or the idle list, by the result of lane_next(). */
static int lane_file(struct lane *lane, int next, struct mt_error *err)
{
	struct merge *merge = lane->merge;

	if (next == -EAGAIN)
		merge->idle.items[merge->idle.count++] = lane;
	else if (next < 0)
		return next;
	else if (next && !mt_heap_push(&merge->ready, lane->host_ns, precedence_of(lane), lane))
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

/* Whether a lane's record comes before all that are in the heap. */
static bool is_still_first(const struct merge *merge, const struct lane *lane)
{
	if (lane->host_ns && merge->opened != merge->inputs->files.count)
		return false;
	return !merge->ready.count || lane->host_ns < merge->ready.items[0].key ||
	       (lane->host_ns == merge->ready.items[0].key &&
		precedence_of(lane) < merge->ready.items[0].tie);
}

/* As a source's next(), into merge->current. */
static int choose_lane(struct merge *merge, struct mt_error *err)
{
	struct lane *lane = merge->current;
	int ret;

	if (lane) {
		ret = lane_next(lane, err);
		if (ret == 1 && is_still_first(merge, lane))
			return 1;
		merge->current = NULL;
		ret = lane_file(lane, ret, err);
		if (ret)
			return ret;
	}
	ret = gather(merge, err);
	if (ret)
		return ret;
	if (merge->ready.count) {
		merge->current = mt_heap_pop(&merge->ready);
		return 1;
	}
	if (merge->idle.count)
		return -EAGAIN;
	tell_more_repeats(merge);
	mt_reruns_tell(&merge->reruns, merge->inputs);
	return merge->usable ?
		       0 :
		       mt_fail(err, ENODATA, "none of the %zu files is usable; the last: %s",
			       merge->inputs->files.count, merge->refusal.text);
}

/* Returns 1 if the lane's record is of a recording and another file has given it, or -ENOMEM. */
static int is_repeat(struct merge *merge, struct lane *lane)
{
	const bool is_tied = merge->ready.count && merge->ready.items[0].key == lane->host_ns;
	const int ret = mt_repeats_judge(&merge->repeats, &lane->repeats, lane->record,
					 lane->host_ns, is_tied);

	lane->repeated_entries += ret > 0 && mt_kind_is_entry(lane->record->kind);
	return ret;
}

/* False when out of memory. */
static bool extend_span(struct merge *merge, struct lane *lane)
{
	const struct mt_record *record = lane->record;
	const struct mt_origin *origin = record->origin;

	if (origin->rank == MT_NO_RANK || !(record->flags & MT_HAS_HOST_TIME) ||
	    mt_origin_is_imported(origin))
		return true;
	if (!lane->span || lane->span->rank != origin->rank)
		lane->span = mt_reruns_span(&merge->reruns, merge->inputs, lane->index, record);
	if (!lane->span)
		return false;
	lane->span->last_ns = lane->host_ns;
	lane->span->last_process = origin->process;
	return true;
}

static int merge_next(struct mt_source *source, const struct mt_record **record,
		      struct mt_error *err)
{
	struct merge *merge = MT_CONTAINER(source, struct merge, source);
	const struct mt_input_options *options = &merge->inputs->options;
	int ret;

	do {
		ret = choose_lane(merge, err);
		if (mt_unlikely(ret != 1))
			return ret;
		ret = merge->copies ? is_repeat(merge, merge->current) : 0;
	} while (ret == 1);
	if (ret || (merge->copies && merge->first_reading && !extend_span(merge, merge->current)))
		return mt_fail_memory(err);
	*record = merge->current->record;
	if (mt_unlikely((*record)->kind == MT_LOSS) && options->loss && merge->first_reading)
		options->loss(options->arg, lane_name(merge->current), *record);
	return 1;
}

static void merge_close(struct mt_source *source)
{
	struct merge *merge = MT_CONTAINER(source, struct merge, source);

	for (size_t i = 0; i < merge->opened; i++)
		lane_close(&merge->lanes[i]);
	mt_repeats_free(&merge->repeats);
	mt_reruns_free(&merge->reruns);
	mt_copies_free(merge->copies);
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
	merge->copies = count > 1 ? mt_copies_new(inputs) : NULL;
	if (!mt_vec_reserve(&merge->idle, count) || (count > 1 && !merge->copies)) {
		mt_copies_free(merge->copies);
		free(merge->idle.items);
		free(merge);
		return mt_fail_memory(err);
	}
	merge->source = (struct mt_source){ .next = merge_next, .close = merge_close };
	merge->inputs = inputs;
	merge->first_reading = !inputs->readings++;
	for (uint32_t i = 0; i < count; i++)
		merge->lanes[i] = (struct lane){ .merge = merge,
						 .file = &inputs->files.items[i],
						 .index = i,
						 .repeats.file = i };
	*source = (struct mt_source *)merge;
	return 0;
}
