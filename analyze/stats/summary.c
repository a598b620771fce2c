#include "analyze/stats/summary.h"

#include "analyze/stats/progress.h"
#include "analyze/stats/shape.h"
#include "analyze/stats/tables.h"
#include "decode/mark.h"
#include "decode/replay_mark.h"

struct queue_state {
	int64_t last_post_ns, last_done_ns;
	uint32_t since_done; /* requests */
	bool has_posted, has_done;
	bool in_batch;
	bool counted[MT_DIRECTION_COUNT];
};

struct mt_gathering {
	struct mt_tables tables;
	MT_VEC(struct queue_state) queues;
	struct mt_hist clock_errors;
	bool knows_depth;
	bool own_wr_ids[MT_ORIGINS_MAX]; /* by origin: it posted one that is not a replay's */
};

int mt_summary_new(const struct mt_join_options *options, struct mt_summary **result,
		   struct mt_error *err)
{
	struct mt_summary *summary = calloc(1, sizeof(*summary));

	if (!summary)
		return mt_fail_memory(err);
	summary->progress = calloc(MT_DIRECTION_COUNT, sizeof(*summary->progress));
	summary->shape = calloc(1, sizeof(*summary->shape));
	summary->gathering = calloc(1, sizeof(*summary->gathering));
	if (!summary->progress || !summary->shape || !summary->gathering) {
		mt_summary_free(summary);
		return mt_fail_memory(err);
	}
	for (size_t i = 0; i < MT_DIRECTION_COUNT; i++)
		summary->totals[i] = (struct mt_stats_row){ .direction = (enum mt_direction)i,
							    .op = MT_OP_COUNT };
	summary->gathering->tables.summary = summary;
	/* With such a filter a request is shown only as it retires, when the queue has moved on. */
	summary->gathering->knows_depth =
		!options->filter || !mt_filter_needs_outcome(options->filter);
	*result = summary;
	return 0;
}

static int tally_error(struct mt_summary *summary, const struct mt_entry *entry,
		       struct mt_error_tally like, struct mt_error *err)
{
	struct mt_error_tally *tally;

	if (like.status == MT_STATUS_FLUSH)
		summary->flush_count++;
	else
		summary->error_count++;
	for (size_t i = 0; i < summary->errors.count; i++) {
		tally = &summary->errors.items[i];
		if (tally->status == like.status &&
		    tally->vendor_syndrome == like.vendor_syndrome &&
		    tally->has_vendor_syndrome == like.has_vendor_syndrome) {
			tally->count++;
			return 0;
		}
	}
	if (summary->errors.count == MT_ERROR_KINDS_MAX)
		return 0;
	tally = mt_vec_push(&summary->errors);
	if (!tally)
		return mt_fail_memory(err);
	*tally = like;
	tally->count = 1;
	tally->at_ns = entry->at_ns;
	return mt_origins_intern(&summary->origins, entry->record->origin, &tally->origin, err);
}

static int on_completion(struct mt_summary *summary, const struct mt_entry *entry,
			 struct mt_error *err)
{
	const struct mt_completion *completion = &entry->completion;
	const struct mt_error_tally like = {
		.status = completion->status,
		.has_vendor_syndrome = completion->traits & MT_CQE_ERROR,
		.vendor_syndrome = completion->vendor_syndrome,
		.qpn = completion->traits & MT_CQE_HAS_QUEUE ? completion->qpn : MT_NO_NUMBER,
	};

	if (!(completion->traits & (MT_CQE_ERROR | MT_CQE_SIGNATURE)))
		return 0;
	return tally_error(summary, entry, like, err);
}

static int on_error_line(struct mt_summary *summary, const struct mt_entry *entry,
			 struct mt_error *err)
{
	struct mt_error_tally like = { .status = MT_STATUS_NONE, .qpn = entry->record->number };
	struct mt_error_line_data line;

	mt_record_get(entry->record, &line, sizeof(line));
	if (line.flags & MT_LINE_HAS_STATUS)
		like.status = line.status;
	else if (line.flags & MT_LINE_HAS_SYNDROME)
		like.status = mt_status_from_syndrome(line.syndrome);
	like.has_vendor_syndrome = line.flags & MT_LINE_HAS_VENDOR;
	like.vendor_syndrome = line.vendor_syndrome;
	return tally_error(summary, entry, like, err);
}

