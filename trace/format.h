/* The layout of a .mlx5t file, which the reader and the writer share. See docs/trace-format.md. */
#ifndef MT_TRACE_FORMAT_H
#define MT_TRACE_FORMAT_H

#include "hw/cqe.h"
#include "trace/record.h"

#define MT_FORMAT_VERSION 1

#define MT_FILE_MAGIC "\x89MLX5T\r\n"
#define MT_BLOCK_MAGIC "\xb7MTB"
#define MT_FILE_MAGIC_BYTES 8
#define MT_BLOCK_MAGIC_BYTES 4

#define MT_BLOCK_RECORDS_MAX 65536
/* Of a body, stored or raw, and of its rows once the columns of zeros are put back. */
#define MT_BLOCK_BYTES_MAX (16 << 20)

#define MT_PACKED __attribute__((packed))

struct mt_file_header {
	uint8_t magic[MT_FILE_MAGIC_BYTES];
	uint32_t version;
	uint32_t crc;
};

enum mt_block_type {
	MT_BLOCK_RECORDS = 1,
	MT_BLOCK_END = 2,
	MT_BLOCK_INDEX = 3,
	MT_BLOCK_SUMMARY_HEADING = 5,
	MT_BLOCK_SUMMARY_BODY = 6,
};

struct MT_PACKED mt_block_header {
	uint8_t magic[MT_BLOCK_MAGIC_BYTES];
	uint16_t version;
	uint16_t type;
	uint64_t records_before;
	uint32_t records;
	uint32_t raw_bytes, stored_bytes;
	uint32_t body_crc;
	uint32_t crc;
};

struct MT_PACKED mt_body_header {
	uint64_t host_ns;
	uint32_t origins, groups, streams;
};

/* The host's and the device's names follow. */
struct MT_PACKED mt_stored_origin {
	uint64_t instance;
	uint64_t timestamp;
	uint32_t pid, run;
	int32_t rank;
	uint16_t flags, method;
	uint8_t host_bytes, device_bytes;
};

/* Two matrices follow: one row for each stream, and one for each record. */
struct MT_PACKED mt_group_header {
	uint16_t kind, size;
	uint32_t streams, records;
};

/* What a stream's row has before the row of its first record. */
struct mt_stream_key {
	uint16_t id;
	uint16_t leader; /* the stream that keeps the next index of this one's send queue */
	uint32_t origin, number, generation;
};

enum mt_transform {
	MT_STAMP_IS_STEP = 1 << 0,
	MT_SIGNATURE_IS_FOLDED = 1 << 1,
	MT_POSITION_IS_RELATIVE = 1 << 2,
};

/* What a record's row has before its data. */
struct mt_row_head {
	uint64_t host_step;
	uint64_t wr_id, position;
	uint32_t tid;
	uint16_t flags;
	uint8_t qp_type;
	uint8_t transforms;
};

#define MT_TILE_BYTES 16
#define MT_CQE_STAMP_AT 48
#define MT_CQE_SIGNATURE_AT 62

typedef uint8_t mt_tile __attribute__((vector_size(MT_TILE_BYTES), aligned(1), may_alias));

static inline size_t mt_row_bytes(size_t data_bytes)
{
	return sizeof(struct mt_row_head) + MT_ROUND_UP(data_bytes, MT_TILE_BYTES);
}

/* Small steps in either direction become small numbers. */
static inline uint64_t mt_zigzag(uint64_t step)
{
	return step << 1 ^ -(step >> 63);
}

static inline uint64_t mt_unzigzag(uint64_t value)
{
	return value >> 1 ^ -(value & 1);
}

static inline uint8_t mt_word_fold(uint64_t word)
{
	word ^= word >> 32;
	word ^= word >> 16;
	return (uint8_t)(word ^ word >> 8);
}

/* The XOR of a CQE's bytes. Put in place of the signature, it turns back the same way. */
static inline uint8_t mt_cqe_fold(const uint8_t *cqe)
{
	uint64_t folded = 0;

#pragma GCC unroll 8
	for (size_t at = 0; at < MT_CQE_BYTES; at += 8)
		folded ^= mt_le64(cqe + at);
	return mt_word_fold(folded);
}

/*
 * Some bytes take no part in the next row's difference: those that are steps already, and those
 * that have few values in no order, whose differences would have many.
 */
static inline void mt_row_forget(uint8_t *row, uint8_t kind, size_t size, uint8_t transforms)
{
	uint8_t *data = row + sizeof(struct mt_row_head);

	memset(row + offsetof(struct mt_row_head, host_step), 0, 8);
	if (kind == MT_SEND_WQE) {
		memset(data + 1, 0, 2); /* the index */
		data[11] = 0; /* signaling */
		if (size > MT_TILE_BYTES)
			memset(data + size - MT_TILE_BYTES, 0, 4); /* the last pointer's length */
	} else if (kind == MT_CQE) {
		uint8_t *cqe = data + size - MT_CQE_BYTES;

		memset(cqe + 44, 0, 4); /* byte_cnt */
		if (transforms & MT_STAMP_IS_STEP)
			memset(cqe + MT_CQE_STAMP_AT, 0, 8);
		cqe[56] = 0; /* the WQE's opcode */
		cqe[MT_CQE_SIGNATURE_AT] = 0;
	}
}

#endif
