/* Entries as MLX5_DEBUG prints them. */
#ifndef MT_OUTPUT_DUMP_H
#define MT_OUTPUT_DUMP_H

#include "base/out.h"
#include "trace/record.h"

/* Sixteen bytes as four words, with no line end. */
void mt_dump_row(struct mt_out *out, const uint8_t *bytes);
/* False for a record that libmlx5 has no text for: all but CQEs and send WQEs. */
bool mt_dump_record(struct mt_out *out, const struct mt_record *record);

#endif
