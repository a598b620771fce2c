#include "capture/pcap/assembler.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>

#include "capture/pcap/dedup.h"
#include "capture/pcap/message.h"
#include "capture/pcap/paths.h"

struct event {
	struct mt_held held;
	struct mt_wire_event_data data;
};

_Static_assert(!offsetof(struct event, held) && !offsetof(struct mt_wire_message, held),
	       "both are freed by the address of held");

struct packet_counts {
	uint64_t all, rdma, unreadable, held, unknown, copies, dropped, rejections;
	uint16_t rejection_reason;
	const char *tunnel; /* the first that was seen, or NULL */
};

struct mt_assembler {
	struct mt_source_context context;
	struct mt_window window;
	struct mt_paths paths;
	struct mt_dedup copies;
	struct packet_counts counts;
	struct mt_held *taken;
	struct mt_loss_record losses[3];
	struct mt_record note;
	struct mt_info_data note_data;
	const struct mt_record *closing[4]; /* those of the above that are to follow the traffic */
	size_t closing_count, closing_taken;
};

int mt_assembler_new(const struct mt_source_context *context, struct mt_assembler **assembler,
		     struct mt_error *err)
{
	struct mt_assembler *made = calloc(1, sizeof(*made));

	if (!made)
		return mt_fail_memory(err);
	made->context = *context;
	mt_paths_init(&made->paths);
	*assembler = made;
	return 0;
}

/* As tshark shows it. */
static void print_address(char *text, size_t size, const uint8_t address[16])
{
	if (mt_all_zero(address, 14))
		snprintf(text, size, "LID %u", mt_be16(address + 14));
	else if (mt_all_zero(address, 10) && mt_be16(address + 10) == 0xffff)
		inet_ntop(AF_INET, address + 12, text, (socklen_t)size);
	else
		inet_ntop(AF_INET6, address, text, (socklen_t)size);
}

static int name_path(struct mt_assembler *assembler, struct mt_path *path,
		     const struct mt_packet *packet, struct mt_error *err)
{
	struct mt_origin like = { .run = 1, .rank = MT_NO_RANK, .method = MT_BY_PCAP };
	const uint8_t *mac = path->source + 10;

	if (path->origin)
		return 0;
	if (packet->kind == MT_PACKET_PAUSE) {
		snprintf(like.host, sizeof(like.host), "%02x:%02x:%02x:%02x:%02x:%02x", mac[0],
			 mac[1], mac[2], mac[3], mac[4], mac[5]);
	} else {
		print_address(like.host, sizeof(like.host), path->source);
		strcpy(like.device, "to ");
		print_address(like.device + 3, sizeof(like.device) - 3, path->destination);
	}
	return mt_source_origin(&assembler->context, &like, &path->origin, err);
}

static void hold(struct mt_assembler *assembler, struct mt_held *held, enum mt_kind kind,
		 const struct mt_path *path, uint32_t qpn, const struct mt_packet *packet)
{
	held->record = (struct mt_record){
		.origin = path->origin,
		.host_ns = packet->time_ns,
		.line = packet->number,
		.number = qpn,
		.flags = MT_HAS_HOST_TIME,
		.kind = kind,
		.qp_type = qpn == MT_NO_NUMBER ? MT_QP_UNKNOWN : packet->qp_type,
	};
	assembler->counts.held++;
	mt_window_add(&assembler->window, held);
}

/* path and qpn are those of the messages that it delays. */
static int add_event(struct mt_assembler *assembler, enum mt_wire_event kind, struct mt_path *path,
		     uint32_t qpn, const struct mt_packet *packet, struct mt_error *err)
{
	const int ret = name_path(assembler, path, packet, err);
	struct event *event;

	if (ret)
		return ret;
	event = calloc(1, sizeof(*event));
	if (!event)
		return mt_fail_memory(err);
	event->data = (struct mt_wire_event_data){
		.wait_ns = kind == MT_WIRE_RNR ? mt_rnr_wait_ns(packet->syndrome) : 0,
		.event = kind,
		.code = packet->opcode,
		.psn = packet->psn,
		.destination_qpn = qpn,
		.pause_quanta = packet->pause_quanta,
	};
	if (kind == MT_WIRE_NAK || kind == MT_WIRE_RNR)
		event->data.code = packet->syndrome;
	else if (kind == MT_WIRE_PFC)
		event->data.code = packet->paused_priorities;
	memcpy(event->data.source, path->source, 16);
	memcpy(event->data.destination, path->destination, 16);
	/* The number in a header that is not understood may be no QP's. */
	hold(assembler, &event->held, MT_WIRE_EVENT, path,
	     kind == MT_WIRE_UNKNOWN_OPCODE ? MT_NO_NUMBER : qpn, packet);
	return 0;
}

