#include "analyze/audit/internal.h"
#include "base/units.h"

static int start(void *self, struct mt_error *err)
{
	struct mt_audit *audit = self;

	audit->now_ns = MT_NO_TIME;
	audit->last_freed_ns = audit->analysis.filter ? INT64_MAX : MT_NO_TIME;
	audit->stacks = mt_stacks_new();
	return audit->stacks ? 0 : mt_fail_memory(err);
}

static void drop_conclusion(struct mt_audit *audit)
{
	if (audit->concluded) {
		free(audit->concluded->result.findings);
		mt_findings_free(&audit->concluded->findings);
	}
	free(audit->concluded);
	audit->concluded = NULL;
}

struct mt_loose_sends *mt_audit_loose(struct mt_audit_queue *state)
{
	if (!state->loose)
		state->loose = calloc(1, sizeof(*state->loose));
	return state->loose;
}

static void release(void *self)
{
	struct mt_audit *audit = self;
	const struct mt_join *join = audit->analysis.join;

	drop_conclusion(audit);
	for (size_t i = 0; i < mt_join_queue_count(join); i++) {
		const struct mt_audit_queue *queue = mt_audit_queue(audit, mt_join_queue(join, i));

		free(queue->heard_ns.items);
		if (!queue->loose)
			continue;
		free(queue->loose->early.first);
		free(queue->loose->waiting.first);
		free(queue->loose->unsignaled.first);
		free(queue->loose->unanswered.first);
		free(queue->loose);
	}
	free(audit->refusals.items);
	mt_findings_free(&audit->findings);
	mt_stacks_free(audit->stacks);
}

static int on_entry(void *self, const struct mt_entry *entry, struct mt_error *err)
{
	struct mt_audit *audit = self;
	const uint8_t kind = entry->record->kind;

	audit->entry_ns = entry->host_ns;
	audit->now_ns = MT_MAX(audit->now_ns, entry->host_ns);
	if (kind == MT_MODULE)
		return mt_stacks_add_module(audit->stacks, entry->record, err);
	if (kind == MT_MR && entry->freed_region)
		audit->last_freed_ns = MT_MAX(audit->last_freed_ns, entry->host_ns);
	if (entry->event == MT_CREATE) {
		audit->regions += kind == MT_MR;
		audit->qps += kind == MT_QP;
		audit->cqs += kind == MT_CQ;
	}
	audit->other_keys |= entry->role == MT_POSTS && entry->work.op == MT_OP_UMR;
	return entry->queue ? mt_watch_queue(audit, entry, err) : 0;
}

static int on_retired(void *self, const struct mt_request *request, struct mt_error *err)
{
	struct mt_audit *audit = self;
	struct mt_audit_queue *state = mt_audit_queue(audit, request->queue);
	int by_keys, by_flow;

	if (request->outcome == MT_ABORTED)
		return 0;
	audit->requests++;
	by_keys = mt_check_keys(audit, audit->analysis.join, request, state, err);
	if (by_keys < 0)
		return by_keys;
	by_flow = mt_check_flow(audit, request, state, err);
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
	else if (audit->analysis.filter)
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
	if (mt_join_notes(join)->untracked_objects)
		mt_text_list_add(&result->limits,
				 "%s objects were past the limit, and not checked for leaks.",
				 mt_show_count(mt_join_notes(join)->untracked_objects).text);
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

static int conclude(struct mt_audit *audit, const struct mt_join *join, struct mt_error *err)
{
	struct mt_audit_result *result = &audit->result;
	enum mt_audit_evidence accepted = audit->analysis.filter ? MT_IF_NO_GAPS : MT_IF_ALL_SEEN;
	int ret;

	if (has_gaps(join))
		accepted = MT_SEEN;
	*result = (struct mt_audit_result){ .requests = audit->requests,
					    .regions = audit->regions,
					    .qps = audit->qps,
					    .cqs = audit->cqs };
	ret = mt_check_refusals(audit, join, err);
	if (!ret)
		ret = mt_check_queues(audit, join, err);
	if (!ret && accepted != MT_SEEN && mt_join_notes(join)->finished)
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

static int update(void *self, struct mt_error *err)
{
	struct mt_audit *audit = self, *copy;

	drop_conclusion(audit);
	copy = malloc(sizeof(*copy));
	if (!copy)
		return mt_fail_memory(err);
	*copy = *audit;
	audit->concluded = copy;
	if (!mt_findings_copy(&copy->findings, &audit->findings))
		return mt_fail_memory(err);
	return conclude(copy, audit->analysis.join, err);
}

const struct mt_analysis_ops mt_audit_analysis = {
	.state_bytes = sizeof(struct mt_audit),
	.queue_bytes = sizeof(struct mt_audit_queue),
	.uses = &mt_skew_analysis,
	.start = start,
	.entry = on_entry,
	.retired = on_retired,
	.update = update,
	.release = release,
};

const struct mt_audit_result *mt_audit_result(const struct mt_analysis *audit)
{
	return &((const struct mt_audit *)audit)->concluded->result;
}

const struct mt_finding *mt_audit_cause(const struct mt_analysis *audit, uint64_t sequence)
{
	return mt_findings_cause(&((const struct mt_audit *)audit)->concluded->findings, sequence);
}

struct mt_stacks *mt_audit_stacks(const struct mt_analysis *audit)
{
	return ((const struct mt_audit *)audit)->stacks;
}
