#include "capture/pcap/message.h"

static bool is_hopeful(const struct mt_held *held)
{
	const struct mt_wire_message *message =
		MT_CONTAINER(held, const struct mt_wire_message, held);

	return message->flow && message->flow->sequence.answered;
}

struct mt_wire_message *mt_wire_message_new(const struct mt_packet *packet)
{
	struct mt_wire_message *message = malloc(sizeof(*message));

	if (!message)
		return NULL;
	*message = (struct mt_wire_message){
		.held = { .record.host_ns = packet->time_ns, .hopeful = is_hopeful },
		.data = {
			.length = packet->has_remote ? packet->length : packet->payload_bytes,
			.remote_addr = packet->remote_addr,
			.rkey = packet->rkey,
			.imm = packet->imm,
			.op = packet->op,
			.flags = packet->solicited ? MT_WIRE_SOLICITED : 0,
			.first_psn = packet->psn,
			.service_level = packet->service_level,
			.traffic_class = packet->traffic_class,
			.pkey = packet->pkey,
			.flow_label = packet->flow_label,
			.packets = 1,
			.source_qpn = packet->source_qpn,
			.destination_qpn = packet->destination_qpn,
		},
		.sized = packet->has_remote || (packet->last && packet->op != MT_OP_RDMA_READ),
	};
	if (mt_wire_is_atomic(packet->op))
		message->data.length = sizeof(uint64_t);
	memcpy(message->data.source, packet->source, 16);
	memcpy(message->data.destination, packet->destination, 16);
	return message;
}

/* All packets of a message but the last carry one MTU. */
static void measure(struct mt_wire_message *message, uint32_t mtu_bytes)
{
	struct mt_wire_message_data *data = &message->data;
	const bool whole = mt_wire_is_whole(message);

	if (whole)
		data->packets = (uint32_t)(message->last_psn - message->first_psn + 1);
	else if (message->sized)
		data->packets = mtu_bytes ? (uint32_t)mt_packets_for(data->length, mtu_bytes) : 0;
	else
		data->packets = (uint32_t)(message->sure_psn - message->first_psn + 1);
	if (message->sized)
		return;
	/* A READ has no payload of its own to tell the MTU. */
	data->length =
		(mt_wire_is_read(message) ? mtu_bytes : data->length) * (data->packets - whole);
	if (whole)
		data->length += message->last_bytes;
	else
		data->flags |= MT_WIRE_PARTIAL;
}

void mt_wire_message_close(struct mt_wire_message *message)
{
	struct mt_flow *flow = message->flow;

	if (!flow)
		return;
	measure(message, flow->sequence.mtu_bytes);
	flow->counts->partial_messages += !!(message->data.flags & MT_WIRE_PARTIAL);
	message->data.source_qpn = flow->source_qpn;
	flow->sequence.closed_psn = MT_MAX(flow->sequence.closed_psn,
					   message->first_psn + MT_MAX(message->data.packets, 1));
	if (flow->unacked == message)
		flow->unacked = TAILQ_NEXT(message, by_psn);
	if (flow->recent == message)
		flow->recent = TAILQ_NEXT(message, by_psn);
	TAILQ_REMOVE(&flow->messages, message, by_psn);
	message->flow = NULL;
	message->held.due_ns = 0;
}
