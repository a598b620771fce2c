/* Gives each port of the replay the buffers that its own QPs and its peers' use there. */
#ifndef MT_REPLAY_PLAN_MEMORY_H
#define MT_REPLAY_PLAN_MEMORY_H

#include "replay/plan/scan.h"

/* After mt_arrange(). */
int mt_lay_out_memory(struct mt_scan *scan, struct mt_error *err);

#endif
