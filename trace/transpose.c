#include "trace/transpose.h"

#include "base/arch.h"

#if MT_AVX2
#include <immintrin.h>
#endif

#define TILE_WIDTH 16
#define TILE_HEIGHT 32

size_t mt_mask_count(const uint8_t *mask, size_t width)
{
	size_t count = 0;

	for (size_t i = 0; i < width / 8; i++)
		count += (size_t)__builtin_popcount(mask[i]);
	return count;
}

#if MT_AVX2
/* Four perfect shuffles transpose the 16 x 16 bytes in each half of the registers. */
static inline MT_TARGET_AVX2 void shuffle(__m256i lines[TILE_WIDTH])
{
#pragma GCC unroll 4
	for (int round = 0; round < 4; round++) {
		__m256i mixed[TILE_WIDTH];

#pragma GCC unroll 8
		for (int i = 0; i < TILE_WIDTH / 2; i++) {
			mixed[2 * i] = _mm256_unpacklo_epi8(lines[i], lines[i + TILE_WIDTH / 2]);
			mixed[2 * i + 1] =
				_mm256_unpackhi_epi8(lines[i], lines[i + TILE_WIDTH / 2]);
		}
#pragma GCC unroll 16
		for (int i = 0; i < TILE_WIDTH; i++)
			lines[i] = mixed[i];
	}
}

static MT_TARGET_AVX2 void tile_to_columns(const struct mt_matrix *matrix, uint32_t bits,
					   const uint8_t *rows, uint8_t *column)
{
	const size_t width = matrix->width, height = matrix->height;
	__m256i lines[TILE_WIDTH];

#pragma GCC unroll 16
	for (size_t i = 0; i < TILE_WIDTH; i++)
		lines[i] = _mm256_loadu2_m128i((const void *)(rows + (i + TILE_WIDTH) * width),
					       (const void *)(rows + i * width));
	shuffle(lines);
#pragma GCC unroll 16
	for (size_t i = 0; i < TILE_WIDTH; i++)
		if (bits >> i & 1)
			_mm256_storeu_si256((void *)(column + i * height), lines[i]);
}

static MT_TARGET_AVX2 void tile_to_rows(const struct mt_matrix *matrix, uint32_t bits,
					const uint8_t *column, uint8_t *rows)
{
	const size_t width = matrix->width, height = matrix->height;
	__m256i lines[TILE_WIDTH];

#pragma GCC unroll 16
	for (size_t i = 0; i < TILE_WIDTH; i++) {
		lines[i] = bits >> i & 1 ? _mm256_loadu_si256((const void *)column) :
					   _mm256_setzero_si256();
		/* The columns are more streams than the processor follows by itself. */
		__builtin_prefetch(column + 4 * TILE_HEIGHT);
		column += bits >> i & 1 ? height : 0;
	}
	shuffle(lines);
#pragma GCC unroll 16
	for (size_t i = 0; i < TILE_WIDTH; i++)
		_mm256_storeu2_m128i((void *)(rows + (i + TILE_WIDTH) * width),
				     (void *)(rows + i * width), lines[i]);
}
#endif

/* A strip is 16 bytes wide, and bits is its part of the mask. */
static void strip_to_columns(const struct mt_matrix *matrix, uint32_t bits, const uint8_t *rows,
			     size_t count, uint8_t *column)
{
	const size_t width = matrix->width, height = matrix->height;
	size_t done = 0;

#if MT_AVX2
	for (; matrix->vector && done + TILE_HEIGHT <= count; done += TILE_HEIGHT)
		tile_to_columns(matrix, bits, rows + done * width, column + done);
#endif
	for (; bits && done < count; bits &= bits - 1) {
		const size_t nth = (size_t)__builtin_ctz(bits);

		for (size_t row = done; row < count; row++)
			column[nth * height + row] = rows[row * width + nth];
	}
}

static void strip_to_rows(const struct mt_matrix *matrix, uint32_t bits, const uint8_t *column,
			  size_t count, uint8_t *rows)
{
	const size_t width = matrix->width, height = matrix->height;
	size_t done = 0;

#if MT_AVX2
	for (; matrix->vector && bits && done + TILE_HEIGHT <= count; done += TILE_HEIGHT)
		tile_to_rows(matrix, bits, column + done, rows + done * width);
#endif
	for (size_t row = done; row < count; row++)
		memset(rows + row * width, 0, TILE_WIDTH);
	for (; bits && done < count; bits &= bits - 1, column += height)
		for (size_t row = done; row < count; row++)
			rows[row * width + (size_t)__builtin_ctz(bits)] = column[row];
}

void mt_rows_to_columns(const struct mt_matrix *matrix, const uint8_t *rows, size_t count,
			uint8_t *columns)
{
	for (size_t at = 0; at < matrix->width; at += TILE_WIDTH) {
		const uint32_t bits = mt_le16(matrix->mask + at / 8);

		if (bits)
			strip_to_columns(matrix, bits, rows + at, count,
					 columns + at * matrix->height);
	}
}

void mt_columns_to_rows(const struct mt_matrix *matrix, const uint8_t *columns, size_t first,
			size_t count, uint8_t *rows)
{
	size_t column_at = first;

	for (size_t at = 0; at < matrix->width; at += TILE_WIDTH) {
		const uint32_t bits = mt_le16(matrix->mask + at / 8);

		strip_to_rows(matrix, bits, bits ? columns + column_at : columns, count, rows + at);
		column_at += (size_t)__builtin_popcount(bits) * matrix->height;
	}
}
