/* One instruction to a lane. It crosses the peer protocol as it is. */
#ifndef MT_REPLAY_SCRIPT_STEP_H
#define MT_REPLAY_SCRIPT_STEP_H

#include "replay/script/layout.h"

enum mt_step_kind {
	MT_STEP_POST, /* a request; local is its last scatter entry, if it has any */
	MT_STEP_SCATTER, /* an earlier scatter entry of the next request */
	MT_STEP_AWAIT_SENDS, /* until count sends of the end have completed in this loop */
	MT_STEP_AWAIT_RECEIVES,
	MT_STEP_AWAIT_WRITE, /* until a flag on the end's side has reached count */
	MT_STEP_CHECK, /* under verify: every lane stops here while the sinks are checked */
	MT_STEP_KIND_COUNT,
};

enum mt_step_flag {
	MT_STEP_SIGNALED = 1 << 0,
	MT_STEP_SOLICITED = 1 << 1,
	MT_STEP_FENCE = 1 << 2,
	MT_STEP_INLINE = 1 << 3,
	MT_STEP_JOINS = 1 << 4, /* shares the doorbell of the request before it */
	MT_STEP_SIGNAL_ADDED = 1 << 5, /* by the replay that this trace is of */
	MT_STEP_INFERRED = 1 << 6, /* the trace has only the receive that it caused */
	MT_STEP_AWAITED = 1 << 7, /* a write or atomic that lands on a flag; imm is its number */
	MT_STEP_UNSURE = 1 << 8, /* a wait that might never end, so it is given up after delay_ns */
};

/* The first step of a request has its delay and MT_STEP_JOINS; all of them have its end. */
struct mt_step {
	/* From the lane's last post; in dependent mode, from when all before it was done. */
	uint64_t delay_ns;
	union {
		struct {
			uint64_t local, remote; /* offsets in the arenas */
			uint32_t bytes, imm;
		};
		/* Of a wait. An awaited request has the flag's two members in place of remote. */
		struct {
			uint64_t count;
			uint32_t flag_line; /* in its side's flag memory */
			uint32_t flag_stride; /* what each loop adds to the numbers */
			uint32_t flag_width;
			uint32_t waited_ns; /* in the trace, if it is unsure; at most UINT32_MAX */
		};
		struct {
			uint64_t sink_bytes[MT_ROLES]; /* filled since the last check */
			uint32_t additions[MT_ROLES]; /* to each counter since then */
		};
	};
	uint32_t end;
	uint32_t to; /* the end that receives it */
	uint16_t local_area, remote_area;
	uint8_t kind;
	uint8_t op; /* enum mt_op */
	uint16_t flags;
};

/* Follows a lane's steps from a peer. All zero is the start. */
struct mt_step_checker {
	uint64_t bytes; /* of the request so far */
	uint32_t sges, end;
};

/* Checks that a step stays within the layout, and is one that its end can post. */
bool mt_step_sound(struct mt_step_checker *checker, const struct mt_layout *layout, uint32_t lane,
		   const struct mt_step *step);
bool mt_step_op_allowed(enum mt_qp_type type, enum mt_op op);

#endif
