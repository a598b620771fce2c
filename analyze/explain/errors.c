/* Collects the errors: one for each failed request, however often the input repeats it. */
#include <infiniband/verbs.h>

#include "analyze/explain/internal.h"

/* A program's own line about a dumped CQE stands this near it. */
#define ECHO_LINES 40
#define SYNDROME_FLAGS (MT_LINE_HAS_SYNDROME | MT_LINE_HAS_VENDOR | MT_LINE_HAS_HW)
#define SIDE_FLAGS (MT_LINE_REQUESTER | MT_LINE_RESPONDER)

static void keep(struct mt_kept_record *kept, const struct mt_record *record, enum mt_qp_type type)
{
	kept->record = *record;
	kept->record.size = MT_MIN(record->size, (uint32_t)sizeof(kept->bytes));
	kept->record.data = NULL;
	kept->qp_type = type;
	memcpy(kept->bytes, record->data, kept->record.size);
}

static bool alike(const struct mt_error_line_data *a, const struct mt_error_line_data *b)
{
	const uint32_t both = a->flags & b->flags;

	return a->status == b->status &&
	       (!(both & MT_LINE_HAS_VENDOR) || a->vendor_syndrome == b->vendor_syndrome) &&
	       (!(both & MT_LINE_HAS_HW) || a->hw_syndrome == b->hw_syndrome) &&
	       (!(both & MT_LINE_HAS_OP) || a->op == b->op) &&
	       (!(a->flags & SIDE_FLAGS) || !(b->flags & SIDE_FLAGS) || both & SIDE_FLAGS);
}

static struct mt_failure *find_failure(const struct mt_diagnosis_result *result,
				       const struct mt_error_report *report)
{
	for (uint32_t i = 0; i < result->failure_count; i++) {
		const struct mt_error_report *first = &result->failures[i]->first;

		/* The first of a kind is the one explained, so it must know as much as the rest. */
		if (alike(&first->error, &report->error) &&
		    !(report->error.flags & SYNDROME_FLAGS & ~first->error.flags))
			return result->failures[i];
	}
	return NULL;
}

static bool same_peer(const char *a, const char *b)
{
	return a[0] && mt_peer_length(a) == mt_peer_length(b) && !strncmp(a, b, mt_peer_length(a));
}

static void note_failure(struct mt_diagnosis *diagnosis, const struct mt_queue *queue,
			 const struct mt_failure *failure)
{
	struct mt_queue_notes *notes = mt_notes_of(diagnosis, queue);
	uint8_t *place =
		diagnosis == diagnosis->concluded ? &notes->concluded_failure : &notes->failure;

	if (!*place)
		*place = (uint8_t)(failure - diagnosis->failures + 1);
}

static void commit(struct mt_diagnosis *diagnosis, const struct mt_recent_error *recent)
{
	struct mt_diagnosis_result *result = &diagnosis->result;
	const struct mt_error_report *report = &recent->report;
	struct mt_failure *failure = find_failure(result, report);

	if (recent->echo)
		return;
	result->errors += report->error.status != MT_STATUS_FLUSH;
	if (!failure && result->failure_count == MT_FAILURES_MAX) {
		diagnosis->unlisted_errors++;
		return;
	}
	if (!failure) {
		failure = &diagnosis->failures[result->failure_count];
		result->failures[result->failure_count++] = failure;
		failure->first = *report;
		failure->context = recent->context;
	} else if (failure->alike_count < MT_ALIKE_MAX) {
		failure->alike[failure->alike_count++] = *report;
	}
	failure->one_peer = (!failure->count || failure->one_peer) &&
			    same_peer(failure->first.error.peer, report->error.peer);
	failure->count++;
	failure->flushes += report->flushes;
	if (report->queue)
		note_failure(diagnosis, report->queue, failure);
}

/* The nth error before the latest, or NULL. */
static struct mt_recent_error *recent_error(struct mt_diagnosis *diagnosis, uint64_t nth)
{
	if (nth >= MT_MIN(diagnosis->recent_count, MT_RECENT_ERRORS))
		return NULL;
	return &diagnosis->recent[(diagnosis->recent_count - 1 - nth) % MT_RECENT_ERRORS];
}

/* For a line that names no QP. A recording, or a dump that names the host, may be another file. */
static bool are_near(const struct mt_error_report *dumped, const struct mt_error_report *told)
{
	if (dumped->origin->file != told->origin->file)
		return dumped->origin->host[0];
	return MT_MAX(dumped->line, told->line) - MT_MIN(dumped->line, told->line) <= ECHO_LINES;
}

