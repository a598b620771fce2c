/* Asynchronous events. */
#include <infiniband/verbs.h>

#include "analyze/explain/internal.h"
#include "base/units.h"
#include "trace/schema.h"

#define PEER_STEP "Look at what the peer posted: its completion has the operation and the status."
#define DMESG_STEP "Look in dmesg on that host."

static const struct event {
	const char *meaning;
	const char *step; /* NULL unless it is fatal */
} events[] = {
	[IBV_EVENT_CQ_ERR] = { "the CQ overran or failed",
			       "Make the CQ as large as all the queues that complete into it, or poll it sooner." },
	[IBV_EVENT_QP_FATAL] = { "the QP failed with no completion to say why", DMESG_STEP },
	[IBV_EVENT_QP_REQ_ERR] = { "the peer sent an invalid request", PEER_STEP },
	[IBV_EVENT_QP_ACCESS_ERR] = { "the peer used a key, range or right that it does not have",
				      PEER_STEP },
	[IBV_EVENT_COMM_EST] = { "the first packet arrived", NULL },
	[IBV_EVENT_SQ_DRAINED] = { "the send queue has drained", NULL },
	[IBV_EVENT_PATH_MIG] = { "the QP moved to its alternate path", NULL },
	[IBV_EVENT_PATH_MIG_ERR] = { "the QP could not move to its alternate path",
				     "Check the alternate path's attributes at both ends." },
	[IBV_EVENT_DEVICE_FATAL] = { "the device failed", DMESG_STEP },
	[IBV_EVENT_PORT_ACTIVE] = { "the link came up", NULL },
	[IBV_EVENT_PORT_ERR] = { "the link went down",
				 "Check the cable, the switch port, and dmesg on that host." },
	[IBV_EVENT_LID_CHANGE] = { "the port's LID changed", NULL },
	[IBV_EVENT_PKEY_CHANGE] = { "the port's P_Key table changed", NULL },
	[IBV_EVENT_SM_CHANGE] = { "the subnet manager changed", NULL },
	[IBV_EVENT_SRQ_ERR] = { "the SRQ failed", DMESG_STEP },
	[IBV_EVENT_SRQ_LIMIT_REACHED] = { "the SRQ is low on receives", NULL },
	[IBV_EVENT_QP_LAST_WQE_REACHED] = { "the QP will take no more receives from its SRQ",
					    NULL },
	[IBV_EVENT_CLIENT_REREGISTER] = { "the subnet manager asked for a new registration", NULL },
	[IBV_EVENT_GID_CHANGE] = { "the port's GID table changed", NULL },
	[IBV_EVENT_WQ_FATAL] = { "the work queue failed", DMESG_STEP },
};

const char *mt_event_step(const struct mt_async *async)
{
	return async->data.type < MT_COUNT(events) ? events[async->data.type].step : NULL;
}

void mt_events_entry(struct mt_diagnosis *diagnosis, const struct mt_entry *entry)
{
	struct mt_diagnosis_result *result = &diagnosis->result;
	struct mt_async seen = {
		.origin = entry->record->origin,
		.number = entry->record->number,
		.first_ns = entry->at_ns,
		.count = 1,
	};
	uint32_t at;

	mt_record_get(entry->record, &seen.data, sizeof(seen.data));
	seen.fatal = mt_event_step(&seen);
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

static void word_event(struct mt_async *async)
{
	static const char *const queues[] = {
		[MT_OF_CQ] = "CQ", [MT_OF_QP] = "QP", [MT_OF_SRQ] = "SRQ"
	};
	const bool known = async->data.type < MT_COUNT(events);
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
		mt_text_append(text, ", %s times, first", mt_show_count(async->count).text);
	mt_append_time(text, async->first_ns);
	if (known)
		mt_text_append(text, ": %s", events[async->data.type].meaning);
	mt_text_append(text, ".");
}

void mt_events_finish(struct mt_diagnosis *diagnosis)
{
	for (uint32_t i = 0; i < diagnosis->result.async_count; i++)
		word_event(&diagnosis->result.asyncs[i]);
}
