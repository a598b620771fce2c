#include "analyze/blame/sampler.h"

#include "analyze/blame/blame.h"
#include "analyze/blame/samples.h"
#include "analyze/blame/strata.h"
#include "analyze/waits/waits.h"
#include "decode/peer_clock.h"

/* Of a process's silences before posts, and before polls; and of each range of lengths. */
#define SILENCES_MAX 288
#define LATEST_SILENCES 95
/* The same for the gaps between writes. A process's connections share them, but each keeps some. */
#define GAPS_MAX 640
#define GAPS_MIN 48
#define LATEST_GAPS 127
/* Its further connections keep fewer of each range, and have wider ranges. */
#define FINE_WRITERS 16

struct gap {
	struct mt_write_sample before, after;
};

struct connection_state {
	struct mt_connection_samples samples; /* its writes are listed only to be saved */
	struct mt_write_sample first, last;
	struct mt_strata gaps;
};

struct process_state {
	struct mt_strata silences[2]; /* before posts, and before polls */
	struct mt_rank_figures rest;
	uint32_t writers; /* connections */
};

struct request_state {
	int64_t earliest_ns, latest_ns; /* of a write's arrival, if booked */
	bool booked;
	bool bare;
};

struct sampler {
	struct mt_analysis analysis;
	const struct mt_figures *figures;
	MT_VEC(struct process_state *) processes; /* by number; NULL where there is none */
	MT_VEC(struct connection_state *) connections; /* by index; the same */
};

/* These two are NULL when out of memory. */
static struct process_state *process_of(struct sampler *sampler, const struct mt_origin *origin)
{
	const struct mt_strata silences = { .item_bytes = sizeof(struct mt_silence_sample),
					    .octave_bits = 2,
					    .latest_max = LATEST_SILENCES };
	struct process_state *process;

	if (!mt_vec_reserve(&sampler->processes, (size_t)origin->process + 1))
		return NULL;
	process = sampler->processes.items[origin->process];
	if (mt_likely(process))
		return process;
	process = mt_memdup(&(struct process_state){ .silences = { silences, silences } },
			    sizeof(*process));
	return sampler->processes.items[origin->process] = process;
}

static void forget_silences(struct process_state *process)
{
	for (size_t i = 0; i < MT_COUNT(process->silences); i++)
		mt_strata_clear(&process->silences[i]);
	mt_rank_forget_waits(&process->rest);
}

static struct connection_state *connection_of(struct sampler *sampler, uint32_t index)
{
	if (!mt_vec_reserve(&sampler->connections, (size_t)index + 1))
		return NULL;
	if (mt_unlikely(!sampler->connections.items[index]))
		sampler->connections.items[index] =
			mt_memdup(&(struct connection_state){ 0 }, sizeof(struct connection_state));
	return sampler->connections.items[index];
}

static struct mt_balance less_one(struct mt_balance balance, uint32_t bytes)
{
	balance.messages--;
	balance.bulk_bytes -= bytes >= MT_DATA_BYTES_MIN ? bytes : 0;
	return balance;
}

/* The part of a silence that the rest of the job may show to be other than it seems here. */
static int64_t open_ns(const struct mt_wait *wait)
{
	const int64_t length_ns = wait->waited_ns + wait->own_ns;

	if (!wait->prompt)
		return wait->own_ns;
	return wait->action == MT_ACTION_POLL && mt_prompt_by_reaction(wait) ? length_ns : 0;
}

static struct mt_silence_sample sample_of(const struct mt_wait *wait)
{
	const struct mt_silence *silence = wait->silence;
	const struct mt_act *act = wait->act;
	const bool is_send = act->action == MT_ACTION_SEND;

	return (struct mt_silence_sample){
		.at_ns = wait->at_ns,
		.waited_ns = wait->waited_ns + wait->own_ns - open_ns(wait),
		.own_ns = open_ns(wait),
		.unanswered_ns = wait->unanswered_ns,
		.lay_ns = act->action == MT_ACTION_POLL ? act->at_ns - act->ready_ns : 0,
		.in = !is_send && act->cause == MT_CAUSE_MESSAGE ?
			      less_one(silence->in, act->bytes) :
			      silence->in,
		.out = is_send ? less_one(silence->out, act->bytes) : silence->out,
		.bytes = act->bytes,
		.largest_bytes = silence->largest_bytes,
		.action = act->action,
		.may_be_wait = wait->may_be_wait,
		.answers_writer = silence->answers_writer,
	};
}

