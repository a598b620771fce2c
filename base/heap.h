/* A priority queue of pointers: the least key first, and among equals the least tie. */
#ifndef MT_BASE_HEAP_H
#define MT_BASE_HEAP_H

#include "base/util.h"

struct mt_heap_item {
	uint64_t key, tie;
	void *value;
};

/* All zero is empty. items[0] is the least. Release with free(heap.items). */
struct mt_heap {
	struct mt_heap_item *items;
	size_t count, capacity;
};

/* False when out of memory. */
bool mt_heap_push(struct mt_heap *heap, uint64_t key, uint64_t tie, void *value);
/* The heap must not be empty. */
void *mt_heap_pop(struct mt_heap *heap);

#endif
