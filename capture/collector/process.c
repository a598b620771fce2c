#include "capture/collector/process.h"

#include <sys/utsname.h>

#include "capture/abi/sysfs.h"
#include "capture/collector/objects.h"
#include "capture/log/parser.h"
#include "trace/schema.h"

static void fail_memory(struct mt_traced_process *traced)
{
	struct mt_error err;

	mt_error_set(&err, "out of memory");
	mt_sink_fail(traced->recording->sink, &err);
}

static bool name_device(struct mt_traced_process *traced, uint8_t index, const char *name)
{
	struct mt_origin like = traced->like;
	struct mt_error err;

	mt_copy_text(like.device, sizeof(like.device), name);
	if (strncmp(name, MT_SIM_PREFIX, strlen(MT_SIM_PREFIX)) == 0)
		like.flags |= MT_SIMULATED;
	if (!mt_origins_intern(&traced->recording->origins, &like, &traced->devices[index].origin,
			       &err))
		return true;
	mt_sink_fail(traced->recording->sink, &err);
	return false;
}

struct mt_traced_process *mt_traced_new(struct mt_recording *recording, const struct mt_ring *first,
					pid_t pid)
{
	struct mt_traced_process *traced = calloc(1, sizeof(*traced));

	if (!traced)
		return NULL;
	traced->recording = recording;
	traced->first = first;
	traced->pid = pid;
	traced->like = recording->like;
	traced->like.instance += atomic_load(&first->process);
	traced->like.pid = first->pid;
	traced->like.flags = first->origin_flags & MT_REPLAYED;
	if (first->rank >= 0)
		traced->like.rank = first->rank;
	if (!name_device(traced, 0, "")) {
		free(traced);
		return NULL;
	}
	for (size_t i = 1; i <= MT_DEVICES_MAX; i++)
		traced->devices[i].origin = traced->devices[0].origin;
	return traced;
}

static void add_setting(struct mt_traced_process *traced, uint64_t ticks, const char *name,
			const char *value)
{
	struct mt_info_data info = { .topic = MT_INFO_SETTING };

	mt_copy_text(info.name, sizeof(info.name), name);
	mt_copy_text(info.value, sizeof(info.value), value);
	mt_traced_add(traced, mt_traced_record(traced, MT_INFO, 0, MT_NO_NUMBER, ticks), &info,
		      sizeof(info));
}

static void add_settings(struct mt_traced_process *traced, uint64_t ticks)
{
	static const char *const sources[] = { "rings", "verbs", "debug-log" };
	const struct mt_record_options *options = traced->recording->options;
	struct utsname system;

	add_setting(traced, ticks, "mlx5trace", MT_VERSION);
	add_setting(traced, ticks, "source", sources[options->source]);
	if (options->lossless)
		add_setting(traced, ticks, "lossless", "1");
	if (options->replay_mode)
		add_setting(traced, ticks, "replay_mode", options->replay_mode);
	if (!uname(&system)) {
		add_setting(traced, ticks, "kernel", system.release);
		add_setting(traced, ticks, "machine", system.machine);
	}
}

static inline uint8_t queue_of_entry(uint8_t kind)
{
	if (kind == MT_CQE || kind == MT_VERBS_WC)
		return MT_CQ;
	return kind == MT_SRQ_WQE || kind == MT_VERBS_SRQ_RECV ? MT_SRQ : MT_QP;
}

static inline void add_entry(struct mt_traced_process *traced, struct mt_record *record,
			     uint8_t device)
{
	const uint8_t kind = queue_of_entry(record->kind);
	struct mt_recent_queue *recent = mt_recent_queue_of(traced, kind, device, record->number);

	if (mt_unlikely(recent->number != record->number || recent->kind != kind ||
			recent->device != device)) {
		*recent = (struct mt_recent_queue){ record->number, 0, kind, device,
						    record->qp_type };
		mt_objects_recall(traced, recent);
	}
	record->generation = recent->generation;
	record->qp_type = recent->qp_type;
	mt_sink_add(traced->recording->sink, record);
}

static void take_device(struct mt_traced_process *traced, const struct mt_ring_msg *message)
{
	struct mt_traced_device *device = &traced->devices[message->device];
	struct mt_record_summary *summary = traced->recording->summary;
	struct mt_device_name name = { 0 };

	memcpy(&name, message + 1, MT_MIN(message->size, sizeof(name)));
	name.name[sizeof(name.name) - 1] = '\0';
	if (!message->device || !name_device(traced, message->device, name.name))
		return;
	free(device->sysfs);
	device->sysfs = strndup(name.sysfs, sizeof(name.sysfs));
	if (name.library[0])
		mt_copy_text(summary->provider, sizeof(summary->provider), name.library);
}

