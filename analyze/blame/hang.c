/* hung and died: the rank that a stopped job's waiting starts from. */
#include <infiniband/verbs.h>
#include <signal.h>

#include "analyze/blame/job.h"
#include "base/quantile.h"
#include "base/units.h"

/* A hang is a silence of at least this long, and twice the longest that most ranks had before. */
#define HANG_NS_MIN MT_NS_PER_S
/* Notes of polling come about every 100 ms; a flight recorder's thin out in a long silence. */
#define NOTE_SLACK_NS (350 * MT_NS_PER_MS)
#define NOTE_SLACK_DIVISOR 16
/* A launcher ends all ranks within this time. */
#define TOGETHER_NS MT_NS_PER_S
/* A rank that is told to end may seem to do so this much before the rank that caused it. */
#define SKEW_NS (50 * MT_NS_PER_MS)
#define CHAIN_LISTED_MAX 12

struct rank_end {
	int64_t until_ns; /* up to which its trace shows what it did */
	int64_t silent_ns; /* by then */
	bool finished; /* it ended well, or closed its QPs and runs on */
	bool stuck, polling, suspect;
	uint32_t awaits; /* the rank before it in the chain, or MT_NO_MEMBER */
};

struct ending {
	struct mt_job *job;
	struct rank_end *ends;
	uint32_t *chain; /* the culprit, and then those that wait, nearest first */
	int64_t hang_ns, now_ns;
	uint32_t stuck, polling;
	/* A rank waits by polling although it has a channel, as UCX's do: the job does not sleep.
	 */
	bool channels_unused;
};

static const struct mt_activity *activity_of(const struct ending *ending, uint32_t rank)
{
	return &ending->job->ranks[rank].figures->activity;
}

static const struct mt_process *process_of(const struct ending *ending, uint32_t rank)
{
	return ending->job->ranks[rank].figures->process;
}

static const struct mt_origin *origin_of(const struct ending *ending, uint32_t rank)
{
	return ending->job->ranks[rank].figures->origin;
}

static bool ended_well(const struct mt_process *process)
{
	return process->ending == MT_EXECUTED || (process->ending == MT_EXITED && !process->code);
}

static void find_end(struct ending *ending, uint32_t rank)
{
	const struct mt_activity *activity = activity_of(ending, rank);
	const struct mt_process *process = process_of(ending, rank);
	struct rank_end *end = &ending->ends[rank];
	int64_t until_ns = activity->seen_until_ns;

	if (activity->hole_from_ns != MT_NO_TIME)
		until_ns = MT_MIN(until_ns, activity->hole_from_ns);
	if (activity->closed_ns != MT_NO_TIME)
		until_ns = MT_MIN(until_ns, activity->closed_ns);
	*end = (struct rank_end){
		.until_ns = until_ns,
		.silent_ns = MT_MAX(until_ns - activity->last_ns, 0),
		.finished =
			process->ended ? ended_well(process) : activity->closed_ns != MT_NO_TIME,
		.awaits = MT_NO_MEMBER,
	};
	end->stuck = end->silent_ns >= ending->hang_ns && !end->finished;
	end->polling =
		activity->polled_until_ns > activity->last_ns + end->silent_ns / 2 &&
		activity->polled_until_ns >=
			until_ns - MT_MAX(NOTE_SLACK_NS, end->silent_ns / NOTE_SLACK_DIVISOR);
	ending->stuck += end->stuck;
	ending->polling += end->stuck && end->polling;
	ending->channels_unused |= end->stuck && end->polling && activity->has_channel;
	ending->now_ns = MT_MAX(ending->now_ns, activity->seen_until_ns);
}

