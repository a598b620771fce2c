#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

void mt_say(struct mt_sentence *sentence, const char *format, ...)
{
	const size_t used = strlen(sentence->text);
	va_list args;

	va_start(args, format);
	vsnprintf(sentence->text + used, sizeof(sentence->text) - used, format, args);
	va_end(args);
}

struct mt_sentence *mt_sentences_add(struct mt_sentences *list)
{
	struct mt_sentence *sentence = &list->items[list->count];

	list->count += list->count < MT_SENTENCES_MAX;
	sentence->text[0] = '\0';
	return sentence;
}
