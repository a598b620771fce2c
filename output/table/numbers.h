/* The numbers in a slice of a column, as text. */
#ifndef MT_OUTPUT_TABLE_NUMBERS_H
#define MT_OUTPUT_TABLE_NUMBERS_H

#include "output/table/cells.h"

#define MT_NUMBER_BYTES_MAX 24 /* with its sign, or its 0x and quotes */
/* Text is copied in whole steps, so a buffer of cells has this much room past its end. */
#define MT_STEP_BYTES 32

/* Some text in a buffer. */
struct mt_text_range {
	uint32_t at, size;
};

struct mt_number_style {
	bool quotes_hex;
	bool use_avx2;
	uint32_t empty_size; /* of the text of an empty cell, which starts the buffer */
};

/* The first bytes are left for the text of an empty cell. */
struct mt_digits {
	char bytes[8 + MT_SLICE_ROWS * MT_NUMBER_BYTES_MAX + MT_STEP_BYTES];
};

static inline void mt_set_empty_cells(struct mt_text_range cells[MT_SLICE_ROWS], uint64_t present,
				      uint32_t empty_size)
{
	for (size_t row = 0; present != UINT64_MAX && row < MT_SLICE_ROWS; row++)
		cells[row] = (struct mt_text_range){ 0, empty_size };
}

/* At least one row is present. */
void mt_format_numbers(const struct mt_slice *slice, const struct mt_number_style *style,
		       struct mt_digits *digits, struct mt_text_range cells[MT_SLICE_ROWS]);

#endif
