/* Gathers records into the body of one block. */
#ifndef MT_TRACE_PACK_H
#define MT_TRACE_PACK_H

#include "base/error.h"
#include "trace/record.h"

struct mt_packer;

/* Takes the body piece by piece. Each piece has statistics of its own. False on failure. */
struct mt_piece_sink {
	bool (*put)(void *arg, const uint8_t *bytes, size_t size);
	void *arg;
};

/* NULL when out of memory. */
struct mt_packer *mt_packer_new(bool keep_payload);
void mt_packer_free(struct mt_packer *packer);

uint32_t mt_packer_count(const struct mt_packer *packer);
/*
 * Returns 0, or 1 if the block must end before another record is added. -EINVAL is for a size that
 * the kind cannot have, and adds nothing. After -ENOMEM the packer can only be freed.
 */
int mt_packer_add(struct mt_packer *packer, const struct mt_record *record);
/* Gives the body, and starts an empty block. False when out of memory, or if the sink failed. */
bool mt_packer_emit(struct mt_packer *packer, const struct mt_piece_sink *sink);

#endif
