/* What the files of the join share. Nothing else includes this. */
#ifndef MT_DECODE_JOIN_INTERNAL_H
#define MT_DECODE_JOIN_INTERNAL_H

#include "base/heap.h"
#include "base/slabs.h"
#include "decode/clock.h"
#include "decode/join/join.h"

/* How many QPs or connections that have the same numbers are looked at. */
#define MT_CANDIDATES_MAX 8192
/* How far the clocks of two hosts, or of a capture and a trace, are trusted to agree. */
#define MT_TRUSTED_SKEW_NS MT_NS_PER_S

/* A request with the copy of its posting. */
struct mt_pending {
	struct mt_request request;
	struct mt_pending *next, *previous;
	struct mt_pending_list *list; /* that it is on, if any */
	uint32_t first_psn, psn_count; /* of a send; a recorded one's count from its QP's first */
	bool announced; /* the posted hook has seen it */
	bool reposted; /* by libmlx5 after a page fault, to a slot of the SRQ that is not known */
	struct mt_record record;
	_Alignas(uint64_t) uint8_t data[]; /* the room of the analyses, then the posting's bytes */
};

/* The pending requests of a send or a receive queue, oldest first. */
struct mt_pending_list {
	struct mt_pending *first, *last;
	uint64_t gaps, long_gaps; /* the join's, when it was last posted to */
	int64_t last_done_ns; /* its latest completion */
	uint64_t done_gaps; /* the join's, at that time */
	uint32_t reposted; /* how many of its requests are */
	uint16_t next_index;
	bool indexed; /* next_index is known */
	bool halted; /* a send has failed, so none after it was carried out */
	bool evicted; /* some of its requests were retired early, to save memory */
};

enum mt_queue_class {
	MT_CLASS_QP,
	MT_CLASS_SRQ,
	MT_CLASS_WIRE
};

/* What ties a recorded QP to its packets. */
struct mt_sender {
	struct mt_queue_state *next_of_number; /* among UD QPs */
	/* Hashed: a UD QP's own, 0 until a datagram shows it; or where a captured flow goes. */
	uint64_t address;
	uint64_t gaps; /* the join's, when psns_used was 0 */
	int64_t active_ns;
	uint32_t psns_used;
	uint32_t mtu_bytes; /* as in its latest record, or 0 */
	bool counted; /* it was seen before its first send */
	bool listed;
};

/* A port. Each part is 0 if it is unknown. */
struct mt_port_id {
	uint64_t gid_hash;
	uint32_t lid;
};

#define MT_SKETCH_ROWS 3
#define MT_SKETCH_COLUMNS 16

/* The messages that took a receive, in one direction of a connection. */
struct mt_message_stream {
	uint64_t count;
	uint64_t digest; /* of every opcode and length, in order */
	/* Counts by hashed opcode and length, to match streams that each lack a few; or NULL. */
	uint32_t (*sketch)[MT_SKETCH_COLUMNS];
};

enum mt_alike_chain {
	MT_ALIKE_ANYWHERE,
	MT_ALIKE_AT_GID,
	MT_ALIKE_AT_LID,
	MT_ALIKE_CHAINS
};

struct mt_connection_state {
	struct mt_connection connection;
	/* With the same own and peer QP numbers; see pairing.c. */
	struct mt_connection_state *next_alike[MT_ALIKE_CHAINS];
	const struct mt_queue
		*newest_candidate; /* for datagrams: when the peer was last looked for */
	struct mt_port_id own, remote;
	/* Once it is paired, and for datagrams, these have only their counts. */
	struct mt_message_stream sent, received;
	int64_t start_ns, end_ns;
	int64_t first_done_ns; /* of a request that succeeded, or MT_NO_TIME */
	uint8_t alike_addresses; /* the kinds of address that it and those before it have */
	bool ended;
	bool paired; /* no later connection can take the place of its reverse */
	bool provisional; /* its reverse, on another clock, seemed to have ended before it began */
};

struct mt_connections {
	MT_VEC(struct mt_connection_state *) all; /* by index */
	struct mt_map by_numbers, by_destination;
	struct mt_map datagram_qps; /* by number, and by number and host; the newest first */
	struct mt_map queue_by_port; /* by GID, and by LID */
	size_t datagram_count; /* of all */
	uint32_t sketches;
};

