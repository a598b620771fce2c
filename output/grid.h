/* A table for people, with its columns lined up. */
#ifndef MT_OUTPUT_GRID_H
#define MT_OUTPUT_GRID_H

#include "base/out.h"
#include "base/vec.h"

#define MT_GRID_COLUMNS_MAX 24

/* Set headings, and leave the rest zero. */
struct mt_grid {
	/*
	 * Ends with NULL. One that starts with '<' is a column of text, which is set to the left.
	 */
	const char *const *headings;
	MT_VEC(char *) cells;
	bool failed;
};

/* Adds the next cell, row after row. It may hold input text. */
void mt_grid_cell(struct mt_grid *grid, const char *format, ...) MT_PRINTF(2, 3);
/* Each of these gives an empty cell for NAN. */
void mt_grid_ns(struct mt_grid *grid, double ns);
void mt_grid_number(struct mt_grid *grid, double value);
void mt_grid_bytes(struct mt_grid *grid, double bytes);
void mt_grid_percent(struct mt_grid *grid, double fraction);
void mt_grid_count(struct mt_grid *grid, uint64_t count);
/* Prints the title and all columns that are not empty, unless there are no rows; and frees it. */
void mt_grid_print(struct mt_grid *grid, struct mt_out *out, const char *title);

#endif
