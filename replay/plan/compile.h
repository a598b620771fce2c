/* The second reading: from requests to the steps of each lane. */
#ifndef MT_REPLAY_PLAN_COMPILE_H
#define MT_REPLAY_PLAN_COMPILE_H

#include "replay/plan/scan.h"

/* After the layout is complete. */
int mt_compile(struct mt_scan *scan, const struct mt_source_factory *input, struct mt_error *err);

#endif
