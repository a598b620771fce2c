/* The record of an error, an event or a failed call that a log describes in words. */
#ifndef MT_CAPTURE_LOG_ERROR_LINE_H
#define MT_CAPTURE_LOG_ERROR_LINE_H

#include "capture/log/backlog.h"
#include "capture/log/message.h"

/* A message with its text, to quote. */
struct mt_error_line {
	struct mt_message message;
	char text[384];
};

/* Adds a message's part of the text to the quote, less its prefix where room is short. */
void mt_error_line_quote(char *quote, size_t size, struct mt_substring text,
			 const struct mt_message *message);
/* Makes the candidate's record, or makes it void if the message is neither an error nor a clue. */
void mt_error_line_put(const struct mt_error_line *line, struct mt_candidate *candidate);

#endif
