/* Turns the body of one block back into records. */
#ifndef MT_TRACE_UNPACK_H
#define MT_TRACE_UNPACK_H

#include "trace/source.h"

struct mt_unpacker;

/* NULL when out of memory. */
struct mt_unpacker *mt_unpacker_new(void);
void mt_unpacker_free(struct mt_unpacker *unpacker);

/*
 * Checks the whole body, which must stay in place until its last record has been taken.
 * Gives -EBADMSG if it breaks the format, and then has no records.
 */
int mt_unpacker_load(struct mt_unpacker *unpacker, const uint8_t *body, size_t size,
		     uint32_t records, const struct mt_source_context *context,
		     struct mt_error *err);
/* Drops the records that are left. */
void mt_unpacker_clear(struct mt_unpacker *unpacker);
uint32_t mt_unpacker_left(const struct mt_unpacker *unpacker);
/* NULL after the last. Its kind may be unknown. */
const struct mt_record *mt_unpacker_next(struct mt_unpacker *unpacker);

/* As a source's add_entries(). */
void mt_unpacker_add_entries(struct mt_unpacker *unpacker, struct mt_record_batch *batch);

#endif
