#include "analyze/stats/stored.h"

#include "analyze/stats/analysis.h"
#include "analyze/stats/state.h"
#include "analyze/stats/stored_rows.h"

/* The NICs of a process share the points of its progress, but each keeps this many. */
#define PROGRESS_POINTS_MIN 128

static void share_links(struct mt_analysis *instance, struct mt_analysis *first, size_t nth)
{
	(void)nth;
	((struct stats *)instance)->batch.pool = NULL;
	((struct stats *)instance)->links = ((struct stats *)first)->links;
}

struct mt_by_origin mt_stats_by_origin(void)
{
	return (struct mt_by_origin){ .inner = &mt_stats_analysis, .started = share_links };
}

/* Saves a total, or adds to it what is loaded. */
static void code_total(struct mt_codec *codec, uint64_t *total)
{
	const uint64_t part = mt_code_number(codec, *total, MT_CODED_COUNT_MAX);

	*total += codec->loading ? part : 0;
}

static void code_hist_total(struct mt_codec *codec, struct mt_hist *total)
{
	struct mt_hist part = { 0 };

	mt_code_hist(codec, codec->loading ? &part : total);
	if (!codec->status)
		mt_codec_got(codec, mt_hist_merge(total, &part));
	mt_hist_free(&part);
}

static void code_direction(struct mt_codec *codec, struct mt_summary *summary,
			   enum mt_direction direction)
{
	code_total(codec, &summary->qp_count[direction]);
	code_hist_total(codec, &summary->turns[direction]);
	code_total(codec, &summary->shape->sends[direction]);
	for (size_t facet = 0; facet < MT_FACET_COUNT; facet++)
		code_total(codec, &summary->shape->lacking[direction][facet]);
}

static void code_totals(struct mt_codec *codec, struct mt_summary *summary)
{
	const size_t group = mt_code_begin(codec);
	struct mt_shape_of_work *shape = summary->shape, seen = *shape;

	code_total(codec, &summary->unused_receives);
	code_total(codec, &summary->skewed);
	code_total(codec, &summary->error_count);
	code_total(codec, &summary->flush_count);
	code_hist_total(codec, &summary->clock_errors);
	MT_CODE_FLAGS(codec, &seen.has_host_traffic, &seen.has_dc, &seen.is_replay);
	shape->has_host_traffic |= seen.has_host_traffic;
	shape->has_dc |= seen.has_dc;
	shape->is_replay |= seen.is_replay;
	for (enum mt_direction direction = 0; direction < MT_DIRECTION_COUNT; direction++)
		code_direction(codec, summary, direction);
	mt_code_end(codec, group);
}

/* Each kind is a group, so that more can follow the last. */
static void code_events(struct mt_codec *codec, struct mt_summary *summary)
{
	size_t group = mt_code_begin(codec);

	for (struct mt_loss_tally *total = summary->losses; total < summary->losses + MT_LOSS_COUNT;
	     total++) {
		struct mt_loss_tally first = *total;

		mt_code_text(codec, total->records ? first.text : total->text, sizeof(first.text));
		code_total(codec, &total->records);
		code_total(codec, &total->entries);
	}
	mt_code_end(codec, group);
	group = mt_code_begin(codec);
	for (size_t i = 0; i < MT_WIRE_EVENT_COUNT; i++) {
		code_total(codec, &summary->wire_events[i].count);
		code_total(codec, &summary->wire_events[i].wait_ns);
	}
	mt_code_end(codec, group);
	group = mt_code_begin(codec);
	for (size_t i = 0; i < MT_ASYNC_TYPES; i++)
		code_total(codec, &summary->async_events[i]);
	mt_code_end(codec, group);
}

/* Origins are not loaded in order of time, so the first of a kind may come last. */
static bool add_errors(struct mt_summary *summary, const struct mt_error_tally *like)
{
	struct mt_error ignored;

	if (mt_summary_add_errors(summary, like, &ignored))
		return false;
	for (size_t i = 0; i < summary->errors.count; i++) {
		struct mt_error_tally *tally = &summary->errors.items[i];

		if (!mt_errors_are_alike(tally, like) || like->at_ns >= tally->at_ns)
			continue;
		tally->at_ns = like->at_ns;
		tally->qpn = like->qpn;
		return !mt_origins_intern(&summary->origins, like->origin, &tally->origin,
					  &ignored);
	}
	return true;
}

