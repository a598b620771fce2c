/* Makes messages of lines: rejoins those that were wrapped, and parts those that were glued. */
#ifndef MT_CAPTURE_LOG_WRAPPING_H
#define MT_CAPTURE_LOG_WRAPPING_H

#include "capture/log/neighbours.h"

#define MT_MESSAGE_CHARS_MAX (MT_BEFORE_CHARS_MAX + MT_AFTER_CHARS_MAX)

/* All zero is empty, once its neighbours have a backlog. */
struct mt_message_reader {
	struct mt_term_index *index; /* made at the first line */
	struct mt_neighbours neighbours;

	/* The latest message, which the next line may carry on. */
	struct mt_placed_message latest;
	char text[2 * MT_MESSAGE_CHARS_MAX + 1];
	uint32_t chars; /* 0 if there is none */
	uint32_t useful_chars; /* the lines after these have added nothing so far */
	uint32_t idle_lines; /* how many those are */
	uint32_t indent, width, earlier_width; /* of its first line, its last, and the one before */
	uint32_t narrowest; /* the least width of all its lines but the last */
	uint64_t line; /* its last */
	bool in_heading; /* a dump's heading has it already */

	/* For an input that turns out to hold no error. */
	enum mt_log_subject subject;
	uint64_t subject_line;
	char clue[160];

	bool out_of_memory;
};

/* False when out of memory. */
bool mt_message_reader_start(struct mt_message_reader *reader);
/* A line, or what a dump's heading leaves of one. */
void mt_message_reader_add(struct mt_message_reader *reader, struct mt_substring text,
			   uint64_t line);
/* The next text starts another message. */
void mt_message_reader_break(struct mt_message_reader *reader);
/*
 * For a dump's heading that is an error in words too: reads it into *words, and sees to it that
 * no piece of it is another error. wrapped: its start was added as the line before.
 */
void mt_message_reader_heading(struct mt_message_reader *reader, struct mt_substring text,
			       uint64_t line, bool wrapped, struct mt_error_line *words);
/* Gives out all that waits. */
void mt_message_reader_flush(struct mt_message_reader *reader);
void mt_message_reader_free(struct mt_message_reader *reader);

#endif
