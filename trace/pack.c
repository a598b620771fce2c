#include "trace/pack.h"

#include "base/arch.h"
#include "trace/data.h"
#include "trace/format.h"
#include "trace/origin.h"
#include "trace/transpose.h"

#define ROW_BYTES_MAX \
	(sizeof(struct mt_stream_key) + sizeof(struct mt_row_head) + MT_RECORD_BYTES_MAX)
/* Well under the format's limit, which leaves room for the tables and for the last few records. */
#define BUDGET_BYTES (MT_BLOCK_BYTES_MAX / 2)
/* With few streams a block costs little to start, so it ends while its rows are in the cache. */
#define FEW_STREAMS 16
#define CACHED_BYTES (640 << 10)
#define UNSETTLED_MAX 32
#define ARENA_BYTES (BUDGET_BYTES + 2 * UNSETTLED_MAX * ROW_BYTES_MAX)

struct rows {
	MT_VEC(uint8_t) bytes;
	uint32_t count;
};

/* The records of one kind and size. */
struct group {
	uint8_t kind;
	uint16_t size;
	size_t width;
	struct rows firsts, records;
	uint8_t *kept[2]; /* masks of what a last row keeps, without and with MT_STAMP_IS_STEP */
	uint8_t seen[]; /* the OR of all rows of records */
};

struct block_origin {
	const struct mt_origin *origin;
	uint32_t id;
	bool stamped;
	uint8_t fold;
	uint64_t first_timestamp, timestamp;
};

/* Records that are likely to resemble each other. */
struct stream {
	struct block_origin *origin;
	struct stream *leader;
	uint16_t id, next_index;
	_Alignas(MT_TILE_BYTES) uint8_t last[];
};

/* A record whose row has been copied, and is not yet a difference. */
struct unsettled {
	uint64_t shape, queue; /* the key of its stream */
	const struct mt_origin *origin;
	struct group *group;
	size_t row_at;
	struct stream *stream;
	bool starts_stream;
};

struct mt_packer {
	bool keep_payload, vector;
	uint32_t count, streams;
	size_t spent_bytes;
	bool timed;
	uint64_t first_host_ns, host_ns;

	struct mt_map stream_by_key, leader_by_queue, origin_by_index, group_by_shape;
	MT_VEC(struct block_origin *) origins;
	MT_VEC(struct group *) groups;
	struct group *recent[64]; /* spares most records the map */
	MT_VEC(uint8_t) columns;
	uint8_t order[2][MT_BLOCK_RECORDS_MAX]; /* each record's stream: low bytes, high bytes */
	struct unsettled unsettled[UNSETTLED_MAX];
	uint32_t unsettled_count;
	size_t arena_used;
	_Alignas(MT_TILE_BYTES) uint8_t arena[]; /* this block's streams and origins */
};

struct mt_packer *mt_packer_new(bool keep_payload)
{
	struct mt_packer *packer = calloc(1, sizeof(*packer) + ARENA_BYTES);

	if (packer) {
		packer->keep_payload = keep_payload;
		packer->vector = mt_use_avx2();
	}
	return packer;
}

static void group_free(struct group *group)
{
	free(group->firsts.bytes.items);
	free(group->records.bytes.items);
	free(group);
}

void mt_packer_free(struct mt_packer *packer)
{
	if (!packer)
		return;
	for (size_t i = 0; i < packer->groups.count; i++)
		group_free(packer->groups.items[i]);
	mt_map_free(&packer->stream_by_key, NULL);
	mt_map_free(&packer->leader_by_queue, NULL);
	mt_map_free(&packer->origin_by_index, NULL);
	mt_map_free(&packer->group_by_shape, NULL);
	free(packer->origins.items);
	free(packer->groups.items);
	free(packer->columns.items);
	free(packer);
}

bool mt_packer_full(const struct mt_packer *packer)
{
	return packer->count == MT_BLOCK_RECORDS_MAX ||
	       packer->spent_bytes >=
		       (packer->streams <= FEW_STREAMS ? CACHED_BYTES : BUDGET_BYTES);
}

uint32_t mt_packer_count(const struct mt_packer *packer)
{
	return packer->count;
}

