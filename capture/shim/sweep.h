/*
 * Follows a set of rings from inside the calls of the program that drives them. It loses nothing,
 * because a slot is reused only after its completion is polled, and every poll is such a call.
 */
#ifndef MT_CAPTURE_SHIM_SWEEP_H
#define MT_CAPTURE_SHIM_SWEEP_H

#include "base/map.h"
#include "capture/shim/direct.h"

#define SHIM_SWEPT_CQS 2
#define SHIM_SHARED_QPS_MAX 1024

/* The members that a poll reads without the lock come first. */
struct shim_swept_cq {
	_Atomic(const volatile uint8_t *) next_op_own; /* of the slot at position */
	_Atomic uint8_t next_owner;
	_Atomic(_Atomic uint64_t *) empty_polls;
	struct shim_cq *cq; /* NULL if none */
	uint32_t position;
	uint64_t last_end; /* the last 8 bytes of the CQE before position, or 0 if unknown */
};

struct shim_sweeper {
	struct shim_swept_cq cqs[SHIM_SWEPT_CQS];
	_Atomic(const volatile uint32_t *) receive_doorbell;
	_Atomic uint32_t receive_doorbell_seen;
	_Atomic uint32_t idle_polls;
	_Atomic bool in_poll;

	struct shim_lock lock; /* never held across a call of the program's */
	bool running; /* false while the rings are being set up */
	bool qp_per_endpoint;
	uint64_t last_ticks;
	const void *last_endpoint;
	struct shim_qp *last_qp; /* that endpoint's; or with none, the shared QP that sent last */
	struct shim_qp *newest_qp;
	struct shim_object *receiver; /* the SRQ, or the QP that has receives; or NULL */
	int64_t receives_pending;
	struct mt_map by_qpn, by_endpoint;
	size_t turn; /* the slot of by_qpn that is looked at next */
	uint32_t shared_count;
	struct shim_qp *shared[SHIM_SHARED_QPS_MAX]; /* those that any endpoint may post to */
	_Atomic uint64_t unused_counter;
};

/* Sweeps the CQs and receives, and the QPs that CQEs name; with sends, the shared QPs too. */
void shim_sweep(struct shim_sweeper *sweeper, bool sends);
/* Looks for sends that no call has shown: in the shared QPs, and in a few others in turn. */
void shim_sweep_in_turn(struct shim_sweeper *sweeper);
/*
 * After a call on an endpoint. posted_ticks is from a shim_begin() before a call that posted, and
 * then this does the shim_end(); or it is 0.
 */
void shim_sweep_endpoint(struct shim_sweeper *sweeper, const void *endpoint, uint64_t posted_ticks);
/*
 * Sweeps all that concerns one queue. With ticks, the caller has done shim_begin() and keeps it.
 */
void shim_sweep_object(struct shim_sweeper *sweeper, struct shim_object *object, uint64_t ticks);

/* The rest needs the lock. */
bool shim_sweeper_lock(struct shim_sweeper *sweeper);
/* Points a poll's checks at the next entries of the CQs and of the receiver that there are now. */
void shim_sweeper_aim(struct shim_sweeper *sweeper);
/* Stops following a queue. */
void shim_sweeper_drop(struct shim_sweeper *sweeper, struct shim_object *object);

SHIM_INLINE bool shim_swept_cq_has_entry(const struct shim_swept_cq *swept)
{
	const uint8_t op_own = *atomic_load_explicit(&swept->next_op_own, memory_order_relaxed);

	return (op_own & 1) == atomic_load_explicit(&swept->next_owner, memory_order_relaxed) &&
	       op_own >> 4 != MT_CQE_INVALID;
}

SHIM_INLINE bool shim_sweeper_has_cqes(const struct shim_sweeper *sweeper)
{
	return shim_swept_cq_has_entry(&sweeper->cqs[0]) ||
	       shim_swept_cq_has_entry(&sweeper->cqs[1]);
}

SHIM_INLINE bool shim_sweeper_has_receives(const struct shim_sweeper *sweeper)
{
	return *atomic_load_explicit(&sweeper->receive_doorbell, memory_order_relaxed) !=
	       atomic_load_explicit(&sweeper->receive_doorbell_seen, memory_order_relaxed);
}

#endif
