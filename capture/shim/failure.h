/* Verbs calls that fail. */
#ifndef MT_CAPTURE_SHIM_FAILURE_H
#define MT_CAPTURE_SHIM_FAILURE_H

#include "capture/shim/object.h"

/* Records a command that the kernel refused. Call it outside shim_enter(). */
void shim_tell_failure(const struct shim_change *change, int error);
/*
 * Records a post that the provider refused. wr is the refused send, or NULL. Call it after
 * shim_end(), with the queue unlocked. It returns error.
 */
int shim_refused_post(const struct shim_object *queue, const char *name,
		      const struct ibv_send_wr *wr, int error);
/* Wraps the calls that a provider can refuse before any command reaches the kernel. */
void shim_watch_refusals(struct shim_context *context, struct ibv_context *verbs);

#endif
