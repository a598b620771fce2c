/* A run made up from a few figures, so that what a summary must say is known beforehand. */
#ifndef TESTS_UNIT_MODEL_RUN_H
#define TESTS_UNIT_MODEL_RUN_H

#include "analyze/stats/summary.h"

/* One request is posted every period, to each QP in turn. 0 gives the value in brackets. */
struct model_run {
	uint32_t requests; /* [1000] */
	uint32_t qps; /* [1] */
	uint32_t first_qpn; /* [0x100] */
	uint32_t bytes; /* [4096] */
	uint32_t size_spread; /* up to this many more bytes, at random */
	uint32_t signal_every; /* [1] */
	uint32_t batch; /* requests to a doorbell [1] */
	uint64_t period_ns; /* [10000] */
	uint64_t nic_ns; /* from post to NIC completion [4000] */
	uint64_t nic_spread_ns; /* up to this much more, at random */
	uint64_t large_every, large_ns; /* such a request is 100 times the size, and takes this */
	uint64_t poll_ns; /* from there to the poll [300] */
	uint64_t clock_error_ns; /* as each sample of the clock states it [20] */
	int64_t clock_bias_ns; /* how much too late the samples make NIC times */
	uint32_t backlog; /* this many more requests are posted at the start, and stay ahead */
	uint32_t stall_every; /* one in this many requests is followed by a stall */
	uint32_t stall_more; /* and so are this many after it */
	uint64_t stall_ns;
	uint32_t unseen_posts; /* the first ones, as when a recording starts late */
	uint32_t dropped; /* entries, in a loss record */
	uint32_t fail_at; /* the request, from 1, that fails */
	uint64_t marks; /* the top of every wr_id */
	uint64_t discards; /* how far a port counter rises */
	const char *firmware, *replay_mode;
	bool stall_in_nic; /* the request takes that much longer, instead */
	bool read, inlined, reversed; /* reversed: the sizes come in the opposite order */
	bool sent, received; /* which ends are recorded, with SEND as the opcode [RDMA_WRITE] */
	bool no_clock; /* completions have no timestamp */
	bool no_samples; /* they have, but the clock cannot be read */
	bool simulated;
};

/* Free it with mt_summary_free(). */
struct mt_summary *model_summary(struct model_run run);

#endif
