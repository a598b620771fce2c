/* The headers in front of the transport: link layers, VLAN tags, tunnels, IP and UDP, LRH and GRH.
 */
#include <net/ethernet.h>
#include <netinet/in.h>

#include "base/map.h"
#include "capture/pcap/packet.h"
#include "hw/flow_label.h"

enum {
	ETHERTYPE_QINQ = 0x88a8,
	ETHERTYPE_QINQ_OLD = 0x9100,
	ETHERTYPE_FLOW_CONTROL = 0x8808,
	ETHERTYPE_ROCE_V1 = 0x8915,
	ETHERTYPE_BRIDGED = 0x6558,
	ETHERTYPE_ERSPAN_1_OR_2 = 0x88be,
	ETHERTYPE_ERSPAN_3 = 0x22eb,
	ETHERTYPE_SPECTRUM_MIRROR = 0x8949,
	ROCE_V2_PORT = 4791,
	VXLAN_PORT = 4789,
	VXLAN_LINUX_PORT = 8472,
	TUNNELS_MAX = 4,
	NEXT_HEADER_BTH = 0x1b,
	GLOBAL_HEADER_BYTES = 40, /* a GRH has the layout of an IPv6 header */
	LRH_BYTES = 8,
	ECN_CONGESTED = 3,
	ECN_BITS = 3,
};

struct cursor {
	const uint8_t *at;
	size_t left;
	/* A tunnel's parser leaves the cursor at what is inside, and says what that is. */
	enum mt_framing inner;
	bool has_inner;
};

/* NULL if the capture ends first. */
static const uint8_t *take(struct cursor *cursor, size_t bytes)
{
	const uint8_t *start = cursor->at;

	if (cursor->left < bytes)
		return NULL;
	cursor->at += bytes;
	cursor->left -= bytes;
	return start;
}

static void add_vantage(struct mt_packet *packet, uint64_t value)
{
	packet->vantage = (uint32_t)mt_mix64(mt_mix64(value) + packet->vantage);
}

static void enter_tunnel(struct cursor *cursor, enum mt_framing inner)
{
	cursor->inner = inner;
	cursor->has_inner = true;
}

static void name_tunnel(struct mt_packet *packet, const char *name)
{
	if (!packet->tunnel)
		packet->tunnel = name;
}

/* Type I has no header, and is told from type II by GRE's sequence number. */
static void parse_erspan(struct cursor *cursor, size_t header_bytes, struct mt_packet *packet)
{
	enum {
		TYPE_3_BYTES = 12,
		FRAME_IS_IP = 2
	};
	const uint8_t *header = take(cursor, header_bytes);
	const bool type_3 = header_bytes == TYPE_3_BYTES;

	name_tunnel(packet, "ERSPAN");
	if (!header || (type_3 && header[11] & 1 && !take(cursor, 8)))
		return;
	/* The session, and the port or direction in which the switch saw the frame. */
	if (header_bytes)
		add_vantage(packet,
			    (uint64_t)(mt_be16(header + 2) & 0x3ff) << 32 |
				    (type_3 ? mt_be16(header + 10) & 0x3f8 : mt_be32(header + 4)));
	enter_tunnel(cursor, type_3 && (header[10] >> 2 & 31) == FRAME_IS_IP ? MT_FRAMING_IP :
									       MT_FRAMING_ETHERNET);
}

