#include "replay/plan/footprint.h"

#include "base/units.h"
#include "replay/script/pattern.h"

/* Addresses this far apart under one key are likely two peers', or one vast on-demand MR. */
#define WINDOW_SHIFT 30
#define SPANS_MAX (MT_AREAS_MAX - 2)
#define SPARE_BYTES_MAX (UINT64_C(64) << 20)
#define CACHE_LINE_BYTES UINT64_C(64)
#define VERIFY_SINK_BYTES_MAX (UINT64_C(64) << 20)

static uint64_t page_floor(uint64_t addr)
{
	return addr / MT_PAGE_BYTES * MT_PAGE_BYTES;
}

static uint64_t key_of(const struct mt_access *access)
{
	return (uint64_t)access->origin->index << 33 | (uint64_t)access->remote << 32 | access->key;
}

static struct mt_address_span *find(const struct mt_footprint *footprint,
				    const struct mt_access *access)
{
	return mt_map_get(&footprint->spans, key_of(access), access->addr >> WINDOW_SHIFT);
}

void mt_footprint_note_spare(struct mt_footprint *footprint, uint32_t bytes)
{
	footprint->spare.largest_bytes = MT_MAX(footprint->spare.largest_bytes, bytes);
	footprint->spare.high = MT_MAX(footprint->spare.high, bytes);
}

struct mt_address_span *mt_footprint_note(struct mt_footprint *footprint,
					  const struct mt_access *access)
{
	struct mt_address_span *span = find(footprint, access);

	if ((!span && footprint->spans.count == SPANS_MAX) || access->addr > UINT64_MAX / 2) {
		mt_footprint_note_spare(footprint, access->bytes);
		footprint->spare.high = MT_MAX(footprint->spare.high, SPARE_BYTES_MAX);
		return &footprint->spare;
	}
	if (!span) {
		span = calloc(1, sizeof(*span));
		if (!span || !mt_map_put(&footprint->spans, key_of(access),
					 access->addr >> WINDOW_SHIFT, span)) {
			free(span);
			return NULL;
		}
		span->low = span->registered = access->addr;
		span->area = (uint16_t)(footprint->spans.count + 1);
	}
	span->low = MT_MIN(span->low, access->addr);
	span->registered = MT_MIN(span->registered, span->low);
	span->high = MT_MAX(span->high, access->addr + access->bytes);
	span->largest_bytes = MT_MAX(span->largest_bytes, access->bytes);
	return span;
}

/* The spans by area. */
struct spans {
	struct mt_address_span *items[MT_AREAS_MAX];
	size_t count;
	uint32_t message_bytes;
};

/* Sizes every span, none above cap_bytes unless its largest message needs it. Gives the sum. */
static uint64_t size_spans(const struct spans *spans, bool from_registered, uint64_t cap_bytes)
{
	uint64_t total = 0;

	for (size_t i = 0; i < spans->count; i++) {
		struct mt_address_span *span = spans->items[i];
		const uint64_t largest = MT_MIN(span->largest_bytes, spans->message_bytes);
		/* Room for the largest message at any place within a page. */
		const uint64_t least = MT_ROUND_UP(largest, MT_PAGE_BYTES) + MT_PAGE_BYTES;
		uint64_t whole;

		span->base = page_floor(from_registered ? span->registered : span->low);
		whole = MT_ROUND_UP(span->high - span->base, MT_PAGE_BYTES);
		span->bytes = MT_MAX(least, MT_MIN(whole, page_floor(cap_bytes)));
		total += span->bytes;
	}
	return total;
}

static void fold_spans(const struct spans *spans, uint64_t budget_bytes)
{
	uint64_t fits = 0, too_much = budget_bytes + 1;

	while (too_much - fits > MT_PAGE_BYTES) {
		const uint64_t middle = fits + (too_much - fits) / 2;

		if (size_spans(spans, false, middle) <= budget_bytes)
			fits = middle;
		else
			too_much = middle;
	}
	size_spans(spans, false, fits);
}

static uint32_t largest_message(const struct spans *spans)
{
	uint32_t largest = 0;

	for (size_t i = 0; i < spans->count; i++)
		largest = MT_MAX(largest, spans->items[i]->largest_bytes);
	return largest;
}

static uint64_t stride_of(const struct mt_replay_rq *rq)
{
	return MT_ROUND_UP((uint64_t)rq->room_bytes, CACHE_LINE_BYTES);
}

static void limit_rooms(struct mt_layout *layout, uint32_t message_bytes)
{
	for (size_t i = 0; i < layout->rqs.count; i++) {
		struct mt_replay_rq *rq = &layout->rqs.items[i];

		rq->room_bytes = MT_MIN(rq->room_bytes, message_bytes + MT_GRH_BYTES);
	}
}

static void measure_receives(struct mt_address_span *span, const struct mt_layout *layout)
{
	for (size_t i = 0; i < layout->rqs.count; i++) {
		span->high += stride_of(&layout->rqs.items[i]);
		span->largest_bytes = MT_MAX(span->largest_bytes, layout->rqs.items[i].room_bytes);
	}
}

static void place_receives(const struct mt_address_span *span, struct mt_layout *layout)
{
	uint64_t at = 0;

	for (size_t i = 0; i < layout->rqs.count; i++) {
		struct mt_replay_rq *rq = &layout->rqs.items[i];

		if (at + rq->room_bytes > span->bytes)
			at = 0;
		rq->area = span->area;
		rq->offset = span->offset + at;
		rq->buffers = 1;
		at += stride_of(rq);
	}
}

/* When even the least of each span is too much, they start over and share memory. */
static void place_spans(const struct spans *spans, uint64_t budget_bytes, bool whole,
			struct mt_layout *layout)
{
	uint64_t at = 0;