static bool note_waiting(struct sampler *sampler, const struct mt_wait *wait)
{
	struct connection_state *state = connection_of(sampler, wait->act->connection - 1);
	int64_t *sum_ns;

	if (!state)
		return false;
	sum_ns = wait->cause == MT_CAUSE_MESSAGE ? &state->samples.message_waits_ns :
						   &state->samples.completion_waits_ns;
	*sum_ns = mt_time_shift(*sum_ns, mt_time_clamp(mt_waited_ns(wait)));
	return true;
}

/* It comes after blame's own listener, and counts from the same start. */
static int on_wait(void *self, const struct mt_wait *wait, struct mt_error *err)
{
	struct sampler *sampler = self;
	const struct mt_rank_figures *rank = mt_figures_of(sampler->figures, wait->origin);
	struct process_state *process;
	struct mt_silence_sample *sample;

	if (!rank || rank->start_up_sends)
		return 0;
	process = process_of(sampler, wait->origin);
	if (!process || (wait->prompt && wait->act->connection && !note_waiting(sampler, wait)))
		return mt_fail_memory(err);
	if (process->rest.connected_ns != rank->connected_ns) {
		forget_silences(process);
		process->rest.connected_ns = rank->connected_ns;
	}
	if (open_ns(wait) < MT_SAMPLED_NS)
		return mt_rank_add_waits(&process->rest, wait, 1) ? 0 : mt_fail_memory(err);
	sample = mt_strata_add(&process->silences[wait->action == MT_ACTION_POLL], open_ns(wait));
	if (!sample)
		return mt_fail_memory(err);
	*sample = sample_of(wait);
	return 0;
}

static void on_booked(void *self, const struct mt_request *request,
		      const struct mt_arrival *arrival)
{
	struct request_state *state = mt_request_data(self, request);

	state->booked = true;
	state->earliest_ns = arrival->earliest_ns;
	state->latest_ns = arrival->latest_ns;
}

static int start(void *self, struct mt_error *err)
{
	struct sampler *sampler = self;

	sampler->figures = mt_blame_figures(sampler->analysis.used);
	return mt_waits_listen(
		sampler->figures->waits,
		&(struct mt_wait_listener){ .acted = on_wait, .booked = on_booked, .arg = self },
		err);
}

static int on_posted(void *self, const struct mt_request *request, struct mt_error *err)
{
	struct request_state *state = mt_request_data(self, request);

	(void)err;
	state->bare = request->work.op == MT_OP_RECV && request->post_ns != MT_NO_TIME &&
		      request->queue->recvs_pending <= 1;
	return 0;
}

static void add_transfer(struct mt_transfers *transfers, int64_t from_ns, int64_t done_ns,
			 uint64_t bytes)
{
	if (bytes >= MT_DATA_BYTES_MIN && from_ns < done_ns)
		transfers->latest[transfers->count++ % MT_TRANSFERS_KEPT] =
			(struct mt_transfer){ done_ns, done_ns - from_ns, bytes };
}

static void note_completion(const struct sampler *sampler, struct mt_connection_samples *samples,
			    const struct mt_request *request, bool bare)
{
	const struct mt_queue *peer = mt_recorded_peer(request->connection);
	const bool receive = request->work.op == MT_OP_RECV;
	const struct mt_covered_run *run = request->covered;
	const uint64_t bytes = mt_request_bytes(request);
	const struct mt_message_count messages =
		mt_peer_clock_count(sampler->figures->clock, request->connection, receive);

	if (messages.count && !messages.broken && !messages.lossy &&
	    (receive || mt_op_traits(request->work.op) & MT_OP_TAKES_RECV) &&
	    !(peer && mt_same_clock(peer->origin, request->queue->origin)))
		mt_message_times_add(receive ? &samples->received : &samples->sent,
				     (struct mt_timed_message){ messages.count,
								request->complete_ns,
								(uint32_t)bytes });
	samples->data_receives += receive && bytes >= MT_DATA_BYTES_MIN;
	if (bare)
		add_transfer(&samples->bare, request->post_ns, request->complete_ns, bytes);
	if (!run || run->service_ns == MT_NO_TIME || request->work.op == MT_OP_RDMA_READ)
		return;
	/* Where the run's posts were spread out, only the last is known to have kept the link busy.
	 */
	if (run->posting_ns <= run->service_ns / 4)
		add_transfer(&samples->sends, run->start_ns, request->complete_ns, run->bytes);
	else
		add_transfer(&samples->sends, request->post_ns, request->complete_ns, bytes);
}

