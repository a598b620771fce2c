/* A diagnosis as text and as JSON. */
#ifndef MT_OUTPUT_EXPLAIN_PRINT_H
#define MT_OUTPUT_EXPLAIN_PRINT_H

#include "analyze/explain/diagnosis.h"
#include "base/out.h"

void mt_diagnosis_print(struct mt_out *out, const struct mt_diagnosis_result *result);
void mt_diagnosis_print_json(struct mt_out *out, const struct mt_diagnosis_result *result);

#endif
