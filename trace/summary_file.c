#include "trace/summary_file.h"

#include <zstd.h>

#include "base/crc32c.h"
#include "base/out.h"
#include "trace/format.h"
#include "trace/source.h"
#include "trace/writer.h"

#define ZSTD_LEVEL 6
#define BODY_BLOCK_BYTES (1 << 20)
#define OLDER_READERS_TEXT \
	"this is a summary, which holds no entries; reading it takes a later mlx5trace"

struct mt_summary_writer {
	int fd;
	const char *name;
	struct mt_writer *records;
	ZSTD_CCtx *zstd;
	struct mt_bytes block;
};

struct mt_summary_reader {
	struct mt_stream *stream;
	ZSTD_DCtx *zstd;
	struct mt_block_header header; /* of the block in stored */
	struct mt_bytes stored;
	bool whole; /* the last thing read was an end block */
};

bool mt_summary_sniff(const uint8_t *bytes, size_t size)
{
	const uint8_t *block = bytes + sizeof(struct mt_file_header);

	return size >= MT_SUMMARY_SNIFF_BYTES &&
	       !memcmp(bytes, MT_FILE_MAGIC, MT_FILE_MAGIC_BYTES) &&
	       !memcmp(block, MT_BLOCK_MAGIC, MT_BLOCK_MAGIC_BYTES) &&
	       mt_le16(block + offsetof(struct mt_block_header, type)) == MT_BLOCK_SUMMARY_HEADING;
}

int mt_summary_writer_open(int fd, const char *name, struct mt_summary_writer **result,
			   struct mt_error *err)
{
	struct mt_summary_writer *writer = calloc(1, sizeof(*writer));
	int ret;

	if (!writer)
		return mt_fail_memory(err);
	*writer = (struct mt_summary_writer){ .fd = fd, .name = name, .zstd = ZSTD_createCCtx() };
	ret = writer->zstd ? mt_writer_open(fd, name, false, &writer->records, err) :
			     mt_fail_memory(err);
	if (ret)
		mt_summary_writer_free(writer);
	else
		*result = writer;
	return ret;
}

static int write_block(struct mt_summary_writer *writer, enum mt_block_type type,
		       const uint8_t *bytes, size_t size, struct mt_error *err)
{
	struct mt_block_header header = { .version = MT_FORMAT_VERSION,
					  .type = (uint16_t)type,
					  .raw_bytes = (uint32_t)size };
	const size_t room = ZSTD_compressBound(size);
	uint8_t *stored;
	size_t used;
	int ret;

	if (!mt_vec_reserve(&writer->block, sizeof(header) + room))
		return mt_fail_memory(err);
	stored = writer->block.items + sizeof(header);
	used = ZSTD_compressCCtx(writer->zstd, stored, room, bytes, size, ZSTD_LEVEL);
	if (ZSTD_isError(used))
		return mt_fail_memory(err);
	memcpy(header.magic, MT_BLOCK_MAGIC, sizeof(header.magic));
	header.stored_bytes = (uint32_t)used;
	header.body_crc = mt_crc32c(stored, used);
	header.crc = mt_crc32c(&header, offsetof(struct mt_block_header, crc));
	memcpy(writer->block.items, &header, sizeof(header));
	ret = mt_write_all(writer->fd, writer->block.items, sizeof(header) + used);
	return ret ? mt_fail(err, -ret, "cannot write %s: %s", writer->name, strerror(-ret)) : 0;
}

int mt_summary_writer_add(struct mt_summary_writer *writer, const struct mt_bytes *heading,
			  const struct mt_bytes *body, struct mt_error *err)
{
	int ret =
		write_block(writer, MT_BLOCK_SUMMARY_HEADING, heading->items, heading->count, err);

	for (size_t at = 0; !ret && at < body->count; at += BODY_BLOCK_BYTES)
		ret = write_block(writer, MT_BLOCK_SUMMARY_BODY, body->items + at,
				  MT_MIN(body->count - at, BODY_BLOCK_BYTES), err);
	return ret;
}

int mt_summary_writer_finish(struct mt_summary_writer *writer, uint64_t entries,
			     struct mt_error *err)
{
	const struct mt_origin nobody = { .run = 1, .rank = MT_NO_RANK };
	struct mt_loss_record loss;
	struct mt_record *record =
		mt_loss_make(&loss, &nobody, MT_LOSS_NOT_SEEN, entries, OLDER_READERS_TEXT);
	int ret;

	record->flags = 0;
	ret = mt_writer_add(writer->records, record, err);
	return ret ? ret : mt_writer_finish(writer->records, err);
}

void mt_summary_writer_free(struct mt_summary_writer *writer)
{
	if (!writer)
		return;
	mt_writer_free(writer->records);
	ZSTD_freeCCtx(writer->zstd);
	free(writer->block.items);
	free(writer);
}

struct mt_summary_reader *mt_summary_reader_new(struct mt_stream *stream)
{
	struct mt_summary_reader *reader = calloc(1, sizeof(*reader));

	if (!reader)
		return NULL;
	reader->stream = stream;
	reader->zstd = ZSTD_createDCtx();
	if (reader->zstd)
		return reader;
	free(reader);
	return NULL;
}

void mt_summary_reader_free(struct mt_summary_reader *reader)
{
	if (!reader)
		return;
	ZSTD_freeDCtx(reader->zstd);
	free(reader->stored.items);
	free(reader);
}

