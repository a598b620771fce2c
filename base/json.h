/* A JSON writer. key is NULL for the top value and for the items of an array. */
#ifndef MT_BASE_JSON_H
#define MT_BASE_JSON_H

#include "base/out.h"

#define MT_JSON_SCHEMA_VERSION 1

struct mt_json {
	struct mt_out *out;
	bool compact; /* one line for each top value */
	bool has_items; /* of the innermost object or array */
	uint32_t depth; /* at most 64 */
	uint64_t arrays; /* a bit for each depth */
};

/* Opens a command's top object, with "schema_version" and "command" as its first keys. */
void mt_json_document(struct mt_json *json, struct mt_out *out, const char *command);
void mt_json_object(struct mt_json *json, const char *key);
void mt_json_array(struct mt_json *json, const char *key);
/* Closes the innermost object or array. The top one is followed by a line end. */
void mt_json_end(struct mt_json *json);

void mt_json_null(struct mt_json *json, const char *key);
void mt_json_bool(struct mt_json *json, const char *key, bool value);
void mt_json_u64(struct mt_json *json, const char *key, uint64_t value);
void mt_json_i64(struct mt_json *json, const char *key, int64_t value);
/* The string "0x...". */
void mt_json_hex(struct mt_json *json, const char *key, uint64_t value);
/* null unless finite. */
void mt_json_double(struct mt_json *json, const char *key, double value);
/* Any bytes. NULL gives null. */
void mt_json_string(struct mt_json *json, const char *key, const char *value);

#endif
