#include "analyze/blame/ends.h"

#include "base/quantile.h"
#include "base/units.h"

/* A hang is a silence of at least this long, and twice the longest that most ranks had before. */
#define HANG_NS_MIN MT_NS_PER_S
/* A flight recorder's notes of polling thin out in a long silence. */
#define NOTE_SLACK_DIVISOR 16

static bool ended_well(const struct mt_process *process)
{
	return process->ending == MT_EXECUTED || (process->ending == MT_EXITED && !process->code);
}

static void find_end(struct mt_ends *ending, uint32_t rank)
{
	const struct mt_activity *activity = mt_end_activity(ending, rank);
	const struct mt_process *process = mt_end_process(ending, rank);
	struct mt_rank_end *end = &ending->ends[rank];
	int64_t until_ns = activity->seen_until_ns;

	if (activity->hole_from_ns != MT_NO_TIME)
		until_ns = MT_MIN(until_ns, activity->hole_from_ns);
	if (activity->closed_ns != MT_NO_TIME)
		until_ns = MT_MIN(until_ns, activity->closed_ns);
	*end = (struct mt_rank_end){
		.until_ns = until_ns,
		.silent_ns = MT_MAX(until_ns - activity->last_ns, 0),
		.finished =
			process->ended ? ended_well(process) : activity->closed_ns != MT_NO_TIME,
		.awaits = MT_NO_MEMBER,
	};
	end->polling =
		activity->polled_until_ns > activity->last_ns + end->silent_ns / 2 &&
		activity->polled_until_ns >=
			until_ns - MT_MAX(MT_NOTE_SLACK_NS, end->silent_ns / NOTE_SLACK_DIVISOR);
	if (end->polling)
		end->polled_ns = until_ns - MT_MAX(activity->last_ns, activity->polling_since_ns);
	ending->now_ns = MT_MAX(ending->now_ns, activity->seen_until_ns);
}

/* By earlier silences, or only by those parts of them that were spent polling. */
static int64_t too_long_ns(const struct mt_ends *ending, bool polled, double *longest_ns)
{
	const uint32_t count = ending->job->rank_count;

	for (uint32_t i = 0; i < count; i++)
		longest_ns[i] = (double)(polled ? mt_end_activity(ending, i)->longest_polled_ns :
						  mt_end_activity(ending, i)->longest_silence_ns);
	return (int64_t)MT_MIN(MT_MAX(2 * mt_quantile(longest_ns, count, 0.5), (double)HANG_NS_MIN),
			       (double)MT_TIME_LIMIT_NS);
}

/* Ranks that exit with status 0 were done, unless a message between two shows that they gave up. */
static bool gave_up(const struct mt_ends *ending)
{
	for (size_t i = 0; i < ending->job->edge_count; i++) {
		const struct mt_edge *edge = &ending->job->edges[i];
		const struct mt_rank_end *from = &ending->ends[edge->from],
					 *to = &ending->ends[edge->to];

		if (MT_MIN(from->silent_ns, to->silent_ns) >= ending->hang_ns &&
		    (edge->blocked || (edge->unpolled && from->polling)))
			return true;
	}
	return false;
}

static void find_stuck(struct mt_ends *ending, double *longest_ns)
{
	const int64_t polled_ns = too_long_ns(ending, true, longest_ns);
	bool waits = false, all_count;

	for (uint32_t i = 0; i < ending->job->rank_count; i++)
		waits |= ending->ends[i].polled_ns >= polled_ns - polled_ns / 8;
	/* A long computation earlier in the job is no reason to doubt a rank that polls in vain. */
	ending->hang_ns = waits ? polled_ns : too_long_ns(ending, false, longest_ns);
	all_count = gave_up(ending);
	for (uint32_t i = 0; i < ending->job->rank_count; i++) {
		const struct mt_activity *activity = mt_end_activity(ending, i);
		struct mt_rank_end *end = &ending->ends[i];

		end->stuck = end->silent_ns >= ending->hang_ns && (all_count || !end->finished);
		end->vanished = !end->stuck && !end->finished &&
				!mt_end_process(ending, i)->ended &&
				activity->noted_until_ns != MT_NO_TIME &&
				ending->now_ns - activity->seen_until_ns > 2 * ending->hang_ns;
		ending->has_failures |= activity->failed_status;
		ending->stuck += end->stuck;
		ending->polling += end->stuck && end->polling;
		ending->channels_unused |= end->stuck && end->polling && activity->has_channel;
	}
	ending->resuming = ending->polling && !waits;
}

