/* The link model: when a request arrives, and when its requester learns of it. */
#ifndef SIM_LINK_H
#define SIM_LINK_H

#include <stdbool.h>
#include <stdint.h>

#include "sim/port.h"

/* What keeps the requests of one QP in order. */
struct sim_flow {
	uint64_t arrival_ns; /* of the newest request */
	uint64_t done_ns;
	uint64_t reads_done_ns[SIM_MAX_READ_DEPTH];
	uint32_t reads;
	uint32_t read_depth;
	bool acknowledged;
};

/* Books the link for a request that was posted at now_ns, and leaves its times in the flow. */
void sim_link_book(struct sim_flow *flow, uint64_t now_ns, uint64_t length, bool awaits_data,
		   bool fenced);

#endif