struct mt_queue_state {
	struct mt_queue queue;
	struct mt_pending_list sends, recvs;
	struct mt_qp_data *attr;
	struct mt_sender sender;
	uint64_t wire_key; /* of a flow: the latest of its messages' keys in on_wire */
	struct mt_queue_state *next_of_process;
	struct mt_queue_state *next_datagram_qp[2]; /* of the same number; also on the same host */
	/* See receiver.c. */
	struct mt_queue_state *next_unnamed;
	uint32_t user_index; /* MT_NO_NUMBER until a record or a CQE shows it */
	bool is_unnamed; /* it is on its origin's chain of those */
	bool serves_qps, serves_dct; /* of an SRQ */
	uint64_t receives; /* that took a message */
	bool is_datagram_qp; /* it is on such a chain */
	bool has_sent;
	bool had_error; /* since it was last made ready */
	bool failed; /* its last completion was an error */
};

struct mt_origin_state {
	struct mt_process *process; /* NULL until the origin has had a record */
	struct mt_clock
		*clock; /* NULL until needed: a process's own origin, or packets', has none */
	struct mt_device_data device;
	bool has_device, has_entries;
	struct mt_queue_state *unnamed; /* the queues whose CQEs may not name them */
	int64_t last_ns;
	uint8_t title[MT_CQE_BYTES]; /* a compressed CQE, while it is its CQ's latest */
	uint32_t title_cqn;
	bool has_title;
};

struct mt_regions {
	struct mt_map by_key, by_serial;
	MT_VEC(struct mt_region *) freed; /* the oldest first */
	size_t forgotten; /* how many at its start are gone */
	size_t live_count;
};

/* They grow with the number of processes, except where the options give one. */
struct mt_join_limits {
	size_t queues, live_queues, regions, freed_regions;
	size_t pending_bytes;
	size_t receives_bytes; /* past this much pending, a long receive queue grows no longer */
};

struct mt_join {
	struct mt_join_options options;
	struct mt_join_hooks hooks;
	struct mt_join_notes notes;
	struct mt_join_limits limits;
	bool defer_posted;

	uint64_t start_ns, uptime_start_ns;
	int64_t latest_ns; /* of the last record that had a host time */
	bool started, uptime_started;
	MT_VEC(struct mt_origin_state) origins; /* by index */

	MT_VEC(struct mt_queue_state *) queues; /* by index */
	struct mt_map queue_by_number, queues_by_process;
	size_t queue_room_bytes, request_room_bytes; /* for the analyses */
	struct mt_connections connections;
	struct mt_map processes, live_queues;
	uint64_t objects_made;
	struct mt_regions regions;

	uint64_t sequence;
	uint64_t gaps;
	uint64_t long_gaps; /* those that could hide half a wrap of an index */
	size_t pending_bytes;
	struct mt_pending *spare;
	struct mt_slabs slabs; /* of the queues, and of the requests that are used again */
	const struct mt_covered_run *covering; /* while the requests of that run retire */
	struct mt_map pending_by_slot; /* of SRQs */
	struct mt_map receiver_by_index; /* QPs and SRQs, by their CQ and user index */
	struct mt_heap on_wire; /* messages, by when they complete */
	struct mt_map senders; /* recorded QPs, by what their packets say */
};

static inline struct mt_queue_state *mt_queue_state_of(const struct mt_queue *queue)
{
	return (struct mt_queue_state *)queue;
}

static inline struct mt_connection_state *
mt_connection_state_of(const struct mt_connection *connection)
{
	return (struct mt_connection_state *)connection;
}

/* join.c: for an origin that has had no record. NULL when out of memory. */
struct mt_origin_state *mt_join_add_origin(struct mt_join *join, const struct mt_origin *origin);

/* limits.c: how much is kept. */
/* For each new process. */
void mt_limits_update(struct mt_join *join);
/* Past limits.receives_bytes: whether a new request of this list is one too many. Counts it. */
bool mt_limits_evict(struct mt_join *join, struct mt_pending_list *list,
		     const struct mt_entry *entry);

