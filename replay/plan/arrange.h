/* From what the trace's queues did to the ends, CQs, receive queues and lanes of a layout. */
#ifndef MT_REPLAY_PLAN_ARRANGE_H
#define MT_REPLAY_PLAN_ARRANGE_H

#include "replay/plan/scan.h"

/* After mt_pair(). Sets each usage's end and sender, and each route's end. */
int mt_arrange(struct mt_scan *scan, struct mt_error *err);

#endif
