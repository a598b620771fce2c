#include "trace/reader.h"

#include <inttypes.h>
#include <stdio.h>
#include <zstd.h>

#include "base/crc32c.h"
#include "base/units.h"
#include "trace/format.h"
#include "trace/schema.h"
#include "trace/unpack.h"

/* The least that is asked for. What lies past a block stays in memory, for each of many files. */
#define READ_BYTES 4096

/* What looking at the bytes under the cursor came to. Failures are negative. */
enum step {
	STEP_AGAIN,
	STEP_LOSS,
	STEP_END
};

struct reader {
	struct mt_source source;
	struct mt_source_context context;
	struct mt_stream *stream;
	struct mt_block_buffers buffers; /* none until a block needs them */
	uint32_t block_records, block_bytes; /* of the last one that was loaded */
	MT_VEC(uint8_t) input;
	size_t at; /* the cursor, in input */
	uint64_t offset; /* the cursor, in the file */
	uint64_t end_offset; /* see mt_trace_read_range() */
	bool drained; /* the stream has ended */
	bool whole; /* the last thing read was an end block */
	bool finished;
	uint64_t records_before; /* what the next block should say */
	uint64_t unknown_records;

	/* Damage is reported once what follows it is sound, which tells how much was lost. */
	bool damaged;
	bool damage_is_index; /* as far as what is left of its header shows */
	uint64_t damaged_indexes;
	uint64_t damage_offset;
	char damage[128];
	const struct mt_origin *last_origin;
	struct mt_loss_record loss;
};

bool mt_trace_sniff(const uint8_t *bytes, size_t size)
{
	const size_t block_at = sizeof(struct mt_file_header);

	if (size && !memcmp(bytes, MT_FILE_MAGIC, MT_MIN(size, MT_FILE_MAGIC_BYTES)))
		return true;
	/* A trace whose first bytes are damaged. */
	return size >= block_at + MT_BLOCK_MAGIC_BYTES &&
	       !memcmp(bytes + block_at, MT_BLOCK_MAGIC, MT_BLOCK_MAGIC_BYTES);
}

static size_t held(const struct reader *reader)
{
	return reader->input.count - reader->at;
}

static void advance(struct reader *reader, size_t bytes)
{
	reader->at += bytes;
	reader->offset += bytes;
}

/* Reads until so many bytes lie past the cursor, or the stream ends. */
static int fill(struct reader *reader, size_t wanted, struct mt_error *err)
{
	while (held(reader) < wanted && !reader->drained) {
		const size_t asked = MT_MAX(wanted - held(reader), READ_BYTES);
		ssize_t got;

		/* Moving only when most of it is spent keeps the search through damage linear. */
		if (reader->at && reader->at >= held(reader)) {
			memmove(reader->input.items, reader->input.items + reader->at,
				held(reader));
			reader->input.count -= reader->at;
			reader->at = 0;
		}
		if (!mt_vec_reserve(&reader->input, reader->input.count + asked))
			return mt_fail_memory(err);
		got = mt_stream_read(reader->stream, reader->input.items + reader->input.count,
				     asked, err);
		if (got == -ESTALE) {
			reader->at = reader->input.count = reader->offset = 0;
			return -EAGAIN;
		}
		if (got < 0)
			return (int)got;
		reader->drained = !got;
		reader->input.count += (size_t)got;
	}
	return 0;
}

/* No other block of a trace has a body and no records. */
static bool resembles_index(const struct reader *reader)
{
	struct mt_block_header header;

	if (held(reader) < sizeof(header))
		return false;
	memcpy(&header, reader->input.items + reader->at, sizeof(header));
	return header.type == MT_BLOCK_INDEX ||
	       (!header.records && header.stored_bytes && header.raw_bytes);
}

static void mark_damage(struct reader *reader, const char *what)
{
	if (!reader->damaged) {
		reader->damage_is_index = resembles_index(reader);
		reader->damage_offset = reader->offset;
		snprintf(reader->damage, sizeof(reader->damage), "%.127s", what);
	}
	reader->damaged = true;
}

/* Moves the cursor, by one byte at least, to where a block or a file might start. */
static enum step skip_damage(struct reader *reader, const char *what)
{
	const uint8_t *bytes = reader->input.items + reader->at;
	size_t skipped = 1;

	mark_damage(reader, what);
	while (skipped < held(reader) && bytes[skipped] != (uint8_t)MT_BLOCK_MAGIC[0] &&
	       bytes[skipped] != (uint8_t)MT_FILE_MAGIC[0])
		skipped++;
	advance(reader, skipped);
	return STEP_AGAIN;
}

