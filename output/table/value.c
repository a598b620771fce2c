#include "output/table/value.h"

#include "base/digits.h"
#include "base/escape.h"

void mt_out_value(struct mt_out *out, struct mt_value value)
{
	switch (value.type) {
	case MT_VALUE_EMPTY:
		break;
	case MT_VALUE_UNSIGNED:
		mt_out_to(out, mt_put_u64(mt_out_room(out, MT_DIGITS_MAX), value.number));
		break;
	case MT_VALUE_SIGNED:
		mt_out_to(out, mt_put_i64(mt_out_room(out, MT_DIGITS_MAX), (int64_t)value.number));
		break;
	case MT_VALUE_HEX:
		mt_out_to(out, mt_put_hex(mt_out_room(out, MT_DIGITS_MAX), value.number));
		break;
	case MT_VALUE_NAME:
		mt_out_str(out, value.text);
		break;
	case MT_VALUE_TEXT:
		mt_out_text(out, value.text);
		break;
	case MT_VALUE_BYTES:
		mt_out_hex_bytes(out, value.bytes, value.size);
		break;
	}
}

void mt_out_csv_value(struct mt_out *out, struct mt_value value)
{
	if (value.type == MT_VALUE_TEXT)
		mt_out_csv_cell(out, value.text);
	else
		mt_out_value(out, value);
}

void mt_out_json_value(struct mt_out *out, struct mt_value value)
{
	if (value.type == MT_VALUE_EMPTY) {
		mt_out_bytes(out, "null", 4);
	} else if (value.type == MT_VALUE_TEXT) {
		mt_out_json_string(out, value.text);
	} else if (value.type == MT_VALUE_UNSIGNED || value.type == MT_VALUE_SIGNED) {
		mt_out_value(out, value);
	} else {
		mt_out_char(out, '"');
		mt_out_value(out, value);
		mt_out_char(out, '"');
	}
}
