#include "analyze/stats/sample.h"

static inline void take_interval(struct mt_sample *sample, enum mt_interval interval,
				 int64_t from_ns, int64_t to_ns)
{
	int64_t ns;

	if (from_ns == MT_NO_TIME || to_ns == MT_NO_TIME)
		return;
	if (mt_unlikely(to_ns < from_ns || __builtin_sub_overflow(to_ns, from_ns, &ns))) {
		sample->skewed |= to_ns < from_ns;
		ns = 0;
	}
	mt_sample_set(sample, interval, (uint64_t)ns);
}

static void take_times(struct mt_sample *sample, const struct mt_request *request)
{
	const struct mt_origin *origin = request->queue->origin;
	const enum mt_qp_type type = request->queue->type;
	/* A receive waits for the peer, so the time since its post is no latency. */
	const int64_t post_ns = sample->direction == MT_RECEIVED ? MT_NO_TIME : request->post_ns;

	sample->timebase = mt_timebase_of(origin);
	sample->own_time = request->outcome == MT_COMPLETED;
	sample->start_ns = post_ns;
	/* No acknowledgement will come for these, so they count when they are seen. */
	if (sample->direction == MT_ON_WIRE && (type == MT_QP_UC || type == MT_QP_UD)) {
		sample->own_time = true;
		sample->done_ns = post_ns;
		sample->start_ns = MT_NO_TIME;
		return;
	}
	if (request->status == MT_STATUS_SUCCESS)
		sample->done_ns = request->done_by_ns;
	if (request->status != MT_STATUS_SUCCESS || request->outcome != MT_COMPLETED ||
	    (sample->direction == MT_SENT && mt_request_first_seen(request)))
		return;
	/* A CQE that was not found after its receive, as among a ring's last entries, has no poll.
	 */
	if (request->completing && request->completing->flags & MT_FIRST_SEEN &&
	    (!request->posting || request->post_ns == request->poll_ns))
		return;
	if (request->complete_clock == MT_CLOCK_WIRE) {
		take_interval(sample, MT_WIRE_TO_ACK, post_ns, request->complete_ns);
		return;
	}
	take_interval(sample, MT_POST_TO_POLL, post_ns, request->poll_ns);
	if (request->complete_clock == MT_CLOCK_NIC && origin->method != MT_BY_LOG) {
		take_interval(sample, MT_POST_TO_NIC, post_ns, request->nic_ns);
		take_interval(sample, MT_NIC_TO_POLL, request->nic_ns, request->poll_ns);
	}
}

/* Member by member, since zeroing the whole first would cost as much as all the rest. */
void mt_sample_take(struct mt_sample *sample, const struct mt_request *request)
{
	const struct mt_work *work = &request->work;
	const enum mt_direction direction = mt_request_direction(request);
	const bool sized = work->traits & MT_WQE_HAS_LENGTH &&
			   (direction != MT_RECEIVED || request->status == MT_STATUS_SUCCESS);
	const bool flagged = direction == MT_SENT && request->posting;
	const uint32_t flags = flagged ? request->posting->flags : 0;

	sample->queue = request->queue;
	sample->connection_index = request->connection ? request->connection->index : MT_NO_NUMBER;
	sample->bytes = sized ? work->length : 0;
	sample->covering = mt_request_is_covering(request);
	sample->covered_bytes = sample->covering ? request->covered->bytes - sample->bytes : 0;
	sample->service_ns = mt_request_service_ns(request);
	if (request->covered) {
		sample->run_start_ns = request->covered->start_ns;
		sample->run_service_ns = request->covered->service_ns;
	}
	sample->nic_error_ns = request->nic_error_ns;
	sample->turn_ns = sample->tail_ns = sample->start_ns = sample->done_ns = MT_NO_TIME;
	sample->queue_index = request->queue->index;
	sample->timebase = MT_TIMEBASE_HOST;
	sample->depth = 0;
	sample->traits = flagged ? (uint16_t)work->traits : 0;
	sample->sges = flagged ? work->sge_count : 0;
	sample->op = (uint16_t)work->op;
	if (direction == MT_RECEIVED)
		sample->op = request->completion ?
				     mt_cqe_opcode_cause(request->completion->opcode) :
				     MT_OP_UNKNOWN;
	sample->direction = (uint8_t)direction;
	sample->size_class = sized ? (uint8_t)mt_size_class(work->length) : MT_SIZE_UNKNOWN;
	sample->outcome = (uint8_t)request->outcome;
	sample->status = request->status;
	sample->intervals = 0;
	sample->flagged = flagged;
	sample->batched = flags & MT_BATCH_KNOWN;
	sample->ends_batch = flags & MT_BATCH_KNOWN && flags & MT_BATCH_END;
	sample->skewed = sample->own_time = sample->tail_sent = false;
	sample->orphan = direction == MT_SENT && !request->posting &&
			 request->queue->origin->method == MT_BY_RINGS;
	if (!sample->orphan)
		take_times(sample, request);
}
