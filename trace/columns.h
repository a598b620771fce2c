/*
 * Builds one matrix of a block, row by row. Rows wait in a band that fits the first-level cache,
 * and go from there into columns, so that a column of zeros never takes memory or time.
 */
#ifndef MT_TRACE_COLUMNS_H
#define MT_TRACE_COLUMNS_H

#include "base/vec.h"
#include "trace/pack.h"

/* Start with all zero but the first two members. */
struct mt_column_builder {
	uint32_t width; /* of a row: a multiple of 16 */
	bool vector; /* mt_use_avx2() */
	uint8_t *at, *end; /* the band's room for more rows */
	MT_VEC(uint8_t) band;
	uint32_t height; /* of the columns, without the band */
	size_t stride; /* from one column to the next */
	uint8_t *columns; /* only those in the mask hold anything */
	uint8_t *mask;
};

/* Makes room for at least one row. False when out of memory. */
bool mt_columns_make_room(struct mt_column_builder *builder);

/* Where to write the next row, for which there must be room. It can be changed until the next. */
static inline uint8_t *mt_columns_add_row(struct mt_column_builder *builder)
{
	uint8_t *row = builder->at;

	builder->at += builder->width;
	return row;
}

uint32_t mt_columns_rows(const struct mt_column_builder *builder);
/* How much memory it keeps from one matrix to the next. */
size_t mt_columns_kept_bytes(const struct mt_column_builder *builder);
/* Gives the mask and each column, and empties it. False when out of memory, or if the sink failed.
 */
bool mt_columns_emit(struct mt_column_builder *builder, const struct mt_piece_sink *sink);
void mt_columns_free(struct mt_column_builder *builder);

#endif
