/* The options of `replay`. */
#ifndef MT_CLI_REPLAY_OPTIONS_H
#define MT_CLI_REPLAY_OPTIONS_H

#include "cli/options.h"
#include "cli/replay_ranks.h"
#include "replay/plan/plan.h"
#include "replay/session.h"

#define CLI_NO_GPU UINT64_MAX

struct cli_replay_settings {
	struct mt_plan_options plan;
	struct mt_device_options device;
	const char *device_names[MT_NICS_MAX]; /* plan.nic_count of them, unless none is given */
	struct mt_replay_config session;
	uint64_t gpu, responder_gpu;
	struct mt_address address;
	const char *listen, *connect, *rendezvous; /* as given; at most one is set */
	uint32_t peers;
	int32_t numa; /* a node, MT_NUMA_OF_NIC or MT_NUMA_OFF */
	bool cuda_sync, dry_run, per_rank;
	struct cli_rank rank;
};

extern struct cli_replay_settings cli_replay;
extern const struct cli_option cli_replay_options[];

/* Refuses options that do not go together, and fills in what follows from the others. */
int cli_replay_settle(int operands, struct mt_error *err);

/* Whether this process reads the input. */
bool cli_replay_has_plan(void);

#endif
