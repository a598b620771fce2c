#include "analyze/report/timeseries.h"

#include <math.h>

/* With fewer completions in a slot, a steady rate would be drawn as a comb. */
#define COMPLETIONS_WANTED 24
#define SLOTS_WANTED 48

static uint32_t latency_row(int64_t latency_ns)
{
	uint32_t octave;

	if (latency_ns < 4)
		return 0;
	octave = 63U - (uint32_t)__builtin_clzll((uint64_t)latency_ns);
	return MT_MIN(octave * 4 + (uint32_t)(latency_ns >> (octave - 2) & 3),
		      MT_LATENCY_ROWS - 1U);
}

double mt_latency_row_ns(uint32_t row)
{
	return ldexp(1 + (row % 4) / 4.0, (int)(row / 4));
}

/* from starts offset_ns after into, and gives up its latencies. */
static void absorb(struct mt_slot *into, struct mt_slot *from, int64_t offset_ns)
{
	into->bytes += from->bytes;
	into->count += from->count;
	into->depth_change += from->depth_change;
	into->depth_moment_ns +=
		from->depth_moment_ns + (double)from->depth_change * (double)offset_ns;
	if (!into->latencies) {
		into->latencies = from->latencies;
	} else if (from->latencies) {
		for (size_t row = 0; row < MT_LATENCY_ROWS; row++)
			into->latencies[row] +=
				MT_MIN(from->latencies[row], UINT32_MAX - into->latencies[row]);
		free(from->latencies);
	}
}

static void widen(struct mt_timeseries *timeseries)
{
	struct mt_slot *const slots = timeseries->slots.items;

	for (size_t i = 1; i < timeseries->slots.count; i++) {
		absorb(&slots[i / 2], &slots[i], i % 2 ? mt_timeseries_width_ns(timeseries) : 0);
		slots[i] = (struct mt_slot){ 0 };
	}
	timeseries->slots.count = MT_DIV_UP(timeseries->slots.count, 2);
	timeseries->width_bits++;
}

static uint32_t slots_max(const struct mt_timeseries *timeseries)
{
	return timeseries->slots_max ? timeseries->slots_max : MT_SLOTS_MAX;
}

/* Requests retire out of order across queues, so the time series also grows backwards. */
static bool extend_back(struct mt_timeseries *timeseries, int64_t at_ns)
{
	size_t added;

	for (;; widen(timeseries)) {
		added = (size_t)MT_DIV_UP(timeseries->start_ns - at_ns,
					  mt_timeseries_width_ns(timeseries));
		if (added + timeseries->slots.count <= slots_max(timeseries))
			break;
	}
	if (!mt_vec_reserve(&timeseries->slots, timeseries->slots.count + added))
		return false;
	memmove(timeseries->slots.items + added, timeseries->slots.items,
		timeseries->slots.count * sizeof(struct mt_slot));
	memset(timeseries->slots.items, 0, added * sizeof(struct mt_slot));
	timeseries->slots.count += added;
	timeseries->start_ns -= (int64_t)added * mt_timeseries_width_ns(timeseries);
	return true;
}

static struct mt_slot *add_slot_at(struct mt_timeseries *timeseries, int64_t at_ns)
{
	size_t index;

	if (!timeseries->slots.count)
		timeseries->start_ns = timeseries->end_ns = at_ns;
	timeseries->end_ns = MT_MAX(timeseries->end_ns, at_ns + 1);
	if (at_ns < timeseries->start_ns && !extend_back(timeseries, at_ns))
		return NULL;
	while ((at_ns - timeseries->start_ns) >> timeseries->width_bits >= slots_max(timeseries))
		widen(timeseries);
	index = (size_t)((at_ns - timeseries->start_ns) >> timeseries->width_bits);
	if (!mt_vec_reserve(&timeseries->slots, index + 1))
		return NULL;
	timeseries->slots.count = MT_MAX(timeseries->slots.count, index + 1);
	return &timeseries->slots.items[index];
}

