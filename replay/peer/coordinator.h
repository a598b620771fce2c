/*
 * The holder of a plan that several hosts play. It gives each its share, passes on how to reach its
 * peers, starts them together, grants receives and adds up the grades. It uses no verbs.
 */
#ifndef MT_REPLAY_PEER_COORDINATOR_H
#define MT_REPLAY_PEER_COORDINATOR_H

#include "replay/peer/roster.h"

/* Where the hosts turned out to be. */
struct mt_cluster {
	uint32_t hosts, machines, ports;
	uint32_t hosts_on_a_port; /* the most */
	uint32_t napping_hosts;
};

struct mt_coordination {
	struct mt_roster *roster; /* with every host present */
	const struct mt_layout *layout;
	struct mt_scripts *scripts;
	/* Each may be NULL. The first is called before any host is ready, the second now and then.
	 */
	void (*placed)(void *arg, const struct mt_cluster *cluster);
	void (*progress)(void *arg, uint64_t requests);
	void *arg;
};

/* grade starts all zero. On failure the caller tells the hosts why, as it frees the roster. */
int mt_coordinate(const struct mt_coordination *coordination, struct mt_grade *grade,
		  struct mt_error *err);

#endif
