/* The files behind a command's operands, as the files of capture/ share them. */
#ifndef MT_CAPTURE_INPUTS_H
#define MT_CAPTURE_INPUTS_H

#include "capture/input.h"

/* Enough for the flight recorders of 4,096 ranks. capture/repeats.c keeps a file in 16 bits. */
#define MT_INPUT_FILES_MAX 65536

struct mt_input_file {
	char *path;
	int spool_fd; /* a copy of a pipe, a flight recorder's file that may be deleted; or -1 */
	uint64_t bytes; /* when it was listed, or MT_UNKNOWN_BYTES */
	bool was_read_through; /* and so all its notes have been given */
	bool from_directory; /* nobody named it, so it may be of no interest */
	bool is_of_running_flight;
	/* These three are set only if there are several files. */
	bool can_reread, is_trace;
	bool is_plain; /* a log or capture that is not compressed, and can be opened by its path */
	/* Of a trace that was still growing: how many records the first reading had, or 0. */
	uint64_t records_then;
	const struct mt_origin *origin_then; /* of the last of them */
};

struct mt_inputs {
	struct mt_input_options options;
	struct mt_origins origins;
	MT_VEC(struct mt_input_file) files;
	MT_VEC(struct mt_input_file) summaries; /* that were taken out of files */
	bool has_pipe;
	struct mt_index *indexes; /* one for each file, if the next reading skips blocks; or NULL */
	uint32_t readings;
	uint64_t losses_told;
	bool ranks_apart; /* see mt_inputs_allow_ranks_apart() */
	size_t held_open; /* files of running flight recorders */
};

const char *mt_inputs_name(const struct mt_inputs *inputs, uint32_t file);
/* Copies a pipe into a scratch file. */
int mt_inputs_spool(struct mt_input_file *file, const struct mt_input_options *options,
		    struct mt_error *err);
/* A new stream of one file. */
int mt_inputs_stream(const struct mt_inputs *inputs, uint32_t file,
		     const volatile sig_atomic_t *follow_until, struct mt_stream **stream,
		     struct mt_error *err);
/* With no notes. */
struct mt_source_context mt_inputs_context(const struct mt_inputs *inputs, uint32_t file,
					   struct mt_origins *origins);
/* Sets indexes, if all the files are traces that the selection can skip blocks of. */
void mt_inputs_plan(struct mt_inputs *inputs, const struct mt_block_selection *selection);
/* Whether so little is left to read that another thread would cost more than it saves. */
bool mt_inputs_plan_is_short(const struct mt_inputs *inputs);
void mt_inputs_drop_plan(struct mt_inputs *inputs);
/* Leaves out our own outputs, and finds out what the other files are. */
int mt_inputs_sift(struct mt_inputs *inputs, struct mt_error *err);

#endif
