#include "analyze/blame/rates.h"

#include "analyze/waits/waits.h"
#include "base/quantile.h"
#include "decode/peer_clock.h"

#define PERIOD_RUNS_MAX 64
/* A run that adds less than this part of its due has been sent alongside an earlier one. */
#define INTERLEAVED_DIVISOR 3

struct span {
	int64_t from_ns, to_ns;
};

const struct mt_nic_rates *mt_rates_of(const struct mt_rates *rates, const struct mt_origin *origin)
{
	return origin->index < rates->nics.capacity ? rates->nics.items[origin->index] : NULL;
}

static inline struct mt_nic_rates *nic_of(struct mt_rates *rates, const struct mt_origin *origin)
{
	struct mt_nic_rates *nic = (struct mt_nic_rates *)mt_rates_of(rates, origin);

	if (mt_likely(nic) || !mt_vec_reserve(&rates->nics, (size_t)origin->index + 1))
		return nic;
	nic = mt_memdup(&(struct mt_nic_rates){ 0 }, sizeof(*nic));
	rates->nics.items[origin->index] = nic;
	return nic;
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

static size_t key_of(const struct mt_connection *connection, bool reads, uint8_t band)
{
	return ((size_t)connection->index * MT_RATE_BANDS + band) * 2 + reads;
}

struct mt_rate *mt_rates_find(const struct mt_rates *rates, const struct mt_connection *connection,
			      bool reads, uint8_t band)
{
	const size_t key = key_of(connection, reads, band);

	return key < rates->by_key.capacity ? rates->by_key.items[key] : NULL;
}

struct mt_rate *mt_rates_add(struct mt_rates *rates, const struct mt_rate *like)
{
	const size_t key = key_of(like->connection, like->reads, like->band);
	struct mt_rate *rate = NULL;

	if (mt_vec_reserve(&rates->by_key, key + 1) &&
	    mt_vec_reserve(&rates->all, rates->all.count + 1))
		rate = mt_memdup(like, sizeof(*like));
	if (!rate)
		return NULL;
	rates->all.items[rates->all.count++] = rate;
	rates->by_key.items[key] = rate;
	return rate;
}

static struct mt_rate *rate_of(struct mt_rates *rates, const struct mt_connection *connection,
			       bool reads, uint64_t message_bytes)
{
	const uint8_t band = mt_rate_band(message_bytes);
	struct mt_rate *rate = mt_rates_find(rates, connection, reads, band);

	return mt_likely(rate) ? rate :
				 mt_rates_add(rates, &(struct mt_rate){ .connection = connection,
									.reads = reads,
									.band = band });
}

bool mt_rates_set_inbound(struct mt_rates *rates, const struct mt_origin *origin, double bytes,
			  double sum_ns)
{
	struct mt_nic_rates *nic = nic_of(rates, origin);

	if (nic)
		nic->inbound = (struct mt_busy_time){ .bytes = bytes, .sum_ns = sum_ns };
	return nic;
}

/* The part of a run in which its QP cannot have been idle. False if there is none. */
static bool busy_part(const struct mt_request *request, struct mt_queue_run *run, struct span *span)
{
	const int64_t done_ns = request->complete_ns, last_ns = done_ns - run->last_post_ns;

	*span = (struct span){ MT_MAX(request->covered->start_ns, run->first_post_ns), done_ns };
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
			const struct mt_request *request, struct span span, double bytes)
{
	const struct mt_queue *peer = mt_recorded_peer(request->connection);
	struct mt_nic_rates *nic = peer ? nic_of(rates, peer->origin) : NULL;
	int64_t offset_ns;

	if (!nic)
		return !peer;
	mt_peer_clock_offset(waits->used, request->queue->origin, peer->origin, &offset_ns);
	nic->inbound.bytes += bytes;
	nic->inbound.sum_ns += (double)mt_busy_add_span(&nic->inbound.spans,
							mt_time_shift(span.from_ns, offset_ns),
							mt_time_shift(span.to_ns, offset_ns));
	return true;
}

static bool measure(struct mt_rates *rates, const struct mt_analysis *waits,
		    const struct mt_request *request, struct mt_queue_run *run,
		    struct mt_lane *lane)
{
	struct mt_measured_run *measured;
	struct span span;
	struct mt_rate *rate;
	double added_ns;

	if (!request->connection || !request->covered || request->covered->start_ns == MT_NO_TIME ||
	    run->untimed || !busy_part(request, run, &span))
		return true;
	rate = rate_of(rates, request->connection, run->reads, run->bytes / run->requests);
	measured = rate ? mt_vec_push(&lane->period) : NULL;
	if (!measured)
		return false;
	/* Its sample is added when the period ends. */
	mt_prefetch(rate, sizeof(*rate));
	added_ns = (double)mt_busy_add_span(&lane->busy, mt_time_clamp(span.from_ns),
					    mt_time_clamp(span.to_ns));
	*measured = (struct mt_measured_run){ rate, (double)run->bytes, added_ns,
					      request->complete_clock != MT_CLOCK_NIC };
	return run->reads || add_inbound(rates, waits, request, span, (double)run->bytes);
}

bool mt_rates_retired(struct mt_rates *rates, const struct mt_analysis *waits,
		      const struct mt_request *request, struct mt_queue_run *run)
{
	const bool data = has_data(request);
	struct mt_nic_rates *nic;
	struct mt_lane *lane;
	bool ok;

	run->untimed |= mt_waits_lacked_receive(waits, request);
	if (data) {
		run->untimed |= mt_request_first_seen(request);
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
	lane->pending -= data && lane->pending;
	if (request->outcome == MT_COVERED)
		return true;
	ok = measure(rates, waits, request, run, lane);
	if (!lane->pending || lane->period.count == PERIOD_RUNS_MAX)
		end_period(lane);
	*run = (struct mt_queue_run){ 0 };
	return ok;
}

static void free_nic(struct mt_nic_rates *nic)
{
	for (size_t i = 0; nic && i < MT_COUNT(nic->lanes); i++)
		free(nic->lanes[i].period.items);
	free(nic);
}

void mt_rates_free(struct mt_rates *rates)
{
	for (size_t i = 0; i < rates->all.count; i++)
		free(rates->all.items[i]);
	free(rates->all.items);
	for (size_t i = 0; i < rates->nics.capacity; i++)
		free_nic(rates->nics.items[i]);
	free(rates->nics.items);
	free(rates->by_key.items);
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