static int report(struct reader *reader, enum mt_loss cause, uint64_t records, const char *text,
		  struct mt_error *err)
{
	const struct mt_origin nobody = { .run = 1, .rank = MT_NO_RANK };
	const int ret = reader->last_origin ? 0 :
					      mt_source_origin(&reader->context, &nobody,
							       &reader->last_origin, err);

	if (ret)
		return ret;
	mt_loss_make(&reader->loss, reader->last_origin, cause, records, "%s", text);
	reader->damaged = false;
	return STEP_LOSS;
}

/* Says what lay between the last sound block and the cursor. */
static int report_gap(struct reader *reader, uint64_t records_before, struct mt_error *err)
{
	const uint64_t lost = records_before > reader->records_before ?
				      records_before - reader->records_before :
				      0;
	char text[256], cost[64] = "";

	if (lost)
		snprintf(cost, sizeof(cost), "; %s record%s lost", mt_show_count(lost).text,
			 mt_plural(lost));
	if (reader->damaged)
		snprintf(text, sizeof(text), "bytes %" PRIu64 " to %" PRIu64 " are damaged (%s)%s",
			 reader->damage_offset, reader->offset - 1, reader->damage, cost);
	else
		snprintf(text, sizeof(text),
			 "blocks are missing or out of order at byte %" PRIu64 "%s", reader->offset,
			 cost);
	reader->records_before = records_before;
	return report(reader, MT_LOSS_BLOCK, lost, text, err);
}

static int report_cut(struct reader *reader, struct mt_error *err)
{
	const char *stream_damage = mt_stream_damage(reader->stream);
	char text[400];

	if (stream_damage)
		snprintf(text, sizeof(text), "%s", stream_damage);
	else if (reader->damaged)
		snprintf(text, sizeof(text),
			 "the trace is cut short or damaged from byte %" PRIu64 " on (%s)",
			 reader->damage_offset, reader->damage);
	else
		snprintf(text, sizeof(text),
			 "the trace is cut short at byte %" PRIu64
			 ": its writer was killed, or it was copied while it grew",
			 reader->offset);
	return report(reader, MT_LOSS_CUT, 0, text, err);
}

/* The last block may be half written, which is no damage. */
static int report_growing(struct reader *reader, struct mt_error *err)
{
	const int ret = report(reader, MT_LOSS_WINDOW, 0, "the recording was still running", err);

	reader->loss.record.flags |= MT_STILL_WRITTEN;
	return ret;
}

static int end_of_input(struct reader *reader, struct mt_error *err)
{
	if (reader->finished)
		return STEP_END;
	reader->finished = true;
	if (reader->unknown_records)
		mt_source_note(&reader->context,
			       "skipped %s record%s that only a later release can read",
			       mt_show_count(reader->unknown_records).text,
			       mt_plural(reader->unknown_records));
	if (reader->whole && !reader->damaged && !mt_stream_damage(reader->stream))
		return STEP_END;
	return mt_stream_is_growing(reader->stream) ? report_growing(reader, err) :
						      report_cut(reader, err);
}

static int too_new(const struct reader *reader, uint32_t version, struct mt_error *err)
{
	return mt_fail(
		err, ENOTSUP,
		"%s has trace format version %u, newer than this release reads (%u); use a newer mlx5trace",
		mt_stream_name(reader->stream), version, MT_FORMAT_VERSION);
}

/* Also in the middle: traces may be joined with cat. */
static int read_file_header(struct reader *reader, struct mt_error *err)
{
	struct mt_file_header header;

	if (held(reader) < sizeof(header))
		return skip_damage(reader, "it ends inside the file's header");
	memcpy(&header, reader->input.items + reader->at, sizeof(header));
	if (header.crc != mt_crc32c(&header, offsetof(struct mt_file_header, crc)))
		return skip_damage(reader, "the file's header fails its checksum");
	if (header.version > MT_FORMAT_VERSION)
		return too_new(reader, header.version, err);
	if (reader->offset && (reader->damaged || !reader->whole)) {
		reader->whole = true;
		return report_cut(reader, err);
	}
	reader->whole = false;
	reader->records_before = 0;
	advance(reader, sizeof(header));
	return STEP_AGAIN;
}

void mt_block_buffers_free(struct mt_block_buffers *buffers)
{
	ZSTD_freeDCtx(buffers->zstd);
	mt_unpacker_free(buffers->unpacker);
	free(buffers->body.items);
	*buffers = (struct mt_block_buffers){ 0 };
}

