#include "capture/pcap/flow.h"

#include <infiniband/verbs.h>

#include "capture/pcap/holes.h"
#include "capture/pcap/message.h"

#define MTU_MIN_BYTES 256
#define MTU_MAX_BYTES 4096
#define LOST_AT_START_MAX 256
/* Further than this from its sequence, a PSN is of another connection. */
#define BEHIND_MAX 65536
#define AHEAD_MAX 1048576
/* So is one that was acknowledged longer ago than any time-out in common use. */
#define RETRY_WITHIN_NS (30 * MT_NS_PER_S)
/* A response that passed the capture may still be lost, and then the READ is asked for again. */
#define READ_LINGER_NS (2 * MT_NS_PER_S)

enum mt_wire_event mt_syndrome_event(uint8_t syndrome)
{
	const uint8_t type = syndrome >> 5 & 3;

	return !type ? 0 : type == 1 ? MT_WIRE_RNR : MT_WIRE_NAK;
}

/* Codes 1 to 4 are 10 to 40 us; then the wait doubles every second code, and 0 stands for 32. */
uint64_t mt_rnr_wait_ns(uint8_t syndrome)
{
	const unsigned int code = syndrome & 31 ? syndrome & 31 : 32;

	if (code == 1)
		return 10 * MT_NS_PER_US;
	return (code & 1 ? 15 : 10) * (uint64_t)MT_NS_PER_US << code / 2;
}

/* Success for a NAK that only asks for a retransmission. */
static enum ibv_wc_status status_of(uint8_t syndrome)
{
	switch (syndrome & 0x7f) {
	case 0x61:
		return IBV_WC_REM_INV_REQ_ERR;
	case 0x62:
		return IBV_WC_REM_ACCESS_ERR;
	case 0x63:
		return IBV_WC_REM_OP_ERR;
	case 0x64:
		return IBV_WC_REM_INV_RD_REQ_ERR;
	default:
		return IBV_WC_SUCCESS;
	}
}

static bool is_mtu(uint64_t bytes)
{
	return bytes >= MTU_MIN_BYTES && bytes <= MTU_MAX_BYTES && !(bytes & (bytes - 1));
}

static bool is_write(uint32_t op)
{
	return op == MT_OP_RDMA_WRITE || op == MT_OP_RDMA_WRITE_IMM;
}

static uint64_t unwrap(const struct mt_flow *flow, uint32_t psn)
{
	const uint64_t near = flow->sequence.next_psn;
	const uint32_t ahead = (psn - (uint32_t)near) & MT_PSN_MASK;

	if (!near)
		return UINT64_C(1) << 32 | psn;
	return ahead <= MT_PSN_MASK / 2 + 1 ? near + ahead : near + ahead - (MT_PSN_MASK + 1);
}

/* The last message that starts at or before psn, or NULL. */
static struct mt_wire_message *find(struct mt_flow *flow, uint64_t psn)
{
	struct mt_wire_message *message = TAILQ_LAST(&flow->messages, mt_message_list);
	struct mt_wire_message *next;

	if (!message || message->first_psn <= psn)
		return message;
	if (flow->unacked && flow->unacked->first_psn >= psn)
		message = flow->unacked;
	else if (flow->recent)
		message = flow->recent;
	while (message && message->first_psn > psn)
		message = TAILQ_PREV(message, mt_message_list, by_psn);
	while (message && (next = TAILQ_NEXT(message, by_psn)) && next->first_psn <= psn)
		message = next;
	flow->recent = message;
	return message;
}

static struct mt_wire_message *find_holding(struct mt_flow *flow, uint64_t psn)
{
	struct mt_wire_message *message = find(flow, psn);

	return message && (!message->last_psn || psn <= message->last_psn) ? message : NULL;
}

void mt_flow_init(struct mt_flow *flow, struct mt_flow_counts *counts)
{
	*flow = (struct mt_flow){ .counts = counts, .source_qpn = MT_NO_NUMBER };
	TAILQ_INIT(&flow->messages);
}