static struct mt_write_sample write_of(const struct mt_request *request,
				       const struct request_state *booking,
				       const struct mt_write_sample *last)
{
	const uint32_t bytes = (uint32_t)MT_MIN(mt_request_bytes(request), UINT32_MAX);
	struct mt_arrival arrival = { .earliest_ns = booking->earliest_ns,
				      .latest_ns = booking->latest_ns };

	if (request->done_by_ns != MT_NO_TIME)
		mt_arrival_complete(&arrival, request->done_by_ns,
				    request->complete_clock == MT_CLOCK_NIC);
	if (last->sent.messages)
		arrival.latest_ns = MT_MAX(arrival.latest_ns, last->arrived_ns);
	return (struct mt_write_sample){
		.arrived_ns = arrival.latest_ns,
		.sooner_ns = arrival.latest_ns - arrival.earliest_ns,
		.sent = { .messages = last->sent.messages + 1,
			  .bulk_bytes = last->sent.bulk_bytes +
					(bytes >= MT_DATA_BYTES_MIN ? bytes : 0) },
		.bytes = bytes,
	};
}

static bool note_write(struct sampler *sampler, struct connection_state *state,
		       const struct mt_request *request)
{
	const struct mt_write_sample write =
		write_of(request, mt_request_data(&sampler->analysis, request), &state->last);

	if (!state->last.sent.messages) {
		struct process_state *process = process_of(sampler, request->queue->origin);

		if (!process)
			return false;
		state->first = write;
		state->gaps = (struct mt_strata){
			.item_bytes = sizeof(struct gap),
			.octave_bits = process->writers < FINE_WRITERS ? 2 : 0,
			.latest_max =
				process->writers < FINE_WRITERS ? LATEST_GAPS : LATEST_GAPS / 16,
		};
		process->writers++;
	} else if (write.arrived_ns - state->last.arrived_ns >= MT_SAMPLED_NS) {
		struct gap *gap =
			mt_strata_add(&state->gaps, write.arrived_ns - state->last.arrived_ns);

		if (!gap)
			return false;
		*gap = (struct gap){ state->last, write };
	}
	state->last = write;
	return true;
}

static int on_retired(void *self, const struct mt_request *request, struct mt_error *err)
{
	struct sampler *sampler = self;
	const struct request_state *booking = mt_request_data(&sampler->analysis, request);
	struct connection_state *state;

	if (!request->connection || request->connection->peer_qpn == MT_NO_NUMBER ||
	    mt_request_failed(request))
		return 0;
	state = connection_of(sampler, request->connection->index);
	if (!state || (booking->booked && !note_write(sampler, state, request)))
		return mt_fail_memory(err);
	if (request->complete_ns != MT_NO_TIME)
		note_completion(sampler, &state->samples, request, booking->bare);
	return 0;
}

static void release(void *self)
{
	struct sampler *sampler = self;

	for (size_t i = 0; i < sampler->processes.capacity; i++) {
		struct process_state *process = sampler->processes.items[i];

		if (!process)
			continue;
		forget_silences(process);
		free(process);
	}
	for (size_t i = 0; i < sampler->connections.capacity; i++) {
		if (sampler->connections.items[i])
			mt_strata_clear(&sampler->connections.items[i]->gaps);
		free(sampler->connections.items[i]);
	}
	free(sampler->processes.items);
	free(sampler->connections.items);
}

const struct mt_analysis_ops mt_sampler_analysis = {
	.state_bytes = sizeof(struct sampler),
	.request_bytes = sizeof(struct request_state),
	.uses = &mt_blame_analysis,
	.start = start,
	.posted = on_posted,
	.retired = on_retired,
	.release = release,
};

