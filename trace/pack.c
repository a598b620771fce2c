#include "trace/pack.h"

#include "base/arch.h"
#include "trace/pack_state.h"

/* Well under the format's limit, which leaves room for the tables and for the last few records. */
#define BUDGET_BYTES (MT_BLOCK_BYTES_MAX / 2)
/* With few streams a block costs little to start, so it ends while it is in the cache. */
#define FEW_STREAMS 16
#define CACHED_BYTES (640 << 10)
/* Few buckets are quick to clear. A block gets more if the one before had many streams. */
#define BUCKET_BITS 14
#define ARENA_BYTES (BUDGET_BYTES + 4 * MT_RECORD_BYTES_MAX)
/* Groups keep their memory for the next block, up to these. */
#define KEPT_BYTES_MAX (4 * BUDGET_BYTES)
#define KEPT_GROUPS_MAX 64

/* Each stream starts a cache line, after the one at offset 0 that stands for none. */
static size_t arena_start(const struct mt_packer *packer)
{
	return MT_CACHE_LINE_BYTES + -(uintptr_t)packer->arena % MT_CACHE_LINE_BYTES;
}

struct mt_packer *mt_packer_new(bool keep_payload)
{
	struct mt_packer *packer = calloc(1, sizeof(*packer) + ARENA_BYTES);

	if (packer) {
		packer->keep_payload = keep_payload;
		packer->vector = mt_use_avx2();
		packer->arena_used = arena_start(packer);
		packer->budget_bytes = CACHED_BYTES;
		packer->bucket_bits = BUCKET_BITS;
	}
	return packer;
}

static void free_groups(struct mt_packer *packer)
{
	for (size_t i = 0; i < packer->groups.count; i++) {
		mt_columns_free(&packer->groups.items[i]->firsts);
		mt_columns_free(&packer->groups.items[i]->records);
		free(packer->groups.items[i]);
	}
	packer->groups.count = 0;
	mt_map_clear(&packer->group_by_shape);
	memset(packer->recent_groups, 0, sizeof(packer->recent_groups));
}

void mt_packer_free(struct mt_packer *packer)
{
	if (!packer)
		return;
	free_groups(packer);
	mt_map_free(&packer->leader_by_queue, NULL);
	mt_map_free(&packer->origin_by_index, NULL);
	mt_map_free(&packer->group_by_shape, NULL);
	free(packer->origins.items);
	free(packer->groups.items);
	free(packer);
}

uint32_t mt_packer_count(const struct mt_packer *packer)
{
	return packer->count;
}

