#include "trace/index/load.h"

#include <zstd.h>

#include "base/crc32c.h"
#include "trace/index/scan.h"

/* The first block is always read, and the last one mostly is. */
#define BLOCKS_MIN 3
/* Scanning stops if by this many records three quarters of the blocks are irregular. */
#define TRIAL_RECORDS (1 << 20)

enum verdict {
	GO_ON,
	INDEXED,
	NEEDS_SCAN, /* the file has no index that covers all of it */
	READ_IN_FULL,
};

/* One walk over a file's blocks. */
struct walk {
	struct mt_index *index;
	struct mt_stream *stream;
	const struct mt_block_selection *selection;
	size_t memory_bytes;
	ZSTD_DCtx *zstd;
	MT_VEC(uint8_t) stored, body;

	uint64_t offset;
	struct mt_block_header header; /* what is at offset, as far as the file goes */
	size_t header_bytes;
	uint64_t records_before; /* what the next block should say */
	bool has_ended; /* the last thing was an end block */

	size_t covered; /* blocks that have their items */
	uint64_t uncovered_records;
	uint32_t chain;
	struct mt_column_scan *scanner; /* NULL while the stored index is tried */
	uint64_t scanned_records, irregular_records;
};

/* Returns how many bytes there were, or SIZE_MAX after a failure. */
static size_t read_bytes(struct mt_stream *stream, void *to, size_t size)
{
	struct mt_error ignored;
	size_t done = 0;
	ssize_t got = 1;

	while (done < size && got > 0) {
		got = mt_stream_read(stream, (uint8_t *)to + done, size - done, &ignored);
		done += (size_t)got;
	}
	return got < 0 ? SIZE_MAX : done;
}

static bool is_sound(const struct mt_block_header *header)
{
	return !memcmp(header->magic, MT_BLOCK_MAGIC, MT_BLOCK_MAGIC_BYTES) &&
	       header->crc == mt_crc32c(header, offsetof(struct mt_block_header, crc)) &&
	       header->version <= MT_FORMAT_VERSION && header->records <= MT_BLOCK_RECORDS_MAX &&
	       header->stored_bytes <= MT_BLOCK_BYTES_MAX &&
	       header->raw_bytes <= MT_BLOCK_BYTES_MAX;
}

bool mt_index_may_help(struct mt_stream *stream)
{
	uint64_t offset = sizeof(struct mt_file_header);
	struct mt_block_header header;

	for (int i = 0; i < BLOCKS_MIN; i++) {
		if (!mt_stream_seek(stream, offset) ||
		    read_bytes(stream, &header, sizeof(header)) != sizeof(header) ||
		    !is_sound(&header))
			return false;
		/* Another file may have been joined to a short one. */
		if (header.type == MT_BLOCK_END)
			return read_bytes(stream, &header, 1) == 1;
		offset += sizeof(header) + header.stored_bytes;
	}
	return true;
}

static enum verdict pass_file_header(struct walk *walk)
{
	struct mt_file_header header;

	if (!mt_stream_seek(walk->stream, walk->offset) ||
	    read_bytes(walk->stream, &header, sizeof(header)) != sizeof(header) ||
	    memcmp(header.magic, MT_FILE_MAGIC, MT_FILE_MAGIC_BYTES) != 0 ||
	    header.crc != mt_crc32c(&header, offsetof(struct mt_file_header, crc)) ||
	    header.version > MT_FORMAT_VERSION)
		return READ_IN_FULL;
	/* An index knows nothing of the files that were joined to its own. */
	if (walk->offset && !walk->scanner)
		return NEEDS_SCAN;
	walk->offset += sizeof(header);
	walk->records_before = 0;
	walk->has_ended = false;
	walk->header_bytes = read_bytes(walk->stream, &walk->header, sizeof(walk->header));
	return GO_ON;
}

static bool decompress(struct walk *walk)
{
	const struct mt_block_header *header = &walk->header;

	return mt_vec_reserve(&walk->body, header->raw_bytes) &&
	       ZSTD_decompressDCtx(walk->zstd, walk->body.items, header->raw_bytes,
				   walk->stored.items, header->stored_bytes) == header->raw_bytes;
}

static enum verdict check_limits(const struct walk *walk)
{
	return mt_can_skip_blocks(walk->selection, walk->index->flags) &&
			       mt_index_bytes(walk->index) <= walk->memory_bytes ?
		       GO_ON :
		       READ_IN_FULL;
}

static enum verdict take_index(struct walk *walk)
{
	struct mt_index_items *items = &walk->index->items;
	const size_t at = items->count, bytes = walk->header.raw_bytes - sizeof(walk->chain);

	if (walk->header.raw_bytes <= sizeof(walk->chain) || !decompress(walk) ||
	    mt_le32(walk->body.items) != walk->chain || !mt_vec_reserve(items, at + bytes))
		return NEEDS_SCAN;
	memcpy(items->items + at, walk->body.items + sizeof(walk->chain), bytes);
	items->count += bytes;
	walk->uncovered_records = 0;
	return mt_index_take_items(walk->index, at, &walk->covered) ? check_limits(walk) :
								      NEEDS_SCAN;
}

static enum verdict scan_block(struct walk *walk)
{
	const struct mt_block_header *header = &walk->header;
	struct mt_index *index = walk->index;
	const size_t at = index->items.count;

