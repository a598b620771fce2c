#include "capture/repeats.h"

#include "hw/cqe.h"

/* At least this many records are remembered, and all of one time up to the second number. */
#define GENERATION_RECORDS 4096
#define GENERATION_RECORDS_MAX 500000
#define SCRUBBED_HOST_PREFIX "host-"
#define SCRUBBED_HOST_DIGITS 12
/* Enough of an object to tell it from others of its time: an event and a stack, or a name. */
#define OBJECT_KEY_BYTES 80

/* One file may have equal records, so they are counted. This is stored as the map's value. */
struct tally {
	uint16_t given; /* never 0 */
	uint16_t unfiltered_files; /* that have it */
	uint16_t file, in_file; /* the last file that had it, and how many times */
};

_Static_assert(sizeof(struct tally) == sizeof(void *), "a tally fits in a map's value");

static bool is_scrubbed(const struct mt_origin *origin)
{
	const char *digits = origin->host + strlen(SCRUBBED_HOST_PREFIX);

	return !strncmp(origin->host, SCRUBBED_HOST_PREFIX, strlen(SCRUBBED_HOST_PREFIX)) &&
	       strspn(digits, "0123456789abcdef") == SCRUBBED_HOST_DIGITS &&
	       !digits[SCRUBBED_HOST_DIGITS];
}

bool mt_is_filter_loss(const struct mt_record *record)
{
	struct mt_loss_data loss;

	if (record->kind != MT_LOSS)
		return false;
	mt_record_get(record, &loss, sizeof(loss));
	/* Release 0.1.0 said so only in words. */
	return loss.cause == MT_LOSS_WINDOW &&
	       (record->position == MT_WHOLE_REQUESTS || !strncmp(loss.text, "a filter ", 9));
}

/* Whether it says that a file, or one that it was made from, stops before its recording did. */
static bool is_early_end(const struct mt_record *record)
{
	if (record->kind != MT_LOSS || record->flags & (MT_HAS_HOST_TIME | MT_STILL_WRITTEN))
		return false;

	const uint32_t cause = mt_le32(record->data + offsetof(struct mt_loss_data, cause));

	return cause == MT_LOSS_CUT || cause == MT_LOSS_WINDOW;
}

static bool take_origin(struct mt_repeats *repeats, struct mt_repeats_file *file,
			const struct mt_origin *origin)
{
	if (!mt_vec_reserve(&repeats->files, (size_t)origin->process + 1))
		return false;

	uint32_t *first = &repeats->files.items[origin->process];

	file->last_origin = origin;
	file->is_imported = mt_origin_is_imported(origin);
	if (file->is_imported)
		return true;
	file->is_scrubbed = is_scrubbed(origin);
	repeats->any_scrubbed |= file->is_scrubbed;
	repeats->any_unscrubbed |= !file->is_scrubbed;
	if (!*first)
		*first = file->file + 1;
	repeats->files_may_overlap |=
		*first != file->file + 1 || (repeats->any_scrubbed && repeats->any_unscrubbed);
	return true;
}

bool mt_repeats_preview(struct mt_repeats *repeats, struct mt_repeats_file *file,
			const struct mt_record *record, bool *yields)
{
	if (mt_unlikely(record->origin != file->last_origin) &&
	    !take_origin(repeats, file, record->origin))
		return false;
	if (file->is_imported) {
		repeats->files_may_overlap |= record->kind != MT_LOSS;
		*yields = false;
	} else if (mt_likely(record->kind != MT_LOSS)) {
		*yields = file->is_filtered || file->is_scrubbed;
	} else {
		file->is_filtered |= mt_is_filter_loss(record);
		*yields = file->is_filtered || file->is_scrubbed || is_early_end(record);
	}
	return true;
}

/* Of what stays the same when a trace is scrubbed, or its payload zeroed. */
static uint64_t hash_public(const struct mt_record *record)
{
	uint64_t fields[] = {
		(uint64_t)record->origin->pid << 32 | (uint32_t)record->origin->rank,
		(uint64_t)record->tid << 8 | record->kind,
		record->kind == MT_MR ? 0 : (uint64_t)record->generation << 32 | record->number,
		0,
	};

	if (record->kind == MT_CQE)
		fields[3] = mt_le64(record->data + record->size - 8) << 16; /* QP and counter */
	else if (record->kind == MT_SEND_WQE)
		fields[3] = mt_le64(record->data); /* index, opcode and QP */
	else if (mt_kind_is_entry(record->kind))
		fields[3] = record->position;
	return mt_hash(fields, sizeof(fields), 0);
}

static uint64_t hash_whole(const struct mt_record *record, uint64_t public)
{
	/* --clock-khz rewrites all of a sample but its ticks. */
	const size_t bytes = mt_kind_is_entry(record->kind) ? 0 :
			     record->kind == MT_CLOCK	    ? sizeof(uint64_t) :
							      OBJECT_KEY_BYTES;
	const uint64_t whose = (uint64_t)record->origin->index << 32 | record->number;

	return mt_hash(record->data, MT_MIN(bytes, record->size),
		       mt_mix64(mt_mix64(public + whose) + record->wr_id));
}

