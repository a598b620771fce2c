#include "output/parquet/chunk.h"

#include "base/escape.h"

#define LENGTH_BYTES 4
#define TEXTS_KEPT 251

static bool succeeds(struct mt_chunk *chunk, bool allocated)
{
	chunk->out_of_memory |= !allocated;
	return allocated;
}

const uint8_t *mt_chunk_bytes(const struct mt_chunk *chunk, size_t index, uint32_t *size)
{
	const uint8_t *at = chunk->dictionary.plain.items + chunk->dictionary.offsets.items[index];

	*size = mt_le32(at);
	return at + LENGTH_BYTES;
}

static bool holds(const struct mt_chunk *chunk, size_t index, const void *bytes, uint32_t size)
{
	uint32_t held_size;
	const uint8_t *held = mt_chunk_bytes(chunk, index, &held_size);

	return held_size == size && !memcmp(held, bytes, size);
}

static uint32_t index_of_bytes(struct mt_chunk *chunk, const void *bytes, uint32_t size)
{
	struct mt_dictionary *dictionary = &chunk->dictionary;
	const uint64_t hash = mt_hash(bytes, size, 0);
	const uintptr_t found = (uintptr_t)mt_map_get(&dictionary->by_hash, hash, 0);
	const size_t index = dictionary->count, offset = dictionary->plain.count;
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the map's values are only stored */
	void *const stored = (void *)(uintptr_t)(index + 1);

	if (found && holds(chunk, found - 1, bytes, size))
		return (uint32_t)found - 1;
	if (!succeeds(chunk, mt_vec_reserve(&dictionary->plain, offset + LENGTH_BYTES + size) &&
				     mt_vec_reserve(&dictionary->offsets, index + 1) &&
				     mt_map_put(&dictionary->by_hash, hash, 0, stored)))
		return 0;
	mt_put_le32(dictionary->plain.items + offset, size);
	memcpy(dictionary->plain.items + offset + LENGTH_BYTES, bytes, size);
	dictionary->plain.count += LENGTH_BYTES + size;
	dictionary->offsets.items[dictionary->count++] = (uint32_t)offset;
	return (uint32_t)index;
}

static uint32_t index_of_text(struct mt_chunk *chunk, enum mt_value_type type, union mt_cell cell)
{
	const struct mt_value value = mt_cell_value(type, cell);
	size_t size;

	if (type == MT_VALUE_BYTES)
		return index_of_bytes(chunk, value.bytes, value.size);
	if (!succeeds(chunk,
		      mt_vec_reserve(&chunk->escaped, strlen(value.text) * MT_ESCAPED_BYTES + 1)))
		return 0;
	/* A string must be UTF-8, and text from an input need not be. */
	size = mt_escape_text(chunk->escaped.items, value.text);
	return index_of_bytes(chunk, chunk->escaped.items, (uint32_t)size);
}

/* Within a batch, one address means one text. */
static void index_texts(struct mt_chunk *chunk, enum mt_value_type type,
			const union mt_cell *values, size_t count, uint32_t *indexes)
{
	struct {
		const char *address;
		uint32_t index;
	} kept[TEXTS_KEPT] = { 0 };

	for (size_t i = 0; i < count; i++) {
		const size_t slot = (uint32_t)values[i].number % TEXTS_KEPT;

		if (mt_unlikely(kept[slot].address != values[i].text)) {
			kept[slot].address = values[i].text;
			kept[slot].index = index_of_text(chunk, type, values[i]);
		}
		indexes[i] = kept[slot].index;
	}
}

static uint64_t integer_at(const uint8_t *plain, size_t index)
{
	return mt_le64(plain + index * sizeof(uint64_t));
}

/* False if the dictionary has no room for them all. */
static bool index_integers(struct mt_dictionary *dictionary, const union mt_cell *values,
			   size_t count, uint32_t *indexes)
{
	uint16_t *const slots = dictionary->slots;
	uint8_t *const plain = dictionary->plain.items;

	for (size_t i = 0; i < count; i++) {
		const uint64_t value = values[i].number;
		size_t slot = value * UINT64_C(0x9e3779b97f4a7c15) >> (64 - MT_INTEGER_SLOT_BITS);

		while (mt_unlikely(slots[slot] && integer_at(plain, slots[slot] - 1U) != value))
			slot = (slot + 1) % MT_COUNT(dictionary->slots);
		if (mt_unlikely(!slots[slot])) {
			if (dictionary->count == MT_INTEGER_DICTIONARY_MAX)
				return false;
			mt_put_le64(plain + dictionary->plain.count, value);
			dictionary->plain.count += sizeof(value);
			slots[slot] = (uint16_t)++dictionary->count;
		}
		indexes[i] = slots[slot] - 1U;
	}
	return true;
}

