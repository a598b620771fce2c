/* The recorded process: its link to the collector, and what all parts of the shim share. */
#ifndef MT_CAPTURE_SHIM_PROCESS_H
#define MT_CAPTURE_SHIM_PROCESS_H

#include <sys/types.h>

#include "capture/abi/shm.h"

#define SHIM_EXPORT __attribute__((visibility("default")))

struct shim_process {
	struct mt_shm_header *session; /* NULL until a device is opened */
	struct mt_ring *first_ring;
	/* Called when a thread gets a ring. The first call describes the process. */
	void (*announce)(void);
	pid_t pid;
	bool monotonic_ticks;
	bool has_membarrier;
};

extern struct shim_process shim_process __attribute__((visibility("hidden")));

bool shim_collector_alive(void);
void *shim_attach_segment(int id);
/* Whether the caller is not a child of vfork(), which shares our memory but not our descriptors. */
bool shim_is_owner(void);

/* One recursive lock guards all but the data path. Never load a library while holding it. */
void shim_enter(void);
bool shim_try_enter(void);
void shim_leave(void);

/* Marks a ring as this process's. */
void shim_process_sign(struct mt_ring *ring);
/* Resets the above in the child of a fork. */
void shim_process_forked(void);

/* Sleeps for a moment. It is no cancellation point, and keeps errno. */
void shim_nap(void);

/* Copies memory that may be unmapped, or be a device's. False if it cannot be read. */
bool shim_peek(void *to, const volatile void *from, size_t size);
/* Whether shim_peek() could read this byte. It changes errno. */
bool shim_is_readable(uintptr_t address);

#endif