static void parse_gre(struct cursor *cursor, struct mt_packet *packet)
{
	enum {
		CHECKSUM = 0x80,
		KEY = 0x20,
		SEQUENCE = 0x10
	};
	const uint8_t *gre = take(cursor, 4);
	uint16_t type;

	if (!gre || gre[1] & 7 ||
	    !take(cursor, 4 * (size_t)__builtin_popcount(gre[0] & (CHECKSUM | KEY | SEQUENCE))))
		return;
	type = mt_be16(gre + 2);
	if (type == ETHERTYPE_ERSPAN_1_OR_2)
		parse_erspan(cursor, gre[0] & SEQUENCE ? 8 : 0, packet);
	else if (type == ETHERTYPE_ERSPAN_3)
		parse_erspan(cursor, 12, packet);
	else if (type == ETHERTYPE_BRIDGED || type == ETHERTYPE_SPECTRUM_MIRROR)
		enter_tunnel(cursor, MT_FRAMING_ETHERNET);
	else if (type == ETHERTYPE_IP || type == ETHERTYPE_IPV6)
		enter_tunnel(cursor, MT_FRAMING_IP);
	name_tunnel(packet, "GRE");
}

static void parse_udp(struct cursor *cursor, struct mt_packet *packet)
{
	const uint8_t *udp = take(cursor, 8), *vxlan;
	const uint16_t port = udp && mt_be16(udp + 4) >= 8 ? mt_be16(udp + 2) : 0;

	if (port == ROCE_V2_PORT) {
		packet->udp_source_port = mt_be16(udp);
		packet->flow_label = mt_flow_label_of_port(packet->udp_source_port);
		mt_transport_parse(cursor->at, cursor->left, mt_be16(udp + 4) - 8u, packet);
	} else if ((port == VXLAN_PORT || port == VXLAN_LINUX_PORT) && (vxlan = take(cursor, 8))) {
		name_tunnel(packet, "VXLAN");
		add_vantage(packet, mt_be24(vxlan + 4));
		enter_tunnel(cursor, MT_FRAMING_ETHERNET);
	}
}

static void parse_protocol(struct cursor *cursor, uint8_t protocol, struct mt_packet *packet)
{
	if (protocol == IPPROTO_UDP)
		parse_udp(cursor, packet);
	else if (protocol == IPPROTO_GRE)
		parse_gre(cursor, packet);
}

static void map_ipv4(uint8_t gid[16], const uint8_t *address)
{
	mt_put_be16(gid + 10, 0xffff);
	memcpy(gid + 12, address, 4);
}

static void parse_ipv4(struct cursor *cursor, struct mt_packet *packet)
{
	const uint8_t *ip = take(cursor, 20);

	if (!ip || ip[0] >> 4 != 4 || (ip[0] & 15) < 5)
		return;
	/* A later fragment has no UDP header. */
	if ((mt_be16(ip + 6) & 0x1fff) || !take(cursor, (ip[0] & 15) * 4u - 20))
		return;
	map_ipv4(packet->source, ip + 12);
	map_ipv4(packet->destination, ip + 16);
	packet->congested = (ip[1] & 3) == ECN_CONGESTED;
	packet->traffic_class = ip[1] & ~ECN_BITS;
	packet->ip_id = mt_be16(ip + 4);
	add_vantage(packet, ip[8]);
	parse_protocol(cursor, ip[9], packet);
}

static const uint8_t *take_global_header(struct cursor *cursor, struct mt_packet *packet)
{
	const uint8_t *header = take(cursor, GLOBAL_HEADER_BYTES);

	if (!header)
		return NULL;
	memcpy(packet->source, header + 8, 16);
	memcpy(packet->destination, header + 24, 16);
	packet->traffic_class = (uint8_t)(mt_be16(header) >> 4 & ~ECN_BITS);
	packet->flow_label = mt_be32(header) & MT_FLOW_LABEL_MAX;
	add_vantage(packet, header[7]);
	return header;
}

static void parse_ipv6(struct cursor *cursor, struct mt_packet *packet)
{
	const uint8_t *ip = take_global_header(cursor, packet);
	uint8_t next;

	if (!ip || ip[0] >> 4 != 6)
		return;
	packet->congested = (ip[1] >> 4 & 3) == ECN_CONGESTED;
	next = ip[6];
	while (next == IPPROTO_HOPOPTS || next == IPPROTO_ROUTING || next == IPPROTO_DSTOPTS) {
		const uint8_t *extension = take(cursor, 8);

		if (!extension || !take(cursor, extension[1] * (size_t)8))
			return;
		next = extension[0];
	}
	parse_protocol(cursor, next, packet);
}

