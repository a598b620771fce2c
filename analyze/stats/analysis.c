#include "analyze/stats/analysis.h"

#include "analyze/stats/progress.h"
#include "analyze/stats/state.h"
#include "decode/mark.h"
#include "decode/path_class.h"
#include "decode/replay_mark.h"

#define FASTEST_LINK_MBPS 800000

static int start(void *self, struct mt_error *err)
{
	struct stats *stats = self;
	const struct mt_stats_options *given = stats->analysis.arg;
	const struct mt_stats_options options = given ? *given : (struct mt_stats_options){ 0 };

	stats->links = &stats->own_links;
	stats->tables.summary = stats->summary = mt_summary_new(options.to_compare);
	if (!stats->summary)
		return mt_fail_memory(err);
	stats->summary->brief |= options.brief;
	stats->batch.add = mt_stats_add_samples;
	stats->batch.arg = stats;
	stats->batch.pool = stats->analysis.pool;
	/* With such a filter a request is shown only as it retires, when the queue has moved on. */
	stats->knows_depth = !mt_filter_needs_outcome(stats->analysis.filter);
	return 0;
}

static int tally_error(struct stats *stats, const struct mt_entry *entry,
		       struct mt_error_tally like, struct mt_error *err)
{
	struct mt_summary *summary = stats->summary;

	if (!mt_sample_batch_flush(&stats->batch))
		return mt_fail_memory(err);
	if (like.status == MT_STATUS_FLUSH)
		summary->flush_count++;
	else
		summary->error_count++;
	like.count = 1;
	like.origin = entry->record->origin;
	like.at_ns = entry->at_ns;
	return mt_summary_add_errors(summary, &like, err);
}

static int on_failure(struct stats *stats, const struct mt_entry *entry, struct mt_error *err)
{
	const struct mt_completion *completion = &entry->completion;
	const struct mt_error_tally like = {
		.status = completion->status,
		.has_vendor_syndrome = completion->traits & MT_CQE_ERROR,
		.vendor_syndrome = completion->vendor_syndrome,
		.qpn = completion->traits & MT_CQE_HAS_QUEUE ? completion->qpn : MT_NO_NUMBER,
	};

	return tally_error(stats, entry, like, err);
}

static int on_error_line(struct stats *stats, const struct mt_entry *entry, struct mt_error *err)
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
	return tally_error(stats, entry, like, err);
}

/* A request from packets has no completion to carry its status. */
static int on_wire_message(struct stats *stats, const struct mt_entry *entry, struct mt_error *err)
{
	struct mt_error_tally like = { .qpn = entry->record->number };
	struct mt_entry ended = *entry;

	if (!mt_wire_failure(entry, &like.status, &ended.at_ns))
		return 0;
	return tally_error(stats, &ended, like, err);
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
	bool ok = true;

	if (record->kind == MT_LOSS) {
		on_loss(summary, record);
	} else if (record->kind == MT_ASYNC_EVENT) {
		mt_record_get(record, &async, sizeof(async));
		summary->async_events[MT_MIN(async.type, MT_ASYNC_TYPES - 1)]++;
	} else {
		ok = mt_environment_add(&summary->environment, record);
	}
	return ok ? 0 : mt_fail_memory(err);
}

static int on_entry(void *self, const struct mt_entry *entry, struct mt_error *err)
{
	struct stats *stats = self;
	const struct mt_record *record = entry->record;

	if (entry->role == MT_COMPLETES)
		return entry->completion.traits & (MT_CQE_ERROR | MT_CQE_SIGNATURE) ?
			       on_failure(stats, entry, err) :
			       0;
	if (stats->summary->to_compare && entry->role == MT_POSTS &&
	    !mt_is_replay_wr_id(record->wr_id))
		stats->own_wr_ids[record->origin->index] = true;

	if (!mt_kind_is_entry(record->kind))
		return on_object(stats->summary, record, err);
	if (mt_entry_names_path(entry) &&
	    !mt_environment_add_path(&stats->summary->environment, entry))
		return mt_fail_memory(err);
	if (mt_likely(record->kind <= MT_SRQ_WQE))
		return 0;
	if (record->kind == MT_ERROR_LINE)
		return on_error_line(stats, entry, err);
	if (record->kind == MT_WIRE_MESSAGE)
		return on_wire_message(stats, entry, err);
	if (record->kind == MT_WIRE_EVENT)
		on_wire_event(stats->summary, record);
	return 0;
}

