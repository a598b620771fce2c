/* One line of the account: something that a process did, and what it had been waiting for. */
#ifndef MT_ANALYZE_WAITS_WAIT_H
#define MT_ANALYZE_WAITS_WAIT_H

#include "decode/request.h"

/* A message of at least this size is data; a shorter one may be a flag or a credit. */
#define MT_DATA_BYTES_MIN 4096

/* Whether it changes the peer's memory and gives the peer no completion. */
static inline bool mt_op_is_silent_write(enum mt_op op)
{
	return op == MT_OP_RDMA_WRITE || mt_op_traits(op) & MT_OP_IS_ATOMIC;
}

/* A write has arrived this long before its completion, at most: the acknowledgement's trip. */
#define MT_ACK_NS (5 * MT_NS_PER_US)

struct mt_act;
struct mt_silence;

enum mt_action {
	MT_ACTION_SEND, /* it posted to a send queue */
	MT_ACTION_RECEIVE, /* it posted a receive */
	MT_ACTION_POLL, /* it polled a good completion */
};

enum mt_wait_cause {
	MT_CAUSE_PROGRAM, /* nothing that is in the traces */
	MT_CAUSE_COMPLETION, /* of its own send, write, read or atomic */
	MT_CAUSE_MESSAGE, /* a peer's, which completed its own receive */
	MT_CAUSE_WRITE, /* a peer's write or atomic into its memory, which leaves it no CQE */
};

/*
 * The time since the process's previous action is waited_ns and then own_ns. Both are 0 for its
 * first, after a gap in its trace, and where it was setting up QPs.
 */
struct mt_wait {
	const struct mt_origin *origin; /* of the request that it posted or polled */
	uint64_t sequence; /* of that request */
	enum mt_action action;
	int64_t at_ns;
	int64_t waited_ns, own_ns;
	/* For how much of own_ns a completion or a peer's write had been there for it. */
	int64_t unanswered_ns;

	/*
	 * A poll's cause is what it polled. A post's is the write that it followed, or else the
	 * last completion that the process polled since its previous send.
	 */
	enum mt_wait_cause cause;
	uint64_t cause_sequence; /* of its own request; for MT_CAUSE_WRITE, of the peer's */
	/* Whom waited_ns was spent on. NULL if on the link, or on a peer that has no trace. */
	const struct mt_origin *peer;

	bool prompt; /* own_ns is only the time that it took to notice its input */
	/* It is a flag that followed a flag. Both ends may just have finished computing together.
	 */
	bool may_be_own;
	/* Its peers' writes cannot be placed on its clock, so own_ns may have been a wait for one.
	 */
	bool may_be_wait;

	/* What it was worked out from, as that is after the action. They last for the call. */
	const struct mt_act *act;
	const struct mt_silence *silence;
};

/* A peer's write, on the clock of the process that it is for. */
struct mt_arrival {
	const struct mt_origin *writer;
	uint64_t sequence;
	int64_t earliest_ns, latest_ns; /* equal if the write had a completion of its own */
	uint32_t bytes;
	uint32_t queue_index; /* of the writer's QP */
	bool in_flight; /* no completion has covered it yet */
	bool unplaced; /* the two clocks' offset, or the link's rate, is unknown */
};

/* A completion says by when a write arrived; or, if it has the time of the write's own CQE, when.
 */
static inline void mt_arrival_complete(struct mt_arrival *arrival, int64_t done_ns, bool is_exact)
{
	if (is_exact) {
		arrival->earliest_ns = arrival->latest_ns = done_ns;
		arrival->unplaced = false;
	}
	arrival->earliest_ns = MT_MIN(arrival->earliest_ns, done_ns - MT_ACK_NS);
	arrival->latest_ns = MT_MIN(arrival->latest_ns, done_ns);
}

#endif
