/* The verbs objects of those sides of a layout that are on this host. */
#ifndef MT_REPLAY_VERBS_ENDPOINT_H
#define MT_REPLAY_VERBS_ENDPOINT_H

#include <stdatomic.h>

#include "base/map.h"
#include "decode/replay_mark.h"
#include "replay/verbs/arena.h"
#include "replay/verbs/contacts.h"
#include "replay/verbs/mlx5.h"

#define MT_REPLAY_QKEY 0x11235813

/*
 * Below the tag and marks, a wr_id has a receive bit, an end or receive queue, and a count that
 * wraps.
 */
#define MT_WR_RECEIVE (UINT64_C(1) << 47)
#define MT_WR_COUNT_BITS 28
#define MT_WR_COUNT_MASK ((UINT32_C(1) << MT_WR_COUNT_BITS) - 1)

static inline uint64_t mt_wr_id(uint32_t marks, uint32_t index, uint64_t count)
{
	return (uint64_t)(MT_REPLAY_TAG | marks) << MT_REPLAY_TAG_SHIFT |
	       (uint64_t)index << MT_WR_COUNT_BITS | (count & MT_WR_COUNT_MASK);
}

static inline uint32_t mt_wr_index(uint64_t wr_id)
{
	return (uint32_t)((wr_id & (MT_WR_RECEIVE - 1)) >> MT_WR_COUNT_BITS);
}

struct mt_live_qp {
	struct ibv_qp *qp; /* NULL on another host */
	struct mt_dci dci; /* all zero unless it is one */
	uint32_t depth, inline_bytes; /* as the device allowed */
	/* Only the end's lane uses these. */
	uint32_t unsignaled, last_to;
	uint64_t posted, drains; /* the first includes the second */
	uint64_t unsignaled_bytes;
	_Atomic uint64_t *post_ticks; /* of signaled sends, by their number modulo a power of two */
	uint32_t ticks_mask;
	/* Written by whoever holds the CQ. */
	_Atomic uint64_t completed, received;
	_Atomic uint64_t others_received; /* by the ends that are counted at it */
};

struct mt_live_cq {
	struct ibv_cq *cq;
	_Atomic int64_t expected;
	atomic_bool held;
};

struct mt_live_rq {
	struct ibv_srq *srq;
	struct ibv_qp *qp; /* if there is no SRQ */
	uint32_t marks;
	_Atomic uint64_t begun, posted;
	_Atomic uint64_t granted; /* to this host's sends, if it has senders on other hosts */
	_Atomic uint64_t taken; /* by this host's sends */
};

struct mt_endpoint_options {
	const struct mt_device *devices;
	uint32_t device_count;
	const struct mt_gpu *gpus[MT_ROLES]; /* NULL for host memory */
	enum mt_registration registration;
	bool looped_back; /* there is no other host */
};

struct mt_live_side {
	const struct mt_device *device; /* NULL on another host */
	const struct mt_arena *arena; /* sides of one port in the same memory share one */
	struct mt_arena own_arena, flags;
	struct ibv_srq
		*empty_srq; /* for DC targets that get no messages; NULL until one needs it */
	uint32_t pkey, pkey_index; /* the last that was looked up */
};

struct mt_endpoint {
	const struct mt_layout *layout;
	struct mt_live_side *sides;
	struct mt_contacts contacts;
	struct mt_live_qp *qps;
	struct mt_live_cq *cqs;
	struct mt_live_rq *rqs;
	struct mt_map qp_by_number; /* and by its context */
	struct mt_map address_handles; /* by a UD or DC end and the side that it sends to */
	uint64_t shortfalls[MT_SHORTFALL_COUNT];
	bool looped_back;
};

static inline const struct mt_live_side *mt_live_side_of(const struct mt_endpoint *endpoint,
							 uint32_t end)
{
	return &endpoint->sides[endpoint->layout->ends.items[end].side];
}

static inline const struct mt_side_contact *mt_contact_of(const struct mt_endpoint *endpoint,
							  uint32_t end)
{
	return &endpoint->contacts.sides[endpoint->layout->ends.items[end].side];
}

/* A word of an end's flag memory. */
static inline volatile uint32_t *mt_flag_at(const struct mt_endpoint *endpoint, uint32_t end,
					    uint64_t offset)
{
	return (volatile uint32_t *)(uintptr_t)(mt_live_side_of(endpoint, end)->flags.address +
						offset);
}

/* Creates everything and posts the first receives. Close it even on failure. */
int mt_endpoint_open(struct mt_endpoint *endpoint, const struct mt_layout *layout,
		     const struct mt_endpoint_options *options, struct mt_error *err);
int mt_endpoint_close(struct mt_endpoint *endpoint, struct mt_error *err);

/*
 * Posts a receive, unless all that will be needed are posted: under verify in that buffer, and
 * otherwise in the next. Thread-safe.
 */
int mt_endpoint_post_receive(const struct mt_endpoint *endpoint, uint32_t rq, uint32_t buffer,
			     struct mt_error *err);

#endif
