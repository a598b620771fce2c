/*
 * A request is added to two rows only: its size's and its group's. All others are sums of those.
 * While the groups are all there and exact, the sizes are sums of them too.
 */
#include "analyze/stats/tables.h"

#define BUCKETS_MAX ((32U << 20) / sizeof(uint64_t))

#define CACHED_BYTES (1U << 20)
#define BRIEF_GROUPS_MAX 128

struct key {
	const struct mt_queue *queue; /* NULL for any */
	enum mt_direction direction;
	enum mt_op op;
	uint32_t size_class;
};

static uint64_t key_of(enum mt_direction direction, enum mt_op op, uint32_t size_class)
{
	return (uint64_t)direction << 32 | (uint64_t)op << 8 | size_class;
}

static struct mt_stats_row *find_row(const struct mt_map *map, const struct key *key)
{
	return mt_map_get(map, key->queue ? key->queue->index : 0,
			  key_of(key->direction, key->op, key->size_class));
}

static struct mt_stats_row *push_row(struct mt_stats_rows *rows, const struct mt_stats_row *like)
{
	struct mt_stats_row *row;

	if (!mt_vec_reserve(rows, rows->count + 1))
		return NULL;
	row = malloc(sizeof(*row));
	if (!row)
		return NULL;
	*row = *like;
	rows->items[rows->count++] = row;
	return row;
}

static struct mt_stats_row *new_row(struct mt_tables *tables, struct mt_map *map,
				    struct mt_stats_rows *rows, const struct key *key)
{
	struct mt_stats_row like = { .direction = key->direction,
				     .op = key->op,
				     .size_class = key->size_class };
	struct mt_error ignored;
	struct mt_stats_row *row;

	if (key->queue) {
		like.queue_index = key->queue->index;
		like.qpn = key->queue->number;
		like.generation = key->queue->generation;
		for (size_t i = 0; i < MT_INTERVAL_COUNT; i++)
			like.intervals[i].coarse = tables->coarse;
		if (mt_origins_intern(&tables->summary->origins, key->queue->origin, &like.origin,
				      &ignored))
			return NULL;
	}
	row = push_row(rows, &like);
	if (!row || !mt_map_put(map, row->queue_index,
				key_of(key->direction, key->op, key->size_class), row))
		return NULL;
	return row;
}

static size_t buckets_of(const struct mt_stats_row *row)
{
	size_t count = 0;

	for (size_t i = 0; i < MT_INTERVAL_COUNT; i++)
		count += row->intervals[i].used;
	return count;
}

static bool coarsen_rows(struct mt_tables *tables, const struct mt_stats_rows *rows)
{
	for (size_t i = 0; i < rows->count; i++) {
		for (size_t j = 0; j < MT_INTERVAL_COUNT; j++)
			if (!mt_hist_coarsen(&rows->items[i]->intervals[j], tables->coarse))
				return false;
		tables->bucket_count += buckets_of(rows->items[i]);
	}
	return true;
}

static struct mt_stats_row *size_row(struct mt_tables *tables, enum mt_direction direction,
				     enum mt_op op, uint32_t size_class)
{
	const struct key key = { NULL, direction, op, size_class };
	struct mt_stats_row *row = find_row(&tables->sizes, &key);

	return row ? row : new_row(tables, &tables->sizes, &tables->summary->sizes, &key);
}

bool mt_tables_sum_sizes(struct mt_tables *tables)
{
	const struct mt_stats_rows *groups = &tables->summary->groups;

	for (size_t i = 0; tables->sizes_lack_groups && i < groups->count; i++) {
		const struct mt_stats_row *group = groups->items[i];
		struct mt_stats_row *size =
			size_row(tables, group->direction, group->op, group->size_class);

		if (!size || !mt_row_merge(size, group))
			return false;
	}
	tables->sizes_lack_groups = false;
	return true;
}

static bool keep_to_budget(struct mt_tables *tables)
{
	const size_t budget = tables->summary->to_compare ? BUCKETS_MAX / 2 : BUCKETS_MAX;

	if (mt_likely(tables->bucket_count <= budget) || tables->coarse == MT_HIST_COARSE_MAX)
		return true;
	if (!mt_tables_sum_sizes(tables))
		return false;
	tables->coarse++;
	tables->bucket_count = 0;
	return coarsen_rows(tables, &tables->summary->qps) &&
	       coarsen_rows(tables, &tables->summary->groups);
}

