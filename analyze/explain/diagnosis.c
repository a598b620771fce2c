#include <infiniband/verbs.h>

#include "analyze/explain/internal.h"
#include "base/units.h"

#define HISTORIES_MAX 16384

static int start(void *self, struct mt_error *err)
{
	struct mt_diagnosis *diagnosis = self;

	(void)err;
	diagnosis->now_ns = diagnosis->result.clock_bound_ns = MT_NO_TIME;
	return 0;
}

static void release(void *self)
{
	struct mt_diagnosis *diagnosis = self;
	const struct mt_join *join = diagnosis->analysis.join;

	for (size_t i = 0; i < mt_join_queue_count(join); i++) {
		const struct mt_queue_notes *notes = mt_notes_of(diagnosis, mt_join_queue(join, i));

		free(notes->histories[0].refs);
		free(notes->histories[1].refs);
		free(notes->outstanding);
	}
	free(diagnosis->lone_wqes.items);
	mt_map_free(&diagnosis->open_delays, free);
	mt_map_free(&diagnosis->logged_ends, free);
	mt_snapshot_view_free(diagnosis->result.snapshot);
	free(diagnosis->concluded);
}

bool mt_history_start(struct mt_diagnosis *diagnosis, struct mt_history histories[2], bool receive)
{
	const bool first = !histories[!receive].refs;

	if (first && diagnosis->histories == HISTORIES_MAX)
		return true;
	diagnosis->histories += first;
	histories[receive].refs = malloc(MT_EARLIER_MAX * sizeof(struct mt_request_ref));
	return histories[receive].refs;
}

static void on_queue_record(struct mt_diagnosis *diagnosis, const struct mt_entry *entry)
{
	const struct mt_queue *queue = entry->queue;
	struct mt_queue_notes *notes = mt_notes_of(diagnosis, queue);

	if (entry->event == MT_DESTROY) {
		diagnosis->histories -= notes->histories[0].refs || notes->histories[1].refs;
		for (size_t i = 0; i < MT_COUNT(notes->histories); i++) {
			free(notes->histories[i].refs);
			notes->histories[i] = (struct mt_history){ 0 };
		}
	} else if (queue->stopped_ns == entry->at_ns && queue->attr &&
		   !diagnosis->stop_stack.depth) {
		mt_stacks_name(mt_audit_stacks(diagnosis->analysis.used), queue->origin,
			       &queue->attr->site, &diagnosis->stop_stack);
	}
}

static int on_entry(void *self, const struct mt_entry *entry, struct mt_error *err)
{
	struct mt_diagnosis *diagnosis = self;

	diagnosis->now_ns = MT_MAX(diagnosis->now_ns, entry->host_ns);
	diagnosis->postings += entry->role == MT_POSTS;
	diagnosis->result.completions += entry->role == MT_COMPLETES;
	if (entry->record->kind == MT_CQE && entry->completion.opcode == MT_CQE_SIG_ERR)
		diagnosis->signature_errors++;
	if (mt_unlikely(diagnosis->watches_calls))
		mt_calls_watch(diagnosis, entry);
	switch (entry->record->kind) {
	case MT_FAILED_CALL:
		mt_calls_entry(diagnosis, entry);
		return 0;
	case MT_CLUE_LINE:
		mt_evidence_entry(diagnosis, entry);
		return 0;
	case MT_QP:
	case MT_SRQ:
		on_queue_record(diagnosis, entry);
		return 0;
	case MT_WIRE_EVENT:
		return mt_delays_entry(diagnosis, entry, err);
	case MT_ASYNC_EVENT:
		mt_events_entry(diagnosis, entry);
		return 0;
	default:
		return mt_errors_entry(diagnosis, entry, err);
	}
}