/* lifetime.c: when processes and queues begin, fail and end. */
/* NULL when out of memory. */
struct mt_process *mt_process_get(struct mt_join *join, const struct mt_origin *origin);
/*
 * For an MT_PROCESS, MT_CQ, MT_QP or MT_SRQ record, once the entry has its queue. Sets its event.
 */
int mt_lifetime_apply(struct mt_join *join, struct mt_entry *entry, struct mt_error *err);
/* For a failed completion, or a line that reports one. polled_ns may be MT_NO_TIME. */
void mt_lifetime_note_error(struct mt_queue *queue, int64_t polled_ns);
void mt_lifetimes_free(struct mt_join *join);

/* connection.c: connections, and their peers as far as records name them. */
/* For each record of a QP. */
int mt_connection_describe(struct mt_join *join, struct mt_queue_state *state,
			   const struct mt_entry *entry, struct mt_error *err);
/* Leaves *state NULL past the limit. Datagrams have their own, so that they crowd out nothing. */
int mt_connection_add(struct mt_join *join, const struct mt_queue *queue, uint32_t peer_qpn,
		      bool datagram, struct mt_connection_state **state, struct mt_error *err);
/* Pairs one that has its ports and start_ns, and lets later ones find it. False when out of memory.
 */
bool mt_connection_start(struct mt_join *join, struct mt_connection_state *state);
void mt_connection_end(const struct mt_queue *queue, int64_t at_ns);
/* Sets the connection of a request from the entry that posts or completes it, which may be NULL. */
int mt_connection_assign(struct mt_join *join, struct mt_request *request,
			 const struct mt_entry *entry, struct mt_error *err);
/* Whether a QP can be the other end of datagrams; with surely, whether its address proves it. */
bool mt_datagram_peer_fits(const struct mt_join *join, const struct mt_connection_state *state,
			   const struct mt_queue *peer, bool surely);
void mt_connection_find_datagram_peer(const struct mt_join *join,
				      struct mt_connection_state *state);
void mt_connections_free(struct mt_connections *connections);

/* inference.c: the peers that no record names. */
/* For each request as it retires. */
int mt_inference_note(struct mt_join *join, const struct mt_request *request, struct mt_error *err);
int mt_infer_peers(struct mt_join *join, struct mt_error *err);

/* queue.c: the table of queues. */
static inline uint64_t mt_queue_table(const struct mt_origin *origin, enum mt_queue_class class)
{
	return (uint64_t)origin->index << 2 | class;
}

static inline struct mt_queue_state *mt_queue_find(const struct mt_join *join,
						   const struct mt_origin *origin,
						   enum mt_queue_class class, uint32_t number)
{
	return mt_map_get(&join->queue_by_number, mt_queue_table(origin, class), number);
}

/* Closes latest, which may be NULL, and adds a queue in its place. */
int mt_queue_add(struct mt_join *join, const struct mt_origin *origin, enum mt_queue_class class,
		 uint32_t number, uint32_t generation, struct mt_queue_state **latest,
		 struct mt_error *err);

/* The latest queue of that number; a new one if there is none, or if the generation is later. */
static inline int mt_queue_get(struct mt_join *join, const struct mt_origin *origin,
			       enum mt_queue_class class, uint32_t number, uint32_t generation,
			       struct mt_queue_state **state, struct mt_error *err)
{
	*state = mt_queue_find(join, origin, class, number);
	if (mt_likely(*state && generation <= (*state)->queue.generation))
		return 0;
	return mt_queue_add(join, origin, class, number, generation, state, err);
}

/* For an MT_QP, MT_SRQ or MT_PROCESS record: before its entry is given, and after. */
int mt_queue_describe(struct mt_join *join, struct mt_entry *entry, struct mt_error *err);
int mt_queue_apply_event(struct mt_join *join, const struct mt_entry *entry, struct mt_error *err);
void mt_queues_free(struct mt_join *join);

/* prefetch.c: for more queues than stay in the cache. So many records must follow now. */
#define MT_CACHED_QUEUES 512
#define MT_PREFETCHED_RECORDS 12
void mt_queues_prefetch(const struct mt_join *join, const struct mt_record *now);

