#include "output/table/batch.h"

#include "output/table/columns.h"

/* A batch also ends when it has copied this much text and bytes. */
#define COPIED_BYTES_MAX (256 << 10)
#define LISTS_MAX 8

/* The columns that are wanted from one list, as bits. */
struct list_getter {
	const struct mt_column_list *list;
	uint32_t wanted, unsteady;
	struct mt_cells *cells; /* for each of the list; those not wanted are never touched */
};

/* A field as some bits of 8 big-endian bytes. Those lie within its segment, which has at least 16.
 */
struct field_getter {
	const struct mt_field *field;
	struct mt_cells *cells;
	uint64_t mask;
	uint32_t needs;
	uint8_t segment, at, shift;
	uint8_t type; /* enum mt_value_type */
};

struct mt_batcher {
	const struct mt_columns *columns;
	uint32_t rows;
	/* Of all its rows, or NULL if they differ. Until then, only the first has steady columns.
	 */
	const struct mt_origin *origin;
	uint8_t kind;
	char *copies, *copies_end;
	size_t copies_bytes;
	size_t list_count;
	struct list_getter lists[LISTS_MAX];
	/* Most fields are valid in no row. Those that the traits seen so far allow come first. */
	uint32_t seen_traits;
	size_t field_count, possible_fields;
	struct field_getter fields[MT_COLUMNS_MAX];
	struct mt_cells *cells[MT_COLUMNS_MAX]; /* by column */
};

static struct mt_cells *want_computed(struct mt_batcher *batcher,
				      const struct mt_column_place *place)
{
	struct list_getter *getter = batcher->lists;

	while (getter->list && getter->list != place->list)
		getter++;
	if (!getter->list) {
		getter->list = place->list;
		getter->cells = calloc(place->list->count, sizeof(*getter->cells));
		batcher->list_count++;
	}
	getter->wanted |= 1U << place->index;
	getter->unsteady |= (uint32_t)!place->steady << place->index;
	return getter->cells ? &getter->cells[place->index] : NULL;
}

static struct mt_cells *want_field(struct mt_batcher *batcher, const struct mt_field *field)
{
	struct field_getter *getter = &batcher->fields[batcher->field_count++];
	const unsigned int end = field->at + field->bytes, at = MT_MAX(end, 8) - 8;
	const unsigned int bits = field->bits ? field->bits : MT_MIN(field->bytes, 8) * 8;

	*getter = (struct field_getter){
		.field = field,
		.cells = calloc(1, sizeof(*getter->cells)),
		.mask = UINT64_MAX >> (64 - bits),
		.needs = field->needs,
		.segment = (uint8_t)field->segment,
		.at = (uint8_t)at,
		.shift = (uint8_t)((at + 8 - end) * 8 + field->shift),
		.type = (uint8_t)mt_field_value_type(field),
	};
	return getter->cells;
}

static void see_traits(struct mt_batcher *batcher, uint32_t traits)
{
	batcher->seen_traits |= traits;
	for (size_t i = batcher->possible_fields; i < batcher->field_count; i++) {
		const struct field_getter getter = batcher->fields[i];

		if (!mt_field_valid(getter.field, batcher->seen_traits))
			continue;
		batcher->fields[i] = batcher->fields[batcher->possible_fields];
		batcher->fields[batcher->possible_fields++] = getter;
	}
}

int mt_batcher_new(const struct mt_columns *columns, struct mt_batcher **result,
		   struct mt_error *err)
{
	struct mt_batcher *batcher = calloc(1, sizeof(*batcher));
	bool allocated = true;

	if (!batcher)
		return mt_fail_memory(err);
	batcher->columns = columns;
	batcher->copies_bytes = COPIED_BYTES_MAX;
	for (size_t i = 0; i < columns->count && allocated; i++) {
		const struct mt_column *column = &columns->items[i];

		batcher->cells[i] = column->get ? want_computed(batcher, &columns->places[i]) :
						  want_field(batcher, column->field);
		allocated = batcher->cells[i];
		if (column->type == MT_COLUMN_TEXT || column->type == MT_COLUMN_BYTES)
			batcher->copies_bytes += sizeof(uint32_t) + MT_VALUE_BYTES_MAX;
	}
	batcher->copies_end = batcher->copies = malloc(batcher->copies_bytes);
	if (!allocated || !batcher->copies) {
		mt_batcher_free(batcher);
		return mt_fail_memory(err);
	}
	see_traits(batcher, 0);
	*result = batcher;
	return 0;
}

/* There is no branch on whether it is valid, which mixed traffic would mispredict. */
static inline void get_number(const struct field_getter *getter, const uint8_t *segment, bool valid,
			      size_t at_row)
{
	const uint64_t number = mt_be64(segment + getter->at) >> getter->shift & getter->mask;
	struct mt_cells *cells = getter->cells;

	cells->values[at_row].number = number;
	cells->types[at_row] = (uint8_t)(getter->type * valid);
}

/* A CQE's fields are all numbers. */
static void get_cqe_fields(struct mt_batcher *batcher, const struct mt_table_row *row)
{
	const uint32_t traits = row->entry->completion.traits;
	const uint8_t *cqe = mt_cqe_half(row->record->data, row->record->size);
	const struct field_getter *getter = batcher->fields, *end;
	const size_t at_row = batcher->rows;

	if (mt_unlikely(traits & ~batcher->seen_traits))
		see_traits(batcher, traits);
	for (end = getter + batcher->possible_fields; getter < end; getter++)
		get_number(getter, cqe, !(getter->needs & ~traits), at_row);
}

