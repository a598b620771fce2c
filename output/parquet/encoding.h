/* The encodings in a Parquet data page. Each function returns the end of what it wrote. */
#ifndef MT_OUTPUT_PARQUET_ENCODING_H
#define MT_OUTPUT_PARQUET_ENCODING_H

#include "base/util.h"

#define MT_DELTA_BLOCK_VALUES 256
/* This and the next include what is scribbled on past the end. */
#define MT_DELTA_BLOCK_BYTES_MAX (MT_DELTA_BLOCK_VALUES * 8 + 32)
#define MT_ENCODING_OVERHEAD_BYTES 96
/* Indexes are read in groups of this many, and those past the last must be 0. */
#define MT_GROUP_VALUES 8

/* The definition levels, from a bit for each row that is not null. */
uint8_t *mt_encode_levels(uint8_t *at, const uint64_t *present, uint32_t rows,
			  uint32_t value_count);
/* RLE_DICTIONARY. indexes is not read if the dictionary has one value. */
uint8_t *mt_encode_indexes(uint8_t *at, const uint32_t *indexes, uint32_t count,
			   size_t dictionary_count);
/* DELTA_BINARY_PACKED is this header, and then blocks. */
uint8_t *mt_encode_delta_header(uint8_t *at, uint64_t first_value, uint32_t value_count);
/* The differences between 1 + count values. Only the last block may have too few. */
uint8_t *mt_encode_delta_block(uint8_t *at, const uint64_t *values, size_t count);

#endif
