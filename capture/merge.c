/* Reads all the input files at once, and gives each record once, in order of host time. */
#include <limits.h>
#include <poll.h>
#include <stdio.h>

#include "base/slabs.h"
#include "base/tournament.h"
#include "base/units.h"
#include "capture/copies.h"
#include "capture/lane.h"
#include "capture/repeats.h"
#include "capture/reruns.h"

/* Past this many, the files that repeat others are only counted. */
#define REPEATING_FILES_SHOWN 10
/* The records between two reports of progress, each of which looks at every lane. */
#define REPORT_RECORDS 16384
#define REPORT_RECORDS_PER_FILE 16
/* A log may have few records in many bytes, so a read counts as this many. */
#define RECORDS_PER_READ 4096
/* See prefetch_lanes(). */
#define CACHED_LANES 128
#define LANE_GROUPS 32
#define UPCOMING_LANES 8

struct lane {
	uint64_t host_ns; /* the latest of its records */
	uint64_t entries;
	uint32_t index;
	bool gave_records;
	bool yields; /* its record comes after the other lanes' of the same time */
	struct mt_repeats_file repeats;
	struct mt_reruns_file reruns;
	struct mt_file_lane in;
	uint64_t repeated_entries, recorded_errors;
};

struct merge {
	struct mt_source source;
	struct mt_inputs *inputs;
	struct mt_lanes shared;
	struct mt_tournament ready; /* the lanes that hold a record, by key_of() */
	struct lane *current; /* whose record the caller has */
	__uint128_t runner_up; /* the least key of the other lanes */
	size_t opened, usable;
	MT_VEC(struct lane *) idle; /* followed lanes that had nothing new */
	struct mt_error refusal; /* why the last unusable file was */
	struct mt_repeats repeats;
	struct mt_copies *copies; /* NULL if there is one file */
	struct mt_reruns reruns;
	size_t repeating_files;
	uint64_t losses;
	int64_t records_until_report;
	bool ran_ahead; /* a record has been given before earlier ones of other files */
	const struct lane *upcoming[UPCOMING_LANES];
	size_t turns;
	struct mt_slabs memory; /* of the lanes */
	struct lane *lanes;
};

static const char *lane_name(const struct merge *merge, const struct lane *lane)
{
	return mt_inputs_name(merge->inputs, lane->index);
}

static void report_progress(struct merge *merge, bool has_ended)
{
	const struct mt_inputs *inputs = merge->inputs;
	struct mt_read_progress progress = { .has_ended = has_ended };

	merge->records_until_report = INT64_MAX;
	if (!inputs->options.progress)
		return;
	merge->records_until_report =
		(int64_t)MT_MAX(REPORT_RECORDS, REPORT_RECORDS_PER_FILE * inputs->files.count);
	progress.total_bytes = mt_inputs_bytes(inputs);
	for (size_t i = 0; i < merge->opened; i++)
		progress.done_bytes += mt_lane_bytes_done(&merge->lanes[i].in);
	inputs->options.progress(&progress);
}

static void count_read(void *shared)
{
	struct merge *merge = MT_CONTAINER(shared, struct merge, shared);

	merge->records_until_report -= RECORDS_PER_READ;
	if (merge->records_until_report < 0)
		report_progress(merge, false);
}

/*
 * Among several files, one that holds nothing of ours does not spoil the rest: the passive side
 * of a test leaves an empty log, and a job's folder holds other things too.
 */
static bool can_skip(struct merge *merge, const struct lane *lane, int ret,
		     const struct mt_error *err)
{
	const struct mt_input_options *options = &merge->inputs->options;

	/* A flight recorder has rotated it away since its folder was listed. */
	if (ret == -ENOENT && lane->in.file->from_directory && merge->inputs->files.count > 1) {
		merge->refusal = *err;
		return true;
	}
	if (merge->inputs->files.count == 1 || lane->gave_records ||
	    (ret != -ENODATA && ret != -EBADMSG &&
	     (ret != -EMEDIUMTYPE || !lane->in.file->from_directory)))
		return false;
	merge->refusal = *err;
	if (options->skipped && merge->shared.first_reading && !lane->in.file->was_read_through)
		options->skipped(options->arg, err->text, lane->in.file->from_directory);
	return true;
}

static void tell_repeats(struct merge *merge, const struct lane *lane)
{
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
	mt_lane_note(&lane->in, text);
}

