/* Takes an endpoint's QPs from RESET to RTS. */
#ifndef MT_REPLAY_VERBS_CONNECT_H
#define MT_REPLAY_VERBS_CONNECT_H

#include "replay/verbs/endpoint.h"

/* To INIT, in which it can take receives; a DC target to RTR, which gives it its number. */
int mt_endpoint_start_qp(struct mt_endpoint *endpoint, uint32_t index, struct mt_error *err);
/* Once the contacts of the other hosts' sides are filled in. */
int mt_endpoint_connect(struct mt_endpoint *endpoint, struct mt_error *err);

#endif
