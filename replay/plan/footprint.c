#include "replay/plan/footprint.h"

#include "base/units.h"
#include "replay/script/pattern.h"

/* Addresses this far apart under one key are likely two peers', or one vast on-demand MR. */
#define WINDOW_SHIFT 30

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

static struct mt_address_span *note_in_spare(struct mt_footprint *footprint, uint32_t bytes)
{
	mt_footprint_note_spare(footprint, bytes);
	footprint->spare.high = MT_MAX(footprint->spare.high, SPARE_BYTES_MAX);
	return &footprint->spare;
}

static struct mt_address_span *add_span(struct mt_footprint *footprint,
					const struct mt_address_span *like)
{
	struct mt_address_span *span = mt_memdup(like, sizeof(*like));

	if (!span || !mt_map_put(&footprint->spans, like->key, like->low >> WINDOW_SHIFT, span)) {
		free(span);
		return NULL;
	}
	span->area = (uint16_t)(footprint->spans.count + 1);
	return span;
}

struct mt_address_span *mt_footprint_note(struct mt_footprint *footprint,
					  const struct mt_access *access)
{
	struct mt_address_span *span = find(footprint, access);

	if ((!span && footprint->spans.count == footprint->spans_max) ||
	    access->addr > UINT64_MAX / 2)
		return note_in_spare(footprint, access->bytes);
	if (!span)
		span = add_span(footprint, &(struct mt_address_span){ .key = key_of(access),
								      .registered = access->addr,
								      .low = access->addr });
	if (!span)
		return NULL;
	span->low = MT_MIN(span->low, access->addr);
	span->registered = MT_MIN(span->registered, span->low);
	span->high = MT_MAX(span->high, access->addr + access->bytes);
	span->largest_bytes = MT_MAX(span->largest_bytes, access->bytes);
	return span;
}

bool mt_footprint_add(struct mt_footprint *footprint, const struct mt_address_span *span)
{
	if (mt_map_get(&footprint->spans, span->key, span->low >> WINDOW_SHIFT))
		return true;
	if (footprint->spans.count == footprint->spans_max)
		return note_in_spare(footprint, span->largest_bytes);
	return add_span(footprint, span);
}

uint32_t mt_footprint_largest(const struct mt_footprint *footprint)
{
	const struct mt_address_span *span;
	uint32_t largest = footprint->spare.largest_bytes;

	for (size_t cursor = 0; (span = mt_map_next(&footprint->spans, &cursor));)
		largest = MT_MAX(largest, span->largest_bytes);
	return largest;
}

/* The spans by area. */
struct spans {
	struct mt_address_span *items[MT_AREAS_MAX];
	size_t count;
	uint32_t message_bytes;
	uint32_t traits; /* of the footprint */
	/* What they are laid out into. */
	struct mt_replay_mr *areas;
	struct mt_replay_side *side;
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

static uint64_t stride_of(const struct mt_replay_rq *rq)
{
	return MT_ROUND_UP((uint64_t)rq->room_bytes, CACHE_LINE_BYTES);
}

static void limit_rooms(const struct mt_arena_needs *needs, uint32_t message_bytes)
{
	for (size_t i = 0; i < needs->rq_count; i++) {
		struct mt_replay_rq *rq = needs->rqs[i];

		rq->room_bytes = MT_MIN(rq->room_bytes, message_bytes + MT_GRH_BYTES);
	}
}

static void measure_receives(struct mt_address_span *span, const struct mt_arena_needs *needs)
{
	for (size_t i = 0; i < needs->rq_count; i++) {
		struct mt_replay_rq *rq = needs->rqs[i];

		if (rq->buffers > 1)
			rq->room_bytes = (uint32_t)stride_of(rq);
		span->high += stride_of(rq) * rq->buffers;
		span->largest_bytes = MT_MAX(span->largest_bytes, rq->room_bytes);
	}
}

/* If the span is too small, each receive queue keeps the same share of its buffers. */
static void place_receives(const struct mt_address_span *span, const struct mt_arena_needs *needs,
			   struct mt_plan *plan)
{
	const double share =
		span->high > span->bytes ? (double)span->bytes / (double)span->high : 1;
	uint64_t at = 0;

