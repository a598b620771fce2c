#include "analyze/blame/recount.h"

#include <math.h>

/* Clocks that agree to within this keep a write and the action that follows it in order. */
#define OFFSET_ERROR_NS (15 * MT_NS_PER_US)
/* Writes that were not sampled may be spread over this part of a silence. */
#define UNSAMPLED_DIVISOR 4
/* Samples stand for others as far back as only one in so many is unknown. */
#define UNKNOWN_DIVISOR 16

/* One silence while the writes in it are looked for. */
struct division {
	struct mt_recount *recount;
	struct mt_silence silence;
	int64_t at_ns;
	bool hides_writes; /* some in it were not sampled, which matters unless it ends promptly */
	bool is_blurred; /* the sampled clocks cannot tell whether a write came before its end */
	bool is_unplaced; /* nothing ties a writer's clock to its own, in the traces either */
};

/* What a sample turned out to be. */
struct outcome {
	struct mt_wait wait;
	bool known, unplaced;
};

/* How many of the writes arrived by that time. With sooner, how many may have. */
static size_t writes_by(const struct mt_recount_writer *writer, int64_t at_ns, bool sooner)
{
	size_t low = 0, high = writer->write_count;

	while (low < high) {
		const size_t middle = (low + high) / 2;

		if (writer->writes[middle].arrived_ns <= at_ns)
			low = middle + 1;
		else
			high = middle;
	}
	while (sooner && low < writer->write_count &&
	       writer->writes[low].arrived_ns - writer->writes[low].sooner_ns <= at_ns)
		low++;
	return low;
}

/* The writes between a sampled one and the one before it. */
static struct mt_balance unsampled_before(const struct mt_recount_writer *writer, size_t nth)
{
	const struct mt_write_sample *write = &writer->writes[nth];
	const struct mt_balance before = nth ? write[-1].sent : (struct mt_balance){ 0 };

	return (struct mt_balance){
		.messages = write->sent.messages - before.messages - 1,
		.bulk_bytes = write->sent.bulk_bytes - before.bulk_bytes -
			      (write->bytes >= MT_DATA_BYTES_MIN ? write->bytes : 0),
	};
}

static void count_in(struct mt_silence *silence, struct mt_balance more)
{
	silence->in.messages += more.messages;
	silence->in.bulk_bytes += more.bulk_bytes;
}

static bool add_arrival(struct mt_recount *recount, const struct mt_recount_writer *writer,
			const struct mt_write_sample *write, int64_t offset_ns, uint64_t bytes)
{
	struct mt_arrival *arrival = mt_vec_push(&recount->arrivals);

	if (arrival)
		*arrival = (struct mt_arrival){
			.writer = writer->origin,
			.sequence = recount->arrivals.count,
			.latest_ns = mt_time_shift(write->arrived_ns, offset_ns),
			.bytes = (uint32_t)MT_MIN(bytes, UINT32_MAX),
		};
	return arrival;
}

/* Writes that were not sampled count as before the silence, or else as one with the next. */
static bool add_write(struct division *division, const struct mt_recount_writer *writer, size_t nth,
		      int64_t offset_ns)
{
	const struct mt_write_sample *write = &writer->writes[nth];
	const int64_t start_ns = mt_time_shift(division->silence.start_ns, -offset_ns);
	const int64_t from_ns = nth ? MT_MAX(write[-1].arrived_ns, start_ns) : start_ns;
	struct mt_balance unsampled = unsampled_before(writer, nth);
	bool ok = true;

	division->hides_writes |=
		unsampled.messages &&
		(write->arrived_ns - from_ns) >
			(division->at_ns - division->silence.start_ns) / UNSAMPLED_DIVISOR;
	if (unsampled.bulk_bytes && from_ns > start_ns) {
		ok = add_arrival(division->recount, writer, write, offset_ns, unsampled.bulk_bytes);
		unsampled = (struct mt_balance){ .messages = unsampled.messages - 1 };
	}
	count_in(&division->silence, unsampled);
	return ok && add_arrival(division->recount, writer, write, offset_ns, write->bytes);
}

static bool add_writer(struct division *division, const struct mt_recount_writer *writer)
{
	struct mt_silence *silence = &division->silence;
	const struct mt_host_offset offset =
		mt_host_offset_at(division->recount->offsets, writer->origin,
				  division->recount->rank->origin, division->at_ns);
	const int64_t end_ns = mt_time_shift(division->at_ns, -offset.ns);
	const int64_t slack_ns = offset.ns ? MT_ACK_NS : 0;
	const size_t first = writes_by(writer, mt_time_shift(silence->start_ns, -offset.ns), false);
	const size_t end = MT_MAX(writes_by(writer, end_ns + slack_ns, true), first);
	bool ok = true;

	division->is_unplaced |= !offset.known;
	division->is_blurred |= (offset.error_ns > OFFSET_ERROR_NS &&
				 writes_by(writer, end_ns - offset.error_ns, false) !=
					 writes_by(writer, end_ns + offset.error_ns, true));
	division->hides_writes |=
		end < writer->write_count && unsampled_before(writer, end).messages;
	if (first) {
		count_in(silence, writer->writes[first - 1].sent);
		silence->largest_bytes =
			MT_MAX(silence->largest_bytes, writer->writes[first - 1].bytes);
	}
	silence->answers_writer |= writer->is_answered;
	for (size_t nth = first; ok && nth < end; nth++)
		ok = add_write(division, writer, nth, offset.ns);
	return ok;
}

static int by_arrival(const void *a, const void *b)
{
	const struct mt_arrival *left = a, *right = b;

	if (left->latest_ns != right->latest_ns)
		return left->latest_ns < right->latest_ns ? -1 : 1;
	return (left->sequence > right->sequence) - (left->sequence < right->sequence);
}

