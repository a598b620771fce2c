#include "base/stream.h"

#include <stdio.h>
#include <stdlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/rawfile.h"

#define MAGIC_BYTES 4
#define PACKED_READ_BYTES 65536
/* What zstd -19 and --long make. Larger windows would break the bound on a reader's memory. */
#define WINDOW_LOG_MAX 27

struct mt_stream {
	struct mt_rawfile file;
	char *name;
	bool sniffed;
	void (*before_read)(void *arg);
	void *before_read_arg;

	ZSTD_DCtx *zstd; /* NULL for plain input */
	ZSTD_inBuffer packed;
	bool in_frame;
	char damage[160];

	size_t head_at, head_size;
	uint8_t *head; /* NULL before the first peek, and once it has been read */
	uint8_t *packed_bytes;
};

static int stream_new(const char *name, struct mt_stream **result, struct mt_error *err)
{
	struct mt_stream *stream = calloc(1, sizeof(*stream));

	if (!stream)
		return mt_fail_memory(err);
	stream->name = strdup(name);
	if (!stream->name) {
		free(stream);
		return mt_fail_memory(err);
	}
	stream->file = (struct mt_rawfile){ .name = stream->name, .fd = -1 };
	*result = stream;
	return 0;
}

int mt_stream_open(const char *path, const volatile sig_atomic_t *follow_until,
		   struct mt_stream **result, struct mt_error *err)
{
	struct mt_stream *stream;
	int ret = stream_new(strcmp(path, "-") ? path : "standard input", &stream, err);

	if (ret)
		return ret;
	stream->file.follow_until = follow_until;
	stream->file.wait_ms = MT_FOLLOW_WAIT_MS;
	ret = mt_rawfile_open(&stream->file, !strcmp(path, "-"), err);
	if (ret) {
		mt_stream_close(stream);
		return ret;
	}
	*result = stream;
	return 0;
}

int mt_stream_from_file(int fd, const char *name, struct mt_stream **stream, struct mt_error *err)
{
	const int ret = stream_new(name, stream, err);

	if (!ret) {
		(*stream)->file.fd = fd;
		(*stream)->file.seekable = true;
	}
	return ret;
}

int mt_stream_from_memory(const void *bytes, size_t size, const char *name,
			  struct mt_stream **stream, struct mt_error *err)
{
	const int ret = stream_new(name, stream, err);

	if (!ret) {
		(*stream)->file.memory = size ? bytes : "";
		(*stream)->file.memory_size = size;
	}
	return ret;
}

void mt_stream_close(struct mt_stream *stream)
{
	if (!stream)
		return;
	mt_rawfile_close(&stream->file);
	ZSTD_freeDCtx(stream->zstd);
	free(stream->head);
	free(stream->packed_bytes);
	free(stream->name);
	free(stream);
}

bool mt_stream_seek(struct mt_stream *stream, uint64_t offset)
{
	struct mt_rawfile *file = &stream->file;

	if (!(file->seekable || file->memory) || file->follow_until || stream->zstd)
		return false;
	stream->sniffed = true;
	stream->head_at = stream->head_size = file->tail_size = 0;
	file->offset = file->memory ? MT_MIN(offset, file->memory_size) : offset;
	return true;
}

void mt_stream_tail(struct mt_stream *stream)
{
	stream->file.tails = true;
}

void mt_stream_skip_waits(struct mt_stream *stream)
{
	stream->file.wait_ms = 0;
}

void mt_stream_watch(struct mt_stream *stream, void (*before_read)(void *arg), void *arg)
{
	stream->before_read = before_read;
	stream->before_read_arg = arg;
}

const char *mt_stream_name(const struct mt_stream *stream)
{
	return stream->name;
}

bool mt_stream_is_followed(const struct mt_stream *stream)
{
	return stream->file.follow_until;
}

bool mt_stream_is_compressed(const struct mt_stream *stream)
{
	return stream->zstd;
}

bool mt_stream_is_growing(struct mt_stream *stream)
{
	struct mt_rawfile *file = &stream->file;
	struct stat info;
	bool is_locked;

	return mt_rawfile_stat(file, &info, &is_locked) &&
	       (is_locked ||
		(file->seekable && !stream->damage[0] && (uint64_t)info.st_size > file->offset));
}

bool mt_stream_stat(struct mt_stream *stream, struct stat *info, bool *is_locked)
{
	return mt_rawfile_stat(&stream->file, info, is_locked);
}

uint64_t mt_stream_bytes_taken(const struct mt_stream *stream)
{
	return stream->file.offset;
}

const char *mt_stream_damage(const struct mt_stream *stream)
{
	if (stream->file.vanished)
		return "the file was deleted or replaced before all of it was read";
	return stream->damage[0] ? stream->damage : NULL;
}

