/* A failed completion that a line describes in words. */
#ifndef MT_CAPTURE_LOG_ERROR_LINE_H
#define MT_CAPTURE_LOG_ERROR_LINE_H

#include "capture/log/line_formats.h"
#include "trace/data.h"

/* Start with the QP as MT_NO_NUMBER and the rest zero. */
struct mt_words {
	struct mt_error_line_data data;
	uint32_t qpn;
};

/* Adds what a statement says. False, with nothing changed, if its numbers cannot be an error's. */
bool mt_words_add(struct mt_words *words, const struct mt_statement *statement);

static inline bool mt_words_name_error(const struct mt_words *words)
{
	return words->data.flags & (MT_LINE_HAS_STATUS | MT_LINE_HAS_SYNDROME);
}

#endif