/* A program's own wr_id may look like a mark by chance, but a replay's all have its tag. */
static bool is_marked(const struct stats *stats, const struct mt_request *request,
		      enum mt_replay_mark mark)
{
	return stats->summary->to_compare && !stats->own_wr_ids[request->queue->origin->index] &&
	       mt_replay_marks(request->posting) & mark;
}

static void take_depth(const struct stats *stats, const struct mt_request *request,
		       struct mt_sample *sample)
{
	/* What was found in a ring does not show which requests were pending together. */
	if (stats->knows_depth && sample->flagged && !mt_request_first_seen(request) &&
	    !(request->queue->origin->flags & MT_SNAPSHOT))
		sample->depth = MT_MAX(request->depth, 1);
}

/* A QP's sends retire in the order of their posts, so gaps can be taken as they do. */
static void take_gap(struct queue_state *state, const struct mt_request *request,
		     struct mt_sample *sample)
{
	const int64_t post_ns = request->post_ns;

	if (sample->direction == MT_RECEIVED || post_ns == MT_NO_TIME ||
	    mt_request_first_seen(request))
		return;
	if (!state->in_batch) {
		if (state->has_posted && post_ns >= state->last_post_ns)
			mt_sample_set(sample, MT_POST_TO_POST,
				      ((uint64_t)post_ns - (uint64_t)state->last_post_ns) &
					      INT64_MAX);
		state->last_post_ns = post_ns;
		state->has_posted = true;
	}
	state->in_batch = sample->batched && !sample->ends_batch;
}

static void take_turn(struct queue_state *state, struct mt_sample *sample)
{
	if (sample->done_ns == MT_NO_TIME || sample->start_ns == MT_NO_TIME)
		return;
	state->since_done += state->since_done < UINT32_MAX;
	if (!sample->own_time)
		return;
	sample->turn_ns = sample->done_ns - sample->start_ns;
	if (state->has_done) {
		const int64_t since_ns = sample->done_ns - state->last_done_ns;

		sample->turn_ns =
			MT_MIN(sample->turn_ns,
			       state->since_done == 1 ? since_ns : since_ns / state->since_done);
	}
	state->last_done_ns = sample->done_ns;
	state->since_done = 0;
	state->has_done = true;
}

/* Nothing shows when such a request finished, but it cannot have left faster than the link. */
static void take_tail(const struct stats *stats, struct queue_state *state,
		      const struct mt_request *request, struct mt_sample *sample)
{
	const struct mt_device_data *device =
		mt_join_device(stats->analysis.join, request->queue->origin);
	const uint64_t link_mbps =
		device && device->link_mbps ? device->link_mbps : FASTEST_LINK_MBPS;

	state->stuck |= sample->traits & MT_WQE_SIGNALED && !request->unsignaled_tail;
	/* One that was in flight at the last completion may still be queued. */
	if (!state->has_done || request->post_ns < state->last_done_ns)
		return;
	sample->tail_sent = !state->stuck;
	state->tail_ns = mt_time_shift(
		MT_MAX(state->tail_ns, request->post_ns),
		state->stuck ? 0 : (int64_t)((uint32_t)sample->bytes * UINT64_C(8000) / link_mbps));
	sample->tail_ns = state->tail_ns;
}

struct mt_rank_state *mt_stats_rank(struct stats *stats, const struct mt_origin *origin)
{
	struct mt_rank_state *rank = mt_map_get(&stats->ranks, origin->index, 0);
	struct mt_rank_row *row = NULL;

