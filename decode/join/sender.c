/* Which recorded QP sent a packet, and which PSNs its requests took. */
#include <infiniband/verbs.h>

#include "decode/join/internal.h"

#define DATAGRAM_KEY (UINT64_C(1) << 32)

static uint64_t address_key(const uint8_t address[16])
{
	return mt_hash(address, 16, 0);
}

/* As packets without a GRH have it. */
static uint64_t lid_key(uint32_t lid)
{
	uint8_t address[16] = { 0 };

	mt_put_be16(address + 14, (uint16_t)lid);
	return address_key(address);
}

static bool add_datagram_qp(struct mt_join *join, struct mt_queue_state *state)
{
	const uint64_t key = DATAGRAM_KEY | state->queue.number;

	if (state->sender.listed)
		return true;
	state->sender.listed = true;
	state->sender.next_of_number = mt_map_get(&join->senders, 0, key);
	return mt_map_put(&join->senders, 0, key, state);
}

int mt_sender_describe(struct mt_join *join, struct mt_queue_state *state, int64_t now_ns,
		       struct mt_error *err)
{
	const struct mt_qp_data *attr = state->attr;
	bool stored = true;

	state->sender.active_ns = now_ns;
	state->sender.mtu_bytes = attr->mtu_bytes;
	/* Until it can send, a QP's PSNs start anew. */
	if (attr->state <= IBV_QPS_RTR) {
		state->sender.psns_used = 0;
		state->sender.gaps = join->gaps;
		state->sender.counted = true;
	}
	if (attr->type == MT_QP_UD) {
		stored = add_datagram_qp(join, state);
	} else if (attr->peer_qpn != MT_NO_NUMBER) {
		/* The far end names a connection, as it does in every packet. */
		if (!mt_all_zero(attr->peer_gid, sizeof(attr->peer_gid)))
			stored = mt_map_put(&join->senders, address_key(attr->peer_gid),
					    attr->peer_qpn, state);
		if (stored && attr->peer_lid)
			stored = mt_map_put(&join->senders, lid_key(attr->peer_lid), attr->peer_qpn,
					    state);
	}
	return stored ? 0 : mt_fail_memory(err);
}

void mt_sender_post(struct mt_queue_state *state, struct mt_pending *pending)
{
	const struct mt_work *work = &pending->request.work;
	const uint32_t mtu_bytes = state->sender.mtu_bytes;

	pending->first_psn = state->sender.psns_used;
	if (!(mt_op_traits(work->op) & (MT_OP_HAS_REMOTE | MT_OP_TAKES_RECV)))
		pending->psn_count = 0;
	else if (!mtu_bytes || work->length <= mtu_bytes)
		pending->psn_count = 1;
	else
		pending->psn_count = (uint32_t)MT_DIV_UP(work->length, mtu_bytes);
	state->sender.psns_used += pending->psn_count;
	state->sender.active_ns = pending->request.at_ns;
}

bool mt_sender_knows_psns(const struct mt_join *join, const struct mt_queue_state *state)
{
	return state->sender.counted && state->sender.gaps == join->gaps && state->attr->mtu_bytes;
}

static bool was_active_by(const struct mt_queue_state *state, int64_t now_ns)
{
	return mt_time_clamp(now_ns) <= mt_time_clamp(state->sender.active_ns) + MT_TRUSTED_SKEW_NS;
}

struct mt_queue_state *mt_sender_of_flow(const struct mt_join *join, const uint8_t destination[16],
					 uint32_t destination_qpn, int64_t now_ns)
{
	struct mt_queue_state *state =
		mt_map_get(&join->senders, address_key(destination), destination_qpn);

	/* After its end the number may be another program's. */
	return state && (!state->queue.closed || was_active_by(state, now_ns)) ? state : NULL;
}

void mt_sender_missed(struct mt_queue_state *flow, const struct mt_wire_message_data *message)
{
	if (flow->queue.type != MT_QP_UD && !flow->sender.address)
		flow->sender.address = address_key(message->destination);
}

uint64_t mt_senders_count_missed(const struct mt_join *join)
{
	uint64_t count = 0;

	for (size_t i = 0; i < join->queues.count; i++) {
		const struct mt_queue_state *flow = join->queues.items[i];

		count += flow->queue.is_wire && flow->sender.address &&
			 mt_map_get(&join->senders, flow->sender.address, flow->queue.number);
	}
	return count;
}

static bool can_send_from(const struct mt_qp_data *attr, const uint8_t source[16])
{
	if (mt_all_zero(source, 14))
		return !attr->lid || attr->lid == mt_be16(source + 14);
	return mt_all_zero(attr->gid, sizeof(attr->gid)) || !memcmp(attr->gid, source, 16);
}

/*
 * A UD QP has no GID of its own, and hosts often share a number. So it takes the address of the
 * first datagram that carries its number after it has posted.
 */
struct mt_queue_state *mt_sender_of_datagram(struct mt_join *join,
					     const struct mt_wire_message_data *message,
					     int64_t now_ns)
{
	const uint64_t source = address_key(message->source);
	struct mt_queue_state *state =
		mt_map_get(&join->senders, 0, DATAGRAM_KEY | message->source_qpn);
	struct mt_queue_state *unplaced = NULL;

	for (; state; state = state->sender.next_of_number) {
		const struct mt_sender *sender = &state->sender;

		if (sender->address == source &&
		    (!state->queue.closed || was_active_by(state, now_ns)))
			return state;
		if (!sender->address && sender->psns_used && was_active_by(state, now_ns) &&
		    can_send_from(state->attr, message->source) &&
		    (!unplaced || sender->active_ns < unplaced->sender.active_ns))
			unplaced = state;
	}
	if (unplaced)
		unplaced->sender.address = source;
	return unplaced;
}
