/* The inside of a guest, for guest.c and for things.c, which follows its queues and regions. */
#ifndef MT_CAPTURE_COLLECTOR_OBJECTS_H
#define MT_CAPTURE_COLLECTOR_OBJECTS_H

#include "capture/collector/process.h"

#define MT_RECENT_QUEUES 4096

/* What an entry needs of its queue, where it is found with fewer cache misses than in the map. */
struct mt_recent_queue {
	uint32_t number, generation;
	uint8_t kind, device, qp_type;
};

struct mt_guest_device {
	const struct mt_origin *origin;
	char *sysfs;
	uint64_t ports; /* a bit for each that has a record */
};

struct mt_guest {
	struct mt_venue *venue;
	const struct mt_ring *first;
	pid_t pid;
	struct mt_origin like;
	struct mt_guest_device devices[MT_DEVICES_MAX + 1];
	struct mt_map things;
	struct mt_recent_queue recent[MT_RECENT_QUEUES];
	size_t probe_cursor;
	struct mt_map parsers; /* of debug text, by thread and device */
	struct mt_process_data process;
	bool said_goodbye, lost_entries;
	uint64_t last_ticks;
};

/* Devices number their queues in a row, so those of one kind seldom collide. */
static inline struct mt_recent_queue *mt_recent_queue_of(struct mt_guest *guest, uint8_t kind,
							 uint8_t device, uint32_t number)
{
	return &guest->recent[(number + kind * 1361U + device * 523U) % MT_RECENT_QUEUES];
}

static inline struct mt_record mt_guest_record(struct mt_guest *guest, uint8_t kind, uint8_t device,
					       uint32_t number, uint64_t ticks)
{
	return (struct mt_record){
		.origin = guest->devices[device].origin,
		.host_ns = mt_timeline_ns(&guest->venue->timeline, ticks),
		.number = number,
		.flags = MT_HAS_HOST_TIME,
		.kind = kind,
	};
}

static inline void mt_guest_add(struct mt_guest *guest, struct mt_record record, const void *data,
				size_t size)
{
	mt_record_set(&record, data, size);
	mt_sink_add(guest->venue->sink, &record);
}

/* Completes a queue's generation and type, and notes that it has had an entry. */
void mt_things_recall(struct mt_guest *guest, struct mt_recent_queue *queue);
/* For the record of a queue or region. Sets its generation. False when out of memory. */
bool mt_things_follow(struct mt_guest *guest, const struct mt_message *message,
		      struct mt_record *record);
/* The same for a loss or an event. False if it has been told already. */
bool mt_things_place(struct mt_guest *guest, const struct mt_message *message,
		     struct mt_record *record);
/* For each verbs-level send and completion. */
void mt_things_watch_verbs(struct mt_guest *guest, const struct mt_message *message,
			   const struct mt_record *record);
/* Records what is known of the queues that were never destroyed, and frees them all. */
void mt_things_end(struct mt_guest *guest, uint64_t ticks);

#endif
