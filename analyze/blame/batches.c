#include "analyze/blame/batches.h"

#include "analyze/blame/blame.h"
#include "analyze/blame/recount.h"
#include "analyze/waits/waits.h"
#include "base/quantile.h"

/* A link's rate is not its own if this share of its messages found no receive posted. */
#define LACKING_SHARE 0.25
#define FASTER_RATIO 1.05
/* A batch whose idea of a prompt poll is this many times off has its silences divided again. */
#define REACTION_RATIO 1.5

struct joining {
	struct mt_blame_loader *loader;
	struct mt_figures *figures;
	const struct mt_join *join;
	struct mt_host_offsets offsets;
	struct mt_connection_samples near, far; /* room for the two ends of a connection */
	/* The connections whose peer is another process that is loaded, in order of the peers. */
	const struct mt_connection **inbound;
	size_t inbound_count;
	MT_VEC(struct mt_transfer) transfers;
};

static const struct mt_origin *target_of(const struct mt_connection *connection)
{
	return connection->peer->origin;
}

static bool crosses(const struct joining *joining, const struct mt_connection *connection)
{
	const struct mt_kept_process *processes = joining->loader->processes.items;

	return processes[connection->queue->origin->process].batch !=
	       processes[target_of(connection)->process].batch;
}

/* They have been checked, so this fails only when out of memory. connection may be NULL. */
static bool load_samples(const struct joining *joining, const struct mt_connection *connection,
			 struct mt_connection_samples *samples)
{
	const struct mt_kept_group none = { 0 };
	struct mt_codec codec = mt_codec_of(
		connection && connection->index < joining->loader->connections.capacity ?
			&joining->loader->connections.items[connection->index] :
			&none);

	mt_code_connection_samples(&codec, samples);
	free(codec.out.items);
	return !codec.status;
}

static int by_target(const void *a, const void *b)
{
	const struct mt_connection *left = *(const struct mt_connection *const *)a;
	const struct mt_connection *right = *(const struct mt_connection *const *)b;
	const uint64_t first = (uint64_t)target_of(left)->process << 32 | target_of(left)->index;
	const uint64_t second = (uint64_t)target_of(right)->process << 32 | target_of(right)->index;

	if (first != second)
		return first < second ? -1 : 1;
	return (left->index > right->index) - (left->index < right->index);
}

static bool list_inbound(struct joining *joining)
{
	const size_t count = mt_join_connection_count(joining->join);

	joining->inbound = calloc(count + 1, sizeof(void *));
	if (!joining->inbound)
		return false;
	for (size_t i = 0; i < count; i++) {
		const struct mt_connection *connection = mt_join_connection(joining->join, i);
		const struct mt_origin *own = connection->queue->origin;
		const struct mt_queue *peer = mt_recorded_peer(connection);

		if (peer && peer->origin->process != own->process &&
		    mt_figures_of(joining->figures, own) &&
		    mt_figures_of(joining->figures, peer->origin))
			joining->inbound[joining->inbound_count++] = connection;
	}
	qsort(joining->inbound, joining->inbound_count, sizeof(void *), by_target);
	return true;
}

/* A message that came sooner after its receive was posted than the rate allows had been waiting. */
static bool lacked_receives(const struct mt_rate *rate,
			    const struct mt_connection_samples *receiver)
{
	const struct mt_transfers *bare = &receiver->bare;
	const double gbps = mt_rate_gbps(rate);
	double alike = 0, faster = 0;

	for (size_t i = 0; i < MT_MIN(bare->count, MT_TRANSFERS_KEPT); i++) {
		const struct mt_transfer *transfer = &bare->latest[i];

		if (mt_rate_band(transfer->bytes) != rate->band)
			continue;
		alike++;
		faster += (double)transfer->bytes * 8 >
			  gbps * FASTER_RATIO * (double)transfer->length_ns;
	}
	return faster && faster * (double)bare->count >=
				 LACKING_SHARE * alike * (double)receiver->data_receives;
}

