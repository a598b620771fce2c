/* Joining the recording, and reporting the start, the forks and the exit of this process. */
#ifndef MT_CAPTURE_SHIM_SESSION_H
#define MT_CAPTURE_SHIM_SESSION_H

#include "capture/shim/device.h"

/* Joins the session. False if this process is not being recorded. */
bool shim_attach(void);
/* path is that of the character device. NULL if it is none, or the process is not recorded. */
struct shim_context *shim_session_open_device(int fd, const char *path);

#endif
