/* What a recording is asked to do, and what came of it. */
#ifndef MT_CAPTURE_COLLECTOR_OPTIONS_H
#define MT_CAPTURE_COLLECTOR_OPTIONS_H

#include <limits.h>
#include <sys/resource.h>

#include "base/error.h"
#include "capture/abi/shm.h"
#include "capture/abi/sysfs.h"
#include "trace/data.h"

#define MT_BUFFER_BYTES_DEFAULT (UINT64_C(256) << 20)
#define MT_BUFFER_BYTES_COMMITTED (UINT64_C(16) << 20)
#define MT_BUFFER_BYTES_MIN (UINT64_C(2) * MT_CHUNK_BYTES)
#define MT_BUFFER_BYTES_MAX (UINT64_C(16) << 30)
#define MT_LAST_BYTES_MIN (UINT64_C(16) << 10)
#define MT_ANY_CPU UINT32_MAX
#define MT_GRACE_NS_DEFAULT (2 * MT_NS_PER_S)

/* The buffers of many threads must fit in a small part of what 'ulimit -v' allows. */
static inline uint64_t mt_default_buffer_bytes(void)
{
	uint64_t bytes = MT_BUFFER_BYTES_DEFAULT;
	struct rlimit limit;
	char overcommit[8];

	/* In this mode the host sets aside all of a buffer, whether it is ever touched or not. */
	if (mt_read_small(overcommit, sizeof(overcommit), "/proc/sys/vm/overcommit_memory") &&
	    overcommit[0] == '2')
		bytes = MT_BUFFER_BYTES_COMMITTED;
	if (!getrlimit(RLIMIT_AS, &limit))
		bytes = MT_MIN(bytes, limit.rlim_cur / 128);
	return MT_MAX(bytes, MT_BUFFER_BYTES_MIN);
}

struct mt_record_options {
	const char *output; /* a path with %h, %p and %r, a directory, or "-" */
	const char *replay_mode; /* if the command is a replay that chose its mode */
	enum mt_capture_source source;
	uint64_t buffer_bytes; /* for each thread */
	uint64_t last_bytes; /* 0 keeps everything */
	int64_t delay_ns, duration_ns; /* a duration of 0 has no end */
	/* For what the command left running, such as a server that ends just after its client. */
	int64_t grace_ns;
	uint32_t cpu; /* for the collector */
	bool lossless, keep_payload, replace;
	bool ends_with_recorder; /* the command is killed if the recorder is */
	/* For what the user should hear while the command runs. */
	void (*warn)(const char *text);
};

struct mt_record_summary {
	char path[PATH_MAX];
	uint32_t command_pid;
	int wait_status; /* the command's */
	bool kept; /* whether there is a trace */
	bool write_failed;
	uint64_t bytes;
	uint64_t entries; /* in the trace */
	uint64_t seen_entries; /* also those outside the window, or rotated out */
	uint64_t verbs_entries; /* of the seen: those that are not the device's bytes */
	uint64_t dropped_entries;
	uint64_t unplaced_entries; /* of the dropped: those of threads that got no ring */
	uint64_t resources; /* queues and regions that were made */
	uint64_t failed_calls;
	struct mt_failed_call_data last_failed_call;
	uint64_t entries_before_failed_call; /* of the seen, before that last one */
	uint64_t losses[MT_LOSS_COUNT]; /* how many records of each cause */
	char first_loss[MT_LOSS_COUNT][sizeof(((struct mt_loss_data *)0)->text)];
	uint32_t processes; /* that opened a device, or the debug file */
	uint32_t left_running;
	char left_behind[48]; /* a descendant that outlived the recording, as "job (pid 7)"; or ""
			       */
	bool interrupted; /* the recorder got SIGINT */
	uint32_t vanished; /* ended with no exit(), and were not the command itself */
	bool simulated;
	char provider[512]; /* the path of the last one that was seen */
};

#endif
