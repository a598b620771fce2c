/*
 * Notes of whether a process goes on polling. The shim counts each CQ's empty polls in shared
 * memory anyway, so a note costs a poll nothing.
 */
#ifndef MT_CAPTURE_COLLECTOR_POLLING_H
#define MT_CAPTURE_COLLECTOR_POLLING_H

#include "capture/abi/ring.h"

struct mt_traced_process;

struct mt_watched_cq {
	uint64_t noted_polls; /* its counter at the last note */
	uint32_t number, generation;
	uint8_t device;
	bool is_live;
};

/* All zero is a process with no CQ. */
struct mt_polling_watch {
	struct mt_watched_cq cqs[MT_POLL_COUNTERS]; /* by counter */
	uint32_t live_cqs; /* with a counter or without */
	uint64_t noted_ns;
};

/* For each record of a CQ. counter is from 1, or 0 if the CQ has none in shared memory. */
void mt_polling_follow(struct mt_polling_watch *watch, const struct mt_record *record,
		       uint8_t device, uint32_t counter);
/* Call it about ten times a second. All messages up to settled_ticks have been taken. */
void mt_polling_note(struct mt_traced_process *traced, uint64_t settled_ticks);

#endif
