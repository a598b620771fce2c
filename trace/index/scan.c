#include "trace/index/scan.h"

#include "trace/schema.h"
#include "trace/unpacker.h"

#define BATCH_ROWS 128
#define NO_COLUMN UINT16_MAX

union narrow_row {
	struct {
		uint64_t host_step;
		uint64_t stamp; /* of a CQE */
		union mt_ring_fields fields;
	};
	uint8_t bytes[2 * MT_TILE_BYTES];
};

#define NARROW_BYTES sizeof(union narrow_row)
#define FIELD(name) offsetof(union narrow_row, fields.name)

typedef uint8_t stamp_bytes __attribute__((vector_size(sizeof(uint64_t))));

struct narrow_group {
	union narrow_row batch[BATCH_ROWS];
	union narrow_row kept; /* a mask of what a last row keeps */
	uint32_t taken, height;
	uint16_t from[NARROW_BYTES]; /* where each byte is in a whole row, or NO_COLUMN */
	uint8_t mask[NARROW_BYTES / 8];
	uint32_t column_count;
	const uint8_t *columns[NARROW_BYTES]; /* those that the block stores */
};

/* Made so that all kinds of entry take the same steps, with no branch to mispredict. */
struct narrow_stream {
	union mt_ring_fields last;
	uint64_t last_stamp;
	struct narrow_group *group; /* NULL unless its records have device bytes */
	uint64_t *timestamp; /* its origin's */
	uint16_t *next_index; /* its leader's, or else no_index */
	struct mt_ring_key key;
	uint16_t index_mask, no_index;
};

struct mt_column_scan {
	struct mt_origins origins;
	struct mt_unpacker *unpacker;
	struct mt_indexer *indexer;
	MT_VEC(struct narrow_group) groups;
	MT_VEC(struct narrow_stream) streams;
};

struct mt_column_scan *mt_column_scan_new(void)
{
	struct mt_column_scan *scanner = calloc(1, sizeof(*scanner));

	if (!scanner)
		return NULL;
	scanner->unpacker = mt_unpacker_new();
	scanner->indexer = mt_indexer_new();
	if (scanner->unpacker && scanner->indexer)
		return scanner;
	mt_column_scan_free(scanner);
	return NULL;
}

void mt_column_scan_free(struct mt_column_scan *scanner)
{
	if (!scanner)
		return;
	mt_indexer_free(scanner->indexer);
	mt_unpacker_free(scanner->unpacker);
	mt_origins_free(&scanner->origins);
	free(scanner->groups.items);
	free(scanner->streams.items);
	free(scanner);
}

static void choose_bytes(struct narrow_group *narrow, size_t to, size_t from, size_t count)
{
	for (size_t i = 0; i < count; i++)
		narrow->from[to + i] = (uint16_t)(from + i);
}

/* For a big-endian number. */
static void choose_reversed(struct narrow_group *narrow, size_t to, size_t from, size_t count)
{
	for (size_t i = 0; i < count; i++)
		narrow->from[to + i] = (uint16_t)(from + count - 1 - i);
}

static void choose_columns(struct narrow_group *narrow, const struct mt_block_group *group)
{
	const size_t data = sizeof(struct mt_row_head), cqe = data + group->size - MT_CQE_BYTES;

	memset(narrow->from, 0xff, sizeof(narrow->from));
	choose_bytes(narrow, 0, offsetof(struct mt_row_head, host_step), 8);
	choose_bytes(narrow, FIELD(flags), offsetof(struct mt_row_head, flags), 4);
	if (group->kind == MT_CQE) {
		choose_bytes(narrow, offsetof(union narrow_row, stamp), cqe + MT_CQE_STAMP_AT, 8);
		choose_reversed(narrow, FIELD(user_index), cqe + 33, 3);
		choose_reversed(narrow, FIELD(qpn), cqe + 57, 3);
		choose_reversed(narrow, FIELD(index), cqe + 60, 2);
		choose_bytes(narrow, FIELD(opcode), cqe + 63, 1);
	} else if (group->kind == MT_SEND_WQE) {
		choose_reversed(narrow, FIELD(index), data + 1, 2);
		choose_bytes(narrow, FIELD(opcode), data + 3, 1);
		choose_bytes(narrow, FIELD(ds_byte), data + 7, 1);
	} else {
		choose_bytes(narrow, FIELD(index), offsetof(struct mt_row_head, position), 2);
	}
}