void mt_flow_reset(struct mt_flow *flow)
{
	flow->counts->unanswered_flows += flow->unacked && !flow->sequence.answered &&
					  flow->unacked->held.record.qp_type != MT_QP_UC;
	while (!TAILQ_EMPTY(&flow->messages))
		mt_wire_message_close(TAILQ_FIRST(&flow->messages));
	flow->counts->late_starts += !!flow->sequence.late_psn;
	/*
	 * If responses were captured and none acknowledges the missing PSNs, they were lost on the
	 * wire.
	 */
	if (!flow->sequence.answered)
		mt_holes_give_up(flow, UINT64_MAX);
	free(flow->holes.items);
	mt_flow_init(flow, flow->counts);
}

bool mt_flow_is_foreign(const struct mt_flow *flow, const struct mt_packet *request)
{
	const struct mt_psn_state *sequence = &flow->sequence;
	const uint64_t psn = unwrap(flow, request->psn);
	const uint64_t oldest = flow->unacked ? flow->unacked->first_psn : sequence->next_psn;

	if (psn < sequence->acked_psn && request->time_ns > sequence->request_ns + RETRY_WITHIN_NS)
		return true;
	return sequence->next_psn &&
	       (psn + BEHIND_MAX < oldest ||
		psn > MT_MAX(sequence->next_psn, sequence->read_end_psn) + AHEAD_MAX);
}

/* A READ takes a PSN for each packet of its response. 0 if that cannot be told yet. */
static uint64_t span_of(const struct mt_flow *flow, const struct mt_packet *packet)
{
	if (!packet->has_remote)
		return packet->last && packet->op != MT_OP_RDMA_READ;
	if ((packet->last && packet->op != MT_OP_RDMA_READ) || packet->length <= MTU_MIN_BYTES)
		return packet->last;
	return flow->sequence.mtu_bytes ? mt_packets_for(packet->length, flow->sequence.mtu_bytes) :
					  0;
}

/* Whether a READ request asks for the rest of an earlier one. */
static bool resumes(const struct mt_wire_message *message, const struct mt_packet *packet,
		    uint64_t psn)
{
	const uint64_t done_bytes = packet->remote_addr - message->data.remote_addr;
	const uint64_t done_packets = psn - message->first_psn;
	const uint32_t mtu_bytes = message->flow->sequence.mtu_bytes;

	if (!mt_wire_is_read(message) || packet->op != MT_OP_RDMA_READ)
		return false;
	if (message->last_psn)
		return psn <= message->last_psn;
	if (message->sized && mtu_bytes)
		return done_packets < mt_packets_for(message->data.length, mtu_bytes);
	return packet->rkey == message->data.rkey && done_bytes < message->data.length &&
	       done_bytes + packet->length == message->data.length &&
	       done_bytes % done_packets == 0 && is_mtu(done_bytes / done_packets);
}

/* The message that a packet is a part or a repetition of, or NULL. */
static struct mt_wire_message *owner_of(struct mt_flow *flow, const struct mt_packet *packet,
					uint64_t psn)
{
	struct mt_wire_message *message = find(flow, psn);

	if (!message || message->first_psn == psn)
		return message;
	if (packet->first)
		return resumes(message, packet, psn) ? message : NULL;
	if (mt_wire_is_read(message) || (message->last_psn && psn > message->last_psn) ||
	    is_write(message->data.op) != is_write(packet->op))
		return NULL;
	return message;
}

