/* What kind of bytes an input holds, and UTF-16 as UTF-8. */
#ifndef MT_CAPTURE_LOG_ENCODING_H
#define MT_CAPTURE_LOG_ENCODING_H

#include "base/util.h"

#define MT_ENCODING_SNIFF_BYTES 4096

enum mt_encoding {
	MT_BYTE_TEXT, /* UTF-8, or any other that agrees with ASCII */
	MT_UTF16_LE,
	MT_UTF16_BE,
	MT_BINARY, /* it may have text further on */
};

/* Both take the first bytes of an input. */
enum mt_encoding mt_encoding_sniff(const uint8_t *bytes, size_t size);
/* For a format that holds no readable log: what it is and what to do. Otherwise NULL. */
const char *mt_foreign_format(const uint8_t *bytes, size_t size);
/* Writes at most three bytes a unit, and returns how many in all. */
size_t mt_utf16_to_utf8(const uint8_t *units, size_t count, enum mt_encoding encoding, char *to);

#endif
