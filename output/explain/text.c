#include "base/units.h"
#include "output/entry_text.h"
#include "output/explain/print.h"
#include "output/explain/snapshot.h"
#include "output/prose.h"

/* The JSON has more of each. */
#define FAILURES_IN_FULL 3
#define ALIKE_SHOWN 8
#define STALLS_SHOWN 8
#define FAULTS_SHOWN 3

static void print_rest(struct mt_out *out, uint64_t all, uint64_t shown)
{
	if (all > shown)
		mt_out_printf(out, "  - and %s more\n", mt_show_count(all - shown).text);
}

static void print_alike(struct mt_out *out, const struct mt_failure *failure)
{
	const uint32_t shown = MT_MIN(failure->alike_count, ALIKE_SHOWN);

	if (failure->count < 2)
		return;
	mt_out_printf(out, "\n%s more like it\n", mt_show_count(failure->count - 1).text);
	for (uint32_t i = 0; i < shown; i++) {
		const struct mt_error_report *report = &failure->alike[i];
		struct mt_text line = { "" };

		mt_text_append(&line, "%s", mt_status_name(report->error.status));
		mt_append_report(&line, report);
		if (report->kind == MT_ERROR_LINE && mt_peer_name(report).text[0])
			mt_text_append(&line, ", peer %s", mt_peer_name(report).text);
		mt_append_position(&line, report);
		if (report->flushes)
			mt_text_append(&line, "; %s flushed", mt_show_count(report->flushes).text);
		mt_print_sentence(out, "  - ", &line);
	}
	print_rest(out, failure->count - 1, shown);
}

static void print_request_ref(struct mt_out *out, const char *prefix,
			      const struct mt_request_ref *ref)
{
	struct mt_text line = { "" };

	mt_append_request_fully(&line, ref);
	mt_print_sentence(out, prefix, &line);
}

static void print_wqe(struct mt_out *out, const struct mt_failure_context *context)
{
	const struct mt_kept_record *wqe = &context->wqe;
	struct mt_entry entry = { 0 };

	mt_entry_decode(&entry, &wqe->record, wqe->qp_type);
	mt_out_str(out, context->lone_wqe ? "\nThe WQE that was dumped with it" : "\nIts WQE");
	if (entry.work.traits & MT_WQE_TYPE_GUESSED && entry.work.qp_type != MT_QP_UNKNOWN)
		mt_out_printf(out, " (QP type guessed: %s)", mt_qp_type_name(entry.work.qp_type));
	mt_out_char(out, '\n');
	mt_entry_print_fields(out, &entry, 4);
}

static void print_request(struct mt_out *out, const struct mt_failure_context *context,
			  bool in_full)
{
	if (context->request.posted) {
		mt_out_str(out, context->earlier_count ?
					"\nThe request (>), after those before it\n" :
					"\nThe request\n");
		for (uint32_t i = 0; i < context->earlier_count; i++)
			print_request_ref(out, "    ", &context->earlier[i]);
		print_request_ref(out, "  > ", &context->request);
	}
	if (context->wqe.record.size && (in_full || context->lone_wqe))
		print_wqe(out, context);
}

/* Facts about the whole input go with those of the first failure. */
static void print_lists(struct mt_out *out, const char *heading, const struct mt_text_list *own,
			const struct mt_text_list *general)
{
	struct mt_text_list both = *own;

	for (uint32_t i = 0; general && i < general->count; i++)
		*mt_text_list_next(&both) = general->items[i];
	mt_print_sentences(out, heading, &both);
}

static void print_failure(struct mt_out *out, const struct mt_failure *failure,
			  const struct mt_diagnosis_result *whole)
{
	mt_print_sentence(out, "", &failure->headline);
	if (!failure->follows)
		mt_print_sentence(out, "", &failure->look);
	print_lists(out, "Facts", &failure->facts, whole ? &whole->facts : NULL);
	print_lists(out, "Likely causes", &failure->causes, whole ? &whole->causes : NULL);
	print_lists(out, "Next", &failure->steps, whole ? &whole->steps : NULL);
	print_alike(out, failure);
	print_request(out, &failure->context, !failure->follows);
}

static void print_later_failures(struct mt_out *out, const struct mt_diagnosis_result *result)
{
	for (uint32_t i = 1; i < result->failure_count; i++) {
		const struct mt_failure *failure = result->failures[i];
		struct mt_text line = failure->headline;

		if (i <= FAILURES_IN_FULL)
			mt_out_str(out, "\n----\n");
		if (i < FAILURES_IN_FULL) {
			print_failure(out, failure, NULL);
			continue;
		}
		if (failure->first.error.flags & MT_LINE_HAS_VENDOR)
			mt_text_append(&line, " Vendor syndrome 0x%x.",
				       failure->first.error.vendor_syndrome);
		if (failure->count > 1)
			mt_text_append(&line, " %s more like it.",
				       mt_show_count(failure->count - 1).text);
		mt_print_sentence(out, "", &line);
	}
}