/* False when out of memory. */
static bool take_buffers(struct reader *reader, size_t body_bytes)
{
	struct mt_block_buffers *own = &reader->buffers, *spare = reader->context.spare_buffers;

	if (!own->zstd && spare) {
		*own = *spare;
		*spare = (struct mt_block_buffers){ 0 };
	}
	if (!own->zstd)
		own->zstd = ZSTD_createDCtx();
	if (own->zstd && !own->unpacker)
		own->unpacker = mt_unpacker_new();
	return own->unpacker && mt_vec_reserve(&own->body, body_bytes);
}

static void leave_buffers(struct reader *reader)
{
	struct mt_block_buffers *own = &reader->buffers, *spare = reader->context.spare_buffers;

	if (spare && !spare->zstd && own->unpacker) {
		mt_unpacker_clear(own->unpacker);
		*spare = *own;
		*own = (struct mt_block_buffers){ 0 };
	}
	mt_block_buffers_free(own);
}

static int load_records(struct reader *reader, const struct mt_block_header *header,
			const uint8_t *stored, struct mt_error *err)
{
	const struct mt_block_buffers *buffers = &reader->buffers;

	if (!take_buffers(reader, header->raw_bytes))
		return mt_fail_memory(err);
	reader->block_records = header->records;
	reader->block_bytes = header->stored_bytes;
	if (ZSTD_decompressDCtx(buffers->zstd, buffers->body.items, header->raw_bytes, stored,
				header->stored_bytes) != header->raw_bytes)
		return mt_fail(err, EBADMSG, "a block does not decompress");
	return mt_unpacker_load(buffers->unpacker, buffers->body.items, header->raw_bytes,
				header->records, &reader->context, err);
}

static int read_block(struct reader *reader, struct mt_error *err)
{
	struct mt_block_header header;
	const uint8_t *stored;
	int ret;

	if (held(reader) < sizeof(header))
		return skip_damage(reader, "it ends inside a block's header");
	memcpy(&header, reader->input.items + reader->at, sizeof(header));
	if (header.crc != mt_crc32c(&header, offsetof(struct mt_block_header, crc)))
		return skip_damage(reader, "a block's header fails its checksum");
	if (header.version > MT_FORMAT_VERSION)
		return too_new(reader, header.version, err);
	if (header.stored_bytes > MT_BLOCK_BYTES_MAX || header.raw_bytes > MT_BLOCK_BYTES_MAX ||
	    header.records > MT_BLOCK_RECORDS_MAX)
		return skip_damage(reader,
				   "a block is over the limit of 65,536 records and 16 MiB");
	ret = fill(reader, sizeof(header) + header.stored_bytes, err);
	if (ret)
		return ret;
	if (held(reader) < sizeof(header) + header.stored_bytes)
		return skip_damage(reader, "it ends inside a block");
	stored = reader->input.items + reader->at + sizeof(header);
	/* Search the body too: if bytes were dropped from it, the next block starts inside. */
	if (header.body_crc != mt_crc32c(stored, header.stored_bytes))
		return skip_damage(reader, "a block fails its checksum");
	if (header.type == MT_BLOCK_SUMMARY_HEADING || header.type == MT_BLOCK_SUMMARY_BODY)
		return mt_fail(
			err, EMEDIUMTYPE,
			"%s holds a summary, which has no entries; only stats, diff, report and blame read one, and only if it is whole and in a file of its own",
			mt_stream_name(reader->stream));
	if (reader->damaged && reader->damage_is_index && header.records_before &&
	    header.records_before == reader->records_before) {
		reader->damaged = false;
		reader->damaged_indexes++;
	}
	if (reader->damaged || header.records_before != reader->records_before)
		return report_gap(reader, header.records_before, err);
	ret = header.type == MT_BLOCK_RECORDS ? load_records(reader, &header, stored, err) : 0;
	if (ret == -EBADMSG)
		mark_damage(reader, err->text);
	else if (ret)
		return ret;
	else
		reader->records_before += header.records;
	reader->whole = header.type == MT_BLOCK_END;
	advance(reader, sizeof(header) + header.stored_bytes);
	return STEP_AGAIN;
}

static int step(struct reader *reader, struct mt_error *err)
{
	const uint8_t *bytes;
	int ret;

	if (reader->offset >= reader->end_offset)
		return STEP_END;
	ret = fill(reader, sizeof(struct mt_block_header), err);
	if (ret)
		return ret;
	if (!held(reader))
		return end_of_input(reader, err);
	bytes = reader->input.items + reader->at;
	if (!memcmp(bytes, MT_BLOCK_MAGIC, MT_MIN(held(reader), MT_BLOCK_MAGIC_BYTES)))
		return read_block(reader, err);
	if (!memcmp(bytes, MT_FILE_MAGIC, MT_MIN(held(reader), MT_FILE_MAGIC_BYTES)))
		return read_file_header(reader, err);
	return skip_damage(reader, "no block starts there");
}

