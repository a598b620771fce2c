/*
 * All that must be set up for a replay: queues, memory and lanes. It holds nothing of the trace's
 * addresses, keys or numbers. These structures cross the peer protocol as they are, so they have
 * fixed widths and no padding.
 */
#ifndef MT_REPLAY_SCRIPT_LAYOUT_H
#define MT_REPLAY_SCRIPT_LAYOUT_H

#include "base/error.h"
#include "base/vec.h"
#include "hw/opcode.h"
#include "replay/script/tuning.h"

#define MT_ENDS_MAX 65536U
#define MT_SIDES_MAX 65536U
#define MT_ROUTES_MAX (1U << 20)
#define MT_HOSTS_MAX 8192U
#define MT_NICS_MAX 16U
#define MT_LANES_MAX 64U /* of a host */
#define MT_AREAS_MAX 1024U /* of a side */
#define MT_DEPTH_MAX 16384U
#define MT_BATCH_MAX 1024U
#define MT_INLINE_MAX 1024U
#define MT_REPLAY_SGE_MAX 32U
#define MT_MESSAGE_MAX (UINT32_C(1) << 31)
#define MT_LOOPS_MAX 1000000000U
#define MT_SPEED_MIN 1e-6
#define MT_SPEED_MAX 1e6
#define MT_PAGE_BYTES UINT64_C(4096)
#define MT_GRH_BYTES 40U /* what a datagram's receive holds before the payload */
#define MT_NONE UINT32_MAX

/* Looped back, the requesters and the responders may each have memory of their own. */
#define MT_ROLES 2U
/* A flag is a word that awaited writes or atomics count up in. Each has a cache line. */
#define MT_FLAG_LINE_BYTES UINT64_C(64)
#define MT_FLAG_BYTES 4U /* the last of an awaited write, which hold its number */

enum mt_mode {
	MT_TIMED,
	MT_DEPENDENT,
	MT_ASAP,
	MT_MODE_COUNT
};

/* The QPs and memory that one process has on one NIC. */
struct mt_replay_side {
	uint64_t arena_bytes;
	uint64_t flag_bytes; /* of host memory, for the writes that another side waits for */
	uint32_t first_area, areas;
	uint32_t host; /* its process. In a layout that runs, 0 is this one */
	uint32_t nic; /* a place in the list of devices */
	uint32_t responder; /* 1 for the far ends of a loop-back */
	uint32_t reserved;
};

/* One QP. Counts of work, here and below, are for one loop. */
struct mt_replay_qp {
	uint64_t sends, receives;
	uint64_t
		flag_ring; /* in the side's flag memory: the numbers that its awaited writes send */
	uint32_t awaited_bytes; /* the largest of its requests that a peer waits for, or 0 */
	uint32_t is_dc_target; /* 0 or 1 */
	uint32_t type; /* MT_QP_RC, MT_QP_UC, MT_QP_UD or MT_QP_DC */
	uint32_t side;
	uint32_t peer; /* MT_NONE unless its type is a connected one */
	uint32_t lane; /* the one that posts its sends, or MT_NONE */
	uint32_t send_cq, recv_cq;
	uint32_t rq; /* or MT_NONE */
	uint32_t depth, sges, inline_bytes;
	uint32_t mtu_bytes, reads, served_reads; /* 0 for as much as the device allows */
	uint32_t stand_in; /* 1 if the trace does not hold this end */
	struct mt_tuning tuning;
	/* Where DC becomes RC, a target has an end for each sender, and one counts for all. */
	uint64_t others_receives;
	uint32_t counted_at; /* that end, or MT_NONE */
	uint32_t reserved;
};

/* A receive queue: a QP's own, or an SRQ. Its buffers lie side by side from offset. */
struct mt_replay_rq {
	uint64_t receives;
	uint64_t offset;
	uint32_t side;
	uint32_t shared;
	uint32_t depth, room_bytes;
	uint32_t buffers; /* its receives use them in turn */
	uint32_t area;
	/* How many hosts share its receives by credits; 0 if only its own sends to it. */
	uint32_t senders;
	uint32_t reserved;
};

/* A part of the arena that is registered as one MR. Areas may overlap. */
struct mt_replay_mr {
	uint64_t offset, bytes;
	uint32_t flags; /* enum mt_area_flag */
	uint32_t reserved;
};

/* A sequence of steps that is posted in order. */
struct mt_replay_lane {
	uint32_t host;
	uint32_t thread; /* lanes that have the same one never run in parallel */
};