static void parse_grh(struct cursor *cursor, struct mt_packet *packet)
{
	const uint8_t *grh = take_global_header(cursor, packet);

	if (!grh)
		packet->kind = MT_PACKET_UNREADABLE;
	else if (grh[6] == NEXT_HEADER_BTH)
		mt_transport_parse(cursor->at, cursor->left, mt_be16(grh + 4), packet);
}

static void parse_lrh(struct cursor *cursor, struct mt_packet *packet)
{
	enum {
		NEXT_BTH = 2,
		NEXT_GRH = 3
	};
	const uint8_t *lrh = take(cursor, LRH_BYTES);
	size_t wire_bytes;

	if (!lrh)
		return;
	packet->service_level = lrh[1] >> 4;
	wire_bytes = (mt_be16(lrh + 4) & 0x7ff) * (size_t)4;
	if ((lrh[1] & 3) == NEXT_GRH) {
		parse_grh(cursor, packet);
	} else if ((lrh[1] & 3) == NEXT_BTH && wire_bytes >= LRH_BYTES) {
		memcpy(packet->destination + 14, lrh + 2, 2);
		memcpy(packet->source + 14, lrh + 6, 2);
		mt_transport_parse(cursor->at, cursor->left, wire_bytes - LRH_BYTES, packet);
	}
}

/* A time of zero lets the sender go on, so it is not a pause. */
static void parse_pause(struct cursor *cursor, const uint8_t *mac, struct mt_packet *packet)
{
	enum {
		PAUSE_ALL = 0x0001,
		PAUSE_PRIORITIES = 0x0101
	};
	const uint8_t *head = take(cursor, 4);
	const uint8_t *times = take(cursor, 16);

	if (!head)
		return;
	if (mt_be16(head) == PAUSE_ALL) {
		packet->pause_quanta = mt_be16(head + 2);
		packet->paused_priorities = 0xff;
	} else if (mt_be16(head) == PAUSE_PRIORITIES && times) {
		for (size_t priority = 0; priority < 8; priority++) {
			const uint16_t quanta = mt_be16(times + 2 * priority);

			if (!quanta || !(head[3] >> priority & 1))
				continue;
			packet->paused_priorities |= 1 << priority;
			packet->pause_quanta = MT_MAX(packet->pause_quanta, quanta);
		}
	}
	if (!packet->pause_quanta)
		return;
	packet->kind = MT_PACKET_PAUSE;
	memcpy(packet->source + 10, mac, ETH_ALEN);
}

static void parse_ethertype(struct cursor *cursor, uint16_t type, const uint8_t *source_mac,
			    struct mt_packet *packet)
{
	add_vantage(packet, mt_be32(source_mac + 2));
	while (type == ETHERTYPE_VLAN || type == ETHERTYPE_QINQ || type == ETHERTYPE_QINQ_OLD) {
		const uint8_t *tag = take(cursor, 4);

		if (!tag)
			return;
		add_vantage(packet, mt_be16(tag) & 0xfff);
		packet->service_level = tag[0] >> 5;
		type = mt_be16(tag + 2);
	}
	if (type == ETHERTYPE_IP)
		parse_ipv4(cursor, packet);
	else if (type == ETHERTYPE_IPV6)
		parse_ipv6(cursor, packet);
	else if (type == ETHERTYPE_ROCE_V1)
		parse_grh(cursor, packet);
	else if (type == ETHERTYPE_FLOW_CONTROL)
		parse_pause(cursor, source_mac, packet);
}

static void parse_ethernet(struct cursor *cursor, struct mt_packet *packet)
{
	const uint8_t *header = take(cursor, ETH_HLEN);

	if (header)
		parse_ethertype(cursor, mt_be16(header + 12), header + 6, packet);
}

