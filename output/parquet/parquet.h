/* A table's rows as a Parquet file, written a row group at a time and without seeking. */
#ifndef MT_OUTPUT_PARQUET_PARQUET_H
#define MT_OUTPUT_PARQUET_PARQUET_H

#include "base/out.h"
#include "output/table/batch.h"

struct mt_parquet;

/* out and columns must outlive it. Nothing is written before the first row group is full. */
int mt_parquet_new(struct mt_out *out, const struct mt_columns *columns,
		   struct mt_parquet **parquet, struct mt_error *err);
/* An mt_row_encoder, whose arg is the struct mt_parquet. */
bool mt_parquet_add(void *arg, const struct mt_row_batch *batch);
/* Writes the last rows and the footer, without which no reader opens the file. */
int mt_parquet_finish(struct mt_parquet *parquet, struct mt_error *err);
void mt_parquet_free(struct mt_parquet *parquet);

#endif