static void narrow_down(const struct narrow_group *narrow, const uint8_t *row, union narrow_row *to)
{
	for (size_t i = 0; i < NARROW_BYTES; i++)
		to->bytes[i] = narrow->from[i] == NO_COLUMN ? 0 : row[narrow->from[i]];
}

static void start_group(struct narrow_group *narrow, const struct mt_block_group *group)
{
	const struct mt_matrix *matrix = &group->records;
	uint8_t kept[sizeof(struct mt_row_head) + MT_RECORD_BYTES_MAX];

	choose_columns(narrow, group);
	memset(kept, 0xff, matrix->width);
	mt_row_forget(kept, group->kind, group->size, 0);
	narrow_down(narrow, kept, &narrow->kept);
	narrow->kept.fields.qpn = UINT32_MAX;
	memset(narrow->mask, 0, sizeof(narrow->mask));
	narrow->column_count = narrow->taken = 0;
	narrow->height = (uint32_t)matrix->height;
	for (size_t i = 0; i < NARROW_BYTES; i++) {
		const size_t at = narrow->from[i];

		if (at == NO_COLUMN || !(matrix->mask[at / 8] >> at % 8 & 1))
			continue;

		const uint8_t below = matrix->mask[at / 8] & ((1U << at % 8) - 1);
		const size_t nth = mt_mask_count(matrix->mask, at) + mt_mask_count(&below, 8);

		narrow->mask[i / 8] |= (uint8_t)(1U << i % 8);
		narrow->columns[narrow->column_count++] =
			group->record_columns + nth * matrix->height;
	}
}

/* False if its first row starts with a step in time, which none of our writers stores. */
static bool start_stream(struct narrow_stream *narrow, const struct mt_block_stream *stream,
			 struct narrow_group *group)
{
	const uint8_t kind = stream->group->kind;
	union narrow_row last;

	narrow_down(group, stream->last, &last);
	*narrow = (struct narrow_stream){
		.last = last.fields,
		.last_stamp = last.stamp,
		.group = group,
		.timestamp = &stream->origin->timestamp,
		.next_index = kind == MT_SEND_WQE ? &stream->leader->next_index : &narrow->no_index,
		.key = { stream->origin->origin, stream->number, stream->generation,
			 (uint16_t)stream->group->size, kind },
		.index_mask = kind == MT_SEND_WQE ? UINT16_MAX : 0,
	};
	if (kind != MT_CQE)
		narrow->last.qpn = stream->number;
	return !last.host_step;
}

static bool start_block(struct mt_column_scan *scanner)
{
	const struct mt_unpacker *unpacker = scanner->unpacker;

	if (!mt_vec_reserve(&scanner->groups, unpacker->groups.count) ||
	    !mt_vec_reserve(&scanner->streams, unpacker->streams.count))
		return false;
	for (size_t i = 0; i < unpacker->groups.count; i++) {
		const struct mt_block_group *group = &unpacker->groups.items[i];

		if (!mt_schema_of(group->kind))
			return false;
		if (mt_kind_has_device_bytes(group->kind))
			start_group(&scanner->groups.items[i], group);
	}
	for (size_t i = 0; i < unpacker->streams.count; i++) {
		const struct mt_block_stream *stream = &unpacker->streams.items[i];
		struct narrow_group *group =
			&scanner->groups.items[stream->group - unpacker->groups.items];

		scanner->streams.items[i].group = NULL;
		if (mt_kind_has_device_bytes(stream->group->kind) &&
		    !start_stream(&scanner->streams.items[i], stream, group))
			return false;
	}
	return true;
}

static __attribute__((noinline)) void fill_batch(struct narrow_group *group, bool vector)
{
	const struct mt_matrix matrix = { NARROW_BYTES, BATCH_ROWS, group->mask, vector };
	const size_t count = MT_MIN(BATCH_ROWS, group->height - group->taken);
	uint8_t columns[NARROW_BYTES][BATCH_ROWS];

	for (size_t i = 0; i < group->column_count; i++) {
		if (mt_likely(count == BATCH_ROWS))
			memcpy(columns[i], group->columns[i] + group->taken, BATCH_ROWS);
		else
			memcpy(columns[i], group->columns[i] + group->taken, count);
	}
	mt_columns_to_rows(&matrix, columns[0], 0, count, (uint8_t *)group->batch);
}

