/* Small macros, and loads and stores that need no alignment. */
#ifndef MT_BASE_UTIL_H
#define MT_BASE_UTIL_H

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define MT_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define MT_MAX(a, b) ((a) > (b) ? (a) : (b))
#define MT_DIV_UP(value, unit) (((value) + (unit)-1) / (unit))
#define MT_ROUND_UP(value, unit) (MT_DIV_UP(value, unit) * (unit))
#define MT_CONTAINER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define MT_PRINTF(format_at, first) __attribute__((format(printf, format_at, first)))
/* For a loop over entries: all that it calls is inlined, across files too (see mk/build.mk). */
#define MT_FLATTEN __attribute__((flatten))
#define mt_likely(condition) __builtin_expect(!!(condition), 1)
#define mt_unlikely(condition) __builtin_expect(!!(condition), 0)

#define MT_CACHE_LINE_BYTES 64

#define MT_NS_PER_S INT64_C(1000000000)
#define MT_NS_PER_MS INT64_C(1000000)
#define MT_NS_PER_US INT64_C(1000)

#define MT_ACCESSORS(order, bits) \
	static inline uint##bits##_t mt_##order##bits(const void *from) \
	{ \
		uint##bits##_t value; \
\
		memcpy(&value, from, sizeof(value)); \
		return order##bits##toh(value); \
	} \
	static inline void mt_put_##order##bits(void *to, uint##bits##_t value) \
	{ \
		value = hto##order##bits(value); \
		memcpy(to, &value, sizeof(value)); \
	}

/* mt_be16(), mt_put_be16(), mt_le32(), mt_put_le32() and so on. */
MT_ACCESSORS(be, 16)
MT_ACCESSORS(be, 32)
MT_ACCESSORS(be, 64)
MT_ACCESSORS(le, 16)
MT_ACCESSORS(le, 32)
MT_ACCESSORS(le, 64)

static inline uint32_t mt_be24(const uint8_t *from)
{
	return (uint32_t)from[0] << 16 | mt_be16(from + 1);
}

/* Copies as much as fits, and zeroes the rest. */
static inline void mt_copy_text(char *to, size_t size, const char *from)
{
	const size_t length = strnlen(from, size - 1);

	memcpy(to, from, length);
	memset(to + length, 0, size - length);
}

static inline bool mt_all_zero(const void *bytes, size_t size)
{
	const uint8_t *byte = bytes;

	return !size || (!byte[0] && !memcmp(byte, byte + 1, size - 1));
}

/* Asks for a cache line that will be used soon. Any address will do. */
static inline void mt_prefetch_line(const void *address)
{
	__builtin_prefetch(address);
	/* gcc drops a loop or a call that does nothing but prefetch. */
	__asm__ volatile("");
}

static inline void mt_prefetch(const void *object, size_t bytes)
{
	for (size_t at = 0; at < bytes; at += MT_CACHE_LINE_BYTES)
		mt_prefetch_line((const char *)object + at);
	mt_prefetch_line((const char *)object + bytes - 1);
}

/* A bijection that spreads every input bit over the result. */
static inline uint64_t mt_mix64(uint64_t value)
{
	value = (value ^ value >> 32) * UINT64_C(0x9e3779b97f4a7c15);
	value = (value ^ value >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
	return value ^ value >> 32;
}

#endif
