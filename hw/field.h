/* One table describes every field of a CQE and a WQE. */
#ifndef MT_HW_FIELD_H
#define MT_HW_FIELD_H

#include "base/util.h"

enum mt_segment {
	MT_SEG_CQE,
	MT_SEG_CTRL,
	MT_SEG_XRC,
	MT_SEG_AV, /* the first 16 bytes of an address vector */
	MT_SEG_AV_GLOBAL, /* its other 32 */
	MT_SEG_ETH,
	MT_SEG_REMOTE,
	MT_SEG_ATOMIC,
	MT_SEG_UMR,
	MT_SEG_SRQ_LINK,
	MT_SEG_POINTER, /* the first of them */
	MT_SEG_INLINE,
	MT_SEG_COUNT,
};

/* How a value is printed. */
enum mt_style {
	MT_DECIMAL,
	MT_HEX,
	MT_BYTES, /* two digits a byte, in memory order */
	MT_TEXT,
};

/* What a value gives away, and so what scrubbing does to it. */
enum mt_privacy {
	MT_PUBLIC,
	MT_ADDRESS, /* of memory */
	MT_KEY, /* an lkey or rkey */
	MT_VALUE, /* the application's: an immediate, an operand, a wr_id, a Q_Key */
	MT_IDENTITY, /* of a machine or port: a GID, LID, MAC or GUID */
	MT_SECRET, /* nothing depends on it */
};

struct mt_field {
	const char *name;
	enum mt_segment segment;
	uint8_t at, bytes; /* big-endian, within the segment */
	uint8_t shift, bits; /* within those bytes; 0 bits is all */
	uint32_t needs; /* valid if the entry has all these traits: mt_cqe_trait or mt_wqe_trait */
	enum mt_style style;
	enum mt_privacy privacy;
	const char *help;
	bool composite; /* a member of mlx5dv.h's structure whose parts are fields too */
};

/* Each ends with an entry whose name is NULL. */
extern const struct mt_field mt_cqe_fields[];
extern const struct mt_field mt_wqe_fields[];

static inline bool mt_field_valid(const struct mt_field *field, uint32_t traits)
{
	return (traits & field->needs) == field->needs;
}

/* For fields of up to 8 bytes. */
static inline uint64_t mt_field_get(const struct mt_field *field, const uint8_t *segment)
{
	const uint8_t *bytes = segment + field->at;
	uint64_t value = 0;

	switch (field->bytes) {
	case 1:
		value = *bytes;
		break;
	case 2:
		value = mt_be16(bytes);
		break;
	case 4:
		value = mt_be32(bytes);
		break;
	case 8:
		value = mt_be64(bytes);
		break;
	default:
		for (size_t i = 0; i < field->bytes; i++)
			value = value << 8 | bytes[i];
	}
	return field->bits ? value >> field->shift & ((UINT64_C(1) << field->bits) - 1) : value;
}

/* Leaves the bits around the field as they are. */
static inline void mt_field_set(const struct mt_field *field, uint8_t *segment, uint64_t value)
{
	uint64_t mask =
		field->bits ? ((UINT64_C(1) << field->bits) - 1) << field->shift : UINT64_MAX;

	value <<= field->shift;
	for (size_t i = field->bytes; i--; value >>= 8, mask >>= 8)
		segment[field->at + i] =
			(uint8_t)((segment[field->at + i] & ~mask) | (value & mask));
}

#endif
