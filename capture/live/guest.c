#include "capture/live/guest.h"

#include <stdio.h>
#include <sys/uio.h>
#include <sys/utsname.h>

#include "capture/shim/sysfs.h"
#include "capture/text/parser.h"
#include "trace/schema.h"

#define PROBES_AT_ONCE 256
#define RECENT_QUEUES 4096
#define WC_FIRST_RECEIVE 128 /* IBV_WC_RECV */

/* The latest queue or region of one number. */
struct thing {
	uint64_t doorbell; /* of a QP, in the process */
	uint64_t rang_ticks; /* when we found that it had rung */
	struct mt_cq_data *cq; /* its latest record */
	uint32_t number, generation;
	uint32_t counter; /* see session.h */
	uint8_t kind, device, qp_type;
	bool is_live;
	bool accounted; /* by an entry, or by word that it was not seen */
	bool told_unseen, has_sent;
};

/* What an entry needs of its queue, where it is found with fewer cache misses than in the map. */
struct recent {
	uint32_t number, generation;
	uint8_t kind, device, qp_type;
};

struct device {
	const struct mt_origin *origin;
	char *sysfs;
	uint64_t ports; /* a bit for each that has a record */
};

struct mt_guest {
	struct mt_venue *venue;
	const struct mt_ring *first;
	pid_t pid;
	struct mt_origin like;
	struct device devices[MT_DEVICES_MAX + 1];
	struct mt_map things;
	struct recent recent[RECENT_QUEUES];
	size_t probe_cursor;
	struct mt_map parsers; /* of debug text, by thread and device */
	struct mt_process_data process;
	bool said_goodbye, lost_entries;
	uint64_t last_ticks;
};

static void fail_memory(struct mt_guest *guest)
{
	struct mt_error err;

	mt_error_set(&err, "out of memory");
	mt_sink_fail(guest->venue->sink, &err);
}

static bool name_device(struct mt_guest *guest, uint8_t index, const char *name)
{
	struct mt_origin like = guest->like;
	struct mt_error err;

	mt_copy_text(like.device, sizeof(like.device), name);
	if (strncmp(name, MT_SIM_PREFIX, strlen(MT_SIM_PREFIX)) == 0)
		like.flags |= MT_SIMULATED;
	if (!mt_origins_intern(&guest->venue->origins, &like, &guest->devices[index].origin, &err))
		return true;
	mt_sink_fail(guest->venue->sink, &err);
	return false;
}

struct mt_guest *mt_guest_new(struct mt_venue *venue, const struct mt_ring *first, pid_t pid)
{
	struct mt_guest *guest = calloc(1, sizeof(*guest));

	if (!guest)
		return NULL;
	guest->venue = venue;
	guest->first = first;
	guest->pid = pid;
	guest->like = venue->like;
	guest->like.instance += atomic_load(&first->process);
	guest->like.pid = first->pid;
	guest->like.flags = first->origin_flags & MT_REPLAYED;
	if (first->rank >= 0)
		guest->like.rank = first->rank;
	if (!name_device(guest, 0, "")) {
		free(guest);
		return NULL;
	}
	for (size_t i = 1; i <= MT_DEVICES_MAX; i++)
		guest->devices[i].origin = guest->devices[0].origin;
	return guest;
}