static int on_retired(void *self, const struct mt_request *request, struct mt_error *err)
{
	struct mt_diagnosis *diagnosis = self;
	int ret;

	diagnosis->result.completions +=
		request->queue->is_wire && request->outcome == MT_COMPLETED;
	if (diagnosis->open_delays.count)
		mt_delays_retired(diagnosis, request);
	ret = mt_errors_retired(diagnosis, request, err);
	if (!ret && request->queue->origin->flags & MT_SNAPSHOT)
		ret = mt_snapshot_retired(&diagnosis->result.snapshot, request, err);
	return ret ? ret : mt_stalls_retired(diagnosis, request, err);
}

static void tell_flushes(struct mt_diagnosis *diagnosis)
{
	struct mt_diagnosis_result *result = &diagnosis->result;
	uint64_t others = result->flushes - diagnosis->ordered_flushes;
	struct mt_text *text;

	for (uint32_t i = 0; i < result->failure_count; i++)
		others -= MT_MIN(others, result->failures[i]->flushes);
	if (others && result->errors)
		mt_text_list_add(
			&result->facts,
			"%s %s flushed on other or unnamed QPs. A flush follows an error and is not one.",
			mt_show_count(others).text, others == 1 ? "request was" : "requests were");
	if (!diagnosis->ordered_flushes)
		return;
	text = mt_text_list_next(&result->facts);
	mt_text_append(text, "%s %s flushed because the program moved its QP to the error state",
		       mt_show_count(diagnosis->ordered_flushes).text,
		       diagnosis->ordered_flushes == 1 ? "request was" : "requests were");
	mt_append_caller(text, &diagnosis->stop_stack);
	mt_text_append(text, ", as a shutdown does.");
}

static void tell_context(struct mt_diagnosis *diagnosis, const struct mt_join *join)
{
	const struct mt_skew_summary *skew = mt_skew_summary(mt_skew_of(diagnosis));
	struct mt_diagnosis_result *result = &diagnosis->result;

	mt_tell_other_mismatches(diagnosis);
	tell_flushes(diagnosis);
	if (diagnosis->unlisted_errors)
		mt_text_list_add(&result->facts, "%s errors of further kinds are not listed.",
				 mt_show_count(diagnosis->unlisted_errors).text);
	result->skew = skew;
	if (skew->text[0] && result->audit->conclusive)
		mt_text_list_add(&result->facts, "%s", skew->text);
	if (mt_join_gaps(join) && !result->snapshot)
		mt_text_list_add(&result->facts,
				 "The input has gaps, so %s may be missing from it.",
				 result->errors ? "an earlier error" : "an error or a completion");
	if (diagnosis->analysis.filter)
		mt_text_list_add(&result->facts, "Only what the filters select was looked at.");
	if (mt_join_notes(join)->simulated)
		mt_text_list_add(&result->facts,
				 "This ran on the software device: its times%s are not a NIC's.",
				 result->errors ? " and vendor syndromes" : "");
}

static bool has_fatal_event(const struct mt_diagnosis_result *result)
{
	return result->async_count && result->asyncs[0].fatal;
}

/* For an input with no failed completion. False if it has neither a fatal event nor such a call. */
static bool conclude_without_completion(struct mt_diagnosis *diagnosis,
					const struct mt_failed_call *call)
{
	const struct mt_async *async =
		has_fatal_event(&diagnosis->result) ? diagnosis->result.asyncs : NULL;

	if (call && (!async || (call->order < async->order &&
				mt_call_symptom(&call->data) != MT_SYMPTOM_OTHER_CALL)))
		mt_calls_conclude(diagnosis, call);
	else if (async)
		mt_events_conclude(diagnosis, async);
	return call || async;
}

