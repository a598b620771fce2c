#include "base/vec.h"

bool mt_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
	const size_t grown = MT_MAX(wanted, MT_MAX(*capacity * 2, 4));
	uint8_t *array;

	if (wanted <= *capacity)
		return true;
	memcpy(&array, items, sizeof(array));
	array = reallocarray(array, grown, item_size);
	if (!array)
		return false;
	memset(array + *capacity * item_size, 0, (grown - *capacity) * item_size);
	memcpy(items, &array, sizeof(array));
	*capacity = grown;
	return true;
}

void *mt_memdup(const void *bytes, size_t size)
{
	void *copy = malloc(size);

	return copy ? memcpy(copy, bytes, size) : NULL;
}
