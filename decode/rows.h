/* A table's rows as CSV or JSON Lines. */
#ifndef MT_DECODE_ROWS_H
#define MT_DECODE_ROWS_H

#include "base/out.h"
#include "decode/table.h"

void mt_csv_header(struct mt_out *out, const struct mt_columns *columns);
void mt_csv_row(struct mt_out *out, const struct mt_columns *columns, struct mt_table_row *row);
/* What is empty in CSV is null. */
void mt_jsonl_row(struct mt_out *out, const struct mt_columns *columns, struct mt_table_row *row);
/* For a terminal. */
void mt_out_value(struct mt_out *out, struct mt_value value);

#endif