/*
 * Where restoring a record stores. These are looked up for a batch beforehand: on a processor that
 * does not let loads pass stores of unknown address, each record would wait for the one before.
 */
struct places {
	struct narrow_stream *stream;
	struct narrow_group *group;
	uint64_t *timestamp;
	uint16_t *next_index;
};

/* As mt_unpacker_next() restores a record, and mt_indexer_add() takes its fields. */
static inline void restore(struct places at, bool vector, uint64_t *host_ns,
			   struct mt_ring_entry *entry)
{
	struct narrow_stream *stream = at.stream;
	const uint32_t taken = at.group->taken;
	const union narrow_row *row = &at.group->batch[taken % BATCH_ROWS];

	if (mt_unlikely(row == at.group->batch))
		fill_batch(at.group, vector);

	const union mt_ring_fields fields = { .tile = row->fields.tile + stream->last.tile };
	const uint64_t is_step = -(uint64_t)(fields.transforms & MT_STAMP_IS_STEP);
	const uint16_t index = (uint16_t)(fields.index + *at.next_index);
	const uint64_t stamp =
		(uint64_t)((stamp_bytes)row->stamp + (stamp_bytes)stream->last_stamp);
	const uint64_t timestamp = *at.timestamp + (mt_unzigzag(stamp) & is_step);

	at.group->taken = taken + 1;
	stream->last_stamp = stamp & ~is_step;
	stream->last.tile = fields.tile & at.group->kept.fields.tile;
	*at.next_index = (uint16_t)(index + mt_ring_wqe_blocks(&fields)) & stream->index_mask;
	*at.timestamp = timestamp;
	entry->fields = fields;
	entry->fields.index = index;
	entry->key = stream->key;
	entry->host_ns = *host_ns += mt_unzigzag(row->host_step);
	entry->timestamp = (timestamp & is_step) | (be64toh(stamp) & ~is_step);
}

/* Takes up to so many records, as long as they have device bytes. Returns how many. */
static uint32_t scan_entries(struct mt_column_scan *scanner, uint32_t first, uint32_t most)
{
	struct mt_unpacker *unpacker = scanner->unpacker;
	struct mt_ring_entry entries[MT_JUDGED_AT_ONCE];
	struct places places[MT_JUDGED_AT_ONCE];
	uint64_t host_ns = unpacker->host_ns;
	uint32_t count = 0;

	for (; count < most; count++) {
		struct narrow_stream *stream =
			&scanner->streams.items[mt_stream_id(unpacker, first + count)];

		if (mt_unlikely(!stream->group))
			break;
		places[count] = (struct places){ stream, stream->group, stream->timestamp,
						 stream->next_index };
		mt_prefetch_line(&stream->index_mask);
		mt_prefetch_line(stream->next_index);
	}
	for (uint32_t i = 0; i < count; i++)
		restore(places[i], unpacker->vector, &host_ns, &entries[i]);
	unpacker->host_ns = host_ns;
	mt_indexer_add_entries(scanner->indexer, entries, count);
	return count;
}

static void scan_records(struct mt_column_scan *scanner, uint32_t records)
{
	for (uint32_t at = 0; at < records;) {
		const uint32_t count =
			scan_entries(scanner, at, MT_MIN(records - at, MT_JUDGED_AT_ONCE));

		at += count;
		if (!count) {
			scanner->unpacker->at = at++;
			mt_indexer_add(scanner->indexer, mt_unpacker_next(scanner->unpacker));
		}
	}
}

bool mt_column_scan_block(struct mt_column_scan *scanner, const uint8_t *body, size_t size,
			  uint32_t records, struct mt_index_items *items)
{
	const struct mt_source_context context = { .origins = &scanner->origins };
	struct mt_error ignored;

	if (mt_unpacker_load(scanner->unpacker, body, size, records, &context, &ignored) ||
	    !start_block(scanner))
		return false;
	scan_records(scanner, records);
	return mt_indexer_end_block(scanner->indexer, items);
}