/* pending.c: the life of a request. */
size_t mt_pending_bytes(const struct mt_join *join, size_t data_bytes);
struct mt_pending *mt_pending_new(struct mt_join *join, const struct mt_entry *entry);
/* list may be NULL. */
int mt_pending_post(struct mt_join *join, struct mt_pending *pending, struct mt_pending_list *list,
		    struct mt_error *err);
/* Frees it too. by is the completion that retires it, or NULL. */
int mt_pending_retire(struct mt_join *join, struct mt_pending *pending, enum mt_outcome outcome,
		      const struct mt_entry *by, struct mt_error *err);
/* Retires the whole list with no completion, and forgets its index. */
int mt_pending_abandon(struct mt_join *join, struct mt_pending_list *list, enum mt_outcome outcome,
		       struct mt_error *err);
/* When what a completion ends was done, by the best clock; or MT_NO_TIME. */
int64_t mt_pending_done_ns(const struct mt_entry *by);
/* The request that a completion implies, when its posting is not in the trace. */
int mt_pending_imply(struct mt_join *join, const struct mt_entry *by, struct mt_error *err);
void mt_pending_free(struct mt_join *join, struct mt_pending *pending);

/* receiver.c: the QP and the receive queue that a receive's completion is of. */
struct mt_receiver {
	struct mt_queue_state *qp; /* NULL if it is the one that the completion's QPN names */
	struct mt_queue_state *srq; /* NULL if the receive is from that QP's own queue or SRQ */
};

/* For each record of a QP or an SRQ. */
int mt_receiver_describe(struct mt_join *join, struct mt_queue_state *state,
			 const struct mt_record *record, struct mt_error *err);
int mt_receiver_find(struct mt_join *join, const struct mt_entry *entry,
		     struct mt_receiver *receiver, struct mt_error *err);

/* match.c: which request a completion belongs to. */
int mt_match_prepare_post(struct mt_join *join, struct mt_entry *entry, struct mt_error *err);
int mt_match_post(struct mt_join *join, const struct mt_entry *entry, struct mt_error *err);
int mt_match_prepare_completion(struct mt_join *join, struct mt_entry *entry, struct mt_error *err);
int mt_match_completion(struct mt_join *join, const struct mt_entry *entry, struct mt_error *err);

/* wire.c: messages and events from packets. */
int mt_wire_prepare(struct mt_join *join, struct mt_entry *entry, struct mt_error *err);
int mt_wire_post(struct mt_join *join, const struct mt_entry *entry, struct mt_error *err);
/* Retires the messages that have completed by then. */
int mt_wire_advance(struct mt_join *join, int64_t now_ns, struct mt_error *err);
void mt_wire_free(struct mt_join *join);

/* sender.c: which recorded QP sent a packet. */
/* For each record of a QP, and each of its sends. */
int mt_sender_describe(struct mt_join *join, struct mt_queue_state *state, int64_t now_ns,
		       struct mt_error *err);
void mt_sender_post(struct mt_queue_state *state, struct mt_pending *pending);
/* Whether no send is missing since the QP was connected, so that first_psn can be trusted. */
bool mt_sender_knows_psns(const struct mt_join *join, const struct mt_queue_state *state);
/* Both give NULL if the sender was not recorded. */
struct mt_queue_state *mt_sender_of_flow(const struct mt_join *join, const uint8_t destination[16],
					 uint32_t destination_qpn, int64_t now_ns);
struct mt_queue_state *mt_sender_of_datagram(struct mt_join *join,
					     const struct mt_wire_message_data *message,
					     int64_t now_ns);
/* For a message that made a queue of its own; at the end, how many such flows a recorded QP had. */
void mt_sender_missed(struct mt_queue_state *flow, const struct mt_wire_message_data *message);
uint64_t mt_senders_count_missed(const struct mt_join *join);

/* region.c: memory regions. */
int mt_regions_apply(struct mt_join *join, struct mt_entry *entry, struct mt_error *err);
void mt_regions_free(struct mt_regions *regions);

/* skipped.c: for an MT_SKIPPED record. */
void mt_skipped_apply(struct mt_join *join, struct mt_origin_state *state,
		      const struct mt_record *record);

/* gap.c */
void mt_gap_note(struct mt_join *join, const struct mt_entry *entry,
		 const struct mt_loss_data *loss);
bool mt_gap_may_hide(const struct mt_request *request);

#endif
