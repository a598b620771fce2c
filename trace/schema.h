/* The members of trace/data.h as a table, for printing, scrubbing and checking. */
#ifndef MT_TRACE_SCHEMA_H
#define MT_TRACE_SCHEMA_H

#include "hw/field.h"
#include "trace/data.h"
#include "trace/record.h"

enum mt_shape {
	MT_UNSIGNED, /* little-endian */
	MT_SIGNED,
	MT_ARRAY, /* of bytes, or a string: see the style */
	MT_FRAMES, /* uint64_t[], up to the first 0 */
	MT_SGES, /* struct mt_sge[], as many as sge_count */
};

struct mt_member {
	const char *name;
	uint16_t at, bytes;
	enum mt_shape shape;
	enum mt_style style;
	enum mt_privacy privacy;
	const char *(*name_of)(uint32_t value); /* for an enum; may return NULL */
	/* It is valid only with these bits set in the uint32_t at flags_at. */
	uint32_t needs;
	uint16_t flags_at;
};

struct mt_schema {
	const char *name;
	uint32_t bytes; /* of the structure; 0 for device bytes */
	const struct mt_member *members; /* ends with a NULL name */
};

/* NULL for a kind that this release does not know. */
const struct mt_schema *mt_schema_of(uint32_t kind);
/* Whether the kind is known and the size is one that it can have. */
bool mt_record_size_ok(uint32_t kind, uint32_t size);
/* For MT_UNSIGNED and MT_SIGNED; data is the whole structure. */
uint64_t mt_member_get(const struct mt_member *member, const void *data);

/* These return NULL for a value that has no name. */
const char *mt_loss_name(uint32_t cause);
const char *mt_wire_event_name(uint32_t event);
const char *mt_async_event_name(uint32_t type);
const char *mt_qp_state_name(uint32_t state);
const char *mt_gid_type_name(uint32_t type); /* as sysfs has it */
const char *mt_errno_name(uint32_t error); /* "EINVAL" */

#endif
