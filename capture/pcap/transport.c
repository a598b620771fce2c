/* The InfiniBand transport: the base header, its extensions, and connection management. */
#include "capture/pcap/packet.h"

enum {
	BTH_BYTES = 12,
	ICRC_BYTES = 4,
	OPCODE_CNP_INFINIBAND = 0x80,
	OPCODE_CNP_ROCE = 0x81,
	IPOIB_QKEY = 0xb1b,
};

/* In the order in which they follow the BTH. */
enum extension {
	DETH,
	XRCETH,
	RETH,
	ATOMIC_ETH,
	AETH,
	ATOMIC_ACK_ETH,
	IMM,
	EXTENSION_COUNT
};

static const uint8_t extension_bytes[EXTENSION_COUNT] = { 8, 4, 16, 28, 4, 8, 4 };

#define HAS(extension) (1 << (extension))

enum place {
	MIDDLE,
	FIRST,
	LAST,
	ONLY = FIRST | LAST
};

struct operation {
	enum mt_packet_kind kind;
	enum mt_op op;
	enum place place;
	uint8_t extensions;
};

/* By the low five bits of the opcode; the high three name the transport. */
static const struct operation operations[32] = {
	[0x00] = { MT_PACKET_REQUEST, MT_OP_SEND, FIRST, 0 },
	[0x01] = { MT_PACKET_REQUEST, MT_OP_SEND, MIDDLE, 0 },
	[0x02] = { MT_PACKET_REQUEST, MT_OP_SEND, LAST, 0 },
	[0x03] = { MT_PACKET_REQUEST, MT_OP_SEND_IMM, LAST, HAS(IMM) },
	[0x04] = { MT_PACKET_REQUEST, MT_OP_SEND, ONLY, 0 },
	[0x05] = { MT_PACKET_REQUEST, MT_OP_SEND_IMM, ONLY, HAS(IMM) },
	[0x06] = { MT_PACKET_REQUEST, MT_OP_RDMA_WRITE, FIRST, HAS(RETH) },
	[0x07] = { MT_PACKET_REQUEST, MT_OP_RDMA_WRITE, MIDDLE, 0 },
	[0x08] = { MT_PACKET_REQUEST, MT_OP_RDMA_WRITE, LAST, 0 },
	[0x09] = { MT_PACKET_REQUEST, MT_OP_RDMA_WRITE_IMM, LAST, HAS(IMM) },
	[0x0a] = { MT_PACKET_REQUEST, MT_OP_RDMA_WRITE, ONLY, HAS(RETH) },
	[0x0b] = { MT_PACKET_REQUEST, MT_OP_RDMA_WRITE_IMM, ONLY, HAS(RETH) | HAS(IMM) },
	[0x0c] = { MT_PACKET_REQUEST, MT_OP_RDMA_READ, ONLY, HAS(RETH) },
	[0x0d] = { MT_PACKET_READ_RESPONSE, MT_OP_RDMA_READ, FIRST, HAS(AETH) },
	[0x0e] = { MT_PACKET_READ_RESPONSE, MT_OP_RDMA_READ, MIDDLE, 0 },
	[0x0f] = { MT_PACKET_READ_RESPONSE, MT_OP_RDMA_READ, LAST, HAS(AETH) },
	[0x10] = { MT_PACKET_READ_RESPONSE, MT_OP_RDMA_READ, ONLY, HAS(AETH) },
	[0x11] = { MT_PACKET_ACK, MT_OP_UNKNOWN, ONLY, HAS(AETH) },
	[0x12] = { MT_PACKET_ATOMIC_RESPONSE, MT_OP_UNKNOWN, ONLY,
		   HAS(AETH) | HAS(ATOMIC_ACK_ETH) },
	[0x13] = { MT_PACKET_REQUEST, MT_OP_ATOMIC_CS, ONLY, HAS(ATOMIC_ETH) },
	[0x14] = { MT_PACKET_REQUEST, MT_OP_ATOMIC_FA, ONLY, HAS(ATOMIC_ETH) },
	/* The key to invalidate has the place and size of an immediate. */
	[0x16] = { MT_PACKET_REQUEST, MT_OP_SEND_INVAL, LAST, HAS(IMM) },
	[0x17] = { MT_PACKET_REQUEST, MT_OP_SEND_INVAL, ONLY, HAS(IMM) },
};

static const struct transport {
	enum mt_qp_type type;
	uint32_t operations; /* a bit for each that it has */
	uint8_t request_extensions;
} transports[8] = {
	[0] = { MT_QP_RC, 0xdfffff, 0 },
	[1] = { MT_QP_UC, 0xfff, 0 },
	[3] = { MT_QP_UD, 0x30, HAS(DETH) },
	[5] = { MT_QP_XRC, 0xdfffff, HAS(XRCETH) },
};

