/* Reads a .mlx5t file (docs/trace-format.md), past any damage. */
#ifndef MT_TRACE_READER_H
#define MT_TRACE_READER_H

#include "base/stream.h"
#include "trace/source.h"

/* What unpacking a block takes. All zero is none yet. */
struct mt_block_buffers {
	struct ZSTD_DCtx_s *zstd;
	struct mt_unpacker *unpacker;
	MT_VEC(uint8_t) body;
};

void mt_block_buffers_free(struct mt_block_buffers *buffers);

/* Whether an input's first bytes, MT_TRACE_SNIFF_BYTES unless it is shorter, are a trace's. */
#define MT_TRACE_SNIFF_BYTES 24
bool mt_trace_sniff(const uint8_t *bytes, size_t size);
/* The caller keeps the stream, and closes it after the source. */
int mt_trace_open(struct mt_stream *stream, const struct mt_source_context *context,
		  struct mt_source **source, struct mt_error *err);
bool mt_source_is_trace(const struct mt_source *source);
/* Of such a source: how many records are left of the block that it has loaded. */
uint32_t mt_trace_records_held(const struct mt_source *source);
/* If none is, it gives up the block's memory, and with that its latest record. */
void mt_trace_release_buffers(struct mt_source *source);
/* The bytes that it has read, for the records that it holds and so many that it has just given. */
uint64_t mt_trace_bytes_held(const struct mt_source *source, uint32_t records_given);
/*
 * Between two blocks of a source whose stream can seek: goes on at the block at offset, whose
 * header has records_before, and ends at end_offset with nothing said. UINT64_MAX is the file's own
 * end.
 */
void mt_trace_read_range(struct mt_source *source, uint64_t offset, uint64_t end_offset,
			 uint64_t records_before);
/* How many index blocks were damaged so far. That loses no record, and so is no loss. */
uint64_t mt_trace_damaged_indexes(const struct mt_source *source);
/* After -EAGAIN from such a source: whether its writer has finished the file. */
bool mt_trace_has_ended(const struct mt_source *source);

#endif
