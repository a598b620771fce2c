/*
 * Buffered output. The first failure is kept and later writes do nothing, so a caller writes
 * freely and checks with mt_out_check() or mt_out_flush().
 */
#ifndef MT_BASE_OUT_H
#define MT_BASE_OUT_H

#include "base/error.h"

#define MT_OUT_BYTES 65536

struct mt_out {
	const char *name; /* for messages */
	int fd;
	int error; /* an errno */
	uint64_t drained_bytes;
	size_t used;
	char buffer[MT_OUT_BYTES];
};

/* Writes all of it, through interruptions and short writes. Returns 0 or a negative errno. */
int mt_write_all(int fd, const void *bytes, size_t size);
/* Has it call this first, from now on. Call it before any thread writes. */
void mt_watch_writes(void (*before_write)(int fd, const char *bytes, size_t size));

void mt_out_init(struct mt_out *out, int fd, const char *name);
void mt_out_drain(struct mt_out *out);
int mt_out_check(const struct mt_out *out, struct mt_error *err);
int mt_out_flush(struct mt_out *out, struct mt_error *err);

/* Room for size bytes, at most MT_OUT_BYTES. Pass the end of what was put there to mt_out_to(). */
static inline char *mt_out_room(struct mt_out *out, size_t size)
{
	if (mt_unlikely(MT_OUT_BYTES - out->used < size))
		mt_out_drain(out);
	return out->buffer + out->used;
}

static inline void mt_out_to(struct mt_out *out, const char *end)
{
	out->used = (size_t)(end - out->buffer);
}

static inline void mt_out_char(struct mt_out *out, char character)
{
	*mt_out_room(out, 1) = character;
	out->used++;
}

void mt_out_bytes(struct mt_out *out, const void *bytes, size_t size);
/* For our own words. Text that came from an input goes through base/escape.h. */
void mt_out_str(struct mt_out *out, const char *text);
void mt_out_printf(struct mt_out *out, const char *format, ...) MT_PRINTF(2, 3);
/* Two digits a byte. */
void mt_out_hex_bytes(struct mt_out *out, const uint8_t *bytes, size_t size);

#endif
