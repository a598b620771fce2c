/* The sentences of one failure. */
#include <infiniband/verbs.h>
#include <strings.h>

#include "analyze/explain/advice.h"
#include "analyze/explain/internal.h"
#include "base/units.h"
#include "hw/syndrome.h"

void mt_append_report(struct mt_text *text, const struct mt_error_report *report)
{
	const struct mt_error_line_data *error = &report->error;

	if (report->qpn != MT_NO_NUMBER)
		mt_text_append(text, ", %sQP 0x%x", report->kind == MT_WIRE_MESSAGE ? "to " : "",
			       report->qpn);
	if (error->flags & MT_LINE_HAS_INDEX)
		mt_text_append(text, ", index %u", error->wqe_counter);
	if (error->wqe_counter > 9 && error->flags & MT_LINE_HAS_INDEX)
		mt_text_append(text, " (0x%x)", error->wqe_counter);
	if (mt_origin_label(report->origin).text[0])
		mt_text_append(text, ",");
	mt_append_origin(text, report->origin);
}

void mt_append_position(struct mt_text *text, const struct mt_error_report *report)
{
	mt_append_line(text, report->origin, report->line);
}

static bool has_status(const struct mt_error_line_data *error)
{
	return error->flags & (MT_LINE_HAS_STATUS | MT_LINE_HAS_SYNDROME);
}

static void say_headline(const char *label, struct mt_failure *failure)
{
	const struct mt_error_line_data *error = &failure->first.error;
	struct mt_text *text = &failure->headline;

	mt_text_append(text, "%s: %s", label,
		       has_status(error) ? mt_status_text(error->status) :
					   "an error that the kernel does not name");
	if (error->flags & (MT_LINE_REQUESTER | MT_LINE_RESPONDER))
		mt_text_append(text, " on the %s's",
			       error->flags & MT_LINE_REQUESTER ? "requester" : "responder");
	else if (error->flags & MT_LINE_HAS_OP)
		mt_text_append(text, " on");
	if (error->flags & MT_LINE_HAS_OP)
		mt_text_append(text, " %s%s", mt_op_name(error->op)[0] == '0' ? "opcode " : "",
			       mt_op_name(error->op));
	else if (error->flags & (MT_LINE_REQUESTER | MT_LINE_RESPONDER))
		mt_text_append(text, " side");
	mt_append_report(text, &failure->first);
	mt_text_append(text, ".");
}

static void say_peer(const struct mt_error_report *first, struct mt_text *text)
{
	const struct mt_text name = mt_peer_name(first);

	mt_text_append(text, name.text[0] ? "the peer (%s)" : "the peer%s", name.text);
}

static void say_look(const struct mt_advice *advice, struct mt_failure *failure)
{
	const struct mt_origin *origin = failure->first.origin;
	const char *host = origin->host[0] || !origin->file ? origin->host : origin->file;
	struct mt_text *text = &failure->look;

	failure->end = advice->end;
	if (advice->end == MT_END_UNKNOWN) {
		mt_text_append(text, "Look at both ends");
		if (mt_peer_name(&failure->first).text[0]) {
			mt_text_append(text, ", this one and ");
			say_peer(&failure->first, text);
		}
		mt_text_append(text, ": %s.", advice->why);
		return;
	}
	mt_text_append(text, "Look at ");
	if (advice->end == MT_END_LOCAL)
		mt_text_append(text, host[0] ? "this end (%s)" : "this end%s", host);
	else
		say_peer(&failure->first, text);
	mt_text_append(text, "%s: %s.", advice->end == MT_END_PATH ? ", then at the network" : "",
		       advice->why);
}

static void tell_numbers(struct mt_failure *failure)
{
	const struct mt_error_report *first = &failure->first;
	const struct mt_error_line_data *error = &first->error;
	struct mt_text *text = mt_text_list_next(&failure->facts);

	if (has_status(error))
		mt_text_append(text, "Status %u (%s)", error->status,
			       mt_status_name(error->status));
	else
		mt_text_append(text, "No status");
	if (error->flags & MT_LINE_HAS_SYNDROME)
		mt_text_append(text, ", syndrome 0x%x", error->syndrome);
	else if (first->kind == MT_ERROR_LINE && !(error->flags & MT_LINE_OTHER_VENDOR) &&
		 mt_syndrome_from_status(error->status))
		mt_text_append(text, ", which on mlx5 is syndrome 0x%x",
			       mt_syndrome_from_status(error->status));
	if (error->flags & MT_LINE_HAS_VENDOR)
		mt_text_append(text, ", vendor syndrome 0x%x", error->vendor_syndrome);
	if (error->flags & MT_LINE_HAS_HW)
		mt_text_append(text, ", hardware syndrome 0x%x", error->hw_syndrome);
	if (error->flags & MT_LINE_HAS_HW && error->hw_syndrome_type)
		mt_text_append(text, " of type 0x%x", error->hw_syndrome_type);
	mt_append_position(text, first);
	if (first->host_ns != MT_NO_TIME && first->origin->method != MT_BY_LOG) {
		mt_text_append(text,
			       first->kind == MT_WIRE_MESSAGE ? "; its NAK came" : "; polled");
		mt_append_time(text, first->host_ns);
	}
	mt_text_append(text, ".");
}

