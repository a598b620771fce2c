#include "trace/index/scan.h"

#include "trace/schema.h"
#include "trace/unpacker.h"

#define BATCH_ROWS 32
#define NO_COLUMN UINT16_MAX

/* The bytes of an entry's row that the indexer needs. */
union narrow_row {
	struct {
		uint64_t host_step;
		uint8_t stamp[8]; /* of a CQE */
		uint16_t flags;
		uint8_t qp_type, transforms;
		/* A CQE's bytes 32 to 35 and 56 to 63; a send's first 8; or else the position. */
		uint8_t data[12];
	};
	mt_tile tiles[2];
	uint8_t bytes[2 * MT_TILE_BYTES];
};

#define NARROW_BYTES sizeof(union narrow_row)

struct narrow_group {
	union narrow_row batch[BATCH_ROWS];
	union narrow_row kept[2]; /* masks of what a last row keeps, by MT_STAMP_IS_STEP */
	uint16_t from[NARROW_BYTES]; /* where each byte is in a whole row, or NO_COLUMN */
	uint8_t mask[NARROW_BYTES / 8];
	const uint8_t *columns[NARROW_BYTES]; /* those that the block stores */
	uint32_t column_count;
	uint32_t taken, height;
};

struct narrow_stream {
	union narrow_row last;
	struct narrow_group *group; /* NULL unless its records have device bytes */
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

static void choose_columns(struct narrow_group *narrow, const struct mt_block_group *group)
{
	const size_t to = offsetof(union narrow_row, data), data = sizeof(struct mt_row_head);
	const size_t cqe = data + group->size - MT_CQE_BYTES;

	memset(narrow->from, 0xff, sizeof(narrow->from));
	choose_bytes(narrow, 0, offsetof(struct mt_row_head, host_step), 8);
	choose_bytes(narrow, offsetof(union narrow_row, flags), offsetof(struct mt_row_head, flags),
		     4);
	if (group->kind == MT_CQE) {
		choose_bytes(narrow, offsetof(union narrow_row, stamp), cqe + MT_CQE_STAMP_AT, 8);
		choose_bytes(narrow, to, cqe + 32, 4);
		choose_bytes(narrow, to + 4, cqe + 56, 8);
	} else if (group->kind == MT_SEND_WQE) {
		choose_bytes(narrow, to, data, 8);
	} else {
		choose_bytes(narrow, to, offsetof(struct mt_row_head, position), 2);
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
	for (uint8_t stepped = 0; stepped < 2; stepped++) {
		memset(kept, 0xff, matrix->width);
		mt_row_forget(kept, group->kind, group->size, stepped);
		narrow_down(narrow, kept, &narrow->kept[stepped]);
	}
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
		struct narrow_stream *narrow = &scanner->streams.items[i];

		narrow->group = NULL;
		if (!mt_kind_has_device_bytes(stream->group->kind))
			continue;
		narrow->group = &scanner->groups.items[stream->group - unpacker->groups.items];
		narrow_down(narrow->group, stream->last, &narrow->last);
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

static inline const union narrow_row *next_row(struct narrow_stream *stream, bool vector)
{
	struct narrow_group *group = stream->group;
	union narrow_row *row = &group->batch[group->taken % BATCH_ROWS];

	if (mt_unlikely(row == group->batch))
		fill_batch(group, vector);
	group->taken++;
	row->tiles[0] += stream->last.tiles[0];
	row->tiles[1] += stream->last.tiles[1];

	const union narrow_row *kept = &group->kept[row->transforms & MT_STAMP_IS_STEP];

	stream->last.tiles[0] = row->tiles[0] & kept->tiles[0];
	stream->last.tiles[1] = row->tiles[1] & kept->tiles[1];
	return row;
}

/* As mt_unpacker_next() restores a record, and mt_indexer_add() takes its fields. */
static inline void restore(struct mt_unpacker *unpacker, const struct mt_block_stream *stream,
			   const union narrow_row *row, struct mt_ring_entry *entry)
{
	unpacker->host_ns += mt_unzigzag(row->host_step);
	entry->origin = stream->origin->origin;
	entry->host_ns = unpacker->host_ns;
	entry->number = entry->qpn = stream->number;
	entry->generation = stream->generation;
	entry->flags = row->flags;
	entry->size = (uint16_t)stream->group->size;
	entry->kind = stream->group->kind;
	entry->qp_type = (uint8_t)MT_MIN(row->qp_type, MT_QP_OTHER);
	if (entry->kind == MT_CQE) {
		if (row->transforms & MT_STAMP_IS_STEP)
			entry->timestamp = stream->origin->timestamp +=
				mt_unzigzag(mt_le64(row->stamp));
		else
			entry->timestamp = mt_be64(row->stamp);
		entry->user_index = mt_be32(row->data) & 0xffffff;
		entry->qpn = mt_be32(row->data + 4) & 0xffffff;
		entry->index = mt_be16(row->data + 8);
		entry->opcode = row->data[11];
	} else if (entry->kind == MT_SEND_WQE) {
		entry->index = (uint16_t)(mt_wqe_index(row->data) + stream->leader->next_index);
		entry->opcode = (uint8_t)mt_wqe_op(row->data);
		entry->wqe_blocks = (uint8_t)mt_wqe_blocks(row->data);
		stream->leader->next_index = (uint16_t)(entry->index + entry->wqe_blocks);
	} else {
		entry->index = mt_le16(row->data);
		entry->opcode = 0;
	}
}

static void scan_records(struct mt_column_scan *scanner, uint32_t records)
{
	struct mt_unpacker *unpacker = scanner->unpacker;
	struct mt_ring_entry entries[MT_JUDGED_AT_ONCE];
	size_t count = 0;

	for (uint32_t i = 0; i < records; i++) {
		const size_t id = mt_stream_id(unpacker, i);
		struct narrow_stream *stream = &scanner->streams.items[id];

		if (mt_likely(stream->group)) {
			restore(unpacker, &unpacker->streams.items[id],
				next_row(stream, unpacker->vector), &entries[count++]);
			if (count < MT_JUDGED_AT_ONCE)
				continue;
		}
		mt_indexer_add_entries(scanner->indexer, entries, count);
		count = 0;
		if (!stream->group) {
			unpacker->at = i;
			mt_indexer_add(scanner->indexer, mt_unpacker_next(unpacker));
		}
	}
	mt_indexer_add_entries(scanner->indexer, entries, count);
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
