#include "trace/unpack.h"

#include "base/arch.h"
#include "trace/schema.h"
#include "trace/unpacker.h"

/* Rows are put together a few at a time, so that a block never stands in memory at full size. */
#define BATCH_ROWS 32
#define PREFETCHED_RECORDS 12
#define PLAIN_WRITE_BYTES (3 * MT_WQE_UNIT_BYTES)

struct cursor {
	const uint8_t *at;
	size_t left;
};

struct mt_unpacker *mt_unpacker_new(void)
{
	struct mt_unpacker *unpacker = calloc(1, sizeof(*unpacker));

	if (unpacker)
		unpacker->vector = mt_use_avx2();
	return unpacker;
}

void mt_unpacker_free(struct mt_unpacker *unpacker)
{
	if (!unpacker)
		return;
	free(unpacker->origins.items);
	free(unpacker->groups.items);
	free(unpacker->streams.items);
	free(unpacker->rows.items);
	free(unpacker);
}

static const uint8_t *take(struct cursor *cursor, size_t size)
{
	const uint8_t *bytes = cursor->at;

	if (size > cursor->left)
		return NULL;
	cursor->at += size;
	cursor->left -= size;
	return bytes;
}

static bool take_into(struct cursor *cursor, void *to, size_t size)
{
	const uint8_t *bytes = take(cursor, size);

	if (bytes)
		memcpy(to, bytes, size);
	return bytes;
}

static int malformed(struct mt_error *err, const char *part)
{
	return mt_fail(err, EBADMSG, "its %s are malformed", part);
}

static int load_origin(struct cursor *cursor, const struct mt_source_context *context,
		       struct mt_block_origin *origin, struct mt_error *err)
{
	struct mt_stored_origin stored;
	struct mt_origin like = { 0 };

	if (!take_into(cursor, &stored, sizeof(stored)) || stored.host_bytes >= sizeof(like.host) ||
	    stored.device_bytes >= sizeof(like.device) ||
	    !take_into(cursor, like.host, stored.host_bytes) ||
	    !take_into(cursor, like.device, stored.device_bytes))
		return malformed(err, "origins");
	like.instance = stored.instance;
	like.pid = stored.pid;
	like.run = stored.run;
	like.rank = stored.rank;
	like.flags = stored.flags;
	like.method = stored.method;
	*origin = (struct mt_block_origin){ .timestamp = stored.timestamp };
	return mt_source_origin(context, &like, &origin->origin, err);
}

/* Returns the columns, or NULL. */
static const uint8_t *load_matrix(struct cursor *cursor, struct mt_matrix *matrix)
{
	matrix->mask = take(cursor, matrix->width / 8);
	if (!matrix->mask)
		return NULL;
	return take(cursor, mt_mask_count(matrix->mask, matrix->width) * matrix->height);
}

static bool load_group(const struct mt_unpacker *unpacker, struct cursor *cursor,
		       struct mt_block_group *group)
{
	struct mt_group_header header;

	if (!take_into(cursor, &header, sizeof(header)) || header.kind > UINT8_MAX ||
	    header.size > MT_RECORD_BYTES_MAX || header.records > MT_BLOCK_RECORDS_MAX ||
	    !header.streams || header.streams > header.records ||
	    (mt_schema_of(header.kind) && !mt_record_size_ok(header.kind, header.size)))
		return false;
	*group = (struct mt_block_group){
		.kind = (uint8_t)header.kind,
		.size = header.size,
		.streams = header.streams,
		.firsts = { sizeof(struct mt_stream_key) + mt_row_bytes(header.size),
			    header.streams, NULL, unpacker->vector },
		.records = { mt_row_bytes(header.size), header.records, NULL, unpacker->vector },
	};
	group->first_columns = load_matrix(cursor, &group->firsts);
	group->record_columns = group->first_columns ? load_matrix(cursor, &group->records) : NULL;
	return group->record_columns;
}

static size_t working_bytes(const struct mt_block_group *group)
{
	return group->firsts.width * group->streams +
	       group->records.width * (2 + MT_MIN(group->records.height, BATCH_ROWS));
}

