/* Turns the records of one block into the block's stored bytes, as a task that any thread can run.
 */
#ifndef MT_TRACE_ENCODER_H
#define MT_TRACE_ENCODER_H

#include <zstd.h>

#include "base/pool.h"
#include "base/vec.h"
#include "trace/format.h"
#include "trace/pack.h"

struct mt_encoder {
	struct mt_task task; /* empties the packer into block */
	struct mt_packer *packer;
	uint64_t records_before; /* the caller sets it before the task */
	MT_VEC(uint8_t) block; /* a header and a body; empty if memory ran out */
	ZSTD_CCtx *zstd;
	uint32_t raw_bytes;
};

/* NULL when out of memory. */
struct mt_encoder *mt_encoder_new(bool keep_payload);
void mt_encoder_free(struct mt_encoder *encoder);

/* Adds the magic, the version and both checksums to a header that has the rest. */
void mt_block_header_seal(struct mt_block_header *header, const uint8_t *body);

#endif
