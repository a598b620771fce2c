#include "analyze/blame/stored.h"

#include "analyze/blame/blame.h"
#include "analyze/blame/sampler.h"
#include "analyze/blame/samples.h"
#include "analyze/waits/waits.h"
#include "decode/peer_clock.h"

/* Rates are kept in kbit/s. */
#define KBPS_PER_GBPS 1e6
#define KBPS_MAX (UINT64_C(1) << 50)

static void code_activity(struct mt_codec *codec, const struct mt_part *part,
			  struct mt_rank_figures *rank)
{
	const size_t group = mt_code_begin(codec);
	struct mt_activity *activity = &rank->activity;

	rank->origin = mt_code_origin(codec, part, rank->origin);
	MT_CODE_TIMES(codec, &activity->first_ns, &activity->last_ns, &activity->last_send_ns,
		      &activity->seen_until_ns, &activity->noted_until_ns,
		      &activity->polled_until_ns, &activity->hole_from_ns, &activity->closed_ns,
		      &activity->polling_since_ns, &rank->connected_ns);
	MT_CODE_LENGTHS_NS(codec, &activity->hole_ns, &activity->longest_silence_ns,
			   &activity->longest_polled_ns);
	MT_CODE_COUNTS(codec, &activity->sends, &activity->polls);
	MT_CODE(codec, activity->live_qps, UINT32_MAX);
	MT_CODE(codec, activity->failed_status, UINT8_MAX);
	activity->failed_connection = mt_code_connection(codec, part, activity->failed_connection);
	MT_CODE_FLAGS(codec, &activity->flushed, &activity->has_channel,
		      &activity->has_uncounted_polls, &activity->has_protocol_sends);
	MT_CODE(codec, activity->last_sort, MT_COUNT(activity->sends_by_sort) - 1);
	for (size_t i = 0; i < MT_COUNT(activity->sends_by_sort); i++)
		MT_CODE(codec, activity->sends_by_sort[i], UINT32_MAX);
	mt_code_end(codec, group);
}

static void code_octave(struct mt_codec *codec, struct mt_length_octave *octave, size_t nth)
{
	int64_t previous_ns = 0;

	for (struct mt_length_bucket *bucket = octave->buckets;
	     bucket < octave->buckets + MT_BUCKETS_PER_OCTAVE; bucket++) {
		MT_CODE(codec, bucket->count, MT_CODED_COUNT_MAX >> 16);
		if (!bucket->count)
			continue;
		bucket->sum_ns = mt_code_sum(codec, bucket->sum_ns);
		bucket->first_ns = mt_code_step(codec, bucket->first_ns, &previous_ns);
		bucket->last_ns = mt_code_step(codec, bucket->last_ns, &previous_ns);
		mt_codec_check(codec, bucket->sum_ns >= (double)bucket->count);
	}
	octave->count = mt_code_length(codec, octave->count,
				       nth < MT_TIMED_OCTAVE_MIN ? 0 : MT_RECENT_STRETCHES);
	for (struct mt_stretch *stretch = octave->recent; stretch < octave->recent + octave->count;
	     stretch++) {
		stretch->start_ns = mt_code_step(codec, stretch->start_ns, &previous_ns);
		MT_CODE_LENGTHS_NS(codec, &stretch->length_ns);
	}
}

static void code_lengths(struct mt_codec *codec, struct mt_lengths *lengths)
{
	for (size_t i = 0; i < MT_LENGTH_OCTAVES; i++) {
		if (!mt_code_number(codec, lengths->octaves[i] != NULL, 1))
			continue;
		if (codec->loading)
			lengths->octaves[i] = mt_length_octave_new(i);
		if (mt_codec_got(codec, lengths->octaves[i]))
			code_octave(codec, lengths->octaves[i], i);
	}
}

static void code_account(struct mt_codec *codec, struct mt_rank_figures *rank)
{
	struct mt_time_account *time = &rank->time;

	MT_CODE_LENGTHS_NS(codec, &time->own_ns, &time->waited_ns, &time->unanswered_ns,
			   &time->sure_ns, &time->may_be_wait_ns);
	for (size_t kind = 0; kind < MT_STRETCH_KINDS; kind++)
		code_lengths(codec, &rank->stretches[kind]);
}

