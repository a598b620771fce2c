/*
 * A process that waits and one that computes are equally silent. What tells them apart is how the
 * silence ends: one that waited acts as soon as its input has come.
 */
#include "analyze/waits/silence.h"

/*
 * An action is prompt within this time of an input, within this many times the usual reaction, or
 * within this part of the silence.
 */
#define PROMPT_NS (20 * MT_NS_PER_US)
#define PROMPT_REACTIONS 3
#define PROMPT_DIVISOR 8
/* A process that is this many messages ahead takes in more than it sends, by its role. */
#define BACKLOG_MESSAGES 32
#define DOUBTFUL_ACTS 16

static void count(struct mt_silence *silence, struct mt_balance *balance, uint32_t bytes)
{
	balance->messages++;
	balance->bulk_bytes += bytes >= MT_DATA_BYTES_MIN ? bytes : 0;
	silence->largest_bytes = MT_MAX(silence->largest_bytes, bytes);
}

static bool is_ahead(uint64_t in, uint64_t out, uint64_t unit)
{
	return in >= out && in - out <= BACKLOG_MESSAGES * unit;
}

/*
 * Whether the process could not go on without this write, even if it does not act on it at once.
 * In a collective each rank takes in what it sends, so one that has done so lacks nothing.
 */
static bool is_needed(const struct mt_silence *silence, const struct mt_arrival *arrival)
{
	const struct mt_balance *in = &silence->in, *out = &silence->out;

	if (arrival->bytes >= MT_DATA_BYTES_MIN)
		return !is_ahead(in->bulk_bytes, out->bulk_bytes, silence->largest_bytes);
	if (!in->bulk_bytes)
		return !is_ahead(in->messages, out->messages, 1);
	/* The flag that says that needed data is there. */
	return silence->needed.writer == arrival->writer && !silence->has_unneeded &&
	       silence->needed.bytes >= MT_DATA_BYTES_MIN;
}

/* Looks for data, its flag and more data from one writer, none of which the process needed. */
static void note_surplus(struct mt_silence *silence, const struct mt_arrival *arrival)
{
	const bool same = silence->surplus_writer == arrival->writer;

	if (!silence->has_unneeded) {
		silence->unneeded_ns = arrival->latest_ns;
		silence->has_unneeded = true;
	}
	if (arrival->bytes < MT_DATA_BYTES_MIN) {
		silence->surplus_flagged |= same;
	} else if (same) {
		silence->piled_up |= silence->surplus_flagged;
	} else if (!silence->piled_up) {
		silence->surplus_writer = arrival->writer;
		silence->surplus_flagged = false;
	}
}

static void forget_surplus(struct mt_silence *silence)
{
	silence->has_unneeded = silence->surplus_flagged = silence->piled_up = false;
	silence->surplus_writer = NULL;
}

void mt_silence_add(struct mt_silence *silence, const struct mt_arrival *arrival)
{
	if (arrival->bytes >= MT_DATA_BYTES_MIN)
		silence->data_writer = arrival->writer;
	if (arrival->unplaced)
		silence->doubtful_acts = DOUBTFUL_ACTS;
	if (arrival->latest_ns > silence->start_ns) {
		if (is_needed(silence, arrival)) {
			silence->needed = *arrival;
			forget_surplus(silence);
		} else {
			note_surplus(silence, arrival);
		}
		if (!silence->last.writer || arrival->latest_ns >= silence->last.latest_ns)
			silence->last = *arrival;
	}
	count(silence, &silence->in, arrival->bytes);
}

/* A step towards the median, and a smaller one the more samples there have been. */
static void note_reaction(struct mt_reaction *reaction, int64_t lag_ns)
{
	const double step = 1 + 1 / MT_MIN(2 + (double)reaction->samples / 4, 64);

	if (!reaction->samples++)
		reaction->median_ns = MT_MIN((double)lag_ns, 10 * PROMPT_NS) + 1;
	else if ((double)lag_ns > reaction->median_ns)
		reaction->median_ns *= step;
	else
		reaction->median_ns = MT_MAX(reaction->median_ns / step, 1);
}

int64_t mt_reaction_prompt_ns(const struct mt_reaction *reaction)
{
	return MT_MAX(PROMPT_NS, (int64_t)(MT_MIN(reaction->median_ns, 1e9) * PROMPT_REACTIONS));
}

static bool is_prompt(const struct mt_silence *silence, int64_t input_ns, int64_t at_ns)
{
	return at_ns - input_ns <= MT_MAX(mt_reaction_prompt_ns(silence->reaction),
					  (at_ns - silence->start_ns) / PROMPT_DIVISOR);
}

bool mt_prompt_by_reaction(const struct mt_wait *wait)
{
	const int64_t lay_ns = wait->at_ns - wait->act->ready_ns;

	return lay_ns > MT_MAX(PROMPT_NS, (wait->waited_ns + wait->own_ns) / PROMPT_DIVISOR) &&
	       lay_ns <= mt_reaction_prompt_ns(wait->silence->reaction);
}

