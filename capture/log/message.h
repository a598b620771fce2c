/* What one message of a log says: the general rules that make sense of its terms. */
#ifndef MT_CAPTURE_LOG_MESSAGE_H
#define MT_CAPTURE_LOG_MESSAGE_H

#include "capture/log/terms.h"

/* How far before and after the words for an error a fact can be about it. */
#define MT_BEFORE_CHARS_MAX 400
#define MT_AFTER_CHARS_MAX 600

enum mt_message_kind {
	MT_MESSAGE_NONE,
	MT_MESSAGE_DETAIL, /* facts about an error on another line */
	MT_MESSAGE_CLUE,
	/* The rest are errors. */
	MT_MESSAGE_COMPLETION,
	MT_MESSAGE_EVENT,
	MT_MESSAGE_CALL,
};

/* How a status was given. */
enum mt_status_means {
	MT_BY_NUMBER = 1 << 0,
	MT_BY_WORDS = 1 << 1,
	MT_BY_NAME = 1 << 2,
	MT_BY_SYNDROME = 1 << 3,
};

struct mt_message {
	enum mt_message_kind kind;
	uint32_t cues; /* enum mt_term_cue, of all its terms */
	uint32_t means; /* enum mt_status_means */
	uint64_t known; /* a bit for each field */
	uint64_t doubtful; /* numbers whose base does not show, and names in ordinary words */
	const char *reporter; /* NULL if unknown */
	uint32_t score; /* how much text its fields and cues were read from */
	bool unfinished; /* the text ends within a term */

	/* Offsets in the text. */
	uint32_t start; /* of what is near enough to be about it */
	uint32_t first_term;
	uint32_t anchor; /* the first term that tells of an error */
	uint32_t last_anchor, anchor_end; /* the last such term */
	uint32_t end; /* where the next message starts, or the text ends */

	uint64_t values[MT_FIRST_TEXT_FIELD];
	char texts[MT_TERM_FIELDS - MT_FIRST_TEXT_FIELD][96];
};

/* Reads the first message of the text. Its end is past the start, unless the text is empty. */
void mt_message_read(const struct mt_term_index *index, struct mt_substring text,
		     struct mt_message *message);
/* Adds what another line says that the message does not, and decides its kind again. */
void mt_message_merge(struct mt_message *message, const struct mt_message *other);
/* For a completion: 0 if it gives none. */
uint8_t mt_message_status(const struct mt_message *message);
/* Whether a term that gives a field starts the text. */
bool mt_starts_with_field(const struct mt_term_index *index, struct mt_substring text);

static inline bool mt_message_is_error(const struct mt_message *message)
{
	return message->kind >= MT_MESSAGE_COMPLETION;
}

static inline bool mt_message_has(const struct mt_message *message, enum mt_term_field field)
{
	return message->known >> field & 1;
}

static inline bool mt_message_doubts(const struct mt_message *message, enum mt_term_field field)
{
	return message->doubtful >> field & 1;
}

/* 0 if it is unknown. */
static inline uint64_t mt_message_value(const struct mt_message *message, enum mt_term_field field)
{
	return mt_message_has(message, field) ? message->values[field] : 0;
}

static inline const char *mt_message_text(const struct mt_message *message,
					  enum mt_term_field field)
{
	return mt_message_has(message, field) ? message->texts[field - MT_FIRST_TEXT_FIELD] : "";
}

#endif
