#include "output/parquet/encoding.h"

#include "output/parquet/thrift.h"

/* Values are bit-packed in groups of this many. */
#define GROUP_VALUES 8

#define BLOCK_VALUES 256
#define MINIBLOCKS 4
#define MINIBLOCK_VALUES (BLOCK_VALUES / MINIBLOCKS)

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
	return mt_put_varint(at, (uint64_t)MT_DIV_UP(count, GROUP_VALUES) << 1 | 1);
}

/* Marks the rows at which being null changes, and then adds those changes up. */
static uint8_t *put_bitmap(uint8_t *at, const struct mt_chunk *chunk, uint32_t rows)
{
	uint64_t changes[MT_DIV_UP(MT_ROW_GROUP_ROWS, 64)] = { 0 }, before = 0;
	bool was_null = true;

	for (const struct mt_chunk_run *run = chunk->runs; run < chunk->runs + chunk->run_count;
	     run++) {
		changes[run->first_row / 64] |= (uint64_t)(run->is_null != was_null)
						<< run->first_row % 64;
		was_null = run->is_null;
	}
	for (size_t i = 0; i < MT_DIV_UP(rows, 64); i++) {
		uint64_t word = changes[i] ^ before;

		for (uint32_t shift = 1; shift < 64; shift *= 2)
			word ^= word << shift;
		mt_put_le64(at + i * sizeof(word), word);
		before = word >> 63;
	}
	return at + MT_DIV_UP(rows, 8);
}

uint8_t *mt_encode_levels(uint8_t *at, const struct mt_chunk *chunk, uint32_t rows,
			  uint32_t null_count)
{
	uint8_t *const start = at + sizeof(uint32_t);
	uint8_t *const end = null_count && null_count < rows ?
				     put_bitmap(start_packed(start, rows), chunk, rows) :
				     put_repeats(start, rows, !null_count);

	mt_put_le32(at, (uint32_t)(end - start));
	return end;
}

/* Lists the values of the rows that are not null, and returns how many there are. */
static uint32_t expand(const struct mt_chunk *chunk, uint64_t *values)
{
	uint32_t count = 0;

	for (const struct mt_chunk_run *run = chunk->runs; run < chunk->runs + chunk->run_count;
	     run++) {
		const uint32_t repeats = mt_run_rows(run) * !run->is_null;
		const uint64_t value = run->value;
		uint32_t done = 0;

		/* Most runs take one turn, whatever their length, which the CPU can foresee. */
		do {
			for (size_t i = 0; i < GROUP_VALUES; i++)
				values[count + done + i] = value;
			done += GROUP_VALUES;
		} while (done < repeats);
		count += repeats;
	}
	memset(values + count, 0, GROUP_VALUES * sizeof(*values));
	return count;
}

/* zstd finds the repeats, and works on bytes: so no index lies across their boundaries. */
static uint32_t index_width(size_t count)
{
	const uint32_t needed = bit_width(count - 1);

	return needed > 4 ? MT_ROUND_UP(needed, 8) : needed > 2 ? 4 : MT_MAX(needed, 1);
}

uint8_t *mt_encode_indexes(uint8_t *at, const struct mt_chunk *chunk, uint32_t value_count,
			   uint64_t *scratch)
{
	const uint32_t width = index_width(chunk->dictionary.offsets.count);

	*at++ = (uint8_t)width;
	if (chunk->dictionary.offsets.count == 1)
		return put_repeats(at, value_count, 0);
	expand(chunk, scratch);
	return pack(start_packed(at, value_count), scratch,
		    (size_t)MT_ROUND_UP(value_count, GROUP_VALUES), width);
}

/* Differences wrap around, as the format says. Miniblocks past count have no bits. */
static uint8_t *put_block(uint8_t *at, const uint64_t *values, size_t count)
{
	uint64_t deltas[BLOCK_VALUES];
	int64_t least = INT64_MAX;
	uint8_t *widths;

	for (size_t i = 0; i < count; i++) {
		deltas[i] = values[i + 1] - values[i];
		least = MT_MIN(least, (int64_t)deltas[i]);
	}
	for (size_t i = count; i < BLOCK_VALUES; i++)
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

uint8_t *mt_encode_deltas(uint8_t *at, const struct mt_chunk *chunk, uint64_t *scratch)
{
	const uint32_t count = expand(chunk, scratch);

	at = mt_put_varint(at, BLOCK_VALUES);
	at = mt_put_varint(at, MINIBLOCKS);
	at = mt_put_varint(at, count);
	at = mt_put_zigzag(at, scratch[0]);
	for (uint32_t i = 0; i + 1 < count; i += BLOCK_VALUES)
		at = put_block(at, scratch + i, MT_MIN(BLOCK_VALUES, count - 1 - i));
	return at;
}
