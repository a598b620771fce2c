/* The last sends of each QP in a snapshot. Both do nothing with a view that is NULL. */
#ifndef MT_OUTPUT_EXPLAIN_SNAPSHOT_H
#define MT_OUTPUT_EXPLAIN_SNAPSHOT_H

#include "analyze/explain/snapshot.h"
#include "base/json.h"

void mt_snapshot_view_print(struct mt_out *out, const struct mt_snapshot_view *view);
void mt_json_snapshot_view(struct mt_json *json, const struct mt_snapshot_view *view);

#endif
