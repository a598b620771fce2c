/* Reads one input file again, apart from the merge, to compare its entries with another's. */
#ifndef MT_CAPTURE_RESCAN_H
#define MT_CAPTURE_RESCAN_H

#include "capture/inputs.h"

/* The entries of one origin in one file. */
struct mt_sequence {
	uint32_t file;
	uint64_t origin; /* mt_rescan_origin_key() */
};

struct mt_digest {
	uint64_t entries, hash;
	bool is_filtered;
};

/* Of the log and packet origins of one file. All zero is not yet read. */
struct mt_digests {
	struct mt_map by_origin;
	bool is_read, any_filtered;
};

/* Losses and samples are left out of a comparison, since a partial copy or an import has its own.
 */
static inline bool mt_rescan_compares(const struct mt_record *record)
{
	return mt_kind_is_entry(record->kind) || record->kind == MT_CLUE_LINE;
}

uint64_t mt_rescan_origin_key(const struct mt_origin *origin);
/* The same for an entry of a log or capture and for its imported copy. */
uint64_t mt_rescan_entry_hash(const struct mt_record *record);

/* A file that cannot be read counts as far as it could be. The merge reports the failure. */
void mt_rescan_digests(const struct mt_inputs *inputs, uint32_t file, struct mt_digests *digests);
/* Whether a sequence starts with the entries of a digest. */
bool mt_rescan_starts_with(const struct mt_inputs *inputs, struct mt_sequence sequence,
			   const struct mt_digest *start);
/* Whether a file has all the entries of a sequence, in their order. */
bool mt_rescan_contains(const struct mt_inputs *inputs, uint32_t file, struct mt_sequence part);
/* Adds the error CQEs that a recorder saw to a set, for mt_rescan_has_error(). */
void mt_rescan_errors(const struct mt_inputs *inputs, uint32_t file, struct mt_map *errors);
bool mt_rescan_has_error(const struct mt_map *errors, const struct mt_record *dump);

#endif
