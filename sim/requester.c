#include "sim/requester.h"

#include "sim/clock.h"
#include "sim/datagram.h"
#include "sim/keys.h"
#include "sim/responder.h"
#include "sim/settings.h"
#include "sim/witness.h"

enum {
	RNR_RETRY_FOREVER = 7,
	TIMEOUT_UNIT_NS = 4096,
	/* How often a QP tries again when no attribute says. */
	UNTIMED_RETRY_NS = 10000000,
	/* How long an unreliable message waits for another process to post a receive. */
	PATIENCE_NS = 250000000,
	PATIENT_RETRY_NS = 20000,
};

static struct sim_request *request_at(const struct sim_qp *qp, uint32_t position)
{
	return &qp->requests[position & (qp->ring.blocks - 1)];
}

static uint16_t read_record(const struct sim_qp *qp)
{
	/* Pairs with the program's barrier between writing a WQE and its doorbell record. */
	return (uint16_t)be32toh(__atomic_load_n(qp->send_doorbell, __ATOMIC_ACQUIRE));
}

/* Whether the ring's first blocks are whole WQEs that were written after the QP became ready. */
static bool is_refilled(struct sim_qp *qp, uint16_t blocks)
{
	uint64_t first = __atomic_load_n((const uint64_t *)qp->ring.start, __ATOMIC_ACQUIRE);
	uint32_t index = 0;

	if (!qp->stale.first_known)
		qp->stale.first = first;
	qp->stale.first_known = true;
	while (first != qp->stale.first && index < blocks && index < qp->ring.blocks) {
		struct sim_wqe wqe;

		if (sim_wqe_parse(&qp->ring, (uint16_t)index, &wqe) ||
		    (uint16_t)(be32toh(wqe.control->opmod_idx_opcode) >> 8) != index)
			return false;
		index += (wqe.bytes + MLX5_SEND_WQE_BB - 1) / MLX5_SEND_WQE_BB;
	}
	return index == blocks;
}

/*
 * UCX leaves its doorbell record as it was when it resets a QP, since a NIC waits for the register
 * to be written. So the old value counts for nothing, unless the program has posted as much again.
 */
uint16_t sim_requester_posted(struct sim_qp *qp)
{
	uint16_t posted = read_record(qp);

	if (qp->stale.record && posted == qp->stale.record && !is_refilled(qp, posted))
		return 0;
	qp->stale.record = 0;
	return posted;
}

static void fetch_one(struct sim_qp *qp, uint64_t now_ns)
{
	struct sim_request *request = request_at(qp, qp->fetched++);
	struct sim_wqe wqe;
	enum sim_fault fault = sim_wqe_parse(&qp->ring, qp->next_index, &wqe);
	uint8_t flags = wqe.control->fm_ce_se;
	uint32_t length = fault ? 0 : (uint32_t)wqe.length;

	sim_witness(sim_self, "send", sim_qpn(qp->shared), qp->next_index, wqe.control, wqe.bytes);
	/* What is only going to be flushed never reaches the link. */
	if (qp->shared->state == IBV_QPS_RTS)
		sim_link_book(&qp->flow, now_ns, length, wqe.awaits_data,
			      flags & MLX5_WQE_CTRL_FENCE);
	*request = (struct sim_request){
		.arrival_ns = qp->flow.arrival_ns,
		.done_ns = qp->flow.done_ns,
		.length = length,
		.index = qp->next_index,
		.opcode = wqe.opcode,
		.awaits_data = wqe.awaits_data,
		.signaled = flags & MLX5_WQE_CTRL_CQ_UPDATE,
	};
	qp->next_index += wqe.bytes ? (wqe.bytes + MLX5_SEND_WQE_BB - 1) / MLX5_SEND_WQE_BB : 1;
}

