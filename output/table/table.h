/* The columns of the tables that decode prints, and their values. */
#ifndef MT_OUTPUT_TABLE_TABLE_H
#define MT_OUTPUT_TABLE_TABLE_H

#include "base/error.h"
#include "decode/join/join.h"

#define MT_COLUMNS_MAX 128
#define MT_VALUE_TEXT_BYTES 4096 /* longer text is cut */
#define MT_VALUE_BYTES_MAX (1 + MT_RECORD_BYTES_MAX)

enum mt_table {
	MT_TABLE_CQE,
	MT_TABLE_WQE,
	MT_TABLE_REQUEST,
	MT_TABLE_OBJECT,
	MT_TABLE_EVENT
};

enum mt_value_type {
	MT_VALUE_EMPTY, /* number is 0 */
	MT_VALUE_UNSIGNED,
	MT_VALUE_SIGNED, /* number is an int64_t */
	MT_VALUE_HEX,
	MT_VALUE_NAME, /* constant text of our own, under 32 bytes, that needs no quoting */
	MT_VALUE_TEXT, /* text from the input, in an origin or else in the row's scratch */
	MT_VALUE_BYTES,
};

struct mt_value {
	enum mt_value_type type;
	uint32_t size; /* of bytes */
	union {
		uint64_t number;
		const char *text;
		const uint8_t *bytes;
	};
};

/* One row of any table. A value that is text lasts until the row's next one is taken. */
struct mt_table_row {
	const struct mt_record *record; /* for a request: its posting, else its completion */
	const struct mt_entry *entry; /* NULL for a request */
	const struct mt_request *request; /* NULL for an entry */
	const struct mt_queue *queue; /* may be NULL */
	const struct mt_work *work; /* NULL unless something is posted */
	const struct mt_completion *completion; /* NULL unless something completes */
	/*
	 * A finished join of the same input, in which all peers are settled; or NULL. Set it once.
	 */
	const struct mt_join *peers;
	/* The column "fields" is the record's kind and data, as bytes. Set it once too. */
	bool fields_as_record;
	char scratch[MT_VALUE_BYTES_MAX];
};

/* What holds every value of a column, for formats that have types. */
enum mt_column_type {
	MT_COLUMN_INT, /* an int64_t */
	MT_COLUMN_U64, /* a uint64_t, whose top bit may be set */
	MT_COLUMN_TEXT,
	MT_COLUMN_BYTES,
};

struct mt_column {
	const char *name;
	/* NULL if the value is field's, as it stands in the device's bytes. */
	struct mt_value (*get)(struct mt_table_row *row);
	enum mt_column_type type;
	const char *help;
	const struct mt_field *field;
};

struct mt_column_list;

struct mt_columns {
	size_t count;
	struct mt_column items[MT_COLUMNS_MAX];
	struct mt_column_place {
		const struct mt_column_list *list; /* NULL for a field */
		uint8_t index; /* in that list */
		bool steady; /* its value depends on a row's origin and kind alone */
	} places[MT_COLUMNS_MAX];
};

const char *mt_table_name(enum mt_table table);
/*
 * list is names with commas between. Among them "default" and "all" stand for many; NULL is
 * "default".
 */
int mt_columns_choose(struct mt_columns *columns, enum mt_table table, const char *list,
		      struct mt_error *err);
/* Whether any table has a column of that name. */
bool mt_is_column(const char *name, size_t length);
/* Whether its values can be better with the peers of a row. */
bool mt_column_needs_peers(const struct mt_column *column);

/* Whether an entry is a row of that table. */
static inline bool mt_table_has(enum mt_table table, const struct mt_entry *entry)
{
	switch (entry->role) {
	case MT_COMPLETES:
		return table == MT_TABLE_CQE;
	case MT_POSTS:
		return table == MT_TABLE_WQE && entry->record->kind != MT_WIRE_MESSAGE;
	default:
		if (table == MT_TABLE_EVENT)
			return entry->record->kind == MT_WIRE_EVENT;
		return table == MT_TABLE_OBJECT && entry->record->kind != MT_WIRE_MESSAGE;
	}
}

static inline void mt_row_of_entry(struct mt_table_row *row, const struct mt_entry *entry)
{
	row->record = entry->record;
	row->entry = entry;
	row->request = NULL;
	row->queue = entry->queue;
	row->work = entry->role == MT_POSTS ? &entry->work : NULL;
	row->completion = entry->role == MT_COMPLETES ? &entry->completion : NULL;
}

static inline void mt_row_of_request(struct mt_table_row *row, const struct mt_request *request)
{
	row->record = request->posting ? request->posting : request->completing;
	row->entry = NULL;
	row->request = request;
	row->queue = request->queue;
	row->work = &request->work;
	row->completion = request->outcome == MT_COMPLETED ? request->completion : NULL;
}

static inline enum mt_value_type mt_field_value_type(const struct mt_field *field)
{
	if (field->style == MT_BYTES)
		return MT_VALUE_BYTES;
	return field->style == MT_HEX ? MT_VALUE_HEX : MT_VALUE_UNSIGNED;
}

static inline struct mt_value mt_field_value(const struct mt_field *field, const uint8_t *segment)
{
	if (field->style == MT_BYTES)
		return (struct mt_value){ MT_VALUE_BYTES, field->bytes,
					  .bytes = segment + field->at };
	return (struct mt_value){ mt_field_value_type(field),
				  .number = mt_field_get(field, segment) };
}

static inline struct mt_value mt_column_get(const struct mt_column *column,
					    struct mt_table_row *row)
{
	const struct mt_record *record = row->record;
	const struct mt_field *field = column->field;
	const struct mt_entry *entry = row->entry;

	if (column->get)
		return column->get(row);
	if (record->kind == MT_CQE && mt_field_valid(field, entry->completion.traits))
		return mt_field_value(field, mt_cqe_half(record->data, record->size));
	if (entry->layout.at[field->segment] != MT_NO_SEGMENT &&
	    mt_field_valid(field, entry->work.traits))
		return mt_field_value(field, record->data + entry->layout.at[field->segment]);
	return (struct mt_value){ MT_VALUE_EMPTY };
}

#endif
