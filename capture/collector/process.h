/* One recorded process, as the collector knows it: its messages in, records out. */
#ifndef MT_CAPTURE_COLLECTOR_PROCESS_H
#define MT_CAPTURE_COLLECTOR_PROCESS_H

#include <sys/types.h>

#include "capture/collector/host_clock.h"
#include "capture/collector/sink.h"
#include "trace/origin.h"

/* What all the traced processes of one recording share. */
struct mt_recording {
	const struct mt_record_options *options;
	struct mt_record_summary *summary;
	struct mt_sink *sink;
	struct mt_host_clock host_clock;
	struct mt_origins origins;
	struct mt_origin like; /* the host, the method and the rest that does not vary */
};

struct mt_traced_process;

/* first is the process's first ring, and outlives the traced process. NULL when out of memory. */
struct mt_traced_process *mt_traced_new(struct mt_recording *recording, const struct mt_ring *first,
					pid_t pid);
void mt_traced_take(struct mt_traced_process *traced, const struct mt_ring_msg *message);
void mt_traced_loss(struct mt_traced_process *traced, uint8_t device, uint64_t ticks,
		    uint64_t lasted_ns, enum mt_loss cause, uint64_t entries, const char *text);
/*
 * Looks for QPs whose doorbell record moved without a recorded post. A killed process cannot report
 * those itself. All its messages up to settled_ticks have been taken.
 */
void mt_traced_probe(struct mt_traced_process *traced, uint64_t settled_ticks);
/* Whether the process itself said that it was exiting. */
bool mt_traced_reported_exit(const struct mt_traced_process *traced);
/*
 * Records its end, and frees it. With MT_ENDING_UNKNOWN, the exit that the shim reported is used.
 */
void mt_traced_end(struct mt_traced_process *traced, uint64_t ticks, enum mt_ending ending,
		   uint32_t code);
/* The same for one that runs on. */
void mt_traced_leave(struct mt_traced_process *traced, uint64_t ticks);

#endif
