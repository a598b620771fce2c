#include "base/crc32c.h"

#include <pthread.h>

/* tables[n] advances a byte that has n more bytes behind it, so eight are taken at once. */
static uint32_t tables[8][256];

static void fill_tables(void)
{
	for (uint32_t byte = 0; byte < 256; byte++) {
		uint32_t crc = byte;

		for (size_t n = 0; n < MT_COUNT(tables); n++) {
			for (int bit = 0; bit < 8; bit++)
				crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
			tables[n][byte] = crc;
		}
	}
}

uint32_t mt_crc32c(const void *bytes, size_t size)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const uint8_t *at = bytes;
	uint32_t crc = UINT32_MAX;

	pthread_once(&once, fill_tables);
	for (; size >= 8; size -= 8, at += 8) {
		const uint64_t word = mt_le64(at) ^ crc;

		crc = 0;
#pragma GCC unroll 8
		for (size_t i = 0; i < 8; i++)
			crc ^= tables[7 - i][word >> 8 * i & 0xff];
	}
	for (; size; size--, at++)
		crc = crc >> 8 ^ tables[0][(crc ^ *at) & 0xff];
	return ~crc;
}
