/* Reads a file of sysfs or procfs, with no allocation. */
#ifndef MT_BASE_SMALL_FILE_H
#define MT_BASE_SMALL_FILE_H

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/util.h"

/* Not PATH_MAX: the shim runs on the program's stacks, which can be as small as 16 KiB. */
#define MT_SMALL_PATH_BYTES 768

/* Reads the start of a file, less a final line end. Returns its length, which is 0 on failure. */
MT_PRINTF(3, 4)
static inline size_t mt_read_small(char *text, size_t size, const char *format, ...)
{
	char path[MT_SMALL_PATH_BYTES];
	ssize_t length = 0;
	va_list args;

	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);

	const int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd >= 0) {
		length = read(fd, text, size - 1);
		close(fd);
	}
	if (length < 0)
		length = 0;
	if (length && text[length - 1] == '\n')
		length--;
	text[length] = '\0';
	return (size_t)length;
}

#endif
