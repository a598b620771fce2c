#include "trace/pack.h"

#include "base/arch.h"
#include "trace/pack_state.h"
#include "trace/transpose.h"

/* Well under the format's limit, which leaves room for the tables and for the last few records. */
#define BUDGET_BYTES (MT_BLOCK_BYTES_MAX / 2)
/* With few streams a block costs little to start, so it ends while its rows are in the cache. */
#define FEW_STREAMS 16
#define CACHED_BYTES (640 << 10)
/* Few buckets are quick to clear. A block gets more if the one before had many streams. */
#define BUCKET_BITS 14
#define ARENA_BYTES (BUDGET_BYTES + 2 * MT_PACK_ROW_BYTES_MAX)

struct mt_packer *mt_packer_new(bool keep_payload)
{
	struct mt_packer *packer = calloc(1, sizeof(*packer) + ARENA_BYTES);

	if (packer) {
		packer->keep_payload = keep_payload;
		packer->vector = mt_use_avx2();
		packer->arena_used = sizeof(struct mt_pack_stream);
		packer->budget_bytes = CACHED_BYTES;
		packer->bucket_bits = BUCKET_BITS;
	}
	return packer;
}

static void group_free(struct mt_pack_group *group)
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
	mt_map_free(&packer->leader_by_queue, NULL);
	mt_map_free(&packer->origin_by_index, NULL);
	mt_map_free(&packer->group_by_shape, NULL);
	free(packer->origins.items);
	free(packer->groups.items);
	free(packer->columns.items);
	free(packer);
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

static uint8_t *rows_add(struct mt_pack_rows *rows, size_t width)
{
	const size_t at = rows->count * width;

	if (!mt_vec_reserve(&rows->bytes, at + width))
		return NULL;
	rows->count++;
	return rows->bytes.items + at;
}

static struct mt_pack_origin *origin_of(struct mt_packer *packer, const struct mt_origin *origin)
{
	struct mt_pack_origin *known = mt_map_get(&packer->origin_by_index, origin->index, 0);

	if (known || !mt_vec_reserve(&packer->origins, packer->origins.count + 1))
		return known;
	known = arena_take(packer, sizeof(*known));
	known->origin = origin;
	known->id = (uint32_t)packer->origins.count;
	packer->origins.items[packer->origins.count++] = known;
	packer->spent_bytes += sizeof(*origin);
	return mt_map_put(&packer->origin_by_index, origin->index, 0, known) ? known : NULL;
}

static struct mt_pack_group *group_of(struct mt_packer *packer, const struct mt_record *record)
{
	struct mt_pack_group *group =
		mt_map_get(&packer->group_by_shape, record->kind, record->size);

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

static uint32_t arena_offset(const struct mt_packer *packer, const void *memory)
{
	return (uint32_t)((const uint8_t *)memory - packer->arena);
}

struct mt_pack_stream *mt_pack_new_stream(struct mt_packer *packer, const struct mt_record *record,
					  struct mt_pack_stream_name name, uint32_t *bucket)
{
	struct mt_pack_stream *stream =
		arena_take(packer, sizeof(*stream) + mt_row_bytes(record->size));
	const struct mt_pack_origin *origin = origin_of(packer, record->origin);
	struct mt_pack_stream *leader = NULL;

	if (!origin)
		return NULL;
	if (record->kind == MT_SEND_WQE) {
		leader = mt_map_get(&packer->leader_by_queue, record->origin->index, name.queue);
		if (!leader && !mt_map_put(&packer->leader_by_queue, record->origin->index,
					   name.queue, stream))
			return NULL;
	}
	stream->name = name;
	stream->next_at = *bucket;
	*bucket = arena_offset(packer, stream);
	stream->id = (uint16_t)packer->streams++;
	stream->origin_at = arena_offset(packer, origin);
	stream->leader_at = arena_offset(packer, leader ? leader : stream);
	if (packer->streams > FEW_STREAMS)
		packer->budget_bytes = BUDGET_BYTES;
	return stream;
}

struct mt_pack_group *mt_pack_ready_group(struct mt_packer *packer, const struct mt_record *record)
{
	struct mt_pack_group *group = group_of(packer, record);

