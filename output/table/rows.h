/* A batch of rows as CSV or JSON Lines, in memory. */
#ifndef MT_OUTPUT_TABLE_ROWS_H
#define MT_OUTPUT_TABLE_ROWS_H

#include "base/out.h"
#include "output/table/batch.h"

enum mt_row_syntax {
	MT_ROWS_CSV,
	MT_ROWS_JSONL /* its rows must have fields_as_record set */
};

struct mt_row_formatter;

void mt_csv_header(struct mt_out *out, const struct mt_columns *columns);
/* columns must outlive it. NULL when out of memory. */
struct mt_row_formatter *mt_row_formatter_new(const struct mt_columns *columns,
					      enum mt_row_syntax syntax);
/* The text lasts until the next call. NULL when out of memory. */
const char *mt_format_rows(struct mt_row_formatter *formatter, const struct mt_row_batch *batch,
			   size_t *size);
/* formatter may be NULL. */
void mt_row_formatter_free(struct mt_row_formatter *formatter);

#endif
