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

static void widen(struct mt_timeline *timeline)
{
	struct mt_slot *const slots = timeline->slots.items;

	for (size_t i = 1; i < timeline->slots.count; i++) {
		absorb(&slots[i / 2], &slots[i], i % 2 ? mt_timeline_width_ns(timeline) : 0);
		slots[i] = (struct mt_slot){ 0 };
	}
	timeline->slots.count = MT_DIV_UP(timeline->slots.count, 2);
	timeline->width_bits++;
}

/* Requests retire out of order across queues, so the timeline also grows backwards. */
static bool extend_back(struct mt_timeline *timeline, int64_t at_ns)
{
	size_t added;

	for (;; widen(timeline)) {
		added = (size_t)MT_DIV_UP(timeline->start_ns - at_ns,
					  mt_timeline_width_ns(timeline));
		if (added + timeline->slots.count <= MT_SLOTS_MAX)
			break;
	}
	if (!mt_vec_reserve(&timeline->slots, timeline->slots.count + added))
		return false;
	memmove(timeline->slots.items + added, timeline->slots.items,
		timeline->slots.count * sizeof(struct mt_slot));
	memset(timeline->slots.items, 0, added * sizeof(struct mt_slot));
	timeline->slots.count += added;
	timeline->start_ns -= (int64_t)added * mt_timeline_width_ns(timeline);
	return true;
}

/* Valid until the next call. NULL when out of memory. */
static struct mt_slot *slot_at(struct mt_timeline *timeline, int64_t at_ns)
{
	size_t index;

	if (!timeline->slots.count)
		timeline->start_ns = timeline->end_ns = at_ns;
	timeline->end_ns = MT_MAX(timeline->end_ns, at_ns + 1);
	if (at_ns < timeline->start_ns && !extend_back(timeline, at_ns))
		return NULL;
	while ((at_ns - timeline->start_ns) >> timeline->width_bits >= MT_SLOTS_MAX)
		widen(timeline);
	index = (size_t)((at_ns - timeline->start_ns) >> timeline->width_bits);
	if (!mt_vec_reserve(&timeline->slots, index + 1))
		return NULL;
	timeline->slots.count = MT_MAX(timeline->slots.count, index + 1);
	return &timeline->slots.items[index];
}

static bool change_depth(struct mt_timeline *timeline, int64_t at_ns, int change)
{
	struct mt_slot *slot = slot_at(timeline, at_ns);

	if (!slot)
		return false;
	slot->depth_change += change;
	slot->depth_moment_ns += change * (double)((at_ns - timeline->start_ns) &
						   (mt_timeline_width_ns(timeline) - 1));
	timeline->has_depth = true;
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

static bool count_done(struct mt_timeline *timeline, const struct mt_request *request,
		       int64_t at_ns)
{
	struct mt_slot *slot;

	if (!mt_time_is_usable(at_ns)) {
		timeline->untimed++;
		return true;
	}
	slot = slot_at(timeline, at_ns);
	if (!slot)
		return false;
	slot->count++;
	if (request->work.traits & MT_WQE_HAS_LENGTH)
		slot->bytes += request->work.length;
	timeline->completions += request->outcome == MT_COMPLETED || request->queue->is_wire;
	if (!timeline->keep_latencies || !mt_request_has_latency(request))
		return true;
	timeline->latency_clocks |= 1U << request->complete_clock;
	return count_latency(slot, mt_request_latency_ns(request));
}

int mt_timeline_add(struct mt_timeline *timeline, const struct mt_request *request, int64_t now_ns,
		    struct mt_error *err)
{
	const int64_t end_ns = request->outcome == MT_OUTSTANDING ? now_ns : request->done_by_ns;

	if (request->outcome == MT_ABORTED)
		return 0;
	if (mt_request_unanswered(request))
		return count_done(timeline, request, request->post_ns) ? 0 : mt_fail_memory(err);
	if (request->work.op != MT_OP_RECV && mt_time_is_usable(request->post_ns) &&
	    mt_time_is_usable(end_ns) &&
	    !(change_depth(timeline, request->post_ns, 1) &&
	      change_depth(timeline, MT_MAX(end_ns, request->post_ns), -1)))
		return mt_fail_memory(err);
	if (request->status == MT_STATUS_SUCCESS &&
	    !count_done(timeline, request, request->done_by_ns))
		return mt_fail_memory(err);
	return 0;
}

int mt_timeline_mark(struct mt_timeline *timeline, int64_t at_ns, struct mt_error *err)
{
	struct mt_slot *slot;

	if (!mt_time_is_usable(at_ns))
		return 0;
	slot = slot_at(timeline, at_ns);
	if (!slot)
		return mt_fail_memory(err);
	slot->count++;
	return 0;
}

void mt_timeline_widen(struct mt_timeline *timeline, int64_t width_ns)
{
	while (mt_timeline_width_ns(timeline) < width_ns)
		widen(timeline);
}

/* A rate over the sliver that ends with the last completion would be a spike. */
static void fold_last_slot(struct mt_timeline *timeline)
{
	struct mt_slot *const slots = timeline->slots.items;
	const size_t count = timeline->slots.count;
	const int64_t width_ns = mt_timeline_width_ns(timeline);

	if (count > 2 && mt_timeline_span_ns(timeline, count - 1) < width_ns) {
		absorb(&slots[count - 2], &slots[count - 1], width_ns);
		timeline->slots.count--;
	}
}

void mt_timeline_finish(struct mt_timeline *timeline)
{
	int64_t depth = 0;

	while (timeline->slots.count > 2 * SLOTS_WANTED &&
	       timeline->slots.count * COMPLETIONS_WANTED > timeline->completions)
		widen(timeline);
	fold_last_slot(timeline);
	for (size_t i = 0; i < timeline->slots.count; i++) {
		struct mt_slot *slot = &timeline->slots.items[i];

		depth += slot->depth_change;
		slot->depth =
			fmax(0, (double)depth - slot->depth_moment_ns /
							(double)mt_timeline_span_ns(timeline, i));
	}
}

void mt_timeline_free(struct mt_timeline *timeline)
{
	for (size_t i = 0; i < timeline->slots.count; i++)
		free(timeline->slots.items[i].latencies);
	free(timeline->slots.items);
	*timeline = (struct mt_timeline){ 0 };
}
