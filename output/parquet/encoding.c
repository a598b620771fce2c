#include "output/parquet/encoding.h"

#include "output/parquet/thrift.h"

#define MINIBLOCKS 4
#define MINIBLOCK_VALUES (MT_DELTA_BLOCK_VALUES / MINIBLOCKS)

static uint32_t bit_width(uint64_t value)
{
	return value ? 64 - (uint32_t)__builtin_clzll(value) : 0;
}

/* The lowest bit goes first. count is a multiple of 8, and up to 8 bytes past the end change. */
static uint8_t *pack(uint8_t *at, const uint64_t *values, size_t count, uint32_t width)
{
	uint64_t word = 0;
	uint32_t used = 0;

	for (size_t i = 0; width && i < count; i++) {
		word |= values[i] << used;
		used += width;
		if (used >= 64) {
			mt_put_le64(at, word);
			at += sizeof(word);
			used -= 64;
			word = used ? values[i] >> (width - used) : 0;
		}
	}
	mt_put_le64(at, word);
	return at + used / 8;
}

/* In Parquet's hybrid of run lengths and bit-packing, the lowest bit of a header says which. */
static uint8_t *put_repeats(uint8_t *at, uint32_t count, uint8_t value)
{
	at = mt_put_varint(at, (uint64_t)count << 1);
	*at = value;
	return at + 1;
}

static uint8_t *start_packed(uint8_t *at, uint32_t count)
{
	return mt_put_varint(at, (uint64_t)MT_DIV_UP(count, MT_GROUP_VALUES) << 1 | 1);
}

uint8_t *mt_encode_levels(uint8_t *at, const uint64_t *present, uint32_t rows, uint32_t value_count)
{
	uint8_t *const start = at + sizeof(uint32_t), *end;

	if (value_count && value_count < rows) {
		end = start_packed(start, rows);
		for (size_t i = 0; i < MT_DIV_UP(rows, 64); i++)
			mt_put_le64(end + i * sizeof(*present), present[i]);
		end += MT_DIV_UP(rows, 8);
	} else {
		end = put_repeats(start, rows, value_count != 0);
	}
	mt_put_le32(at, (uint32_t)(end - start));
	return end;
}

/* zstd finds the repeats, and works on bytes: so no index lies across their boundaries. */
static uint32_t index_width(size_t count)
{
	const uint32_t needed = bit_width(count - 1);

	return needed > 4 ? MT_ROUND_UP(needed, 8) : needed > 2 ? 4 : MT_MAX(needed, 1);
}

uint8_t *mt_encode_indexes(uint8_t *at, const uint32_t *indexes, uint32_t count,
			   size_t dictionary_count)
{
	const uint32_t width = index_width(dictionary_count);

	*at++ = (uint8_t)width;
	if (dictionary_count == 1)
		return put_repeats(at, count, 0);
	at = start_packed(at, count);
	for (size_t i = 0; i < count; i += MT_GROUP_VALUES, at += width) {
		uint64_t word = 0;

		if (width > 8) {
			for (size_t j = 0; j < MT_GROUP_VALUES; j++)
				mt_put_le32(at + j * (width / 8), indexes[i + j]);
			continue;
		}
#pragma GCC unroll 8
		for (size_t j = MT_GROUP_VALUES; j; j--)
			word = word << width | indexes[i + j - 1];
		mt_put_le64(at, word);
	}
	return at;
}

/* Differences wrap around, as the format says. Miniblocks past count have no bits. */
uint8_t *mt_encode_delta_block(uint8_t *at, const uint64_t *values, size_t count)
{
	uint64_t deltas[MT_DELTA_BLOCK_VALUES];
	int64_t least = INT64_MAX;
	uint8_t *widths;

	for (size_t i = 0; i < count; i++) {
		deltas[i] = values[i + 1] - values[i];
		least = MT_MIN(least, (int64_t)deltas[i]);
	}
	for (size_t i = count; i < MT_DELTA_BLOCK_VALUES; i++)
		deltas[i] = (uint64_t)least;
	widths = mt_put_zigzag(at, (uint64_t)least);
	at = widths + MINIBLOCKS;
	for (size_t i = 0; i < MINIBLOCKS; i++) {
		uint64_t *miniblock = deltas + i * MINIBLOCK_VALUES;
		uint64_t bits = 0;

		for (size_t j = 0; j < MINIBLOCK_VALUES; j++)
			bits |= miniblock[j] -= (uint64_t)least;
		widths[i] = (uint8_t)bit_width(bits);
		at = pack(at, miniblock, MINIBLOCK_VALUES, widths[i]);
	}
	return at;
}

uint8_t *mt_encode_delta_header(uint8_t *at, uint64_t first_value, uint32_t value_count)
{
	at = mt_put_varint(at, MT_DELTA_BLOCK_VALUES);
	at = mt_put_varint(at, MINIBLOCKS);
	at = mt_put_varint(at, value_count);
	return mt_put_zigzag(at, first_value);
}
