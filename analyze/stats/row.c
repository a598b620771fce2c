#include "analyze/stats/row.h"

#include <math.h>
#include <stdio.h>

#include "base/units.h"

#define TIMEBASE_MIXED UINT32_MAX

const enum mt_interval mt_latency_kinds[MT_LATENCY_KINDS] = { MT_POST_TO_NIC, MT_WIRE_TO_ACK,
							      MT_POST_TO_POLL };

static void merge_tail(struct mt_period *into, const struct mt_period *from)
{
	if (!from->tail_posts)
		return;
	into->tail_end_ns =
		into->tail_posts ? MT_MAX(into->tail_end_ns, from->tail_end_ns) : from->tail_end_ns;
	into->tail_posts += from->tail_posts;
	into->tail_requests += from->tail_requests;
	into->tail_bytes += from->tail_bytes;
}

static void add_tail(struct mt_period *period, const struct mt_sample *sample)
{
	merge_tail(period, &(struct mt_period){ .tail_posts = 1,
						.tail_requests = sample->tail_sent,
						.tail_bytes = sample->tail_sent ? sample->bytes : 0,
						.tail_end_ns = sample->tail_ns });
}

void mt_period_move(struct mt_period *period, int64_t later_ns, uint32_t timebase_offset)
{
	period->first_post_ns = mt_time_shift(period->first_post_ns, later_ns);
	period->first_done_ns = mt_time_shift(period->first_done_ns, later_ns);
	period->last_done_ns = mt_time_shift(period->last_done_ns, later_ns);
	period->tail_end_ns = mt_time_shift(period->tail_end_ns, later_ns);
	if (period->timebase != MT_TIMEBASE_HOST && period->timebase != TIMEBASE_MIXED)
		period->timebase += timebase_offset;
}

static void merge_period(struct mt_period *into, const struct mt_period *from)
{
	if (!from->requests)
		return;
	if (!into->requests) {
		into->timebase = from->timebase;
		into->first_post_ns = from->first_post_ns;
		into->first_done_ns = from->first_done_ns;
		into->last_done_ns = from->last_done_ns;
	}
	if (into->timebase != from->timebase)
		into->timebase = TIMEBASE_MIXED;
	if (from->first_done_ns < into->first_done_ns) {
		into->first_done_ns = from->first_done_ns;
		into->lead_requests = 0;
		into->lead_bytes = 0;
	}
	if (from->first_done_ns == into->first_done_ns) {
		into->lead_requests += from->lead_requests;
		into->lead_bytes += from->lead_bytes;
	}
	into->requests += from->requests;
	into->bytes += from->bytes;
	into->completions += from->completions;
	into->unposted += from->unposted;
	into->unsized += from->unsized;
	into->first_post_ns = MT_MIN(into->first_post_ns, from->first_post_ns);
	into->last_done_ns = MT_MAX(into->last_done_ns, from->last_done_ns);
}

static inline void add_period(struct mt_period *period, const struct mt_sample *sample)
{
	/* Nearly every request only adds to the period's end. */
	if (mt_unlikely(!period->requests || sample->done_ns <= period->first_done_ns ||
			sample->timebase != period->timebase)) {
		merge_period(period, &(struct mt_period){ .requests = 1,
							  .bytes = sample->bytes,
							  .lead_requests = 1,
							  .lead_bytes = sample->bytes,
							  .first_post_ns = sample->start_ns,
							  .first_done_ns = sample->done_ns,
							  .last_done_ns = sample->done_ns,
							  .timebase = sample->timebase });
	} else {
		period->requests++;
		period->bytes += sample->bytes;
		period->first_post_ns = MT_MIN(period->first_post_ns, sample->start_ns);
		period->last_done_ns = MT_MAX(period->last_done_ns, sample->done_ns);
	}
	period->completions += sample->own_time;
	period->unposted += sample->start_ns == MT_NO_TIME;
	period->unsized += sample->size_class == MT_SIZE_UNKNOWN;
}

