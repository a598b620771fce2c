/* Makes the items of an index from a trace's records, block by block. */
#ifndef MT_TRACE_INDEX_INDEXER_H
#define MT_TRACE_INDEX_INDEXER_H

#include "trace/index/judge.h"

struct mt_indexer;

struct mt_index_items {
	uint8_t *items;
	size_t count, capacity;
};

/* NULL when out of memory. */
struct mt_indexer *mt_indexer_new(void);
void mt_indexer_free(struct mt_indexer *indexer);

/*
 * Records go in order to the first; or else entries go to the second, up to MT_JUDGED_AT_ONCE at a
 * time, and all others to the first. All have their origins from one table.
 */
void mt_indexer_add(struct mt_indexer *indexer, const struct mt_record *record);
void mt_indexer_add_entries(struct mt_indexer *indexer, const struct mt_ring_entry *entries,
			    size_t count);
/*
 * Adds the items of the block that ends here. False from when memory ran out or a limit was met:
 * the trace can then have no index.
 */
bool mt_indexer_end_block(struct mt_indexer *indexer, struct mt_index_items *items);

#endif
