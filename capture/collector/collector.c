#include "capture/collector/collector.h"

#include <sys/wait.h>

#include "base/heap.h"
#include "base/units.h"
#include "capture/abi/sysfs.h"
#include "capture/collector/polling.h"
#include "capture/collector/trim.h"
#include "trace/source.h"

#define ROUND_MESSAGES 65536
/* Messages this young are left, for stores that are still on their way between cores. */
#define MARGIN_NS (200 * MT_NS_PER_US)
/*
 * After this long in one call, as under a debugger, a thread no longer delays the records of
 * others.
 */
#define HOLD_LIMIT_NS (2 * MT_NS_PER_S)
/* A command to the kernel delays them only until a ring is a quarter full, or holds this much. */
#define COMMAND_BACKLOG_CHUNKS 512
#define ROLL_CALL_NS (10 * MT_NS_PER_MS)
#define PROBE_NS (100 * MT_NS_PER_MS)
#define KERNEL_FLAG_EXITING 0x4

struct process {
	struct process *next;
	struct mt_traced_process *traced;
	struct mt_segment_ring first;
	uint32_t serial;
	pid_t pid;
	uint64_t gone_ticks; /* when we found that it had let go of its rings, or 0 */
	bool executed;
};

struct stream {
	struct stream *next;
	struct mt_consumer consumer;
	struct mt_segment_ring segment;
	struct process *process; /* NULL until its thread has signed it */
	uint64_t dropped, dropped_told;
	uint64_t last_ticks;
	uint64_t ignored_hold; /* that of a command which took too long */
	uint32_t mapped_chunk; /* the highest */
	struct mt_trim trim;
	bool broken_told;
};

struct mt_collector {
	struct mt_recording *recording;
	struct mt_shm *shm;
	struct stream *streams;
	struct process *processes;
	struct mt_heap ready;
	uint64_t settled_ticks; /* all messages up to here have been taken */
	uint64_t roll_call_due_ns, probe_due_ns;
	bool is_behind; /* the last merge left messages that were due */
	pid_t command;
	bool command_ended;
	int wait_status;
};

int mt_collector_new(struct mt_recording *recording, struct mt_shm *shm, pid_t command,
		     struct mt_collector **result, struct mt_error *err)
{
	struct mt_collector *collector = calloc(1, sizeof(*collector));

	if (!collector)
		return mt_fail_memory(err);
	collector->recording = recording;
	collector->shm = shm;
	collector->command = command;
	*result = collector;
	return 0;
}

static void fail_memory(struct mt_collector *collector)
{
	struct mt_error err;

	mt_error_set(&err, "out of memory");
	mt_sink_fail(collector->recording->sink, &err);
}

/* 0 until the thread has written its process into the ring's header. */
static uint32_t serial_of(const struct stream *stream)
{
	return atomic_load(&stream->segment.ring->process);
}

static struct process *add_process(struct mt_collector *collector, const struct stream *stream)
{
	struct process *process = calloc(1, sizeof(*process));

	if (process) {
		mt_segment_is_shared(&stream->segment, &process->pid);
		process->traced =
			mt_traced_new(collector->recording, stream->segment.ring, process->pid);
	}
	if (!process || !process->traced) {
		free(process);
		fail_memory(collector);
		return NULL;
	}
	process->serial = serial_of(stream);
	process->first = stream->segment;
	for (struct process *earlier = collector->processes; earlier; earlier = earlier->next) {
		earlier->executed |= earlier->pid == process->pid;
		if (earlier->executed && !earlier->gone_ticks)
			earlier->gone_ticks =
				mt_host_clock_ticks(&collector->recording->host_clock);
	}
	process->next = collector->processes;
	collector->processes = process;
	collector->recording->summary->processes++;
	return process;
}

static struct process *find_process(const struct mt_collector *collector, uint32_t serial)
{
	struct process *process = collector->processes;

	while (process && process->serial != serial)
		process = process->next;
	return process;
}

