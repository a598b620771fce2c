/* Joins the usages at the two ends of each connection, so that each message is replayed once. */
#ifndef MT_REPLAY_PLAN_PAIR_H
#define MT_REPLAY_PLAN_PAIR_H

#include "replay/plan/scan.h"

/* Sets each usage's type, peer and explained, and each route's destination. */
void mt_pair(struct mt_scan *scan);

#endif
