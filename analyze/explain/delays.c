/* Events on the wire, put next to the requests that they fell on. */
#include "analyze/explain/internal.h"
#include "base/units.h"

#define OPEN_DELAYS_MAX 4096
/* Of a NAK's AETH syndrome. All codes but 0 end the QP. */
#define NAK_CODE_MASK 0x1f

/* The second half of the key of an open delay. */
enum {
	BY_REQUEST,
	BY_QUEUE,
	BY_ORIGIN
};

void mt_append_wire_events(struct mt_text *text, const uint64_t events[MT_WIRE_EVENT_COUNT])
{
	static const char *const nouns[MT_WIRE_EVENT_COUNT] = {
		[MT_WIRE_NAK] = "NAK",
		[MT_WIRE_RNR] = "RNR NAK",
		[MT_WIRE_RETRANSMISSION] = "retransmission",
		[MT_WIRE_CNP] = "CNP",
		[MT_WIRE_ECN] = "ECN mark",
		[MT_WIRE_PFC] = "PFC pause",
		[MT_WIRE_UNKNOWN_OPCODE] = "unknown opcode",
		[MT_WIRE_PSN_REUSED] = "reused PSN",
	};
	const char *separator = "";

	for (uint32_t event = MT_WIRE_NAK; event < MT_WIRE_EVENT_COUNT; event++) {
		if (!events[event])
			continue;
		mt_text_append(text, "%s%s %s%s", separator, mt_show_count(events[event]).text,
			       nouns[event], mt_plural(events[event]));
		separator = ", ";
	}
}

void mt_append_delay_events(struct mt_text *text, const struct mt_delay *delay)
{
	static const char *const naks[] = { "PSN sequence error", "invalid request",
					    "remote access error", "remote operation error" };
	const uint32_t code = delay->first.code & NAK_CODE_MASK;

	mt_append_wire_events(text, delay->events);
	mt_text_append(text, " (first");
	mt_append_time(text, delay->first_ns);
	if (delay->first.event <= MT_WIRE_RETRANSMISSION ||
	    delay->first.event == MT_WIRE_PSN_REUSED)
		mt_text_append(text, ", PSN %u", delay->first.psn);
	if (delay->first.event == MT_WIRE_NAK && code < MT_COUNT(naks))
		mt_text_append(text, ", %s", naks[code]);
	if (delay->asked_wait_ns)
		mt_text_append(text, "; told to wait %s",
			       mt_show_ns((double)delay->asked_wait_ns).text);
	mt_text_append(text, ")");
}

static struct mt_delay *open_delay(struct mt_diagnosis *diagnosis, const struct mt_entry *entry,
				   const struct mt_wire_event_data *event, bool *full)
{
	const struct mt_queue *queue = entry->queue;
	const uint64_t sort = entry->request ? BY_REQUEST : queue ? BY_QUEUE : BY_ORIGIN;
	const uint64_t key = entry->request ? entry->request->sequence :
			     queue	    ? queue->index :
					      entry->record->origin->index;
	struct mt_delay *delay = mt_map_get(&diagnosis->open_delays, key, sort);

	*full = diagnosis->open_delays.count == OPEN_DELAYS_MAX;
	if (delay || *full)
		return delay;
	delay = calloc(1, sizeof(*delay));
	if (!delay || !mt_map_put(&diagnosis->open_delays, key, sort, delay)) {
		free(delay);
		return NULL;
	}
	delay->origin = queue ? queue->origin : entry->record->origin;
	delay->qpn = queue ? queue->number : MT_NO_NUMBER;
	delay->first = *event;
	delay->first_ns = entry->at_ns;
	delay->has_request = entry->request;
	if (entry->request)
		mt_request_ref_take(&delay->request, entry->request);
	diagnosis->result.delayed_requests += delay->has_request;
	return delay;
}

int mt_delays_entry(struct mt_diagnosis *diagnosis, const struct mt_entry *entry,
		    struct mt_error *err)
{
	struct mt_wire_event_data event;
	struct mt_delay *delay;
	bool full;

	mt_record_get(entry->record, &event, sizeof(event));
	if (!event.event || event.event >= MT_WIRE_EVENT_COUNT)
		return 0;
	diagnosis->result.wire_events[event.event]++;
	if (event.event == MT_WIRE_UNKNOWN_OPCODE)
		return 0;
	delay = open_delay(diagnosis, entry, &event, &full);
	if (!delay)
		return full ? 0 : mt_fail_memory(err);
	delay->events[event.event]++;
	delay->asked_wait_ns += event.wait_ns;
	if (event.event == MT_WIRE_NAK && event.code & NAK_CODE_MASK && !entry->request &&
	    !diagnosis->stray_nak.events[MT_WIRE_NAK])
		diagnosis->stray_nak = (struct mt_delay){ .origin = delay->origin,
							  .qpn = delay->qpn,
							  .events[MT_WIRE_NAK] = 1,
							  .first = event,
							  .first_ns = entry->at_ns };
	return 0;
}

