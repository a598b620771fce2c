/* Flow labels. On RoCE v2 one decides the UDP source port, and so the path that ECMP gives. */
#ifndef MT_HW_FLOW_LABEL_H
#define MT_HW_FLOW_LABEL_H

#include <stdint.h>

#define MT_FLOW_LABEL_MAX 0xfffffU

/* A label that gives this port, whose low 14 bits are the label's low 14 XOR its high 6. */
static inline uint32_t mt_flow_label_of_port(uint16_t udp_source_port)
{
	const uint32_t low = udp_source_port & 0x3fffU;

	/* Label 0 means none. In this one the two parts cancel. */
	return low ? low : 1U << 14 | 1;
}

/* What Linux uses for a connection that was given no label. */
static inline uint32_t mt_flow_label_of_qpns(uint32_t qpn, uint32_t peer_qpn)
{
	uint64_t product = (uint64_t)qpn * peer_qpn;

	product ^= product >> 20;
	return (uint32_t)(product ^ product >> 40) & MT_FLOW_LABEL_MAX;
}

#endif
