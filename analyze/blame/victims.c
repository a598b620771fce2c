#include "analyze/blame/victims.h"

/* A request is large to one that is this many times smaller, and if it has at least these bytes. */
#define LARGE_FACTOR 8
#define LARGE_BYTES (32 << 10)
/* A victim took this many times as long as its kind does otherwise. */
#define SLOW_FACTOR 4
#define LATENCY_MEMORY 16
#define SLOW_HANDLING_NS (100 * MT_NS_PER_US)
#define KINDS_BY_QP_MAX (MT_REQUEST_KINDS_MAX / 2)

/* From 1; 0 if there is no room for its kind, and -1 when out of memory. */
static int kind_of(struct mt_victims *victims, const struct mt_request *request)
{
	const uint32_t size_bits = (64 - __builtin_clzll(mt_request_bytes(request) | 1)) / 2;
	struct mt_request_kind *kind = victims->kinds.items;
	const size_t count = victims->kinds.count;

	for (size_t i = 0; i < count; i++)
		if (kind[i].op == request->work.op && kind[i].size_bits == size_bits &&
		    (kind[i].qpn == request->queue->number || kind[i].qpn == MT_NO_NUMBER))
			return (int)i + 1;
	if (count == MT_REQUEST_KINDS_MAX)
		return 0;
	kind = mt_vec_push(&victims->kinds);
	if (!kind)
		return -1;
	kind->op = request->work.op;
	kind->size_bits = size_bits;
	kind->qpn = count < KINDS_BY_QP_MAX ? request->queue->number : MT_NO_NUMBER;
	return (int)count + 1;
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

		if (large->kind && large->ref.origin == request->queue->origin &&
		    (large->ref.number == request->queue->number ||
		     reads == (request->work.op == MT_OP_RDMA_READ)) &&
		    large->ref.sequence < request->sequence && large->to_ns > request->post_ns &&
		    large->ref.work.length / LARGE_FACTOR >= mt_request_bytes(request) &&
		    (!ahead || large->to_ns > ahead->to_ns))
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

		*large = (struct mt_recent_request){ .from_ns = request->post_ns,
						     .to_ns = request->done_by_ns,
						     .kind = kind_number };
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

void mt_victims_posted(struct mt_victims *victims, int64_t at_ns)
{
	struct mt_recent_request *polled = &victims->polled;

	if (polled->kind && at_ns - polled->from_ns >= SLOW_HANDLING_NS) {
		polled->to_ns = at_ns;
		victims->silent = *polled;
	}
	polled->kind = 0;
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

		if (lay_ns >= SLOW_HANDLING_NS / 2 &&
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
