#include "capture/log/fast_path.h"

#include "base/arch.h"
#include "capture/log/chars.h"
#include "hw/cqe.h"

#if MT_AVX2
#include <immintrin.h>
#endif

#define WQE_LEAD "dump wqe at 0x"
#define CQE_LEAD_END ": dump cqe for cqn 0x"
#define LEAD_HALF 32
#define EACH_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

/* Each is compiled twice, into the portable parser and into the one for AVX2. */
#define INLINE static inline __attribute__((always_inline))

typedef bool rows_function(const char *text, uint32_t rows, uint8_t *bytes);

/* Eight lower-case digits at once, each in a byte of an integer. */
INLINE bool parse_word(const char *text, uint8_t *bytes)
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

static bool rows_portable(const char *text, uint32_t rows, uint8_t *bytes)
{
	for (uint32_t word = 0; word < 4 * rows; word++, text += 9, bytes += 4) {
		if (!parse_word(text, bytes) || text[8] != (word % 4 < 3 ? ' ' : '\n'))
			return false;
	}
	return true;
}

#if MT_AVX2
MT_TARGET_AVX2 static inline __m256i load(const void *from)
{
	return _mm256_loadu_si256(from);
}

MT_TARGET_AVX2 static inline bool rows_avx2(const char *text, uint32_t rows, uint8_t *bytes)
{
	static const char layout[] = "00000000 00000000 00000000 00000000\n";
	const uint32_t separators = 1U << 4 | 1U << 13 | 1U << 22 | 1U << 31;
	/* Words 0 and 2 lie within the halves of a load from 0, and words 1 and 3 of one from 4. */
	const __m256i evens = _mm256_set_epi64x(-1, 0x0908070605040302, -1, 0x0706050403020100);
	const __m256i odds = _mm256_set_epi64x(0x0e0d0c0b0a090807, -1, 0x0c0b0a0908070605, -1);
	__m256i excess = _mm256_setzero_si256(), placed = _mm256_set1_epi8(-1);

	for (; rows; rows--, text += MT_ROW_CHARS, bytes += MT_ROW_BYTES) {
		const __m256i late = load(text + 4);
		const __m256i chars = _mm256_or_si256(_mm256_shuffle_epi8(load(text), evens),
						      _mm256_shuffle_epi8(late, odds));
		const __m256i digits = _mm256_sub_epi8(chars, _mm256_set1_epi8('0'));
		const __m256i letters = _mm256_sub_epi8(chars, _mm256_set1_epi8('a'));
		const __m256i nibbles =
			_mm256_min_epu8(digits, _mm256_add_epi8(letters, _mm256_set1_epi8(10)));
		const __m256i pairs = _mm256_maddubs_epi16(nibbles, _mm256_set1_epi16(0x0110));

		/* It stays 0 while each character is within one of the two ranges. */
		excess = _mm256_or_si256(
			excess, _mm256_min_epu8(_mm256_subs_epu8(digits, _mm256_set1_epi8(9)),
						_mm256_subs_epu8(letters, _mm256_set1_epi8(5))));
		placed = _mm256_and_si256(placed, _mm256_cmpeq_epi8(late, load(layout + 4)));
		_mm_storeu_si128((__m128i *)bytes,
				 _mm_packus_epi16(_mm256_castsi256_si128(pairs),
						  _mm256_extracti128_si256(pairs, 1)));
	}
	return _mm256_testz_si256(excess, excess) &&
	       ((uint32_t)_mm256_movemask_epi8(placed) & separators) == separators;
}
#endif

bool mt_fast_path_rows(const char *text, uint32_t rows, uint8_t *bytes, bool vector)
{
#if MT_AVX2
	if (vector)
		return rows_avx2(text, rows, bytes);
#endif
	(void)vector;
	return rows_portable(text, rows, bytes);
}

