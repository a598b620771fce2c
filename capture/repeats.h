/*
 * Finds the records of a recording that several files hold: copies, merged traces, and filtered or
 * partial ones. They have the same time in each, so they meet when the files are merged.
 */
#ifndef MT_CAPTURE_REPEATS_H
#define MT_CAPTURE_REPEATS_H

#include "trace/source.h"

struct mt_repeats_key {
	uint64_t hash, host_ns;
};

/* One file's part. Set file, and the rest to zero. */
struct mt_repeats_file {
	uint32_t file;
	uint32_t other_file; /* one that had the last of its repeated records */
	bool is_filtered;
	bool is_scrubbed, is_imported; /* last_origin is */
	const struct mt_origin *last_origin;
	struct mt_repeats_key last; /* of its last record, if that was remembered; or zero */
};

struct mt_repeats_origin {
	bool is_repeated;
	uint64_t unfiltered_ns; /* of its last entry that met another file's record */
};

/* All zero is empty. */
struct mt_repeats {
	struct mt_map newer, older;
	MT_VEC(struct mt_repeats_origin) origins;
	MT_VEC(uint32_t) files; /* by process: 1 + the first file that had it */
	uint64_t remembered_ns;
	bool any_scrubbed, any_unscrubbed;
	/* So far, a process is in two files, or could be under another name. */
	bool files_may_overlap;
};

/*
 * For each record as it is read. yields: it must wait for the records that other files have for the
 * same time, because they are more complete. False when out of memory.
 */
bool mt_repeats_preview(struct mt_repeats *repeats, struct mt_repeats_file *file,
			const struct mt_record *record, bool *yields);
/*
 * For each record in merged order. at_ns is its place in that order, and is_tied says whether
 * another file is at that place too. Returns 1 if it is to be left out, 0 if not, or -ENOMEM.
 */
int mt_repeats_judge(struct mt_repeats *repeats, struct mt_repeats_file *file,
		     const struct mt_record *record, uint64_t at_ns, bool is_tied);
void mt_repeats_free(struct mt_repeats *repeats);

/* Whether a record says that a filter left requests out. */
bool mt_is_filter_loss(const struct mt_record *record);

/* Whether an origin's records come from a log or a packet capture, and not from a recorder. */
static inline bool mt_origin_is_imported(const struct mt_origin *origin)
{
	return origin->method == MT_BY_LOG || origin->method == MT_BY_PCAP;
}

#endif