/* It has the status and no more, as when a library passes an error up. */
static bool is_bare(const struct mt_error_report *report)
{
	return report->kind == MT_ERROR_LINE && report->qpn == MT_NO_NUMBER &&
	       !(report->error.flags & SYNDROME_FLAGS) && !report->error.peer[0];
}

/* Whether the first can be the fuller account of a completion that the second mentions. */
static bool says_more(const struct mt_error_report *first, const struct mt_error_report *second)
{
	if (first->kind != MT_ERROR_LINE)
		return true;
	return !is_bare(first) && is_bare(second) &&
	       !strcmp(second->error.reporter, "the program") &&
	       (!first->origin->pid || !second->origin->pid ||
		first->origin->pid == second->origin->pid) &&
	       (first->origin->rank == second->origin->rank || first->origin->rank == MT_NO_RANK ||
		second->origin->rank == MT_NO_RANK);
}

static void add_what_line_says(struct mt_error_line_data *error,
			       const struct mt_error_line_data *line)
{
	const size_t from = offsetof(struct mt_error_line_data, gid);

	if (!error->peer[0])
		memcpy(error->peer, line->peer, sizeof(line->peer));
	if (mt_all_zero((const uint8_t *)error + from, sizeof(*error) - from)) {
		memcpy((uint8_t *)error + from, (const uint8_t *)line + from,
		       sizeof(*error) - from);
		error->flags |= line->flags & MT_LINE_HAS_PEER_RANK;
	}
	if (!error->reporter[0] && strcmp(line->reporter, "the program") != 0)
		memcpy(error->reporter, line->reporter, sizeof(line->reporter));
	error->flags |= line->flags & (MT_LINE_ROCE | MT_LINE_INFINIBAND | MT_LINE_LINK_LOCAL);
}

/* Folds the line into the dumped error if it is about the same completion. */
static bool absorb(struct mt_recent_error *dump, struct mt_recent_error *line)
{
	struct mt_error_report *dumped = &dump->report;
	const struct mt_error_report *told = &line->report;
	/* A program gives one full account of each completion, and may mention it besides. */
	const uint64_t reporter =
		is_bare(told) ? 0 : mt_hash(told->error.reporter, strlen(told->error.reporter), 0);

	if (!says_more(dumped, told) || told->kind != MT_ERROR_LINE || line->echo ||
	    dump->reporter_count == MT_ECHOES_MAX || !alike(&dumped->error, &told->error) ||
	    !mt_maybe_one_host(dumped->origin->host, told->origin->host))
		return false;
	if (told->qpn != MT_NO_NUMBER ? told->qpn != dumped->qpn : !are_near(dumped, told))
		return false;
	for (uint32_t i = 0; i < dump->reporter_count; i++)
		if (reporter && dump->reporters[i] == reporter)
			return false;
	dump->reporters[dump->reporter_count++] = reporter;
	add_what_line_says(&dumped->error, &told->error);
	line->echo = true;
	return true;
}

static void fold_echoes(struct mt_diagnosis *diagnosis, struct mt_recent_error *latest)
{
	struct mt_recent_error *earlier;

	for (uint64_t nth = 1; !latest->echo && (earlier = recent_error(diagnosis, nth)); nth++)
		if (!absorb(earlier, latest))
			absorb(latest, earlier);
}

/* A log with no WQEs has no queues to count flushes on, so they go to their QP's latest error. */
static void count_logged_flush(struct mt_diagnosis *diagnosis, const struct mt_error_report *flush)
{
	struct mt_recent_error *earlier;

	for (uint64_t nth = 0; (earlier = recent_error(diagnosis, nth)); nth++) {
		struct mt_error_report *report = &earlier->report;

		if (!earlier->echo && !report->queue && report->qpn == flush->qpn &&
		    report->origin == flush->origin) {
			report->flushes++;
			return;
		}
	}
}

