/* The verbs objects of a layout on this host: for both sides when looped back, else for one. */
#ifndef MT_REPLAY_VERBS_ENDPOINT_H
#define MT_REPLAY_VERBS_ENDPOINT_H

#include <stdatomic.h>

#include "base/map.h"
#include "decode/replay_mark.h"
#include "replay/verbs/arena.h"

#define MT_BOTH_SIDES MT_SIDES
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
	struct ibv_qp *qp; /* NULL on the other host */
	uint32_t qpn;
	uint32_t depth, inline_bytes; /* as the device allowed */
	/* Only the end's lane uses these. */
	uint32_t unsignaled;
	uint64_t posted, drains; /* the first includes the second */
	uint64_t unsignaled_bytes;
	_Atomic uint64_t *post_ticks; /* of signaled sends, by their number modulo a power of two */
	uint32_t ticks_mask;
	/* Written by whoever holds the CQ. */
	_Atomic uint64_t completed, received;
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
	_Atomic uint64_t begun, posted; /* of the other host's, what it last said was posted */
	_Atomic uint64_t taken; /* by sends */
};

/* How to reach one side's memory. */
struct mt_conn_info {
	struct mt_port_address port;
	uint64_t address;
	uint32_t rkeys[MT_AREAS_MAX];
};

struct mt_endpoint_options {
	uint32_t side; /* or MT_BOTH_SIDES */
	const struct mt_gpu *gpus[MT_SIDES]; /* NULL for host memory */
	enum mt_registration registration;
};

struct mt_endpoint {
	const struct mt_layout *layout;
	const struct mt_device *device;
	uint32_t side;
	struct mt_arena arenas[MT_SIDES];
	const struct mt_arena *arena_of[MT_SIDES]; /* sides in the same memory share one */
	struct mt_conn_info conn_infos[MT_SIDES];
	struct mt_live_qp *qps;
	struct mt_live_cq *cqs;
	struct mt_live_rq *rqs;
	struct mt_map qp_by_number;
	struct ibv_ah *ah; /* to the other side, if there are datagrams */
};

static inline bool mt_endpoint_has(const struct mt_endpoint *endpoint, uint32_t side)
{
	return endpoint->side == MT_BOTH_SIDES || endpoint->side == side;
}

/* Creates everything and posts the first receives. Close it even on failure. */
int mt_endpoint_open(struct mt_endpoint *endpoint, const struct mt_layout *layout,
		     const struct mt_device *device, const struct mt_endpoint_options *options,
		     struct mt_error *err);
/* Once the other side's connection info and QP numbers are filled in. */
int mt_endpoint_connect(struct mt_endpoint *endpoint, struct mt_error *err);
int mt_endpoint_close(struct mt_endpoint *endpoint, struct mt_error *err);

/* Posts a receive in that buffer, unless all that will be needed are posted. Thread-safe. */
int mt_endpoint_post_receive(const struct mt_endpoint *endpoint, uint32_t rq, uint32_t buffer,
			     struct mt_error *err);

#endif
