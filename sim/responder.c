#include "sim/responder.h"

#include "sim/atomic.h"
#include "sim/clock.h"
#include "sim/cqe.h"
#include "sim/settings.h"
#include "sim/witness.h"

struct responder {
	struct sim_node *node;
	struct sim_qp_context *qp;
	struct sim_rq_context *rq;
	/* The next receive WQE, once it has been read. */
	union {
		struct mlx5_wqe_srq_next_seg link;
		struct mlx5_wqe_data_seg segments[SIM_MAX_RECV_WQE_BYTES / 16];
	} wqe;
};

bool sim_rq_read_doorbell(const struct sim_node *node, struct sim_rq_context *rq)
{
	uint32_t record;
	uint64_t noted;

	if (!sim_peek(node, rq->doorbell, &record, sizeof(record)))
		return false;
	rq->posted = (uint16_t)be32toh(record);
	/* The device may be running late, and no CQE may be older than the receive it completes. */
	noted = atomic_load(&rq->noted);
	rq->posted_ns = sim_now_ns();
	if ((uint16_t)noted == rq->posted)
		rq->posted_ns -= (rq->posted_ns - (noted >> 16)) & (UINT64_MAX >> 16);
	return true;
}

static enum sim_fault read_receive(struct responder *responder)
{
	struct sim_rq_context *rq = responder->rq;
	uint32_t slot = (rq->linked ? rq->next : rq->consumed) & (rq->size - 1);

	if (!rq->size)
		return SIM_NO_RECEIVE;
	if (rq->posted == rq->consumed && !sim_rq_read_doorbell(responder->node, rq))
		return SIM_NO_ANSWER;
	if (rq->posted == rq->consumed)
		return SIM_NO_RECEIVE;
	if (!sim_peek(responder->node, rq->ring + (uint64_t)slot * rq->stride, &responder->wqe,
		      rq->stride))
		return SIM_NO_ANSWER;
	return SIM_OK;
}

static void check_srq_limit(struct sim_node *node, struct sim_rq_context *rq)
{
	if ((uint16_t)(rq->posted - rq->consumed) >= rq->limit || !sim_rq_read_doorbell(node, rq) ||
	    (uint16_t)(rq->posted - rq->consumed) >= rq->limit)
		return;
	rq->limit = 0;
	sim_entry_raise(node, &rq->entry, IBV_EVENT_SRQ_LIMIT_REACHED);
}

static void open_journal(const struct responder *responder)
{
	struct sim_journal *journal = &responder->node->journal;

	journal->rq = responder->qp->rq;
	journal->cq = responder->qp->recv_cq;
	journal->produced = sim_fabric->cqs[journal->cq].produced;
	journal->consumed = responder->rq->consumed;
	journal->next = responder->rq->next;
	journal->open = true;
}

/* Uses up the receive that was read. */
static bool complete_receive(struct responder *responder, struct sim_completion *completion)
{
	struct sim_rq_context *rq = responder->rq;
	bool written;

	if (responder->node != sim_self)
		open_journal(responder);
	completion->qp = responder->qp;
	completion->time_ns = sim_later(completion->time_ns, rq->posted_ns);
	completion->wqe_counter = rq->linked ? rq->next : rq->consumed;
	sim_witness(responder->node, rq->shared ? "srq" : "recv",
		    rq->shared ? SIM_FIRST_SRQN + responder->qp->rq : sim_qpn(responder->qp),
		    completion->wqe_counter, &responder->wqe, rq->stride);
	rq->consumed++;
	if (rq->shared) {
		rq->next = be16toh(responder->wqe.link.next_wqe_index);
		check_srq_limit(responder->node, rq);
	}
	written = sim_cq_complete(responder->node, &sim_fabric->cqs[responder->qp->recv_cq],
				  completion);
	atomic_store_explicit(&responder->node->journal.open, false, memory_order_release);
	return written;
}

/* The part of the receive's scatter list that a message of this length fills. */
static enum sim_fault receive_buffer(const struct responder *responder, uint64_t length,
				     struct sim_buffer *buffer)
{
	const struct sim_rq_context *rq = responder->rq;
	struct sim_access access = { responder->node, rq->pd, IBV_ACCESS_LOCAL_WRITE };