	if (!decompress(walk) ||
	    !mt_column_scan_block(walk->scanner, walk->body.items, header->raw_bytes,
				  header->records, &index->items) ||
	    !mt_index_take_items(index, at, &walk->covered))
		return READ_IN_FULL;
	walk->scanned_records += header->records;
	if (index->blocks.items[walk->covered - 1].flags & MT_BLOCK_IRREGULAR)
		walk->irregular_records += header->records;
	if (walk->scanned_records >= TRIAL_RECORDS &&
	    walk->irregular_records > walk->scanned_records / 4 * 3)
		return READ_IN_FULL;
	return check_limits(walk);
}

static enum verdict take_records(struct walk *walk)
{
	const struct mt_block_header *header = &walk->header;
	struct mt_indexed_block *block = mt_vec_push(&walk->index->blocks);

	if (!block || mt_index_bytes(walk->index) > walk->memory_bytes)
		return READ_IN_FULL;
	*block = (struct mt_indexed_block){
		.offset = walk->offset,
		.end_offset = walk->offset + sizeof(*header) + header->stored_bytes,
		.records_before = header->records_before,
		.records = header->records,
		.held_until = MT_HELD_TO_THE_END,
	};
	walk->records_before += header->records;
	if (walk->scanner)
		return scan_block(walk);
	walk->chain = mt_index_chain(walk->chain, header->crc);
	if (walk->uncovered_records >= MT_INDEX_RECORDS)
		return NEEDS_SCAN;
	walk->uncovered_records += header->records;
	return GO_ON;
}

/* rest is what the file has of a block that it ends in. */
static enum verdict reach_end(struct walk *walk, const uint8_t *rest, size_t rest_bytes)
{
	/* If bytes were dropped, whole blocks may follow. */
	if (rest_bytes && memmem(rest, rest_bytes, MT_BLOCK_MAGIC, MT_BLOCK_MAGIC_BYTES))
		return READ_IN_FULL;
	walk->index->is_cut = !walk->has_ended;
	return walk->covered == walk->index->blocks.count ? INDEXED : NEEDS_SCAN;
}

/* Reads the body at offset together with the header after it. */
static enum verdict pass_block(struct walk *walk)
{
	const struct mt_block_header *header = &walk->header;
	const size_t bytes = header->stored_bytes;
	enum verdict verdict = GO_ON;
	size_t got;

	if (!is_sound(header) || header->records_before != walk->records_before ||
	    (header->type != MT_BLOCK_RECORDS && header->records) ||
	    !mt_vec_reserve(&walk->stored, bytes + sizeof(*header)))
		return READ_IN_FULL;
	got = read_bytes(walk->stream, walk->stored.items, bytes + sizeof(*header));
	if (got < bytes)
		return reach_end(walk, walk->stored.items, got);
	if (got == SIZE_MAX)
		return READ_IN_FULL;
	if (header->body_crc != mt_crc32c(walk->stored.items, bytes))
		verdict = header->type != MT_BLOCK_INDEX ? READ_IN_FULL :
			  walk->scanner			 ? GO_ON :
							   NEEDS_SCAN;
	else if (header->type == MT_BLOCK_RECORDS)
		verdict = take_records(walk);
	else if (header->type == MT_BLOCK_INDEX)
		verdict = walk->scanner ? GO_ON : take_index(walk);
	else if (header->type != MT_BLOCK_END)
		verdict = READ_IN_FULL;
	walk->has_ended = header->type == MT_BLOCK_END;
	walk->offset += sizeof(*header) + bytes;
	walk->header_bytes = got - bytes;
	memcpy(&walk->header, walk->stored.items + bytes, walk->header_bytes);
	return verdict;
}

static enum verdict walk_file(struct walk *walk)
{
	enum verdict verdict;

	mt_index_free(walk->index);
	walk->offset = walk->covered = 0;
	verdict = pass_file_header(walk);
	while (verdict == GO_ON) {
		if (walk->header_bytes == SIZE_MAX)
			verdict = READ_IN_FULL;
		else if (walk->has_ended && walk->header_bytes)
			verdict = pass_file_header(walk);
		else if (walk->header_bytes < sizeof(walk->header))
			verdict = reach_end(walk, NULL, 0);
		else
			verdict = pass_block(walk);
	}
	return verdict;
}

static bool is_being_written(struct mt_stream *stream)
{
	struct stat info;
	bool is_locked;

	return mt_stream_stat(stream, &info, &is_locked) && is_locked;
}

bool mt_index_load(struct mt_index *index, struct mt_stream *stream,
		   const struct mt_block_selection *selection, size_t memory_bytes)
{
	struct walk walk = { .index = index,
			     .stream = stream,
			     .selection = selection,
			     .memory_bytes = memory_bytes,
			     .zstd = ZSTD_createDCtx() };
	enum verdict verdict =
		walk.zstd && !is_being_written(stream) ? walk_file(&walk) : READ_IN_FULL;

	index->is_stored = verdict == INDEXED;
	if (verdict == NEEDS_SCAN)
		walk.scanner = mt_column_scan_new();
	if (walk.scanner)
		verdict = walk_file(&walk);
	mt_column_scan_free(walk.scanner);
	ZSTD_freeDCtx(walk.zstd);
	free(walk.stored.items);
	free(walk.body.items);
	return verdict == INDEXED && index->blocks.count && !mt_stream_is_growing(stream);
}
