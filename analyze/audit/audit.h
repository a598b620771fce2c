/* Checks the use of MRs and queues against their lifetimes (docs/audit.md). */
#ifndef MT_ANALYZE_AUDIT_AUDIT_H
#define MT_ANALYZE_AUDIT_AUDIT_H

#include "analyze/audit/stack.h"
#include "decode/skew.h"

/* Of faults, and again of notes. The rest are counted. */
#define MT_FINDINGS_MAX 50

enum mt_finding_kind {
	MT_USE_AFTER_DEREG,
	MT_DEREG_IN_FLIGHT,
	MT_OUT_OF_BOUNDS,
	MT_MISSING_ACCESS,
	MT_WRONG_PD,
	MT_UNKNOWN_KEY,
	MT_NO_RECEIVE,
	MT_UNSIGNALED_FULL,
	MT_NEVER_FREED,
	MT_FINDING_KIND_COUNT,
};

/* The first of count cases that have the same kind and come from the same code. */
struct mt_finding {
	enum mt_finding_kind kind;
	bool fault; /* otherwise a note */
	bool remote; /* about the peer's memory or queue */
	uint64_t count;
	struct mt_text text; /* whole by itself */
	const char *advice; /* a sentence on what to change */
	const struct mt_origin *origin;
	uint32_t qpn, key; /* MT_NO_NUMBER if none */
	uint64_t outside_bytes; /* for MT_OUT_OF_BOUNDS */
	int64_t at_ns;
	struct mt_stack created, freed; /* of the MR or queue */
};

struct mt_audit_result {
	struct mt_text headline;
	struct mt_finding **findings; /* faults first */
	size_t finding_count;
	uint64_t faults, notes; /* cases, listed or not */
	uint64_t unlisted;
	uint64_t requests, regions, qps, cqs;
	bool conclusive; /* false if the input holds no lifetimes to check against */
	struct mt_text_list limits; /* what could not be checked */
};

extern const struct mt_analysis_ops mt_audit_analysis;

/* These are as of its last update, and valid while the pass and the origins are. */
const struct mt_audit_result *mt_audit_result(const struct mt_analysis *audit);
/* Why the request of that sequence number failed or hung, or NULL. */
const struct mt_finding *mt_audit_cause(const struct mt_analysis *audit, uint64_t sequence);
struct mt_stacks *mt_audit_stacks(const struct mt_analysis *audit);

const char *mt_finding_kind_name(enum mt_finding_kind kind); /* "out_of_bounds" */
const char *mt_finding_kind_title(enum mt_finding_kind kind); /* "range outside its MR" */

#endif
