/* Field numbers and enumerations are those of the format's parquet.thrift. */
#include "output/parquet/pages.h"

#define ZSTD_LEVEL 1
#define CODEC_ZSTD 6
/* Longer text would only swell the footer. */
#define BOUND_BYTES_MAX 256

enum physical_type {
	TYPE_INT64 = 2,
	TYPE_BYTE_ARRAY = 6
};

enum page_type {
	DATA_PAGE = 0,
	DICTIONARY_PAGE = 2
};

enum encoding {
	PLAIN = 0,
	RLE = 3,
	DELTA_BINARY_PACKED = 5,
	RLE_DICTIONARY = 8
};

struct bound {
	const uint8_t *bytes;
	uint32_t size;
	uint8_t integer[sizeof(uint64_t)];
};

struct written_chunk {
	uint32_t rows, null_count;
	struct bound min, max;
	enum encoding encoding;
	uint64_t offset, data_offset, uncompressed_before;
};

uint32_t mt_parquet_physical_type(enum mt_column_type type)
{
	return type == MT_COLUMN_INT || type == MT_COLUMN_U64 ? TYPE_INT64 : TYPE_BYTE_ARRAY;
}

static void set_integer_bound(struct bound *bound, uint64_t value)
{
	mt_put_le64(bound->integer, value);
	bound->bytes = bound->integer;
	bound->size = sizeof(bound->integer);
}

static bool is_before(const struct bound *a, const struct bound *b)
{
	const int order = memcmp(a->bytes, b->bytes, MT_MIN(a->size, b->size));

	return order ? order < 0 : a->size < b->size;
}

static void bound_dictionary(struct written_chunk *written, const struct mt_chunk *chunk)
{
	for (size_t i = 0; i < chunk->dictionary.count; i++) {
		struct bound value = { 0 };

		value.bytes = mt_chunk_bytes(chunk, i, &value.size);
		if (!i || is_before(&value, &written->min))
			written->min = value;
		if (!i || is_before(&written->max, &value))
			written->max = value;
	}
}

void mt_page_writer_put(struct mt_page_writer *writer, const void *bytes, size_t size)
{
	mt_out_bytes(writer->out, bytes, size);
	writer->offset += size;
}

static bool put_page(struct mt_page_writer *writer, enum page_type type, enum encoding encoding,
		     uint32_t count, const uint8_t *bytes, size_t size)
{
	struct mt_thrift *header = &writer->header;
	size_t stored;

	if (!mt_vec_reserve(&writer->compressed, ZSTD_compressBound(size)))
		return false;
	stored = ZSTD_compressCCtx(writer->zstd, writer->compressed.items,
				   writer->compressed.capacity, bytes, size, ZSTD_LEVEL);
	if (ZSTD_isError(stored))
		return false;
	header->bytes.count = 0;
	mt_thrift_begin(header, MT_THRIFT_ELEMENT); /* PageHeader */
	mt_thrift_i32(header, 1, type);
	mt_thrift_i32(header, 2, (uint32_t)size);
	mt_thrift_i32(header, 3, (uint32_t)stored);
	mt_thrift_begin(header,
			type == DATA_PAGE ? 5 : 7); /* DataPageHeader, DictionaryPageHeader */
	mt_thrift_i32(header, 1, count);
	mt_thrift_i32(header, 2, encoding);
	if (type == DATA_PAGE) {
		mt_thrift_i32(header, 3, RLE); /* of definition levels */
		mt_thrift_i32(header, 4, RLE); /* of repetition levels, of which there are none */
	}
	mt_thrift_end(header);
	mt_thrift_end(header);
	if (header->out_of_memory)
		return false;
	mt_page_writer_put(writer, header->bytes.items, header->bytes.count);
	mt_page_writer_put(writer, writer->compressed.items, stored);
	writer->uncompressed_bytes += header->bytes.count + size;
	return true;
}

static bool put_pages(struct mt_page_writer *writer, const struct mt_chunk *chunk,
		      struct written_chunk *written)
{
	const struct mt_dictionary *dictionary = &chunk->dictionary;
	const struct mt_deltas *deltas = &chunk->deltas;
	uint8_t *page, *end;

