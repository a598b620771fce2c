/* Which queues a sweeper follows, from their creation to their end. */
#ifndef MT_CAPTURE_SHIM_SWEEPER_H
#define MT_CAPTURE_SHIM_SWEEPER_H

#include "capture/shim/sweep.h"

/* Until shim_sweeper_opened(), the CQs and the SRQ that this thread makes are the sweeper's. */
void shim_sweeper_open(struct shim_sweeper *sweeper, bool qp_per_endpoint);
/* Returns NULL if it can follow them, or else why not. */
const char *shim_sweeper_opened(struct shim_sweeper *sweeper);
void shim_sweeper_start(struct shim_sweeper *sweeper);
/* Lets go of every queue. With why, each is reported as not seen. */
void shim_sweeper_close(struct shim_sweeper *sweeper, const char *why);

/* Gives an endpoint the QP that was made last, if that has no endpoint yet. */
void shim_sweeper_bind(struct shim_sweeper *sweeper, const void *endpoint);
void shim_sweeper_unbind(struct shim_sweeper *sweeper, const void *endpoint);

/* The rest is for every queue, swept or not, inside shim_enter(). */
void shim_sweeper_adopt(struct shim_object *object, struct shim_change *change);
/* Before the kernel changes or destroys it, and when the process ends. */
void shim_sweeper_flush(struct shim_object *object);
/* After the kernel has, and before the record of that. */
void shim_sweeper_changed(struct shim_object *object, const struct shim_change *change);
void shim_sweeper_forget(struct shim_object *object);
void shim_sweeper_after_fork(struct shim_object *object);

#endif
