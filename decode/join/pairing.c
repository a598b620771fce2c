/* The two ends of a connection, as far as the records of both name them. */
#include "decode/join/peer.h"

/* Hosts that keep their time by NTP agree to within this. */
#define USUAL_SKEW_NS (20 * MT_NS_PER_MS)

static void set_reverse(struct mt_connection_state *state, const struct mt_connection_state *other,
			bool paired)
{
	state->connection.reverse = &other->connection;
	state->connection.peer = other->connection.queue;
	state->connection.basis = MT_PEER_RECORDED;
	state->paired = paired;
	state->provisional = false;
}

enum fit {
	FIT_NONE,
	FIT_TAKEN, /* still connected, but to an earlier connection of this end */
	FIT_FREE, /* the rest are added to this */
	FIT_NEAR_IN_TIME = 1,
	FIT_AT_THE_SAME_TIME = 2,
	FIT_PSN = 4,
	FIT_AT_THE_SAME_TIME_BY_ONE_CLOCK = 8,
};

/* How well an earlier connection fits as the other end of one that starts now. */
static uint32_t fit_of(const struct mt_connection_state *own,
		       const struct mt_connection_state *other, int64_t now_ns)
{
	const struct mt_queue *queue = own->connection.queue, *peer = other->connection.queue;
	const bool one_clock = mt_same_clock(queue->origin, peer->origin);
	uint32_t fit = FIT_FREE;

	if (peer == queue || !mt_may_be_one_port(own->remote, other->own) ||
	    !mt_may_be_one_port(other->remote, own->own) ||
	    (one_clock && mt_lived_apart(queue, peer)))
		return FIT_NONE;
	if (other->paired)
		return FIT_TAKEN;
	if (other->connection.settings.send_psn == MT_NO_NUMBER ||
	    other->connection.settings.send_psn == (queue->attr->recv_psn & MT_PSN_MASK))
		fit += FIT_PSN;
	if (!mt_ends_before(peer->origin, other->end_ns, queue->origin, now_ns, USUAL_SKEW_NS))
		fit += one_clock ? FIT_AT_THE_SAME_TIME_BY_ONE_CLOCK : FIT_AT_THE_SAME_TIME;
	else if (!mt_ends_before(peer->origin, other->end_ns, queue->origin, now_ns,
				 MT_TRUSTED_SKEW_NS))
		fit += FIT_NEAR_IN_TIME;
	return fit;
}

/* One that has ended, or carried traffic, with no better end in sight had the right one. */
static void confirm_provisional(struct mt_connection_state *state, int64_t now_ns)
{
	if (state->provisional && (mt_elapsed_ns(state->end_ns, now_ns) > USUAL_SKEW_NS ||
				   mt_elapsed_ns(state->first_done_ns, now_ns) > USUAL_SKEW_NS)) {
		state->provisional = false;
		state->paired = true;
	}
}

/* A QP that was reset and connected again with no traffic between gave up its first attempt. */
static bool was_given_up_for(const struct mt_connection_state *state,
			     const struct mt_connection_state *later)
{
	return later && later->connection.queue == state->connection.queue &&
	       state->first_done_ns == MT_NO_TIME && !later->ended;
}

/* Bits of alike_addresses. */
enum {
	SOME_HAVE_GID = 1 << 0,
	SOME_LACK_GID = 1 << 1,
	SOME_LACK_LID = 1 << 2,
};

/* The key of a chain among those of the same QP numbers. */
static uint64_t address_in(enum mt_alike_chain chain, struct mt_port_id port)
{
	if (chain == MT_ALIKE_AT_GID)
		return port.gid_hash;
	return chain == MT_ALIKE_AT_LID ? (uint64_t)port.lid << 1 : 0;
}

bool mt_connection_list(struct mt_connections *connections, struct mt_connection_state *state)
{
	const uint64_t numbers =
		(uint64_t)state->connection.queue->number << 32 | state->connection.peer_qpn;

	for (enum mt_alike_chain chain = 0; chain < MT_ALIKE_CHAINS; chain++) {
		const uint64_t address = address_in(chain, state->own);

		if (chain != MT_ALIKE_ANYWHERE && !address)
			continue;
		state->next_alike[chain] = mt_map_get(&connections->by_numbers, numbers, address);
		if (!mt_map_put(&connections->by_numbers, numbers, address, state))
			return false;
	}

	const struct mt_connection_state *earlier = state->next_alike[MT_ALIKE_ANYWHERE];

	state->alike_addresses = (earlier ? earlier->alike_addresses : 0) |
				 (state->own.gid_hash ? SOME_HAVE_GID : SOME_LACK_GID) |
				 (state->own.lid ? 0 : SOME_LACK_LID);
	return true;
}