static struct mt_wire_message *start_message(struct mt_flow *flow, const struct mt_packet *packet,
					     uint64_t psn)
{
	struct mt_wire_message *before = find(flow, psn);
	struct mt_wire_message *message = mt_wire_message_new(packet);
	const uint64_t span = span_of(flow, packet);

	if (!message)
		return NULL;
	if (psn < flow->sequence.late_psn)
		flow->sequence.late_psn = 0;
	message->flow = flow;
	message->held.due_ns = MT_HELD_OPEN;
	message->fingerprint = mt_request_fingerprint(packet);
	mt_past_requests_add(&flow->past, packet);
	message->first_psn = psn;
	message->sure_psn = psn;
	message->last_psn = span ? psn + span - 1 : 0;
	if (before)
		TAILQ_INSERT_AFTER(&flow->messages, before, message, by_psn);
	else
		TAILQ_INSERT_HEAD(&flow->messages, message, by_psn);
	if (!flow->unacked || flow->unacked->first_psn > psn)
		flow->unacked = message;
	return message;
}

/* A gap of one packet hides a middle; a longer one could hide the end of the message. */
static void extend(struct mt_wire_message *message, const struct mt_packet *packet, uint64_t psn)
{
	if (psn <= message->sure_psn + 2)
		message->sure_psn = MT_MAX(message->sure_psn, psn);
	if (!packet->last)
		return;
	message->last_psn = psn;
	message->last_bytes = packet->payload_bytes;
	if (!mt_wire_is_whole(message))
		return;
	message->data.op = packet->op;
	message->data.imm = packet->imm;
	message->data.flags |= packet->solicited ? MT_WIRE_SOLICITED : 0;
}

/* Moves the sequence on, and returns whether the packet is a retransmission. */
static bool advance(struct mt_flow *flow, const struct mt_packet *packet, uint64_t psn,
		    bool known_read)
{
	struct mt_psn_state *sequence = &flow->sequence;
	const bool read = packet->op == MT_OP_RDMA_READ;
	const uint64_t span = read ? span_of(flow, packet) : 1;
	const uint64_t reach = span		  ? span :
			       packet->has_remote ? mt_packets_for(packet->length, MTU_MIN_BYTES) :
						    AHEAD_MAX;
	const uint64_t expected_psn = MT_MAX(sequence->next_psn, sequence->read_end_psn);

	if (psn < sequence->next_psn) {
		/* A late packet that no NAK asked for may only have been reordered. */
		return !mt_holes_fill(flow, psn, psn + reach) || sequence->refused ||
		       sequence->going_back;
	}
	if (known_read)
		return true;
	if (sequence->next_psn && psn > expected_psn)
		mt_holes_insert(flow, flow->holes.count, (struct mt_hole){ expected_psn, psn });
	if (!sequence->next_psn && !packet->first)
		sequence->late_psn = psn;
	sequence->next_psn = psn + MT_MAX(span, 1);
	sequence->read_end_psn = psn + reach;
	return false;
}

/* Nothing answers on UC, so a message ends with its last packet or with the start of the next. */
static void close_unanswered(struct mt_flow *flow, struct mt_wire_message *message,
			     const struct mt_packet *packet)
{
	struct mt_wire_message *oldest;

	while ((oldest = TAILQ_FIRST(&flow->messages)) && oldest != message)
		mt_wire_message_close(oldest);
	if (packet->last)
		mt_wire_message_close(message);
}

static bool reuses_psn(struct mt_flow *flow, const struct mt_packet *packet)
{
	const uint64_t psn = unwrap(flow, packet->psn);
	const struct mt_wire_message *holder;

	if (!packet->first || psn >= flow->sequence.next_psn)
		return false;
	holder = find_holding(flow, psn);
	if (!holder)
		return psn + BEHIND_MAX > flow->sequence.next_psn &&
		       mt_past_requests_differ(&flow->past, packet);
	if (holder->first_psn == psn)
		return holder->fingerprint != mt_request_fingerprint(packet);
	return mt_wire_is_whole(holder) && !resumes(holder, packet, psn);
}

