/* Reads traces through a filter, and sums up all that an analysis could see of them. */
#ifndef MT_TESTS_OBSERVATION_H
#define MT_TESTS_OBSERVATION_H

#include "decode/filter.h"

struct observer {
	struct mt_filter filter;
	bool sees_requests, sees_inferred_peers;
};

struct observation {
	int status;
	uint64_t digest;
	uint64_t entries, requests; /* that were selected */
	uint64_t losses;
	uint64_t records, records_read; /* in the input, and given to the join; no objects */
};

struct observation observe(const struct observer *observer, const int *fds, size_t count,
			   bool reads_all);

#endif