static void *arena_take(struct mt_packer *packer, size_t size)
{
	void *memory = packer->arena + packer->arena_used;

	size = MT_ROUND_UP(size, MT_TILE_BYTES);
	packer->arena_used += size;
	packer->spent_bytes += size;
	return memset(memory, 0, size);
}

static uint8_t *rows_add(struct rows *rows, size_t width)
{
	const size_t at = rows->count * width;

	if (!mt_vec_reserve(&rows->bytes, at + width))
		return NULL;
	rows->count++;
	return rows->bytes.items + at;
}

static struct block_origin *origin_of(struct mt_packer *packer, const struct mt_origin *origin)
{
	struct block_origin *known = mt_map_get(&packer->origin_by_index, origin->index, 0);

	if (known || !mt_vec_reserve(&packer->origins, packer->origins.count + 1))
		return known;
	known = arena_take(packer, sizeof(*known));
	known->origin = origin;
	known->id = (uint32_t)packer->origins.count;
	packer->origins.items[packer->origins.count++] = known;
	packer->spent_bytes += sizeof(*origin);
	return mt_map_put(&packer->origin_by_index, origin->index, 0, known) ? known : NULL;
}

static struct group *group_of(struct mt_packer *packer, const struct mt_record *record)
{
	struct group *group = mt_map_get(&packer->group_by_shape, record->kind, record->size);

	if (group || !mt_vec_reserve(&packer->groups, packer->groups.count + 1))
		return group;
	group = calloc(1, sizeof(*group) + 3 * mt_row_bytes(record->size));
	if (!group)
		return NULL;
	group->kind = record->kind;
	group->size = (uint16_t)record->size;
	group->width = mt_row_bytes(record->size);
	for (uint8_t stepped = 0; stepped < 2; stepped++) {
		group->kept[stepped] =
			memset(group->seen + (1 + stepped) * group->width, 0xff, group->width);
		mt_row_forget(group->kept[stepped], group->kind, group->size, stepped);
	}
	packer->groups.items[packer->groups.count++] = group;
	return mt_map_put(&packer->group_by_shape, record->kind, record->size, group) ? group :
											NULL;
}

/* Splits a queue's records further, into 25 bits. A reader need not know how. */
static uint32_t likeness(const struct mt_record *record)
{
	const size_t wc_qpn_at = offsetof(struct mt_wc_data, qpn);

	if (record->kind == MT_CQE) {
		const uint8_t *cqe = mt_cqe_half(record->data, record->size);

		return mt_cqe_qpn(cqe) << 1 | (mt_cqe_raw_opcode(cqe) == MT_CQE_REQ);
	}
	if (record->kind == MT_SEND_WQE)
		return mt_wqe_op(record->data);
	if (record->kind == MT_VERBS_WC && record->size >= wc_qpn_at + 4)
		return mt_le32(record->data + wc_qpn_at) & 0xffffff;
	return 0;
}

static struct stream *stream_new(struct mt_packer *packer, const struct unsettled *record)
{
	struct stream *stream = arena_take(packer, sizeof(*stream) + record->group->width);
	const uint32_t origin = record->origin->index;

	stream->id = (uint16_t)packer->streams++;
	stream->origin = origin_of(packer, record->origin);
	stream->leader = stream;
	if (!stream->origin ||
	    !mt_map_put(&packer->stream_by_key, record->shape, record->queue, stream))
		return NULL;
	if (record->group->kind != MT_SEND_WQE)
		return stream;
	stream->leader = mt_map_get(&packer->leader_by_queue, origin, record->queue);
	if (!stream->leader)
		stream->leader = stream;
	return mt_map_put(&packer->leader_by_queue, origin, record->queue, stream->leader) ?
		       stream :
		       NULL;
}

static void transform_cqe(const struct mt_packer *packer, struct block_origin *origin,
			  struct mt_row_head *head, uint8_t *entry, size_t size)
{
	uint8_t *cqe = entry + size - MT_CQE_BYTES;
	const uint64_t timestamp = mt_be64(cqe + MT_CQE_STAMP_AT);