	if (!mt_vec_reserve(&writer->page,
			    chunk->rows / 8 + chunk->indexes.count * sizeof(uint32_t) +
				    deltas->blocks.count + MT_ENCODING_OVERHEAD_BYTES))
		return false;
	page = writer->page.items;
	end = mt_encode_levels(page, chunk->present, chunk->rows, chunk->value_count);
	if (written->encoding == DELTA_BINARY_PACKED) {
		end = mt_encode_delta_header(end, deltas->first_value, chunk->value_count);
		end = mempcpy(end, deltas->blocks.items, deltas->blocks.count);
	} else if (written->encoding == RLE_DICTIONARY) {
		end = mt_encode_indexes(end, chunk->indexes.items, chunk->value_count,
					dictionary->count);
		if (!put_page(writer, DICTIONARY_PAGE, PLAIN, (uint32_t)dictionary->count,
			      dictionary->plain.items, dictionary->plain.count))
			return false;
	}
	written->data_offset = writer->offset;
	return put_page(writer, DATA_PAGE, written->encoding, written->rows, page,
			(size_t)(end - page));
}

static void put_statistics(struct mt_thrift *footer, const struct written_chunk *written)
{
	mt_thrift_begin(footer, 12); /* Statistics */
	mt_thrift_i64(footer, 3, written->null_count);
	if (written->null_count < written->rows &&
	    MT_MAX(written->min.size, written->max.size) <= BOUND_BYTES_MAX) {
		mt_thrift_binary(footer, 5, written->max.bytes, written->max.size);
		mt_thrift_binary(footer, 6, written->min.bytes, written->min.size);
	}
	mt_thrift_end(footer);
}

static void describe(struct mt_thrift *footer, const struct mt_page_writer *writer,
		     const struct written_chunk *written, enum mt_column_type type,
		     const char *name)
{
	const bool has_dictionary = written->encoding == RLE_DICTIONARY;

	mt_thrift_begin(footer, MT_THRIFT_ELEMENT); /* ColumnChunk */
	mt_thrift_i64(footer, 2, 0); /* file_offset, which the format has deprecated */
	mt_thrift_begin(footer, 3); /* ColumnMetaData */
	mt_thrift_i32(footer, 1, mt_parquet_physical_type(type));
	mt_thrift_list(footer, 2, MT_THRIFT_I32, has_dictionary ? 3 : 2);
	mt_thrift_i32(footer, MT_THRIFT_ELEMENT, RLE);
	mt_thrift_i32(footer, MT_THRIFT_ELEMENT, written->encoding);
	if (has_dictionary)
		mt_thrift_i32(footer, MT_THRIFT_ELEMENT, PLAIN);
	mt_thrift_list(footer, 3, MT_THRIFT_BINARY, 1);
	mt_thrift_string(footer, MT_THRIFT_ELEMENT, name);
	mt_thrift_i32(footer, 4, CODEC_ZSTD);
	mt_thrift_i64(footer, 5, written->rows);
	mt_thrift_i64(footer, 6, writer->uncompressed_bytes - written->uncompressed_before);
	mt_thrift_i64(footer, 7, writer->offset - written->offset);
	mt_thrift_i64(footer, 9, written->data_offset);
	if (has_dictionary)
		mt_thrift_i64(footer, 11, written->offset);
	put_statistics(footer, written);
	mt_thrift_end(footer);
	mt_thrift_end(footer);
}

bool mt_page_writer_chunk(struct mt_page_writer *writer, struct mt_chunk *chunk, const char *name,
			  struct mt_thrift *footer)
{
	struct written_chunk written = {
		.rows = chunk->rows,
		.null_count = chunk->rows - chunk->value_count,
		.encoding = mt_chunk_has_deltas(chunk) ? DELTA_BINARY_PACKED : RLE_DICTIONARY,
		.offset = writer->offset,
		.uncompressed_before = writer->uncompressed_bytes,
	};

	if (!writer->zstd)
		writer->zstd = ZSTD_createCCtx();
	mt_chunk_close(chunk);
	if (!writer->zstd || chunk->out_of_memory)
		return false;
	if (!chunk->value_count) {
		written.encoding = PLAIN;
	} else if (mt_chunk_has_integers(chunk)) {
		set_integer_bound(&written.min, chunk->min);
		set_integer_bound(&written.max, chunk->max);
	} else {
		bound_dictionary(&written, chunk);
	}
	if (!put_pages(writer, chunk, &written))
		return false;
	describe(footer, writer, &written, chunk->type, name);
	return !footer->out_of_memory;
}

void mt_page_writer_free(struct mt_page_writer *writer)
{
	ZSTD_freeCCtx(writer->zstd);
	free(writer->page.items);
	free(writer->compressed.items);
	free(writer->header.bytes.items);
}
