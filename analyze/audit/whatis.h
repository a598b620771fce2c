/* All that a trace says of one address or key. */
#ifndef MT_ANALYZE_AUDIT_WHATIS_H
#define MT_ANALYZE_AUDIT_WHATIS_H

#include "analyze/audit/stack.h"
#include "decode/join/join.h"
#include "decode/request_ref.h"

/* Past these, the MRs in the middle and the requests in the middle are counted. */
#define MT_STORY_LIVES_MAX 16
#define MT_STORY_EDGE 4

struct mt_story_uses {
	uint64_t count, failed, after_free;
	/*
	 * The first few, those of the rest that are suspect, and the last few, in order of posting.
	 */
	struct mt_brief kept[3 * MT_STORY_EDGE];
	uint32_t kept_count, suspect_count;
	struct mt_brief latest[MT_STORY_EDGE];
	uint64_t latest_count;
};

/* An MR that has the key, or holds the address. */
struct mt_story_life {
	struct mt_region region;
	bool by_key;
	struct mt_stack registered, freed;
	struct mt_story_uses uses;
};

struct mt_story {
	uint64_t subject;
	struct mt_sentence headline;
	struct mt_story_life lives[MT_STORY_LIVES_MAX];
	uint32_t life_count;
	uint64_t all_lives;
	struct mt_story_uses others; /* requests that name it through none of those MRs */
	struct mt_sentences limits;
	struct mt_stacks *stacks;
};

/* Call the next two from the join's hooks of the same names, and the finish after the join's. */
int mt_story_new(uint64_t subject, struct mt_story **story, struct mt_error *err);
int mt_story_entry(struct mt_story *story, const struct mt_entry *entry, struct mt_error *err);
void mt_story_retired(struct mt_story *story, const struct mt_join *join,
		      const struct mt_request *request);
void mt_story_finish(struct mt_story *story, const struct mt_join *join);
void mt_story_free(struct mt_story *story);

/* Whether the request was posted after the MR, which may be NULL, was deregistered. */
bool mt_story_after_free(const struct mt_story_life *life, const struct mt_brief *request);

#endif