static void drain_parser(struct mt_traced_process *traced, struct mt_log_parser *parser,
			 uint32_t tid, uint8_t device, uint64_t ticks)
{
	const struct mt_record *parsed;
	struct mt_error err;
	int ret;

	while ((ret = mt_log_parser_next(parser, &parsed, &err)) == 1) {
		struct mt_record record = *parsed;

		record.host_ns = mt_host_clock_ns(&traced->recording->host_clock, ticks);
		record.flags = (record.flags & MT_STORED_FLAGS) | MT_HAS_HOST_TIME;
		record.tid = tid;
		if (mt_kind_is_entry(record.kind))
			add_entry(traced, &record, device);
		else
			mt_sink_add(traced->recording->sink, &record);
	}
	if (ret)
		mt_sink_fail(traced->recording->sink, &err);
}

static void take_text(struct mt_traced_process *traced, const struct mt_ring_msg *message)
{
	struct mt_log_parser *parser = mt_map_get(&traced->parsers, message->tid, message->device);
	struct mt_error err;

	if (!parser) {
		if (mt_log_parser_new_private(traced->devices[message->device].origin, &parser,
					      &err)) {
			mt_sink_fail(traced->recording->sink, &err);
			return;
		}
		if (!mt_map_put(&traced->parsers, message->tid, message->device, parser)) {
			mt_log_parser_free(parser);
			fail_memory(traced);
			return;
		}
	}
	if (mt_log_parser_feed(parser, message + 1, message->size, &err))
		mt_sink_fail(traced->recording->sink, &err);
	drain_parser(traced, parser, message->tid, message->device, message->ticks);
}

static void end_texts(struct mt_traced_process *traced, uint64_t ticks)
{
	for (size_t i = 0; i < traced->parsers.capacity; i++) {
		const struct mt_map_slot *slot = &traced->parsers.slots[i];

		if (!slot->value)
			continue;
		mt_log_parser_end(slot->value);
		drain_parser(traced, slot->value, (uint32_t)slot->a, (uint8_t)slot->b, ticks);
		mt_log_parser_free(slot->value);
	}
	mt_map_free(&traced->parsers, NULL);
}

static void take_process(struct mt_traced_process *traced, const struct mt_ring_msg *message,
			 const struct mt_record *record)
{
	if (mt_le32(record->data) == MT_CREATE) {
		mt_record_get(record, &traced->process, sizeof(traced->process));
		mt_sink_add(traced->recording->sink, record);
		add_settings(traced, message->ticks);
	} else if (record->size >= offsetof(struct mt_process_data, parent_pid)) {
		/* Its end is recorded later, since destructors may still post. */
		traced->reported_exit = true;
		traced->process.ending = MT_EXITED;
		traced->process.code =
			mt_le32(record->data + offsetof(struct mt_process_data, code));
	}
}

static void take_object(struct mt_traced_process *traced, const struct mt_ring_msg *message,
			struct mt_record *record)
{
	struct mt_clock_data clock;

	if (record->kind == MT_PROCESS) {
		take_process(traced, message, record);
		return;
	}
	if (mt_kind_has_site(record->kind)) {
		if (mt_objects_is_overtaken(traced, message))
			return;
		if (!mt_objects_follow(traced, message, record))
			fail_memory(traced);
	} else if (record->kind == MT_LOSS || record->kind == MT_ASYNC_EVENT) {
		if (!mt_objects_place(traced, message, record))
			return;
	} else if (record->kind == MT_DEVICE && record->number < 64) {
		traced->devices[message->device].ports |= UINT64_C(1) << record->number;
	} else if (record->kind == MT_CLOCK) {
		mt_record_get(record, &clock, sizeof(clock));
		clock.error_ns =
			1 + (uint64_t)((double)clock.error_ns *
				       mt_host_clock_ns_per_tick(&traced->recording->host_clock));
		mt_record_set(record, &clock, sizeof(clock));
	}
	mt_sink_add(traced->recording->sink, record);
}