	if (!packer->keep_payload && mt_cqe_zero_payload(entry, size))
		head->flags |= MT_PAYLOAD_ZEROED;
	/* A NIC's signature looks random, but the XOR of the whole entry only counts. */
	if (cqe[MT_CQE_SIGNATURE_AT]) {
		const uint8_t fold = mt_cqe_fold(cqe);

		cqe[MT_CQE_SIGNATURE_AT] = fold ^ origin->fold;
		origin->fold = fold;
		head->transforms |= MT_SIGNATURE_IS_FOLDED;
	}
	if (mt_cqe_raw_opcode(cqe) > MT_CQE_RESP_SEND_INV)
		return;
	if (mt_unlikely(!origin->stamped))
		origin->first_timestamp = origin->timestamp = timestamp;
	mt_put_le64(cqe + MT_CQE_STAMP_AT, mt_zigzag(timestamp - origin->timestamp));
	origin->stamped = true;
	origin->timestamp = timestamp;
	head->transforms |= MT_STAMP_IS_STEP;
}

static void transform_wqe(const struct mt_packer *packer, struct stream *leader,
			  struct mt_row_head *head, uint8_t *wqe, size_t size)
{
	const uint16_t index = mt_wqe_index(wqe);

	if (!packer->keep_payload && mt_wqe_zero_payload(wqe, size, head->qp_type))
		head->flags |= MT_PAYLOAD_ZEROED;
	if (head->position) {
		head->position -= (uint64_t)index * MT_WQE_BLOCK_BYTES;
		head->transforms |= MT_POSITION_IS_RELATIVE;
	}
	mt_put_be16(wqe + 1, (uint16_t)(index - leader->next_index));
	leader->next_index = (uint16_t)(index + mt_wqe_blocks(wqe));
}

static void fill_row(struct mt_packer *packer, const struct mt_record *record, uint8_t *row)
{
	struct mt_row_head *head = (struct mt_row_head *)row;
	uint8_t *data = row + sizeof(*head);
	const size_t size = record->size, whole = size / MT_TILE_BYTES * MT_TILE_BYTES;
	uint64_t host_step = 0;

	if (record->flags & MT_HAS_HOST_TIME) {
		if (mt_unlikely(!packer->timed))
			packer->first_host_ns = packer->host_ns = record->host_ns;
		host_step = mt_zigzag(record->host_ns - packer->host_ns);
		packer->timed = true;
		packer->host_ns = record->host_ns;
	}
	*head = (struct mt_row_head){
		.host_step = host_step,
		.wr_id = record->wr_id,
		.position = record->position,
		.tid = record->tid,
		.flags = (uint16_t)(record->flags & MT_STORED_FLAGS),
		.qp_type = record->qp_type,
	};
	if (whole < size)
		memset(data + whole, 0, MT_TILE_BYTES);
	if (size == MT_CQE_BYTES)
		memcpy(data, record->data, MT_CQE_BYTES);
	else if (size)
		memcpy(data, record->data, size);
}

/* The stream's own row carries its first record, so that columns that never change are zero. */
static bool start_stream(const struct unsettled *record, const uint8_t *row)
{
	struct stream *stream = record->stream;
	struct group *group = record->group;
	const struct mt_stream_key key = { stream->id, stream->leader->id, stream->origin->id,
					   (uint32_t)(record->queue >> 32),
					   (uint32_t)record->queue };
	uint8_t *first = rows_add(&group->firsts, sizeof(key) + group->width);

	if (!first)
		return false;
	memcpy(stream->last, row, group->width);
	mt_row_forget(stream->last, group->kind, group->size,
		      row[offsetof(struct mt_row_head, transforms)]);
	memcpy(first, &key, sizeof(key));
	memcpy(first + sizeof(key), stream->last, group->width);
	return true;
}

static bool find_stream(struct mt_packer *packer, struct unsettled *record, uint32_t nth)
{
	struct stream *stream = mt_map_get(&packer->stream_by_key, record->shape, record->queue);

	record->starts_stream = !stream;
	record->stream = stream = stream ? stream : stream_new(packer, record);
	if (!stream)
		return false;
	packer->order[0][nth] = (uint8_t)stream->id;
	packer->order[1][nth] = (uint8_t)(stream->id >> 8);
	__builtin_prefetch(stream->last + record->group->width - 1);
	return true;
}

