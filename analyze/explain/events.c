/* Asynchronous events. */
#include <infiniband/verbs.h>

#include "analyze/explain/internal.h"
#include "base/units.h"
#include "hw/syndrome.h"
#include "trace/schema.h"

/* As mlx5_ifc.h names the syndromes of a CQ error. */
enum {
	CQ_OVERRUN = 1,
	CQ_ACCESS_VIOLATION
};

static const struct event {
	const char *meaning;
	enum mt_suspect_end end; /* unknown unless it is fatal */
} events[] = {
	[IBV_EVENT_CQ_ERR] = { "the CQ overran or failed", MT_END_LOCAL },
	[IBV_EVENT_QP_FATAL] = { "the QP failed with no completion to say why", MT_END_LOCAL },
	[IBV_EVENT_QP_REQ_ERR] = { "the peer sent an invalid request", MT_END_PEER },
	[IBV_EVENT_QP_ACCESS_ERR] = { "the QP refused the peer's access to its memory",
				      MT_END_PEER },
	[IBV_EVENT_COMM_EST] = { .meaning = "the first packet arrived" },
	[IBV_EVENT_SQ_DRAINED] = { .meaning = "the send queue has drained" },
	[IBV_EVENT_PATH_MIG] = { .meaning = "the QP moved to its alternate path" },
	[IBV_EVENT_PATH_MIG_ERR] = { "the QP could not move to its alternate path", MT_END_PATH },
	[IBV_EVENT_DEVICE_FATAL] = { "the device failed", MT_END_LOCAL },
	[IBV_EVENT_PORT_ACTIVE] = { .meaning = "the link came up" },
	[IBV_EVENT_PORT_ERR] = { "the link went down", MT_END_LOCAL },
	[IBV_EVENT_LID_CHANGE] = { .meaning = "the port's LID changed" },
	[IBV_EVENT_PKEY_CHANGE] = { .meaning = "the port's P_Key table changed" },
	[IBV_EVENT_SM_CHANGE] = { .meaning = "the subnet manager changed" },
	[IBV_EVENT_SRQ_ERR] = { "the SRQ failed", MT_END_LOCAL },
	[IBV_EVENT_SRQ_LIMIT_REACHED] = { .meaning = "the SRQ is low on receives" },
	[IBV_EVENT_QP_LAST_WQE_REACHED] = { .meaning =
						    "the QP will take no more receives from its SRQ" },
	[IBV_EVENT_CLIENT_REREGISTER] = { .meaning =
						  "the subnet manager asked for a new registration" },
	[IBV_EVENT_GID_CHANGE] = { .meaning = "the port's GID table changed" },
	[IBV_EVENT_WQ_FATAL] = { "the work queue failed", MT_END_LOCAL },
};

void mt_events_entry(struct mt_diagnosis *diagnosis, const struct mt_entry *entry)
{
	struct mt_diagnosis_result *result = &diagnosis->result;
	struct mt_async seen = {
		.origin = entry->record->origin,
		.number = entry->record->number,
		.connection = entry->queue ? entry->queue->connection : NULL,
		.first_ns = entry->at_ns,
		.line = entry->record->line,
		.count = 1,
		.order = diagnosis->notices++,
	};
	uint32_t at;

	mt_record_get(entry->record, &seen.data, sizeof(seen.data));
	seen.fatal = seen.data.type < MT_COUNT(events) && events[seen.data.type].end;
	result->async_events++;
	for (at = 0; at < result->async_count; at++) {
		struct mt_async *known = &result->asyncs[at];

		if (known->origin == seen.origin && known->number == seen.number &&
		    known->data.type == seen.data.type) {
			known->count++;
			return;
		}
	}
	/* The fatal ones go first, and push the others out. */
	while (seen.fatal && at && !result->asyncs[at - 1].fatal)
		at--;
	if (at == MT_ASYNC_MAX)
		return;
	result->async_count += result->async_count < MT_ASYNC_MAX;
	memmove(&result->asyncs[at + 1], &result->asyncs[at],
		(result->async_count - 1 - at) * sizeof(seen));
	result->asyncs[at] = seen;
}

