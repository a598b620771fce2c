/* Classes of ASCII characters, whatever the locale, and pieces of a line. */
#ifndef MT_CAPTURE_LOG_CHARS_H
#define MT_CAPTURE_LOG_CHARS_H

#include "base/util.h"

struct mt_substring {
	const char *at, *end;
};

static inline size_t mt_substring_size(struct mt_substring span)
{
	return (size_t)(span.end - span.at);
}

static inline bool mt_substring_starts(struct mt_substring span, const char *text)
{
	return mt_substring_size(span) >= strlen(text) && !memcmp(span.at, text, strlen(text));
}

static inline const char *mt_substring_find(struct mt_substring span, const char *text)
{
	return memmem(span.at, mt_substring_size(span), text, strlen(text));
}

/* Copies as much as fits, and zeroes the rest. */
static inline void mt_substring_copy(char *to, size_t size, struct mt_substring span)
{
	memset(to, 0, size);
	memcpy(to, span.at, MT_MIN(size - 1, mt_substring_size(span)));
}

static inline bool mt_is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static inline char mt_lower(char c)
{
	return c >= 'A' && c <= 'Z' ? (char)(c | 0x20) : c;
}

static inline bool mt_is_letter(char c)
{
	return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static inline bool mt_is_alnum(char c)
{
	return mt_is_digit(c) || mt_is_letter(c);
}

static inline bool mt_is_hex(char c)
{
	return mt_is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'f');
}

/* Of the name of a host, a device or a function. */
static inline bool mt_is_name(char c)
{
	return mt_is_alnum(c) || c == '_' || c == '-' || c == '.';
}

/* For a character that is a hex digit. */
static inline uint8_t mt_hex_value(char c)
{
	return (uint8_t)((c & 15) + 9 * (c >> 6 & 1));
}

static inline uint8_t mt_hex_pair(const char *at)
{
	return (uint8_t)(mt_hex_value(at[0]) << 4 | mt_hex_value(at[1]));
}

static inline const char *mt_skip(const char *at, const char *end, bool (*is)(char))
{
	while (at < end && is(*at))
		at++;
	return at;
}

static inline const char *mt_skip_back(const char *start, const char *at, bool (*is)(char))
{
	while (at > start && is(at[-1]))
		at--;
	return at;
}

static inline bool mt_is_space(char c)
{
	return c == ' ';
}

/* What mail and Markdown put before a line that they quote. */
static inline bool mt_is_quoting(char c)
{
	return c == ' ' || c == '>';
}

#endif
