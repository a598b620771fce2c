/* One message on the wire: its start from a packet, and its size once it is over. */
#ifndef MT_CAPTURE_PCAP_MESSAGE_H
#define MT_CAPTURE_PCAP_MESSAGE_H

#include "capture/pcap/flow.h"

/* Of no flow, and due at once. NULL when out of memory. */
struct mt_wire_message *mt_wire_message_new(const struct mt_packet *packet);
/* Takes it out of its flow, and makes its data final. */
void mt_wire_message_close(struct mt_wire_message *message);

static inline uint64_t mt_packets_for(uint64_t length, uint32_t mtu_bytes)
{
	return length ? MT_DIV_UP(length, mtu_bytes) : 1;
}

static inline bool mt_wire_is_read(const struct mt_wire_message *message)
{
	return message->data.op == MT_OP_RDMA_READ;
}

static inline bool mt_wire_is_atomic(uint32_t op)
{
	return op == MT_OP_ATOMIC_CS || op == MT_OP_ATOMIC_FA;
}

static inline bool mt_wire_is_whole(const struct mt_wire_message *message)
{
	return message->last_psn && (message->sized || message->sure_psn >= message->last_psn);
}

#endif
