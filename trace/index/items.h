/* What an index says about each block of a trace. See docs/trace-format.md. */
#ifndef MT_TRACE_INDEX_ITEMS_H
#define MT_TRACE_INDEX_ITEMS_H

#include "trace/format.h"

/*
 * Which blocks are regular follows from how decode/join/ matches completions to requests. Raise
 * this when either changes, so that older indexes are not used.
 */
#define MT_INDEX_RULES 1

/* A writer ends an index block once it covers this many records. */
#define MT_INDEX_RECORDS (1 << 20)

enum mt_item_type {
	MT_ITEM_ORIGIN = 1, /* struct mt_origin_item */
	MT_ITEM_OBJECT, /* struct mt_object_item, then the record's data */
	MT_ITEM_TRAFFIC, /* struct mt_traffic_item */
	MT_ITEM_RETIRES, /* uint32_t: it ends a request that was posted so many blocks earlier */
	MT_ITEM_RELEASES, /* uint32_t: no queue's state depends on that block any longer */
	MT_ITEM_BLOCK, /* struct mt_block_item, the last item of each block */
};

enum mt_block_flag {
	/* It changes more than the index can tell, so it is always read. */
	MT_BLOCK_IRREGULAR = 1 << 0,
	MT_BLOCK_HAS_FAILURE = 1 << 1, /* an error completion, an error line or an event */
	/* It may have messages of a connection whose peer would have to be inferred. */
	MT_BLOCK_HAS_UNNAMED_PEER = 1 << 2,
	/* It has entries whose time or QP type is worked out from the entries before them. */
	MT_BLOCK_HAS_GUESSES = 1 << 3,
	MT_BLOCK_HAS_PACKETS = 1 << 4,
};

struct mt_item_head {
	uint16_t type, bytes; /* of what follows */
};

struct MT_PACKED mt_origin_item {
	char host[72], device[72];
	uint64_t instance;
	uint32_t pid, run;
	int32_t rank;
	uint16_t flags, method;
};

struct MT_PACKED mt_object_item {
	uint64_t latest_ns; /* of all the file's records up to this one */
	uint64_t host_ns, wr_id, position;
	uint32_t origin; /* counts the file's MT_ITEM_ORIGINs from 0 */
	uint32_t number, generation, tid;
	uint16_t flags;
	uint8_t kind, qp_type;
};

struct MT_PACKED mt_traffic_item {
	uint64_t last_ns; /* of the origin's last record that has a time, or 0 */
	uint32_t origin;
	uint32_t entries, requests, timestamps;
};

struct MT_PACKED mt_block_item {
	uint64_t start_ns; /* of the file's first record that has a time, or 0 */
	uint64_t earliest_ns, latest_ns; /* of the block's records; UINT64_MAX and 0 if none */
	uint64_t lag_ns; /* the most that one of them is earlier than a record before it */
	uint64_t received_from_ns; /* none of its receives completed earlier; UINT64_MAX if none */
	uint32_t pending; /* no more requests were pending at once so far */
	uint16_t entry_bytes; /* and no entry was larger */
	uint8_t flags; /* enum mt_block_flag */
	uint8_t rules;
};

struct mt_item {
	enum mt_item_type type;
	const uint8_t *data;
	size_t bytes;
};

/* Takes the item at *at. False if no whole one is there. */
static inline bool mt_item_next(const uint8_t *items, size_t size, size_t *at, struct mt_item *item)
{
	struct mt_item_head head;

	if (size - *at < sizeof(head))
		return false;
	memcpy(&head, items + *at, sizeof(head));
	if (size - *at - sizeof(head) < head.bytes)
		return false;
	*item = (struct mt_item){ (enum mt_item_type)head.type, items + *at + sizeof(head),
				  head.bytes };
	*at += sizeof(head) + head.bytes;
	return true;
}

/* Objects that change no queue, so that a copy in the index can stand for the record. */
static inline bool mt_kind_is_copied(uint8_t kind)
{
	return mt_kind_among(kind, MT_KIND_BIT(MT_CQ) | MT_KIND_BIT(MT_MR) | MT_KIND_BIT(MT_CLOCK) |
					   MT_KIND_BIT(MT_INFO) | MT_KIND_BIT(MT_MODULE) |
					   MT_KIND_BIT(MT_POLLING));
}

/* Ties an index to the blocks that it covers: starts as 0, and takes each one's header's CRC. */
static inline uint32_t mt_index_chain(uint32_t chain, uint32_t header_crc)
{
	return chain * 31 + header_crc;
}

#endif
