/* The index of one trace, in memory. */
#ifndef MT_TRACE_INDEX_INDEX_H
#define MT_TRACE_INDEX_INDEX_H

#include "trace/index/indexer.h"

#define MT_HELD_TO_THE_END UINT32_MAX

enum mt_block_use {
	MT_USE_STAND_INS, /* skipped */
	MT_USE_TO_CATCH_UP, /* read only for the state that it leaves in some queues */
	MT_USE_EXACTLY, /* read with every queue in the state that a full reading gives it */
};

struct mt_indexed_block {
	uint64_t offset, end_offset; /* in the file */
	uint64_t records_before;
	uint64_t earliest_ns, latest_ns, lag_ns, received_from_ns; /* see struct mt_block_item */
	/* The latest time in the file before it, and after it: files are merged by that. */
	uint64_t order_from_ns, order_to_ns;
	uint32_t items_at, items_end;
	uint32_t records;
	uint32_t held_until; /* the block that releases it */
	uint8_t flags; /* enum mt_block_flag */
	uint8_t use; /* enum mt_block_use, set by mt_index_plan() */
};

/* All zero is none. */
struct mt_index {
	struct mt_index_items items;
	MT_VEC(struct mt_indexed_block) blocks;
	MT_VEC(uint32_t) origins; /* where the data of each MT_ITEM_ORIGIN is in items */
	uint64_t start_ns;
	uint32_t pending, entry_bytes; /* the largest of its blocks' */
	uint32_t flags; /* of all its blocks */
	bool is_cut;
	bool is_stored; /* it came from the file */
	bool needs_end; /* for mt_index_plan(): the queues must be exact after the last block */
};

void mt_index_free(struct mt_index *index);

/*
 * Adds the items of an index block, or of a scanned one, to the blocks that they are about, from
 * *covered on. They start at items_at. False if they are malformed.
 */
bool mt_index_take_items(struct mt_index *index, size_t items_at, size_t *covered);
size_t mt_index_bytes(const struct mt_index *index);
struct mt_origin mt_index_origin(const struct mt_index *index, uint32_t nth);

#endif
