#include "capture/copies.h"

#include "base/same_bytes.h"
#include "capture/rescan.h"
#include "hw/cqe.h"

/* These keep the cost linear in the number of files. Past them, entries are kept. */
#define ALIKE_MAX 16 /* how many sequences with the same first entry one is compared with */
#define READINGS_PER_FILE (2 * ALIKE_MAX) /* for comparisons, on average */
#define FILTER_READINGS_MAX 256

/* One origin of one file. */
struct part {
	struct mt_sequence sequence;
	const struct mt_origin *origin; /* that its entries are given under */
	bool has_entries;
	uint64_t repeats_left; /* UINT64_MAX if all of it is in another file */
	uint32_t other_file;

	/* Of the first part that had these entries. */
	struct part *next_alike;
	struct mt_sequence longest;
	uint32_t last_copy_file;
};

struct file_state {
	struct mt_digests digests;
	bool after_recorded_error;
	uint32_t compared_file; /* 1 + the last whose bytes it was compared with, or 0 */
	bool shares_bytes; /* with that one */
};

struct mt_copies {
	const struct mt_inputs *inputs;
	struct mt_map parts, by_first_entry, recorded_errors;
	bool has_read_errors;
	size_t readings_left, filter_readings_left;
	struct file_state files[];
};

struct mt_copies *mt_copies_new(const struct mt_inputs *inputs)
{
	const size_t count = inputs->files.count;
	struct mt_copies *copies = calloc(1, sizeof(*copies) + count * sizeof(struct file_state));

	if (copies) {
		copies->inputs = inputs;
		copies->readings_left = READINGS_PER_FILE * count;
		copies->filter_readings_left = FILTER_READINGS_MAX;
	}
	return copies;
}

static const struct mt_input_file *file_of(const struct mt_copies *copies, uint32_t file)
{
	return &copies->inputs->files.items[file];
}

static const struct mt_digests *digests_of(struct mt_copies *copies, uint32_t file)
{
	struct mt_digests *digests = &copies->files[file].digests;

	if (!digests->is_read)
		mt_rescan_digests(copies->inputs, file, digests);
	return digests;
}

static const struct mt_digest *digest_of(struct mt_copies *copies, struct mt_sequence sequence)
{
	static const struct mt_digest none;
	const struct mt_digest *digest =
		mt_map_get(&digests_of(copies, sequence.file)->by_origin, sequence.origin, 0);

	return digest ? digest : &none;
}

/* Looks for the file that a filtered trace was cut from. */
static void find_unfiltered(struct mt_copies *copies, struct part *part)
{
	for (uint32_t file = 0; file < copies->inputs->files.count && copies->filter_readings_left;
	     file++) {
		if (!file_of(copies, file)->can_reread || digests_of(copies, file)->any_filtered ||
		    !digests_of(copies, file)->by_origin.count)
			continue;
		copies->filter_readings_left--;
		if (mt_rescan_contains(copies->inputs, file, part->sequence)) {
			part->repeats_left = UINT64_MAX;
			part->other_file = file;
			return;
		}
	}
}

static struct part *part_of(struct mt_copies *copies, uint32_t file, const struct mt_origin *origin)
{
	struct part *part = mt_map_get(&copies->parts, file, origin->index);

	if (part)
		return part;
	part = calloc(1, sizeof(*part));
	if (!part || !mt_map_put(&copies->parts, file, origin->index, part)) {
		free(part);
		return NULL;
	}
	part->sequence = (struct mt_sequence){ file, mt_rescan_origin_key(origin) };
	part->origin = origin;
	if (file_of(copies, file)->is_trace && file_of(copies, file)->can_reread &&
	    digest_of(copies, part->sequence)->is_filtered)
		find_unfiltered(copies, part);
	return part;
}

/* Whether the shorter of two sequences is how the longer one starts. */
static bool agree(struct mt_copies *copies, struct mt_sequence a, struct mt_sequence b)
{
	const struct mt_digest *of_a = digest_of(copies, a), *of_b = digest_of(copies, b);

	if (!of_a->entries || !of_b->entries)
		return false;
	if (of_a->entries == of_b->entries)
		return of_a->hash == of_b->hash;
	if (!copies->readings_left)
		return false;
	copies->readings_left--;
	return of_a->entries > of_b->entries ? mt_rescan_starts_with(copies->inputs, a, of_b) :
					       mt_rescan_starts_with(copies->inputs, b, of_a);
}

