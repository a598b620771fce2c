/* A writer's index: it sees each record and each block, and now and then has a block to write. */
#ifndef MT_TRACE_INDEX_STORE_H
#define MT_TRACE_INDEX_STORE_H

#include "trace/index/indexer.h"

struct mt_index_store {
	struct mt_indexer *indexer; /* takes the records */
	struct mt_index_items body; /* of the next index block */
	MT_VEC(uint8_t) stored;
	uint64_t blocks, records; /* the second since the last index block */
	uint32_t chain;
	bool has_given_up; /* the trace is as sound without an index */
};

/* False when out of memory. Free it in either case. */
bool mt_index_store_init(struct mt_index_store *store);
void mt_index_store_free(struct mt_index_store *store);
/* Whether the blocks that have ended are enough for an index block. */
bool mt_index_store_is_due(const struct mt_index_store *store);
/* After a block's last record. */
void mt_index_store_end_block(struct mt_index_store *store, uint32_t records);
/* For each record block as it is written. */
void mt_index_store_note(struct mt_index_store *store, const uint8_t *block);
/*
 * Once all the blocks that have ended are written. Puts the next index block's stored body in
 * stored, and returns the size of its body; or returns 0 if there is none to write.
 */
uint32_t mt_index_store_take(struct mt_index_store *store);

#endif
