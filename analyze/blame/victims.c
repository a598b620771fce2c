#include "analyze/blame/victims.h"

/* A request is large to one that is this many times smaller, and if it has at least these bytes. */
#define LARGE_FACTOR 8
#define LARGE_BYTES (32 << 10)
/* A victim took this many times as long as its kind does otherwise. */
#define SLOW_FACTOR 4
#define LATENCY_MEMORY 16
#define KINDS_BY_QP_MAX (MT_REQUEST_KINDS_MAX / 2)

/* The slot that has that kind, or the free one where it belongs. */
static inline uint8_t *slot_of(struct mt_victims *victims, enum mt_op op, uint32_t size_bits,
			       uint32_t qpn)
{
	const uint64_t key = (uint64_t)qpn << 16 | op << 6 | size_bits;

	for (uint64_t at = key * UINT64_C(0x9e3779b97f4a7c15) >> 48;; at++) {
		uint8_t *slot = &victims->slots[at % MT_KIND_SLOTS];
		const struct mt_request_kind *kind;

		if (!*slot)
			return slot;
		kind = &victims->kinds.items[*slot - 1];
		if (kind->qpn == qpn && kind->op == op && kind->size_bits == size_bits)
			return slot;
	}
}

/* From 1; 0 if there is no room for its kind, and -1 when out of memory. */
static int kind_of(struct mt_victims *victims, const struct mt_request *request)
{
	const uint32_t size_bits = (64 - __builtin_clzll(mt_request_bytes(request) | 1)) / 2;
	const size_t count = victims->kinds.count;
	uint32_t qpn = request->queue->number;
	uint8_t *slot = slot_of(victims, request->work.op, size_bits, qpn);
	struct mt_request_kind *kind;

	if (!*slot && count >= KINDS_BY_QP_MAX) {
		qpn = MT_NO_NUMBER;
		slot = slot_of(victims, request->work.op, size_bits, qpn);
	}
	if (*slot || count == MT_REQUEST_KINDS_MAX)
		return *slot;
	kind = mt_vec_push(&victims->kinds);
	if (!kind)
		return -1;
	*kind = (struct mt_request_kind){ .op = request->work.op,
					  .size_bits = size_bits,
					  .qpn = qpn };
	*slot = (uint8_t)(count + 1);
	return *slot;
}

static void close_incident(struct mt_incidents *incidents)
{
	struct mt_incident *worst = incidents->worst;
	size_t at = MT_INCIDENTS_KEPT;

	incidents->longest_waits_ns += (double)incidents->open.longest_wait_ns;
	for (; at && worst[at - 1].longest_wait_ns < incidents->open.longest_wait_ns; at--)
		if (at < MT_INCIDENTS_KEPT)
			worst[at] = worst[at - 1];
	if (at < MT_INCIDENTS_KEPT)
		worst[at] = incidents->open;
	incidents->open = (struct mt_incident){ 0 };
}

struct mt_incidents mt_incidents_closed(const struct mt_incidents *incidents)
{
	struct mt_incidents closed = *incidents;

	close_incident(&closed);
	return closed;
}

static bool add_victim(struct mt_incidents **place, const struct mt_recent_request *cause,
		       const struct mt_request *victim, int64_t waited_ns)
{
	struct mt_incidents *incidents = *place ? *place : calloc(1, sizeof(**place));

	*place = incidents;
	if (!incidents)
		return false;
	if (!incidents->count || incidents->open.cause.sequence != cause->ref.sequence) {
		close_incident(incidents);
		incidents->open = (struct mt_incident){
			.cause = cause->ref,
			.at_ns = cause->from_ns,
			.length_ns = cause->to_ns - cause->from_ns,
			.shared_qp = cause->ref.number == victim->queue->number,
		};
		if (!incidents->count++)
			incidents->first_ns = cause->from_ns;
		incidents->last_ns = cause->from_ns;
		incidents->length_ns += (double)incidents->open.length_ns;
	}
	incidents->open.victims++;
	incidents->open.longest_wait_ns = MT_MAX(incidents->open.longest_wait_ns, waited_ns);
	incidents->victims++;
	return true;
}

