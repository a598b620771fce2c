/*
 * Between hosts, which of two events came first is only as sure as their clocks. So each rank of a
 * ring can seem to have waited for the next. This finds the waits that would never end, by running
 * the scripts without times, and makes them the program's own time.
 */
#ifndef MT_REPLAY_PLAN_CYCLES_H
#define MT_REPLAY_PLAN_CYCLES_H

#include "replay/plan/scan.h"

/* Once the scripts are complete. It replaces those that it changes. */
int mt_break_cycles(const struct mt_scan *scan, struct mt_error *err);

#endif
