/* Any inputs as one source: traces, text logs and packet captures, told apart by content. */
#ifndef MT_CAPTURE_INPUT_H
#define MT_CAPTURE_INPUT_H

#include "base/pool.h"
#include "base/stream.h"
#include "capture/sniff.h"
#include "trace/source.h"

#define MT_UNKNOWN_BYTES UINT64_MAX

/* How far one reading of the inputs has come. */
struct mt_read_progress {
	uint64_t done_bytes, total_bytes; /* a pipe makes the total MT_UNKNOWN_BYTES */
	bool has_ended;
};

struct mt_input_options {
	const volatile sig_atomic_t *follow_until; /* see mt_stream_open() */
	struct mt_pool *pool; /* for reading ahead; may be NULL */
	bool reopen; /* spool pipes, so that the inputs can be opened more than once */
	bool names_only; /* the caller opens the files itself, so none is looked into */
	bool is_listed; /* the paths are what a directory holds: nobody named them */
	mt_column_test *is_column; /* for telling our own tables from inputs; may be NULL */
	/* Each may be NULL. They are called during the first reading only. */
	void (*note)(void *arg, const char *input, const char *text);
	void (*loss)(void *arg, const char *input, const struct mt_record *record);
	/* One of several files held nothing usable: its reader gave -ENODATA or -EBADMSG. */
	void (*skipped)(void *arg, const char *reason, bool from_directory);
	void *arg;
	/* May be NULL. It is called often in every reading, on the thread that reads the files. */
	void (*progress)(const struct mt_read_progress *progress);
};

/* The files behind a list of paths, and the origins of all that is read from them. */
struct mt_inputs;

/* A path is a file, a directory (all the files in and below it), or "-". */
int mt_inputs_new(const char *const *paths, size_t count, const struct mt_input_options *options,
		  struct mt_inputs **inputs, struct mt_error *err);
/* Merges the files by host time. The source must be closed before the inputs are freed. */
int mt_inputs_open(struct mt_inputs *inputs, struct mt_source **source, struct mt_error *err);
/* The same, in batches where that delays nothing. One of its sources may be open at a time. */
struct mt_source_factory mt_inputs_factory(struct mt_inputs *inputs);
/*
 * For a reader that needs no rank's entries beside another's. If there are hundreds of traces, a
 * rank's records then come in long runs, and only those about QPs, processes, losses and errors
 * stay in order of time. If files turn out to share a process, the source gives -ERESTART: drop all
 * that it gave, and open the inputs again. No note or loss is then told twice.
 */
void mt_inputs_allow_ranks_apart(struct mt_inputs *inputs);
/* The size of all the files, or MT_UNKNOWN_BYTES. */
uint64_t mt_inputs_bytes(const struct mt_inputs *inputs);
size_t mt_inputs_count(const struct mt_inputs *inputs);
const char *mt_inputs_path(const struct mt_inputs *inputs, size_t nth);
/* Whether writing to path would overwrite one of the inputs. */
bool mt_inputs_include(const struct mt_inputs *inputs, const char *path);
void mt_inputs_free(struct mt_inputs *inputs);

/* Before the first reading: takes the summaries out of the files, which may leave none. */
int mt_inputs_set_summaries_aside(struct mt_inputs *inputs, struct mt_error *err);
size_t mt_inputs_summary_count(const struct mt_inputs *inputs);
/* Returns its name, which is its path unless *fd, a copy of a pipe, is other than -1. */
const char *mt_inputs_summary(const struct mt_inputs *inputs, size_t nth, int *fd);
/* After that: whether some input can be read only once. */
bool mt_inputs_have_pipe(const struct mt_inputs *inputs);
/* Whether the first file was in a directory, so that nobody named it. */
bool mt_inputs_are_listed(const struct mt_inputs *inputs);
/* Forgets all files but the summaries. No source may be open. */
void mt_inputs_leave_out_all(struct mt_inputs *inputs);
/* Those of all that has been read. */
const struct mt_origins *mt_inputs_origins(const struct mt_inputs *inputs);

/* One stream of any kind. The caller keeps the stream, and closes it after the source. */
int mt_input_open(struct mt_stream *stream, const struct mt_source_context *context,
		  struct mt_source **source, struct mt_error *err);

#endif
