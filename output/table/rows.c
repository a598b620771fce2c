/*
 * Most columns have one value throughout a batch. Their text is made once, and with the commas or
 * keys around it, it forms the fixed text between the columns that vary. Those are turned into text
 * a column at a time, for a slice of rows that fits the cache, and then the rows are put together.
 */
#include "output/table/rows.h"

#include "base/arch.h"
#include "output/object.h"
#include "output/table/numbers.h"
#include "output/table/value.h"

#define TEXTS_KEPT 251

/* A column that varies, and the fixed text up to the next. */
struct part {
	const char *buffer; /* that its cells are in: its digits, or the formatter's texts */
	struct mt_text_range after;
	struct mt_text_range cells[MT_SLICE_ROWS];
	size_t column;
	struct mt_digits digits;
};

struct mt_row_formatter {
	const struct mt_columns *columns;
	bool json;
	bool out_of_memory;
	size_t members_column; /* whose value is a record, with a key for each member; or SIZE_MAX
				*/
	const char *empty; /* the text of an empty cell */
	struct mt_number_style style;
	MT_VEC(char) rows;
	/* The rest is for one batch. */
	MT_VEC(char) texts; /* the empty cell, the fixed text, and cells that are not numbers */
	struct mt_text_range start; /* the fixed text before the first part */
	size_t fixed_bytes; /* in a row */
	struct kept_text {
		const char *address;
		struct mt_text_range text;
	} kept[TEXTS_KEPT];
	struct mt_out value; /* has no file: it holds one value on its way to texts */
	size_t part_count;
	struct part parts[];
};

_Static_assert(MT_VALUE_BYTES_MAX * sizeof("\\u0000") < MT_OUT_BYTES, "a value must fit");

void mt_csv_header(struct mt_out *out, const struct mt_columns *columns)
{
	for (size_t i = 0; i < columns->count; i++)
		mt_out_printf(out, "%s%c", columns->items[i].name,
			      i + 1 < columns->count ? ',' : '\n');
}

struct mt_row_formatter *mt_row_formatter_new(const struct mt_columns *columns,
					      enum mt_row_syntax syntax)
{
	struct mt_row_formatter *formatter =
		calloc(1, sizeof(*formatter) + columns->count * sizeof(struct part));

	if (!formatter)
		return NULL;
	formatter->columns = columns;
	formatter->json = syntax == MT_ROWS_JSONL;
	/* Readers of CSV take an empty line for no row at all. */
	formatter->empty = formatter->json ? "null" : columns->count == 1 ? "\"\"" : "";
	formatter->style = (struct mt_number_style){ formatter->json, mt_use_avx2(),
						     (uint32_t)strlen(formatter->empty) };
	formatter->members_column = SIZE_MAX;
	for (size_t i = 0; formatter->json && i < columns->count; i++)
		if (!strcmp(columns->items[i].name, "fields"))
			formatter->members_column = i;
	mt_out_init(&formatter->value, -1, "a value");
	return formatter;
}

static void add_bytes(struct mt_row_formatter *formatter, const char *bytes, size_t size)
{
	if (!mt_vec_reserve(&formatter->texts, formatter->texts.count + size + MT_STEP_BYTES)) {
		formatter->out_of_memory = true;
		return;
	}
	memcpy(formatter->texts.items + formatter->texts.count, bytes, size);
	formatter->texts.count += size;
}

static void add_str(struct mt_row_formatter *formatter, const char *text)
{
	add_bytes(formatter, text, strlen(text));
}

static void add_key(struct mt_row_formatter *formatter, const char *name)
{
	add_str(formatter, "\"");
	add_str(formatter, name);
	add_str(formatter, "\":");
}

static void add_value(struct mt_row_formatter *formatter, struct mt_value value)
{
	struct mt_out *out = &formatter->value;

	out->used = 0;
	if (value.type == MT_VALUE_EMPTY)
		mt_out_str(out, formatter->empty);
	else if (formatter->json)
		mt_out_json_value(out, value);
	else
		mt_out_csv_value(out, value);
	add_bytes(formatter, out->buffer, out->used);
}

static void add_members(struct mt_row_formatter *formatter, struct mt_value value)
{
	const struct mt_record record = { .kind = value.bytes[0],
					  .data = value.bytes + 1,
					  .size = value.size - 1 };
	const struct mt_member *first = mt_schema_of(record.kind)->members;
	char scratch[MT_VALUE_TEXT_BYTES];
	union mt_object_data data;

	mt_record_get(&record, &data, sizeof(data));
	for (const struct mt_member *member = first; member->name; member++) {
		add_str(formatter, member == first ? "" : ",");
		add_key(formatter, member->name);
		add_value(formatter, mt_member_value(member, &data, scratch, sizeof(scratch)));
	}
}

static void add_cell(struct mt_row_formatter *formatter, size_t column, struct mt_value value)
{
	if (column == formatter->members_column)
		add_members(formatter, value);
	else
		add_value(formatter, value);
}

static struct mt_text_range texts_since(const struct mt_row_formatter *formatter, size_t start)
{
	return (struct mt_text_range){ (uint32_t)start,
				       (uint32_t)(formatter->texts.count - start) };
}