static void admit(struct mt_collector *collector)
{
	struct mt_segment_ring segment;

	while (mt_shm_take(collector->shm, &segment)) {
		struct stream *stream = calloc(1, sizeof(*stream));

		if (!stream) {
			mt_segment_release(&segment);
			fail_memory(collector);
			return;
		}
		stream->segment = segment;
		mt_consumer_init(&stream->consumer, segment.ring,
				 collector->shm->session->entry_chunks);
		stream->next = collector->streams;
		collector->streams = stream;
	}
	for (struct stream *stream = collector->streams; stream; stream = stream->next)
		if (!stream->process && serial_of(stream) && stream->segment.ring->is_first &&
		    !collector->recording->summary->write_failed)
			stream->process = add_process(collector, stream);
	for (struct stream *stream = collector->streams; stream; stream = stream->next)
		if (!stream->process)
			stream->process = find_process(collector, serial_of(stream));
}

/* A process lets go of its memory when it dies, and when it executes another program. */
static bool lives_on(pid_t pid)
{
	char text[1024];
	const char *at = mt_read_small(text, sizeof(text), "/proc/%d/stat", (int)pid) ?
				 strrchr(text, ')') :
				 NULL;

	/* The flags are the seventh field after the name. */
	for (int i = 0; at && i < 7; i++)
		at = strchr(at + 1, ' ');
	return at && !(strtoul(at, NULL, 10) & KERNEL_FLAG_EXITING);
}

static void call_roll(struct mt_collector *collector)
{
	for (struct process *process = collector->processes; process; process = process->next) {
		pid_t pid;

		if (process->gone_ticks || mt_segment_is_shared(&process->first, &pid))
			continue;
		process->gone_ticks = mt_host_clock_ticks(&collector->recording->host_clock);
		process->executed |= lives_on(process->pid);
	}
}

static void tell_unplaced(struct mt_collector *collector, uint64_t ticks)
{
	const uint64_t unplaced = atomic_load(&collector->shm->session->unplaced);
	struct mt_recording *recording = collector->recording;
	const struct mt_origin *origin;
	struct mt_loss_record loss;
	struct mt_error err;

	if (unplaced == recording->summary->unplaced_entries ||
	    mt_origins_intern(&recording->origins, &recording->like, &origin, &err))
		return;

	struct mt_record *record = mt_loss_make(
		&loss, origin, MT_LOSS_DROPPED, unplaced - recording->summary->unplaced_entries,
		"records were dropped by a thread that got no shared memory");

	record->flags = MT_HAS_HOST_TIME;
	record->host_ns = mt_host_clock_ns(&recording->host_clock, ticks);
	mt_sink_add(recording->sink, record);
	recording->summary->unplaced_entries = unplaced;
}

static void keep_house(struct mt_collector *collector)
{
	const uint64_t now_ns = mt_host_clock_now_ns(&collector->recording->host_clock);

	if (now_ns >= collector->roll_call_due_ns) {
		collector->roll_call_due_ns = now_ns + ROLL_CALL_NS;
		call_roll(collector);
		for (struct stream *stream = collector->streams; stream; stream = stream->next)
			mt_trim_step(&stream->trim, &stream->consumer, now_ns);
	}
	if (now_ns < collector->probe_due_ns)
		return;
	collector->probe_due_ns = now_ns + PROBE_NS;
	tell_unplaced(collector, collector->settled_ticks);
	for (struct process *process = collector->processes; process; process = process->next) {
		if (process->gone_ticks)
			continue;
		mt_traced_probe(process->traced, collector->settled_ticks);
		mt_polling_note(process->traced, collector->settled_ticks);
	}
}

static bool is_any_ring_filling(const struct mt_collector *collector)
{
	const uint32_t limit =
		MT_MIN(collector->shm->session->entry_chunks / 4, COMMAND_BACKLOG_CHUNKS);

	for (const struct stream *stream = collector->streams; stream; stream = stream->next)
		if (mt_consumer_backlog(&stream->consumer) > limit)
			return true;
	return false;
}

/* The time up to which every message has been published. */
static uint64_t find_horizon(struct mt_collector *collector, uint64_t now_ticks)
{
	const double ns_per_tick = mt_host_clock_ns_per_tick(&collector->recording->host_clock);
	const uint64_t patience = (uint64_t)((double)HOLD_LIMIT_NS / ns_per_tick);
	uint64_t horizon = now_ticks - (uint64_t)((double)MARGIN_NS / ns_per_tick);

	for (struct stream *stream = collector->streams; stream; stream = stream->next) {
		struct mt_ring *ring = stream->segment.ring;
		const uint64_t hold = atomic_load_explicit(&ring->hold, memory_order_acquire);

		if (!hold || hold >= horizon || now_ticks - hold >= patience || !stream->process ||
		    stream->process->gone_ticks || hold == stream->ignored_hold)
			continue;
		if (hold == atomic_load(&ring->command_hold) && is_any_ring_filling(collector))
			stream->ignored_hold = hold;
		else
			horizon = hold;
	}
	return horizon;
}