	for (size_t i = 0; i < needs->rq_count; i++) {
		struct mt_replay_rq *rq = needs->rqs[i];
		const uint32_t buffers = MT_MAX((uint32_t)(rq->buffers * share), 1);

		if (at + (uint64_t)rq->room_bytes * buffers > span->bytes)
			at = 0;
		plan->fewer_receive_buffers |= buffers < rq->buffers;
		rq->area = span->area;
		rq->offset = span->offset + at;
		rq->buffers = buffers;
		at += stride_of(rq) * buffers;
	}
}

/* Memory whose MR is unknown is like the trace's other MRs. With none, it is relaxed. */
static uint32_t area_flags(uint32_t own_traits, uint32_t all_traits)
{
	const uint32_t traits = own_traits ? own_traits : all_traits;
	uint32_t flags = !traits || traits & MT_WAS_RELAXED ? MT_AREA_RELAXED : 0;

	if (all_traits & MT_WAS_IN_GPU && !(traits & MT_WAS_IN_GPU))
		flags |= MT_AREA_ON_HOST;
	if (all_traits & MT_WAS_IN_GPU && !(all_traits & MT_WAS_DATA_DIRECT))
		flags |= MT_AREA_NO_DATA_DIRECT;
	return flags;
}

/* When even the least of each span is too much, they start over and share memory. */
static void place_spans(const struct spans *spans, uint64_t budget_bytes, bool whole)
{
	uint64_t at = 0;

	for (size_t i = 0; i < spans->count; i++) {
		struct mt_address_span *span = spans->items[i];
		const uint64_t lead = whole ? span->registered - span->base : 0;

		if (at + span->bytes > budget_bytes)
			at = 0;
		span->offset = at;
		spans->areas[i] =
			(struct mt_replay_mr){ .offset = at + lead,
					       .bytes = span->bytes - lead,
					       .flags = area_flags(span->traits, spans->traits) };
		at += span->bytes;
		spans->side->arena_bytes = MT_MAX(spans->side->arena_bytes, at);
	}
	spans->side->areas = (uint32_t)spans->count;
}

static void lay_out_spans(struct mt_footprint *footprint, struct spans *spans, uint64_t given_bytes,
			  const struct mt_arena_needs *needs, struct mt_plan *plan)
{
	const uint64_t slack = 2 * MT_PAGE_BYTES;
	const uint64_t largest = MT_MIN(needs->largest_bytes, footprint->message_bytes);
	const uint64_t budget = page_floor(
		given_bytes ? given_bytes : MT_MAX(MT_MEMORY_DEFAULT, 2 * (largest + 2 * slack)));
	bool whole;

	footprint->message_bytes = (uint32_t)MT_MIN(footprint->message_bytes, budget - slack);
	spans->message_bytes = footprint->message_bytes;
	limit_rooms(needs, footprint->message_bytes);
	measure_receives(&footprint->receives, needs);
	whole = size_spans(spans, true, UINT32_MAX * MT_PAGE_BYTES) <= budget;
	if (!whole) {
		plan->folded = true;
		fold_spans(spans, budget);
	}
	place_spans(spans, budget, whole);
	place_receives(&footprint->receives, needs, plan);
}

/* One area: the pattern, a sink and a counter for each role, and a buffer for each receive. */
static int lay_out_verified(struct mt_footprint *footprint, const struct spans *spans,
			    uint64_t given_bytes, const struct mt_arena_needs *needs,
			    struct mt_layout *layout, struct mt_error *err)
{
	const uint64_t budget = given_bytes ? given_bytes : MT_MEMORY_DEFAULT;
	const uint64_t quarter = MT_MIN(budget / 4, VERIFY_SINK_BYTES_MAX);
	uint64_t largest, at;

	if (given_bytes)
		footprint->message_bytes = (uint32_t)MT_MIN(footprint->message_bytes, budget / 8);
	largest = MT_MIN(needs->largest_bytes, footprint->message_bytes);
	limit_rooms(needs, footprint->message_bytes);
	layout->params.sink_bytes = MT_MAX(largest, MT_MIN(needs->traffic_bytes, quarter / 2));
	at = MT_ROUND_UP(MT_PATTERN_PERIOD + largest, CACHE_LINE_BYTES);
	for (uint32_t role = 0; role < MT_ROLES; role++) {
		/* What an atomic returns goes in the word after its role's counter. */
		layout->params.counter_offset[role] = at;
		layout->params.sink_offset[role] = at + CACHE_LINE_BYTES;
		at += CACHE_LINE_BYTES + MT_ROUND_UP(layout->params.sink_bytes, CACHE_LINE_BYTES);
	}
	for (size_t i = 0; i < needs->rq_count; i++) {
		struct mt_replay_rq *rq = needs->rqs[i];
		const uint64_t fit = quarter / needs->rq_count / rq->room_bytes;

		rq->depth = rq->buffers =
			(uint32_t)MT_MAX(MT_MAX(1, rq->senders), MT_MIN(rq->depth, fit));
		rq->offset = at;
		at += (uint64_t)rq->room_bytes * rq->buffers;
	}
	spans->side->arena_bytes = MT_ROUND_UP(at, MT_PAGE_BYTES);
	spans->side->areas = 1;
	spans->areas[0] = (struct mt_replay_mr){ .bytes = spans->side->arena_bytes,
						 .flags = area_flags(0, spans->traits) };
	if (given_bytes && at > given_bytes)
		return mt_fail(err, ENOMEM, "--verify needs %s here; raise --memory",
			       mt_show_bytes((double)at).text);
	return 0;
}

int mt_footprint_lay_out(struct mt_footprint *footprint, const struct mt_plan_options *options,
			 const struct mt_arena_needs *needs, struct mt_plan *plan,
			 struct mt_replay_side *side, struct mt_error *err)
{
	struct mt_layout *layout = &plan->layout;
	struct spans spans = { .items = { &footprint->spare, &footprint->receives },
			       .count = footprint->spans.count + 2,
			       .traits = footprint->traits,
			       .side = side };
	struct mt_address_span *span;
	int ret = 0;

	footprint->receives.area = 1;
	for (size_t cursor = 0; (span = mt_map_next(&footprint->spans, &cursor));)
		spans.items[span->area] = span;
	if (!mt_vec_reserve(&layout->areas, layout->areas.count + spans.count))
		return mt_fail_memory(err);
	side->first_area = (uint32_t)layout->areas.count;
	spans.areas = layout->areas.items + side->first_area;
	footprint->message_bytes =
		options->limits ? options->limits->message_bytes : MT_MESSAGE_MAX;
	if (options->verify)
		ret = lay_out_verified(footprint, &spans, options->memory_bytes, needs, layout,
				       err);
	else
		lay_out_spans(footprint, &spans, options->memory_bytes, needs, plan);
	layout->areas.count += side->areas;
	return ret;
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
