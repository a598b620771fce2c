#ifndef MT_OUTPUT_BLAME_PRINT_H
#define MT_OUTPUT_BLAME_PRINT_H

#include "analyze/blame/blame.h"
#include "base/json.h"

void mt_blame_print(struct mt_out *out, const struct mt_blame_result *result);
void mt_blame_print_json(struct mt_out *out, const struct mt_blame_result *result);
/* One finding as an object, for any command's JSON. */
void mt_blame_finding_json(struct mt_json *json, const char *key,
			   const struct mt_blame_finding *finding);

#endif