static struct tally recall(const struct mt_repeats *repeats, struct mt_repeats_key key)
{
	void *value = mt_map_get(&repeats->newer, key.hash, key.host_ns);
	struct tally tally;

	if (!value)
		value = mt_map_get(&repeats->older, key.hash, key.host_ns);
	memcpy(&tally, &value, sizeof(tally));
	return tally;
}

static bool remember(struct mt_repeats *repeats, struct mt_repeats_key key, struct tally tally)
{
	void *value;

	memcpy(&value, &tally, sizeof(value));
	return mt_map_put(&repeats->newer, key.hash, key.host_ns, value);
}

static void forget_old(struct mt_repeats *repeats, uint64_t at_ns)
{
	const size_t limit =
		at_ns == repeats->remembered_ns ? GENERATION_RECORDS_MAX : GENERATION_RECORDS;

	repeats->remembered_ns = at_ns;
	if (repeats->newer.count < limit)
		return;

	const struct mt_map emptied = repeats->older;

	repeats->older = repeats->newer;
	repeats->newer = emptied;
	mt_map_clear(&repeats->newer);
}

/* Returns whether other files have given as many of these as this one has now had. */
static int count(struct mt_repeats *repeats, struct mt_repeats_file *file,
		 struct mt_repeats_key key, bool may_give)
{
	struct tally tally = recall(repeats, key);

	if (!tally.given && !may_give)
		return 0;
	if (tally.given && tally.file != file->file)
		file->other_file = tally.file;
	if (!tally.given || tally.file != file->file) {
		tally.file = (uint16_t)file->file;
		tally.in_file = 0;
		tally.unfiltered_files += !file->is_filtered;
	}
	tally.in_file += tally.in_file < UINT16_MAX;

	const bool is_repeat = tally.in_file <= tally.given && tally.in_file < UINT16_MAX;

	if (may_give)
		tally.given = MT_MAX(tally.given, tally.in_file);
	return remember(repeats, key, tally) ? is_repeat : -ENOMEM;
}

/* A file that stops early lacks nothing if another has its last record and has not stopped. */
static int judge_early_end(struct mt_repeats *repeats, struct mt_repeats_file *file)
{
	struct tally tally = recall(repeats, file->last);

	if (!file->last.hash || tally.unfiltered_files <= !file->is_filtered)
		return 0;
	tally.unfiltered_files -= !file->is_filtered;
	return remember(repeats, file->last, tally) ? 1 : -ENOMEM;
}

static int judge_record(struct mt_repeats *repeats, struct mt_repeats_file *file,
			const struct mt_record *record)
{
	const uint64_t host_ns = record->flags & MT_HAS_HOST_TIME ? record->host_ns : 0;
	const struct mt_repeats_key public = { hash_public(record), host_ns };
	/* Its origin has another name in a scrubbed file, which is judged after the others. */
	const int publicly =
		repeats->any_scrubbed ? count(repeats, file, public, !file->is_scrubbed) : 0;

	file->last = public;
	if (publicly < 0 || (publicly && file->is_scrubbed))
		return publicly;
	file->last.hash = hash_whole(record, public.hash);
	return count(repeats, file, file->last, true);
}

int mt_repeats_judge(struct mt_repeats *repeats, struct mt_repeats_file *file,
		     const struct mt_record *record, uint64_t at_ns, bool is_tied)
{
	if (file->is_imported)
		return 0;
	/* Among thousands of ranks most entries are tied with some other rank's. */
	if (mt_likely(!repeats->files_may_overlap && mt_kind_is_entry(record->kind))) {
		file->last.hash = 0;
		return 0;
	}
	if (!mt_vec_reserve(&repeats->origins, (size_t)record->origin->index + 1))
		return -ENOMEM;

	struct mt_repeats_origin *origin = &repeats->origins.items[record->origin->index];

	if (mt_unlikely(record->kind == MT_LOSS)) {
		if (is_early_end(record))
			return judge_early_end(repeats, file);
		if (record->flags & MT_FOUND_NOW)
			return 0;
		/* It has the time of the first entry that was left out, which another file has. */
		if (mt_is_filter_loss(record) && origin->unfiltered_ns == record->host_ns)
			return 1;
	}
	if (mt_likely(!is_tied && at_ns != repeats->remembered_ns && !origin->is_repeated)) {
		file->last.hash = 0;
		return 0;
	}
	if (mt_kind_is_entry(record->kind) && !file->is_filtered)
		origin->unfiltered_ns = record->host_ns;
	forget_old(repeats, at_ns);

	const int ret = judge_record(repeats, file, record);

	/* From now on a record that is out of order, and so meets no other, is looked for too. */
	origin->is_repeated |= ret > 0;
	return ret;
}

void mt_repeats_free(struct mt_repeats *repeats)
{
	mt_map_free(&repeats->newer, NULL);
	mt_map_free(&repeats->older, NULL);
	free(repeats->origins.items);
	free(repeats->files.items);
}
