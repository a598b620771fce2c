/* The figures of one set of requests: a QP's, an opcode's, a size's, or all of them. */
#ifndef MT_ANALYZE_STATS_ROW_H
#define MT_ANALYZE_STATS_ROW_H

#include "analyze/stats/sample.h"
#include "base/hist.h"

/* The intervals that may be called latency, the best first. */
#define MT_LATENCY_KINDS 3
extern const enum mt_interval mt_latency_kinds[MT_LATENCY_KINDS];

/* When good requests were posted and done. */
struct mt_period {
	uint64_t requests, bytes; /* those that have a time */
	uint64_t completions; /* of them, those with a time of their own */
	uint64_t unposted; /* of them, those with no post time */
	uint64_t unsized;
	uint64_t lead_requests, lead_bytes; /* those done at first_done_ns */
	int64_t first_post_ns, first_done_ns, last_done_ns;
	uint32_t timebase; /* equal for times that can be compared */
	/*
	 * The sends that were posted after the last completion of their QP; those of them that are
	 * taken to have been sent, as nothing would report them; and the earliest that all can end.
	 */
	uint64_t tail_posts, tail_requests, tail_bytes;
	int64_t tail_end_ns;
};

/* Makes its times later, and moves a timebase of its own past those of another summary. */
void mt_period_move(struct mt_period *period, int64_t later_ns, uint32_t timebase_offset);

struct mt_stats_row {
	/* What it is about. origin is NULL unless that is one QP; op is MT_OP_COUNT for any. */
	const struct mt_origin *origin;
	uint32_t queue_index, qpn, generation;
	enum mt_qp_type qp_type;
	bool qp_type_guessed;
	/* The other end of its latest connection. peer is NULL unless the input holds that QP. */
	const struct mt_origin *peer;
	uint32_t peer_queue_index, peer_qpn; /* peer_qpn may be MT_NO_NUMBER */
	enum mt_direction direction;
	enum mt_op op; /* for receives, what the sender must have posted */
	uint32_t size_class; /* see mt_size_class() */

	uint64_t requests, bytes;
	uint64_t min_bytes, max_bytes; /* valid if unsized < requests */
	uint64_t unsized; /* of unknown length, so not in bytes */
	uint64_t failed, flushed, outstanding, lost; /* failed leaves out the flushed */
	uint64_t flagged; /* those whose flags are known, which the next four count among */
	uint64_t signaled, inlined, fenced, sges;
	uint64_t batched, doorbells; /* the requests whose batch is known, and their batches */
	/* Sends posted and not yet known to be done on the request's QP, as each was posted. */
	uint64_t depth_samples, depth_sum, depth_max;
	/*
	 * Requests that have a share of a service time, with their bytes and the sum of the shares.
	 */
	uint64_t serviced, serviced_bytes, service_ns;
	/*
	 * Signaled requests whose latency is mostly that of far larger unsignaled ones before them.
	 */
	uint64_t covering;
	uint64_t covered_bytes; /* of those larger ones */
	struct mt_period period;
	struct mt_hist intervals[MT_INTERVAL_COUNT]; /* in ns */
};

/*
 * For a sample that will be added soon: first for the row, and once that is there, its buckets.
 * Here and below, intervals has a bit for each of the sample's that the row is to take.
 */
void mt_row_prefetch(const struct mt_stats_row *row, uint32_t intervals);
void mt_row_prefetch_buckets(const struct mt_stats_row *row, const struct mt_sample *sample,
			     uint32_t intervals);
/* These two return false when out of memory. *buckets grows by those that the row gains. */
bool mt_row_add(struct mt_stats_row *row, const struct mt_sample *sample, uint32_t intervals,
		size_t *buckets);
bool mt_row_merge(struct mt_stats_row *into, const struct mt_stats_row *from);
void mt_row_free(struct mt_stats_row *row);

/*
 * These are NAN where the input cannot tell. Rates count good requests from the first post to the
 * last completion; without post times, those after the first completion. They count unsignaled
 * tails too, and reach at least to the last post that did not complete.
 */
bool mt_row_ends_in_tail(const struct mt_stats_row *row);
double mt_row_start_ns(const struct mt_stats_row *row);
double mt_row_duration_ns(const struct mt_stats_row *row);
double mt_row_gbps(const struct mt_stats_row *row);
double mt_row_requests_per_s(const struct mt_stats_row *row);
double mt_row_mean_depth(const struct mt_stats_row *row);
double mt_row_mean_service_ns(const struct mt_stats_row *row);
double mt_row_busy_gbps(const struct mt_stats_row *row);
/* Whether its latencies are those of the larger unsignaled requests that its own complete. */
bool mt_row_is_covering(const struct mt_stats_row *row);
/* The mean service time, unless the row is covering and so has next to none. */
double mt_row_own_service_ns(const struct mt_stats_row *row);
/* The interval that best stands for the row's latency, or MT_INTERVAL_COUNT if it has none. */
enum mt_interval mt_row_latency(const struct mt_stats_row *row);

const char *mt_direction_name(enum mt_direction direction); /* "sent" */
const char *mt_interval_name(enum mt_interval interval); /* "post_to_nic" */
const char *mt_interval_text(enum mt_interval interval); /* "post to NIC completion" */

struct mt_row_label {
	char text[320];
};

/* "64 KiB", "33 B to 64 B" or "unknown". */
struct mt_row_label mt_row_size_label(const struct mt_stats_row *row);
/* Of a QP's peer, as "rank 6 QP 0x102"; empty if nothing is known. It is input text. */
struct mt_row_label mt_row_peer_label(const struct mt_stats_row *row);
/* The same for a connection, which may be NULL. */
struct mt_row_label mt_connection_label(const struct mt_connection *connection);
/* As "QP 0x101" or "RDMA_WRITE 64 KiB". With where, a QP's origin too, which is input text. */
struct mt_row_label mt_row_label(const struct mt_stats_row *row, bool where);

#endif
