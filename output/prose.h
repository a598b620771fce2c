/* Sentences, stacks and requests, as text and as JSON. */
#ifndef MT_OUTPUT_PROSE_H
#define MT_OUTPUT_PROSE_H

#include "analyze/audit/stack.h"
#include "base/json.h"
#include "decode/request_ref.h"

/* One line, not wrapped, so that it can be searched for. prefix is our own text. */
void mt_print_sentence(struct mt_out *out, const char *prefix, const struct mt_text *sentence);
/* A blank line, the heading and a list; nothing if the list is empty. */
void mt_print_sentences(struct mt_out *out, const char *heading, const struct mt_text_list *list);
/* A frame a line, the first after the label. */
void mt_print_stack(struct mt_out *out, const char *label, const struct mt_stack *stack);

void mt_json_sentences(struct mt_json *json, const char *key, const struct mt_text_list *list);
void mt_json_stack(struct mt_json *json, const char *key, const struct mt_stack *stack);
void mt_json_request_ref(struct mt_json *json, const char *key, const struct mt_request_ref *ref);
/* "host", "rank", "pid" and "device", in the object that is open. */
void mt_json_place(struct mt_json *json, const struct mt_origin *origin);
/* Each gives null for what is unknown. */
void mt_json_known_ns(struct mt_json *json, const char *key, int64_t ns);
void mt_json_known_hex(struct mt_json *json, const char *key, bool known, uint64_t value);
void mt_json_known_u64(struct mt_json *json, const char *key, bool known, uint64_t value);
void mt_json_known_text(struct mt_json *json, const char *key, const char *text);

#endif
