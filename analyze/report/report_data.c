#include "analyze/report/report_data.h"

#include "analyze/stats/busy.h"
#include "analyze/stats/ranks.h"
#include "decode/replay_mark.h"

#define STRIP_SLOTS_MIN 20
#define STRIP_SLOTS_MAX 96
/* The first so many ranks get that many slots, and the rest a quarter of it. */
#define FINE_RANKS 1024
#define RANK_SLOTS 256
#define RANK_WIDTH_BITS 10 /* they start about a microsecond wide */

struct state {
	struct mt_analysis analysis;
	struct mt_report_data gathered;
	struct mt_report_data *result;
	MT_VEC(uint32_t) places; /* by origin: its place in the ranks, from 1; or 0 */
	MT_VEC(struct mt_busy) busy; /* as the ranks */
	/* The largest request of the covered run that is retiring, if it is among the slowest. */
	struct mt_slow_request bulk;
	bool has_bulk;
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

static bool is_among(const struct mt_slowest *slowest, int64_t latency_ns)
{
	return slowest->count < MT_SLOWEST_MAX ||
	       latency_ns > slowest->items[MT_SLOWEST_MAX - 1].ref.latency_ns;
}

/* Equals are in order of time, also when they come from summaries, rank after rank. */
static bool goes_before(const struct mt_request_ref *a, const struct mt_request_ref *b)
{
	return a->latency_ns != b->latency_ns ? a->latency_ns > b->latency_ns :
						a->post_ns < b->post_ns;
}

void mt_slowest_insert(struct mt_slowest *slowest, const struct mt_slow_request *slow)
{
	uint32_t at = slowest->count;

	while (at && goes_before(&slow->ref, &slowest->items[at - 1].ref))
		at--;
	if (at == MT_SLOWEST_MAX)
		return;
	slowest->count += slowest->count < MT_SLOWEST_MAX;
	memmove(&slowest->items[at + 1], &slowest->items[at],
		(slowest->count - at - 1) * sizeof(slowest->items[0]));
	slowest->items[at] = *slow;
}

static struct mt_slow_request slow_of(const struct mt_request *request)
{
	struct mt_slow_request slow = { .connection = request->connection };

	mt_request_ref_take(&slow.ref, request);
	slow.ref.latency_ns = request->done_by_ns - request->post_ns;
	return slow;
}

/* The requests of a covered run retire one after the other, the signaled one last. */
static void consider_slowest(struct state *state, struct mt_slowest *slowest,
			     const struct mt_request *request)
{
	bool serviced;

	/* No latency of its own, nor the time up to its covering completion, is longer than this.
	 */
	if (!state->has_bulk &&
	    (request->post_ns == MT_NO_TIME ||
	     !is_among(slowest, mt_elapsed_ns(request->post_ns, request->done_by_ns))))
		return;
	serviced = mt_request_service_ns(request) != MT_NO_TIME;
	if (request->outcome == MT_COVERED) {
		if (!state->has_bulk && serviced &&
		    mt_request_bytes(request) == request->covered->largest_bytes &&
		    is_among(slowest, request->done_by_ns - request->post_ns)) {
			state->bulk = slow_of(request);
			state->has_bulk = true;
		}
		return;
	}
	if (serviced && mt_request_is_covering(request)) {
		if (state->has_bulk)
			mt_slowest_insert(slowest, &state->bulk);
	} else if (mt_request_has_latency(request) && request->status != MT_STATUS_FLUSH &&
		   is_among(slowest, mt_request_latency_ns(request))) {
		const struct mt_slow_request slow = slow_of(request);

		mt_slowest_insert(slowest, &slow);
	}
	state->has_bulk = false;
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
		**strip = (struct mt_strip){ .queue = queue };
	}
	return mt_timeseries_add(&(*strip)->timeseries, request, MT_NO_TIME, err);
}

