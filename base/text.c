#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

void mt_text_append(struct mt_text *sentence, const char *format, ...)
{
	const size_t used = strlen(sentence->text);
	va_list args;

	va_start(args, format);
	vsnprintf(sentence->text + used, sizeof(sentence->text) - used, format, args);
	va_end(args);
}

struct mt_text *mt_text_list_next(struct mt_text_list *list)
{
	struct mt_text *sentence = &list->items[list->count];

	list->count += list->count < MT_TEXT_LIST_MAX;
	sentence->text[0] = '\0';
	return sentence;
}
