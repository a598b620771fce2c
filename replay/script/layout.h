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

#define MT_ENDS_MAX 65536U
#define MT_LANES_MAX 128U
#define MT_AREAS_MAX 1024U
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

/* Side 0 has the first end of each connection, and is the one that connects. */
#define MT_SIDES 2U

/* Looped back, both sides are on host 0. */
static inline uint32_t mt_host_of(uint32_t side, bool two_hosts)
{
	return two_hosts ? side : 0;
}

enum mt_mode {
	MT_TIMED,
	MT_DEPENDENT,
	MT_ASAP,
	MT_MODE_COUNT
};

/* As in ibv_qp_attr. */
struct mt_tuning {
	uint8_t timeout, retry_count, rnr_retry, min_rnr_timer;
	uint8_t service_level, traffic_class;
	uint8_t reserved[2];
};

/* One QP. Counts of work, here and below, are for one loop. */
struct mt_replay_qp {
	uint64_t sends, receives;
	uint32_t type; /* MT_QP_RC, MT_QP_UC or MT_QP_UD */
	uint32_t side;
	uint32_t peer; /* MT_NONE for UD */
	uint32_t lane; /* the one that posts its sends, or MT_NONE */
	uint32_t send_cq, recv_cq;
	uint32_t rq; /* or MT_NONE */
	uint32_t depth, sges, inline_bytes;
	uint32_t mtu_bytes, reads, served_reads; /* 0 for as much as the device allows */
	uint32_t stand_in; /* 1 if the trace does not hold this end */
	struct mt_tuning tuning;
};

/* A receive queue: a QP's own, or an SRQ. Its buffers lie side by side from offset. */
struct mt_replay_rq {
	uint64_t receives;
	uint64_t offset;
	uint32_t side;
	uint32_t shared;
	uint32_t depth, room_bytes;
	uint32_t buffers; /* 1 if all its receives use the same */
	uint32_t area;
};

/* A part of the arena that is registered as one MR. Areas may overlap. */
struct mt_replay_mr {
	uint64_t offset, bytes;
};

/* A sequence of steps that is posted in order. */
struct mt_replay_lane {
	uint32_t side; /* by mt_host_of() */
	uint32_t thread; /* lanes that have the same one never run in parallel */
};

struct mt_replay_params {
	double speed;
	uint64_t loop_ns; /* from the start of one loop to that of the next, before speed */
	uint64_t arena_bytes;
	/* Under verify: where each side's writes and reads land, and its atomics. */
	uint64_t sink_offset[MT_SIDES], sink_bytes, counter_offset[MT_SIDES];
	uint32_t mode; /* enum mt_mode */
	uint32_t loops;
	uint32_t verify;
	uint32_t cqs;
	uint32_t batch; /* the most requests behind one doorbell */
	uint32_t reserved;
};

struct mt_layout {
	struct mt_replay_params params;
	MT_VEC(struct mt_replay_qp) ends;
	MT_VEC(struct mt_replay_rq) rqs;
	MT_VEC(struct mt_replay_mr) areas;
	MT_VEC(struct mt_replay_lane) lanes;
};

/* What a device can do. */
struct mt_limits {
	uint32_t message_bytes, mtu_bytes;
	uint32_t depth, sges;
	bool atomics, srqs;
};

/* Checks that every index and extent is in range, as a layout from a peer needs. */
int mt_layout_check(const struct mt_layout *layout, bool two_hosts, struct mt_error *err);
/* About how much host memory one side takes besides its arena. */
uint64_t mt_layout_queue_bytes(const struct mt_layout *layout, uint32_t side);
bool mt_area_holds(const struct mt_layout *layout, uint32_t area, uint64_t offset, uint64_t bytes);
void mt_layout_free(struct mt_layout *layout);

extern const char *const mt_mode_names[MT_MODE_COUNT + 1];

#endif
