#include "base/json.h"

#include <math.h>

#include "base/digits.h"
#include "base/escape.h"

static void break_line(const struct mt_json *json)
{
	if (!json->compact)
		mt_out_printf(json->out, "\n%*s", (int)json->depth * 2, "");
}

static void begin_value(struct mt_json *json, const char *key)
{
	if (!json->depth)
		return;
	if (json->has_items)
		mt_out_char(json->out, ',');
	json->has_items = true;
	break_line(json);
	if (key) {
		mt_out_json_string(json->out, key);
		mt_out_str(json->out, json->compact ? ":" : ": ");
	}
}

static void open_container(struct mt_json *json, const char *key, bool array)
{
	begin_value(json, key);
	mt_out_char(json->out, array ? '[' : '{');
	json->arrays = json->arrays << 1 | array;
	json->has_items = false;
	json->depth++;
}

void mt_json_document(struct mt_json *json, struct mt_out *out, const char *command)
{
	*json = (struct mt_json){ .out = out };
	mt_json_object(json, NULL);
	mt_json_u64(json, "schema_version", MT_JSON_SCHEMA_VERSION);
	mt_json_string(json, "command", command);
}

void mt_json_object(struct mt_json *json, const char *key)
{
	open_container(json, key, false);
}

void mt_json_array(struct mt_json *json, const char *key)
{
	open_container(json, key, true);
}

void mt_json_end(struct mt_json *json)
{
	json->depth--;
	if (json->has_items)
		break_line(json);
	mt_out_char(json->out, json->arrays & 1 ? ']' : '}');
	json->arrays >>= 1;
	json->has_items = true;
	if (!json->depth)
		mt_out_char(json->out, '\n');
}

void mt_json_null(struct mt_json *json, const char *key)
{
	begin_value(json, key);
	mt_out_str(json->out, "null");
}

void mt_json_bool(struct mt_json *json, const char *key, bool value)
{
	begin_value(json, key);
	mt_out_str(json->out, value ? "true" : "false");
}

void mt_json_u64(struct mt_json *json, const char *key, uint64_t value)
{
	begin_value(json, key);
	mt_out_to(json->out, mt_put_u64(mt_out_room(json->out, MT_DIGITS_MAX), value));
}

void mt_json_i64(struct mt_json *json, const char *key, int64_t value)
{
	begin_value(json, key);
	mt_out_to(json->out, mt_put_i64(mt_out_room(json->out, MT_DIGITS_MAX), value));
}

void mt_json_hex(struct mt_json *json, const char *key, uint64_t value)
{
	begin_value(json, key);
	mt_out_char(json->out, '"');
	mt_out_to(json->out, mt_put_hex(mt_out_room(json->out, MT_DIGITS_MAX), value));
	mt_out_char(json->out, '"');
}

void mt_json_double(struct mt_json *json, const char *key, double value)
{
	begin_value(json, key);
	if (isfinite(value))
		mt_out_printf(json->out, "%.15g", value);
	else
		mt_out_str(json->out, "null");
}

void mt_json_string(struct mt_json *json, const char *key, const char *value)
{
	begin_value(json, key);
	if (value)
		mt_out_json_string(json->out, value);
	else
		mt_out_str(json->out, "null");
}
