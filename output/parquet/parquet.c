/* Field numbers and enumerations are those of the format's parquet.thrift. */
#include "output/parquet/parquet.h"

#include "output/parquet/pages.h"

#define MAGIC "PAR1"
#define MAGIC_BYTES 4
#define FORMAT_VERSION 1
#define REPETITION_OPTIONAL 1
/* A row group also ends when it takes this much memory. */
#define ROW_GROUP_BYTES_MAX (28 << 20)

enum converted_type {
	CONVERTED_UTF8 = 0,
	CONVERTED_UINT_64 = 14
};

struct row_group {
	uint32_t rows;
	struct mt_chunk chunks[MT_COLUMNS_MAX];
};

struct mt_parquet {
	struct mt_out *out;
	const struct mt_columns *columns;
	struct mt_pool *pool;
	struct mt_row_batch batch;
	/* With a pool, one group is filled while the other is encoded. */
	struct row_group groups[2], *filling;
	struct mt_task task; /* all that follows is the task's while it runs */
	struct row_group *encoding;
	struct mt_page_writer pages;
	struct mt_thrift row_groups;
	size_t row_group_count;
	uint64_t encoded_rows;
};

static void encode_row_group(struct mt_task *task)
{
	struct mt_parquet *parquet = MT_CONTAINER(task, struct mt_parquet, task);
	const struct mt_columns *columns = parquet->columns;
	const uint64_t bytes_before = parquet->pages.uncompressed_bytes;
	struct mt_thrift *footer = &parquet->row_groups;
	struct row_group *group = parquet->encoding;

	mt_thrift_begin(footer, MT_THRIFT_ELEMENT); /* RowGroup */
	mt_thrift_list(footer, 1, MT_THRIFT_STRUCT, columns->count);
	for (size_t i = 0; i < columns->count; i++) {
		if (!mt_page_writer_chunk(&parquet->pages, &group->chunks[i],
					  columns->items[i].name, group->rows, footer)) {
			parquet->pages.out_of_memory = true;
			return;
		}
		mt_chunk_clear(&group->chunks[i]);
	}
	mt_thrift_i64(footer, 2, parquet->pages.uncompressed_bytes - bytes_before);
	mt_thrift_i64(footer, 3, group->rows);
	mt_thrift_end(footer);
	parquet->row_group_count++;
	parquet->encoded_rows += group->rows;
	group->rows = 0;
}

int mt_parquet_new(struct mt_out *out, const struct mt_columns *columns, struct mt_pool *pool,
		   struct mt_parquet **parquet, struct mt_error *err)
{
	struct mt_parquet *new = calloc(1, sizeof(*new));

	if (!new)
		return mt_fail_memory(err);
	new->out = out;
	new->columns = columns;
	new->pool = pool;
	new->filling = new->groups;
	new->task.run = encode_row_group;
	mt_page_writer_put(&new->pages, MAGIC, MAGIC_BYTES);
	for (size_t i = 0; i < columns->count; i++)
		new->groups[0].chunks[i].type = new->groups[1].chunks[i].type =
			columns->items[i].type;
	*parquet = new;
	return 0;
}

static int write_encoded(struct mt_parquet *parquet, struct mt_error *err)
{
	mt_pool_help(parquet->pool, &parquet->task);
	if (parquet->pages.out_of_memory)
		return mt_fail_memory(err);
	mt_out_bytes(parquet->out, parquet->pages.bytes.items, parquet->pages.bytes.count);
	parquet->pages.bytes.count = 0;
	return mt_out_check(parquet->out, err);
}

static int end_row_group(struct mt_parquet *parquet, struct mt_error *err)
{
	const int ret = write_encoded(parquet, err);

	if (ret)
		return ret;
	parquet->encoding = parquet->filling;
	if (parquet->pool)
		parquet->filling = &parquet->groups[parquet->encoding == parquet->groups];
	mt_pool_submit(parquet->pool, &parquet->task);
	return 0;
}

int mt_parquet_add(struct mt_parquet *parquet, struct mt_batcher *batcher, struct mt_error *err)
{
	struct row_group *group = parquet->filling;
	struct mt_row_batch *batch = &parquet->batch;
	const int ret = mt_batcher_take(batcher, batch, err);
	size_t bytes = 0;

	if (ret)
		return ret;
	for (size_t i = 0; i < parquet->columns->count; i++) {
		mt_chunk_add(&group->chunks[i], group->rows, &batch->columns[i], batch->rows);
		bytes += mt_chunk_size(&group->chunks[i]);
	}
	group->rows += batch->rows;
	if (group->rows + MT_BATCH_ROWS <= MT_ROW_GROUP_ROWS && bytes < ROW_GROUP_BYTES_MAX)
		return 0;
	return end_row_group(parquet, err);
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
	mt_thrift_i64(footer, 3, parquet->encoded_rows);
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
	int ret = parquet->filling->rows ? end_row_group(parquet, err) : 0;

	if (!ret)
		ret = write_encoded(parquet, err);
	if (ret)
		return ret;
	put_file_metadata(&footer, parquet);
	if (!footer.out_of_memory) {
		mt_put_le32(size, (uint32_t)footer.bytes.count);
		mt_out_bytes(parquet->out, footer.bytes.items, footer.bytes.count);
		mt_out_bytes(parquet->out, size, sizeof(size));
		mt_out_bytes(parquet->out, MAGIC, MAGIC_BYTES);
	}
	free(footer.bytes.items);
	return footer.out_of_memory ? mt_fail_memory(err) : 0;
}

void mt_parquet_free(struct mt_parquet *parquet)
{
	if (!parquet)
		return;
	mt_pool_wait(parquet->pool, &parquet->task);
	for (size_t group = 0; group < MT_COUNT(parquet->groups); group++)
		for (size_t i = 0; i < parquet->columns->count; i++)
			mt_chunk_free(&parquet->groups[group].chunks[i]);
	mt_row_batch_free(&parquet->batch);
	mt_page_writer_free(&parquet->pages);
	free(parquet->row_groups.bytes.items);
	free(parquet);
}
