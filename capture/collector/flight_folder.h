/* The directory of a flight recorder: its files' names, and replacing an earlier recording. */
#ifndef MT_CAPTURE_COLLECTOR_FLIGHT_FOLDER_H
#define MT_CAPTURE_COLLECTOR_FLIGHT_FOLDER_H

#include <limits.h>

#include "base/error.h"

/* Readers break a tie of times by name, so these come before the segments. */
#define MT_FLIGHT_OBJECTS "0-objects.mlx5t"
#define MT_FLIGHT_ROTATED "0-rotated.mlx5t"
/* Its recorder holds the lock on this, and removes it at the end. */
#define MT_FLIGHT_LOCK ".recording"

struct mt_flight_folder {
	char path[PATH_MAX];
	int lock_fd;
	bool holds_earlier; /* an earlier recording is still there */
	bool is_file; /* and it is a single trace, in the directory's place */
};

struct mt_flight_path {
	char text[PATH_MAX + 272];
};

/* Whether a directory holds a flight recording. */
bool mt_flight_is_at(const char *path);
struct mt_flight_path mt_flight_path(const struct mt_flight_folder *folder, const char *name);
struct mt_flight_path mt_flight_segment_path(const struct mt_flight_folder *folder,
					     uint32_t number);
/* Removes nothing. Fails with -EBUSY if another recorder has it. */
int mt_flight_folder_claim(struct mt_flight_folder *folder, const char *path, bool replace,
			   struct mt_error *err);
/* Removes the recording that is there, and leaves an empty directory. */
int mt_flight_folder_clear(struct mt_flight_folder *folder, struct mt_error *err);
/* Removes the directory too, if it is empty and was not there before. */
void mt_flight_folder_release(struct mt_flight_folder *folder);

#endif
