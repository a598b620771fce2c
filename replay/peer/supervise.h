/* The coordinator while the hosts run. */
#ifndef MT_REPLAY_PEER_SUPERVISE_H
#define MT_REPLAY_PEER_SUPERVISE_H

#include "replay/peer/coordinator.h"
#include "replay/peer/credits.h"

/* Returns once every host has been sent the grade of the whole, or one has failed. */
int mt_supervise(const struct mt_coordination *coordination, struct mt_credits *credits,
		 struct mt_grade *grade, struct mt_error *err);

#endif
