#include "base/crc32c.h"

#include <pthread.h>

#include "base/arch.h"

#if MT_AVX2
#include <immintrin.h>
#endif

/* The processor's instruction takes three cycles, so three lanes of this size go side by side. */
#define LANE_BYTES 1024

/* tables[n] advances a byte that has n more bytes behind it, so eight are taken at once. */
static uint32_t tables[8][256];
static uint32_t (*advance)(uint32_t crc, const uint8_t *at, size_t size);

static uint32_t advance_by_tables(uint32_t crc, const uint8_t *at, size_t size)
{
	for (; size >= 8; size -= 8, at += 8) {
		const uint64_t word = mt_le64(at) ^ crc;

		crc = 0;
#pragma GCC unroll 8
		for (size_t i = 0; i < 8; i++)
			crc ^= tables[7 - i][word >> 8 * i & 0xff];
	}
	for (; size; size--, at++)
		crc = crc >> 8 ^ tables[0][(crc ^ *at) & 0xff];
	return crc;
}

#if MT_AVX2
/* past_lane[n] advances byte n of a checksum over LANE_BYTES of zeros. */
static uint32_t past_lane[4][256];

static uint32_t pass_lane(uint64_t crc)
{
	return past_lane[0][crc & 0xff] ^ past_lane[1][crc >> 8 & 0xff] ^
	       past_lane[2][crc >> 16 & 0xff] ^ past_lane[3][crc >> 24 & 0xff];
}

static MT_TARGET_AVX2 uint32_t advance_by_instruction(uint32_t crc, const uint8_t *at, size_t size)
{
	for (; size >= 3 * LANE_BYTES; size -= 3 * LANE_BYTES, at += 3 * LANE_BYTES) {
		uint64_t first = crc, second = 0, third = 0;

#pragma GCC unroll 4
		for (size_t i = 0; i < LANE_BYTES; i += 8) {
			first = _mm_crc32_u64(first, mt_le64(at + i));
			second = _mm_crc32_u64(second, mt_le64(at + LANE_BYTES + i));
			third = _mm_crc32_u64(third, mt_le64(at + 2 * LANE_BYTES + i));
		}
		crc = pass_lane(pass_lane(first) ^ second) ^ (uint32_t)third;
	}
	for (; size >= 8; size -= 8, at += 8)
		crc = (uint32_t)_mm_crc32_u64(crc, mt_le64(at));
	return advance_by_tables(crc, at, size);
}

/* Advancing is linear, so each bit is advanced alone and the results are combined. */
static void fill_past_lane(void)
{
	static const uint8_t zeros[LANE_BYTES];

	for (uint32_t bit = 0; bit < 32; bit++) {
		const uint32_t moved = advance_by_instruction(1U << bit, zeros, LANE_BYTES);
		const uint32_t below = 1U << bit % 8;

		for (uint32_t byte = 0; byte < below; byte++)
			past_lane[bit / 8][below + byte] = past_lane[bit / 8][byte] ^ moved;
	}
}
#endif

static void prepare(void)
{
	for (uint32_t byte = 0; byte < 256; byte++) {
		uint32_t crc = byte;

		for (size_t n = 0; n < MT_COUNT(tables); n++) {
			for (int bit = 0; bit < 8; bit++)
				crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
			tables[n][byte] = crc;
		}
	}
	advance = advance_by_tables;
#if MT_AVX2
	if (mt_use_avx2()) {
		fill_past_lane();
		advance = advance_by_instruction;
	}
#endif
}

uint32_t mt_crc32c(const void *bytes, size_t size)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, prepare);
	return ~advance(UINT32_MAX, bytes, size);
}