static void code_incident(struct mt_codec *codec, const struct mt_part *part,
			  struct mt_incident *incident)
{
	mt_code_request_ref(codec, part, &incident->cause);
	MT_CODE_TIMES(codec, &incident->at_ns);
	MT_CODE_LENGTHS_NS(codec, &incident->length_ns, &incident->longest_wait_ns);
	MT_CODE_COUNTS(codec, &incident->victims);
	MT_CODE_FLAGS(codec, &incident->shared_qp);
}

/* They are saved closed. */
static void code_incidents(struct mt_codec *codec, const struct mt_part *part,
			   struct mt_incidents **place)
{
	struct mt_incidents incidents =
		*place ? mt_incidents_closed(*place) : (struct mt_incidents){ 0 };
	size_t count = 0;

	while (count < MT_INCIDENTS_KEPT && incidents.worst[count].cause.origin)
		count++;
	count = mt_code_length(codec, count, MT_INCIDENTS_KEPT);
	if (!count)
		return;
	for (size_t i = 0; i < count; i++)
		code_incident(codec, part, &incidents.worst[i]);
	MT_CODE_COUNTS(codec, &incidents.count, &incidents.victims);
	incidents.length_ns = mt_code_sum(codec, incidents.length_ns);
	incidents.longest_waits_ns = mt_code_sum(codec, incidents.longest_waits_ns);
	MT_CODE_TIMES(codec, &incidents.first_ns, &incidents.last_ns);
	if (!codec->loading || codec->status)
		return;
	*place = mt_memdup(&incidents, sizeof(incidents));
	mt_codec_got(codec, *place);
}

static void code_victims(struct mt_codec *codec, const struct mt_part *part,
			 struct mt_victims *victims)
{
	const size_t count = mt_code_length(codec, victims->kinds.count, MT_REQUEST_KINDS_MAX);

	if (!mt_codec_got(codec, mt_vec_reserve(&victims->kinds, count)))
		return;
	victims->kinds.count = count;
	for (size_t i = 0; i < count; i++) {
		struct mt_request_kind *kind = &victims->kinds.items[i];
		const size_t group = mt_code_begin(codec);

		MT_CODE(codec, kind->op, MT_OP_COUNT - 1);
		MT_CODE(codec, kind->size_bits, 64);
		MT_CODE(codec, kind->qpn, UINT32_MAX);
		MT_CODE_COUNTS(codec, &kind->count, &kind->bytes, &kind->free_count);
		kind->free_latency_ns = mt_code_sum(codec, kind->free_latency_ns);
		code_incidents(codec, part, &kind->queued);
		code_incidents(codec, part, &kind->unpolled);
		mt_code_end(codec, group);
	}
}

static void code_rate(struct mt_codec *codec, struct mt_rate *rate)
{
	MT_CODE_COUNTS(codec, &rate->runs);
	if (!rate->runs)
		return;
	MT_CODE_COUNTS(codec, &rate->first_runs, &rate->polled_runs);
	rate->measured_bytes = mt_code_sum(codec, rate->measured_bytes);
	rate->busy_ns = mt_code_sum(codec, rate->busy_ns);
	mt_codec_check(codec, !codec->loading || rate->measured_bytes >= (double)rate->runs);
	for (size_t i = 0; i < MT_MIN(rate->runs, MT_RATE_SAMPLES); i++) {
		const double kbps = MT_MIN(rate->gbps[i] * KBPS_PER_GBPS + 0.5, (double)KBPS_MAX);
		const uint64_t coded = mt_code_number(codec, (uint64_t)kbps, KBPS_MAX);

		rate->gbps[i] = (float)((double)MT_MAX(coded, 1) / KBPS_PER_GBPS);
	}
}

static void code_rates(struct mt_codec *codec, struct mt_rates *rates,
		       const struct mt_connection *connection)
{
	for (uint8_t nth = 0; nth < 2 * MT_RATE_BANDS; nth++) {
		struct mt_rate like = { .connection = connection,
					.reads = nth & 1,
					.band = nth / 2 };
		struct mt_rate *rate = mt_rates_find(rates, connection, like.reads, like.band);

		code_rate(codec, rate ? rate : &like);
		if (codec->loading && like.runs)
			mt_codec_got(codec, mt_rates_add(rates, &like));
	}
}

