#include <infiniband/verbs.h>

#include "analyze/explain/internal.h"
#include "base/units.h"

static const struct mt_queue_notes no_notes = {
	.last_completion_ns = MT_NO_TIME,
	.destroyed_ns = MT_NO_TIME,
};

int mt_diagnosis_new(const struct mt_filter *filter, struct mt_diagnosis **diagnosis,
		     struct mt_error *err)
{
	struct mt_diagnosis *made = calloc(1, sizeof(*made));
	const int ret = made ? mt_audit_new(filter, &made->audit, err) : mt_fail_memory(err);

	if (ret) {
		free(made);
		return ret;
	}
	made->now_ns = made->result.clock_bound_ns = MT_NO_TIME;
	made->result.audit = mt_audit_result(made->audit);
	made->filtered = filter && !mt_filter_is_empty(filter);
	*diagnosis = made;
	return 0;
}

void mt_diagnosis_free(struct mt_diagnosis *diagnosis)
{
	if (!diagnosis)
		return;
	for (size_t i = 0; i < diagnosis->queues.count; i++) {
		free(diagnosis->queues.items[i].history);
		free(diagnosis->queues.items[i].outstanding);
	}
	free(diagnosis->queues.items);
	free(diagnosis->lone_wqes.items);
	mt_map_free(&diagnosis->endings, free);
	mt_map_free(&diagnosis->open_delays, free);
	mt_audit_free(diagnosis->audit);
	free(diagnosis);
}

struct mt_queue_notes *mt_queue_notes(struct mt_diagnosis *diagnosis, const struct mt_queue *queue)
{
	if (!mt_vec_reserve(&diagnosis->queues, (size_t)queue->index + 1))
		return NULL;
	while (diagnosis->queues.count <= queue->index)
		diagnosis->queues.items[diagnosis->queues.count++] = no_notes;
	return &diagnosis->queues.items[queue->index];
}

const struct mt_queue_notes *mt_notes_of(const struct mt_diagnosis *diagnosis,
					 const struct mt_queue *queue)
{
	if (!queue || queue->index >= diagnosis->queues.count)
		return &no_notes;
	return &diagnosis->queues.items[queue->index];
}

bool mt_tell_peer_gone(const struct mt_diagnosis *diagnosis, const struct mt_queue *queue,
		       const struct mt_queue *peer, int64_t at_ns, struct mt_text *text)
{
	const struct mt_ending_seen *ending =
		mt_map_get(&diagnosis->endings, peer->origin->process, 0);
	const int64_t destroyed_ns = mt_notes_of(diagnosis, peer)->destroyed_ns;
	const int64_t gone_ns = destroyed_ns == MT_NO_TIME && ending ? ending->at_ns : destroyed_ns;
	const int64_t before_ns = mt_elapsed_ns(gone_ns, at_ns);
	struct mt_offset offset;

	if (before_ns == MT_NO_TIME ||
	    !mt_skew_offset(mt_audit_skew(diagnosis->audit), peer->origin, queue->origin,
			    &offset) ||
	    before_ns <= offset.high_ns)
		return false;
	if (destroyed_ns != MT_NO_TIME)
		mt_text_append(text, "The peer had destroyed its QP");
	else if (ending->ending == MT_SIGNALED)
		mt_text_append(text, "Signal %u had ended the peer's process", ending->code);
	else
		mt_text_append(text, "The peer's process had ended");
	mt_text_append(text, " %s%s earlier.", offset.high_ns == offset.low_ns ? "" : "at least ",
		       mt_show_ns((double)(before_ns - offset.high_ns)).text);
	return true;
}

static int watch_process(struct mt_diagnosis *diagnosis, const struct mt_entry *entry,
			 struct mt_error *err)
{
	const uint32_t process = entry->record->origin->process;
	struct mt_ending_seen *seen;
	struct mt_process_data data;

	mt_record_get(entry->record, &data, sizeof(data));
	if (data.event != MT_DESTROY || mt_map_get(&diagnosis->endings, process, 0))
		return 0;
	seen = malloc(sizeof(*seen));
	if (!seen || !mt_map_put(&diagnosis->endings, process, 0, seen)) {
		free(seen);
		return mt_fail_memory(err);
	}
	*seen = (struct mt_ending_seen){ data.ending, data.code, entry->at_ns };
	return 0;
}

static int watch_queue(struct mt_diagnosis *diagnosis, const struct mt_entry *entry,
		       struct mt_error *err)
{
	struct mt_queue_notes *notes = mt_queue_notes(diagnosis, entry->queue);
	struct mt_qp_data qp;