/* For a connection between two batches: the clocks, the waits for its peer, and its rates. */
static bool join_ends(struct joining *joining, const struct mt_connection *connection)
{
	const struct mt_origin *origin = connection->queue->origin;
	struct mt_rank_figures *own = mt_figures_of(joining->figures, origin);
	struct mt_rank_figures *peer = mt_figures_of(joining->figures, target_of(connection));
	const struct mt_connection_samples *near = &joining->near, *far = &joining->far;
	const struct mt_connection *reverse = connection->reverse;
	bool lacked = false;

	if (!load_samples(joining, connection, &joining->near) ||
	    !load_samples(joining, reverse && reverse->reverse == connection ? reverse : NULL,
			  &joining->far))
		return false;
	for (uint8_t band = 0; band < MT_RATE_BANDS; band++) {
		struct mt_rate *rate =
			mt_rates_find(&joining->figures->rates, connection, false, band);

		if (rate && lacked_receives(rate, far)) {
			rate->runs = 0;
			lacked = true;
		}
	}
	mt_rank_add_awaited(peer, near->message_waits_ns, 1);
	mt_rank_add_awaited(peer, near->completion_waits_ns, lacked);
	/* Its waits for that peer's writes went to a part that was not chosen, and may be any. */
	if (near->peer_was_read)
		mt_rank_add_awaited(peer, MT_TIME_LIMIT_NS, 1);
	else
		own->time.waited_for_untraced_ns =
			MT_MAX(own->time.waited_for_untraced_ns - near->message_waits_ns, 0);
	return mt_host_offsets_add(&joining->offsets, origin, &near->sent, target_of(connection),
				   &far->received);
}

static int by_start(const void *a, const void *b)
{
	const struct mt_transfer *left = a, *right = b;
	const int64_t first = left->done_ns - left->length_ns,
		      second = right->done_ns - right->length_ns;

	return (first > second) - (first < second);
}

/* Lists them on the target's clock. *since_ns becomes the time from which none is missing. */
static bool add_transfers(struct joining *joining, const struct mt_connection *connection,
			  int64_t *since_ns)
{
	const struct mt_transfers *sends = &joining->near.sends;

	if (!load_samples(joining, connection, &joining->near))
		return false;
	for (size_t i = 0; i < MT_MIN(sends->count, MT_TRANSFERS_KEPT); i++) {
		struct mt_transfer *transfer = mt_vec_push(&joining->transfers);

		if (!transfer)
			return false;
		*transfer = sends->latest[i];
		transfer->done_ns = mt_time_shift(
			transfer->done_ns,
			mt_host_offset_at(&joining->offsets, connection->queue->origin,
					  target_of(connection), transfer->done_ns)
				.ns);
		if (sends->count > MT_TRANSFERS_KEPT && i == sends->count % MT_TRANSFERS_KEPT)
			*since_ns = MT_MAX(*since_ns, transfer->done_ns - transfer->length_ns);
	}
	return true;
}

/* How fast all its peers together sent to one NIC, by the last messages of each. */
static bool measure_inbound(struct joining *joining, size_t first, size_t end)
{
	int64_t since_ns = MT_NO_TIME, until_ns = MT_NO_TIME;
	double bytes = 0, sum_ns = 0;

	joining->transfers.count = 0;
	for (size_t i = first; i < end; i++)
		if (!add_transfers(joining, joining->inbound[i], &since_ns))
			return false;
	if (!joining->transfers.count)
		return true;
	qsort(joining->transfers.items, joining->transfers.count, sizeof(struct mt_transfer),
	      by_start);
	for (size_t i = 0; i < joining->transfers.count; i++) {
		const struct mt_transfer *transfer = &joining->transfers.items[i];
		const int64_t from_ns = MT_MAX(transfer->done_ns - transfer->length_ns, since_ns);

		if (transfer->done_ns <= from_ns)
			continue;
		bytes += (double)transfer->bytes * (double)(transfer->done_ns - from_ns) /
			 (double)transfer->length_ns;
		sum_ns += (double)MT_MAX(transfer->done_ns - MT_MAX(from_ns, until_ns), 0);
		until_ns = MT_MAX(until_ns, transfer->done_ns);
	}
	return mt_rates_set_inbound(&joining->figures->rates, target_of(joining->inbound[first]),
				    bytes, sum_ns);
}

static bool measure_all_inbound(struct joining *joining)
{
	const struct mt_connection **inbound = joining->inbound;
	bool ok = true;

	for (size_t first = 0, end = 0; ok && first < joining->inbound_count; first = end) {
		bool crossed = false;

		for (; end < joining->inbound_count &&
		       target_of(inbound[end]) == target_of(inbound[first]);
		     end++)
			crossed |= crosses(joining, inbound[end]);
		ok = !crossed || measure_inbound(joining, first, end);
	}
	return ok;
}

static uint64_t bulk_bytes_of(const struct mt_figures *figures,
			      const struct mt_connection *connection)
{
	return connection && connection->index < figures->traffic.capacity ?
		       figures->traffic.items[connection->index].bulk_bytes :
		       0;
}

/* writer->write_count stays 0 if the connection has no writes that its target did not see. */
static bool load_writer(const struct joining *joining, const struct mt_connection *connection,
			struct mt_recount_writer *writer)
{
	struct mt_connection_samples samples = { 0 };
	const bool ok =
		!crosses(joining, connection) || load_samples(joining, connection, &samples);

