#include "base/out.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/digits.h"

static void (*write_watcher)(int fd, const char *bytes, size_t size);

void mt_watch_writes(void (*before_write)(int fd, const char *bytes, size_t size))
{
	write_watcher = before_write;
}

int mt_write_all(int fd, const void *bytes, size_t size)
{
	const char *at = bytes;

	if (write_watcher)
		write_watcher(fd, at, size);
	while (size) {
		const ssize_t written = write(fd, at, size);

		if (written >= 0) {
			at += written;
			size -= (size_t)written;
		} else if (errno == EAGAIN) {
			poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
		} else if (errno != EINTR) {
			return mt_negative(errno);
		}
	}
	return 0;
}

void mt_out_init(struct mt_out *out, int fd, const char *name)
{
	out->name = name;
	out->fd = fd;
	out->error = 0;
	out->drained_bytes = 0;
	out->used = 0;
}

static void write_through(struct mt_out *out, const void *bytes, size_t size)
{
	if (!out->error)
		out->error = -mt_write_all(out->fd, bytes, size);
	out->drained_bytes += size;
}

void mt_out_drain(struct mt_out *out)
{
	write_through(out, out->buffer, out->used);
	out->used = 0;
}

int mt_out_check(const struct mt_out *out, struct mt_error *err)
{
	if (!out->error)
		return 0;
	return mt_fail(err, out->error, "cannot write %s: %s", out->name, strerror(out->error));
}

int mt_out_flush(struct mt_out *out, struct mt_error *err)
{
	mt_out_drain(out);
	return mt_out_check(out, err);
}

void mt_out_bytes(struct mt_out *out, const void *bytes, size_t size)
{
	if (mt_unlikely(size > MT_OUT_BYTES)) {
		mt_out_drain(out);
		write_through(out, bytes, size);
	} else if (size) {
		memcpy(mt_out_room(out, size), bytes, size);
		out->used += size;
	}
}

void mt_out_str(struct mt_out *out, const char *text)
{
	mt_out_bytes(out, text, strlen(text));
}

void mt_out_printf(struct mt_out *out, const char *format, ...)
{
	const size_t usual = 1024;
	char *text = mt_out_room(out, usual);
	va_list args;
	int length;

	va_start(args, format);
	length = vsnprintf(text, usual, format, args);
	va_end(args);
	if (length >= 0 && (size_t)length < usual) {
		out->used += (size_t)length;
		return;
	}
	va_start(args, format);
	length = vasprintf(&text, format, args);
	va_end(args);
	if (length < 0) {
		out->error = out->error ? out->error : ENOMEM;
		return;
	}
	mt_out_bytes(out, text, (size_t)length);
	free(text);
}

void mt_out_hex_bytes(struct mt_out *out, const uint8_t *bytes, size_t size)
{
	size_t i = 0;

	for (; i + 4 <= size; i += 4)
		mt_out_to(out, mt_put_hex_word(mt_out_room(out, 8), mt_be32(bytes + i)));
	for (; i < size; i++)
		mt_out_to(out, mt_put_hex_byte(mt_out_room(out, 2), bytes[i]));
}