	for (size_t i = 0; i < spans->count; i++) {
		struct mt_address_span *span = spans->items[i];
		const uint64_t lead = whole ? span->registered - span->base : 0;

		if (at + span->bytes > budget_bytes)
			at = 0;
		span->offset = at;
		layout->areas.items[i] = (struct mt_replay_mr){ at + lead, span->bytes - lead };
		at += span->bytes;
		layout->params.arena_bytes = MT_MAX(layout->params.arena_bytes, at);
	}
	layout->areas.count = spans->count;
}

static void lay_out_spans(struct mt_footprint *footprint, struct spans *spans, uint64_t given_bytes,
			  struct mt_plan *plan)
{
	const uint64_t slack = 2 * MT_PAGE_BYTES;
	const uint64_t largest = MT_MIN(largest_message(spans), footprint->message_bytes);
	const uint64_t budget = page_floor(
		given_bytes ? given_bytes : MT_MAX(MT_MEMORY_DEFAULT, 2 * (largest + 2 * slack)));
	bool whole;

	footprint->message_bytes = (uint32_t)MT_MIN(footprint->message_bytes, budget - slack);
	spans->message_bytes = footprint->message_bytes;
	limit_rooms(&plan->layout, footprint->message_bytes);
	measure_receives(&footprint->receives, &plan->layout);
	whole = size_spans(spans, true, UINT32_MAX * MT_PAGE_BYTES) <= budget;
	if (!whole) {
		plan->folded = true;
		fold_spans(spans, budget);
	}
	place_spans(spans, budget, whole, &plan->layout);
	place_receives(&footprint->receives, &plan->layout);
}

/* One area: the pattern, a sink and a counter for each side, and a buffer for each receive. */
static int lay_out_verified(struct mt_footprint *footprint, const struct spans *spans,
			    uint64_t given_bytes, uint64_t traffic_bytes, struct mt_layout *layout,
			    struct mt_error *err)
{
	const uint64_t budget = given_bytes ? given_bytes : MT_MEMORY_DEFAULT;
	const uint64_t quarter = MT_MIN(budget / 4, VERIFY_SINK_BYTES_MAX);
	uint64_t largest, at;

	if (given_bytes)
		footprint->message_bytes = (uint32_t)MT_MIN(footprint->message_bytes, budget / 8);
	largest = MT_MIN(largest_message(spans), footprint->message_bytes);
	limit_rooms(layout, footprint->message_bytes);
	layout->params.sink_bytes = MT_MAX(largest, MT_MIN(traffic_bytes, quarter / 2));
	at = MT_ROUND_UP(MT_PATTERN_PERIOD + largest, CACHE_LINE_BYTES);
	for (uint32_t side = 0; side < MT_SIDES; side++) {
		/* What an atomic returns goes in the word after its side's counter. */
		layout->params.counter_offset[side] = at;
		layout->params.sink_offset[side] = at + CACHE_LINE_BYTES;
		at += CACHE_LINE_BYTES + MT_ROUND_UP(layout->params.sink_bytes, CACHE_LINE_BYTES);
	}
	for (size_t i = 0; i < layout->rqs.count; i++) {
		struct mt_replay_rq *rq = &layout->rqs.items[i];
		const uint64_t fit = quarter / layout->rqs.count / rq->room_bytes;

		rq->depth = rq->buffers = (uint32_t)MT_MAX(1, MT_MIN(rq->depth, fit));
		rq->offset = at;
		at += (uint64_t)rq->room_bytes * rq->buffers;
	}
	layout->params.arena_bytes = MT_ROUND_UP(at, MT_PAGE_BYTES);
	layout->areas.items[0] = (struct mt_replay_mr){ 0, layout->params.arena_bytes };
	layout->areas.count = 1;
	if (given_bytes && at > given_bytes)
		return mt_fail(err, ENOMEM, "--verify needs %s here; raise --memory",
			       mt_show_bytes((double)at).text);
	return 0;
}

int mt_footprint_lay_out(struct mt_footprint *footprint, const struct mt_plan_options *options,
			 uint64_t traffic_bytes, struct mt_plan *plan, struct mt_error *err)
{
	struct spans spans = { { &footprint->spare, &footprint->receives },
			       footprint->spans.count + 2,
			       0 };
	struct mt_address_span *span;

	footprint->receives.area = 1;
	for (size_t cursor = 0; (span = mt_map_next(&footprint->spans, &cursor));)
		spans.items[span->area] = span;
	if (!mt_vec_reserve(&plan->layout.areas, spans.count))
		return mt_fail_memory(err);
	footprint->message_bytes =
		options->limits ? options->limits->message_bytes : MT_MESSAGE_MAX;
	if (options->verify)
		return lay_out_verified(footprint, &spans, options->memory_bytes, traffic_bytes,
					&plan->layout, err);
	lay_out_spans(footprint, &spans, options->memory_bytes, plan);
	return 0;
}

struct mt_arena_place mt_footprint_place(const struct mt_footprint *footprint,
					 const struct mt_access *access)
{
	const struct mt_address_span *span = access->origin ? find(footprint, access) : NULL;
	uint64_t at;

	if (!span || access->addr < span->low || access->bytes > span->largest_bytes)
		span = &footprint->spare;
	at = access->addr - span->base;
	if (at > span->bytes - access->bytes) {
		const uint64_t in_page = at % MT_PAGE_BYTES;
		const uint64_t pages = (span->bytes - access->bytes - in_page) / MT_PAGE_BYTES + 1;

		at = at / MT_PAGE_BYTES % pages * MT_PAGE_BYTES + in_page;
	}
	return (struct mt_arena_place){ span->offset + at, span->area };
}

void mt_footprint_free(struct mt_footprint *footprint)
{
	mt_map_free(&footprint->spans, free);
}
