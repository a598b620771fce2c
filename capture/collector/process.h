/* One recorded process, as the collector knows it: its messages in, records out. */
#ifndef MT_CAPTURE_COLLECTOR_PROCESS_H
#define MT_CAPTURE_COLLECTOR_PROCESS_H

#include <sys/types.h>

#include "capture/collector/host_clock.h"
#include "capture/collector/sink.h"
#include "trace/origin.h"

/* What all the guests of one recording share. */
struct mt_venue {
	const struct mt_record_options *options;
	struct mt_record_summary *summary;
	struct mt_sink *sink;
	struct mt_timeline timeline;
	struct mt_origins origins;
	struct mt_origin like; /* the host, the method and the rest that does not vary */
};

struct mt_guest;

/* first is the process's first ring, and outlives the guest. NULL when out of memory. */
struct mt_guest *mt_guest_new(struct mt_venue *venue, const struct mt_ring *first, pid_t pid);
void mt_guest_take(struct mt_guest *guest, const struct mt_message *message);
void mt_guest_loss(struct mt_guest *guest, uint8_t device, uint64_t ticks, enum mt_loss cause,
		   uint64_t entries, const char *text);
/*
 * Looks for QPs whose doorbell rings with no entry to show for it, since a process that is killed
 * cannot say what we missed. All its messages up to settled_ticks have been taken.
 */
void mt_guest_probe(struct mt_guest *guest, uint64_t settled_ticks);
/* Whether the process itself said that it was exiting. */
bool mt_guest_said_goodbye(const struct mt_guest *guest);
/* Records its end, and frees it. With MT_ENDING_UNKNOWN, its own word is taken. */
void mt_guest_end(struct mt_guest *guest, uint64_t ticks, enum mt_ending ending, uint32_t code);
/* The same for one that runs on. */
void mt_guest_leave(struct mt_guest *guest, uint64_t ticks);

#endif