/* A QP keeps its order, and each direction of a link is shared by all QPs. */
static const struct mt_recent_request *large_ahead(const struct mt_victims *victims,
						   const struct mt_request *request)
{
	const struct mt_recent_request *ahead = NULL;

	for (size_t reads = 0; reads < MT_COUNT(victims->large); reads++) {
		const struct mt_recent_request *large = &victims->large[reads];
		/* Mixed traffic makes a branch on each of these a matter of chance. */
		const bool was_ahead =
			(large->ref.origin == request->queue->origin) &
			((large->ref.number == request->queue->number) |
			 (reads == (request->work.op == MT_OP_RDMA_READ))) &
			(large->ref.sequence < request->sequence) &
			(large->to_ns > request->post_ns) &
			(large->ref.work.length / LARGE_FACTOR >= mt_request_bytes(request));

		if (was_ahead && (!ahead || large->to_ns > ahead->to_ns))
			ahead = large;
	}
	return ahead;
}

static bool follow_queueing(struct mt_victims *victims, const struct mt_request *request,
			    uint32_t kind_number)
{
	struct mt_request_kind *kind = &victims->kinds.items[kind_number - 1];
	const struct mt_recent_request *ahead = large_ahead(victims, request);
	const double latency_ns = (double)mt_request_latency_ns(request);

	if (!ahead && mt_request_bytes(request) >= LARGE_BYTES) {
		struct mt_recent_request *large =
			&victims->large[request->work.op == MT_OP_RDMA_READ];

		large->from_ns = request->post_ns;
		large->to_ns = request->done_by_ns;
		large->kind = kind_number;
		mt_request_ref_take(&large->ref, request);
	}
	if (request->outcome != MT_COMPLETED)
		return true;
	if (!ahead) {
		/* One outlier must not raise it far. */
		const double step_ns = kind->free_count++ ?
					       MT_MIN(latency_ns, kind->free_latency_ns * 2 + 1) :
					       latency_ns;

		kind->free_latency_ns += (step_ns - kind->free_latency_ns) /
					 (double)MT_MIN(kind->free_count, LATENCY_MEMORY);
		return true;
	}
	if (!kind->free_count || latency_ns < kind->free_latency_ns * SLOW_FACTOR ||
	    (double)(ahead->to_ns - request->post_ns) < latency_ns / 2)
		return true;
	return add_victim(&kind->queued, ahead, request,
			  (int64_t)(latency_ns - kind->free_latency_ns));
}

/* A silence is known to be a handling, and not a wait, once a completion has lain through it. */
static bool follow_polling(struct mt_victims *victims, const struct mt_request *request,
			   uint32_t kind_number)
{
	const struct mt_recent_request *silent = &victims->silent;
	bool ok = true;

	mt_victims_posted(victims, request->poll_ns);
	if (silent->kind && request->complete_clock == MT_CLOCK_NIC) {
		const int64_t lay_ns = silent->to_ns - MT_MAX(request->nic_ns, silent->from_ns);

		if (lay_ns >= MT_SLOW_HANDLING_NS / 2 &&
		    lay_ns >= (silent->to_ns - silent->from_ns) / 4)
			ok = add_victim(&victims->kinds.items[silent->kind - 1].unpolled, silent,
					request, lay_ns);
	}
	victims->polled.kind = kind_number;
	victims->polled.from_ns = request->poll_ns;
	mt_request_ref_take(&victims->polled.ref, request);
	return ok;
}

bool mt_victims_retired(struct mt_victims *victims, const struct mt_request *request)
{
	const int kind = kind_of(victims, request);

	if (kind <= 0) {
		victims->polled.kind = 0;
		return !kind;
	}
	victims->kinds.items[kind - 1].count++;
	victims->kinds.items[kind - 1].bytes += mt_request_bytes(request);
	if (request->work.op != MT_OP_RECV && request->post_ns != MT_NO_TIME &&
	    !mt_request_first_seen(request) && !follow_queueing(victims, request, (uint32_t)kind))
		return false;
	return request->poll_ns == MT_NO_TIME || follow_polling(victims, request, (uint32_t)kind);
}

void mt_victims_free(struct mt_victims *victims)
{
	for (size_t i = 0; i < victims->kinds.count; i++) {
		free(victims->kinds.items[i].queued);
		free(victims->kinds.items[i].unpolled);
	}
	free(victims->kinds.items);
}
