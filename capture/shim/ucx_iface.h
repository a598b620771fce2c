/* A UCX interface that is recorded, and the wrappers that stand in its table of operations. */
#ifndef MT_CAPTURE_SHIM_UCX_IFACE_H
#define MT_CAPTURE_SHIM_UCX_IFACE_H

#include "capture/shim/sweeper.h"
#include "capture/shim/ucx_table.h"

/* These are reused, and never freed. */
struct shim_ucx_iface {
	void *uct; /* UCX's own structure, or NULL */
	struct shim_ucx_iface *next_unused;
	void *next_ops[SHIM_UCX_SLOTS]; /* UCX's */
	unsigned int (*progress)(void *uct); /* UCX's callback, which need not be in the table */
	void (*timer)(int id, uint8_t events, void *uct);
	bool enabling, is_polled;
	struct shim_sweeper sweeper;
};

/* NULL without memory. */
struct shim_ucx_iface *shim_ucx_iface_new(void);
void shim_ucx_iface_free(struct shim_ucx_iface *iface);
/* Puts the wrappers in UCX's table. False without memory. */
bool shim_ucx_iface_wrap(struct shim_ucx_iface *iface, void *uct);

/* What to register with UCX in place of a callback that has this argument. */
void *shim_ucx_progress_for(void *callback, void *arg);
void *shim_ucx_timer_for(void *callback, void *arg);
/* For a process that is about to die, perhaps inside a poll. */
void shim_ucx_last_sweep(void);

#endif
