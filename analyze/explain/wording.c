/* The sentences of one failure. */
#include <arpa/inet.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <strings.h>

#include "analyze/explain/advice.h"
#include "analyze/explain/internal.h"
#include "base/units.h"
#include "hw/syndrome.h"

void mt_say_sighting(struct mt_sentence *text, const struct mt_sighting *sighting)
{
	const struct mt_error_line_data *error = &sighting->error;

	if (sighting->qpn != MT_NO_NUMBER)
		mt_say(text, ", %sQP 0x%x", sighting->kind == MT_WIRE_MESSAGE ? "to " : "",
		       sighting->qpn);
	if (error->flags & MT_LINE_HAS_INDEX)
		mt_say(text, ", index %u", error->wqe_counter);
	if (error->wqe_counter > 9 && error->flags & MT_LINE_HAS_INDEX)
		mt_say(text, " (0x%x)", error->wqe_counter);
	if (mt_origin_label(sighting->origin).text[0])
		mt_say(text, ",");
	mt_say_origin(text, sighting->origin);
}

void mt_say_position(struct mt_sentence *text, const struct mt_sighting *sighting)
{
	const char *file = sighting->origin->file;

	if (sighting->line)
		mt_say(text, "; %s %" PRIu64, sighting->kind == MT_WIRE_MESSAGE ? "packet" : "line",
		       sighting->line);
	if (file)
		mt_say(text, "%s %s", sighting->line ? " of" : "; in", file);
}

static void say_headline(const char *label, struct mt_failure *failure)
{
	const struct mt_error_line_data *error = &failure->first.error;
	struct mt_sentence *text = &failure->headline;

	mt_say(text, "%s: %s", label, mt_status_text(error->status));
	if (error->flags & (MT_LINE_REQUESTER | MT_LINE_RESPONDER))
		mt_say(text, " on the %s's",
		       error->flags & MT_LINE_REQUESTER ? "requester" : "responder");
	else if (error->flags & MT_LINE_HAS_OP)
		mt_say(text, " on");
	if (error->flags & MT_LINE_HAS_OP)
		mt_say(text, " %s%s", mt_op_name(error->op)[0] == '0' ? "opcode " : "",
		       mt_op_name(error->op));
	else if (error->flags & (MT_LINE_REQUESTER | MT_LINE_RESPONDER))
		mt_say(text, " side");
	mt_say_sighting(text, &failure->first);
	mt_say(text, ".");
}

static void say_peer(const struct mt_join *join, const struct mt_sighting *first,
		     struct mt_sentence *text)
{
	const struct mt_queue *peer = first->queue ? mt_join_peer(join, first->queue) : NULL;
	const struct mt_qp_data *qp = first->queue ? first->queue->attr : NULL;
	char address[INET6_ADDRSTRLEN];

	mt_say(text, "the peer");
	if (first->kind == MT_WIRE_MESSAGE && !strncmp(first->origin->device, "to ", 3)) {
		mt_say(text, " (QP 0x%x at %s)", first->qpn, first->origin->device + 3);
	} else if (peer) {
		mt_say(text, " (QP 0x%x", peer->number);
		mt_say_origin(text, peer->origin);
		mt_say(text, ")");
	} else if (first->error.peer[0]) {
		mt_say(text, " (%s)", first->error.peer);
	} else if (qp && qp->peer_qpn != MT_NO_NUMBER && qp->peer_qpn) {
		if (!mt_all_zero(qp->peer_gid, sizeof(qp->peer_gid)) &&
		    inet_ntop(AF_INET6, qp->peer_gid, address, sizeof(address)))
			mt_say(text, " (QP 0x%x at GID %s)", qp->peer_qpn, address);
		else
			mt_say(text, " (QP 0x%x at LID %u)", qp->peer_qpn, qp->peer_lid);
	}
}