/* Call it before the counts grow. */
static void widen_sizes(struct mt_stats_row *row, uint64_t min_bytes, uint64_t max_bytes)
{
	row->min_bytes =
		row->unsized < row->requests ? MT_MIN(row->min_bytes, min_bytes) : min_bytes;
	row->max_bytes = MT_MAX(row->max_bytes, max_bytes);
}

static void add_unusual(struct mt_stats_row *row, const struct mt_sample *sample)
{
	row->flushed += sample->status == MT_STATUS_FLUSH;
	row->failed += sample->status != MT_STATUS_SUCCESS && sample->status != MT_STATUS_NONE &&
		       sample->status != MT_STATUS_FLUSH;
	row->outstanding += sample->outcome == MT_OUTSTANDING && !sample->own_time;
	row->lost += sample->outcome == MT_LOST;
	if (sample->tail_ns != MT_NO_TIME)
		add_tail(&row->period, sample);
}

void mt_row_prefetch(const struct mt_stats_row *row, uint32_t intervals)
{
	mt_prefetch(&row->requests, offsetof(struct mt_stats_row, period.tail_posts) -
					    offsetof(struct mt_stats_row, requests));
	for (uint32_t left = intervals; left; left &= left - 1)
		mt_prefetch(&row->intervals[__builtin_ctz(left)], sizeof(struct mt_hist));
}

void mt_row_prefetch_buckets(const struct mt_stats_row *row, const struct mt_sample *sample,
			     uint32_t intervals)
{
	for (uint32_t left = intervals; left; left &= left - 1)
		mt_hist_prefetch(&row->intervals[__builtin_ctz(left)],
				 sample->intervals_ns[__builtin_ctz(left)]);
}

bool mt_row_add(struct mt_stats_row *row, const struct mt_sample *sample, uint32_t intervals,
		size_t *buckets)
{
	const uint64_t bytes = sample->bytes;
	const uint32_t traits = sample->traits;
	const uint64_t serviced = -(uint64_t)(sample->service_ns != MT_NO_TIME); /* as a mask */

	if (mt_unlikely(sample->size_class == MT_SIZE_UNKNOWN))
		row->unsized++;
	else
		widen_sizes(row, bytes, bytes);
	row->requests++;
	row->bytes += bytes;
	row->flagged += sample->flagged;
	row->signaled += !!(traits & MT_WQE_SIGNALED);
	row->inlined += !!(traits & MT_WQE_INLINE);
	row->fenced += !!(traits & MT_WQE_FENCE);
	row->sges += sample->sges;
	row->batched += sample->batched;
	row->doorbells += sample->ends_batch;
	row->depth_samples += sample->depth != 0;
	row->depth_sum += sample->depth;
	row->depth_max = MT_MAX(row->depth_max, sample->depth);
	row->serviced += 1 & serviced;
	row->serviced_bytes += bytes & serviced;
	row->service_ns += (uint64_t)sample->service_ns & serviced;
	row->covering += sample->covering;
	row->covered_bytes += sample->covered_bytes;
	if (mt_unlikely(sample->status != MT_STATUS_SUCCESS))
		add_unusual(row, sample);
	if (sample->done_ns != MT_NO_TIME)
		add_period(&row->period, sample);
	for (uint32_t left = intervals; left; left &= left - 1) {
		struct mt_hist *hist = &row->intervals[__builtin_ctz(left)];
		const uint32_t used = hist->used;

		if (!mt_hist_add(hist, sample->intervals_ns[__builtin_ctz(left)]))
			return false;
		if (mt_unlikely(hist->used != used))
			*buckets += hist->used - used;
	}
	return true;
}