void mt_traced_take(struct mt_traced_process *traced, const struct mt_ring_msg *message)
{
	const uint32_t flags = atomic_load_explicit(&message->flags, memory_order_relaxed);
	struct mt_record record = {
		.origin = traced->devices[message->device].origin,
		.data = (const uint8_t *)(message + 1),
		.host_ns = mt_host_clock_ns(&traced->recording->host_clock, message->ticks),
		.position = message->position,
		.size = message->size,
		.number = message->number,
		.tid = message->tid,
		.flags = MT_HAS_HOST_TIME | flags |
			 (flags & MT_MESSAGE_FIRST_SEEN ? MT_FIRST_SEEN : 0),
		.kind = message->kind,
		.qp_type = message->qp_type,
	};

	traced->last_ticks = message->ticks;
	if (mt_likely(mt_kind_is_entry(record.kind))) {
		record.wr_id = message->value;
		if (record.kind == MT_VERBS_SEND || record.kind == MT_VERBS_WC)
			mt_objects_watch_verbs(traced, message, &record);
		add_entry(traced, &record, message->device);
	} else if (record.kind == MT_MESSAGE_TEXT) {
		take_text(traced, message);
	} else if (record.kind == MT_MESSAGE_DEVICE) {
		take_device(traced, message);
	} else if (record.size >= sizeof(uint32_t) && mt_record_size_ok(record.kind, record.size)) {
		take_object(traced, message, &record);
	}
}

void mt_traced_loss(struct mt_traced_process *traced, uint8_t device, uint64_t ticks,
		    uint64_t lasted_ns, enum mt_loss cause, uint64_t entries, const char *text)
{
	struct mt_loss_data loss = { .entries = entries, .cause = cause };
	struct mt_record record = mt_traced_record(traced, MT_LOSS, device, MT_NO_NUMBER, ticks);

	traced->lost_entries = true;
	/* Rows from either side of a gap must not be read as one entry. */
	end_texts(traced, ticks);
	mt_copy_text(loss.text, sizeof(loss.text), text);
	record.position = lasted_ns;
	mt_traced_add(traced, record, &loss, sizeof(loss));
}

bool mt_traced_reported_exit(const struct mt_traced_process *traced)
{
	return traced->reported_exit;
}

struct counter_reading {
	struct mt_traced_process *traced;
	uint64_t ticks;
	uint8_t device;
};

static void add_counter(void *arg, uint32_t port, struct mt_info_data *info)
{
	const struct counter_reading *reading = arg;

	info->topic = MT_INFO_COUNTER_AFTER;
	mt_traced_add(
		reading->traced,
		mt_traced_record(reading->traced, MT_INFO, reading->device, port, reading->ticks),
		info, sizeof(*info));
}

static void add_last_facts(struct mt_traced_process *traced, uint64_t ticks)
{
	end_texts(traced, ticks);
	mt_objects_end(traced, ticks);
	for (size_t i = 1; i <= MT_DEVICES_MAX; i++) {
		struct counter_reading reading = { traced, ticks, (uint8_t)i };

		for (uint32_t port = 0; traced->devices[i].sysfs && port < 64; port++)
			if (traced->devices[i].ports >> port & 1)
				mt_read_counters(traced->devices[i].sysfs, port, add_counter,
						 &reading);
	}
}

static void free_traced(struct mt_traced_process *traced)
{
	for (size_t i = 0; i <= MT_DEVICES_MAX; i++)
		free(traced->devices[i].sysfs);
	free(traced);
}

void mt_traced_end(struct mt_traced_process *traced, uint64_t ticks, enum mt_ending ending,
		   uint32_t code)
{
	ticks = MT_MAX(ticks, traced->last_ticks);
	add_last_facts(traced, ticks);
	traced->process.event = MT_DESTROY;
	traced->recording->summary->vanished +=
		ending == MT_ENDING_UNKNOWN && !traced->reported_exit;
	if (ending != MT_ENDING_UNKNOWN) {
		traced->process.ending = ending;
		traced->process.code = code;
	}
	mt_traced_add(traced, mt_traced_record(traced, MT_PROCESS, 0, MT_NO_NUMBER, ticks),
		      &traced->process, sizeof(traced->process));
	free_traced(traced);
}

void mt_traced_leave(struct mt_traced_process *traced, uint64_t ticks)
{
	add_last_facts(traced, ticks);
	mt_traced_loss(traced, 0, ticks, 0, MT_LOSS_WINDOW, 0,
		       "the process was still running when the recording ended");
	free_traced(traced);
}
