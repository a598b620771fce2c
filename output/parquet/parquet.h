/* A table's rows as a Parquet file, written a row group at a time and without seeking. */
#ifndef MT_OUTPUT_PARQUET_PARQUET_H
#define MT_OUTPUT_PARQUET_PARQUET_H

#include "base/out.h"
#include "base/pool.h"
#include "output/table/batch.h"

struct mt_parquet;

/* out, columns and pool must outlive it. pool may be NULL, and only the caller's thread writes. */
int mt_parquet_new(struct mt_out *out, const struct mt_columns *columns, struct mt_pool *pool,
		   struct mt_parquet **parquet, struct mt_error *err);
/* Takes the batcher's rows. Nothing is written before a row group is full. */
int mt_parquet_add(struct mt_parquet *parquet, struct mt_batcher *batcher, struct mt_error *err);
/* Writes the last rows and the footer, without which no reader opens the file. */
int mt_parquet_finish(struct mt_parquet *parquet, struct mt_error *err);
void mt_parquet_free(struct mt_parquet *parquet);

#endif
