/*
 * How a replay marks what it adds to the traffic, in the wr_id of its work requests, so that a
 * comparison with the original can leave that out.
 */
#ifndef MT_DECODE_REPLAY_MARK_H
#define MT_DECODE_REPLAY_MARK_H

#include "trace/record.h"

/* The top 16 bits of the wr_id are this tag with the marks below. The rest is the replay's own. */
#define MT_REPLAY_TAG 0xe7a0
#define MT_REPLAY_TAG_SHIFT 48

enum mt_replay_mark {
	/* Not in the original: the work of an end that it did not record, or a request to drain. */
	MT_MARK_STAND_IN = 1 << 0,
	/* Unsignaled in the original. Only a completion can tell that a queue's tail is done. */
	MT_MARK_SIGNAL_ADDED = 1 << 1,
	MT_MARK_ALL = 0xf,
};

static inline bool mt_is_replay_wr_id(uint64_t wr_id)
{
	return (wr_id >> MT_REPLAY_TAG_SHIFT & ~(uint64_t)MT_MARK_ALL) == MT_REPLAY_TAG;
}

/* The marks of a record that posts or completes work; 0 if it is not a replay's, or is NULL. */
static inline uint32_t mt_replay_marks(const struct mt_record *record)
{
	if (!record || !(record->flags & MT_HAS_WR_ID) || !mt_is_replay_wr_id(record->wr_id))
		return 0;
	return (uint32_t)(record->wr_id >> MT_REPLAY_TAG_SHIFT) & MT_MARK_ALL;
}

#endif
