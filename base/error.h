/* Functions return 0 or a negative errno, and say what went wrong in the caller's mt_error. */
#ifndef MT_BASE_ERROR_H
#define MT_BASE_ERROR_H

#include <errno.h>

#include "base/util.h"

struct mt_error {
	char text[1024];
};

/* The arguments may point into err->text, so a caller can put context around a message. */
void mt_error_set(struct mt_error *err, const char *format, ...) MT_PRINTF(2, 3);
/* Appends ": " and the text of errno, and returns errno. */
int mt_error_set_errno(struct mt_error *err, const char *format, ...) MT_PRINTF(2, 3);

static inline int mt_negative(int code)
{
	return code > 0 ? -code : -EIO;
}

/* Macros, so that the analyzer sees that the result is never 0. */
#define mt_fail(err, code, ...) (mt_error_set(err, __VA_ARGS__), mt_negative(code))
#define mt_fail_errno(err, ...) mt_negative(mt_error_set_errno(err, __VA_ARGS__))
#define mt_fail_memory(err) mt_fail(err, ENOMEM, "out of memory")

#endif
