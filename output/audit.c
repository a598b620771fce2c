#include "output/audit.h"

#include "analyze/audit/region.h"
#include "base/units.h"
#include "output/prose.h"

static void print_finding(struct mt_out *out, const struct mt_finding *finding, bool advise)
{
	const bool is_mr = finding->key != MT_NO_NUMBER;
	struct mt_text title = { "" };

	mt_text_append(&title, "%s: %s", finding->fault ? "Fault" : "Note",
		       mt_finding_kind_title(finding->kind));
	if (mt_origin_label(finding->origin).text[0])
		mt_text_append(&title, ",");
	mt_append_origin(&title, finding->origin);
	mt_append_time(&title, finding->at_ns);
	if (finding->count > 1)
		mt_text_append(&title, " (the first of %s)", mt_show_count(finding->count).text);
	mt_print_sentence(out, "\n", &title);
	mt_print_sentence(out, "  ", &finding->text);
	if (finding->created.depth > 1 || finding->freed.depth > 1) {
		mt_print_stack(out, is_mr ? "registered" : "created", &finding->created);
		mt_print_stack(out, "deregistered", &finding->freed);
	}
	if (advise)
		mt_out_printf(out, "  %s\n", finding->advice);
}

/* One line, with the callers that tell it from the others. */
static void print_leak(struct mt_out *out, const struct mt_finding *finding, bool first)
{
	struct mt_text line = finding->text;

	if (first)
		mt_out_printf(out, "\nNotes: never freed. %s\n", finding->advice);
	for (uint32_t i = 1; i < MT_MIN(finding->created.depth, 3); i++) {
		mt_text_append(&line, i == 1 ? " Called by " : ", by ");
		mt_append_frame(&line, &finding->created.frames[i]);
	}
	if (finding->created.depth > 1)
		mt_text_append(&line, ".");
	if (finding->count > 1)
		mt_text_append(&line, " And %s more like it.",
			       mt_show_count(finding->count - 1).text);
	if (mt_origin_label(finding->origin).text[0])
		mt_text_append(&line, " (%s)", mt_origin_label(finding->origin).text);
	mt_print_sentence(out, "  - ", &line);
}

void mt_audit_print(struct mt_out *out, const struct mt_audit_result *result)
{
	bool advised[MT_FINDING_KIND_COUNT] = { false };

	mt_print_sentence(out, "", &result->headline);
	for (size_t i = 0; i < result->finding_count; i++) {
		const struct mt_finding *finding = result->findings[i];

		(finding->kind == MT_NEVER_FREED ? print_leak : print_finding)(
			out, finding, !advised[finding->kind]);
		advised[finding->kind] = true;
	}
	if (result->unlisted)
		mt_out_printf(out, "\nAnd %s more, not listed.\n",
			      mt_show_count(result->unlisted).text);
	mt_print_sentences(out, "Limits of this audit", &result->limits);
}

void mt_json_finding(struct mt_json *json, const char *key, const struct mt_finding *finding)
{
	mt_json_object(json, key);
	mt_json_string(json, "kind", mt_finding_kind_name(finding->kind));
	mt_json_string(json, "severity", finding->fault ? "fault" : "note");
	mt_json_string(json, "text", finding->text.text);
	mt_json_string(json, "advice", finding->advice);
	mt_json_u64(json, "count", finding->count);
	mt_json_bool(json, "remote", finding->remote);
	mt_json_place(json, finding->origin);
	mt_json_known_hex(json, "qpn", finding->qpn != MT_NO_NUMBER, finding->qpn);
	mt_json_known_hex(json, "key", finding->key != MT_NO_NUMBER, finding->key);
	mt_json_known_u64(json, "outside_bytes", finding->kind == MT_OUT_OF_BOUNDS,
			  finding->outside_bytes);
	mt_json_known_ns(json, "at_ns", finding->at_ns);
	mt_json_stack(json, "created", &finding->created);
	mt_json_stack(json, "freed", &finding->freed);
	mt_json_end(json);
}

void mt_audit_print_json(struct mt_out *out, const struct mt_audit_result *result)
{
	struct mt_json json;

	mt_json_document(&json, out, "audit");
	mt_json_string(&json, "verdict",
		       result->faults	  ? "faults" :
		       result->conclusive ? "clean" :
					    "inconclusive");
	mt_json_string(&json, "headline", result->headline.text);
	mt_json_u64(&json, "faults", result->faults);
	mt_json_u64(&json, "notes", result->notes);
	mt_json_u64(&json, "unlisted", result->unlisted);
	mt_json_u64(&json, "requests", result->requests);
	mt_json_u64(&json, "mrs", result->regions);
	mt_json_u64(&json, "qps", result->qps);
	mt_json_u64(&json, "cqs", result->cqs);
	mt_json_array(&json, "findings");
	for (size_t i = 0; i < result->finding_count; i++)
		mt_json_finding(&json, NULL, result->findings[i]);
	mt_json_end(&json);
	mt_json_sentences(&json, "limits", &result->limits);
	mt_json_end(&json);
}

