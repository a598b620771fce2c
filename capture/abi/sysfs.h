/* Port counters. The shim reads them before a run, and the collector after. */
#ifndef MT_CAPTURE_ABI_SYSFS_H
#define MT_CAPTURE_ABI_SYSFS_H

#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/small_file.h"
#include "trace/data.h"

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