/* Those that a rank sends to wait for it, and so on. Returns how many are in the chain. */
static uint32_t follow_chain(struct ending *ending, uint32_t culprit, bool only_stuck)
{
	uint32_t count = 1;

	for (uint32_t i = 0; i < ending->job->rank_count; i++)
		ending->ends[i].awaits = MT_NO_MEMBER;
	ending->chain[0] = ending->ends[culprit].awaits = culprit;
	for (uint32_t next = 0; next < count; next++) {
		const struct mt_member_rank *rank = &ending->job->ranks[ending->chain[next]];

		for (const struct mt_edge *edge = rank->edges;
		     edge < rank->edges + rank->edge_count; edge++) {
			struct rank_end *end = &ending->ends[edge->to];

			if (end->awaits != MT_NO_MEMBER ||
			    (only_stuck ? !end->stuck : end->finished))
				continue;
			end->awaits = edge->from;
			ending->chain[count++] = edge->to;
		}
		/* A rank that only receives is waited for by those that send to it. */
		for (size_t i = 0; !next && !rank->edge_count && i < ending->job->edge_count; i++) {
			const struct mt_edge *edge = &ending->job->edges[i];
			struct rank_end *end = &ending->ends[edge->from];

			if (edge->to == culprit && (only_stuck ? end->stuck : !end->finished)) {
				end->awaits = culprit;
				ending->chain[count++] = edge->from;
			}
		}
	}
	return count;
}

static void say_waiter(const struct ending *ending, uint32_t rank, struct mt_text *text)
{
	const struct mt_activity *activity = activity_of(ending, rank);
	const struct rank_end *end = &ending->ends[rank];

	mt_text_append(text, "%s waits for %s: it last moved",
		       mt_rank_title(origin_of(ending, rank)).text,
		       mt_rank_name(origin_of(ending, end->awaits)).text);
	mt_append_time(text, activity->last_ns);
	if (end->polling)
		mt_text_append(
			text, ", and went on polling for %s",
			mt_show_ns((double)(activity->polled_until_ns - activity->last_ns)).text);
	if (activity->failed_status)
		mt_text_append(text, "; a request failed with %s",
			       mt_status_name(activity->failed_status));
	mt_text_append(text, ".");
}

static void say_chain(const struct ending *ending, uint32_t count, struct mt_blame_finding *finding)
{
	finding->count = count - 1;
	for (uint32_t i = 1; i < MT_MIN(count, CHAIN_LISTED_MAX + 1); i++)
		say_waiter(ending, ending->chain[i], mt_text_list_next(&finding->details));
	if (count > CHAIN_LISTED_MAX + 1)
		mt_text_list_add(&finding->details, "%s more wait behind these.",
				 mt_show_count(count - CHAIN_LISTED_MAX - 1).text);
}

/* Its requests failed because a peer was gone, so it is a victim. */
static bool lost_its_peer(const struct mt_activity *activity)
{
	return activity->failed_status == IBV_WC_RETRY_EXC_ERR ||
	       activity->failed_status == IBV_WC_RNR_RETRY_EXC_ERR ||
	       (!activity->failed_status && activity->flushed);
}

static bool was_told_to_end(const struct mt_process *process)
{
	return process->ending == MT_SIGNALED &&
	       (process->code == SIGTERM || process->code == SIGINT || process->code == SIGHUP);
}

/* When it ended, if it may have ended the job by that; or MT_NO_TIME. */
static int64_t death_ns(const struct ending *ending, uint32_t rank)
{
	const struct mt_activity *activity = activity_of(ending, rank);
	const struct mt_process *process = process_of(ending, rank);
	const struct rank_end *end = &ending->ends[rank];
	const bool all_others_stuck = ending->stuck + 1 == ending->job->rank_count;

	if (lost_its_peer(activity) || end->stuck)
		return MT_NO_TIME;
	if (end->finished)
		return all_others_stuck && process->ended && origin_of(ending, rank)->rank >= 0 ?
			       process->end_ns :
			       MT_NO_TIME;
	if (process->ended)
		return mt_time_shift(process->end_ns, was_told_to_end(process) ? SKEW_NS : 0);
	/* Its recorder went with it, as when a host fails. */
	return activity->noted_until_ns != MT_NO_TIME &&
			       ending->now_ns - activity->seen_until_ns > 2 * ending->hang_ns ?
		       activity->seen_until_ns :
		       MT_NO_TIME;
}

