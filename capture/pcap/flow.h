/* One direction of a connection: its packet sequence, and the messages that it carries. */
#ifndef MT_CAPTURE_PCAP_FLOW_H
#define MT_CAPTURE_PCAP_FLOW_H

#include <sys/queue.h>

#include "base/vec.h"
#include "capture/pcap/packet.h"
#include "capture/pcap/reuse.h"
#include "capture/pcap/window.h"
#include "trace/data.h"

/* PSNs of 64 bits here are unwrapped: their low 24 bits are the packet's. */

struct mt_wire_message {
	struct mt_held held;
	struct mt_wire_message_data data;
	struct mt_flow *flow; /* NULL once nothing more can change it */
	TAILQ_ENTRY(mt_wire_message) by_psn;
	uint64_t first_psn;
	uint64_t last_psn; /* 0 while unknown */
	uint64_t sure_psn; /* every PSN up to this one is known to be its own */
	uint32_t last_bytes; /* in its last packet */
	uint32_t fingerprint; /* mt_request_fingerprint() */
	bool sized; /* a header gave its length */
	bool asked_again; /* a READ that awaits another response */
};

/* PSNs that were skipped, from start up to but not including end. */
struct mt_hole {
	uint64_t start, end;
};

struct mt_flow_counts {
	uint64_t missing_packets;
	uint64_t partial_messages;
	uint64_t unanswered_flows; /* reliable ones */
	uint64_t late_starts; /* flows that were in the middle of a message when first seen */
};

/* What is learned from packets, and forgotten when the QP is connected anew. */
struct mt_psn_state {
	uint64_t next_psn; /* past the highest seen; 0 before the first request */
	uint64_t read_end_psn; /* how far a READ may reach while the MTU is unknown */
	uint64_t previous_psn;
	uint64_t late_psn; /* the first seen, while the start of its message is missing */
	uint64_t acked_psn; /* all below it are acknowledged */
	uint64_t closed_psn; /* no new message can start below it */
	uint64_t request_ns; /* of the latest */
	uint32_t mtu_bytes; /* 0 while unknown */
	bool going_back; /* in a run of retransmitted packets */
	bool refused; /* a NAK has asked for such a run */
	bool answered;
};

struct mt_flow {
	struct mt_flow_counts *counts;
	struct mt_psn_state sequence;
	TAILQ_HEAD(mt_message_list, mt_wire_message) messages;
	struct mt_wire_message *unacked; /* the first that no response has passed */
	struct mt_wire_message *recent; /* where searches start */
	MT_VEC(struct mt_hole) holes;
	struct mt_past_requests past;
	uint32_t source_qpn; /* MT_NO_NUMBER while unknown */
};

enum mt_fit {
	MT_FIT_NONE,
	MT_FIT_STALE, /* it repeats what is acknowledged */
	MT_FIT_WITHIN,
	MT_FIT_EXACT, /* it is the answer that a message awaits */
};

struct mt_request_effect {
	struct mt_wire_message
		*started; /* the caller's, to be passed to mt_wire_message_close() and freed */
	bool went_back; /* the packet starts a run of retransmissions */
	bool reused_psn; /* it starts a new request on a PSN that an earlier one had */
};

void mt_flow_init(struct mt_flow *flow, struct mt_flow_counts *counts);
/* Closes its messages and forgets all else. Nothing is left to free. */
void mt_flow_reset(struct mt_flow *flow);
/* Whether a request is so far from the sequence that its QP must have been connected anew. */
bool mt_flow_is_foreign(const struct mt_flow *flow, const struct mt_packet *request);
/* False when out of memory. */
bool mt_flow_request(struct mt_flow *flow, const struct mt_packet *packet,
		     struct mt_request_effect *effect);
/* For a packet that takes a PSN but is not understood. */
void mt_flow_skip(struct mt_flow *flow, const struct mt_packet *packet);
enum mt_fit mt_flow_fit(struct mt_flow *flow, const struct mt_packet *response);
void mt_flow_response(struct mt_flow *flow, const struct mt_packet *response);

/* 0 for an ACK; otherwise MT_WIRE_RNR or MT_WIRE_NAK. */
enum mt_wire_event mt_syndrome_event(uint8_t syndrome);
uint64_t mt_rnr_wait_ns(uint8_t syndrome);

#endif
