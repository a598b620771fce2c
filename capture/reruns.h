/* Finds a rank that the inputs hold from two runs, as when an earlier job's file was left over. */
#ifndef MT_CAPTURE_RERUNS_H
#define MT_CAPTURE_RERUNS_H

#include "capture/inputs.h"

/* When one rank was recorded, in one trace or in all the files of one flight recorder. */
struct mt_rank_span {
	uint64_t first_ns, last_ns;
	const char *file;
	uint32_t first_process, last_process;
	int32_t rank;
};

/* One file's part. Set name, and the rest to zero. */
struct mt_reruns_file {
	const struct mt_origin *origin; /* of its last record that had a time */
	uint64_t last_ns; /* the span gets it from mt_reruns_settle() */
	struct mt_rank_span *span; /* NULL unless that origin is a recorded rank */
	const char *name;
};

/* All zero is empty. */
struct mt_reruns {
	struct mt_map by_recording, latest_by_rank;
	MT_VEC(struct mt_rank_span *) spans; /* in order of first_ns */
};

/* The slow path of mt_reruns_add(). */
bool mt_reruns_take_origin(struct mt_reruns *reruns, struct mt_reruns_file *file,
			   const struct mt_record *record, uint64_t at_ns);

/* For each record. at_ns is its place in the merged order. False when out of memory. */
static inline bool mt_reruns_add(struct mt_reruns *reruns, struct mt_reruns_file *file,
				 const struct mt_record *record, uint64_t at_ns)
{
	if (!(record->flags & MT_HAS_HOST_TIME))
		return true;
	if (record->origin != file->origin)
		return mt_reruns_take_origin(reruns, file, record, at_ns);
	file->last_ns = at_ns;
	return true;
}

/* After a file's last record. */
void mt_reruns_settle(const struct mt_reruns_file *file);
/* Gives a note for each such rank. Call it after the last record. */
void mt_reruns_tell(struct mt_reruns *reruns, const struct mt_inputs *inputs);
void mt_reruns_free(struct mt_reruns *reruns);

#endif
