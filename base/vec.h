/* Arrays that grow. */
#ifndef MT_BASE_VEC_H
#define MT_BASE_VEC_H

#include <stdlib.h>

#include "base/util.h"

/* All zero is empty. Release with free(vec.items). */
#define MT_VEC(type) \
	struct { \
		type *items; \
		size_t count; \
		size_t capacity; \
	}

/* items is the address of the array's pointer. New room is zeroed. False when out of memory. */
bool mt_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);

/* NOLINTBEGIN(bugprone-sizeof-expression): the items may be pointers */
#define mt_vec_reserve(vec, wanted) \
	((wanted) <= (vec)->capacity || \
	 mt_grow(&(vec)->items, &(vec)->capacity, wanted, sizeof(*(vec)->items)))
/* NOLINTEND(bugprone-sizeof-expression) */

/* The address of one more item at the end, or NULL when out of memory. */
#define mt_vec_push(vec) \
	(mt_vec_reserve(vec, (vec)->count + 1) ? &(vec)->items[(vec)->count++] : NULL)

/* A copy to free(), or NULL when out of memory. */
void *mt_memdup(const void *bytes, size_t size);

#endif