static void code_connection(struct mt_codec *codec, struct mt_figures *figures,
			    const struct mt_connection *connection)
{
	const size_t group = mt_code_begin(codec);
	struct mt_traffic *traffic;

	if (!mt_codec_got(codec, mt_vec_reserve(&figures->traffic, (size_t)connection->index + 1)))
		return;
	traffic = &figures->traffic.items[connection->index];
	for (int received = 0; received < 2; received++) {
		struct mt_message_count messages =
			mt_peer_clock_count(figures->clock, connection, received);

		MT_CODE_COUNTS(codec, &messages.count);
		MT_CODE_FLAGS(codec, &messages.broken, &messages.lossy);
		if (codec->loading)
			mt_codec_got(codec, mt_peer_clock_set_count(figures->clock, connection,
								    received, messages));
	}
	code_rates(codec, &figures->rates, connection);
	MT_CODE_COUNTS(codec, &traffic->messages, &traffic->bulk_bytes, &traffic->silent_writes,
		       &traffic->needing_receives, &traffic->received);
	MT_CODE_TIMES(codec, &traffic->last_ns);
	mt_code_end(codec, group);
}

static void code_inbound(struct mt_codec *codec, struct mt_rates *rates,
			 const struct mt_origin *origin)
{
	const struct mt_nic_rates *own = mt_rates_of(rates, origin);
	const double bytes = mt_code_sum(codec, own ? own->inbound.bytes : 0);
	const double sum_ns = mt_code_sum(codec, own ? own->inbound.sum_ns : 0);

	if (codec->loading && bytes)
		mt_codec_got(codec, mt_rates_set_inbound(rates, origin, bytes, sum_ns));
}

/* All of a process but its time account, its samples and its connections. */
static void code_rank(struct mt_codec *codec, const struct mt_part *part,
		      struct mt_figures *figures, struct mt_rank_figures *rank,
		      struct mt_reaction *reaction)
{
	code_activity(codec, part, rank);
	reaction->median_ns = mt_code_sum(codec, reaction->median_ns);
	MT_CODE_COUNTS(codec, &reaction->samples);
	MT_CODE_LENGTHS_NS(codec, &rank->time.awaited_ns, &rank->time.waited_for_untraced_ns);
	code_victims(codec, part, &rank->victims);
	for (size_t i = 0; i < part->origins.count; i++)
		code_inbound(codec, &figures->rates, part->origins.items[i]);
	for (size_t i = 0; i < part->queues.count; i++) {
		const uint32_t index = part->queues.items[i]->index;

		if (mt_codec_got(codec, mt_vec_reserve(&figures->open_receives, (size_t)index + 1)))
			MT_CODE(codec, figures->open_receives.items[index], UINT32_MAX);
	}
}

static void save_account(struct mt_codec *codec, struct mt_rank_figures *rank)
{
	const size_t group = mt_code_begin(codec);

	if (rank)
		code_account(codec, rank);
	mt_code_end(codec, group);
}

void mt_blame_save(struct mt_analysis *sampler, const struct mt_part *part, struct mt_codec *codec)
{
	struct mt_figures *figures = mt_blame_figures(sampler->used);
	const struct mt_origin *origin = part->origins.items[0];
	struct mt_rank_figures *rank = mt_figures_of(figures, origin);
	const size_t group = mt_code_begin(codec);

	if (mt_code_number(codec, rank != NULL, 1) && rank) {
		code_rank(codec, part, figures, rank, mt_waits_reaction(figures->waits));
		save_account(codec, rank);
		save_account(codec, mt_sampler_rest(sampler, origin));
		mt_sampler_save_silences(sampler, origin, codec);
		for (size_t i = 0; i < part->connections.count; i++) {
			code_connection(codec, figures, part->connections.items[i]);
			mt_sampler_save_connection(sampler, part->connections.items[i], codec);
		}
	}
	mt_code_end(codec, group);
}

/* These two keep a group for later, once they have seen that it can be loaded. */
static void keep_account(struct mt_codec *codec, struct mt_kept_group *kept)
{
	struct mt_codec trial = mt_code_keep(codec, kept);
	struct mt_rank_figures rank = { 0 };

	code_account(&trial, &rank);
	mt_rank_forget_waits(&rank);
	codec->status = codec->status ? codec->status : trial.status;
}

