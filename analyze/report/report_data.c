#include "analyze/report/report_data.h"

#include "decode/replay_mark.h"

#define STRIP_SLOTS_MIN 20
#define STRIP_SLOTS_MAX 96

struct state {
	struct mt_analysis analysis;
	struct mt_report_data gathered;
	struct mt_report_data *result;
};

struct queue_state {
	struct mt_strip *strips[MT_DIRECTION_COUNT]; /* NULL until it has one */
};

static int start(void *self, struct mt_error *err)
{
	struct state *state = self;
	const bool *as_original = state->analysis.arg;

	(void)err;
	state->gathered.as_original = as_original && *as_original;
	return 0;
}

static int on_entry(void *self, const struct mt_entry *entry, struct mt_error *err)
{
	struct mt_report_data *data = &((struct state *)self)->gathered;
	struct mt_mark mark;

	data->last_record_ns = MT_MAX(data->last_record_ns, entry->at_ns);
	if (mt_kind_is_entry(entry->record->kind))
		data->last_entry_ns = MT_MAX(data->last_entry_ns, entry->at_ns);
	if (!mt_mark_take(&mark, entry))
		return 0;
	return mt_timeseries_mark(&data->marks[mark.kind], mark.at_ns, err);
}

static void rank(struct mt_slowest *slowest, const struct mt_request *request)
{
	const int64_t latency_ns = mt_request_latency_ns(request);
	uint32_t at = slowest->count;

	while (at && slowest->items[at - 1].latency_ns < latency_ns)
		at--;
	if (at == MT_SLOWEST_MAX)
		return;
	slowest->count += slowest->count < MT_SLOWEST_MAX;
	memmove(&slowest->items[at + 1], &slowest->items[at],
		(slowest->count - at - 1) * sizeof(slowest->items[0]));
	mt_request_ref_take(&slowest->items[at], request);
}

static int add_to_strip(struct mt_strips *strips, struct mt_strip **strip,
			const struct mt_request *request, struct mt_error *err)
{
	const struct mt_queue *queue = request->queue;

	if (strips->overflowed ||
	    (request->work.op == MT_OP_RECV && request->status != MT_STATUS_SUCCESS))
		return 0;
	if (!*strip) {
		strips->overflowed = strips->count == MT_STRIPS_MAX;
		if (strips->overflowed)
			return 0;
		*strip = &strips->items[strips->count++];
		**strip = (struct mt_strip){ .origin = queue->origin,
					     .queue_index = queue->index,
					     .qpn = queue->number };
	}
	return mt_timeseries_add(&(*strip)->timeseries, request, MT_NO_TIME, err);
}

static int on_retired(void *self, const struct mt_request *request, struct mt_error *err)
{
	struct state *state = self;
	struct mt_report_data *data = &state->gathered;
	struct queue_state *queue = mt_queue_data(&state->analysis, request->queue);
	const enum mt_direction direction = mt_request_direction(request);
	/* A good run may end in unsignaled sends, and its teardown is no stall. */
	const int64_t now_ns =
		request->work.traits & MT_WQE_SIGNALED ? data->last_record_ns : data->last_entry_ns;
	int ret;

	if (data->as_original && mt_replay_marks(request->posting) & MT_MARK_STAND_IN)
		return 0;
	if (mt_request_has_latency(request) && request->status != MT_STATUS_FLUSH)
		rank(&data->slowest[direction], request);
	data->traffic[direction].keep_latencies = true;
	ret = mt_timeseries_add(&data->traffic[direction], request, now_ns, err);
	return ret ? ret :
		     add_to_strip(&data->strips[direction], &queue->strips[direction], request,
				  err);
}

static int compare_strips(const void *a, const void *b)
{
	const uint32_t first = ((const struct mt_strip *)a)->queue_index;
	const uint32_t second = ((const struct mt_strip *)b)->queue_index;

	return (first > second) - (first < second);
}

/*
 * All strips get one width, so that a QP that was busy for a moment does not outshine the rest.
 * Slots shorter than a request would often be empty, and look like stalls.
 */
static int64_t strip_width_ns(const struct mt_timeseries *whole)
{
	const int64_t span_ns = whole->end_ns - whole->start_ns;
	double in_flight_ns = 0, requests = 1;

	for (size_t i = 0; i < whole->slots.count; i++) {
		in_flight_ns +=
			whole->slots.items[i].depth * (double)mt_timeseries_span_ns(whole, i);
		requests += (double)whole->slots.items[i].count;
	}
	return MT_MAX(
		span_ns / STRIP_SLOTS_MAX,
		(int64_t)MT_MIN(1.5 * in_flight_ns / requests, (double)span_ns / STRIP_SLOTS_MIN));
}

static void finish_strips(struct mt_strips *strips, int64_t width_ns)
{
	qsort(strips->items, strips->count, sizeof(strips->items[0]), compare_strips);
	for (size_t i = 0; i < strips->count; i++)
		mt_timeseries_widen(&strips->items[i].timeseries, width_ns);
}

/* Goes through every series, whatever visit returns. True if each call was. */
static bool for_each_series(struct mt_report_data *data,
			    bool (*visit)(struct mt_timeseries *series))
{
	bool ok = true;

	for (size_t i = 0; i < MT_DIRECTION_COUNT; i++) {
		ok &= visit(&data->traffic[i]);
		for (size_t strip = 0; strip < data->strips[i].count; strip++)
			ok &= visit(&data->strips[i].items[strip].timeseries);
	}
	for (size_t i = 0; i < MT_MARK_KINDS; i++)
		ok &= visit(&data->marks[i]);
	return ok;
}

static bool free_series(struct mt_timeseries *series)
{
	mt_timeseries_free(series);
	return true;
}

static void free_data(struct mt_report_data *data)
{
	if (data)
		for_each_series(data, free_series);
	free(data);
}

static int update(void *self, struct mt_error *err)
{
	struct state *state = self;
	struct mt_report_data *data = malloc(sizeof(*data));

	if (!data)
		return mt_fail_memory(err);
	*data = state->gathered;
	free_data(state->result);
	state->result = data;
	if (!for_each_series(data, mt_timeseries_unshare))
		return mt_fail_memory(err);
	for (size_t i = 0; i < MT_DIRECTION_COUNT; i++) {
		mt_timeseries_finish(&data->traffic[i]);
		finish_strips(&data->strips[i], strip_width_ns(&data->traffic[i]));
	}
	return 0;
}

static void release(void *self)
{
	struct state *state = self;

	for_each_series(&state->gathered, free_series);
	free_data(state->result);
}

const struct mt_analysis_ops mt_report_analysis = {
	.state_bytes = sizeof(struct state),
	.queue_bytes = sizeof(struct queue_state),
	.start = start,
	.entry = on_entry,
	.retired = on_retired,
	.update = update,
	.release = release,
};

const struct mt_report_data *mt_report_data_result(const struct mt_analysis *analysis)
{
	return ((const struct state *)analysis)->result;
}
