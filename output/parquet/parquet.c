/* Field numbers and enumerations are those of the format's parquet.thrift. */
#include "output/parquet/parquet.h"

#include "output/parquet/pages.h"

#define MAGIC "PAR1"
#define MAGIC_BYTES 4
#define FORMAT_VERSION 1
#define REPETITION_OPTIONAL 1
/* A row group also ends when it takes this much memory. */
#define ROW_GROUP_BYTES_MAX (32 << 20)

enum converted_type {
	CONVERTED_UTF8 = 0,
	CONVERTED_UINT_64 = 14
};

struct mt_parquet {
	const struct mt_columns *columns;
	struct mt_page_writer pages;
	struct mt_thrift row_groups;
	size_t row_group_count;
	uint64_t written_rows;
	uint32_t rows; /* in the row group that is being filled */
	struct mt_chunk chunks[];
};

int mt_parquet_new(struct mt_out *out, const struct mt_columns *columns,
		   struct mt_parquet **parquet, struct mt_error *err)
{
	struct mt_parquet *new = calloc(1, sizeof(*new) + columns->count * sizeof(new->chunks[0]));

	if (!new)
		return mt_fail_memory(err);
	new->columns = columns;
	new->pages.out = out;
	for (size_t i = 0; i < columns->count; i++)
		new->chunks[i].type = columns->items[i].type;
	*parquet = new;
	return 0;
}

static void start_file(struct mt_parquet *parquet)
{
	if (!parquet->pages.offset)
		mt_page_writer_put(&parquet->pages, MAGIC, MAGIC_BYTES);
}

static bool put_row_group(struct mt_parquet *parquet)
{
	const struct mt_columns *columns = parquet->columns;
	const uint64_t bytes_before = parquet->pages.uncompressed_bytes;
	struct mt_thrift *footer = &parquet->row_groups;

	start_file(parquet);
	mt_thrift_begin(footer, MT_THRIFT_ELEMENT); /* RowGroup */
	mt_thrift_list(footer, 1, MT_THRIFT_STRUCT, columns->count);
	for (size_t i = 0; i < columns->count; i++) {
		if (!mt_page_writer_chunk(&parquet->pages, &parquet->chunks[i],
					  columns->items[i].name, footer))
			return false;
		mt_chunk_clear(&parquet->chunks[i]);
	}
	mt_thrift_i64(footer, 2, parquet->pages.uncompressed_bytes - bytes_before);
	mt_thrift_i64(footer, 3, parquet->rows);
	mt_thrift_end(footer);
	parquet->row_group_count++;
	parquet->written_rows += parquet->rows;
	parquet->rows = 0;
	return true;
}

bool mt_parquet_add(void *arg, const struct mt_row_batch *batch)
{
	struct mt_parquet *parquet = arg;
	size_t bytes = 0;

	for (size_t i = 0; i < parquet->columns->count; i++) {
		mt_chunk_add(&parquet->chunks[i], &batch->columns[i], batch->rows);
		bytes += mt_chunk_size(&parquet->chunks[i]);
	}
	parquet->rows += batch->rows;
	return (parquet->rows + MT_BATCH_ROWS <= MT_ROW_GROUP_ROWS &&
		bytes < ROW_GROUP_BYTES_MAX) ||
	       put_row_group(parquet);
}

static void put_schema_element(struct mt_thrift *footer, const struct mt_column *column)
{
	mt_thrift_begin(footer, MT_THRIFT_ELEMENT); /* SchemaElement */
	mt_thrift_i32(footer, 1, mt_parquet_physical_type(column->type));
	mt_thrift_i32(footer, 3, REPETITION_OPTIONAL);
	mt_thrift_string(footer, 4, column->name);
	if (column->type == MT_COLUMN_TEXT) {
		mt_thrift_i32(footer, 6, CONVERTED_UTF8);
		mt_thrift_begin(footer, 10); /* LogicalType */
		mt_thrift_begin(footer, 1); /* StringType */
		mt_thrift_end(footer);
		mt_thrift_end(footer);
	} else if (column->type == MT_COLUMN_U64) {
		mt_thrift_i32(footer, 6, CONVERTED_UINT_64);
		mt_thrift_begin(footer, 10); /* LogicalType */
		mt_thrift_begin(footer, 10); /* IntType */
		mt_thrift_i8(footer, 1, 64);
		mt_thrift_bool(footer, 2, false); /* is signed */
		mt_thrift_end(footer);
		mt_thrift_end(footer);
	}
	mt_thrift_end(footer);
}

static void put_file_metadata(struct mt_thrift *footer, const struct mt_parquet *parquet)
{
	const struct mt_columns *columns = parquet->columns;

	mt_thrift_begin(footer, MT_THRIFT_ELEMENT); /* FileMetaData */
	mt_thrift_i32(footer, 1, FORMAT_VERSION);
	mt_thrift_list(footer, 2, MT_THRIFT_STRUCT, 1 + columns->count);
	mt_thrift_begin(footer, MT_THRIFT_ELEMENT); /* the schema's root */
	mt_thrift_string(footer, 4, "schema");
	mt_thrift_i32(footer, 5, (uint32_t)columns->count);
	mt_thrift_end(footer);
	for (size_t i = 0; i < columns->count; i++)
		put_schema_element(footer, &columns->items[i]);
	mt_thrift_i64(footer, 3, parquet->written_rows);
	mt_thrift_list(footer, 4, MT_THRIFT_STRUCT, parquet->row_group_count);
	mt_thrift_append(footer, &parquet->row_groups);
	mt_thrift_string(footer, 6, "mlx5trace version " MT_VERSION);
	/* Readers trust a column's minimum and maximum only if its order is stated. */
	mt_thrift_list(footer, 7, MT_THRIFT_STRUCT, columns->count);
	for (size_t i = 0; i < columns->count; i++) {
		mt_thrift_begin(footer, MT_THRIFT_ELEMENT); /* ColumnOrder */
		mt_thrift_begin(footer, 1); /* TypeDefinedOrder */
		mt_thrift_end(footer);
		mt_thrift_end(footer);
	}
	mt_thrift_end(footer);
}

int mt_parquet_finish(struct mt_parquet *parquet, struct mt_error *err)
{
	struct mt_thrift footer = { 0 };
	uint8_t size[sizeof(uint32_t)];

	if (parquet->rows && !put_row_group(parquet))
		return mt_fail_memory(err);
	put_file_metadata(&footer, parquet);
	if (!footer.out_of_memory) {
		start_file(parquet);
		mt_put_le32(size, (uint32_t)footer.bytes.count);
		mt_page_writer_put(&parquet->pages, footer.bytes.items, footer.bytes.count);
		mt_page_writer_put(&parquet->pages, size, sizeof(size));
		mt_page_writer_put(&parquet->pages, MAGIC, MAGIC_BYTES);
	}
	free(footer.bytes.items);
	return footer.out_of_memory ? mt_fail_memory(err) : 0;
}

void mt_parquet_free(struct mt_parquet *parquet)
{
	if (!parquet)
		return;
	for (size_t i = 0; i < parquet->columns->count; i++)
		mt_chunk_free(&parquet->chunks[i]);
	mt_page_writer_free(&parquet->pages);
	free(parquet->row_groups.bytes.items);
	free(parquet);
}