struct mt_replay_params {
	double speed;
	uint64_t loop_ns; /* from the start of one loop to that of the next, before speed */
	uint64_t requests; /* of all hosts */
	/* Under verify: where each role's writes and reads land, and its atomics. */
	uint64_t sink_offset[MT_ROLES], sink_bytes, counter_offset[MT_ROLES];
	uint32_t mode; /* enum mt_mode */
	uint32_t loops;
	uint32_t verify;
	uint32_t cqs;
	uint32_t batch; /* the most requests behind one doorbell */
	uint32_t naps; /* 1 if the processes on this machine outnumber its cores */
};

/* Datagrams or DC requests go from one end to another. */
struct mt_replay_route {
	uint32_t from, to;
	uint32_t takes_receives; /* 0 or 1 */
};

/*
 * A plan's layout has every host. Each host runs its share of that: its own sides, ends and receive
 * queues, and after them those of other hosts that it sends to or is connected to.
 */
struct mt_layout {
	struct mt_replay_params params;
	MT_VEC(struct mt_replay_side) sides;
	MT_VEC(struct mt_replay_qp) ends;
	MT_VEC(struct mt_replay_rq) rqs;
	MT_VEC(struct mt_replay_mr) areas;
	MT_VEC(struct mt_replay_lane) lanes;
	MT_VEC(struct mt_replay_route) routes;
};

static inline bool mt_type_is_connected(enum mt_qp_type type)
{
	return type == MT_QP_RC || type == MT_QP_UC;
}

/* Whether it has acknowledgements, retries, reads and atomics. */
static inline bool mt_type_is_reliable(enum mt_qp_type type)
{
	return type == MT_QP_RC || type == MT_QP_DC;
}

/* How much of a request is its number. A write that is shorter than a word sends the lowest byte.
 */
static inline uint32_t mt_flag_width(enum mt_op op, uint64_t bytes)
{
	if (op != MT_OP_RDMA_WRITE)
		return sizeof(uint64_t);
	return bytes < MT_FLAG_BYTES ? 1 : MT_FLAG_BYTES;
}

static inline const struct mt_replay_side *mt_side_of(const struct mt_layout *layout, uint32_t end)
{
	return &layout->sides.items[layout->ends.items[end].side];
}

static inline uint32_t mt_counting_end(const struct mt_layout *layout, uint32_t end)
{
	return layout->ends.items[end].counted_at == MT_NONE ? end :
							       layout->ends.items[end].counted_at;
}

/* What a wait for its receives can count up to in one loop. */
static inline uint64_t mt_counted_receives(const struct mt_replay_qp *end)
{
	return end->receives + end->others_receives;
}

static inline bool mt_side_is_here(const struct mt_layout *layout, uint32_t side)
{
	return !layout->sides.items[side].host;
}

/* How many receives one host may have been granted and not yet used. */
static inline uint32_t mt_rq_window(const struct mt_replay_rq *rq)
{
	return rq->depth / MT_MAX(rq->senders, 1);
}

/* Whether it cannot hold all its receives from the start, and has senders on other hosts. */
static inline bool mt_rq_needs_credits(const struct mt_layout *layout,
				       const struct mt_replay_rq *rq)
{
	return rq->senders && rq->receives * layout->params.loops > rq->depth;
}

/* A batch that is built ahead and a full queue have twice its depth of numbers in use. */
static inline uint64_t mt_flag_ring_slots(const struct mt_replay_qp *end)
{
	return 2 * (uint64_t)end->depth;
}

/* What a device can do. */
struct mt_limits {
	uint32_t message_bytes, mtu_bytes;
	uint32_t depth, sges;
	bool atomics, srqs, dc;
};

/* Checks that every index and extent is in range, as a layout from a peer needs. */
int mt_layout_check(const struct mt_layout *layout, struct mt_error *err);
/* The buffers of host 0, and about how much host memory it takes besides. */
uint64_t mt_layout_buffer_bytes(const struct mt_layout *layout);
uint64_t mt_layout_queue_bytes(const struct mt_layout *layout);
/* area counts from the side's first. */
bool mt_area_holds(const struct mt_layout *layout, uint32_t side, uint32_t area, uint64_t offset,
		   uint64_t bytes);
void mt_layout_override(struct mt_layout *layout, const struct mt_overrides *overrides);
void mt_layout_free(struct mt_layout *layout);

extern const char *const mt_mode_names[MT_MODE_COUNT + 1];

#endif