static bool was_printed(const struct mt_diagnosis_result *result, const struct mt_finding *finding)
{
	for (uint32_t i = 0; i < MT_MIN(result->failure_count, FAILURES_IN_FULL); i++)
		if (result->failures[i]->finding &&
		    !strcmp(result->failures[i]->finding->text.text, finding->text.text))
			return true;
	return false;
}

static void print_faults(struct mt_out *out, const struct mt_diagnosis_result *result)
{
	const struct mt_audit_result *audit = result->audit;
	uint32_t shown = 0;

	for (size_t i = 0; audit->conclusive && i < audit->finding_count && shown < FAULTS_SHOWN;
	     i++) {
		if (!audit->findings[i]->fault || was_printed(result, audit->findings[i]))
			continue;
		if (!shown++)
			mt_out_str(
				out,
				"\nFaults found by the audit ('mlx5trace audit' has all, with stacks)\n");
		mt_print_sentence(out, "  - ", &audit->findings[i]->text);
	}
}

static void print_stalls(struct mt_out *out, const struct mt_diagnosis_result *result)
{
	uint32_t shown = 0;

	/* After an error, outstanding requests on the failed queue are expected. */
	if (result->failure_count || !result->stall_count ||
	    result->stalls[0].oldest.origin->flags & MT_SNAPSHOT)
		return;
	/* Every rank has receives posted and sends unsignaled: they say nothing of the one named.
	 */
	while (shown < MT_MIN(result->stall_count, STALLS_SHOWN) &&
	       (!result->names_rank || result->stalls[shown].signaled_sends))
		shown++;
	if (!shown)
		return;
	mt_out_str(out, "\nOutstanding\n");
	for (uint32_t i = 0; i < shown; i++)
		mt_print_sentence(out, "  - ", &result->stalls[i].text);
	print_rest(out, result->stalled_queues, shown);
}

/* Its events are among its facts. */
static bool is_first_failure(const struct mt_diagnosis_result *result,
			     const struct mt_request_ref *request)
{
	const struct mt_request_ref *first =
		result->errors ? &result->failures[0]->context.request : NULL;

	return first && first->origin && first->sequence == request->sequence;
}

static void print_events(struct mt_out *out, const struct mt_diagnosis_result *result)
{
	struct mt_text totals = { "" };
	uint64_t listed = 0;

	if (result->async_count)
		mt_out_str(out, "\nAsynchronous events\n");
	for (uint32_t i = 0; i < result->async_count; i++) {
		mt_print_sentence(out, "  - ", &result->asyncs[i].text);
		listed += result->asyncs[i].count;
	}
	print_rest(out, result->async_events, listed);
	mt_append_wire_events(&totals, result->wire_events);
	if (totals.text[0])
		mt_print_sentence(out, "\nOn the wire: ", &totals);
	listed = 0;
	for (uint32_t i = 0; i < result->delay_count; i++) {
		const struct mt_delay *delay = &result->delays[i];

		if (!delay->has_request || !is_first_failure(result, &delay->request))
			mt_print_sentence(out, "  - ", &delay->text);
		listed += delay->has_request;
	}
	print_rest(out, result->delayed_requests, listed);
}

static void print_calls(struct mt_out *out, const struct mt_diagnosis_result *result)
{
	uint64_t listed = 0;

	if (result->call_count > !!result->first_call)
		mt_out_str(out, result->first_call ? "\nOther failed calls\n" : "\nFailed calls\n");
	for (uint32_t i = 0; i < result->call_count; i++) {
		const struct mt_failed_call *call = &result->calls[i];

		listed += call->count;
		if (call == result->first_call)
			continue;
		mt_print_sentence(out, "  - ", &call->text);
		if (!call->cause.text[0])
			continue;
		mt_print_sentence(out, "    Likely cause: ", &call->cause);
		mt_print_sentence(out, "    Next: ", &call->step);
	}
	print_rest(out, result->failed_calls, listed);
}

static void print_whole(struct mt_out *out, const struct mt_diagnosis_result *result)
{
	mt_print_sentences(out, "Facts", &result->facts);
	mt_print_sentences(out, "Likely causes", &result->causes);
	mt_print_sentences(out, "Next", &result->steps);
}

void mt_diagnosis_print(struct mt_out *out, const struct mt_diagnosis_result *result)
{
	/* The first error is an event or a call, and any flush follows it. */
	const bool leads = !result->errors && result->verdict == MT_FAILED;

	if (!result->errors)
		mt_print_sentence(out, "", &result->headline);
	if (result->look.text[0])
		mt_print_sentence(out, "", &result->look);
	if (leads)
		print_whole(out, result);
	if (leads && result->failure_count)
		mt_out_str(out, "\n----\n");
	if (result->failure_count)
		print_failure(out, result->failures[0], leads ? NULL : result);
	print_later_failures(out, result);
	print_stalls(out, result);
	mt_snapshot_view_print(out, result->snapshot);
	print_faults(out, result);
	print_events(out, result);
	print_calls(out, result);
	if (!result->failure_count && !leads)
		print_whole(out, result);
}
