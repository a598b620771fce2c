#include "output/table/numbers.h"

#include "base/arch.h"
#include "base/digits.h"

#if MT_AVX2
#include <immintrin.h>
#endif

#define FIRST_NUMBER_AT 8
#define E8 UINT64_C(100000000)

static inline struct mt_text_range range_of(const struct mt_digits *digits, const char *start,
					    const char *end)
{
	return (struct mt_text_range){ (uint32_t)(start - digits->bytes), (uint32_t)(end - start) };
}

static void format_one_by_one(const struct mt_slice *slice, enum mt_value_type type, bool quoted,
			      struct mt_digits *digits, struct mt_text_range *cells)
{
	char *at = digits->bytes + FIRST_NUMBER_AT;

	for (uint64_t present = slice->present; present;) {
		const uint32_t row = mt_next_present(&present);
		const uint64_t value = slice->values[row].number;
		char *const start = at;

		if (type == MT_VALUE_HEX) {
			*at = '"';
			at = mt_put_hex(at + quoted, value);
			*at = '"';
			at += quoted;
		} else if (mt_unlikely((int64_t)value < 0) && type == MT_VALUE_SIGNED) {
			at = mt_put_i64(at, (int64_t)value);
		} else {
			at = mt_put_digits(at, value);
		}
		cells[row] = range_of(digits, start, at);
	}
}

#if MT_AVX2
#define PREFIX_BYTES 16
#define ALL(value) _mm256_set1_epi64x((long long)(value))

/*
 * The numbers of a slice mostly differ only in their last 8 digits: times, counters, addresses in
 * one buffer. Each then has a slot of PREFIX_BYTES for the rest of its text, and 8 for those
 * digits.
 */
struct common_part {
	uint64_t base; /* the value of the digits that they share */
	uint64_t most_added; /* what 8 digits can add to it */
	uint32_t prefix_size;
	char prefix[PREFIX_BYTES]; /* at its end. The quotes before it close the slot before */
};

static struct common_part common_part_of(uint64_t value, bool hex, bool quoted)
{
	struct common_part common = { .base = hex ? value >> 32 << 32 : value / E8 * E8,
				      .most_added = hex ? UINT32_MAX : E8 - 1 };
	char text[1 + MT_DIGITS_MAX] = "\"", *end = text + quoted;

	if (hex)
		end = mt_put_hex(end, value >> 32) - !common.base;
	else if (common.base)
		end = mt_put_digits(end, value / E8);
	common.prefix_size = (uint32_t)(end - text);
	memset(common.prefix, '"', PREFIX_BYTES);
	memcpy(common.prefix + PREFIX_BYTES - common.prefix_size, text, common.prefix_size);
	return common;
}

/* As mt_spread_decimal(), of four values. */
static inline MT_TARGET_AVX2 __m256i spread_decimal(__m256i values)
{
	const __m256i high = _mm256_srli_epi64(_mm256_mul_epu32(values, ALL(0xd1b71759)), 45);
	const __m256i low = _mm256_sub_epi32(values, _mm256_mul_epu32(high, ALL(10000)));
	const __m256i fours = _mm256_or_si256(high, _mm256_slli_epi64(low, 32));
	const __m256i hundreds =
		_mm256_srli_epi16(_mm256_mulhi_epu16(fours, _mm256_set1_epi16(5243)), 3);
	const __m256i rest =
		_mm256_sub_epi16(fours, _mm256_mullo_epi16(hundreds, _mm256_set1_epi16(100)));
	const __m256i twos = _mm256_or_si256(hundreds, _mm256_slli_epi32(rest, 16));
	const __m256i tens = _mm256_mulhi_epu16(twos, _mm256_set1_epi16(6554));
	const __m256i ones =
		_mm256_sub_epi16(twos, _mm256_mullo_epi16(tens, _mm256_set1_epi16(10)));

	return _mm256_or_si256(tens, _mm256_slli_epi16(ones, 8));
}

/* The eight hex digits of four values, one in each byte, the first in the lowest. */
static inline MT_TARGET_AVX2 __m256i spread_hex(__m256i values)
{
	const __m256i bytes = _mm256_shuffle_epi8(
		values, _mm256_broadcastsi128_si256(_mm_setr_epi8(3, -1, 2, -1, 1, -1, 0, -1, 11,
								  -1, 10, -1, 9, -1, 8, -1)));

	return _mm256_and_si256(
		_mm256_or_si256(_mm256_srli_epi16(bytes, 4), _mm256_slli_epi16(bytes, 8)),
		_mm256_set1_epi8(15));
}

/* How many of each value's first 7 digits are leading zeros. */
static inline MT_TARGET_AVX2 __m256i leading_zeros(__m256i spread)
{
	const __m256i ended = _mm256_or_si256(spread, ALL(UINT64_C(1) << 56));
	const __m256i below = _mm256_andnot_si256(ended, _mm256_sub_epi64(ended, ALL(1)));

	/* A digit is below 16, so only the bytes before the first have their top bit set. */
	return _mm256_sad_epu8(_mm256_and_si256(_mm256_srli_epi16(below, 7), _mm256_set1_epi8(1)),
			       _mm256_setzero_si256());
}