/* A request from packets has no completion to carry its status. */
static int on_wire_message(struct mt_summary *summary, const struct mt_entry *entry,
			   struct mt_error *err)
{
	struct mt_error_tally like = { .qpn = entry->record->number };
	struct mt_entry ended = *entry;

	if (!mt_wire_failure(entry, &like.status, &ended.at_ns))
		return 0;
	return tally_error(summary, &ended, like, err);
}

static void on_loss(struct mt_summary *summary, const struct mt_record *record)
{
	struct mt_loss_tally *tally;
	struct mt_loss_data loss;

	mt_record_get(record, &loss, sizeof(loss));
	tally = &summary->losses[loss.cause < MT_LOSS_COUNT ? loss.cause : 0];
	if (!tally->records++)
		mt_copy_text(tally->text, sizeof(tally->text), loss.text);
	tally->entries += loss.entries;
}

static void on_wire_event(struct mt_summary *summary, const struct mt_record *record)
{
	struct mt_wire_event_data event;

	mt_record_get(record, &event, sizeof(event));
	if (event.event && event.event < MT_WIRE_EVENT_COUNT) {
		summary->wire_events[event.event].count++;
		summary->wire_events[event.event].wait_ns += event.wait_ns;
	}
}

static int on_object(struct mt_summary *summary, const struct mt_record *record,
		     struct mt_error *err)
{
	struct mt_async_data async;
	struct mt_clock_data clock;
	bool ok = true;

	if (record->kind == MT_LOSS) {
		on_loss(summary, record);
	} else if (record->kind == MT_ASYNC_EVENT) {
		mt_record_get(record, &async, sizeof(async));
		summary->async_events[MT_MIN(async.type, MT_ASYNC_TYPES - 1)]++;
	} else if (record->kind == MT_CLOCK) {
		mt_record_get(record, &clock, sizeof(clock));
		ok = mt_hist_add(&summary->gathering->clock_errors,
				 MT_MIN(clock.error_ns, (uint64_t)MT_NS_PER_S));
	} else {
		ok = mt_environment_add(&summary->environment, record);
	}
	return ok ? 0 : mt_fail_memory(err);
}

static int on_entry(void *arg, const struct mt_entry *entry, struct mt_error *err)
{
	const struct mt_record *record = entry->record;

	if (!mt_kind_is_entry(record->kind))
		return on_object(arg, record, err);
	if (record->kind == MT_ERROR_LINE)
		return on_error_line(arg, entry, err);
	if (record->kind == MT_WIRE_MESSAGE)
		return on_wire_message(arg, entry, err);
	if (record->kind == MT_WIRE_EVENT)
		on_wire_event(arg, record);
	return entry->role == MT_COMPLETES ? on_completion(arg, entry, err) : 0;
}

/* A program's own wr_id may look like a mark by chance, but a replay's all have its tag. */
static bool is_marked(const struct mt_summary *summary, const struct mt_request *request,
		      enum mt_replay_mark mark)
{
	return summary->to_compare &&
	       !summary->gathering->own_wr_ids[request->queue->origin->index] &&
	       mt_replay_marks(request->posting) & mark;
}

static int on_posted(void *arg, struct mt_request *request, struct mt_error *err)
{
	const struct mt_summary *summary = arg;

	if (request->posting && !mt_is_replay_wr_id(request->posting->wr_id))
		summary->gathering->own_wr_ids[request->queue->origin->index] = true;
	if (!summary->gathering->knows_depth || !request->posting ||
	    mt_request_direction(request) != MT_SENT ||
	    is_marked(summary, request, MT_MARK_STAND_IN))
		return 0;
	if (!mt_tables_add_depth(&summary->gathering->tables, request,
				 MT_MAX(request->queue->sends_pending, 1)))
		return mt_fail_memory(err);
	return 0;
}

/* A QP's sends retire in the order of their posts, so gaps can be taken as they do. */
static void take_gap(struct queue_state *state, struct mt_sample *sample)
{
	if (sample->direction == MT_RECEIVED || sample->post_ns == MT_NO_TIME)
		return;
	if (!state->in_batch) {
		if (state->has_posted && sample->post_ns >= state->last_post_ns)
			sample->intervals[MT_POST_TO_POST] =
				(int64_t)(((uint64_t)sample->post_ns -
					   (uint64_t)state->last_post_ns) &
					  INT64_MAX);
		state->last_post_ns = sample->post_ns;
		state->has_posted = true;
	}
	state->in_batch = sample->batched && !sample->ends_batch;
}

