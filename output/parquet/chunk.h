/* One column's values in the row group that is being filled, kept as runs of equal values. */
#ifndef MT_OUTPUT_PARQUET_CHUNK_H
#define MT_OUTPUT_PARQUET_CHUNK_H

#include "base/map.h"
#include "base/vec.h"
#include "output/table/batch.h"

/* DuckDB's own size, and the unit in which it shares work among threads. */
#define MT_ROW_GROUP_ROWS 122880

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

/* All zero but for type is a new one. */
struct mt_chunk {
	enum mt_column_type type;
	size_t run_count, run_capacity;
	struct mt_chunk_run *runs; /* mt_chunk_close() adds one more, at which the last ends */
	struct mt_dictionary dictionary;
	MT_VEC(char) escaped;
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

/* Adds the rows of a batch, the first of which is first_row of the row group. */
void mt_chunk_add(struct mt_chunk *chunk, uint32_t first_row,
		  const struct mt_row_batch_column *column, uint32_t rows);
/* About how much memory its rows take. It depends on those rows alone. */
size_t mt_chunk_size(const struct mt_chunk *chunk);
void mt_chunk_close(struct mt_chunk *chunk, uint32_t rows);
/* Replaces integers by their indexes in the dictionary, unless too many of them differ. */
bool mt_chunk_index_integers(struct mt_chunk *chunk);
const uint8_t *mt_chunk_bytes(const struct mt_chunk *chunk, size_t index, uint32_t *size);
void mt_chunk_clear(struct mt_chunk *chunk);
void mt_chunk_free(struct mt_chunk *chunk);

#endif
