#include "trace/writer.h"

#define ZSTD_STATIC_LINKING_ONLY /* for the number of one parameter; no call of that API is made \
				  */
#include <zstd.h>

#include "base/crc32c.h"
#include "base/out.h"
#include "base/vec.h"
#include "trace/format.h"
#include "trace/pack.h"

#define ZSTD_LEVEL 1
/* A noisy column has no matches worth finding, only an entropy code, so search it in strides. */
#define SEARCH_STRIDE 16
/* A column this long pays for a zstd block, and so an entropy table, of its own. */
#define OWN_BLOCK_BYTES 768

struct mt_writer {
	int fd;
	const char *name;
	struct mt_packer *packer;
	ZSTD_CCtx *zstd;
	MT_VEC(uint8_t) block; /* room for its header, then the stored body */
	uint32_t raw_bytes;
	uint64_t records_written;
	struct mt_writer_totals totals;
	int failure;
	struct mt_error failure_text;
};

static int fail(struct mt_writer *writer, int code, struct mt_error *err)
{
	if (!writer->failure) {
		writer->failure = code;
		mt_error_set(&writer->failure_text, "cannot write %s: %s", writer->name,
			     strerror(-code));
	}
	*err = writer->failure_text;
	return writer->failure;
}

static int write_bytes(struct mt_writer *writer, const void *bytes, size_t size,
		       struct mt_error *err)
{
	const int ret = mt_write_all(writer->fd, bytes, size);

	if (ret)
		return fail(writer, ret, err);
	writer->totals.bytes += size;
	return 0;
}

int mt_writer_open(int fd, const char *name, bool keep_payload, struct mt_writer **result,
		   struct mt_error *err)
{
	struct mt_file_header header = { .version = MT_FORMAT_VERSION };
	struct mt_writer *writer = calloc(1, sizeof(*writer));
	int ret;

	if (!writer)
		return mt_fail_memory(err);
	writer->fd = fd;
	writer->name = name;
	writer->packer = mt_packer_new(keep_payload);
	writer->zstd = ZSTD_createCCtx();
	memcpy(header.magic, MT_FILE_MAGIC, sizeof(header.magic));
	header.crc = mt_crc32c(&header, offsetof(struct mt_file_header, crc));
	if (writer->packer && writer->zstd)
		ret = write_bytes(writer, &header, sizeof(header), err);
	else
		ret = mt_fail_memory(err);
	if (ret) {
		mt_writer_free(writer);
		return ret;
	}
	ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_compressionLevel, ZSTD_LEVEL);
	/* A stride turns the entropy code off, unless this library lets us insist on it. */
	if (!ZSTD_isError(ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_literalCompressionMode, 1)))
		ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_targetLength, SEARCH_STRIDE);
	*result = writer;
	return 0;
}

void mt_writer_free(struct mt_writer *writer)
{
	if (!writer)
		return;
	mt_packer_free(writer->packer);
	ZSTD_freeCCtx(writer->zstd);
	free(writer->block.items);
	free(writer);
}

static bool compress(struct mt_writer *writer, const uint8_t *bytes, size_t size,
		     ZSTD_EndDirective then)
{
	ZSTD_inBuffer in = { bytes, size, 0 };
	size_t left;

	do {
		ZSTD_outBuffer out;

		if (!mt_vec_reserve(&writer->block, writer->block.count + ZSTD_CStreamOutSize()))
			return false;
		out = (ZSTD_outBuffer){ writer->block.items, writer->block.capacity,
					writer->block.count };
		left = ZSTD_compressStream2(writer->zstd, &out, &in, then);
		if (ZSTD_isError(left))
			return false;
		writer->block.count = out.pos;
	} while (then == ZSTD_e_continue ? in.pos < in.size : left);
	return true;
}

static bool put_piece(void *arg, const uint8_t *bytes, size_t size)
{
	struct mt_writer *writer = arg;

	writer->raw_bytes += (uint32_t)size;
	return compress(writer, bytes, size,
			size >= OWN_BLOCK_BYTES ? ZSTD_e_flush : ZSTD_e_continue);
}

static struct mt_block_header make_header(const struct mt_writer *writer, enum mt_block_type type,
					  uint32_t records, const uint8_t *body,
					  size_t stored_bytes)
{
	struct mt_block_header header = {
		.version = MT_FORMAT_VERSION,
		.type = (uint16_t)type,
		.records_before = writer->records_written,
		.records = records,
		.raw_bytes = stored_bytes ? writer->raw_bytes : 0,
		.stored_bytes = (uint32_t)stored_bytes,
		.body_crc = mt_crc32c(body, stored_bytes),
	};

	memcpy(header.magic, MT_BLOCK_MAGIC, sizeof(header.magic));
	header.crc = mt_crc32c(&header, offsetof(struct mt_block_header, crc));
	return header;
}

int mt_writer_flush(struct mt_writer *writer, struct mt_error *err)
{
	const struct mt_piece_sink sink = { put_piece, writer };
	const uint32_t records = mt_packer_count(writer->packer);
	struct mt_block_header header;

	if (writer->failure)
		return fail(writer, writer->failure, err);
	if (!records)
		return 0;
	writer->block.count = sizeof(header);
	writer->raw_bytes = 0;
	if (!mt_packer_emit(writer->packer, &sink) || !compress(writer, NULL, 0, ZSTD_e_end))
		return fail(writer, -ENOMEM, err);
	header =
		make_header(writer, MT_BLOCK_RECORDS, records, writer->block.items + sizeof(header),
			    writer->block.count - sizeof(header));
	memcpy(writer->block.items, &header, sizeof(header));
	writer->records_written += records;
	writer->totals.blocks++;
	return write_bytes(writer, writer->block.items, writer->block.count, err);
}

int mt_writer_add(struct mt_writer *writer, const struct mt_record *record, struct mt_error *err)
{
	if (mt_unlikely(writer->failure))
		return fail(writer, writer->failure, err);

	const int is_full = mt_packer_add(writer->packer, record);

	if (mt_unlikely(is_full == -EINVAL))
		return mt_fail(err, EINVAL, "a record of kind %u cannot have %u bytes",
			       record->kind, record->size);
	if (mt_unlikely(is_full < 0))
		return fail(writer, -ENOMEM, err);
	if (mt_likely(mt_kind_is_entry(record->kind)))
		writer->totals.entries++;
	else
		writer->totals.objects++;
	return mt_unlikely(is_full) ? mt_writer_flush(writer, err) : 0;
}

int mt_writer_finish(struct mt_writer *writer, struct mt_error *err)
{
	const int ret = mt_writer_flush(writer, err);
	const struct mt_block_header end = make_header(writer, MT_BLOCK_END, 0, NULL, 0);

	return ret ? ret : write_bytes(writer, &end, sizeof(end), err);
}

const struct mt_writer_totals *mt_writer_totals(const struct mt_writer *writer)
{
	return &writer->totals;
}
