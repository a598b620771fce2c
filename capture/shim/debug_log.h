/* libmlx5's debug file, as a stream that hands each thread's text to the collector. */
#ifndef MT_CAPTURE_SHIM_DEBUG_LOG_H
#define MT_CAPTURE_SHIM_DEBUG_LOG_H

#include <stdio.h>

/* NULL unless this is the launcher's debug file, opened for appending. */
FILE *shim_debug_stream(const char *path, const char *mode);

#endif
