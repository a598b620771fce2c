#include "capture/log/encoding.h"

#define MAGIC(bytes) bytes, sizeof(bytes) - 1

static const struct {
	const char *magic;
	size_t size;
	const char *advice;
} formats[] = {
	{ MAGIC("\x1f\x8b"), "is compressed with gzip; use 'zcat FILE | mlx5trace COMMAND -'" },
	{ MAGIC("\xfd\x37zXZ"), "is compressed with xz; use 'xzcat FILE | mlx5trace COMMAND -'" },
	{ MAGIC("BZh9"), "is compressed with bzip2; use 'bzcat FILE | mlx5trace COMMAND -'" },
	{ MAGIC("\x04\x22\x4d\x18"),
	  "is compressed with lz4; use 'lz4cat FILE | mlx5trace COMMAND -'" },
	{ MAGIC("PK\x03\x04"), "is a zip archive or an office document; take the log out of it" },
	{ MAGIC("\x7f\x45LF"), "is a program or a core file, not a log, a trace or a capture" },
	{ MAGIC("LPKSHHRH"),
	  "is a systemd journal; use 'journalctl --file FILE | mlx5trace COMMAND -'" },
	{ MAGIC("%PDF-"), "is a PDF document; copy the log out of it as text" },
	{ MAGIC("\x89PNG"), "is a picture; the log is needed as text" },
	{ MAGIC("\xff\xd8\xff"), "is a picture; the log is needed as text" },
};

const char *mt_foreign_format(const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < MT_COUNT(formats); i++) {
		if (size >= formats[i].size && !memcmp(bytes, formats[i].magic, formats[i].size))
			return formats[i].advice;
	}
	return NULL;
}

enum mt_encoding mt_encoding_sniff(const uint8_t *bytes, size_t size)
{
	size_t zeros[2] = { 0 }, controls = 0;

	size = MT_MIN(size, MT_ENCODING_SNIFF_BYTES);
	if (size >= 2 && bytes[0] == 0xff && bytes[1] == 0xfe)
		return MT_UTF16_LE;
	if (size >= 2 && bytes[0] == 0xfe && bytes[1] == 0xff)
		return MT_UTF16_BE;
	for (size_t i = 0; i < size; i++) {
		zeros[i % 2] += !bytes[i];
		controls +=
			bytes[i] < '\a' || (bytes[i] > '\r' && bytes[i] < ' ' && bytes[i] != 033);
	}
	/* With no mark, UTF-16 shows in the empty half of each ASCII character. */
	if (zeros[1] > size / 4 && zeros[0] <= size / 64)
		return MT_UTF16_LE;
	if (zeros[0] > size / 4 && zeros[1] <= size / 64)
		return MT_UTF16_BE;
	return controls > size / 32 ? MT_BINARY : MT_BYTE_TEXT;
}

size_t mt_utf16_to_utf8(const uint8_t *units, size_t count, enum mt_encoding encoding, char *to)
{
	char *const start = to;

	for (; count--; units += 2) {
		const uint16_t unit = encoding == MT_UTF16_LE ? mt_le16(units) : mt_be16(units);

		if (unit < 0x80) {
			*to++ = (char)unit;
		} else if (unit < 0x800) {
			*to++ = (char)(0xc0 | unit >> 6);
			*to++ = (char)(0x80 | (unit & 0x3f));
		} else if (unit >= 0xd800 && unit < 0xe000) {
			/* Nothing beyond the first plane is part of a dump or a host's name. */
			*to++ = '?';
		} else {
			*to++ = (char)(0xe0 | unit >> 12);
			*to++ = (char)(0x80 | (unit >> 6 & 0x3f));
			*to++ = (char)(0x80 | (unit & 0x3f));
		}
	}
	return (size_t)(to - start);
}
