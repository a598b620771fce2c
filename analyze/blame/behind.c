/* Which rank of a stopped job has got least far, when its polling does not give it away. */
#include "analyze/blame/ends.h"

/* Ranks that do the same are within this many sends of each other, for each rank of the job. */
#define LEAD_SENDS 16
/* Fewer ranks than this do not show what is usual for their role. */
#define LIKE_MIN 3

/* Where all ranks do the same, the one that stopped first has posted the least. */
static uint32_t behind_all(const struct mt_ends *ending)
{
	const struct mt_job *job = ending->job;
	uint64_t least = UINT64_MAX, most = 0;
	uint32_t behind = MT_NO_MEMBER, at_most = 0;
	const struct mt_member_rank *rank;

	for (uint32_t i = 0; i < job->rank_count; i++) {
		const struct mt_activity *activity = mt_end_activity(ending, i);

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
	    most - least > LEAD_SENDS * (uint64_t)job->rank_count)
		return MT_NO_MEMBER;
	/* It has been sent something that it has not answered, which no rank has between steps. */
	rank = &job->ranks[behind];
	if (rank->received_bytes > rank->sent_bytes)
		return behind;
	/* Or it has had a flag since its last post, and all the others have gone one step further.
	 */
	return rank->written_ns > mt_end_activity(ending, behind)->last_send_ns - MT_END_SKEW_NS &&
			       (ending->polling ||
				(at_most + 1 == job->rank_count && job->has_silent_writes)) ?
		       behind :
		       MT_NO_MEMBER;
}

static bool is_near(const struct mt_ends *ending, uint64_t fewer, uint64_t more)
{
	return more - fewer <= LEAD_SENDS * (uint64_t)ending->job->rank_count;
}

static int64_t unanswered(const struct mt_member_rank *rank)
{
	return (int64_t)(rank->received_messages - rank->figures->activity.sends);
}

/* Whether it has sent less than its like, and has more unanswered, while they all agree. */
static bool trails_its_like(const struct mt_ends *ending, uint32_t index)
{
	const struct mt_member_rank *rank = &ending->job->ranks[index], *like = NULL;
	const uint64_t sends = rank->figures->activity.sends;
	uint32_t count = 1;

	for (uint32_t i = 0; i < ending->job->rank_count; i++) {
		const struct mt_member_rank *other = &ending->job->ranks[i];
		const uint64_t theirs = other->figures->activity.sends;

		if (i == index || other->data_targets != rank->data_targets ||
		    other->data_sources != rank->data_sources)
			continue;
		if (theirs <= sends || !is_near(ending, sends, theirs) ||
		    unanswered(other) >= unanswered(rank) ||
		    (like && unanswered(other) != unanswered(like)))
			return false;
		like = other;
		count++;
	}
	return count >= LIKE_MIN;
}

/*
 * A library's own messages make the counts of sends differ. But the last send of each other rank is
 * the program's, so sends of that operation and length can be compared.
 */
static bool trails_by_last_sends(const struct mt_ends *ending, uint32_t index)
{
	const struct mt_activity *own = mt_end_activity(ending, index);

	for (uint32_t i = 0; i < ending->job->rank_count; i++) {
		const struct mt_activity *other = mt_end_activity(ending, i);
		const uint32_t ours = own->sends_by_sort[other->last_sort];
		const uint32_t theirs = other->sends_by_sort[other->last_sort];

		if (i != index &&
		    (theirs <= ours || !is_near(ending, ours, theirs) || theirs - ours > ours / 2))
			return false;
	}
	return true;
}

uint32_t mt_furthest_behind(const struct mt_ends *ending)
{
	const struct mt_job *job = ending->job;
	uint32_t behind = behind_all(ending);
	bool has_protocol = false;

	if (behind != MT_NO_MEMBER || !ending->polling || ending->stuck < job->rank_count)
		return behind;
	for (uint32_t i = 0; i < job->rank_count; i++) {
		if (mt_end_activity(ending, i)->hole_ns || job->ranks[i].untraced_peers)
			return MT_NO_MEMBER;
		has_protocol |= mt_end_activity(ending, i)->has_protocol_sends;
	}
	for (uint32_t i = 0; i < job->rank_count; i++) {
		if (!(has_protocol ? trails_by_last_sends : trails_its_like)(ending, i))
			continue;
		if (behind != MT_NO_MEMBER || !ending->ends[i].suspect)
			return MT_NO_MEMBER;
		behind = i;
	}
	return behind;
}
