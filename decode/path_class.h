/* What decides the queue and the path that a request's packets take through the fabric. */
#ifndef MT_DECODE_PATH_CLASS_H
#define MT_DECODE_PATH_CLASS_H

#include "decode/entry.h"

struct mt_path_class {
	uint32_t flow_label; /* 0 if none */
	uint16_t pkey; /* 0 if unknown */
	uint8_t service_level, traffic_class;
};

static inline bool mt_entry_names_path(const struct mt_entry *entry)
{
	return entry->record->kind == MT_WIRE_MESSAGE ||
	       (entry->role == MT_POSTS && entry->layout.at[MT_SEG_AV] != MT_NO_SEGMENT);
}

/* From a WQE's address vector or a captured message. False for any other entry. */
bool mt_entry_path_class(const struct mt_entry *entry, struct mt_path_class *path);

#endif
