#include "capture/collector/process.h"

#include <sys/utsname.h>

#include "capture/abi/sysfs.h"
#include "capture/collector/objects.h"
#include "capture/log/parser.h"
#include "trace/schema.h"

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

static void add_setting(struct mt_guest *guest, uint64_t ticks, const char *name, const char *value)
{
	struct mt_info_data info = { .topic = MT_INFO_SETTING };

	mt_copy_text(info.name, sizeof(info.name), name);
	mt_copy_text(info.value, sizeof(info.value), value);
	mt_guest_add(guest, mt_guest_record(guest, MT_INFO, 0, MT_NO_NUMBER, ticks), &info,
		     sizeof(info));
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
	if (options->replay_mode)
		add_setting(guest, ticks, "replay_mode", options->replay_mode);
	if (!uname(&system)) {
		add_setting(guest, ticks, "kernel", system.release);
		add_setting(guest, ticks, "machine", system.machine);
	}
}

static inline uint8_t queue_of_entry(uint8_t kind)
{
	if (kind == MT_CQE || kind == MT_VERBS_WC)
		return MT_CQ;
	return kind == MT_SRQ_WQE || kind == MT_VERBS_SRQ_RECV ? MT_SRQ : MT_QP;
}

static inline void add_entry(struct mt_guest *guest, struct mt_record *record, uint8_t device)
{
	const uint8_t kind = queue_of_entry(record->kind);
	struct mt_recent_queue *recent = mt_recent_queue_of(guest, kind, device, record->number);

	if (mt_unlikely(recent->number != record->number || recent->kind != kind ||
			recent->device != device)) {
		*recent = (struct mt_recent_queue){ record->number, 0, kind, device,
						    record->qp_type };
		mt_things_recall(guest, recent);
	}
	record->generation = recent->generation;
	record->qp_type = recent->qp_type;
	mt_sink_add(guest->venue->sink, record);
}

static void take_device(struct mt_guest *guest, const struct mt_message *message)
{
	struct mt_guest_device *device = &guest->devices[message->device];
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
		if (!mt_things_follow(guest, message, record))
			fail_memory(guest);
	} else if (record->kind == MT_LOSS || record->kind == MT_ASYNC_EVENT) {
		if (!mt_things_place(guest, message, record))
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
			mt_things_watch_verbs(guest, message, &record);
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
	mt_guest_add(guest, mt_guest_record(guest, MT_LOSS, device, MT_NO_NUMBER, ticks), &loss,
		     sizeof(loss));
}

bool mt_guest_said_goodbye(const struct mt_guest *guest)
{
	return guest->said_goodbye;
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
	mt_guest_add(
		reading->guest,
		mt_guest_record(reading->guest, MT_INFO, reading->device, port, reading->ticks),
		info, sizeof(*info));
}

static void add_last_facts(struct mt_guest *guest, uint64_t ticks)
{
	end_texts(guest, ticks);
	mt_things_end(guest, ticks);
	for (size_t i = 1; i <= MT_DEVICES_MAX; i++) {
		struct counter_reading reading = { guest, ticks, (uint8_t)i };

		for (uint32_t port = 0; guest->devices[i].sysfs && port < 64; port++)
			if (guest->devices[i].ports >> port & 1)
				mt_read_counters(guest->devices[i].sysfs, port, add_counter,
						 &reading);
	}
}

static void free_guest(struct mt_guest *guest)
{
	for (size_t i = 0; i <= MT_DEVICES_MAX; i++)
		free(guest->devices[i].sysfs);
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
	mt_guest_add(guest, mt_guest_record(guest, MT_PROCESS, 0, MT_NO_NUMBER, ticks),
		     &guest->process, sizeof(guest->process));
	free_guest(guest);
}

void mt_guest_leave(struct mt_guest *guest, uint64_t ticks)
{
	add_last_facts(guest, ticks);
	mt_guest_loss(guest, 0, ticks, MT_LOSS_WINDOW, 0,
		      "the process was still running when the recording ended");
	free_guest(guest);
}
