/* What the audit's checks share. */
#ifndef MT_ANALYZE_AUDIT_INTERNAL_H
#define MT_ANALYZE_AUDIT_INTERNAL_H

#include "analyze/audit/findings.h"

/* Several requests, of which only the first is kept. */
struct mt_request_run {
	struct mt_request_ref *first;
	uint64_t count;
	uint64_t gaps; /* mt_join_gaps() when the first was posted */
};

/* What only some queues have: sends that never finished, or that nothing answers. */
struct mt_loose_sends {
	int64_t ended_ns; /* when its last request was given up */
	struct mt_request_run unsignaled; /* the last requests, if they are that and unfinished */
	struct mt_request_run waiting; /* requests that take a receive, and were left waiting */
	struct mt_request_run unanswered; /* the UC and UD sends that came here */
	struct mt_request_run early; /* those of them that came while all its receives were taken */
};

struct mt_audit_queue {
	uint64_t receives, filled; /* that retired, and those of them that took a message */
	uint64_t receives_so_far; /* that were posted */
	uint64_t delivered; /* requests that take a receive and were not left waiting */
	/* When the first receive was polled after each send that is still pending. */
	MT_VEC(int64_t) heard_ns;
	uint32_t heard_first;
	bool sent_since_heard;
	bool failed; /* by an error other than a flush */
	uint64_t overrun_likeness; /* of the last range that the device refused */
	struct mt_loose_sends *loose; /* NULL until it has one */
};

/* A remote access that was refused, until the peer's records have all been read. */
struct mt_refusal {
	struct mt_request_ref request;
	const struct mt_connection *connection;
	struct mt_audit_queue *state;
	int64_t polled_ns;
};

struct mt_audit {
	struct mt_analysis analysis; /* it uses the clocks' skew */
	struct mt_findings findings;
	struct mt_stacks *stacks;
	MT_VEC(struct mt_refusal) refusals;
	int64_t now_ns, entry_ns; /* the latest time seen, and that of the latest record */
	int64_t last_freed_ns; /* of any MR; with a filter, which may hide that, the end of time */
	uint64_t requests, regions, qps, cqs;
	uint64_t unchecked_remote, unexplained;
	bool other_keys; /* a UMR was posted, so there are keys that are not an MR's */

	/* Some checks need the end of the input. An update runs them on a copy of the above. */
	struct mt_audit *concluded;
	struct mt_audit_result result; /* of that copy */
};

static inline struct mt_audit_queue *mt_audit_queue(const struct mt_audit *audit,
						    const struct mt_queue *queue)
{
	return mt_queue_data(&audit->analysis, queue);
}

/* Makes them if need be. NULL when out of memory. */
struct mt_loose_sends *mt_audit_loose(struct mt_audit_queue *state);

/* keys.c. It returns 1 if it found why the request failed. */
int mt_check_keys(struct mt_audit *audit, const struct mt_join *join,
		  const struct mt_request *request, struct mt_audit_queue *state,
		  struct mt_error *err);
int mt_check_refusals(struct mt_audit *audit, const struct mt_join *join, struct mt_error *err);

/* queues.c */
int mt_watch_queue(struct mt_audit *audit, const struct mt_entry *entry, struct mt_error *err);
/* When the first receive was polled after a send was posted, or MT_NO_TIME. Call it in order. */
int64_t mt_first_heard_ns(struct mt_audit_queue *state, int64_t post_ns);
/* It returns 1 if it found why the request failed. */
int mt_check_flow(struct mt_audit *audit, const struct mt_request *request,
		  struct mt_audit_queue *state, struct mt_error *err);
int mt_check_queues(struct mt_audit *audit, const struct mt_join *join, struct mt_error *err);

/* leaks.c */
int mt_check_leaks(struct mt_audit *audit, struct mt_error *err);

#endif
