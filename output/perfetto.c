/*
 * Requests overlap without nesting, which Perfetto does not allow of a thread's slices. So each is
 * an async slice with an id of its own. Perfetto gathers the async slices of a process into tracks
 * by their name, so a slice is named after its queue and then its operation. Other viewers gather
 * them by thread, so each queue is a thread too. Perfetto sorts the events itself.
 */
#include "output/perfetto.h"

#include <inttypes.h>
#include <stdio.h>

#include "analyze/report/timeseries.h"
#include "base/escape.h"
#include "base/json.h"
#include "decode/mark.h"
#include "output/perfetto_request.h"

/* Each takes up to 72 KiB. */
#define BANDWIDTH_ORIGINS_MAX 1024
/* Threads and processes share one range of numbers. */
#define FIRST_QUEUE_TID 10000000

/* Sends retire in order, so depth needs only the ends of those still in flight. */
struct track {
	MT_VEC(int64_t) ends_ns;
	size_t oldest; /* the first of them that has not been drawn */
	int64_t now_ns;
	size_t depth, drawn_depth; /* depth is that at now_ns, and may still change */
	bool named;
};

struct device {
	const struct mt_origin *origin;
	struct mt_timeseries traffic[MT_DIRECTION_COUNT];
};

struct mt_perfetto {
	struct mt_analysis analysis; /* it uses the clocks' skew */
	struct mt_out *out;
	MT_VEC(const struct mt_origin *) processes; /* an origin of each, or NULL */
	struct device *devices[BANDWIDTH_ORIGINS_MAX];
	int64_t last_ns;
	uint64_t events;
	struct mt_perfetto_notes notes;
};

struct name {
	char text[160];
};

static struct name track_name(const struct mt_queue *queue, const char *what)
{
	const char *device = queue->origin->device;
	char life[24] = "";
	struct name name;

	if (queue->generation)
		snprintf(life, sizeof(life), " #%" PRIu64, (uint64_t)queue->generation + 1);
	snprintf(name.text, sizeof(name.text), "%s 0x%x%s%s%s%s%s", queue->is_srq ? "SRQ" : "QP",
		 queue->number, life, *device ? " " : "", device, *what ? " " : "", what);
	return name;
}

/* Leaves the event open. Processes of different hosts share pids, so the pid here is our own. */
static void begin_thread_event(struct mt_perfetto *perfetto, char phase,
			       const struct mt_origin *origin, uint32_t tid, const char *name,
			       int64_t at_ns)
{
	struct mt_out *out = perfetto->out;

	/* Perfetto drops what comes before time 0. */
	at_ns = MT_MAX(at_ns, 0);
	mt_out_printf(out,
		      "%s\n{\"ph\":\"%c\",\"pid\":%u,\"tid\":%u,\"ts\":%" PRId64 ".%03d,\"name\":",
		      perfetto->events++ ? "," : "", phase, origin->process + 1, tid, at_ns / 1000,
		      (int)(at_ns % 1000));
	mt_out_json_string(out, name);
}

static void begin_event(struct mt_perfetto *perfetto, char phase, const struct mt_origin *origin,
			const char *name, int64_t at_ns)
{
	begin_thread_event(perfetto, phase, origin, origin->process + 1, name, at_ns);
}

static void begin_queue_event(struct mt_perfetto *perfetto, char phase,
			      const struct mt_queue *queue, const char *name, int64_t at_ns)
{
	begin_thread_event(perfetto, phase, queue->origin, FIRST_QUEUE_TID + queue->index, name,
			   at_ns);
}

static void begin_request_event(struct mt_perfetto *perfetto, char phase,
				const struct mt_request *request, const char *name, int64_t at_ns)
{
	begin_queue_event(perfetto, phase, request->queue, name, at_ns);
	mt_out_printf(perfetto->out, ",\"cat\":\"request\",\"id2\":{\"local\":\"0x%" PRIx64 "\"}",
		      request->sequence);
}

/* The arguments come last, so end_arguments() closes the event too. */
static struct mt_json begin_arguments(const struct mt_perfetto *perfetto)
{
	struct mt_json json = {
		.out = perfetto->out, .compact = true, .depth = 1, .has_items = true
	};

	mt_json_object(&json, "args");
	return json;
}

static void end_arguments(struct mt_json *json)
{
	mt_json_end(json);
	mt_out_char(json->out, '}');
}

static void put_counter(struct mt_perfetto *perfetto, const struct mt_origin *origin,
			const char *name, int64_t at_ns, const char *unit, double value)
{
	begin_event(perfetto, 'C', origin, name, at_ns);
	mt_out_printf(perfetto->out, ",\"args\":{\"%s\":%.6g}}", unit, value);
}

