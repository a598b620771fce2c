/* Sentences for the user. They may hold text from an input, so they are escaped when printed. */
#ifndef MT_BASE_TEXT_H
#define MT_BASE_TEXT_H

#include "base/util.h"

#define MT_SENTENCES_MAX 16

/* All zero is empty. */
struct mt_sentence {
	char text[768];
};

struct mt_sentences {
	uint32_t count;
	struct mt_sentence items[MT_SENTENCES_MAX + 1]; /* the last takes what does not fit */
};

/* Appends as much as fits. */
void mt_say(struct mt_sentence *sentence, const char *format, ...) MT_PRINTF(2, 3);
/* An empty sentence at the end of the list. Never NULL. */
struct mt_sentence *mt_sentences_add(struct mt_sentences *list);

#define mt_tell(list, ...) mt_say(mt_sentences_add(list), __VA_ARGS__)

#endif
