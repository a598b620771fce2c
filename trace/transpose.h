/*
 * Rows to columns and back. A row's width is a multiple of 16. mask has a bit for each of its
 * bytes, lowest first; only the columns whose bit is set are stored, and the others are zero.
 */
#ifndef MT_TRACE_TRANSPOSE_H
#define MT_TRACE_TRANSPOSE_H

#include "base/util.h"

struct mt_matrix {
	size_t width;
	size_t height; /* the length of a column */
	const uint8_t *mask;
	bool vector; /* from mt_use_avx2() */
};

/* Sets a bit for each byte that is not 0 in seen, a row's width of bytes. */
void mt_mask_make(const uint8_t *seen, size_t width, uint8_t *mask);
size_t mt_mask_count(const uint8_t *mask, size_t width);

void mt_rows_to_columns(const struct mt_matrix *matrix, const uint8_t *rows, uint8_t *columns);
/* Only count rows, from the one numbered first. */
void mt_columns_to_rows(const struct mt_matrix *matrix, const uint8_t *columns, size_t first,
			size_t count, uint8_t *rows);

#endif
