/* The name of a recording's output. */
#ifndef MT_CAPTURE_COLLECTOR_NAMING_H
#define MT_CAPTURE_COLLECTOR_NAMING_H

#include <limits.h>

#include "trace/origin.h"

/*
 * Fills in %h, %p, %r and %% from who. In a directory, the name is made of all three. For either
 * kind of pattern, directories that are missing are made. With is_folder the output is itself a
 * directory, which is told from one to put it in by what it holds.
 */
int mt_output_name(const char *pattern, const struct mt_origin *who, bool is_folder,
		   char path[PATH_MAX], struct mt_error *err);

/* What is added to a name that another recorder holds, in the order in which they are tried. */
enum mt_beside {
	MT_BESIDE_BY_RANK,
	MT_BESIDE_BY_PID,
	MT_BESIDE_BY_HOST_AND_PID,
	MT_BESIDE_COUNT,
};

/* "run.mlx5t" gives "run-rank3.mlx5t". */
int mt_name_beside(const char *held, const struct mt_origin *who, enum mt_beside how,
		   char path[PATH_MAX], struct mt_error *err);

#endif
