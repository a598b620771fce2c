/*
 * What the coordinator, which has the plan, and each host that plays a share of it say to each
 * other. Nothing that a peer sends is used before it is checked. Whichever of the two connected
 * starts with HELLO (version, token), a rank adds RANK, and each is answered by ACCEPT.
 *
 *   coordinator                         host
 *   PARAMS, ARRAY... (the layout) ->    <- ACCEPT
 *   STEPS... (of each lane)       ->
 *                                       <- CONN_INFO... (its own contacts)
 *   CONN_INFO... (its peers')     ->    <- READY
 *   READY                         ->
 *   STATUS...                     <->   STATUS...
 *                                       <- DONE (its grade)
 *   DONE (the grade of the whole) ->
 */
#ifndef MT_REPLAY_PEER_PROTOCOL_H
#define MT_REPLAY_PEER_PROTOCOL_H

#include "replay/peer/channel.h"
#include "replay/peer/share.h"
#include "replay/run/result.h"
#include "replay/script/script.h"
#include "replay/verbs/contacts.h"

#define MT_PROTOCOL_VERSION 2
#define MT_TOKEN_BYTES_MAX 255
/* Few enough that two hosts which send at once cannot fill each other's socket. */
#define MT_CREDITS_MAX 1024

/* What a coordinator may make a host allocate. */
struct mt_caps {
	uint64_t memory_bytes; /* buffers and queues */
	uint64_t spare_bytes; /* of queues, which do not count */
	uint64_t disk_bytes;
	const char *whose; /* for messages, as "the listener's" */
};

/* token may be NULL. */
int mt_protocol_greet(struct mt_channel *channel, const char *token, struct mt_error *err);
int mt_protocol_admit(struct mt_channel *channel, const char *token, struct mt_error *err);

/* scripts are the plan's. */
int mt_protocol_send_plan(struct mt_channel *channel, const struct mt_share *share,
			  struct mt_scripts *scripts, struct mt_error *err);
/* Both start all zero, and the caller frees them even on failure. */
int mt_protocol_receive_plan(struct mt_channel *channel, const struct mt_caps *caps,
			     struct mt_layout *layout, struct mt_scripts *scripts,
			     struct mt_error *err);

int mt_protocol_send_contacts(struct mt_channel *channel, const struct mt_layout *layout,
			      const struct mt_contacts *contacts,
			      const struct mt_selection *selection, struct mt_error *err);
int mt_protocol_receive_contacts(struct mt_channel *channel, const struct mt_layout *layout,
				 struct mt_contacts *contacts, const struct mt_selection *selection,
				 struct mt_error *err);

enum mt_credit_kind {
	MT_CREDIT_POSTED, /* by the host that has the queue */
	MT_CREDIT_TAKEN, /* by a host's sends */
	MT_CREDIT_GRANTED, /* to a host, by the coordinator */
	MT_CREDIT_KIND_COUNT,
};

/* A count of receives since the start. rq is in the host's share. */
struct mt_credit {
	uint32_t rq, kind;
	uint64_t count;
};

/* From the coordinator, these are of the whole. */
struct mt_status {
	uint64_t phase; /* the least */
	uint64_t requests;
	uint32_t busy; /* 1 unless it has been without progress for too long */
	uint32_t stop; /* 1 if some host cannot go on */
	uint32_t credit_count, reserved;
	struct mt_credit credits[MT_CREDITS_MAX];
};

enum mt_news {
	MT_NEWS_NONE,
	MT_NEWS_STATUS,
	MT_NEWS_DONE
};

int mt_protocol_send_status(struct mt_channel *channel, const struct mt_status *status,
			    struct mt_error *err);
int mt_protocol_send_done(struct mt_channel *channel, const struct mt_grade *grade,
			  struct mt_error *err);
/* Returns an enum mt_news or a negative errno. grade starts all zero, and the caller frees it. */
int mt_protocol_receive_news(struct mt_channel *channel, size_t rq_count, struct mt_status *status,
			     struct mt_grade *grade, struct mt_error *err);

#endif
