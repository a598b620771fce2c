/* The bytes of one input: a file, a pipe or memory; plain or zstd-compressed; whole or growing. */
#ifndef MT_BASE_STREAM_H
#define MT_BASE_STREAM_H

#include <signal.h>
#include <sys/stat.h>

#include "base/error.h"

#define MT_STREAM_PEEK_MAX 4096
#define MT_FOLLOW_WAIT_MS 50

struct mt_stream;

/*
 * "-" is standard input. Unless follow_until is NULL the file is followed as by tail -F, and
 * need not exist yet; the stream ends once *follow_until is set and all that is there is read.
 *
 * Any number can be open. Once descriptors are short, a file is opened anew for each read, and if
 * it is deleted or replaced meanwhile it ends there, with damage.
 */
int mt_stream_open(const char *path, const volatile sig_atomic_t *follow_until,
		   struct mt_stream **stream, struct mt_error *err);
/* Reads a seekable file from its start, with an offset of its own. The caller keeps fd. */
int mt_stream_from_file(int fd, const char *name, struct mt_stream **stream, struct mt_error *err);
/* The bytes must outlive the stream. */
int mt_stream_from_memory(const void *bytes, size_t size, const char *name,
			  struct mt_stream **stream, struct mt_error *err);
void mt_stream_close(struct mt_stream *stream);

/* False unless it is memory or a regular file, and neither followed nor known to be compressed. */
bool mt_stream_seek(struct mt_stream *stream, uint64_t offset);
/* From now on, a read at the end of the file gives -EAGAIN at once. */
void mt_stream_tail(struct mt_stream *stream);

/* For one of several followed streams: its caller waits once for them all. */
void mt_stream_skip_waits(struct mt_stream *stream);
/* From now on, this is called before each read of the file. */
void mt_stream_watch(struct mt_stream *stream, void (*before_read)(void *arg), void *arg);

const char *mt_stream_name(const struct mt_stream *stream);
bool mt_stream_is_followed(const struct mt_stream *stream);
/* After a peek or a read. */
bool mt_stream_is_compressed(const struct mt_stream *stream);
/* After the end: whether a recorder is still writing the file, or it has grown since. */
bool mt_stream_is_growing(struct mt_stream *stream);
/* Whether it is a file that can be looked at. is_locked: a recorder is writing it. */
bool mt_stream_stat(struct mt_stream *stream, struct stat *info, bool *is_locked);
/* How many bytes have been taken from the file or pipe, before any decompression. */
uint64_t mt_stream_bytes_taken(const struct mt_stream *stream);

/*
 * Returns how many bytes were read, 0 at the end, or a negative errno. A followed stream also
 * gives -EAGAIN after a short wait with nothing new, and -ESTALE once when its file was cut or
 * replaced: what comes next is from the start of the new one.
 */
ssize_t mt_stream_read(struct mt_stream *stream, void *buffer, size_t size, struct mt_error *err);
/* The first bytes, before any read: at least wanted of them, unless the stream is shorter. */
ssize_t mt_stream_peek(struct mt_stream *stream, size_t wanted, const uint8_t **bytes,
		       struct mt_error *err);
/* Why the input ended early, or NULL. Valid after the end. */
const char *mt_stream_damage(const struct mt_stream *stream);

#endif
