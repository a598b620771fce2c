/* Finds the runs behind one operand of a comparison: a file, a job's folder or a folder of runs. */
#ifndef MT_ANALYZE_DIFF_FOLDER_H
#define MT_ANALYZE_DIFF_FOLDER_H

#include "analyze/diff/run_grouping.h"

enum mt_folder_kind {
	MT_FOLDER_AUTO,
	MT_FOLDER_RUNS, /* each file or subfolder is a run */
	MT_FOLDER_JOB,
};

struct mt_run_visitor {
	/* Adds what a file or a subfolder holds, with nothing said about it. */
	int (*scan)(const char *path, struct mt_run_file *file, struct mt_error *err);
	/* Something in the folder is no part of any run, for this reason, which names it. */
	void (*skipped)(const char *reason);
	int (*visit)(void *arg, char *const *paths, size_t count, struct mt_error *err);
	void *arg;
};

int mt_for_each_run(char *path, enum mt_folder_kind kind, const struct mt_run_visitor *visitor,
		    struct mt_error *err);

#endif
