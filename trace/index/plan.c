/*
 * A block is read exactly if it is irregular, may have a selected entry, or ends a selected
 * request. The blocks that some queue holds at its start are read to catch up. All others are
 * skipped.
 */
#include "trace/index/plan.h"

/* Both ends are included. */
struct span {
	uint64_t from_ns, to_ns;
};

struct plan {
	const struct mt_block_selection *selection;
	struct span window; /* in host times */
	/*
	 * Requests are numbered in the merged order of all files. So wherever in that order a
	 * selected one may be posted, every file has to be read.
	 */
	MT_VEC(struct span) posting;
	bool out_of_memory;
};

static uint64_t later_by(uint64_t ns, uint64_t more_ns)
{
	return ns + MT_MIN(more_ns, UINT64_MAX - ns);
}

/* False if another file has claimed the key. */
static bool claim(struct mt_map *claims, uint64_t what, uint64_t key, struct mt_index *index)
{
	const struct mt_index *other = mt_map_get(claims, what, key);

	return other ? other == index : mt_map_put(claims, what, key, index);
}

/*
 * A process or a rank in two files continues its queues, or repeats its records, perhaps scrubbed.
 * An imported log may repeat any other file's.
 */
static bool are_independent(struct mt_index *indexes, size_t count)
{
	struct mt_map claims = { 0 };
	bool ok = true;

	for (struct mt_index *index = indexes; ok && index < indexes + count; index++) {
		for (uint32_t i = 0; ok && i < index->origins.count; i++) {
			const struct mt_origin origin = mt_index_origin(index, i);

			ok = (origin.method == MT_BY_RINGS || origin.method == MT_BY_DEBUG_LOG) &&
			     !(origin.flags & MT_UPTIME) &&
			     claim(&claims, 0,
				   origin.instance ^ mt_mix64(origin.pid) ^
					   mt_hash(origin.host, strlen(origin.host), 0),
				   index) &&
			     (origin.rank == MT_NO_RANK ?
				      claim(&claims, 1, origin.pid, index) :
				      claim(&claims, 2, (uint32_t)origin.rank, index));
		}
	}
	mt_map_free(&claims, NULL);
	return ok;
}

static bool can_skip(struct mt_index *indexes, size_t count,
		     const struct mt_block_selection *selection)
{
	uint64_t pending_bytes = 0;
	uint32_t flags = 0;

	for (size_t i = 0; i < count; i++) {
		flags |= indexes[i].flags;
		pending_bytes +=
			indexes[i].pending * (selection->request_bytes + indexes[i].entry_bytes);
	}
	return mt_can_skip_blocks(selection, flags) &&
	       pending_bytes <= selection->pending_bytes_max &&
	       (count == 1 || are_independent(indexes, count));
}

/* What comes before the start counts as being at it. */
static struct span window_of(const struct mt_index *indexes, size_t count,
			     const struct mt_block_selection *selection)
{
	uint64_t start_ns = UINT64_MAX;

	for (size_t i = 0; i < count; i++)
		if (indexes[i].start_ns)
			start_ns = MT_MIN(start_ns, indexes[i].start_ns);
	return (struct span){ selection->from_ns ? later_by(start_ns, selection->from_ns) : 0,
			      later_by(start_ns, selection->to_ns) };
}

static bool is_in_window(const struct plan *plan, const struct mt_indexed_block *block)
{
	return block->earliest_ns <= plan->window.to_ns && block->latest_ns >= plan->window.from_ns;
}

static void add_posting(struct plan *plan, uint64_t from_ns, uint64_t to_ns)
{
	struct span *span = mt_vec_push(&plan->posting);

	if (span)
		*span = (struct span){ from_ns, to_ns };
	plan->out_of_memory |= !span;
}

/* Each block in which requests that this one ends were posted, and then NULL. Start *at as 0. */
static struct mt_indexed_block *next_retired(const struct mt_index *index,
					     struct mt_indexed_block *block, size_t *at)
{
	struct mt_item item;

	while (mt_item_next(index->items.items + block->items_at,
			    block->items_end - block->items_at, at, &item))
		if (item.type == MT_ITEM_RETIRES)
			return block - mt_le32(item.data);
	return NULL;
}

static void choose_window(struct plan *plan, struct mt_index *index)
{
	const bool follows = plan->selection->follows_requests;

	for (size_t i = 0; i < index->blocks.count; i++) {
		struct mt_indexed_block *block = &index->blocks.items[i];
		const struct mt_indexed_block *posted;

		if (is_in_window(plan, block)) {
			block->use = MT_USE_EXACTLY;
			index->needs_end |= follows && block->held_until == MT_HELD_TO_THE_END;
			add_posting(plan, plan->window.from_ns,
				    MT_MIN(later_by(plan->window.to_ns, block->lag_ns),
					   block->order_to_ns));
		}
		for (size_t at = 0; follows && (posted = next_retired(index, block, &at));)
			if (is_in_window(plan, posted))
				block->use = MT_USE_EXACTLY;
	}
}