bool mt_row_merge(struct mt_stats_row *into, const struct mt_stats_row *from)
{
	if (from->unsized < from->requests)
		widen_sizes(into, from->min_bytes, from->max_bytes);
	into->requests += from->requests;
	into->bytes += from->bytes;
	into->unsized += from->unsized;
	into->failed += from->failed;
	into->flushed += from->flushed;
	into->outstanding += from->outstanding;
	into->lost += from->lost;
	into->flagged += from->flagged;
	into->signaled += from->signaled;
	into->inlined += from->inlined;
	into->fenced += from->fenced;
	into->sges += from->sges;
	into->batched += from->batched;
	into->doorbells += from->doorbells;
	into->depth_samples += from->depth_samples;
	into->depth_sum += from->depth_sum;
	into->depth_max = MT_MAX(into->depth_max, from->depth_max);
	into->serviced += from->serviced;
	into->serviced_bytes += from->serviced_bytes;
	into->service_ns += from->service_ns;
	into->covering += from->covering;
	into->covered_bytes += from->covered_bytes;
	merge_period(&into->period, &from->period);
	merge_tail(&into->period, &from->period);
	for (size_t i = 0; i < MT_INTERVAL_COUNT; i++)
		if (!mt_hist_merge(&into->intervals[i], &from->intervals[i]))
			return false;
	return true;
}

void mt_row_free(struct mt_stats_row *row)
{
	for (size_t i = 0; i < MT_INTERVAL_COUNT; i++)
		mt_hist_free(&row->intervals[i]);
}

/* Without a completion there is nothing to show that the QP was sending at all. */
static bool counts_tail(const struct mt_period *period)
{
	return period->tail_posts && period->requests && !period->unposted;
}

bool mt_row_ends_in_tail(const struct mt_stats_row *row)
{
	return counts_tail(&row->period) && row->period.tail_end_ns > row->period.last_done_ns;
}

static int64_t end_of(const struct mt_stats_row *row)
{
	return mt_row_ends_in_tail(row) ? row->period.tail_end_ns : row->period.last_done_ns;
}

double mt_row_duration_ns(const struct mt_stats_row *row)
{
	const struct mt_period *period = &row->period;
	const int64_t start_ns = period->unposted ? period->first_done_ns : period->first_post_ns;

	if (!period->requests || period->timebase == TIMEBASE_MIXED || end_of(row) <= start_ns)
		return NAN;
	return (double)((uint64_t)end_of(row) - (uint64_t)start_ns);
}

double mt_row_start_ns(const struct mt_stats_row *row)
{
	return (double)end_of(row) - mt_row_duration_ns(row);
}

double mt_row_gbps(const struct mt_stats_row *row)
{
	const struct mt_period *period = &row->period;

	/* A log or a capture may begin in mid-request, which costs the rate little. */
	if (period->unsized > period->requests / 100)
		return NAN;
	return 8 *
	       (double)(period->bytes + (counts_tail(period) ? period->tail_bytes : 0) -
			(period->unposted ? period->lead_bytes : 0)) /
	       mt_row_duration_ns(row);
}

double mt_row_requests_per_s(const struct mt_stats_row *row)
{
	const struct mt_period *period = &row->period;

	return 1e9 *
	       (double)(period->requests + (counts_tail(period) ? period->tail_requests : 0) -
			(period->unposted ? period->lead_requests : 0)) /
	       mt_row_duration_ns(row);
}

double mt_row_mean_depth(const struct mt_stats_row *row)
{
	return row->depth_samples ? (double)row->depth_sum / (double)row->depth_samples : NAN;
}

double mt_row_mean_service_ns(const struct mt_stats_row *row)
{
	return row->serviced ? (double)row->service_ns / (double)row->serviced : NAN;
}

double mt_row_busy_gbps(const struct mt_stats_row *row)
{
	return row->service_ns ? 8 * (double)row->serviced_bytes / (double)row->service_ns : NAN;
}

bool mt_row_is_covering(const struct mt_stats_row *row)
{
	const enum mt_interval latency = mt_row_latency(row);

	/* A QP's or a total's latencies are of its runs as a whole, and so are its own. */
	return row->op != MT_OP_COUNT && latency != MT_INTERVAL_COUNT &&
	       row->covering > row->intervals[latency].count / 2;
}

double mt_row_own_service_ns(const struct mt_stats_row *row)
{
	return mt_row_is_covering(row) ? NAN : mt_row_mean_service_ns(row);
}

enum mt_interval mt_row_latency(const struct mt_stats_row *row)
{
	for (size_t i = 0; i < MT_LATENCY_KINDS; i++)
		if (row->intervals[mt_latency_kinds[i]].count)
			return mt_latency_kinds[i];
	return MT_INTERVAL_COUNT;
}