/* Whether most ranks ended as this one did, and at the same time. */
static bool ended_with_the_job(const struct ending *ending, uint32_t first)
{
	const struct mt_process *process = process_of(ending, first);
	uint32_t alike = 0;

	for (uint32_t i = 0; process->ended && i < ending->job->rank_count; i++) {
		const struct mt_process *other = process_of(ending, i);

		alike += other->ended && other->ending == process->ending &&
			 other->code == process->code && !lost_its_peer(activity_of(ending, i)) &&
			 !ending->ends[i].stuck && other->end_ns - process->end_ns < TOGETHER_NS;
	}
	return alike * 2 > ending->job->rank_count;
}

static void say_death(const struct mt_process *process, struct mt_text *text)
{
	if (!process->ended)
		mt_text_append(text, "is gone: its trace stops");
	else if (process->ending == MT_SIGNALED)
		mt_text_append(text, "died: signal %u ended it", process->code);
	else if (process->ending == MT_EXITED)
		mt_text_append(text, "ended: it exited with status %u", process->code);
	else
		mt_text_append(text, "died: it ended without exiting");
}

/* It had taken down its QPs, with no failure, so it waited for nobody by then. */
static bool had_closed(const struct mt_activity *activity, int64_t at_ns)
{
	return activity->closed_ns != MT_NO_TIME && activity->closed_ns <= at_ns &&
	       !activity->failed_status && !activity->flushed;
}

static bool judge_death(struct ending *ending)
{
	uint32_t first = MT_NO_MEMBER, count;
	int64_t first_ns = INT64_MAX, last_ns = MT_NO_TIME;
	struct mt_blame_finding *finding;
	const struct mt_process *process;

	for (uint32_t i = 0; i < ending->job->rank_count; i++) {
		const int64_t at_ns = death_ns(ending, i);

		if (at_ns != MT_NO_TIME && at_ns < first_ns) {
			first = i;
			first_ns = at_ns;
		}
	}
	if (first == MT_NO_MEMBER || ended_with_the_job(ending, first))
		return false;
	process = process_of(ending, first);
	first_ns = process->ended ? process->end_ns : first_ns;
	count = follow_chain(ending, first, !process->ended);
	for (uint32_t i = 1; i < count; i++) {
		const struct mt_activity *waiter = activity_of(ending, ending->chain[i]);

		if (!had_closed(waiter, first_ns))
			last_ns = MT_MAX(last_ns, waiter->seen_until_ns);
	}
	if (count < 2 || last_ns < first_ns - SKEW_NS)
		return false;
	finding = mt_job_add(ending->job, MT_BLAME_DIED, origin_of(ending, first),
			     (double)MT_MAX(last_ns - first_ns, 1));
	finding->first_ns = finding->last_ns = first_ns;
	mt_text_append(&finding->text, "%s ", mt_rank_title(finding->origin).text);
	say_death(process, &finding->text);
	mt_append_time(&finding->text, first_ns);
	mt_text_append(&finding->text, ", and left %s rank%s waiting for up to %s.",
		       mt_show_count(count - 1).text, mt_plural(count - 1),
		       mt_show_ns((double)finding->cost_ns).text);
	if (activity_of(ending, first)->failed_status)
		mt_text_list_add(
			&finding->details,
			"A request of its own had failed with %s: 'mlx5trace explain' has that.",
			mt_status_name(activity_of(ending, first)->failed_status));
	say_chain(ending, count, finding);
	return true;
}

/* Keeps the suspects that pass a test, unless none does. Returns how many passed. */
static uint32_t narrow(struct ending *ending, bool (*test)(const struct ending *, uint32_t))
{
	uint32_t passed = 0;

	for (uint32_t i = 0; i < ending->job->rank_count; i++)
		passed += ending->ends[i].suspect && test(ending, i);
	for (uint32_t i = 0; passed && i < ending->job->rank_count; i++)
		ending->ends[i].suspect = ending->ends[i].suspect && test(ending, i);
	return passed;
}

static bool stopped_polling(const struct ending *ending, uint32_t rank)
{
	const struct mt_activity *activity = activity_of(ending, rank);

	return !ending->ends[rank].polling && !activity->has_uncounted_polls &&
	       (!activity->has_channel || ending->channels_unused) &&
	       activity->noted_until_ns > activity->last_ns;
}

