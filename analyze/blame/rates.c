#include "analyze/blame/rates.h"

#include "analyze/waits/waits.h"
#include "base/quantile.h"
#include "decode/peer_clock.h"

#define PERIOD_RUNS_MAX 64
/* A run that adds less than this part of its due has been sent alongside an earlier one. */
#define INTERLEAVED_DIVISOR 3

const struct mt_nic_rates *mt_rates_of(const struct mt_rates *rates, const struct mt_origin *origin)
{
	return mt_map_get(&rates->nics, origin->index, 0);
}

static struct mt_nic_rates *nic_of(struct mt_rates *rates, const struct mt_origin *origin)
{
	struct mt_nic_rates *nic = mt_map_get(&rates->nics, origin->index, 0);

	if (nic)
		return nic;
	nic = calloc(1, sizeof(*nic));
	if (nic && mt_map_put(&rates->nics, origin->index, 0, nic))
		return nic;
	free(nic);
	return NULL;
}

static bool has_data(const struct mt_request *request)
{
	return request->connection && mt_request_bytes(request) >= MT_DATA_BYTES_MIN &&
	       mt_op_traits(request->work.op) & MT_OP_HAS_DATA;
}

static bool is_read(const struct mt_request *request)
{
	return request->work.op == MT_OP_RDMA_READ;
}

bool mt_rates_posted(struct mt_rates *rates, const struct mt_request *request)
{
	struct mt_nic_rates *nic;

	if (!has_data(request))
		return true;
	nic = nic_of(rates, request->queue->origin);
	if (nic)
		nic->lanes[is_read(request)].pending++;
	return nic;
}

/* Returns how much of the span was not covered before. */
static double add_busy(struct mt_busy_time *busy, struct mt_span span, double bytes)
{
	struct mt_span spans[MT_RECENT_SPANS + 1];
	size_t count = 0, at = 0, dropped;
	double added_ns = 0;

	if (busy->count == MT_RECENT_SPANS && busy->forgotten_ns)
		span.from_ns = MT_MIN(MT_MAX(span.from_ns, busy->forgotten_ns), span.to_ns);
	while (at < busy->count && busy->spans[at].to_ns < span.from_ns)
		spans[count++] = busy->spans[at++];
	for (; at < busy->count && busy->spans[at].from_ns <= span.to_ns; at++) {
		added_ns -= (double)(busy->spans[at].to_ns - busy->spans[at].from_ns);
		span.from_ns = MT_MIN(span.from_ns, busy->spans[at].from_ns);
		span.to_ns = MT_MAX(span.to_ns, busy->spans[at].to_ns);
	}
	added_ns += (double)(span.to_ns - span.from_ns);
	spans[count++] = span;
	while (at < busy->count)
		spans[count++] = busy->spans[at++];
	dropped = count > MT_RECENT_SPANS;
	if (dropped)
		busy->forgotten_ns = spans[0].to_ns;
	busy->count = (uint32_t)(count - dropped);
	memcpy(busy->spans, spans + dropped, busy->count * sizeof(*spans));
	busy->bytes += bytes;
	busy->sum_ns += added_ns;
	return added_ns;
}

static void add_sample(const struct mt_measured_run *run, double ns, bool first)
{
	struct mt_rate *rate = run->rate;
	const uint64_t slot =
		rate->runs < MT_RATE_SAMPLES ? rate->runs : mt_mix64(rate->runs) % (rate->runs + 1);

	if (slot < MT_RATE_SAMPLES)
		rate->gbps[slot] = (float)(run->bytes * 8 / ns);
	rate->runs++;
	rate->first_runs += first;
	rate->polled_runs += run->polled;
	rate->measured_bytes += run->bytes;
	rate->busy_ns += ns;
}

/*
 * Where a link sends one message after another, each run is charged the time that it added. Where
 * it interleaves them, the first to finish would be charged for all, so all get the period's rate;
 * but what the last one took beyond that is its own.
 */
static void end_period(struct mt_lane *lane)
{
	const struct mt_measured_run *runs = lane->period.items;
	const size_t count = lane->period.count;
	double bytes = 0, ns = 0;
	bool interleaved = false;

	for (size_t i = 0; i < count; i++) {
		bytes += runs[i].bytes;
		ns += runs[i].added_ns;
	}
	for (size_t i = 0; i < count; i++)
		interleaved |= runs[i].added_ns * INTERLEAVED_DIVISOR < ns * runs[i].bytes / bytes;
	for (size_t i = 0; ns > 0 && i < count; i++) {
		const double share_ns = ns * runs[i].bytes / bytes;

		if (!interleaved)
			add_sample(&runs[i], runs[i].added_ns, !i);
		else
			add_sample(&runs[i],
				   i && i + 1 == count ? MT_MAX(share_ns, runs[i].added_ns) :
							 share_ns,
				   false);
	}
	lane->period.count = 0;
}

static struct mt_rate *rate_of(struct mt_rates *rates, const struct mt_connection *connection,
			       bool reads, uint64_t message_bytes)
{
	const uint8_t band = (message_bytes >= 32 << 10) + (message_bytes >= 256 << 10);
	const uint64_t key = (uint64_t)band << 1 | reads;
	struct mt_rate *rate = mt_map_get(&rates->by_key, connection->index, key);

	if (rate)
		return rate;
	rate = mt_vec_reserve(&rates->all, rates->all.count + 1) ? malloc(sizeof(*rate)) : NULL;
	if (!rate)
		return NULL;
	*rate = (struct mt_rate){ .connection = connection, .reads = reads, .band = band };
	rates->all.items[rates->all.count++] = rate;
	return mt_map_put(&rates->by_key, connection->index, key, rate) ? rate : NULL;
}

