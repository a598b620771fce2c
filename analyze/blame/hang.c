/* hung: the rank that a stopped job's waiting starts from. */
#include "analyze/blame/ends.h"
#include "base/units.h"

/* Keeps the suspects that pass a test, unless none does. Returns how many passed. */
static uint32_t narrow(struct mt_ends *ending, bool (*test)(const struct mt_ends *, uint32_t))
{
	uint32_t passed = 0;

	for (uint32_t i = 0; i < ending->job->rank_count; i++)
		passed += ending->ends[i].suspect && test(ending, i);
	for (uint32_t i = 0; passed && i < ending->job->rank_count; i++)
		ending->ends[i].suspect = ending->ends[i].suspect && test(ending, i);
	return passed;
}

static bool stopped_polling(const struct mt_ends *ending, uint32_t rank)
{
	const struct mt_activity *activity = mt_end_activity(ending, rank);

	return !ending->ends[rank].polling && !activity->has_uncounted_polls &&
	       (!activity->has_channel || ending->channels_unused) &&
	       activity->noted_until_ns > activity->last_ns;
}

static bool leaves_messages_unpolled(const struct mt_ends *ending, uint32_t rank)
{
	return ending->job->ranks[rank].unpolled && !ending->ends[rank].polling;
}

/* With a receive posted for another peer, it may itself be waiting for that one. */
static bool posts_no_receive(const struct mt_ends *ending, uint32_t rank)
{
	const struct mt_member_rank *member = &ending->job->ranks[rank];

	return member->blocking && !member->blocked &&
	       (!ending->ends[rank].polling || ending->job->rank_count == 2 ||
		!member->has_receives);
}

static uint32_t only_suspect(const struct mt_ends *ending)
{
	for (uint32_t i = 0; i < ending->job->rank_count; i++)
		if (ending->ends[i].suspect)
			return i;
	return MT_NO_MEMBER;
}

/* Whether the traces could show a rank that waits on its CQ to be doing so. */
static bool would_show_waiting(const struct mt_ends *ending)
{
	for (uint32_t i = 0; i < ending->job->rank_count; i++)
		if (ending->ends[i].stuck && !stopped_polling(ending, i) &&
		    !ending->ends[i].polling)
			return false;
	return true;
}

static uint32_t find_hung(struct mt_ends *ending)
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
	if (narrow(ending, posts_no_receive) == 1)
		return only_suspect(ending);
	return mt_furthest_behind(ending);
}

static void report_hang(struct mt_ends *ending, uint32_t hung, uint32_t count)
{
	const struct mt_member_rank *rank = &ending->job->ranks[hung];
	const struct mt_activity *activity = mt_end_activity(ending, hung);
	const struct mt_rank_end *end = &ending->ends[hung];
	struct mt_blame_finding *finding = mt_job_add(
		ending->job, MT_BLAME_HUNG, mt_end_origin(ending, hung), (double)end->silent_ns);
	const bool stopped = stopped_polling(ending, hung) && ending->polling;

	finding->first_ns = activity->last_ns;
	finding->last_ns = end->until_ns;
	mt_text_append(&finding->text, "%s hung: it stopped %s",
		       mt_rank_title(finding->origin).text,
		       stopped	      ? "posting and polling" :
		       rank->blocking ? "posting receives" :
					"posting");
	mt_append_time(&finding->text, activity->last_ns);
	mt_text_append(&finding->text, ", and %s rank%s %s for it for %s.",
		       mt_show_count(count - 1).text, mt_plural(count - 1),
		       mt_end_process(ending, hung)->ended ? "waited" :
		       count == 2			   ? "has waited" :
							     "have waited",
		       mt_show_ns((double)end->silent_ns).text);
	if (rank->unpolled)
		mt_text_list_add(&finding->details,
				 "%s message%s reached it that it has not polled.",
				 mt_show_count(rank->unpolled).text, mt_plural(rank->unpolled));
	else if (rank->blocking)
		mt_text_list_add(&finding->details,
				 "%s send%s cannot finish, since it has posted no receive for %s.",
				 mt_show_count(rank->blocking).text, mt_plural(rank->blocking),
				 rank->blocking == 1 ? "it" : "them");
	else if (!stopped)
		mt_text_list_add(&finding->details,
				 "It has posted fewer sends than the ranks that do the same%s.",
				 end->polling ? ", though a thread goes on polling" : "");
	mt_say_chain(ending, count, finding);
}

