#include "base/digits.h"
#include "output/audit.h"
#include "output/explain/print.h"
#include "output/explain/snapshot.h"
#include "output/prose.h"
#include "trace/schema.h"

static void json_peer(struct mt_json *json, const struct mt_error_report *report)
{
	const struct mt_error_line_data *error = &report->error;
	const struct mt_origin *origin = report->peer_origin;
	const struct mt_gid_text gid = mt_show_gid(error->peer_gid);
	const bool by_origin = origin && origin->rank != MT_NO_RANK && report->connection;

	mt_json_known_text(json, "peer",
			   error->peer[0] || report->kind != MT_ERROR_LINE ? error->peer :
									     gid.text);
	mt_json_known_text(json, "peer_host", origin ? origin->host : "");
	mt_json_known_text(json, "peer_device", origin ? origin->device : "");
	mt_json_known_u64(json, "peer_rank", by_origin || error->flags & MT_LINE_HAS_PEER_RANK,
			  by_origin ? (uint64_t)origin->rank : error->peer_rank);
	mt_json_known_hex(json, "peer_qpn", error->peer_qpn, error->peer_qpn);
	mt_json_known_u64(json, "peer_lid", error->peer_lid, error->peer_lid);
	mt_json_known_text(json, "peer_gid", gid.text);
	mt_json_known_text(json, "gid", mt_show_gid(error->gid).text);
}

/* Its members go in the object that is open. */
static void json_report(struct mt_json *json, const struct mt_error_report *report)
{
	const struct mt_error_line_data *error = &report->error;
	const uint32_t flags = error->flags;

	mt_json_place(json, report->origin);
	mt_json_known_hex(json, "qpn", report->qpn != MT_NO_NUMBER, report->qpn);
	mt_json_known_hex(json, "cqn", report->cqn != MT_NO_NUMBER, report->cqn);
	mt_json_known_u64(json, "wqe_counter", flags & MT_LINE_HAS_INDEX, error->wqe_counter);
	mt_json_string(json, "side",
		       flags & MT_LINE_REQUESTER ? "requester" :
		       flags & MT_LINE_RESPONDER ? "responder" :
						   NULL);
	mt_json_string(json, "opcode", flags & MT_LINE_HAS_OP ? mt_op_name(error->op) : NULL);
	mt_json_string(json, "status", mt_status_name(error->status));
	mt_json_u64(json, "status_code", error->status);
	mt_json_string(json, "status_text", mt_status_text(error->status));
	mt_json_known_hex(json, "syndrome", flags & MT_LINE_HAS_SYNDROME, error->syndrome);
	mt_json_known_hex(json, "vendor_syndrome", flags & MT_LINE_HAS_VENDOR,
			  error->vendor_syndrome);
	mt_json_known_hex(json, "hw_syndrome", flags & MT_LINE_HAS_HW, error->hw_syndrome);
	mt_json_known_hex(json, "hw_syndrome_type", flags & MT_LINE_HAS_HW,
			  error->hw_syndrome_type);
	mt_json_known_text(json, "reporter", error->reporter);
	json_peer(json, report);
	mt_json_known_u64(json, "length", error->length, error->length);
	mt_json_known_hex(json, "lkey", error->lkey, error->lkey);
	mt_json_known_hex(json, "rkey", error->rkey, error->rkey);
	mt_json_known_ns(json, "host_ns", report->host_ns);
	mt_json_known_text(json, "file", report->origin->file);
	mt_json_known_u64(json, "line", report->line, report->line);
	mt_json_u64(json, "flushes", report->flushes);
}

static void json_bytes(struct mt_json *json, const char *key, const struct mt_kept_record *kept)
{
	char text[2 * sizeof(kept->bytes) + 1];
	char *end = text;

	for (uint32_t i = 0; i < kept->record.size; i++)
		end = mt_put_hex_byte(end, kept->bytes[i]);
	*end = '\0';
	mt_json_known_text(json, key, text);
}

