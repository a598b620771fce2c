#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void mt_error_set(struct mt_error *err, const char *format, ...)
{
	struct mt_error fresh;
	va_list args;

	va_start(args, format);
	vsnprintf(fresh.text, sizeof(fresh.text), format, args);
	va_end(args);
	memcpy(err->text, fresh.text, strlen(fresh.text) + 1);
}

int mt_error_set_errno(struct mt_error *err, const char *format, ...)
{
	const int code = errno;
	char what[sizeof(err->text) - 64];
	va_list args;

	va_start(args, format);
	vsnprintf(what, sizeof(what), format, args);
	va_end(args);
	mt_error_set(err, "%s: %s", what, strerror(code));
	return code;
}
