/*
 * Memory for very many objects that are freed together. They have no header each, and past the
 * first few megabytes they lie in huge pages, which spares a TLB miss for each one that is visited.
 */
#ifndef MT_BASE_SLABS_H
#define MT_BASE_SLABS_H

#include "base/util.h"

/* All zero is empty. */
struct mt_slabs {
	void *newest; /* each starts with the address of the one before it */
	size_t newest_bytes, used_bytes;
	size_t total_bytes;
};

/* Not zeroed, and aligned for a uint64_t. NULL when out of memory. */
void *mt_slabs_take(struct mt_slabs *slabs, size_t bytes);
void mt_slabs_free(struct mt_slabs *slabs);

#endif