/*
 * Data that comes one way, as in a ring, may come ahead of need and so be recent by chance. A rank
 * that lets whole messages pile up is not waiting for the latest, and one that usually sends before
 * it receives must follow it closely.
 */
static bool follows_last_write(const struct mt_silence *silence, int64_t at_ns)
{
	const bool surplus = silence->surplus_writer && !silence->answers_writer;

	if (!silence->last.writer || (surplus && silence->piled_up))
		return false;
	if (surplus && silence->sends_first)
		return at_ns - silence->last.latest_ns <=
		       mt_reaction_prompt_ns(silence->reaction) / 2;
	/* In an all-to-all, a quick peer's next message may come as the rank finishes computing. */
	if (silence->surplus_writer && silence->sends_first)
		return at_ns - silence->last.latest_ns <= mt_reaction_prompt_ns(silence->reaction);
	return is_prompt(silence, silence->last.latest_ns, at_ns);
}

/* Returns when the wait ended. */
static int64_t wait_for_write(const struct mt_arrival *write, struct mt_wait *wait)
{
	wait->peer = write->writer;
	if (wait->action != MT_ACTION_POLL) {
		wait->cause = MT_CAUSE_WRITE;
		wait->cause_sequence = write->sequence;
	}
	return write->latest_ns;
}

static void divide(const struct mt_silence *silence, const struct mt_act *act, struct mt_wait *wait)
{
	const bool poll = act->action == MT_ACTION_POLL;
	int64_t released_ns = silence->start_ns, unanswered_from_ns = act->at_ns;

	/* Only a completion that came well into a silence shows how soon a waiter reacts. */
	if (poll && act->ready_ns < act->at_ns && act->ready_ns > silence->start_ns + PROMPT_NS)
		note_reaction(silence->reaction, act->at_ns - act->ready_ns);
	wait->prompt = true;
	if (poll && is_prompt(silence, act->ready_ns, act->at_ns)) {
		released_ns = act->ready_ns;
		wait->peer = act->peer;
	} else if (follows_last_write(silence, act->at_ns)) {
		released_ns = wait_for_write(&silence->last, wait);
		wait->may_be_own = !poll && act->bytes < MT_DATA_BYTES_MIN &&
				   silence->last.bytes < MT_DATA_BYTES_MIN &&
				   !silence->needed.writer;
	} else {
		wait->prompt = false;
		if (silence->needed.writer)
			released_ns = wait_for_write(&silence->needed, wait);
		if (silence->has_unneeded)
			unanswered_from_ns = silence->unneeded_ns;
		if (poll)
			unanswered_from_ns = MT_MIN(unanswered_from_ns, act->ready_ns);
		wait->may_be_wait = silence->doubtful_acts;
	}
	released_ns = MT_MIN(MT_MAX(released_ns, silence->start_ns), act->at_ns);
	wait->waited_ns = released_ns - silence->start_ns;
	wait->own_ns = act->at_ns - released_ns;
	wait->unanswered_ns = MT_MIN(MT_MAX(act->at_ns - unanswered_from_ns, 0), wait->own_ns);
}

void mt_silence_end(struct mt_silence *silence, const struct mt_act *act, struct mt_wait *wait)
{
	if (act->action == MT_ACTION_POLL) {
		silence->polled_cause = (enum mt_wait_cause)act->cause;
		silence->polled_sequence = act->sequence;
	}
	*wait = (struct mt_wait){
		.origin = act->origin,
		.act = act,
		.silence = silence,
		.sequence = act->sequence,
		.action = (enum mt_action)act->action,
		.at_ns = act->at_ns,
		.cause = silence->polled_cause,
		.cause_sequence = silence->polled_cause ? silence->polled_sequence : 0,
	};
	if (silence->started && !act->after_break && act->at_ns >= silence->start_ns)
		divide(silence, act, wait);
	else if (silence->last.writer)
		wait_for_write(&silence->last, wait);

	/* A write that a receive's post followed is also what the next send needed. */
	if (wait->cause == MT_CAUSE_WRITE) {
		silence->polled_cause = MT_CAUSE_WRITE;
		silence->polled_sequence = wait->cause_sequence;
	}
	if (act->action == MT_ACTION_SEND) {
		silence->polled_cause = MT_CAUSE_PROGRAM;
		if (act->bytes >= MT_DATA_BYTES_MIN) {
			silence->answers_writer |= act->peer && act->peer == silence->data_writer;
			silence->sends_first |= silence->in.bulk_bytes <= silence->out.bulk_bytes;
		}
		count(silence, &silence->out, act->bytes);
	} else if (act->cause == MT_CAUSE_MESSAGE) {
		count(silence, &silence->in, act->bytes);
	}
	silence->started |= act->action != MT_ACTION_RECEIVE;
	silence->start_ns = act->at_ns;
	silence->doubtful_acts -= silence->doubtful_acts > 0;
	forget_surplus(silence);
	silence->needed.writer = NULL;
	/* A write that may not have arrived yet can still end the next silence. */
	if (silence->last.latest_ns <= act->at_ns)
		silence->last.writer = NULL;
}