static int add_to_flow(struct mt_assembler *assembler, struct mt_path *path,
		       const struct mt_packet *packet, struct mt_request_effect *effect,
		       uint32_t *generation, struct mt_error *err)
{
	struct mt_path_flow *route;
	const int ret =
		mt_paths_route(&assembler->paths, path, packet->destination_qpn, &route, err);

	if (ret)
		return ret;
	mt_route_prepare(route, packet);
	*generation = route->generation;
	return mt_flow_request(&route->flow, packet, effect) ? 0 : mt_fail_memory(err);
}

static int on_request(struct mt_assembler *assembler, struct mt_path *path,
		      const struct mt_packet *packet, struct mt_error *err)
{
	const uint32_t qpn = packet->destination_qpn;
	struct mt_request_effect effect = { 0 };
	uint32_t generation = 0;
	int ret = name_path(assembler, path, packet, err);

	if (ret)
		return ret;
	if (packet->qp_type == MT_QP_UD) {
		effect.started = mt_wire_message_new(packet);
		ret = effect.started ? 0 : mt_fail_memory(err);
	} else {
		ret = add_to_flow(assembler, path, packet, &effect, &generation, err);
	}
	if (effect.started) {
		hold(assembler, &effect.started->held, MT_WIRE_MESSAGE, path, qpn, packet);
		effect.started->held.record.generation = generation;
	}
	if (!ret && effect.reused_psn)
		ret = add_event(assembler, MT_WIRE_PSN_REUSED, path, qpn, packet, err);
	if (!ret && effect.went_back && packet->qp_type != MT_QP_UC)
		ret = add_event(assembler, MT_WIRE_RETRANSMISSION, path, qpn, packet, err);
	if (!ret && packet->congested)
		ret = add_event(assembler, MT_WIRE_ECN, path, qpn, packet, err);
	return ret;
}

static int on_response(struct mt_assembler *assembler, struct mt_path *path,
		       const struct mt_packet *packet, struct mt_error *err)
{
	const enum mt_wire_event refusal = mt_syndrome_event(packet->syndrome);
	struct mt_path_flow *route, *answered;
	struct mt_path *opposite;
	uint32_t qpn;
	int ret = mt_paths_get(&assembler->paths, path->destination, path->source, &opposite, err);

	if (!ret)
		ret = mt_paths_route(&assembler->paths, path, packet->destination_qpn, &route, err);
	if (ret)
		return ret;
	answered = mt_paths_answered(&assembler->paths, route, opposite, packet);
	qpn = answered ? answered->qpn : MT_NO_NUMBER;
	if (answered && packet->kind != MT_PACKET_CNP)
		mt_flow_response(&answered->flow, packet);
	if (refusal)
		ret = add_event(assembler, refusal, opposite, qpn, packet, err);
	if (!ret && (packet->kind == MT_PACKET_CNP || packet->slow_down))
		ret = add_event(assembler, MT_WIRE_CNP, opposite, qpn, packet, err);
	if (!ret && packet->congested)
		ret = add_event(assembler, MT_WIRE_ECN, opposite, qpn, packet, err);
	return ret;
}

static int on_management(struct mt_assembler *assembler, const struct mt_packet *packet,
			 struct mt_error *err)
{
	if (packet->cm.step == MT_CM_REQUEST || packet->cm.step == MT_CM_REPLY)
		return mt_paths_connect(&assembler->paths, packet, err);
	if (packet->cm.step == MT_CM_DISCONNECT)
		return mt_paths_disconnect(&assembler->paths, packet, err);
	if (packet->cm.step == MT_CM_REJECT) {
		assembler->counts.rejections++;
		assembler->counts.rejection_reason = packet->cm.reason;
	}
	return 0;
}

static int on_unknown(struct mt_assembler *assembler, struct mt_path *path,
		      const struct mt_packet *packet, struct mt_error *err)
{
	struct mt_path_flow *route;
	const int ret =
		mt_paths_route(&assembler->paths, path, packet->destination_qpn, &route, err);

	if (ret)
		return ret;
	assembler->counts.unknown++;
	mt_flow_skip(&route->flow, packet);
	return add_event(assembler, MT_WIRE_UNKNOWN_OPCODE, path, route->qpn, packet, err);
}

