/* Tells a second sighting of one packet, as by "tcpdump -i any", from a retransmission. */
#ifndef MT_CAPTURE_PCAP_DEDUP_H
#define MT_CAPTURE_PCAP_DEDUP_H

#include "capture/pcap/packet.h"

struct mt_seen_packet {
	uint64_t identity, time_ns;
	uint32_t vantages[4];
};

struct mt_packet_sender {
	uint64_t address, identity; /* hashes; the latter is of its last packet */
	uint16_t ip_id;
	bool repeated; /* its last packet has come twice */
	bool doubles; /* so did the one before, if there was one */
	bool counts; /* its IP IDs change from packet to packet */
};

/* All zero is empty. Both tables are by hash, and a newcomer replaces what is there. */
struct mt_dedup {
	struct mt_seen_packet seen_packets[16384];
	struct mt_packet_sender senders[256];
	uint64_t last_identity, last_ns;
};

/* Remembers the packet, and returns whether it has been seen before. */
bool mt_dedup_check(struct mt_dedup *copies, const struct mt_packet *packet);

#endif
