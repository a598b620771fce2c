/* Reads a .mlx5t file (docs/trace-format.md), past any damage. */
#ifndef MT_TRACE_READER_H
#define MT_TRACE_READER_H

#include "base/stream.h"
#include "trace/source.h"

/* Whether an input's first bytes, MT_TRACE_SNIFF_BYTES unless it is shorter, are a trace's. */
#define MT_TRACE_SNIFF_BYTES 24
bool mt_trace_sniff(const uint8_t *bytes, size_t size);
/* The caller keeps the stream, and closes it after the source. */
int mt_trace_open(struct mt_stream *stream, const struct mt_source_context *context,
		  struct mt_source **source, struct mt_error *err);
/* After -EAGAIN from such a source: whether its writer has finished the file. */
bool mt_trace_has_ended(const struct mt_source *source);

#endif
