/*
 * Finds the entries of logs and packet captures that another file holds too: copies, imported
 * traces, and libmlx5's dump of a CQE that was recorded. Such entries have no time or process to
 * know them by, so files that begin alike are read again and compared.
 */
#ifndef MT_CAPTURE_COPIES_H
#define MT_CAPTURE_COPIES_H

#include "capture/inputs.h"

struct mt_copies;

/* What became of a record. */
struct mt_copy_verdict {
	bool is_repeat;
	bool is_recorded_error; /* and so other_file is not known */
	uint32_t other_file;
	/* If its file goes on where a shorter copy stopped: that copy's origin. Otherwise its own.
	 */
	const struct mt_origin *origin;
};

/* For one reading of the inputs. NULL when out of memory. */
struct mt_copies *mt_copies_new(const struct mt_inputs *inputs);
/* For each record of a log or capture, in its file's order. False when out of memory. */
bool mt_copies_judge(struct mt_copies *copies, uint32_t file, const struct mt_record *record,
		     struct mt_copy_verdict *verdict);
void mt_copies_free(struct mt_copies *copies);

#endif