static int on_packet(struct mt_assembler *assembler, const struct mt_packet *packet,
		     struct mt_error *err)
{
	struct mt_path *path;
	int ret;

	if (packet->kind == MT_PACKET_MANAGEMENT)
		return on_management(assembler, packet, err);
	ret = mt_paths_get(&assembler->paths, packet->source, packet->destination, &path, err);
	if (ret)
		return ret;
	switch (packet->kind) {
	case MT_PACKET_PAUSE:
		return add_event(assembler, MT_WIRE_PFC, path, MT_NO_NUMBER, packet, err);
	case MT_PACKET_UNKNOWN:
		return on_unknown(assembler, path, packet, err);
	case MT_PACKET_REQUEST:
		return on_request(assembler, path, packet, err);
	default:
		return on_response(assembler, path, packet, err);
	}
}

int mt_assembler_push(struct mt_assembler *assembler, const struct mt_captured_frame *frame,
		      struct mt_error *err)
{
	struct packet_counts *counts = &assembler->counts;
	struct mt_packet packet;

	mt_packet_parse(frame, &packet);
	counts->all++;
	if (!counts->tunnel)
		counts->tunnel = packet.tunnel;
	counts->dropped += packet.dropped_before;
	assembler->window.now_ns = MT_MIN(packet.time_ns, MT_HELD_OPEN - 1);
	if (packet.kind == MT_PACKET_OTHER)
		return 0;
	if (packet.kind == MT_PACKET_UNREADABLE) {
		counts->unreadable++;
		return 0;
	}
	counts->rdma++;
	if (mt_dedup_check(&assembler->copies, &packet)) {
		counts->copies++;
		return 0;
	}
	return on_packet(assembler, &packet, err);
}

static void note_count(const struct mt_assembler *assembler, uint64_t count, const char *what)
{
	if (count)
		mt_source_note(&assembler->context, "%s: %" PRIu64, what, count);
}

static void give_notes(const struct mt_assembler *assembler)
{
	const struct packet_counts *counts = &assembler->counts;

	note_count(assembler, counts->copies, "packets captured twice and counted once");
	note_count(assembler, counts->unknown,
		   "packets with an unknown opcode, counted but not made into requests");
	note_count(assembler, assembler->paths.counts.late_starts,
		   "messages that began before the capture, left out");
	note_count(assembler, assembler->paths.counts.partial_messages,
		   "incomplete messages, whose length is unknown");
	note_count(
		assembler, assembler->paths.guessed_pairs,
		"QPs whose PSNs did not tell them apart, so that responses were matched by order");
	note_count(assembler, assembler->paths.forgotten_flows,
		   "quiet flows that were forgotten to make room");
	note_count(
		assembler, assembler->paths.counts.unanswered_flows,
		"flows without any response, as when the peer is gone or only one direction was captured");
	if (counts->rejections)
		mt_source_note(&assembler->context,
			       "connections rejected: %" PRIu64 ", the last for CM reason %u",
			       counts->rejections, counts->rejection_reason);
}

/* Such a capture is sound, so it must not come out empty. */
static void add_no_requests(struct mt_assembler *assembler, const struct mt_origin *origin)
{
	assembler->note_data = (struct mt_info_data){
		.topic = MT_INFO_NOTE,
		.name = "capture",
		.value =
			"it has RDMA packets but no request: only management datagrams, responses or parts of messages",
	};
	assembler->note =
		(struct mt_record){ .origin = origin, .number = MT_NO_NUMBER, .kind = MT_INFO };
	mt_record_set(&assembler->note, &assembler->note_data, sizeof(assembler->note_data));
	assembler->closing[assembler->closing_count++] = &assembler->note;
	mt_source_note(&assembler->context, "%s", assembler->note_data.value);
}

static void add_losses(struct mt_assembler *assembler, const struct mt_origin *origin,
		       const char *cut)
{
	const struct packet_counts *counts = &assembler->counts;
	const uint64_t missing = MT_MAX(assembler->paths.counts.missing_packets, counts->dropped);
	struct mt_loss_record *loss = assembler->losses;

	if (missing)
		mt_loss_make(loss++, origin, MT_LOSS_DROPPED, 0,
			     "the capture lacks packets that were sent (%" PRIu64
			     " or more), so requests may be missing and latencies too long",
			     missing);
	if (counts->unreadable)
		mt_loss_make(loss++, origin, MT_LOSS_DROPPED, 0,
			     "RDMA packets whose headers are cut off or damaged: %" PRIu64
			     "; a snap length of %d or more keeps all headers",
			     counts->unreadable, counts->tunnel ? 256 : 128);
	if (cut)
		mt_loss_make(loss++, origin, MT_LOSS_CUT, 0,
			     "the capture is cut or damaged after packet %" PRIu64 ": %s",
			     counts->all, cut);
	for (const struct mt_loss_record *made = assembler->losses; made < loss; made++)
		assembler->closing[assembler->closing_count++] = &made->record;
}

