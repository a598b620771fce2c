/* Samples that tie a NIC's clock to the host's. */
#ifndef MT_CAPTURE_SHIM_CLOCK_H
#define MT_CAPTURE_SHIM_CLOCK_H

#include <infiniband/verbs.h>

#include "capture/shim/emit.h"

/* Ticks are the CPU counter's, whose rate may be anything from 25 MHz to several GHz. */
struct shim_clock {
	uint64_t khz; /* the NIC's */
	uint64_t opened_ticks,
		opened_ns; /* one moment, from which the counter's rate is measured */
	_Atomic uint64_t first_ns; /* of the first sample */
	_Atomic uint64_t quickest_ticks; /* that a reading has taken */
	_Atomic uint64_t due_ticks;
};

void shim_clock_open(struct shim_clock *clock);
/* Only within a call on the context, which keeps it open. */
void shim_clock_sample(struct shim_clock *clock, struct ibv_context *verbs, uint8_t device);

#endif