void sim_requester_fetch(struct sim_qp *qp)
{
	uint16_t posted = sim_requester_posted(qp);
	/* After the doorbell, so that no request is timed from before it was posted. */
	uint64_t now_ns = sim_now_ns();

	while ((uint16_t)(posted - qp->next_index - 1) < qp->ring.blocks &&
	       qp->fetched - qp->retired < qp->ring.blocks)
		fetch_one(qp, now_ns);
}

static enum sim_fault local_buffer(const struct sim_qp *qp, const struct sim_wqe *wqe,
				   struct sim_buffer *buffer)
{
	struct sim_access access = { sim_self, qp->shared->pd,
				     wqe->awaits_data ? IBV_ACCESS_LOCAL_WRITE : 0 };
	enum sim_fault fault = SIM_OK;

	sim_buffer_clear(buffer);
	for (uint32_t offset = wqe->payload_offset; !fault && offset < wqe->bytes;) {
		struct sim_segment segment = sim_wqe_segment(wqe, &offset);

		if (segment.is_inline)
			sim_buffer_append(buffer, (struct sim_span){ .address = segment.address,
								     .length = segment.length });
		else
			fault = sim_buffer_add(buffer, &access, segment.lkey, segment.address,
					       segment.length);
	}
	return fault;
}

static struct sim_answer transmit(struct sim_qp *qp, const struct sim_request *request,
				  const struct sim_wqe *wqe, const struct sim_buffer *data)
{
	const struct ib_uverbs_qp_dest *path = &qp->attr.dest;
	struct sim_answer answer = { .fault = SIM_NO_ANSWER };
	uint8_t grh[SIM_GRH_BYTES];
	struct sim_message message = {
		.data = data,
		.arrival_ns = request->arrival_ns,
		.remote_address = wqe->remote ? be64toh(wqe->remote->raddr) : 0,
		.rkey = wqe->remote ? be32toh(wqe->remote->rkey) : 0,
		.operands = wqe->operands,
		.immediate_be = wqe->control->imm,
		.qp_type = qp->ring.qp_type,
		.source_qpn = sim_qpn(qp->shared),
		.target_qpn = qp->attr.dest_qp_num,
		.psn = qp->attr.sq_psn,
		/* An MTU's code is its logarithm less 7. */
		.packets = request->length ?
				   ((request->length - 1) >> (qp->attr.path_mtu + 7)) + 1 :
				   1,
		.pkey_index = qp->attr.pkey_index,
		.opcode = wqe->opcode,
		.path_mtu = qp->attr.path_mtu,
		.route_flags = sim_route_flags(path->is_global, path->sgid_index, path->sl),
		.answer_in_cqe = request->scattered,
		.solicited = wqe->control->fm_ce_se & MLX5_WQE_CTRL_SOLICITED,
	};

	if (wqe->address ? sim_datagram_address(wqe->address, qp->attr.qkey, grh, &message) :
			   qp->routable)
		answer = sim_respond(&message);
	if (!answer.fault)
		qp->attr.sq_psn = (message.psn + message.packets) & 0xffffff;
	return answer;
}

/* The InfiniBand specification's table: 0.01 ms, 0.02, 0.03, 0.04, 0.06 ... and 0 for 655.36. */
static uint64_t rnr_delay_ns(uint8_t code)
{
	unsigned int step = code ? code : 32;

	return step == 1 ? 10000 : (step % 2 ? UINT64_C(15000) : UINT64_C(10000)) << step / 2;
}

/* Puts off the next request until retry_ns, and those behind it by as much. */
static void postpone(struct sim_qp *qp, uint64_t retry_ns)
{
	uint64_t delay_ns = retry_ns - request_at(qp, qp->executed)->arrival_ns;

	for (uint32_t position = qp->executed; position != qp->fetched; position++) {
		request_at(qp, position)->arrival_ns += delay_ns;
		request_at(qp, position)->done_ns += delay_ns;
	}
	qp->flow.arrival_ns += delay_ns;
	qp->flow.done_ns += delay_ns;
}

