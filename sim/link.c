#include "sim/link.h"

#include "sim/clock.h"
#include "sim/settings.h"

/* One direction of this process's link. Messages take it whole, in the order of their posting. */
struct lane {
	uint64_t free_ns;
	double carry_ns; /* the fraction that rounding has left out so far */
};

static struct lane outbound;
static struct lane inbound;

/* Returns how long the bytes take; they have left at lane->free_ns. */
static uint64_t occupy(struct lane *lane, uint64_t ready_ns, uint64_t length)
{
	double exact_ns = (double)(length * 8) / sim_settings.gbps;
	uint64_t whole_ns;

	/*
	 * Rounding up after a pause, and carrying on from there, never lets a byte through early.
	 */
	if (ready_ns > lane->free_ns) {
		lane->free_ns = ready_ns;
		lane->carry_ns = 0.999;
	}
	whole_ns = (uint64_t)(exact_ns + lane->carry_ns);
	lane->carry_ns += exact_ns - (double)whole_ns;
	lane->free_ns += whole_ns;
	return whole_ns;
}

static void book_read(struct sim_flow *flow, uint64_t ready_ns, uint64_t length)
{
	uint64_t latency_ns = sim_settings.latency_ns;
	uint32_t depth = flow->read_depth ? flow->read_depth : 1;
	uint64_t took_ns;

	ready_ns = sim_later(ready_ns,
			     flow->reads_done_ns[(flow->reads - depth) % SIM_MAX_READ_DEPTH]);
	flow->arrival_ns = sim_later(flow->arrival_ns, ready_ns + latency_ns);
	took_ns = occupy(&inbound, flow->arrival_ns, length);
	flow->done_ns = sim_later(flow->done_ns + took_ns, inbound.free_ns + latency_ns);
	flow->reads_done_ns[flow->reads++ % SIM_MAX_READ_DEPTH] = flow->done_ns;
}

void sim_link_book(struct sim_flow *flow, uint64_t now_ns, uint64_t length, bool awaits_data,
		   bool fenced)
{
	uint64_t latency_ns = sim_settings.latency_ns;
	uint64_t ready_ns = now_ns;
	uint64_t took_ns;

	if (fenced)
		ready_ns = sim_later(now_ns,
				     flow->reads_done_ns[(flow->reads - 1) % SIM_MAX_READ_DEPTH]);
	if (awaits_data) {
		book_read(flow, ready_ns, length);
		return;
	}
	/* A QP that has to wait takes its share of the lane now, and holds up no other. */
	took_ns = occupy(&outbound, now_ns, length);
	flow->arrival_ns = sim_later(flow->arrival_ns + took_ns,
				     sim_later(outbound.free_ns, ready_ns + took_ns) + latency_ns);
	flow->done_ns =
		sim_later(flow->done_ns, flow->arrival_ns + (flow->acknowledged ? latency_ns : 0));
}
