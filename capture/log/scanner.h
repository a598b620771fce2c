/*
 * The general path: takes a line apart into prefixes, statements and hex, and rejoins wrapped ones.
 */
#ifndef MT_CAPTURE_LOG_SCANNER_H
#define MT_CAPTURE_LOG_SCANNER_H

#include "capture/log/collator.h"
#include "capture/log/wrapping.h"

#define MT_CARRY_CHARS_MAX 1024

struct mt_scanner {
	struct mt_collator collator;
	struct mt_message_reader messages;
	struct mt_line_format_index *index; /* made at the first line */
	MT_VEC(char) clean;
	MT_VEC(char) held; /* a line that the next may carry on within a word */
	uint64_t held_line;
	uint32_t held_digits; /* the hex digits that end it; 0 if it ends in a soft break */

	/* What belonged to nothing at the end of the line before: it may start a prefix. */
	char carry[MT_CARRY_CHARS_MAX];
	uint32_t carry_chars;
	uint32_t carry_lines; /* how many it spans if it may start a statement too, or 0 */
	bool exact_seen;
	bool starts_torn; /* the first line may be the end of an MLX5_DEBUG line */
};

/* ended: a line end follows the text. False when out of memory. */
bool mt_scanner_line(struct mt_scanner *scanner, struct mt_substring line, uint64_t number,
		     bool ended);
/* An exact record begins. */
void mt_scanner_interrupt(struct mt_scanner *scanner, uint64_t line);
/* False when out of memory. */
bool mt_scanner_flush(struct mt_scanner *scanner, bool end);
void mt_scanner_free(struct mt_scanner *scanner);

#endif
