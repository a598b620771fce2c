/* The packer's state, which pack.c keeps for a block, and pack_row.c fills with each record. */
#ifndef MT_TRACE_PACK_STATE_H
#define MT_TRACE_PACK_STATE_H

#include "trace/columns.h"
#include "trace/format.h"
#include "trace/origin.h"
#include "trace/pack.h"

#define MT_PACK_BUCKET_BITS_MAX 17

/* The records of one kind and size. */
struct mt_pack_group {
	uint8_t kind;
	uint16_t size;
	uint32_t first_stream; /* UINT32_MAX if this block has none of its records */
	struct mt_column_builder records, firsts;
	uint8_t *kept[2]; /* masks of what a last row keeps, without and with MT_STAMP_IS_STEP */
	uint8_t last_first[]; /* the latest row of firsts, before it was made a difference */
};

struct mt_pack_origin {
	const struct mt_origin *origin;
	uint32_t id;
	bool stamped;
	uint8_t fold;
	uint64_t first_timestamp, timestamp;
};

struct mt_pack_stream_name {
	uint64_t shape, queue;
};

/* Records that are likely to resemble each other. */
struct mt_pack_stream {
	struct mt_pack_stream_name name;
	uint32_t origin_at, leader_at, next_at; /* in the arena; the next is in the same bucket */
	uint16_t id, next_index;
	_Alignas(MT_TILE_BYTES) uint8_t last[];
};

struct mt_packer {
	bool keep_payload, vector;
	uint32_t count, streams;
	size_t spent_bytes, budget_bytes;
	bool timed;
	uint64_t first_host_ns, host_ns;

	struct mt_map leader_by_queue, origin_by_index, group_by_shape;
	MT_VEC(struct mt_pack_origin *) origins;
	MT_VEC(struct mt_pack_group *) groups;
	struct mt_pack_group *recent_groups[64]; /* spares most records the map */
	/* Streams by their hash. Offset 0 of the arena has one that no name matches. */
	uint32_t bucket_bits, buckets[1 << MT_PACK_BUCKET_BITS_MAX];
	uint8_t order[2][MT_BLOCK_RECORDS_MAX]; /* each record's stream: low bytes, high bytes */
	uint8_t copy[MT_RECORD_BYTES_MAX]; /* of data that cannot be read where it is */
	size_t arena_used;
	_Alignas(MT_TILE_BYTES) uint8_t arena[]; /* this block's streams and origins */
};

static inline struct mt_pack_stream *mt_pack_stream_at(struct mt_packer *packer, uint32_t at)
{
	return (struct mt_pack_stream *)(packer->arena + at);
}

static inline struct mt_pack_origin *mt_pack_origin_at(struct mt_packer *packer, uint32_t at)
{
	return (struct mt_pack_origin *)(packer->arena + at);
}

static inline struct mt_pack_group **mt_pack_recent_group(struct mt_packer *packer, uint8_t kind,
							  uint32_t size)
{
	return &packer->recent_groups[(kind * 16 + size / 16) % MT_COUNT(packer->recent_groups)];
}

/* These fail only when out of memory. The group has room for one more row. */
struct mt_pack_group *mt_pack_ready_group(struct mt_packer *packer, const struct mt_record *record);
struct mt_pack_stream *mt_pack_new_stream(struct mt_packer *packer, const struct mt_record *record,
					  struct mt_pack_stream_name name, uint32_t *bucket);
/* Call it once the stream's first record is in row. */
bool mt_pack_start_stream(struct mt_packer *packer, struct mt_pack_group *group,
			  const struct mt_pack_stream *stream, uint8_t *row);

#endif
