/* The first reading: what each queue of the trace did. */
#ifndef MT_REPLAY_PLAN_SCAN_H
#define MT_REPLAY_PLAN_SCAN_H

#include "base/hist.h"
#include "decode/path_class.h"
#include "replay/plan/causes.h"
#include "replay/plan/footprint.h"
#include "replay/plan/links.h"
#include "replay/plan/need.h"
#include "replay/plan/translate.h"

/* Messages that take a receive. */
struct mt_stream_of_messages {
	uint64_t count;
	uint32_t largest_send_bytes;
};

/* Sends of one queue, numbered from 0 in order of posting. */
struct mt_range {
	uint64_t first, count;
};

/* A posting thread of the trace. */
struct mt_posting_thread {
	uint32_t index;
};

/*
 * What a QP did on one connection, or with datagrams or DC. Each is a QP of the replay. Where DC
 * becomes RC, an initiator has one for each of its targets.
 */
struct mt_queue_usage {
	/* Both are valid while the scan's pass is. connection is NULL if it has many peers. */
	const struct mt_queue *queue;
	const struct mt_connection *connection;
	uint64_t key; /* among those of its queue */
	uint32_t index; /* among the usages, once the scan is done */
	struct mt_posting_thread *poster; /* the first thread to post to it */
	MT_VEC(struct mt_range) dropped; /* failed or aborted; in order once the scan is done */
	struct mt_stream_of_messages sent, received;
	uint64_t posted, retired; /* all sends, whether replayed or not */
	uint64_t received_bytes;
	struct mt_need need;
	uint64_t sends, datagrams, reads; /* replayed; reads include atomics */
	uint64_t unsignaled; /* the last so many sends */
	uint32_t longest_unsignaled, depth, batch, sges, inline_bytes;
	uint32_t largest_received_bytes, first_tid;
	struct mt_path_class path; /* of its first send, if that names one */
	bool has_path;
	bool several_posters;
	bool depth_unknown;

	/* Set by mt_pair() and mt_arrange(). */
	struct mt_queue_usage *peer;
	bool peer_inferred;
	bool has_initiators; /* a DC target as RC: it is their peer, and gets an end for each */
	enum mt_qp_type type;
	uint64_t explained; /* how many of its receives the trace's own sends account for */
	uint32_t end, sender; /* sender is the end that causes the other receives */
};

static inline bool mt_usage_works(const struct mt_queue_usage *usage)
{
	return usage && (usage->sends || usage->received.count);
}

/* The datagrams or DC requests of one queue to one destination. */
struct mt_datagram_route {
	struct mt_queue_usage *from, *to; /* to is NULL if the trace does not hold it */
	const struct mt_connection *connection; /* may be NULL; valid while the scan's pass is */
	uint64_t requests;
	uint64_t count; /* of those that take a receive */
	uint32_t qpn;
	uint32_t largest_bytes; /* of its sends */
	uint32_t end;
};

/* A usage's sends read or write a span: its own process's memory, or its peer's. */
struct mt_span_use {
	const struct mt_address_span *span;
	const struct mt_queue_usage *usage;
	uint64_t destination; /* see mt_scan_destination() */
	bool remote;
};

struct mt_scan {
	const struct mt_plan_options *options;
	struct mt_plan *plan;
	struct mt_pass *pass; /* for the caller to free */
	struct mt_analysis *analysis;
	MT_VEC(struct mt_queue_usage *)
	usages; /* in the order of their queues, once the scan is done */
	MT_VEC(struct mt_datagram_route *) routes;
	struct mt_map usage_by_key, route_by_key, posters, first_posters;
	MT_VEC(uint64_t) sends_by_process;
	struct mt_map lanes; /* see mt_scan_lane() */
	struct mt_footprint footprint; /* of the whole trace */
	MT_VEC(struct mt_span_use) span_uses;
	struct mt_map span_use_by_key;
	struct mt_map large_cqs; /* the set of those with CQEs of 128 bytes, by origin and number */
	struct mt_map receive_addresses; /* a set, by the index of a QP or an SRQ */
	MT_VEC(uint32_t) receive_buffers; /* how many each of those has */
	struct mt_causes *causes; /* NULL unless posts wait for writes */
	struct mt_flags flags;
	/* Set by mt_arrange(). */
	MT_VEC(struct mt_footprint) footprints; /* by port */
	MT_VEC(uint32_t) port_of_side;
	struct mt_hist poll_lag_ns; /* from a completion to its poll */
	uint64_t inferred_bytes; /* at most this much is sent because of receives */
	struct mt_link_notes links;
	uint32_t longest_batch;
};

int mt_scan_run(struct mt_scan *scan, const struct mt_source_factory *input, struct mt_error *err);
void mt_scan_free(struct mt_scan *scan);

/* A new pass for a reading of the input. */
int mt_plan_pass(const struct mt_plan_options *options, struct mt_pass **pass,
		 struct mt_error *err);
int mt_plan_read(struct mt_pass *pass, const struct mt_source_factory *input,
		 const struct mt_plan_options *options, struct mt_error *err);

/* NULL if it had no work. connection may be NULL. It finds the same in any pass over the input. */
struct mt_queue_usage *mt_scan_usage(const struct mt_scan *scan, const struct mt_queue *queue,
				     const struct mt_connection *connection);

/* Tells the targets of a DC initiator's usage apart. It is 0 for any other request. */
uint64_t mt_scan_destination(const struct mt_scan *scan, const struct mt_request *request);
/* After mt_arrange(): the end that a usage's writes to that destination reach, or MT_NONE. */
uint32_t mt_scan_target(const struct mt_scan *scan, const struct mt_queue_usage *usage,
			uint64_t destination);

/* The same for all origins of one process. */
uint64_t mt_process_key(const struct mt_origin *origin);

static inline uint64_t mt_lane_key(uint32_t host, bool stand_in)
{
	return (uint64_t)host << 1 | stand_in;
}

/* The lane in which a host plays that thread, or what stands in for its peers; or MT_NONE. */
static inline uint32_t mt_scan_lane(const struct mt_scan *scan,
				    const struct mt_posting_thread *poster, uint32_t host,
				    bool stand_in)
{
	return (uint32_t)((uintptr_t)mt_map_get(&scan->lanes, poster->index,
						mt_lane_key(host, stand_in)) -
			  1);
}

/* Where the buffers of an end's side are. */
static inline const struct mt_footprint *mt_scan_footprint(const struct mt_scan *scan, uint32_t end)
{
	return &scan->footprints
			.items[scan->port_of_side.items[scan->plan->layout.ends.items[end].side]];
}

/* NULL when out of memory. */
struct mt_posting_thread *mt_scan_poster(struct mt_scan *scan, const struct mt_origin *origin,
					 uint32_t tid);
/* That thread if it posts; else, with or_any, the first of its process that does; else NULL. */
struct mt_posting_thread *mt_scan_find_poster(const struct mt_scan *scan,
					      const struct mt_origin *origin, uint32_t tid,
					      bool or_any);
struct mt_datagram_route *mt_scan_route(const struct mt_scan *scan,
					const struct mt_request *request);
#endif