static ssize_t read_packed(struct mt_stream *stream, ZSTD_outBuffer plain, struct mt_error *err)
{
	while (!stream->damage[0]) {
		const size_t consumed = stream->packed.pos;
		const size_t left = ZSTD_decompressStream(stream->zstd, &plain, &stream->packed);
		ssize_t got;

		if (ZSTD_getErrorCode(left) == ZSTD_error_frameParameter_windowTooLarge) {
			mt_copy_text(
				stream->damage, sizeof(stream->damage),
				"the zstd window is over the limit of 128 MiB; pipe it through 'zstd -dc --long=31'");
			break;
		}
		if (ZSTD_isError(left)) {
			snprintf(
				stream->damage, sizeof(stream->damage),
				"the zstd compression cannot be undone (%s), so the rest is unread",
				ZSTD_getErrorName(left));
			break;
		}
		if (plain.pos || stream->packed.pos != consumed)
			stream->in_frame = left;
		if (plain.pos)
			break;
		if (stream->packed.pos < stream->packed.size)
			continue;
		got = mt_rawfile_read(&stream->file, stream->packed_bytes, PACKED_READ_BYTES, err);
		if (got == -ESTALE)
			ZSTD_DCtx_reset(stream->zstd, ZSTD_reset_session_only);
		if (!got && stream->in_frame)
			mt_copy_text(stream->damage, sizeof(stream->damage),
				     "the zstd-compressed file is cut short");
		if (got <= 0)
			return got;
		stream->packed = (ZSTD_inBuffer){ stream->packed_bytes, (size_t)got, 0 };
	}
	return (ssize_t)plain.pos;
}

static ssize_t read_more(struct mt_stream *stream, void *buffer, size_t size, struct mt_error *err)
{
	if (stream->before_read)
		stream->before_read(stream->before_read_arg);
	if (stream->zstd)
		return read_packed(stream, (ZSTD_outBuffer){ buffer, size, 0 }, err);
	return mt_rawfile_read(&stream->file, buffer, size, err);
}

static int fill_head(struct mt_stream *stream, size_t wanted, struct mt_error *err)
{
	if (!stream->head)
		stream->head = malloc(MT_STREAM_PEEK_MAX);
	if (!stream->head)
		return mt_fail_memory(err);
	while (stream->head_size < wanted) {
		const ssize_t got = read_more(stream, stream->head + stream->head_size,
					      MT_STREAM_PEEK_MAX - stream->head_size, err);

		if (got == -ESTALE)
			stream->head_size = 0;
		else if (got <= 0)
			return (int)got;
		else
			stream->head_size += (size_t)got;
	}
	return 0;
}

static int sniff(struct mt_stream *stream, struct mt_error *err)
{
	const int ret = stream->sniffed ? 0 : fill_head(stream, MAGIC_BYTES, err);

	if (ret || stream->sniffed)
		return ret;

	const uint32_t magic = stream->head_size >= MAGIC_BYTES ? mt_le32(stream->head) : 0;

	stream->sniffed = true;
	if (magic != ZSTD_MAGICNUMBER &&
	    (magic & ZSTD_MAGIC_SKIPPABLE_MASK) != ZSTD_MAGIC_SKIPPABLE_START)
		return 0;
	stream->zstd = ZSTD_createDCtx();
	stream->packed_bytes = malloc(PACKED_READ_BYTES);
	if (!stream->zstd || !stream->packed_bytes)
		return mt_fail_memory(err);
	ZSTD_DCtx_setParameter(stream->zstd, ZSTD_d_windowLogMax, WINDOW_LOG_MAX);
	memcpy(stream->packed_bytes, stream->head, stream->head_size);
	stream->packed = (ZSTD_inBuffer){ stream->packed_bytes, stream->head_size, 0 };
	stream->head_size = 0;
	return 0;
}

ssize_t mt_stream_peek(struct mt_stream *stream, size_t wanted, const uint8_t **bytes,
		       struct mt_error *err)
{
	int ret = sniff(stream, err);

	if (ret)
		return ret;
	ret = fill_head(stream, MT_MIN(wanted, MT_STREAM_PEEK_MAX), err);
	/* A file that is still growing is judged by what it holds so far. */
	if (ret && (ret != -EAGAIN || !stream->head_size))
		return ret;
	*bytes = stream->head;
	return (ssize_t)stream->head_size;
}

ssize_t mt_stream_read(struct mt_stream *stream, void *buffer, size_t size, struct mt_error *err)
{
	const int ret = sniff(stream, err);
	const size_t held = MT_MIN(size, stream->head_size - stream->head_at);

	if (ret || !size)
		return ret;
	if (!held)
		return read_more(stream, buffer, size, err);
	memcpy(buffer, stream->head + stream->head_at, held);
	stream->head_at += held;
	if (stream->head_at == stream->head_size) {
		free(stream->head);
		stream->head = NULL;
	}
	return (ssize_t)held;
}
