#include "base/heap.h"

#include "base/vec.h"

static bool before(const struct mt_heap_item *a, const struct mt_heap_item *b)
{
	return a->key != b->key ? a->key < b->key : a->tie < b->tie;
}

bool mt_heap_push(struct mt_heap *heap, uint64_t key, uint64_t tie, void *value)
{
	const struct mt_heap_item item = { key, tie, value };
	size_t at = heap->count;

	if (!mt_vec_reserve(heap, at + 1))
		return false;
	for (; at && before(&item, &heap->items[(at - 1) / 2]); at = (at - 1) / 2)
		heap->items[at] = heap->items[(at - 1) / 2];
	heap->items[at] = item;
	heap->count++;
	return true;
}

void *mt_heap_pop(struct mt_heap *heap)
{
	void *least = heap->items[0].value;
	const struct mt_heap_item last = heap->items[--heap->count];
	size_t at = 0;

	for (size_t child = 1; child < heap->count; at = child, child = 2 * at + 1) {
		child += child + 1 < heap->count &&
			 before(&heap->items[child + 1], &heap->items[child]);
		if (!before(&heap->items[child], &last))
			break;
		heap->items[at] = heap->items[child];
	}
	heap->items[at] = last;
	return least;
}
