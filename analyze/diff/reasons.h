#ifndef MT_ANALYZE_DIFF_REASONS_H
#define MT_ANALYZE_DIFF_REASONS_H

#include "analyze/diff/compare.h"

/* Adds a sentence, if the list has room. */
void mt_tell(struct mt_reasons *list, const char *code, const char *format, ...) MT_PRINTF(3, 4);

#endif