/* The text of the digits without those zeros, and then quotes. */
static inline MT_TARGET_AVX2 __m256i to_text(__m256i spread, __m256i zeros)
{
	const __m256i quotes = _mm256_set1_epi8('"');
	const __m256i characters =
		_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)"0123456789abcdef"));
	const __m256i text = _mm256_shuffle_epi8(_mm256_xor_si256(characters, quotes), spread);

	return _mm256_xor_si256(_mm256_srlv_epi64(text, _mm256_slli_epi64(zeros, 3)), quotes);
}

static inline MT_TARGET_AVX2 void store_two_slots(char *slot, __m128i prefix, __m128i texts)
{
	_mm_storeu_si128((void *)slot, prefix);
	_mm_storeu_si64(slot + PREFIX_BYTES, texts);
	_mm_storeu_si128((void *)(slot + MT_NUMBER_BYTES_MAX), prefix);
	_mm_storeu_si64(slot + MT_NUMBER_BYTES_MAX + PREFIX_BYTES,
			_mm_unpackhi_epi64(texts, texts));
}

/* False if the numbers differ in more than 8 digits. A struct mt_text_range is one lane. */
static MT_TARGET_AVX2 bool format_four_at_once(const struct mt_slice *slice, uint64_t first,
					       bool hex, const struct mt_number_style *style,
					       struct mt_digits *digits,
					       struct mt_text_range *cells)
{
	const bool quoted = hex && style->quotes_hex;
	const struct common_part common = common_part_of(first, hex, quoted);
	const __m128i prefix = _mm_loadu_si128((const void *)common.prefix);
	const __m256i base = ALL(common.base), most_added = ALL(common.most_added);
	const __m256i if_unpadded = ALL(common.base ? 0 : UINT64_MAX);
	const __m256i empty = ALL((uint64_t)style->empty_size << 32);
	const uint64_t stride = MT_NUMBER_BYTES_MAX;
	const union mt_cell *const values = slice->values;
	const uint8_t *const types = slice->types;
	char *slot = digits->bytes + FIRST_NUMBER_AT;
	__m256i outside = _mm256_setzero_si256();
	__m256i whole = _mm256_add_epi64(_mm256_setr_epi64x(0, stride, 2 * stride, 3 * stride),
					 ALL((FIRST_NUMBER_AT + PREFIX_BYTES - common.prefix_size) |
					     (uint64_t)(common.prefix_size + 8 + quoted) << 32));

	for (size_t row = 0; row < MT_SLICE_ROWS; row += 4, slot += 4 * stride) {
		const __m256i is_empty = _mm256_cmpeq_epi64(
			_mm256_cvtepu8_epi64(_mm_cvtsi32_si128((int)mt_le32(types + row))),
			_mm256_setzero_si256());
		const __m256i added = _mm256_andnot_si256(
			is_empty,
			_mm256_sub_epi64(_mm256_loadu_si256((const void *)(values + row)), base));
		const __m256i spread = hex ? spread_hex(added) : spread_decimal(added);
		const __m256i zeros = _mm256_and_si256(leading_zeros(spread), if_unpadded);
		const __m256i text = to_text(spread, zeros);
		const __m256i ranges = _mm256_sub_epi64(whole, _mm256_slli_epi64(zeros, 32));

		store_two_slots(slot, prefix, _mm256_castsi256_si128(text));
		store_two_slots(slot + 2 * stride, prefix, _mm256_extracti128_si256(text, 1));
		_mm256_storeu_si256((void *)(cells + row),
				    _mm256_blendv_epi8(ranges, empty, is_empty));
		outside = _mm256_or_si256(
			outside, _mm256_or_si256(added, _mm256_sub_epi64(most_added, added)));
		whole = _mm256_add_epi64(whole, ALL(4 * stride));
	}
	*slot = '"';
	return !_mm256_movemask_pd(_mm256_castsi256_pd(outside));
}
#endif

void mt_format_numbers(const struct mt_slice *slice, const struct mt_number_style *style,
		       struct mt_digits *digits, struct mt_text_range cells[MT_SLICE_ROWS])
{
	const enum mt_value_type type = mt_slice_type(slice);
	const bool hex = type == MT_VALUE_HEX;

#if MT_AVX2
	const uint64_t first = slice->values[__builtin_ctzll(slice->present)].number;

	/* Near the ends of their range, decimal numbers could wrap around or change sign. */
	if (style->use_avx2 && (hex || first < UINT64_C(1) << 62) &&
	    format_four_at_once(slice, first, hex, style, digits, cells))
		return;
#endif
	mt_set_empty_cells(cells, slice->present, style->empty_size);
	format_one_by_one(slice, type, hex && style->quotes_hex, digits, cells);
}