/* The last of them was dropped before end_ticks. */
static void tell_dropped(struct mt_collector *collector, struct stream *stream, uint64_t dropped,
			 uint64_t end_ticks)
{
	const uint64_t count = dropped - stream->dropped_told;
	const bool is_text = collector->recording->options->source == MT_FROM_DEBUG_LOG;
	char text[160];

	if (dropped <= stream->dropped_told)
		return;
	stream->dropped_told = dropped;

	const double lasted_ns =
		(double)(MT_MAX(end_ticks, stream->last_ticks) - stream->last_ticks) *
		mt_host_clock_ns_per_tick(&collector->recording->host_clock);

	snprintf(text, sizeof(text), "%s %s dropped because the collector fell behind",
		 mt_show_count(count).text,
		 is_text    ? "lines of text were" :
		 count == 1 ? "entry was" :
			      "entries were");
	mt_traced_loss(stream->process->traced,
		       (uint8_t)atomic_load(&stream->segment.ring->dropped_device),
		       stream->last_ticks, (uint64_t)lasted_ns, MT_LOSS_DROPPED,
		       is_text ? 0 : count, text);
}

/*
 * The next message, or NULL. A gap is told as soon as the message before it is through, so that
 * it precedes whatever other threads saw of the missing entries.
 */
static const struct mt_ring_msg *peek_past_gaps(struct mt_collector *collector,
						struct stream *stream)
{
	const struct mt_ring_msg *message;

	while ((message = mt_consumer_peek(&stream->consumer)) &&
	       mt_unlikely(message->kind == MT_MESSAGE_DROPPED)) {
		tell_dropped(collector, stream, message->value, message->ticks);
		mt_consumer_pop(&stream->consumer, message);
	}
	if (stream->mapped_chunk < stream->consumer.highest_chunk) {
		stream->mapped_chunk = stream->consumer.highest_chunk;
		mt_ring_map_chunk(stream->segment.ring, stream->mapped_chunk);
	}
	if (message)
		return message;
	if (stream->dropped > stream->dropped_told)
		tell_dropped(collector, stream, stream->dropped,
			     mt_host_clock_ticks(&collector->recording->host_clock));
	if (stream->consumer.broken && !stream->broken_told) {
		stream->broken_told = true;
		mt_traced_loss(
			stream->process->traced, 0, stream->last_ticks, 0, MT_LOSS_CUT, 0,
			"the program wrote over a thread's buffer; the rest of that thread is lost");
	}
	return NULL;
}

static inline const struct mt_ring_msg *peek(struct mt_collector *collector, struct stream *stream)
{
	const struct mt_ring_msg *message = mt_consumer_peek_entry(&stream->consumer);

	return mt_likely(message) ? message : peek_past_gaps(collector, stream);
}

static void queue_up(struct mt_collector *collector, struct stream *stream, uint64_t horizon)
{
	const struct mt_ring_msg *message = peek(collector, stream);

	if (message && message->ticks <= horizon &&
	    !mt_heap_push(&collector->ready, message->ticks, 0, stream))
		fail_memory(collector);
}

/* Returns how many messages it took. */
static size_t merge(struct mt_collector *collector, uint64_t horizon)
{
	struct mt_heap *ready = &collector->ready;
	size_t taken = 0;

	mt_sink_set_behind(collector->recording->sink,
			   collector->is_behind || is_any_ring_filling(collector));
	ready->count = 0;
	for (struct stream *stream = collector->streams; stream; stream = stream->next) {
		if (!stream->process)
			continue;
		/* Read first, so that all these drops lie before any message that comes later. */
		stream->dropped = atomic_load(&stream->segment.ring->dropped);
		mt_consumer_refresh(&stream->consumer);
		queue_up(collector, stream, horizon);
	}
	while (ready->count && taken < ROUND_MESSAGES) {
		struct stream *stream = mt_heap_pop(ready);
		const uint64_t until = ready->count ? ready->items[0].key : horizon;
		const struct mt_ring_msg *message;

		while ((message = peek(collector, stream)) && message->ticks <= until &&
		       taken < ROUND_MESSAGES) {
			mt_traced_take(stream->process->traced, message);
			stream->last_ticks = message->ticks;
			mt_consumer_pop(&stream->consumer, message);
			taken++;
		}
		queue_up(collector, stream, horizon);
	}
	collector->is_behind = taken == ROUND_MESSAGES;
	return taken;
}

