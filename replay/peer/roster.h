/* The coordinator's channels to the hosts of a replay, and how ranks come to it. */
#ifndef MT_REPLAY_PEER_ROSTER_H
#define MT_REPLAY_PEER_ROSTER_H

#include <sched.h>

#include "replay/peer/protocol.h"
#include "replay/peer/socket.h"

/* What a rank says of itself. It crosses the peer protocol as it is. */
struct mt_introduction {
	uint32_t host, hosts;
	int32_t rank; /* for messages */
	uint32_t reserved;
	uint64_t machine; /* the same for the processes of one running kernel */
	cpu_set_t cores;
};

struct mt_roster_entry {
	struct mt_channel *channel; /* NULL until it has come */
	struct mt_introduction introduction; /* all zero unless it is a rank */
};

struct mt_roster {
	struct mt_roster_entry *members; /* by host */
	uint32_t count;
	int64_t timeout_ns;
	const volatile sig_atomic_t *stop; /* may be NULL */
	uint64_t heartbeat_ns; /* when the last was sent */
	struct mt_channel *gone; /* one that was found closed during a wait for another */
};

/* How ranks meet. */
struct mt_rendezvous {
	struct mt_listener listener;
	const char *token; /* may be NULL */
	int64_t patience_ns;
	/* May be NULL. Fails if a rank is known never to come. */
	int (*check)(struct mt_error *err);
};

struct mt_introduction mt_introduce(uint32_t host, uint32_t hosts, int32_t rank);
/* A rank's half of mt_roster_gather(). */
int mt_join_roster(struct mt_channel *channel, const struct mt_address *address,
		   const struct mt_rendezvous *rendezvous,
		   const struct mt_introduction *introduction, struct mt_error *err);

/* The roster then owns the channel. */
void mt_roster_add(struct mt_roster *roster, uint32_t host, struct mt_channel *channel);
/* Admits ranks until all have come, and closes the listener. */
int mt_roster_gather(struct mt_roster *roster, struct mt_rendezvous *rendezvous,
		     struct mt_error *err);
/* Tells all but busy, which may be NULL, to go on waiting. False if one of them is gone. */
bool mt_roster_keep_alive(void *roster, const struct mt_channel *busy);
/* After a failure: if a host went away, that is the reason. */
int mt_roster_explain(struct mt_roster *roster, int ret, struct mt_error *err);
/* Whether the ranks on a host's machine outnumber the cores that they may use. */
bool mt_roster_is_crowded(const struct mt_roster *roster, uint32_t host);
/* Tells every host why, unless that is NULL. */
void mt_roster_free(struct mt_roster *roster, const struct mt_error *why);

#endif
