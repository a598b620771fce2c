/* Writes records as a .mlx5t file (docs/trace-format.md). */
#ifndef MT_TRACE_WRITER_H
#define MT_TRACE_WRITER_H

#include "base/error.h"
#include "trace/record.h"

struct mt_pool;
struct mt_writer;

struct mt_writer_totals {
	uint64_t entries, objects; /* added */
	uint64_t written_entries, blocks, bytes; /* written */
};

/* Writes the file's header. The caller keeps fd and name. */
int mt_writer_open(int fd, const char *name, bool keep_payload, struct mt_writer **writer,
		   struct mt_error *err);
/* All records must have their origins from one table. After a failure, every call fails. */
int mt_writer_add(struct mt_writer *writer, const struct mt_record *record, struct mt_error *err);
/*
 * Until this is called with NULL, full blocks are compressed in the pool, which must outlive the
 * writer. The bytes are the same, and only the caller's thread writes them.
 */
void mt_writer_use_pool(struct mt_writer *writer, struct mt_pool *pool);
/* Ends the current block, so that all records so far are in the file. */
int mt_writer_flush(struct mt_writer *writer, struct mt_error *err);
/* Flushes, and marks the file as whole. */
int mt_writer_finish(struct mt_writer *writer, struct mt_error *err);
const struct mt_writer_totals *mt_writer_totals(const struct mt_writer *writer);
void mt_writer_free(struct mt_writer *writer);

#endif