static void code_errors(struct mt_codec *codec, struct mt_summary *summary,
			const struct mt_origin *origin)
{
	const size_t count = mt_code_length(codec, summary->errors.count, MT_ERROR_KINDS_MAX);

	for (size_t i = 0; i < count; i++) {
		struct mt_error_tally tally = codec->loading ?
						      (struct mt_error_tally){ .origin = origin } :
						      summary->errors.items[i];

		MT_CODE_COUNTS(codec, &tally.count);
		MT_CODE(codec, tally.status, UINT8_MAX);
		MT_CODE_FLAGS(codec, &tally.has_vendor_syndrome);
		MT_CODE(codec, tally.vendor_syndrome, UINT8_MAX);
		MT_CODE(codec, tally.qpn, UINT32_MAX);
		MT_CODE_TIMES(codec, &tally.at_ns);
		if (codec->loading)
			mt_codec_got(codec, add_errors(summary, &tally));
	}
}

static void code_point(struct mt_codec *codec, struct mt_progress_point *point,
		       struct mt_progress_point *before)
{
	before->requests += mt_code_number(codec, point->requests - before->requests, UINT64_MAX);
	before->bytes += mt_code_number(codec, point->bytes - before->bytes, UINT64_MAX);
	*point = (struct mt_progress_point){ before->requests, before->bytes,
					     mt_code_step(codec, point->ns, &before->ns) };
}

static void code_progress(struct mt_codec *codec, struct mt_progress *progress)
{
	struct mt_progress_point before = { 0 };

	MT_CODE_COUNTS(codec, &progress->requests, &progress->bytes, &progress->completions);
	MT_CODE(codec, progress->shift, 52);
	progress->count = (uint32_t)mt_code_length(codec, progress->count, MT_PROGRESS_POINTS);
	for (uint32_t i = 0; i < progress->count; i++)
		code_point(codec, &progress->points[i], &before);
	if (progress->count)
		code_point(codec, &progress->last, &before);
}

static void code_fact(struct mt_codec *codec, struct mt_fact *fact)
{
	char value[sizeof(((struct mt_process_data *)NULL)->command)];
	const size_t count = mt_code_length(codec, fact->count, MT_FACT_VALUES_MAX);

	mt_code_text(codec, fact->name, sizeof(fact->name));
	MT_CODE_FLAGS(codec, &fact->more);
	for (size_t i = 0; i < count && !codec->status; i++) {
		mt_code_text(codec, codec->loading ? value : fact->values[i], sizeof(value));
		if (codec->loading) {
			fact->values[i] = mt_memdup(value, strlen(value) + 1);
			fact->count += mt_codec_got(codec, fact->values[i]);
		}
	}
}

/* Returns its port. */
static uint64_t code_reading(struct mt_codec *codec, uint64_t port,
			     struct mt_counter_reading *reading, size_t names)
{
	port = mt_code_number(codec, port, UINT64_MAX);
	MT_CODE(codec, reading->counter, SIZE_MAX);
	MT_CODE_FLAGS(codec, &reading->has_before, &reading->has_after);
	MT_CODE(codec, reading->before, UINT64_MAX);
	MT_CODE(codec, reading->after, UINT64_MAX);
	mt_codec_check(codec, reading->counter < names);
	return port;
}

static void save_readings(struct mt_codec *codec, const struct mt_environment *environment)
{
	const struct mt_map *readings = &environment->readings;

	mt_code_length(codec, readings->count, SIZE_MAX);
	for (size_t i = 0; i < readings->capacity; i++)
		if (readings->slots[i].value)
			code_reading(codec, readings->slots[i].a, readings->slots[i].value,
				     environment->names.count);
}

