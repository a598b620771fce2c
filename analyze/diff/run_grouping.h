/* Tells a folder of repeated runs from a folder of one job's ranks. */
#ifndef MT_ANALYZE_DIFF_RUN_GROUPING_H
#define MT_ANALYZE_DIFF_RUN_GROUPING_H

#include "trace/source.h"

/* A file or a subfolder. */
struct mt_part {
	size_t id; /* the caller's */
	uint64_t entries;
	uint64_t first_ns, last_ns; /* host times; 0 if it has none */
	uint64_t process; /* a hash of its first; 0 if unknown */
	int32_t rank; /* its least */
	bool sends;
	size_t run; /* set by mt_parts_group(), from 0 */
};

/* Reads all of the source. */
int mt_part_scan(struct mt_part *part, struct mt_source *source, struct mt_error *err);
/* Sorts the parts by run, and returns the number of runs. */
size_t mt_parts_group(struct mt_part *parts, size_t count);

#endif
