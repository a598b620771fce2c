/* All that a trace says of one address or key. */
#ifndef MT_ANALYZE_AUDIT_WHATIS_H
#define MT_ANALYZE_AUDIT_WHATIS_H

#include "analyze/audit/stack.h"
#include "decode/pass.h"
#include "decode/request_ref.h"

/* Past these, the MRs in the middle and the requests in the middle are counted. */
#define MT_WHATIS_LIVES_MAX 16
#define MT_WHATIS_EDGE 4

struct mt_whatis_uses {
	uint64_t count, failed, after_free;
	/*
	 * The first few, those of the rest that are suspect, and the last few, in order of posting.
	 */
	struct mt_request_ref kept[3 * MT_WHATIS_EDGE];
	uint32_t kept_count, suspect_count;
	struct mt_request_ref latest[MT_WHATIS_EDGE];
	uint64_t latest_count;
};

/* An MR that has the key, or holds the address. */
struct mt_whatis_life {
	struct mt_region region;
	bool by_key;
	struct mt_stack registered, freed;
	struct mt_whatis_uses uses;
};

struct mt_whatis {
	uint64_t subject;
	struct mt_text headline;
	struct mt_whatis_life lives[MT_WHATIS_LIVES_MAX];
	uint32_t life_count;
	uint64_t all_lives;
	struct mt_whatis_uses others; /* requests that name it through none of those MRs */
	struct mt_text_list limits;
	struct mt_stacks *stacks;
};

/* Its arg points to the address or key, a uint64_t. */
extern const struct mt_analysis_ops mt_whatis_analysis;

/* As of its last update. */
const struct mt_whatis *mt_whatis_result(const struct mt_analysis *analysis);

/* Whether the request was posted after the MR, which may be NULL, was deregistered. */
bool mt_whatis_after_free(const struct mt_whatis_life *life, const struct mt_request_ref *request);

#endif
