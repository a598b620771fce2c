/* Finds a rank that the inputs hold from two runs, as when an earlier job's file was left over. */
#ifndef MT_CAPTURE_RERUNS_H
#define MT_CAPTURE_RERUNS_H

#include "capture/inputs.h"

/* When one rank was recorded, in one trace or in all the files of one flight recorder. */
struct mt_rank_span {
	uint64_t first_ns, last_ns;
	uint32_t file, first_process, last_process;
	int32_t rank;
};

/* All zero is empty. */
struct mt_reruns {
	struct mt_map by_recording, latest_by_rank;
	MT_VEC(struct mt_rank_span *) spans; /* in order of first_ns */
};

/* Give it records in order of time. The caller keeps last_ns and last_process. NULL: no memory. */
struct mt_rank_span *mt_reruns_span(struct mt_reruns *reruns, const struct mt_inputs *inputs,
				    uint32_t file, const struct mt_record *record);
/* Gives a note for each such rank. Call it after the last record. */
void mt_reruns_tell(struct mt_reruns *reruns, const struct mt_inputs *inputs);
void mt_reruns_free(struct mt_reruns *reruns);

#endif
