#include "output/parquet/chunk.h"

#include "base/escape.h"

/* Past this many distinct integers, their differences are the smaller encoding. */
#define INTEGER_DICTIONARY_MAX 1024
#define LENGTH_BYTES 4
#define NO_INDEX UINT64_MAX
#define TEXTS_KEPT 251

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

static uint64_t index_of_bytes(struct mt_chunk *chunk, const void *bytes, uint32_t size)
{
	const uint64_t hash = mt_hash(bytes, size, 0);
	const uint64_t index = find(chunk, hash);
	uint8_t *at;

	if (index != NO_INDEX && holds(chunk, index, bytes, size))
		return index;
	at = add(chunk, hash, LENGTH_BYTES + (size_t)size);
	if (!at)
		return 0;
	mt_put_le32(at, size);
	memcpy(at + LENGTH_BYTES, bytes, size);
	return chunk->dictionary.offsets.count - 1;
}

/* What a run holds for a value. */
static uint64_t run_value(struct mt_chunk *chunk, struct mt_value value)
{
	if (value.type < MT_VALUE_NAME)
		return value.number;
	if (value.type == MT_VALUE_BYTES)
		return index_of_bytes(chunk, value.bytes, value.size);
	if (!mt_vec_reserve(&chunk->escaped, strlen(value.text) * MT_ESCAPED_BYTES + 1)) {
		chunk->out_of_memory = true;
		return 0;
	}
	/* A string must be UTF-8, and text from an input need not be. */
	value.size = (uint32_t)mt_escape_text(chunk->escaped.items, value.text);
	return index_of_bytes(chunk, chunk->escaped.items, value.size);
}

/* The end of a chunk's runs, and the last of them, for a loop to keep in registers. */
struct appender {
	struct mt_chunk_run *end;
	uint64_t value;
	uint8_t is_null; /* before the first run, neither true nor false */
};

static struct appender start_appending(const struct mt_chunk *chunk)
{
	struct mt_chunk_run *end = chunk->runs + chunk->run_count;

	return chunk->run_count ? (struct appender){ end, end[-1].value, end[-1].is_null } :
				  (struct appender){ end, 0, UINT8_MAX };
}

/* There is no branch to mispredict. */
static inline void append(struct appender *last, uint32_t row, uint64_t value, bool is_null)
{
	*last->end = (struct mt_chunk_run){ value, row, is_null };
	last->end += (value != last->value) | (is_null != last->is_null);
	last->value = value;
	last->is_null = is_null;
}

/* Within a batch, one address means one text. The address of an empty cell is 0. */
static void append_texts(struct mt_chunk *chunk, struct appender *last, uint32_t first_row,
			 const struct mt_cells *cells, uint32_t rows)
{
	struct {
		const char *address;
		uint64_t index;
	} kept[TEXTS_KEPT] = { 0 };

	for (uint32_t row = 0; row < rows; row++) {
		const char *address = cells->values[row].text;
		const size_t slot = (uint32_t)(uintptr_t)address % TEXTS_KEPT;

		if (mt_unlikely(kept[slot].address != address)) {
			kept[slot].address = address;
			kept[slot].index = run_value(chunk, mt_cell_value(cells, row));
		}
		append(last, first_row + row, kept[slot].index, !address);
	}
}

/* Unlike a vector's, the new room is not touched, and so takes no memory until it is used. */
static bool reserve_runs(struct mt_chunk *chunk, size_t wanted)
{
	const size_t capacity = MT_MIN(2 * wanted, MT_ROW_GROUP_ROWS + 1);
	struct mt_chunk_run *runs;

	if (wanted <= chunk->run_capacity)
		return true;
	runs = reallocarray(chunk->runs, capacity, sizeof(*runs));
	if (!runs)
		return false;
	chunk->runs = runs;
	chunk->run_capacity = capacity;
	return true;
}

void mt_chunk_add(struct mt_chunk *chunk, uint32_t first_row,
		  const struct mt_row_batch_column *column, uint32_t rows)
{
	const struct mt_cells *cells = column->cells;
	struct appender last;

	if (!reserve_runs(chunk, chunk->run_count + (column->varies ? rows : 1) + 1)) {
		chunk->out_of_memory = true;
		return;
	}
	last = start_appending(chunk);
	if (!column->varies) {
		append(&last, first_row, run_value(chunk, column->first),
		       column->first.type == MT_VALUE_EMPTY);
	} else if (mt_chunk_has_integers(chunk)) {
		for (uint32_t row = 0; row < rows; row++)
			append(&last, first_row + row, cells->values[row].number,
			       cells->types[row] == MT_VALUE_EMPTY);
	} else {
		append_texts(chunk, &last, first_row, cells, rows);
	}
	chunk->run_count = (size_t)(last.end - chunk->runs);
}

size_t mt_chunk_size(const struct mt_chunk *chunk)
{
	const struct mt_dictionary *dictionary = &chunk->dictionary;

	return chunk->run_count * sizeof(*chunk->runs) + dictionary->plain.count +
	       dictionary->indexes.count * 3 * sizeof(struct mt_map_slot);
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
	clear_dictionary(&chunk->dictionary);
}

void mt_chunk_free(struct mt_chunk *chunk)
{
	free(chunk->runs);
	free(chunk->escaped.items);
	free(chunk->dictionary.plain.items);
	free(chunk->dictionary.offsets.items);
	mt_map_free(&chunk->dictionary.indexes, NULL);
}
