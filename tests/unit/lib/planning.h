/* A made-up trace of verbs calls that can be read twice, and its plan for a replay. */
#ifndef MT_TESTS_UNIT_LIB_PLANNING_H
#define MT_TESTS_UNIT_LIB_PLANNING_H

#include "replay/plan/plan.h"

/* Set qpn and at_ns. Unless said otherwise it is a signaled RDMA write of 0 bytes. */
struct call {
	enum {
		POSTS,
		COMPLETES,
		RECEIVES
	} what;
	uint32_t qpn, tid;
	int64_t at_ns;
	uint64_t wr_id, addr;
	uint32_t bytes, key, sges;
	uint32_t opcode; /* enum ibv_wr_opcode */
	uint32_t status;
	enum mt_qp_type type; /* RC */
	bool unsignaled;
};

/* 0 in the options gives the command's default. */
int planning_plan(const struct call *calls, size_t count, struct mt_plan_options options,
		  struct mt_plan *plan, struct mt_error *err);
/* The same for the text of a log. */
int planning_plan_log(const char *text, struct mt_plan_options options, struct mt_plan *plan,
		      struct mt_error *err);
/* Gives how many there are, which must be at most room. */
size_t planning_steps(struct mt_script *script, struct mt_step *steps, size_t room);

#endif
