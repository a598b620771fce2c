/* A request: one posted work request, joined to the completion that ends it. */
#ifndef MT_DECODE_REQUEST_H
#define MT_DECODE_REQUEST_H

#include "decode/connection.h"
#include "hw/cqe.h"
#include "hw/wqe.h"

#include "trace/record.h"

/* A request this young when its recording stops may well have been on its way. */
#define MT_IN_FLIGHT_NS ((int64_t)MT_NS_PER_S)

enum mt_outcome {
	MT_PENDING,
	MT_COMPLETED, /* by a completion of its own, good or bad */
	/*
	 * Unsignaled; a later CQE on this QP shows that it finished. Also UC or UD packets, which
	 * nothing acknowledges.
	 */
	MT_COVERED,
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

/* The sends that one good completion ends: its own request, and the unsignaled ones before it. */
struct mt_covered_run {
	uint64_t bytes;
	uint64_t largest_bytes; /* of one request */
	uint32_t requests;
	/*
	 * The run could start at its first post or at its QP's previous completion, whichever is
	 * later, and service_ns goes from there to its completion. Both are MT_NO_TIME without post
	 * times, and after a gap in the trace.
	 */
	int64_t start_ns, service_ns;
	/* How much of service_ns passed before the last post. The QP may have been idle in it. */
	int64_t posting_ns;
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
	/* Whom it is to or from, or NULL. A receive has this only once it has retired. */
	const struct mt_connection *connection;
	uint32_t depth; /* of its queue once it was posted, itself included; 0 if it was on none */
	uint16_t pointers_at; /* where a posting has its SGEs, if it is a WQE; or MT_NO_SEGMENT */

	/* The rest is set when it retires. */
	uint8_t status; /* MT_STATUS_NONE unless completed or covered */
	/*
	 * Outstanding, but no completion was due: it and all that are pending with it are
	 * unsignaled.
	 */
	bool unsignaled_tail;
	enum mt_outcome outcome;
	/* The completion that retired it: its own, or the one that covers it. NULL if none. */
	const struct mt_record *completing;
	const struct mt_completion *completion;
	const struct mt_covered_run *covered; /* NULL unless it is a posted send that succeeded */
	/* MT_NO_TIME unless MT_COMPLETED: an unsignaled request has no times of its own. */
	int64_t nic_ns, poll_ns;
	int64_t nic_error_ns; /* the most that nic_ns is off by; MT_NO_TIME in a log */
	int64_t complete_ns; /* nic_ns, unless that cannot be compared with post_ns; then poll_ns */
	enum mt_clock_kind complete_clock;
	int64_t done_by_ns; /* complete_ns of whatever retired it: an upper bound */
};

static inline bool mt_request_failed(const struct mt_request *request)
{
	return request->status != MT_STATUS_SUCCESS && request->status != MT_STATUS_NONE;
}

/* 0 if its length is unknown. */
static inline uint64_t mt_request_bytes(const struct mt_request *request)
{
	return request->work.traits & MT_WQE_HAS_LENGTH ? request->work.length : 0;
}

/* Whether post_ns is only when its WQE was found in the ring, which may be after it completed. */
static inline bool mt_request_first_seen(const struct mt_request *request)
{
	return request->posting && request->posting->flags & MT_FIRST_SEEN;
}

static inline int64_t mt_request_latency_ns(const struct mt_request *request)
{
	if (request->post_ns == MT_NO_TIME || request->complete_ns == MT_NO_TIME ||
	    mt_request_first_seen(request))
		return MT_NO_TIME;
	return request->complete_ns - request->post_ns;
}

/* Its part of the service time of its run, by bytes. MT_NO_TIME if the QP may have been idle. */
int64_t mt_request_service_ns(const struct mt_request *request);
/* Returns how many there are. */
uint32_t mt_request_sges(const struct mt_request *request, struct mt_sge sges[MT_SGE_MAX]);
const char *mt_outcome_name(enum mt_outcome outcome);
const char *mt_clock_kind_name(enum mt_clock_kind clock);

#endif