/* Makes the parts and the fixed text. */
static void plan_batch(struct mt_row_formatter *formatter, const struct mt_row_batch *batch)
{
	struct mt_text_range *fixed = &formatter->start;
	size_t start;

	memset(formatter->kept, 0, sizeof(formatter->kept));
	formatter->texts.count = formatter->part_count = 0;
	add_str(formatter, formatter->empty);
	start = formatter->texts.count;
	for (size_t i = 0; i < formatter->columns->count; i++) {
		struct part *part = &formatter->parts[formatter->part_count];

		add_str(formatter, i ? "," : formatter->json ? "{" : "");
		if (formatter->json && i != formatter->members_column)
			add_key(formatter, formatter->columns->items[i].name);
		if (!batch->columns[i].cells) {
			add_cell(formatter, i,
				 mt_cell_value(batch->columns[i].first_type,
					       batch->columns[i].first));
			continue;
		}
		*fixed = texts_since(formatter, start);
		fixed = &part->after;
		start = formatter->texts.count;
		part->column = i;
		memcpy(part->digits.bytes, formatter->empty, formatter->style.empty_size);
		formatter->part_count++;
	}
	add_str(formatter, formatter->json ? "}\n" : "\n");
	*fixed = texts_since(formatter, start);
	formatter->fixed_bytes = formatter->texts.count;
}

/* Within a batch, one address means one text. Returns no less than the cells' bytes. */
static size_t format_texts(struct mt_row_formatter *formatter, struct part *part,
			   const struct mt_slice *slice)
{
	size_t bytes = MT_SLICE_ROWS * formatter->style.empty_size;

	mt_set_empty_cells(part->cells, slice->present, formatter->style.empty_size);
	for (uint64_t present = slice->present; present;) {
		const uint32_t row = mt_next_present(&present);
		const union mt_cell cell = slice->values[row];
		struct kept_text *kept = &formatter->kept[(uint32_t)cell.number % TEXTS_KEPT];

		if (mt_unlikely(kept->address != cell.text)) {
			const size_t start = formatter->texts.count;

			add_cell(formatter, part->column, mt_cell_value(slice->types[row], cell));
			*kept = (struct kept_text){ cell.text, texts_since(formatter, start) };
		}
		part->cells[row] = kept->text;
		bytes += kept->text.size;
	}
	return bytes;
}

/* Returns no less than the bytes of its cells. */
static size_t format_cells(struct mt_row_formatter *formatter, struct part *part,
			   const struct mt_cells *cells, uint32_t first_row, uint32_t count)
{
	const struct mt_slice slice = mt_slice_of(cells, first_row, count);

	part->buffer = NULL;
	if (!slice.present || mt_slice_type(&slice) >= MT_VALUE_NAME)
		return format_texts(formatter, part, &slice);
	part->buffer = part->digits.bytes;
	mt_format_numbers(&slice, &formatter->style, &part->digits, part->cells);
	return count * MT_NUMBER_BYTES_MAX;
}

/* One load and one store where vectors are that wide; memcpy() would not use them. */
typedef char step_t __attribute__((vector_size(MT_STEP_BYTES), aligned(1), may_alias));

static inline __attribute__((always_inline)) char *copy_text(char *at, const char *buffer,
							     struct mt_text_range text)
{
	const char *from = buffer + text.at;

	*(step_t *)at = *(const step_t *)from;
	for (size_t done = MT_STEP_BYTES; mt_unlikely(done < text.size); done += MT_STEP_BYTES)
		*(step_t *)(at + done) = *(const step_t *)(from + done);
	return at + text.size;
}

static inline __attribute__((always_inline)) char *
put_rows(const struct mt_row_formatter *formatter, char *at, uint32_t count)
{
	const struct part *const end = formatter->parts + formatter->part_count;
	const char *const texts = formatter->texts.items;
	const struct mt_text_range start = formatter->start;

	for (uint32_t row = 0; row < count; row++) {
		at = copy_text(at, texts, start);
		for (const struct part *part = formatter->parts; part < end; part++) {
			at = copy_text(at, part->buffer, part->cells[row]);
			at = copy_text(at, texts, part->after);
		}
	}
	return at;
}

#if MT_AVX2
MT_TARGET_AVX2
#endif
static char *put_rows_avx2(const struct mt_row_formatter *formatter, char *at, uint32_t count)
{
	return put_rows(formatter, at, count);
}

static void format_slice(struct mt_row_formatter *formatter, const struct mt_row_batch *batch,
			 uint32_t first_row, uint32_t count)
{
	struct part *const end = formatter->parts + formatter->part_count;
	size_t bytes = count * formatter->fixed_bytes + MT_STEP_BYTES;
	char *at;

	for (struct part *part = formatter->parts; part < end; part++)
		bytes += format_cells(formatter, part, batch->columns[part->column].cells,
				      first_row, count);
	/* Only now can texts move no more. */
	for (struct part *part = formatter->parts; part < end; part++)
		if (!part->buffer)
			part->buffer = formatter->texts.items;
	if (!mt_vec_reserve(&formatter->rows, formatter->rows.count + bytes))
		formatter->out_of_memory = true;
	if (formatter->out_of_memory)
		return;
	at = formatter->rows.items + formatter->rows.count;
	at = formatter->style.use_avx2 ? put_rows_avx2(formatter, at, count) :
					 put_rows(formatter, at, count);
	formatter->rows.count = (size_t)(at - formatter->rows.items);
}

const char *mt_format_rows(struct mt_row_formatter *formatter, const struct mt_row_batch *batch,
			   size_t *size)
{
	plan_batch(formatter, batch);
	formatter->rows.count = 0;
	for (uint32_t row = 0; row < batch->rows; row += MT_SLICE_ROWS)
		format_slice(formatter, batch, row, MT_MIN(MT_SLICE_ROWS, batch->rows - row));
	*size = formatter->rows.count;
	return formatter->out_of_memory ? NULL : formatter->rows.items;
}

void mt_row_formatter_free(struct mt_row_formatter *formatter)
{
	if (!formatter)
		return;
	free(formatter->rows.items);
	free(formatter->texts.items);
	free(formatter);
}
