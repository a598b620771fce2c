/* replay --per-rank: which rank this process is, and starting the ranks where no launcher did. */
#ifndef MT_CLI_REPLAY_RANKS_H
#define MT_CLI_REPLAY_RANKS_H

#include "replay/peer/roster.h"
#include "replay/plan/plan.h"

#define CLI_TOKEN_VARIABLE "MLX5TRACE_TOKEN"

/* All zero where nothing started this process as a rank. */
struct cli_rank {
	uint32_t host, hosts;
	int32_t rank;
	bool is_child; /* of a replay, which reports for it */
};

/* For a child, address becomes its parent's. */
int cli_find_rank(struct cli_rank *rank, struct mt_address *address, struct mt_error *err);

/* Runs this command again for each rank of the plan. Gives the rendezvous a token if it has none.
 */
int cli_start_ranks(const struct mt_plan *plan, struct mt_rendezvous *rendezvous,
		    struct mt_error *err);
/* Waits for those that were started; after a failure, only briefly. False if one of them failed. */
bool cli_end_ranks(bool after_failure);

#endif