static const char *meaning_of(const struct mt_async_data *event)
{
	if (event->type == IBV_EVENT_CQ_ERR && event->cq_syndrome == CQ_OVERRUN)
		return "the CQ overran (syndrome 0x1)";
	if (event->type == IBV_EVENT_CQ_ERR && event->cq_syndrome == CQ_ACCESS_VIOLATION)
		return "an access violation on the CQ (syndrome 0x2)";
	return events[event->type].meaning;
}

static void word_event(struct mt_async *async)
{
	static const char *const queues[] = {
		[MT_OF_CQ] = "CQ", [MT_OF_QP] = "QP", [MT_OF_SRQ] = "SRQ"
	};
	const bool known = async->data.type < MT_COUNT(events);
	const bool logged = async->origin->method == MT_BY_LOG;
	const uint32_t element = async->data.element;
	struct mt_text *text = &async->text;

	if (known)
		mt_text_append(text, "IBV_EVENT_%s", mt_async_event_name(async->data.type));
	else
		mt_text_append(text, "Event %u", async->data.type);
	if (async->number != MT_NO_NUMBER && element == MT_OF_PORT)
		mt_text_append(text, " for port %u", async->number);
	else if (async->number != MT_NO_NUMBER && element < MT_COUNT(queues) && queues[element])
		mt_text_append(text, " for %s 0x%x", queues[element], async->number);
	mt_append_origin(text, async->origin);
	if (async->count > 1)
		mt_text_append(text, ", %s times%s", mt_show_count(async->count).text,
			       logged ? "" : ", first");
	if (!logged)
		mt_append_time(text, async->first_ns);
	if (known)
		mt_text_append(text, ": %s", meaning_of(&async->data));
	if (async->data.flags & MT_LINE_STATUS_MAY_BE_HEX)
		mt_text_append(text, " (if its number, %u, is decimal; in hex it is event %u)",
			       async->data.type, (unsigned int)mt_digits_as_hex(async->data.type));
	if (logged)
		mt_append_line(text, async->origin, async->line);
	mt_text_append(text, ".");
}

void mt_events_finish(struct mt_diagnosis *diagnosis)
{
	for (uint32_t i = 0; i < diagnosis->result.async_count; i++)
		word_event(&diagnosis->result.asyncs[i]);
}

/* An event names no peer, but a flush in the same process does. */
static struct mt_text peer_of(const struct mt_diagnosis_result *result,
			      const struct mt_async *async)
{
	const struct mt_queue *peer = mt_recorded_peer(async->connection);
	const struct mt_error_report *flush =
		result->failure_count ? &result->failures[0]->first : NULL;
	struct mt_text name = { "" };

	if (peer) {
		mt_text_append(&name, "QP 0x%x", peer->number);
		mt_append_origin(&name, peer->origin);
	} else if (flush && flush->origin->process == async->origin->process &&
		   (async->number == MT_NO_NUMBER || flush->qpn == MT_NO_NUMBER ||
		    flush->qpn == async->number)) {
		name = mt_peer_name(flush);
	}
	return name;
}

void mt_events_conclude(struct mt_diagnosis *diagnosis, const struct mt_async *async)
{
	struct mt_diagnosis_result *result = &diagnosis->result;
	const struct mt_async_data *data = &async->data;
	const struct mt_text peer = peer_of(result, async);
	struct mt_cause_evidence evidence = { MT_SYMPTOM_EVENT + data->type, 0, data->reporter };

	evidence.signs = mt_reporter_signs(data->reporter) |
			 mt_connection_signs(async->connection) |
			 mt_input_signs(diagnosis, async->origin, async->line) |
			 (data->cq_syndrome == CQ_OVERRUN ? MT_SIGN_CQ_OVERRUN : 0) |
			 (data->cq_syndrome == CQ_ACCESS_VIOLATION ? MT_SIGN_CQ_ACCESS : 0);
	mt_text_append(&result->headline, "First error: %s", async->text.text);
	if (events[data->type].end == MT_END_PEER)
		mt_text_append(
			&result->look,
			"Look at what the peer%s%s%s posted: its completion has the operation "
			"and the status.",
			peer.text[0] ? " (" : "", peer.text, peer.text[0] ? ")" : "");
	mt_tell_logged_clues(diagnosis, async->origin, async->line, &result->facts);
	mt_tell_causes(&evidence, MT_LIKELY_CAUSES_MAX, &result->causes, &result->steps);
}