static void *arena_take(struct mt_packer *packer, size_t size)
{
	void *memory = packer->arena + packer->arena_used;

	/* What rounding adds is less than the row or the origin that is counted beside it. */
	packer->arena_used += MT_ROUND_UP(size, MT_CACHE_LINE_BYTES);
	packer->spent_bytes += size;
	return memset(memory, 0, size);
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
	const uint32_t width = (uint32_t)mt_row_bytes(record->size);
	const uint32_t first_width = sizeof(struct mt_stream_key) + width;

	if (group || !mt_vec_reserve(&packer->groups, packer->groups.count + 1))
		return group;
	group = calloc(1, sizeof(*group) + first_width + 2 * (size_t)width);
	if (!group)
		return NULL;
	group->kind = record->kind;
	group->size = (uint16_t)record->size;
	group->first_stream = UINT32_MAX;
	group->records = (struct mt_column_builder){ .width = width, .vector = packer->vector };
	group->firsts =
		(struct mt_column_builder){ .width = first_width, .vector = packer->vector };
	for (uint8_t stepped = 0; stepped < 2; stepped++) {
		group->kept[stepped] = memset(
			group->last_first + first_width + (size_t)stepped * width, 0xff, width);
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

	if (!group || !mt_columns_make_room(&group->records))
		return NULL;
	return *mt_pack_recent_group(packer, record->kind, record->size) = group;
}

/*
 * The stream's own row carries its first record, so that columns that never change are zero. The
 * record's row was stored as a difference from zeros, which this corrects.
 */
bool mt_pack_start_stream(struct mt_packer *packer, struct mt_pack_group *group,
			  const struct mt_pack_stream *stream, uint8_t *row)
{
	const struct mt_stream_key key = { stream->id,
					   mt_pack_stream_at(packer, stream->leader_at)->id,
					   mt_pack_origin_at(packer, stream->origin_at)->id,
					   (uint32_t)(stream->name.queue >> 32),
					   (uint32_t)stream->name.queue };
	mt_tile *before = (mt_tile *)group->last_first, *first, now;

	if (!mt_columns_make_room(&group->firsts))
		return false;
	if (group->first_stream == UINT32_MAX) {
		group->first_stream = stream->id;
		memset(before, 0, group->firsts.width);
	}
	first = (mt_tile *)mt_columns_add_row(&group->firsts);
	memcpy(&now, &key, sizeof(key));
	*first = now - *before;
	*before = now;
	for (size_t i = 0, tiles = group->records.width / MT_TILE_BYTES; i < tiles; i++) {
		now = ((const mt_tile *)stream->last)[i];
		first[1 + i] = now - before[1 + i];
		before[1 + i] = now;
		((mt_tile *)row)[i] -= now;
	}
	return true;
}

static bool emit_group(struct mt_pack_group *group, const struct mt_piece_sink *sink)
{
	const struct mt_group_header header = { group->kind, group->size,
						mt_columns_rows(&group->firsts),
						mt_columns_rows(&group->records) };

	group->first_stream = UINT32_MAX;
	return sink->put(sink->arg, (const uint8_t *)&header, sizeof(header)) &&
	       mt_columns_emit(&group->firsts, sink) && mt_columns_emit(&group->records, sink);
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

static void start_block(struct mt_packer *packer)
{
	size_t kept_bytes = 0;

	for (size_t i = 0; i < packer->groups.count; i++)
		kept_bytes += mt_columns_kept_bytes(&packer->groups.items[i]->firsts) +
			      mt_columns_kept_bytes(&packer->groups.items[i]->records);
	if (kept_bytes > KEPT_BYTES_MAX || packer->groups.count > KEPT_GROUPS_MAX)
		free_groups(packer);
	memset(packer->buckets, 0, sizeof(*packer->buckets) << packer->bucket_bits);
	packer->bucket_bits =
		packer->streams > 1 << (BUCKET_BITS - 2) ? MT_PACK_BUCKET_BITS_MAX : BUCKET_BITS;
	mt_map_clear(&packer->leader_by_queue);
	mt_map_clear(&packer->origin_by_index);
	packer->origins.count = packer->spent_bytes = 0;
	packer->arena_used = arena_start(packer);
	packer->budget_bytes = CACHED_BYTES;
	packer->count = packer->streams = 0;
	packer->first_host_ns = 0;
	packer->timed = false;
}

static int by_first_stream(const void *a, const void *b)
{
	const uint32_t left = (*(struct mt_pack_group *const *)a)->first_stream;
	const uint32_t right = (*(struct mt_pack_group *const *)b)->first_stream;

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
		header.groups += packer->groups.items[i]->first_stream != UINT32_MAX;

	bool good = sink->put(sink->arg, (const uint8_t *)&header, sizeof(header));

	for (size_t i = 0; good && i < packer->origins.count; i++)
		good = emit_origin(packer->origins.items[i], sink);
	good = good && sink->put(sink->arg, packer->order[0], packer->count) &&
	       (packer->streams <= 256 || sink->put(sink->arg, packer->order[1], packer->count));
	for (size_t i = 0; good && i < header.groups; i++)
		good = emit_group(packer->groups.items[i], sink);
	start_block(packer);
	return good;
}