static bool note_process(struct mt_perfetto *perfetto, const struct mt_origin *origin)
{
	const struct mt_origin **known;

	if (!mt_vec_reserve(&perfetto->processes, (size_t)origin->process + 1))
		return false;
	known = &perfetto->processes.items[origin->process];
	if (!*known || origin->flags & MT_SIMULATED)
		*known = origin;
	return true;
}

static void put_mark(struct mt_perfetto *perfetto, const struct mt_entry *entry,
		     const struct mt_mark *mark)
{
	const struct mt_origin *origin =
		entry->queue ? entry->queue->origin : entry->record->origin;
	const uint32_t qpn = entry->queue ? entry->queue->number : mark->qpn;
	const bool timed = mt_time_is_usable(mark->at_ns);
	const struct mt_request *request = entry->request;
	char where[32] = "";
	struct name name;
	struct mt_json json;

	if (qpn != MT_NO_NUMBER)
		snprintf(where, sizeof(where), " on QP 0x%x", qpn);
	snprintf(name.text, sizeof(name.text), "%s: %s%s%s", mt_mark_kind_name(mark->kind),
		 mark->name, where, timed ? "" : " (time unknown)");
	begin_event(perfetto, 'i', origin, name.text, timed ? mark->at_ns : 0);
	mt_out_printf(perfetto->out, ",\"cat\":\"%s\",\"s\":\"p\"", mt_mark_kind_name(mark->kind));
	json = begin_arguments(perfetto);
	if (mark->detail[0])
		mt_json_string(&json, "detail", mark->detail);
	if (request)
		mt_perfetto_put_work(&json, request);
	end_arguments(&json);
	perfetto->notes.marks++;
	perfetto->notes.untimed_marks += !timed;

	/*
	 * With the request's id it is drawn in that slice; coming first, it would name the track.
	 */
	if (mark->kind == MT_MARK_WIRE && request && timed && mt_time_is_usable(request->post_ns) &&
	    mark->at_ns > MT_MAX(request->post_ns, 0)) {
		begin_request_event(perfetto, 'n', request, mark->name, mark->at_ns);
		mt_out_char(perfetto->out, '}');
	}
}

static int on_entry(void *arg, const struct mt_entry *entry, struct mt_error *err)
{
	struct mt_perfetto *perfetto = arg;
	struct mt_mark mark;

	if (mt_time_is_usable(entry->at_ns))
		perfetto->last_ns = MT_MAX(perfetto->last_ns, entry->at_ns);
	if (!mt_mark_take(&mark, entry))
		return 0;
	if (!note_process(perfetto, entry->queue ? entry->queue->origin : entry->record->origin))
		return mt_fail_memory(err);
	put_mark(perfetto, entry, &mark);
	return mt_out_check(perfetto->out, err);
}

static void draw_depth(struct mt_perfetto *perfetto, const struct mt_queue *queue)
{
	struct track *track = mt_queue_data(&perfetto->analysis, queue);

	if (track->depth != track->drawn_depth)
		put_counter(perfetto, queue->origin, track_name(queue, "queue depth").text,
			    track->now_ns, "sends", (double)track->depth);
	track->drawn_depth = track->depth;
}

/* Changes at one time make one point. */
static void move_to(struct mt_perfetto *perfetto, const struct mt_queue *queue, int64_t at_ns)
{
	struct track *track = mt_queue_data(&perfetto->analysis, queue);

	if (at_ns <= track->now_ns)
		return;
	draw_depth(perfetto, queue);
	track->now_ns = at_ns;
}

static void end_sends_until(struct mt_perfetto *perfetto, const struct mt_queue *queue,
			    int64_t at_ns)
{
	struct track *track = mt_queue_data(&perfetto->analysis, queue);
	int64_t *const ends_ns = track->ends_ns.items;

	for (; track->oldest < track->ends_ns.count && ends_ns[track->oldest] <= at_ns;
	     track->oldest++) {
		move_to(perfetto, queue, ends_ns[track->oldest]);
		track->depth--;
	}
	if (track->oldest > track->depth) {
		memmove(ends_ns, ends_ns + track->oldest, track->depth * sizeof(*ends_ns));
		track->ends_ns.count = track->depth;
		track->oldest = 0;
	}
}

static bool name_track(struct mt_perfetto *perfetto, const struct mt_queue *queue)
{
	struct track *track = mt_queue_data(&perfetto->analysis, queue);
	struct mt_json json;

	if (track->named)
		return true;
	if (!note_process(perfetto, queue->origin))
		return false;
	track->named = true;
	begin_queue_event(perfetto, 'M', queue, "thread_name", 0);
	json = begin_arguments(perfetto);
	mt_json_string(&json, "name", track_name(queue, "").text);
	end_arguments(&json);
	return true;
}

