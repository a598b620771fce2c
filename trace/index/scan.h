/* Indexes the blocks of a trace that has no index, from a few columns and without its rows. */
#ifndef MT_TRACE_INDEX_SCAN_H
#define MT_TRACE_INDEX_SCAN_H

#include "trace/index/indexer.h"

struct mt_column_scan;

/* NULL when out of memory. */
struct mt_column_scan *mt_column_scan_new(void);
void mt_column_scan_free(struct mt_column_scan *scanner);
/*
 * Adds the items that a writer would have made for the body. False if it is malformed, has a kind
 * that this release does not know, or the indexer has given up.
 */
bool mt_column_scan_block(struct mt_column_scan *scanner, const uint8_t *body, size_t size,
			  uint32_t records, struct mt_index_items *items);

#endif
