#include "output/object.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/digits.h"

static void append(char *text, size_t size, const char *format, ...) MT_PRINTF(3, 4);

static void append(char *text, size_t size, const char *format, ...)
{
	const size_t used = strlen(text);
	va_list args;

	va_start(args, format);
	vsnprintf(text + used, size - used, format, args);
	va_end(args);
}

void mt_format_sges(char *text, size_t size, const struct mt_sge *sges, uint32_t count)
{
	const size_t room = 3 * (size_t)MT_DIGITS_MAX;
	char *at = text;

	for (uint32_t i = 0; i < count && (size_t)(at - text) + room < size; i++) {
		*at = ' ';
		at = mt_put_hex(at + (i != 0), sges[i].lkey);
		*at++ = ':';
		at = mt_put_hex(at, sges[i].addr);
		*at++ = ':';
		at = mt_put_u64(at, sges[i].length);
	}
	*at = '\0';
}

static struct mt_value text_value(const char *text)
{
	return (struct mt_value){ text[0] ? MT_VALUE_TEXT : MT_VALUE_EMPTY, .text = text };
}

static struct mt_value number_value(const struct mt_member *member, uint64_t number)
{
	const char *name = member->name_of ? member->name_of((uint32_t)number) : NULL;
	const bool names_queue = member->style == MT_HEX && member->privacy == MT_PUBLIC;

	if (name)
		return (struct mt_value){ MT_VALUE_NAME, .text = name };
	if (names_queue && number == MT_NO_NUMBER)
		return (struct mt_value){ MT_VALUE_EMPTY };
	if (member->shape == MT_SIGNED)
		return (struct mt_value){ MT_VALUE_SIGNED, .number = number };
	return (struct mt_value){ member->style == MT_HEX ? MT_VALUE_HEX : MT_VALUE_UNSIGNED,
				  .number = number };
}

struct mt_value mt_member_value(const struct mt_member *member, const union mt_object_data *data,
				char *scratch, size_t size)
{
	const uint8_t *bytes = data->bytes + member->at;
	struct mt_wr_data wr;

	if ((mt_le32(data->bytes + member->flags_at) & member->needs) != member->needs)
		return (struct mt_value){ MT_VALUE_EMPTY };
	switch (member->shape) {
	case MT_ARRAY:
		if (member->style == MT_TEXT || mt_all_zero(bytes, member->bytes))
			return text_value((const char *)bytes);
		return (struct mt_value){ MT_VALUE_BYTES, member->bytes, .bytes = bytes };
	case MT_FRAMES:
		scratch[0] = '\0';
		for (size_t at = 0; at < member->bytes && mt_le64(bytes + at); at += 8)
			append(scratch, size, "%s0x%" PRIx64, at ? " " : "", mt_le64(bytes + at));
		return text_value(scratch);
	case MT_SGES:
		memcpy(&wr, data, sizeof(wr));
		mt_format_sges(scratch, size, wr.sges, MT_MIN(wr.sge_count, MT_WR_SGE_MAX));
		return text_value(scratch);
	default:
		return number_value(member, mt_member_get(member, data));
	}
}

static void append_value(char *text, size_t size, struct mt_value value)
{
	switch (value.type) {
	case MT_VALUE_UNSIGNED:
		append(text, size, "%" PRIu64, value.number);
		break;
	case MT_VALUE_SIGNED:
		append(text, size, "%" PRId64, (int64_t)value.number);
		break;
	case MT_VALUE_HEX:
		append(text, size, "0x%" PRIx64, value.number);
		break;
	case MT_VALUE_BYTES:
		for (uint32_t i = 0; i < value.size; i++)
			append(text, size, "%02x", value.bytes[i]);
		break;
	default:
		append(text, size, strchr(value.text, ' ') ? "'%s'" : "%s", value.text);
	}
}

void mt_object_format(char *text, size_t size, const struct mt_record *record)
{
	union mt_object_data data;
	char list[2048];

	text[0] = '\0';
	mt_record_get(record, &data, sizeof(data));
	for (const struct mt_member *member = mt_schema_of(record->kind)->members; member->name;
	     member++) {
		const struct mt_value value = mt_member_value(member, &data, list, sizeof(list));

		if (value.type == MT_VALUE_EMPTY)
			continue;
		append(text, size, "%s%s=", text[0] ? " " : "", member->name);
		append_value(text, size, value);
	}
}
