/*
 * Some rows of a table, column by column. A batch points to nothing but its own memory, constants
 * and origins, so another thread can read it while the join goes on.
 */
#ifndef MT_OUTPUT_TABLE_BATCH_H
#define MT_OUTPUT_TABLE_BATCH_H

#include "output/table/cells.h"

struct mt_row_batch_column {
	union mt_cell first;
	enum mt_value_type first_type;
	const struct mt_cells *cells; /* NULL if every row has the first value */
};

/* All zero is empty. */
struct mt_row_batch {
	uint32_t rows;
	struct mt_cells *cells; /* for each column; touched only for those that vary */
	char *copies; /* of the bytes and the text that would not have lasted */
	struct mt_row_batch_column columns[MT_COLUMNS_MAX];
};

/* Takes the chosen columns' values out of rows, until it has a batch of them. */
struct mt_batcher;

/* columns must outlive it. */
int mt_batcher_new(const struct mt_columns *columns, struct mt_batcher **batcher,
		   struct mt_error *err);
/* Returns whether it is full, in which case mt_batcher_take() must come next. */
bool mt_batcher_add(struct mt_batcher *batcher, struct mt_table_row *row);
uint32_t mt_batcher_rows(const struct mt_batcher *batcher);
/* Moves its rows, at least one, into a new batch or one that it has filled before. */
int mt_batcher_take(struct mt_batcher *batcher, struct mt_row_batch *batch, struct mt_error *err);
/* batcher may be NULL. */
void mt_batcher_free(struct mt_batcher *batcher);
void mt_row_batch_free(struct mt_row_batch *batch);

#endif