bool mt_ends_find(struct mt_ends *ending)
{
	const size_t room = (size_t)ending->job->rank_count + 1;
	double *longest_ns = calloc(room, sizeof(*longest_ns));
	bool ok;

	ending->ends = calloc(room, sizeof(*ending->ends));
	ending->chain = calloc(room, sizeof(*ending->chain));
	ending->now_ns = MT_NO_TIME;
	ok = ending->ends && ending->chain && longest_ns;
	for (uint32_t i = 0; ok && i < ending->job->rank_count; i++)
		find_end(ending, i);
	if (ok)
		find_stuck(ending, longest_ns);
	free(longest_ns);
	return ok;
}

void mt_ends_free(struct mt_ends *ending)
{
	free(ending->ends);
	free(ending->chain);
}

uint32_t mt_follow_chain(struct mt_ends *ending, uint32_t culprit, bool only_stuck)
{
	uint32_t count = 1;

	for (uint32_t i = 0; i < ending->job->rank_count; i++)
		ending->ends[i].awaits = MT_NO_MEMBER;
	ending->chain[0] = ending->ends[culprit].awaits = culprit;
	for (uint32_t next = 0; next < count; next++) {
		const struct mt_member_rank *rank = &ending->job->ranks[ending->chain[next]];

		for (const struct mt_edge *edge = rank->edges;
		     edge < rank->edges + rank->edge_count; edge++) {
			struct mt_rank_end *end = &ending->ends[edge->to];

			if (end->awaits != MT_NO_MEMBER ||
			    (only_stuck ? !end->stuck : end->finished))
				continue;
			end->awaits = edge->from;
			ending->chain[count++] = edge->to;
		}
		/* A rank that only receives is waited for by those that send to it. */
		for (size_t i = 0; !next && !rank->edge_count && i < ending->job->edge_count; i++) {
			const struct mt_edge *edge = &ending->job->edges[i];
			struct mt_rank_end *end = &ending->ends[edge->from];

			if (edge->to == culprit && (only_stuck ? end->stuck : !end->finished)) {
				end->awaits = culprit;
				ending->chain[count++] = edge->from;
			}
		}
	}
	return count;
}

static void say_waiter(const struct mt_ends *ending, uint32_t rank, struct mt_text *text)
{
	const struct mt_activity *activity = mt_end_activity(ending, rank);
	const struct mt_rank_end *end = &ending->ends[rank];

	mt_text_append(text, "%s waits for %s: it last moved",
		       mt_rank_title(mt_end_origin(ending, rank)).text,
		       mt_rank_name(mt_end_origin(ending, end->awaits)).text);
	mt_append_time(text, activity->last_ns);
	if (end->polling)
		mt_text_append(
			text, ", and went on polling for %s",
			mt_show_ns((double)(activity->polled_until_ns -
					    MT_MAX(activity->last_ns, activity->polling_since_ns)))
				.text);
	if (activity->failed_status)
		mt_text_append(text, "; a request failed with %s",
			       mt_status_name(activity->failed_status));
	mt_text_append(text, ".");
}

void mt_say_chain(const struct mt_ends *ending, uint32_t count, struct mt_blame_finding *finding)
{
	finding->count = count - 1;
	for (uint32_t i = 1; i < MT_MIN(count, MT_CHAIN_LISTED_MAX + 1); i++)
		say_waiter(ending, ending->chain[i], mt_text_list_next(&finding->details));
	if (count > MT_CHAIN_LISTED_MAX + 1)
		mt_text_list_add(&finding->details, "%s more wait behind these.",
				 mt_show_count(count - MT_CHAIN_LISTED_MAX - 1).text);
}
