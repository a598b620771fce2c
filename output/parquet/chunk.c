#include "output/parquet/chunk.h"

/* Past this many distinct integers, their differences are the smaller encoding. */
#define INTEGER_DICTIONARY_MAX 1024
#define LENGTH_BYTES 4
#define NO_INDEX UINT64_MAX

static uint64_t find(const struct mt_chunk *chunk, uint64_t key)
{
	return (uint64_t)(uintptr_t)mt_map_get(&chunk->dictionary.indexes, key, 0) - 1;
}

static void remember(struct mt_chunk *chunk, uint64_t key, uint64_t index)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the map's values are only stored */
	if (!mt_map_put(&chunk->dictionary.indexes, key, 0, (void *)(uintptr_t)(index + 1)))
		chunk->out_of_memory = true;
}

/* Room for a new value at the dictionary's end, or NULL. */
static uint8_t *add(struct mt_chunk *chunk, uint64_t key, size_t size)
{
	struct mt_dictionary *dictionary = &chunk->dictionary;
	const size_t offset = dictionary->plain.count;

	if (!mt_vec_reserve(&dictionary->plain, offset + size) ||
	    !mt_vec_reserve(&dictionary->offsets, dictionary->offsets.count + 1)) {
		chunk->out_of_memory = true;
		return NULL;
	}
	remember(chunk, key, dictionary->offsets.count);
	dictionary->offsets.items[dictionary->offsets.count++] = (uint32_t)offset;
	dictionary->plain.count += size;
	return dictionary->plain.items + offset;
}

bool mt_chunk_init(struct mt_chunk *chunk, enum mt_column_type type)
{
	*chunk = (struct mt_chunk){ .type = type };
	chunk->runs = malloc((MT_ROW_GROUP_ROWS + 1) * sizeof(*chunk->runs));
	return chunk->runs;
}

const uint8_t *mt_chunk_bytes(const struct mt_chunk *chunk, size_t index, uint32_t *size)
{
	const uint8_t *at = chunk->dictionary.plain.items + chunk->dictionary.offsets.items[index];

	*size = mt_le32(at);
	return at + LENGTH_BYTES;
}

static bool holds(const struct mt_chunk *chunk, uint64_t index, const void *bytes, uint32_t size)
{
	uint32_t held_size;
	const uint8_t *held = mt_chunk_bytes(chunk, index, &held_size);

	return held_size == size && !memcmp(held, bytes, size);
}

void mt_chunk_set_bytes(struct mt_chunk *chunk, uint32_t row, const void *bytes, uint32_t size)
{
	const uint64_t hash = mt_hash(bytes, size, 0);
	uint64_t index = find(chunk, hash);

	if (index == NO_INDEX || !holds(chunk, index, bytes, size)) {
		uint8_t *at = add(chunk, hash, LENGTH_BYTES + (size_t)size);

		if (!at)
			return;
		mt_put_le32(at, size);
		memcpy(at + LENGTH_BYTES, bytes, size);
		index = chunk->dictionary.offsets.count - 1;
	}
	mt_chunk_set(chunk, row, index, false);
}

void mt_chunk_close(struct mt_chunk *chunk, uint32_t rows)
{
	chunk->runs[chunk->run_count].first_row = rows;
}

static void clear_dictionary(struct mt_dictionary *dictionary)
{
	dictionary->plain.count = dictionary->offsets.count = 0;
	mt_map_clear(&dictionary->indexes);
}

bool mt_chunk_index_integers(struct mt_chunk *chunk)
{
	struct mt_dictionary *dictionary = &chunk->dictionary;
	size_t done;

	for (done = 0; done < chunk->run_count; done++) {
		struct mt_chunk_run *run = &chunk->runs[done];
		uint64_t index;
		uint8_t *at;

		if (run->is_null)
			continue;
		index = find(chunk, run->value);
		if (index == NO_INDEX) {
			index = dictionary->offsets.count;
			at = index < INTEGER_DICTIONARY_MAX ?
				     add(chunk, run->value, sizeof(run->value)) :
				     NULL;
			if (!at)
				break;
			mt_put_le64(at, run->value);
		}
		run->value = index;
	}
	if (done == chunk->run_count)
		return true;
	for (struct mt_chunk_run *run = chunk->runs; run < chunk->runs + done; run++)
		if (!run->is_null)
			run->value =
				mt_le64(dictionary->plain.items + run->value * sizeof(run->value));
	clear_dictionary(dictionary);
	return false;
}

void mt_chunk_clear(struct mt_chunk *chunk)
{
	chunk->run_count = 0;
	memset(chunk->constants, 0, sizeof(chunk->constants));
	clear_dictionary(&chunk->dictionary);
}

void mt_chunk_free(struct mt_chunk *chunk)
{
	free(chunk->runs);
	free(chunk->dictionary.plain.items);
	free(chunk->dictionary.offsets.items);
	mt_map_free(&chunk->dictionary.indexes, NULL);
}
