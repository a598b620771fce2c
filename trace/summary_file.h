/* The blocks of a summary, in a .mlx5t file (docs/summary-format.md). */
#ifndef MT_TRACE_SUMMARY_FILE_H
#define MT_TRACE_SUMMARY_FILE_H

#include "base/stream.h"
#include "base/vec.h"

/* Of a file's start: its header, and the first block's up to its type. */
#define MT_SUMMARY_SNIFF_BYTES 24

/* All zero is empty. Release with free(bytes.items). */
struct mt_bytes {
	uint8_t *items;
	size_t count, capacity;
};

bool mt_summary_sniff(const uint8_t *bytes, size_t size);

struct mt_summary_writer;

/* The caller keeps fd and name. */
int mt_summary_writer_open(int fd, const char *name, struct mt_summary_writer **writer,
			   struct mt_error *err);
/* The two halves of one process's part. */
int mt_summary_writer_add(struct mt_summary_writer *writer, const struct mt_bytes *heading,
			  const struct mt_bytes *body, struct mt_error *err);
/* entries is how many the summary stands for, which a release without summaries is told it lacks.
 */
int mt_summary_writer_finish(struct mt_summary_writer *writer, uint64_t entries,
			     struct mt_error *err);
void mt_summary_writer_free(struct mt_summary_writer *writer);

struct mt_summary_reader;

/* The caller keeps the stream. NULL when out of memory. */
struct mt_summary_reader *mt_summary_reader_new(struct mt_stream *stream);
/* Returns 1 with the next part's heading, or 0 at the end. Any damage is -EBADMSG. */
int mt_summary_reader_heading(struct mt_summary_reader *reader, struct mt_bytes *heading,
			      struct mt_error *err);
/* The body behind that heading, of the size that it gives. With NULL, it is only checked. */
int mt_summary_reader_body(struct mt_summary_reader *reader, uint64_t size, struct mt_bytes *body,
			   struct mt_error *err);
void mt_summary_reader_free(struct mt_summary_reader *reader);

/* Sets the message for a summary that cannot be read, and gives -EBADMSG. */
int mt_summary_damaged(const char *name, const char *why, struct mt_error *err);

#endif
