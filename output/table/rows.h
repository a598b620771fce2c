/* A table's rows as CSV or JSON Lines. */
#ifndef MT_OUTPUT_TABLE_ROWS_H
#define MT_OUTPUT_TABLE_ROWS_H

#include "base/out.h"
#include "output/table/table.h"

/* The steady columns of the last row, as they were printed. All zero is none. */
struct mt_csv_tail {
	const struct mt_origin *origin;
	uint8_t kind;
	size_t size;
	char text[128];
};

void mt_csv_header(struct mt_out *out, const struct mt_columns *columns);
void mt_csv_row(struct mt_out *out, const struct mt_columns *columns, struct mt_table_row *row,
		struct mt_csv_tail *tail);
/* What is empty in CSV is null. */
void mt_jsonl_row(struct mt_out *out, const struct mt_columns *columns, struct mt_table_row *row);
/* For a terminal. */
void mt_out_value(struct mt_out *out, struct mt_value value);

#endif