	sim_buffer_clear(buffer);
	for (uint32_t i = rq->header_bytes / 16; i < rq->stride / 16 && buffer->length < length;
	     i++) {
		const struct mlx5_wqe_data_seg *segment = &responder->wqe.segments[i];
		uint64_t bytes = sim_segment_length(segment);
		enum sim_fault fault;

		if (be32toh(segment->lkey) == MLX5_INVALID_LKEY)
			break;
		if (bytes > length - buffer->length)
			bytes = length - buffer->length;
		fault = sim_buffer_add(buffer, &access, be32toh(segment->lkey),
				       be64toh(segment->addr), bytes);
		if (fault)
			return fault;
	}
	return buffer->length < length ? SIM_BAD_LENGTH : SIM_OK;
}

static struct sim_completion receive_completion(const struct sim_message *message, uint8_t opcode)
{
	return (struct sim_completion){
		.time_ns = message->arrival_ns,
		.byte_count = (uint32_t)message->data->length,
		.immediate_be = opcode == MLX5_CQE_RESP_SEND ? 0 : message->immediate_be,
		.flags_and_source = (uint32_t)message->route_flags << 24 | message->source_qpn,
		.source_lid = sim_settings.roce ? 0 : SIM_LID,
		.opcode = opcode,
		.solicited = message->solicited,
	};
}

/* Only RC stops. An unreliable connection drops the message, and a DC target serves others. */
static enum sim_fault stop(struct responder *responder, enum sim_fault fault,
			   enum ibv_event_type event)
{
	if (responder->qp->type == IBV_QPT_RC) {
		responder->qp->state = IBV_QPS_ERR;
		sim_entry_raise(responder->node, &responder->qp->entry, event);
	}
	return fault;
}

/* A fault with no receive to report it. */
static enum sim_fault refuse(struct responder *responder, enum sim_fault fault)
{
	static const enum ibv_event_type events[SIM_FAULTS] = {
		[SIM_REMOTE_INVALID] = IBV_EVENT_QP_REQ_ERR,
		[SIM_REMOTE_ACCESS] = IBV_EVENT_QP_ACCESS_ERR,
		[SIM_REMOTE_FAILED] = IBV_EVENT_QP_FATAL,
	};

	return stop(responder, fault, events[fault]);
}

/* Every packet but the last must be exactly as long as the MTU of the QP that receives it. */
static bool mtus_clash(const struct sim_qp_context *qp, const struct sim_message *message)
{
	uint8_t smaller = qp->path_mtu < message->path_mtu ? qp->path_mtu : message->path_mtu;

	return qp->type != IBV_QPT_UD && qp->path_mtu != message->path_mtu &&
	       message->data->length > 128U << smaller;
}

static bool place_payload(const struct responder *responder, const struct sim_message *message,
			  struct sim_buffer *target)
{
	struct sim_buffer header;

	if (message->grh) {
		sim_buffer_wrap(&header, message->grh, SIM_GRH_BYTES);
		if (!sim_transfer(responder->node, &header, target, SIM_TO_NODE))
			return false;
	}
	if (message->qp_type == IBV_QPT_UD)
		sim_buffer_skip(target, SIM_GRH_BYTES);
	return sim_transfer(responder->node, message->data, target, SIM_TO_NODE);
}

static enum sim_fault respond_send(struct responder *responder, const struct sim_message *message,
				   uint8_t cqe_opcode)
{
	struct sim_completion completion = receive_completion(message, cqe_opcode);
	enum sim_fault fault = read_receive(responder);
	uint8_t scatter[SIM_MAX_SCATTER_BYTES];
	struct sim_buffer target;

	if (fault)
		return fault;
	if (message->qp_type == IBV_QPT_UD)
		completion.byte_count += SIM_GRH_BYTES;
	fault = mtus_clash(responder->qp, message) ?
			SIM_BAD_LENGTH :
			receive_buffer(responder, completion.byte_count, &target);
	if (!fault && completion.byte_count &&
	    completion.byte_count <= responder->qp->scatter_bytes) {
		completion.scatter = scatter;
		sim_buffer_wrap(&target, scatter, completion.byte_count);
		if (!sim_transfer(sim_self, message->data, &target, SIM_TO_NODE))
			return SIM_DMA_FAILED;
	} else if (!fault && !place_payload(responder, message, &target)) {
		fault = SIM_DMA_FAILED;
	}
	completion.fault = fault;
	if (fault && responder->qp->type != SIM_QPT_DCT) {
		responder->qp->state = IBV_QPS_ERR;
		sim_node_alert(responder->node);
	}
	if (!complete_receive(responder, &completion))
		return SIM_REMOTE_FAILED;
	if (fault)
		return fault == SIM_BAD_LENGTH ? SIM_REMOTE_INVALID : SIM_REMOTE_FAILED;
	return SIM_OK;
}

