/* The collector's side of the shared memory: the session, and the rings that it offers. */
#ifndef MT_CAPTURE_COLLECTOR_SHM_H
#define MT_CAPTURE_COLLECTOR_SHM_H

#include <sys/types.h>

#include "capture/collector/options.h"

struct mt_segment_ring {
	struct mt_ring *ring;
	int id;
};

struct mt_shm {
	struct mt_shm_header *session;
	char session_env[48]; /* the value of MT_SESSION_VARIABLE */
	struct mt_segment_ring offers[MT_OFFERS_MAX];
	uint32_t offered, taken;
	uint32_t stock; /* how many rings are kept on offer */
	bool is_closed;
};

int mt_shm_open(struct mt_shm *shm, const struct mt_record_options *options, bool monotonic_ticks,
		const char *debug_file, struct mt_error *err);
/* Gives the next ring that a thread has claimed, and offers another. False if there is none. */
bool mt_shm_take(struct mt_shm *shm, struct mt_segment_ring *claimed);
/* Tells the shims that nobody reads any more. */
void mt_shm_close(struct mt_shm *shm);
void mt_shm_free(struct mt_shm *shm);

/* Whether a program still has the ring. pid is set to the last that did, as we number it. */
bool mt_segment_is_shared(const struct mt_segment_ring *segment, pid_t *pid);
void mt_segment_release(struct mt_segment_ring *segment);

#endif