/* Other entries than WQEs have no segments, and so get empty cells. */
static void get_wqe_fields(struct mt_batcher *batcher, const struct mt_table_row *row)
{
	const uint32_t traits = row->work ? row->work->traits : 0;
	const struct field_getter *getter = batcher->fields, *end;
	const size_t at_row = batcher->rows;

	if (mt_unlikely(traits & ~batcher->seen_traits))
		see_traits(batcher, traits);
	for (end = getter + batcher->possible_fields; getter < end; getter++) {
		const uint16_t at = row->entry->layout.at[getter->segment];
		struct mt_value value = { MT_VALUE_EMPTY };

		if (at != MT_NO_SEGMENT && !(getter->needs & ~traits)) {
			if (mt_likely(getter->type != MT_VALUE_BYTES)) {
				get_number(getter, row->record->data + at, true, at_row);
				continue;
			}
			value = mt_field_value(getter->field, row->record->data + at);
		}
		mt_cell_set(getter->cells, at_row, value, row, &batcher->copies_end);
	}
}

static void repeat_steady_cells(struct mt_batcher *batcher)
{
	for (size_t i = 0; i < batcher->columns->count; i++) {
		struct mt_cells *cells = batcher->cells[i];

		if (!batcher->columns->places[i].steady)
			continue;
		for (uint32_t row = 1; row < batcher->rows; row++)
			cells->values[row] = cells->values[0];
		memset(cells->types, cells->types[0], batcher->rows);
	}
}

bool mt_batcher_add(struct mt_batcher *batcher, struct mt_table_row *row)
{
	const struct mt_record *record = row->record;
	const bool steady = record->origin == batcher->origin && record->kind == batcher->kind;

	if (mt_unlikely(!batcher->rows)) {
		batcher->origin = record->origin;
		batcher->kind = record->kind;
	} else if (!steady && batcher->origin) {
		repeat_steady_cells(batcher);
		batcher->origin = NULL;
	}
	for (size_t i = 0; i < batcher->list_count; i++) {
		const struct list_getter *getter = &batcher->lists[i];
		const uint32_t wanted = steady ? getter->unsteady : getter->wanted;

		if (wanted)
			getter->list->get(row, wanted, getter->cells, batcher->rows,
					  &batcher->copies_end);
	}
	if (batcher->field_count && record->kind == MT_CQE)
		get_cqe_fields(batcher, row);
	else if (batcher->field_count)
		get_wqe_fields(batcher, row);
	return ++batcher->rows == MT_BATCH_ROWS ||
	       batcher->copies_end >= batcher->copies + COPIED_BYTES_MAX;
}

uint32_t mt_batcher_rows(const struct mt_batcher *batcher)
{
	return batcher->rows;
}

static bool varies(const struct mt_cells *cells, uint32_t rows)
{
	if (memcmp(cells->types, cells->types + 1, rows - 1) != 0)
		return true;
	return cells->types[0] != MT_VALUE_EMPTY &&
	       memcmp(cells->values, cells->values + 1, (rows - 1) * sizeof(*cells->values)) != 0;
}

static void take_column(const struct mt_batcher *batcher, size_t index, struct mt_row_batch *batch)
{
	const struct mt_cells *cells = batcher->cells[index];
	const bool steady = batcher->origin && batcher->columns->places[index].steady;
	struct mt_cells *copy = &batch->cells[index];

	batch->columns[index] =
		(struct mt_row_batch_column){ cells->values[0], cells->types[0], NULL };
	if (steady || !varies(cells, batcher->rows))
		return;
	memcpy(copy->values, cells->values, batcher->rows * sizeof(*cells->values));
	memcpy(copy->types, cells->types, batcher->rows);
	batch->columns[index].cells = copy;
}

int mt_batcher_take(struct mt_batcher *batcher, struct mt_row_batch *batch, struct mt_error *err)
{
	char *spare;

	if (!batch->copies)
		batch->copies = malloc(batcher->copies_bytes);
	if (!batch->cells)
		batch->cells = calloc(batcher->columns->count, sizeof(*batch->cells));
	if (!batch->copies || !batch->cells)
		return mt_fail_memory(err);
	for (size_t i = 0; i < batcher->columns->count; i++)
		take_column(batcher, i, batch);
	batch->rows = batcher->rows;
	spare = batch->copies;
	batch->copies = batcher->copies;
	batcher->copies = spare;
	batcher->copies_end = batcher->copies;
	batcher->rows = 0;
	batcher->origin = NULL;
	return 0;
}

void mt_batcher_free(struct mt_batcher *batcher)
{
	if (!batcher)
		return;
	for (size_t i = 0; i < batcher->list_count; i++)
		free(batcher->lists[i].cells);
	for (size_t i = 0; i < batcher->field_count; i++)
		free(batcher->fields[i].cells);
	free(batcher->copies);
	free(batcher);
}

void mt_row_batch_free(struct mt_row_batch *batch)
{
	free(batch->cells);
	free(batch->copies);
}
