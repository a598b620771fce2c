/* Tells a new request on a PSN that was used before from a retransmission. */
#ifndef MT_CAPTURE_PCAP_REUSE_H
#define MT_CAPTURE_PCAP_REUSE_H

#include "capture/pcap/packet.h"

#define MT_PAST_REQUESTS 8

/* What the first packets of a flow's first request and of its latest ones said. All zero is empty.
 */
struct mt_past_requests {
	struct mt_past_request {
		uint32_t psn;
		uint32_t fingerprint; /* never 0 */
	} first, latest[MT_PAST_REQUESTS];
	uint32_t count;
};

/* A retransmission has the same. It is never 0. */
uint32_t mt_request_fingerprint(const struct mt_packet *first_packet);
void mt_past_requests_add(struct mt_past_requests *past, const struct mt_packet *first_packet);
/* Whether one of them started on this packet's PSN, and was another request. */
bool mt_past_requests_differ(const struct mt_past_requests *past,
			     const struct mt_packet *first_packet);

#endif
