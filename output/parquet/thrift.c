#include "output/parquet/thrift.h"

#define SHORT_LIST_MAX 14

static void put_bytes(struct mt_thrift *thrift, const void *bytes, size_t size)
{
	if (!mt_vec_reserve(&thrift->bytes, thrift->bytes.count + size)) {
		thrift->out_of_memory = true;
	} else if (size) {
		memcpy(thrift->bytes.items + thrift->bytes.count, bytes, size);
		thrift->bytes.count += size;
	}
}

static void put_byte(struct mt_thrift *thrift, uint32_t value)
{
	put_bytes(thrift, &(uint8_t){ (uint8_t)value }, 1);
}

static void put_varint(struct mt_thrift *thrift, uint64_t value)
{
	uint8_t bytes[MT_VARINT_MAX];

	put_bytes(thrift, bytes, (size_t)(mt_put_varint(bytes, value) - bytes));
}

static void put_field(struct mt_thrift *thrift, uint8_t field, enum mt_thrift_type type)
{
	uint8_t *last = &thrift->last_field[thrift->depth];

	if (field == MT_THRIFT_ELEMENT)
		return;
	put_byte(thrift, (uint32_t)(field - *last) << 4 | type);
	*last = field;
}

void mt_thrift_begin(struct mt_thrift *thrift, uint8_t field)
{
	put_field(thrift, field, MT_THRIFT_STRUCT);
	thrift->last_field[++thrift->depth] = 0;
}

void mt_thrift_end(struct mt_thrift *thrift)
{
	put_byte(thrift, 0);
	thrift->depth--;
}

void mt_thrift_list(struct mt_thrift *thrift, uint8_t field, enum mt_thrift_type type, size_t count)
{
	put_field(thrift, field, MT_THRIFT_LIST);
	put_byte(thrift, (uint32_t)MT_MIN(count, SHORT_LIST_MAX + 1) << 4 | type);
	if (count > SHORT_LIST_MAX)
		put_varint(thrift, count);
}

void mt_thrift_bool(struct mt_thrift *thrift, uint8_t field, bool value)
{
	put_field(thrift, field, value ? MT_THRIFT_TRUE : MT_THRIFT_FALSE);
}

void mt_thrift_i8(struct mt_thrift *thrift, uint8_t field, uint8_t value)
{
	put_field(thrift, field, MT_THRIFT_I8);
	put_byte(thrift, value);
}

/* No integer here is negative, so its zigzag form is its double. */
void mt_thrift_i32(struct mt_thrift *thrift, uint8_t field, uint32_t value)
{
	put_field(thrift, field, MT_THRIFT_I32);
	put_varint(thrift, (uint64_t)value << 1);
}

void mt_thrift_i64(struct mt_thrift *thrift, uint8_t field, uint64_t value)
{
	put_field(thrift, field, MT_THRIFT_I64);
	put_varint(thrift, value << 1);
}

void mt_thrift_binary(struct mt_thrift *thrift, uint8_t field, const void *bytes, size_t size)
{
	put_field(thrift, field, MT_THRIFT_BINARY);
	put_varint(thrift, size);
	put_bytes(thrift, bytes, size);
}

void mt_thrift_string(struct mt_thrift *thrift, uint8_t field, const char *text)
{
	mt_thrift_binary(thrift, field, text, strlen(text));
}

void mt_thrift_append(struct mt_thrift *thrift, const struct mt_thrift *elements)
{
	put_bytes(thrift, elements->bytes.items, elements->bytes.count);
	thrift->out_of_memory |= elements->out_of_memory;
}
