/*
 * A write or an atomic leaves its target no completion. So those that are waited for are moved to a
 * flag: a word of the target's host memory, in which they count up from 1.
 */
#ifndef MT_REPLAY_PLAN_FLAG_H
#define MT_REPLAY_PLAN_FLAG_H

#include "replay/plan/translate.h"

/* There is one for each sender, target and width. */
struct mt_flag {
	const struct mt_queue_usage *writer;
	uint64_t destination; /* of a DC initiator's requests; else 0 */
	uint64_t last_sequence; /* of the requests that are waited for */
	uint32_t count, largest_bytes; /* of those */
	uint32_t width;
	/* Once memory is laid out. target is an end, or MT_NONE if the flag is not used. */
	uint32_t target, line;
};

/* All zero is empty. */
struct mt_flags {
	MT_VEC(struct mt_flag *) list;
	struct mt_map by_key;
};

bool mt_can_be_awaited(const struct mt_request *request, const struct mt_replay_op *replayed_op);
/* Adds it if it is new. NULL when out of memory. */
struct mt_flag *mt_flag_of(struct mt_flags *flags, const struct mt_queue_usage *writer,
			   uint64_t destination, const struct mt_replay_op *replayed_op);
void mt_flags_free(struct mt_flags *flags);

#endif