/* Whether a request that was posted at any time may be selected as this block ends it. */
static bool selects_by_end(const struct plan *plan, const struct mt_indexed_block *block)
{
	if (plan->selection->only_failures)
		return block->flags & MT_BLOCK_HAS_FAILURE;
	return plan->selection->receives_by_completion &&
	       block->latest_ns >= plan->window.from_ns &&
	       block->received_from_ns <= plan->window.to_ns;
}

/*
 * Such a request was posted in that block or in one that it names. An irregular block can also end
 * one that an earlier irregular block posted, or named as it lost track; or one that the index
 * never saw end.
 */
static void choose_by_ends(struct plan *plan, struct mt_index *index)
{
	bool precedes_irregular = false;

	for (size_t i = index->blocks.count; i--;) {
		struct mt_indexed_block *block = &index->blocks.items[i], *posted = block;
		const bool is_irregular = block->flags & MT_BLOCK_IRREGULAR;

		if (!selects_by_end(plan, block) &&
		    !(precedes_irregular &&
		      (is_irregular || block->held_until == MT_HELD_TO_THE_END)))
			continue;
		precedes_irregular |= is_irregular;
		for (size_t at = 0; posted; posted = next_retired(index, block, &at)) {
			posted->use = MT_USE_EXACTLY;
			add_posting(plan, posted->order_from_ns, posted->order_to_ns);
		}
	}
}

static int by_start(const void *a, const void *b)
{
	const struct span *left = a, *right = b;

	return (left->from_ns > right->from_ns) - (left->from_ns < right->from_ns);
}

/* Leaves the spans in order, and apart. */
static void unite_postings(struct plan *plan)
{
	struct span *spans = plan->posting.items;
	size_t last = 0;

	if (!plan->posting.count)
		return;
	qsort(spans, plan->posting.count, sizeof(*spans), by_start);
	for (size_t i = 1; i < plan->posting.count; i++) {
		if (spans[i].from_ns <= spans[last].to_ns)
			spans[last].to_ns = MT_MAX(spans[last].to_ns, spans[i].to_ns);
		else
			spans[++last] = spans[i];
	}
	plan->posting.count = last + 1;
}

/* An analysis may also look at the queues of another file when a selected request is posted. */
static void choose_beside_postings(const struct plan *plan, struct mt_index *index)
{
	const struct span *spans = plan->posting.items;
	size_t next = 0;

	for (size_t i = 0; i < index->blocks.count; i++) {
		struct mt_indexed_block *block = &index->blocks.items[i];

		while (next < plan->posting.count && spans[next].to_ns < block->order_from_ns)
			next++;
		if (next < plan->posting.count && spans[next].from_ns <= block->order_to_ns)
			block->use = MT_USE_EXACTLY;
	}
	index->needs_end |= plan->posting.count &&
			    spans[plan->posting.count - 1].to_ns >=
				    index->blocks.items[index->blocks.count - 1].order_to_ns;
}

/* Returns whether any block is skipped. */
static bool choose_held(struct mt_index *index)
{
	uint64_t next_exact = index->needs_end ? index->blocks.count : UINT64_MAX;
	bool skips = false;

	/* The loss that ends a cut trace has the origin of its last record. */
	if (index->is_cut)
		index->blocks.items[index->blocks.count - 1].use = MT_USE_EXACTLY;
	for (size_t i = index->blocks.count; i--;) {
		struct mt_indexed_block *block = &index->blocks.items[i];

		if (block->flags & MT_BLOCK_IRREGULAR)
			block->use = MT_USE_EXACTLY;
		if (block->use == MT_USE_EXACTLY)
			next_exact = i;
		else if (block->held_until >= next_exact)
			block->use = MT_USE_TO_CATCH_UP;
		skips |= block->use == MT_USE_STAND_INS;
	}
	return skips;
}

bool mt_index_plan(struct mt_index *indexes, size_t count,
		   const struct mt_block_selection *selection)
{
	struct plan plan = { .selection = selection,
			     .window = window_of(indexes, count, selection) };
	bool skips = false;

	if (!can_skip(indexes, count, selection))
		return false;
	for (size_t i = 0; i < count; i++) {
		choose_by_ends(&plan, &indexes[i]);
		if (!selection->only_failures)
			choose_window(&plan, &indexes[i]);
	}
	unite_postings(&plan);
	for (size_t i = 0; i < count; i++) {
		if (count > 1)
			choose_beside_postings(&plan, &indexes[i]);
		skips |= choose_held(&indexes[i]);
	}
	free(plan.posting.items);
	return skips && !plan.out_of_memory;
}
