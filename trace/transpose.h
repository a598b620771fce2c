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

size_t mt_mask_count(const uint8_t *mask, size_t width);

/* Here a column that is not stored has its place all the same, which is left as it is. */
void mt_rows_to_columns(const struct mt_matrix *matrix, const uint8_t *rows, size_t count,
			uint8_t *columns);
/* Only count rows, from the one numbered first. */
void mt_columns_to_rows(const struct mt_matrix *matrix, const uint8_t *columns, size_t first,
			size_t count, uint8_t *rows);

#endif
