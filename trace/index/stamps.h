/*
 * A lower bound on the time that decode/clock.c gives a NIC's timestamp. That goes from one of the
 * samples so far, at a rate that is close to the stated one.
 */
#ifndef MT_TRACE_INDEX_STAMPS_H
#define MT_TRACE_INDEX_STAMPS_H

#include "base/util.h"

/* The samples of one counter. All zero is none. */
struct mt_sample_bounds {
	uint64_t first_ns, first_reading;
	uint64_t lowest_reading, highest_reading;
	double ns_per_tick;
	double lowest_offset_ns; /* of a sample, from the line through the first */
	bool has_sample;
	bool is_unbounded; /* the rate is unknown, or has changed */
};

void mt_sample_bounds_add(struct mt_sample_bounds *bounds, uint64_t reading, uint64_t host_ns,
			  uint64_t khz);
/* 0 if there is no bound. */
uint64_t mt_sample_bounds_earliest_ns(const struct mt_sample_bounds *bounds, uint64_t reading);

#endif
