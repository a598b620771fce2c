/* Writes a chunk as compressed pages, and describes it for the file's footer. */
#ifndef MT_OUTPUT_PARQUET_PAGES_H
#define MT_OUTPUT_PARQUET_PAGES_H

#include <zstd.h>

#include "base/out.h"
#include "output/parquet/chunk.h"
#include "output/parquet/thrift.h"

/* All zero but for out is a new one. */
struct mt_page_writer {
	struct mt_out *out;
	uint64_t offset; /* in the file */
	uint64_t uncompressed_bytes; /* of all pages so far, with their headers */
	ZSTD_CCtx *zstd;
	MT_VEC(uint8_t) page;
	MT_VEC(uint8_t) compressed;
	struct mt_thrift header;
};

/* The number of a column's physical type in parquet.thrift. */
uint32_t mt_parquet_physical_type(enum mt_column_type type);
void mt_page_writer_put(struct mt_page_writer *writer, const void *bytes, size_t size);
/* Adds its ColumnChunk to footer. False when out of memory. */
bool mt_page_writer_chunk(struct mt_page_writer *writer, struct mt_chunk *chunk, const char *name,
			  struct mt_thrift *footer);
void mt_page_writer_free(struct mt_page_writer *writer);

#endif
