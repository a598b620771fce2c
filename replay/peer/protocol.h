/*
 * What two hosts say to each other. Nothing that a peer sends is used before it is checked.
 *
 *   connector                          listener
 *   HELLO (version, token)       ->    <- ACCEPT
 *   TERMS, ARRAY... (the layout) ->    <- ACCEPT
 *   STEPS... (of side 1's lanes) ->
 *   CONTACT, ARRAY...            ->    <- CONTACT, ARRAY...
 *   READY, STATUS..., DONE       <->   the same
 */
#ifndef MT_REPLAY_PEER_PROTOCOL_H
#define MT_REPLAY_PEER_PROTOCOL_H

#include "replay/peer/channel.h"
#include "replay/run/result.h"
#include "replay/script/script.h"
#include "replay/verbs/endpoint.h"

#define MT_PROTOCOL_VERSION 1
#define MT_TOKEN_BYTES_MAX 255
#define MT_CONNECTOR_SIDE 0
#define MT_LISTENER_SIDE 1

/* What a peer may make a listener allocate. */
struct mt_caps {
	uint64_t memory_bytes; /* buffers and queues */
	uint64_t disk_bytes;
};

/* token may be NULL. */
int mt_protocol_greet(struct mt_channel *channel, const char *token, struct mt_error *err);
int mt_protocol_admit(struct mt_channel *channel, const char *token, struct mt_error *err);

int mt_protocol_send_plan(struct mt_channel *channel, const struct mt_layout *layout,
			  struct mt_scripts *scripts, struct mt_error *err);
/* Both start all zero, and the caller frees them even on failure. */
int mt_protocol_receive_plan(struct mt_channel *channel, const struct mt_caps *caps,
			     struct mt_layout *layout, struct mt_scripts *scripts,
			     struct mt_error *err);

int mt_protocol_send_conn_info(struct mt_channel *channel, const struct mt_endpoint *endpoint,
			       struct mt_error *err);
int mt_protocol_receive_conn_info(struct mt_channel *channel, struct mt_endpoint *endpoint,
				  struct mt_error *err);

struct mt_status {
	uint64_t phase;
	uint64_t busy; /* 1 unless the sender has been without progress for too long */
};

/*
 * Which receives the peer has been told of. All zero but for told, which has one for each receive
 * queue.
 */
struct mt_credits {
	uint64_t *told;
	uint32_t next;
};

/* It also carries the counts of posted receives, as many as fit. */
int mt_protocol_send_status(struct mt_channel *channel, const struct mt_status *status,
			    const struct mt_endpoint *endpoint, struct mt_credits *credits,
			    struct mt_error *err);
int mt_protocol_send_done(struct mt_channel *channel, const struct mt_grade *grade,
			  struct mt_error *err);
/* Returns 0 with a status, 1 with the peer's grade, which starts all zero, or a negative errno. */
int mt_protocol_receive_status(struct mt_channel *channel, struct mt_endpoint *endpoint,
			       struct mt_status *status, struct mt_grade *grade,
			       struct mt_error *err);

#endif
