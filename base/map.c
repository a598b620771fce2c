#include "base/map.h"

#include <stdlib.h>

/* A collision costs a mispredicted branch, so a table stays sparse while it fits in the cache. */
#define SPARSE_SLOTS 16384

static bool grow(struct mt_map *map)
{
	struct mt_map grown = { .count = map->count, .capacity = MT_MAX(map->capacity * 2, 16) };

	grown.slots = calloc(grown.capacity, sizeof(*grown.slots));
	if (!grown.slots)
		return false;
	for (size_t i = 0; i < map->capacity; i++)
		if (map->slots[i].value)
			*mt_map_find(&grown, map->slots[i].a, map->slots[i].b) = map->slots[i];
	free(map->slots);
	*map = grown;
	return true;
}

bool mt_map_put(struct mt_map *map, uint64_t a, uint64_t b, void *value)
{
	struct mt_map_slot *slot;

	if (map->count * (map->capacity < SPARSE_SLOTS ? 8 : 2) >= map->capacity && !grow(map))
		return false;
	slot = mt_map_find(map, a, b);
	map->count += !slot->value;
	*slot = (struct mt_map_slot){ a, b, value };
	return true;
}

void *mt_map_remove(struct mt_map *map, uint64_t a, uint64_t b)
{
	const size_t mask = map->capacity - 1;
	void *value = mt_map_get(map, a, b);
	size_t hole;

	if (!value)
		return NULL;
	/* Close the gap, or a search for the keys behind it would stop there. */
	hole = (size_t)(mt_map_find(map, a, b) - map->slots);
	for (size_t at = (hole + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
		const size_t home = mt_map_home(map, map->slots[at].a, map->slots[at].b);

		if (((at - home) & mask) >= ((at - hole) & mask)) {
			map->slots[hole] = map->slots[at];
			hole = at;
		}
	}
	map->slots[hole].value = NULL;
	map->count--;
	return value;
}

void *mt_map_next(const struct mt_map *map, size_t *cursor)
{
	while (*cursor < map->capacity) {
		void *value = map->slots[(*cursor)++].value;

		if (value)
			return value;
	}
	return NULL;
}

void mt_map_clear(struct mt_map *map)
{
	if (map->count)
		memset(map->slots, 0, map->capacity * sizeof(*map->slots));
	map->count = 0;
}

void mt_map_free(struct mt_map *map, void (*release)(void *value))
{
	for (size_t i = 0; release && i < map->capacity; i++)
		if (map->slots[i].value)
			release(map->slots[i].value);
	free(map->slots);
	*map = (struct mt_map){ 0 };
}

uint64_t mt_hash(const void *bytes, size_t size, uint64_t seed)
{
	const uint8_t *at = bytes;
	uint64_t hash = mt_mix64(seed + size);
	uint64_t tail = 0;

	for (; size >= 8; size -= 8, at += 8)
		hash = mt_mix64(hash ^ mt_le64(at));
	while (size--)
		tail = tail << 8 | at[size];
	return mt_mix64(hash ^ tail);
}
