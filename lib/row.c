/* Fields by name, and rows from raw bytes. */
#include "lib/row.h"

#include <pthread.h>

#include "base/digits.h"

static const enum mt_table tables[] = {
	[MLX5TRACE_CQES] = MT_TABLE_CQE,
	[MLX5TRACE_WQES] = MT_TABLE_WQE,
	[MLX5TRACE_REQUESTS] = MT_TABLE_REQUEST,
};

static struct mt_columns all_columns[MT_TABLE_REQUEST + 1];

static void list_columns(void)
{
	struct mt_error never;

	for (size_t i = 0; i < MT_COUNT(tables); i++)
		mt_columns_choose(&all_columns[tables[i]], tables[i], "all", &never);
}

static const struct mt_columns *columns_of(enum mt_table table)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, list_columns);
	return &all_columns[table];
}

bool mt_lib_table(enum mlx5trace_records records, enum mt_table *table)
{
	if ((size_t)records >= MT_COUNT(tables))
		return false;
	*table = tables[records];
	return true;
}

int mt_lib_fail(int ret, const struct mt_error *err, struct mlx5trace_error *error)
{
	if (error)
		mt_copy_text(error->text, sizeof(error->text), err->text);
	return ret;
}

const char *mlx5trace_version(void)
{
	return MT_VERSION;
}

const char *mlx5trace_column_name(enum mlx5trace_records records, size_t nth)
{
	enum mt_table table;

	if (!mt_lib_table(records, &table) || nth >= columns_of(table)->count)
		return NULL;
	return columns_of(table)->items[nth].name;
}

static int get_value(const struct mlx5trace_row *row, const char *name, struct mt_value *value)
{
	const struct mt_columns *columns = columns_of(row->table);

	for (size_t i = 0; i < columns->count; i++) {
		int ret;

		if (strcmp(columns->items[i].name, name) != 0)
			continue;
		ret = mt_column_needs_peers(&columns->items[i]) ? row->settle_peers(row) : 0;
		if (ret)
			return ret;
		*value = mt_column_get(&columns->items[i], row->cells);
		return value->type == MT_VALUE_EMPTY ? -ENODATA : 0;
	}
	return -ENOENT;
}

static int get_number(const struct mlx5trace_row *row, const char *name, bool is_signed,
		      uint64_t *number)
{
	struct mt_value value;
	const int ret = get_value(row, name, &value);

	if (ret)
		return ret;
	if (value.type != MT_VALUE_UNSIGNED && value.type != MT_VALUE_SIGNED &&
	    value.type != MT_VALUE_HEX)
		return -EINVAL;
	if (value.number > INT64_MAX && is_signed != (value.type == MT_VALUE_SIGNED))
		return -ERANGE;
	*number = value.number;
	return 0;
}

int mlx5trace_get_u64(const struct mlx5trace_row *row, const char *column, uint64_t *value)
{
	return get_number(row, column, false, value);
}

int mlx5trace_get_i64(const struct mlx5trace_row *row, const char *column, int64_t *value)
{
	return get_number(row, column, true, (uint64_t *)value);
}

static int copy_bytes(struct mt_value value, char *text, size_t size)
{
	static const char digits[] = "0123456789abcdef";

	if (2 * (size_t)value.size >= size)
		return -ERANGE;
	for (uint32_t i = 0; i < value.size; i++) {
		*text++ = digits[value.bytes[i] >> 4];
		*text++ = digits[value.bytes[i] & 15];
	}
	*text = '\0';
	return 0;
}

int mlx5trace_get_text(const struct mlx5trace_row *row, const char *column, char *text, size_t size)
{
	char digits[MT_DIGITS_MAX + 1];
	const char *whole = digits;
	struct mt_value value;
	const int ret = get_value(row, column, &value);

	if (size)
		*text = '\0';
	if (ret)
		return ret;
	if (value.type == MT_VALUE_BYTES)
		return copy_bytes(value, text, size);
	if (value.type == MT_VALUE_UNSIGNED)
		*mt_put_u64(digits, value.number) = '\0';
	else if (value.type == MT_VALUE_SIGNED)
		*mt_put_i64(digits, (int64_t)value.number) = '\0';
	else if (value.type == MT_VALUE_HEX)
		*mt_put_hex(digits, value.number) = '\0';
	else
		whole = value.text;
	if (strlen(whole) >= size)
		return -ERANGE;
	memcpy(text, whole, strlen(whole) + 1);
	return 0;
}

int mlx5trace_decode_cqe(const void *bytes, size_t size, mlx5trace_visitor *visit, void *arg,
			 struct mlx5trace_error *error)
{
	static const struct mt_origin nowhere = { .run = 1, .rank = MT_NO_RANK };
	const struct mt_record record = { .origin = &nowhere,
					  .data = bytes,
					  .size = (uint32_t)size,
					  .number = MT_NO_NUMBER,
					  .kind = MT_CQE };
	struct mt_entry entry = { .host_ns = MT_NO_TIME,
				  .nic_ns = MT_NO_TIME,
				  .nic_error_ns = MT_NO_TIME,
				  .at_ns = MT_NO_TIME };
	struct mt_table_row cells;
	struct mt_error err;

	if (size != MT_CQE_BYTES && size != 2 * MT_CQE_BYTES)
		return mt_lib_fail(
			mt_fail(&err, EINVAL, "a CQE has 64 or 128 bytes, not %zu", size), &err,
			error);
	entry.record = &record;
	mt_entry_decode(&entry, &record, MT_QP_UNKNOWN);
	mt_row_of_entry(&cells, &entry);
	return visit(&(struct mlx5trace_row){ MT_TABLE_CQE, &cells, NULL }, arg);
}