static bool sum_groups(struct mt_tables *tables, bool release)
{
	const struct mt_stats_rows *groups = &tables->summary->groups;

	if (!mt_tables_sum_sizes(tables))
		return false;
	for (size_t i = 0; i < groups->count; i++) {
		struct mt_stats_row *group = groups->items[i];
		struct mt_stats_row *qp = mt_map_get(&tables->qps, group->queue_index,
						     key_of(group->direction, MT_OP_COUNT, 0));

		if (!qp)
			continue;
		tables->bucket_count -= buckets_of(qp);
		if (!mt_row_merge(qp, group))
			return false;
		tables->bucket_count += buckets_of(qp);
		if (release) {
			tables->bucket_count -= buckets_of(group);
			mt_row_free(group);
		}
		if (!keep_to_budget(tables))
			return false;
	}
	return true;
}

/* A table of only some groups would mislead, so past the limit there is none. */
static bool give_up_groups(struct mt_tables *tables)
{
	if (!sum_groups(tables, true))
		return false;
	mt_rows_free(&tables->summary->groups);
	mt_map_free(&tables->groups, NULL);
	tables->summary->groups_cut = true;
	return true;
}

/* The narrowest row that there is room for: the group's, the QP's, or NULL. */
static bool find_narrow_row(struct mt_tables *tables, const struct key *key,
			    struct mt_stats_row **row)
{
	const struct key qp_key = { key->queue, key->direction, MT_OP_COUNT, 0 };
	struct mt_summary *summary = tables->summary;
	/* A brief one has groups for a while too, since a request then goes into one row only. */
	const size_t groups_max = summary->brief ? BRIEF_GROUPS_MAX : MT_GROUP_ROWS_MAX;

	*row = find_row(&tables->groups, key);
	if (*row)
		return true;
	*row = find_row(&tables->qps, &qp_key);
	if (!*row && summary->qps.count == MT_QP_ROWS_MAX) {
		summary->qps_cut = true;
		return true;
	}
	if (!*row)
		*row = new_row(tables, &tables->qps, &summary->qps, &qp_key);
	if (!*row || (summary->groups.count == groups_max && !give_up_groups(tables)))
		return false;
	if (!summary->groups_cut)
		*row = new_row(tables, &tables->groups, &summary->groups, key);
	return *row;
}

static inline const struct mt_map *narrow_rows(const struct mt_tables *tables)
{
	return tables->groups.count ? &tables->groups : &tables->qps;
}

static inline uint64_t narrow_key(const struct mt_tables *tables, const struct mt_sample *sample)
{
	return tables->groups.count ? key_of(sample->direction, sample->op, sample->size_class) :
				      key_of(sample->direction, MT_OP_COUNT, 0);
}

static inline uint32_t narrow_intervals(const struct mt_tables *tables,
					const struct mt_sample *sample)
{
	return tables->sizes_lack_groups || mt_summary_is_comparable(tables->summary) ?
		       sample->intervals :
		       sample->intervals & ~(1U << MT_POST_TO_POST);
}

/* NULL if it has none yet. */
static inline struct mt_stats_row *narrow_row(const struct mt_tables *tables,
					      const struct mt_sample *sample)
{
	return mt_map_get(narrow_rows(tables), sample->queue_index, narrow_key(tables, sample));
}

static inline struct mt_stats_row *known_size_row(const struct mt_tables *tables,
						  const struct mt_sample *sample)
{
	return mt_map_get(&tables->sizes, 0,
			  key_of(sample->direction, sample->op, sample->size_class));
}

bool mt_tables_outgrow_cache(const struct mt_tables *tables)
{
	return narrow_rows(tables)->count * sizeof(struct mt_stats_row) +
		       tables->bucket_count * sizeof(uint64_t) >
	       CACHED_BYTES;
}

void mt_tables_prefetch(const struct mt_tables *tables, const struct mt_sample *far,
			const struct mt_sample *next, const struct mt_sample *near)
{
	const struct mt_stats_row *row = narrow_row(tables, next);

	mt_map_prefetch(narrow_rows(tables), far->queue_index, narrow_key(tables, far));
	if (row)
		mt_row_prefetch(row, narrow_intervals(tables, next));
	row = narrow_row(tables, near);
	if (row)
		mt_row_prefetch_buckets(row, near, narrow_intervals(tables, near));
	/* Of a size's histograms, only this one is wide. */
	row = tables->sizes_lack_groups ? NULL : known_size_row(tables, near);
	if (row)
		mt_row_prefetch_buckets(row, near, near->intervals & 1U << MT_POST_TO_POST);
}

bool mt_tables_add(struct mt_tables *tables, const struct mt_sample *sample,
		   struct mt_rank_row *rank)
{
	const struct key key = { sample->queue, sample->direction, sample->op, sample->size_class };
	struct mt_stats_row *row = narrow_row(tables, sample);
	size_t uncounted = 0;
	uint32_t intervals;

