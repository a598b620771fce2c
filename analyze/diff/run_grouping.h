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
	size_t run; /* set by mt_run_files_group(), from 0 */
};

/* Reads all of the source. */
int mt_run_file_scan(struct mt_run_file *file, struct mt_source *source, struct mt_error *err);
/* Sorts the files by run, and returns the number of runs. */
size_t mt_run_files_group(struct mt_run_file *files, size_t count);

#endif