static bool transform(const struct mt_packer *packer, const struct unsettled *record)
{
	const struct group *group = record->group;
	uint8_t *row = group->records.bytes.items + record->row_at;
	struct mt_row_head *head = (struct mt_row_head *)row;

	if (group->kind == MT_CQE)
		transform_cqe(packer, record->stream->origin, head, row + sizeof(*head),
			      group->size);
	else if (group->kind == MT_SEND_WQE)
		transform_wqe(packer, record->stream->leader, head, row + sizeof(*head),
			      group->size);
	return mt_likely(!record->starts_stream) || start_stream(record, row);
}

static void subtract_last(const struct unsettled *record)
{
	struct group *group = record->group;
	uint8_t *row = group->records.bytes.items + record->row_at, *last = record->stream->last;
	const uint8_t *kept =
		group->kept[row[offsetof(struct mt_row_head, transforms)] & MT_STAMP_IS_STEP];

	for (size_t at = 0, width = group->width; at < width; at += MT_TILE_BYTES) {
		const mt_tile now = *(mt_tile *)(row + at);
		const mt_tile change = now - *(mt_tile *)(last + at);

		*(mt_tile *)(row + at) = change;
		*(mt_tile *)(last + at) = now & *(const mt_tile *)(kept + at);
		*(mt_tile *)(group->seen + at) |= change;
	}
}

/*
 * Turns the newest rows into differences, one step for all of them at a time. Their cache misses
 * then overlap, and no row is loaded right after the small stores that made it, which stalls.
 */
static bool settle(struct mt_packer *packer)
{
	const uint32_t count = packer->unsettled_count;

	packer->unsettled_count = 0;
	for (uint32_t i = 0; i < count; i++)
		if (!find_stream(packer, &packer->unsettled[i], packer->count - count + i))
			return false;
	for (uint32_t i = 0; i < count; i++)
		if (!transform(packer, &packer->unsettled[i]))
			return false;
	for (uint32_t i = 0; i < count; i++)
		subtract_last(&packer->unsettled[i]);
	return true;
}

bool mt_packer_add(struct mt_packer *packer, const struct mt_record *record)
{
	struct unsettled *unsettled = &packer->unsettled[packer->unsettled_count];
	struct group **recent =
		&packer->recent[(record->kind * 16 + record->size / 16) % MT_COUNT(packer->recent)];
	struct group *group = *recent;
	uint8_t *row;

	if (mt_unlikely(!group || group->kind != record->kind || group->size != record->size))
		group = *recent = group_of(packer, record);
	row = group ? rows_add(&group->records, group->width) : NULL;
	if (!row)
		return false;
	unsettled->shape = (uint64_t)record->origin->index << 47 | (uint64_t)record->kind << 39 |
			   (uint64_t)record->size << 25 | likeness(record);
	unsettled->queue = (uint64_t)record->number << 32 | record->generation;
	unsettled->origin = record->origin;
	unsettled->group = group;
	unsettled->row_at = (size_t)(row - group->records.bytes.items);
	mt_map_prefetch(&packer->stream_by_key, unsettled->shape, unsettled->queue);
	fill_row(packer, record, row);
	packer->spent_bytes += group->width;
	packer->count++;
	return ++packer->unsettled_count < UNSETTLED_MAX || settle(packer);
}

static bool emit_matrix(struct mt_packer *packer, const struct rows *rows, size_t width,
			const uint8_t *seen, const struct mt_piece_sink *sink)
{
	uint8_t mask[ROW_BYTES_MAX / 8];
	const struct mt_matrix matrix = { width, rows->count, mask, packer->vector };
	size_t columns;

	mt_mask_make(seen, width, mask);
	columns = mt_mask_count(mask, width);
	if (!mt_vec_reserve(&packer->columns, columns * rows->count) ||
	    !sink->put(sink->arg, mask, width / 8))
		return false;
	mt_rows_to_columns(&matrix, rows->bytes.items, packer->columns.items);
	for (size_t i = 0; i < columns; i++)
		if (!sink->put(sink->arg, packer->columns.items + i * rows->count, rows->count))
			return false;
	return true;
}

