/* The values of one column in a batch of rows. */
#ifndef MT_OUTPUT_TABLE_CELLS_H
#define MT_OUTPUT_TABLE_CELLS_H

#include "output/table/table.h"

#define MT_BATCH_ROWS 2048

union mt_cell {
	uint64_t number; /* 0 if the cell is empty */
	const char *text;
	const uint8_t *sized_bytes; /* a uint32_t, and that many bytes */
};

struct mt_cells {
	union mt_cell values[MT_BATCH_ROWS];
	uint8_t types[MT_BATCH_ROWS]; /* each MT_VALUE_EMPTY, or the one type of the column */
	char padding[64]; /* or the cells of one row would all compete for one set of the cache */
};

static inline struct mt_value mt_cell_value(const struct mt_cells *cells, uint32_t row)
{
	const union mt_cell cell = cells->values[row];

	if (cells->types[row] == MT_VALUE_BYTES)
		return (struct mt_value){ MT_VALUE_BYTES, mt_le32(cell.sized_bytes),
					  .bytes = cell.sized_bytes + sizeof(uint32_t) };
	return (struct mt_value){ cells->types[row], .number = cell.number };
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
	cells->values[at_row].number = value.number;
	cells->types[at_row] = (uint8_t)value.type;
}

#endif
