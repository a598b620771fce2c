#include "capture/pcap/reuse.h"

#include "base/map.h"

uint32_t mt_request_fingerprint(const struct mt_packet *first_packet)
{
	/* A READ may be asked for again in smaller parts, so its length does not count. */
	const uint64_t fields[] = {
		first_packet->opcode,
		first_packet->remote_addr,
		first_packet->rkey,
		first_packet->op == MT_OP_RDMA_READ ? 0 : first_packet->length,
		first_packet->payload_bytes,
		first_packet->imm,
	};

	return (uint32_t)mt_hash(fields, sizeof(fields), 0) | 1;
}

void mt_past_requests_add(struct mt_past_requests *past, const struct mt_packet *first_packet)
{
	const struct mt_past_request request = { first_packet->psn,
						 mt_request_fingerprint(first_packet) };

	if (!past->first.fingerprint)
		past->first = request;
	past->latest[past->count++ % MT_PAST_REQUESTS] = request;
}

static bool differs(const struct mt_past_request *request, const struct mt_packet *first_packet)
{
	return request->fingerprint && request->psn == first_packet->psn &&
	       request->fingerprint != mt_request_fingerprint(first_packet);
}

bool mt_past_requests_differ(const struct mt_past_requests *past,
			     const struct mt_packet *first_packet)
{
	for (size_t i = 0; i < MT_PAST_REQUESTS; i++)
		if (past->latest[i].fingerprint && past->latest[i].psn == first_packet->psn)
			return differs(&past->latest[i], first_packet);
	return differs(&past->first, first_packet);
}
