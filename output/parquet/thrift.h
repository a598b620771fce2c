/*
 * Thrift's compact protocol, in which Parquet keeps its page headers and its footer. The first
 * failure is kept, so a caller writes freely and looks at out_of_memory at the end.
 */
#ifndef MT_OUTPUT_PARQUET_THRIFT_H
#define MT_OUTPUT_PARQUET_THRIFT_H

#include "base/vec.h"
#include "trace/format.h"

#define MT_THRIFT_DEPTH_MAX 8
#define MT_VARINT_MAX 10
/* In place of a field's number, for a list's element or the outermost structure. */
#define MT_THRIFT_ELEMENT 0

enum mt_thrift_type {
	MT_THRIFT_TRUE = 1,
	MT_THRIFT_FALSE = 2,
	MT_THRIFT_I8 = 3,
	MT_THRIFT_I32 = 5,
	MT_THRIFT_I64 = 6,
	MT_THRIFT_BINARY = 8,
	MT_THRIFT_LIST = 9,
	MT_THRIFT_STRUCT = 12,
};

/* All zero is empty. Release with free(bytes.items). */
struct mt_thrift {
	MT_VEC(uint8_t) bytes;
	bool out_of_memory;
	uint8_t depth;
	uint8_t last_field[MT_THRIFT_DEPTH_MAX];
};

static inline uint8_t *mt_put_varint(uint8_t *at, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*at++ = (uint8_t)(value | 0x80);
	*at++ = (uint8_t)value;
	return at;
}

/* value is an int64_t. */
static inline uint8_t *mt_put_zigzag(uint8_t *at, uint64_t value)
{
	return mt_put_varint(at, mt_zigzag(value));
}

/* A structure's fields are written in ascending order, at most 15 apart. */
void mt_thrift_begin(struct mt_thrift *thrift, uint8_t field);
void mt_thrift_end(struct mt_thrift *thrift);
/* Its elements follow. */
void mt_thrift_list(struct mt_thrift *thrift, uint8_t field, enum mt_thrift_type type,
		    size_t count);
void mt_thrift_bool(struct mt_thrift *thrift, uint8_t field, bool value);
void mt_thrift_i8(struct mt_thrift *thrift, uint8_t field, uint8_t value);
void mt_thrift_i32(struct mt_thrift *thrift, uint8_t field, uint32_t value);
void mt_thrift_i64(struct mt_thrift *thrift, uint8_t field, uint64_t value);
void mt_thrift_binary(struct mt_thrift *thrift, uint8_t field, const void *bytes, size_t size);
void mt_thrift_string(struct mt_thrift *thrift, uint8_t field, const char *text);
/* Appends elements that were written elsewhere. */
void mt_thrift_append(struct mt_thrift *thrift, const struct mt_thrift *elements);

#endif
