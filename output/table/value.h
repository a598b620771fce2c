/* One value as text. */
#ifndef MT_OUTPUT_TABLE_VALUE_H
#define MT_OUTPUT_TABLE_VALUE_H

#include "base/out.h"
#include "output/table/table.h"

/* For a terminal. */
void mt_out_value(struct mt_out *out, struct mt_value value);
void mt_out_csv_value(struct mt_out *out, struct mt_value value);
/* What is empty in CSV is null. */
void mt_out_json_value(struct mt_out *out, struct mt_value value);

#endif