	if (mt_unlikely(!row)) {
		tables->sizes_lack_groups |=
			!tables->summary->qps.count && !tables->summary->groups_cut;
		if (!find_narrow_row(tables, &key, &row))
			return false;
	}
	if (!row || !tables->sizes_lack_groups) {
		struct mt_stats_row *size = size_row(tables, key.direction, key.op, key.size_class);

		if (!size || !mt_row_add(size, sample, sample->intervals, &uncounted))
			return false;
	}
	intervals = narrow_intervals(tables, sample);
	if (row)
		return mt_row_add(row, sample, intervals, &tables->bucket_count) &&
		       keep_to_budget(tables);
	return !rank ||
	       mt_row_add(mt_rank_direction(rank, key.direction), sample, intervals, &uncounted);
}

bool mt_tables_add_row(struct mt_tables *tables, const struct mt_queue *queue,
		       const struct mt_stats_row *from, struct mt_rank_row *rank)
{
	const struct key key = { queue, from->direction, from->op, from->size_class };
	struct mt_summary *summary = tables->summary;
	struct mt_stats_row *row = NULL;

	if (!queue) {
		row = size_row(tables, key.direction, key.op, key.size_class);
		return row && mt_row_merge(row, from);
	}
	if (!mt_tables_sum_sizes(tables) ||
	    (from->op == MT_OP_COUNT && !summary->groups_cut && !give_up_groups(tables)))
		return false;
	if (!find_narrow_row(tables, &key, &row))
		return false;
	if (!row)
		return !rank || mt_row_merge(mt_rank_direction(rank, from->direction), from);
	tables->bucket_count -= buckets_of(row);
	if (!mt_row_merge(row, from))
		return false;
	tables->bucket_count += buckets_of(row);
	return keep_to_budget(tables);
}

static int by_place(const void *a, const void *b)
{
	const struct mt_stats_row *left = *(struct mt_stats_row *const *)a,
				  *right = *(struct mt_stats_row *const *)b;

	if (left->direction != right->direction)
		return left->direction < right->direction ? -1 : 1;
	if (left->queue_index != right->queue_index)
		return left->queue_index < right->queue_index ? -1 : 1;
	if (left->op != right->op)
		return left->op < right->op ? -1 : 1;
	return (int)left->size_class - (int)right->size_class;
}

/* A row is empty if all its WQEs turned out to be aborted. */
static void tidy(struct mt_stats_rows *rows)
{
	size_t kept = 0;

	for (size_t i = 0; i < rows->count; i++) {
		if (rows->items[i]->requests)
			rows->items[kept++] = rows->items[i];
		else
			free(rows->items[i]);
	}
	rows->count = kept;
	if (kept)
		qsort(rows->items, kept, sizeof(struct mt_stats_row *), by_place);
}

static bool sum_sizes(struct mt_summary *summary)
{
	struct mt_stats_row *opcode = NULL;

	mt_rows_free(&summary->opcodes);
	for (enum mt_direction i = 0; i < MT_DIRECTION_COUNT; i++) {
		mt_row_free(&summary->totals[i]);
		summary->totals[i] = (struct mt_stats_row){ .direction = i, .op = MT_OP_COUNT };
	}

	for (size_t i = 0; i < summary->sizes.count; i++) {
		const struct mt_stats_row *size = summary->sizes.items[i];

		if (!opcode || opcode->direction != size->direction || opcode->op != size->op)
			opcode = push_row(&summary->opcodes,
					  &(struct mt_stats_row){ .direction = size->direction,
								  .op = size->op });
		if (!opcode || !mt_row_merge(opcode, size) ||
		    !mt_row_merge(&summary->totals[size->direction], size))
			return false;
	}
	return true;
}

/* Rows from a stored summary may be coarser than the tables' own. */
static double percentile_error(const struct mt_stats_rows *rows, uint32_t coarse)
{
	for (size_t i = 0; i < rows->count; i++)
		for (size_t j = 0; j < MT_INTERVAL_COUNT; j++)
			coarse = MT_MAX(coarse, rows->items[i]->intervals[j].coarse);
	return (1U << coarse) * MT_HIST_ERROR;
}

static bool sort_and_sum(const struct mt_tables *tables)
{
	struct mt_summary *summary = tables->summary;

	tidy(&summary->sizes);
	tidy(&summary->qps);
	tidy(&summary->groups);
	summary->percentile_error = percentile_error(&summary->sizes, 0);
	summary->qp_percentile_error = percentile_error(&summary->qps, tables->coarse);
	return sum_sizes(summary);
}

bool mt_tables_finish(struct mt_tables *tables)
{
	struct mt_summary *summary = tables->summary;

	if (!(summary->brief ? give_up_groups(tables) : sum_groups(tables, false)))
		return false;
	summary->groups_cut &= !summary->brief;
	return sort_and_sum(tables);
}

