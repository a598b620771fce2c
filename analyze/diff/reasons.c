#include "analyze/diff/reasons.h"

#include <stdarg.h>
#include <stdio.h>

void mt_tell(struct mt_reasons *list, const char *code, const char *format, ...)
{
	struct mt_reason *reason;
	va_list args;

	if (list->count == list->capacity)
		return;
	reason = &list->items[list->count++];
	reason->code = code;
	va_start(args, format);
	vsnprintf(reason->text, sizeof(reason->text), format, args);
	va_end(args);
}
