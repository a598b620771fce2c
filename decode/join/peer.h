/* What the files that look for a peer share: how addresses and lifetimes are compared. */
#ifndef MT_DECODE_JOIN_PEER_H
#define MT_DECODE_JOIN_PEER_H

#include "decode/join/internal.h"

static inline struct mt_port_id mt_port_id_of(const uint8_t *gid, uint32_t lid)
{
	return (struct mt_port_id){ gid && !mt_all_zero(gid, 16) ? mt_hash(gid, 16, 0) | 1 : 0,
				    lid };
}

static inline bool mt_ports_comparable(struct mt_port_id a, struct mt_port_id b)
{
	return (a.gid_hash && b.gid_hash) || (a.lid && b.lid);
}

/* An address that either side did not record rules nothing out. */
static inline bool mt_may_be_one_port(struct mt_port_id a, struct mt_port_id b)
{
	if (a.gid_hash && b.gid_hash)
		return a.gid_hash == b.gid_hash;
	return !a.lid || !b.lid || a.lid == b.lid;
}

/* Whether an end on one origin's clock is before a start on another's, allowing for their skew. */
static inline bool mt_ends_before(const struct mt_origin *ending, int64_t end_ns,
				  const struct mt_origin *starting, int64_t start_ns,
				  int64_t skew_ns)
{
	return mt_elapsed_ns(end_ns, start_ns) > (mt_same_clock(ending, starting) ? 0 : skew_ns);
}

static inline bool mt_lived_apart(const struct mt_queue *a, const struct mt_queue *b)
{
	return mt_ends_before(a->origin, mt_queue_end_ns(a), b->origin, b->created_ns,
			      MT_TRUSTED_SKEW_NS) ||
	       mt_ends_before(b->origin, mt_queue_end_ns(b), a->origin, a->created_ns,
			      MT_TRUSTED_SKEW_NS);
}

static inline bool mt_sends_datagrams(enum mt_qp_type type)
{
	return type == MT_QP_UD || type == MT_QP_UNDERLAY || type == MT_QP_DC;
}

/* Finds the other end of a connection that starts now, among those that started before. */
void mt_connection_pair(const struct mt_join *join, struct mt_connection_state *own,
			int64_t now_ns);
/* Makes it one that later connections can find. False when out of memory. */
bool mt_connection_list(struct mt_connections *connections, struct mt_connection_state *state);

/* Notes the address that a QP's record gives. False when out of memory. */
bool mt_list_addresses(struct mt_connections *connections, struct mt_queue_state *state);
/* The QP that the records show at a datagram's address, or NULL. */
const struct mt_queue *mt_datagram_peer(const struct mt_join *join,
					const struct mt_connection_state *state);

#endif