/* Sets diagnosis->awaiting to where it was kept, or to NULL if it was only counted. */
static void add_error(struct mt_diagnosis *diagnosis, const struct mt_error_report *report)
{
	const struct mt_queue *queue = report->queue;
	const bool stopped = queue && queue->stopped_ns != MT_NO_TIME;
	struct mt_recent_error *slot = &diagnosis->first_flush;

	diagnosis->awaiting = NULL;
	if (report->error.status == MT_STATUS_FLUSH) {
		diagnosis->result.flushes++;
		if (queue)
			mt_notes_of(diagnosis, queue)->flushes++;
		else if (report->qpn != MT_NO_NUMBER)
			count_logged_flush(diagnosis, report);
		diagnosis->ordered_flushes += stopped;
		if (slot->report.origin || stopped)
			return;
	} else {
		slot = &diagnosis->recent[diagnosis->recent_count % MT_RECENT_ERRORS];
		if (diagnosis->recent_count++ >= MT_RECENT_ERRORS)
			commit(diagnosis, slot);
	}
	memset(slot, 0, sizeof(*slot));
	slot->report = *report;
	if (slot != &diagnosis->first_flush)
		fold_echoes(diagnosis, slot);
	diagnosis->awaiting = slot;
}

static void sight_completion(const struct mt_entry *entry, struct mt_error_report *report)
{
	const struct mt_completion *completion = &entry->completion;
	const struct mt_record *record = entry->record;
	struct mt_error_line_data *error = &report->error;
	struct mt_wc_data wc;

	report->cqn = record->number;
	report->qpn = entry->queue ? entry->queue->number : MT_NO_NUMBER;
	error->flags = MT_LINE_HAS_STATUS | MT_LINE_HAS_VENDOR;
	error->status = completion->status;
	error->vendor_syndrome = completion->vendor_syndrome;
	if (record->kind == MT_VERBS_WC) {
		/*
		 * The operation and the side are undefined in a failed ibv_wc; its request has
		 * them.
		 */
		mt_record_get(record, &wc, sizeof(wc));
		error->flags &= wc.vendor_err ? ~0U : ~(uint32_t)MT_LINE_HAS_VENDOR;
		return;
	}
	error->flags |= SYNDROME_FLAGS | MT_LINE_HAS_INDEX | MT_LINE_HAS_OP;
	error->flags |=
		completion->traits & MT_CQE_RESPONDER ? MT_LINE_RESPONDER : MT_LINE_REQUESTER;
	error->op = completion->traits & MT_CQE_RESPONDER ? MT_OP_RECV : completion->op;
	error->syndrome = completion->syndrome;
	error->hw_syndrome = completion->hw_syndrome;
	error->hw_syndrome_type = completion->hw_syndrome_type;
	error->wqe_counter = completion->wqe_counter;
}

/* These statuses are about a response, or its lack. */
static bool only_requesters_get(uint8_t status)
{
	return status == IBV_WC_BAD_RESP_ERR || status == IBV_WC_REM_ACCESS_ERR ||
	       status == IBV_WC_REM_OP_ERR || status == IBV_WC_RETRY_EXC_ERR ||
	       status == IBV_WC_RNR_RETRY_EXC_ERR;
}

/* False if the line tells of no error after all. */
static bool sight_line(const struct mt_record *record, struct mt_error_report *report)
{
	struct mt_error_line_data *error = &report->error;

	mt_record_get(record, error, sizeof(*error));
	report->qpn = record->number;
	if (error->op >= MT_OP_COUNT)
		error->flags &= ~(uint32_t)MT_LINE_HAS_OP;
	if (!(error->flags & MT_LINE_HAS_STATUS))
		error->status = error->flags & MT_LINE_HAS_SYNDROME ?
					mt_status_from_syndrome(error->syndrome) :
					MT_STATUS_GENERAL;
	if (!(error->flags & (SIDE_FLAGS | MT_LINE_OF_QP)) && only_requesters_get(error->status))
		error->flags |= MT_LINE_REQUESTER;
	return error->status != MT_STATUS_SUCCESS;
}

static bool is_wqe_of(const struct mt_record *wqe, const uint8_t *bytes,
		      const struct mt_error_report *report)
{
	return mt_wqe_qpn(bytes) == report->qpn &&
	       mt_wqe_index(bytes) == report->error.wqe_counter &&
	       report->error.flags & MT_LINE_REQUESTER && report->error.flags & MT_LINE_HAS_INDEX &&
	       mt_maybe_one_host(wqe->origin->host, report->origin->host);
}