/*
 * Every host of a job may have QPs of the same numbers. Where one kind of address decides among
 * them all, only the chain of that address is searched.
 */
static enum mt_alike_chain chain_for(struct mt_port_id remote,
				     const struct mt_connection_state *newest)
{
	const uint8_t addresses = newest ? newest->alike_addresses : 0;

	if (remote.gid_hash && addresses & SOME_HAVE_GID)
		return addresses & SOME_LACK_GID ? MT_ALIKE_ANYWHERE : MT_ALIKE_AT_GID;
	return remote.lid && !(addresses & SOME_LACK_LID) ? MT_ALIKE_AT_LID : MT_ALIKE_ANYWHERE;
}

/*
 * Among equals the oldest wins, so that the lives of two ends pair in order however far apart
 * their clocks are. Connections that are paired and have ended leave the chain on the way.
 */
static struct mt_connection_state *find_reverse(const struct mt_join *join,
						const struct mt_connection_state *own,
						int64_t now_ns, uint32_t *best_fit)
{
	const struct mt_map *by_numbers = &join->connections.by_numbers;
	const uint64_t numbers =
		(uint64_t)own->connection.peer_qpn << 32 | own->connection.queue->number;
	const enum mt_alike_chain chain =
		chain_for(own->remote, mt_map_get(by_numbers, numbers, 0));
	struct mt_connection_state *other =
		mt_map_get(by_numbers, numbers, address_in(chain, own->remote));
	struct mt_connection_state *best = NULL;

	*best_fit = FIT_NONE;
	for (size_t i = 0; other && i < MT_CANDIDATES_MAX; i++, other = other->next_alike[chain]) {
		struct mt_connection_state **next = &other->next_alike[chain];
		uint32_t fit;

		confirm_provisional(other, now_ns);
		fit = other->paired && other->ended ? FIT_NONE : fit_of(own, other, now_ns);
		while (*next && (*next)->paired && (*next)->ended)
			*next = (*next)->next_alike[chain];
		if (fit != FIT_NONE && fit >= *best_fit + was_given_up_for(other, best)) {
			best = other;
			*best_fit = fit;
		}
	}
	return best;
}

/* If the other end gave up before this one connected, it may yet try again. */
static void pair_with(struct mt_connection_state *own, struct mt_connection_state *other,
		      int64_t now_ns)
{
	const struct mt_origin *origin = own->connection.queue->origin;
	const struct mt_origin *other_origin = other->connection.queue->origin;
	const bool one_clock = mt_same_clock(origin, other_origin);
	const bool gave_up = one_clock ? other->ended :
					 mt_ends_before(other_origin, other->end_ns, origin, now_ns,
							USUAL_SKEW_NS);
	struct mt_connection_state *mistaken =
		other->provisional ? mt_connection_state_of(other->connection.reverse) : NULL;

	if (mistaken && mistaken->connection.queue != own->connection.queue) {
		mistaken->connection.peer = NULL;
		mistaken->connection.reverse = NULL;
		mistaken->connection.basis = MT_PEER_UNKNOWN;
	}
	set_reverse(own, other, !gave_up);
	set_reverse(other, own, true);
	own->provisional = gave_up && !one_clock;
}

void mt_connection_pair(const struct mt_join *join, struct mt_connection_state *own, int64_t now_ns)
{
	const struct mt_queue *queue = own->connection.queue;
	const bool may_loop_back = own->connection.peer_qpn == queue->number &&
				   (own->own.lid || own->own.gid_hash) &&
				   mt_may_be_one_port(own->remote, own->own);
	struct mt_connection_state *other;
	uint32_t fit;

	if (may_loop_back && mt_ports_comparable(own->remote, own->own)) {
		set_reverse(own, own, true);
		return;
	}
	other = find_reverse(join, own, now_ns, &fit);
	if (fit == FIT_TAKEN) {
		set_reverse(own, other, false);
	} else if (other) {
		pair_with(own, other, now_ns);
	} else if (may_loop_back) {
		set_reverse(own, own, false);
	}
}