bool mt_report_add_rank(struct mt_analysis *analysis, const struct mt_origin *origin)
{
	struct state *state = (struct state *)analysis;
	const size_t count = state->gathered.ranks.count;

	if (!mt_vec_reserve(&state->gathered.ranks, count + 1) ||
	    !mt_vec_reserve(&state->busy, count + 1) ||
	    !mt_vec_reserve(&state->places, (size_t)origin->index + 1))
		return false;
	state->places.items[origin->index] = (uint32_t)++state->gathered.ranks.count;
	state->gathered.ranks.items[count] = (struct mt_rank_series){
		.origin = origin,
		.timeseries.slots_max = count < FINE_RANKS ? RANK_SLOTS : RANK_SLOTS / 4,
		.timeseries.width_bits = RANK_WIDTH_BITS,
	};
	return true;
}

static int add_to_rank(struct state *state, const struct mt_request *request, struct mt_error *err)
{
	const struct mt_origin *origin = request->queue->origin;
	size_t place =
		origin->index < state->places.capacity ? state->places.items[origin->index] : 0;

	if (!place && state->gathered.ranks.count < MT_RANK_SERIES_MAX) {
		if (!mt_report_add_rank(&state->analysis, origin))
			return mt_fail_memory(err);
		place = state->gathered.ranks.count;
	}
	if (!place)
		return 0;
	return mt_timeseries_add_busy(&state->gathered.ranks.items[place - 1].timeseries, request,
				      mt_busy_add(&state->busy.items[place - 1], request), err);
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
	consider_slowest(state, &data->slowest[direction], request);
	data->traffic[direction].keep_latencies = true;
	ret = mt_timeseries_add(&data->traffic[direction], request, now_ns, err);
	if (!ret && direction != MT_RECEIVED)
		ret = add_to_rank(state, request, err);
	return ret ? ret :
		     add_to_strip(&data->strips[direction], &queue->strips[direction], request,
				  err);
}

static int compare_strips(const void *a, const void *b)
{
	const struct mt_queue *first = ((const struct mt_strip *)a)->queue;
	const struct mt_queue *second = ((const struct mt_strip *)b)->queue;

	if (first->origin->rank != second->origin->rank)
		return mt_order_origins(first->origin, second->origin);
	return (first->index > second->index) - (first->index < second->index);
}

static int compare_ranks(const void *a, const void *b)
{
	return mt_order_origins(((const struct mt_rank_series *)a)->origin,
				((const struct mt_rank_series *)b)->origin);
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
	for (size_t i = 0; i < data->ranks.count; i++)
		ok &= visit(&data->ranks.items[i].timeseries);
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
	if (!data)
		return;
	for_each_series(data, free_series);
	free(data->ranks.items);
}

static int update(void *self, struct mt_error *err)
{
	struct state *state = self;
	struct mt_report_data *data = malloc(sizeof(*data));
	const size_t rank_count = state->gathered.ranks.count;
	struct mt_rank_series *ranks = calloc(rank_count + 1, sizeof(*ranks));

	if (!data || !ranks) {
		free(data);
		free(ranks);
		return mt_fail_memory(err);
	}
	*data = state->gathered;
	for (size_t i = 0; i < rank_count; i++)
		ranks[i] = data->ranks.items[i];
	data->ranks.items = ranks;
	data->ranks.capacity = rank_count;
	free_data(state->result);
	free(state->result);
	state->result = data;
	if (!for_each_series(data, mt_timeseries_unshare))
		return mt_fail_memory(err);
	for (size_t i = 0; i < MT_DIRECTION_COUNT; i++) {
		mt_timeseries_finish(&data->traffic[i]);
		finish_strips(&data->strips[i], strip_width_ns(&data->traffic[i]));
	}
	qsort(ranks, rank_count, sizeof(*ranks), compare_ranks);
	for (size_t i = 0; i < rank_count; i++)
		mt_timeseries_set_depths(&ranks[i].timeseries);
	return 0;
}

static void release(void *self)
{
	struct state *state = self;

	free_data(&state->gathered);
	free_data(state->result);
	free(state->result);
	free(state->places.items);
	free(state->busy.items);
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

struct mt_report_data *mt_report_gathered(struct mt_analysis *analysis)
{
	return &((struct state *)analysis)->gathered;
}