static int pair_lone_wqe(struct mt_diagnosis *diagnosis, struct mt_recent_error *recent,
			 const struct mt_kept_record *wqe, struct mt_error *err)
{
	struct mt_request_ref *paired;

	recent->context.wqe = *wqe;
	recent->context.lone_wqe = true;
	if (diagnosis->lone_wqes.count == MT_FAILURES_MAX)
		return 0;
	paired = mt_vec_push(&diagnosis->lone_wqes);
	if (!paired)
		return mt_fail_memory(err);
	paired->origin = wqe->record.origin;
	paired->number = wqe->record.number;
	paired->work.index = mt_wqe_index(wqe->bytes);
	return 0;
}

/* A log's WQE may follow its CQE, or name no device where the CQE does; the join pairs neither. */
static int watch_logged_wqe(struct mt_diagnosis *diagnosis, const struct mt_entry *entry,
			    struct mt_recent_error *before, struct mt_error *err)
{
	const struct mt_record *record = entry->record;
	struct mt_kept_record *kept = &diagnosis->wqes[diagnosis->wqe_count % MT_RECENT_WQES];

	keep(kept, record,
	     entry->work.traits & MT_WQE_TYPE_GUESSED ? MT_QP_UNKNOWN : entry->work.qp_type);
	if (before && !before->context.wqe.record.size &&
	    (record->flags & MT_ERROR_DUMP || is_wqe_of(record, record->data, &before->report)))
		return pair_lone_wqe(diagnosis, before, kept, err);
	diagnosis->wqe_count += !(record->flags & MT_ERROR_DUMP);
	return 0;
}

static int find_logged_wqe(struct mt_diagnosis *diagnosis, struct mt_recent_error *recent,
			   struct mt_error *err)
{
	for (uint64_t nth = 1; nth <= MT_MIN(diagnosis->wqe_count, MT_RECENT_WQES); nth++) {
		const struct mt_kept_record *wqe =
			&diagnosis->wqes[(diagnosis->wqe_count - nth) % MT_RECENT_WQES];

		if (is_wqe_of(&wqe->record, wqe->bytes, &recent->report))
			return pair_lone_wqe(diagnosis, recent, wqe, err);
	}
	return 0;
}

int mt_errors_entry(struct mt_diagnosis *diagnosis, const struct mt_entry *entry,
		    struct mt_error *err)
{
	const struct mt_record *record = entry->record;
	struct mt_recent_error *before = diagnosis->last_dump;
	struct mt_error_report report;

	diagnosis->awaiting = NULL;
	if (entry->role != MT_OTHER)
		diagnosis->last_dump = NULL;
	if (record->kind == MT_SEND_WQE && record->origin->method == MT_BY_LOG)
		return watch_logged_wqe(diagnosis, entry, before, err);
	if (record->kind != MT_ERROR_LINE &&
	    (entry->role != MT_COMPLETES || entry->completion.status == MT_STATUS_SUCCESS ||
	     entry->completion.status == MT_STATUS_NONE))
		return 0;
	report = (struct mt_error_report){
		.origin = record->origin,
		.queue = entry->queue,
		.connection = entry->queue ? entry->queue->connection : NULL,
		.cqn = MT_NO_NUMBER,
		.kind = record->kind,
		.host_ns = entry->host_ns,
		.line = record->line,
	};
	if (record->kind != MT_ERROR_LINE)
		sight_completion(entry, &report);
	else if (!sight_line(record, &report))
		return 0;
	if (record->kind == MT_ERROR_LINE && mt_addresses_note(diagnosis, &report, err))
		return -ENOMEM;
	add_error(diagnosis, &report);
	if (!diagnosis->awaiting)
		return 0;
	if (record->kind == MT_CQE) {
		keep(&diagnosis->awaiting->context.cqe, record,
		     entry->queue && !entry->queue->type_guessed ? entry->queue->type :
								   MT_QP_UNKNOWN);
		diagnosis->last_dump = diagnosis->awaiting;
	}
	return entry->request ? 0 : find_logged_wqe(diagnosis, diagnosis->awaiting, err);
}

