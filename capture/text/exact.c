#include "capture/text/exact.h"

#include "base/arch.h"
#include "capture/text/chars.h"
#include "hw/cqe.h"

#if MT_AVX2
#include <immintrin.h>
#endif

#define WQE_LEAD "dump wqe at 0x"
#define CQE_LEAD_END ": dump cqe for cqn 0x"
#define EACH_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

/* Eight lower-case digits at once, each in a byte of an integer. */
static bool word_portable(const char *text, uint8_t *bytes)
{
	const uint64_t chars = mt_le64(text);
	const uint64_t digits = (chars + EACH_BYTE(0x80 - '0')) & ~(chars + EACH_BYTE(0x7f - '9'));
	const uint64_t letters = (chars + EACH_BYTE(0x80 - 'a')) & ~(chars + EACH_BYTE(0x7f - 'f'));
	uint64_t value = (chars & EACH_BYTE(15)) + (chars >> 6 & EACH_BYTE(1)) * 9;

	value = (value << 4 | value >> 8) & UINT64_C(0x00ff00ff00ff00ff);
	value = (value | value >> 8) & UINT64_C(0x0000ffff0000ffff);
	mt_put_le32(bytes, (uint32_t)(value | value >> 16));
	return ((digits | letters) & ~chars & EACH_BYTE(0x80)) == EACH_BYTE(0x80);
}

uint32_t mt_rows_portable(const char *text, uint32_t rows, uint8_t *bytes)
{
	for (uint32_t row = 0; row < rows; row++) {
		for (uint32_t word = 0; word < 4; word++, text += 9, bytes += 4) {
			if (!word_portable(text, bytes) || text[8] != (word < 3 ? ' ' : '\n'))
				return row;
		}
	}
	return rows;
}

#if MT_AVX2
MT_TARGET_AVX2 static inline __m256i load(const char *text)
{
	return _mm256_loadu_si256((const __m256i *)text);
}

MT_TARGET_AVX2 static inline __m256i at_most(__m256i values, char limit)
{
	return _mm256_cmpeq_epi8(_mm256_min_epu8(values, _mm256_set1_epi8(limit)), values);
}

MT_TARGET_AVX2 static uint32_t rows_avx2(const char *text, uint32_t rows, uint8_t *bytes)
{
	static const char layout[] = "00000000 00000000 00000000 00000000\n";
	const uint32_t separators = 1U << 4 | 1U << 13 | 1U << 22 | 1U << 31;

	for (uint32_t row = 0; row < rows; row++, text += MT_ROW_CHARS, bytes += MT_ROW_BYTES) {
		/* Word n starts at 9n, so a load from n has it in quarter n. */
		const __m256i chars = _mm256_blend_epi32(
			_mm256_blend_epi32(load(text), load(text + 1), 0x0c),
			_mm256_blend_epi32(load(text + 2), load(text + 3), 0xc0), 0xf0);
		const __m256i digits = _mm256_sub_epi8(chars, _mm256_set1_epi8('0'));
		const __m256i letters = _mm256_sub_epi8(chars, _mm256_set1_epi8('a'));
		const __m256i valid = _mm256_or_si256(at_most(digits, 9), at_most(letters, 5));
		const __m256i placed = _mm256_cmpeq_epi8(load(text + 4), load(layout + 4));
		const __m256i nibbles =
			_mm256_min_epu8(digits, _mm256_add_epi8(letters, _mm256_set1_epi8(10)));
		const __m256i pairs = _mm256_maddubs_epi16(nibbles, _mm256_set1_epi16(0x0110));

		if (_mm256_movemask_epi8(valid) != -1 ||
		    ((uint32_t)_mm256_movemask_epi8(placed) & separators) != separators)
			return row;
		_mm_storeu_si128((__m128i *)bytes,
				 _mm_packus_epi16(_mm256_castsi256_si128(pairs),
						  _mm256_extracti128_si256(pairs, 1)));
	}
	return rows;
}
#endif

mt_rows_function *mt_rows_best(void)
{
#if MT_AVX2
	if (mt_use_avx2())
		return rows_avx2;
#endif
	return mt_rows_portable;
}

