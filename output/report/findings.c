/* What blame and the diagnosis found, which the page begins with. */
#include "output/report/sections.h"

#define BUDGET_KIB 120
#define BLAME_BUDGET_KIB 32
#define FAILURES_SHOWN 8
#define STALLS_UNFOLDED 3

struct list {
	struct mt_out *out;
	struct mt_budget budget;
	const char *title;
	bool open;
};

/* The title is written with the first item, so an empty list leaves no trace. */
static void put_item(struct list *list, const char *text)
{
	if (!mt_budget_left(list->out, list->budget))
		return;
	if (!list->open)
		mt_out_printf(list->out, "<h4>%s</h4><ul>\n", list->title);
	list->open = true;
	mt_html_element(list->out, "li", NULL, text);
}

static void start_list(struct list *list, const char *title)
{
	if (list->open)
		mt_out_str(list->out, "</ul>\n");
	list->open = false;
	list->title = title;
}

static void put_sentences(struct list *list, const char *title,
			  const struct mt_text_list *sentences)
{
	start_list(list, title);
	for (uint32_t i = 0; i < sentences->count; i++)
		put_item(list, sentences->items[i].text);
}

static void put_request(struct list *list, const struct mt_request_ref *ref)
{
	struct mt_text sentence = { "" };

	mt_append_request_fully(&sentence, ref);
	put_item(list, sentence.text);
}

/* A vendor's engineer will want the bytes. */
static void put_entry(struct list *list, const char *title, const struct mt_kept_record *kept)
{
	uint8_t shown[sizeof(kept->bytes)];

	if (!kept->record.size || !mt_kind_has_device_bytes(kept->record.kind) ||
	    !mt_budget_left(list->out, list->budget))
		return;
	/* The page leaves the machine, and a log or --keep-payload still has the payload. */
	memcpy(shown, kept->bytes, sizeof(shown));
	if (kept->record.kind == MT_CQE)
		mt_cqe_zero_payload(shown, kept->record.size);
	else if (kept->record.kind == MT_SEND_WQE)
		mt_wqe_zero_payload(shown, kept->record.size, kept->qp_type);
	mt_out_printf(list->out, "<div><h4>%s</h4><pre>", title);
	for (uint32_t at = 0; at + 4 <= kept->record.size; at += 4)
		mt_out_printf(list->out, "%08x%c", mt_be32(shown + at), at % 16 == 12 ? '\n' : ' ');
	mt_out_str(list->out, "</pre></div>\n");
}

static void put_context(struct list *list, const struct mt_failure_context *context)
{
	start_list(list, "The request");
	if (context->request.posted)
		put_request(list, &context->request);
	start_list(list, "Before it on the same queue");
	for (uint32_t i = 0; i < context->earlier_count; i++)
		put_request(list, &context->earlier[i]);
	start_list(list, NULL);
	mt_out_str(list->out, "<div class=\"bytes\">");
	put_entry(list, "Its CQE", &context->cqe);
	put_entry(list, context->lone_wqe ? "The WQE dumped with it" : "Its WQE", &context->wqe);
	mt_out_str(list->out, "</div>\n");
}

static void put_failure(struct list *list, const struct mt_failure *failure)
{
	mt_html_element(list->out, "p", NULL, failure->look.text);
	put_sentences(list, "Facts", &failure->facts);
	put_sentences(list, "Likely causes, not established", &failure->causes);
	put_sentences(list, "Next steps", &failure->steps);
	put_context(list, &failure->context);
}

static void put_further_failures(struct list *list, const struct mt_diagnosis_result *result)
{
	uint32_t shown = 1;

	for (; shown < MT_MIN(result->failure_count, FAILURES_SHOWN) &&
	       mt_budget_left(list->out, list->budget);
	     shown++) {
		mt_out_str(list->out, "<details class=\"card bad\">");
		mt_html_element(list->out, "summary", NULL, result->failures[shown]->headline.text);
		put_failure(list, result->failures[shown]);
		mt_out_str(list->out, "</details>\n");
	}
	if (shown < result->failure_count || !mt_budget_left(list->out, list->budget))
		mt_out_str(list->out,
			   "<p class=\"note\">There is more; see <code>mlx5trace explain</code>."
			   "</p>\n");
}

/* A good job leaves unsignaled sends on every rank, and those would push all else down the page. */
static void put_outstanding(struct list *list, const struct mt_diagnosis_result *result)
{
	const bool folded = result->stall_count > STALLS_UNFOLDED;

	if (result->failure_count)
		return;
	start_list(list, "Still outstanding");
	if (folded)
		mt_out_str(list->out, "<details><summary>Queues with requests left</summary>\n");
	for (uint32_t i = 0; i < result->stall_count; i++)
		put_item(list, result->stalls[i].text.text);
	start_list(list, NULL);
	if (folded)
		mt_out_str(list->out, "</details>\n");
}