static void say_look(const struct mt_join *join, const struct mt_advice *advice,
		     struct mt_failure *failure)
{
	const struct mt_origin *origin = failure->first.origin;
	const char *host = origin->host[0] || !origin->file ? origin->host : origin->file;
	struct mt_sentence *text = &failure->look;

	failure->end = advice->end;
	if (advice->end == MT_END_UNKNOWN) {
		mt_say(text, "Look at both ends: %s.", advice->why);
		return;
	}
	mt_say(text, "Look at ");
	if (advice->end == MT_END_LOCAL)
		mt_say(text, host[0] ? "this end (%s)" : "this end%s", host);
	else
		say_peer(join, &failure->first, text);
	mt_say(text, "%s: %s.", advice->end == MT_END_PATH ? ", then at the network" : "",
	       advice->why);
}

static void tell_numbers(struct mt_failure *failure)
{
	const struct mt_sighting *first = &failure->first;
	const struct mt_error_line_data *error = &first->error;
	struct mt_sentence *text = mt_sentences_add(&failure->facts);

	mt_say(text, "Status %u (%s)", error->status, mt_status_name(error->status));
	if (error->flags & MT_LINE_HAS_SYNDROME)
		mt_say(text, ", syndrome 0x%x", error->syndrome);
	else if (first->kind == MT_ERROR_LINE && mt_syndrome_from_status(error->status))
		mt_say(text, ", which on mlx5 is syndrome 0x%x",
		       mt_syndrome_from_status(error->status));
	if (error->flags & MT_LINE_HAS_VENDOR)
		mt_say(text, ", vendor syndrome 0x%x", error->vendor_syndrome);
	if (error->flags & MT_LINE_HAS_HW)
		mt_say(text, ", hardware syndrome 0x%x", error->hw_syndrome);
	if (error->flags & MT_LINE_HAS_HW && error->hw_syndrome_type)
		mt_say(text, " of type 0x%x", error->hw_syndrome_type);
	mt_say_position(text, first);
	if (first->host_ns != MT_NO_TIME && first->origin->method != MT_BY_LOG) {
		mt_say(text, first->kind == MT_WIRE_MESSAGE ? "; its NAK came" : "; polled");
		mt_say_time(text, first->host_ns);
	}
	mt_say(text, ".");
}

static bool may_be_mlx5(const struct mt_join *join, const struct mt_sighting *sighting)
{
	const struct mt_device_data *device = mt_join_device(join, sighting->origin);

	if (sighting->origin->flags & MT_SIMULATED)
		return false;
	return sighting->kind != MT_VERBS_WC || !device || !device->provider[0] ||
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
		mt_tell(&failure->facts, "Published meaning: %s (%s).", note->text, note->source);
	} else if (note) {
		mt_tell(&failure->causes,
			"If the hardware syndrome, which is not given, is 0x%x, the published meaning is: "
			"%s (%s).",
			note->hw_syndrome, note->text, note->source);
	} else {
		mt_tell(&failure->facts, "No meaning is published for vendor syndrome 0x%x%s.",
			error->vendor_syndrome, hw > 0 ? " with this hardware syndrome" : "");
	}
	for (note = mt_reported_causes;
	     !failure->finding && !failure->follows &&
	     (note = mt_syndrome_find(note, syndrome, error->vendor_syndrome, hw));
	     note++)
		if (note->op == MT_OP_UNKNOWN || !(error->flags & MT_LINE_HAS_OP) ||
		    note->op == error->op)
			mt_tell(&failure->causes, "In another report of these syndromes, %s (%s).",
				note->text, note->source);
}

static void tell_flushes(struct mt_failure *failure)
{
	const uint64_t flushes = failure->first.flushes;

	if (flushes && failure->first.error.status != MT_STATUS_FLUSH)
		mt_tell(&failure->facts,
			"%s more request%s on this QP %s flushed, as a consequence.",
			mt_show_count(flushes).text, mt_plural(flushes),
			flushes == 1 ? "was" : "were");
}

