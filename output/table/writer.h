/* Writes batches of rows as text, in their order, on the threads of a pool. */
#ifndef MT_OUTPUT_TABLE_WRITER_H
#define MT_OUTPUT_TABLE_WRITER_H

#include "base/pool.h"
#include "output/table/rows.h"

struct mt_row_writer;

/* out, columns and pool must outlive it. pool may be NULL. */
int mt_row_writer_new(struct mt_out *out, const struct mt_columns *columns,
		      enum mt_row_syntax syntax, struct mt_pool *pool,
		      struct mt_row_writer **writer, struct mt_error *err);
/*
 * Takes the batcher's rows. From now until mt_row_writer_wait(), out belongs to other threads. A
 * failure may be that of an earlier batch.
 */
int mt_row_writer_add(struct mt_row_writer *writer, struct mt_batcher *batcher,
		      struct mt_error *err);
/* Returns when out has all the rows that were added, or with the first failure. */
int mt_row_writer_wait(struct mt_row_writer *writer, struct mt_error *err);
/* It waits too. writer may be NULL. */
void mt_row_writer_free(struct mt_row_writer *writer);

#endif