/* Valid until the next call. NULL when out of memory. */
static inline struct mt_slot *slot_at(struct mt_timeseries *timeseries, int64_t at_ns)
{
	const uint64_t index = (uint64_t)(at_ns - timeseries->start_ns) >> timeseries->width_bits;

	if (mt_unlikely(at_ns < timeseries->start_ns || index >= timeseries->slots.count))
		return add_slot_at(timeseries, at_ns);
	timeseries->end_ns = MT_MAX(timeseries->end_ns, at_ns + 1);
	return &timeseries->slots.items[index];
}

static inline bool change_depth(struct mt_timeseries *timeseries, int64_t at_ns, int change)
{
	struct mt_slot *slot = slot_at(timeseries, at_ns);

	if (!slot)
		return false;
	slot->depth_change += change;
	slot->depth_moment_ns += change * (double)((at_ns - timeseries->start_ns) &
						   (mt_timeseries_width_ns(timeseries) - 1));
	timeseries->has_depth = true;
	return true;
}

static bool count_latency(struct mt_slot *slot, int64_t latency_ns)
{
	uint32_t *count;

	if (!slot->latencies)
		slot->latencies = calloc(MT_LATENCY_ROWS, sizeof(*slot->latencies));
	if (!slot->latencies)
		return false;
	count = &slot->latencies[latency_row(latency_ns)];
	*count += *count < UINT32_MAX;
	return true;
}

static inline bool count_done(struct mt_timeseries *timeseries, const struct mt_request *request,
			      int64_t at_ns)
{
	struct mt_slot *slot;

	if (!mt_time_is_usable(at_ns)) {
		timeseries->untimed++;
		return true;
	}
	slot = slot_at(timeseries, at_ns);
	if (!slot)
		return false;
	slot->count++;
	if (request->work.traits & MT_WQE_HAS_LENGTH)
		slot->bytes += request->work.length;
	timeseries->completions += request->outcome == MT_COMPLETED || request->queue->is_wire;
	if (!timeseries->keep_latencies || !mt_request_has_latency(request))
		return true;
	timeseries->latency_clocks |= 1U << request->complete_clock;
	return count_latency(slot, mt_request_latency_ns(request));
}

int mt_timeseries_add(struct mt_timeseries *timeseries, const struct mt_request *request,
		      int64_t now_ns, struct mt_error *err)
{
	const int64_t end_ns = request->outcome == MT_OUTSTANDING ? now_ns : request->done_by_ns;

	if (request->outcome == MT_ABORTED)
		return 0;
	if (mt_request_unanswered(request))
		return count_done(timeseries, request, request->post_ns) ? 0 : mt_fail_memory(err);
	if (request->work.op != MT_OP_RECV && mt_time_is_usable(request->post_ns) &&
	    mt_time_is_usable(end_ns) &&
	    !(change_depth(timeseries, request->post_ns, 1) &&
	      change_depth(timeseries, MT_MAX(end_ns, request->post_ns), -1)))
		return mt_fail_memory(err);
	if (request->status == MT_STATUS_SUCCESS &&
	    !count_done(timeseries, request, request->done_by_ns))
		return mt_fail_memory(err);
	return 0;
}

int mt_timeseries_add_busy(struct mt_timeseries *timeseries, const struct mt_request *request,
			   int64_t busy_ns, struct mt_error *err)
{
	const bool unanswered = mt_request_unanswered(request);
	const int64_t end_ns = unanswered ? request->post_ns : request->done_by_ns;

	if (request->status != MT_STATUS_SUCCESS && !unanswered)
		return 0;
	/* What a run adds to the busy time is mostly its end, since the others retired before it.
	 */
	if (busy_ns && mt_time_is_usable(end_ns) && mt_time_is_usable(end_ns - busy_ns) &&
	    !(change_depth(timeseries, end_ns - busy_ns, 1) &&
	      change_depth(timeseries, end_ns, -1)))
		return mt_fail_memory(err);
	return count_done(timeseries, request, end_ns) ? 0 : mt_fail_memory(err);
}

int mt_timeseries_mark(struct mt_timeseries *timeseries, int64_t at_ns, struct mt_error *err)
{
	struct mt_slot *slot;

	if (!mt_time_is_usable(at_ns))
		return 0;
	slot = slot_at(timeseries, at_ns);
	if (!slot)
		return mt_fail_memory(err);
	slot->count++;
	return 0;
}

