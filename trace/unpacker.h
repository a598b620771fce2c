/* A block as mt_unpacker_load() leaves it, for those that take only some of its columns. */
#ifndef MT_TRACE_UNPACKER_H
#define MT_TRACE_UNPACKER_H

#include "trace/format.h"
#include "trace/transpose.h"
#include "trace/unpack.h"

struct mt_block_group {
	uint8_t kind;
	uint32_t size, streams;
	struct mt_matrix firsts, records;
	const uint8_t *first_columns, *record_columns;
	size_t uses; /* by the order column */
	size_t taken;
	uint8_t *batch;
	/* Two rows, by MT_STAMP_IS_STEP: 0xff for each byte that the next row is a difference to.
	 */
	uint8_t *kept;
};

struct mt_block_origin {
	const struct mt_origin *origin;
	uint64_t timestamp;
	uint8_t fold;
};

struct mt_block_stream {
	struct mt_block_group *group;
	struct mt_block_origin *origin;
	struct mt_block_stream *leader;
	uint8_t *last;
	uint32_t number, generation;
	uint16_t next_index;
};

struct mt_unpacker {
	bool vector;
	MT_VEC(struct mt_block_origin) origins;
	MT_VEC(struct mt_block_group) groups;
	MT_VEC(struct mt_block_stream) streams;
	MT_VEC(uint8_t) rows; /* each stream's last, and each group's batch */
	const uint8_t *order_low, *order_high;
	uint32_t count, at;
	uint64_t host_ns;
	struct mt_record record;
};

static inline size_t mt_stream_id(const struct mt_unpacker *unpacker, uint32_t record)
{
	return unpacker->order_low[record] |
	       (unpacker->order_high ? unpacker->order_high[record] << 8 : 0);
}

#endif