int mt_summary_damaged(const char *name, const char *why, struct mt_error *err)
{
	return mt_fail(
		err, EBADMSG,
		"%s is a damaged summary (%s); run 'mlx5trace summarize' again, or leave it out",
		name, why);
}

static int damaged(const struct mt_summary_reader *reader, const char *why, struct mt_error *err)
{
	return mt_summary_damaged(mt_stream_name(reader->stream), why, err);
}

/* Returns 1, or with may_end 0 if the stream has ended before the first byte. */
static int read_bytes(struct mt_summary_reader *reader, void *to, size_t size, bool may_end,
		      struct mt_error *err)
{
	for (size_t done = 0; done < size;) {
		const ssize_t got =
			mt_stream_read(reader->stream, (uint8_t *)to + done, size - done, err);

		if (got < 0)
			return (int)got;
		if (!got && may_end && !done && !mt_stream_damage(reader->stream))
			return 0;
		if (!got)
			return damaged(reader, "it is cut short", err);
		done += (size_t)got;
	}
	return 1;
}

static int check_version(const struct mt_summary_reader *reader, uint32_t version,
			 struct mt_error *err)
{
	if (version <= MT_FORMAT_VERSION)
		return 1;
	return mt_fail(
		err, ENOTSUP,
		"%s has trace format version %u, newer than this release reads (%u); use a newer mlx5trace",
		mt_stream_name(reader->stream), version, MT_FORMAT_VERSION);
}

/* Returns 1, or 0 at the end. Summaries may be joined with cat. */
static int read_file_header(struct mt_summary_reader *reader, struct mt_error *err)
{
	struct mt_file_header header;
	const int ret = read_bytes(reader, &header, sizeof(header), reader->whole, err);

	if (ret != 1)
		return ret;
	if (memcmp(header.magic, MT_FILE_MAGIC, sizeof(header.magic)) != 0 ||
	    header.crc != mt_crc32c(&header, offsetof(struct mt_file_header, crc)))
		return damaged(reader, "a file header fails its checksum", err);
	return check_version(reader, header.version, err);
}

/* Returns 1, or 0 at the end. */
static int read_block(struct mt_summary_reader *reader, struct mt_error *err)
{
	struct mt_block_header *header = &reader->header;
	int ret = reader->whole || !header->version ? read_file_header(reader, err) : 1;

	if (ret == 1)
		ret = read_bytes(reader, header, sizeof(*header), false, err);
	if (ret != 1)
		return ret;
	if (header->crc != mt_crc32c(header, offsetof(struct mt_block_header, crc)))
		return damaged(reader, "a block's header fails its checksum", err);
	if (header->stored_bytes > MT_BLOCK_BYTES_MAX || header->raw_bytes > MT_BLOCK_BYTES_MAX)
		return damaged(reader, "a block is over the limit of 16 MiB", err);
	if (!mt_vec_reserve(&reader->stored, (size_t)header->stored_bytes + 1))
		return mt_fail_memory(err);
	ret = read_bytes(reader, reader->stored.items, header->stored_bytes, false, err);
	if (ret != 1)
		return ret;
	if (header->body_crc != mt_crc32c(reader->stored.items, header->stored_bytes))
		return damaged(reader, "a block fails its checksum", err);
	reader->whole = header->type == MT_BLOCK_END;
	return check_version(reader, header->version, err);
}

static int append_block(struct mt_summary_reader *reader, struct mt_bytes *to, struct mt_error *err)
{
	const struct mt_block_header *header = &reader->header;

	if (!mt_vec_reserve(to, to->count + header->raw_bytes + 1))
		return mt_fail_memory(err);
	if (ZSTD_decompressDCtx(reader->zstd, to->items + to->count, header->raw_bytes,
				reader->stored.items, header->stored_bytes) != header->raw_bytes)
		return damaged(reader, "a block does not decompress", err);
	to->count += header->raw_bytes;
	return 0;
}

int mt_summary_reader_heading(struct mt_summary_reader *reader, struct mt_bytes *heading,
			      struct mt_error *err)
{
	const struct mt_block_header *header = &reader->header;
	int ret;

	while ((ret = read_block(reader, err)) == 1 && header->type != MT_BLOCK_SUMMARY_HEADING) {
		if (header->type == MT_BLOCK_SUMMARY_BODY)
			return damaged(reader, "a block is missing or out of order", err);
		if (header->type == MT_BLOCK_RECORDS &&
		    header->records_before + header->records > 1)
			return mt_fail(err, EMEDIUMTYPE,
				       "%s is a summary joined to a trace; give them as two files",
				       mt_stream_name(reader->stream));
	}
	if (ret != 1)
		return ret;
	heading->count = 0;
	ret = append_block(reader, heading, err);
	return ret ? ret : 1;
}

int mt_summary_reader_body(struct mt_summary_reader *reader, uint64_t size, struct mt_bytes *body,
			   struct mt_error *err)
{
	if (body)
		body->count = 0;
	while (size) {
		int ret = read_block(reader, err);

		if (ret < 0)
			return ret;
		if (!ret || reader->header.type != MT_BLOCK_SUMMARY_BODY ||
		    reader->header.raw_bytes > size)
			return damaged(reader, "a block is missing or out of order", err);
		size -= reader->header.raw_bytes;
		ret = body ? append_block(reader, body, err) : 0;
		if (ret)
			return ret;
	}
	return 0;
}