void mt_timeseries_widen(struct mt_timeseries *timeseries, int64_t width_ns)
{
	while (mt_timeseries_width_ns(timeseries) < width_ns)
		widen(timeseries);
}

/* With slots at least as wide, each gets as many of the other's, and a steady rate stays level. */
bool mt_timeseries_merge(struct mt_timeseries *into, struct mt_timeseries *from)
{
	into->untimed += from->untimed;
	into->completions += from->completions;
	into->latency_clocks |= from->latency_clocks;
	into->has_depth |= from->has_depth;
	if (!from->slots.count || from->end_ns == from->start_ns)
		return true;
	mt_timeseries_widen(into, mt_timeseries_width_ns(from));
	if (!slot_at(into, from->start_ns) || !slot_at(into, from->end_ns - 1))
		return false;
	for (size_t i = 0; i < from->slots.count; i++) {
		const int64_t at_ns = MT_MIN(mt_timeseries_at_ns(from, i), from->end_ns - 1);
		const int64_t middle_ns =
			MT_MIN(at_ns + mt_timeseries_width_ns(from) / 2, from->end_ns - 1);
		const size_t slot = (size_t)((middle_ns - into->start_ns) >> into->width_bits);

		absorb(&into->slots.items[slot], &from->slots.items[i],
		       at_ns - mt_timeseries_at_ns(into, slot));
		from->slots.items[i].latencies = NULL;
	}
	return true;
}

/* A rate over the sliver that ends with the last completion would be a spike. */
static void fold_last_slot(struct mt_timeseries *timeseries)
{
	struct mt_slot *const slots = timeseries->slots.items;
	const size_t count = timeseries->slots.count;
	const int64_t width_ns = mt_timeseries_width_ns(timeseries);

	if (count > 2 && mt_timeseries_span_ns(timeseries, count - 1) < width_ns) {
		absorb(&slots[count - 2], &slots[count - 1], width_ns);
		timeseries->slots.count--;
	}
}

void mt_timeseries_finish(struct mt_timeseries *timeseries)
{
	while (timeseries->slots.count > 2 * SLOTS_WANTED &&
	       timeseries->slots.count * COMPLETIONS_WANTED > timeseries->completions)
		widen(timeseries);
	mt_timeseries_set_depths(timeseries);
}

void mt_timeseries_set_depths(struct mt_timeseries *timeseries)
{
	int64_t depth = 0;

	fold_last_slot(timeseries);
	for (size_t i = 0; i < timeseries->slots.count; i++) {
		struct mt_slot *slot = &timeseries->slots.items[i];

		depth += slot->depth_change;
		slot->depth = fmax(0, (double)depth -
					      slot->depth_moment_ns /
						      (double)mt_timeseries_span_ns(timeseries, i));
	}
}

static bool unshare_slot(struct mt_slot *slot)
{
	const uint32_t *shared = slot->latencies;

	slot->latencies = shared ? mt_memdup(shared, MT_LATENCY_ROWS * sizeof(*shared)) : NULL;
	return slot->latencies || !shared;
}

bool mt_timeseries_unshare(struct mt_timeseries *timeseries)
{
	const struct mt_slot *shared = timeseries->slots.items;
	const size_t count = timeseries->slots.count;
	bool ok = true;

	memset(&timeseries->slots, 0, sizeof(timeseries->slots));
	if (!mt_vec_reserve(&timeseries->slots, count))
		return false;
	timeseries->slots.count = count;
	for (size_t i = 0; i < count; i++) {
		timeseries->slots.items[i] = shared[i];
		ok &= unshare_slot(&timeseries->slots.items[i]);
	}
	return ok;
}

void mt_timeseries_free(struct mt_timeseries *timeseries)
{
	for (size_t i = 0; i < timeseries->slots.count; i++)
		free(timeseries->slots.items[i].latencies);
	free(timeseries->slots.items);
	*timeseries = (struct mt_timeseries){ 0 };
}
