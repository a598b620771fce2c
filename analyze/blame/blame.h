/* Which rank, link or request slows a job, from its own traces alone (docs/blame.md). */
#ifndef MT_ANALYZE_BLAME_BLAME_H
#define MT_ANALYZE_BLAME_BLAME_H

#include "base/text.h"
#include "base/vec.h"
#include "decode/pass.h"

/* Cheaper findings than these are only counted. */
#define MT_BLAME_FINDINGS_MAX 16

enum mt_blame_verdict {
	MT_BLAME_NONE,
	MT_BLAME_FOUND,
	MT_BLAME_INCONCLUSIVE,
};

enum mt_blame_kind {
	MT_BLAME_SLOW_LINK,
	MT_BLAME_LATE,
	MT_BLAME_STALLS,
	MT_BLAME_HUNG,
	MT_BLAME_DIED,
	MT_BLAME_QUEUED_BEHIND,
	MT_BLAME_SLOW_POLL,
	MT_BLAME_KIND_COUNT,
};

/* What a slow link's slowness goes with. */
enum mt_blame_follows {
	MT_FOLLOWS_UNKNOWN, /* too few pairs to tell, or another kind of finding */
	MT_FOLLOWS_SENDER,
	MT_FOLLOWS_RECEIVER,
	MT_FOLLOWS_PATH,
};

struct mt_blame_finding {
	enum mt_blame_kind kind;
	int32_t rank; /* MT_NO_RANK if no launcher gave one */
	const struct mt_origin *origin; /* never NULL */
	const struct mt_origin *peer; /* the other end of one slow path, or NULL */
	enum mt_blame_follows follows;
	int64_t cost_ns; /* an estimate of the time that was lost to it */
	/* When it first and last happened, on its host's clock; MT_NO_TIME if all along. */
	int64_t first_ns, last_ns;
	uint64_t count; /* of stalls or incidents, or of the ranks that wait; else 0 */
	int64_t period_ns; /* of regular stalls; else 0 */
	struct mt_text text; /* the answer, with its evidence and cost */
	struct mt_text_list details; /* the chain of who waits for whom, or the incidents */
};

/* A process that has posted or polled, or that is connected and ready to receive. */
struct mt_blame_rank {
	const struct mt_origin *origin; /* its first NIC */
	int64_t first_ns, last_ns; /* of its traffic; the first is MT_NO_TIME if it has had none */
	int64_t own_ns, waited_ns; /* that time, divided as analyze/waits/ does */
	int64_t polled_until_ns; /* its last empty poll, to a tenth of a second; or MT_NO_TIME */
	int64_t seen_until_ns; /* how far its trace goes */
	double busy_gbps; /* of its large messages; NAN if unknown */
};

/* The requests of 32 KiB or more that one NIC of a process posted to another. */
struct mt_blame_pair {
	const struct mt_origin *from, *to;
	double bytes, busy_ns; /* without the time behind its NIC's other QPs */
};

struct mt_blame_result {
	enum mt_blame_verdict verdict;
	struct mt_text headline; /* the first finding's text, or why there is none */
	struct mt_text_list notes; /* what limits the answer, and which trace would settle it */
	struct mt_text
		standstill; /* the note on ranks that poll in vain with no culprit; or empty */
	int64_t duration_ns; /* of the job, from its first traffic */
	uint32_t rank_count, finding_count, unlisted_findings;
	const struct mt_blame_rank *ranks; /* in order of rank */
	MT_VEC(struct mt_blame_pair) pairs; /* those that were measured, in order of rank */
	struct mt_blame_finding *findings[MT_BLAME_FINDINGS_MAX]; /* the costliest first */
};

/* An update also finds a hang in a job that is still running. It takes no arg. */
extern const struct mt_analysis_ops mt_blame_analysis;
/* The same with only hung and died, at a fraction of the cost. Its ranks have no time accounts. */
extern const struct mt_analysis_ops mt_hang_analysis;

/* As of its last update, and valid until the next, while the pass and the origins are. */
const struct mt_blame_result *mt_blame_result(const struct mt_analysis *blame);

/* For summaries: what it has gathered; and whether there is room for that process and all before.
 */
struct mt_figures *mt_blame_figures(const struct mt_analysis *blame);
bool mt_blame_takes(struct mt_analysis *blame, const struct mt_origin *origin);

/* The origins may be of another table. NAN if that pair was not measured. */
double mt_blame_pair_gbps(const struct mt_blame_result *result, const struct mt_origin *from,
			  const struct mt_origin *to);

const char *mt_blame_verdict_name(enum mt_blame_verdict verdict);
const char *mt_blame_kind_name(enum mt_blame_kind kind);
/* NULL for MT_FOLLOWS_UNKNOWN. */
const char *mt_blame_follows_name(enum mt_blame_follows follows);

#endif