static bool sent_again(const struct mt_delay *delay)
{
	return delay->events[MT_WIRE_NAK] || delay->events[MT_WIRE_RNR] ||
	       delay->events[MT_WIRE_RETRANSMISSION] || delay->events[MT_WIRE_PSN_REUSED];
}

/* One that never finished is the slowest of all. */
static int64_t slowness_ns(const struct mt_delay *delay)
{
	if (!delay->has_request)
		return MT_NO_TIME;
	return delay->request.outcome == MT_OUTSTANDING ? INT64_MAX : delay->request.latency_ns;
}

static bool more_telling(const struct mt_delay *a, const struct mt_delay *b)
{
	if (sent_again(a) != sent_again(b))
		return sent_again(a);
	if (slowness_ns(a) != slowness_ns(b))
		return slowness_ns(a) > slowness_ns(b);
	return a->first_ns < b->first_ns;
}

static void rank(struct mt_diagnosis_result *result, const struct mt_delay *delay)
{
	uint32_t at;

	if (result->delay_count == MT_DELAYS_MAX &&
	    !more_telling(delay, &result->delays[MT_DELAYS_MAX - 1]))
		return;
	result->delay_count += result->delay_count < MT_DELAYS_MAX;
	for (at = result->delay_count - 1; at && more_telling(delay, &result->delays[at - 1]); at--)
		result->delays[at] = result->delays[at - 1];
	result->delays[at] = *delay;
}

void mt_delays_retired(struct mt_diagnosis *diagnosis, const struct mt_request *request)
{
	struct mt_delay *delay =
		mt_map_remove(&diagnosis->open_delays, request->sequence, BY_REQUEST);

	if (!delay)
		return;
	mt_request_ref_take(&delay->request, request);
	if (mt_request_failed(request) && request->status != MT_STATUS_FLUSH &&
	    diagnosis->failed_delay_count < MT_DELAYS_MAX)
		diagnosis->failed_delays[diagnosis->failed_delay_count++] = *delay;
	rank(&diagnosis->result, delay);
	free(delay);
}

static void word_delay(struct mt_delay *delay)
{
	const struct mt_request_ref *request = &delay->request;
	struct mt_text *text = &delay->text;

	if (delay->has_request)
		mt_append_request(text, request);
	else if (delay->qpn != MT_NO_NUMBER)
		mt_text_append(text, "QP 0x%x", delay->qpn);
	else
		mt_text_append(text, "The link");
	mt_append_origin(text, delay->origin);
	mt_text_append(text, " met ");
	mt_append_delay_events(text, delay);
	if (delay->has_request && request->outcome == MT_OUTSTANDING)
		mt_text_append(text, ", and never completed");
	else if (delay->has_request && request->status != MT_STATUS_SUCCESS &&
		 request->status != MT_STATUS_NONE)
		mt_text_append(text, ", and failed with %s", mt_status_text(request->status));
	else if (delay->has_request && request->latency_ns != MT_NO_TIME)
		mt_text_append(text, ", and took %s", mt_show_ns((double)request->latency_ns).text);
	mt_text_append(text, ".");
}

static void tell_causes(struct mt_diagnosis_result *result)
{
	const uint64_t *events = result->wire_events;

	if (events[MT_WIRE_PSN_REUSED]) {
		mt_text_list_add(
			&result->causes,
			"The requester gave a new request a PSN that it had used, so the "
			"responder takes it for a duplicate and does not carry it out. It "
			"advanced its PSN too little, as after a READ, which takes one for "
			"each packet of its response; or its QP was connected again.");
		mt_text_list_add(&result->steps,
				 "Check how the requester counts PSNs, and that both ends have the "
				 "same path MTU: a READ of N bytes takes N / MTU, rounded up.");
	}
	if (result->errors)
		return;
	if (events[MT_WIRE_RNR])
		mt_text_list_add(&result->causes,
				 "RNR NAKs: the receiver posts its receives too late, or too few.");
	if (events[MT_WIRE_RETRANSMISSION] > events[MT_WIRE_RNR])
		mt_text_list_add(&result->causes,
				 "Retransmissions: packets or their acknowledgements were lost, "
				 "reordered or late. Check the ports' drop counters, and PFC.");
	if (events[MT_WIRE_CNP] || events[MT_WIRE_ECN] || events[MT_WIRE_PFC])
		mt_text_list_add(&result->causes,
				 "CNPs, ECN marks and PFC pauses: a switch port or the receiver "
				 "is congested, and the senders are being slowed.");
}

void mt_delays_finish(struct mt_diagnosis *diagnosis)
{
	struct mt_diagnosis_result *result = &diagnosis->result;
	const struct mt_delay *delay;
	size_t cursor = 0;

	while ((delay = mt_map_next(&diagnosis->open_delays, &cursor)))
		rank(result, delay);
	for (uint32_t i = 0; i < result->delay_count; i++)
		word_delay(&result->delays[i]);
	if (diagnosis->stray_nak.events[MT_WIRE_NAK])
		word_delay(&diagnosis->stray_nak);
	tell_causes(result);
}