/* The kernel's queues cannot be recorded, nor can those of a program that reads its own CQEs. */
static bool could_be_recorded(const struct mt_sighting *sighting)
{
	static const char *const in_kernel[] = { "NVMe-oF",    "SRP",	 "SRP target",
						 "iSER",       "krping", "NFS",
						 "NFS server", "RDS",	 "mlx5_ib" };

	for (size_t i = 0; i < MT_COUNT(in_kernel); i++)
		if (!strcasecmp(sighting->error.reporter, in_kernel[i]))
			return false;
	if (sighting->origin->flags & MT_UPTIME)
		return false;
	/* Only the kernel names the device beside a dump. */
	if (sighting->kind == MT_CQE)
		return !sighting->origin->device[0];
	return !(sighting->error.flags & MT_LINE_HAS_SYNDROME);
}

static void tell_source(struct mt_failure *failure)
{
	const struct mt_error_line_data *error = &failure->first.error;
	const char *wqe = strstr(error->text, "wqe[");

	/* UCX decodes the WQE itself, after its index. */
	if (wqe && strstr(wqe, "len "))
		mt_tell(&failure->facts, "The WQE, in %s's words: %s", error->reporter, wqe);
	else if (error->text[0])
		mt_tell(&failure->facts, "The log says: %s", error->text);
	if (failure->count > 1 && failure->one_peer)
		mt_tell(&failure->facts, "All %s errors like it name the same peer, %.*s.",
			mt_show_count(failure->count).text, (int)mt_peer_length(error->peer),
			error->peer);
}

static void tell_how_to_see_more(const struct mt_join *join, struct mt_failure *failure)
{
	const struct mt_sighting *first = &failure->first;
	const uint8_t status = first->error.status;

	if (first->origin->method == MT_BY_LOG && could_be_recorded(first)) {
		if (first->kind == MT_ERROR_LINE && status != MT_STATUS_FLUSH &&
		    status != IBV_WC_RETRY_EXC_ERR)
			mt_tell(&failure->steps,
				"For the whole CQE, set MLX5_DEBUG_FILE=PATH: libmlx5 "
				"writes its error dumps there.");
		mt_tell(&failure->steps, "To see the request and its MRs, run both ends under "
					 "'mlx5trace record -o DIR -- COMMAND', and explain DIR.");
	} else if (first->queue && first->queue->attr && failure->end != MT_END_LOCAL &&
		   !mt_join_peer(join, first->queue)) {
		mt_tell(&failure->steps, "Record the peer too, and give both traces.");
	}
}

void mt_word_failure(const struct mt_diagnosis *diagnosis, const struct mt_join *join,
		     const char *label, struct mt_failure *failure)
{
	const struct mt_sighting *first = &failure->first;
	const struct mt_advice *advice = mt_advice_for(&first->error);
	const struct mt_brief *request = &failure->exhibits.request;
	bool found;

	if (request->origin && first->queue && first->queue->attr)
		failure->finding = mt_audit_cause(diagnosis->audit, request->sequence);
	say_headline(label, failure);
	say_look(join, advice, failure);
	if (failure->finding)
		mt_tell(failure->finding->fault ? &failure->facts : &failure->causes, "%s",
			failure->finding->text.text);
	found = (!failure->follows && mt_tell_clues(diagnosis, join, failure)) || failure->finding;
	tell_numbers(failure);
	if (failure->follows)
		mt_tell(&failure->causes, "It is a consequence of the error given first.");
	else if (!found && advice->cause)
		mt_tell(&failure->causes, "%s", advice->cause);
	if (first->error.flags & MT_LINE_HAS_VENDOR && may_be_mlx5(join, first))
		tell_meaning(failure);
	tell_flushes(failure);
	tell_source(failure);
	if (failure->follows)
		return;
	if (!failure->steps.count)
		mt_tell(&failure->steps, "%s",
			failure->finding ? failure->finding->advice : advice->step);
	if (!found)
		tell_how_to_see_more(join, failure);
}
