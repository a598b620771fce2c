/* Writes batches of rows in their order, on the threads of a pool. */
#ifndef MT_OUTPUT_TABLE_WRITER_H
#define MT_OUTPUT_TABLE_WRITER_H

#include "base/pool.h"
#include "output/table/rows.h"

struct mt_row_writer;

/* Gets the batches one after the other, on any thread. False when out of memory. */
typedef bool mt_row_encoder(void *arg, const struct mt_row_batch *batch);

/* What these point to must outlive the writer. */
struct mt_row_writer_options {
	struct mt_out *out;
	const struct mt_columns *columns;
	struct mt_pool *pool; /* may be NULL */
	enum mt_row_syntax syntax;
	mt_row_encoder *encode; /* unless NULL, it writes to out, in place of text of that syntax */
	void *encode_arg;
};

int mt_row_writer_new(const struct mt_row_writer_options *options, struct mt_row_writer **writer,
		      struct mt_error *err);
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