static struct mt_record own_record(struct mt_guest *guest, uint8_t kind, uint8_t device,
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

static void add(struct mt_guest *guest, struct mt_record record, const void *data, size_t size)
{
	mt_record_set(&record, data, size);
	mt_sink_add(guest->venue->sink, &record);
}

static void add_setting(struct mt_guest *guest, uint64_t ticks, const char *name, const char *value)
{
	struct mt_info_data info = { .topic = MT_INFO_SETTING };

	mt_copy_text(info.name, sizeof(info.name), name);
	mt_copy_text(info.value, sizeof(info.value), value);
	add(guest, own_record(guest, MT_INFO, 0, MT_NO_NUMBER, ticks), &info, sizeof(info));
}

static void add_settings(struct mt_guest *guest, uint64_t ticks)
{
	static const char *const sources[] = { "rings", "verbs", "debug-log" };
	const struct mt_record_options *options = guest->venue->options;
	struct utsname system;

	add_setting(guest, ticks, "mlx5trace", MT_VERSION);
	add_setting(guest, ticks, "source", sources[options->source]);
	if (options->lossless)
		add_setting(guest, ticks, "lossless", "1");
	if (!uname(&system)) {
		add_setting(guest, ticks, "kernel", system.release);
		add_setting(guest, ticks, "machine", system.machine);
	}
}

static inline struct thing *find_thing(const struct mt_guest *guest, uint8_t kind, uint8_t device,
				       uint32_t number)
{
	return mt_map_get(&guest->things, (uint64_t)device << 8 | kind, number);
}

static inline uint8_t queue_of_entry(uint8_t kind)
{
	if (kind == MT_CQE || kind == MT_VERBS_WC)
		return MT_CQ;
	return kind == MT_SRQ_WQE || kind == MT_VERBS_SRQ_RECV ? MT_SRQ : MT_QP;
}

/* Devices number their queues in a row, so those of one kind seldom collide. */
static inline struct recent *recent_of(struct mt_guest *guest, uint8_t kind, uint8_t device,
				       uint32_t number)
{
	return &guest->recent[(number + kind * 1361U + device * 523U) % RECENT_QUEUES];
}

static inline void add_entry(struct mt_guest *guest, struct mt_record *record, uint8_t device)
{
	const uint8_t kind = queue_of_entry(record->kind);
	struct recent *recent = recent_of(guest, kind, device, record->number);

	if (mt_unlikely(recent->number != record->number || recent->kind != kind ||
			recent->device != device)) {
		struct thing *queue = find_thing(guest, kind, device, record->number);

		*recent = (struct recent){ record->number, 0, kind, device, record->qp_type };
		if (queue) {
			recent->generation = queue->generation;
			recent->qp_type = queue->qp_type;
			queue->accounted = true;
		}
	}
	record->generation = recent->generation;
	record->qp_type = recent->qp_type;
	mt_sink_add(guest->venue->sink, record);
}

static struct thing *begin_life(struct mt_guest *guest, struct thing *thing,
				const struct mt_message *message)
{
	const uint32_t generation = thing ? thing->generation + 1 : 0;

	recent_of(guest, message->kind, message->device, message->number)->kind = 0;
	if (thing) {
		free(thing->cq);
	} else {
		thing = malloc(sizeof(*thing));
		if (!thing ||
		    !mt_map_put(&guest->things, (uint64_t)message->device << 8 | message->kind,
				message->number, thing)) {
			free(thing);
			return NULL;
		}
	}
	*thing = (struct thing){
		.doorbell = message->kind == MT_QP ? message->value : 0,
		.cq = message->kind == MT_CQ ? calloc(1, sizeof(*thing->cq)) : NULL,
		.number = message->number,
		.generation = generation,
		.counter = message->kind == MT_CQ ? (uint32_t)message->value : 0,
		.kind = message->kind,
		.device = message->device,
		.qp_type = message->qp_type,
		.is_live = true,
	};
	return thing;
}

static void follow_life(struct mt_guest *guest, const struct mt_message *message,
			struct mt_record *record)
{
	struct thing *thing = find_thing(guest, message->kind, message->device, message->number);
	const uint32_t event = mt_le32(record->data);

	if (event == MT_CREATE && !(thing = begin_life(guest, thing, message)))
		fail_memory(guest);
	if (!thing)
		return;
	record->generation = thing->generation;
	thing->is_live = event != MT_DESTROY;
	if (thing->cq)
		mt_record_get(record, thing->cq, sizeof(*thing->cq));
}

/* For a loss or an event, whose number is of the kind that its element says. False if it is old
 * news. */
static bool place_element(struct mt_guest *guest, const struct mt_message *message,
			  struct mt_record *record)
{
	static const uint8_t kinds[] = {
		[MT_OF_CQ] = MT_CQ, [MT_OF_QP] = MT_QP, [MT_OF_SRQ] = MT_SRQ
	};
	const size_t at = record->kind == MT_LOSS ? offsetof(struct mt_loss_data, element) :
						    offsetof(struct mt_async_data, element);
	const uint32_t element = record->size >= at + 4 ? mt_le32(record->data + at) : 0;
	struct thing *thing =
		element < MT_COUNT(kinds) ?
			find_thing(guest, kinds[element], message->device, message->number) :
			NULL;

	if (!thing)
		return true;
	record->generation = thing->generation;
	thing->accounted |= record->kind == MT_LOSS;
	return !thing->told_unseen || record->kind != MT_LOSS ||
	       mt_le32(record->data + offsetof(struct mt_loss_data, cause)) != MT_LOSS_NOT_SEEN;
}

static void take_device(struct mt_guest *guest, const struct mt_message *message)
{
	struct device *device = &guest->devices[message->device];
	struct mt_record_summary *summary = guest->venue->summary;
	struct mt_device_name name = { 0 };

	memcpy(&name, message + 1, MT_MIN(message->size, sizeof(name)));
	name.name[sizeof(name.name) - 1] = '\0';
	if (!message->device || !name_device(guest, message->device, name.name))
		return;
	free(device->sysfs);
	device->sysfs = strndup(name.sysfs, sizeof(name.sysfs));
	if (name.library[0])
		mt_copy_text(summary->provider, sizeof(summary->provider), name.library);
}

static void drain_parser(struct mt_guest *guest, struct mt_text_parser *parser, uint32_t tid,
			 uint8_t device, uint64_t ticks)
{
	const struct mt_record *parsed;
	struct mt_error err;
	int ret;

	while ((ret = mt_text_parser_next(parser, &parsed, &err)) == 1) {
		struct mt_record record = *parsed;

		record.host_ns = mt_timeline_ns(&guest->venue->timeline, ticks);
		record.flags = (record.flags & MT_STORED_FLAGS) | MT_HAS_HOST_TIME;
		record.tid = tid;
		if (mt_kind_is_entry(record.kind))
			add_entry(guest, &record, device);
		else
			mt_sink_add(guest->venue->sink, &record);
	}
	if (ret)
		mt_sink_fail(guest->venue->sink, &err);
}

static void take_text(struct mt_guest *guest, const struct mt_message *message)
{
	struct mt_text_parser *parser = mt_map_get(&guest->parsers, message->tid, message->device);
	struct mt_error err;

	if (!parser) {
		if (mt_text_parser_new_private(guest->devices[message->device].origin, &parser,
					       &err)) {
			mt_sink_fail(guest->venue->sink, &err);
			return;
		}
		if (!mt_map_put(&guest->parsers, message->tid, message->device, parser)) {
			mt_text_parser_free(parser);
			fail_memory(guest);
			return;
		}
	}
	if (mt_text_parser_feed(parser, message + 1, message->size, &err))
		mt_sink_fail(guest->venue->sink, &err);
	drain_parser(guest, parser, message->tid, message->device, message->ticks);
}

static void end_texts(struct mt_guest *guest, uint64_t ticks)
{
	for (size_t i = 0; i < guest->parsers.capacity; i++) {
		const struct mt_map_slot *slot = &guest->parsers.slots[i];

		if (!slot->value)
			continue;
		mt_text_parser_end(slot->value);
		drain_parser(guest, slot->value, (uint32_t)slot->a, (uint8_t)slot->b, ticks);
		mt_text_parser_free(slot->value);
	}
	mt_map_free(&guest->parsers, NULL);
}

static void take_process(struct mt_guest *guest, const struct mt_message *message,
			 const struct mt_record *record)
{
	if (mt_le32(record->data) == MT_CREATE) {
		mt_record_get(record, &guest->process, sizeof(guest->process));
		mt_sink_add(guest->venue->sink, record);
		add_settings(guest, message->ticks);
	} else if (record->size >= offsetof(struct mt_process_data, parent_pid)) {
		/* Its end waits, as destructors may still run. */
		guest->said_goodbye = true;
		guest->process.ending = MT_EXITED;
		guest->process.code =
			mt_le32(record->data + offsetof(struct mt_process_data, code));
	}
}

static void take_object(struct mt_guest *guest, const struct mt_message *message,
			struct mt_record *record)
{
	struct mt_clock_data clock;

	if (record->kind == MT_PROCESS) {
		take_process(guest, message, record);
		return;
	}
	if (record->kind >= MT_CQ && record->kind <= MT_MR) {
		follow_life(guest, message, record);
	} else if (record->kind == MT_LOSS || record->kind == MT_ASYNC_EVENT) {
		if (!place_element(guest, message, record))
			return;
	} else if (record->kind == MT_DEVICE && record->number < 64) {
		guest->devices[message->device].ports |= UINT64_C(1) << record->number;
	} else if (record->kind == MT_CLOCK) {
		mt_record_get(record, &clock, sizeof(clock));
		clock.error_ns = 1 + (uint64_t)((double)clock.error_ns *
						mt_timeline_ns_per_tick(&guest->venue->timeline));
		mt_record_set(record, &clock, sizeof(clock));
	}
	mt_sink_add(guest->venue->sink, record);
}

static void tell_unseen(struct mt_guest *guest, struct thing *thing, uint64_t ticks)
{
	struct mt_loss_data loss = { .cause = MT_LOSS_NOT_SEEN, .element = MT_OF_QP };
	struct mt_record record = own_record(guest, MT_LOSS, thing->device, thing->number, ticks);

	thing->accounted = thing->told_unseen = true;
	record.generation = thing->generation;
	snprintf(loss.text, sizeof(loss.text), MT_UNSEEN_FORMAT, "QP", thing->number);
	add(guest, record, &loss, sizeof(loss));
}

/* With no doorbell record to watch, only its completions give away a QP whose posts get past us. */
static void watch_verbs(struct mt_guest *guest, const struct mt_message *message,
			const struct mt_record *record)
{
	struct mt_wc_data wc = { .qpn = record->number };

	if (record->kind == MT_VERBS_WC)
		mt_record_get(record, &wc, sizeof(wc));

	struct thing *qp = find_thing(guest, MT_QP, message->device, wc.qpn);

	if (!qp || qp->doorbell || qp->has_sent || wc.status || wc.opcode >= WC_FIRST_RECEIVE)
		return;
	qp->has_sent = true;
	if (record->kind == MT_VERBS_WC && !guest->lost_entries)
		tell_unseen(guest, qp, message->ticks);
}

void mt_guest_take(struct mt_guest *guest, const struct mt_message *message)
{
	struct mt_record record = {
		.origin = guest->devices[message->device].origin,
		.data = (const uint8_t *)(message + 1),
		.host_ns = mt_timeline_ns(&guest->venue->timeline, message->ticks),
		.position = message->position,
		.size = message->size,
		.number = message->number,
		.tid = message->tid,
		.flags = MT_HAS_HOST_TIME |
			 atomic_load_explicit(&message->flags, memory_order_relaxed),
		.kind = message->kind,
		.qp_type = message->qp_type,
	};

	guest->last_ticks = message->ticks;
	if (mt_likely(mt_kind_is_entry(record.kind))) {
		record.wr_id = message->value;
		if (record.kind == MT_VERBS_SEND || record.kind == MT_VERBS_WC)
			watch_verbs(guest, message, &record);
		add_entry(guest, &record, message->device);
	} else if (record.kind == MT_MESSAGE_TEXT) {
		take_text(guest, message);
	} else if (record.kind == MT_MESSAGE_DEVICE) {
		take_device(guest, message);
	} else if (record.size >= sizeof(uint32_t) && mt_record_size_ok(record.kind, record.size)) {
		take_object(guest, message, &record);
	}
}

void mt_guest_loss(struct mt_guest *guest, uint8_t device, uint64_t ticks, enum mt_loss cause,
		   uint64_t entries, const char *text)
{
	struct mt_loss_data loss = { .entries = entries, .cause = cause };

	guest->lost_entries = true;
	/* Rows from either side of a gap must not be read as one entry. */
	end_texts(guest, ticks);
	mt_copy_text(loss.text, sizeof(loss.text), text);
	add(guest, own_record(guest, MT_LOSS, device, MT_NO_NUMBER, ticks), &loss, sizeof(loss));
}

static bool is_suspect(const struct mt_guest *guest, const struct thing *thing)
{
	return thing->doorbell && thing->is_live && !thing->accounted && !guest->lost_entries &&
	       !guest->said_goodbye;
}

void mt_guest_probe(struct mt_guest *guest, uint64_t settled_ticks)
{
	for (int reads = 0; reads < PROBES_AT_ONCE;) {
		struct thing *thing = mt_map_next(&guest->things, &guest->probe_cursor);
		uint64_t records = 0;

		if (!thing) {
			guest->probe_cursor = 0;
			return;
		}
		if (!is_suspect(guest, thing))
			continue;
		if (thing->rang_ticks) {
			if (thing->rang_ticks < settled_ticks)
				tell_unseen(guest, thing, settled_ticks);
			continue;
		}

		const struct iovec local = { &records, sizeof(records) };
		const struct iovec remote = { (void *)(uintptr_t)thing->doorbell, sizeof(records) };

		reads++;
		if (process_vm_readv(guest->pid, &local, 1, &remote, 1, 0) > 0 && records)
			thing->rang_ticks = mt_timeline_ticks(&guest->venue->timeline);
	}
}

bool mt_guest_said_goodbye(const struct mt_guest *guest)
{
	return guest->said_goodbye;
}

static void report_thing(struct mt_guest *guest, struct thing *thing, uint64_t ticks)
{
	struct mt_record record =
		own_record(guest, thing->kind, thing->device, thing->number, ticks);

	record.generation = thing->generation;
	if (thing->cq && thing->counter && thing->counter <= MT_POLL_COUNTERS) {
		struct mt_cq_data cq = *thing->cq;

		cq.site = (struct mt_site){ .event = MT_MODIFY, .cpu = -1 };
		cq.empty_polls =
			atomic_load(&guest->first->counters[thing->counter - 1].empty_polls);
		if (cq.empty_polls != thing->cq->empty_polls)
			add(guest, record, &cq, sizeof(cq));
	}
	if (thing->rang_ticks && is_suspect(guest, thing))
		tell_unseen(guest, thing, ticks);
}

struct counter_reading {
	struct mt_guest *guest;
	uint64_t ticks;
	uint8_t device;
};

static void add_counter(void *arg, uint32_t port, struct mt_info_data *info)
{
	const struct counter_reading *reading = arg;

	info->topic = MT_INFO_COUNTER_AFTER;
	add(reading->guest,
	    own_record(reading->guest, MT_INFO, reading->device, port, reading->ticks), info,
	    sizeof(*info));
}

static void add_last_facts(struct mt_guest *guest, uint64_t ticks)
{
	struct thing *thing;

	end_texts(guest, ticks);
	for (size_t cursor = 0; (thing = mt_map_next(&guest->things, &cursor));)
		if (thing->is_live)
			report_thing(guest, thing, ticks);
	for (size_t i = 1; i <= MT_DEVICES_MAX; i++) {
		struct counter_reading reading = { guest, ticks, (uint8_t)i };

		for (uint32_t port = 0; guest->devices[i].sysfs && port < 64; port++)
			if (guest->devices[i].ports >> port & 1)
				mt_read_counters(guest->devices[i].sysfs, port, add_counter,
						 &reading);
	}
}

static void free_thing(void *thing)
{
	free(((struct thing *)thing)->cq);
	free(thing);
}

static void free_guest(struct mt_guest *guest)
{
	for (size_t i = 0; i <= MT_DEVICES_MAX; i++)
		free(guest->devices[i].sysfs);
	mt_map_free(&guest->things, free_thing);
	free(guest);
}

void mt_guest_end(struct mt_guest *guest, uint64_t ticks, enum mt_ending ending, uint32_t code)
{
	ticks = MT_MAX(ticks, guest->last_ticks);
	add_last_facts(guest, ticks);
	guest->process.event = MT_DESTROY;
	guest->venue->summary->vanished += ending == MT_ENDING_UNKNOWN && !guest->said_goodbye;
	if (ending != MT_ENDING_UNKNOWN) {
		guest->process.ending = ending;
		guest->process.code = code;
	}
	add(guest, own_record(guest, MT_PROCESS, 0, MT_NO_NUMBER, ticks), &guest->process,
	    sizeof(guest->process));
	free_guest(guest);
}

void mt_guest_leave(struct mt_guest *guest, uint64_t ticks)
{
	add_last_facts(guest, ticks);
	mt_guest_loss(guest, 0, ticks, MT_LOSS_WINDOW, 0,
		      "the process was still running when the recording ended");
	free_guest(guest);
}
