/* The state of a traced process, shared by process.c and objects.c. */
#ifndef MT_CAPTURE_COLLECTOR_OBJECTS_H
#define MT_CAPTURE_COLLECTOR_OBJECTS_H

#include "capture/collector/polling.h"
#include "capture/collector/process.h"

#define MT_RECENT_QUEUES 4096

/* What an entry needs of its queue, where it is found with fewer cache misses than in the map. */
struct mt_recent_queue {
	uint32_t number, generation;
	uint8_t kind, device, qp_type;
};

struct mt_traced_device {
	const struct mt_origin *origin;
	char *sysfs;
	uint64_t ports; /* a bit for each that has a record */
};

struct mt_traced_process {
	struct mt_recording *recording;
	const struct mt_ring *first;
	pid_t pid;
	struct mt_origin like;
	struct mt_traced_device devices[MT_DEVICES_MAX + 1];
	struct mt_map objects;
	struct mt_recent_queue recent[MT_RECENT_QUEUES];
	size_t probe_cursor;
	struct mt_polling_watch polling;
	struct mt_map parsers; /* of debug text, by thread and device */
	struct mt_process_data process;
	bool reported_exit, lost_entries;
	uint64_t last_ticks;
};

/* Devices number their queues in a row, so those of one kind seldom collide. */
static inline struct mt_recent_queue *
mt_recent_queue_of(struct mt_traced_process *traced, uint8_t kind, uint8_t device, uint32_t number)
{
	return &traced->recent[(number + kind * 1361U + device * 523U) % MT_RECENT_QUEUES];
}

static inline struct mt_record mt_traced_record(struct mt_traced_process *traced, uint8_t kind,
						uint8_t device, uint32_t number, uint64_t ticks)
{
	return (struct mt_record){
		.origin = traced->devices[device].origin,
		.host_ns = mt_host_clock_ns(&traced->recording->host_clock, ticks),
		.number = number,
		.flags = MT_HAS_HOST_TIME,
		.kind = kind,
	};
}

static inline void mt_traced_add(struct mt_traced_process *traced, struct mt_record record,
				 const void *data, size_t size)
{
	mt_record_set(&record, data, size);
	mt_sink_add(traced->recording->sink, &record);
}

/* Completes a queue's generation and type, and notes that it has had an entry. */
void mt_objects_recall(struct mt_traced_process *traced, struct mt_recent_queue *queue);
/*
 * Whether a change comes after the creation of the next object with its number, because its command
 * was slow. Readers take that creation for the end of the earlier object.
 */
bool mt_objects_is_overtaken(const struct mt_traced_process *traced,
			     const struct mt_ring_msg *message);
/* For the record of a queue or region. Sets its generation. False when out of memory. */
bool mt_objects_follow(struct mt_traced_process *traced, const struct mt_ring_msg *message,
		       struct mt_record *record);
/* The same for a loss or an event. False if that loss has been recorded already. */
bool mt_objects_place(struct mt_traced_process *traced, const struct mt_ring_msg *message,
		      struct mt_record *record);
/* For each verbs-level send and completion. */
void mt_objects_watch_verbs(struct mt_traced_process *traced, const struct mt_ring_msg *message,
			    const struct mt_record *record);
/* Records what is known of the queues that were never destroyed, and frees them all. */
void mt_objects_end(struct mt_traced_process *traced, uint64_t ticks);

#endif
