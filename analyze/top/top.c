#include "analyze/top/top.h"

#include "analyze/stats/ranks.h"

/* Percentiles are within 1.6%, in a quarter of the memory. */
#define COARSE 2
/* The recorder notes empty polls ten times a second. */
#define STILL_POLLING_NS (500 * MT_NS_PER_MS)

struct tally {
	struct mt_top_row row;
	const struct mt_process *process; /* NULL until it has a queue */
	int64_t moved_ns;
	bool has_moved, active;
};

struct top {
	struct mt_analysis analysis;
	MT_VEC(struct tally) processes; /* by the origins' process, up to the capacity */
	size_t rank_count; /* of them, those that have a queue */
	struct mt_top_rows ranks, qps;
	uint64_t interval_start_ns;
	int64_t last_ns; /* of any record */
};

static struct tally *process_of(struct top *top, const struct mt_origin *origin)
{
	if (!mt_vec_reserve(&top->processes, (size_t)origin->process + 1))
		return NULL;
	return &top->processes.items[origin->process];
}

static void note_move(struct tally *tally, int64_t at_ns)
{
	tally->active = true;
	if (at_ns == MT_NO_TIME)
		return;
	tally->moved_ns = tally->has_moved ? MT_MAX(tally->moved_ns, at_ns) : at_ns;
	tally->has_moved = true;
}

static void count_loss(struct mt_top_row *row, const struct mt_record *record)
{
	struct mt_loss_data loss;

	mt_record_get(record, &loss, sizeof(loss));
	if (loss.cause == MT_LOSS_WINDOW || loss.cause == MT_LOSS_FALLBACK)
		return;
	row->interval.drops += loss.entries;
	row->total.drops += loss.entries;
}

static int on_entry(void *self, const struct mt_entry *entry, struct mt_error *err)
{
	struct top *top = self;
	const struct mt_queue *queue = entry->queue;
	struct tally *process = process_of(top, queue ? queue->origin : entry->record->origin);

	if (!process)
		return mt_fail_memory(err);
	top->last_ns = MT_MAX(top->last_ns, entry->at_ns);
	if (entry->record->kind == MT_LOSS)
		count_loss(&process->row, entry->record);
	if (!queue)
		return 0;
	if (!process->process) {
		process->process = queue->process;
		process->row.origin = queue->origin;
		top->rank_count++;
	}
	((struct tally *)mt_queue_data(&top->analysis, queue))->row.queue = queue;
	if (entry->role != MT_OTHER) {
		note_move(process, entry->at_ns);
		note_move(mt_queue_data(&top->analysis, queue), entry->at_ns);
	}
	return 0;
}

static void count(struct mt_top_counts *counts, const struct mt_request *request)
{
	const bool received = request->work.op == MT_OP_RECV;

	if (request->status == MT_STATUS_SUCCESS) {
		++*(received ? &counts->receives : &counts->sends);
		*(received ? &counts->received_bytes : &counts->sent_bytes) +=
			mt_request_bytes(request);
	} else if (mt_request_failed(request) && request->status != MT_STATUS_FLUSH) {
		counts->errors++;
	}
}

static bool add_request(struct mt_top_row *row, const struct mt_request *request, bool timed)
{
	const int64_t latency_ns = mt_request_latency_ns(request);

	count(&row->interval, request);
	count(&row->total, request);
	if (!timed || latency_ns == MT_NO_TIME || request->work.op == MT_OP_RECV ||
	    request->status != MT_STATUS_SUCCESS)
		return true;
	row->latency.coarse = COARSE;
	return mt_hist_add(&row->latency, (uint64_t)MT_MAX(latency_ns, 0));
}

static int on_retired(void *self, const struct mt_request *request, struct mt_error *err)
{
	struct top *top = self;
	struct tally *process = process_of(top, request->queue->origin);
	struct tally *qp = mt_queue_data(&top->analysis, request->queue);

	if (!process || !add_request(&process->row, request, true) ||
	    !add_request(&qp->row, request, top->rank_count == 1))
		return mt_fail_memory(err);
	return 0;
}

static void reset(struct tally *tally)
{
	mt_hist_free(&tally->row.latency);
	tally->row.latency = (struct mt_hist){ 0 };
	tally->row.interval = (struct mt_top_counts){ 0 };
	tally->active = false;
}

void mt_top_start_interval(struct mt_analysis *analysis, uint64_t host_ns)
{
	struct top *top = (struct top *)analysis;

	top->interval_start_ns = host_ns;
	for (size_t i = 0; i < top->processes.capacity; i++)
		reset(&top->processes.items[i]);
	for (size_t i = 0; i < mt_join_queue_count(analysis->join); i++)
		reset(mt_queue_data(analysis, mt_join_queue(analysis->join, i)));
}