static void conclude(struct mt_diagnosis *diagnosis, const struct mt_join *join,
		     const struct mt_failed_call *call)
{
	struct mt_diagnosis_result *result = &diagnosis->result;
	const uint64_t flushes = result->flushes - diagnosis->ordered_flushes;

	if (result->errors) {
		result->verdict = MT_FAILED;
		result->headline = result->failures[0]->headline;
	} else if (conclude_without_completion(diagnosis, call)) {
		result->verdict = MT_FAILED;
	} else if (diagnosis->signature_errors) {
		result->verdict = MT_FAILED;
		mt_text_append(&result->headline,
			       "No request failed, but %s CQE%s of a signature error.",
			       mt_show_count(diagnosis->signature_errors).text,
			       diagnosis->signature_errors == 1 ? " tells" : "s tell");
		mt_text_list_add(&result->steps,
				 "'mlx5trace decode --errors --format text' shows the key, the "
				 "offset, and the expected and actual values.");
	} else if (diagnosis->stray_nak.events[MT_WIRE_NAK]) {
		result->verdict = MT_FAILED;
		mt_text_append(&result->headline,
			       "First error: a NAK for a request that is not in this input. %s",
			       diagnosis->stray_nak.text.text);
		mt_text_list_add(&result->steps,
				 "Capture both directions, from before the request is sent.");
	} else if (flushes) {
		result->verdict = MT_ONLY_FLUSHES;
		mt_text_append(
			&result->headline,
			"Only flushes: %s request%s flushed, and the error that caused it is not in this "
			"input.",
			mt_show_count(flushes).text, flushes == 1 ? " was" : "s were");
	} else {
		if (!mt_snapshot_conclude(result) && !mt_hang_conclude(diagnosis)) {
			mt_stalls_conclude(diagnosis, join);
			mt_hang_tell_standstill(diagnosis);
		}
		if (result->audit->faults)
			mt_text_append(&result->headline, " The audit found %s fault%s.",
				       mt_show_count(result->audit->faults).text,
				       mt_plural(result->audit->faults));
		if (result->delay_count) {
			mt_text_append(&result->headline, " On the wire: ");
			mt_append_wire_events(&result->headline, result->wire_events);
			mt_text_append(&result->headline, ".");
		}
	}
}

static int update(void *self, struct mt_error *err)
{
	struct mt_diagnosis *gathered = self;
	const struct mt_join *join = gathered->analysis.join;
	struct mt_diagnosis_result *result;
	struct mt_diagnosis *diagnosis;
	const char *label;

	if (!gathered->concluded)
		gathered->concluded = malloc(sizeof(*gathered));
	diagnosis = gathered->concluded;
	if (!diagnosis)
		return mt_fail_memory(err);
	*diagnosis = *gathered;
	result = &diagnosis->result;
	result->audit = mt_audit_result(diagnosis->analysis.used);
	mt_errors_finish(diagnosis);
	label = result->errors ? mt_order_failures(diagnosis) : "First flush";
	mt_events_finish(diagnosis);
	if (!result->errors && result->failure_count)
		result->failures[0]->follows = has_fatal_event(result);
	for (uint32_t i = 0; i < result->failure_count; i++)
		mt_word_failure(diagnosis, join, i ? "Also" : label, result->failures[i]);
	mt_delays_finish(diagnosis);
	mt_stalls_finish(diagnosis, join);
	mt_snapshot_finish(result);
	conclude(diagnosis, join, mt_calls_finish(diagnosis));
	tell_context(diagnosis, join);
	return 0;
}

const struct mt_analysis_ops mt_explain_analysis = {
	.state_bytes = sizeof(struct mt_diagnosis),
	.queue_bytes = sizeof(struct mt_queue_notes),
	.uses = &mt_audit_analysis,
	.start = start,
	.entry = on_entry,
	.retired = on_retired,
	.update = update,
	.release = release,
};

const struct mt_diagnosis_result *mt_diagnosis_result(const struct mt_analysis *explain)
{
	return &((const struct mt_diagnosis *)explain)->concluded->result;
}

const char *mt_health_name(enum mt_health verdict)
{
	static const char *const names[] = { "no_error", "failed", "only_flushes", "unfinished" };

	return names[verdict];
}

const char *mt_suspect_end_name(enum mt_suspect_end end)
{
	static const char *const names[] = { "unknown", "local", "peer", "peer_or_network" };

	return names[end];
}