/* Returns the end of a number of up to 16 digits, or NULL. */
INLINE const char *heading_number(const char *at, const char *end, uint64_t *number)
{
	const char *const first = at;
	uint64_t value = 0;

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
static bool learn_lead(struct mt_fast_path *exact, const char *start, const char *end)
{
	const char *at;

	if (!mt_substring_starts((struct mt_substring){ start, end }, "mlx5_"))
		return false;
	end = start + MT_MIN((size_t)(end - start), sizeof(exact->lead));
	at = mt_skip(start + strlen("mlx5_"), end, is_lower_name);
	if (at == end || *at != ':')
		return false;
	at = mt_skip(at + 1, end, mt_is_digit);
	if (!mt_substring_starts((struct mt_substring){ at, end }, CQE_LEAD_END) ||
	    at - start + strlen(CQE_LEAD_END) < LEAD_HALF)
		return false;
	exact->lead_chars = (uint32_t)(at - start + strlen(CQE_LEAD_END));
	memcpy(exact->lead, start, exact->lead_chars);
	return true;
}

/* Both return the start of the first row, or NULL. */
INLINE const char *cqe_heading(struct mt_fast_path *exact, const char *at, const char *end,
			       struct mt_record *record)
{
	/* Two halves that overlap, as a comparison of fixed size needs no call. */
	const uint32_t rest = exact->lead_chars - LEAD_HALF;
	const bool known = exact->lead_chars && end - at >= exact->lead_chars &&
			   !memcmp(at, exact->lead, LEAD_HALF) &&
			   !memcmp(at + rest, exact->lead + rest, LEAD_HALF);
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

INLINE const char *wqe_heading(const char *at, const char *end, struct mt_record *record)
{
	uint8_t high[4], low[4];

	if (!mt_substring_starts((struct mt_substring){ at, end }, WQE_LEAD))
		return NULL;
	at += strlen(WQE_LEAD);
	record->kind = MT_SEND_WQE;
	/* A user address nearly always has twelve digits. */
	if (end - at > 12 && at[12] == '\n' && parse_word(at, high) && parse_word(at + 4, low)) {
		record->position = (uint64_t)mt_be16(high) << 32 | mt_be32(low);
		return at + 13;
	}
	at = heading_number(at, end, &record->position);
	return at && at < end && *at == '\n' ? at + 1 : NULL;
}

/* For rows that the text ends within. */
static enum mt_fast_path_result unfinished(struct mt_fast_path *exact, const char *at,
					   const char *end)
{
	const uint32_t rows = (uint32_t)(end - at) / MT_ROW_CHARS;
	const char *const rest = at + rows * MT_ROW_CHARS;

	if (!rows_portable(at, rows, exact->bytes) || memchr(rest, '\n', (size_t)(end - rest)))
		return MT_NOT_EXACT;
	return MT_FAST_PATH_SO_FAR;
}

INLINE enum mt_fast_path_result parse(struct mt_fast_path *exact, const char **text,
				      const char *end, struct mt_record *record, uint8_t *bytes,
				      rows_function *parse_rows)
{
	const char *at = *text;
	uint32_t rows = MT_CQE_BYTES / MT_ROW_BYTES;
	bool is_wqe;

	if (at == end)
		return MT_NOT_EXACT;
	is_wqe = *at == 'd';
	at = is_wqe ? wqe_heading(at, end, record) : cqe_heading(exact, at, end, record);
	if (!at)
		return MT_NOT_EXACT;
	if (mt_unlikely(end - at < MT_ROW_CHARS))
		return unfinished(exact, at, end);
	/* The last two digits of the second word hold ds. They are checked with their row. */
	if (is_wqe)
		rows = mt_hex_pair(at + 15) & MT_WQE_UNITS_MAX;
	if (mt_unlikely(end - at < rows * MT_ROW_CHARS))
		return unfinished(exact, at, end);
	if (!rows || !parse_rows(at, rows, bytes))
		return MT_NOT_EXACT;
	if (is_wqe)
		record->number = mt_wqe_qpn(bytes);
	record->data = bytes;
	record->size = rows * MT_ROW_BYTES;
	*text = at + rows * MT_ROW_CHARS;
	return MT_FAST_PATH;
}

__attribute__((noinline)) static enum mt_fast_path_result parse_portable(struct mt_fast_path *exact,
									 const char **text,
									 const char *end,
									 struct mt_record *record)
{
	return parse(exact, text, end, record, exact->bytes, rows_portable);
}

#if MT_AVX2
MT_TARGET_AVX2 static enum mt_fast_path_result
parse_avx2(struct mt_fast_path *exact, const char **text, const char *end, struct mt_record *record)
{
	return parse(exact, text, end, record, exact->bytes, rows_avx2);
}
#endif

enum mt_fast_path_result mt_fast_path_parse(struct mt_fast_path *exact, const char **text,
					    const char *end, struct mt_record *record)
{
#if MT_AVX2
	if (exact->vector)
		return parse_avx2(exact, text, end, record);
#endif
	return parse_portable(exact, text, end, record);
}

INLINE size_t parse_run(struct mt_fast_path *exact, const char **starts, const char *end,
			size_t most, const struct mt_record_batch *batch, rows_function *parse_rows)
{
	struct mt_record *record = batch->records + batch->count;
	const uint8_t *const data_limit = batch->data_limit;
	const char *at = starts[0];
	uint8_t *data = batch->data;
	size_t count = 0;

	for (; count < most && data <= data_limit; data += record++->size) {
		mt_prefetch_for_filling(record, sizeof(*record));
		mt_prefetch_for_filling(data, MT_CQE_BYTES);
		*record = (struct mt_record){ 0 };
		if (parse(exact, &at, end, record, data, parse_rows) != MT_FAST_PATH ||
		    !mt_fast_path_is_followed(at, end))
			break;
		starts[++count] = at;
	}
	return count;
}

#if MT_AVX2
MT_TARGET_AVX2 static size_t parse_run_avx2(struct mt_fast_path *exact, const char **starts,
					    const char *end, size_t most,
					    const struct mt_record_batch *batch)
{
	return parse_run(exact, starts, end, most, batch, rows_avx2);
}
#endif

size_t mt_fast_path_parse_run(struct mt_fast_path *exact, const char **starts, const char *end,
			      size_t most, const struct mt_record_batch *batch)
{
#if MT_AVX2
	if (exact->vector)
		return parse_run_avx2(exact, starts, end, most, batch);
#endif
	return parse_run(exact, starts, end, most, batch, rows_portable);
}