/* The sequence starts again from the next request. The connection is the same. */
static void rewind_flow(struct mt_flow *flow)
{
	const struct mt_psn_state kept = { .mtu_bytes = flow->sequence.mtu_bytes,
					   .answered = flow->sequence.answered };
	const uint32_t source_qpn = flow->source_qpn;

	mt_flow_reset(flow);
	flow->sequence = kept;
	flow->source_qpn = source_qpn;
}

bool mt_flow_request(struct mt_flow *flow, const struct mt_packet *packet,
		     struct mt_request_effect *effect)
{
	struct mt_psn_state *sequence = &flow->sequence;
	const bool reused = reuses_psn(flow, packet);
	struct mt_wire_message *message;
	uint64_t psn;
	bool again;

	if (reused)
		rewind_flow(flow);
	psn = unwrap(flow, packet->psn);
	message = owner_of(flow, packet, psn);
	if (!packet->last && packet->payload_bytes)
		sequence->mtu_bytes = packet->payload_bytes;
	again = advance(flow, packet, psn, message && mt_wire_is_read(message));
	*effect = (struct mt_request_effect){
		.went_back = again && (!sequence->going_back || psn <= sequence->previous_psn),
		.reused_psn = reused,
	};
	sequence->going_back = again;
	sequence->refused &= !again;
	sequence->previous_psn = psn;
	sequence->request_ns = packet->time_ns;

	if (!message && packet->first && (!again || psn >= sequence->closed_psn)) {
		message = start_message(flow, packet, psn);
		if (!message)
			return false;
		effect->started = message;
	} else if (!message) {
		return true;
	} else if (mt_wire_is_read(message)) {
		message->asked_again = true;
		message->held.due_ns = MT_HELD_OPEN;
	} else if (!packet->first) {
		extend(message, packet, psn);
	}
	message->data.retransmitted_packets += again;
	if (packet->qp_type == MT_QP_UC)
		close_unanswered(flow, message, packet);
	return true;
}

void mt_flow_skip(struct mt_flow *flow, const struct mt_packet *packet)
{
	if (flow->sequence.next_psn == unwrap(flow, packet->psn))
		flow->sequence.next_psn++;
}

static bool answers(const struct mt_packet *response, const struct mt_wire_message *message)
{
	if (response->kind == MT_PACKET_READ_RESPONSE)
		return mt_wire_is_read(message);
	if (response->kind == MT_PACKET_ATOMIC_RESPONSE)
		return mt_wire_is_atomic(message->data.op);
	return mt_syndrome_event(response->syndrome) ||
	       (!mt_wire_is_read(message) && !mt_wire_is_atomic(message->data.op));
}

enum mt_fit mt_flow_fit(struct mt_flow *flow, const struct mt_packet *response)
{
	const struct mt_psn_state *sequence = &flow->sequence;
	const uint64_t psn = unwrap(flow, response->psn);
	const struct mt_wire_message *message;

	if (!sequence->next_psn || psn >= MT_MAX(sequence->next_psn, sequence->read_end_psn))
		return MT_FIT_NONE;
	if (psn < sequence->acked_psn)
		return psn + BEHIND_MAX >= sequence->acked_psn ? MT_FIT_STALE : MT_FIT_NONE;
	message = find(flow, psn);
	if (!message) {
		/* A NAK may ask for packets that were lost before any was seen. */
		const uint64_t reach =
			mt_syndrome_event(response->syndrome) ? LOST_AT_START_MAX : 0;

		return sequence->previous_psn - psn <= reach ? MT_FIT_WITHIN : MT_FIT_NONE;
	}
	if (!answers(response, message))
		return MT_FIT_NONE;
	return psn == (mt_wire_is_read(message) ? message->first_psn : message->last_psn) ?
		       MT_FIT_EXACT :
		       MT_FIT_WITHIN;
}

static void complete(struct mt_wire_message *message, enum ibv_wc_status status, uint64_t time_ns)
{
	const uint64_t start_ns = message->held.record.host_ns;

	message->data.flags |= MT_WIRE_COMPLETED;
	message->data.status = status;
	message->data.duration_ns = MT_MAX(time_ns, start_ns) - start_ns;
	message->held.due_ns = mt_wire_is_read(message) ? time_ns + READ_LINGER_NS : 0;
	message->asked_again = false;
}