static void load_readings(struct mt_codec *codec, struct mt_environment *environment)
{
	for (size_t left = mt_code_length(codec, 0, MT_COUNTER_READINGS_MAX); left; left--) {
		struct mt_counter_reading *reading = calloc(1, sizeof(*reading));
		const uint64_t port =
			mt_codec_got(codec, reading) ?
				code_reading(codec, 0, reading, environment->names.count) :
				0;

		if (codec->status ||
		    !mt_codec_got(codec, mt_map_put(&environment->readings, port, left, reading))) {
			free(reading);
			return;
		}
	}
}

/* It is loaded into an empty one. */
static void code_environment(struct mt_codec *codec, struct mt_environment *environment)
{
	size_t count = mt_code_length(codec, environment->facts.count, MT_FACTS_MAX);

	if (!mt_codec_got(codec, mt_vec_reserve(&environment->facts, count)))
		return;
	environment->facts.count = count;
	for (size_t i = 0; i < count; i++)
		code_fact(codec, &environment->facts.items[i]);
	count = mt_code_length(codec, environment->names.count, MT_COUNTERS_MAX);
	if (!mt_codec_got(codec, mt_vec_reserve(&environment->names, count)))
		return;
	environment->names.count = count;
	for (size_t i = 0; i < count; i++)
		mt_code_text(codec, environment->names.items[i].name,
			     sizeof(environment->names.items[i].name));
	if (codec->loading)
		load_readings(codec, environment);
	else
		save_readings(codec, environment);
}

static void code_link(struct mt_codec *codec, struct mt_link *link)
{
	MT_CODE_COUNTS(codec, &link->requests, &link->bytes, &link->all.requests, &link->all.bytes,
		       &link->all.ns, &link->bulk.requests, &link->bulk.bytes, &link->bulk.ns);
}

static void code_shape(struct mt_codec *codec, struct mt_queue_shape *shape)
{
	MT_CODE_FLAGS(codec, &shape->sends, &shape->receives);
	MT_CODE_COUNTS(codec, &shape->open_batch);
	for (size_t i = 0; i < MT_COUNT(shape->sent); i++)
		MT_CODE(codec, shape->sent[i], UINT64_MAX);
	for (size_t i = 0; i < MT_COUNT(shape->received); i++)
		MT_CODE(codec, shape->received[i], UINT64_MAX);
}

/* What is kept for each queue and each connection of an origin. */
static void code_queues(struct mt_codec *codec, struct stats *stats, const struct mt_part *part,
			const struct mt_origin *origin)
{
	for (size_t i = 0; i < part->queues.count; i++) {
		struct queue_state *state = mt_queue_data(&stats->analysis, part->queues.items[i]);

		if (part->queues.items[i]->origin == origin)
			code_shape(codec, &state->shape);
	}
	if (!mt_codec_got(codec, mt_vec_reserve(stats->links,
						mt_join_connection_count(stats->analysis.join))))
		return;
	for (size_t i = 0; i < part->connections.count; i++)
		if (part->connections.items[i]->queue->origin == origin)
			code_link(codec, &stats->links->items[part->connections.items[i]->index]);
}

/* Halves the points until there are few enough. */
static void thin_out(struct mt_progress *progress, size_t most)
{
	for (; progress->count > most; progress->shift++) {
		progress->count = MT_DIV_UP(progress->count, 2);
		for (uint32_t i = 0; i < progress->count; i++)
			progress->points[i] = progress->points[2 * i];
	}
}

static void save_origin(struct stats *stats, const struct mt_origin *origin,
			const struct mt_part *part, size_t shares, struct mt_codec *codec)
{
	struct mt_rank_state *rank = mt_map_get(&stats->ranks, origin->index, 0);
	struct mt_summary *summary = stats->summary;

	if (!mt_codec_got(codec, mt_sample_batch_flush(&stats->batch)))
		return;
	code_totals(codec, summary);
	code_events(codec, summary);
	code_errors(codec, summary, origin);
	code_environment(codec, &summary->environment);
	if (!mt_code_number(codec, rank != NULL, 1) || !rank)
		return;
	for (size_t i = 0; i < MT_DIRECTION_COUNT; i++) {
		thin_out(&summary->progress[i],
			 MT_MAX(MT_PROGRESS_POINTS / shares, PROGRESS_POINTS_MIN));
		code_progress(codec, &summary->progress[i]);
	}
	code_link(codec, &rank->unconnected);
	code_queues(codec, stats, part, origin);
	mt_rows_save(&stats->tables, rank->row, stats->analysis.join, part, shares, codec);
}

