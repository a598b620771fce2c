/*
 * The parts of a Parquet data page, made from a closed chunk. Each function returns the end of
 * what it wrote.
 */
#ifndef MT_OUTPUT_PARQUET_ENCODING_H
#define MT_OUTPUT_PARQUET_ENCODING_H

#include "output/parquet/chunk.h"

/* More than the levels and the values of any chunk take. */
#define MT_PAGE_BYTES_MAX (MT_ROW_GROUP_ROWS * 10)
#define MT_SCRATCH_VALUES (MT_ROW_GROUP_ROWS + 16)

/* The definition levels, which say which rows are null. */
uint8_t *mt_encode_levels(uint8_t *at, const struct mt_chunk *chunk, uint32_t rows,
			  uint32_t null_count);
/* RLE_DICTIONARY, for the value_count rows that are not null. */
uint8_t *mt_encode_indexes(uint8_t *at, const struct mt_chunk *chunk, uint32_t value_count,
			   uint64_t *scratch);
/* DELTA_BINARY_PACKED. At least one row is not null. */
uint8_t *mt_encode_deltas(uint8_t *at, const struct mt_chunk *chunk, uint64_t *scratch);

#endif