/* Any response acknowledges all that lies before end_psn, except what needs data in return. */
static void acknowledge(struct mt_flow *flow, uint64_t end_psn, uint64_t time_ns)
{
	struct mt_psn_state *sequence = &flow->sequence;
	struct mt_wire_message *message;

	while ((message = flow->unacked)) {
		struct mt_wire_message *next = TAILQ_NEXT(message, by_psn);

		if (!(message->last_psn && message->last_psn < end_psn) &&
		    !(next && next->first_psn <= end_psn))
			break;
		if (!mt_wire_is_read(message) && !mt_wire_is_atomic(message->data.op))
			complete(message, IBV_WC_SUCCESS, time_ns);
		else if (message->held.due_ns == MT_HELD_OPEN)
			message->held.due_ns = time_ns + READ_LINGER_NS;
		flow->unacked = next;
	}
	end_psn = MT_MIN(end_psn, sequence->next_psn);
	sequence->acked_psn = MT_MAX(sequence->acked_psn, end_psn);
	sequence->closed_psn = MT_MAX(sequence->closed_psn, end_psn);
	mt_holes_give_up(flow, end_psn);
}

/* The error ends the QP, which flushes all that was sent after the failed request. */
static void fail(struct mt_flow *flow, uint64_t psn, const struct mt_packet *nak)
{
	struct mt_wire_message *failed = find_holding(flow, psn);

	for (; flow->unacked; flow->unacked = TAILQ_NEXT(flow->unacked, by_psn))
		if (flow->unacked->first_psn > psn)
			complete(flow->unacked, IBV_WC_WR_FLUSH_ERR, nak->time_ns);
	if (failed)
		complete(failed, status_of(nak->syndrome), nak->time_ns);
}

static void take_data(struct mt_flow *flow, uint64_t psn, const struct mt_packet *response)
{
	struct mt_psn_state *sequence = &flow->sequence;
	struct mt_wire_message *message = find_holding(flow, psn);

	if (!response->last && response->payload_bytes)
		sequence->mtu_bytes = response->payload_bytes;
	if (!message || !answers(response, message))
		return;
	if (mt_wire_is_read(message)) {
		if (!message->last_psn && message->sized && sequence->mtu_bytes)
			message->last_psn =
				message->first_psn - 1 +
				mt_packets_for(message->data.length, sequence->mtu_bytes);
		if (message->last_psn && psn > message->last_psn)
			return;
		sequence->next_psn = MT_MAX(sequence->next_psn, MT_MAX(psn, message->last_psn) + 1);
		if (!message->last_psn || psn == message->last_psn)
			extend(message, response, psn);
	}
	if (response->last && psn == message->last_psn &&
	    (message->asked_again || !(message->data.flags & MT_WIRE_COMPLETED)))
		complete(message, IBV_WC_SUCCESS, response->time_ns);
}

void mt_flow_response(struct mt_flow *flow, const struct mt_packet *response)
{
	struct mt_psn_state *sequence = &flow->sequence;
	const uint64_t psn = unwrap(flow, response->psn);

	if (!sequence->next_psn ||
	    psn > MT_MAX(sequence->next_psn, sequence->read_end_psn) + AHEAD_MAX)
		return;
	sequence->answered = true;
	if (mt_syndrome_event(response->syndrome)) {
		acknowledge(flow, psn, response->time_ns);
		if (status_of(response->syndrome) != IBV_WC_SUCCESS)
			fail(flow, psn, response);
		else
			sequence->refused = true;
		return;
	}
	if (response->kind != MT_PACKET_ACK)
		take_data(flow, psn, response);
	acknowledge(flow, psn + 1, response->time_ns);
}
