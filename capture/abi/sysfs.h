/* Small files and port counters. The shim reads counters before a run, and the collector after. */
#ifndef MT_CAPTURE_ABI_SYSFS_H
#define MT_CAPTURE_ABI_SYSFS_H

#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "trace/data.h"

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

/* Calls found for each counter of a port, with all of info but its topic filled in. */
static inline void mt_read_counters(const char *device_path, uint32_t port,
				    void (*found)(void *arg, uint32_t port, struct mt_info_data *),
				    void *arg)
{
	static const char *const groups[] = { "counters", "hw_counters" };

	for (size_t i = 0; i < MT_COUNT(groups); i++) {
		char path[MT_SMALL_PATH_BYTES];
		const struct dirent *file;

		snprintf(path, sizeof(path), "%.600s/ports/%u/%s", device_path, port, groups[i]);

		DIR *folder = opendir(path);

		if (!folder)
			continue;
		while ((file = readdir(folder))) {
			struct mt_info_data info = { 0 };

			/* lifespan is a setting: how long the kernel caches the others. */
			if (file->d_name[0] == '.' || strcmp(file->d_name, "lifespan") == 0 ||
			    !mt_read_small(info.value, 32, "%s/%s", path, file->d_name) ||
			    info.value[strspn(info.value, "0123456789")])
				continue;
			mt_copy_text(info.name, sizeof(info.name), file->d_name);
			found(arg, port, &info);
		}
		closedir(folder);
	}
}

#endif
