#include "output/table/rows.h"

#include "base/digits.h"
#include "base/escape.h"
#include "output/object.h"

/* Room for any value that is not text or bytes, and what stands around it. */
#define CELL_BYTES (MT_DIGITS_MAX + 8)

static inline bool is_short(struct mt_value value)
{
	return value.type < MT_VALUE_TEXT;
}

static inline char *put_short(char *at, struct mt_value value)
{
	switch (value.type) {
	case MT_VALUE_UNSIGNED:
		return mt_put_u64(at, value.number);
	case MT_VALUE_SIGNED:
		return mt_put_i64(at, (int64_t)value.number);
	case MT_VALUE_HEX:
		return mt_put_hex(at, value.number);
	case MT_VALUE_NAME:
		return stpcpy(at, value.text);
	default:
		return at;
	}
}

void mt_out_value(struct mt_out *out, struct mt_value value)
{
	if (is_short(value))
		mt_out_to(out, put_short(mt_out_room(out, CELL_BYTES), value));
	else if (value.type == MT_VALUE_TEXT)
		mt_out_text(out, value.text);
	else
		mt_out_hex_bytes(out, value.bytes, value.size);
}

void mt_csv_header(struct mt_out *out, const struct mt_columns *columns)
{
	for (size_t i = 0; i < columns->count; i++)
		mt_out_printf(out, "%s%c", columns->items[i].name,
			      i + 1 < columns->count ? ',' : '\n');
}

/* Each cell is followed by a comma, which is left in the buffer. */
static void put_cells(struct mt_out *out, const struct mt_columns *columns, size_t from, size_t to,
		      struct mt_table_row *row)
{
	const size_t room = (to - from) * CELL_BYTES;
	char *at = mt_out_room(out, room);

	for (size_t i = from; i < to; i++) {
		const struct mt_value value = mt_column_get(&columns->items[i], row);

		if (value.type == MT_VALUE_EMPTY) {
			/* Readers take an empty line for no row at all. */
			if (columns->count == 1)
				at = stpcpy(at, "\"\"");
		} else if (mt_likely(is_short(value))) {
			at = put_short(at, value);
		} else {
			mt_out_to(out, at);
			if (value.type == MT_VALUE_TEXT)
				mt_out_csv_cell(out, value.text);
			else
				mt_out_hex_bytes(out, value.bytes, value.size);
			at = mt_out_room(out, room);
		}
		*at++ = ',';
	}
	mt_out_to(out, at);
}

static void put_new_tail(struct mt_out *out, const struct mt_columns *columns,
			 struct mt_table_row *row, struct mt_csv_tail *tail)
{
	const uint64_t start = out->drained_bytes + out->used;

	put_cells(out, columns, columns->steady_from, columns->count, row);
	tail->size = out->drained_bytes + out->used - start;
	tail->kind = row->record->kind;
	tail->origin =
		tail->size <= MT_MIN(sizeof(tail->text), out->used) ? row->record->origin : NULL;
	if (tail->origin)
		memcpy(tail->text, out->buffer + out->used - tail->size, tail->size);
}

void mt_csv_row(struct mt_out *out, const struct mt_columns *columns, struct mt_table_row *row,
		struct mt_csv_tail *tail)
{
	put_cells(out, columns, 0, columns->steady_from, row);
	if (tail->origin != row->record->origin || tail->kind != row->record->kind) {
		put_new_tail(out, columns, row, tail);
	} else if (tail->size) {
		memcpy(mt_out_room(out, sizeof(tail->text)), tail->text, sizeof(tail->text));
		out->used += tail->size;
	}
	out->buffer[out->used - 1] = '\n';
}

static void put_json_value(struct mt_out *out, struct mt_value value)
{
	const bool quoted = value.type != MT_VALUE_UNSIGNED && value.type != MT_VALUE_SIGNED;

	if (value.type == MT_VALUE_EMPTY) {
		mt_out_bytes(out, "null", 4);
	} else if (value.type == MT_VALUE_TEXT) {
		mt_out_json_string(out, value.text);
	} else {
		if (quoted)
			mt_out_char(out, '"');
		mt_out_value(out, value);
		if (quoted)
			mt_out_char(out, '"');
	}
}

static void put_json_key(struct mt_out *out, char before, const char *name)
{
	char *at = mt_out_room(out, 2 * CELL_BYTES);

	*at++ = before;
	*at++ = '"';
	mt_out_to(out, stpcpy(stpcpy(at, name), "\":"));
}

static void put_json_members(struct mt_out *out, char before, struct mt_table_row *row)
{
	const struct mt_member *member = mt_schema_of(row->record->kind)->members;
	union mt_object_data data;

	mt_record_get(row->record, &data, sizeof(data));
	for (; member->name; member++, before = ',') {
		put_json_key(out, before, member->name);
		put_json_value(out,
			       mt_member_value(member, &data, row->scratch, sizeof(row->scratch)));
	}
}

void mt_jsonl_row(struct mt_out *out, const struct mt_columns *columns, struct mt_table_row *row)
{
	const bool object = row->entry && row->entry->role == MT_OTHER;

	for (size_t i = 0; i < columns->count; i++) {
		const struct mt_column *column = &columns->items[i];

		if (object && !strcmp(column->name, "fields")) {
			put_json_members(out, i ? ',' : '{', row);
			continue;
		}
		put_json_key(out, i ? ',' : '{', column->name);
		put_json_value(out, mt_column_get(column, row));
	}
	mt_out_bytes(out, "}\n", 2);
}
