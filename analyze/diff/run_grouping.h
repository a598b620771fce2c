/* Tells a folder of repeated runs from a folder of one job's ranks. */
#ifndef MT_ANALYZE_DIFF_RUN_GROUPING_H
#define MT_ANALYZE_DIFF_RUN_GROUPING_H

#include "trace/source.h"

/* A file or a subfolder. */
struct mt_run_file {
	size_t id; /* the caller's */
	uint64_t entries;
	uint64_t first_ns, last_ns; /* host times; 0 if it has none */
	uint64_t process; /* a hash of its first; 0 if unknown */
	int32_t rank; /* its least */
	bool sends;
	/* A hash of the records of each of its origins, by the origin's index. Free the items. */
	MT_VEC(uint64_t) contents;
	bool is_unique; /* it has times or timestamps, so no other run can have the same */
	bool is_copy; /* set by mt_run_files_find_copies() */
	size_t run; /* set by mt_run_files_group(), from 0 */
};

/* Notes that it holds something of that origin at that time, which is 0 if unknown. */
void mt_run_file_add(struct mt_run_file *file, const struct mt_origin *origin, uint64_t host_ns);
/* Adds all of the source. */
int mt_run_file_scan(struct mt_run_file *file, struct mt_source *source, struct mt_error *err);
/*
 * Marks the files of which others hold every origin whole: copies, and merged traces, which would
 * make one run of several. False when out of memory.
 */
bool mt_run_files_find_copies(struct mt_run_file *files, size_t count);
/* Sorts the files by run, and returns the number of runs. */
size_t mt_run_files_group(struct mt_run_file *files, size_t count);

#endif
