/* Drains the rings of all the threads of all the recorded processes, in order of time. */
#ifndef MT_CAPTURE_COLLECTOR_COLLECTOR_H
#define MT_CAPTURE_COLLECTOR_COLLECTOR_H

#include "capture/collector/process.h"
#include "capture/collector/shm.h"

struct mt_collector;

/* Both outlive it. command is the one process whose wait status we will learn. */
int mt_collector_new(struct mt_recording *recording, struct mt_shm *shm, pid_t command,
		     struct mt_collector **collector, struct mt_error *err);

enum mt_round {
	MT_ROUND_IDLE,
	MT_ROUND_BUSY,
	MT_ROUND_BEHIND, /* call again at once */
};

/* Takes a bounded number of messages. */
enum mt_round mt_collector_round(struct mt_collector *collector);
void mt_collector_command_ended(struct mt_collector *collector, int wait_status);
/* How many recorded processes are still running. */
uint32_t mt_collector_running(struct mt_collector *collector);
/* Takes all that there is, records the processes' ends, and frees the collector. */
void mt_collector_finish(struct mt_collector *collector);

#endif