/* A rank whose trace does not reach into the hang, or MT_NO_MEMBER. */
static uint32_t first_cut(const struct mt_ends *ending)
{
	for (uint32_t i = 0; i < ending->job->rank_count; i++)
		if (ending->ends[i].vanished ||
		    (!ending->ends[i].stuck && !ending->ends[i].finished &&
		     mt_end_activity(ending, i)->hole_from_ns != MT_NO_TIME))
			return i;
	return MT_NO_MEMBER;
}

/* The job has stopped, but the traces single nobody out. */
static void report_doubt(struct mt_ends *ending)
{
	struct mt_job *job = ending->job;
	const uint32_t cut = first_cut(ending);
	uint32_t untraced = MT_NO_MEMBER, listed = 0, blocked = 0;
	struct mt_text *note;

	for (uint32_t i = job->rank_count; i--;) {
		if (ending->ends[i].stuck && job->ranks[i].untraced_peers)
			untraced = i;
		blocked += ending->ends[i].stuck && job->ranks[i].blocked;
	}
	note = mt_text_list_next(&job->result->notes);
	mt_text_append(note, "%s rank%s not moved for over %s, ", mt_show_count(ending->stuck).text,
		       ending->stuck == 1 ? " has" : "s have",
		       mt_show_ns((double)ending->hang_ns).text);
	job->doubtful |= ending->polling || blocked || !would_show_waiting(ending);
	if (untraced != MT_NO_MEMBER) {
		mt_text_append(note, "and %s may be waiting for a peer that is not in the input: ",
			       mt_rank_name(mt_end_origin(ending, untraced)).text);
		mt_append_missing(job, note);
		mt_text_append(note, " would settle it.");
	} else if (cut != MT_NO_MEMBER) {
		mt_text_append(note, "and the trace of %s stops",
			       mt_rank_name(mt_end_origin(ending, cut)).text);
		mt_append_time(note, ending->ends[cut].until_ns);
		mt_text_append(note, ": the rest of it would settle who waits for whom.");
	} else if (blocked > 1) {
		mt_text_append(note,
			       "and %s of them wait to send to a peer that has posted no receive.",
			       mt_show_count(blocked).text);
	} else if (!ending->polling) {
		mt_text_append(note,
			       "but none is seen to wait for another: they may all be computing.");
	} else if (ending->polling == ending->stuck) {
		mt_text_append(note,
			       "and all go on polling: they may wait for each other, or be idle.");
	} else {
		mt_text_append(note, "and more than one may be the cause:");
		for (uint32_t i = 0; i < job->rank_count && listed < MT_CHAIN_LISTED_MAX; i++)
			if (ending->ends[i].suspect && !ending->ends[i].polling)
				mt_text_append(note, "%s %s", listed++ ? "," : "",
					       mt_rank_name(mt_end_origin(ending, i)).text);
		mt_text_append(note, ".");
	}
	if (ending->polling > 1 || blocked > 1)
		job->result->standstill = *note;
}

static void judge(struct mt_ends *ending)
{
	const struct mt_job *job = ending->job;
	uint32_t hung, count;

	if (mt_judge_death(ending, false) || !ending->stuck || ending->resuming)
		return;
	hung = find_hung(ending);
	count = hung == MT_NO_MEMBER ? 0 : mt_follow_chain(ending, hung, true);
	/* One that is silent on its memory may be waiting for a rank that has no trace. */
	if (count > 1 && (job->ranks[hung].untraced_peers || first_cut(ending) != MT_NO_MEMBER) &&
	    job->has_silent_writes && !job->ranks[hung].unpolled &&
	    ending->polling + 1 < ending->stuck)
		count = 0;
	if (count > 1)
		report_hang(ending, hung, count);
	else if (!mt_judge_death(ending, true))
		report_doubt(ending);
}

bool mt_judge_ends(struct mt_job *job)
{
	struct mt_ends ending = { .job = job };
	const bool ok = mt_ends_find(&ending);

	if (ok)
		judge(&ending);
	mt_ends_free(&ending);
	return ok;
}