static void json_context(struct mt_json *json, const struct mt_failure_context *context)
{
	if (context->request.posted)
		mt_json_request_ref(json, "request", &context->request);
	else
		mt_json_null(json, "request");
	mt_json_array(json, "earlier_requests");
	for (uint32_t i = 0; i < context->earlier_count; i++)
		mt_json_request_ref(json, NULL, &context->earlier[i]);
	mt_json_end(json);
	json_bytes(json, "raw_cqe", &context->cqe);
	json_bytes(json, "raw_wqe", &context->wqe);
}

static void json_failure(struct mt_json *json, const struct mt_failure *failure)
{
	mt_json_object(json, NULL);
	mt_json_string(json, "headline", failure->headline.text);
	json_report(json, &failure->first);
	mt_json_u64(json, "count", failure->count);
	mt_json_bool(json, "likely_consequence", failure->follows);
	mt_json_string(json, "look_at", mt_suspect_end_name(failure->end));
	mt_json_string(json, "look_at_text", failure->look.text);
	mt_json_string(json, "meaning", failure->meaning);
	mt_json_string(json, "meaning_source", failure->meaning_source);
	mt_json_sentences(json, "facts", &failure->facts);
	mt_json_sentences(json, "likely_causes", &failure->causes);
	mt_json_sentences(json, "next", &failure->steps);
	if (failure->finding)
		mt_json_finding(json, "finding", failure->finding);
	else
		mt_json_null(json, "finding");
	json_context(json, &failure->context);
	mt_json_array(json, "alike");
	for (uint32_t i = 0; i < failure->alike_count; i++) {
		mt_json_object(json, NULL);
		json_report(json, &failure->alike[i]);
		mt_json_end(json);
	}
	mt_json_end(json);
	mt_json_end(json);
}

static void json_outstanding(struct mt_json *json, const struct mt_diagnosis_result *result)
{
	mt_json_object(json, "outstanding");
	mt_json_u64(json, "sends", result->outstanding_sends);
	mt_json_u64(json, "receives", result->outstanding_receives);
	mt_json_u64(json, "queue_count", result->stalled_queues);
	mt_json_array(json, "queues");
	for (uint32_t i = 0; i < result->stall_count; i++) {
		const struct mt_stall *stall = &result->stalls[i];

		mt_json_object(json, NULL);
		mt_json_string(json, "text", stall->text.text);
		mt_json_place(json, stall->oldest.origin);
		mt_json_hex(json, stall->oldest.in_srq ? "srqn" : "qpn", stall->oldest.number);
		mt_json_u64(json, "sends", stall->sends);
		mt_json_u64(json, "signaled_sends", stall->signaled_sends);
		mt_json_u64(json, "receives", stall->receives);
		mt_json_known_ns(json, "waited_ns", stall->waited_ns);
		mt_json_request_ref(json, "oldest", &stall->oldest);
		mt_json_end(json);
	}
	mt_json_end(json);
	mt_json_end(json);
}

static void json_wire_events(struct mt_json *json, const uint64_t events[MT_WIRE_EVENT_COUNT])
{
	mt_json_object(json, "events");
	for (uint32_t event = MT_WIRE_NAK; event < MT_WIRE_EVENT_COUNT; event++)
		if (events[event])
			mt_json_u64(json, mt_wire_event_name(event), events[event]);
	mt_json_end(json);
}

static void json_wire(struct mt_json *json, const struct mt_diagnosis_result *result)
{
	mt_json_object(json, "wire");
	json_wire_events(json, result->wire_events);
	mt_json_u64(json, "delayed_requests", result->delayed_requests);
	mt_json_array(json, "delays");
	for (uint32_t i = 0; i < result->delay_count; i++) {
		const struct mt_delay *delay = &result->delays[i];

		mt_json_object(json, NULL);
		mt_json_string(json, "text", delay->text.text);
		mt_json_place(json, delay->origin);
		mt_json_known_hex(json, "qpn", delay->qpn != MT_NO_NUMBER, delay->qpn);
		mt_json_known_ns(json, "first_ns", delay->first_ns);
		json_wire_events(json, delay->events);
		if (delay->has_request)
			mt_json_request_ref(json, "request", &delay->request);
		else
			mt_json_null(json, "request");
		mt_json_end(json);
	}
	mt_json_end(json);
	mt_json_end(json);
}

