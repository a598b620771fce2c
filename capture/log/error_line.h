/* A failed completion that a line describes in words. */
#ifndef MT_CAPTURE_LOG_ERROR_LINE_H
#define MT_CAPTURE_LOG_ERROR_LINE_H

#include "capture/log/line_formats.h"
#include "trace/data.h"

/* Start with the QP as MT_NO_NUMBER and the rest zero. */
struct mt_error_line {
	struct mt_error_line_data data;
	uint32_t qpn;
};

/* Adds what a statement says. False, with nothing changed, if its numbers cannot be an error's. */
bool mt_error_line_add(struct mt_error_line *words, const struct mt_statement *statement);

static inline bool mt_error_line_name_error(const struct mt_error_line *words)
{
	return words->data.flags & (MT_LINE_HAS_STATUS | MT_LINE_HAS_SYNDROME);
}

#endif