static void tell_doubts(struct mt_failure *failure)
{
	const struct mt_error_line_data *error = &failure->first.error;
	const unsigned int vendor = error->vendor_syndrome, qpn = failure->first.qpn;
	const unsigned int status = (unsigned int)mt_digits_as_hex(error->status);
	/* Digits that were read as hex. */
	const unsigned int digits = vendor / 16 * 10 + vendor % 16;

	if (error->flags & MT_LINE_STATUS_MAY_BE_HEX)
		mt_text_list_add(
			&failure->facts,
			"The base of status %u is not certain. It is read as decimal; in hex "
			"it is status %u (%s).",
			error->status, status, mt_status_name(status));
	if (error->flags & MT_LINE_VENDOR_MAY_BE_HEX)
		mt_text_list_add(&failure->facts,
				 "The base of vendor syndrome %u is not certain. It is read as "
				 "decimal, 0x%x; in hex it is 0x%u.",
				 vendor, vendor, vendor);
	if (error->flags & MT_LINE_VENDOR_MAY_BE_DECIMAL)
		mt_text_list_add(
			&failure->facts,
			"The base of vendor syndrome %u is not certain. It is read as hex, "
			"0x%x, which other logs have with this status; in decimal it is 0x%x.",
			digits, vendor, digits);
	if (error->flags & MT_LINE_QPN_MAY_BE_HEX)
		mt_text_list_add(
			&failure->facts,
			"The base of QP %u is not certain. It is read as decimal, 0x%x; in "
			"hex it is 0x%u.",
			qpn, qpn, qpn);
	if (error->flags & MT_LINE_OF_QP && error->syndrome && error->syndrome != error->status)
		mt_text_list_add(&failure->facts,
				 "The kernel's words are those for status %u, which it takes the "
				 "syndrome for. Syndrome 0x%x is %s.",
				 error->syndrome, error->syndrome, mt_status_text(error->status));
}

static bool may_be_mlx5(const struct mt_join *join, const struct mt_error_report *report)
{
	const struct mt_device_data *device = mt_join_device(join, report->origin);

	if (report->origin->flags & MT_SIMULATED || report->error.flags & MT_LINE_OTHER_VENDOR)
		return false;
	return report->kind != MT_VERBS_WC || !device || !device->provider[0] ||
	       strstr(device->provider, "mlx5");
}

static void tell_meaning(struct mt_failure *failure)
{
	const struct mt_error_line_data *error = &failure->first.error;
	const int hw = error->flags & MT_LINE_HAS_HW ? error->hw_syndrome : MT_ANY_HW_SYNDROME;
	const uint8_t syndrome = error->flags & MT_LINE_HAS_SYNDROME ?
					 error->syndrome :
					 mt_syndrome_from_status(error->status);
	const struct mt_syndrome_note *note =
		mt_syndrome_find(mt_published_meanings, syndrome, error->vendor_syndrome, hw);

	if (note && (hw != MT_ANY_HW_SYNDROME || note->hw_syndrome == MT_ANY_HW_SYNDROME)) {
		failure->meaning = note->text;
		failure->meaning_source = note->source;
		mt_text_list_add(&failure->facts, "Published meaning: %s (%s).", note->text,
				 note->source);
	} else if (note) {
		mt_text_list_add(
			&failure->causes,
			"If the hardware syndrome, which is not given, is 0x%x, the published meaning is: "
			"%s (%s).",
			note->hw_syndrome, note->text, note->source);
	} else {
		mt_text_list_add(
			&failure->facts, "No meaning is published for vendor syndrome 0x%x%s.",
			error->vendor_syndrome, hw > 0 ? " with this hardware syndrome" : "");
	}
	for (note = mt_reported_causes;
	     !failure->finding && !failure->follows &&
	     (note = mt_syndrome_find(note, syndrome, error->vendor_syndrome, hw));
	     note++)
		if (note->op == MT_OP_UNKNOWN || !(error->flags & MT_LINE_HAS_OP) ||
		    note->op == error->op)
			mt_text_list_add(&failure->causes,
					 "In another report of these syndromes, %s (%s).",
					 note->text, note->source);
}

static void tell_flushes(struct mt_failure *failure)
{
	const uint64_t flushes = failure->first.flushes;

	if (flushes && failure->first.error.status != MT_STATUS_FLUSH)
		mt_text_list_add(&failure->facts,
				 "%s more request%s on this QP %s flushed, as a consequence.",
				 mt_show_count(flushes).text, mt_plural(flushes),
				 flushes == 1 ? "was" : "were");
}