static enum sim_fault respond_invalidate(struct responder *responder,
					 const struct sim_message *message)
{
	struct sim_mkey_context *mkey =
		sim_key_find(responder->node, be32toh(message->immediate_be));
	enum sim_fault fault;

	if (!mkey || !mkey->takes_remote_invalidate || mkey->pd != responder->qp->pd)
		return refuse(responder, SIM_REMOTE_ACCESS);
	fault = respond_send(responder, message, MLX5_CQE_RESP_SEND_INV);
	if (!fault)
		mkey->is_free = true;
	return fault;
}

/* The range that an RDMA or atomic request names, if both the QP and the key allow it. */
static enum sim_fault remote_buffer(struct responder *responder, const struct sim_message *message,
				    uint32_t right, struct sim_buffer *buffer)
{
	struct sim_access access = { responder->node, responder->qp->pd, right };

	sim_buffer_clear(buffer);
	if (!(responder->qp->access & right) ||
	    (right != IBV_ACCESS_REMOTE_WRITE && !responder->qp->read_depth))
		return refuse(responder, SIM_REMOTE_INVALID);
	/* The key of an empty request is not looked at. */
	if (message->data->length && sim_buffer_add(buffer, &access, message->rkey,
						    message->remote_address, message->data->length))
		return refuse(responder, SIM_REMOTE_ACCESS);
	return SIM_OK;
}

static enum sim_fault respond_rdma(struct responder *responder, const struct sim_message *message)
{
	bool read = message->opcode == MLX5_OPCODE_RDMA_READ;
	bool immediate = message->opcode == MLX5_OPCODE_RDMA_WRITE_IMM;
	struct sim_completion completion;
	struct sim_buffer range;
	enum sim_fault fault;

	/* A write's responder has been seen to report an access error. A read's sees nothing. */
	if (mtus_clash(responder->qp, message))
		return read ? SIM_BAD_LENGTH :
			      stop(responder, SIM_REMOTE_INVALID, IBV_EVENT_QP_ACCESS_ERR);
	fault = remote_buffer(responder, message,
			      read ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE, &range);
	if (!fault && immediate)
		fault = read_receive(responder);
	if (fault)
		return fault;
	if (!sim_transfer(responder->node, message->data, &range,
			  read ? SIM_FROM_NODE : SIM_TO_NODE))
		return refuse(responder, SIM_REMOTE_FAILED);
	if (!immediate)
		return SIM_OK;
	completion = receive_completion(message, MLX5_CQE_RESP_WR_IMM);
	return complete_receive(responder, &completion) ? SIM_OK : SIM_REMOTE_FAILED;
}

/* The low bytes of a value. */
static void wrap_word(struct sim_buffer *buffer, const uint64_t *value, uint8_t bytes)
{
	size_t offset = __BYTE_ORDER == __BIG_ENDIAN ? sizeof(*value) - bytes : 0;

	sim_buffer_wrap(buffer, (const uint8_t *)value + offset, bytes);
}

/* The node's lock makes this atomic among QPs, which is what IBV_ATOMIC_HCA promises. */
static enum sim_fault respond_atomic(struct responder *responder, const struct sim_message *message)
{
	uint8_t bytes = (uint8_t)message->data->length;
	struct sim_buffer word;
	struct sim_buffer range;
	enum sim_fault fault;
	uint64_t old_value = 0;
	uint64_t new_value;

