/* For how long a NIC had a send in service on any of its QPs: the union of their service times. */
#ifndef MT_ANALYZE_STATS_BUSY_H
#define MT_ANALYZE_STATS_BUSY_H

#include "decode/request.h"

#define MT_SERVICE_SPANS 16

/* All zero is empty. */
struct mt_busy {
	/* In order, and apart. The older ones are joined to make room, and then hold idle time. */
	struct mt_busy_span {
		int64_t from_ns, to_ns, idle_ns;
	} spans[MT_SERVICE_SPANS];
	uint32_t count;
};

/* Returns the time that the span adds to the union. */
int64_t mt_busy_add_span(struct mt_busy *busy, int64_t from_ns, int64_t to_ns);
/* The same for the times of a covered run. */
int64_t mt_busy_add_run(struct mt_busy *busy, int64_t start_ns, int64_t service_ns);
/*
 * For each retired request. Returns the time that its covered run adds to the union, which is 0
 * except for the run's last request.
 */
int64_t mt_busy_add(struct mt_busy *busy, const struct mt_request *request);

#endif