static bool emit_group(struct mt_packer *packer, struct group *group,
		       const struct mt_piece_sink *sink)
{
	const struct mt_group_header header = { group->kind, group->size, group->firsts.count,
						group->records.count };
	const size_t width = sizeof(struct mt_stream_key) + group->width;
	uint8_t *firsts = group->firsts.bytes.items;
	uint8_t seen[ROW_BYTES_MAX];

	memcpy(seen, firsts, width);
	for (size_t row = group->firsts.count - 1; row; row--) {
		for (size_t at = 0; at < width; at += MT_TILE_BYTES) {
			mt_tile *tile = (mt_tile *)(firsts + row * width + at);

			*tile -= *(mt_tile *)(firsts + (row - 1) * width + at);
			*(mt_tile *)(seen + at) |= *tile;
		}
	}
	return sink->put(sink->arg, (const uint8_t *)&header, sizeof(header)) &&
	       emit_matrix(packer, &group->firsts, width, seen, sink) &&
	       emit_matrix(packer, &group->records, group->width, group->seen, sink);
}

static bool emit_origin(const struct block_origin *entry, const struct mt_piece_sink *sink)
{
	const struct mt_origin *origin = entry->origin;
	const struct mt_stored_origin stored = {
		.instance = origin->instance,
		.timestamp = entry->first_timestamp,
		.pid = origin->pid,
		.run = origin->run,
		.rank = origin->rank,
		.flags = origin->flags,
		.method = origin->method,
		.host_bytes = (uint8_t)strlen(origin->host),
		.device_bytes = (uint8_t)strlen(origin->device),
	};

	return sink->put(sink->arg, (const uint8_t *)&stored, sizeof(stored)) &&
	       sink->put(sink->arg, (const uint8_t *)origin->host, stored.host_bytes) &&
	       sink->put(sink->arg, (const uint8_t *)origin->device, stored.device_bytes);
}

/* Keeps the memory of the groups that made good use of it, which the next block will want too. */
static void start_block(struct mt_packer *packer)
{
	size_t kept = 0;

	for (size_t i = 0; i < packer->groups.count; i++) {
		struct group *group = packer->groups.items[i];

		if (group->records.count * group->width * 4 <
		    group->records.bytes.capacity + group->firsts.bytes.capacity) {
			mt_map_remove(&packer->group_by_shape, group->kind, group->size);
			group_free(group);
			continue;
		}
		group->firsts.count = group->records.count = 0;
		memset(group->seen, 0, group->width);
		packer->groups.items[kept++] = group;
	}
	packer->groups.count = kept;
	memset(packer->recent, 0, sizeof(packer->recent));
	mt_map_clear(&packer->stream_by_key);
	mt_map_clear(&packer->leader_by_queue);
	mt_map_clear(&packer->origin_by_index);
	packer->origins.count = packer->arena_used = packer->spent_bytes = 0;
	packer->count = packer->streams = 0;
	packer->timed = false;
}

bool mt_packer_emit(struct mt_packer *packer, const struct mt_piece_sink *sink)
{
	bool good = settle(packer);
	struct mt_body_header header = {
		.host_ns = packer->first_host_ns,
		.origins = (uint32_t)packer->origins.count,
		.streams = packer->streams,
	};

	for (size_t i = 0; i < packer->groups.count; i++)
		header.groups += packer->groups.items[i]->records.count > 0;
	good = good && sink->put(sink->arg, (const uint8_t *)&header, sizeof(header));
	for (size_t i = 0; good && i < packer->origins.count; i++)
		good = emit_origin(packer->origins.items[i], sink);
	good = good && sink->put(sink->arg, packer->order[0], packer->count) &&
	       (packer->streams <= 256 || sink->put(sink->arg, packer->order[1], packer->count));
	for (size_t i = 0; good && i < packer->groups.count; i++)
		if (packer->groups.items[i]->records.count)
			good = emit_group(packer, packer->groups.items[i], sink);
	start_block(packer);
	return good;
}
