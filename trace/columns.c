#include "trace/columns.h"

#include "base/arch.h"
#include "trace/format.h"
#include "trace/transpose.h"

#define BAND_ROWS 128

static uint32_t band_rows(const struct mt_column_builder *builder)
{
	return builder->at ? (uint32_t)(builder->at - builder->band.items) / builder->width : 0;
}

uint32_t mt_columns_rows(const struct mt_column_builder *builder)
{
	return builder->height + band_rows(builder);
}

size_t mt_columns_kept_bytes(const struct mt_column_builder *builder)
{
	return builder->band.capacity + builder->stride * builder->width;
}

static bool has_column(const struct mt_column_builder *builder, size_t nth)
{
	return builder->mask[nth / 8] >> nth % 8 & 1;
}

static bool grow_columns(struct mt_column_builder *builder, size_t height)
{
	/* Long columns are an odd number of lines apart, or they would share a few sets of the
	 * cache. */
	const size_t stride = height < BAND_ROWS ?
				      height :
				      MT_ROUND_UP(MT_MIN(2 * height, MT_BLOCK_RECORDS_MAX),
						  2 * MT_CACHE_LINE_BYTES) +
					      MT_CACHE_LINE_BYTES;
	uint8_t *columns = aligned_alloc(MT_CACHE_LINE_BYTES,
					 MT_ROUND_UP(stride * builder->width, MT_CACHE_LINE_BYTES));

	if (!columns)
		return false;
	for (size_t i = 0; builder->height && i < builder->width; i++)
		if (has_column(builder, i))
			memcpy(columns + i * stride, builder->columns + i * builder->stride,
			       builder->height);
	free(builder->columns);
	builder->columns = columns;
	builder->stride = stride;
	return true;
}

/* Adds to the mask the columns of one strip that are no longer all zero. */
static void start_columns(struct mt_column_builder *builder, size_t strip_at, uint32_t rows)
{
	const uint8_t *first = builder->band.items + strip_at;
	const size_t width = builder->width;
	mt_tile seen = { 0 };

#pragma GCC unroll 4
	for (size_t row = 0; row < rows; row++)
		seen |= *(const mt_tile *)(first + row * width);
	for (size_t i = strip_at; i < strip_at + MT_TILE_BYTES; i++) {
		if (has_column(builder, i) || !seen[i - strip_at])
			continue;
		builder->mask[i / 8] |= (uint8_t)(1U << i % 8);
		memset(builder->columns + i * builder->stride, 0, builder->height);
	}
}

static bool empty_band(struct mt_column_builder *builder)
{
	const uint32_t rows = band_rows(builder);

	if (builder->height + rows > builder->stride &&
	    !grow_columns(builder, builder->height + rows))
		return false;
	for (size_t at = 0; at < builder->width; at += MT_TILE_BYTES)
		start_columns(builder, at, rows);
	mt_rows_to_columns(&(struct mt_matrix){ builder->width, builder->stride, builder->mask,
						builder->vector },
			   builder->band.items, rows, builder->columns + builder->height);
	builder->height += rows;
	builder->at = builder->band.items;
	return true;
}

bool mt_columns_make_room(struct mt_column_builder *builder)
{
	const size_t rows = band_rows(builder), width = builder->width;

	if (builder->at != builder->end)
		return true;
	if (rows == BAND_ROWS)
		return empty_band(builder);
	if (!builder->mask)
		builder->mask = calloc(1, width / 8);
	if (!builder->mask || !mt_vec_reserve(&builder->band, (rows + 1) * width))
		return false;
	builder->at = builder->band.items + rows * width;
	builder->end =
		builder->band.items + MT_MIN(builder->band.capacity / width, BAND_ROWS) * width;
	return true;
}

bool mt_columns_emit(struct mt_column_builder *builder, const struct mt_piece_sink *sink)
{
	bool good = empty_band(builder) && sink->put(sink->arg, builder->mask, builder->width / 8);

	for (size_t i = 0; good && i < builder->width; i++)
		if (has_column(builder, i))
			good = sink->put(sink->arg, builder->columns + i * builder->stride,
					 builder->height);
	memset(builder->mask, 0, builder->width / 8);
	builder->height = 0;
	return good;
}

void mt_columns_free(struct mt_column_builder *builder)
{
	free(builder->band.items);
	free(builder->columns);
	free(builder->mask);
}