static bool count_send(struct mt_perfetto *perfetto, struct mt_queue *queue, int64_t post_ns,
		       int64_t end_ns)
{
	struct track *track = mt_queue_data(&perfetto->analysis, queue);

	end_sends_until(perfetto, queue, post_ns);
	move_to(perfetto, queue, post_ns);
	if (!mt_vec_reserve(&track->ends_ns, track->ends_ns.count + 1))
		return false;
	track->ends_ns.items[track->ends_ns.count++] = end_ns;
	track->depth++;
	return true;
}

/* An instant unless both of its ends are known. */
static void put_request(struct mt_perfetto *perfetto, const struct mt_request *request,
			int64_t end_ns)
{
	const bool posted = mt_time_is_usable(request->post_ns);
	const bool slice = posted && mt_time_is_usable(end_ns) && mt_perfetto_has_duration(request);
	const struct name name = track_name(request->queue, mt_op_name(request->work.op));
	struct mt_json json;

	begin_request_event(perfetto, slice ? 'b' : 'n', request, name.text,
			    posted ? request->post_ns : end_ns);
	json = begin_arguments(perfetto);
	mt_perfetto_put_work(&json, request);
	mt_perfetto_put_outcome(&json, request);
	end_arguments(&json);
	if (slice) {
		begin_request_event(perfetto, 'e', request, name.text,
				    MT_MAX(end_ns, request->post_ns));
		mt_out_char(perfetto->out, '}');
	}
	perfetto->notes.slices += slice;
	perfetto->notes.instants += !slice;
	perfetto->notes.unsignaled += !slice && posted && mt_perfetto_is_unsignaled(request);
}

static int count_bandwidth(struct mt_perfetto *perfetto, const struct mt_request *request,
			   struct mt_error *err)
{
	const struct mt_origin *origin = request->queue->origin;
	struct device **device;

	if (origin->index >= BANDWIDTH_ORIGINS_MAX)
		return 0;
	device = &perfetto->devices[origin->index];
	if (!*device)
		*device = calloc(1, sizeof(**device));
	if (!*device)
		return mt_fail_memory(err);
	(*device)->origin = origin;
	return mt_timeseries_add(&(*device)->traffic[mt_request_direction(request)], request,
				 MT_NO_TIME, err);
}

static int64_t end_of(const struct mt_perfetto *perfetto, const struct mt_request *request)
{
	if (request->outcome != MT_OUTSTANDING)
		return request->done_by_ns;
	if (!mt_time_is_usable(request->post_ns) || mt_request_unanswered(request))
		return MT_NO_TIME;
	return perfetto->last_ns;
}

static int on_retired(void *arg, const struct mt_request *request, struct mt_error *err)
{
	struct mt_perfetto *perfetto = arg;
	const int64_t end_ns = end_of(perfetto, request);
	const bool posted = mt_time_is_usable(request->post_ns);
	int ret;

	if (request->outcome == MT_ABORTED)
		return 0;
	if (!posted && !mt_time_is_usable(end_ns)) {
		perfetto->notes.untimed_requests++;
		return 0;
	}
	if (!name_track(perfetto, request->queue))
		return mt_fail_memory(err);
	put_request(perfetto, request, end_ns);
	if (posted && mt_time_is_usable(end_ns) && request->work.op != MT_OP_RECV &&
	    !count_send(perfetto, request->queue, request->post_ns, end_ns))
		return mt_fail_memory(err);
	ret = count_bandwidth(perfetto, request, err);
	return ret ? ret : mt_out_check(perfetto->out, err);
}

