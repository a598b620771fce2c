/*
 * Requests of one process that another of its requests held up: on their QP or link, or by the
 * time that the program took to handle its completion. They are kept by kind of request.
 */
#ifndef MT_ANALYZE_BLAME_VICTIMS_H
#define MT_ANALYZE_BLAME_VICTIMS_H

#include "base/vec.h"
#include "decode/request_ref.h"

/* Further kinds are not followed. */
#define MT_REQUEST_KINDS_MAX 48
#define MT_KIND_SLOTS 512
#define MT_INCIDENTS_KEPT 5
#define MT_SLOW_HANDLING_NS (100 * MT_NS_PER_US)

/* One request, and those that it held up. */
struct mt_incident {
	struct mt_request_ref cause;
	int64_t at_ns, length_ns; /* of the request, or of its completion's handling */
	int64_t longest_wait_ns;
	uint64_t victims;
	bool shared_qp; /* with its first victim */
};

/* All zero is none. */
struct mt_incidents {
	uint64_t count, victims;
	double length_ns; /* of the incidents together */
	double longest_waits_ns; /* the sum of each incident's longest */
	int64_t first_ns, last_ns;
	struct mt_incident open; /* the latest */
	struct mt_incident
		worst[MT_INCIDENTS_KEPT]; /* of those before it, the longest wait first */
};

/* The requests of one operation whose sizes are within a factor of 4. */
struct mt_request_kind {
	enum mt_op op;
	uint32_t size_bits;
	uint32_t qpn; /* MT_NO_NUMBER once the process has too many kinds to keep QPs apart */
	uint64_t count, bytes;
	uint64_t free_count; /* that had nothing large ahead of them */
	double free_latency_ns; /* their recent mean */
	struct mt_incidents *queued; /* in which these were the victims, or NULL */
	struct mt_incidents *unpolled; /* in which these were being handled, or NULL */
};

/* A request that has retired. */
struct mt_recent_request {
	struct mt_request_ref ref;
	int64_t from_ns, to_ns;
	uint32_t kind; /* from 1; 0 if there is no such request */
};

/* All zero is empty. */
struct mt_victims {
	MT_VEC(struct mt_request_kind) kinds;
	struct mt_recent_request large[2]; /* the last that it sent, and that it read */
	struct mt_recent_request polled; /* if that was its last action */
	struct mt_recent_request silent; /* the last that a long silence followed */
	uint8_t slots[MT_KIND_SLOTS]; /* a hash table of the kinds, from 1 */
};

/* For each send that it posts. */
static inline void mt_victims_posted(struct mt_victims *victims, int64_t at_ns)
{
	struct mt_recent_request *polled = &victims->polled;

	if (mt_unlikely((at_ns - polled->from_ns >= MT_SLOW_HANDLING_NS) & (polled->kind != 0))) {
		polled->to_ns = at_ns;
		victims->silent = *polled;
	}
	polled->kind = 0;
}

/* For a request that succeeded. False when out of memory. */
bool mt_victims_retired(struct mt_victims *victims, const struct mt_request *request);
void mt_victims_free(struct mt_victims *victims);

/* A copy, in which the open incident has its place among the worst. */
struct mt_incidents mt_incidents_closed(const struct mt_incidents *incidents);

#endif
