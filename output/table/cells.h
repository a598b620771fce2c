/* The values of one column in a batch of rows. */
#ifndef MT_OUTPUT_TABLE_CELLS_H
#define MT_OUTPUT_TABLE_CELLS_H

#include "output/table/table.h"

#define MT_BATCH_ROWS 2048
#define MT_SLICE_ROWS 64 /* one for each bit of a word */

/* It holds anything if the cell is empty, so that an empty column takes little of the cache. */
union mt_cell {
	uint64_t number;
	const char *text;
	const uint8_t *sized_bytes; /* a uint32_t, and that many bytes */
};

struct mt_cells {
	union mt_cell values[MT_BATCH_ROWS];
	uint8_t types[MT_BATCH_ROWS]; /* each MT_VALUE_EMPTY, or the one type of the column */
	char padding[64]; /* or the cells of one row would all compete for one set of the cache */
};

/* Up to MT_SLICE_ROWS cells. That many values and types can be read. */
struct mt_slice {
	const union mt_cell *values;
	const uint8_t *types;
	uint64_t present; /* a bit for each that is not empty */
};

static inline uint64_t mt_slice_mask(uint32_t rows_left)
{
	return rows_left < MT_SLICE_ROWS ? (UINT64_C(1) << rows_left) - 1 : UINT64_MAX;
}

/* first_row is a multiple of MT_SLICE_ROWS. */
static inline struct mt_slice mt_slice_of(const struct mt_cells *cells, uint32_t first_row,
					  uint32_t rows_left)
{
	const uint64_t ones = UINT64_C(0x0101010101010101);
	struct mt_slice slice = { cells->values + first_row, cells->types + first_row, 0 };

	/* No type is above 7. The product gathers a bit from each of 8 bytes. */
	for (uint32_t i = 0; i < MT_SLICE_ROWS; i += 8) {
		const uint64_t flags = (mt_le64(slice.types + i) + 7 * ones) >> 3 & ones;

		slice.present |= flags * UINT64_C(0x0102040810204080) >> 56 << i;
	}
	slice.present &= mt_slice_mask(rows_left);
	return slice;
}

static inline enum mt_value_type mt_slice_type(const struct mt_slice *slice)
{
	return slice->present ? slice->types[__builtin_ctzll(slice->present)] : MT_VALUE_EMPTY;
}

/* Takes the next row out of a copy of a slice's present. */
static inline uint32_t mt_next_present(uint64_t *present)
{
	const uint32_t row = (uint32_t)__builtin_ctzll(*present);

	*present &= *present - 1;
	return row;
}

static inline struct mt_value mt_cell_value(enum mt_value_type type, union mt_cell cell)
{
	if (type == MT_VALUE_BYTES)
		return (struct mt_value){ type, mt_le32(cell.sized_bytes),
					  .bytes = cell.sized_bytes + sizeof(uint32_t) };
	return (struct mt_value){ type, .number = cell.number };
}

/* Bytes, and text in the row's scratch, are copied to *copies_end, which moves on. */
static inline void mt_cell_set(struct mt_cells *cells, size_t at_row, struct mt_value value,
			       const struct mt_table_row *row, char **copies_end)
{
	if (value.type == MT_VALUE_BYTES) {
		char *copy = *copies_end;

		mt_put_le32(copy, value.size);
		*copies_end = mempcpy(copy + sizeof(uint32_t), value.bytes, value.size);
		value.text = copy;
	} else if (value.type == MT_VALUE_TEXT && value.text == row->scratch) {
		value.text = *copies_end;
		*copies_end = stpcpy(*copies_end, row->scratch) + 1;
	}
	if (value.type != MT_VALUE_EMPTY)
		cells->values[at_row].number = value.number;
	cells->types[at_row] = (uint8_t)value.type;
}

#endif
