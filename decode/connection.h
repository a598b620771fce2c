/* Which QP is at the other end of a request. docs/decode.md has the rules. */
#ifndef MT_DECODE_CONNECTION_H
#define MT_DECODE_CONNECTION_H

#include "decode/object.h"

/* How a peer is known. A later value is better evidence. */
enum mt_peer_basis {
	MT_PEER_UNKNOWN,
	/* One of several QPs that fit equally well: enough to count a message once, not to name. */
	MT_PEER_AMBIGUOUS,
	MT_PEER_INFERRED, /* the only QP whose number or messages fit */
	MT_PEER_RECORDED, /* the records of the two ends name each other */
};

/* What its QP was given for a connection. It stays when the QP is reset. 0 means unknown. */
struct mt_connection_settings {
	uint32_t send_psn, recv_psn; /* MT_NO_NUMBER if unknown, as send_psn is until RTS */
	uint16_t mtu_bytes, pkey;
	uint8_t gid_type; /* enum mt_gid_type */
	uint8_t max_rd_atomic, max_dest_rd_atomic; /* each is valid with its direction's PSN */
};

/*
 * One end of a connection, from RTR until its QP is reset or gone; or the datagrams or DC requests
 * between a QP and one address. It stays valid until the join is freed. Its peer can change as
 * records come, since hosts' clocks differ, and is inferred only when the join finishes.
 */
struct mt_connection {
	const struct mt_queue *queue;
	const struct mt_queue *peer; /* NULL if the input does not hold it */
	const struct mt_connection *reverse; /* the peer's end; NULL for datagrams */
	uint32_t index; /* dense, from 0, and the same in every pass over an input */
	uint32_t ordinal; /* how many connections its QP had before; 0 for datagrams */
	uint32_t peer_qpn; /* as this end names it, or MT_NO_NUMBER */
	struct mt_connection_settings settings;
	enum mt_peer_basis basis;
	bool datagram;
};

/* NULL unless the evidence is at least that good. connection may be NULL. */
static inline const struct mt_queue *mt_connection_peer(const struct mt_connection *connection,
							enum mt_peer_basis least)
{
	return connection && connection->basis >= least ? connection->peer : NULL;
}

/* The peer that a finding may rest on. */
static inline const struct mt_queue *mt_recorded_peer(const struct mt_connection *connection)
{
	return mt_connection_peer(connection, MT_PEER_RECORDED);
}

/* Whether its QP's attributes are still those of this connection, which may be NULL. */
static inline bool mt_connection_is_current(const struct mt_connection *connection)
{
	const struct mt_queue *queue = connection ? connection->queue : NULL;

	return queue && queue->connection == connection && queue->attr &&
	       queue->attr->peer_qpn != MT_NO_NUMBER;
}

#endif
