/* died: the rank whose end left the others waiting. */
#include <infiniband/verbs.h>
#include <signal.h>

#include "analyze/blame/ends.h"
#include "base/units.h"

/* A launcher ends all ranks within this time. */
#define TOGETHER_NS MT_NS_PER_S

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

/* Whether another rank failed because it could not reach this one. */
static bool was_missed(const struct mt_ends *ending, uint32_t rank)
{
	for (uint32_t i = 0; i < ending->job->rank_count; i++) {
		const struct mt_activity *activity = mt_end_activity(ending, i);
		const struct mt_queue *lost = mt_recorded_peer(activity->failed_connection);

		if (i != rank && !ending->ends[i].finished && lost_its_peer(activity) && lost &&
		    lost->process == mt_end_process(ending, rank))
			return true;
	}
	return false;
}

/* Whether all the others stopped when it exited with status 0. */
static bool stopped_the_job(const struct mt_ends *ending, uint32_t rank)
{
	const int64_t end_ns = mt_end_process(ending, rank)->end_ns;
	bool stopped = mt_end_origin(ending, rank)->rank != MT_NO_RANK && ending->stuck;

	for (uint32_t i = 0; stopped && i < ending->job->rank_count; i++) {
		const struct mt_process *process = mt_end_process(ending, i);
		const struct mt_rank_end *end = &ending->ends[i];

		/* A launcher may end some of them before they count as stuck. */
		stopped = i == rank || end->stuck ||
			  (!end->finished &&
			   mt_end_activity(ending, i)->last_ns < end_ns + TOGETHER_NS &&
			   (process->ended || process->cut_ns != MT_NO_TIME));
	}
	return stopped;
}

/* When it ended, if it may have ended the job by that; or MT_NO_TIME. */
static int64_t death_ns(const struct mt_ends *ending, uint32_t rank, bool by_trace_alone)
{
	const struct mt_activity *activity = mt_end_activity(ending, rank);
	const struct mt_process *process = mt_end_process(ending, rank);
	const struct mt_rank_end *end = &ending->ends[rank];

	if (lost_its_peer(activity) || end->stuck || !(process->ended || end->vanished))
		return MT_NO_TIME;
	if (process->ended && !end->finished)
		return mt_time_shift(process->end_ns,
				     was_told_to_end(process) ? MT_END_SKEW_NS : 0);
	if (ending->has_failures && was_missed(ending, rank))
		return process->ended ? process->end_ns : activity->seen_until_ns;
	if (process->ended)
		return stopped_the_job(ending, rank) ? process->end_ns : MT_NO_TIME;
	/* If the job went on without it, only its recording had stopped. */
	return by_trace_alone && ending->job->last_ns < activity->seen_until_ns + TOGETHER_NS ?
		       activity->seen_until_ns :
		       MT_NO_TIME;
}

/* Whether most ranks ended as this one did, and at the same time. */
static bool ended_with_the_job(const struct mt_ends *ending, uint32_t first)
{
	const struct mt_process *process = mt_end_process(ending, first);
	uint32_t alike = 0;

	for (uint32_t i = 0; process->ended && i < ending->job->rank_count; i++) {
		const struct mt_process *other = mt_end_process(ending, i);

		alike += other->ended && other->ending == process->ending &&
			 other->code == process->code &&
			 !lost_its_peer(mt_end_activity(ending, i)) && !ending->ends[i].stuck &&
			 other->end_ns - process->end_ns < TOGETHER_NS;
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

bool mt_judge_death(struct mt_ends *ending, bool by_trace_alone)
{
	uint32_t first = MT_NO_MEMBER, count;
	int64_t first_ns = INT64_MAX, last_ns = MT_NO_TIME;
	struct mt_blame_finding *finding;
	const struct mt_process *process;

	for (uint32_t i = 0; i < ending->job->rank_count; i++) {
		const int64_t at_ns = death_ns(ending, i, by_trace_alone);

		if (at_ns != MT_NO_TIME && at_ns < first_ns) {
			first = i;
			first_ns = at_ns;
		}
	}
	if (first == MT_NO_MEMBER || ended_with_the_job(ending, first))
		return false;
	process = mt_end_process(ending, first);
	first_ns = process->ended ? process->end_ns : first_ns;
	count = mt_follow_chain(ending, first, !process->ended);
	for (uint32_t i = 1; i < count; i++) {
		const struct mt_activity *waiter = mt_end_activity(ending, ending->chain[i]);

		if (!had_closed(waiter, first_ns))
			last_ns = MT_MAX(last_ns, waiter->seen_until_ns);
	}
	if (count < 2 || last_ns < first_ns - MT_END_SKEW_NS)
		return false;
	finding = mt_job_add(ending->job, MT_BLAME_DIED, mt_end_origin(ending, first),
			     (double)MT_MAX(last_ns - first_ns, 1));
	finding->first_ns = finding->last_ns = first_ns;
	mt_text_append(&finding->text, "%s ", mt_rank_title(finding->origin).text);
	say_death(process, &finding->text);
	mt_append_time(&finding->text, first_ns);
	mt_text_append(&finding->text, ", and left %s rank%s waiting for up to %s.",
		       mt_show_count(count - 1).text, mt_plural(count - 1),
		       mt_show_ns((double)finding->cost_ns).text);
	if (mt_end_activity(ending, first)->failed_status)
		mt_text_list_add(
			&finding->details,
			"A request of its own had failed with %s: 'mlx5trace explain' has that.",
			mt_status_name(mt_end_activity(ending, first)->failed_status));
	if (by_trace_alone)
		mt_text_list_add(
			&finding->details,
			"Its host may have failed; but a trace that was copied in part looks the same.");
	mt_say_chain(ending, count, finding);
	return true;
}
