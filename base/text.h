/* Sentences for the user. They may hold text from an input, so they are escaped when printed. */
#ifndef MT_BASE_TEXT_H
#define MT_BASE_TEXT_H

#include "base/util.h"

#define MT_TEXT_LIST_MAX 16

/* All zero is empty. */
struct mt_text {
	char text[768];
};

struct mt_text_list {
	uint32_t count;
	struct mt_text items[MT_TEXT_LIST_MAX + 1]; /* the last takes what does not fit */
};

/* Appends as much as fits. */
void mt_text_append(struct mt_text *sentence, const char *format, ...) MT_PRINTF(2, 3);
/* An empty sentence at the end of the list. Never NULL. */
struct mt_text *mt_text_list_next(struct mt_text_list *list);

#define mt_text_list_add(list, ...) mt_text_append(mt_text_list_next(list), __VA_ARGS__)

#endif