static void tell_more_repeats(struct merge *merge)
{
	const struct mt_input_options *options = &merge->inputs->options;
	char files[64];

	if (merge->repeating_files <= REPEATING_FILES_SHOWN || !options->note ||
	    !merge->shared.first_reading)
		return;
	snprintf(files, sizeof(files), "%zu more file%s",
		 merge->repeating_files - REPEATING_FILES_SHOWN,
		 mt_plural(merge->repeating_files - REPEATING_FILES_SHOWN));
	options->note(options->arg, files, "entries that other files hold too were passed over");
	merge->repeating_files = 0;
}

/* Returns 1 if the lane's record is of a log or capture that another file holds, or -ENOMEM. */
static int is_copy(struct merge *merge, struct lane *lane)
{
	const struct mt_record *record = lane->in.record;
	struct mt_copy_verdict verdict;

	if (!mt_copies_judge(merge->copies, lane->index, record, &verdict))
		return -ENOMEM;
	if (verdict.is_recorded_error) {
		lane->recorded_errors += record->kind == MT_CQE;
	} else if (verdict.is_repeat) {
		lane->repeated_entries += mt_kind_is_entry(record->kind);
		lane->repeats.other_file = verdict.other_file;
	} else if (verdict.origin != record->origin) {
		lane->in.altered = *record;
		lane->in.altered.origin = verdict.origin;
		lane->in.record = &lane->in.altered;
	}
	return verdict.is_repeat;
}

static int lane_end(struct merge *merge, struct lane *lane, int ret, struct mt_error *err)
{
	if (ret == -EAGAIN)
		return ret;
	merge->usable += ret == 0;
	ret = ret && can_skip(merge, lane, ret, err) ? 0 : ret;
	tell_repeats(merge, lane);
	mt_reruns_settle(&lane->reruns);
	mt_lane_close(&lane->in);
	lane->in.file->was_read_through = true;
	return ret;
}

/* As a source's next(), into lane->in.record. */
static inline __attribute__((always_inline)) int lane_next(struct merge *merge, struct lane *lane,
							   struct mt_error *err)
{
	const struct mt_record *record;
	int ret;

	do {
		ret = mt_lane_next(&lane->in, err);
		if (mt_unlikely(ret != 1))
			return lane_end(merge, lane, ret, err);
		record = lane->in.record;
		lane->entries += mt_kind_is_entry(record->kind);
		lane->gave_records |= record->kind != MT_LOSS;
		if (!merge->copies)
			break;
		if (!mt_repeats_preview(&merge->repeats, &lane->repeats, record, &lane->yields))
			return mt_fail_memory(err);
		ret = lane->repeats.is_imported ? is_copy(merge, lane) : 0;
		if (ret < 0)
			return mt_fail_memory(err);
	} while (ret);
	if (record->flags & MT_HAS_HOST_TIME)
		lane->host_ns = MT_MAX(lane->host_ns, record->host_ns);
	if (mt_unlikely(record->flags & MT_STILL_WRITTEN)) {
		lane->in.file->records_then = lane->in.records_then = lane->in.records;
		lane->in.file->origin_then = lane->in.record->origin;
	}
	return 1;
}

/* Among records of one time, the first file gives a record that several have. */
static __uint128_t key_of(const struct lane *lane)
{
	return (__uint128_t)lane->host_ns << 64 | (uint64_t)lane->yields << 32 | lane->index;
}

static uint64_t time_of(__uint128_t key)
{
	return (uint64_t)(key >> 64);
}

static bool has_ready(const struct merge *merge)
{
	return mt_tournament_least(&merge->ready) != MT_NO_KEY;
}

/* Enters a lane among the ready or the idle ones, by the result of lane_next(). */
static inline int lane_wait(struct merge *merge, struct lane *lane, int next, struct mt_error *err)
{
	mt_tournament_set(&merge->ready, lane->index, next == 1 ? key_of(lane) : MT_NO_KEY);
	if (mt_unlikely(next == -EAGAIN))
		merge->idle.items[merge->idle.count++] = lane;
	else if (mt_unlikely(next < 0))
		return next;
	else if (next && lane->in.holds_block && merge->ready.entrants > MT_UNSPILLED_FILES_MAX)
		return mt_lane_park(&lane->in, err);
	return 0;
}

static int gather(struct merge *merge, struct mt_error *err)
{
	int ret = 0;

	/* What has no time comes first, file by file, so that many logs are not open at once. */
	while (!ret && merge->opened < merge->ready.entrants &&
	       time_of(mt_tournament_least(&merge->ready))) {
		struct lane *lane = &merge->lanes[merge->opened++];

		ret = lane_wait(merge, lane, lane_next(merge, lane, err), err);
	}
	if (!has_ready(merge)) {
		const size_t waiting = merge->idle.count;

		merge->idle.count = 0;
		for (size_t i = 0; !ret && i < waiting; i++) {
			struct lane *lane = merge->idle.items[i];

			ret = lane_wait(merge, lane, lane_next(merge, lane, err), err);
		}
	}
	return ret;
}