static int load_groups(struct mt_unpacker *unpacker, struct cursor *cursor, struct mt_error *err)
{
	size_t streams = 0, full_bytes = 0, needed_bytes = 0;

	for (size_t i = 0; i < unpacker->groups.count; i++) {
		struct mt_block_group *group = &unpacker->groups.items[i];

		if (!load_group(unpacker, cursor, group))
			return malformed(err, "groups");
		streams += group->streams;
		full_bytes += group->firsts.width * group->streams +
			      group->records.width * group->records.height;
		needed_bytes += working_bytes(group);
	}
	if (cursor->left || streams != unpacker->streams.count || full_bytes > MT_BLOCK_BYTES_MAX)
		return malformed(err, "groups");
	return mt_vec_reserve(&unpacker->rows, needed_bytes) ? 0 : mt_fail_memory(err);
}

static bool load_streams(struct mt_unpacker *unpacker, struct mt_block_group *group, uint8_t *rows)
{
	const size_t width = group->firsts.width;

	mt_columns_to_rows(&group->firsts, group->first_columns, 0, group->streams, rows);
	for (size_t at = width; at < width * group->streams; at += MT_TILE_BYTES)
		*(mt_tile *)(rows + at) += *(mt_tile *)(rows + at - width);
	for (size_t i = 0; i < group->streams; i++, rows += width) {
		struct mt_stream_key key;

		memcpy(&key, rows, sizeof(key));
		if (key.id >= unpacker->streams.count || key.leader >= unpacker->streams.count ||
		    key.origin >= unpacker->origins.count || unpacker->streams.items[key.id].group)
			return false;
		unpacker->streams.items[key.id] = (struct mt_block_stream){
			.group = group,
			.origin = &unpacker->origins.items[key.origin],
			.leader = &unpacker->streams.items[key.leader],
			.last = rows + sizeof(key),
			.number = key.number,
			.generation = key.generation,
		};
	}
	group->kept = rows;
	group->batch = rows + 2 * group->records.width;
	memset(rows, 0xff, 2 * group->records.width);
	mt_row_forget(rows, group->kind, group->size, 0);
	mt_row_forget(rows + group->records.width, group->kind, group->size, MT_STAMP_IS_STEP);
	return true;
}

/* Both are false if a record names no stream. */
static bool count_uses(struct mt_unpacker *unpacker, uint32_t records)
{
	for (uint32_t i = 0; i < records; i++) {
		const size_t id = mt_stream_id(unpacker, i);

		if (id >= unpacker->streams.count)
			return false;
		unpacker->streams.items[id].group->uses++;
	}
	return true;
}

/* With four counters for each stream, no increment has to wait for the one before it. */
static bool count_uses_of_few(struct mt_unpacker *unpacker, uint32_t records)
{
	const uint8_t *order = unpacker->order_low;
	uint16_t uses[UINT8_MAX + 1][4] = { 0 };
	uint32_t at = 0, named = 0;

	for (; at + 4 <= records; at += 4) {
		const uint32_t ids = mt_le32(order + at);

		uses[ids & 0xff][0]++;
		uses[ids >> 8 & 0xff][1]++;
		uses[ids >> 16 & 0xff][2]++;
		uses[ids >> 24][3]++;
	}
	for (; at < records; at++)
		uses[order[at]][0]++;
	for (size_t id = 0; id < unpacker->streams.count; id++) {
		const uint32_t sum =
			(uint32_t)uses[id][0] + uses[id][1] + uses[id][2] + uses[id][3];

		unpacker->streams.items[id].group->uses += sum;
		named += sum;
	}
	return named == records;
}

static bool check_order(struct mt_unpacker *unpacker, uint32_t records)
{
	if (!(unpacker->order_high ? count_uses(unpacker, records) :
				     count_uses_of_few(unpacker, records)))
		return false;
	for (size_t i = 0; i < unpacker->groups.count; i++)
		if (unpacker->groups.items[i].uses != unpacker->groups.items[i].records.height)
			return false;
	return true;
}

static int load_header(struct mt_unpacker *unpacker, struct cursor *cursor, uint32_t records,
		       struct mt_error *err)
{
	struct mt_body_header header;

	if (!take_into(cursor, &header, sizeof(header)) || !header.streams ||
	    header.streams > records || header.groups > header.streams ||
	    header.origins > header.streams)
		return malformed(err, "counts");
	if (!mt_vec_reserve(&unpacker->origins, header.origins) ||
	    !mt_vec_reserve(&unpacker->groups, header.groups) ||
	    !mt_vec_reserve(&unpacker->streams, header.streams))
		return mt_fail_memory(err);
	unpacker->origins.count = header.origins;
	unpacker->groups.count = header.groups;
	unpacker->streams.count = header.streams;
	memset(unpacker->streams.items, 0, header.streams * sizeof(struct mt_block_stream));
	unpacker->host_ns = header.host_ns;
	return 0;
}