static int sum_up(struct mt_assembler *assembler, const char *cut, struct mt_error *err)
{
	const struct mt_origin like = { .run = 1, .rank = MT_NO_RANK, .method = MT_BY_PCAP };
	const struct mt_origin *origin;
	const int ret = mt_source_origin(&assembler->context, &like, &origin, err);

	if (ret)
		return ret;
	give_notes(assembler);
	if (!assembler->counts.held)
		add_no_requests(assembler, origin);
	add_losses(assembler, origin, cut);
	return 0;
}

static int refuse(const struct packet_counts *counts, enum mt_framing framing, struct mt_error *err)
{
	const bool by_sniffer = framing == MT_FRAMING_ERF || framing == MT_FRAMING_INFINIBAND;

	if (!counts->all && by_sniffer)
		return mt_fail(
			err, ENODATA,
			"no RoCE or InfiniBand among its 0 packets. It seems to be ibdump's file, with only a header: check that the device and port (-d, -i) are those of the traffic, and that the traffic ran before ibdump was stopped");
	if (!counts->all)
		return mt_fail(
			err, ENODATA,
			"no RoCE or InfiniBand among its 0 packets. The capture has only a header: check its interface and filter. A NIC's RDMA traffic shows only on the RDMA device or a switch's mirror (see docs/packets.md)");
	if (counts->tunnel)
		return mt_fail(
			err, ENODATA,
			"no RoCE or InfiniBand among its %" PRIu64
			" packets, nor inside their %s tunnel. Check that the mirror covers the RDMA ports, and that the snap length is 256 or more",
			counts->all, counts->tunnel);
	return mt_fail(
		err, ENODATA, "no RoCE or InfiniBand among its %" PRIu64 " packets. %s",
		counts->all,
		by_sniffer ?
			"It seems to be a sniffer's file of other traffic: check that the device and port are those of the RDMA traffic" :
			"A NIC's RDMA traffic bypasses the ordinary interface: capture with ibdump, or on the RDMA device (see docs/packets.md)");
}

int mt_assembler_finish(struct mt_assembler *assembler, enum mt_framing framing, const char *cut,
			struct mt_error *err)
{
	const struct packet_counts *counts = &assembler->counts;

	assembler->window.ending = true;
	mt_paths_end_flows(&assembler->paths);
	if (counts->rdma)
		return sum_up(assembler, cut, err);
	if (counts->unreadable)
		return mt_fail(
			err, ENODATA,
			"the headers of all its RDMA packets are cut off or damaged; capture again with a snap length of %d or more",
			counts->tunnel ? 256 : 128);
	if (cut)
		return mt_fail(err, ENODATA,
			       "the capture is cut or damaged after packet %" PRIu64
			       ", before any RDMA packet: %s",
			       counts->all, cut);
	return refuse(counts, framing, err);
}

const struct mt_record *mt_assembler_take(struct mt_assembler *assembler)
{
	struct mt_held *held = mt_window_take(&assembler->window);

	free(assembler->taken);
	assembler->taken = held;
	if (!held) {
		if (assembler->closing_taken == assembler->closing_count)
			return NULL;
		return assembler->closing[assembler->closing_taken++];
	}
	if (held->record.kind == MT_WIRE_MESSAGE) {
		struct mt_wire_message *message = MT_CONTAINER(held, struct mt_wire_message, held);

		mt_wire_message_close(message);
		mt_record_set(&held->record, &message->data, sizeof(message->data));
	} else {
		const struct event *event = MT_CONTAINER(held, struct event, held);

		mt_record_set(&held->record, &event->data, sizeof(event->data));
	}
	return &held->record;
}

void mt_assembler_free(struct mt_assembler *assembler)
{
	if (!assembler)
		return;
	assembler->window.ending = true;
	while (mt_assembler_take(assembler))
		continue;
	mt_paths_free(&assembler->paths);
	mt_window_free(&assembler->window);
	free(assembler);
}
