/* What a reader wants of its inputs, so that an index can tell which blocks it may skip. */
#ifndef MT_TRACE_INDEX_SELECTION_H
#define MT_TRACE_INDEX_SELECTION_H

#include "trace/index/items.h"

struct mt_block_selection {
	/* Either only what failed, or the entries within these times from the start of all inputs.
	 */
	bool only_failures;
	uint64_t from_ns, to_ns;
	bool receives_by_completion; /* and not by their posts */
	bool follows_requests; /* it wants to see how each request that it selects ends */
	bool infers_peers;
	/* The join gives requests up past this much memory. Each takes request_bytes, and its WQE.
	 */
	uint64_t pending_bytes_max, request_bytes;
};

/* Whether any block can be skipped in inputs whose blocks have these enum mt_block_flags. */
static inline bool mt_can_skip_blocks(const struct mt_block_selection *selection, uint32_t flags)
{
	if (flags & MT_BLOCK_HAS_PACKETS)
		return false;
	/* No guess or inference shows if nothing is selected. */
	if (selection->only_failures && !(flags & MT_BLOCK_HAS_FAILURE))
		return true;
	return !(flags & MT_BLOCK_HAS_GUESSES) &&
	       !(flags & MT_BLOCK_HAS_UNNAMED_PEER && selection->infers_peers);
}

#endif
