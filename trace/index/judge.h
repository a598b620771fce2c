/*
 * Judges each record: is it regular, so that a reader may skip it, or does it change something that
 * only reading it can show? Where in doubt it is irregular, which costs nothing but time.
 */
#ifndef MT_TRACE_INDEX_JUDGE_H
#define MT_TRACE_INDEX_JUDGE_H

#include "trace/data.h"
#include "trace/index/queues.h"

#define MT_JUDGED_AT_ONCE 64

/* The bytes of an entry's row that an index needs, in the same places for every kind. */
union mt_ring_fields {
	struct {
		uint16_t flags;
		uint8_t qp_type;
		uint8_t transforms; /* only a scan uses it */
		uint16_t index; /* a WQE's index, counter or slot; a CQE's wqe_counter */
		uint8_t opcode; /* a send WQE's, or a CQE's last byte */
		uint8_t ds_byte; /* of a send WQE */
		uint32_t qpn; /* that a CQE names; else the record's number */
		uint32_t user_index; /* of a CQE */
	};
	mt_tile tile;
};

/* What all the records of a stream have in common. */
struct mt_ring_key {
	const struct mt_origin *origin;
	uint32_t number, generation;
	uint16_t size;
	uint8_t kind;
};

/* A CQE or WQE, as far as a block's columns give it cheaply. */
struct mt_ring_entry {
	union mt_ring_fields fields;
	struct mt_ring_key key;
	uint64_t host_ns;
	uint64_t timestamp; /* of a CQE: bytes 48 to 55 */
};

static inline uint16_t mt_ring_wqe_blocks(const union mt_ring_fields *fields)
{
	return (uint16_t)MT_DIV_UP(fields->ds_byte & MT_WQE_UNITS_MAX, 4);
}

/* Both return enum mt_block_flags. The first takes up to MT_JUDGED_AT_ONCE, and the second every
 * kind that has no device bytes. */
uint32_t mt_judge_entries(struct mt_indexed_queues *queues, struct mt_indexed_origin *origin,
			  const struct mt_ring_entry *entries, size_t count);
uint32_t mt_judge_other(struct mt_indexed_queues *queues, struct mt_indexed_origin *origin,
			const struct mt_record *record);
/* See struct mt_block_item. earliest_ns is that of the block. */
uint64_t mt_received_from_ns(const struct mt_indexed_origin *origin, uint64_t earliest_ns);

#endif