/* NULL if it has had no silence since its start-up. */
static struct process_state *find_process(const struct sampler *sampler,
					  const struct mt_origin *origin)
{
	const struct mt_rank_figures *rank = mt_figures_of(sampler->figures, origin);
	struct process_state *process = origin->process < sampler->processes.capacity ?
						sampler->processes.items[origin->process] :
						NULL;

	return rank && process && process->rest.connected_ns == rank->connected_ns ? process : NULL;
}

struct mt_rank_figures *mt_sampler_rest(const struct mt_analysis *sampler,
					const struct mt_origin *origin)
{
	struct process_state *process = find_process((const struct sampler *)sampler, origin);

	return process ? &process->rest : NULL;
}

static void save_ranges(struct mt_codec *codec, struct mt_strata *silences)
{
	struct mt_silence_range range;

	mt_strata_choose(silences, SILENCES_MAX);
	for (size_t i = 0; i < silences->ranges.count; i++) {
		const struct mt_stratum *stratum = &silences->ranges.items[i];

		range.count = stratum->count;
		range.sample_count = mt_stratum_size(stratum);
		for (size_t j = 0; j < range.sample_count; j++)
			range.samples[j] =
				*(struct mt_silence_sample *)mt_stratum_item(silences, stratum, j);
		mt_code_silence_range(codec, &range);
	}
}

void mt_sampler_save_silences(struct mt_analysis *sampler, const struct mt_origin *origin,
			      struct mt_codec *codec)
{
	struct process_state *process = find_process((struct sampler *)sampler, origin);
	const size_t group = mt_code_begin(codec);

	if (process) {
		mt_code_length(codec,
			       process->silences[0].ranges.count +
				       process->silences[1].ranges.count,
			       SIZE_MAX);
		save_ranges(codec, &process->silences[0]);
		save_ranges(codec, &process->silences[1]);
	}
	mt_code_end(codec, group);
}

static int by_order(const void *a, const void *b)
{
	const struct mt_write_sample *left = a, *right = b;

	return (left->sent.messages > right->sent.messages) -
	       (left->sent.messages < right->sent.messages);
}

/* False when out of memory. */
static bool list_writes(struct connection_state *state, size_t writers,
			struct mt_connection_samples *samples)
{
	struct mt_strata *gaps = &state->gaps;
	struct mt_write_sample *writes;
	size_t count = 2, room = 2;

	mt_strata_choose(gaps, MT_MAX(GAPS_MAX / writers, GAPS_MIN));
	for (size_t i = 0; i < gaps->ranges.count; i++)
		room += 2 * mt_stratum_size(&gaps->ranges.items[i]);
	if (!mt_vec_reserve(&samples->writes, room))
		return false;
	writes = samples->writes.items;
	writes[0] = state->first;
	writes[1] = state->last;
	for (size_t i = 0; i < gaps->ranges.count; i++) {
		for (size_t j = 0; j < mt_stratum_size(&gaps->ranges.items[i]); j++) {
			const struct gap *gap = mt_stratum_item(gaps, &gaps->ranges.items[i], j);

			writes[count++] = gap->before;
			writes[count++] = gap->after;
		}
	}
	qsort(writes, count, sizeof(*writes), by_order);
	for (size_t i = 0; i < count; i++)
		if (!i || by_order(&writes[samples->writes.count - 1], &writes[i]))
			writes[samples->writes.count++] = writes[i];
	return true;
}

void mt_sampler_save_connection(struct mt_analysis *analysis,
				const struct mt_connection *connection, struct mt_codec *codec)
{
	const struct sampler *sampler = (struct sampler *)analysis;
	const struct mt_queue *peer =
		connection->basis >= MT_PEER_RECORDED ? connection->peer : NULL;
	struct connection_state *state = connection->index < sampler->connections.capacity ?
						 sampler->connections.items[connection->index] :
						 NULL;
	struct mt_connection_samples samples =
		state ? state->samples : (struct mt_connection_samples){ 0 };
	const size_t group = mt_code_begin(codec);

	samples.peer_was_read = peer && mt_filter_figures(analysis->filter, peer->origin);
	if (state && state->last.sent.messages)
		mt_codec_got(codec, list_writes(state,
						sampler->processes
							.items[connection->queue->origin->process]
							->writers,
						&samples));
	mt_code_connection_samples(codec, &samples);
	mt_code_end(codec, group);
	free(samples.writes.items);
}