static void parse_cooked(struct cursor *cursor, struct mt_packet *packet)
{
	const uint8_t *header = take(cursor, 16);

	if (!header)
		return;
	packet->cooked = true;
	add_vantage(packet, mt_be16(header)); /* in or out */
	parse_ethertype(cursor, mt_be16(header + 14), header + 6, packet);
}

static void parse_cooked_2(struct cursor *cursor, struct mt_packet *packet)
{
	const uint8_t *header = take(cursor, 20);

	if (!header)
		return;
	add_vantage(packet, (uint64_t)mt_be32(header + 4) << 8 | header[10]); /* where; in or out */
	parse_ethertype(cursor, mt_be16(header), header + 12, packet);
}

static void parse_erf(struct cursor *cursor, struct mt_packet *packet)
{
	enum {
		ETH = 2,
		COLOR_ETH = 11,
		DSM_ETH = 16,
		HASH_ETH = 20,
		INFINIBAND = 21,
		MORE = 0x80
	};
	const uint8_t *header = take(cursor, 16);
	uint8_t type;

	if (!header)
		return;
	for (const uint8_t *link = header + 8; *link & MORE;) {
		link = take(cursor, 8);
		if (!link)
			return;
	}
	/* Seconds and a binary fraction: finer than the time in the file's own packet header. */
	if (mt_le64(header))
		packet->time_ns = mt_le32(header + 4) * (uint64_t)MT_NS_PER_S +
				  ((mt_le32(header) * (uint64_t)MT_NS_PER_S + (1u << 31)) >> 32);
	add_vantage(packet, header[9] & 3);
	type = header[8] & ~MORE;
	/* The other types keep a colour where these count losses. */
	if (type == INFINIBAND || type == ETH)
		packet->dropped_before = mt_be16(header + 12);
	if (type == INFINIBAND)
		parse_lrh(cursor, packet);
	else if ((type == ETH || type == COLOR_ETH || type == DSM_ETH || type == HASH_ETH) &&
		 take(cursor, 2))
		parse_ethernet(cursor, packet);
}

static void parse_ip(struct cursor *cursor, struct mt_packet *packet)
{
	if (cursor->left && cursor->at[0] >> 4 == 4)
		parse_ipv4(cursor, packet);
	else
		parse_ipv6(cursor, packet);
}

void mt_packet_parse(const struct mt_captured_frame *frame, struct mt_packet *packet)
{
	static void (*const parsers[MT_FRAMING_COUNT])(struct cursor *, struct mt_packet *) = {
		[MT_FRAMING_ETHERNET] = parse_ethernet,
		[MT_FRAMING_COOKED] = parse_cooked,
		[MT_FRAMING_COOKED_2] = parse_cooked_2,
		[MT_FRAMING_ERF] = parse_erf,
		[MT_FRAMING_IP] = parse_ip,
		[MT_FRAMING_INFINIBAND] = parse_lrh,
	};
	struct cursor cursor = { .at = frame->bytes, .left = frame->size };

	*packet = (struct mt_packet){ .time_ns = frame->time_ns, .number = frame->number };
	parsers[frame->framing](&cursor, packet);
	while (cursor.has_inner && packet->tunnels++ < TUNNELS_MAX) {
		/* Switches mark congestion on the outer header only. */
		const bool congested = packet->congested;

		add_vantage(packet, mt_hash(packet->source, sizeof(packet->source), 0));
		memset(packet->source, 0, sizeof(packet->source));
		memset(packet->destination, 0, sizeof(packet->destination));
		packet->ip_id = 0;
		packet->service_level = 0;
		cursor.has_inner = false;
		parsers[cursor.inner](&cursor, packet);
		/* A mirror's own path is not that of the traffic. */
		packet->congested |= congested && !strcmp(packet->tunnel, "VXLAN");
	}
}