/* Stores the zeros that were left out, and gives room for more indexes after them, or NULL. */
static uint32_t *room_for_indexes(struct mt_chunk *chunk, size_t more)
{
	if (!succeeds(chunk, mt_vec_reserve(&chunk->indexes, chunk->value_count + more)))
		return NULL;
	while (chunk->indexes.count < chunk->value_count)
		chunk->indexes.items[chunk->indexes.count++] = 0;
	return chunk->indexes.items + chunk->value_count;
}

static void bound_integers(struct mt_chunk *chunk, const uint64_t *values, size_t count)
{
	/* With the sign bit turned over, signed integers are in the order of unsigned ones. */
	const uint64_t sign = chunk->type == MT_COLUMN_INT ? UINT64_C(1) << 63 : 0;
	uint64_t min = chunk->min ^ sign, max = chunk->max ^ sign;

	for (size_t i = 0; i < count; i++) {
		min = MT_MIN(min, values[i] ^ sign);
		max = MT_MAX(max, values[i] ^ sign);
	}
	chunk->min = min ^ sign;
	chunk->max = max ^ sign;
}

static void encode_waiting(struct mt_chunk *chunk)
{
	struct mt_deltas *deltas = &chunk->deltas;
	const size_t count = deltas->waiting_count - 1, size = deltas->blocks.count;

	bound_integers(chunk, deltas->waiting + 1, count);
	if (count &&
	    succeeds(chunk, mt_vec_reserve(&deltas->blocks, size + MT_DELTA_BLOCK_BYTES_MAX)))
		deltas->blocks.count = (size_t)(mt_encode_delta_block(deltas->blocks.items + size,
								      deltas->waiting, count) -
						deltas->blocks.items);
	deltas->waiting[0] = deltas->waiting[count];
	deltas->waiting_count = 1;
}

static void add_deltas(struct mt_chunk *chunk, const union mt_cell *values, size_t count)
{
	struct mt_deltas *deltas = &chunk->deltas;

	if (!deltas->waiting_count)
		deltas->first_value = chunk->min = chunk->max = values[0].number;
	while (count) {
		const size_t taken =
			MT_MIN(count, MT_COUNT(deltas->waiting) - deltas->waiting_count);

		memcpy(deltas->waiting + deltas->waiting_count, values, taken * sizeof(*values));
		deltas->waiting_count += taken;
		values += taken;
		count -= taken;
		if (deltas->waiting_count == MT_COUNT(deltas->waiting))
			encode_waiting(chunk);
	}
}

static void give_up_dictionary(struct mt_chunk *chunk)
{
	for (size_t i = 0; i < chunk->value_count; i++) {
		const uint64_t value =
			integer_at(chunk->dictionary.plain.items, chunk->indexes.items[i]);

		add_deltas(chunk, &(union mt_cell){ value }, 1);
	}
	chunk->indexes.count = 0;
}

/* False if the dictionary cannot take them. */
static bool index_values(struct mt_chunk *chunk, enum mt_value_type type,
			 const union mt_cell *values, size_t count, uint32_t *indexes)
{
	const size_t plain_bytes = MT_INTEGER_DICTIONARY_MAX * sizeof(uint64_t);

	if (mt_chunk_has_integers(chunk))
		return succeeds(chunk, mt_vec_reserve(&chunk->dictionary.plain, plain_bytes)) &&
		       index_integers(&chunk->dictionary, values, count, indexes);
	index_texts(chunk, type, values, count, indexes);
	return true;
}

static void add_values(struct mt_chunk *chunk, enum mt_value_type type, const union mt_cell *values,
		       size_t count)
{
	uint32_t *indexes = mt_chunk_has_deltas(chunk) ? NULL : room_for_indexes(chunk, count);

	if (indexes && index_values(chunk, type, values, count, indexes)) {
		chunk->indexes.count += count;
	} else if (!chunk->out_of_memory) {
		if (indexes)
			give_up_dictionary(chunk);
		add_deltas(chunk, values, count);
	}
	chunk->value_count += (uint32_t)count;
}

static bool is_first_in_dictionary(struct mt_chunk *chunk, enum mt_value_type type,
				   union mt_cell cell)
{
	uint32_t index = UINT32_MAX;