/* How long a reliable QP waits to try again, or 0 if the answer stands. */
static uint64_t reliable_retry_ns(struct sim_qp *qp, const struct sim_answer *answer)
{
	if (answer->fault == SIM_NO_RECEIVE &&
	    (qp->attr.rnr_retry == RNR_RETRY_FOREVER || qp->rnr_naks++ < qp->attr.rnr_retry))
		return rnr_delay_ns(answer->rnr_timer) + 2 * sim_settings.latency_ns;
	if (answer->fault != SIM_NO_ANSWER)
		return 0;
	if (!qp->attr.timeout)
		return UNTIMED_RETRY_NS;
	return qp->timeouts++ < qp->attr.retry_cnt ? (uint64_t)TIMEOUT_UNIT_NS << qp->attr.timeout :
						     0;
}

/*
 * A receiver in another process may only be waiting for the core that the device is using. That
 * is no loss that a NIC would cause, so the first message to find no receive waits for a while.
 */
static uint64_t unreliable_retry_ns(struct sim_qp *qp, const struct sim_answer *answer,
				    uint64_t now_ns)
{
	if (answer->fault != SIM_NO_RECEIVE || !answer->other_process) {
		qp->stalled_since_ns = 0;
		return 0;
	}
	if (!qp->stalled_since_ns)
		qp->stalled_since_ns = now_ns;
	return now_ns - qp->stalled_since_ns < PATIENCE_NS ? PATIENT_RETRY_NS : 0;
}

/*
 * Inside a CQE an atomic's answer is big-endian. UCX allows for that and libmlx5 does not, so a QP
 * that scatters only because it signals every request gets the answer in its memory.
 */
static bool fits_cqe(const struct sim_qp *qp, const struct sim_request *request,
		     const struct sim_wqe *wqe)
{
	return wqe->awaits_data && request->signaled && wqe->length &&
	       wqe->length <= qp->scatter_bytes && !(wqe->operands && qp->signal_all);
}

/* Both return false when the request is to be tried again. */
static bool attempt_umr(struct sim_qp *qp, struct sim_request *request, const struct sim_wqe *wqe,
			uint64_t now_ns)
{
	if (!sim_node_hold(sim_self)) {
		postpone(qp, now_ns + UNTIMED_RETRY_NS);
		return false;
	}
	request->fault = sim_key_umr(qp, wqe);
	return true;
}

static bool attempt(struct sim_qp *qp, struct sim_request *request, uint64_t now_ns)
{
	bool reliable = sim_is_reliable(qp->ring.qp_type);
	struct sim_answer answer;
	struct sim_buffer data;
	struct sim_wqe wqe;
	uint64_t retry_ns;

	request->fault = sim_wqe_parse(&qp->ring, request->index, &wqe);
	if (!request->fault)
		request->fault = local_buffer(qp, &wqe, &data);
	if (request->fault || wqe.opcode == MLX5_OPCODE_NOP)
		return true;
	if (wqe.opcode == MLX5_OPCODE_UMR)
		return attempt_umr(qp, request, &wqe, now_ns);
	request->scattered = fits_cqe(qp, request, &wqe);
	if (request->scattered)
		sim_buffer_wrap(&data, qp->responses[request - qp->requests], wqe.length);
	answer = transmit(qp, request, &wqe, &data);
	if (answer.busy)
		retry_ns = UNTIMED_RETRY_NS;
	else if (reliable)
		retry_ns = reliable_retry_ns(qp, &answer);
	else
		retry_ns = unreliable_retry_ns(qp, &answer, now_ns);
	if (retry_ns) {
		postpone(qp, now_ns + retry_ns);
		return false;
	}
	request->fault = reliable || answer.fault == SIM_DMA_FAILED ? answer.fault : SIM_OK;
	/* The last try has its time-out too. */
	if (request->fault == SIM_NO_ANSWER)
		request->done_ns += (uint64_t)TIMEOUT_UNIT_NS << qp->attr.timeout;
	return true;
}

