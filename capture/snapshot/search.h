/* One pass over a process's memory, which finds its send rings and CQs and copies them. */
#ifndef MT_CAPTURE_SNAPSHOT_SEARCH_H
#define MT_CAPTURE_SNAPSHOT_SEARCH_H

#include "capture/snapshot/cq_ring.h"
#include "capture/snapshot/send_ring.h"

/* Of each kind. It is also as many queues as a reader takes by default. */
#define MT_RINGS_MAX 100000

/* All zero is empty. */
struct mt_rings {
	MT_VEC(struct mt_send_ring) sends; /* each has a WQE, unless it is moving */
	MT_VEC(struct mt_cq_ring) cqs;
	uint64_t verbs_qps; /* with a WQE or not */
};

/* Free the rings after a failure too. A failure to read is left in memory->error. */
int mt_rings_search(struct mt_memory *memory, struct mt_rings *rings, struct mt_error *err);
void mt_rings_free(struct mt_rings *rings);

#endif