/* The kernel's queues cannot be recorded, nor can those of a program that reads its own CQEs. */
static bool could_be_recorded(const struct mt_error_report *report)
{
	static const char *const in_kernel[] = { "NVMe-oF",    "SRP",	 "SRP target",
						 "iSER",       "krping", "NFS",
						 "NFS server", "RDS",	 "mlx5_ib" };

	for (size_t i = 0; i < MT_COUNT(in_kernel); i++)
		if (!strcasecmp(report->error.reporter, in_kernel[i]))
			return false;
	if (report->origin->flags & MT_UPTIME)
		return false;
	/* Only the kernel names the device beside a dump. */
	if (report->kind == MT_CQE)
		return !report->origin->device[0];
	return !(report->error.flags & MT_LINE_HAS_SYNDROME);
}

static void tell_source(struct mt_failure *failure)
{
	const struct mt_error_line_data *error = &failure->first.error;
	const char *wqe = strstr(error->text, "wqe[");

	/* UCX decodes the WQE itself, after its index. */
	if (wqe && strstr(wqe, "len "))
		mt_text_list_add(&failure->facts, "The WQE, in %s's words: %s", error->reporter,
				 wqe);
	else if (error->text[0])
		mt_text_list_add(&failure->facts, "The log says: %s", error->text);
	if (error->flags & MT_LINE_OTHER_VENDOR)
		mt_text_list_add(&failure->facts,
				 "The NIC is not an mlx5 device, so no mlx5 meaning applies to its "
				 "vendor's codes.");
	if (error->flags & MT_LINE_LAST_ERROR)
		mt_text_list_add(&failure->facts,
				 "An exception quotes it as NCCL's \"Last error\", which hides any "
				 "earlier one. NCCL_DEBUG=WARN prints them all.");
	if (failure->count > 1 && failure->one_peer)
		mt_text_list_add(&failure->facts, "All %s errors like it name the same peer, %.*s.",
				 mt_show_count(failure->count).text,
				 (int)mt_peer_length(error->peer), error->peer);
}

static void tell_how_to_see_more(struct mt_failure *failure)
{
	const struct mt_error_report *first = &failure->first;
	const uint8_t status = first->error.status;

	if (first->origin->method == MT_BY_LOG && could_be_recorded(first)) {
		if (first->kind == MT_ERROR_LINE && status != MT_STATUS_FLUSH &&
		    status != IBV_WC_RETRY_EXC_ERR && !(first->error.flags & MT_LINE_OTHER_VENDOR))
			mt_text_list_add(
				&failure->steps,
				"For the whole CQE from an mlx5 NIC, set MLX5_DEBUG_FILE=PATH: "
				"libmlx5 writes its error dumps there.");
		mt_text_list_add(&failure->steps,
				 "To see the request and its MRs, run both ends under "
				 "'mlx5trace record -o DIR -- COMMAND', and explain DIR.");
	} else if (first->queue && first->queue->attr && failure->end != MT_END_LOCAL &&
		   !mt_recorded_peer(first->connection)) {
		mt_text_list_add(&failure->steps, "Record the peer too, and give both traces.");
	}
}

static void tell_causes(const struct mt_diagnosis *diagnosis, struct mt_failure *failure,
			bool is_mlx5)
{
	const struct mt_cause_evidence evidence = mt_evidence_of(diagnosis, failure, is_mlx5);
	const struct mt_error_report *first = &failure->first;

	if (evidence.signs & MT_SIGN_MODIFY_FAILED)
		mt_text_list_add(&failure->facts,
				 "The input also has a QP whose change of state was refused. A "
				 "program that then falls back may leave the two ends unlike.");
	mt_tell_logged_clues(diagnosis, first->origin, first->line, &failure->facts);
	mt_tell_causes(&evidence, MT_LIKELY_CAUSES_MAX, &failure->causes, &failure->steps);
}

void mt_word_failure(const struct mt_diagnosis *diagnosis, const struct mt_join *join,
		     const char *label, struct mt_failure *failure)
{
	const struct mt_error_report *first = &failure->first;
	const struct mt_request_ref *request = &failure->context.request;
	const bool is_mlx5 = may_be_mlx5(join, first);
	bool found;

	mt_complete_report(diagnosis, failure);
	if (request->origin && first->queue && first->queue->attr)
		failure->finding = mt_audit_cause(diagnosis->analysis.used, request->sequence);
	say_headline(label, failure);
	say_look(mt_advice_for(&first->error), failure);
	if (failure->finding)
		mt_text_list_add(failure->finding->fault ? &failure->facts : &failure->causes, "%s",
				 failure->finding->text.text);
	found = (!failure->follows && mt_tell_clues(diagnosis, failure)) || failure->finding;
	tell_numbers(failure);
	tell_doubts(failure);
	mt_tell_of_logged_peer(diagnosis, failure);
	if (failure->follows)
		mt_text_list_add(&failure->causes, "It is a consequence of the error given first.");
	else if (!found)
		tell_causes(diagnosis, failure, is_mlx5);
	if (first->error.flags & MT_LINE_HAS_VENDOR && is_mlx5)
		tell_meaning(failure);
	tell_flushes(failure);
	tell_source(failure);
	if (failure->follows)
		return;
	if (failure->finding && !failure->steps.count)
		mt_text_list_add(&failure->steps, "%s", failure->finding->advice);
	if (!found)
		tell_how_to_see_more(failure);
}
