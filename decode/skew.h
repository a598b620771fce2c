/*
 * How well the clocks of different hosts are known to agree. A message is received after it was
 * posted, so each matched send and receive bounds the offset from one side.
 */
#ifndef MT_DECODE_SKEW_H
#define MT_DECODE_SKEW_H

#include "decode/pass.h"

/* One clock less another lies between these. */
struct mt_offset {
	int64_t low_ns, high_ns;
};

struct mt_skew_summary {
	uint32_t hosts; /* that have queues; with fewer than two there is nothing to say */
	bool known; /* every host is bounded from both sides */
	int64_t within_ns; /* if known: no two clocks differ by more */
	char text[384]; /* sentences for the user; empty with fewer than two hosts; input text */
};

/* An analysis for others to use. It matches messages by counting them, which most filters upset. */
extern const struct mt_analysis_ops mt_skew_analysis;

/* Both are as of its last update. */
const struct mt_skew_summary *mt_skew_summary(const struct mt_analysis *analysis);
/*
 * Bounds to's clock less from's, through other hosts if need be; 0 on one host. False if unknown.
 * An event at t on from came before one at u on to, for certain, only if u - t > high_ns.
 */
bool mt_skew_offset(const struct mt_analysis *analysis, const struct mt_origin *from,
		    const struct mt_origin *to, struct mt_offset *offset);

#endif