static void retire(struct sim_qp *qp)
{
	const struct sim_request *request = request_at(qp, qp->retired++);
	struct sim_completion completion;

	if (!request->signaled && !request->fault)
		return;
	completion = (struct sim_completion){
		.qp = qp->shared,
		.time_ns = request->done_ns,
		.scatter = request->scattered ? qp->responses[request - qp->requests] : NULL,
		.fault = request->fault,
		.byte_count = request->awaits_data ? request->length : 0,
		.wqe_counter = request->index,
		.opcode = MLX5_CQE_REQ,
		.wqe_opcode = request->opcode,
	};
	/* The program may ask for the state as soon as it sees the CQE. */
	if (request->fault && qp->shared->state == IBV_QPS_RTS)
		qp->shared->state = sim_is_reliable(qp->ring.qp_type) ? IBV_QPS_ERR : IBV_QPS_SQE;
	sim_cq_complete(sim_self, qp->send_cq, &completion);
}

static uint64_t next_arrival_ns(const struct sim_qp *qp)
{
	return qp->executed == qp->fetched || qp->halted ? SIM_NEVER :
							   request_at(qp, qp->executed)->arrival_ns;
}

static uint64_t next_done_ns(const struct sim_qp *qp)
{
	return qp->retired == qp->executed ? SIM_NEVER : request_at(qp, qp->retired)->done_ns;
}

uint64_t sim_requester_due_ns(const struct sim_qp *qp)
{
	uint64_t arrival_ns = next_arrival_ns(qp);
	uint64_t done_ns = next_done_ns(qp);

	return arrival_ns < done_ns ? arrival_ns : done_ns;
}

uint64_t sim_requester_step(struct sim_qp *qp, uint64_t now_ns)
{
	struct sim_request *request = request_at(qp, qp->executed);

	if (next_done_ns(qp) <= next_arrival_ns(qp)) {
		if (sim_node_hold(sim_self))
			retire(qp);
		else
			request_at(qp, qp->retired)->done_ns = now_ns + UNTIMED_RETRY_NS;
		return 0;
	}
	if (!attempt(qp, request, now_ns))
		return 0;
	qp->timeouts = 0;
	qp->rnr_naks = 0;
	qp->halted = request->fault != SIM_OK;
	/* Nobody sees a request succeed in silence, so that need not wait for its time. */
	if (qp->executed++ == qp->retired && !request->signaled && !request->fault)
		qp->retired++;
	return request->length;
}

void sim_requester_flush(struct sim_qp *qp, uint64_t now_ns)
{
	/* What was acknowledged in time keeps its result, and so does the cause of the error. */
	for (; qp->retired != qp->fetched; retire(qp)) {
		struct sim_request *request = request_at(qp, qp->retired);
		bool executed = (int32_t)(qp->executed - qp->retired) > 0;

		if (executed && request->done_ns <= now_ns)
			continue;
		request->done_ns = now_ns;
		if (!executed || (!qp->halted && !request->fault))
			request->fault = SIM_FLUSHED;
	}
	qp->executed = qp->fetched;
	qp->halted = false;
	qp->flow.arrival_ns = 0;
	qp->flow.done_ns = 0;
}

void sim_requester_reset(struct sim_qp *qp)
{
	qp->fetched = 0;
	qp->executed = 0;
	qp->retired = 0;
	qp->next_index = 0;
	qp->stale.record = read_record(qp);
	qp->stale.first_known = false;
	qp->timeouts = 0;
	qp->rnr_naks = 0;
	qp->halted = false;
	qp->error_flushed = false;
	qp->stalled_since_ns = 0;
	qp->flow = (struct sim_flow){ .acknowledged = sim_is_reliable(qp->ring.qp_type) };
}