	*writer = (struct mt_recount_writer){
		.origin = connection->queue->origin,
		.figures = mt_figures_of(joining->figures, connection->queue->origin),
		.writes = samples.writes.items,
		.write_count = samples.writes.count,
		.is_answered = bulk_bytes_of(joining->figures, connection) &&
			       bulk_bytes_of(joining->figures, connection->reverse),
	};
	return ok;
}

static bool recount_silences(struct mt_recount *recount, const struct mt_kept_process *kept)
{
	struct mt_codec codec = mt_codec_of(&kept->silences);
	struct mt_silence_range range = { 0 };
	bool ok = mt_blame_load_account(recount->rank, &kept->rest);

	recount->rank->is_recounted = true;
	recount->rank->brief_ns = recount->writer_count ? (double)recount->rank->time.own_ns : 0;
	for (size_t left = mt_code_length(&codec, 0, SIZE_MAX); ok && left; left--) {
		mt_code_silence_range(&codec, &range);
		ok = mt_recount_range(recount, &range);
	}
	free(codec.out.items);
	return ok && !codec.status;
}

static bool reacts_otherwise(const struct mt_reaction *batch, const struct mt_reaction *job)
{
	const double ratio =
		(double)mt_reaction_prompt_ns(batch) / (double)mt_reaction_prompt_ns(job);

	return ratio > REACTION_RATIO || ratio * REACTION_RATIO < 1;
}

/* Gives a rank its time account. The connections to it are those from first to end. */
static bool account_for(struct joining *joining, struct mt_rank_figures *rank, size_t first,
			size_t end)
{
	struct mt_kept_process *kept = &joining->loader->processes.items[rank->origin->process];
	struct mt_recount_writer *writers = calloc(end - first + 1, sizeof(*writers));
	struct mt_recount recount = { .rank = rank,
				      .writers = writers,
				      .offsets = &joining->offsets,
				      .reaction = *mt_waits_reaction(joining->figures->waits) };
	bool ok = writers;

	for (size_t i = first; ok && i < end; i++) {
		ok = load_writer(joining, joining->inbound[i], &writers[recount.writer_count]);
		mt_kept_group_free(&joining->loader->connections.items[joining->inbound[i]->index]);
		recount.writer_count += writers[recount.writer_count].writes != NULL;
	}
	if (ok)
		ok = recount.writer_count || reacts_otherwise(&kept->reaction, &recount.reaction) ?
			     recount_silences(&recount, kept) :
			     mt_blame_load_account(rank, &kept->account);
	for (size_t i = 0; i < recount.writer_count; i++)
		free(writers[i].writes);
	free(writers);
	free(recount.arrivals.items);
	mt_kept_process_free(kept);
	return ok;
}

/* The median of the batches' own, with each process counting once. */
static bool find_reaction(const struct joining *joining)
{
	const struct mt_blame_loader *loader = joining->loader;
	struct mt_reaction *reaction = mt_waits_reaction(joining->figures->waits);
	double *medians_ns = calloc(loader->processes.capacity + 1, sizeof(*medians_ns));
	size_t count = 0;

	if (!medians_ns)
		return false;
	for (size_t i = 0; i < loader->processes.capacity; i++)
		if (loader->processes.items[i].reaction.samples)
			medians_ns[count++] = loader->processes.items[i].reaction.median_ns;
	if (count)
		*reaction = (struct mt_reaction){ mt_quantile(medians_ns, count, 0.5), UINT32_MAX };
	free(medians_ns);
	return true;
}

bool mt_blame_join_batches(struct mt_blame_loader *loader)
{
	struct joining joining = { .loader = loader,
				   .figures = mt_blame_figures(loader->analysis),
				   .join = loader->analysis->join };
	bool ok;

	if (!joining.figures->ranks.capacity)
		return true;
	ok = find_reaction(&joining) && list_inbound(&joining);
	for (size_t i = 0; ok && i < joining.inbound_count; i++)
		ok = !crosses(&joining, joining.inbound[i]) ||
		     join_ends(&joining, joining.inbound[i]);
	mt_host_offsets_sort(&joining.offsets);
	ok = ok && measure_all_inbound(&joining);
	for (size_t i = 0, first = 0, end = 0; ok && i < joining.figures->ranks.capacity;
	     i++, first = end) {
		while (end < joining.inbound_count && target_of(joining.inbound[end])->process == i)
			end++;
		ok = !joining.figures->ranks.items[i] ||
		     account_for(&joining, joining.figures->ranks.items[i], first, end);
	}
	mt_host_offsets_free(&joining.offsets);
	free(joining.near.writes.items);
	free(joining.far.writes.items);
	free(joining.inbound);
	free(joining.transfers.items);
	return ok;
}
