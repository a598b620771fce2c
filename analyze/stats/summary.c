#include "analyze/stats/summary.h"

#include "analyze/stats/progress.h"
#include "analyze/stats/shape.h"
#include "analyze/stats/tables.h"

struct mt_summary *mt_summary_new(bool to_compare)
{
	struct mt_summary *summary = calloc(1, sizeof(*summary));

	if (!summary)
		return NULL;
	summary->to_compare = summary->brief = to_compare;
	summary->progress = calloc(MT_DIRECTION_COUNT, sizeof(*summary->progress));
	summary->shape = calloc(1, sizeof(*summary->shape));
	if (summary->progress && summary->shape)
		return summary;
	mt_summary_free(summary);
	return NULL;
}

int mt_summary_add_errors(struct mt_summary *summary, const struct mt_error_tally *like,
			  struct mt_error *err)
{
	struct mt_error_tally *tally;

	for (size_t i = 0; i < summary->errors.count; i++) {
		tally = &summary->errors.items[i];
		if (mt_errors_are_alike(tally, like)) {
			tally->count += like->count;
			return 0;
		}
	}
	if (summary->errors.count == MT_ERROR_KINDS_MAX)
		return 0;
	tally = mt_vec_push(&summary->errors);
	if (!tally)
		return mt_fail_memory(err);
	*tally = *like;
	return mt_origins_intern(&summary->origins, like->origin, &tally->origin, err);
}

/* Makes its times count from an earlier start. */
static void move_start(struct mt_summary *summary, uint64_t start_ns)
{
	const int64_t later_ns =
		summary->start_ns ? mt_time_clamp((int64_t)(summary->start_ns - start_ns)) : 0;

	summary->start_ns = start_ns;
	mt_tables_shift(summary, later_ns);
	mt_ranks_shift(&summary->ranks, later_ns);
	for (size_t i = 0; i < MT_DIRECTION_COUNT; i++)
		mt_progress_shift(&summary->progress[i], later_ns);
	for (size_t i = 0; i < summary->errors.count; i++)
		summary->errors.items[i].at_ns =
			mt_time_shift(summary->errors.items[i].at_ns, later_ns);
}

static int merge_errors(struct mt_summary *into, const struct mt_summary *from, int64_t later_ns,
			struct mt_error *err)
{
	int ret = 0;

	into->error_count += from->error_count;
	into->flush_count += from->flush_count;
	for (size_t i = 0; i < from->errors.count && !ret; i++) {
		struct mt_error_tally tally = from->errors.items[i];

		tally.at_ns = mt_time_shift(tally.at_ns, later_ns);
		ret = mt_summary_add_errors(into, &tally, err);
	}
	return ret;
}

static void merge_events(struct mt_summary *into, const struct mt_summary *from)
{
	for (size_t i = 0; i < MT_LOSS_COUNT; i++) {
		if (!into->losses[i].records)
			mt_copy_text(into->losses[i].text, sizeof(into->losses[i].text),
				     from->losses[i].text);
		into->losses[i].records += from->losses[i].records;
		into->losses[i].entries += from->losses[i].entries;
	}
	for (size_t i = 0; i < MT_WIRE_EVENT_COUNT; i++) {
		into->wire_events[i].count += from->wire_events[i].count;
		into->wire_events[i].wait_ns += from->wire_events[i].wait_ns;
	}
	for (size_t i = 0; i < MT_ASYNC_TYPES; i++)
		into->async_events[i] += from->async_events[i];
}

int mt_summary_merge(struct mt_summary *into, const struct mt_summary *from, struct mt_error *err)
{
	int64_t later_ns;
	bool ok;

	if (from->start_ns && (!into->start_ns || from->start_ns < into->start_ns))
		move_start(into, from->start_ns);
	later_ns = from->start_ns ? mt_time_clamp((int64_t)(from->start_ns - into->start_ns)) : 0;
	ok = mt_tables_merge(into, from, later_ns) && mt_ranks_merge(into, from, later_ns) &&
	     mt_shape_merge(into->shape, from->shape, into->queue_count) &&
	     mt_environment_merge(&into->environment, &from->environment) &&
	     mt_environment_finish(&into->environment) &&
	     mt_hist_merge(&into->clock_errors, &from->clock_errors);
	for (size_t i = 0; i < MT_DIRECTION_COUNT; i++) {
		into->qp_count[i] += from->qp_count[i];
		mt_progress_merge(&into->progress[i], &from->progress[i], later_ns);
		ok = ok && mt_hist_merge(&into->turns[i], &from->turns[i]);
	}
	into->clock_error_ns = mt_hist_percentile(&into->clock_errors, 50);
	into->unused_receives += from->unused_receives;
	into->skewed += from->skewed;
	into->concluded |= from->concluded;
	into->queue_count += from->queue_count;
	into->timebase_count += from->timebase_count;
	mt_join_notes_merge(&into->notes, &from->notes);
	merge_events(into, from);
	return ok ? merge_errors(into, from, later_ns, err) : mt_fail_memory(err);
}

void mt_summary_free(struct mt_summary *summary)
{
	if (!summary)
		return;
	mt_hist_free(&summary->clock_errors);
	for (size_t i = 0; i < MT_DIRECTION_COUNT; i++) {
		mt_row_free(&summary->totals[i]);
		mt_hist_free(&summary->turns[i]);
	}
	mt_rows_free(&summary->opcodes);
	mt_rows_free(&summary->sizes);
	mt_rows_free(&summary->qps);
	mt_rows_free(&summary->groups);
	mt_ranks_free(&summary->ranks);
	free(summary->errors.items);
	mt_environment_free(&summary->environment);
	mt_origins_free(&summary->origins);
	if (summary->shape)
		mt_shape_free(summary->shape);
	free(summary->shape);
	free(summary->progress);
	free(summary);
}

enum mt_direction mt_summary_direction(const struct mt_summary *summary)
{
	if (summary->totals[MT_SENT].requests)
		return MT_SENT;
	if (summary->totals[MT_ON_WIRE].requests)
		return MT_ON_WIRE;
	return summary->totals[MT_RECEIVED].requests ? MT_RECEIVED : MT_SENT;
}

bool mt_summary_incomplete(const struct mt_summary *summary)
{
	return summary->notes.losses || summary->notes.compressed_cqes ||
	       summary->notes.evicted_requests;
}

bool mt_summary_has_covering(const struct mt_summary *summary)
{
	for (size_t i = 0; i < summary->sizes.count; i++)
		if (mt_row_is_covering(summary->sizes.items[i]))
			return true;
	return false;
}
