/* Names the other end of a failed request, from whatever the input has on it. */
#include <infiniband/verbs.h>

#include "analyze/explain/internal.h"

uint32_t mt_link_flags(const struct mt_join *join, const struct mt_origin *origin)
{
	const struct mt_device_data *device = mt_join_device(join, origin);

	if (!device || device->link_layer == MT_LINK_UNKNOWN)
		return 0;
	return device->link_layer == MT_LINK_INFINIBAND ? MT_LINE_INFINIBAND : MT_LINE_ROCE;
}

void mt_complete_report(const struct mt_diagnosis *diagnosis, struct mt_failure *failure)
{
	struct mt_error_report *report = &failure->first;
	struct mt_error_line_data *error = &report->error;
	const struct mt_request_ref *request = &failure->context.request;
	const struct mt_queue *peer = mt_recorded_peer(report->connection);
	const struct mt_logged_end *other = mt_other_end(diagnosis, error);

	error->flags |= mt_link_flags(diagnosis->analysis.join, report->origin);
	if (request->posted && request->work.traits & MT_WQE_HAS_LENGTH)
		error->length = request->work.length;
	if (mt_connection_is_current(report->connection)) {
		const struct mt_qp_data *qp = report->queue->attr;

		memcpy(error->gid, qp->gid, sizeof(error->gid));
		memcpy(error->peer_gid, qp->peer_gid, sizeof(error->peer_gid));
		error->peer_qpn = qp->peer_qpn;
		error->peer_lid = qp->peer_lid;
	}
	if (peer)
		error->peer_qpn = peer->number;
	report->peer_origin = peer ? peer->origin : other ? other->origin : NULL;
}

static void append_part(struct mt_text *name, const char *separator, const char *part)
{
	if (*part)
		mt_text_append(name, "%s%s", name->text[0] ? separator : "", part);
}

struct mt_text mt_peer_name(const struct mt_error_report *report)
{
	const struct mt_error_line_data *error = &report->error;
	const struct mt_gid_text gid = mt_show_gid(error->peer_gid);
	struct mt_text name = { "" };

	if (report->kind == MT_WIRE_MESSAGE && *mt_origin_destination(report->origin)) {
		mt_text_append(&name, "QP 0x%x at %s", report->qpn,
			       mt_origin_destination(report->origin));
		return name;
	}
	if (mt_recorded_peer(report->connection) && report->peer_origin) {
		mt_text_append(&name, "QP 0x%x", error->peer_qpn);
		mt_append_origin(&name, report->peer_origin);
		return name;
	}
	/* A GID names a port, and not one of the processes that use it. */
	if (report->peer_origin) {
		append_part(&name, " ", report->peer_origin->host);
		append_part(&name, " ", report->peer_origin->device);
	}
	append_part(&name, ", ", error->peer);
	if (error->flags & MT_LINE_HAS_PEER_RANK)
		mt_text_append(&name, "%srank %u", name.text[0] ? ", " : "", error->peer_rank);
	if (error->peer_qpn)
		mt_text_append(&name, "%sQP 0x%x", name.text[0] ? ", " : "", error->peer_qpn);
	if (gid.text[0] && !(strlen(gid.text) == mt_peer_length(error->peer) &&
			     !strncmp(error->peer, gid.text, strlen(gid.text))))
		mt_text_append(&name, "%sGID %s",
			       error->peer_qpn ? " at " :
			       name.text[0]    ? ", " :
						 "",
			       gid.text);
	else if (!gid.text[0] && error->peer_lid)
		mt_text_append(&name, "%sLID %u",
			       error->peer_qpn ? " at " :
			       name.text[0]    ? ", " :
						 "",
			       error->peer_lid);
	return name;
}

static void tell_other_end(const struct mt_error_report *first, const struct mt_logged_end *other,
			   struct mt_text_list *facts)
{
	const char *ours = first->origin->device, *theirs = other->origin->device;
	struct mt_text *text = mt_text_list_next(facts);

	mt_text_append(text, "The other end has the same two GIDs, and failed with %s",
		       mt_status_text(other->status));
	mt_append_origin(text, other->origin);
	mt_append_line(text, other->origin, other->line);
	mt_text_append(text, ".");
	if (*ours && *theirs && strcmp(ours, theirs) != 0)
		mt_text_append(text, " The path joins different devices, %s and %s.", ours, theirs);
}

static bool is_at_peer(const struct mt_error_report *first, const struct mt_async *async)
{
	const char *host = async->origin->host;

	if (mt_recorded_peer(first->connection))
		return async->connection && async->connection == first->connection->reverse;
	return *host && ((first->error.peer[0] && mt_maybe_one_host(host, first->error.peer)) ||
			 (first->peer_origin && !strcmp(first->peer_origin->host, host)));
}

/* The peer's fatal event, or else the first that the same log has further up. */
static void tell_events(const struct mt_diagnosis_result *result, struct mt_failure *failure)
{
	const struct mt_error_report *first = &failure->first;
	const struct mt_async *earliest = result->asyncs;

	for (uint32_t i = 0; i < result->async_count; i++) {
		if (result->asyncs[i].fatal && is_at_peer(first, &result->asyncs[i])) {
			mt_text_list_add(&failure->facts, "The peer had %s",
					 result->asyncs[i].text.text);
			return;
		}
	}
	if (result->async_count && earliest->fatal && earliest->line < first->line &&
	    earliest->origin->file == first->origin->file)
		mt_text_list_add(&failure->facts, "Before it, the log has %s", earliest->text.text);
}

void mt_tell_of_logged_peer(const struct mt_diagnosis *diagnosis, struct mt_failure *failure)
{
	const struct mt_error_report *first = &failure->first;
	const struct mt_error_line_data *error = &first->error;
	const struct mt_logged_end *other = mt_other_end(diagnosis, error);
	const struct mt_text name = mt_peer_name(first);

	if (failure->end == MT_END_LOCAL && name.text[0] && !mt_recorded_peer(first->connection))
		mt_text_list_add(&failure->facts, "The peer is %s.", name.text);
	if (first->origin->method == MT_BY_LOG || error->status == IBV_WC_RETRY_EXC_ERR)
		mt_tell_addresses(error->gid, error->peer_gid, error->flags, &failure->facts);
	if (other)
		tell_other_end(first, other, &failure->facts);
	if (error->status != MT_STATUS_FLUSH)
		tell_events(&diagnosis->result, failure);
}
