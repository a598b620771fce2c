/*
 * Puts headings and rows together into dumps, each writer's apart, and hands them to the backlog.
 */
#ifndef MT_CAPTURE_LOG_COLLATOR_H
#define MT_CAPTURE_LOG_COLLATOR_H

#include "capture/log/dump.h"
#include "trace/source.h"

/* Past this many at once, the oldest is given up. */
#define MT_OPEN_DUMPS_MAX 4096
/* How many lines of other writers may stand between two rows. */
#define MT_ROW_GAP_LINES_MAX 20000

struct mt_collator {
	struct mt_log_backlog *backlog;
	const struct mt_source_context *context;
	MT_VEC(struct mt_dump *) open; /* from the oldest heading on */
	struct mt_dump *spare;
	uint64_t line;
	bool out_of_memory;
	bool debug_seen; /* the text has MLX5_DEBUG records, so loose hex is a torn one */

	/* The latest mlx5e heading, which the WQE after it does not repeat. */
	struct {
		char device[72];
		uint32_t qn;
		uint64_t line;
	} netdev;

	/* Threads leave dumps short of whole rows, and those rows elsewhere. Tears cut lines. */
	struct {
		uint64_t short_dumps, missing_rows, stray_groups, stray_rows, tears, tear_line;
	} mixing;

	uint32_t foreign_notes;
	/* The first thing that was not decoded, for an input with no record. */
	char passed_over[200];
};

void mt_collator_free(struct mt_collator *collator);

/* The parts of the current line, in order. Failure to allocate sets out_of_memory. */
void mt_collator_statement(struct mt_collator *collator, const struct mt_statement *statement,
			   const struct mt_error_line *words, struct mt_substring wide_prefix,
			   uint64_t first_line);
/* A quick test that spares most numbers in ordinary text a look at their prefix. */
bool mt_collator_may_want(const struct mt_collator *collator, const struct mt_hexrun *run);
/* Whether some open dump has this prefix. */
bool mt_collator_knows(const struct mt_collator *collator, const struct mt_hexrun *run,
		       const struct mt_prefix *prefix);
/* False if the run is no row, and so just more text. */
bool mt_collator_run(struct mt_collator *collator, const struct mt_hexrun *run,
		     const struct mt_prefix *prefix);
/* What is left of a torn MLX5_DEBUG line. */
void mt_collator_tear(struct mt_collator *collator, bool cut);
/* is_text: the line held nothing else. */
void mt_collator_end_line(struct mt_collator *collator, bool is_text);

bool mt_collator_in_debug_dump(const struct mt_collator *collator);
/* An exact record begins, which ends any dump with no prefix. */
void mt_collator_interrupt(struct mt_collator *collator);
/* Closes the dumps that are whole; or, at the end of the text, all. */
void mt_collator_flush(struct mt_collator *collator, bool end);

#endif