void mt_unpacker_clear(struct mt_unpacker *unpacker)
{
	unpacker->count = unpacker->at = 0;
}

uint32_t mt_unpacker_left(const struct mt_unpacker *unpacker)
{
	return unpacker->count - unpacker->at;
}

int mt_unpacker_load(struct mt_unpacker *unpacker, const uint8_t *body, size_t size,
		     uint32_t records, const struct mt_source_context *context,
		     struct mt_error *err)
{
	struct cursor cursor = { body, size };
	int ret = load_header(unpacker, &cursor, records, err);
	const bool wide = unpacker->streams.count > 256;
	size_t rows_at = 0;

	mt_unpacker_clear(unpacker);
	for (size_t i = 0; !ret && i < unpacker->origins.count; i++)
		ret = load_origin(&cursor, context, &unpacker->origins.items[i], err);
	if (ret)
		return ret;
	unpacker->order_low = take(&cursor, wide ? 2 * (size_t)records : records);
	if (!unpacker->order_low)
		return malformed(err, "streams");
	unpacker->order_high = wide ? unpacker->order_low + records : NULL;
	ret = load_groups(unpacker, &cursor, err);
	if (ret)
		return ret;
	for (size_t i = 0; i < unpacker->groups.count; i++) {
		if (!load_streams(unpacker, &unpacker->groups.items[i],
				  unpacker->rows.items + rows_at))
			return malformed(err, "streams");
		rows_at += working_bytes(&unpacker->groups.items[i]);
	}
	if (!check_order(unpacker, records))
		return malformed(err, "streams");
	unpacker->count = records;
	return 0;
}

static inline uint8_t *next_row(struct mt_block_group *group)
{
	const size_t slot = group->taken % BATCH_ROWS;

	if (!slot)
		mt_columns_to_rows(&group->records, group->record_columns, group->taken,
				   MT_MIN(BATCH_ROWS, group->records.height - group->taken),
				   group->batch);
	group->taken++;
	return group->batch + slot * group->records.width;
}

static inline void restore_cqe(struct mt_block_origin *origin, uint8_t transforms, uint8_t *cqe)
{
	const uint8_t stored = cqe[MT_CQE_SIGNATURE_AT];

	if (transforms & MT_STAMP_IS_STEP) {
		origin->timestamp += mt_unzigzag(mt_le64(cqe + MT_CQE_STAMP_AT));
		mt_put_be64(cqe + MT_CQE_STAMP_AT, origin->timestamp);
	}
	if (transforms & MT_SIGNATURE_IS_FOLDED) {
		origin->fold ^= stored;
		/* The fold with that in the signature's place, which is not stored there first. */
		cqe[MT_CQE_SIGNATURE_AT] = mt_cqe_fold(cqe) ^ stored ^ origin->fold;
	}
}

static inline void restore_wqe(struct mt_block_stream *leader, struct mt_row_head *head,
			       uint8_t *wqe)
{
	const uint16_t index = (uint16_t)(mt_wqe_index(wqe) + leader->next_index);

	mt_put_be16(wqe + 1, index);
	leader->next_index = (uint16_t)(index + mt_wqe_blocks(wqe));
	if (head->transforms & MT_POSITION_IS_RELATIVE)
		head->position += (uint64_t)index * MT_WQE_BLOCK_BYTES;
}

/* Whole tiles only: a narrow store to last would stall the next row's load of it. */
static inline void add_last(const struct mt_block_group *group, const uint8_t *row, uint8_t *last,
			    uint8_t *sum, size_t width)
{
	const size_t transforms_at = offsetof(struct mt_row_head, transforms);
	const uint8_t *kept = (row[transforms_at] + last[transforms_at]) & MT_STAMP_IS_STEP ?
				      group->kept + width :
				      group->kept;

#pragma GCC unroll 6
	for (size_t at = 0; at < width; at += MT_TILE_BYTES) {
		const mt_tile tile = *(const mt_tile *)(row + at) + *(mt_tile *)(last + at);

		*(mt_tile *)(sum + at) = tile;
		*(mt_tile *)(last + at) = tile & *(const mt_tile *)(kept + at);
	}
}

