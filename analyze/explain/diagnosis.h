/* What went wrong first, what it means and where to look (docs/explain.md). */
#ifndef MT_ANALYZE_EXPLAIN_DIAGNOSIS_H
#define MT_ANALYZE_EXPLAIN_DIAGNOSIS_H

#include "analyze/audit/audit.h"
#include "analyze/explain/snapshot.h"
#include "decode/request_ref.h"
#include "decode/skew.h"

/* What is past any of these is counted. */
#define MT_FAILURES_MAX 64
#define MT_ALIKE_MAX 16
#define MT_EARLIER_MAX 3
#define MT_STALLS_MAX 16
#define MT_DELAYS_MAX 10
#define MT_ASYNC_MAX 16
#define MT_FAILED_CALLS_MAX 16

enum mt_health {
	MT_NO_ERROR,
	MT_FAILED, /* a real error, a fatal asynchronous event or a failed set-up call */
	MT_ONLY_FLUSHES, /* the error that caused them is not in the input */
	MT_UNFINISHED, /* no error, but requests were outstanding */
};

enum mt_suspect_end {
	MT_END_UNKNOWN,
	MT_END_LOCAL,
	MT_END_PEER,
	MT_END_PATH
};

/* One failed completion, from a CQE, an ibv_wc, a NAK or a line of text. */
struct mt_error_report {
	const struct mt_origin *origin;
	const struct mt_queue *queue; /* may be NULL; valid while the join is */
	const struct mt_connection *connection; /* that the QP had then, or NULL */
	const struct mt_origin *peer_origin; /* NULL unless the other end is in the input */
	struct mt_error_line_data error; /* its flags say what is known, whatever the source */
	uint32_t qpn, cqn; /* MT_NO_NUMBER if unknown */
	uint8_t kind; /* of its record */
	int64_t host_ns;
	uint64_t line; /* 0 if unknown */
	uint64_t flushes; /* on its queue */
};

/* A copy of a record. */
struct mt_kept_record {
	struct mt_record record; /* its size is 0 if there is none */
	enum mt_qp_type qp_type;
	uint8_t bytes[1024];
};

/* What the input has on a failed request. */
struct mt_failure_context {
	struct mt_kept_record cqe, wqe;
	struct mt_request_ref request; /* valid if request.origin is set */
	struct mt_request_ref earlier[MT_EARLIER_MAX]; /* on the same queue, oldest first */
	uint32_t earlier_count;
	bool lone_wqe; /* it was dumped beside the CQE, and may not be the request at all */
};

/* The first of count errors that have the same operation and syndromes. */
struct mt_failure {
	struct mt_text headline;
	enum mt_suspect_end end;
	struct mt_text look; /* which end to look at, and why */
	struct mt_text_list facts, causes, steps; /* causes are likely, not known */
	const char *meaning, *meaning_source; /* NULL if none is published */
	const struct mt_finding *finding; /* what the audit has on its request, or NULL */

	struct mt_error_report first;
	struct mt_error_report alike[MT_ALIKE_MAX];
	uint32_t alike_count;
	uint64_t count, flushes;
	bool one_peer; /* all of them name the same */
	bool follows; /* it is what a peer sees of the first failure */

	struct mt_failure_context context;
};

/* What a queue still had outstanding when it or the input ended. */
struct mt_stall {
	struct mt_text text;
	struct mt_request_ref oldest; /* a send, if there is one */
	uint64_t sends, signaled_sends, receives;
	int64_t waited_ns; /* by the oldest; MT_NO_TIME if unknown */
};

/* Events on the wire, and the request that they fell on. */
struct mt_delay {
	struct mt_text text;
	const struct mt_origin *origin;
	struct mt_request_ref request; /* valid if has_request */
	bool has_request;
	uint32_t qpn; /* MT_NO_NUMBER if unknown */
	uint64_t events[MT_WIRE_EVENT_COUNT];
	struct mt_wire_event_data first;
	int64_t first_ns;
	uint64_t asked_wait_ns;
};

struct mt_async {
	struct mt_text text;
	const struct mt_origin *origin;
	struct mt_async_data data;
	const struct mt_connection *connection; /* of its QP, or NULL */
	uint32_t number;
	bool fatal;
	int64_t first_ns;
	uint64_t line; /* 0 if unknown */
	uint64_t count;
	uint64_t order; /* in the input, among events and failed calls */
};

/* The first of count set-up calls or firmware commands that failed alike. */
struct mt_failed_call {
	struct mt_text text;
	struct mt_text cause, step; /* the likeliest; empty unless it is fatal */
	const struct mt_origin *origin;
	struct mt_failed_call_data data;
	struct mt_stack stack;
	uint32_t number; /* of the object that it was to change, or MT_NO_NUMBER */
	int64_t first_ns;
	uint64_t line, count, order; /* as an event's */
	/* What its process did after the last of them. */
	bool posted_since, made_since, ended_badly;
	bool fatal;
};

struct mt_diagnosis_result {
	enum mt_health verdict;
	struct mt_text headline; /* the answer; that of the first failure, if there is one */
	struct mt_text look; /* for an event that is the first error; else empty */
	const struct mt_failed_call *first_call; /* the one that the headline names, or NULL */
	struct mt_text_list facts, causes, steps; /* about the input as a whole */
	uint64_t completions, errors, flushes;
	uint64_t outstanding_sends, outstanding_receives, stalled_queues;
	uint64_t wire_events[MT_WIRE_EVENT_COUNT];
	uint64_t delayed_requests, async_events, failed_calls;
	bool several_hosts;
	bool names_rank; /* the headline is about a rank that hung or died */
	int64_t clock_bound_ns; /* between the hosts that had errors; MT_NO_TIME if unknown */

	struct mt_failure *failures[MT_FAILURES_MAX]; /* the likely origin first */
	struct mt_stall stalls[MT_STALLS_MAX]; /* the most telling first, as are the delays */
	struct mt_delay delays[MT_DELAYS_MAX];
	struct mt_async asyncs[MT_ASYNC_MAX];
	struct mt_failed_call calls[MT_FAILED_CALLS_MAX];
	uint32_t failure_count, stall_count, delay_count, async_count, call_count;

	struct mt_snapshot_view *snapshot; /* NULL unless the input has one */
	const struct mt_audit_result *audit;
	const struct mt_skew_summary *skew;
};

/* Its arg is NULL, or an mt_blame_analysis that was added before it and that names a hung rank. */
extern const struct mt_analysis_ops mt_explain_analysis;

/* As of its last update, and valid while the pass and the origins are. */
const struct mt_diagnosis_result *mt_diagnosis_result(const struct mt_analysis *explain);

/* ", QP 0x1a, index 5, on node3", with what is known. */
void mt_append_report(struct mt_text *text, const struct mt_error_report *report);
/* "; line 4 of a.log", with what is known. */
void mt_append_position(struct mt_text *text, const struct mt_error_report *report);
/* "node3 mlx5_0, 192.0.2.1<4711>, GID 198.51.100.4", with what is known; may be empty. */
struct mt_text mt_peer_name(const struct mt_error_report *report);

struct mt_gid_text {
	char text[48];
};

/* As an IPv4 or IPv6 address; empty for a GID of zeros. */
struct mt_gid_text mt_show_gid(const uint8_t gid[16]);
/* "2 NAKs, 1 retransmission" */
void mt_append_wire_events(struct mt_text *text, const uint64_t events[MT_WIRE_EVENT_COUNT]);
const char *mt_health_name(enum mt_health verdict);
const char *mt_suspect_end_name(enum mt_suspect_end end);

#endif
