/* One column's values in the row group that is being filled. They are encoded as they come. */
#ifndef MT_OUTPUT_PARQUET_CHUNK_H
#define MT_OUTPUT_PARQUET_CHUNK_H

#include "base/map.h"
#include "base/vec.h"
#include "output/parquet/encoding.h"
#include "output/table/batch.h"

/* DuckDB's own size, and the unit in which it shares work among threads. */
#define MT_ROW_GROUP_ROWS 122880
/* Past this many distinct integers, their differences are the smaller encoding. */
#define MT_INTEGER_DICTIONARY_MAX 1024
#define MT_INTEGER_SLOT_BITS 13

/* Distinct values in the order in which they came. */
struct mt_dictionary {
	size_t count;
	MT_VEC(uint8_t) plain; /* in Parquet's PLAIN encoding */
	/* For text and bytes. */
	MT_VEC(uint32_t) offsets; /* in plain */
	struct mt_map by_hash; /* an index plus 1 */
	/* For integers: likewise, in a hash table. */
	uint16_t slots[1 << MT_INTEGER_SLOT_BITS];
};

struct mt_deltas {
	MT_VEC(uint8_t) blocks;
	uint64_t first_value;
	size_t waiting_count; /* 0 until the dictionary is given up */
	uint64_t waiting[1 + MT_DELTA_BLOCK_VALUES]; /* the first is the last that was encoded */
};

/* All zero but for type is a new one. */
struct mt_chunk {
	enum mt_column_type type;
	bool out_of_memory;
	uint32_t rows, value_count; /* the latter without nulls */
	uint64_t min, max; /* of integers; known once it is closed */
	uint64_t present[MT_ROW_GROUP_ROWS / 64 + 1]; /* a bit for each row that is not null */
	struct mt_dictionary dictionary;
	MT_VEC(uint32_t) indexes; /* in the dictionary. Zeros at the end may be left out */
	struct mt_deltas deltas;
	MT_VEC(char) escaped;
};

static inline bool mt_chunk_has_integers(const struct mt_chunk *chunk)
{
	return chunk->type == MT_COLUMN_INT || chunk->type == MT_COLUMN_U64;
}

static inline bool mt_chunk_has_deltas(const struct mt_chunk *chunk)
{
	return chunk->deltas.waiting_count;
}

/* There must be room for them in the row group. */
void mt_chunk_add(struct mt_chunk *chunk, const struct mt_row_batch_column *column, uint32_t rows);
/* About how much memory its rows take. */
size_t mt_chunk_size(const struct mt_chunk *chunk);
/* Completes min and max, and the indexes or the blocks of deltas. */
void mt_chunk_close(struct mt_chunk *chunk);
const uint8_t *mt_chunk_bytes(const struct mt_chunk *chunk, size_t index, uint32_t *size);
void mt_chunk_clear(struct mt_chunk *chunk);
void mt_chunk_free(struct mt_chunk *chunk);

#endif
