#include "analyze/audit/internal.h"
#include "base/units.h"

int mt_audit_new(const struct mt_filter *filter, struct mt_audit **audit, struct mt_error *err)
{
	struct mt_audit *made = calloc(1, sizeof(*made));
	int ret;

	if (!made)
		return mt_fail_memory(err);
	made->now_ns = MT_NO_TIME;
	made->filtered = filter && !mt_filter_is_empty(filter);
	made->stacks = mt_stacks_new();
	ret = made->stacks ? mt_skew_new(filter, &made->skew, err) : mt_fail_memory(err);
	if (ret) {
		mt_audit_free(made);
		return ret;
	}
	*audit = made;
	return 0;
}

static void free_queue(void *value)
{
	struct mt_audit_queue *state = value;

	free(state->heard_ns.items);
	free(state);
}

void mt_audit_free(struct mt_audit *audit)
{
	if (!audit)
		return;
	mt_map_free(&audit->queues, free_queue);
	free(audit->refusals.items);
	free(audit->result.findings);
	mt_map_free(&audit->datagram_qps, NULL);
	mt_map_free(&audit->live, free);
	mt_map_free(&audit->killed, NULL);
	mt_findings_free(&audit->findings);
	mt_stacks_free(audit->stacks);
	mt_skew_free(audit->skew);
	free(audit);
}

int mt_audit_entry(struct mt_audit *audit, const struct mt_join *join, const struct mt_entry *entry,
		   struct mt_error *err)
{
	int ret = 0;

	audit->entry_ns = entry->host_ns;
	audit->now_ns = MT_MAX(audit->now_ns, entry->host_ns);
	if (entry->record->kind == MT_MODULE)
		return mt_stacks_add_module(audit->stacks, entry->record, err);
	if (!mt_kind_is_entry(entry->record->kind))
		ret = mt_watch_lifetime(audit, entry, err);
	else if (entry->role == MT_POSTS && entry->work.op == MT_OP_UMR)
		audit->other_keys = true;
	return ret || !entry->queue ? ret : mt_watch_queue(audit, join, entry, err);
}

int mt_audit_retired(struct mt_audit *audit, const struct mt_join *join,
		     const struct mt_request *request, struct mt_error *err)
{
	struct mt_audit_queue *state = mt_audit_queue(audit, request->queue);
	int ret = state ? mt_skew_retired(audit->skew, join, request, err) : mt_fail_memory(err);
	int by_keys, by_flow;

	if (ret || request->outcome == MT_ABORTED)
		return ret;
	audit->result.requests++;
	by_keys = mt_check_keys(audit, join, request, state, err);
	if (by_keys < 0)
		return by_keys;
	by_flow = mt_check_flow(audit, join, request, state, err);
	if (by_flow < 0)
		return by_flow;
	if (mt_request_failed(request) && request->status != MT_STATUS_FLUSH)
		audit->unexplained += !by_keys && !by_flow;
	return 0;
}

static bool has_gaps(const struct mt_join *join)
{
	return mt_join_gaps(join) || mt_join_notes(join)->evicted_requests;
}

static void tell_limits(struct mt_audit *audit, const struct mt_join *join)
{
	struct mt_audit_result *result = &audit->result;

	if (!result->conclusive)
		mt_text_list_add(&result->limits,
				 "This input does not say when MRs and QPs were made and freed. "
				 "To get that, run the program under 'mlx5trace record'.");
	else if (has_gaps(join))
		mt_text_list_add(
			&result->limits,
			"The trace has gaps, so a fault that a missing record could excuse is not "
			"reported, nor are leaks.");
	else if (audit->filtered)
		mt_text_list_add(
			&result->limits,
			"With a filter, a missing receive or an early deregistration is reported only if "
			"the request failed.");
	if (audit->unchecked_remote && result->conclusive)
		mt_text_list_add(
			&result->limits,
			"The remote key of %s request%s could not be checked: give the peer's trace too.",
			mt_show_count(audit->unchecked_remote).text,
			mt_plural(audit->unchecked_remote));
	if (audit->unexplained)
		mt_text_list_add(
			&result->limits,
			"%s request%s failed for no reason that the audit can see: run 'mlx5trace explain'.",
			mt_show_count(audit->unexplained).text, mt_plural(audit->unexplained));
	if (audit->untracked)
		mt_text_list_add(&result->limits,
				 "%s objects were past the limit, and not checked for leaks.",
				 mt_show_count(audit->untracked).text);
	mt_stacks_tell_unnamed(audit->stacks, &result->limits);
}

static void say_count(struct mt_text *text, const char *before, uint64_t count, const char *noun)
{
	mt_text_append(text, "%s%s %s%s", before, mt_show_count(count).text, noun,
		       mt_plural(count));
}

static void tell_headline(struct mt_audit_result *result)
{
	struct mt_text *text = &result->headline;

	if (!result->conclusive && !result->faults) {
		mt_text_append(
			text,
			"Inconclusive: there are no lifetimes to check the requests against.");
		return;
	}
	if (result->faults)
		say_count(text, "", result->faults, "fault");
	else
		mt_text_append(text, "No faults");
	if (result->notes)
		say_count(text, " and ", result->notes, "note");
	say_count(text, " in ", result->requests, "request");
	if (result->conclusive) {
		say_count(text, ", ", result->regions, "MR");
		say_count(text, ", ", result->qps, "QP");
		say_count(text, " and ", result->cqs, "CQ");
	}
	mt_text_append(text, ".");
}

int mt_audit_finish(struct mt_audit *audit, const struct mt_join *join, struct mt_error *err)
{
	struct mt_audit_result *result = &audit->result;
	enum mt_evidence accepted = audit->filtered ? MT_IF_NO_GAPS : MT_IF_ALL_SEEN;
	int ret = mt_skew_finish(audit->skew, join, err);

	if (has_gaps(join))
		accepted = MT_SEEN;
	if (!ret)
		ret = mt_check_refusals(audit, join, err);
	if (!ret)
		ret = mt_check_queues(audit, join, err);
	if (!ret && accepted != MT_SEEN)
		ret = mt_check_leaks(audit, err);
	if (!ret)
		ret = mt_findings_finish(&audit->findings, accepted, result, err);
	if (ret)
		return ret;
	result->conclusive = result->regions || result->qps || result->cqs;
	tell_limits(audit, join);
	tell_headline(result);
	return 0;
}

const struct mt_audit_result *mt_audit_result(const struct mt_audit *audit)
{
	return &audit->result;
}

const struct mt_finding *mt_audit_cause(const struct mt_audit *audit, uint64_t sequence)
{
	return mt_findings_cause(&audit->findings, sequence);
}

const struct mt_skew *mt_audit_skew(const struct mt_audit *audit)
{
	return audit->skew;
}

struct mt_stacks *mt_audit_stacks(const struct mt_audit *audit)
{
	return audit->stacks;
}
