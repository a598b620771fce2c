/*
 * How well the clocks of different hosts are known to agree. A message is received after it was
 * posted, so each matched send and receive bounds the offset from one side.
 */
#ifndef MT_DECODE_SKEW_H
#define MT_DECODE_SKEW_H

#include "decode/join/join.h"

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

struct mt_skew;

/* filter is the join's, or NULL: messages are matched by counting, which most filters upset. */
int mt_skew_new(const struct mt_filter *filter, struct mt_skew **skew, struct mt_error *err);
/* Call it from the join's retired hook. */
int mt_skew_retired(struct mt_skew *skew, const struct mt_join *join,
		    const struct mt_request *request, struct mt_error *err);
/* Call it once, after the join has finished and before it is freed. */
int mt_skew_finish(struct mt_skew *skew, const struct mt_join *join, struct mt_error *err);
void mt_skew_free(struct mt_skew *skew);

/* The rest is for after mt_skew_finish(). */
const struct mt_skew_summary *mt_skew_summary(const struct mt_skew *skew);
/*
 * Bounds to's clock less from's, through other hosts if need be; 0 on one host. False if unknown.
 * An event at t on from came before one at u on to, for certain, only if u - t > high_ns.
 */
bool mt_skew_offset(const struct mt_skew *skew, const struct mt_origin *from,
		    const struct mt_origin *to, struct mt_offset *offset);

#endif
