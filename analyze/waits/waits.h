/*
 * The account of what each post waited for: a completion, a peer's message, a peer's write into
 * memory, or the program itself. docs/blame.md has the rules.
 *
 * A write shows only in the writer's trace and on the writer's clock. So a process's actions are
 * held back for some milliseconds, up to a fixed number of them, and then given in order.
 */
#ifndef MT_ANALYZE_WAITS_WAITS_H
#define MT_ANALYZE_WAITS_WAITS_H

#include "analyze/waits/wait.h"
#include "decode/pass.h"

/* Processes past this many in an input are not followed, which bounds the memory. */
#define MT_WAITS_PROCESSES_MAX 8192

static inline bool mt_waits_follow(const struct mt_origin *origin)
{
	return origin->process < MT_WAITS_PROCESSES_MAX;
}

/* An analysis for others to use. Its used member is decode/peer_clock.h's. */
extern const struct mt_analysis_ops mt_waits_analysis;

/* Each returns 0 or a negative errno, which ends the pass. */
struct mt_wait_listener {
	int (*acted)(void *arg, const struct mt_wait *wait, struct mt_error *err);
	/* May be NULL. For each write into a process, in order with that process's actions. */
	int (*arrived)(void *arg, const struct mt_origin *target, const struct mt_arrival *arrival,
		       struct mt_error *err);
	/* One listener may have it. As a write is posted, even to a peer that is not in the input.
	 */
	void (*booked)(void *arg, const struct mt_request *request,
		       const struct mt_arrival *arrival);
	void *arg;
};

/*
 * From the start function of the analysis that uses it. The last actions come in the update after
 * the join has finished, before that analysis's own. A cause was posted before its effect, but
 * between hosts that is only as sure as their clocks.
 */
int mt_waits_listen(const struct mt_analysis *waits, const struct mt_wait_listener *listener,
		    struct mt_error *err);

/* The job's, which a summary saves and restores. */
struct mt_reaction *mt_waits_reaction(const struct mt_analysis *waits);
/* How long a completion may lie, in this job so far, before a process that waits has polled it. */
int64_t mt_waits_prompt_ns(const struct mt_analysis *waits);

/* What the analysis keeps with each request. */
struct mt_waits_request {
	bool lacked_receive;
	bool announced; /* as an arrival */
};

/* From posted until retired: whether a send found its peer with no receive posted. */
static inline bool mt_waits_lacked_receive(const struct mt_analysis *waits,
					   const struct mt_request *request)
{
	return ((const struct mt_waits_request *)mt_request_data(waits, request))->lacked_receive;
}

#endif