	if (!group ||
	    !mt_vec_reserve(&group->records.bytes, (group->records.count + 1) * group->width))
		return NULL;
	return *mt_pack_recent_group(packer, record->kind, record->size) = group;
}

/*
 * The stream's own row carries its first record, so that columns that never change are zero. The
 * record's row was stored as a difference from zeros, which this corrects.
 */
bool mt_pack_start_stream(struct mt_packer *packer, struct mt_pack_group *group,
			  const struct mt_pack_stream *stream)
{
	const struct mt_stream_key key = { stream->id,
					   mt_pack_stream_at(packer, stream->leader_at)->id,
					   mt_pack_origin_at(packer, stream->origin_at)->id,
					   (uint32_t)(stream->name.queue >> 32),
					   (uint32_t)stream->name.queue };
	uint8_t *row = group->records.bytes.items + (group->records.count - 1) * group->width;
	uint8_t *first = rows_add(&group->firsts, sizeof(key) + group->width);

	if (!first)
		return false;
	memcpy(first, &key, sizeof(key));
	for (size_t at = 0, width = group->width; at < width; at += MT_TILE_BYTES) {
		const mt_tile last = *(const mt_tile *)(stream->last + at);

		*(mt_tile *)(first + sizeof(key) + at) = last;
		*(mt_tile *)(group->seen + at) |= *(mt_tile *)(row + at) -= last;
	}
	return true;
}

static bool emit_matrix(struct mt_packer *packer, const struct mt_pack_rows *rows, size_t width,
			const uint8_t *seen, const struct mt_piece_sink *sink)
{
	uint8_t mask[MT_PACK_ROW_BYTES_MAX / 8];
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

static bool emit_group(struct mt_packer *packer, struct mt_pack_group *group,
		       const struct mt_piece_sink *sink)
{
	const struct mt_group_header header = { group->kind, group->size, group->firsts.count,
						group->records.count };
	const size_t width = sizeof(struct mt_stream_key) + group->width;
	uint8_t *firsts = group->firsts.bytes.items;
	uint8_t seen[MT_PACK_ROW_BYTES_MAX];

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

static bool emit_origin(const struct mt_pack_origin *entry, const struct mt_piece_sink *sink)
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
		struct mt_pack_group *group = packer->groups.items[i];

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
	memset(packer->recent_groups, 0, sizeof(packer->recent_groups));
	memset(packer->buckets, 0, sizeof(*packer->buckets) << packer->bucket_bits);
	packer->bucket_bits =
		packer->streams > 1 << (BUCKET_BITS - 2) ? MT_PACK_BUCKET_BITS_MAX : BUCKET_BITS;
	mt_map_clear(&packer->leader_by_queue);
	mt_map_clear(&packer->origin_by_index);
	packer->origins.count = packer->spent_bytes = 0;
	packer->arena_used = sizeof(struct mt_pack_stream);
	packer->budget_bytes = CACHED_BYTES;
	packer->count = packer->streams = 0;
	packer->first_host_ns = 0;
	packer->timed = false;
}

static uint32_t first_stream_of(const struct mt_pack_group *group)
{
	return group->firsts.count ? mt_le16(group->firsts.bytes.items) : UINT32_MAX;
}

static int by_first_stream(const void *a, const void *b)
{
	const uint32_t left = first_stream_of(*(struct mt_pack_group *const *)a);
	const uint32_t right = first_stream_of(*(struct mt_pack_group *const *)b);

	return (left > right) - (left < right);
}

bool mt_packer_emit(struct mt_packer *packer, const struct mt_piece_sink *sink)
{
	struct mt_body_header header = {
		.host_ns = packer->first_host_ns,
		.origins = (uint32_t)packer->origins.count,
		.streams = packer->streams,
	};

	/* So a block's bytes do not depend on which blocks this packer had before. */
	if (packer->groups.count > 1)
		qsort(packer->groups.items, packer->groups.count, sizeof(struct mt_pack_group *),
		      by_first_stream);
	for (size_t i = 0; i < packer->groups.count; i++)
		header.groups += packer->groups.items[i]->records.count > 0;

	bool good = sink->put(sink->arg, (const uint8_t *)&header, sizeof(header));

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
