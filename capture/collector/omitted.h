/* Entries counted by origin, for saying afterwards what was left out on purpose. */
#ifndef MT_CAPTURE_COLLECTOR_OMITTED_H
#define MT_CAPTURE_COLLECTOR_OMITTED_H

#include "trace/source.h"

struct mt_omitted_count {
	const struct mt_origin *origin; /* NULL in a row that counts nothing */
	uint64_t entries;
	uint64_t first_ns;
};

/* By the origin's index. All zero is empty. Release with free(tally.items). */
struct mt_omitted {
	struct mt_omitted_count *items;
	size_t capacity;
};

/* False when out of memory. */
static inline bool mt_omitted_add(struct mt_omitted *omitted, const struct mt_origin *origin,
				  uint64_t entries, uint64_t ns)
{
	if (!mt_vec_reserve(omitted, (size_t)origin->index + 1))
		return false;

	struct mt_omitted_count *row = &omitted->items[origin->index];

	if (!row->origin)
		*row = (struct mt_omitted_count){ .origin = origin, .first_ns = ns };
	row->entries += entries;
	return true;
}

/* A row as an MT_LOSS_WINDOW at a given time. */
static inline const struct mt_record *mt_omitted_loss(struct mt_loss_record *loss,
						      const struct mt_omitted_count *row,
						      uint64_t ns, const char *why)
{
	struct mt_record *record = mt_loss_make(loss, row->origin, MT_LOSS_WINDOW, row->entries,
						"entries were left out %s", why);

	record->flags = ns ? MT_HAS_HOST_TIME : 0;
	record->host_ns = ns;
	return record;
}

#endif
