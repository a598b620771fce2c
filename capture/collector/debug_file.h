/*
 * The file that MLX5_DEBUG_FILE names. The shim takes libmlx5's text before it gets there; this
 * reads what comes by any other way, and gives the disk space back as it goes.
 */
#ifndef MT_CAPTURE_COLLECTOR_DEBUG_FILE_H
#define MT_CAPTURE_COLLECTOR_DEBUG_FILE_H

#include "capture/collector/collector.h"

struct mt_debug_file;

int mt_debug_file_new(struct mt_recording *recording, struct mt_debug_file **file,
		      struct mt_error *err);
const char *mt_debug_file_path(const struct mt_debug_file *file);
enum mt_round mt_debug_file_round(struct mt_debug_file *file);
/* Reads the rest. */
void mt_debug_file_finish(struct mt_debug_file *file);
/* Removes the file too. */
void mt_debug_file_free(struct mt_debug_file *file);

/* Whether the libmlx5 at path was built with MLX5_DEBUG. */
bool mt_is_debug_library(const char *path);

#endif