const char *mt_direction_name(enum mt_direction direction)
{
	static const char *const names[MT_DIRECTION_COUNT] = { "sent", "received", "wire" };

	return names[direction];
}

static const struct {
	const char *name, *text;
} interval_names[MT_INTERVAL_COUNT] = {
	[MT_POST_TO_NIC] = { "post_to_nic", "post to NIC completion" },
	[MT_NIC_TO_POLL] = { "nic_to_poll", "NIC completion to poll" },
	[MT_POST_TO_POLL] = { "post_to_poll", "post to poll" },
	[MT_WIRE_TO_ACK] = { "wire_to_ack", "first packet to acknowledgement" },
	[MT_POST_TO_POST] = { "post_to_post", "gap between posts" },
};

const char *mt_interval_name(enum mt_interval interval)
{
	return interval_names[interval].name;
}

const char *mt_interval_text(enum mt_interval interval)
{
	return interval_names[interval].text;
}

/* A size is exact, unlike a total. */
static struct mt_shown show_size(uint64_t bytes)
{
	struct mt_shown shown;

	if (bytes % 1024 == 0 && (bytes < 1U << 20 || bytes % (1U << 20) == 0))
		return mt_show_bytes((double)bytes);
	snprintf(shown.text, sizeof(shown.text), "%llu B", (unsigned long long)bytes);
	return shown;
}

struct mt_row_label mt_row_size_label(const struct mt_stats_row *row)
{
	struct mt_row_label label = { "unknown" };

	if (row->unsized == row->requests)
		return label;
	if (row->min_bytes == row->max_bytes)
		snprintf(label.text, sizeof(label.text), "%s", show_size(row->min_bytes).text);
	else
		snprintf(label.text, sizeof(label.text), "%s to %s",
			 mt_show_bytes((double)row->min_bytes).text,
			 mt_show_bytes((double)row->max_bytes).text);
	return label;
}

static struct mt_row_label peer_label(const struct mt_origin *own, const struct mt_origin *peer,
				      uint32_t qpn)
{
	struct mt_row_label label = { "" };

	if (peer && peer->rank != MT_NO_RANK)
		snprintf(label.text, sizeof(label.text), "rank %d QP 0x%x", peer->rank, qpn);
	else if (peer && peer != own)
		snprintf(label.text, sizeof(label.text), "%s QP 0x%x", mt_origin_label(peer).text,
			 qpn);
	else if (own && own->method != MT_BY_PCAP && qpn != MT_NO_NUMBER)
		snprintf(label.text, sizeof(label.text), "QP 0x%x", qpn);
	return label;
}

struct mt_row_label mt_row_peer_label(const struct mt_stats_row *row)
{
	return peer_label(row->origin, row->peer, row->peer_qpn);
}

struct mt_row_label mt_connection_label(const struct mt_connection *connection)
{
	const struct mt_queue *peer = mt_connection_peer(connection, MT_PEER_INFERRED);

	if (!connection)
		return peer_label(NULL, NULL, MT_NO_NUMBER);
	return peer_label(connection->queue->origin, peer ? peer->origin : NULL,
			  peer ? peer->number : connection->peer_qpn);
}

struct mt_row_label mt_row_label(const struct mt_stats_row *row, bool where)
{
	struct mt_row_label label = { "all" };
	struct mt_origin_label origin = { "" };
	char life[24] = "";

	if (!row->origin) {
		if (row->op != MT_OP_COUNT)
			snprintf(label.text, sizeof(label.text), "%s %.80s", mt_op_name(row->op),
				 mt_row_size_label(row).text);
		return label;
	}
	if (where)
		origin = mt_origin_label(row->origin);
	if (row->generation)
		snprintf(life, sizeof(life), " #%u", row->generation + 1);
	snprintf(label.text, sizeof(label.text), "%s%sQP 0x%x%s", origin.text,
		 *origin.text ? " " : "", row->qpn, life);
	return label;
}
