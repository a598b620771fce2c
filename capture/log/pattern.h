/*
 * Matches the wording of a log line. Letters match in either case. In a pattern:
 *
 *   a space     is any number of spaces, or none
 *   ~           is what may part a name from its value: spaces and _ = : # ( [ " ' . ->, or none
 *   %           is the rest of a word, or none
 *   *           skips to the nearest place where all up to the next * matches
 *   {name}      is a decimal number; the name may be empty
 *   {name:x}    is a hex number, with or without 0x
 *   {name:n}    is a decimal number, or a hex one with 0x
 *   {name:u}    is a whole word that is a number: hex if it has 0x or a letter, else decimal
 *   {name:a}    is an address, after the spaces, = or : that part it from its name
 *   {name:p}    is a pointer as the kernel prints it: sixteen hex digits
 *   {name:w}    is the name of a host, a device or the like
 *   {name:s}    is anything up to a space or the pattern's next character
 *
 * Unlike a regular expression it can say that the text ended too soon, as a wrapped line does.
 */
#ifndef MT_CAPTURE_LOG_PATTERN_H
#define MT_CAPTURE_LOG_PATTERN_H

#include "capture/log/chars.h"

#define MT_CAPTURES_MAX 16

struct mt_capture {
	const char *name; /* in the pattern, up to a ':' or '}' */
	struct mt_substring text;
	uint64_t value;
	char type; /* the letter after the colon, or 'd' */
};

struct mt_match {
	struct mt_substring span;
	uint32_t count;
	struct mt_capture captures[MT_CAPTURES_MAX];
};

enum mt_matched {
	MT_NO_MATCH,
	MT_MATCH_SO_FAR,
	MT_MATCH
};

/* At the start of the text. */
enum mt_matched mt_pattern_match(const char *pattern, struct mt_substring text,
				 struct mt_match *match);
/* Anywhere in the text. Adds its captures to those that match has, and leaves the span. */
bool mt_pattern_search(const char *pattern, struct mt_substring text, struct mt_match *match);

bool mt_capture_is(const struct mt_capture *capture, const char *name);
/* The first capture of that name, or NULL. */
const struct mt_capture *mt_captured(const struct mt_match *match, const char *name);
uint64_t mt_captured_or(const struct mt_match *match, const char *name, uint64_t otherwise);
/* Leaves the buffer alone if there is no such capture. */
void mt_captured_text(const struct mt_match *match, const char *name, char *to, size_t size);

#endif