static void measure_rows(struct mt_tables *tables, const struct mt_stats_rows *rows)
{
	for (size_t i = 0; i < rows->count; i++) {
		tables->bucket_count += buckets_of(rows->items[i]);
		for (size_t j = 0; j < MT_INTERVAL_COUNT; j++)
			tables->coarse =
				MT_MAX(tables->coarse, rows->items[i]->intervals[j].coarse);
	}
}

static bool index_rows(struct mt_map *map, const struct mt_stats_rows *rows)
{
	for (size_t i = 0; i < rows->count; i++) {
		struct mt_stats_row *row = rows->items[i];

		if (!mt_map_put(map, row->queue_index,
				key_of(row->direction, row->op, row->size_class), row))
			return false;
	}
	return true;
}

bool mt_tables_index(struct mt_tables *tables)
{
	measure_rows(tables, &tables->summary->qps);
	measure_rows(tables, &tables->summary->groups);
	return index_rows(&tables->qps, &tables->summary->qps);
}

/* Adds a row of another summary to its like in the map, or as a new one. */
static bool merge_row(struct mt_summary *into, const struct mt_map *map, struct mt_stats_rows *rows,
		      const struct mt_stats_row *from, int64_t later_ns)
{
	struct mt_stats_row *row =
		mt_map_get(map, 0, key_of(from->direction, from->op, from->size_class));
	struct mt_stats_row moved = *from;
	struct mt_error ignored;

	mt_period_move(&moved.period, later_ns, into->timebase_count);
	if (!row)
		row = push_row(
			rows,
			&(struct mt_stats_row){
				.queue_index =
					from->origin ? from->queue_index + into->queue_count : 0,
				.qpn = from->qpn,
				.generation = from->generation,
				.qp_type = from->qp_type,
				.qp_type_guessed = from->qp_type_guessed,
				.peer_queue_index = from->peer_queue_index + into->queue_count,
				.peer_qpn = from->peer_qpn,
				.direction = from->direction,
				.op = from->op,
				.size_class = from->size_class,
			});
	return row && mt_row_merge(row, &moved) &&
	       (!from->peer ||
		!mt_origins_intern(&into->origins, from->peer, &row->peer, &ignored)) &&
	       (!from->origin ||
		!mt_origins_intern(&into->origins, from->origin, &row->origin, &ignored));
}

bool mt_tables_merge(struct mt_summary *into, const struct mt_summary *from, int64_t later_ns)
{
	const struct mt_map none = { 0 };
	struct mt_tables tables = { .summary = into };
	bool ok = index_rows(&tables.sizes, &into->sizes);

	for (size_t i = 0; ok && i < from->sizes.count; i++)
		ok = merge_row(into, &tables.sizes, &into->sizes, from->sizes.items[i], later_ns);
	into->qps_cut |= from->qps_cut || into->qps.count + from->qps.count > MT_QP_ROWS_MAX;
	for (size_t i = 0; ok && i < from->qps.count && into->qps.count < MT_QP_ROWS_MAX; i++)
		ok = merge_row(into, &none, &into->qps, from->qps.items[i], later_ns);
	into->groups_cut |=
		from->groups_cut || into->groups.count + from->groups.count > MT_GROUP_ROWS_MAX;
	if (into->groups_cut)
		mt_rows_free(&into->groups);
	for (size_t i = 0; ok && !into->groups_cut && i < from->groups.count; i++)
		ok = merge_row(into, &none, &into->groups, from->groups.items[i], later_ns);
	measure_rows(&tables, &into->qps);
	measure_rows(&tables, &into->groups);
	/* The copy of a summary that is still being gathered is summed by its analysis. */
	ok = ok && keep_to_budget(&tables) && (!from->concluded || sort_and_sum(&tables));
	mt_tables_free(&tables);
	return ok;
}

void mt_tables_shift(struct mt_summary *summary, int64_t later_ns)
{
	const struct mt_stats_rows *const tables[] = { &summary->sizes, &summary->qps,
						       &summary->groups };

	for (size_t table = 0; table < MT_COUNT(tables); table++)
		for (size_t i = 0; i < tables[table]->count; i++)
			mt_period_move(&tables[table]->items[i]->period, later_ns, 0);
}

void mt_tables_free(struct mt_tables *tables)
{
	mt_map_free(&tables->sizes, NULL);
	mt_map_free(&tables->qps, NULL);
	mt_map_free(&tables->groups, NULL);
}

void mt_rows_free(struct mt_stats_rows *rows)
{
	for (size_t i = 0; i < rows->count; i++) {
		mt_row_free(rows->items[i]);
		free(rows->items[i]);
	}
	free(rows->items);
	*rows = (struct mt_stats_rows){ 0 };
}