	if (!notes)
		return mt_fail_memory(err);
	/* An SRQ's record starts with its site too. */
	mt_record_get(entry->record, &qp, sizeof(qp));
	if (qp.site.event == MT_DESTROY) {
		notes->destroyed_ns = entry->at_ns;
		diagnosis->histories -= notes->history != NULL;
		free(notes->history);
		notes->history = NULL;
	} else if (entry->record->kind == MT_QP && qp.state == IBV_QPS_ERR && !notes->broken) {
		notes->stopped_ns = notes->stopped ? notes->stopped_ns : entry->at_ns;
		notes->stopped = true;
		if (!diagnosis->stop_stack.depth)
			mt_stacks_name(mt_audit_stacks(diagnosis->audit), entry->record->origin,
				       &qp.site, &diagnosis->stop_stack);
	}
	return 0;
}

int mt_diagnosis_entry(struct mt_diagnosis *diagnosis, const struct mt_join *join,
		       const struct mt_entry *entry, struct mt_error *err)
{
	const int ret = mt_audit_entry(diagnosis->audit, join, entry, err);

	if (ret)
		return ret;
	diagnosis->now_ns = MT_MAX(diagnosis->now_ns, entry->host_ns);
	diagnosis->postings += entry->role == MT_POSTS;
	diagnosis->result.completions += entry->role == MT_COMPLETES;
	if (entry->record->kind == MT_CQE && entry->completion.opcode == MT_CQE_SIG_ERR)
		diagnosis->signature_errors++;
	switch (entry->record->kind) {
	case MT_PROCESS:
		return watch_process(diagnosis, entry, err);
	case MT_QP:
	case MT_SRQ:
		return entry->queue ? watch_queue(diagnosis, entry, err) : 0;
	case MT_WIRE_EVENT:
		return mt_delays_entry(diagnosis, entry, err);
	case MT_ASYNC_EVENT:
		mt_events_entry(diagnosis, entry);
		return 0;
	default:
		return mt_errors_entry(diagnosis, entry, err);
	}
}

int mt_diagnosis_retired(struct mt_diagnosis *diagnosis, const struct mt_join *join,
			 const struct mt_request *request, struct mt_error *err)
{
	int ret = mt_audit_retired(diagnosis->audit, join, request, err);

	diagnosis->result.completions +=
		request->queue->is_wire && request->outcome == MT_COMPLETED;
	mt_delays_retired(diagnosis, request);
	if (!ret)
		ret = mt_errors_retired(diagnosis, request, err);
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
	const struct mt_skew_summary *skew = mt_skew_summary(mt_audit_skew(diagnosis->audit));
	struct mt_diagnosis_result *result = &diagnosis->result;

	tell_flushes(diagnosis);
	if (diagnosis->unlisted_errors)
		mt_text_list_add(&result->facts, "%s errors of further kinds are not listed.",
				 mt_show_count(diagnosis->unlisted_errors).text);
	result->skew = skew;
	if (skew->text[0] && result->audit->conclusive)
		mt_text_list_add(&result->facts, "%s", skew->text);
	if (mt_join_gaps(join))
		mt_text_list_add(&result->facts,
				 "The input has gaps, so %s may be missing from it.",
				 result->errors ? "an earlier error" : "an error or a completion");
	if (diagnosis->filtered)
		mt_text_list_add(&result->facts, "Only what the filters select was looked at.");
	if (mt_join_notes(join)->simulated)
		mt_text_list_add(&result->facts,
				 "This ran on the software device: its times%s are not a NIC's.",
				 result->errors ? " and vendor syndromes" : "");
}

static void conclude(struct mt_diagnosis *diagnosis, const struct mt_join *join)
{
	struct mt_diagnosis_result *result = &diagnosis->result;
	const uint64_t flushes = result->flushes - diagnosis->ordered_flushes;

	if (result->errors) {
		result->verdict = MT_FAILED;
		result->headline = result->failures[0]->headline;
	} else if (result->async_count && result->asyncs[0].fatal) {
		result->verdict = MT_FAILED;
		mt_text_append(&result->headline, "First error: %s", result->asyncs[0].text.text);
		mt_text_list_add(&result->steps, "%s", mt_event_step(&result->asyncs[0]));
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
		mt_stalls_conclude(diagnosis, join);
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

int mt_diagnosis_finish(struct mt_diagnosis *diagnosis, const struct mt_join *join,
			struct mt_error *err)
{
	struct mt_diagnosis_result *result = &diagnosis->result;
	const int ret = mt_audit_finish(diagnosis->audit, join, err);
	const char *label;

	if (ret)
		return ret;
	mt_errors_finish(diagnosis);
	label = result->errors ? mt_order_failures(diagnosis, join) : "First flush";
	for (uint32_t i = 0; i < result->failure_count; i++)
		mt_word_failure(diagnosis, join, i ? "Also" : label, result->failures[i]);
	mt_events_finish(diagnosis);
	mt_delays_finish(diagnosis);
	mt_stalls_finish(diagnosis, join);
	conclude(diagnosis, join);
	tell_context(diagnosis, join);
	return 0;
}

const struct mt_diagnosis_result *mt_diagnosis_result(const struct mt_diagnosis *diagnosis)
{
	return &diagnosis->result;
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
