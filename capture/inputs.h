/* The files behind a command's operands, as capture/inputs.c and capture/merge.c share them. */
#ifndef MT_CAPTURE_INPUTS_H
#define MT_CAPTURE_INPUTS_H

#include "capture/input.h"

#define MT_INPUT_FILES_MAX 16384

struct mt_input_file {
	char *path;
	int spool_fd; /* a copy of a pipe, or -1 */
	bool from_directory; /* nobody named it, so it may be of no interest */
};

struct mt_inputs {
	struct mt_input_options options;
	struct mt_origins origins;
	MT_VEC(struct mt_input_file) files;
	uint32_t readings;
};

#endif