	if (rank)
		return rank;
	if (!stats->summary->ranks.cut &&
	    (!mt_sample_batch_flush(&stats->batch) || !mt_ranks_find(stats->summary, origin, &row)))
		return NULL;
	if (!row)
		return &stats->no_rank;
	rank = calloc(1, sizeof(*rank));
	if (!rank || !mt_map_put(&stats->ranks, origin->index, 0, rank)) {
		free(rank);
		return NULL;
	}
	rank->row = row;
	rank->unconnected.from = origin;
	return rank;
}

static bool find_rank(struct stats *stats, struct queue_state *state,
		      const struct mt_origin *origin)
{
	state->rank = mt_stats_rank(stats, origin);
	return state->rank;
}

static MT_FLATTEN int on_retired(void *self, const struct mt_request *request, struct mt_error *err)
{
	struct stats *stats = self;
	struct mt_summary *summary = stats->summary;
	struct queue_state *state = mt_queue_data(&stats->analysis, request->queue);
	struct mt_sample *sample;

	if (request->outcome == MT_ABORTED || is_marked(stats, request, MT_MARK_STAND_IN))
		return 0;
	if (mt_request_direction(request) == MT_RECEIVED &&
	    (request->outcome != MT_COMPLETED || request->status == MT_STATUS_FLUSH)) {
		summary->unused_receives += request->outcome != MT_LOST;
		return 0;
	}
	if (!state->rank && !find_rank(stats, state, request->queue->origin))
		return mt_fail_memory(err);
	sample = mt_sample_batch_next(&stats->batch);
	if (!sample)
		return mt_fail_memory(err);
	mt_sample_take(sample, request);
	sample->rank = state->rank;
	if (is_marked(stats, request, MT_MARK_SIGNAL_ADDED))
		sample->traits &= (uint16_t)~MT_WQE_SIGNALED;
	take_depth(stats, request, sample);
	take_gap(state, request, sample);
	if (request->outcome == MT_OUTSTANDING && sample->direction == MT_SENT)
		take_tail(stats, state, request, sample);
	take_turn(state, sample);
	stats->batch.count++;
	if (mt_unlikely(!state->counted[sample->direction])) {
		state->counted[sample->direction] = true;
		summary->qp_count[sample->direction]++;
	}
	if (mt_summary_is_comparable(summary))
		mt_shape_add(summary->shape, &state->shape, &request->work, sample);
	return 0;
}

static bool describe_qps(struct mt_summary *summary, const struct mt_stats_rows *rows,
			 const struct mt_join *join)
{
	for (size_t i = 0; i < rows->count; i++) {
		struct mt_stats_row *row = rows->items[i];
		const struct mt_queue *queue = mt_join_queue(join, row->queue_index);
		const struct mt_queue *peer =
			mt_connection_peer(queue->connection, MT_PEER_INFERRED);
		struct mt_error ignored;

		row->qp_type = queue->type;
		row->qp_type_guessed = queue->type_guessed;
		row->peer_qpn = queue->connection ? queue->connection->peer_qpn : MT_NO_NUMBER;
		if (!peer)
			continue;
		row->peer_qpn = peer->number;
		row->peer_queue_index = peer->index;
		if (mt_origins_intern(&summary->origins, peer->origin, &row->peer, &ignored))
			return false;
	}
	return true;
}

static bool take_link(struct mt_summary *summary, struct mt_link link, const struct mt_queue *from,
		      const struct mt_queue *to)
{
	link.from = from->origin;
	link.to = to ? to->origin : NULL;
	return !link.requests || mt_ranks_add_link(summary, &link);
}

