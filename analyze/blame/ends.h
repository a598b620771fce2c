/* How each rank's trace ends, for finding the one that hung or died. */
#ifndef MT_ANALYZE_BLAME_ENDS_H
#define MT_ANALYZE_BLAME_ENDS_H

#include "analyze/blame/job.h"

/* An effect on one host may seem to come this much before its cause on another. */
#define MT_END_SKEW_NS (50 * MT_NS_PER_MS)
#define MT_CHAIN_LISTED_MAX 12

struct mt_rank_end {
	int64_t until_ns; /* up to which its trace shows what it did */
	int64_t silent_ns; /* by then */
	int64_t polled_ns; /* for how long it had been polling in vain by then; 0 if it was not */
	bool finished; /* it ended well, or closed its QPs and runs on */
	bool vanished; /* its trace stops long before the others, and does not say why */
	bool stuck, polling, suspect;
	uint32_t awaits; /* the rank before it in the chain, or MT_NO_MEMBER */
};

struct mt_ends {
	struct mt_job *job;
	struct mt_rank_end *ends; /* as the job's ranks */
	uint32_t *chain; /* the culprit, and then those that wait, nearest first */
	int64_t hang_ns; /* the silence after which a rank is stuck */
	int64_t now_ns;
	uint32_t stuck, polling; /* ranks; the second are among the first */
	bool has_failures; /* of any rank's requests */
	bool resuming; /* those that poll have only begun to, as after a long computation */
	bool channels_unused; /* a rank polls although it has a completion channel, as UCX's do */
};

static inline const struct mt_activity *mt_end_activity(const struct mt_ends *ending, uint32_t rank)
{
	return &ending->job->ranks[rank].figures->activity;
}

static inline const struct mt_process *mt_end_process(const struct mt_ends *ending, uint32_t rank)
{
	return ending->job->ranks[rank].figures->process;
}

static inline const struct mt_origin *mt_end_origin(const struct mt_ends *ending, uint32_t rank)
{
	return ending->job->ranks[rank].figures->origin;
}

/* Sets all but job. False when out of memory; free it in any case. */
bool mt_ends_find(struct mt_ends *ending);
void mt_ends_free(struct mt_ends *ending);

/* Those that a rank sends to wait for it, and so on. Returns how many are in the chain. */
uint32_t mt_follow_chain(struct mt_ends *ending, uint32_t culprit, bool only_stuck);
void mt_say_chain(const struct mt_ends *ending, uint32_t count, struct mt_blame_finding *finding);

/* death.c. True if it added a finding. by_trace_alone takes the end of a trace for a death. */
bool mt_judge_death(struct mt_ends *ending, bool by_trace_alone);
/* behind.c. The suspect that has got less far than ranks that do the same, or MT_NO_MEMBER. */
uint32_t mt_furthest_behind(const struct mt_ends *ending);

#endif