/* The part of a run in which its QP cannot have been idle. False if there is none. */
static bool busy_part(const struct mt_request *request, struct mt_queue_run *run,
		      struct mt_span *span)
{
	const int64_t done_ns = request->complete_ns, last_ns = done_ns - run->last_post_ns;

	*span = (struct mt_span){ MT_MAX(request->covered->start_ns, run->first_post_ns), done_ns };
	/* An unsignaled request long before the completion may have finished at any time. */
	if (request->post_ns - MT_MAX(run->last_post_ns, span->from_ns) > last_ns / 4)
		return false;
	if (run->last_post_ns - span->from_ns <= (done_ns - span->from_ns) / 4)
		return span->from_ns < done_ns;
	/* The posts were spread out. The last can be timed if those before it had time to leave. */
	span->from_ns = run->last_post_ns;
	run->bytes = run->last_bytes;
	run->requests = 1;
	return last_ns > 0 && run->last_post_ns - run->previous_post_ns >= last_ns / 4 * 3;
}

static bool add_inbound(struct mt_rates *rates, const struct mt_analysis *waits,
			const struct mt_request *request, struct mt_span span, double bytes)
{
	const struct mt_queue *peer = mt_recorded_peer(request->connection);
	struct mt_nic_rates *nic = peer ? nic_of(rates, peer->origin) : NULL;
	int64_t offset_ns;

	if (!nic)
		return !peer;
	mt_peer_clock_offset(waits->used, request->queue->origin, peer->origin, &offset_ns);
	span = (struct mt_span){ mt_time_shift(span.from_ns, offset_ns),
				 mt_time_shift(span.to_ns, offset_ns) };
	add_busy(&nic->inbound, span, bytes);
	return true;
}

static bool measure(struct mt_rates *rates, const struct mt_analysis *waits,
		    const struct mt_request *request, struct mt_queue_run *run,
		    struct mt_lane *lane)
{
	struct mt_measured_run *measured;
	struct mt_span span;
	struct mt_rate *rate;
	double added_ns;

	if (!request->connection || !request->covered || request->covered->start_ns == MT_NO_TIME ||
	    run->untimed || !busy_part(request, run, &span))
		return true;
	rate = rate_of(rates, request->connection, run->reads, run->bytes / run->requests);
	measured = rate ? mt_vec_push(&lane->period) : NULL;
	if (!measured)
		return false;
	added_ns = add_busy(&lane->busy, span, (double)run->bytes);
	*measured = (struct mt_measured_run){ rate, (double)run->bytes, added_ns,
					      request->complete_clock != MT_CLOCK_NIC };
	return run->reads || add_inbound(rates, waits, request, span, (double)run->bytes);
}

bool mt_rates_retired(struct mt_rates *rates, const struct mt_analysis *waits,
		      const struct mt_request *request, struct mt_queue_run *run)
{
	struct mt_nic_rates *nic;
	struct mt_lane *lane;
	bool ok;

	run->untimed |= mt_waits_lacked_receive(waits, request) ||
			(has_data(request) && mt_request_first_seen(request));
	if (has_data(request)) {
		if (!run->requests++)
			run->first_post_ns = request->post_ns;
		run->previous_post_ns = run->last_post_ns;
		run->last_post_ns = request->post_ns;
		run->last_bytes = mt_request_bytes(request);
		run->bytes += run->last_bytes;
		run->reads = is_read(request);
	}
	if (!run->requests) {
		run->untimed &= request->outcome == MT_COVERED;
		return true;
	}
	nic = nic_of(rates, request->queue->origin);
	if (!nic)
		return false;
	lane = &nic->lanes[run->reads];
	lane->pending -= has_data(request) && lane->pending;
	if (request->outcome == MT_COVERED)
		return true;
	ok = measure(rates, waits, request, run, lane);
	if (!lane->pending || lane->period.count == PERIOD_RUNS_MAX)
		end_period(lane);
	*run = (struct mt_queue_run){ 0 };
	return ok;
}

static void free_nic(void *value)
{
	struct mt_nic_rates *nic = value;

	for (size_t i = 0; i < MT_COUNT(nic->lanes); i++)
		free(nic->lanes[i].period.items);
	free(nic);
}

void mt_rates_free(struct mt_rates *rates)
{
	for (size_t i = 0; i < rates->all.count; i++)
		free(rates->all.items[i]);
	free(rates->all.items);
	mt_map_free(&rates->nics, free_nic);
	mt_map_free(&rates->by_key, NULL);
}

double mt_rate_gbps(const struct mt_rate *rate)
{
	const size_t count = MT_MIN(rate->runs, MT_RATE_SAMPLES);
	double gbps[MT_RATE_SAMPLES];

	for (size_t i = 0; i < count; i++)
		gbps[i] = rate->gbps[i];
	/* A poll is often late, and never early. */
	return mt_quantile(gbps, count, rate->polled_runs * 2 > rate->runs ? 0.8 : 0.6);
}
