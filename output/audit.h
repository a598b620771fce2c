/* An audit, and the history of an address or key, as text and as JSON. */
#ifndef MT_OUTPUT_AUDIT_H
#define MT_OUTPUT_AUDIT_H

#include "analyze/audit/audit.h"
#include "analyze/audit/whatis.h"
#include "base/json.h"

void mt_audit_print(struct mt_out *out, const struct mt_audit_result *result);
void mt_audit_print_json(struct mt_out *out, const struct mt_audit_result *result);
void mt_json_finding(struct mt_json *json, const char *key, const struct mt_finding *finding);

void mt_whatis_print(struct mt_out *out, const struct mt_whatis *whatis);
void mt_whatis_print_json(struct mt_out *out, const struct mt_whatis *whatis);

#endif