static bool take_turn(struct mt_summary *summary, struct queue_state *state,
		      const struct mt_sample *sample)
{
	int64_t turn_ns;

	if (sample->done_ns == MT_NO_TIME || sample->start_ns == MT_NO_TIME)
		return true;
	state->since_done += state->since_done < UINT32_MAX;
	if (!sample->own_time)
		return true;
	turn_ns = sample->done_ns - sample->start_ns;
	if (state->has_done)
		turn_ns = MT_MIN(turn_ns,
				 (sample->done_ns - state->last_done_ns) / state->since_done);
	state->last_done_ns = sample->done_ns;
	state->since_done = 0;
	state->has_done = true;
	return mt_hist_add(&summary->turns[sample->direction], (uint64_t)MT_MAX(turn_ns, 0));
}

static int on_retired(void *arg, struct mt_request *request, struct mt_error *err)
{
	struct mt_summary *summary = arg;
	struct mt_gathering *gathering = summary->gathering;
	struct queue_state *state;
	struct mt_sample sample;

	if (request->outcome == MT_ABORTED || is_marked(summary, request, MT_MARK_STAND_IN))
		return 0;
	if (mt_request_direction(request) == MT_RECEIVED &&
	    (request->outcome != MT_COMPLETED || request->status == MT_STATUS_FLUSH)) {
		summary->unused_receives += request->outcome != MT_LOST;
		return 0;
	}
	if (!mt_vec_reserve(&gathering->queues, (size_t)request->queue->index + 1))
		return mt_fail_memory(err);
	state = &gathering->queues.items[request->queue->index];
	mt_sample_take(&sample, request);
	if (is_marked(summary, request, MT_MARK_SIGNAL_ADDED))
		sample.traits &= ~(uint32_t)MT_WQE_SIGNALED;
	take_gap(state, &sample);
	summary->qp_count[sample.direction] += !state->counted[sample.direction];
	state->counted[sample.direction] = true;
	summary->skewed += sample.skewed;
	mt_progress_add(&summary->progress[sample.direction], &sample);
	if (!take_turn(summary, state, &sample) || !mt_tables_add(&gathering->tables, &sample) ||
	    !mt_shape_add(summary->shape, &sample))
		return mt_fail_memory(err);
	return 0;
}

struct mt_join_hooks mt_summary_hooks(struct mt_summary *summary)
{
	return (struct mt_join_hooks){
		.entry = on_entry, .posted = on_posted, .retired = on_retired, .arg = summary
	};
}

static void take_types(const struct mt_stats_rows *rows, const struct mt_join *join)
{
	for (size_t i = 0; i < rows->count; i++) {
		const struct mt_queue *queue = mt_join_queue(join, rows->items[i]->queue_index);

		rows->items[i]->qp_type = queue->type;
		rows->items[i]->qp_type_guessed = queue->type_guessed;
	}
}

static void free_gathering(struct mt_summary *summary)
{
	struct mt_gathering *gathering = summary->gathering;

	if (!gathering)
		return;
	mt_tables_free(&gathering->tables);
	mt_hist_free(&gathering->clock_errors);
	free(gathering->queues.items);
	free(gathering);
	summary->gathering = NULL;
}

int mt_summary_finish(struct mt_summary *summary, const struct mt_join *join, struct mt_error *err)
{
	if (!mt_tables_finish(&summary->gathering->tables) ||
	    !mt_shape_finish(summary->shape, join) || !mt_environment_finish(&summary->environment))
		return mt_fail_memory(err);
	take_types(&summary->qps, join);
	take_types(&summary->groups, join);
	summary->notes = *mt_join_notes(join);
	summary->clock_error_ns = mt_hist_percentile(&summary->gathering->clock_errors, 50);
	free_gathering(summary);
	return 0;
}

void mt_summary_free(struct mt_summary *summary)
{
	if (!summary)
		return;
	free_gathering(summary);
	for (size_t i = 0; i < MT_DIRECTION_COUNT; i++) {
		mt_row_free(&summary->totals[i]);
		mt_hist_free(&summary->turns[i]);
	}
	mt_rows_free(&summary->opcodes);
	mt_rows_free(&summary->sizes);
	mt_rows_free(&summary->qps);
	mt_rows_free(&summary->groups);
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
