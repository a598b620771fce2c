/* The sentences of one failure. */
#include <arpa/inet.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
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
	const char *file = report->origin->file;

	if (report->line)
		mt_text_append(text, "; %s %" PRIu64,
			       report->kind == MT_WIRE_MESSAGE ? "packet" : "line", report->line);
	if (file)
		mt_text_append(text, "%s %s", report->line ? " of" : "; in", file);
}

static void say_headline(const char *label, struct mt_failure *failure)
{
	const struct mt_error_line_data *error = &failure->first.error;
	struct mt_text *text = &failure->headline;

	mt_text_append(text, "%s: %s", label, mt_status_text(error->status));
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
	const struct mt_queue *peer = mt_recorded_peer(first->connection);
	const struct mt_qp_data *qp =
		mt_connection_is_current(first->connection) ? first->queue->attr : NULL;
	char address[INET6_ADDRSTRLEN];

	mt_text_append(text, "the peer");
	if (first->kind == MT_WIRE_MESSAGE && *mt_origin_destination(first->origin)) {
		mt_text_append(text, " (QP 0x%x at %s)", first->qpn,
			       mt_origin_destination(first->origin));
	} else if (peer) {
		mt_text_append(text, " (QP 0x%x", peer->number);
		mt_append_origin(text, peer->origin);
		mt_text_append(text, ")");
	} else if (first->error.peer[0]) {
		mt_text_append(text, " (%s)", first->error.peer);
	} else if (qp && qp->peer_qpn) {
		if (!mt_all_zero(qp->peer_gid, sizeof(qp->peer_gid)) &&
		    inet_ntop(AF_INET6, qp->peer_gid, address, sizeof(address)))
			mt_text_append(text, " (QP 0x%x at GID %s)", qp->peer_qpn, address);
		else
			mt_text_append(text, " (QP 0x%x at LID %u)", qp->peer_qpn, qp->peer_lid);
	}
}

static void say_look(const struct mt_advice *advice, struct mt_failure *failure)
{
	const struct mt_origin *origin = failure->first.origin;
	const char *host = origin->host[0] || !origin->file ? origin->host : origin->file;
	struct mt_text *text = &failure->look;

	failure->end = advice->end;
	if (advice->end == MT_END_UNKNOWN) {
		mt_text_append(text, "Look at both ends: %s.", advice->why);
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

	mt_text_append(text, "Status %u (%s)", error->status, mt_status_name(error->status));
	if (error->flags & MT_LINE_HAS_SYNDROME)
		mt_text_append(text, ", syndrome 0x%x", error->syndrome);
	else if (first->kind == MT_ERROR_LINE && mt_syndrome_from_status(error->status))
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

static bool may_be_mlx5(const struct mt_join *join, const struct mt_error_report *report)
{
	const struct mt_device_data *device = mt_join_device(join, report->origin);

	if (report->origin->flags & MT_SIMULATED)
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
		    status != IBV_WC_RETRY_EXC_ERR)
			mt_text_list_add(&failure->steps,
					 "For the whole CQE, set MLX5_DEBUG_FILE=PATH: libmlx5 "
					 "writes its error dumps there.");
		mt_text_list_add(&failure->steps,
				 "To see the request and its MRs, run both ends under "
				 "'mlx5trace record -o DIR -- COMMAND', and explain DIR.");
	} else if (first->queue && first->queue->attr && failure->end != MT_END_LOCAL &&
		   !mt_recorded_peer(first->connection)) {
		mt_text_list_add(&failure->steps, "Record the peer too, and give both traces.");
	}
}

void mt_word_failure(const struct mt_diagnosis *diagnosis, const struct mt_join *join,
		     const char *label, struct mt_failure *failure)
{
	const struct mt_error_report *first = &failure->first;
	const struct mt_advice *advice = mt_advice_for(&first->error);
	const struct mt_request_ref *request = &failure->context.request;
	bool found;

	if (request->origin && first->queue && first->queue->attr)
		failure->finding = mt_audit_cause(diagnosis->analysis.used, request->sequence);
	say_headline(label, failure);
	say_look(advice, failure);
	if (failure->finding)
		mt_text_list_add(failure->finding->fault ? &failure->facts : &failure->causes, "%s",
				 failure->finding->text.text);
	found = (!failure->follows && mt_tell_clues(diagnosis, failure)) || failure->finding;
	tell_numbers(failure);
	if (failure->follows)
		mt_text_list_add(&failure->causes, "It is a consequence of the error given first.");
	else if (!found && advice->cause)
		mt_text_list_add(&failure->causes, "%s", advice->cause);
	if (first->error.flags & MT_LINE_HAS_VENDOR && may_be_mlx5(join, first))
		tell_meaning(failure);
	tell_flushes(failure);
	tell_source(failure);
	if (failure->follows)
		return;
	if (!failure->steps.count)
		mt_text_list_add(&failure->steps, "%s",
				 failure->finding ? failure->finding->advice : advice->step);
	if (!found)
		tell_how_to_see_more(failure);
}