	if (message->remote_address % bytes)
		return refuse(responder, SIM_REMOTE_INVALID);
	fault = remote_buffer(responder, message, IBV_ACCESS_REMOTE_ATOMIC, &range);
	if (fault)
		return fault;
	wrap_word(&word, &old_value, bytes);
	if (!sim_transfer(responder->node, &word, &range, SIM_FROM_NODE))
		return refuse(responder, SIM_REMOTE_FAILED);
	new_value = sim_atomic_result(message->opcode, message->operands, bytes, old_value);
	wrap_word(&word, &new_value, bytes);
	if (new_value != old_value && !sim_transfer(responder->node, &word, &range, SIM_TO_NODE))
		return refuse(responder, SIM_REMOTE_FAILED);
	/* A NIC answers in the host's byte order only for 8 bytes, and only in memory. */
	if (bytes == sizeof(uint32_t))
		old_value = htobe32((uint32_t)old_value);
	else if (message->answer_in_cqe)
		old_value = htobe64(old_value);
	wrap_word(&word, &old_value, bytes);
	return sim_transfer(sim_self, &word, message->data, SIM_TO_NODE) ? SIM_OK : SIM_DMA_FAILED;
}

static bool accepts(const struct sim_qp_context *qp, const struct sim_message *message)
{
	uint32_t state = qp->state;

	if (qp->type != (message->qp_type == SIM_QPT_DCI ? SIM_QPT_DCT : message->qp_type) ||
	    state < IBV_QPS_RTR || state == IBV_QPS_ERR ||
	    !sim_port_pkeys_match(qp->pkey_index, message->pkey_index))
		return false;
	if (qp->type == IBV_QPT_UD)
		return qp->qkey == message->qkey;
	if (qp->type == SIM_QPT_DCT)
		return qp->dc_key == message->dc_key;
	if (qp->type == IBV_QPT_UC)
		return !mtus_clash(qp, message);
	/* A reliable QP would send its acknowledgement elsewhere, or ask for another packet. */
	return qp->peer_qpn == message->source_qpn && qp->expected_psn == message->psn;
}

static enum sim_fault dispatch(struct responder *responder, const struct sim_message *message)
{
	switch (message->opcode) {
	case MLX5_OPCODE_SEND:
		return respond_send(responder, message, MLX5_CQE_RESP_SEND);
	case MLX5_OPCODE_SEND_IMM:
		return respond_send(responder, message, MLX5_CQE_RESP_SEND_IMM);
	case MLX5_OPCODE_SEND_INVAL:
		return respond_invalidate(responder, message);
	default:
		return message->operands ? respond_atomic(responder, message) :
					   respond_rdma(responder, message);
	}
}

struct sim_answer sim_respond(const struct sim_message *message)
{
	struct sim_qp_context *qp = sim_qp_by_number(message->target_qpn);
	uint32_t owner = qp ? atomic_load(&qp->entry.owner) : 0;
	struct sim_answer answer = { .fault = SIM_NO_ANSWER };
	struct responder responder;

	responder.node = sim_node_find(owner);
	if (!qp || !responder.node)
		return answer;
	answer.busy = !sim_node_hold(responder.node);
	if (answer.busy || responder.node->id != owner || qp->entry.owner != owner ||
	    !accepts(qp, message))
		return answer;
	responder.qp = qp;
	responder.rq = &sim_fabric->rqs[qp->rq];
	answer.fault = dispatch(&responder, message);
	answer.rnr_timer = qp->min_rnr_timer;
	answer.other_process = responder.node != sim_self;
	if (!answer.fault)
		qp->expected_psn = (message->psn + message->packets) & 0xffffff;
	/* A process loses its memory a moment before or after it is marked as gone. */
	else if (answer.other_process &&
		 !sim_peek(responder.node, responder.rq->doorbell, &owner, 1))
		answer.fault = SIM_NO_ANSWER;
	return answer;
}

void sim_flush_receives(struct sim_qp_context *qp, uint64_t now_ns)
{
	struct responder responder = { .node = sim_self, .qp = qp, .rq = &sim_fabric->rqs[qp->rq] };

	while (!responder.rq->shared && read_receive(&responder) == SIM_OK) {
		struct sim_completion completion = { .time_ns = now_ns,
						     .fault = SIM_FLUSHED,
						     .opcode = MLX5_CQE_RESP_SEND };

		complete_receive(&responder, &completion);
	}
}
