/* How a process plays its part of a replay. */
#ifndef MT_REPLAY_CONFIG_H
#define MT_REPLAY_CONFIG_H

#include "replay/peer/coordinator.h"
#include "replay/verbs/endpoint.h"

struct mt_replay_config {
	struct mt_endpoint_options endpoint;
	struct mt_overrides overrides; /* of a plan that comes from another process */
	uint32_t threads; /* the most; 0 for as many as there are cores */
	int64_t timeout_ns; /* without progress, or without a word from a peer */
	const char *token; /* may be NULL */
	struct mt_caps caps; /* on a plan that comes from another process */
	const volatile sig_atomic_t *stop;
	/*
	 * Each may be NULL. placed is called where the plan is, before ready and maybe by another
	 * thread; ready when this process is set up; and progress now and then.
	 */
	void (*placed)(void *arg, const struct mt_cluster *cluster);
	void (*ready)(void *arg, const struct mt_endpoint *endpoint);
	void (*progress)(void *arg, uint64_t requests);
	void *arg;
};

#endif