static void release_streams(struct mt_collector *collector, const struct process *process)
{
	for (struct stream **link = &collector->streams; *link;) {
		struct stream *stream = *link;

		if (stream->process == process) {
			*link = stream->next;
			mt_segment_release(&stream->segment);
			free(stream);
		} else {
			link = &stream->next;
		}
	}
}

static void end_process(struct mt_collector *collector, struct process **link)
{
	struct process *process = *link;
	const int status = collector->wait_status;

	if (!process->gone_ticks)
		mt_traced_leave(process->traced,
				mt_host_clock_ticks(&collector->recording->host_clock));
	else if (process->executed && !mt_traced_reported_exit(process->traced))
		mt_traced_end(process->traced, process->gone_ticks, MT_EXECUTED, 0);
	else if (process->pid != collector->command || !collector->command_ended)
		mt_traced_end(process->traced, process->gone_ticks, MT_ENDING_UNKNOWN, 0);
	else if (WIFSIGNALED(status))
		mt_traced_end(process->traced, process->gone_ticks, MT_SIGNALED, WTERMSIG(status));
	else
		mt_traced_end(process->traced, process->gone_ticks, MT_EXITED, WEXITSTATUS(status));
	release_streams(collector, process);
	*link = process->next;
	free(process);
}

/* The place in the list of the process that went first, if it is ready to be ended. */
static struct process **first_gone(struct mt_collector *collector, uint64_t horizon)
{
	struct process **first = NULL;

	for (struct process **link = &collector->processes; *link; link = &(*link)->next) {
		const struct process *process = *link;
		const bool awaits_status = process->pid == collector->command &&
					   !process->executed && !collector->command_ended;

		if (process->gone_ticks && process->gone_ticks <= horizon && !awaits_status) {
			horizon = process->gone_ticks;
			first = link;
		}
	}
	return first;
}

static void end_gone(struct mt_collector *collector, uint64_t horizon)
{
	struct process **link;

	while ((link = first_gone(collector, horizon)))
		end_process(collector, link);
}

enum mt_round mt_collector_round(struct mt_collector *collector)
{
	struct mt_host_clock *host_clock = &collector->recording->host_clock;

	keep_house(collector);

	/* In this order: a thread that we do not know of yet has nothing from before now. */
	const uint64_t now_ticks = mt_host_clock_ticks(host_clock);

	admit(collector);

	const uint64_t horizon = find_horizon(collector, now_ticks);
	const size_t taken = merge(collector, horizon);

	if (taken == ROUND_MESSAGES)
		return MT_ROUND_BEHIND;
	collector->settled_ticks = horizon;
	mt_host_clock_pass(host_clock, horizon);
	end_gone(collector, horizon);
	return taken ? MT_ROUND_BUSY : MT_ROUND_IDLE;
}

void mt_collector_command_ended(struct mt_collector *collector, int wait_status)
{
	collector->command_ended = true;
	collector->wait_status = wait_status;
}

uint32_t mt_collector_running(struct mt_collector *collector)
{
	uint32_t running = 0;

	admit(collector);
	call_roll(collector);
	for (struct process *process = collector->processes; process; process = process->next)
		running += !process->gone_ticks;
	return running;
}

void mt_collector_finish(struct mt_collector *collector)
{
	collector->recording->summary->left_running = mt_collector_running(collector);

	/*
	 * The shim adds 1 to equal timestamps to keep them in order, so some are slightly in the
	 * future.
	 */
	const uint64_t now_ticks = mt_host_clock_ticks(&collector->recording->host_clock);
	const uint64_t horizon = collector->recording->summary->left_running ?
					 find_horizon(collector, now_ticks) :
					 UINT64_MAX;

	while (merge(collector, horizon) == ROUND_MESSAGES)
		mt_sink_tick(collector->recording->sink,
			     mt_host_clock_now_ns(&collector->recording->host_clock));
	mt_shm_close(collector->shm);
	tell_unplaced(collector, now_ticks);
	end_gone(collector, UINT64_MAX);
	while (collector->processes)
		end_process(collector, &collector->processes);
	release_streams(collector, NULL);
	free(collector->ready.items);
	free(collector);
}