static bool leaves_messages_unpolled(const struct ending *ending, uint32_t rank)
{
	return ending->job->ranks[rank].unpolled && !ending->ends[rank].polling;
}

/* Where all ranks do the same, the one that stopped first has posted the least. */
static uint32_t furthest_behind(const struct ending *ending)
{
	const struct mt_job *job = ending->job;
	uint64_t least = UINT64_MAX, most = 0;
	uint32_t behind = MT_NO_MEMBER, at_most = 0;
	const struct mt_member_rank *rank;

	for (uint32_t i = 0; i < job->rank_count; i++) {
		const struct mt_activity *activity = activity_of(ending, i);

		rank = &job->ranks[i];
		if (!ending->ends[i].stuck || activity->hole_ns || rank->untraced_peers ||
		    activity->has_protocol_sends ||
		    rank->data_targets != job->ranks[0].data_targets)
			return MT_NO_MEMBER;
		if (activity->sends <= least)
			behind = activity->sends < least ? i : MT_NO_MEMBER;
		least = MT_MIN(least, activity->sends);
		at_most = activity->sends > most ? 1 : at_most + (activity->sends == most);
		most = MT_MAX(most, activity->sends);
	}
	if (behind == MT_NO_MEMBER || !ending->ends[behind].suspect ||
	    most - least > 16 * (uint64_t)job->rank_count)
		return MT_NO_MEMBER;
	/* It has been sent something that it has not answered, which no rank has between steps. */
	rank = &job->ranks[behind];
	if (rank->received_bytes > rank->sent_bytes)
		return behind;
	/* Or it has had a flag since its last post, and all the others have gone one step further.
	 */
	return rank->written_ns > activity_of(ending, behind)->last_send_ns - SKEW_NS &&
			       (ending->polling ||
				(at_most + 1 == job->rank_count && job->has_silent_writes)) ?
		       behind :
		       MT_NO_MEMBER;
}

static uint32_t only_suspect(const struct ending *ending)
{
	for (uint32_t i = 0; i < ending->job->rank_count; i++)
		if (ending->ends[i].suspect)
			return i;
	return MT_NO_MEMBER;
}

/* Whether the traces could show a rank that waits on its CQ to be doing so. */
static bool would_show_waiting(const struct ending *ending)
{
	for (uint32_t i = 0; i < ending->job->rank_count; i++)
		if (ending->ends[i].stuck && !stopped_polling(ending, i) &&
		    !ending->ends[i].polling)
			return false;
	return true;
}

static uint32_t find_hung(struct ending *ending)
{
	for (uint32_t i = 0; i < ending->job->rank_count; i++)
		ending->ends[i].suspect = ending->ends[i].stuck;
	if (ending->polling && narrow(ending, stopped_polling) == 1)
		return only_suspect(ending);
	/* If nobody polls, all may be computing, and one may have left the last message for later.
	 */
	if ((ending->polling || !would_show_waiting(ending)) &&
	    narrow(ending, leaves_messages_unpolled) == 1)
		return only_suspect(ending);
	return furthest_behind(ending);
}

static void report_hang(struct ending *ending, uint32_t hung, uint32_t count)
{
	const struct mt_member_rank *rank = &ending->job->ranks[hung];
	const struct mt_activity *activity = activity_of(ending, hung);
	const struct rank_end *end = &ending->ends[hung];
	struct mt_blame_finding *finding = mt_job_add(
		ending->job, MT_BLAME_HUNG, origin_of(ending, hung), (double)end->silent_ns);
	const bool stopped = stopped_polling(ending, hung) && ending->polling;

	finding->first_ns = activity->last_ns;
	finding->last_ns = end->until_ns;
	mt_text_append(&finding->text, "%s hung: it stopped %s",
		       mt_rank_title(finding->origin).text,
		       stopped ? "posting and polling" : "posting");
	mt_append_time(&finding->text, activity->last_ns);
	mt_text_append(&finding->text, ", and %s rank%s %s for it for %s.",
		       mt_show_count(count - 1).text, mt_plural(count - 1),
		       process_of(ending, hung)->ended ? "waited" :
		       count == 2		       ? "has waited" :
							 "have waited",
		       mt_show_ns((double)end->silent_ns).text);
	if (rank->unpolled)
		mt_text_list_add(&finding->details,
				 "%s message%s reached it that it has not polled.",
				 mt_show_count(rank->unpolled).text, mt_plural(rank->unpolled));
	else if (!stopped)
		mt_text_list_add(&finding->details,
				 "It has posted fewer sends than any other rank%s.",
				 end->polling ? ", though a thread goes on polling" : "");
	say_chain(ending, count, finding);
}

