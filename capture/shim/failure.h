/* Verbs calls that fail. */
#ifndef MT_CAPTURE_SHIM_FAILURE_H
#define MT_CAPTURE_SHIM_FAILURE_H

#include "capture/shim/object.h"

/* Records a command that the kernel refused. Call it outside shim_enter(). */
void shim_tell_failure(const struct shim_change *change, int error);
/* Wraps the calls that a provider can refuse before any command reaches the kernel. */
void shim_watch_refusals(struct shim_context *context, struct ibv_context *verbs);

#endif