void mt_stats_save(const struct mt_by_origin *by_origin, const struct mt_part *part,
		   struct mt_codec *codec)
{
	const size_t all = mt_code_begin(codec);
	size_t shares = 0;

	for (size_t i = 0; i < part->origins.count; i++) {
		const struct stats *stats =
			(struct stats *)mt_instance_of(by_origin, part->origins.items[i]);

		shares += stats && stats->ranks.count;
	}
	for (size_t i = 0; i < part->origins.count; i++) {
		const struct mt_origin *origin = part->origins.items[i];
		struct stats *stats = (struct stats *)mt_instance_of(by_origin, origin);
		const size_t group = mt_code_begin(codec);

		if (stats)
			save_origin(stats, origin, part, MT_MAX(shares, 1), codec);
		mt_code_end(codec, group);
	}
	mt_code_end(codec, all);
}

static void load_requests(struct mt_stats_loader *loader, const struct mt_origin *origin,
			  const struct mt_part *part, struct mt_codec *codec)
{
	struct stats *stats = (struct stats *)loader->analysis;
	struct mt_rank_state *rank = mt_stats_rank(stats, origin);
	struct mt_progress *progress = calloc(1, sizeof(*progress));
	struct mt_link ignored = { 0 };

	if (mt_codec_got(codec, rank && progress)) {
		for (size_t i = 0; i < MT_DIRECTION_COUNT; i++) {
			code_progress(codec, progress);
			mt_codec_got(codec, mt_progress_sum_add(&loader->progress[i], progress));
		}
		code_link(codec, rank->row ? &rank->unconnected : &ignored);
		code_queues(codec, stats, part, origin);
		mt_rows_load(&stats->tables, rank->row, origin, part, codec);
	}
	free(progress);
}

static void load_origin(struct mt_stats_loader *loader, const struct mt_origin *origin,
			const struct mt_part *part, struct mt_codec *codec)
{
	struct mt_summary *summary = ((struct stats *)loader->analysis)->summary;
	struct mt_environment environment = { 0 };

	code_totals(codec, summary);
	code_events(codec, summary);
	code_errors(codec, summary, origin);
	code_environment(codec, &environment);
	if (!codec->status)
		mt_codec_got(codec, mt_environment_merge(&summary->environment, &environment));
	mt_environment_free(&environment);
	if (mt_code_number(codec, 0, 1))
		load_requests(loader, origin, part, codec);
}

void mt_stats_load(struct mt_stats_loader *loader, const struct mt_part *part,
		   struct mt_codec *codec)
{
	const size_t all = mt_code_begin(codec);

	for (size_t i = 0; i < part->origins.count; i++) {
		const size_t group = mt_code_begin(codec);

		if (mt_filter_figures(loader->analysis->filter, part->origins.items[i]))
			load_origin(loader, part->origins.items[i], part, codec);
		mt_code_end(codec, group);
	}
	mt_code_end(codec, all);
}

static int by_first_time(const void *a, const void *b)
{
	const struct mt_error_tally *left = a, *right = b;

	if (left->at_ns != right->at_ns)
		return left->at_ns < right->at_ns ? -1 : 1;
	return (left->status == MT_STATUS_FLUSH) - (right->status == MT_STATUS_FLUSH);
}

void mt_stats_end_loading(struct mt_stats_loader *loader)
{
	struct mt_summary *summary = ((struct stats *)loader->analysis)->summary;

	for (size_t i = 0; i < MT_DIRECTION_COUNT; i++) {
		mt_progress_sum_finish(&loader->progress[i], &summary->progress[i]);
		free(loader->progress[i].steps.items);
	}
	if (summary->errors.count)
		qsort(summary->errors.items, summary->errors.count, sizeof(struct mt_error_tally),
		      by_first_time);
}