static void attach(struct mt_recent_error *recent, const struct mt_request *request,
		   const struct mt_history *history)
{
	const bool receive = request->work.op == MT_OP_RECV;
	const struct mt_record *posting = request->posting;
	struct mt_error_line_data *error = &recent->report.error;
	struct mt_failure_context *context = &recent->context;
	const uint64_t count = history->count;

	mt_request_ref_take(&context->request, request);
	for (uint64_t nth = count - MT_MIN(count, MT_EARLIER_MAX); nth < count; nth++)
		context->earlier[context->earlier_count++] = history->refs[nth % MT_EARLIER_MAX];
	if (!posting)
		return;
	if (mt_kind_has_device_bytes(posting->kind)) {
		keep(&context->wqe, posting,
		     request->work.traits & MT_WQE_TYPE_GUESSED ? MT_QP_UNKNOWN :
								  request->work.qp_type);
		context->lone_wqe = false;
	}
	if (!(error->flags & MT_LINE_HAS_OP)) {
		error->op = request->work.op;
		error->flags |= MT_LINE_HAS_OP | (receive ? MT_LINE_RESPONDER : MT_LINE_REQUESTER);
	}
}

/* A message that was answered with a NAK has no completion entry. */
static void add_nak(struct mt_diagnosis *diagnosis, const struct mt_request *request)
{
	const struct mt_error_report report = {
		.origin = request->queue->origin,
		.queue = request->queue,
		.error = { .flags = MT_LINE_HAS_STATUS, .status = request->status },
		.qpn = request->queue->number,
		.cqn = MT_NO_NUMBER,
		.kind = MT_WIRE_MESSAGE,
		.host_ns = request->complete_ns,
		.line = request->posting->line,
	};

	add_error(diagnosis, &report);
}

int mt_errors_retired(struct mt_diagnosis *diagnosis, const struct mt_request *request,
		      struct mt_error *err)
{
	const bool receive = request->work.op == MT_OP_RECV;
	struct mt_history *histories = mt_notes_of(diagnosis, request->queue)->histories;
	struct mt_history *history = &histories[receive];

	if (mt_request_failed(request) && request->outcome == MT_COMPLETED) {
		if (request->posting && request->posting->kind == MT_WIRE_MESSAGE)
			add_nak(diagnosis, request);
		if (diagnosis->awaiting)
			attach(diagnosis->awaiting, request, history);
		diagnosis->awaiting = NULL;
	}
	if (!request->posting || request->outcome == MT_OUTSTANDING ||
	    request->outcome == MT_ABORTED)
		return 0;
	if (!history->refs && !mt_history_start(diagnosis, histories, receive))
		return mt_fail_memory(err);
	if (history->refs)
		mt_request_ref_take(&history->refs[history->count++ % MT_EARLIER_MAX], request);
	return 0;
}

static uint64_t flushes_of(const struct mt_diagnosis *diagnosis, const struct mt_queue *queue)
{
	return queue ? mt_notes_of(diagnosis, queue)->flushes : 0;
}

static void finish_failure(const struct mt_diagnosis *diagnosis, struct mt_failure *failure)
{
	failure->context.cqe.record.data = failure->context.cqe.bytes;
	failure->context.wqe.record.data = failure->context.wqe.bytes;
	failure->first.flushes += flushes_of(diagnosis, failure->first.queue);
	for (uint32_t i = 0; i < failure->alike_count; i++)
		failure->alike[i].flushes += flushes_of(diagnosis, failure->alike[i].queue);
}

void mt_errors_finish(struct mt_diagnosis *diagnosis)
{
	const struct mt_join *join = diagnosis->analysis.join;
	struct mt_diagnosis_result *result = &diagnosis->result;
	const uint64_t count = diagnosis->recent_count;

	for (uint32_t i = 0; i < result->failure_count; i++)
		result->failures[i] = &diagnosis->failures[i];
	for (size_t i = 0; i < mt_join_queue_count(join); i++) {
		struct mt_queue_notes *notes = mt_notes_of(diagnosis, mt_join_queue(join, i));

		notes->concluded_failure = notes->failure;
	}
	for (uint64_t nth = count - MT_MIN(count, MT_RECENT_ERRORS); nth < count; nth++)
		commit(diagnosis, &diagnosis->recent[nth % MT_RECENT_ERRORS]);
	if (!result->errors && diagnosis->first_flush.report.origin)
		commit(diagnosis, &diagnosis->first_flush);
	for (size_t i = 0; i < mt_join_queue_count(join); i++) {
		const struct mt_queue_notes *notes = mt_notes_of(diagnosis, mt_join_queue(join, i));

		if (notes->concluded_failure)
			diagnosis->failures[notes->concluded_failure - 1].flushes += notes->flushes;
	}
	for (uint32_t i = 0; i < result->failure_count; i++)
		finish_failure(diagnosis, result->failures[i]);
}
