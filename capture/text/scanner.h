/* The general path: takes a line apart into prefixes, statements and hex, and rejoins wrapped ones.
 */
#ifndef MT_CAPTURE_TEXT_SCANNER_H
#define MT_CAPTURE_TEXT_SCANNER_H

#include "capture/text/collator.h"

#define MT_CARRY_CHARS_MAX 1024

struct mt_scanner {
	struct mt_collator collator;
	struct mt_form_index *index; /* made at the first line */
	MT_VEC(char) clean;
	MT_VEC(char) soft; /* the lines so far that ended in a soft break */

	/* The end of the lines before, if a statement may have been wrapped there. */
	char carry[MT_CARRY_CHARS_MAX];
	uint32_t carry_chars, carry_lines;

	/* The digits of a word or a byte that the line before ended within. */
	char digits[8];
	uint32_t digit_count, digits_wanted;
};

/* ended: a line end follows the text. False when out of memory. */
bool mt_scanner_line(struct mt_scanner *scanner, struct mt_span line, uint64_t number, bool ended);
/* An exact record begins. */
void mt_scanner_interrupt(struct mt_scanner *scanner, uint64_t line);
/* False when out of memory. */
bool mt_scanner_flush(struct mt_scanner *scanner, bool end);
void mt_scanner_free(struct mt_scanner *scanner);

#endif