/* Many streams do not fit in the cache. */
static inline void prefetch_streams(const struct mt_unpacker *unpacker, uint32_t at)
{
	const struct mt_block_stream *streams = unpacker->streams.items, *soon;

	if (at + 2 * PREFETCHED_RECORDS >= unpacker->count)
		return;
	mt_prefetch(&streams[mt_stream_id(unpacker, at + 2 * PREFETCHED_RECORDS)],
		    sizeof(*streams));
	soon = &streams[mt_stream_id(unpacker, at + PREFETCHED_RECORDS)];
	mt_prefetch(soon->last, mt_row_bytes(MT_CQE_BYTES));
	mt_prefetch_line(&soon->leader->next_index);
}

/* Makes the stream's next record. Its row is put together at to, or in place if that is NULL. */
static inline __attribute__((always_inline)) void restore(const struct mt_block_stream *stream,
							  uint8_t *to, uint64_t *host_ns,
							  struct mt_record *record)
{
	struct mt_block_group *group = stream->group;
	const uint32_t size = group->size;
	const uint8_t kind = group->kind;
	uint8_t *row = next_row(group);
	struct mt_row_head *head = (struct mt_row_head *)(to ? to : row);
	uint8_t *data = (uint8_t *)(head + 1);

	/* The usual width is a constant, for which there is no loop. */
	if (kind == MT_CQE && size == MT_CQE_BYTES)
		add_last(group, row, stream->last, (uint8_t *)head, mt_row_bytes(MT_CQE_BYTES));
	else if (size == PLAIN_WRITE_BYTES)
		add_last(group, row, stream->last, (uint8_t *)head,
			 mt_row_bytes(PLAIN_WRITE_BYTES));
	else
		add_last(group, row, stream->last, (uint8_t *)head, group->records.width);
	if (kind == MT_CQE)
		restore_cqe(stream->origin, head->transforms, data + size - MT_CQE_BYTES);
	else if (kind == MT_SEND_WQE)
		restore_wqe(stream->leader, head, data);
	*host_ns += mt_unzigzag(head->host_step);
	*record = (struct mt_record){
		.origin = stream->origin->origin,
		.data = data,
		.host_ns = head->flags & MT_HAS_HOST_TIME ? *host_ns : 0,
		.wr_id = head->wr_id,
		.position = head->position,
		.size = size,
		.number = stream->number,
		.generation = stream->generation,
		.tid = head->tid,
		.flags = head->flags,
		.kind = kind,
		.qp_type = head->qp_type < MT_QP_TYPE_COUNT ? head->qp_type : MT_QP_OTHER,
	};
}

const struct mt_record *mt_unpacker_next(struct mt_unpacker *unpacker)
{
	if (unpacker->at == unpacker->count)
		return NULL;
	if (unpacker->order_high)
		prefetch_streams(unpacker, unpacker->at);
	restore(&unpacker->streams.items[mt_stream_id(unpacker, unpacker->at++)], NULL,
		&unpacker->host_ns, &unpacker->record);
	return &unpacker->record;
}

void mt_unpacker_add_entries(struct mt_unpacker *unpacker, struct mt_record_batch *batch)
{
	const struct mt_block_stream *const streams = unpacker->streams.items;
	const uint32_t end =
		(uint32_t)MT_MIN(unpacker->count, unpacker->at + (batch->capacity - batch->count));
	const uint8_t *const data_limit = batch->data_limit;
	struct mt_record *record = &batch->records[batch->count];
	/* Copies, since the compiler must take any store of a byte to change the originals. */
	uint8_t *data = batch->data + (-(uintptr_t)batch->data & (MT_TILE_BYTES - 1));
	uint64_t host_ns = unpacker->host_ns;
	uint32_t at = unpacker->at;

	for (; at < end && data <= data_limit; at++, record++) {
		const struct mt_block_stream *stream = &streams[mt_stream_id(unpacker, at)];
		const size_t width = stream->group->records.width;

		if (mt_unlikely(stream->group->kind - 1U >= MT_SRQ_WQE))
			break;
		if (unpacker->order_high)
			prefetch_streams(unpacker, at);
		mt_prefetch_for_filling(record, sizeof(*record));
		mt_prefetch_for_filling(data, mt_row_bytes(MT_CQE_BYTES));
		restore(stream, data, &host_ns, record);
		data += width;
	}
	batch->count += at - unpacker->at;
	batch->data = data;
	unpacker->at = at;
	unpacker->host_ns = host_ns;
}
