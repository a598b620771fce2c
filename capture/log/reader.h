/* Reads a text log (docs/logs.md): MLX5_DEBUG output, or any log that holds dumps or errors. */
#ifndef MT_CAPTURE_LOG_READER_H
#define MT_CAPTURE_LOG_READER_H

#include "base/stream.h"
#include "trace/source.h"

/* How the note starts that a log gets if it has only error lines. */
#define MT_LOG_ERROR_LINES_ONLY "no CQE or WQE in hex, only"

/*
 * The caller keeps the stream, and closes it after the source. An input that holds no record
 * ends with -ENODATA and the reason, unless it is followed.
 */
int mt_log_open(struct mt_stream *stream, const struct mt_source_context *context,
		struct mt_source **source, struct mt_error *err);

#endif
