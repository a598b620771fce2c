/* Any inputs as one source: traces, text logs and packet captures, told apart by content. */
#ifndef MT_CAPTURE_INPUT_H
#define MT_CAPTURE_INPUT_H

#include "base/pool.h"
#include "base/stream.h"
#include "trace/source.h"

struct mt_input_options {
	const volatile sig_atomic_t *follow_until; /* see mt_stream_open() */
	struct mt_pool *pool; /* for reading ahead; may be NULL */
	bool reopen; /* spool pipes, so that the inputs can be opened more than once */
	bool names_only; /* the caller opens the files itself, so none is looked into */
	bool is_listed; /* the paths are what a directory holds: nobody named them */
	/* Each may be NULL. They are called during the first reading only. */
	void (*note)(void *arg, const char *input, const char *text);
	void (*loss)(void *arg, const char *input, const struct mt_record *record);
	/* One of several files held nothing usable: its reader gave -ENODATA or -EBADMSG. */
	void (*skipped)(void *arg, const char *reason, bool from_directory);
	void *arg;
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
size_t mt_inputs_count(const struct mt_inputs *inputs);
const char *mt_inputs_path(const struct mt_inputs *inputs, size_t nth);
/* Whether writing to path would overwrite one of the inputs. */
bool mt_inputs_include(const struct mt_inputs *inputs, const char *path);
void mt_inputs_free(struct mt_inputs *inputs);

/* One stream of any kind. The caller keeps the stream, and closes it after the source. */
int mt_input_open(struct mt_stream *stream, const struct mt_source_context *context,
		  struct mt_source **source, struct mt_error *err);

/* One member of a directory, with nothing said about it. The source has origins of its own. */
int mt_input_open_path(const char *path, struct mt_source **source, struct mt_error *err);

#endif
