/* One column's values in the row group that is being filled, kept as runs of equal values. */
#ifndef MT_OUTPUT_PARQUET_CHUNK_H
#define MT_OUTPUT_PARQUET_CHUNK_H

#include "base/map.h"
#include "base/vec.h"
#include "output/table/table.h"

/* DuckDB's own size, and the unit in which it shares work among threads. */
#define MT_ROW_GROUP_ROWS 122880

#define MT_CONSTANTS_KEPT 127

struct mt_chunk_run {
	uint64_t value; /* for text and bytes, an index in the dictionary; 0 if is_null */
	uint32_t first_row;
	bool is_null;
};

/* Distinct values in the order in which they came. */
struct mt_dictionary {
	MT_VEC(uint8_t) plain; /* in Parquet's PLAIN encoding */
	MT_VEC(uint32_t) offsets; /* in plain */
	struct mt_map indexes; /* each plus 1 */
};

struct mt_chunk {
	enum mt_column_type type;
	bool last_is_null;
	uint64_t last_value;
	size_t run_count;
	struct mt_chunk_run *runs; /* mt_chunk_close() adds one more, at which the last ends */
	struct mt_dictionary dictionary;
	/* By address, with their indexes. */
	struct {
		const char *text;
		uint64_t index;
	} constants[MT_CONSTANTS_KEPT];
	bool out_of_memory;
};

static inline bool mt_chunk_has_integers(const struct mt_chunk *chunk)
{
	return chunk->type == MT_COLUMN_INT || chunk->type == MT_COLUMN_U64;
}

static inline uint32_t mt_run_rows(const struct mt_chunk_run *run)
{
	return run[1].first_row - run->first_row;
}

/* A row that is not set has the value of the one before. There is no branch to mispredict. */
static inline void mt_chunk_set(struct mt_chunk *chunk, uint32_t row, uint64_t value, bool is_null)
{
	const size_t count = chunk->run_count;

	chunk->run_count =
		count + ((value != chunk->last_value) | (is_null != chunk->last_is_null) | !row);
	chunk->last_value = value;
	chunk->last_is_null = is_null;
	chunk->runs[count] = (struct mt_chunk_run){ value, row, is_null };
}

/* False when out of memory. */
bool mt_chunk_init(struct mt_chunk *chunk, enum mt_column_type type);
void mt_chunk_set_bytes(struct mt_chunk *chunk, uint32_t row, const void *bytes, uint32_t size);
/* For text that stays at its address, which is then all that has to be compared. */
static inline void mt_chunk_set_constant(struct mt_chunk *chunk, uint32_t row, const char *text)
{
	const size_t slot = (uintptr_t)text % MT_CONSTANTS_KEPT;

	if (mt_likely(chunk->constants[slot].text == text)) {
		mt_chunk_set(chunk, row, chunk->constants[slot].index, false);
		return;
	}
	mt_chunk_set_bytes(chunk, row, text, (uint32_t)strlen(text));
	chunk->constants[slot].text = text;
	chunk->constants[slot].index = chunk->last_value;
}

void mt_chunk_close(struct mt_chunk *chunk, uint32_t rows);
/* Replaces integers by their indexes in the dictionary, unless too many of them differ. */
bool mt_chunk_index_integers(struct mt_chunk *chunk);
const uint8_t *mt_chunk_bytes(const struct mt_chunk *chunk, size_t index, uint32_t *size);
void mt_chunk_clear(struct mt_chunk *chunk);
void mt_chunk_free(struct mt_chunk *chunk);

#endif