/* Returns the end of a number of up to 16 digits, or NULL. */
static inline const char *heading_number(const char *at, const char *end, uint64_t *number)
{
	const char *const first = at;
	uint64_t value = 0;
	uint8_t word[4];

	if (end - at >= 8 && word_portable(at, word)) {
		value = mt_be32(word);
		at += 8;
	}
	for (; at < end && mt_is_hex(*at); at++)
		value = value << 4 | mt_hex_value(*at);
	*number = value;
	return at > first && at - first <= 16 ? at : NULL;
}

static bool is_lower_name(char c)
{
	return (c >= 'a' && c <= 'z') || c == '_';
}

/* "FUNCTION:LINE: dump cqe for cqn 0x". Both vary with the library's version. */
static bool learn_lead(struct mt_exact *exact, const char *start, const char *end)
{
	const char *at;

	if (!mt_span_starts((struct mt_span){ start, end }, "mlx5_"))
		return false;
	end = start + MT_MIN((size_t)(end - start), sizeof(exact->lead));
	at = mt_skip(start + strlen("mlx5_"), end, is_lower_name);
	if (at == end || *at != ':')
		return false;
	at = mt_skip(at + 1, end, mt_is_digit);
	if (!mt_span_starts((struct mt_span){ at, end }, CQE_LEAD_END))
		return false;
	exact->lead_chars = (uint32_t)(at - start + strlen(CQE_LEAD_END));
	memcpy(exact->lead, start, exact->lead_chars);
	return true;
}

/* Both return the start of the first row, or NULL. */
static inline const char *cqe_heading(struct mt_exact *exact, const char *at, const char *end,
				      struct mt_record *record)
{
	const bool known = exact->lead_chars && end - at >= exact->lead_chars &&
			   !memcmp(at, exact->lead, exact->lead_chars);
	uint64_t cqn;

	if (!known && !learn_lead(exact, at, end))
		return NULL;
	at = heading_number(at + exact->lead_chars, end, &cqn);
	if (!at || cqn > 0xffffff || end - at < 2 || memcmp(at, ":\n", 2) != 0)
		return NULL;
	record->kind = MT_CQE;
	record->number = (uint32_t)cqn;
	record->position = 0;
	return at + 2;
}

static inline const char *wqe_heading(const char *at, const char *end, struct mt_record *record)
{
	if (!mt_span_starts((struct mt_span){ at, end }, WQE_LEAD))
		return NULL;
	at = heading_number(at + strlen(WQE_LEAD), end, &record->position);
	if (!at || at == end || *at != '\n')
		return NULL;
	record->kind = MT_SEND_WQE;
	return at + 1;
}

/* For rows that the text ends within. */
static enum mt_exact_result unfinished(struct mt_exact *exact, const char *at, const char *end)
{
	const uint32_t rows = (uint32_t)(end - at) / MT_ROW_CHARS;
	const char *const rest = at + rows * MT_ROW_CHARS;

	if (exact->rows(at, rows, exact->bytes) < rows || memchr(rest, '\n', (size_t)(end - rest)))
		return MT_NOT_EXACT;
	return MT_EXACT_SO_FAR;
}

enum mt_exact_result mt_exact_parse(struct mt_exact *exact, const char **text, const char *end,
				    struct mt_record *record)
{
	const char *at = *text;
	uint32_t rows = MT_CQE_BYTES / MT_ROW_BYTES;

	if (at == end)
		return MT_NOT_EXACT;
	at = *at == 'd' ? wqe_heading(at, end, record) : cqe_heading(exact, at, end, record);
	if (!at)
		return MT_NOT_EXACT;
	if (mt_unlikely(end - at < MT_ROW_CHARS))
		return unfinished(exact, at, end);
	/* The last two digits of the second word hold ds. They are checked with their row. */
	if (record->kind == MT_SEND_WQE)
		rows = mt_hex_pair(at + 15) & MT_WQE_UNITS_MAX;
	if (mt_unlikely(end - at < rows * MT_ROW_CHARS))
		return unfinished(exact, at, end);
	if (!rows || exact->rows(at, rows, exact->bytes) < rows)
		return MT_NOT_EXACT;
	if (record->kind == MT_SEND_WQE)
		record->number = mt_wqe_qpn(exact->bytes);
	record->data = exact->bytes;
	record->size = rows * MT_ROW_BYTES;
	*text = at + rows * MT_ROW_CHARS;
	return MT_EXACT;
}
