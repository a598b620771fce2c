/* Entries and requests for people: a heading, then each field beside the hex that holds it. */
#ifndef MT_OUTPUT_ENTRY_TEXT_H
#define MT_OUTPUT_ENTRY_TEXT_H

#include "base/out.h"
#include "decode/entry.h"

/* Every line starts with indent spaces. An entry from mt_entry_decode() alone will do. */
void mt_entry_print_fields(struct mt_out *out, const struct mt_entry *entry, int indent);
/* The same under a heading, which needs the entry's queue and times. */
void mt_entry_print(struct mt_out *out, const struct mt_entry *entry, int indent);
/* One line, then its posting and its completion. */
void mt_request_print(struct mt_out *out, const struct mt_request *request);

#endif