/* Only now are the peers known. */
static bool take_links(const struct stats *stats, struct mt_summary *summary)
{
	const struct mt_join *join = stats->analysis.join;
	const size_t count = MT_MIN(mt_join_connection_count(join), stats->links->capacity);
	const struct mt_rank_state *rank;
	bool ok = true;

	for (size_t i = 0; ok && i < count; i++) {
		const struct mt_connection *connection = mt_join_connection(join, i);
		const struct mt_queue *from = connection->queue;

		ok = take_link(summary, stats->links->items[i], from,
			       mt_connection_peer(connection, MT_PEER_INFERRED));
	}
	for (size_t at = 0; ok && (rank = mt_map_next(&stats->ranks, &at));)
		ok = !rank->unconnected.requests || mt_ranks_add_link(summary, &rank->unconnected);
	return ok;
}

/* tables are those of the summary, which takes no more requests after this. */
static bool conclude(const struct stats *stats, struct mt_tables *tables)
{
	const struct mt_join *join = stats->analysis.join;
	struct mt_summary *summary = tables->summary;

	if (!mt_tables_finish(tables) || !mt_shape_finish(summary->shape, &stats->analysis) ||
	    !mt_environment_finish(&summary->environment))
		return false;
	if (!describe_qps(summary, &summary->qps, join) ||
	    !describe_qps(summary, &summary->groups, join) || !take_links(stats, summary) ||
	    !mt_ranks_finish(summary))
		return false;
	summary->concluded = true;
	summary->notes = *mt_join_notes(join);
	summary->start_ns = mt_join_start_ns(join);
	summary->queue_count = (uint32_t)mt_join_queue_count(join);
	summary->timebase_count = MT_ORIGINS_MAX;
	summary->clock_error_ns = mt_hist_percentile(&summary->clock_errors, 50);
	return true;
}

static int update(void *self, struct mt_error *err)
{
	struct stats *stats = self;
	struct mt_tables tables;
	int ret = 0;

	if (!stats->summary)
		return 0;
	if (!mt_sample_batch_flush(&stats->batch) || !mt_tables_sum_sizes(&stats->tables))
		return mt_fail_memory(err);
	tables = stats->tables;
	mt_summary_free(stats->result);
	/* At the end there is no need for a copy, which would double the memory. */
	if (mt_join_notes(stats->analysis.join)->finished) {
		stats->result = stats->summary;
		stats->summary = NULL;
		stats->tables = (struct mt_tables){ 0 };
	} else {
		stats->result = mt_summary_new(stats->summary->to_compare);
		if (stats->result)
			stats->result->brief = stats->summary->brief;
		tables = (struct mt_tables){ .summary = stats->result };
		ret = stats->result ? mt_summary_merge(stats->result, stats->summary, err) :
				      mt_fail_memory(err);
		if (!ret && !mt_tables_index(&tables))
			ret = mt_fail_memory(err);
	}
	if (!ret && !conclude(stats, &tables))
		ret = mt_fail_memory(err);
	mt_tables_free(&tables);
	return ret;
}

static int merge(void *self, const void *other, struct mt_error *err)
{
	return mt_summary_merge(((struct stats *)self)->result, mt_stats_result(other), err);
}

static void release(void *self)
{
	struct stats *stats = self;

	mt_sample_batch_free(&stats->batch);
	mt_tables_free(&stats->tables);
	mt_map_free(&stats->ranks, free);
	free(stats->own_links.items);
	mt_summary_free(stats->summary);
	mt_summary_free(stats->result);
}

const struct mt_analysis_ops mt_stats_analysis = {
	.state_bytes = sizeof(struct stats),
	.queue_bytes = sizeof(struct queue_state),
	.start = start,
	.entry = on_entry,

	.retired = on_retired,
	.update = update,
	.merge = merge,
	.release = release,
};

const struct mt_summary *mt_stats_result(const struct mt_analysis *analysis)
{
	return ((const struct stats *)analysis)->result;
}

struct mt_summary *mt_stats_take(struct mt_analysis *analysis)
{
	struct stats *stats = (struct stats *)analysis;
	struct mt_summary *summary = stats->result;

	stats->result = NULL;
	return summary;
}
