/* A hash table from a pair of integers to a pointer that is not NULL. */
#ifndef MT_BASE_MAP_H
#define MT_BASE_MAP_H

#include "base/util.h"

struct mt_map_slot {
	uint64_t a, b;
	void *value; /* NULL in a free slot */
};

/* All zero is empty. */
struct mt_map {
	struct mt_map_slot *slots;
	size_t count;
	size_t capacity; /* a power of two */
};

static inline size_t mt_map_home(const struct mt_map *map, uint64_t a, uint64_t b)
{
	/* One multiplication, folded so that every bit of either half reaches the low ones. */
	const __uint128_t product = (__uint128_t)(a ^ UINT64_C(0xd6e8feb86659fd93)) *
				    (b ^ UINT64_C(0x9e3779b97f4a7c15));
	const uint64_t folded = (uint64_t)(product >> 64) ^ (uint64_t)product;

	return (folded ^ folded >> 32) & (map->capacity - 1);
}

/* The slot that holds the key, or the free one where it belongs. The map must have capacity. */
static inline struct mt_map_slot *mt_map_find(const struct mt_map *map, uint64_t a, uint64_t b)
{
	size_t at = mt_map_home(map, a, b);

	while (map->slots[at].value && (map->slots[at].a != a || map->slots[at].b != b))
		at = (at + 1) & (map->capacity - 1);
	return &map->slots[at];
}

static inline void *mt_map_get(const struct mt_map *map, uint64_t a, uint64_t b)
{
	return map->count ? mt_map_find(map, a, b)->value : NULL;
}

/* For a key that will be looked up soon. */
static inline void mt_map_prefetch(const struct mt_map *map, uint64_t a, uint64_t b)
{
	if (map->count)
		mt_prefetch_line(&map->slots[mt_map_home(map, a, b)]);
}

/* Adds or replaces. False when out of memory. */
bool mt_map_put(struct mt_map *map, uint64_t a, uint64_t b, void *value);
/* Returns the value that was removed, if any. */
void *mt_map_remove(struct mt_map *map, uint64_t a, uint64_t b);
/* Each value once, in no order, then NULL. Start with *cursor = 0. */
void *mt_map_next(const struct mt_map *map, size_t *cursor);
/* Empties the map and keeps its memory. */
void mt_map_clear(struct mt_map *map);
/* release, unless NULL, is called on each value. */
void mt_map_free(struct mt_map *map, void (*release)(void *value));

/* For keys that are longer than two integers. Equal hashes do not prove equal bytes. */
uint64_t mt_hash(const void *bytes, size_t size, uint64_t seed);

#endif