	return !mt_chunk_has_deltas(chunk) && index_values(chunk, type, &cell, 1, &index) && !index;
}

static void mark_present(struct mt_chunk *chunk, uint32_t row, uint64_t present)
{
	chunk->present[row / 64] |= present << row % 64;
	chunk->present[row / 64 + 1] = present >> 1 >> (63 - row % 64);
}

/* Most columns have one value throughout a row group, and for those nothing is stored. */
static void add_constant(struct mt_chunk *chunk, enum mt_value_type type, union mt_cell cell,
			 uint32_t rows)
{
	union mt_cell values[MT_BATCH_ROWS];

	for (uint32_t row = 0; row < rows; row += MT_SLICE_ROWS)
		mark_present(chunk, chunk->rows + row, mt_slice_mask(rows - row));
	if (is_first_in_dictionary(chunk, type, cell)) {
		chunk->value_count += rows;
		return;
	}
	for (uint32_t row = 0; row < rows; row++)
		values[row] = cell;
	add_values(chunk, type, values, rows);
}

static void add_cells(struct mt_chunk *chunk, const struct mt_cells *cells, uint32_t rows)
{
	enum mt_value_type type = MT_VALUE_EMPTY;
	union mt_cell values[MT_BATCH_ROWS];
	size_t count = 0;

	for (uint32_t row = 0; row < rows; row += MT_SLICE_ROWS) {
		const struct mt_slice slice = mt_slice_of(cells, row, rows - row);

		mark_present(chunk, chunk->rows + row, slice.present);
		if (slice.present)
			type = mt_slice_type(&slice);
		if (slice.present == UINT64_MAX) {
			memcpy(values + count, slice.values, MT_SLICE_ROWS * sizeof(*values));
			count += MT_SLICE_ROWS;
			continue;
		}
		for (uint64_t present = slice.present; present;)
			values[count++] = slice.values[mt_next_present(&present)];
	}
	if (count)
		add_values(chunk, type, values, count);
}

void mt_chunk_add(struct mt_chunk *chunk, const struct mt_row_batch_column *column, uint32_t rows)
{
	if (chunk->out_of_memory)
		return;
	if (column->cells)
		add_cells(chunk, column->cells, rows);
	else if (column->first_type != MT_VALUE_EMPTY)
		add_constant(chunk, column->first_type, column->first, rows);
	chunk->rows += rows;
}

size_t mt_chunk_size(const struct mt_chunk *chunk)
{
	return chunk->indexes.count * sizeof(uint32_t) + chunk->deltas.blocks.count +
	       chunk->dictionary.plain.count +
	       chunk->dictionary.by_hash.count * 3 * sizeof(struct mt_map_slot);
}

void mt_chunk_close(struct mt_chunk *chunk)
{
	const struct mt_dictionary *dictionary = &chunk->dictionary;
	uint32_t *past_last;

	if (mt_chunk_has_deltas(chunk)) {
		encode_waiting(chunk);
		return;
	}
	if (dictionary->count > 1 && (past_last = room_for_indexes(chunk, MT_GROUP_VALUES)))
		memset(past_last, 0, MT_GROUP_VALUES * sizeof(*past_last));
	for (size_t i = 0; mt_chunk_has_integers(chunk) && i < dictionary->count; i++) {
		const uint64_t value = integer_at(dictionary->plain.items, i);

		if (!i)
			chunk->min = chunk->max = value;
		bound_integers(chunk, &value, 1);
	}
}

void mt_chunk_clear(struct mt_chunk *chunk)
{
	struct mt_dictionary *dictionary = &chunk->dictionary;

	if (chunk->value_count) {
		memset(chunk->present, 0, sizeof(chunk->present));
		memset(dictionary->slots, 0, sizeof(dictionary->slots));
	}
	mt_map_clear(&dictionary->by_hash);
	dictionary->count = dictionary->plain.count = 0;
	chunk->indexes.count = chunk->deltas.blocks.count = chunk->deltas.waiting_count = 0;
	chunk->rows = chunk->value_count = 0;
}

void mt_chunk_free(struct mt_chunk *chunk)
{
	free(chunk->dictionary.plain.items);
	free(chunk->dictionary.offsets.items);
	mt_map_free(&chunk->dictionary.by_hash, NULL);
	free(chunk->indexes.items);
	free(chunk->deltas.blocks.items);
	free(chunk->escaped.items);
}