/* As the rank's own summary has it. */
static struct mt_wait wait_of(const struct mt_silence_sample *sample)
{
	return (struct mt_wait){ .action = (enum mt_action)sample->action,
				 .at_ns = sample->at_ns,
				 .waited_ns = sample->waited_ns,
				 .own_ns = sample->own_ns,
				 .unanswered_ns = MT_MIN(sample->unanswered_ns, sample->own_ns),
				 .may_be_wait = true };
}

static bool divide(struct mt_recount *recount, const struct mt_silence_sample *sample,
		   struct outcome *outcome)
{
	struct mt_reaction reaction = recount->reaction;
	const struct mt_act act = { .at_ns = sample->at_ns,
				    .ready_ns = mt_time_shift(sample->at_ns, -sample->lay_ns),
				    .bytes = sample->bytes,
				    .action = sample->action };
	struct division division = {
		.recount = recount,
		.silence = { .reaction = &reaction,
			     .start_ns = mt_time_shift(sample->at_ns, -sample->own_ns),
			     .started = true,
			     .answers_writer = sample->answers_writer,
			     .sends_first = true,
			     .in = sample->in,
			     .out = sample->out,
			     .largest_bytes = sample->largest_bytes },
		.at_ns = sample->at_ns,
	};
	struct mt_wait *wait = &outcome->wait;

	recount->arrivals.count = 0;
	for (size_t i = 0; i < recount->writer_count; i++)
		if (!add_writer(&division, &recount->writers[i]))
			return false;
	if (recount->arrivals.count)
		qsort(recount->arrivals.items, recount->arrivals.count, sizeof(struct mt_arrival),
		      by_arrival);
	for (size_t i = 0; i < recount->arrivals.count; i++)
		mt_silence_add(&division.silence, &recount->arrivals.items[i]);
	mt_silence_end(&division.silence, &act, wait);
	wait->waited_ns = mt_time_shift(wait->waited_ns, sample->waited_ns);
	wait->may_be_wait = !wait->prompt && sample->may_be_wait;
	if (!wait->prompt)
		wait->unanswered_ns =
			MT_MIN(MT_MAX(wait->unanswered_ns, sample->unanswered_ns), wait->own_ns);
	outcome->unplaced = division.is_unplaced;
	/* A poll that follows its own CQE promptly is a wait, whatever was written meanwhile. */
	outcome->known =
		(wait->prompt && !wait->peer) || (!division.is_unplaced && !division.is_blurred &&
						  (wait->prompt || !division.hides_writes));
	if (!outcome->known)
		*wait = wait_of(sample);
	return true;
}

static bool add_outcome(const struct mt_recount *recount, const struct outcome *outcome,
			uint64_t times)
{
	const struct mt_wait *wait = &outcome->wait;
	size_t writer = 0;

	while (writer < recount->writer_count && recount->writers[writer].origin != wait->peer)
		writer++;
	if (writer < recount->writer_count)
		mt_rank_add_awaited(recount->writers[writer].figures, mt_waited_ns(wait), times);
	if (!outcome->known && !outcome->unplaced)
		recount->rank->unsampled_ns += (double)wait->own_ns * (double)times;
	return mt_rank_add_waits(recount->rank, wait, times);
}

/* Of the own time that the samples give for the whole range, in square nanoseconds. */
static double sampling_variance(const struct outcome *outcomes, size_t count, uint64_t all)
{
	double sum_ns = 0, shares = 0, squares = 0, variance;

	for (size_t i = 0; i < count; i++) {
		const struct mt_wait *wait = &outcomes[i].wait;
		const double length_ns = (double)wait->waited_ns + (double)wait->own_ns + 1;
		const double share = wait->may_be_own ? 1 :
				     wait->prompt     ? 0 :
							(double)wait->own_ns / length_ns;

		sum_ns += length_ns;
		shares += share;
		squares += share * share;
	}
	variance = squares / (double)count - pow(shares / (double)count, 2);
	/* A few samples say little, even if they agree. */
	variance = fmax(variance, 0.25 / (double)count);
	return pow((double)all * sum_ns / (double)count, 2) * variance / (double)count *
	       (1 - (double)count / (double)all);
}

/*
 * The writers' samples may not reach as far back as these. Returns the first of the longest run of
 * the latest in which nearly all are known, or else the first of the latest.
 */
static size_t first_usable(const struct outcome *outcomes, size_t count)
{
	size_t first = count > 1, unknown = 0;

	for (size_t i = count - 1; i; i--) {
		unknown += !outcomes[i].known;
		if (outcomes[i].known && unknown * UNKNOWN_DIVISOR <= count - i)
			first = i;
	}
	return first;
}

bool mt_recount_range(struct mt_recount *recount, const struct mt_silence_range *range)
{
	struct outcome outcomes[MT_RANGE_SAMPLES_MAX];
	const size_t count = range->sample_count;
	uint64_t left = range->count;
	bool ok = true;
	size_t first;

	if (!count)
		return true;
	for (size_t i = 0; i < count; i++)
		if (!divide(recount, &range->samples[i], &outcomes[i]))
			return false;
	first = first_usable(outcomes, count);
	/* The very first stands for itself alone, and says when they began. */
	if (first && !outcomes[0].known) {
		outcomes[0] = outcomes[first];
		outcomes[0].wait.at_ns = range->samples[0].at_ns;
	}
	if (first) {
		ok = add_outcome(recount, &outcomes[0], 1);
		left--;
	}
	recount->rank->sampling_variance +=
		sampling_variance(outcomes + first, count - first, left);
	for (size_t i = first; ok && i < count; i++) {
		const uint64_t times = left / (count - i);

		ok = add_outcome(recount, &outcomes[i], times);
		left -= times;
	}
	return ok;
}