/* The job has stopped, but the traces single nobody out. */
static void report_doubt(struct ending *ending)
{
	struct mt_job *job = ending->job;
	uint32_t untraced = MT_NO_MEMBER, listed = 0;
	struct mt_text *note;

	for (uint32_t i = job->rank_count; i--;)
		if (ending->ends[i].stuck && job->ranks[i].untraced_peers)
			untraced = i;
	note = mt_text_list_next(&job->result->notes);
	mt_text_append(note, "%s rank%s not moved for over %s, ", mt_show_count(ending->stuck).text,
		       ending->stuck == 1 ? " has" : "s have",
		       mt_show_ns((double)ending->hang_ns).text);
	job->doubtful |= ending->polling || !would_show_waiting(ending);
	if (untraced != MT_NO_MEMBER) {
		mt_text_append(note, "and %s may be waiting for a peer that is not in the input: ",
			       mt_rank_name(origin_of(ending, untraced)).text);
		mt_append_missing(job, note);
		mt_text_append(note, " would settle it.");
	} else if (!ending->polling) {
		mt_text_append(note,
			       "but none is seen to wait for another: they may all be computing.");
	} else if (ending->polling == ending->stuck) {
		mt_text_append(note,
			       "and all go on polling: they may wait for each other, or be idle.");
	} else {
		mt_text_append(note, "and more than one may be the cause:");
		for (uint32_t i = 0; i < job->rank_count && listed < CHAIN_LISTED_MAX; i++)
			if (ending->ends[i].suspect && !ending->ends[i].polling)
				mt_text_append(note, "%s %s", listed++ ? "," : "",
					       mt_rank_name(origin_of(ending, i)).text);
		mt_text_append(note, ".");
	}
	if (ending->polling > 1)
		job->result->standstill = *note;
}

static void judge(struct ending *ending, double *longest_ns)
{
	const struct mt_job *job = ending->job;
	uint32_t hung, count;

	for (uint32_t i = 0; i < job->rank_count; i++)
		longest_ns[i] = (double)job->ranks[i].figures->activity.longest_silence_ns;
	ending->hang_ns = (int64_t)MT_MIN(
		MT_MAX(2 * mt_quantile(longest_ns, job->rank_count, 0.5), (double)HANG_NS_MIN),
		(double)MT_TIME_LIMIT_NS);
	for (uint32_t i = 0; i < job->rank_count; i++)
		find_end(ending, i);
	if (judge_death(ending) || !ending->stuck)
		return;
	hung = find_hung(ending);
	count = hung == MT_NO_MEMBER ? 0 : follow_chain(ending, hung, true);
	/* One that is silent on its memory may be waiting for a rank that has no trace. */
	if (count > 1 && job->ranks[hung].untraced_peers && job->has_silent_writes &&
	    !job->ranks[hung].unpolled && ending->polling + 1 < ending->stuck)
		count = 0;
	if (count > 1)
		report_hang(ending, hung, count);
	else
		report_doubt(ending);
}

bool mt_judge_ends(struct mt_job *job)
{
	const size_t room = (size_t)job->rank_count + 1;
	struct ending ending = { .job = job,
				 .ends = calloc(room, sizeof(*ending.ends)),
				 .chain = calloc(room, sizeof(*ending.chain)),
				 .now_ns = MT_NO_TIME };
	double *longest_ns = calloc(room, sizeof(*longest_ns));
	const bool ok = ending.ends && ending.chain && longest_ns;

	if (ok)
		judge(&ending, longest_ns);
	free(ending.ends);
	free(ending.chain);
	free(longest_ns);
	return ok;
}
