/* Gives back the memory that a ring took during a stall. */
#ifndef MT_CAPTURE_COLLECTOR_TRIM_H
#define MT_CAPTURE_COLLECTOR_TRIM_H

#include "capture/abi/ring.h"

/* All zero at first. */
struct mt_trim {
	uint64_t due_ns;
	uint32_t cold_jumps; /* the consumer's, when due_ns was set */
	uint32_t end_chunk; /* the cold chunks before this one may have pages */
};

/* Call it often. Each call gives back a few megabytes at most, so the collector is not held up. */
void mt_trim_step(struct mt_trim *trim, struct mt_consumer *consumer, uint64_t now_ns);

#endif