static void release(void *self)
{
	struct top *top = self;

	mt_top_start_interval(&top->analysis, 0);
	free(top->processes.items);
	free(top->ranks.items);
	free(top->qps.items);
}

const struct mt_analysis_ops mt_top_analysis = {
	.state_bytes = sizeof(struct top),
	.queue_bytes = sizeof(struct tally),
	.uses = &mt_blame_analysis,
	.entry = on_entry,
	.retired = on_retired,
	.release = release,
};

const struct mt_blame_result *mt_top_blame(const struct mt_analysis *top)
{
	return mt_blame_result(top->used);
}

static bool add_row(struct mt_top_rows *rows, struct tally *tally, bool ended, int64_t now_ns)
{
	struct mt_top_row *row = &tally->row;

	row->state = ended ? MT_TOP_ENDED : tally->active ? MT_TOP_ACTIVE : MT_TOP_IDLE;
	row->idle_ns = tally->has_moved ? MT_MAX(now_ns - tally->moved_ns, 0) : MT_NO_TIME;
	row->blamed = false;
	row->depth = row->queue ? row->queue->sends_pending : 0;
	if (!mt_vec_reserve(rows, rows->count + 1))
		return false;
	rows->items[rows->count++] = row;
	return true;
}

static bool list_rows(struct top *top, int64_t now_ns)
{
	const struct mt_join *join = top->analysis.join;
	bool ok = true;

	top->ranks.count = top->qps.count = 0;
	for (size_t i = 0; ok && i < top->processes.capacity; i++) {
		struct tally *tally = &top->processes.items[i];

		ok = !tally->process || add_row(&top->ranks, tally, tally->process->ended, now_ns);
	}
	for (size_t i = 0; ok && i < mt_join_queue_count(join); i++) {
		const struct mt_queue *queue = mt_join_queue(join, i);
		struct tally *tally = mt_queue_data(&top->analysis, queue);

		/* The filter selects no entry of it. */
		if (!tally->row.queue)
			continue;
		tally->row.origin = queue->origin;
		top->processes.items[queue->origin->process].row.depth += queue->sends_pending;
		if (top->rank_count == 1 && !queue->is_srq &&
		    (!queue->closed || tally->active || queue->process->ended))
			ok = add_row(&top->qps, tally, queue->closed, now_ns);
	}
	return ok;
}

static struct mt_top_row *row_of(const struct top *top, const struct mt_origin *origin)
{
	return origin->process < top->processes.capacity ?
		       &top->processes.items[origin->process].row :
		       NULL;
}

static void take_blame(const struct top *top, const struct mt_blame_result *blame)
{
	for (uint32_t i = 0; i < blame->rank_count; i++) {
		const struct mt_blame_rank *rank = &blame->ranks[i];
		struct mt_top_row *row = row_of(top, rank->origin);

		if (row && row->state == MT_TOP_IDLE && rank->polled_until_ns != MT_NO_TIME &&
		    rank->seen_until_ns - rank->polled_until_ns < STILL_POLLING_NS)
			row->state = MT_TOP_POLLING;
	}
	for (uint32_t i = 0; i < blame->finding_count; i++) {
		struct mt_top_row *row = row_of(top, blame->findings[i]->origin);

		if (row)
			row->blamed = true;
	}
}

static int by_rank(const void *a, const void *b)
{
	return mt_order_origins((*(const struct mt_top_row *const *)a)->origin,
				(*(const struct mt_top_row *const *)b)->origin);
}

int mt_top_frame(struct mt_analysis *analysis, uint64_t host_ns, struct mt_top_frame *frame,
		 struct mt_error *err)
{
	struct top *top = (struct top *)analysis;
	const struct mt_join_notes *notes = mt_join_notes(analysis->join);
	const int64_t now_ns = mt_time_clamp((int64_t)(host_ns - mt_join_start_ns(analysis->join)));

	/* A job that has ended is shown as it was then. */
	if (!list_rows(top, notes->finished ? top->last_ns : now_ns))
		return mt_fail_memory(err);
	take_blame(top, mt_top_blame(analysis));
	if (top->ranks.count)
		qsort(top->ranks.items, top->ranks.count, sizeof(struct mt_top_row *), by_rank);
	*frame = (struct mt_top_frame){
		.host_ns = host_ns,
		.interval_ns = MT_MAX((int64_t)(host_ns - top->interval_start_ns), 1),
		.ranks = top->ranks,
		.qps = top->qps,
		.blame = mt_top_blame(analysis),
		.simulated = notes->simulated,
		.ended = notes->finished,
	};
	return 0;
}

const char *mt_top_state_name(enum mt_top_state state)
{
	static const char *const names[] = { "active", "polling", "idle", "ended" };

	return names[state];
}