static void print_uses(struct mt_out *out, const struct mt_whatis_life *life,
		       const struct mt_whatis_uses *uses)
{
	if (uses->failed)
		mt_out_printf(out, ", of which %s failed", mt_show_count(uses->failed).text);
	if (uses->after_free)
		mt_out_printf(out, "; %s came after it was deregistered",
			      mt_show_count(uses->after_free).text);
	mt_out_str(out, uses->count > uses->kept_count ?
				". The first, the suspect and the last:\n" :
			uses->count ? ":\n" :
				      ".\n");
	for (uint32_t i = 0; i < uses->kept_count; i++) {
		const struct mt_request_ref *request = &uses->kept[i];
		struct mt_text line = { "" };

		mt_append_request_fully(&line, request);
		if (request->tid)
			mt_text_append(&line, "; thread %u", request->tid);
		if (!life || life->region.origin != request->origin)
			mt_append_origin(&line, request->origin);
		if (mt_whatis_after_free(life, request))
			mt_text_append(&line, "; after the deregistration");
		mt_print_sentence(out, "    ", &line);
	}
}

static void print_moment(struct mt_out *out, const char *verb, int64_t ns, uint32_t tid,
			 const struct mt_stack *stack)
{
	struct mt_text line = { "" };

	mt_text_append(&line, "%s", verb);
	mt_append_time(&line, ns);
	if (tid)
		mt_text_append(&line, " on thread %u", tid);
	mt_print_sentence(out, "  ", &line);
	for (uint32_t i = 0; i < stack->depth; i++) {
		line.text[0] = '\0';
		mt_append_frame(&line, &stack->frames[i]);
		mt_print_sentence(out, i ? "    by " : "    in ", &line);
	}
}

static void print_life(struct mt_out *out, const struct mt_whatis_life *life)
{
	const struct mt_region *region = &life->region;
	struct mt_text line = { "" };

	mt_append_region(&line, &region->attr, region->attr.lkey);
	mt_append_origin(&line, region->origin);
	mt_text_append(&line, "; rkey 0x%x; ", region->attr.rkey);
	mt_append_access(&line, region->attr.access);
	mt_print_sentence(out, "\n", &line);
	print_moment(out, "Registered", region->registered_ns, region->registered_tid,
		     &life->registered);
	mt_out_printf(out, "  %s request%s used %s", mt_show_count(life->uses.count).text,
		      mt_plural(life->uses.count), life->by_key ? "it" : "that address through it");
	print_uses(out, life, &life->uses);
	if (region->freed)
		print_moment(out, "Deregistered", region->freed_ns, region->freed_tid,
			     &life->freed);
	else
		mt_out_str(out, "  It was not deregistered in this input.\n");
}

void mt_whatis_print(struct mt_out *out, const struct mt_whatis *whatis)
{
	mt_print_sentence(out, "", &whatis->headline);
	for (uint32_t i = 0; i < whatis->life_count; i++)
		print_life(out, &whatis->lives[i]);
	if (whatis->others.count) {
		mt_out_printf(out, "\n%s%s request%s named it",
			      mt_show_count(whatis->others.count).text,
			      whatis->life_count ? " other" : "", mt_plural(whatis->others.count));
		print_uses(out, NULL, &whatis->others);
	}
	mt_print_sentences(out, "Limits", &whatis->limits);
}

static void json_uses(struct mt_json *json, const char *key, const struct mt_whatis_uses *uses)
{
	mt_json_object(json, key);
	mt_json_u64(json, "count", uses->count);
	mt_json_u64(json, "failed", uses->failed);
	mt_json_u64(json, "after_free", uses->after_free);
	mt_json_array(json, "requests");
	for (uint32_t i = 0; i < uses->kept_count; i++)
		mt_json_request_ref(json, NULL, &uses->kept[i]);
	mt_json_end(json);
	mt_json_end(json);
}

static void json_moment(struct mt_json *json, const char *key, int64_t ns, uint32_t tid,
			const struct mt_stack *stack)
{
	mt_json_object(json, key);
	mt_json_known_ns(json, "at_ns", ns);
	mt_json_known_u64(json, "tid", tid, tid);
	mt_json_stack(json, "stack", stack);
	mt_json_end(json);
}

static void json_life(struct mt_json *json, const struct mt_whatis_life *life)
{
	const struct mt_region *region = &life->region;

	mt_json_object(json, NULL);
	mt_json_string(json, "matched_by", life->by_key ? "key" : "address");
	mt_json_place(json, region->origin);
	mt_json_hex(json, "lkey", region->attr.lkey);
	mt_json_hex(json, "rkey", region->attr.rkey);
	mt_json_hex(json, "addr", region->attr.addr);
	mt_json_u64(json, "length", region->attr.length);
	mt_json_hex(json, "access", region->attr.access);
	json_moment(json, "registered", region->registered_ns, region->registered_tid,
		    &life->registered);
	json_uses(json, "uses", &life->uses);
	if (region->freed)
		json_moment(json, "freed", region->freed_ns, region->freed_tid, &life->freed);
	else
		mt_json_null(json, "freed");
	mt_json_end(json);
}

void mt_whatis_print_json(struct mt_out *out, const struct mt_whatis *whatis)
{
	struct mt_json json;

	mt_json_document(&json, out, "audit");
	mt_json_hex(&json, "whatis", whatis->subject);
	mt_json_string(&json, "headline", whatis->headline.text);
	mt_json_u64(&json, "mr_count", whatis->all_lives);
	mt_json_array(&json, "mrs");
	for (uint32_t i = 0; i < whatis->life_count; i++)
		json_life(&json, &whatis->lives[i]);
	mt_json_end(&json);
	json_uses(&json, "other_uses", &whatis->others);
	mt_json_sentences(&json, "limits", &whatis->limits);
	mt_json_end(&json);
}
