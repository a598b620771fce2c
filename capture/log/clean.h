/* Undoes what terminals, mailers, browsers and log shippers do to a line. */
#ifndef MT_CAPTURE_LOG_CLEAN_H
#define MT_CAPTURE_LOG_CLEAN_H

#include "capture/log/chars.h"

/* How much room cleaning a line takes. */
static inline size_t mt_clean_room(struct mt_substring line)
{
	return 2 * mt_substring_size(line) + 512;
}

/* Writes the line with no colour codes, escapes or odd spaces, and returns the end of that. */
char *mt_clean_line(struct mt_substring line, char *to);
/* Whether a line that is not yet clean ends in the soft break of quoted-printable mail. */
bool mt_has_soft_break(struct mt_substring line);

#endif