/* Whether its place among other ranks' records decides peers, losses or which error was first. */
static bool concerns_other_ranks(const struct mt_record *record)
{
	if (record->kind == MT_CQE)
		return mt_cqe_is_error(mt_cqe_half(record->data, record->size));
	if (record->kind == MT_VERBS_WC)
		return mt_le32(record->data + offsetof(struct mt_wc_data, status));
	return mt_kind_among(record->kind, MT_KIND_BIT(MT_QP) | MT_KIND_BIT(MT_SRQ) |
						   MT_KIND_BIT(MT_PROCESS) | MT_KIND_BIT(MT_LOSS) |
						   MT_KIND_BIT(MT_ERROR_LINE));
}

/* Whether the current lane's new record is the next one to give. */
static inline bool goes_on(struct merge *merge, const struct lane *lane)
{
	if (lane->host_ns && merge->opened != merge->ready.entrants)
		return false;
	if (key_of(lane) < merge->runner_up)
		return true;
	if (!merge->inputs->ranks_apart || merge->repeats.files_may_overlap ||
	    concerns_other_ranks(lane->in.record))
		return false;
	merge->ran_ahead = true;
	return true;
}

static int end_of_lanes(struct merge *merge, struct mt_error *err)
{
	if (merge->idle.count && merge->ready.entrants > 1)
		poll(NULL, 0, MT_FOLLOW_WAIT_MS);
	if (merge->idle.count)
		return -EAGAIN;
	tell_more_repeats(merge);
	mt_reruns_tell(&merge->reruns, merge->inputs);
	return merge->usable ?
		       0 :
		       mt_fail(err, ENODATA, "none of the %zu files is usable; the last: %s",
			       merge->inputs->files.count, merge->refusal.text);
}

/*
 * With thousands of lanes, none is in the cache when its turn comes. The lane that has just become
 * the first of its group will be taken in about LANE_GROUPS turns, so its memory is asked for now,
 * in three steps that each need the one before.
 */
static void prefetch_lanes(struct merge *merge, uint32_t changed)
{
	const __uint128_t key = mt_tournament_least_near(&merge->ready, changed, LANE_GROUPS);
	const struct lane *lane = &merge->lanes[key == MT_NO_KEY ? changed : (uint32_t)key];
	const struct lane **upcoming = merge->upcoming;
	const size_t turn = merge->turns++;

	mt_prefetch(lane, offsetof(struct lane, in.spill.slots));
	mt_prefetch_line(
		&merge->ready.nodes[merge->ready.entrants + (size_t)(lane - merge->lanes)]);
	if (upcoming[turn % UPCOMING_LANES])
		mt_spill_prefetch_slot(&upcoming[turn % UPCOMING_LANES]->in.spill);
	upcoming[turn % UPCOMING_LANES] = lane;
	lane = upcoming[(turn + UPCOMING_LANES / 2) % UPCOMING_LANES];
	if (lane && lane->in.spill.records_left) {
		mt_prefetch(lane->in.spill.at, MT_CACHE_LINE_BYTES / 2);
		mt_prefetch(lane->in.record, sizeof(struct mt_record) + MT_CQE_BYTES);
	}
}

/* As a source's next(), into merge->current. */
static inline int choose_lane(struct merge *merge, struct mt_error *err)
{
	struct lane *lane = merge->current;
	int ret = 0;

	if (lane) {
		ret = lane_next(merge, lane, err);
		if (ret == 1 && goes_on(merge, lane))
			return 1;
		merge->current = NULL;
		ret = lane_wait(merge, lane, ret, err);
		if (merge->ready.entrants > CACHED_LANES)
			prefetch_lanes(merge, lane->index);
	}
	if (!ret && mt_unlikely(merge->opened < merge->ready.entrants || !has_ready(merge)))
		ret = gather(merge, err);
	if (mt_unlikely(ret || !has_ready(merge)))
		return ret ? ret : end_of_lanes(merge, err);

	const uint32_t index = (uint32_t)mt_tournament_least(&merge->ready);

	merge->current = &merge->lanes[index];
	merge->runner_up = mt_tournament_least_of_others(&merge->ready, index);
	return 1;
}

