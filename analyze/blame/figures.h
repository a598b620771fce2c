/*
 * What is gathered about each rank while reading. It has a fixed size for each rank and connection,
 * and compares no rank with another: that is the work of job.h and those that use it.
 */
#ifndef MT_ANALYZE_BLAME_FIGURES_H
#define MT_ANALYZE_BLAME_FIGURES_H

#include "analyze/blame/lengths.h"
#include "analyze/blame/rates.h"
#include "analyze/blame/victims.h"

/* Notes of polling come about every 100 ms. */
#define MT_NOTE_SLACK_NS (350 * MT_NS_PER_MS)
#define MT_SEND_SORT_BITS 7

/* When a rank acted, and how it ended. Times are on its own clock, or MT_NO_TIME. */
struct mt_activity {
	/* Of its sends and good completions. Until the first, last_ns is when it was ready to
	 * receive. */
	int64_t first_ns, last_ns;
	int64_t last_send_ns;
	int64_t seen_until_ns; /* its last record of any kind */
	int64_t noted_until_ns, polled_until_ns; /* by the recorder's notes */
	int64_t hole_from_ns; /* entries have been missing since */
	int64_t closed_ns; /* when it destroyed its last QP */
	int64_t hole_ns; /* in all, before its last action */
	int64_t polling_since_ns; /* without a pause, up to polled_until_ns */
	/* Between two actions, and of that the part in which it polled. Setting up QPs is left out.
	 */
	int64_t longest_silence_ns, longest_polled_ns;
	uint64_t sends, polls;
	uint32_t live_qps;
	uint8_t failed_status; /* of its first error that is no flush, or 0 */
	bool flushed;
	bool had_break; /* since its last action: a QP was changed, or entries were lost */
	bool has_channel; /* on some CQ, so it may sleep while it waits */
	bool has_uncounted_polls;
	/* Its library sends too: UCX's acknowledgements, or datagrams that set up connections. */
	bool has_protocol_sends;
	const struct mt_connection *failed_connection; /* may be NULL */
	/* Its sends by a hash of their operation and length, datagrams and the shortest aside. */
	uint32_t sends_by_sort[1 << MT_SEND_SORT_BITS];
	uint8_t last_sort;
};

/* How much of the time up to then its trace lacks. */
static inline int64_t mt_hole_ns(const struct mt_activity *activity, int64_t until_ns)
{
	if (activity->hole_from_ns == MT_NO_TIME || until_ns < activity->hole_from_ns)
		return activity->hole_ns;
	return activity->hole_ns + mt_time_clamp(until_ns - activity->hole_from_ns);
}

/* Sums of the members of struct mt_wait. */
struct mt_time_account {
	int64_t own_ns, waited_ns, unanswered_ns;
	int64_t sure_ns; /* own time, less any before an input that it may have needed */
	int64_t may_be_wait_ns;
	int64_t awaited_ns; /* what other ranks waited for this one */
	int64_t waited_for_untraced_ns;
};

/* Ways to count a rank's stretches of own time. */
enum mt_stretch_kind {
	MT_ALL_STRETCHES,
	/* One that a poll ends may also be a wait for a core, with the completion already there. */
	MT_BEFORE_POSTS,
	MT_UNANSWERED, /* only the part in which an input was there */
	MT_MAY_BE_OWN, /* those before posts, and the waits that may have been such */
	MT_STRETCH_KINDS,
};

struct mt_rank_figures {
	const struct mt_origin *origin;
	const struct mt_process *process;
	struct mt_activity activity;
	/* Its time counts from its last QP of start-up, once it has posted this many sends more. */
	int64_t connected_ns;
	uint32_t start_up_sends;
	struct mt_time_account time;
	struct mt_lengths stretches[MT_STRETCH_KINDS];
	struct mt_victims victims;
	/* Only from summaries; see recount.h. */
	bool is_recounted;
	double unsampled_ns; /* own time that the traces may show to be waits */
	double brief_ns; /* the same, in silences too short to count as stretches */
	double sampling_variance; /* of its own time, where samples stand for others */
};

/* What one end of a connection posted. */
struct mt_traffic {
	uint64_t messages, bulk_bytes, silent_writes;
	int64_t last_ns;
	uint64_t needing_receives; /* of its messages, on RC */
	uint64_t received; /* its own receives that it polled */
};

struct mt_figures {
	const struct mt_analysis *clock; /* of decode/peer_clock.h */
	const struct mt_analysis *waits; /* NULL if only activity and traffic are gathered */
	MT_VEC(struct mt_rank_figures *) ranks; /* by process; NULL where there is none */
	MT_VEC(struct mt_traffic) traffic; /* by connection */
	MT_VEC(uint32_t) open_receives; /* by QP or SRQ: posted, and never seen to take a message */
	struct mt_rates rates;
};

/* NULL if that process has none. */
static inline struct mt_rank_figures *mt_figures_of(const struct mt_figures *figures,
						    const struct mt_origin *origin)
{
	return origin->process < figures->ranks.capacity ? figures->ranks.items[origin->process] :
							   NULL;
}

/* With the time that it took to notice its input. */
static inline int64_t mt_waited_ns(const struct mt_wait *wait)
{
	return wait->waited_ns + (wait->prompt ? wait->own_ns : 0);
}

/* For a process that has none. NULL when out of memory. */
struct mt_rank_figures *mt_figures_add(struct mt_figures *figures, const struct mt_origin *origin);
/* To its time account and stretches, as so many alike. False when out of memory. */
bool mt_rank_add_waits(struct mt_rank_figures *rank, const struct mt_wait *wait, uint64_t times);
void mt_rank_add_awaited(struct mt_rank_figures *rank, int64_t waited_ns, uint64_t times);
/* Empties those two. */
void mt_rank_forget_waits(struct mt_rank_figures *rank);

/* Each is false when out of memory. */
bool mt_figures_entry(struct mt_figures *figures, const struct mt_entry *entry);
bool mt_figures_posted(struct mt_figures *figures, const struct mt_request *request);
bool mt_figures_retired(struct mt_figures *figures, const struct mt_request *request,
			struct mt_queue_run *run);
bool mt_figures_wait(struct mt_figures *figures, const struct mt_wait *wait);
void mt_figures_free(struct mt_figures *figures);

#endif