static int start(void *self, struct mt_error *err)
{
	struct mt_perfetto *perfetto = self;

	(void)err;
	perfetto->out = perfetto->analysis.arg;
	mt_out_str(perfetto->out, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
	return 0;
}

static void put_bandwidth(struct mt_perfetto *perfetto, struct device *device,
			  enum mt_direction direction)
{
	struct mt_timeseries *timeseries = &device->traffic[direction];
	const char *name = device->origin->device;
	struct name counter;

	if (!timeseries->completions || timeseries->slots.count < 2)
		return;
	mt_timeseries_finish(timeseries);
	snprintf(counter.text, sizeof(counter.text), "bandwidth %s%s%s",
		 mt_direction_name(direction), *name ? " " : "", name);
	for (size_t i = 0; i < timeseries->slots.count; i++)
		put_counter(perfetto, device->origin, counter.text,
			    mt_timeseries_at_ns(timeseries, i), "Gb/s",
			    mt_timeseries_gbps(timeseries, i));
	put_counter(perfetto, device->origin, counter.text, timeseries->end_ns, "Gb/s", 0);
}

static void put_process_name(struct mt_perfetto *perfetto, const struct mt_origin *origin)
{
	const bool ticks =
		mt_join_notes(perfetto->analysis.join)->unknown_rate && origin->method == MT_BY_LOG;
	struct mt_origin process = *origin;
	struct mt_origin_label label;
	struct mt_json json;
	char name[320];

	perfetto->notes.ticks |= ticks;
	process.device[0] = '\0';
	label = mt_origin_label(&process);
	snprintf(name, sizeof(name), "%s%s%s",
		 label.text[0] ? label.text : mt_method_name(origin->method),
		 origin->flags & MT_SIMULATED ? " (simulated)" : "",
		 ticks ? " (clock rate unknown: a tick is drawn as 1 ns)" : "");
	begin_event(perfetto, 'M', origin, "process_name", 0);
	json = begin_arguments(perfetto);
	mt_json_string(&json, "name", name);
	end_arguments(&json);
}

/* The clocks get a mark too, since few will open the metadata. */
static void put_ending(struct mt_perfetto *perfetto, const struct mt_origin *any)
{
	const char *clocks = mt_skew_summary(perfetto->analysis.used)->text;
	const uint64_t start_ns = mt_join_start_ns(perfetto->analysis.join);
	struct mt_json json = {
		.out = perfetto->out, .compact = true, .depth = 1, .has_items = true
	};

	if (any && *clocks) {
		begin_event(perfetto, 'i', any, clocks, 0);
		mt_out_str(perfetto->out, ",\"cat\":\"clocks\",\"s\":\"g\"}");
	}
	mt_out_str(perfetto->out, "\n]");
	/* As in a PyTorch profile: the wall clock's time at which ts is 0. */
	if (mt_host_time_is_date(start_ns))
		mt_json_u64(&json, "baseTimeNanoseconds", start_ns);
	mt_json_object(&json, "metadata");
	mt_json_string(&json, "generator", "mlx5trace " MT_VERSION);
	mt_json_bool(&json, "simulated", mt_join_notes(perfetto->analysis.join)->simulated);
	if (*clocks)
		mt_json_string(&json, "clocks", clocks);
	mt_json_end(&json);
	mt_json_end(&json);
}

static int update(void *self, struct mt_error *err)
{
	struct mt_perfetto *perfetto = self;
	struct mt_perfetto_notes *notes = &perfetto->notes;
	const struct mt_origin *any = NULL;

	if (!mt_join_notes(perfetto->analysis.join)->finished)
		return 0;
	for (size_t i = 0; i < mt_join_queue_count(perfetto->analysis.join); i++) {
		const struct mt_queue *queue = mt_join_queue(perfetto->analysis.join, i);

		end_sends_until(perfetto, queue, INT64_MAX);
		draw_depth(perfetto, queue);
	}
	for (size_t i = 0; i < BANDWIDTH_ORIGINS_MAX; i++)
		for (size_t direction = 0; perfetto->devices[i] && direction < MT_DIRECTION_COUNT;
		     direction++)
			put_bandwidth(perfetto, perfetto->devices[i], direction);
	for (size_t i = 0; i < perfetto->processes.capacity; i++) {
		if (!perfetto->processes.items[i])
			continue;
		any = perfetto->processes.items[i];
		put_process_name(perfetto, any);
	}
	put_ending(perfetto, any);
	notes->bytes = perfetto->out->drained_bytes + perfetto->out->used;
	notes->skew = mt_skew_summary(perfetto->analysis.used);
	return mt_out_check(perfetto->out, err);
}

static void release(void *self)
{
	struct mt_perfetto *perfetto = self;
	const struct mt_join *join = perfetto->analysis.join;

	for (size_t i = 0; i < mt_join_queue_count(join); i++) {
		const struct track *track =
			mt_queue_data(&perfetto->analysis, mt_join_queue(join, i));

		free(track->ends_ns.items);
	}
	for (size_t i = 0; i < BANDWIDTH_ORIGINS_MAX; i++) {
		for (size_t direction = 0; perfetto->devices[i] && direction < MT_DIRECTION_COUNT;
		     direction++)
			mt_timeseries_free(&perfetto->devices[i]->traffic[direction]);
		free(perfetto->devices[i]);
	}
	free(perfetto->processes.items);
}

const struct mt_analysis_ops mt_perfetto_writer = {
	.state_bytes = sizeof(struct mt_perfetto),
	.queue_bytes = sizeof(struct track),
	.uses = &mt_skew_analysis,
	.start = start,
	.entry = on_entry,
	.retired = on_retired,
	.update = update,
	.release = release,
};

const struct mt_perfetto_notes *mt_perfetto_notes(const struct mt_analysis *writer)
{
	return &((const struct mt_perfetto *)writer)->notes;
}