static void keep_samples(struct mt_codec *codec, struct mt_kept_group *kept, bool of_connection)
{
	struct mt_codec trial = mt_code_keep(codec, kept);
	struct mt_connection_samples samples = { 0 };
	struct mt_silence_range range = { 0 };

	if (of_connection)
		mt_code_connection_samples(&trial, &samples);
	for (size_t left = of_connection ? 0 : mt_code_length(&trial, 0, SIZE_MAX); left; left--)
		mt_code_silence_range(&trial, &range);
	free(samples.writes.items);
	codec->status = codec->status ? codec->status : trial.status;
}

/* Whether the times of a rank that has acted are those that judging relies on. */
static bool is_sound(const struct mt_rank_figures *rank)
{
	const struct mt_activity *activity = &rank->activity;

	return rank->origin &&
	       (activity->last_ns == MT_NO_TIME ? activity->first_ns == MT_NO_TIME :
						  activity->seen_until_ns != MT_NO_TIME);
}

static void load_process(struct mt_blame_loader *loader, const struct mt_part *part,
			 struct mt_kept_process *kept, struct mt_codec *codec)
{
	const struct mt_analysis *analysis = loader->analysis;
	struct mt_figures *figures = mt_blame_figures(analysis);
	struct mt_rank_figures *rank = mt_figures_add(figures, part->origins.items[0]);

	if (!mt_codec_got(codec, rank && mt_vec_reserve(&loader->connections,
							mt_join_connection_count(analysis->join))))
		return;
	code_rank(codec, part, figures, rank, &kept->reaction);
	rank->process = part->process;
	mt_codec_check(codec, is_sound(rank));
	keep_account(codec, &kept->account);
	keep_account(codec, &kept->rest);
	keep_samples(codec, &kept->silences, false);
	for (size_t i = 0; i < part->connections.count && !codec->status; i++) {
		const struct mt_connection *connection = part->connections.items[i];

		if (mt_filter_figures(analysis->filter, connection->queue->origin)) {
			code_connection(codec, figures, connection);
			keep_samples(codec, &loader->connections.items[connection->index], true);
		} else {
			mt_code_skip(codec);
			mt_code_skip(codec);
		}
	}
}

/* With --nic, a process that has no such NIC is left out. */
static bool is_selected(const struct mt_filter *filter, const struct mt_part *part)
{
	for (size_t i = 0; filter && i < part->origins.count; i++)
		if (mt_filter_origin(filter, part->origins.items[i]))
			return true;
	return !filter;
}

void mt_blame_load(struct mt_blame_loader *loader, const struct mt_part *part, uint64_t batch,
		   struct mt_codec *codec)
{
	const struct mt_origin *origin = part->origins.items[0];
	const size_t group = mt_code_begin(codec);

	if (is_selected(loader->analysis->filter, part) &&
	    mt_blame_takes(loader->analysis, origin) && mt_code_number(codec, 0, 1) &&
	    mt_codec_got(codec, mt_vec_reserve(&loader->processes, (size_t)origin->process + 1))) {
		loader->processes.items[origin->process].batch = batch;
		load_process(loader, part, &loader->processes.items[origin->process], codec);
	}
	mt_code_end(codec, group);
}

bool mt_blame_load_account(struct mt_rank_figures *rank, const struct mt_kept_group *account)
{
	struct mt_codec codec = mt_codec_of(account);

	code_account(&codec, rank);
	free(codec.out.items);
	return !codec.status;
}

void mt_kept_process_free(struct mt_kept_process *process)
{
	mt_kept_group_free(&process->account);
	mt_kept_group_free(&process->rest);
	mt_kept_group_free(&process->silences);
}

void mt_blame_loader_free(struct mt_blame_loader *loader)
{
	for (size_t i = 0; i < loader->processes.capacity; i++)
		mt_kept_process_free(&loader->processes.items[i]);
	for (size_t i = 0; i < loader->connections.capacity; i++)
		mt_kept_group_free(&loader->connections.items[i]);
	free(loader->processes.items);
	free(loader->connections.items);
}
