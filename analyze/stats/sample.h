/* What one request adds to every row that it belongs to. */
#ifndef MT_ANALYZE_STATS_SAMPLE_H
#define MT_ANALYZE_STATS_SAMPLE_H

#include "decode/request.h"

/* One message may be seen in all three ways, so figures of two directions are never added. */
enum mt_direction {
	MT_SENT, /* posted to a send queue, reads and atomics too */
	MT_RECEIVED, /* receives that completed, other than by a flush */
	MT_ON_WIRE, /* rebuilt from packets */
	MT_DIRECTION_COUNT,
};

/* All but the last are known only for a request with a good completion of its own. */
enum mt_interval {
	MT_POST_TO_NIC,
	MT_NIC_TO_POLL, /* the only one that a receive has */
	MT_POST_TO_POLL,
	MT_WIRE_TO_ACK, /* from the first packet to the acknowledgement or last response */
	MT_POST_TO_POST, /* between two doorbells of one QP */
	MT_INTERVAL_COUNT,
};

/* Class 0 is empty messages; class n is above 2^(n-2) bytes, up to 2^(n-1). */
#define MT_SIZE_UNKNOWN 66

static inline uint32_t mt_size_class(uint64_t bytes)
{
	return bytes < 2 ? (uint32_t)bytes : 65U - (uint32_t)__builtin_clzll(bytes - 1);
}

static inline enum mt_direction mt_request_direction(const struct mt_request *request)
{
	if (request->queue->is_wire)
		return MT_ON_WIRE;
	return request->work.op == MT_OP_RECV ? MT_RECEIVED : MT_SENT;
}

/* A signaled request is covering if one of its run is this many times as large. */
#define MT_COVERING_RATIO 16

/* Whether its completion ends a far larger unsignaled request, whose time its latency then is. */
static inline bool mt_request_is_covering(const struct mt_request *request)
{
	return request->covered && request->outcome == MT_COMPLETED &&
	       request->covered->largest_bytes / MT_COVERING_RATIO > mt_request_bytes(request);
}

#define MT_TIMEBASE_HOST 0

/* Nothing ties a log's NIC clock to any other, so it counts from an instant of its own. */
static inline uint32_t mt_timebase_of(const struct mt_origin *origin)
{
	return origin->method == MT_BY_LOG ? origin->index + 1 : MT_TIMEBASE_HOST;
}

struct mt_rank_state;

/* It outlasts its request, and another thread may read it. */
struct mt_sample {
	const struct mt_queue *queue;
	struct mt_rank_state *rank;
	uint64_t bytes;
	uint64_t covered_bytes; /* of the larger requests, if it is covering */
	int64_t service_ns;
	int64_t run_start_ns, run_service_ns; /* valid if it has service_ns and is MT_COMPLETED */
	int64_t nic_error_ns, turn_ns; /* either may be MT_NO_TIME */
	int64_t tail_ns; /* MT_NO_TIME unless it is in its QP's tail */
	int64_t start_ns, done_ns; /* for rates; done_ns is MT_NO_TIME unless it went well */
	uint64_t intervals_ns[MT_INTERVAL_COUNT];
	uint32_t queue_index, timebase;
	uint32_t connection_index; /* or MT_NO_NUMBER */
	uint32_t depth; /* 0 if unknown */
	uint16_t traits, sges; /* of the work; 0 unless flagged */
	uint16_t op; /* an enum mt_op */
	uint8_t direction, size_class, outcome, status;
	uint8_t intervals; /* a bit for each that it has */
	bool flagged, batched, ends_batch;
	bool skewed; /* an interval came out below 0, and was taken as 0 */
	bool orphan; /* a recording has its completion, but began after its post or lost that */
	bool own_time; /* done_ns is not just a later request's */
	bool covering;
	bool tail_sent;
};

/* From a request that has retired. The rank, depth, turn, tail and MT_POST_TO_POST are left to the
 * caller. */
void mt_sample_take(struct mt_sample *sample, const struct mt_request *request);

static inline void mt_sample_set(struct mt_sample *sample, enum mt_interval interval, uint64_t ns)
{
	sample->intervals_ns[interval] = ns;
	sample->intervals |= 1U << interval;
}

#endif
