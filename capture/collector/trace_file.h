/* One trace file that is written live: it is claimed at once, and filled from its first record. */
#ifndef MT_CAPTURE_COLLECTOR_TRACE_FILE_H
#define MT_CAPTURE_COLLECTOR_TRACE_FILE_H

#include "base/outfile.h"
#include "trace/writer.h"

struct mt_live_file {
	struct mt_outfile file;
	struct mt_writer *writer;
	bool keep_payload;
	bool is_open, is_hidden, is_finished;
	uint64_t bytes, entries; /* on disk, as of the last flush or the finish */
};

int mt_live_file_open(struct mt_live_file *live, const char *path, bool replace, bool keep_payload,
		      struct mt_error *err);
/*
 * The same for a file of a flight recorder, whose header is written at once. A hidden one has no
 * name, and replaces nothing, until mt_live_file_show() gives it one in the same file system.
 */
int mt_live_file_begin(struct mt_live_file *live, const char *path, bool is_hidden,
		       bool keep_payload, struct mt_error *err);
int mt_live_file_show(struct mt_live_file *live, const char *path, struct mt_error *err);
/* Writes the header, which mt_live_file_add() does if it is missing. */
int mt_live_file_start(struct mt_live_file *live, struct mt_error *err);

static inline int mt_live_file_add(struct mt_live_file *live, const struct mt_record *record,
				   struct mt_error *err)
{
	const int ret = mt_likely(live->writer) ? 0 : mt_live_file_start(live, err);

	return ret ? ret : mt_writer_add(live->writer, record, err);
}

/* As mt_writer_use_pool(), once it has started. */
void mt_live_file_use_pool(struct mt_live_file *live, struct mt_pool *pool);
int mt_live_file_flush(struct mt_live_file *live, struct mt_error *err);
/* Marks it as whole. mt_live_file_close() does that if it has not been done. */
int mt_live_file_finish(struct mt_live_file *live, struct mt_error *err);
/* Whatever fails, what is on disk stays, unless that is no record at all. */
int mt_live_file_close(struct mt_live_file *live, struct mt_error *err);
void mt_live_file_discard(struct mt_live_file *live);

#endif
