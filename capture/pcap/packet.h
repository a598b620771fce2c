/* One captured frame, taken apart. Nothing here keeps or points to its payload. */
#ifndef MT_CAPTURE_PCAP_PACKET_H
#define MT_CAPTURE_PCAP_PACKET_H

#include "hw/opcode.h"

enum mt_framing {
	MT_FRAMING_ETHERNET,
	MT_FRAMING_COOKED,
	MT_FRAMING_COOKED_2,
	MT_FRAMING_ERF,
	MT_FRAMING_IP,
	MT_FRAMING_INFINIBAND,
	MT_FRAMING_COUNT,
};

struct mt_captured_frame {
	const uint8_t *bytes;
	size_t size; /* as captured */
	uint64_t time_ns;
	uint64_t number; /* in the file, from 1 */
	enum mt_framing framing;
};

enum mt_packet_kind {
	MT_PACKET_OTHER, /* not RDMA */
	MT_PACKET_UNREADABLE, /* RDMA, but its headers are cut off or its lengths are impossible */
	MT_PACKET_PAUSE,
	MT_PACKET_MANAGEMENT, /* the kernel's datagrams: MADs and IPoIB */
	MT_PACKET_UNKNOWN,
	MT_PACKET_CNP,
	MT_PACKET_REQUEST, /* this and those below it have a PSN */
	MT_PACKET_ACK, /* or a NAK */
	MT_PACKET_READ_RESPONSE,
	MT_PACKET_ATOMIC_RESPONSE,
};

enum mt_cm_step {
	MT_CM_NONE,
	MT_CM_REQUEST,
	MT_CM_REPLY,
	MT_CM_REJECT,
	MT_CM_DISCONNECT,
};

struct mt_cm_message {
	enum mt_cm_step step;
	uint32_t exchange; /* the communication ID of the side that asked */
	uint32_t qpn; /* the sender's; in a disconnection, the receiver's */
	uint32_t mtu_bytes; /* in a request */
	uint16_t reason; /* of a rejection */
};

struct mt_packet {
	enum mt_packet_kind kind;
	uint64_t time_ns, number;
	/*
	 * GIDs, with IPv4 mapped into them. A LID, or a pause's MAC address, is in the last bytes.
	 */
	uint8_t source[16], destination[16];

	uint32_t vantage; /* differs between the interfaces and hops at which it can be seen */
	uint32_t dropped_before; /* frames that the capture says it missed */
	uint16_t ip_id, udp_source_port;
	uint32_t flow_label;
	uint16_t pkey;
	uint8_t service_level, traffic_class; /* as in mt_wire_message_data */
	uint8_t tunnels; /* how many it came in */
	const char *tunnel; /* the outermost, or NULL; set even if it could not be opened */
	bool cooked;
	bool congested; /* ECN's "congestion experienced", or InfiniBand's FECN */
	bool slow_down; /* BECN */

	uint8_t opcode, syndrome;
	bool first, last; /* of its message, or of a READ's response */
	bool solicited, has_remote;
	enum mt_op op;
	enum mt_qp_type qp_type;
	uint32_t destination_qpn, source_qpn, psn;
	uint32_t payload_bytes;
	uint32_t length, rkey, imm;
	uint64_t remote_addr;

	struct mt_cm_message cm;
	uint8_t paused_priorities;
	uint16_t pause_quanta;
};

void mt_packet_parse(const struct mt_captured_frame *frame, struct mt_packet *packet);
/* From the base transport header on: size bytes were captured of wire_bytes, the ICRC included. */
void mt_transport_parse(const uint8_t *bth, size_t size, size_t wire_bytes,
			struct mt_packet *packet);

#endif