/* Ranks can print the same entries. Their logs then differ in something else, as a copy does not.
 */
static bool may_be_copies(struct mt_copies *copies, uint32_t file, uint32_t other)
{
	struct file_state *state = &copies->files[file];

	if (!file_of(copies, file)->is_plain || !file_of(copies, other)->is_plain)
		return true;
	if (state->compared_file != other + 1) {
		state->compared_file = other + 1;
		state->shares_bytes =
			copies->readings_left && mt_file_is_in_other(file_of(copies, file)->path,
								     file_of(copies, other)->path);
		copies->readings_left -= copies->readings_left != 0;
	}
	return state->shares_bytes;
}

static void join_as_copy(struct mt_copies *copies, struct part *part, struct part *first)
{
	const uint64_t given = digest_of(copies, first->longest)->entries;

	part->origin = first->origin;
	part->other_file = first->longest.file;
	part->repeats_left = UINT64_MAX;
	first->last_copy_file = part->sequence.file;
	if (digest_of(copies, part->sequence)->entries > given) {
		part->repeats_left = given;
		first->longest = part->sequence;
	}
}

static bool take_first_entry(struct mt_copies *copies, struct part *part,
			     const struct mt_record *record)
{
	const uint64_t hash = mt_rescan_entry_hash(record);
	struct part *const newest = mt_map_get(&copies->by_first_entry, hash, 0);
	struct part *alike = newest;

	for (int i = 0; alike && i < ALIKE_MAX; i++, alike = alike->next_alike) {
		/* Two writers of one log may have printed the same. */
		if (alike->sequence.file != part->sequence.file &&
		    alike->last_copy_file != part->sequence.file &&
		    may_be_copies(copies, part->sequence.file, alike->longest.file) &&
		    agree(copies, alike->longest, part->sequence)) {
			join_as_copy(copies, part, alike);
			return true;
		}
	}
	part->next_alike = newest;
	part->longest = part->sequence;
	part->last_copy_file = part->sequence.file;
	return mt_map_put(&copies->by_first_entry, hash, 0, part);
}

/* The WQE that libmlx5 prints after the CQE is in the recording as well. */
static bool is_recorded_error(struct mt_copies *copies, uint32_t file,
			      const struct mt_record *record)
{
	bool *after_recorded_error = &copies->files[file].after_recorded_error;

	if (!(record->flags & MT_ERROR_DUMP) ||
	    (record->kind != MT_CQE && record->kind != MT_SEND_WQE))
		return false;
	if (record->kind == MT_SEND_WQE)
		return *after_recorded_error;
	for (uint32_t i = 0; !copies->has_read_errors && i < copies->inputs->files.count; i++)
		if (file_of(copies, i)->is_trace && file_of(copies, i)->can_reread)
			mt_rescan_errors(copies->inputs, i, &copies->recorded_errors);
	copies->has_read_errors = true;
	*after_recorded_error = mt_rescan_has_error(&copies->recorded_errors, record);
	return *after_recorded_error;
}

bool mt_copies_judge(struct mt_copies *copies, uint32_t file, const struct mt_record *record,
		     struct mt_copy_verdict *verdict)
{
	const bool is_entry = mt_rescan_compares(record);
	struct part *part = part_of(copies, file, record->origin);

	if (!part)
		return false;
	if (is_entry && !part->has_entries && !part->repeats_left &&
	    file_of(copies, file)->can_reread && !take_first_entry(copies, part, record))
		return false;
	part->has_entries |= is_entry;
	*verdict = (struct mt_copy_verdict){
		.is_repeat = part->repeats_left,
		.other_file = part->other_file,
		.origin = part->origin,
	};
	if (is_entry && part->repeats_left && part->repeats_left != UINT64_MAX)
		part->repeats_left--;
	if (is_recorded_error(copies, file, record))
		verdict->is_repeat = verdict->is_recorded_error = true;
	return true;
}

void mt_copies_free(struct mt_copies *copies)
{
	if (!copies)
		return;
	for (size_t i = 0; i < copies->inputs->files.count; i++)
		mt_map_free(&copies->files[i].digests.by_origin, free);
	mt_map_free(&copies->parts, free);
	mt_map_free(&copies->by_first_entry, NULL);
	mt_map_free(&copies->recorded_errors, NULL);
	free(copies);
}
