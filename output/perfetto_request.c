#include "output/perfetto_request.h"

#include "analyze/report/timeseries.h"

void mt_perfetto_put_work(struct mt_json *json, const struct mt_request *request)
{
	mt_json_string(json, "opcode", mt_op_name(request->work.op));
	if (request->work.traits & MT_WQE_HAS_LENGTH)
		mt_json_u64(json, "length", request->work.length);
	if (request->posting && request->posting->flags & MT_HAS_WR_ID)
		mt_json_hex(json, "wr_id", request->posting->wr_id);
	if (request->work.traits & MT_WQE_HAS_INDEX)
		mt_json_u64(json, "wqe_index", request->work.index);
}

bool mt_perfetto_is_unsignaled(const struct mt_request *request)
{
	return request->posting && request->work.op != MT_OP_RECV && !request->queue->is_wire &&
	       request->outcome != MT_COMPLETED && !(request->work.traits & MT_WQE_SIGNALED);
}

/*
 * The next completion on its QP may come long after an unsignaled request has finished. That time
 * is the request's own only if it is most of the data of a run that kept the QP busy.
 */
bool mt_perfetto_has_duration(const struct mt_request *request)
{
	return !mt_perfetto_is_unsignaled(request) ||
	       (mt_request_service_ns(request) != MT_NO_TIME &&
		mt_request_bytes(request) > request->covered->bytes / 2);
}

static void put_run(struct mt_json *json, const struct mt_request *request)
{
	const struct mt_covered_run *run = request->covered;

	if (request->outcome == MT_COVERED && mt_time_is_usable(request->done_by_ns))
		mt_json_i64(json, "done_by_ns", request->done_by_ns);
	if (request->outcome == MT_COMPLETED && run && run->requests > 1) {
		mt_json_u64(json, "covered_requests", run->requests);
		mt_json_u64(json, "covered_bytes", run->bytes);
	}
}

static const char *end_meaning(const struct mt_request *request)
{
	static const char *const clocks[] = { "completion", "NIC completion", "poll",
					      "acknowledgement" };

	if (request->outcome == MT_COMPLETED)
		return clocks[request->complete_clock];
	if (mt_request_unanswered(request))
		return "no acknowledgement seen";
	if (request->outcome == MT_OUTSTANDING && mt_perfetto_is_unsignaled(request))
		return "unsignaled: no completion was due";
	if (request->outcome == MT_COVERED)
		return "unsignaled: done by then at the latest";
	return request->outcome == MT_LOST ? "unknown: the completion is missing" :
					     "no completion seen";
}

void mt_perfetto_put_outcome(struct mt_json *json, const struct mt_request *request)
{
	if (request->status != MT_STATUS_NONE)
		mt_json_string(json, "status", mt_status_name(request->status));
	if (!mt_time_is_usable(request->post_ns))
		mt_json_string(json, "start", "unknown");
	mt_json_string(json, "end", end_meaning(request));
	put_run(json, request);
}