/* Returns 1 if the lane's record is of a recording and another file has given it, or -ENOMEM. */
static int is_repeat(struct merge *merge, struct lane *lane)
{
	const struct mt_record *record = lane->in.record;
	const bool is_tied =
		merge->runner_up != MT_NO_KEY && time_of(merge->runner_up) == lane->host_ns;
	const int ret =
		mt_repeats_judge(&merge->repeats, &lane->repeats, record, lane->host_ns, is_tied);

	lane->repeated_entries += ret > 0 && mt_kind_is_entry(record->kind);
	return ret;
}

/* Repeats are found only where files are read side by side. The next reading takes this one's
 * place. */
static int give_up_reading_apart(struct merge *merge, struct mt_error *err)
{
	merge->inputs->ranks_apart = false;
	merge->inputs->readings -= merge->shared.first_reading;
	return mt_fail(err, ERESTART, "the files have to be read side by side");
}

static void tell_loss(struct merge *merge, const struct mt_record *record)
{
	struct mt_inputs *inputs = merge->inputs;

	if (!inputs->options.loss || !merge->shared.first_reading ||
	    merge->losses++ < inputs->losses_told)
		return;
	inputs->losses_told++;
	inputs->options.loss(inputs->options.arg, lane_name(merge, merge->current), record);
}

static int merge_next(struct mt_source *source, const struct mt_record **record,
		      struct mt_error *err)
{
	struct merge *merge = MT_CONTAINER(source, struct merge, source);
	struct lane *lane;
	int ret;

	if (mt_unlikely(--merge->records_until_report < 0))
		report_progress(merge, false);
	do {
		ret = choose_lane(merge, err);
		if (mt_unlikely(ret != 1))
			return ret;
		if (mt_unlikely(merge->ran_ahead && merge->repeats.files_may_overlap))
			return give_up_reading_apart(merge, err);
		lane = merge->current;
		ret = merge->copies ? is_repeat(merge, lane) : 0;
	} while (ret == 1);
	*record = lane->in.record;
	if (ret || (merge->copies && merge->shared.first_reading &&
		    !mt_reruns_add(&merge->reruns, &lane->reruns, *record, lane->host_ns)))
		return mt_fail_memory(err);
	if (mt_unlikely((*record)->kind == MT_LOSS))
		tell_loss(merge, *record);
	return 1;
}

/* For a single file, whose records need neither an order nor a search for repeats. */
static void merge_add_entries(struct mt_source *source, struct mt_record_batch *batch)
{
	struct merge *merge = MT_CONTAINER(source, struct merge, source);
	struct lane *lane = merge->lanes;
	const size_t added = mt_lane_add_entries(&lane->in, batch);

	lane->entries += added;
	merge->records_until_report -= (int64_t)added;
}

static void merge_close(struct mt_source *source)
{
	struct merge *merge = MT_CONTAINER(source, struct merge, source);

	report_progress(merge, true);
	for (size_t i = 0; i < merge->opened; i++)
		mt_lane_close(&merge->lanes[i].in);
	mt_spill_store_free(&merge->shared.store);
	mt_repeats_free(&merge->repeats);
	mt_reruns_free(&merge->reruns);
	mt_copies_free(merge->copies);
	mt_slabs_free(&merge->memory);
	free(merge->ready.nodes);
	free(merge->idle.items);
	free(merge);
}

int mt_inputs_open(struct mt_inputs *inputs, struct mt_source **source, struct mt_error *err)
{
	const size_t count = inputs->files.count;
	struct merge *merge = calloc(1, sizeof(*merge));

	if (!merge)
		return mt_fail_memory(err);
	merge->source = (struct mt_source){ .next = merge_next,
					    .close = merge_close,
					    .add_entries = count == 1 ? merge_add_entries : NULL };
	merge->inputs = inputs;
	merge->copies = count > 1 ? mt_copies_new(inputs) : NULL;
	merge->lanes = mt_slabs_take(&merge->memory, count * sizeof(struct lane));
	if (!merge->lanes || !mt_vec_reserve(&merge->idle, count) ||
	    !mt_tournament_init(&merge->ready, count) || (count > 1 && !merge->copies)) {
		merge_close(&merge->source);
		return mt_fail_memory(err);
	}
	merge->shared = (struct mt_lanes){ .inputs = inputs,
					   .first_reading = !inputs->readings++,
					   .before_read = count_read };
	for (uint32_t i = 0; i < count; i++) {
		struct lane *lane = &merge->lanes[i];

		*lane = (struct lane){ .index = i,
				       .repeats.file = i,
				       .reruns.name = mt_inputs_name(inputs, i) };
		mt_lane_init(&lane->in, &merge->shared, i);
	}
	*source = (struct mt_source *)merge;
	return 0;
}
