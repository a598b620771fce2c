/* The neutral request, and the queues and regions that it refers to. */
#ifndef MT_DECODE_REQUEST_H
#define MT_DECODE_REQUEST_H

#include "hw/cqe.h"
#include "hw/wqe.h"
#include "trace/data.h"
#include "trace/origin.h"
#include "trace/record.h"

/* Times here are signed, and count from the start of the trace. */
#define MT_NO_TIME INT64_MIN

/* One life of a QP, or of an SRQ. It stays valid until the join is freed. */
struct mt_queue {
	const struct mt_origin *origin;
	const struct mt_qp_data *attr; /* from its latest record; NULL if none, or an SRQ */
	struct mt_queue *srq; /* where its receives are posted, if not here */
	void *user; /* the caller's; starts NULL */
	uint32_t index; /* dense, from 0, in order of appearance */
	uint32_t number, generation;
	uint32_t send_cqn, recv_cqn; /* MT_NO_NUMBER until known */
	uint32_t sends_pending, recvs_pending;
	enum mt_qp_type type;
	bool type_guessed;
	bool is_srq;
	bool is_wire; /* a flow of packets */
	bool closed; /* destroyed, or its process ended */
};

struct mt_region {
	const struct mt_origin *origin;
	struct mt_mr_data attr; /* attr.site is its registration */
	struct mt_site freed_site;
	int64_t registered_ns, freed_ns;
	uint32_t registered_tid, freed_tid;
	uint64_t serial; /* from 0, in order of registration */
	bool freed;
};

enum mt_outcome {
	MT_PENDING,
	MT_COMPLETED, /* by a completion of its own, good or bad */
	MT_COVERED, /* unsignaled, and done by a later completion's word; or UC or UD packets */
	MT_OUTSTANDING, /* no completion by the end of its queue or of the trace */
	MT_LOST, /* its completion is missing from the trace */
	MT_ABORTED, /* printed in a log but never posted: not a request after all */
};

/* Which clock a completion time is from. */
enum mt_clock_kind {
	MT_CLOCK_NONE,
	MT_CLOCK_NIC,
	MT_CLOCK_POLL,
	MT_CLOCK_WIRE
};

struct mt_request {
	/* For a receive in an SRQ: the SRQ, until a completion names the QP. */
	struct mt_queue *queue;
	/*
	 * The record that posted it, or NULL if it is known only from its completion, as receives
	 * in a log are. Once a receive completes, work.length is the number of bytes that came.
	 */
	const struct mt_record *posting;
	struct mt_work work;
	uint64_t sequence; /* from 0, in order of posting over the whole trace */
	uint64_t gaps; /* mt_join_gaps() when it was posted */
	int64_t post_ns;
	int64_t at_ns; /* post_ns, or failing that the last time seen before it in its origin */
	uint64_t user; /* the caller's; starts 0 */

	/* The rest is set when it retires. */
	enum mt_outcome outcome;
	uint8_t status; /* MT_STATUS_NONE unless completed or covered */
	/* The completion that retired it: its own, or the one that covers it. NULL if none. */
	const struct mt_record *completing;
	const struct mt_completion *completion;
	/* MT_NO_TIME unless MT_COMPLETED: an unsignaled request has no times of its own. */
	int64_t nic_ns, poll_ns;
	int64_t complete_ns; /* nic_ns, unless that cannot be compared with post_ns; then poll_ns */
	enum mt_clock_kind complete_clock;
	int64_t done_by_ns; /* complete_ns of whatever retired it: an upper bound */
};

static inline bool mt_request_failed(const struct mt_request *request)
{
	return request->status != MT_STATUS_SUCCESS && request->status != MT_STATUS_NONE;
}

static inline int64_t mt_request_latency_ns(const struct mt_request *request)
{
	if (request->post_ns == MT_NO_TIME || request->complete_ns == MT_NO_TIME)
		return MT_NO_TIME;
	return request->complete_ns - request->post_ns;
}

/* Returns how many there are. */
uint32_t mt_request_sges(const struct mt_request *request, struct mt_sge sges[MT_SGE_MAX]);
const char *mt_outcome_name(enum mt_outcome outcome);
const char *mt_clock_kind_name(enum mt_clock_kind clock);

#endif