static void parse_cm(const uint8_t *mad, size_t size, struct mt_cm_message *cm)
{
	enum {
		HEADER_BYTES = 24,
		CLASS_CM = 7,
		REQ = 0x10,
		REJ = 0x12,
		REP = 0x13,
		DREQ = 0x15
	};
	const uint8_t *body;

	if (size < HEADER_BYTES + 16 || mad[1] != CLASS_CM)
		return;
	body = mad + HEADER_BYTES;
	if (mt_be16(mad + 16) == REQ && size >= HEADER_BYTES + 52) {
		const uint8_t mtu = body[50] >> 4; /* an enum ibv_mtu */

		cm->step = MT_CM_REQUEST;
		cm->exchange = mt_be32(body);
		cm->qpn = mt_be24(body + 32);
		cm->mtu_bytes = mtu >= 1 && mtu <= 5 ? 128u << mtu : 0;
	} else if (mt_be16(mad + 16) == REP) {
		cm->step = MT_CM_REPLY;
		cm->exchange = mt_be32(body + 4);
		cm->qpn = mt_be24(body + 12);
	} else if (mt_be16(mad + 16) == REJ) {
		cm->step = MT_CM_REJECT;
		cm->reason = mt_be16(body + 10);
	} else if (mt_be16(mad + 16) == DREQ) {
		cm->step = MT_CM_DISCONNECT;
		cm->qpn = mt_be24(body + 8);
	}
}

static void parse_extension(enum extension extension, const uint8_t *at, struct mt_packet *packet)
{
	switch (extension) {
	case DETH:
		packet->source_qpn = mt_be24(at + 5);
		if (mt_be32(at) == IPOIB_QKEY)
			packet->kind = MT_PACKET_MANAGEMENT;
		break;
	case RETH:
	case ATOMIC_ETH:
		packet->has_remote = true;
		packet->remote_addr = mt_be64(at);
		packet->rkey = mt_be32(at + 8);
		packet->length = extension == RETH ? mt_be32(at + 12) : sizeof(uint64_t);
		break;
	case AETH:
		packet->syndrome = at[0];
		break;
	case IMM:
		packet->imm = mt_be32(at);
		break;
	default:
		break;
	}
}

/* Returns the size of all headers. What a short snap length cut off stays unknown. */
static size_t parse_extensions(const uint8_t *bth, size_t size, uint8_t extensions,
			       struct mt_packet *packet)
{
	size_t at = BTH_BYTES;

	for (enum extension extension = 0; extension < EXTENSION_COUNT; extension++) {
		if (!(extensions & HAS(extension)))
			continue;
		if (at + MT_MIN(extension_bytes[extension], extension_bytes[RETH]) <= size)
			parse_extension(extension, bth + at, packet);
		else if (packet->kind == MT_PACKET_ACK)
			packet->kind = MT_PACKET_UNREADABLE; /* it may as well be a NAK */
		at += extension_bytes[extension];
	}
	return at;
}

/* IPoIB's multicast groups have a signature in their GID (RFC 4391). */
static bool is_ipoib_group(const uint8_t gid[16])
{
	return gid[0] == 0xff && (mt_be16(gid + 2) == 0x401b || mt_be16(gid + 2) == 0x601b);
}

static void parse_operation(const uint8_t *bth, size_t size, size_t wire_bytes,
			    struct mt_packet *packet)
{
	const struct transport *transport = &transports[bth[0] >> 5];
	const struct operation *operation = &operations[bth[0] & 31];
	const size_t trailer_bytes = (bth[1] >> 4 & 3) + ICRC_BYTES;
	uint8_t extensions = operation->extensions;
	size_t header_bytes;

	if (!(transport->operations >> (bth[0] & 31) & 1)) {
		packet->kind = MT_PACKET_UNKNOWN;
		return;
	}
	packet->kind = operation->kind;
	packet->op = operation->op;
	packet->qp_type = transport->type;
	packet->first = operation->place & FIRST;
	packet->last = operation->place & LAST;
	if (operation->kind == MT_PACKET_REQUEST)
		extensions |= transport->request_extensions;
	header_bytes = parse_extensions(bth, size, extensions, packet);
	if (wire_bytes < header_bytes + trailer_bytes) {
		packet->kind = MT_PACKET_UNREADABLE;
		return;
	}
	packet->payload_bytes = (uint32_t)(wire_bytes - header_bytes - trailer_bytes);
	if (transport->type != MT_QP_UD)
		return;
	if (packet->destination_qpn <= 1 || packet->source_qpn == 1 ||
	    is_ipoib_group(packet->destination))
		packet->kind = MT_PACKET_MANAGEMENT;
	if (packet->destination_qpn == 1 && size > header_bytes)
		parse_cm(bth + header_bytes, size - header_bytes, &packet->cm);
}

void mt_transport_parse(const uint8_t *bth, size_t size, size_t wire_bytes,
			struct mt_packet *packet)
{
	size = MT_MIN(size, wire_bytes);
	if (size < BTH_BYTES) {
		packet->kind = MT_PACKET_UNREADABLE;
		return;
	}
	packet->opcode = bth[0];
	packet->solicited = bth[1] >> 7;
	packet->congested |= bth[4] >> 7;
	packet->slow_down = bth[4] >> 6 & 1;
	packet->pkey = mt_be16(bth + 2);
	packet->destination_qpn = mt_be24(bth + 5);
	packet->source_qpn = UINT32_MAX;
	packet->psn = mt_be24(bth + 9);
	if (bth[0] == OPCODE_CNP_ROCE || bth[0] == OPCODE_CNP_INFINIBAND)
		packet->kind = MT_PACKET_CNP;
	else
		parse_operation(bth, size, wire_bytes, packet);
}