static int reader_next(struct mt_source *source, const struct mt_record **result,
		       struct mt_error *err)
{
	struct reader *reader = MT_CONTAINER(source, struct reader, source);

	for (;;) {
		struct mt_unpacker *unpacker = reader->buffers.unpacker;
		const struct mt_record *record = unpacker ? mt_unpacker_next(unpacker) : NULL;
		int ret;

		if (mt_likely(record &&
			      (record->kind - 1U < MT_SRQ_WQE || mt_schema_of(record->kind)))) {
			reader->last_origin = record->origin;
			*result = record;
			return 1;
		}
		if (record) {
			reader->unknown_records++;
			continue;
		}
		ret = step(reader, err);
		if (ret == STEP_LOSS) {
			*result = &reader->loss.record;
			return 1;
		}
		if (ret != STEP_AGAIN)
			return ret == STEP_END ? 0 : ret;
	}
}

static void reader_add_entries(struct mt_source *source, struct mt_record_batch *batch)
{
	struct reader *reader = MT_CONTAINER(source, struct reader, source);
	const size_t before = batch->count;

	if (reader->buffers.unpacker)
		mt_unpacker_add_entries(reader->buffers.unpacker, batch);
	if (batch->count > before)
		reader->last_origin = batch->records[batch->count - 1].origin;
}

void mt_trace_read_range(struct mt_source *source, uint64_t offset, uint64_t end_offset,
			 uint64_t records_before)
{
	struct reader *reader = MT_CONTAINER(source, struct reader, source);

	reader->drained = !mt_stream_seek(reader->stream, offset);
	reader->at = reader->input.count = 0;
	reader->offset = offset;
	reader->end_offset = end_offset;
	reader->records_before = records_before;
}

uint64_t mt_trace_damaged_indexes(const struct mt_source *source)
{
	return MT_CONTAINER(source, struct reader, source)->damaged_indexes;
}

bool mt_trace_has_ended(const struct mt_source *source)
{
	const struct reader *reader = MT_CONTAINER(source, struct reader, source);

	return reader->whole && !held(reader);
}

bool mt_source_is_trace(const struct mt_source *source)
{
	return source->next == reader_next;
}

uint32_t mt_trace_records_held(const struct mt_source *source)
{
	const struct reader *reader = MT_CONTAINER(source, struct reader, source);

	return reader->buffers.unpacker ? mt_unpacker_left(reader->buffers.unpacker) : 0;
}

void mt_trace_release_buffers(struct mt_source *source)
{
	struct reader *reader = MT_CONTAINER(source, struct reader, source);
	const size_t bytes = held(reader);

	if (mt_trace_records_held(source))
		return;
	leave_buffers(reader);
	if (reader->input.capacity <= bytes + READ_BYTES)
		return;

	uint8_t *rest = bytes ? mt_memdup(reader->input.items + reader->at, bytes) : NULL;

	if (bytes && !rest)
		return;
	free(reader->input.items);
	reader->input.items = rest;
	reader->input.count = reader->input.capacity = bytes;
	reader->at = 0;
}

uint64_t mt_trace_bytes_held(const struct mt_source *source, uint32_t records_given)
{
	const struct reader *reader = MT_CONTAINER(source, struct reader, source);
	const uint64_t records = (uint64_t)mt_trace_records_held(source) + records_given;

	return held(reader) + reader->block_bytes * records / MT_MAX(reader->block_records, 1);
}

static void reader_close(struct mt_source *source)
{
	struct reader *reader = MT_CONTAINER(source, struct reader, source);

	leave_buffers(reader);
	free(reader->input.items);
	free(reader);
}

int mt_trace_open(struct mt_stream *stream, const struct mt_source_context *context,
		  struct mt_source **source, struct mt_error *err)
{
	struct reader *reader = calloc(1, sizeof(*reader));

	if (!reader)
		return mt_fail_memory(err);
	reader->source = (struct mt_source){ .next = reader_next,
					     .close = reader_close,
					     .add_entries = reader_add_entries };
	reader->context = *context;
	reader->stream = stream;
	reader->end_offset = UINT64_MAX;
	*source = (struct mt_source *)reader;
	return 0;
}