static void json_asyncs(struct mt_json *json, const struct mt_diagnosis_result *result)
{
	mt_json_array(json, "async_events");
	for (uint32_t i = 0; i < result->async_count; i++) {
		const struct mt_async *async = &result->asyncs[i];

		mt_json_object(json, NULL);
		mt_json_string(json, "text", async->text.text);
		mt_json_string(json, "event", mt_async_event_name(async->data.type));
		mt_json_bool(json, "fatal", async->fatal);
		mt_json_place(json, async->origin);
		mt_json_known_hex(json, "number", async->number != MT_NO_NUMBER, async->number);
		mt_json_known_ns(json, "first_ns", async->first_ns);
		mt_json_known_u64(json, "line", async->line, async->line);
		mt_json_u64(json, "count", async->count);
		mt_json_end(json);
	}
	mt_json_end(json);
}

static void json_calls(struct mt_json *json, const struct mt_diagnosis_result *result)
{
	mt_json_array(json, "failed_calls");
	for (uint32_t i = 0; i < result->call_count; i++) {
		const struct mt_failed_call *call = &result->calls[i];
		const struct mt_failed_call_data *data = &call->data;

		mt_json_object(json, NULL);
		mt_json_string(json, "text", call->text.text);
		mt_json_string(json, "call", data->call);
		mt_json_known_u64(json, "errno", data->error, data->error);
		mt_json_string(json, "errno_name", mt_errno_name(data->error));
		mt_json_string(json, "new_state",
			       data->new_state ? mt_qp_state_name(data->new_state) : NULL);
		mt_json_known_hex(json, "firmware_status", data->firmware_status,
				  data->firmware_status);
		mt_json_known_hex(json, "firmware_syndrome", data->firmware_status,
				  data->firmware_syndrome);
		mt_json_bool(json, "fatal", call->fatal);
		mt_json_known_text(json, "likely_cause", call->cause.text);
		mt_json_place(json, call->origin);
		mt_json_known_hex(json, "number", call->number != MT_NO_NUMBER, call->number);
		mt_json_known_ns(json, "first_ns", call->first_ns);
		mt_json_known_u64(json, "line", call->line, call->line);
		mt_json_u64(json, "count", call->count);
		mt_json_end(json);
	}
	mt_json_end(json);
}

void mt_diagnosis_print_json(struct mt_out *out, const struct mt_diagnosis_result *result)
{
	struct mt_json json;

	mt_json_document(&json, out, "explain");
	mt_json_string(&json, "verdict", mt_health_name(result->verdict));
	mt_json_string(&json, "headline", result->headline.text);
	mt_json_known_text(&json, "look_at_text", result->look.text);
	mt_json_u64(&json, "completions", result->completions);
	mt_json_u64(&json, "error_count", result->errors);
	mt_json_u64(&json, "flushes", result->flushes);
	mt_json_array(&json, "errors");
	for (uint32_t i = 0; i < result->failure_count; i++)
		json_failure(&json, result->failures[i]);
	mt_json_end(&json);
	mt_json_sentences(&json, "facts", &result->facts);
	mt_json_sentences(&json, "likely_causes", &result->causes);
	mt_json_sentences(&json, "next", &result->steps);
	mt_json_known_ns(&json, "clock_bound_ns", result->clock_bound_ns);
	json_outstanding(&json, result);
	mt_json_snapshot_view(&json, result->snapshot);
	json_asyncs(&json, result);
	json_calls(&json, result);
	json_wire(&json, result);
	mt_json_array(&json, "faults");
	for (size_t i = 0; i < result->audit->finding_count && result->audit->findings[i]->fault;
	     i++)
		mt_json_finding(&json, NULL, result->audit->findings[i]);
	mt_json_end(&json);
	mt_json_end(&json);
}
