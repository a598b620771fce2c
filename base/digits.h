/*
 * Numbers as text, several times faster than printf. Each function needs MT_DIGITS_MAX bytes of
 * room, may scribble on all of them, and returns the end of what it wrote.
 */
#ifndef MT_BASE_DIGITS_H
#define MT_BASE_DIGITS_H

#include "base/util.h"

#define MT_DIGITS_MAX 32
#define MT_ASCII_ZEROS UINT64_C(0x3030303030303030)

/* The eight decimal digits of a value below 10^8, one in each byte, the first in the lowest. */
static inline uint64_t mt_spread_decimal(uint32_t value)
{
	const uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
	const uint64_t hundreds = (fours * 10486 >> 20) & UINT64_C(0x0000007f0000007f);
	const uint64_t twos = hundreds | (fours - hundreds * 100) << 16;
	const uint64_t tens = (twos * 103 >> 10) & UINT64_C(0x000f000f000f000f);

	return tens | (twos - tens * 10) << 8;
}

/* The same for hex digits. */
static inline uint64_t mt_spread_hex(uint32_t value)
{
	uint64_t nibbles = value;

	nibbles = (nibbles | nibbles << 16) & UINT64_C(0x0000ffff0000ffff);
	nibbles = (nibbles | nibbles << 8) & UINT64_C(0x00ff00ff00ff00ff);
	nibbles = (nibbles | nibbles << 4) & UINT64_C(0x0f0f0f0f0f0f0f0f);
	nibbles = __builtin_bswap64(nibbles);
	/* A digit above 9 moves from ':' to 'a'. */
	return nibbles +
	       ((nibbles + UINT64_C(0x0606060606060606)) >> 4 & UINT64_C(0x0101010101010101)) * 39;
}

static inline char *mt_put_eight(char *at, uint64_t digits)
{
	mt_put_le64(at, digits + MT_ASCII_ZEROS);
	return at + 8;
}

static inline char *mt_put_unpadded(char *at, uint64_t digits)
{
	const unsigned int zeros = (unsigned int)__builtin_ctzll(digits | UINT64_C(1) << 56) / 8;

	return mt_put_eight(at, digits >> zeros * 8) - zeros;
}

static inline char *mt_put_digits(char *at, uint64_t value)
{
	const uint64_t e8 = 100000000;

	if (value < e8)
		return mt_put_unpadded(at, mt_spread_decimal((uint32_t)value));
	if (value < e8 * e8) {
		at = mt_put_unpadded(at, mt_spread_decimal((uint32_t)(value / e8)));
	} else {
		at = mt_put_unpadded(at, mt_spread_decimal((uint32_t)(value / e8 / e8)));
		at = mt_put_eight(at, mt_spread_decimal((uint32_t)(value / e8 % e8)));
	}
	return mt_put_eight(at, mt_spread_decimal((uint32_t)(value % e8)));
}

/* Most cells of a table are one digit, so that case is kept small enough to be inlined. */
static inline char *mt_put_u64(char *at, uint64_t value)
{
	*at = (char)('0' + value);
	return value < 10 ? at + 1 : mt_put_digits(at, value);
}

static inline char *mt_put_i64(char *at, int64_t value)
{
	*at = '-';
	return value < 0 ? mt_put_u64(at + 1, -(uint64_t)value) : mt_put_u64(at, (uint64_t)value);
}

/* Eight digits and no prefix. */
static inline char *mt_put_hex_word(char *at, uint32_t value)
{
	return mt_put_eight(at, mt_spread_hex(value));
}

/* With "0x" and no padding. */
static inline char *mt_put_hex(char *at, uint64_t value)
{
	*at++ = '0';
	*at++ = 'x';
	if (value <= UINT32_MAX)
		return mt_put_unpadded(at, mt_spread_hex((uint32_t)value));
	return mt_put_hex_word(mt_put_unpadded(at, mt_spread_hex((uint32_t)(value >> 32))),
			       (uint32_t)value);
}

/* Writes exactly two bytes. */
static inline char *mt_put_hex_byte(char *at, uint8_t value)
{
	at[0] = "0123456789abcdef"[value >> 4];
	at[1] = "0123456789abcdef"[value & 15];
	return at + 2;
}

#endif
