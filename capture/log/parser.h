/*
 * Log text in, records out: feed bytes in pieces of any size, then take records until none comes.
 */
#ifndef MT_CAPTURE_LOG_PARSER_H
#define MT_CAPTURE_LOG_PARSER_H

#include "capture/log/terms.h"
#include "trace/source.h"

/* A longer line is read in pieces of this size. */
#define MT_TEXT_LINE_BYTES_MAX 65536

struct mt_log_parser;

/* For a log that anyone may have written to. It keeps a copy of the context. */
int mt_log_parser_new(const struct mt_source_context *context, struct mt_log_parser **parser,
		      struct mt_error *err);
/*
 * For what libmlx5 printed on one thread, which nothing can tear. A record comes out as soon as
 * its last line end is in. Every record has this origin, and no time, thread or generation.
 */
int mt_log_parser_new_private(const struct mt_origin *origin, struct mt_log_parser **parser,
			      struct mt_error *err);
void mt_log_parser_free(struct mt_log_parser *parser);

/* Copies the bytes. Memory stays flat if records are taken between calls. */
int mt_log_parser_feed(struct mt_log_parser *parser, const void *bytes, size_t size,
		       struct mt_error *err);
/* The same without a copy: room for size bytes, or NULL; then say how many were put there. */
char *mt_log_parser_room(struct mt_log_parser *parser, size_t size);
void mt_log_parser_fed(struct mt_log_parser *parser, size_t size);

/*
 * Returns 1 with a record that is valid until the next call, 0 for none yet, or a negative errno.
 */
int mt_log_parser_next(struct mt_log_parser *parser, const struct mt_record **record,
		       struct mt_error *err);
/* As a source's add_entries(). */
void mt_log_parser_add_entries(struct mt_log_parser *parser, struct mt_record_batch *batch);
/* The writer has paused: whole records stop waiting for the text after them. Half ones wait. */
void mt_log_parser_flush(struct mt_log_parser *parser);
/* No more will come: a half-written record becomes an MT_LOSS. */
void mt_log_parser_end(struct mt_log_parser *parser);
/* After the end, once all records are taken: what is fed next is a new file, and a new run. */
void mt_log_parser_restart(struct mt_log_parser *parser);

struct mt_log_totals {
	/* Given so far; a log with no dump has 0, others may have more. */
	uint64_t dumps, error_lines;
	uint64_t line_bytes; /* of the line that is being read */
	uint64_t held; /* dumps that wait to be judged */
	const char *first_loss; /* each is empty if there is none */
	const char *passed_over;
	const char *clue;
	enum mt_log_subject subject;
};

struct mt_log_totals mt_log_parser_totals(const struct mt_log_parser *parser);

#endif