static void put_observations(struct list *list, const struct mt_diagnosis_result *result)
{
	const struct mt_audit_result *audit = result->audit;
	const struct mt_finding *told = result->failure_count ? result->failures[0]->finding : NULL;

	start_list(list, result->failure_count ? "The input as a whole" : "Facts");
	for (uint32_t i = 0; i < result->facts.count; i++) {
		/* The clocks have a card of their own. */
		if (strcmp(result->facts.items[i].text, result->skew->text) != 0)
			put_item(list, result->facts.items[i].text);
	}
	put_outstanding(list, result);
	start_list(list, "Delayed on the wire");
	for (uint32_t i = 0; i < result->delay_count; i++)
		put_item(list, result->delays[i].text.text);
	start_list(list, "Asynchronous events");
	for (uint32_t i = 0; i < result->async_count; i++)
		put_item(list, result->asyncs[i].text.text);
	start_list(list, "Faults that the audit found");
	for (size_t i = 0;
	     audit->conclusive && i < audit->finding_count && audit->findings[i]->fault; i++) {
		if (!told || strcmp(audit->findings[i]->text.text, told->text.text) != 0)
			put_item(list, audit->findings[i]->text.text);
	}
	put_sentences(list, "Likely causes, not established", &result->causes);
	put_sentences(list, "Next steps", &result->steps);
	start_list(list, NULL);
}

static void put_caveats(struct mt_out *out, const struct mt_report *report)
{
	if (mt_summary_incomplete(report->run.summary))
		mt_out_str(
			out,
			"<p class=\"card warn\">Entries are missing from the input, so counts and "
			"rates may be too low. See <a href=\"#losses\">Losses</a>.</p>\n");
	if (report->run.summary->notes.unmatched_flows)
		mt_out_str(
			out,
			"<p class=\"card warn\">The clocks of the capture and of the trace seem to "
			"disagree, so some requests may be counted twice.</p>\n");
	if (report->filtered)
		mt_out_str(
			out,
			"<p class=\"card warn\">Filters were given: this page shows only what they "
			"select.</p>\n");
	if (report->run.summary->notes.runs > 1)
		mt_out_str(
			out,
			"<p class=\"card warn\">The log holds several runs, whose times cannot be "
			"compared; <code>--run</code> picks one.</p>\n");
	if (report->diagnosis)
		mt_html_element(out, "p",
				report->diagnosis->skew->known ? "card clocks" : "card warn clocks",
				report->diagnosis->skew->text);
}

static void put_blame(struct mt_out *out, const struct mt_blame_result *blame)
{
	struct list list = { .out = out, .budget = mt_budget_of(out, BLAME_BUDGET_KIB) };

	mt_out_printf(out, "<div id=\"blame\" class=\"card %s\">\n",
		      blame->finding_count ? "bad" : "");
	mt_html_element(out, "h3", NULL, blame->headline.text);
	if (blame->finding_count)
		put_sentences(&list, "In detail", &blame->findings[0]->details);
	start_list(&list, "Further findings");
	for (uint32_t i = 1; i < blame->finding_count; i++)
		put_item(&list, blame->findings[i]->text.text);
	put_sentences(&list, "Notes", &blame->notes);
	start_list(&list, NULL);
	if (blame->unlisted_findings || !mt_budget_left(out, list.budget))
		mt_out_str(
			out,
			"<p class=\"note\">There is more; see <code>mlx5trace blame</code>.</p>\n");
	mt_out_str(out, "</div>\n");
}

/* In place of the diagnosis, which needs the entries. */
static void put_summarized(struct mt_out *out, const struct mt_report *report)
{
	struct mt_text text = { "" };

	mt_out_printf(out, "<div id=\"diagnosis\" class=\"card %s\">\n",
		      *report->failed ? "bad" : "warn");
	if (*report->failed)
		mt_text_append(
			&text,
			"There were errors, and their causes need the entries: fetch the traces of %s.",
			report->failed);
	else
		mt_text_append(&text, "The summaries hold no error.");
	mt_html_element(out, "h3", NULL, text.text);
	text = (struct mt_text){ "" };
	mt_text_append(
		&text,
		"What mlx5trace explain and audit find is not on this page: causes, requests that "
		"were left outstanding, and faults in keys and queues. For that, fetch the traces of %s.",
		*report->summarized ? report->summarized : "all ranks");
	mt_html_element(out, "p", NULL, text.text);
	mt_out_str(out, "</div>\n");
}

static void put_diagnosis(struct mt_out *out, const struct mt_report *report, bool blamed)
{
	const struct mt_diagnosis_result *result = report->diagnosis;
	const bool failed = result->errors || result->failure_count || result->verdict == MT_FAILED;
	const bool doubtful = result->verdict != MT_NO_ERROR || result->delay_count ||
			      (result->audit->conclusive && result->audit->faults);
	struct list list = { .out = out, .budget = mt_budget_of(out, BUDGET_KIB) };

	mt_out_printf(out, "<div id=\"diagnosis\" class=\"card %s\">\n",
		      failed			   ? "bad" :
		      doubtful			   ? "warn" :
		      report->comparison || blamed ? "" :
						     "good");
	mt_html_element(out, "h3", NULL, result->headline.text);
	if (result->failure_count)
		put_failure(&list, result->failures[0]);
	put_observations(&list, result);
	mt_out_str(out, "</div>\n");
	put_further_failures(&list, result);
}

void mt_report_findings(struct mt_out *out, const struct mt_report *report)
{
	const bool blamed = report->blame && report->blame->finding_count;

	if (report->comparison)
		mt_report_verdict(out, report->comparison);
	if (blamed)
		put_blame(out, report->blame);
	if (report->diagnosis)
		put_diagnosis(out, report, blamed);
	else
		put_summarized(out, report);
	if (report->blame && !blamed && report->blame->rank_count > 1)
		put_blame(out, report->blame);
	put_caveats(out, report);
}
